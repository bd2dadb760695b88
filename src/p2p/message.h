/* One send or receive: its two records, and the transfer that follows from them. */
#ifndef FERRY_P2P_MESSAGE_H
#define FERRY_P2P_MESSAGE_H

#include "coll/request.h"
#include "ferry_buffers.h"
#include "link/pipes.h"

enum way {
    WAY_STEPS, /* its transfer's actions */
    WAY_PIPE,
    WAY_COPY, /* to the rank itself, by the kernel that runs the pipes */
    WAY_NONE  /* the other half of such a copy */
};

struct message {
    struct request *request;
    struct request *sorted; /* while a group is put in order, the one that is to come here */
    ferry_comm *comm;
    bool sends;
    int peer;
    uint64_t number;       /* in its channel */
    struct record *record; /* its own, from when it has taken one */
    size_t round;          /* a large group goes in several */

    bool is_resolved;
    enum way way;

    /* If it blocks. */
    uint64_t action;
    bool is_done;
    ferry_scratch *scratch, *cursors; /* for its pipe */
    struct message *first_of_comm;    /* in the round, which notes `has_served` for them all */
    bool has_served;
    struct message *next_to_post, *next_to_move, *end_of_channel; /* in the first of a channel */

    /* If it is queued. */
    uint64_t batch;
    bool has_begun; /* it opened its communicator's call in the queue */
    bool is_chosen, is_queued;

    struct pipe_message piped;
    struct transfer transfer; /* with the host's addresses for flags and pinned rings */
    enum space from_space, to_space;
};

static inline const struct buffer *message_buffer(const struct message *message)
{
    return message->sends ? &message->request->send : &message->request->recv;
}

static inline int message_sender(const struct message *message)
{
    return message->sends ? message->comm->local_rank : message->peer;
}

static inline int message_receiver(const struct message *message)
{
    return message->sends ? message->peer : message->comm->local_rank;
}

static inline bool message_is_in_context(const struct message *message)
{
    return message->comm->links.same_context & rank_bit(message->peer);
}

static inline bool message_follows(const struct message *earlier, const struct message *later)
{
    return earlier->comm == later->comm && earlier->peer == later->peer &&
           earlier->sends == later->sends;
}

/* Gives it the next number of its channel. */
void message_start(struct message *message, struct request *request);

struct channel *message_channel(const struct message *message);
struct record *message_take_record(struct message *message);
struct record *message_peer_record(const struct message *message);
bool message_has_room(const struct message *message);
/* After this, its records may be overwritten. */
void message_finish(const struct message *message);
bool message_is_matched(const struct message *message);

/* Completes the record, whose export or payload is already there, and makes it visible. */
void message_post(const struct message *message, enum memory memory, bool is_eager);

/* After that, for it and all before it in its channel. Gives the latest that was claimed already:
 * of later ones this side is the first, and the other compares their records. A side that blocks
 * claims only its eager sends. */
uint64_t message_claim(const struct message *message);

static inline bool record_blocks(const struct record *record)
{
    return record->memory <= MEMORY_BLOCKING;
}

/* Takes this rank's steps towards a larger ring, and is true while those are worth waiting for. */
bool message_lingers_for_ring(const struct message *message, bool needs_ring);

/* Sets the transfer. `other` is the peer's buffer, for a message that this rank serves. */
void message_resolve(struct message *message, const struct mailbox *box, enum transfer_role role,
                     struct place other);

/* The same, for the export in the peer's record. Needs the context current. */
ferry_status message_resolve_to_serve(struct message *message);

/* Whether it takes a pipe, unless both its calls block. */
static inline bool message_has_pipe(const struct message *message)
{
    return pipes_are_open(&message->comm->links) && message->peer != message->comm->local_rank;
}

/* `buffer` is where kernels find its data. */
void message_resolve_to_pipe(struct message *message, uint64_t buffer);

static inline bool message_has_role(const struct message *message, enum transfer_role role)
{
    return message->way == WAY_STEPS && message->transfer.role == role;
}

static inline enum transfer_role message_ring_role(const struct message *message)
{
    return message->sends ? TRANSFER_PUSH : TRANSFER_PULL;
}

static inline bool messages_change_comm(const struct message *messages, size_t index)
{
    return !index || messages[index].request->comm != messages[index - 1].request->comm;
}

/* Says that their ranks are in a call, which a collective in between takes back. */
static inline void messages_note_calls(const struct message *messages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (messages_change_comm(messages, i))
            comm_begin_call(messages[i].request->comm);
}

/* The peers of a group that stops half way would wait for ever, so all its communicators fail.
 * `origin` has failed already, or is NULL. */
ferry_status messages_fail(struct message *messages, size_t count, ferry_status status,
                           ferry_comm *origin);

/* Says that it waits for the peer's side of that message of its channel. */
void message_need_number(const struct message *message, uint64_t number, struct waiter *waiter);

static inline void message_need(const struct message *message, struct waiter *waiter)
{
    message_need_number(message, message->number, waiter);
}

/* Waits until `holds` is true of every message, or a communicator has failed. */
ferry_status messages_await(struct message *messages, size_t count, struct waiter *waiter,
                            bool (*holds)(const struct message *message));

#endif
