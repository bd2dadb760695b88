/* A collective as Ferry's own. Once it is made, any thread can run it, with no MPI call. */
#ifndef FERRY_MPI_COLL_JOB_H
#define FERRY_MPI_COLL_JOB_H

#include <sys/queue.h>

#include "coll/buffer.h"
#include "coll/reduction.h"
#include "coll/team.h"

struct job {
    struct voter voter; /* without a ballot, on one rank */
    const struct signature *signature;
    const void *caller;
    int root;
    struct reduction reduction;
    size_t shares[FERRY_MAX_RANKS]; /* of a reduce-scatter, in elements */
    struct buffer sides[SIDES];
    bool fits;        /* the GPU of this rank's teams */
    int making_error; /* it runs all the same, to tell the others */

    /* Of the latest run. */
    int error;
    bool has_stayed_on_gpu;

    /* For agenda.c. */
    bool is_blocking;
    atomic_bool is_done;
    TAILQ_ENTRY(job) link;
};

/* Whether the operands lie in the context of this rank's first GPU buffer, or are empty. */
bool job_would_fit(const struct operand operands[SIDES]);

/* `job` is zeroed but for its voter, its reduction and `fits`. */
void job_make(struct job *job, const struct call *call, const struct operand operands[SIDES]);
void job_destroy(struct job *job);

/* Collective, in the ballot's turn. */
void job_run(struct job *job);

#endif
