#include "coll/algorithms/one_kernel.h"

#include "link/registrations.h"

enum {
    SLICE_ALIGNMENT = 128
};

/* It is odd, so that different calls have different identities. */
#define IDENTITY_FACTOR UINT64_C(0x9e3779b97f4a7c15)

/* The kernel numbers a part's words with 32 bits. */
static bool boxes_fit(const struct shape *shape)
{
    if (shape->size > COLLECTIVE_MOST_STRIDED_RANKS)
        return false;
    for (int rank = 0; rank < shape->size; rank++)
        if (box_volume(&shape->exchange->from[rank]) * shape->exchange->element_bytes > INT32_MAX)
            return false;
    return true;
}

bool one_kernel_suits(const struct collective *call)
{
    const struct shape *shape = &call->plan.shape;
    return one_kernel_arena(call)->is_open && call->some_are_queued &&
           (!shape->exchange || boxes_fit(shape));
}

size_t one_kernel_slice_bytes(const struct shape *shape)
{
    bool is_rooted = shape->traits->root_sends || shape->traits->root_receives;
    size_t slices = size_max((size_t)shape->size - is_rooted, 1);
    return size_round_up(size_pieces(shape->block_bytes, slices), SLICE_ALIGNMENT);
}

static void describe_arenas(const struct links *links, struct meeting_args *args)
{
    const struct arena *arena = &links->arena;
    args->state = arena->state;
    args->arenas = runner_device_address(&links->runner, *links->gpu_box.memory) + arena->offset;
    args->arena_stride = links->gpu_box.stride;
    args->packets = (uint32_t)arena->packets;
    args->packets_half = (uint32_t)((arena->pipes - arena->packets) / 2);
    args->packets_peer = (uint32_t)(2 * arena->packet_part_bytes);
}

/* The watchdog reads `entered` to find who is missing. A replay's returns to 0, and ranks count
 * as missing from a replay if theirs differ. */
static void describe_entry(const struct plan *plan, const struct runner *runner,
                           struct meeting_args *args)
{
    uint64_t entered =
        runner_device_address(runner, place_on_host(&plan->sync[plan->shape.rank].entered));
    args->started[0] = (struct kernel_report){entered, plan->base + 1};
    args->not_started = plan->base;
    if (plan->captured_number) {
        args->started[0].value = plan->captured_number;
        args->not_started = FLAG_MIRROR(plan->shape.rank);
        args->ended[0] = (struct kernel_report){entered, 0};
    }
}

static uint64_t add_no_phase(const struct plan *plan, uint64_t phase, struct steps *steps)
{
    (void)plan, (void)phase, (void)steps;
    return PHASE_END;
}

void one_kernel_describe_meeting(struct collective *call, bool in_packets)
{
    struct links *links = &call->request->comm->links;
    struct plan *plan = &call->plan;
    const struct shape *shape = &plan->shape;
    if (links->arena.may_map_buffers)
        registrations_map_new(links);

    plan->add_phase = add_no_phase;
    call->launch.type = shape->traits->reduces ? (int)call->request->signature.type : -1;
    call->launch.in_packets = in_packets;
    struct meeting_args *args = launch_meeting(&call->launch);
    *args = (struct meeting_args){
        .identity = call->number * IDENTITY_FACTOR,
        .rank = (uint8_t)shape->rank,
        .size = (uint8_t)shape->size,
        .op = shape->traits->reduces ? (uint8_t)plan->op : FERRY_SUM,
        .ends_on_host = call->request->pointer_kinds & ~(1U << POINTER_DEVICE) ? 1 : 0,
        .scale = plan->scale.address,
        .scale_value = {plan->scale_value[0], plan->scale_value[1]}};
    describe_arenas(links, args);
    describe_entry(plan, &links->runner, args);
}
