/* What the algorithms share that run a call as one kernel on each rank, which spins until its
 * peers' kernels answer. kernels/meeting_args.h says how it works. */
#ifndef FERRY_COLL_ALGORITHMS_ONE_KERNEL_H
#define FERRY_COLL_ALGORITHMS_ONE_KERNEL_H

#include "coll/algorithms/algorithm.h"

static inline const struct arena *one_kernel_arena(const struct collective *call)
{
    return &call->request->comm->links.arena;
}

/* The same on all ranks, once they know what they must. */
bool one_kernel_suits(const struct collective *call);

/* Begins `call->launch`, with what all kinds of kernel take. */
void one_kernel_describe_meeting(struct collective *call, bool in_packets);

/* Of each rank that owns one. */
size_t one_kernel_slice_bytes(const struct shape *shape);

static inline void one_kernel_set_grid(struct collective *call, size_t blocks, size_t warps)
{
    enum {
        WARP = 32
    };
    call->launch.launch =
        (struct launch){.blocks = (unsigned)blocks, .threads = (unsigned)warps * WARP};
}

#endif
