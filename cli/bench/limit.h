/* The time that a workload's bytes take to move by plain copies, with no library. */
#ifndef FERRY_CLI_BENCH_LIMIT_H
#define FERRY_CLI_BENCH_LIMIT_H

#include <stdbool.h>

#include "workload.h"

struct bench_limit {
    const char *name;
    double seconds; /* 0 if there is none */
};

struct plain_copies {
    const struct bench_options *options;
    char *input, *output;
    size_t bytes;                      /* that all ranks copy in device memory */
    size_t host_bytes;                 /* that this rank copies in host memory */
    size_t sent_bytes, received_bytes; /* by this rank, through pinned memory */
};

struct bench_limit limit_of_plain_copies(const struct plain_copies *copies, bool through_host);

/* All ranks call either. They overwrite the output. */
struct bench_limit limit_of_copies(const struct workload *work, bool through_host);

#endif
