/* How a kernel's calls show to `ferry check`: each thread prefetches a note on its stack, and the
 * checker has patched the prefetches. That keeps the checker's code out of the kernel, and gives it
 * the place of the call. */
#ifndef FERRY_NOTES_CUH
#define FERRY_NOTES_CUH

#include "layout.h"
#include "primitives.cuh"

namespace ferry
{
namespace detail
{
/* Only the leader's note says what the call is. The syncs put the scope's own loads and stores on
 * the right side of it. */
template <class Scope>
FERRY_INLINE void note(const ferry_kernel_heap &heap, unsigned kind, int rank = 0, unsigned op = 0,
                       uint64_t a = 0, uint64_t b = 0, uint64_t c = 0, uint64_t d = 0,
                       uint64_t e = 0, uint64_t f = 0)
{
#ifndef FERRY_UNWATCHED
    if (!heap.is_checked)
        return;
    if (Scope::index() != 0 && kind != FERRY_NOTE_END)
        kind = FERRY_NOTE_FOLLOWER;
    ferry_note made = {
        FERRY_NOTE_MAGIC, (uint16_t)kind, (uint8_t)op, (int8_t)rank, {a, b, c, d, e, f}};
    Scope::sync();
    announce(&made, heap.is_checked);
    Scope::sync();
#else
    (void)heap, (void)kind, (void)rank, (void)op, (void)a, (void)b, (void)c, (void)d, (void)e,
        (void)f;
#endif
}

template <class Scope> FERRY_INLINE void note_end(const ferry_kernel_heap &heap)
{
    note<Scope>(heap, FERRY_NOTE_END);
}
} // namespace detail
} // namespace ferry

#endif
