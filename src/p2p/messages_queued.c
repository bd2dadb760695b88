/* Messages on streams: posting them, and taking the batches of a round through their parts in step,
 * with each other and with other threads that use the same contexts. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "comm/match.h"
#include "link/pipes.h"
#include "p2p/batch.h"
#include "p2p/eager.h"
#include "p2p/pacing.h"
#include "p2p/rounds.h"

static const struct gpu *gpu_of(const struct message *message)
{
    return comm_gpu(message->comm);
}

struct round {
    struct message *messages;
    size_t count;
    struct batch *batches;
    size_t batch_count;
    struct interludes *interludes;
    struct waiter *waiter;
};

static bool opens_batch(const struct round *round, size_t index)
{
    const struct message *message = &round->messages[index];
    return !index || gpu_of(message) != gpu_of(message - 1) ||
           message->request->stream.capture != message[-1].request->stream.capture;
}

static void cut_in_batches(struct round *round)
{
    for (size_t first = 0, end = 1; first < round->count; first = end++) {
        while (end < round->count && !opens_batch(round, end))
            end++;
        struct message *messages = round->messages + first;
        size_t sends = 0;
        for (size_t i = first; i < end; i++)
            sends += round->messages[i].sends;
        round->batches[round->batch_count++] = (struct batch){
            messages, end - first, end - first < round->count,
            .is_one_way = sends % (end - first) == 0,
            .is_gated = round->interludes && interludes_use(round->interludes, gpu_of(messages))};
    }
}

static ferry_status for_each_batch(const struct round *round,
                                   ferry_status (*part)(struct batch *batch))
{
    for (struct batch *batch = round->batches; batch < round->batches + round->batch_count;
         batch++) {
        struct gpu_visit visit = gpu_enter(gpu_of(batch->messages));
        ferry_status status = part(batch);
        gpu_leave(gpu_of(batch->messages), visit);
        TRY(status);
    }
    return FERRY_OK;
}

/* One batch that has nobody in its context to keep in step with, or to wait for. */
static bool is_alone(const struct round *round)
{
    const ferry_comm *comm = round->messages->comm;
    if (round->batch_count != 1 || round->interludes || !batch_has_one_comm(round->batches) ||
        comm->links.same_context != rank_bit(comm->local_rank))
        return false;
    return match_messages_numbered(comm, comm->local_rank, true) ==
           match_messages_numbered(comm, comm->local_rank, false);
}

static bool is_worth_waiting_for(const struct batch *batch, const struct message *message)
{
    return (request_lingers_for(message->request, rank_bit(message->peer)) ||
            eager_awaits_notice(batch, message)) &&
           !message_is_matched(message);
}

static void linger(const struct round *round)
{
    if (is_alone(round) && pipes_are_open(&round->messages->comm->links))
        return;
    int64_t deadline = 0;
    const struct batch *end = round->batches + round->batch_count;
    for (const struct batch *batch = round->batches; batch < end; batch++)
        eager_give_notices(batch);
    for (const struct batch *batch = round->batches; batch < end; batch++)
        for (const struct message *message = batch->messages; message < batch_end(batch); message++)
            while (is_worth_waiting_for(batch, message) && (!deadline || clock_now() < deadline)) {
                deadline = deadline ? deadline : clock_now() + LINGER;
                message_need(message, round->waiter);
                waiter_pause(round->waiter);
            }
    waiter_reset(round->waiter);
}

static bool may_need_ring(const struct message *message)
{
    const struct links *links = &message->comm->links;
    const struct buffer *buffer = message_buffer(message);
    if (message_has_pipe(message) || !(links->direct & rank_bit(message->peer)))
        return true;
    return buffer->bytes && !message_is_in_context(message) && !buffer->pointer.is_exportable &&
           !mappings_is_in_heap(links->mappings, buffer->place.address);
}

static ferry_status grow_rings(struct message *messages, size_t count, bool has_gates,
                               struct waiter *waiter)
{
    for (bool lingers = true; lingers;) {
        lingers = false;
        for (struct message *message = messages; message < messages + count; message++) {
            /* A larger one has spoken for it. */
            if (message != messages && message_follows(message - 1, message) &&
                message_has_pipe(message) &&
                message_buffer(message)->bytes <= message_buffer(message - 1)->bytes)
                continue;
            TRY(comm_failure(message->comm));
            lingers |= message_lingers_for_ring(message, has_gates || may_need_ring(message));
        }
        if (lingers)
            waiter_pause(waiter);
    }
    waiter_reset(waiter);
    return FERRY_OK;
}

static void post(const struct batch *batch, struct message *message, uint64_t name)
{
    const struct buffer *buffer = message_buffer(message);
    struct record *record = message_take_record(message);
    record->batch = message->batch = name;
    if (message_has_pipe(message)) {
        message_post(message, MEMORY_STAGED, false);
        return;
    }
    bool is_eager = eager_is_preferred(batch, message);
    /* After a failure, only a call that is running is held back while a peer may use its buffer. */
    bool may_export = !batch->is_gated || message_is_in_context(message);
    bool is_exported =
        may_export && !is_eager &&
        request_export(message->request, buffer, rank_bit(message->peer), &record->send);
    message_post(message, is_exported ? MEMORY_EXPORTED : MEMORY_STAGED, is_eager);
}

static ferry_status resolve(struct message *message, bool is_first)
{
    const struct links *links = &message->comm->links;
    const struct buffer *buffer = message_buffer(message);
    const struct record *record = message->record;
    const struct record *first = is_first ? record : message_peer_record(message);
    if (first != record)
        TRY(match_message(message->comm, message->peer, message->sends, message->number));
    /* A blocking peer has then claimed only a later message. */
    if (record_blocks(first) && !first->is_eager)
        first = record;
    if (first->is_eager)
        eager_resolve(message);
    else if (message_has_pipe(message))
        message_resolve_to_pipe(message, runner_device_address(&links->runner, buffer->place));
    else if (first->memory != MEMORY_EXPORTED)
        message_resolve(message, &links->gpu_box, message_ring_role(message), (struct place){0});
    else if (first == record)
        message_resolve(message, &links->gpu_box, TRANSFER_EXPORT, (struct place){0});
    else
        return message_resolve_to_serve(message);
    return FERRY_OK;
}

/* Where there are pipes, their kernel also copies from a send to its own rank's receive. */
static void fold_into_pipes(struct message *message)
{
    const struct runner *runner = &message->comm->links.runner;
    const struct transfer *transfer = &message->transfer;
    if (!pipes_are_open(&message->comm->links) || message_has_pipe(message) ||
        !message_is_matched(message) || message_peer_record(message)->memory != MEMORY_EXPORTED ||
        message_peer_record(message)->batch != message->batch)
        return;
    bool copies =
        transfer->role == TRANSFER_SERVE && transfer->bytes && transfer->from != transfer->to;
    message->way = copies ? WAY_COPY : WAY_NONE;
    message->piped = (struct pipe_message){
        .buffer =
            runner_device_address(runner, (struct place){transfer->from, message->from_space}),
        .bytes = transfer->bytes,
        .cells = runner_device_address(runner, (struct place){transfer->to, message->to_space}),
        .chunk_bits = size_floor_log2(PIPE_STRIP_BYTES)};
}

/* One claim for all, since the peer is often busy with the same word. */
static ferry_status post_channel(const struct batch *batch, struct message **next, uint64_t name)
{
    struct message *first = *next;
    struct message *end = first;
    for (; end < batch_end(batch) && message_follows(first, end); end++)
        post(batch, end, name);
    uint64_t claimed = message_claim(end - 1);
    for (struct message *message = first; message < end; message++)
        TRY(resolve(message, message->number > claimed));
    *next = end;
    return FERRY_OK;
}

static ferry_status post_batch(struct batch *batch)
{
    static atomic_uint_fast64_t batches;
    uint64_t name = atomic_fetch_add(&batches, 1);
    for (struct message *next = batch->messages; next < batch_end(batch);)
        TRY(post_channel(batch, &next, name));
    for (size_t i = 0; i < batch->count; i++)
        fold_into_pipes(&batch->messages[i]);
    return FERRY_OK;
}

/* An export or a deposit. */
static bool offer_is_queued(const struct message *message)
{
    bool takes =
        message_has_role(message, TRANSFER_SERVE) || message_has_role(message, TRANSFER_COLLECT);
    return !message_is_in_context(message) || !takes ||
           record_blocks(message_peer_record(message)) ||
           flag_load(&message_channel(message)->announced[message->sends]) >= message->number;
}

static bool serve_is_queued(const struct message *message)
{
    return !message_is_in_context(message) || !message_has_role(message, TRANSFER_EXPORT) ||
           flag_load(&message_channel(message)->served[message->sends]) >= message->number;
}

/* A group's end reports a rank that its thread has skipped, as it does for a collective. A small
 * send needs no receive yet. */
static bool is_not_skipped(const struct message *message)
{
    return !comm_driven_by_caller(message->comm, rank_bit(message->peer)) ||
           (message->sends && eager_suits(message)) || message_is_matched(message);
}

/* Tells other threads in the context that the signals of this role are queued. */
static void publish(struct message *messages, size_t count, enum transfer_role role)
{
    for (struct message *message = messages; message < messages + count; message++)
        if (message_is_in_context(message) && message_has_role(message, role)) {
            struct channel *channel = message_channel(message);
            uint64_t *sides = role == TRANSFER_SERVE ? channel->served : channel->announced;
            flag_store(&sides[!message->sends], message->number);
            comm_wake(message->comm);
        }
}

static ferry_status await_rooms(const struct round *round)
{
    for (const struct message *message = round->messages; message < round->messages + round->count;
         message++)
        if (message == round->messages || message->comm != message[-1].comm)
            TRY(request_await_room(message->request, &message->request->stream, round->waiter));
    return FERRY_OK;
}

static ferry_status add_gate(const struct round *round, struct batch *batch,
                             const struct interlude *next)
{
    const struct gpu *gpu = gpu_of(batch->messages);
    const struct request *const *own = next->calls;
    while (own < next->calls + next->count &&
           (comm_gpu((*own)->comm) != gpu || (*own)->comm->links.runner.waits == WAIT_BY_HOST))
        own++;
    if (own == next->calls + next->count || !next->gate.others)
        return FERRY_OK;
    ferry_status status = request_await_room(*own, batch_stream(batch), round->waiter);
    struct gpu_visit visit = gpu_enter(gpu);
    if (status == FERRY_OK)
        status = batch_add_gate(batch, next, *own);
    gpu_leave(gpu, visit);
    return status == FERRY_OK ? FERRY_OK
                              : comm_fail(round->interludes->failed = (*own)->comm, status);
}

static ferry_status move_around_interludes(const struct round *round)
{
    TRY(for_each_batch(round, batch_hold));
    publish(round->messages, round->count, TRANSFER_SERVE);
    for (struct interlude next; round->interludes->peek(round->interludes, &next);) {
        for (size_t i = 0; i < round->batch_count; i++)
            TRY(add_gate(round, &round->batches[i], &next));
        TRY(interludes_run_next(round->interludes, &next));
        messages_note_calls(round->messages, round->count);
    }
    TRY(await_rooms(round));
    return for_each_batch(round, batch_resume);
}

static ferry_status run_alone(struct batch *batch)
{
    TRY(post_batch(batch));
    TRY(batch_announce(batch));
    TRY(batch_move(batch));
    TRY(batch_finish(batch));
    return pacing_await_peers(batch);
}

static ferry_status run(const struct round *round)
{
    struct message *messages = round->messages;
    size_t count = round->count;
    struct waiter *waiter = round->waiter;
    TRY(messages_await(messages, count, waiter, message_has_room));
    TRY(await_rooms(round));
    TRY(grow_rings(messages, count, round->interludes, waiter));
    linger(round);
    if (is_alone(round))
        return for_each_batch(round, run_alone);
    TRY(for_each_batch(round, post_batch));
    TRY(for_each_batch(round, batch_announce));
    publish(messages, count, TRANSFER_EXPORT);
    TRY(messages_await(messages, count, waiter, offer_is_queued));
    TRY(round->interludes ? move_around_interludes(round) : for_each_batch(round, batch_move));
    publish(messages, count, TRANSFER_SERVE);
    publish(messages, count, TRANSFER_DEPOSIT);
    TRY(messages_await(messages, count, waiter, serve_is_queued));
    return for_each_batch(round, batch_finish);
}

ferry_status messages_run_queued(struct message *messages, size_t count,
                                 struct interludes *interludes, struct waiter *waiter)
{
    struct batch alone;
    struct round round = {messages, count, .interludes = interludes, .waiter = waiter};
    size_t batches = 0;
    for (size_t i = 0; i < count; i++)
        batches += opens_batch(&round, i);
    if (!(round.batches = batches <= 1 ? &alone : malloc(batches * sizeof alone)))
        return error_system("allocate memory");
    cut_in_batches(&round);
    ferry_status status = run(&round);
    if (status != FERRY_OK) {
        status = messages_fail(messages, count, status, interludes ? interludes->failed : NULL);
        for_each_batch(&round, batch_abandon);
    }
    if (round.batches != &alone)
        free(round.batches);
    TRY(status);
    bool has_mates = false;
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || !message_follows(&messages[i], &messages[i + 1])) {
            message_finish(&messages[i]);
            has_mates |= messages[i].comm->links.same_process & rank_bit(messages[i].peer);
        }
    return waiter->wait.in_group && has_mates
               ? messages_await(messages, count, waiter, is_not_skipped)
               : FERRY_OK;
}
