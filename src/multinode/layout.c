/* Where a round's data lies in the machine's shared memory. Each slot has an input for each rank,
 * and an output with room for as many as any machine has. */
#include "multinode/state.h"

/* A call of a few slots is cut finer, down to this, so that copies and the network overlap. */
#define LEAST_CUT (128 * KIB)

size_t layout_cell_bytes(const struct multinode *multi, const struct signature *signature)
{
    const struct operation_traits *traits = &operation_traits[signature->operation];
    size_t ranks = (size_t)multi->comm->size;
    size_t most = multi->slot_bytes;
    if (traits->splits_send)
        most /= ranks;
    else if (traits->splits_recv)
        most = most * (size_t)multi->most_here / ranks;
    if (!traits->varies)
        most = size_min(most, size_max(signature->count * ferry_type_size(signature->type) /
                                           (size_t)multi->slots,
                                       LEAST_CUT));
    return size_round_down(most, CELL_ALIGNMENT);
}

char *layout_input(const struct multinode *multi, int local_rank, uint64_t round)
{
    size_t slot = round % (uint64_t)multi->slots;
    return multi->inputs +
           (slot * (size_t)multi->comm->local_size + (size_t)local_rank) * multi->slot_bytes;
}

char *layout_output(const struct multinode *multi, uint64_t round)
{
    return multi->outputs +
           round % (uint64_t)multi->slots * (size_t)multi->most_here * multi->slot_bytes;
}

struct place layout_piece(const struct multinode *multi, bool is_direct, uint64_t count)
{
    if (!is_direct)
        return place_on_host(layout_input(multi, multi->comm->local_rank, count));
    return (struct place){multi->device_slots + count % (uint64_t)multi->slots * multi->slot_bytes,
                          SPACE_DEVICE};
}

char *layout_block_in(const struct multinode *multi, const struct job *job, uint64_t round,
                      int from, int to)
{
    bool splits = operation_traits[job->header.signature.operation].splits_send;
    return layout_input(multi, multi->local_rank_of[from], round) +
           (splits ? (size_t)to * job->cell_bytes : 0);
}

/* Ranks that all get the same share one copy. */
char *layout_block_out(const struct multinode *multi, const struct job *job, uint64_t round,
                       int from, int to)
{
    const struct operation_traits *traits = &operation_traits[job->header.signature.operation];
    char *block = layout_output(multi, round);
    if (traits->splits_send)
        block += multi->local_rank_of[to] * multi->slot_bytes;
    if (traits->splits_recv)
        block += (size_t)from * job->cell_bytes;
    return block;
}

struct shape layout_shape(const struct multinode *multi, const struct job *job, int local_rank)
{
    const ferry_comm *comm = multi->comm;
    struct shape shape = {.traits = &operation_traits[job->header.signature.operation],
                          .rank = local_rank < 0 ? comm->rank : comm->links.ranks[local_rank],
                          .size = comm->size,
                          .root = (int)job->header.signature.root,
                          .block_bytes = job->block_bytes,
                          .blocks = job->blocks};
    if (local_rank >= 0)
        shape.blocks = multi->blocks + (2 * (size_t)local_rank + multi->progress.number % 2) * 2 *
                                           (size_t)shape.size;
    return shape;
}
