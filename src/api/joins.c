#include "api/joins.h"

#include <stdlib.h>

/* Streams of different captures cannot wait for each other. Each list begins with its first stream
 * joined to itself. */
ferry_status joins_find(struct joins *joins, const struct request *requests, size_t count)
{
    for (const struct request *each = requests; count > 1 && each < requests + count; each++) {
        if (!each->comm || !(each->comm->links.wishes.flags & FERRY_JOIN_STREAMS) ||
            !request_is_queued(each))
            continue;
        struct join join = {each->comm, each->stream.capture, each->stream.handle,
                            each->stream.handle};
        bool is_known = false;
        for (size_t i = 0; i < joins->count; i++)
            if (joins->items[i].comm == join.comm && joins->items[i].capture == join.capture) {
                join.first = joins->items[i].first;
                is_known |= joins->items[i].other == join.other;
            }
        if (!joins->items && !(joins->items = malloc(count * sizeof *joins->items)))
            return error_system("allocate memory");
        if (!is_known)
            joins->items[joins->count++] = join;
    }
    return FERRY_OK;
}

ferry_status joins_make(const struct joins *joins)
{
    for (int gathers = 1; gathers >= 0; gathers--)
        for (const struct join *join = joins->items; join < joins->items + joins->count; join++) {
            if (join->first == join->other)
                continue;
            const struct gpu *gpu = join->comm->links.runner.gpu;
            struct gpu_visit visit = gpu_enter(gpu);
            ferry_status status =
                gpu_join_streams(gathers ? join->other : join->first,
                                 gathers ? join->first : join->other, join->comm->queue.join);
            gpu_leave(gpu, visit);
            if (status != FERRY_OK)
                return comm_fail(join->comm, status);
        }
    return FERRY_OK;
}
