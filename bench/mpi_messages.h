/* The exchanges of mpi-bench. They use nothing but MPI's own API, so one binary
 * times a CUDA-aware MPI, and a plain MPI with and without Ferry's layer. */
#ifndef FERRY_BENCH_MPI_MESSAGES_H
#define FERRY_BENCH_MPI_MESSAGES_H

#include "report.h"
#include "team.h"
#include "workload.h"

static inline int next_rank(void)
{
    return (team.rank + 1) % team.size;
}

static inline int previous_rank(void)
{
    return (team.rank + team.size - 1) % team.size;
}

/* For the largest of the sizes. */
struct workload_buffers message_buffers_create(const struct bench_options *options);

/* All ranks call these. Each checks and times every size, and adds the results to the report. */
void time_pingpong(struct bench_report *report);
void time_nonblocking_pingpong(struct bench_report *report);
void time_windowed_messages(struct bench_report *report);
void time_overlap(struct bench_report *report);
void time_puts(struct bench_report *report);
void time_gets(struct bench_report *report);
void time_typed_halo(struct bench_report *report);
void time_packed_halo(struct bench_report *report);

#endif
