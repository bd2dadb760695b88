/* Each rank reads its part straight from the others' inputs, and writes its slice of a result into
 * their outputs. A rank knows only that its own buffers are mapped. Its header says so, and if any
 * rank's does not, all kernels run the call as a staged one. */
#include "coll/algorithms/costs.h"
#include "coll/algorithms/staged.h"
#include "kernels/kernel_grid.h"
#include "link/registrations.h"

static bool is_aligned(const struct collective *call, bool is_sliced)
{
    const struct shape *shape = &call->plan.shape;
    const struct request *request = call->request;
    if (!shape->traits->reduces && !is_sliced)
        return true;
    uint64_t bits = shape->traits->splits_send ? shape->block_bytes : 0;
    bits |= request->send.bytes ? request->send.place.address : 0;
    bits |= request->recv.bytes ? request->recv.place.address : 0;
    return bits % GRID_VECTOR_BYTES == 0;
}

static bool find_mappings(const struct collective *call, const struct buffer *buffer,
                          uint64_t *distances)
{
    return !buffer->bytes ||
           registrations_find(&call->request->comm->links, &buffer->pointer, buffer->place.address,
                              zero_copy_is_forced(call), distances);
}

/* Looking for a buffer also asks the others to map it, so both are looked for. */
static bool are_mapped(const struct collective *call, uint64_t *sends, uint64_t *recvs)
{
    bool has_send = find_mappings(call, &call->request->send, sends);
    bool has_recv = !staged_is_sliced(call) || find_mappings(call, &call->request->recv, recvs);
    return has_send && has_recv;
}

static bool prefers(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    const struct arena *arena = one_kernel_arena(call);
    return staged_prefers(call) && cost_of_zero_copy(shape, arena) < cost_of_staged(shape, arena);
}

/* In place, an all-to-all or a whole all-reduce would overwrite what a peer still reads. */
static bool suits(const struct collective *call)
{
    const struct request *request = call->request;
    if (!one_kernel_arena(call)->may_map_buffers || !request_is_queued(request) ||
        !staged_suits(call) || call->plan.shape.traits->varies || request->swaps)
        return false;
    bool is_sliced = staged_is_sliced(call);
    if ((request->signature.operation == OPERATION_ALLREDUCE && !is_sliced) ||
        !is_aligned(call, is_sliced) || !(zero_copy_is_forced(call) || prefers(call)))
        return false;
    uint64_t distances[FERRY_MAX_RANKS];
    return are_mapped(call, distances, distances);
}

static ferry_status start(struct collective *call)
{
    struct collective_args *args = &call->launch.args;
    size_t part = staged_describe(call);
    uint64_t sends[FERRY_MAX_RANKS] = {0};
    uint64_t recvs[FERRY_MAX_RANKS] = {0};
    args->is_mapped = are_mapped(call, sends, recvs);
    args->mapped_piece_bytes =
        size_round_up(size_pieces(part, args->stripes), COLLECTIVE_ROW_BYTES);
    for (int peer = 0; peer < args->meeting.size; peer++) {
        args->peers[peer].send_there = args->peers[peer].send + sends[peer];
        args->peers[peer].recv_there = args->peers[peer].recv + recvs[peer];
    }
    call->plan.exported_bytes = args->meeting.size * part;
    return FERRY_OK;
}

const struct algorithm zero_copy_algorithm = {suits,
                                              prefers,
                                              .start = start,
                                              .room = staged_room,
                                              .maps_buffers = true,
                                              .is_one_kernel = true};
