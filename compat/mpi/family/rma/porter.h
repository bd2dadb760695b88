/* A thread that copies to and from a rank's device memory for local ranks that cannot map it. It
 * makes no MPI call, so it works at any thread level and whatever its rank is doing. */
#ifndef FERRY_MPI_RMA_PORTER_H
#define FERRY_MPI_RMA_PORTER_H

#include <semaphore.h>

#include "core/data.h"

enum {
    HATCH_BYTES = 256 << 10
};

/* In shared memory. */
struct hatch {
    pthread_mutex_t user;
    sem_t asked, answered;
    struct errand {
        enum {
            ERRAND_LEARN_LAYOUT,
            ERRAND_READ,
            ERRAND_WRITE,
            ERRAND_LEAVE
        } kind;
        char *base;
        size_t piece_count; /* 0 for contiguous data */
        MPI_Count extent, item_bytes;
        size_t from, bytes; /* the part of the data, or of the pieces, that is in the hatch */
    } errand;
    int error;
    char contents[HATCH_BYTES];
};

void shared_mutex_init(pthread_mutex_t *mutex);

int porter_start(struct hatch *hatch, pthread_t *thread);
void porter_stop(struct hatch *hatch, pthread_t thread);

/* Between the first `bytes` of `own` and of `theirs`, whose address is one of the porter's rank. */
int porter_copy(struct hatch *hatch, const struct data *theirs, const struct data *own,
                size_t bytes, bool writes);

#endif
