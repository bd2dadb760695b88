/* The point-to-point benchmarks of mpi-bench. They use nothing but MPI's own API, so one binary
 * times a CUDA-aware MPI, and a plain MPI with and without Ferry's layer. */
#ifndef FERRY_BENCH_MPI_MESSAGES_H
#define FERRY_BENCH_MPI_MESSAGES_H

#include "report.h"
#include "workload.h"

/* For the largest of the sizes. */
struct workload_buffers message_buffers_create(const struct bench_options *options);

/* Both ranks call these. Each checks and times every size, and adds the results to the report. */
void time_pingpong(struct bench_report *report);
void time_nonblocking_pingpong(struct bench_report *report);
void time_puts(struct bench_report *report);
void time_gets(struct bench_report *report);
void time_typed_halo(struct bench_report *report);
void time_packed_halo(struct bench_report *report);

#endif
