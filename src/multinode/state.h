/* What a rank of a communicator across machines has beyond one on a single machine.
 *
 * A call has two halves. Its *stager*, a stream or the calling thread, copies the program's data to
 * and from a ring of slots in the machine's shared memory, and knows nothing of other ranks. The
 * *progress engine* does all else, on the calling thread or on the communicator's own, the proxy
 * thread. They talk through three flags in the rank's stream flags, whose values start afresh with
 * each call, so a graph can replay them. */
#ifndef FERRY_MULTINODE_STATE_H
#define FERRY_MULTINODE_STATE_H

#include "base/clock.h"
#include "monitor/journal.h"
#include "multinode/grid.h"
#include "multinode/multinode.h"
#include "net/net.h"

enum {
    MOST_SLOTS = 2 * MOST_RAILS
};

#define JOB_DONE ((uint64_t)1 << 60)
#define CELL_ALIGNMENT ((size_t)64)

/* What a rank has called. It is the note of every packet. */
struct call_header {
    struct signature signature;
    uint64_t site, rank;
    /* Over the ranks that the packet speaks for. Sent and received blocks cancel in the sum. */
    uint64_t sum, rounds;
    /* Of the collective before. Whoever waited least there came last, whatever the clocks say. */
    struct latecomer {
        uint64_t rank;
        int64_t waited;
    } latest;
};

_Static_assert(sizeof(struct call_header) == NOTE_BYTES, "a call header is a note");

/* A rank may be one call ahead of another, so what they read of a call exists twice. */
struct rank_state {
    alignas(FLAG_SPACING) uint64_t filled; /* rounds, over all calls */
    uint64_t arrival;                      /* at a barrier of gpu_phases.h */
    uint64_t begun;                        /* collectives */
    struct call_header headers[2];
    bool queues[2];
    uint64_t scale[MAX_SCALE_BYTES / sizeof(uint64_t)];
};

/* The start of the shared memory. The local ranks' blocks, the inputs and the outputs follow. */
struct machine_state {
    struct {
        alignas(FLAG_SPACING) uint64_t ready; /* 1 + the round whose output it holds */
    } slots[MOST_SLOTS];
    uint64_t rounds[2];         /* of a call, once its first is ready */
    struct latecomer latest[2]; /* as the same round has found */
    struct rank_state states[];
};

/* What every rank knows of each. Its network address follows. */
struct card {
    struct contact contact;
    uint64_t kernel, context, beacon;
    struct process process;
    uint64_t status_port;
    char host[HOST_NAME_BYTES];
};

struct remote_message {
    struct call_header header;
    int peer;
    bool sends;
    size_t bytes;
    bool is_direct; /* its pieces go through the slots in GPU memory */
    uint64_t number;
    uint64_t receipt; /* the number of the one that it sends or waits for, or 0 */
};

/* Where collectives come in between, a group's messages are two jobs. */
enum job_part {
    JOB_WHOLE,
    JOB_OPENING, /* the sends' data, and the receives' receipts */
    JOB_CLOSING
};

enum transport {
    TRANSPORT_UNKNOWN,
    TRANSPORT_RDMA,
    TRANSPORT_OTHER
};

/* With one rank on another machine. */
struct traffic {
    uint64_t begun[2]; /* messages from it, and to it */
    uint64_t needed;   /* the latest send whose receipt a job has had to wait for */
    uint64_t owed;     /* a small send whose receipt has not been taken, or 0 */
    _Atomic enum transport transport;
};

/* What combines the ranks of a machine. */
enum reducer {
    REDUCER_UNKNOWN, /* until they have all called */
    REDUCER_CPU,
    REDUCER_GPUS
};

/* A collective, or the sends and then the receives of a group. */
struct job {
    struct job *next, *previous;
    bool is_queued, is_captured;
    bool is_alone; /* a send with no other message in its group, so it may wait for its receive */
    enum job_part part;
    size_t first, end;      /* the messages whose data it moves */
    bool has_near_messages; /* its group has, which do not wait for this job */
    struct call_header header;
    size_t block_bytes, cell_bytes;
    uint64_t reducer;
    size_t count;                   /* of messages */
    struct remote_message *remotes; /* NULL in a collective */
    struct span *blocks;            /* of one that varies */
    /* An all-reduce on host memory, by a rank alone on its machine, needs no stager. */
    const char *input;
    char *output;
};

struct parcel {
    int32_t from, to; /* ranks, or TO_ALL */
    uint64_t bytes;
    const char *data; /* does not travel */
};

/* A round that this rank carries across the network for its machine. */
struct round {
    uint64_t number;
    int leg;         /* -1 until it has begun */
    struct leg hops; /* of that leg, once it has sent */
    bool has_sent, has_landed, is_audit;
    unsigned pending;
    struct call_header header;
    struct packet *arrived[MOST_HOPS];

    const char *partial; /* where a reduction's data is so far */
    size_t bytes, *bounds;

    struct parcel *parcels;
    size_t parcel_count, parcel_room;
    struct packet *kept;
    int next_sender; /* of the machines whose packets come straight */
};

/* A place among the pieces of a job's messages. */
struct cursor {
    size_t remote;
    uint64_t piece, count;
};

/* How far the running job is. */
struct progress {
    struct job *job;
    uint64_t number; /* of a collective */
    uint64_t rounds; /* of all ranks, or 0 while that is unknown */
    uint64_t filled, granted;
    uint64_t halves; /* that gpu_grants.c has granted */
    struct cursor sent, settled;
    size_t confirmed;
    int awaited; /* a rank on another machine, or -1 */
    uint64_t moves, moves_seen;
    int64_t began_at, stalled_since;
    int departed; /* the awaited rank that had left at the last tick, or -1 */
};

struct multinode {
    ferry_comm *comm;
    struct multinode *next;

    /* These do not change after start-up. */
    struct roster roster;
    struct grid grid;
    int machine, most_here;
    int rails, slots;
    bool shares_context;
    bool takes_turns;                    /* two ranks of this machine do, on one GPU */
    _Atomic int crowding;                /* ranks for each core, or 0 if each has its own */
    uint16_t order[FERRY_MAX_JOB_RANKS]; /* the ranks, by home, machine and rank */
    uint16_t first[FERRY_MAX_JOB_RANKS], counts[FERRY_MAX_JOB_RANKS]; /* of each machine, in that */
    uint8_t local_rank_of[FERRY_MAX_JOB_RANKS];
    char *cards;
    size_t card_bytes;
    struct segment *segment, *neighbours;
    size_t segment_bytes, slot_bytes;
    struct machine_state *shared;
    struct span *blocks;
    char *inputs, *outputs;
    cu_address device_slots;
    bool has_registered; /* those */

    uint64_t collectives_called; /* by the program's thread */

    pthread_mutex_t lock; /* of the rest */
    struct net net;
    struct job *jobs; /* all that may yet run */
    int queued;
    struct progress progress;
    struct round rounds[MOST_SLOTS];
    uint64_t collectives, base;  /* the rounds of the earlier ones */
    int64_t waited_from, waited; /* in the latest collective, for its first round */
    uint32_t track;              /* of those waits in the trace, or 0 */
    bool has_cards;
    struct traffic *traffic; /* by rank */
    struct service *services;
    uint64_t tickets;

    int told_failure; /* of the known peers */
    bool tells_absentees;
    bool is_absent[FERRY_MAX_JOB_RANKS], has_left[FERRY_MAX_JOB_RANKS];
    uint64_t shrinks[MAX_SHRINKS];
    unsigned shrink_count;
    struct wait wait; /* of the running job */
    struct holdup holdup,
        heard;              /* for that wait, under the monitor's lock; and the latest answer */
    uint64_t open_question; /* its ticket, or 0 */
    int64_t asked_at;

    pthread_t proxy;
    bool has_proxy;
    int bell;
    int64_t next_tick;
    uint64_t must_stop, driven_at;
    uint64_t held_thread; /* the id of one that has been blocked in a call for a while, or 0 */
};

static inline struct stream_flags *multinode_flags(const struct multinode *multi)
{
    return &multi->comm->links.flags->of[multi->comm->local_rank];
}

static inline const struct card *multinode_card(const struct multinode *multi, int rank)
{
    return (const struct card *)(multi->cards + (size_t)rank * multi->card_bytes);
}

static inline bool multinode_is_here(const struct multinode *multi, int rank)
{
    return multi->roster.machine_of[rank] == multi->machine;
}

/* The rank of `machine` that carries a round. */
static inline int multinode_leader(const struct multinode *multi, int machine, uint64_t round)
{
    return multi->order[multi->first[machine] + round % (uint64_t)multi->rails];
}

static inline struct tag answer_tag(uint64_t ticket)
{
    return (struct tag){PACKET_ANSWER, .round = ticket};
}

/* layout.c: where a round's data lies. */
size_t layout_cell_bytes(const struct multinode *multi, const struct signature *signature);
char *layout_input(const struct multinode *multi, int local_rank, uint64_t round);
char *layout_output(const struct multinode *multi, uint64_t round);
/* Of a message's piece, which is the `count`th of its job. */
struct place layout_piece(const struct multinode *multi, bool is_direct, uint64_t count);
/* In a call that does not reduce. `to` is TO_ALL if the input has one block. */
char *layout_block_in(const struct multinode *multi, const struct job *job, uint64_t round,
                      int from, int to);
char *layout_block_out(const struct multinode *multi, const struct job *job, uint64_t round,
                       int from, int to);
/* Of a rank of this machine in the running collective, or with `local_rank` -1 of a job that is yet
 * to run. */
struct shape layout_shape(const struct multinode *multi, const struct job *job, int local_rank);

/* jobs.c. The first two need no lock, and give NULL if there is no memory. */
struct job *job_for_collective(struct multinode *multi, const struct request *request);
struct job *job_for_messages(struct multinode *multi, struct request *const *requests, size_t count,
                             enum job_part part);
void job_hand_over(struct multinode *multi, struct job *job);
void job_discard(struct multinode *multi, struct job *job);

/* Moves on by one piece of a message of `bytes`. An empty one has a piece too. */
static inline void cursor_step(struct cursor *cursor, const struct multinode *multi, size_t bytes)
{
    cursor->count++;
    if (++cursor->piece * multi->slot_bytes < bytes)
        return;
    cursor->remote++;
    cursor->piece = 0;
}

/* The rest need the lock, unless they say otherwise. */

/* progress.c: does all that can be done without waiting. True if there was anything. */
bool progress_advance(struct multinode *multi);

/* Whether a rank on another machine has left, as far as the running job goes. */
static inline bool progress_has_lost(const struct multinode *multi, int rank)
{
    const struct peer *peer = &multi->net.peers[rank];
    return peer->state == PEER_LEFT || (peer->has_retired && !multi->progress.job->is_captured);
}

/* Takes a packet of the running job, or notes that it waits for it. */
static inline struct packet *progress_take(struct multinode *multi, int from, struct tag tag)
{
    struct packet *packet = net_take(&multi->net, from, tag);
    if (packet)
        multi->progress.moves++;
    else if (multi->progress.awaited < 0 || progress_has_lost(multi, from))
        multi->progress.awaited = from;
    return packet;
}

/* rounds.c and messages.c. These advance the running job, and are true when it is done. */
void rounds_begin(struct multinode *multi);
bool rounds_advance(struct multinode *multi);
void rounds_clear(struct multinode *multi);
bool rounds_land(void *multinode, const struct packet *packet, const void *data);
void remote_messages_begin(struct multinode *multi);
bool remote_messages_advance(struct multinode *multi);

/* reducing.c and routing.c: a round's data at its start, in each leg, and at its end. */
int reducing_operator(const struct signature *signature, bool is_first, bool is_last);
void reducing_begin(struct multinode *multi, struct round *round);
bool reducing_overwrites_sent(const struct multinode *multi, const struct round *round);
/* `data` has what each of the leg's hops has brought. */
void reducing_receive(struct multinode *multi, struct round *round, char *const *data);
void routing_begin(struct multinode *multi, struct round *round);
struct packet *routing_pack(struct multinode *multi, struct round *round, int machine);
void routing_receive(struct multinode *multi, struct round *round, struct packet *packet);
bool routing_end(struct multinode *multi, struct round *round);

/* gpu_grants.c. The first needs no lock. The others are false while the running job must wait, but
 * for the third, which gives the rounds that the stager's report has filled. */
enum reducer gpu_grants_choose(const struct multinode *multi, const struct job *job);
bool gpu_grants_decide(struct multinode *multi);
uint64_t gpu_grants_pass_on(struct multinode *multi, uint64_t reported);
bool gpu_grants_have_reduced(const struct multinode *multi, uint64_t round);
bool gpu_grants_give(struct multinode *multi);

/* gpu_direct.c. Only the last needs the lock. The first needs the context current. */
void gpu_direct_open(struct multinode *multi);
bool gpu_direct_suits(const struct multinode *multi, const struct request *request);
void gpu_direct_note_transport(struct multinode *multi, int rank);

/* mismatch.c: the words for calls that do not match. */
void mismatch_on_machine(struct multinode *multi, const struct call_header *a,
                         const struct call_header *b);
void mismatch_send(struct multinode *multi, uint64_t number, const struct call_header *own,
                   const struct call_header *theirs);
void mismatch_receive(struct multinode *multi, const struct packet *packet);
void mismatch_of_block(struct multinode *multi, const struct parcel *sent, size_t expected_bytes);

/* losses.c: failures, and ranks that are gone. */
void losses_spread_failure(struct multinode *multi);
void losses_hear(struct multinode *multi, const struct packet *packet);
void losses_tell_absentees(struct multinode *multi);
void losses_look(struct multinode *multi);
ferry_status losses_describe(const struct multinode *multi, int rank);

/* delays.c: lists the running job as a wait, if it does not move. */
void delays_look(struct multinode *multi, int64_t now);

/* holdups.c: who keeps the running job from moving. `late` are the ranks of this machine that may.
 */
void holdups_find(struct multinode *multi, rank_set late, int64_t now, struct holdup *found);
void holdups_hear(struct multinode *multi, const struct packet *packet);
void holdups_forget(struct multinode *multi);

/* proxy.c. None of these needs the lock. */
ferry_status proxy_start(struct multinode *multi);
void proxy_wake(struct multinode *multi);
void proxy_stop(struct multinode *multi);
/* For a thread of the program's that waits: advances in the proxy thread's place, and rests. */
bool proxy_stand_in(struct multinode *multi, int64_t now);
void proxy_rest(const struct multinode *multi, int64_t idle_for);

#endif
