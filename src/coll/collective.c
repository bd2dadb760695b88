#include "coll/collective.h"

#include <stdlib.h>
#include <string.h>

#include "coll/checking.h"
#include "coll/choices.h"
#include "comm/match.h"
#include "link/growth.h"

struct collectives {
    struct choices choices;
    uint64_t bases[2]; /* of the sync flags: without a GPU, and with one */
};

enum stage {
    STAGE_PREPARE,
    STAGE_MATCH,
    STAGE_PLAN,
    STAGE_RUN,
    STAGE_COPY_OUT,
    STAGE_CONFIRM,
    STAGE_DONE
};

enum {
    STEPS_A_FLUSH = 256
};

ferry_status collectives_open(ferry_comm *comm)
{
    if (!(comm->collectives = calloc(1, sizeof *comm->collectives)))
        return error_system("allocate memory");
    return choices_open(&comm->collectives->choices, &comm->links);
}

void collectives_close(ferry_comm *comm)
{
    free(comm->collectives);
}

const char *collectives_latest_algorithm(const ferry_comm *comm)
{
    return choices_latest(&comm->collectives->choices);
}

struct gate collectives_next_gate(const ferry_comm *comm)
{
    return (struct gate){match_collectives_posted(comm) + 1, comm->collectives->bases[1] + 1,
                         .others = comm_others(comm)};
}

static void choose(struct collective *call)
{
    call->row = choices_make(&call->request->comm->collectives->choices, call);
    call->algorithm = choices_algorithm(call->row);
}

/* ---- Posting ---- */

static void need(const struct collective *call, struct waiter *waiter, rank_set calls,
                 rank_set arrivals)
{
    struct call_label label = request_label(call->request, call->number);
    waiter_need(waiter, call->request->comm, calls, arrivals, &label);
}

static const struct call_stream *stream_of(const struct collective *call)
{
    return request_is_queued(call->request) ? &call->request->stream : NULL;
}

static ferry_status is_ready_to_post(struct collective *call, struct waiter *waiter, bool *is_ready)
{
    const struct request *request = call->request;
    ferry_comm *comm = request->comm;
    *is_ready = !request_is_queued(request) || comm_make_room(comm, &request->stream);
    if (request->follows_stream)
        TRY(request_poll_stream(request, is_ready));
    if (!*is_ready) {
        need(call, waiter, 0, rank_bit(comm->local_rank));
        return request_is_queued(request) ? comm_check_context(comm) : FERRY_OK;
    }
    rank_set behind = match_make_room(comm, call->number);
    *is_ready = !behind;
    if (behind)
        need(call, waiter, behind, 0);
    return FERRY_OK;
}

static ferry_status post(struct collective *call, struct waiter *waiter)
{
    const struct request *request = call->request;
    ferry_comm *comm = request->comm;
    bool is_ready = false;
    TRY(is_ready_to_post(call, waiter, &is_ready));
    if (!is_ready)
        return FERRY_OK;

    struct record *record = collective_record(comm, comm->local_rank, call->number);
    if (request->blocks)
        memcpy(collective_blocks(comm, comm->local_rank, call->number), request->blocks,
               2 * (size_t)comm->local_size * sizeof *request->blocks);
    choose(call);
    const struct algorithm *algorithm = call->algorithm;
    rank_set awaited = algorithm->yields_to ? algorithm->yields_to(call) : 0;
    if (awaited) {
        need(call, waiter, awaited, 0);
        return FERRY_OK;
    }
    record->site = request->site;
    record->memory = algorithm->post ? algorithm->post(call, record) : request->memory;
    record->signature = request->signature;
    match_post_collective(comm, call->number);
    call->unposted = comm_others(comm);
    call->stage = STAGE_MATCH;
    return FERRY_OK;
}

/* ---- Matching ---- */

/* A rank whose call blocks learns from the records what the others have passed. */
static void choose_again(struct collective *call)
{
    const ferry_comm *comm = call->request->comm;
    enum memory furthest = call->request->memory;
    for (int rank = 0; rank < comm->local_size; rank++)
        if (rank != comm->local_rank)
            furthest = size_max(furthest, collective_record(comm, rank, call->number)->memory);
    if (furthest == MEMORY_HOST)
        return;
    call->involves_gpu = true;
    call->some_are_queued = furthest >= MEMORY_STAGED;
    choose(call);
}

/* A blocking call waits for all records. A queued one looks once: since every rank posts before it
 * looks, at least one sees them all, and that one compares them. */
static ferry_status match(struct collective *call, struct waiter *waiter)
{
    const struct request *request = call->request;
    ferry_comm *comm = request->comm;
    bool looks_once = request_is_queued(request) || call->plan.shape.traits->is_only_announced;
    if (looks_once)
        flag_fence();
    call->unposted = match_find_unposted(comm, call->unposted, call->number);
    if (call->unposted && !looks_once) {
        /* A rank at a gate has not posted. That is rare, so a short wait does not look. */
        if (waiter->turns && !waiter->is_spinning && queue_looks_drained(comm->queue))
            gate_mark(comm, GATE_BY_THREAD, call->number);
        need(call, waiter, call->unposted, 0);
        return FERRY_OK;
    }
    if (!call->unposted)
        TRY(match_collective(comm, call->number, &request->signature));
    call->stage = STAGE_DONE;
    if (call->plan.shape.traits->is_only_announced)
        return FERRY_OK;
    if (!request_is_queued(request))
        choose_again(call);
    choices_note(&comm->collectives->choices, call);
    const struct algorithm *algorithm = call->algorithm;
    if (algorithm->run) {
        algorithm->run(call);
        __builtin_prefetch(collective_record(comm, comm->local_rank, call->number + 1), 1);
    } else {
        call->stage = STAGE_PLAN;
    }
    return FERRY_OK;
}

/* ---- Planning ---- */

static void describe_data(const struct request *request, struct plan *plan)
{
    *plan = (struct plan){
        .shape = plan->shape,
        .op = plan->shape.traits->reduces ? request->signature.op : COMBINE_COPY,
        .send = request->send.place,
        .recv = request->recv.place,
    };
    if (plan->op == COMBINE_SCALED_SUM) {
        plan->scale = request->scale_place;
        plan->scale_bytes = ferry_type_size(request->signature.type);
        memcpy(plan->scale_value, request->scale.value, sizeof plan->scale_value);
    }
}

static ferry_status begin(struct collective *call)
{
    const struct request *request = call->request;
    const struct plan *plan = &call->plan;
    ferry_comm *comm = request->comm;
    struct queue_entry entry = {.label = request_label(request, call->number),
                                .started = {&plan->sync[comm->local_rank].entered, plan->base + 1},
                                .ended = {plan->end_flag, plan->end_value},
                                .exported_bytes = plan->exported_bytes};
    if (call->algorithm->is_one_kernel)
        TRY(queue_begin_kernel(comm->queue, stream_of(call), entry, &call->launch));
    else
        TRY(queue_begin(comm->queue, stream_of(call), entry));
    call->has_begun = true;
    return FERRY_OK;
}

static struct demand find_demand(const struct collective *call)
{
    const struct request *request = call->request;
    const struct shape *shape = &call->plan.shape;
    const struct links *links = &request->comm->links;
    const struct record *record = collective_record(request->comm, shape->rank, call->number);
    bool splits = shape->traits->splits_send || shape->traits->splits_recv;
    size_t bytes = size_min(shape_largest_part(shape, shape->rank), links->mailbox_bytes) *
                   (splits ? (size_t)shape->size : 1) * COLLECTIVE_SLOTS;
    if (call->algorithm->room)
        bytes = call->algorithm->room(call);
    return (struct demand){bytes, record->memory != MEMORY_EXPORTED, request->signature.captured};
}

/* NULL while the call lingers for a larger one. Ranks do not know each other's sizes in a call that
 * varies, so all count it as large. */
static const struct mailbox *choose_mailbox(const struct collective *call)
{
    struct links *links = &call->request->comm->links;
    if (!call->involves_gpu)
        return &links->cpu_box;
    struct demand demand = find_demand(call);
    if (growth_serve_outboxes(links, demand))
        return NULL;
    return growth_choose_outboxes(links, call->number,
                                  call->plan.shape.traits->varies ? SIZE_MAX : demand.bytes);
}

static ferry_status make_plan(struct collective *call, struct waiter *waiter)
{
    const struct request *request = call->request;
    ferry_comm *comm = request->comm;
    struct plan *plan = &call->plan;
    if (call->involves_gpu && !request_is_queued(request) &&
        !(queue_is_drained(comm->queue) && comm_make_room(comm, NULL))) {
        need(call, waiter, 0, rank_bit(comm->local_rank));
        return comm_check_context(comm);
    }
    const struct mailbox *box = choose_mailbox(call);
    if (!box)
        return FERRY_OK;
    describe_data(request, plan);
    plan->box = box;
    plan->all_have_entered = !call->involves_gpu;
    if (request->signature.captured) {
        plan->sync = plan->box->replay_sync;
        plan->captured_number = call->number;
    } else {
        uint64_t *base = &comm->collectives->bases[call->involves_gpu];
        plan->sync = plan->box->sync;
        plan->base = *base;
        *base += plan_base_step(&plan->shape);
    }
    if (call->algorithm->is_one_kernel && !request_is_queued(request)) {
        TRY(bounce_begin(&call->bounce, request, plan));
        call->request = &call->bounce.request;
    }
    steps_clear(&comm->steps);
    comm->steps.type = request->signature.type;
    comm->steps.avoids_copy_engines = request_has_pinned_memory(request);
    comm->steps.scales = plan->sync->scale;
    comm->steps.scale_stride = sizeof *plan->sync;
    TRY(call->algorithm->start(call));
    if (plan->shape.traits->varies && plan->rounds > PLAN_MOST_VARYING_ROUNDS)
        return error_set(FERRY_ERR_LIMIT,
                         "a block of %s takes more than 2^24 rounds through the mailbox. Raise "
                         "FERRY_MAILBOX_SIZE, or cut the call in two.",
                         plan->shape.traits->name);
    call->stage = STAGE_RUN;
    return call->involves_gpu ? begin(call) : FERRY_OK;
}

/* ---- Running ---- */

/* Streams of one context may share a hardware queue, and a full queue blocks its thread. So these
 * ranks queue a phase only when all of them have queued the signals that it waits for. */
static rank_set in_step_with(const struct collective *call)
{
    const ferry_comm *comm = call->request->comm;
    return call->involves_gpu ? (comm->links.same_context | call->together) & comm_others(comm) : 0;
}

static void publish_phase(const struct collective *call)
{
    struct member *own = call->request->comm->own;
    if (!in_step_with(call))
        return;
    if (own->call != call->number) {
        flag_store(&own->phase, 0);
        flag_store(&own->call, call->number);
    }
    flag_store(&own->phase, call->phase);
}

static bool may_add_phase(const struct collective *call, struct waiter *waiter)
{
    const ferry_comm *comm = call->request->comm;
    rank_set behind = 0;
    for (rank_set left = call->phase ? in_step_with(call) : 0; left; left &= left - 1) {
        const struct member *mate = &comm->shared->members[ranks_first(left)];
        uint64_t number = flag_load(&mate->call);
        if (number < call->number ||
            (number == call->number && flag_load(&mate->phase) < call->phase))
            behind |= rank_bit(ranks_first(left));
    }
    rank_set silent = match_find_unposted(comm, behind, call->number);
    if (behind)
        need(call, waiter, silent, behind & ~silent);
    return !behind;
}

static ferry_status run_on_stream(struct collective *call, struct waiter *waiter)
{
    ferry_comm *comm = call->request->comm;
    if (!may_add_phase(call, waiter))
        return FERRY_OK;
    do
        call->phase = call->plan.add_phase(&call->plan, call->phase, &comm->steps);
    while (call->phase != PHASE_END && !in_step_with(call) && comm->steps.count < STEPS_A_FLUSH);
    if (call->phase == PHASE_END) {
        TRY(queue_end(comm->queue, stream_of(call), call->plan.image.address));
        call->has_begun = false;
        call->stage = call->bounce.original ? STAGE_COPY_OUT : STAGE_CONFIRM;
    } else {
        TRY(queue_flush(comm->queue, stream_of(call), call->plan.image.address));
    }
    publish_phase(call);
    return FERRY_OK;
}

static ferry_status run_on_thread(struct collective *call, struct waiter *waiter)
{
    ferry_comm *comm = call->request->comm;
    struct steps *steps = &comm->steps;
    TRY(runner_run(&comm->links.runner, steps));
    if (steps->done < steps->count) {
        need(call, waiter, 0, rank_bit(steps->items[steps->done].peer));
        return FERRY_OK;
    }
    publish_phase(call);
    if (call->phase != PHASE_END) {
        if (may_add_phase(call, waiter)) {
            steps_clear(steps);
            call->phase = call->plan.add_phase(&call->plan, call->phase, steps);
        }
        return FERRY_OK;
    }
    if (call->has_begun) {
        /* A released flag looks like a raised one. */
        if (flag_load(comm->links.runner.halted))
            return comm_failure(comm);
        TRY(queue_end(comm->queue, NULL, false));
        call->has_begun = false;
    }
    call->stage = STAGE_DONE;
    return FERRY_OK;
}

static ferry_status copy_out(struct collective *call, struct waiter *waiter)
{
    ferry_comm *comm = call->request->comm;
    if (!queue_looks_drained(comm->queue)) {
        need(call, waiter, 0, rank_bit(comm->local_rank));
        return comm_check_context(comm);
    }
    TRY(comm_failure(comm));
    call->stage = STAGE_DONE;
    return bounce_copy_out(&call->bounce);
}

/* A group's end reports a rank of this process that its thread has skipped, rather than leave the
 * others' streams waiting for ever. A rank that another thread drives is left to that thread. */
static void confirm(struct collective *call, struct waiter *waiter)
{
    const ferry_comm *comm = call->request->comm;
    rank_set skipped = 0;
    if (call->in_group)
        skipped =
            match_find_unposted(comm, comm_driven_by_caller(comm, call->unposted), call->number);
    if (skipped)
        need(call, waiter, skipped, 0);
    else
        call->stage = STAGE_DONE;
}

static ferry_status run_stage(struct collective *call, struct waiter *waiter)
{
    switch (call->stage) {
    case STAGE_PREPARE:
        return post(call, waiter);
    case STAGE_MATCH:
        return match(call, waiter);
    case STAGE_PLAN:
        return make_plan(call, waiter);
    case STAGE_RUN:
        return request_is_queued(call->request) ? run_on_stream(call, waiter)
                                                : run_on_thread(call, waiter);
    case STAGE_COPY_OUT:
        return copy_out(call, waiter);
    default:
        confirm(call, waiter);
        return FERRY_OK;
    }
}

/* True if it got anywhere. */
static bool take_stage(struct collective *call, struct waiter *waiter)
{
    ferry_comm *comm = call->request->comm;
    int stage = call->stage;
    uint64_t phase = call->phase;
    size_t done = comm->steps.done;
    ferry_status status = stage == STAGE_PREPARE ? comm_failure(comm) : FERRY_OK;
    if (status == FERRY_OK)
        status = run_stage(call, waiter);
    bool moved = call->stage != stage || call->phase != phase || comm->steps.done != done;
    /* A kernel keeps its scratch memory until it has been released. */
    if (status == FERRY_OK && !moved && stage != STAGE_COPY_OUT)
        status = comm_failure(comm);
    if (status != FERRY_OK) {
        call->status = comm_fail(comm, status);
        if (call->has_begun)
            queue_abandon(comm->queue, stream_of(call), call->plan.image.address);
        call->stage = STAGE_DONE;
    }
    if (call->stage == STAGE_DONE && call->bounce.original) {
        call->request = call->bounce.original;
        bounce_end(&call->bounce);
    }
    if (moved)
        comm_wake(comm);
    return moved || status != FERRY_OK;
}

/* Ranks that share a thread take each stage together. A queued call that is alone goes as far as it
 * can in one visit to its context. */
static bool advance(struct collective *call, struct waiter *waiter, bool is_alone)
{
    bool is_queued = request_is_queued(call->request);
    if (!is_queued && !(call->stage == STAGE_PLAN && call->involves_gpu))
        return take_stage(call, waiter);
    const struct gpu *gpu = comm_gpu(call->request->comm);
    struct gpu_visit visit = gpu_enter(gpu);
    bool moved = take_stage(call, waiter);
    for (bool goes_on = moved && is_queued && is_alone; goes_on && call->stage < STAGE_COPY_OUT;) {
        waiter_reset(waiter);
        goes_on = take_stage(call, waiter);
    }
    gpu_leave(gpu, visit);
    return moved;
}

static void start(struct collective *call, rank_set together, bool in_group)
{
    const struct request *request = call->request;
    const struct signature *signature = &request->signature;
    ferry_comm *comm = request->comm;
    comm_begin_call(comm);
    call->together = together;
    call->in_group = in_group;
    call->stage = STAGE_PREPARE;
    call->status = FERRY_OK;
    call->number = match_collectives_posted(comm) + 1;
    call->phase = 0;
    call->linger_ends = 0;
    call->has_begun = false;
    call->involves_gpu = request->memory != MEMORY_HOST;
    call->some_are_queued = request_is_queued(request);
    call->forced = comm->collectives->choices.forced;
    call->bounce.original = NULL;
    call->plan.shape = (struct shape){
        .traits = &operation_traits[signature->operation],
        .rank = comm->local_rank,
        .size = comm->local_size,
        .root = (int)signature->root,
        .block_bytes = signature->count * ferry_type_size(signature->type),
        .blocks = collective_blocks(comm, 0, call->number),
        .blocks_stride = (size_t)COLLECTIVE_RECORDS * 2 * (size_t)comm->local_size,
        .exchange = request->exchange,
    };
}

ferry_status collectives_run(struct collective *collectives, int count, bool in_group)
{
    rank_set together = 0;
    for (int i = 0; i < count; i++)
        together |= rank_bit(collectives[i].request->comm->local_rank);
    for (int i = 0; recorder && i < count; i++)
        request_checking_arrival(collectives[i].request);
    for (int i = 0; i < count; i++)
        start(&collectives[i], together, in_group);

    struct waiter waiter;
    waiter_start(&waiter, in_group);
    for (int left = count; left;) {
        bool moved = false;
        for (struct collective *call = collectives; call < collectives + count; call++)
            if (call->stage != STAGE_DONE) {
                moved |= advance(call, &waiter, count == 1);
                left -= call->stage == STAGE_DONE;
            }
        if (moved)
            waiter_reset(&waiter);
        else
            waiter_pause(&waiter);
    }
    for (int i = 0; i < count; i++)
        comm_end_call(collectives[i].request->comm);
    for (int i = 0; i < count; i++)
        if (collectives[i].status != FERRY_OK)
            return comm_failure(collectives[i].request->comm);
    for (int i = 0; recorder && i < count; i++)
        request_checking_departure(collectives[i].request);
    return FERRY_OK;
}

ferry_status collective_run(const struct request *request)
{
    struct collective call;
    call.request = request;
    return collectives_run(&call, 1, false);
}

ferry_status collective_announce(ferry_comm *comm, struct signature signature, const void *site)
{
    struct request request = {
        .comm = comm, .signature = signature, .site = (uint64_t)site, .memory = MEMORY_BLOCKING};
    return collective_run(&request);
}
