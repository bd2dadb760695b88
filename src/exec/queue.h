/* The calls of one rank that use the GPU's flags. They run one after another, whichever streams and
 * graphs they are on, and flags in shared memory tell how far each is. */
#ifndef FERRY_EXEC_QUEUE_H
#define FERRY_EXEC_QUEUE_H

#include <stdalign.h>

#include "base/call.h"
#include "base/clock.h"
#include "base/flag.h"
#include "exec/runner.h"

enum {
    QUEUE_DEPTH = 1024, /* a rank with this many unfinished calls waits in its next one */
    QUEUE_CAPTURED = 256
};

/* A process that exits may be running a call for other ranks, so it gives that a moment. */
#define EXIT_DRAIN (500 * MILLISECOND)

/* Where a rank's stream is. Its stream writes these, or its thread in a call that blocks. */
struct stream_flags {
    alignas(FLAG_SPACING) uint64_t finished; /* a count of calls */
    uint64_t begun;
    uint64_t replayed;
    uint64_t bell; /* rung by peers when a transfer of this rank's can go on */
    uint64_t probe;
    uint64_t outcome;              /* of a pass over a pipe */
    uint64_t pulse;                /* of a long kernel */
    uint64_t gates[3];             /* the latest that it has come to, as in comm/gate.h */
    uint64_t job, pushed, granted; /* across machines, as in multinode/state.h */
};

/* In a replay, the rank's stream flags hold this plus the collective's number, if it is one. The
 * watchdog may mark the top byte. */
#define REPLAY_RUNNING ((uint64_t)1 << 55)

/* The program's stream. */
struct call_stream {
    cu_stream handle;
    unsigned long long id;
    uint64_t capture; /* 0 unless it is being captured */
    cu_graph graph;
};

/* Passed once `flag` is at least `value`. */
struct milestone {
    uint64_t *flag;
    uint64_t value;
};

/* Every flag operation costs a stream about a microsecond. So a call is followed by the flags that
 * it raises anyway, and gets one of its own only for a milestone that it leaves empty. */
struct queue_entry {
    struct call_label label;
    struct milestone started, ended;
    size_t exported_bytes; /* about how much one rank may combine in other ranks' buffers */
    uint64_t gate;         /* if it is one, as `entered` in a struct gate; else 0 */
    bool gate_is_on_host;
    bool spans_machines; /* then its proxy thread watches it */
    bool holds_default;  /* the default stream waits for its stream */
    uint64_t order;      /* among all calls of the process */
    uint64_t stream;     /* 1 + its id; 0 for a thread or a replay */
};

static inline bool milestone_is_passed(struct milestone milestone)
{
    return flag_load(milestone.flag) >= milestone.value;
}

struct queue;

/* What a queue works with. All of it must outlast the queue. */
struct queue_setup {
    const struct runner *runner;
    const cu_stream *copy_streams; /* by role */
    struct stream_flags *flags;
    struct steps *steps;
    const uint64_t *activity;
    int local_rank;
};

ferry_status queue_create(struct queue_setup setup, struct queue **queue);
/* Once the runner has its GPU. */
ferry_status queue_attach_gpu(struct queue *queue);
/* After the first, the queue can still be looked at. Both take NULL. */
void queue_detach_gpu(struct queue *queue);
void queue_destroy(struct queue *queue);

/* In a forked child. */
void queues_forget_parent(void);

/* From now on it counts as drained, because the end of some call may never be reported. */
void queue_mark_broken(struct queue *queue);

/* These call no driver function, and do not see a replay that has not begun. The first gives the
 * oldest plain call that has not ended, or NULL; the second, the call that the stream is in. */
const struct queue_entry *queue_next(struct queue *queue);
bool queue_find_running(struct queue *queue, struct queue_entry *entry);
uint64_t queue_issued(const struct queue *queue); /* plain calls, so far */
uint64_t queue_unfinished(struct queue *queue);
bool queue_looks_drained(struct queue *queue);
/* Of all queues in that context, or with NULL in the process. */
bool queue_all_look_drained(const struct gpu *gpu);
/* Whether some thread is in a call for one of them. */
bool queue_any_is_in_call(const struct gpu *gpu);

/* Yields while `holds`, but only as long as a call ends every `patience`. Once none has, it returns
 * at once until one does, so a late peer delays the thread only once. */
void queue_linger(struct queue *queue, int64_t patience, bool (*holds)(const void *state),
                  const void *state);

/* Whether a live graph holds one of its calls. False for NULL. */
bool queue_has_graphs(const struct queue *queue);
/* Whether a replay has begun or ended since this was last asked. Only one thread may ask. */
bool queue_has_replayed(struct queue *queue);

/* These see replays too. */
bool queue_is_drained(struct queue *queue);
bool queue_all_are_drained(const struct gpu *gpu);

/* The rest need the context current, unless `stream` is NULL: that stands for the calling thread,
 * which may begin a call only when the queue is drained. */

/* Makes `follower` wait for what `leader` holds now. */
ferry_status queue_join_streams(struct queue *queue, cu_stream leader, cu_stream follower);

/* A stream to use in place of one of another context. */
ferry_status queue_stand_in(struct queue *queue, cu_stream *stream);

/* Starts the list of steps afresh, with a call's first. */
ferry_status queue_begin(struct queue *queue, const struct call_stream *stream,
                         struct queue_entry entry);

/* The same for a call that waits for no peer, whose start nobody needs to know. */
ferry_status queue_begin_brief(struct queue *queue, const struct call_stream *stream,
                               struct queue_entry entry);

/* The same for a call that is one kernel, which must then make the reports that the second gives.
 */
ferry_status queue_begin_reported(struct queue *queue, const struct call_stream *stream,
                                  struct queue_entry entry);
void queue_take_reports(const struct queue *queue, struct kernel_report *started,
                        struct kernel_report *ended);

/* Both for a collective, whose kernel becomes the last step, and gets the flags that release it. */
ferry_status queue_begin_kernel(struct queue *queue, const struct call_stream *stream,
                                struct queue_entry entry, struct collective_launch *launch);

/* Queues the steps. Without `uses_copy_streams` all go on `stream`. */
ferry_status queue_flush(struct queue *queue, const struct call_stream *stream,
                         bool uses_copy_streams);

/* Queues the steps and the call's last. */
ferry_status queue_end(struct queue *queue, const struct call_stream *stream,
                       bool uses_copy_streams);

/* Ends a call that the communicator's failure has cut short. */
void queue_abandon(struct queue *queue, const struct call_stream *stream, bool uses_copy_streams);

#endif
