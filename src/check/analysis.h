/* The race checker: events in, and calls of race_found (shadow.h) out. A process has one. */
#ifndef FERRY_CHECK_ANALYSIS_H
#define FERRY_CHECK_ANALYSIS_H

#include "check/shadow.h"

/* Where an access is made. Those with the same text are one, whichever process tells of them. */
struct site {
    const char *text;
    char *name, *place; /* for the report's use */
};

void analysis_take(const struct batch_head *head, const struct event *event, const char *text);
void analysis_finish(void);

/* The caller of the checker defines it. */
void blind_spot_found(const char *what);

#endif
