/* Messages that the calling thread moves itself. It visits each channel in turn, so none waits
 * behind another. */
#include <string.h>

#include "comm/match.h"
#include "p2p/eager.h"
#include "p2p/pipe_passes.h"
#include "p2p/rounds.h"

enum {
    /* Of a channel, beyond the one that is moving. It spares the peer a wait for each record. */
    POSTED_AHEAD = MESSAGE_RECORDS / 4
};

/* Then a thread finds it in the cache lines that it polls. */
static bool is_in_record(const struct message *message, enum memory of_sender)
{
    return of_sender == MEMORY_HOST && message_buffer(message)->bytes <= RECORD_PAYLOAD;
}

static void need_own_stream(const struct message *message, struct waiter *waiter)
{
    struct call_label label = request_label(message->request, 0);
    waiter_need(waiter, message->comm, 0, rank_bit(message->comm->local_rank), &label);
}

static ferry_status await_stream(const struct message *message, struct waiter *waiter)
{
    for (bool finished = !message->request->follows_stream; !finished;) {
        TRY(comm_failure(message->comm));
        TRY(request_poll_stream(message->request, &finished));
        if (!finished) {
            need_own_stream(message, waiter);
            waiter_pause(waiter);
        }
    }
    waiter_reset(waiter);
    return FERRY_OK;
}

static ferry_status copy(const struct message *message, struct place from, struct place to,
                         size_t bytes)
{
    const struct runner *runner = &message->comm->links.runner;
    if (flag_load(runner->halted))
        return comm_failure(message->comm);
    return bytes && from.address != to.address ? runner_copy(runner, from, to, bytes) : FERRY_OK;
}

static bool may_use_buffer(const struct message *message)
{
    return message->request->memory == MEMORY_HOST || queue_is_drained(message->comm->queue);
}

/* A thread takes the data as soon as the record is posted. A stream waits for the flag, which
 * follows only if the message is eager after all: one that has claimed it first may have chosen
 * otherwise. */
static ferry_status post_and_deposit(struct message *message)
{
    const struct buffer *buffer = message_buffer(message);
    struct record *record = message_take_record(message);
    bool fits_record = is_in_record(message, message->request->memory);
    TRY(copy(message, buffer->place,
             fits_record ? place_on_host(record->payload) : eager_slot(message), buffer->bytes));
    message_post(message, message->request->memory, true);
    if (fits_record)
        TRY(copy(message, buffer->place, eager_slot(message), buffer->bytes));
    if (message_claim(message) >= message->number && !record_blocks(message_peer_record(message))) {
        TRY(match_message(message->comm, message->peer, true, message->number));
        if (!message_peer_record(message)->is_eager)
            return FERRY_OK;
    }
    eager_hand_over(message);
    message->is_done = true;
    return FERRY_OK;
}

static ferry_status post(struct message *message)
{
    if (message->sends && eager_suits(message))
        return post_and_deposit(message);
    struct record *record = message_take_record(message);
    if (message->peer == message->comm->local_rank) {
        record->send.address = message_buffer(message)->place.address;
        record->space = message_buffer(message)->place.space;
    }
    message_post(message, message->request->memory, false);
    return FERRY_OK;
}

static bool may_post(const struct message *message)
{
    return message_has_room(message) &&
           (!message->sends || !eager_suits(message) ||
            (!eager_find_displaced(message) && may_use_buffer(message)));
}

static ferry_status need_to_post(const struct message *message, struct waiter *waiter)
{
    uint64_t displaced = message->sends && eager_suits(message) ? eager_find_displaced(message) : 0;
    if (!message_has_room(message))
        message_need(message, waiter);
    else if (displaced)
        message_need_number(message, displaced, waiter);
    else
        need_own_stream(message, waiter);
    return message->request->memory == MEMORY_HOST ? FERRY_OK : comm_check_context(message->comm);
}

/* It announces nothing, so it need not wait for what its rank has queued. */
static ferry_status collect(struct message *message, const struct record *sender,
                            struct waiter *waiter)
{
    const struct buffer *buffer = message_buffer(message);
    if (!may_use_buffer(message)) {
        need_own_stream(message, waiter);
        return comm_check_context(message->comm);
    }
    if (!record_blocks(sender)) {
        eager_resolve(message);
        message->action = TRANSFER_ANNOUNCEMENTS;
        return FERRY_OK;
    }
    TRY(copy(message,
             is_in_record(message, sender->memory) ? place_on_host(sender->payload)
                                                   : eager_slot(message),
             buffer->place, buffer->bytes));
    eager_hand_over(message);
    message->is_done = true;
    return FERRY_OK;
}

static ferry_status resolve_with_gpu(struct message *message, struct waiter *waiter)
{
    ferry_comm *comm = message->comm;
    if (!queue_is_drained(comm->queue)) {
        need_own_stream(message, waiter);
        return comm_check_context(comm);
    }
    if (message_peer_record(message)->memory != MEMORY_EXPORTED) {
        if (message_lingers_for_ring(message, true))
            return FERRY_OK;
        if (message_has_pipe(message) && message_peer_record(message)->memory == MEMORY_STAGED)
            return pipe_passes_begin(message);
        message_resolve(message, &comm->links.gpu_box, message_ring_role(message),
                        (struct place){0});
        return FERRY_OK;
    }
    struct gpu_visit visit = gpu_enter(comm_gpu(comm));
    /* Making room closes mappings, and the round may still need one that it has opened. */
    if (!message->first_of_comm->has_served)
        comm_make_room(comm, NULL);
    message->first_of_comm->has_served = true;
    ferry_status status = message_resolve_to_serve(message);
    gpu_leave(comm_gpu(comm), visit);
    return status;
}

static ferry_status resolve(struct message *message, struct waiter *waiter)
{
    ferry_comm *comm = message->comm;
    if (!message_is_matched(message)) {
        message_need(message, waiter);
        return FERRY_OK;
    }
    TRY(match_message(comm, message->peer, message->sends, message->number));
    const struct record *peer = message_peer_record(message);
    if (!message->sends && peer->is_eager)
        return collect(message, peer, waiter);
    if (message->peer == comm->local_rank) {
        message_resolve(message, &comm->links.cpu_box,
                        message->sends ? TRANSFER_EXPORT : TRANSFER_SERVE,
                        (struct place){peer->send.address, peer->space});
    } else if (peer->memory != MEMORY_HOST || message->request->memory != MEMORY_HOST) {
        return resolve_with_gpu(message, waiter);
    } else {
        message_resolve(message, &comm->links.cpu_box, message_ring_role(message),
                        (struct place){0});
    }
    return FERRY_OK;
}

static ferry_status act(struct message *message, struct waiter *waiter)
{
    const struct transfer *transfer = &message->transfer;
    /* A ring's worth at most, so that a long message does not starve the others. */
    uint64_t turn_ends = message->action + (uint64_t)TRANSFER_RING_CELLS * TRANSFER_CHUNK_ACTIONS;
    uint64_t end = TRANSFER_ANNOUNCEMENTS + transfer_actions(transfer);
    for (; message->action < end && message->action < turn_ends; message->action++) {
        struct action action =
            message->action < TRANSFER_ANNOUNCEMENTS
                ? transfer_announcement(transfer, (int)message->action)
                : transfer_action(transfer, message->action - TRANSFER_ANNOUNCEMENTS);
        if (action.kind == ACTION_WAIT && flag_load((uint64_t *)action.to) < action.value) {
            message_need(message, waiter);
            break;
        }
        if (action.kind == ACTION_COPY)
            TRY(copy(message, (struct place){action.from, message->from_space},
                     (struct place){action.to, message->to_space}, action.value));
        /* A released flag looks like a raised one. */
        if (flag_load(message->comm->links.runner.halted))
            return comm_failure(message->comm);
        if (action.kind == ACTION_SIGNAL)
            flag_store((uint64_t *)action.to, action.value);
    }
    message->is_done = message->action == end;
    if (message->is_done && transfer->role == TRANSFER_SERVE)
        flag_store(&message_channel(message)->served[!message->sends], message->number);
    return FERRY_OK;
}

static ferry_status advance(struct message *message, struct waiter *waiter, bool *moved)
{
    uint64_t action = message->action;
    bool has_moved = false;
    if (!message->is_resolved && !message->is_done)
        TRY(resolve(message, waiter));
    if (message->way == WAY_PIPE) {
        TRY(pipe_passes_run(message, &has_moved));
        message_need(message, waiter);
    } else if (message->is_resolved) {
        TRY(act(message, waiter));
        has_moved = message->action != action;
    }
    if (!message->is_done && !has_moved)
        return comm_failure(message->comm);
    *moved = true;
    comm_wake(message->comm);
    return FERRY_OK;
}

static ferry_status post_ahead(struct message *head)
{
    for (; head->next_to_post < head->end_of_channel &&
           head->next_to_post - head->next_to_move < POSTED_AHEAD && may_post(head->next_to_post);
         head->next_to_post++)
        TRY(post(head->next_to_post));
    return FERRY_OK;
}

/* Takes the first message that is left of a channel as far as it can go. */
static ferry_status advance_channel(struct message *head, struct waiter *waiter, bool *moved)
{
    struct message *message = head->next_to_move;
    if (message == head->next_to_post) {
        TRY(need_to_post(message, waiter));
        return comm_failure(message->comm);
    }
    TRY(advance(message, waiter, moved));
    if (message->is_done) {
        if (message->scratch)
            pipe_passes_end(message);
        message_finish(message);
        head->next_to_move++;
    }
    return FERRY_OK;
}

static void find_channels(struct message *messages, size_t count)
{
    for (struct message *message = messages, *head = messages; message < messages + count;
         message++) {
        bool is_first = message == messages || message[-1].comm != message->comm;
        message->first_of_comm = is_first ? message : message[-1].first_of_comm;
        if (message == messages || !message_follows(head, message)) {
            head = message;
            head->next_to_post = head->next_to_move = message;
        }
        head->end_of_channel = message + 1;
    }
}

/* Until all are done, or the gate of `next` is open. That may be NULL. */
static ferry_status move(struct message *messages, size_t count, const struct interlude *next,
                         struct waiter *waiter)
{
    struct message *end = messages + count;
    for (bool is_left = true; is_left;) {
        bool moved = false;
        is_left = false;
        for (struct message *head = messages; head < end; head = head->end_of_channel)
            TRY(post_ahead(head));
        for (struct message *head = messages; head < end; head = head->end_of_channel)
            if (head->next_to_move < head->end_of_channel) {
                TRY(advance_channel(head, waiter, &moved));
                is_left |= head->next_to_move < head->end_of_channel;
            }
        is_left &= !next || !interlude_lets_thread_pass(next, waiter);
        if (moved || !is_left)
            waiter_reset(waiter);
        else
            waiter_pause(waiter);
    }
    return FERRY_OK;
}

static ferry_status run(struct message *messages, size_t count, struct interludes *interludes,
                        struct waiter *waiter)
{
    for (size_t i = 0; i < count; i++)
        TRY(await_stream(&messages[i], waiter));
    find_channels(messages, count);
    for (struct interlude next; interludes && interludes->peek(interludes, &next);) {
        TRY(move(messages, count, &next, waiter));
        TRY(interludes_run_next(interludes, &next));
        messages_note_calls(messages, count);
    }
    return move(messages, count, NULL, waiter);
}

ferry_status messages_run_blocking(struct message *messages, size_t count,
                                   struct interludes *interludes, struct waiter *waiter)
{
    ferry_status status = run(messages, count, interludes, waiter);
    for (size_t i = 0; status != FERRY_OK && i < count; i++)
        pipe_passes_end(&messages[i]);
    return status;
}
