/* A thread that copies to and from a rank's device memory for ranks that cannot map it. It works
 * whatever its rank is doing. */
#ifndef FERRY_MPI_RMA_PORTER_H
#define FERRY_MPI_RMA_PORTER_H

#include "core/data.h"
#include "rma/page.h"

struct porter {
    const struct board *board; /* NULL until it runs */
    pthread_t thread;
    atomic_bool must_stop;
};

/* These do nothing the second time. */
int porter_start(struct porter *porter, const struct board *board);
void porter_stop(struct porter *porter);

/* Between the first `bytes` of `own` and of `theirs`, whose address is one of that rank's. */
int porter_copy(const struct board *board, int rank, const struct data *theirs,
                const struct data *own, size_t bytes, bool writes);

#endif
