/* Waits and tests inside kernels. ferry_kernel.cuh describes them. */
#ifndef FERRY_WAITS_CUH
#define FERRY_WAITS_CUH

#include "access.cuh"

namespace ferry
{
/* As ferry_condition, on this rank's words. */
struct condition {
    const void *words;
    size_t count;
    unsigned size;
    bool is_signed;
    int comparison;
    uint64_t value;     /* its bits, for all words */
    const void *values; /* or one for each */
    const int *skipped;
    ferry_quorum quorum;
    size_t *indices; /* for FERRY_SOME */
};

template <class T> FERRY_INLINE condition word_is(const T *word, int comparison, T value)
{
    return {word,    1,       sizeof(T), (T)-1 < (T)1, comparison, detail::to_bits(value),
            nullptr, nullptr, FERRY_ALL, nullptr};
}

struct finding {
    size_t count;  /* as `found` of ferry_test */
    size_t index;  /* of the last word found, or SIZE_MAX */
    uint64_t seen; /* its bits */
};

namespace detail
{
FERRY_INLINE bool compares_true(const condition &wanted, size_t index, finding *found)
{
    size_t offset = index * wanted.size;
    uint64_t seen = apply((char *)wanted.words + offset, wanted.size, FERRY_ATOMIC_FETCH);
    uint64_t value = wanted.values
                         ? apply((char *)wanted.values + offset, wanted.size, FERRY_ATOMIC_FETCH)
                         : wanted.value;
    /* With the sign bit flipped, signed words sort as unsigned ones. */
    uint64_t sign = (uint64_t)wanted.is_signed << (8 * wanted.size - 1);
    unsigned answers = 1 << FERRY_EQUAL | 1 << FERRY_AT_LEAST | 1 << FERRY_AT_MOST;
    if (seen != value)
        answers = (seen ^ sign) < (value ^ sign)
                      ? 1 << FERRY_UNEQUAL | 1 << FERRY_LESS | 1 << FERRY_AT_MOST
                      : 1 << FERRY_UNEQUAL | 1 << FERRY_GREATER | 1 << FERRY_AT_LEAST;
    if (!(answers >> wanted.comparison & 1))
        return false;
    found->index = index;
    found->seen = seen;
    return true;
}

/* One pass from `*start`. False if there is nothing to wait for any more. With FERRY_ALL the next
 * pass starts at the word that stopped this one. */
FERRY_INLINE bool look(const condition &wanted, size_t *start, finding *found)
{
    bool wants_all = wanted.quorum == FERRY_ALL;
    bool has_candidates = false;
    size_t index = *start;
    for (size_t left = wanted.count - (wants_all ? index : 0); left;
         left--, index = index + 1 == wanted.count ? 0 : index + 1) {
        if (wanted.skipped && *at(wanted.skipped + index))
            continue;
        has_candidates = true;
        bool is_true = compares_true(wanted, index, found);
        if (wants_all && !is_true) {
            *start = index;
            return true;
        }
        if (is_true && wanted.quorum == FERRY_SOME)
            *at(wanted.indices + found->count) = index;
        found->count += is_true && !wants_all;
        if (is_true && wanted.quorum == FERRY_ANY)
            break;
    }
    found->count += wants_all;
    return has_candidates && !found->count;
}

FERRY_INLINE finding search(const ferry_kernel_heap &heap, const condition &wanted, bool waits)
{
    finding found = {0, SIZE_MAX, 0};
    note<thread>(heap, FERRY_NOTE_WAIT, heap.rank,
                 wanted.comparison | (wanted.is_signed ? FERRY_NOTE_FLAG : 0),
                 (uintptr_t)wanted.words, wanted.count, wanted.size, wanted.value,
                 (uintptr_t)wanted.values, wanted.quorum);
    if ((unsigned)wanted.comparison > FERRY_AT_MOST)
        fault(heap.desk, FERRY_FAULT_ARGUMENT, wanted.comparison);
    else if (check_words(heap, wanted.words, wanted.count, wanted.size, heap.rank)) {
        /* The clock ticks in coarse steps, so its bits are mixed. */
        size_t start = wanted.quorum == FERRY_ANY && wanted.count > 1
                           ? (nanoseconds() * 0x9e3779b97f4a7c15U >> 24) % wanted.count
                           : 0;
        waiter<thread> patience;
        /* A test that fails takes one turn too: the program may be polling with a full GPU. */
        while (look(wanted, &start, &found) && patience.goes_on(heap.desk, wanted.words, -1) &&
               waits)
            continue;
    }
    if (found.count)
        fence_system();
    note<thread>(heap, FERRY_NOTE_END, 0, 0, found.count, found.index, found.seen);
    return found;
}
} // namespace detail

FERRY_INLINE finding test(const ferry_kernel_heap &heap, const condition &wanted)
{
    return detail::search(heap, wanted, false);
}

FERRY_INLINE finding wait(const ferry_kernel_heap &heap, const condition &wanted)
{
    return detail::search(heap, wanted, true);
}

FERRY_INLINE bool has_failed(const ferry_kernel_heap &heap)
{
    return detail::load(&heap.desk->has_halted) ||
           detail::load(&detail::at(heap.desk)->alarm->halted);
}
} // namespace ferry

#endif
