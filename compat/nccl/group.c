#include "group.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define SIM_INFO_MAGIC 0x74685283

static _Thread_local struct group {
    int depth;
    ncclResult_t failure;
    char *complaint;
    ncclComm_t *handles;
    size_t handle_count;
    struct creation *creations;
    size_t creation_count;
    ferry_group *deferred;
} open_group;

bool group_is_open(void)
{
    return open_group.depth > 0;
}

ncclResult_t group_note(ncclResult_t result)
{
    if (result != ncclSuccess && group_is_open() && open_group.failure == ncclSuccess) {
        open_group.failure = result;
        open_group.complaint = strdup(latest_failure());
    }
    return result;
}

bool group_holds(ncclComm_t handle)
{
    const struct group *group = &open_group;
    for (size_t i = 0; i < group->handle_count; i++)
        if (group->handles[i] == handle)
            return true;
    return false;
}

ncclResult_t group_keep(ncclComm_t handle)
{
    struct group *group = &open_group;
    if (group_holds(handle))
        return handle_release(handle);
    ncclComm_t *grown = reallocarray(group->handles, group->handle_count + 1, sizeof(ncclComm_t));
    if (!grown) {
        handle_release(handle);
        return fail(ncclSystemError, "could not allocate memory");
    }
    group->handles = grown;
    group->handles[group->handle_count++] = handle;
    return ncclSuccess;
}

ncclResult_t group_create(const struct creation *creation)
{
    struct group alone = {0};
    struct group *group = group_is_open() ? &open_group : &alone;
    struct creation *grown =
        reallocarray(group->creations, group->creation_count + 1, sizeof *grown);
    if (!grown) {
        creation_withdraw(creation);
        return fail(ncclSystemError, "could not allocate memory");
    }
    group->creations = grown;
    group->creations[group->creation_count++] = *creation;
    return group == &alone ? creations_run(grown, 1) : ncclSuccess;
}

static void release_handles(const struct group *group, ncclResult_t result)
{
    for (size_t i = 0; i < group->handle_count; i++) {
        if (result != ncclSuccess && result != ncclInvalidArgument)
            group->handles[i]->has_reported = true;
        group->handles[i]->is_deferring = false;
        handle_release(group->handles[i]);
    }
    free(group->handles);
}

/* A failure is its communicators' too, so ncclCommGetAsyncError will give it. */
static void *resume(void *argument)
{
    struct group *group = argument;
    ferry_group_resume(group->deferred);
    release_handles(group, ncclSuccess);
    free(group);
    return NULL;
}

/* Takes over the handles if it gives ncclInProgress. */
static ncclResult_t start_calls(struct group *group)
{
    bool blocks = group->creation_count > 0;
    for (size_t i = 0; i < group->handle_count; i++)
        blocks |= group->handles[i]->is_blocking;
    TRY(translate(blocks ? ferry_group_end() : ferry_group_end_or_defer(&group->deferred)));
    if (!group->deferred)
        return ncclSuccess;
    for (size_t i = 0; i < group->handle_count; i++)
        group->handles[i]->is_deferring = true;
    struct group *copy = malloc(sizeof *copy);
    pthread_t thread;
    if (copy && pthread_create(&thread, NULL, resume, memcpy(copy, group, sizeof *copy)) == 0) {
        pthread_detach(thread);
        return ncclInProgress;
    }
    free(copy);
    return translate(ferry_group_resume(group->deferred));
}

static ncclResult_t close_group(bool starts_calls)
{
    if (!group_is_open())
        return fail(ncclInvalidUsage, "ncclGroupEnd: this thread has no open group");
    if (--open_group.depth > 0)
        return ncclSuccess;
    struct group group = open_group;
    open_group = (struct group){0};

    ncclResult_t result = group.failure;
    starts_calls &= result == ncclSuccess;
    if (starts_calls)
        result = start_calls(&group);
    else
        ferry_group_cancel();
    if (group.failure != ncclSuccess)
        describe_failure(result, "%s", group.complaint ? group.complaint : "a call was refused");
    if (result != ncclInProgress)
        release_handles(&group, result);
    free(group.complaint);
    if (starts_calls && result == ncclSuccess && group.creation_count)
        return creations_run(group.creations, group.creation_count);
    for (size_t i = 0; i < group.creation_count; i++)
        creation_withdraw(&group.creations[i]);
    free(group.creations);
    return result;
}

DEFINE(ncclResult_t, ncclGroupStart, void)
{
    return open_group.depth++ ? ncclSuccess : translate(ferry_group_start());
}

DEFINE(ncclResult_t, ncclGroupEnd, void)
{
    return close_group(true);
}

/* Ferry has no model of its speed, so the time stays undefined. */
DEFINE(ncclResult_t, ncclGroupSimulateEnd, ncclSimInfo_t *estimate)
{
    TRY(close_group(false));
    REQUIRE(estimate);
    if (estimate->magic != SIM_INFO_MAGIC)
        return fail(ncclInvalidArgument, "%s: start the struct from NCCL_SIM_INFO_INITIALIZER",
                    CALLED);
    estimate->estimatedTime = NCCL_UNDEF_FLOAT;
    return ncclSuccess;
}
