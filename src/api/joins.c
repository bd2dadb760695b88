#include "api/joins.h"

#include <stdlib.h>

static bool joins_all(const ferry_comm *comm)
{
    return comm->links.wishes.flags & FERRY_JOIN_STREAMS;
}

/* Streams of different captures cannot wait for each other. */
static bool are_in_one_list(const struct join *a, const struct join *b)
{
    return a->capture == b->capture &&
           (a->comm == b->comm ||
            (joins_all(a->comm) && joins_all(b->comm) && comm_gpu(a->comm) == comm_gpu(b->comm)));
}

/* Each list begins with its first stream joined to itself. */
static void add(struct joins *joins, struct join join)
{
    for (size_t i = 0; i < joins->count; i++)
        if (are_in_one_list(&joins->items[i], &join)) {
            join.first = joins->items[i].first;
            if (joins->items[i].other == join.other)
                return;
        }
    joins->items[joins->count++] = join;
}

static bool share_stream(const struct request *requests, size_t count)
{
    for (const struct request *each = requests; each < requests + count; each++)
        if (each->foreign_context || each->stream.handle != requests->stream.handle)
            return false;
    return true;
}

ferry_status joins_find(struct joins *joins, const struct request *requests, size_t count)
{
    if (share_stream(requests, count))
        return FERRY_OK;
    for (const struct request *each = requests; each < requests + count; each++) {
        if (!each->comm || !request_is_queued(each) ||
            !(each->foreign_context || (count > 1 && joins_all(each->comm))))
            continue;
        if (!joins->items)
            *joins = (struct joins){.items = malloc(2 * count * sizeof *joins->items), .count = 0};
        if (!joins->items)
            return error_system("allocate memory");
        cu_stream own = each->stream.handle;
        add(joins, (struct join){each->comm, each->stream.capture, own, own, NULL});
        if (each->foreign_context)
            add(joins,
                (struct join){each->comm, 0, own, each->foreign_stream, each->foreign_context});
    }
    return FERRY_OK;
}

/* An event is recorded only in its own context, and the program may destroy this one at any time.
 */
static ferry_status follow_foreign_stream(const struct join *join)
{
    cu_event event = NULL;
    cu.context_set(join->foreign);
    cu_result result = cu.event_create(&event, CU_EVENT_NO_TIMING);
    cu.context_set(comm_gpu(join->comm)->context);
    TRY_CUDA(result, "create an event");
    ferry_status status = gpu_join_streams(join->other, join->first, event);
    cu.event_destroy(event);
    return status;
}

static ferry_status make(const struct join *join, bool gathers)
{
    if (!gathers)
        return queue_join_streams(join->comm->queue, join->first, join->other);
    return join->foreign ? follow_foreign_stream(join)
                         : queue_join_streams(join->comm->queue, join->other, join->first);
}

ferry_status joins_make(const struct joins *joins)
{
    for (int gathers = 1; gathers >= 0; gathers--)
        for (const struct join *join = joins->items; join < joins->items + joins->count; join++) {
            if (join->first == join->other)
                continue;
            const struct gpu *gpu = comm_gpu(join->comm);
            struct gpu_visit visit = gpu_enter(gpu);
            ferry_status status = make(join, gathers);
            gpu_leave(gpu, visit);
            if (status != FERRY_OK)
                return comm_fail(join->comm, status);
        }
    return FERRY_OK;
}
