/* Taking calls across machines. No stage blocks, so one thread can take several ranks together. */
#include <stdlib.h>
#include <unistd.h>

#include "multinode/stager.h"

#define HELD_AFTER MILLISECOND
#define SILENCE_AFTER_FAILURE (600 * MILLISECOND)

static const struct call_stream *stream_of(const struct stager *stager)
{
    return stager->copy.is_queued ? &(*stager->requests)->stream : NULL;
}

static size_t request_count(const struct stager *stager)
{
    return size_max(stager->copy.count, 1);
}

/* The first message's stream carries them all. */
static ferry_status join_streams(const struct stager *stager, bool is_after)
{
    const struct call_stream *own = stream_of(stager);
    for (size_t i = 1; own && i < stager->copy.count; i++) {
        const struct call_stream *other = &stager->requests[i]->stream;
        if (other->capture != own->capture)
            return error_set(FERRY_ERR_UNSUPPORTED, "a group's messages to other machines must all "
                                                    "be captured in one graph, or none of them");
        if (other->handle == own->handle || other->handle == stager->requests[i - 1]->stream.handle)
            continue;
        struct queue *queue = stager->multi->comm->queue;
        if (is_after)
            TRY(queue_join_streams(queue, own->handle, other->handle));
        else
            TRY(queue_join_streams(queue, other->handle, own->handle));
    }
    return FERRY_OK;
}

static ferry_status is_ready(const struct stager *stager, bool *answer)
{
    ferry_comm *comm = stager->multi->comm;
    *answer = (stream_of(stager) || queue_is_drained(comm->queue)) &&
              comm_make_room(comm, stream_of(stager));
    for (size_t i = 0; *answer && !stager->is_second_part && i < request_count(stager); i++)
        if (stager->requests[i] && stager->requests[i]->follows_stream)
            TRY(request_poll_stream(stager->requests[i], answer));
    return *answer ? FERRY_OK : comm_check_context(comm);
}

static ferry_status begin(struct stager *stager)
{
    struct multinode *multi = stager->multi;
    ferry_comm *comm = multi->comm;
    bool may_begin = false;
    if (flag_load(&multi->must_stop))
        return error_set(FERRY_ERR_UNSUPPORTED,
                         "the process is exiting, and has taken leave of the other machines");
    TRY(comm_failure(comm));
    TRY(is_ready(stager, &may_begin));
    if (!may_begin)
        return FERRY_OK;
    if (!stager->is_second_part)
        TRY(join_streams(stager, false));
    TRY(queue_begin(comm->queue, stream_of(stager),
                    (struct queue_entry){.label = request_label(*stager->requests, 0),
                                         .started = {&multinode_flags(multi)->pushed, 0},
                                         .spans_machines = true}));
    comm->steps.avoids_copy_engines = false;
    for (size_t i = 0; i < request_count(stager); i++)
        comm->steps.avoids_copy_engines |= request_has_pinned_memory(stager->requests[i]);
    stager->stage = STAGER_RUN;
    stager->has_all_steps = false;
    return FERRY_OK;
}

static ferry_status run_on_stream(struct stager *stager)
{
    ferry_comm *comm = stager->multi->comm;
    if (!gpu_stager_add_steps(stager, &comm->steps))
        return queue_flush(comm->queue, stream_of(stager), false);
    TRY(queue_end(comm->queue, stream_of(stager), false));
    stager->stage = STAGER_DONE;
    return stager->is_second_part ? join_streams(stager, true) : FERRY_OK;
}

/* After a mismatch, the calls before it still end. */
static ferry_status check_hope(struct stager *stager)
{
    struct multinode *multi = stager->multi;
    const struct failure *failure = comm_standing_failure(multi->comm);
    if (!failure)
        return FERRY_OK;
    pthread_mutex_lock(&multi->lock);
    bool is_void = stager->copy.remotes || multi->collectives >= failure->first_void;
    pthread_mutex_unlock(&multi->lock);
    return is_void || flag_load(multi->comm->links.runner.halted) ? comm_failure(multi->comm)
                                                                  : FERRY_OK;
}

static ferry_status run_on_thread(struct stager *stager, int64_t now, bool *has_moved)
{
    ferry_comm *comm = stager->multi->comm;
    struct steps *steps = &comm->steps;
    size_t done = steps->done;
    if (steps->done == steps->count && !stager->has_all_steps) {
        steps_clear(steps);
        stager->has_all_steps = gpu_stager_add_steps(stager, steps);
        done = SIZE_MAX;
    }
    TRY(runner_run(&comm->links.runner, steps));
    *has_moved = steps->done != done;
    if (steps->done == steps->count && stager->has_all_steps) {
        /* A released flag looks like a raised one. */
        if (flag_load(comm->links.runner.halted))
            return comm_failure(comm);
        stager->stage = STAGER_DONE;
        return queue_end(comm->queue, NULL, false);
    }
    *has_moved |= proxy_stand_in(stager->multi, now);
    return *has_moved ? FERRY_OK : check_hope(stager);
}

static bool advance(struct stager *stager, int64_t now)
{
    ferry_comm *comm = stager->multi->comm;
    enum stager_stage stage = stager->stage;
    bool has_moved = stream_of(stager) && stage == STAGER_RUN;
    bool uses_driver = stream_of(stager) ||
                       (stage == STAGER_PREPARE && mappings_hold_retired(comm->links.mappings));
    const struct gpu *gpu = uses_driver ? comm_gpu(comm) : NULL;
    struct gpu_visit visit = gpu_enter(gpu);
    ferry_status status = FERRY_OK;
    if (stage == STAGER_PREPARE)
        status = begin(stager);
    else if (stream_of(stager))
        status = run_on_stream(stager);
    else
        status = run_on_thread(stager, now, &has_moved);
    if (status != FERRY_OK) {
        stager->status = comm_fail(comm, status);
        if (stager->stage == STAGER_RUN)
            queue_abandon(comm->queue, stream_of(stager), false);
        stager->stage = STAGER_DONE;
    }
    gpu_leave(gpu, visit);
    return has_moved || stager->stage != stage;
}

/* The phases that it has queued or run. Its last wait holds up no other rank. */
static uint64_t progress_of(const struct stager *stager)
{
    const struct steps *steps = &stager->multi->comm->steps;
    if (stager->stage != STAGER_RUN)
        return stager->stage == STAGER_DONE ? UINT64_MAX : 0;
    if (stager->has_all_steps && steps->done + 1 >= steps->count)
        return UINT64_MAX;
    return stager->phase - (stager->phase && steps->done < steps->count);
}

/* A full hardware queue blocks the thread. So a collective's phase is queued only when the thread's
 * other ranks have got through the earlier ones, which are all that it waits for. */
static bool is_ahead(const struct stager *stager, uint64_t least_progress)
{
    return stager->stage == STAGER_RUN && stream_of(stager) && !stager->copy.remotes &&
           stager->phase > least_progress;
}

/* The search for cycles must know which threads cannot make other calls. */
static void note_held_thread(const struct stager *stagers, size_t count, bool is_held)
{
    for (const struct stager *stager = stagers; stager < stagers + count; stager++) {
        bool holds = is_held && stager->stage != STAGER_DONE && !stream_of(stager);
        flag_store(&stager->multi->held_thread, holds ? (uint64_t)gettid() : 0);
    }
}

void stagers_run(struct stager *stagers, size_t count)
{
    int64_t moved_at = clock_now();
    for (bool is_done = false, is_held = false; !is_done;) {
        int64_t now = clock_now();
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < count; i++)
            least = size_min(least, progress_of(&stagers[i]));
        is_done = true;
        for (struct stager *stager = stagers; stager < stagers + count; stager++) {
            if (stager->stage != STAGER_DONE && !is_ahead(stager, least) && advance(stager, now))
                moved_at = now;
            is_done &= stager->stage == STAGER_DONE;
        }
        if (is_held != (now - moved_at > HELD_AFTER))
            note_held_thread(stagers, count, is_held = !is_held);
        if (moved_at != now && !is_done)
            proxy_rest(stagers->multi, now - moved_at);
    }
}

struct stager stager_start(struct job *job, struct request *const *requests)
{
    ferry_comm *comm = (*requests)->comm;
    struct stager stager = {.multi = comm->multinode, .job = job, .requests = requests};
    comm_begin_call(comm);
    if (!job) {
        stager.status = comm_fail(comm, error_system("allocate memory"));
        stager.stage = STAGER_DONE;
        return stager;
    }
    stager.copy = *job;
    stager.cursor.remote = job->first;
    comm->multinode->collectives_called += !job->remotes;
    pthread_mutex_lock(&comm->multinode->lock);
    bool is_first = job->is_captured || !comm->multinode->queued;
    job_hand_over(comm->multinode, job);
    pthread_mutex_unlock(&comm->multinode->lock);
    if (stager.copy.is_queued && (is_first || flag_load(&comm->multinode->driven_at)))
        proxy_wake(comm->multinode);
    return stager;
}

/* The program may free its buffers once a failed call has returned. */
static void withdraw(struct multinode *multi)
{
    pthread_mutex_lock(&multi->lock);
    flag_store(&multinode_flags(multi)->job, 0);
    multi->progress.job = NULL;
    for (int slot = 0; slot < multi->slots; slot++)
        while (multi->rounds[slot].pending) {
            net_drop_silent(&multi->net, SILENCE_AFTER_FAILURE);
            if (!progress_advance(multi))
                clock_sleep(MILLISECOND);
        }
    pthread_mutex_unlock(&multi->lock);
}

ferry_status stagers_finish(struct stager *stagers, size_t count)
{
    const struct stager *failed = NULL;
    for (struct stager *stager = stagers; stager < stagers + count; stager++) {
        comm_end_call(stager->multi->comm);
        if (stager->status != FERRY_OK) {
            failed = failed ? failed : stager;
            if (stager->copy.output)
                withdraw(stager->multi);
        } else if (!stager->copy.is_queued) {
            pthread_mutex_lock(&stager->multi->lock);
            job_discard(stager->multi, stager->job);
            pthread_mutex_unlock(&stager->multi->lock);
        }
    }
    return failed ? comm_failure(failed->multi->comm) : FERRY_OK;
}

struct gate multinode_next_gate(const ferry_comm *comm)
{
    return (struct gate){comm->multinode->collectives_called + 1, GATE_NEVER_ENTERED,
                         .others = comm_others(comm)};
}

ferry_status multinode_run_collective(struct request *const *requests, int count)
{
    struct stager alone;
    struct stager *stagers = count == 1 ? &alone : malloc((size_t)count * sizeof *stagers);
    if (!stagers)
        return comm_fail((*requests)->comm, error_system("allocate memory"));
    for (int i = 0; i < count; i++)
        stagers[i] = stager_start(job_for_collective(requests[i]->comm->multinode, requests[i]),
                                  requests + i);
    stagers_run(stagers, (size_t)count);
    ferry_status status = stagers_finish(stagers, (size_t)count);
    if (stagers != &alone)
        free(stagers);
    return status;
}
