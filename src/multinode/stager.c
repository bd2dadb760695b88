#include "multinode/stager.h"

#include "coll/plan.h"

static void add_opening(const struct stager *stager, struct steps *steps)
{
    struct stream_flags *flags = multinode_flags(stager->multi);
    steps_signal(steps, &flags->pushed, 0);
    steps_signal(steps, &flags->granted, 0);
    steps_signal(steps, &flags->job, (uint64_t)stager->job);
}

void stager_await_grant(const struct stager *stager, uint64_t count, struct steps *steps)
{
    steps_wait(steps, &multinode_flags(stager->multi)->granted, count,
               stager->multi->comm->local_rank);
}

void stager_report(const struct stager *stager, uint64_t count, struct steps *steps)
{
    steps_signal(steps, &multinode_flags(stager->multi)->pushed, count);
}

/* ---- Collectives ---- */

static struct plan plan_of(const struct stager *stager)
{
    const struct request *request = *stager->requests;
    struct plan plan = {layout_shape(stager->multi, &stager->copy, -1), .send = request->send.place,
                        .recv = request->recv.place};
    plan.shape.blocks = request->blocks;
    plan.shape.exchange = request->exchange;
    return plan;
}

static void add_scale(const struct stager *stager, struct steps *steps)
{
    const struct request *request = *stager->requests;
    if (request->signature.op == COMBINE_SCALED_SUM)
        steps_pass_value(steps, request->scale_place, request->scale.value,
                         stager->multi->shared->states[request->comm->local_rank].scale,
                         ferry_type_size(request->signature.type));
}

static void copy_block_in(const struct stager *stager, const struct plan *plan, uint64_t round,
                          int to, struct place *target, struct steps *steps)
{
    const struct shape *shape = &plan->shape;
    size_t cell = stager->copy.cell_bytes;
    struct span chunk = span_chunk(shape_sends(shape, shape->rank, to), round, cell);
    plan_add_copy(plan,
                  (struct plan_copy){shape->rank, to, FROM_BOX, place_add(plan->send, chunk.offset),
                                     *target, round * cell, chunk.bytes},
                  true, steps);
    *target = place_add(*target, chunk.bytes);
}

void stager_copy_in(const struct stager *stager, uint64_t round, struct place target,
                    struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    struct plan plan = plan_of(stager);
    const struct shape *shape = &plan.shape;
    for (int place = 0; place < (shape->traits->splits_send ? shape->size : 1); place++) {
        int to = shape->traits->splits_send ? multi->order[place] : shape->root;
        if (!shape->traits->reduces)
            target = place_on_host(layout_block_in(multi, &stager->copy, round, shape->rank, to));
        copy_block_in(stager, &plan, round, to, &target, steps);
    }
}

static char *find_reduced(const struct stager *stager, const struct shape *shape, uint64_t round)
{
    char *output = layout_output(stager->multi, round);
    for (const uint16_t *to = stager->multi->order;
         shape->traits->splits_send && *to != shape->rank; to++)
        output +=
            span_chunk(shape_sends(shape, shape->rank, *to), round, stager->copy.cell_bytes).bytes;
    return output;
}

void stager_copy_out(const struct stager *stager, uint64_t round, struct steps *steps)
{
    struct plan plan = plan_of(stager);
    const struct shape *shape = &plan.shape;
    size_t cell = stager->copy.cell_bytes;
    for (int block = 0; block < (shape->traits->splits_recv ? shape->size : 1); block++) {
        int from = shape->traits->splits_recv ? block : shape->root;
        struct span chunk = span_chunk(shape_receives(shape, shape->rank, from), round, cell);
        char *source = shape->traits->reduces ? find_reduced(stager, shape, round)
                                              : layout_block_out(stager->multi, &stager->copy,
                                                                 round, from, shape->rank);
        plan_add_copy(&plan,
                      (struct plan_copy){from, shape->rank, TO_BOX, place_on_host(source),
                                         place_add(plan.recv, chunk.offset), round * cell,
                                         chunk.bytes},
                      false, steps);
    }
}

bool stager_close_collective(const struct stager *stager, struct steps *steps)
{
    stager_report(stager, JOB_DONE, steps);
    stager_await_grant(stager, JOB_DONE, steps);
    return true;
}

void stager_open_collective(struct stager *stager, struct steps *steps)
{
    const ferry_comm *comm = stager->multi->comm;
    if (stager->has_opened)
        return;
    stager->has_opened = true;
    add_opening(stager, steps);
    add_scale(stager, steps);
    if (!stager->copy.is_captured && comm->local_size > 1)
        steps_signal(steps, gate_flag(comm, comm->local_rank, GATE_BY_STREAM),
                     stager->multi->collectives_called);
}

/* A round is filled only after the one before it in its slot has been emptied. So a leader that
 * finds all inputs filled may also write the output. */
static bool add_round(struct stager *stager, struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    uint64_t rounds = stager->copy.header.rounds;
    uint64_t lead = size_min((size_t)multi->slots, rounds);
    uint64_t phase = stager->phase++;
    stager_open_collective(stager, steps);
    if (stager->copy.output)
        return stager_close_collective(stager, steps);
    if (phase >= lead) {
        stager_await_grant(stager, phase - lead + 1, steps);
        stager_copy_out(stager, phase - lead, steps);
    }
    if (phase < rounds) {
        stager_copy_in(stager, phase,
                       place_on_host(layout_input(multi, multi->comm->local_rank, phase)), steps);
        stager_report(stager, phase + 1, steps);
    }
    return phase + 1 == rounds + lead && stager_close_collective(stager, steps);
}

/* ---- Messages ---- */

static bool add_piece(struct stager *stager, struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    struct cursor *at = &stager->cursor;
    if (stager->phase++ == 0)
        add_opening(stager, steps);
    if (at->remote == stager->copy.end) {
        if (stager->is_second_part)
            stager_await_grant(stager, JOB_DONE, steps);
        return true;
    }
    const struct request *request = stager->requests[at->remote];
    bool sends = request->signature.operation == OPERATION_SEND;
    const struct buffer *buffer = sends ? &request->send : &request->recv;
    struct span chunk = span_chunk((struct span){0, buffer->bytes}, at->piece, multi->slot_bytes);
    if (!sends && !stager->is_second_part)
        return true;
    /* The job lasts until its last send has been queued. */
    struct place slot =
        layout_piece(multi, sends && stager->job->remotes[at->remote].is_direct, at->count);
    if (sends && at->count >= (uint64_t)multi->slots)
        stager_await_grant(stager, at->count + 1 - (uint64_t)multi->slots, steps);
    if (sends) {
        steps_copy_to_own(steps, place_add(buffer->place, chunk.offset), slot, chunk.bytes);
    } else {
        stager_await_grant(stager, at->count + 1, steps);
        steps_copy(steps, slot, place_add(buffer->place, chunk.offset), chunk.bytes);
    }
    stager_report(stager, at->count + 1, steps);
    cursor_step(at, multi, buffer->bytes);
    return false;
}

bool stager_add_steps(struct stager *stager, struct steps *steps)
{
    return (stager->copy.remotes ? add_piece : add_round)(stager, steps);
}
