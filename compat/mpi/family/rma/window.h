/* One-sided calls on device memory that are in flight, and the windows that they are on. */
#ifndef FERRY_MPI_RMA_WINDOW_H
#define FERRY_MPI_RMA_WINDOW_H

#include <sys/queue.h>

#include "core/standin.h"
#include "rma/arguments.h"

struct access {
    struct window *window;
    int target;
    struct standin buffers[ACCESS_BUFFERS]; /* zeroed, for those that the MPI can reach */
    size_t target_bytes;
    struct access **holder; /* a request's pointer to it, which its end clears. Or NULL */
    size_t weight;
    uint64_t serial; /* 0 until the MPI has it */
    TAILQ_ENTRY(access) link;
};

/* For one that will stage `bytes`. It may complete earlier ones to make room, and drop the lock. */
int access_create(MPI_Win handle, int target, size_t bytes, struct access **created);
/* From now on a synchronisation ends it. */
void access_note_issued(struct access *access);
/* Ends it at once if its window is locked, with the others to its target. It drops the lock. */
int access_flush(const struct access *access);
/* Copies its result to the device, unless there is an `error`, and frees it. */
int access_end(struct access *access, int error);

#endif
