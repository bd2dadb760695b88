#include "p2p/message.h"

#include "comm/match.h"
#include "link/growth.h"
#include "link/pipes.h"

void message_start(struct message *message, struct request *request)
{
    /* A copy is far quicker than the string instruction with which compilers zero so much. */
    static struct message blank;
    *message = blank;
    message->request = request;
    message->comm = request->comm;
    message->sends = request->signature.operation == OPERATION_SEND;
    message->peer = request->peer;
    message->number = match_number_message(request->comm, request->peer, message->sends);
}

struct channel *message_channel(const struct message *message)
{
    return match_channel(message->comm, message->peer, message->sends);
}

struct record *message_take_record(struct message *message)
{
    return message->record = match_take_message_record(message->comm, message->peer, message->sends,
                                                       message->number);
}

struct record *message_peer_record(const struct message *message)
{
    return message_record(message->comm, message_channel(message), !message->sends,
                          message->number);
}

bool message_has_room(const struct message *message)
{
    return match_has_room_for_message(message->comm, message->peer, message->sends,
                                      message->number);
}

void message_finish(const struct message *message)
{
    match_finish_message(message->comm, message->peer, message->sends, message->number);
}

bool message_is_matched(const struct message *message)
{
    return match_peer_has_posted(message->comm, message->peer, message->sends, message->number);
}

void message_post(const struct message *message, enum memory memory, bool is_eager)
{
    struct record *record = message->record;
    record->site = message->request->site;
    record->signature = message->request->signature;
    record->memory = memory;
    record->is_eager = is_eager;
    match_post_message(message->comm, message->peer, message->sends, message->number, record);
    comm_wake(message->comm);
}

/* Both sides go in order, so whoever raises the word to this message is the first. */
uint64_t message_claim(const struct message *message)
{
    uint64_t *claimed = &message_channel(message)->claimed;
    uint64_t seen = flag_load(claimed);
    while (seen < message->number && !flag_replace(claimed, seen, message->number))
        seen = flag_load(claimed);
    return seen;
}

/* Without pipes, of a ring that has the whole message in one cell. */
static size_t ring_bytes(const struct message *message)
{
    const struct links *links = &message->comm->links;
    size_t bytes = message_buffer(message)->bytes;
    return message_has_pipe(message) ? pipes_ring_bytes(links, bytes)
                                     : size_min(bytes, links->mailbox_bytes) * TRANSFER_RING_CELLS;
}

bool message_lingers_for_ring(const struct message *message, bool needs_ring)
{
    return growth_serve_ring(
        &message->comm->links, message_sender(message), message_receiver(message),
        (struct demand){ring_bytes(message), needs_ring, message->request->signature.captured});
}

static const struct mailbox *choose_ring(const struct message *message)
{
    return growth_choose_ring(&message->comm->links, message_sender(message),
                              message_receiver(message), message->number, ring_bytes(message));
}

void message_resolve_to_pipe(struct message *message, uint64_t buffer)
{
    message->piped = (struct pipe_message){.buffer = buffer,
                                           .bytes = message_buffer(message)->bytes,
                                           .number = (uint32_t)message->number};
    if (ring_bytes(message))
        pipes_choose_cells(&message->comm->links, choose_ring(message), message_sender(message),
                           message_receiver(message), &message->piped);
    message->way = WAY_PIPE;
    message->is_resolved = true;
}

void message_resolve(struct message *message, const struct mailbox *box, enum transfer_role role,
                     struct place other)
{
    struct links *links = &message->comm->links;
    int from = message_sender(message);
    int to = message_receiver(message);
    bool is_on_gpu = box == &links->gpu_box;
    bool uses_ring = role == TRANSFER_PUSH || role == TRANSFER_PULL;
    if (uses_ring && is_on_gpu)
        box = choose_ring(message);
    if (uses_ring)
        other = mailbox_ring(box, from, to);
    struct place source = message->sends ? message_buffer(message)->place : other;
    struct place target = message->sends ? other : message_buffer(message)->place;
    message->transfer = (struct transfer){
        .from = source.address,
        .to = target.address,
        .bytes = message_buffer(message)->bytes,
        .mine = (uint64_t)mailbox_end(box, from, to, message->sends),
        .theirs = (uint64_t)mailbox_end(box, from, to, !message->sends),
        .bell = is_on_gpu ? (uint64_t)&links->flags->of[message->peer].bell : 0,
        .halted = (uint64_t)links->runner.halted,
        .number = message->number,
        .cell_bytes = (uint32_t)box->ring_cell_bytes,
        .role = role,
        .fewer_replays = box->fewer_replays,
        .captured = (uint8_t)message->request->signature.captured,
    };
    message->from_space = source.space;
    message->to_space = target.space;
    message->is_resolved = true;
}

ferry_status message_resolve_to_serve(struct message *message)
{
    struct place other;
    TRY(request_open(message->request, message->peer, &message_peer_record(message)->send, &other));
    message_resolve(message, &message->comm->links.gpu_box, TRANSFER_SERVE, other);
    return FERRY_OK;
}

void message_need_number(const struct message *message, uint64_t number, struct waiter *waiter)
{
    struct call_label label = request_label(message->request, 0);
    rank_set peer = rank_bit(message->peer);
    if (match_peer_has_posted(message->comm, message->peer, message->sends, number))
        waiter_need(waiter, message->comm, 0, peer, &label);
    else
        waiter_need(waiter, message->comm, peer, 0, &label);
}

ferry_status messages_fail(struct message *messages, size_t count, ferry_status status,
                           ferry_comm *origin)
{
    for (size_t i = 0; i < count && !origin; i++)
        origin = comm_has_failed(messages[i].comm) ? messages[i].comm : NULL;
    if (!origin)
        comm_fail(origin = messages->comm, status);
    for (size_t i = 0; i < count; i++)
        comm_fail_skipped(messages[i].comm);
    return comm_failure(origin);
}

ferry_status messages_await(struct message *messages, size_t count, struct waiter *waiter,
                            bool (*holds)(const struct message *message))
{
    for (struct message *first = messages; first < messages + count;) {
        if (holds(first)) {
            first++;
            waiter_reset(waiter);
            continue;
        }
        for (struct message *message = first; message < messages + count; message++) {
            TRY(comm_failure(message->comm));
            if (!holds(message))
                message_need(message, waiter);
        }
        waiter_pause(waiter);
    }
    return FERRY_OK;
}
