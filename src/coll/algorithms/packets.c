/* Small calls in one flight, or two if they are sliced, as kernels/packet_args.h describes. */
#include "coll/algorithms/costs.h"
#include "coll/algorithms/one_kernel.h"

enum {
    /* A call that outgrows one block pays for counting its blocks, so it may as well have many. */
    WARPS_OF_MANY_BLOCKS = 8
};

static bool fits_whole(const struct shape *shape, const struct arena *arena)
{
    return shape->block_bytes <= arena->packet_part_bytes;
}

static bool fits_sliced(const struct shape *shape, const struct arena *arena)
{
    return shape->traits == &operation_traits[OPERATION_ALLREDUCE] && shape->size > 2 &&
           2 * size_round_up(one_kernel_slice_bytes(shape), COLLECTIVE_ROW_BYTES) <=
               arena->packet_part_bytes;
}

static bool is_sliced(const struct shape *shape, const struct arena *arena)
{
    return fits_sliced(shape, arena) &&
           (!fits_whole(shape, arena) ||
            cost_of_packets(shape, arena, true) < cost_of_packets(shape, arena, false));
}

static bool suits(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    const struct arena *arena = one_kernel_arena(call);
    return one_kernel_suits(call) && !shape->traits->varies &&
           (fits_whole(shape, arena) || fits_sliced(shape, arena));
}

static bool prefers(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    const struct arena *arena = one_kernel_arena(call);
    return cost_of_packets(shape, arena, is_sliced(shape, arena)) <= cost_of_staged(shape, arena);
}

/* Starting with the next rank spreads the ranks over the links. */
static void describe_ranks(const struct plan *plan, struct packet_args *args)
{
    const struct shape *shape = &plan->shape;
    const struct operation_traits *traits = shape->traits;
    int own = shape->rank;
    struct packet_ranks others = {own + 1 < shape->size ? own + 1 : 0, shape->size - 1};
    struct packet_ranks root = {shape->root, own != shape->root};
    if (own == shape->root || !traits->root_sends)
        args->pushed = traits->root_receives ? root : others;
    if (own != shape->root && traits->root_receives)
        return;
    args->combines = traits->reduces;
    if (args->slice_bytes || !traits->reduces)
        args->gathered = traits->root_sends ? root : others;
    if (!traits->reduces && shape_connects(shape, own, own))
        args->keeps = args->send + (size_t)own * args->send_step !=
                      args->recv + (size_t)own * args->recv_step;
}

static void divide_rows(struct collective *call, size_t part_bytes)
{
    struct packet_args *args = &call->launch.packets;
    size_t rows = size_max(size_pieces(part_bytes, COLLECTIVE_ROW_BYTES), 1);
    size_t warps_a_row = size_pieces(size_max(args->meeting.size - 1U, 1), PACKET_PEERS_A_WARP);
    size_t stripe_rows = rows;
    if (rows * warps_a_row > PACKET_MOST_DATA_WARPS)
        stripe_rows = size_max(WARPS_OF_MANY_BLOCKS / warps_a_row,
                               size_pieces(rows, one_kernel_arena(call)->stripes));
    args->stripe_rows = (uint32_t)stripe_rows;
    one_kernel_set_grid(call, size_pieces(rows, stripe_rows),
                        1 + size_min(stripe_rows * warps_a_row, PACKET_MOST_DATA_WARPS));
}

static ferry_status start(struct collective *call)
{
    const struct plan *plan = &call->plan;
    const struct shape *shape = &plan->shape;
    uint32_t bytes = (uint32_t)shape->block_bytes;
    uint32_t slice = is_sliced(shape, one_kernel_arena(call)) ? one_kernel_slice_bytes(shape) : 0;
    call->launch.packets =
        (struct packet_args){.send = plan->send.address,
                             .recv = plan->recv.address,
                             .bytes = bytes,
                             .slice_bytes = slice,
                             .send_step = shape->traits->splits_send ? bytes : slice,
                             .recv_step = shape->traits->splits_recv ? bytes : slice};
    one_kernel_describe_meeting(call, true);
    describe_ranks(plan, &call->launch.packets);
    divide_rows(call, slice ? slice : bytes);
    return FERRY_OK;
}

static size_t no_room(const struct collective *call)
{
    (void)call;
    return 0;
}

const struct algorithm packets_algorithm = {suits, prefers, .start = start, .room = no_room,
                                            .is_one_kernel = true};
