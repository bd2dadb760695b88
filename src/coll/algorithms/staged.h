/* Calls of any size and on any memory, in rounds through the slots of the arenas. Large reductions
 * and broadcasts are sliced, which makes them a two-shot. */
#ifndef FERRY_COLL_ALGORITHMS_STAGED_H
#define FERRY_COLL_ALGORITHMS_STAGED_H

#include "coll/algorithms/one_kernel.h"

static inline bool zero_copy_is_forced(const struct collective *call)
{
    return call->forced && call->forced->maps_buffers;
}

/* Zero copy falls back on this inside its kernel, so it must choose and plan alike. */
bool staged_suits(const struct collective *call);
bool staged_prefers(const struct collective *call);
size_t staged_room(const struct collective *call);
bool staged_is_sliced(const struct collective *call);
/* Gives the bytes of the largest part. */
size_t staged_describe(struct collective *call);

#endif
