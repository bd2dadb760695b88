/* Work on streams is told when it is queued, and is held until something shows that it has run: a
 * synchronisation, a mark that the stream has reached, or an event from a kernel. */
#ifndef FERRY_CHECK_STREAMS_H
#define FERRY_CHECK_STREAMS_H

#include "check/clocks.h"

struct site;

void streams_declare(struct checked_process *process, const struct event *event);
void streams_queue(struct agent *thread, const struct event *event, const struct site *site);
/* For EVENT_SYNC, and for a thread's EVENT_FOLLOW. */
void streams_await(struct agent *thread, const struct event *event);

/* These two give false if the launch or the mark had been taken to be over. */
bool streams_reach(const struct checked_process *process, uint64_t mark);
bool streams_do_in_kernel(const struct checked_process *process, const struct event *event,
                          const struct site *site);

/* Runs all that is still held. */
void streams_finish(void);

#endif
