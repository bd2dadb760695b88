/* For FERRY_JOIN_STREAMS: the streams that a communicator has in a group, which must wait for each
 * other before it and after it. */
#ifndef FERRY_API_JOINS_H
#define FERRY_API_JOINS_H

#include "coll/request.h"

/* Start it zeroed, and free `items`. */
struct joins {
    struct join {
        ferry_comm *comm;
        uint64_t capture;
        cu_stream first, other;
    } * items;
    size_t count;
};

ferry_status joins_find(struct joins *joins, const struct request *requests, size_t count);
ferry_status joins_make(const struct joins *joins);

#endif
