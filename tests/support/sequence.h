/* Seeded random sequences of calls, compared bit for bit with the reference. They run in batches:
 * several calls in flight, on two communicators and any stream, some in groups, some reading what
 * the call before them wrote. */
#ifndef FERRY_TESTS_SEQUENCE_H
#define FERRY_TESTS_SEQUENCE_H

#include "support/trial.h"

struct sequence {
    int batches;
    size_t bytes;     /* about the largest buffer; 0 means 128 KiB */
    int kinds;        /* of memory; 0 means KINDS_COMMON */
    bool captures;    /* half of the batches are captured and replayed */
    bool one_comm;    /* no second communicator */
    const char *path; /* what ferry_comm_path must give, or NULL */
};

void sequence_run(struct rank *first, const struct sequence *sequence);

/* The body of a job whose argument is a sequence. */
void sequence_body(struct rank *first);
void sequence_case(const char *name, int backends, struct job job, struct sequence sequence);

#endif
