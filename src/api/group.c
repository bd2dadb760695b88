#include "api/group.h"

#include <stdlib.h>
#include <string.h>

#include "api/joins.h"
#include "api/start.h"
#include "api/waves.h"
#include "base/trace.h"

struct ferry_group {
    int depth;
    bool is_implied; /* the program may make the calls of its other ranks after the end */
    ferry_status status;
    char *complaint;
    struct request *requests;
    size_t request_count, request_capacity;
    struct creation *creations;
    size_t creation_count;
};

static _Thread_local struct ferry_group open_group;
static _Thread_local size_t latest_count;

ferry_group *group_find_open(void)
{
    return open_group.depth > 0 ? &open_group : NULL;
}

bool group_is_open(void)
{
    return open_group.depth > 0;
}

ferry_status group_note(ferry_status status)
{
    if (status != FERRY_OK && group_is_open() && open_group.status == FERRY_OK) {
        open_group.status = status;
        open_group.complaint = strdup(ferry_last_error());
    }
    return status;
}

bool group_forget(const ferry_comm *comm)
{
    bool was_held = false;
    for (size_t i = 0; i < open_group.request_count; i++)
        if (open_group.requests[i].comm == comm) {
            open_group.requests[i].comm = NULL;
            was_held = true;
        }
    for (size_t i = 0; i < open_group.creation_count; i++)
        if (open_group.creations[i].parent == comm) {
            open_group.creations[i].parent = NULL;
            was_held = true;
        }
    return was_held;
}

/* Most programs repeat their groups, so this one starts with the room that the latest needed. */
static bool make_room(struct ferry_group *group)
{
    size_t capacity = size_max(2 * group->request_capacity + 2, latest_count);
    struct request *grown = realloc(group->requests, capacity * sizeof *grown);
    if (!grown)
        return false;
    group->requests = grown;
    group->request_capacity = capacity;
    return true;
}

ferry_status group_add_request(struct ferry_group *group, const struct request *request)
{
    if (group->request_count == group->request_capacity && !make_room(group))
        return comm_fail(request->comm, error_system("allocate memory"));
    struct request *copy = &group->requests[group->request_count];
    *copy = *request;
    if (request->blocks) {
        size_t bytes = 2 * (size_t)request->comm->size * sizeof *request->blocks;
        copy->blocks = malloc(bytes);
        if (!copy->blocks)
            return comm_fail(request->comm, error_system("allocate memory"));
        memcpy(copy->blocks, request->blocks, bytes);
    }
    group->request_count++;
    return FERRY_OK;
}

struct earlier_calls group_calls(const struct ferry_group *group)
{
    return group ? (struct earlier_calls){group->requests, group->request_count}
                 : (struct earlier_calls){0};
}

ferry_status group_add_creation(const struct creation *creation)
{
    struct ferry_group *group = &open_group;
    struct creation *grown = realloc(group->creations, (group->creation_count + 1) * sizeof *grown);
    if (!grown)
        return creations_skip(creation, 1, error_system("allocate memory"));
    group->creations = grown;
    group->creations[group->creation_count++] = *creation;
    return FERRY_OK;
}

/* A blocking message makes all of a group's block, which a captured one cannot. */
static ferry_status check_messages(const struct ferry_group *group)
{
    bool blocks = false;
    bool is_captured = false;
    for (const struct request *request = group->requests;
         request < group->requests + group->request_count; request++)
        if (!operation_is_collective(request->signature.operation)) {
            blocks |= !request_is_queued(request);
            is_captured |= request->signature.captured != 0;
        }
    if (blocks && is_captured)
        return error_set(FERRY_ERR_ARGUMENT, "a group cannot mix captured sends and receives with "
                                             "ones that block, such as those on host memory");
    return FERRY_OK;
}

static ferry_status skip_requests(const struct ferry_group *group, ferry_status status)
{
    for (size_t i = 0; i < group->request_count; i++)
        if (group->requests[i].comm)
            comm_fail_skipped(group->requests[i].comm);
    return status;
}

/* A graph has no gates, so there the collectives come first. */
static bool needs_gates(const struct ferry_group *group)
{
    size_t collectives = 0;
    for (const struct request *request = group->requests;
         request < group->requests + group->request_count; request++) {
        if (request->signature.captured)
            return false;
        collectives += operation_is_collective(request->signature.operation);
    }
    return collectives && collectives < group->request_count;
}

static ferry_status start_requests(struct ferry_group *group)
{
    bool has_gates = needs_gates(group);
    /* Its messages start first, and should not for a group that is bound to stop. */
    for (size_t i = 0; has_gates && i < group->request_count; i++)
        if (group->requests[i].comm)
            TRY(comm_failure(group->requests[i].comm));
    struct waves waves;
    TRY(waves_open(&waves, group->requests, group->request_count, !group->is_implied));
    ferry_status status = has_gates ? FERRY_OK : waves_run_all(&waves);
    if (status == FERRY_OK && group->request_count)
        status = start_messages(group->requests, group->request_count, !group->is_implied,
                                has_gates ? &waves.interludes : NULL);
    waves_close(&waves);
    return status;
}

static ferry_status start_calls(struct ferry_group *group, struct joins *joins)
{
    TRY(creations_run(group->creations, group->creation_count));
    TRY(joins_find(joins, group->requests, group->request_count));
    TRY(joins_make(joins));
    ferry_status status = start_requests(group);
    /* After a failure too: a stream that has drained says that its buffers are free. */
    ferry_status joined = joins_make(joins);
    return status == FERRY_OK ? joined : status;
}

/* A refused argument harms no communicator. Any other failure may have reached the other ranks
 * only after they had started their part of the group. */
static ferry_status skip_all(const struct ferry_group *group)
{
    error_describe("%s\n  So no call of its group was started.",
                   group->complaint ? group->complaint : "a call was refused");
    if (group->status == FERRY_ERR_ARGUMENT)
        return group->status;
    creations_skip(group->creations, group->creation_count, group->status);
    return skip_requests(group, group->status);
}

static ferry_status run(struct ferry_group *group)
{
    if (group->status != FERRY_OK)
        return skip_all(group);
    TRY(check_messages(group));
    struct joins joins = {0};
    ferry_status status = start_calls(group, &joins);
    free(joins.items);
    return status == FERRY_OK ? FERRY_OK : skip_requests(group, status);
}

static void discard(struct ferry_group *group)
{
    for (size_t i = 0; i < group->request_count; i++)
        if (group->requests[i].blocks)
            free(group->requests[i].blocks);
    free(group->requests);
    free(group->creations);
    free(group->complaint);
    *group = (struct ferry_group){0};
}

ferry_status group_run_alone(struct request *request)
{
    return run(&(struct ferry_group){.is_implied = true, .requests = request, .request_count = 1});
}

static ferry_status finish(struct ferry_group group)
{
    TRACED("group", .count = group.request_count);
    ferry_status status = run(&group);
    discard(&group);
    return status;
}

static struct ferry_group take_open_group(void)
{
    struct ferry_group group = open_group;
    open_group = (struct ferry_group){0};
    latest_count = group.request_count;
    return group;
}

ferry_status ferry_group_start(void)
{
    open_group.depth++;
    return FERRY_OK;
}

ferry_status ferry_group_end(void)
{
    if (!group_is_open())
        return error_set(FERRY_ERR_ARGUMENT, "ferry_group_end: this thread has no open group");
    return --open_group.depth > 0 ? FERRY_OK : finish(take_open_group());
}

static bool should_defer(const struct ferry_group *group)
{
    bool may_wait = false;
    for (size_t i = 0; group->status == FERRY_OK && i < group->request_count; i++) {
        const struct request *request = &group->requests[i];
        if (!request_is_queued(request) || request->stream.handle == CU_STREAM_OF_THREAD)
            return false;
        may_wait |= request_may_wait(request, group->request_count);
    }
    return may_wait && !group->creation_count;
}

ferry_status ferry_group_end_or_defer(ferry_group **deferred)
{
    if (!deferred)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_group_end_or_defer: deferred is NULL");
    *deferred = NULL;
    if (open_group.depth != 1)
        return ferry_group_end();
    struct ferry_group group = take_open_group();
    group.is_implied = group.request_count == 1;
    if (!should_defer(&group) || !(*deferred = malloc(sizeof group)))
        return finish(group);
    **deferred = group;
    return FERRY_OK;
}

ferry_status ferry_group_resume(ferry_group *deferred)
{
    if (!deferred)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_group_resume: deferred is NULL");
    struct ferry_group group = *deferred;
    free(deferred);
    return finish(group);
}

ferry_status ferry_group_cancel(void)
{
    if (!group_is_open())
        return error_set(FERRY_ERR_ARGUMENT, "ferry_group_cancel: this thread has no open group");
    if (open_group.status != FERRY_OK && open_group.status != FERRY_ERR_ARGUMENT)
        skip_all(&open_group);
    discard(&open_group);
    return FERRY_OK;
}
