/* Collectives inside kernels. ferry_kernel.cuh describes them.
 *
 * Data is only ever put, and a sync follows it on the same way, so none of them needs a quiet. */
#ifndef FERRY_TEAMS_CUH
#define FERRY_TEAMS_CUH

#include <type_traits>

#include "access.cuh"

namespace ferry
{
namespace detail
{
FERRY_INLINE bool is_team(const ferry_kernel_heap &heap, int team)
{
    return (unsigned)team < FERRY_MAX_TEAMS && load(&heap.desk->teams[team].size);
}

FERRY_INLINE ferry_team *find_team(const ferry_kernel_heap &heap, int team)
{
    return is_team(heap, team) || fault(heap.desk, FERRY_FAULT_TEAM, team) ? &heap.desk->teams[team]
                                                                           : nullptr;
}

FERRY_INLINE int member(const ferry_team *team, int place)
{
    return load(&team->members[place]);
}

template <class Scope>
FERRY_INLINE void await(const ferry_kernel_heap &heap, ferry_team *team, ferry_meeting *meeting,
                        uint64_t syncs)
{
    bool leads = Scope::index() == 0;
    waiter<Scope> waits;
    FERRY_LOOP
    for (int place = 0; place < load(&team->size);) {
        if (Scope::any(leads && load(&meeting->arrivals[place]) >= syncs))
            place++;
        else if (!waits.goes_on(heap.desk, nullptr, member(team, place)))
            break;
    }
    if (leads)
        fence_system();
    Scope::sync();
}

template <class Scope> FERRY_INLINE void meet(const ferry_kernel_heap &heap, ferry_team *team)
{
    ferry_meeting *meeting = &team->meetings[0];
    int own = load(&team->rank);
    int size = load(&team->size);
    uint64_t syncs = 0;
    Scope::sync();
    if (Scope::index() == 0) {
        store(&meeting->syncs, syncs = load(&meeting->syncs) + 1);
        fence_system();
        FERRY_LOOP
        for (int place = 0; place < size; place++)
            touch(heap, heap.queues_data, &meeting->arrivals[own], sizeof syncs,
                  member(team, place), FERRY_REQUEST_STORE, syncs, 0, false);
    }
    await<Scope>(heap, team, meeting, syncs);
}

template <class Scope>
FERRY_INLINE void note_meeting(const ferry_kernel_heap &heap, int team, const void *to = nullptr,
                               size_t to_bytes = 0, const void *from = nullptr,
                               size_t from_bytes = 0)
{
    note<Scope>(heap, FERRY_NOTE_MEETING, 0, 0, (uintptr_t)to, to_bytes, (uintptr_t)from,
                from_bytes, team);
}

/* Each member gets `bytes` at `to`, from `from` plus its place times `from_step`. Members start
 * with different targets, so that they do not all write to one. */
template <class Scope>
FERRY_INLINE void put_to_all(const ferry_kernel_heap &heap, const ferry_team *team, void *to,
                             const void *from, size_t from_step, size_t bytes)
{
    FERRY_LOOP
    for (int step = 0; step < load(&team->size); step++) {
        int place = load(&team->rank) + step;
        place -= place < load(&team->size) ? 0 : load(&team->size);
        const char *source = (const char *)from + place * from_step;
        if (source != to || member(team, place) != heap.rank)
            move<Scope>(heap, to, source, bytes, member(team, place), false);
    }
}

/* The first meeting keeps a fast member from writing to a buffer that a slow one still uses. */
template <class Scope>
FERRY_INLINE void exchange(const ferry_kernel_heap &heap, int id, void *to, const void *from,
                           size_t from_step, size_t bytes)
{
    ferry_team *team = find_team(heap, id);
    if (!team || !check(heap, to, bytes_of(bytes, load(&team->size)), heap.rank))
        return;
    note_meeting<Scope>(heap, id, to, bytes * *at(&team->size), from,
                        from_step ? bytes * *at(&team->size) : bytes);
    meet<Scope>(heap, team);
    put_to_all<Scope>(heap, team, (char *)to + load(&team->rank) * bytes, from, from_step, bytes);
    meet<Scope>(heap, team);
    note_end<Scope>(heap);
}

/* The rules of reductions.md. Integers are folded without their sign, so that they wrap. */
template <class T> FERRY_INLINE T fold(ferry_op op, T left, T right, std::true_type /* integer */)
{
    uint64_t a = (uint64_t)left, b = (uint64_t)right;
    switch (op) {
    case FERRY_SUM:
        return (T)(a + b);
    case FERRY_PROD:
        return (T)(a * b);
    case FERRY_BAND:
        return (T)(a & b);
    case FERRY_BOR:
        return (T)(a | b);
    case FERRY_BXOR:
        return (T)(a ^ b);
    default:
        return (op == FERRY_MIN ? right < left : right > left) ? right : left;
    }
}

template <class T> FERRY_INLINE T fold(ferry_op op, T left, T right, std::false_type /* integer */)
{
    if (op == FERRY_SUM || op == FERRY_PROD || left != left || right != right)
        return op == FERRY_PROD ? left * right : left + right;
    if (left == right)
        return from_bits<T>(op == FERRY_MIN ? to_bits(left) | to_bits(right)
                                            : to_bits(left) & to_bits(right));
    return (op == FERRY_MIN ? right < left : right > left) ? right : left;
}

template <class T> FERRY_INLINE T widen(T value)
{
    return value;
}

template <class T> FERRY_INLINE void narrow(T value, T *result)
{
    *result = value;
}

/* A NaN of this type with no sign or payload: an infinity's bits, and the next one below. */
template <class T> FERRY_INLINE T quiet_nan()
{
    T infinity;
    narrow((decltype(widen(infinity)))from_bits<float>(0x7f800000), &infinity);
    return from_bits<T>(to_bits(infinity) | to_bits(infinity) >> 1);
}

template <class T> FERRY_INLINE T fold_all(ferry_op op, const T *first, size_t step, int count)
{
    using integer = typename std::is_integral<T>::type;
    auto wide = widen(*at(first));
    FERRY_LOOP
    for (int i = 1; i < count; i++)
        wide = fold(op, wide, widen(*at(first + i * step)), integer());
    T result;
    narrow(wide, &result);
    return !integer::value && wide != wide ? quiet_nan<T>() : result;
}

/* Pieces go through the team's scratch memory, so it works in place and on any buffers. */
template <class Scope, class T>
FERRY_INLINE void reduce(const ferry_kernel_heap &heap, int id, T *to, const T *from, size_t count,
                         ferry_op op, bool scatters)
{
    ferry_team *team = find_team(heap, id);
    if (!team)
        return;
    int size = load(&team->size);
    size_t to_bytes = bytes_of(count, sizeof(T));
    size_t from_bytes = bytes_of(to_bytes, scatters ? size : 1);
    if ((is_symmetric(heap, to, 1) && !check(heap, to, to_bytes, heap.rank)) ||
        (is_symmetric(heap, from, 1) && !check(heap, from, from_bytes, heap.rank)))
        return;
    unsigned room = FERRY_TEAM_SCRATCH / size / sizeof(vector) * sizeof(vector) / sizeof(T);
    T *scratch = (T *)team->scratch;
    note_meeting<Scope>(heap, id, to, to_bytes, from, from_bytes);
    Scope::sync();
    FERRY_LOOP
    for (size_t done = 0; done < count; done += room) {
        size_t piece = count - done < room ? count - done : room;
        put_to_all<Scope>(heap, team, scratch + load(&team->rank) * room, from + done,
                          scatters ? to_bytes : 0, piece * sizeof(T));
        meet<Scope>(heap, team);
        for (size_t i = Scope::index(); i < piece; i += Scope::size())
            *at(to + done + i) = fold_all(op, scratch + i, room, load(&team->size));
        meet<Scope>(heap, team);
    }
    note_end<Scope>(heap);
}
} // namespace detail

FERRY_INLINE int team_rank(const ferry_kernel_heap &heap, int team)
{
    return detail::is_team(heap, team) ? detail::load(&heap.desk->teams[team].rank) : -1;
}

FERRY_INLINE int team_size(const ferry_kernel_heap &heap, int team)
{
    return detail::is_team(heap, team) ? detail::load(&heap.desk->teams[team].size) : -1;
}

FERRY_INLINE int team_translate(const ferry_kernel_heap &heap, int from, int rank, int to)
{
    if (rank < 0 || rank >= team_size(heap, from))
        return -1;
    int place = team_size(heap, to) - 1;
    while (place >= 0 && detail::member(&heap.desk->teams[to], place) !=
                             detail::member(&heap.desk->teams[from], rank))
        place--;
    return place < 0 ? -1 : place;
}

template <class Scope> FERRY_INLINE void sync(const ferry_kernel_heap &heap, int team)
{
    detail::note_meeting<Scope>(heap, team);
    if (ferry_team *found = detail::find_team(heap, team))
        detail::meet<Scope>(heap, found);
    detail::note_end<Scope>(heap);
}

template <class Scope> FERRY_INLINE void barrier(const ferry_kernel_heap &heap, int team)
{
    if (heap.queues_atomics || heap.is_checked)
        quiet<Scope>(heap);
    sync<Scope>(heap, team);
}

template <class Scope>
FERRY_INLINE void broadcast(const ferry_kernel_heap &heap, int team, void *to, const void *from,
                            size_t bytes, int root)
{
    ferry_team *found = detail::find_team(heap, team);
    if (!found || !detail::check(heap, to, bytes, heap.rank))
        return;
    if (root < 0 || root >= team_size(heap, team)) {
        detail::fault(heap.desk, FERRY_FAULT_ROOT, root, nullptr, team_size(heap, team));
        return;
    }
    detail::note_meeting<Scope>(heap, team, to, bytes, from,
                                root == *detail::at(&found->rank) ? bytes : 0);
    detail::meet<Scope>(heap, found);
    if (root == team_rank(heap, team))
        detail::put_to_all<Scope>(heap, found, to, from, 0, bytes);
    detail::meet<Scope>(heap, found);
    detail::note_end<Scope>(heap);
}

template <class Scope>
FERRY_INLINE void allgather(const ferry_kernel_heap &heap, int team, void *to, const void *from,
                            size_t bytes)
{
    detail::exchange<Scope>(heap, team, to, from, 0, bytes);
}

template <class Scope>
FERRY_INLINE void alltoall(const ferry_kernel_heap &heap, int team, void *to, const void *from,
                           size_t bytes)
{
    detail::exchange<Scope>(heap, team, to, from, bytes, bytes);
}

template <class Scope, class T>
FERRY_INLINE void allreduce(const ferry_kernel_heap &heap, int team, T *to, const T *from,
                            size_t count, ferry_op op)
{
    detail::reduce<Scope>(heap, team, to, from, count, op, false);
}

template <class Scope, class T>
FERRY_INLINE void reduce_scatter(const ferry_kernel_heap &heap, int team, T *to, const T *from,
                                 size_t count, ferry_op op)
{
    detail::reduce<Scope>(heap, team, to, from, count, op, true);
}
} // namespace ferry

#endif
