/* Posting calls where all ranks see them, and comparing them before any data moves. */
#ifndef FERRY_COMM_MATCH_H
#define FERRY_COMM_MATCH_H

#include "comm/comm.h"

/* What a rank has deposited for one peer. */
struct deposits {
    uint64_t in_slots[TRANSFER_EAGER_SLOTS]; /* the messages that may still lie there, or 0 */
    uint64_t awaited;                        /* as in a transfer */
};

/* This module's part of a communicator. It is here only for the inline functions below. */
struct matching {
    struct channel *channels; /* [from][to] */
    /* [from][to][side][number]. A record goes here if its place in the channel is still in use, so
     * these pages are touched only by ranks that run far ahead. */
    struct record *spills;
    uint64_t spill_records;
    struct span *blocks; /* [rank][record][sends, receives][peer], for operations that vary */
    uint64_t posted;     /* collectives; the watchdog reads it */
    uint64_t has_room;   /* the last collective whose record is known to be free */
    uint64_t messages[2][FERRY_MAX_RANKS];          /* posted to each rank, then from each */
    uint64_t messages_numbered[2][FERRY_MAX_RANKS]; /* ahead of that during a group */
    uint64_t messages_done[2][FERRY_MAX_RANKS];     /* on both sides, when it last looked */
    struct deposits deposits[FERRY_MAX_RANKS];
};

size_t match_shared_bytes(size_t ranks);
ferry_status match_open(ferry_comm *comm, char *shared);
void match_close(ferry_comm *comm);

/* Ranks are local ones throughout. */

static inline struct record *collective_record(const ferry_comm *comm, int rank, uint64_t number)
{
    return &comm->shared->members[rank].records[number % COLLECTIVE_RECORDS];
}

/* What `rank` sends to each rank, followed by what it receives from each. */
static inline struct span *collective_blocks(const ferry_comm *comm, int rank, uint64_t number)
{
    size_t record = (size_t)rank * COLLECTIVE_RECORDS + number % COLLECTIVE_RECORDS;
    return comm->matching->blocks + record * 2 * (size_t)comm->local_size;
}

/* Those of `ranks` that have not posted collective `number`. */
static inline rank_set match_find_unposted(const ferry_comm *comm, rank_set ranks, uint64_t number)
{
    for (rank_set left = ranks; left; left &= left - 1)
        if (flag_load(&collective_record(comm, ranks_first(left), number)->number) >= number)
            ranks &= ~rank_bit(ranks_first(left));
    return ranks;
}

static inline uint64_t match_collectives_posted(const ferry_comm *comm)
{
    return flag_load(&comm->matching->posted);
}

/* Makes this rank's record visible. */
static inline void match_post_collective(ferry_comm *comm, uint64_t number)
{
    flag_store(&collective_record(comm, comm->local_rank, number)->number, number);
    flag_store(&comm->matching->posted, number);
}

/* The ranks that may still read the record which collective `number` needs. Once a rank has posted
 * a later call, it no longer reads the records of an earlier one. */
static inline rank_set match_make_room(ferry_comm *comm, uint64_t number)
{
    struct matching *own = comm->matching;
    if (number <= own->has_room + COLLECTIVE_RECORDS)
        return 0;
    rank_set behind = match_find_unposted(comm, comm_others(comm), own->has_room + 2);
    own->has_room += !behind;
    return behind;
}

bool match_has_room_for_collectives(const ferry_comm *comm, size_t count);

/* The channel in which this rank sends to `peer`, or receives from it. */
static inline struct channel *match_channel(const ferry_comm *comm, int peer, bool sends)
{
    int from = sends ? comm->local_rank : peer;
    int to = sends ? peer : comm->local_rank;
    return &comm->matching->channels[from * comm->local_size + to];
}

static inline struct record *match_spill(const ferry_comm *comm, const struct channel *channel,
                                         bool of_sender, uint64_t number)
{
    const struct matching *own = comm->matching;
    size_t side = (size_t)(channel - own->channels) * 2 + !of_sender;
    return &own->spills[side * own->spill_records + number % own->spill_records];
}

/* Of a message that has been posted, and that this rank is not done with. */
static inline struct record *message_record(const ferry_comm *comm, struct channel *channel,
                                            bool of_sender, uint64_t number)
{
    struct record *record = &channel->records[!of_sender][number % MESSAGE_RECORDS];
    return flag_load(&record->number) == number ? record
                                                : match_spill(comm, channel, of_sender, number);
}

static inline bool match_peer_has_posted(const ferry_comm *comm, int peer, bool sends,
                                         uint64_t number)
{
    const struct channel *channel = match_channel(comm, peer, sends);
    return flag_load(&channel->records[sends][number % MESSAGE_RECORDS].number) >= number ||
           flag_load(&channel->sides[sends].spilled) >= number;
}

static inline uint64_t match_messages_posted(const ferry_comm *comm, int peer, bool sends)
{
    return flag_load(&comm->matching->messages[!sends][peer]);
}

static inline uint64_t match_messages_numbered(const ferry_comm *comm, int peer, bool sends)
{
    return comm->matching->messages_numbered[!sends][peer];
}

static inline uint64_t match_number_message(ferry_comm *comm, int peer, bool sends)
{
    return ++comm->matching->messages_numbered[!sends][peer];
}

static inline struct deposits *match_deposits(const ferry_comm *comm, int peer)
{
    return &comm->matching->deposits[peer];
}

/* Whether both sides are done with message `number`. */
bool match_message_is_over(const ferry_comm *comm, int peer, bool sends, uint64_t number);

static inline uint64_t match_most_messages_ahead(const ferry_comm *comm)
{
    return comm->matching->spill_records;
}

static inline bool match_has_room_for_message(const ferry_comm *comm, int peer, bool sends,
                                              uint64_t number)
{
    uint64_t most = match_most_messages_ahead(comm);
    return number <= most || match_message_is_over(comm, peer, sends, number - most);
}

/* Gives the record to fill for a message that has room, and then makes it visible. */
struct record *match_take_message_record(const ferry_comm *comm, int peer, bool sends,
                                         uint64_t number);
void match_post_message(ferry_comm *comm, int peer, bool sends, uint64_t number,
                        struct record *record);

/* This rank will read no more records of that channel, up to `number`. */
static inline void match_finish_message(const ferry_comm *comm, int peer, bool sends,
                                        uint64_t number)
{
    flag_store(&match_channel(comm, peer, sends)->sides[!sends].done, number);
}

/* Once all records are there. A difference fails the communicator. `own` is the signature in the
 * record of this rank, whose cache line the peers have taken. */
ferry_status match_collective(ferry_comm *comm, uint64_t number, const struct signature *own);
ferry_status match_message(ferry_comm *comm, int peer, bool sends, uint64_t number);

/* Parts of such a report: what a rank passed; what must be done; and the failure itself. */
void match_add_call(struct text *text, const struct signature *signature, struct process process,
                    uint64_t site);
void match_add_remedy(struct text *text, const struct signature *a, const struct signature *b);
ferry_status match_fail(ferry_comm *comm, const struct text *text, uint64_t first_void);

#endif
