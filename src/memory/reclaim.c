#include "memory/reclaim.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"
#include "ferry_buffers.h"

/* The owner takes one turn to see a free, and the importer another to act on it. */
#define TURN (200 * MILLISECOND)

/* The program's own work may be waiting for its next call, and Ferry cannot see that work. So the
 * thread leaves a context alone while calls keep coming, which free what they safely can. */
enum {
    QUIET_TURNS = 2
};

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_running;
static _Atomic bool is_exiting;

static _Thread_local struct gpu *held;

static pthread_mutex_t remains_lock = PTHREAD_MUTEX_INITIALIZER;
static struct remains *_Atomic all_remains; /* calls read it without the lock */

bool reclaim_is_safe(const struct gpu *gpu)
{
    return gpu_is_alive(gpu) && !gpu->heaps && queue_all_are_drained(gpu);
}

static bool can_free(const struct remains *remains)
{
    return !remains->gpu ||
           (!queue_has_graphs(remains->queue) && queue_all_are_drained(remains->gpu));
}

/* Gives up the lock of the remains. A call frees only in its own context, `only`, and only if that
 * does not make it wait for its `stream`. */
static void free_remains(const struct gpu *only, const struct call_stream *stream)
{
    struct remains *ready = NULL;
    struct remains *kept = NULL;
    for (struct remains *each = all_remains, *next = NULL; each; each = next) {
        bool is_ready = (!only || each->gpu == only) && can_free(each) &&
                        (!stream || cu.stream_query(stream->handle) == CU_OK);
        struct remains **list = is_ready ? &ready : &kept;
        next = each->next;
        each->next = *list;
        *list = each;
    }
    all_remains = kept;
    pthread_mutex_unlock(&remains_lock);
    for (struct remains *next = NULL; ready; ready = next) {
        next = ready->next;
        ready->free(ready->owner);
    }
}

void reclaim_remains(struct remains *remains)
{
    pthread_mutex_lock(&remains_lock);
    if (remains) {
        remains->next = all_remains;
        all_remains = remains;
    }
    free_remains(NULL, NULL);
}

bool reclaim_before_call(struct gpu *gpu, struct queue *queue, struct mappings *mappings,
                         const struct call_stream *stream)
{
    if (gpu && gpu->turns_since_call)
        gpu->turns_since_call = 0;
    if (all_remains && gpu && queue_looks_drained(queue) &&
        pthread_mutex_trylock(&remains_lock) == 0)
        free_remains(gpu, stream);
    return mappings_let_go(mappings, stream) &&
           !(gpu && (gpu->is_reclaiming || (gpu->is_held && gpu != held)));
}

/* For a thread that has just set one of those flags. A call takes the lock of the mappings before
 * it reads them. So once this has had the lock too, either the call sees the flag, or it is seen
 * here. */
static bool has_shut_out_calls(const struct gpu *gpu)
{
    mappings_hold_freed(gpu);
    return !queue_any_is_in_call(gpu);
}

int ferry_context_hold(const void *near)
{
    struct gpu *gpu = NULL;
    if (held || gpu_for_address(near, &gpu) != FERRY_OK || !gpu ||
        atomic_exchange(&gpu->is_held, true))
        return 0;
    held = gpu;
    if (has_shut_out_calls(gpu) && queue_all_are_drained(gpu))
        return 1;
    ferry_context_release();
    return 0;
}

void ferry_context_release(void)
{
    if (held)
        held->is_held = false;
    held = NULL;
}

/* ---- The thread ---- */

static bool has_remains(const struct gpu *gpu)
{
    pthread_mutex_lock(&remains_lock);
    const struct remains *remains = all_remains;
    while (remains && (remains->gpu != gpu || queue_has_graphs(remains->queue)))
        remains = remains->next;
    pthread_mutex_unlock(&remains_lock);
    return remains;
}

/* Freeing also holds back the context's launches, so no call may be queued meanwhile. */
static void reclaim(struct gpu *gpu)
{
    mappings_retire_freed(gpu);
    if (gpu->turns_since_call < QUIET_TURNS) {
        gpu->turns_since_call++;
        return;
    }
    if (gpu->heaps || !(mappings_hold_freed(gpu) || has_remains(gpu)))
        return;
    gpu->is_reclaiming = true;
    if (has_shut_out_calls(gpu) && reclaim_is_safe(gpu)) {
        struct gpu_visit visit = gpu_enter(gpu);
        mappings_close_freed(gpu);
        pthread_mutex_lock(&remains_lock);
        free_remains(gpu, NULL);
        gpu_leave(gpu, visit);
    }
    gpu->is_reclaiming = false;
}

static void *run(void *unused)
{
    while (!is_exiting) {
        clock_sleep(TURN);
        pthread_mutex_lock(&turn_lock);
        for (struct gpu *gpu = gpu_first(); gpu && !is_exiting; gpu = gpu->next)
            reclaim(gpu);
        pthread_mutex_unlock(&turn_lock);
    }
    return unused;
}

/* An exit handler, so that it runs before the driver's. A turn may be waiting for a kernel that
 * never ends. */
static void stop(void)
{
    struct timespec deadline = clock_timespec(clock_now() + EXIT_DRAIN);
    is_exiting = true;
    if (pthread_mutex_clocklock(&turn_lock, CLOCK_MONOTONIC, &deadline) == 0)
        pthread_mutex_unlock(&turn_lock);
}

void reclaim_forget_parent(void)
{
    all_remains = NULL;
    pthread_mutex_init(&remains_lock, NULL);
    pthread_mutex_init(&start_lock, NULL);
    pthread_mutex_init(&turn_lock, NULL);
    mappings_forget_parent();
}

static ferry_status start(void)
{
    pthread_t thread;
    TRY(thread_start("ferry-reclaimer", run, NULL, &thread));
    pthread_detach(thread);
    atexit(stop);
    is_running = true;
    return FERRY_OK;
}

ferry_status reclaim_start_thread(void)
{
    pthread_mutex_lock(&start_lock);
    ferry_status status = is_running ? FERRY_OK : start();
    pthread_mutex_unlock(&start_lock);
    return status;
}
