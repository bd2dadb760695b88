/* Collectives and messages as `ferry check` sees them. Each is a meeting. */
#ifndef FERRY_COLL_WATCH_H
#define FERRY_COLL_WATCH_H

#include "coll/request.h"
#include "comm/watch.h"

/* Before the call is started, and after it has been queued or has ended. */
void request_watch_arrival(const struct request *request);
void request_watch_departure(const struct request *request);

#endif
