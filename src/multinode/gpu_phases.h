/* A large reduction whose machine's ranks are combined on their GPUs.
 *
 * Its rounds go in groups, in which each rail's leader owns one. In a phase, every rank pushes a
 * group to the owners, and after a barrier each owner reduces its round into the slot's output. An
 * earlier group, which is back from the network, is shared out meanwhile. So the three stages
 * overlap. Phase p has two halves: the stager waits for grant 2p + 1 or 2p + 2 before each, and
 * reports the same number after it. The second grant is the barrier. */
#ifndef FERRY_MULTINODE_GPU_PHASES_H
#define FERRY_MULTINODE_GPU_PHASES_H

#include "multinode/state.h"

static inline uint64_t groups_of(const struct multinode *multi, const struct job *job)
{
    return size_pieces(job->header.rounds, (size_t)multi->rails);
}

/* How many groups are on the network at once. */
static inline uint64_t lead_of(const struct multinode *multi, const struct job *job)
{
    return size_min((size_t)(multi->slots / multi->rails), groups_of(multi, job));
}

/* Without it, the pinned slots serve. */
static inline bool has_device_cells(const struct multinode *multi)
{
    const struct links *links = &multi->comm->links;
    return links->device_memory.address &&
           2 * (size_t)(links->local_size + multi->rails) * multi->slot_bytes <= links->cells_bytes;
}

/* Whether results reach the ranks from their owner's GPU, and so cross to the machine's GPUs once.
 */
static inline bool spreads(const struct multinode *multi, const struct job *job)
{
    return job->header.signature.operation == OPERATION_ALLREDUCE && has_device_cells(multi);
}

static inline bool has_barrier(const struct multinode *multi, const struct job *job, uint64_t phase)
{
    return phase < groups_of(multi, job) || spreads(multi, job);
}

#endif
