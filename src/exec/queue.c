#include "exec/queue.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/sizes.h"

struct queue {
    struct queue_setup setup;
    LIST_ENTRY(queue) in_all, in_captured;
    uint64_t issued, finished; /* calls; the second lags until someone asks */
    uint64_t stalled;          /* the latest call, from 1, for which queue_linger has given up */
    uint64_t last_stream;      /* as in an entry */
    unsigned last_stream_flags;
    uint64_t last_capture;
    uint64_t graphs; /* that still hold a call of this rank */
    uint64_t is_broken;
    bool kernel_reports; /* the call that is being queued raises its own stream flags */
    struct milestone start_report, end_report;
    cu_event replay_order, join;
    struct graph_end {
        uint64_t capture;
        cu_node record, latest; /* the first records `replay_order`, and follows the second */
    } graph_ends[GPU_CAPTURES];
    cu_stream stand_in; /* made at its first use */
    struct queue_entry entries[QUEUE_DEPTH];
    struct queue_entry captured[QUEUE_CAPTURED]; /* the latest, by number */
};

/* Two lists, since the lock of the first must not be held during a driver call. */
static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, queue) queues;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER}, captured = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct gpu *gpu_of(const struct queue *queue)
{
    return queue->setup.runner->gpu;
}

ferry_status queue_create(struct queue_setup setup, struct queue **queue)
{
    if (!(*queue = calloc(1, sizeof **queue)))
        return error_system("allocate memory");
    (*queue)->setup = setup;
    pthread_mutex_lock(&all.lock);
    LIST_INSERT_HEAD(&all.queues, *queue, in_all);
    pthread_mutex_unlock(&all.lock);
    return FERRY_OK;
}

ferry_status queue_attach_gpu(struct queue *queue)
{
    const struct gpu *gpu = gpu_of(queue);
    if (queue->setup.runner->waits == WAIT_BY_HOST)
        return FERRY_OK;
    struct gpu_visit visit = gpu_enter(gpu);
    cu_result result = cu.event_create(&queue->join, CU_EVENT_NO_TIMING);
    if (result == CU_OK)
        result = cu.event_create(&queue->replay_order, CU_EVENT_NO_TIMING);
    if (result == CU_OK)
        result = cu.event_record(queue->replay_order, gpu->stream, 0);
    gpu_leave(gpu, visit);
    TRY_CUDA(result, "create an event");
    return FERRY_OK;
}

void queue_detach_gpu(struct queue *queue)
{
    if (!queue)
        return;
    if (queue->last_capture) {
        pthread_mutex_lock(&captured.lock);
        LIST_REMOVE(queue, in_captured);
        pthread_mutex_unlock(&captured.lock);
    }
    if (!gpu_is_alive(gpu_of(queue)))
        return;
    if (queue->join)
        cu.event_destroy(queue->join);
    if (queue->replay_order)
        cu.event_destroy(queue->replay_order);
    if (queue->stand_in)
        cu.stream_destroy(queue->stand_in);
}

void queue_destroy(struct queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&all.lock);
    LIST_REMOVE(queue, in_all);
    pthread_mutex_unlock(&all.lock);
    free(queue);
}

void queues_forget_parent(void)
{
    all = captured = (__typeof__(all)){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void queue_mark_broken(struct queue *queue)
{
    flag_store(&queue->is_broken, 1);
}

/* Place 0 is for sends and receives. */
static struct queue_entry *captured_entry(struct queue *queue, uint64_t number)
{
    return &queue->captured[number ? 1 + number % (QUEUE_CAPTURED - 1) : 0];
}

const struct queue_entry *queue_next(struct queue *queue)
{
    for (uint64_t finished = 0;
         (finished = flag_load(&queue->finished)) < flag_load(&queue->issued);) {
        const struct queue_entry *entry = &queue->entries[finished % QUEUE_DEPTH];
        if (!milestone_is_passed(entry->ended))
            return entry;
        /* The watchdog and the caller's thread both come here. */
        flag_replace(&queue->finished, finished, finished + 1);
    }
    return NULL;
}

bool queue_find_running(struct queue *queue, struct queue_entry *entry)
{
    uint64_t replayed = flag_load(&queue->setup.flags->replayed);
    if (replayed & REPLAY_RUNNING) {
        uint64_t number = replayed % REPLAY_RUNNING;
        *entry = *captured_entry(queue, number);
        if (entry->label.number != number)
            entry->label = (struct call_label){number, 0, OPERATIONS, 0, true};
        return true;
    }
    const struct queue_entry *next = queue_next(queue);
    if (next)
        *entry = *next;
    return next && milestone_is_passed(entry->started);
}

bool queue_looks_drained(struct queue *queue)
{
    return flag_load(&queue->is_broken) ||
           (!queue_next(queue) && !(flag_load(&queue->setup.flags->replayed) & REPLAY_RUNNING));
}

static bool has_replay_queued(const struct queue *queue)
{
    if (!flag_load(&queue->graphs) || !gpu_is_alive(gpu_of(queue)))
        return false;
    struct gpu_visit visit = gpu_enter(gpu_of(queue));
    cu_result result = cu.event_query(queue->replay_order);
    gpu_leave(gpu_of(queue), visit);
    return result == CU_ERR_NOT_READY;
}

bool queue_is_drained(struct queue *queue)
{
    return queue_looks_drained(queue) && !has_replay_queued(queue);
}

bool queue_all_look_drained(const struct gpu *gpu)
{
    pthread_mutex_lock(&all.lock);
    struct queue *queue = LIST_FIRST(&all.queues);
    while (queue && ((gpu && gpu_of(queue) != gpu) || queue_looks_drained(queue)))
        queue = LIST_NEXT(queue, in_all);
    pthread_mutex_unlock(&all.lock);
    return !queue;
}

bool queue_any_is_in_call(const struct gpu *gpu)
{
    pthread_mutex_lock(&all.lock);
    const struct queue *queue = LIST_FIRST(&all.queues);
    while (queue && (gpu_of(queue) != gpu || flag_load(queue->setup.activity) != ACTIVITY_IN_CALL))
        queue = LIST_NEXT(queue, in_all);
    pthread_mutex_unlock(&all.lock);
    return queue;
}

bool queue_all_are_drained(const struct gpu *gpu)
{
    if (!queue_all_look_drained(gpu))
        return false;
    pthread_mutex_lock(&captured.lock);
    const struct queue *queue = LIST_FIRST(&captured.queues);
    while (queue && !(gpu_of(queue) == gpu && has_replay_queued(queue)))
        queue = LIST_NEXT(queue, in_captured);
    pthread_mutex_unlock(&captured.lock);
    return !queue;
}

uint64_t queue_issued(const struct queue *queue)
{
    return flag_load(&queue->issued);
}

uint64_t queue_unfinished(struct queue *queue)
{
    return queue_next(queue) ? queue->issued - flag_load(&queue->finished) : 0;
}

void queue_linger(struct queue *queue, int64_t patience, bool (*holds)(const void *state),
                  const void *state)
{
    uint64_t oldest = 0;
    for (int64_t deadline = 0; holds(state) && queue_next(queue); sched_yield()) {
        uint64_t now_oldest = flag_load(&queue->finished) + 1;
        if (now_oldest != oldest)
            deadline = clock_now() + patience;
        oldest = now_oldest;
        if (oldest == queue->stalled || clock_now() > deadline) {
            queue->stalled = oldest;
            return;
        }
    }
}

bool queue_has_graphs(const struct queue *queue)
{
    return queue && flag_load(&queue->graphs);
}

/* Every replay writes the same, so this leaves a mark in the top byte for the next to wipe out. */
bool queue_has_replayed(struct queue *queue)
{
    const size_t top_byte = sizeof(uint64_t) - 1;
    uint64_t *replayed = &queue->setup.flags->replayed;
    if (flag_load(replayed) >> 8 * top_byte)
        return false;
    __atomic_store_n((uint8_t *)replayed + top_byte, 1, __ATOMIC_RELAXED);
    return true;
}

ferry_status queue_join_streams(struct queue *queue, cu_stream leader, cu_stream follower)
{
    return gpu_join_streams(leader, follower, queue->join);
}

ferry_status queue_stand_in(struct queue *queue, cu_stream *stream)
{
    if (!queue->stand_in)
        TRY_CUDA(cu.stream_create(&queue->stand_in, CU_STREAM_IS_NON_BLOCKING), "create a stream");
    *stream = queue->stand_in;
    return FERRY_OK;
}

static void forget_graph(void *graphs)
{
    flag_add(graphs, -1);
}

/* Replays run no host code. They take their turn through an event that each records, and that each
 * later replay or plain call waits for. */
static ferry_status begin_graph(struct queue *queue, const struct call_stream *stream)
{
    cu_user_object holder = NULL;
    TRY_CUDA(
        cu.user_object_create(&holder, &queue->graphs, forget_graph, 1, CU_USER_OBJECT_NO_SYNC),
        "tie the communicator to a graph");
    TRY_CUDA(cu.graph_retain_object(stream->graph, holder, 1, CU_USER_OBJECT_MOVE),
             "tie the communicator to a graph");
    flag_add(&queue->graphs, 1);
    if (!queue->last_capture) {
        pthread_mutex_lock(&captured.lock);
        LIST_INSERT_HEAD(&captured.queues, queue, in_captured);
        pthread_mutex_unlock(&captured.lock);
    }
    queue->last_capture = stream->capture;
    TRY_CUDA(cu.stream_wait_event(stream->handle, queue->replay_order, CU_EVENT_EXTERNAL),
             "order a graph after earlier calls");
    return FERRY_OK;
}

static struct milestone latest_end(const struct queue *queue)
{
    return queue->entries[(queue->issued - 1) % QUEUE_DEPTH].ended;
}

static void follow_plain_calls(struct queue *queue)
{
    struct milestone end = latest_end(queue);
    if (queue_next(queue))
        steps_wait(queue->setup.steps, end.flag, end.value, queue->setup.local_rank);
}

static ferry_status begin_captured(struct queue *queue, const struct call_stream *stream,
                                   struct queue_entry entry)
{
    if (stream->capture != queue->last_capture) {
        TRY(begin_graph(queue, stream));
        follow_plain_calls(queue);
    }
    /* Captured calls share places here, so keep what is true of them all. */
    uint64_t number = entry.label.number;
    struct queue_entry *kept = captured_entry(queue, number);
    entry.label.is_replay = true;
    entry.exported_bytes = size_max(entry.exported_bytes, kept->exported_bytes);
    *kept = entry;
    queue->start_report =
        (struct milestone){&queue->setup.flags->replayed, REPLAY_RUNNING + number};
    queue->end_report = (struct milestone){&queue->setup.flags->replayed, 0};
    return FERRY_OK;
}

static ferry_status begin(struct queue *queue, const struct call_stream *stream,
                          struct queue_entry entry)
{
    static atomic_uint_fast64_t order;
    steps_clear(queue->setup.steps);
    if (stream && stream->capture)
        return begin_captured(queue, stream, entry);
    if (stream && queue_has_graphs(queue))
        TRY_CUDA(cu.stream_wait_event(stream->handle, queue->replay_order, 0),
                 "order a call after earlier graphs");
    entry.stream = stream ? stream->id + 1 : 0;
    if (stream && entry.stream != queue->last_stream) {
        TRY_CUDA(cu.stream_flags(stream->handle, &queue->last_stream_flags), "inspect the stream");
        follow_plain_calls(queue);
        queue->last_stream = entry.stream;
    }
    entry.holds_default = stream && !(queue->last_stream_flags & CU_STREAM_IS_NON_BLOCKING);
    entry.order = atomic_fetch_add(&order, 1);
    queue->start_report = queue->end_report = (struct milestone){0};
    if (!entry.started.flag)
        entry.started = queue->start_report =
            (struct milestone){&queue->setup.flags->begun, queue->issued + 1};
    if (!entry.ended.flag || queue->kernel_reports)
        queue->end_report = (struct milestone){&queue->setup.flags->finished, queue->issued + 1};
    if (!entry.ended.flag)
        entry.ended = queue->end_report;
    queue->entries[queue->issued % QUEUE_DEPTH] = entry;
    flag_store(&queue->issued, queue->issued + 1);
    return FERRY_OK;
}

static void add_report(struct queue *queue, struct milestone report)
{
    if (report.flag && !queue->kernel_reports)
        steps_signal(queue->setup.steps, report.flag, report.value);
}

ferry_status queue_begin(struct queue *queue, const struct call_stream *stream,
                         struct queue_entry entry)
{
    queue->kernel_reports = false;
    TRY(begin(queue, stream, entry));
    add_report(queue, queue->start_report);
    return FERRY_OK;
}

ferry_status queue_begin_brief(struct queue *queue, const struct call_stream *stream,
                               struct queue_entry entry)
{
    entry.started = (struct milestone){&queue->setup.flags->finished, queue->issued + 1};
    return queue_begin(queue, stream, entry);
}

ferry_status queue_begin_reported(struct queue *queue, const struct call_stream *stream,
                                  struct queue_entry entry)
{
    queue->kernel_reports = true;
    return begin(queue, stream, entry);
}

void queue_take_reports(const struct queue *queue, struct kernel_report *started,
                        struct kernel_report *ended)
{
    *started =
        (struct kernel_report){runner_flag_address(queue->setup.runner, queue->start_report.flag),
                               queue->start_report.value};
    *ended = (struct kernel_report){
        runner_flag_address(queue->setup.runner, queue->end_report.flag), queue->end_report.value};
}

ferry_status queue_begin_kernel(struct queue *queue, const struct call_stream *stream,
                                struct queue_entry entry, struct collective_launch *launch)
{
    const struct stream_flags *flags = queue->setup.flags;
    struct meeting_args *args = launch_meeting(launch);
    TRY(queue_begin_reported(queue, stream, entry));
    queue_take_reports(queue, &args->started[1], &args->ended[1]);
    args->pulse = runner_flag_address(queue->setup.runner, &flags->pulse);
    args->halted = runner_flag_address(queue->setup.runner, queue->setup.runner->halted);
    args->released = runner_flag_address(queue->setup.runner, &flags->bell);
    kernels_choose_collective(&gpu_of(queue)->kernels, launch);
    steps_launch(queue->setup.steps, &launch->launch);
    return FERRY_OK;
}

ferry_status queue_flush(struct queue *queue, const struct call_stream *stream,
                         bool uses_copy_streams)
{
    if (!queue->setup.steps->count && !queue->setup.steps->out_of_memory)
        return FERRY_OK;
    cu_stream streams[STREAM_ROLES] = {stream->handle, stream->handle, stream->handle};
    for (int role = COPY_STREAM_OUT; uses_copy_streams && role < STREAM_ROLES; role++)
        streams[role] = queue->setup.copy_streams[role];
    if (!stream->capture)
        return runner_queue(queue->setup.runner, queue->setup.steps, streams);
    TRY(gpu_capture_follow(gpu_of(queue), stream->capture, stream->handle));
    TRY(runner_queue(queue->setup.runner, queue->setup.steps, streams));
    return gpu_capture_lead(gpu_of(queue), stream->capture, stream->handle);
}

/* That of this capture; or else the oldest, since ids grow. */
static struct graph_end *find_graph_end(struct queue *queue, uint64_t capture)
{
    struct graph_end *oldest = queue->graph_ends;
    for (struct graph_end *end = oldest; end < queue->graph_ends + GPU_CAPTURES; end++) {
        if (end->capture == capture)
            return end;
        oldest = end->capture < oldest->capture ? end : oldest;
    }
    *oldest = (struct graph_end){.capture = capture};
    return oldest;
}

/* An event between two kernels takes longer than a small call. So a graph has one, beside the
 * stream's own nodes, and each call moves it behind itself. */
static cu_result record_in_graph(struct queue *queue, const struct call_stream *stream)
{
    struct graph_end *end = find_graph_end(queue, stream->capture);
    const cu_node *tips = NULL;
    size_t count = 0;
    cu_result result = cu.capture_info(stream->handle, &(int){0}, NULL, NULL, &tips, &count);
    if (result == CU_OK && !end->record)
        result = cu.graph_add_record(&end->record, stream->graph, NULL, 0, queue->replay_order);
    if (result == CU_OK && end->latest)
        result = cu.graph_remove_edges(stream->graph, &end->latest, &end->record, 1);
    end->latest = count ? tips[0] : NULL;
    for (size_t i = 0; result == CU_OK && i < count; i++)
        result = cu.graph_add_edges(stream->graph, &tips[i], &end->record, 1);
    return result;
}

ferry_status queue_end(struct queue *queue, const struct call_stream *stream,
                       bool uses_copy_streams)
{
    struct milestone end = latest_end(queue);
    if (!stream) {
        flag_store(end.flag, end.value);
        return FERRY_OK;
    }
    if (uses_copy_streams) {
        TRY(queue_flush(queue, stream, true));
        for (int role = COPY_STREAM_OUT; role < STREAM_ROLES; role++)
            TRY(gpu_join_streams(queue->setup.copy_streams[role], stream->handle, queue->join));
    }
    queue->setup.steps->role = MAIN_STREAM;
    add_report(queue, queue->end_report);
    TRY(queue_flush(queue, stream, false));
    if (queue_has_graphs(queue))
        TRY_CUDA(stream->capture ? record_in_graph(queue, stream)
                                 : cu.event_record(queue->replay_order, stream->handle, 0),
                 "record an event");
    return FERRY_OK;
}

void queue_abandon(struct queue *queue, const struct call_stream *stream, bool uses_copy_streams)
{
    steps_clear(queue->setup.steps);
    queue->kernel_reports = false;
    /* A peer may still be using this rank's buffers. Only the watchdog's release rings the bell
     * this hard, and it knows when that is over. */
    if (stream) {
        steps_wait(queue->setup.steps, &queue->setup.flags->bell, 2, queue->setup.local_rank);
        struct milestone end = latest_end(queue);
        if (!stream->capture)
            steps_signal(queue->setup.steps, end.flag, end.value);
    }
    /* A thread's call stays open, so that the watchdog holds back as it does for the others. */
    if (!stream || queue_end(queue, stream, uses_copy_streams) != FERRY_OK)
        queue_mark_broken(queue);
}
