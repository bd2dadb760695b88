/* Reaching a rank whose memory is not mapped: requests go through a queue in pinned memory, and a
 * kernel of the target does them in order. Atomics across PCIe are not dependable, so the counters
 * and locks are all in device memory. Every wait serves its rank's queues, so ranks cannot hold
 * each other up by filling their GPUs.
 *
 * A fence by the leader covers what its scope wrote before the latest sync. */
#ifndef FERRY_QUEUES_CUH
#define FERRY_QUEUES_CUH

#include "lanes.cuh"

namespace ferry
{
namespace detail
{
enum : unsigned {
    LOOK_PERIOD_BITS = 17, /* of nanoseconds; a turn that serves others can take any time */
    LONG_WAIT_NANOSECONDS = 20000000,
    /* Bytes. A request with more is left to the library's own block, unless that does not come. */
    SERVED_BY_A_THREAD = 1024
};

FERRY_INLINE uint32_t cells_of(size_t bytes)
{
    return (uint32_t)((bytes + FERRY_CELL_BYTES - 1) / FERRY_CELL_BYTES);
}

struct queue {
    ferry_queue *head;
    uint32_t cell_bits;

    /* The loads keep a queue from being held in registers across a wait. */
    FERRY_INLINE queue(const ferry_desk *desk, int from, int to)
    {
        uint32_t index = (uint32_t)FERRY_QUEUE_INDEX(from, to, at(desk)->size);
        head = (ferry_queue *)(load((const uintptr_t *)&desk->queues) +
                               index * load(&desk->queue_bytes));
        cell_bits = (uint32_t)load(&desk->cell_bits);
    }
    FERRY_INLINE uint32_t cells() const
    {
        return 1U << cell_bits;
    }
    FERRY_INLINE ferry_request *request(uint64_t position) const
    {
        return (ferry_request *)(head + 1) + (position & (cells() - 1));
    }
    FERRY_INLINE char *data(uint64_t position) const
    {
        return (char *)(request(0) + cells()) + (position & (cells() - 1)) * FERRY_CELL_BYTES;
    }
    FERRY_INLINE uint32_t segment(uint64_t position) const
    {
        return (uint32_t)(position * FERRY_QUEUE_SEGMENTS >> cell_bits);
    }
    /* The bytes of the request there, or 0 if none has come. */
    FERRY_INLINE uint32_t holds(uint64_t position) const
    {
        if (load(&request(position)->sequence) != position + 1)
            return 0;
        fence_system();
        return load(&request(position)->bytes);
    }
};

/* With the lock, gives the longest request that the caller is to serve. Without, gives 0. */
FERRY_INLINE uint32_t lock_inlet(ferry_inlet *inlet, queue in, uint32_t most_bytes)
{
    uint64_t position = load(&inlet->next);
    uint32_t bytes = load(&inlet->lock) ? 0 : in.holds(position);
    if (!bytes || (bytes > most_bytes && !is_overdue(&inlet->queue_delay, position)) ||
        atomic_swap(at(&inlet->lock), 1U))
        return 0;
    fence_gpu();
    return bytes > most_bytes ? ~0U : most_bytes;
}

template <class Scope, int DEPTH>
FERRY_INLINE uint32_t serve_request(ferry_desk *desk, queue in, uint64_t position)
{
    ferry_request *request = in.request(position);
    char *place = (char *)desk + load_once<Scope>(&request->offset);
    uint32_t op = load_once<Scope>(&request->op);
    uint32_t bytes = load_once<Scope>(&request->bytes);
    if (op >= FERRY_REQUEST_PUT)
        copy<Scope, DEPTH>(op == FERRY_REQUEST_PUT ? place : in.data(position),
                           op == FERRY_REQUEST_PUT ? in.data(position) : place, bytes);
    else if (Scope::index() == 0)
        store(&request->value,
              apply(place, bytes, op, load(&request->value), load(&request->expected)));
    return cells_of(bytes);
}

/* Does at most one lap, so that a wait gets to look at its own condition. */
template <class Scope, int DEPTH>
FERRY_INLINE void serve_queue(ferry_desk *desk, int from, uint32_t most_bytes)
{
    bool leads = Scope::index() == 0;
    ferry_inlet *inlet = &desk->inlets[from];
    queue in(desk, from, at(desk)->rank);
    most_bytes = leads ? lock_inlet(inlet, in, most_bytes) : 0;
    if (!Scope::any(most_bytes))
        return;
    uint64_t position = load(&inlet->next);
    int32_t cells_left = (int32_t)in.cells();
    while (Scope::any(leads && cells_left > 0 && in.holds(position) - 1 < most_bytes)) {
        uint32_t cells = serve_request<Scope, DEPTH>(desk, in, position);
        position += cells;
        cells_left -= (int32_t)cells;
        Scope::sync();
        if (leads) {
            fence_system();
            store(&in.head->applied, position);
        }
    }
    if (leads) {
        store(&inlet->next, position);
        fence_system();
        store(&inlet->lock, 0);
    }
}

template <class Scope, int DEPTH>
FERRY_INLINE void serve(ferry_desk *desk, int from, uint32_t most_bytes)
{
    serve_queue<Scope, DEPTH>(desk, from, most_bytes);
    help_lane<Scope, DEPTH>(desk, from, queue(desk, from, at(desk)->rank).head);
}

/* What a loop that waits does between two looks at its condition. */
template <class Scope> struct waiter {
    uint32_t periods = 0;
    uint64_t since = 0;

    /* False once the heap has failed. `rank` is the one that is waited for, or -1. */
    FERRY_INLINE bool goes_on(ferry_desk *desk, const void *address, int rank)
    {
        if (at(desk)->queues)
            serve_all(desk);
        pause(periods ? 400 : 40);
        if (Scope::index() == 0)
            look_outside(desk, address, rank);
        return !Scope::any(Scope::index() == 0 && load(&desk->has_halted));
    }

    static FERRY_INLINE void serve_all(ferry_desk *desk)
    {
        FERRY_LOOP
        for (int from = 0; from < at(desk)->size; from++)
            if (from != at(desk)->rank)
                serve<Scope, 1>(desk, from, SERVED_BY_A_THREAD * Scope::size());
    }

    FERRY_INLINE void look_outside(ferry_desk *desk, const void *address, int rank)
    {
        uint64_t now = nanoseconds();
        since = since && since <= now ? since : now;
        if (periods == (uint32_t)((now - since) >> LOOK_PERIOD_BITS))
            return;
        periods = (uint32_t)((now - since) >> LOOK_PERIOD_BITS);
        ferry_alarm *alarm = at(desk)->alarm;
        if (load(&alarm->halted))
            store(&desk->has_halted, 1);
        if (now - since < LONG_WAIT_NANOSECONDS)
            return;
        store(&alarm->awaited_address, (uintptr_t)address);
        store(&alarm->awaited_rank, rank);
        fence_system();
        store(&alarm->waited, now - since);
    }
};

FERRY_INLINE bool is_applied(ferry_outlet *outlet, queue out, int64_t position)
{
    uint64_t known = load(&outlet->applied);
    if ((int64_t)known >= position)
        return true;
    uint64_t applied = load(&out.head->applied);
    if (applied == known)
        return false;
    fence_system();
    store(&outlet->applied, applied);
    return (int64_t)applied >= position;
}

/* The cells' last users must have been served, and have read their answers. Those began one lap
 * ago, give or take a segment. */
FERRY_INLINE bool has_room(ferry_outlet *outlet, queue out, uint64_t position, uint32_t cells)
{
    if (!is_applied(outlet, out, (int64_t)(position + cells - out.cells())))
        return false;
    fence_gpu();
    uint32_t segment = out.segment(position) - FERRY_QUEUE_SEGMENTS;
    return !(load(&outlet->readers[(segment - 1) % FERRY_READER_COUNTS]) |
             load(&outlet->readers[segment % FERRY_READER_COUNTS]) |
             load(&outlet->readers[(segment + 1) % FERRY_READER_COUNTS]));
}

/* Sends one request, and gives the word that answers it if `is_answered`. For a put or a get,
 * `value` is the local address.
 *
 * It is one loop because, before Volta, a lane that has left a loop waits for its warp, whose other
 * lanes may be waiting for it to send. */
template <class Scope>
FERRY_INLINE uint64_t send(ferry_desk *desk, int rank, const void *symmetric, uint32_t op,
                           uint32_t bytes, uint64_t value, uint64_t expected, bool is_answered)
{
    bool leads = Scope::index() == 0;
    uint64_t position =
        Scope::from_leader(leads ? apply(&desk->outlets[rank].taken, sizeof(uint64_t),
                                         FERRY_ATOMIC_ADD, cells_of(bytes))
                                 : 0);
    waiter<Scope> waits;
    for (bool is_sent = false, is_over = false; !is_over;) {
        /* The load keeps addresses in the desk from being held in registers across the loop. */
        desk = (ferry_desk *)load((const uintptr_t *)&desk->self);
        ferry_outlet *outlet = &desk->outlets[rank];
        queue out(desk, at(desk)->rank, rank);
        if (!Scope::any(leads && (is_sent ? is_applied(outlet, out, (int64_t)position + 1)
                                          : has_room(outlet, out, position, cells_of(bytes))))) {
            is_over = !waits.goes_on(desk, symmetric, rank);
            continue;
        }
        ferry_request *request = out.request(position);
        uint32_t *readers = &outlet->readers[out.segment(position) % FERRY_READER_COUNTS];
        if (is_sent)
            fence_gpu();
        if (op == (is_sent ? FERRY_REQUEST_GET : FERRY_REQUEST_PUT))
            copy<Scope, 1>(is_sent ? (char *)value : out.data(position),
                           is_sent ? out.data(position) : (char *)value, bytes);
        Scope::sync();
        if (leads && is_sent) {
            value = load(&request->value);
            fence_system();
            atomic_add(at(readers), ~0U);
        } else if (leads) {
            if (is_answered)
                atomic_add(at(readers), 1U);
            store(&request->offset, (const char *)symmetric - (char *)desk);
            store(&request->value, value);
            store(&request->expected, expected);
            store(&request->op, op);
            store(&request->bytes, bytes);
            fence_system();
            store(&request->sequence, position + 1);
        }
        is_over = is_sent || !is_answered;
        is_sent = true;
    }
    return value;
}

template <class Scope>
FERRY_INLINE void send_bytes(ferry_desk *desk, int rank, const char *symmetric, const char *local,
                             size_t bytes, bool gets)
{
    size_t most = ((size_t)FERRY_CELL_BYTES << at(desk)->cell_bits) / FERRY_QUEUE_SEGMENTS;
    FERRY_LOOP
    for (size_t done = 0; done < bytes; done += most)
        send<Scope>(desk, rank, symmetric + done, gets ? FERRY_REQUEST_GET : FERRY_REQUEST_PUT,
                    (uint32_t)(bytes - done < most ? bytes - done : most),
                    (uintptr_t)(local + done), 0, gets);
}

/* Waits until all that this rank has sent has been done. */
template <class Scope> FERRY_INLINE void flush(ferry_desk *desk)
{
    bool leads = Scope::index() == 0;
    FERRY_LOOP
    for (int rank = 0; rank < at(desk)->size; rank++) {
        if (rank == at(desk)->rank)
            continue;
        ferry_outlet *outlet = &desk->outlets[rank];
        queue out(desk, at(desk)->rank, rank);
        int64_t taken = (int64_t)load(&outlet->taken);
        waiter<Scope> waits;
        while (!Scope::any(leads && is_applied(outlet, out, taken)))
            if (!waits.goes_on(desk, nullptr, rank))
                return;
    }
}
} // namespace detail
} // namespace ferry

#endif
