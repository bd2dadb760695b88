#include "coll/algorithms/staged.h"

#include <string.h>

#include "coll/algorithms/costs.h"
#include "coll/algorithms/parts.h"

#define LEAST_LONG_PART (16 * MIB)
#define LEAST_STRIPE (8 * KIB)
/* Short rounds keep both directions of PCIe busy. */
#define MOST_HOST_PIECE (16 * KIB)
#define BYTES_A_WARP KIB

/* Ranks do not know each other's sizes in an uneven call, so all take the way that suits large
 * ones. */
bool staged_suits(const struct collective *call)
{
    return one_kernel_suits(call) &&
           !(call->plan.shape.traits->varies && one_kernel_arena(call)->is_on_host);
}

bool staged_prefers(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    const struct arena *arena = one_kernel_arena(call);
    const struct signature *signature = &call->request->signature;
    enum path path = call->request->comm->links.path;
    if (path == PATH_DIRECT)
        return !shape->traits->varies &&
               cost_of_staged(shape, arena) <= cost_of_direct(shape, arena);
    if (path == PATH_DEVICE_MAILBOX || signature->captured || signature->op == COMBINE_SCALED_SUM)
        return true;
    return cost_of_staged(shape, arena) <= cost_of_copy_engines(shape, arena);
}

bool staged_is_sliced(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    const struct arena *arena = one_kernel_arena(call);
    if (zero_copy_is_forced(call))
        return costs_can_slice(shape, arena);
    return costs_favour_slices(shape, arena);
}

static void describe_slots(const struct links *links, const struct mailbox *box,
                           struct collective_args *args)
{
    args->is_on_host = links->arena.is_on_host;
    args->slots = runner_device_address(&links->runner, *box->memory) + box->slots;
    args->slots_stride = box->stride;
    args->slot_bytes = (uint32_t)mailbox_slot_bytes(box);
    args->slot_peer = (uint32_t)box->slot_peer_bytes;
}

size_t staged_describe(struct collective *call)
{
    const struct arena *arena = one_kernel_arena(call);
    struct collective_args *args = &call->launch.args;
    memset(args, 0, offsetof(struct collective_args, peers));
    one_kernel_describe_meeting(call, false);
    describe_slots(&call->request->comm->links, call->plan.box, args);
    size_t part = size_max(parts_describe(&call->plan, staged_is_sliced(call), args), 1);

    size_t cells_bytes = call->plan.box->slot_peer_bytes;
    bool is_long = !args->is_uneven && part >= LEAST_LONG_PART;
    size_t stripes = size_min(is_long ? arena->long_stripes : arena->stripes,
                              cells_bytes / COLLECTIVE_ROW_BYTES);
    if (!args->is_uneven)
        stripes = size_min(size_pieces(part, LEAST_STRIPE), stripes);
    size_t piece = size_round_down(cells_bytes / stripes, COLLECTIVE_ROW_BYTES);
    if (arena->is_on_host)
        piece = size_min(piece, MOST_HOST_PIECE);
    args->rounds = call->plan.rounds = size_pieces(part, stripes * piece);
    args->duration = (args->is_uneven ? PLAN_MOST_VARYING_ROUNDS : args->rounds) + 2;
    size_t even_piece =
        size_round_up(size_pieces(part, stripes * args->rounds), COLLECTIVE_ROW_BYTES);
    args->stripes = (uint32_t)stripes;
    args->piece_bytes = (uint32_t)(args->is_uneven ? piece : even_piece);
    size_t warps = args->meeting.size * size_pieces(even_piece, BYTES_A_WARP);
    one_kernel_set_grid(call, stripes, size_min(warps, COLLECTIVE_MOST_WARPS));
    return part;
}

size_t staged_room(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    size_t part = shape_largest_part(shape, shape->rank);
    if (staged_is_sliced(call))
        part = one_kernel_slice_bytes(shape);
    return links_bytes_for_slots(&call->request->comm->links, part);
}

static ferry_status start(struct collective *call)
{
    staged_describe(call);
    return FERRY_OK;
}

const struct algorithm staged_algorithm = {staged_suits, staged_prefers, .start = start,
                                           .room = staged_room, .is_one_kernel = true};
