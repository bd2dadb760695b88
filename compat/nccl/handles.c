#include "handles.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    HANDLES = 2048, /* twice what Ferry allows */
    FREEING = -1,
    FRESH_MILLISECONDS = 1000
};

/* Taken in turn and never freed, so that a stale or wild handle is refused rather than followed. */
static struct ncclComm handles[HANDLES];
/* A watchdog of the program's may read a complaint while the next creation replaces it. */
static pthread_mutex_t complaints = PTHREAD_MUTEX_INITIALIZER;

ncclResult_t handle_open(bool is_blocking, ncclComm_t *handle)
{
    static atomic_uint next;
    for (int tried = 0; tried < HANDLES; tried++) {
        ncclComm_t slot = &handles[atomic_fetch_add(&next, 1) % HANDLES];
        if (!atomic_compare_exchange_strong(&slot->holds, &(int){0}, 1))
            continue;
        slot->is_finalized = slot->is_revoked = slot->is_suspended = slot->has_reported = false;
        slot->is_replaced = slot->is_aborted = false;
        slot->is_blocking = is_blocking;
        slot->next_id = (ferry_id){{0}};
        slot->failure = ncclSuccess;
        slot->is_closed = false;
        *handle = slot;
        return ncclSuccess;
    }
    return fail(
        ncclInvalidUsage,
        "a process can hold at most %d NCCL handles. Destroy those that are no longer needed.",
        HANDLES);
}

bool handle_try_hold(ncclComm_t handle)
{
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)handles;
    if (offset >= sizeof handles || offset % sizeof *handles)
        return false;
    int holds = handle->holds;
    while (holds > 0 && !atomic_compare_exchange_weak(&handle->holds, &holds, holds + 1))
        continue;
    if (holds <= 0)
        return false;
    if (!handle->is_closed)
        return true;
    handle_release(handle);
    return false;
}

ncclResult_t handle_hold(ncclComm_t handle, const char *function)
{
    if (handle_try_hold(handle))
        return ncclSuccess;
    if (!handle)
        return fail(ncclInvalidArgument, "%s: comm is NULL", function);
    return fail(ncclInvalidArgument,
                "%s: comm (%p) was destroyed or aborted, or is no communicator", function,
                (void *)handle);
}

static bool is_made(ncclComm_t handle)
{
    return !handle->creations && !handle->is_deferring && handle->comm;
}

bool handle_is_ready(ncclComm_t handle)
{
    return !handle->is_closed && is_made(handle);
}

ncclResult_t handle_hold_ready(ncclComm_t handle, const char *function)
{
    TRY(handle_hold(handle, function));
    if (is_made(handle))
        return ncclSuccess;
    ncclResult_t result = handle_state(handle);
    handle_release(handle);
    if (result != ncclInProgress && result != ncclSuccess)
        return result;
    return fail(
        ncclInvalidArgument,
        "%s: the communicator is not ready. End the group that makes it, and if it does not "
        "block, wait until ncclCommGetAsyncError no longer gives ncclInProgress.",
        function);
}

ncclResult_t handle_release(ncclComm_t handle)
{
    int holds = handle->holds;
    while (!atomic_compare_exchange_weak(&handle->holds, &holds, holds > 1 ? holds - 1 : FREEING))
        continue;
    if (holds > 1)
        return ncclSuccess;
    ferry_status status = ferry_comm_destroy(atomic_exchange(&handle->comm, NULL));
    ncclResult_t result = handle->has_reported ? ncclSuccess : translate(status);
    free(handle->complaint);
    handle->complaint = NULL;
    handle->holds = 0;
    return result;
}

void handle_close(ncclComm_t handle)
{
    if (!atomic_exchange(&handle->is_closed, true))
        handle->holds--;
}

static long long milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

void handle_note_call(ncclComm_t handle)
{
    atomic_store_explicit(&handle->called_at, milliseconds_now(), memory_order_relaxed);
}

bool handle_has_fresh_call(ncclComm_t handle)
{
    return milliseconds_now() - handle->called_at < FRESH_MILLISECONDS &&
           !ferry_comm_is_idle(handle->comm);
}

void handle_interrupt(ncclComm_t handle)
{
    handle->has_reported = true;
    int own_holds = handle->is_closed ? 1 : 2;
    if (handle->holds > own_holds || !ferry_comm_is_idle(handle->comm))
        ferry_comm_abort(handle->comm);
}

void handle_note_outcome(ncclComm_t handle, ncclResult_t result)
{
    pthread_mutex_lock(&complaints);
    free(handle->complaint);
    handle->complaint = result == ncclSuccess ? NULL : strdup(latest_failure());
    handle->failure = result;
    pthread_mutex_unlock(&complaints);
}

static ncclResult_t recall_outcome(ncclComm_t handle)
{
    pthread_mutex_lock(&complaints);
    ncclResult_t result = handle->failure;
    if (result != ncclSuccess)
        describe_failure(result, "%s", handle->complaint ? handle->complaint : "");
    pthread_mutex_unlock(&complaints);
    return result;
}

ncclResult_t handle_state(ncclComm_t handle)
{
    if (handle->creations || handle->is_deferring)
        return ncclInProgress;
    TRY(recall_outcome(handle));
    if (!handle->comm)
        return ncclInProgress;
    /* Asked first, since a stream that a failure releases looks finished too. */
    bool is_ending =
        (handle->is_finalized || handle->is_revoked) && !ferry_comm_is_idle(handle->comm);
    ferry_status status = ferry_comm_status(handle->comm);
    if (status == FERRY_OK || handle->is_revoked || handle->is_replaced)
        return is_ending ? ncclInProgress : ncclSuccess;
    handle->has_reported = true;
    return translate(status);
}
