/* Runs a function on every rank of a job, as processes, threads or one thread, and gives the ranks
 * a barrier that does not depend on Ferry. A failure or a hang ends the case with a report. */
#ifndef FERRY_TESTS_JOB_H
#define FERRY_TESTS_JOB_H

#include <stdatomic.h>

#include "support/check.h"
#include "support/gpu.h"
#include "support/suite.h"
#include "support/system.h"

enum {
    RANK_STREAMS = 3,
    FAILURE_SECONDS = 3 /* Ferry promises 1. The rest is for a loaded machine */
};

struct rank {
    const struct job *job;
    int index, size;
    int driven;       /* how many ranks this thread drives: they follow this one in memory */
    ferry_comm *comm; /* destroyed after the body, which expects FERRY_OK, unless set to NULL */
    int device;
    cu_context context;              /* NULL without a GPU, and then so are the streams */
    cu_context other_context;        /* made by the first buffer that needs it */
    cu_stream stream;                /* the same as streams[0] */
    cu_stream streams[RANK_STREAMS]; /* non-blocking */
};

struct job {
    void (*body)(struct rank *);
    const void *argument;
    int ranks;
    int per_process;         /* ranks in each process; 0 means 1 */
    int machines;            /* network namespaces, or else posed; 0 means the suite's number */
    bool is_scattered;       /* in namespaces, processes are dealt out in turn, not in blocks */
    bool one_thread;         /* the body gets the first of its process's ranks */
    int gpus;                /* simulated, and dealt out in turn; 0 means 1 */
    uint64_t without_gpu;    /* a bit for each rank */
    uint64_t victims;        /* a bit for each rank whose process may die of SIGKILL */
    bool no_comm;            /* the body makes its own */
    const char *environment; /* "NAME=value NAME=value" */
    const char *last_environment; /* more of the same, for the last process alone */
    void (*prepare)(int rank);    /* runs first in each process */
    int seconds;                  /* before it counts as hung; 0 means 30 */
};

void job_run(const struct job *job);
/* The same, in the form that suite_case takes. */
void job_run_case(const void *job);
/* A case that is one job. */
void job_case(const char *name, int backends, struct job job);

int job_machines(const struct job *job);

/* The standard error of all ranks of the running or latest job. Valid until the next call. */
const char *job_log(void);
/* How many of its lines open with "ferry:". */
int job_notices(void);

/* Waits for every rank that has not died or finished. */
void job_barrier(const struct rank *rank);
/* Waits until another rank has died or finished. */
void job_await_end(int rank);
/* Gives every rank the same new id. */
ferry_id job_share_id(const struct rank *rank);
/* A new communicator of all ranks. Not for one_thread. */
ferry_comm *job_new_comm(const struct rank *rank);

/* Gives a rank that started without a GPU its context and streams. */
void rank_open(struct rank *rank, int device);
/* Makes the rank's context current. */
void rank_enter(const struct rank *rank);
void rank_synchronize(const struct rank *rank);
/* The verdict on a call that returned `status`, once the streams have drained. */
ferry_status rank_settle(const struct rank *rank, ferry_comm *comm, ferry_status status);
/* Destroys the rank's communicator. */
ferry_status rank_destroy(struct rank *rank);

#endif
