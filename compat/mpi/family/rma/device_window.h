/* A window that some rank has in device memory, or may attach that to.
 *
 * The program's handle is a window of the MPI's, in which no device memory lies. It checks the
 * calls' arguments, and serves host memory. A call to device memory is the origin's work alone, and
 * is complete when it returns. */
#ifndef FERRY_MPI_RMA_DEVICE_WINDOW_H
#define FERRY_MPI_RMA_DEVICE_WINDOW_H

#include <sys/queue.h>

#include "rma/porter.h"

/* What a rank has passed to the call that made the window. */
struct part {
    struct region region; /* empty in a dynamic window */
    MPI_Aint unit;
};

/* What this rank knows of another, and its epoch there. */
struct target {
    struct part part;
    bool is_local;
    bool is_locked, is_exclusive, is_started;
    int64_t starts, posts_seen;

    /* A copy of its list, in a dynamic window. */
    int64_t version;
    struct region_list list;
    struct region *regions;
};

struct device_window {
    MPI_Win handle;
    struct board board;
    struct porter porter;
    int rank, size;
    int unit, flavor; /* the program gets pointers to these */
    MPI_Aint bytes;   /* likewise */
    void *allocation; /* of MPI_Win_allocate, on the device */
    bool is_fenced, is_being_freed;
    pthread_t freer;
    LIST_ENTRY(device_window) link;
    struct target targets[];
};

void device_window_add(struct device_window *window);
void device_window_remove(struct device_window *window);

/* It needs no lock. */
bool device_windows_exist(void);
/* NULL for any other window. */
struct device_window *device_window_find(MPI_Win handle);

/* NULL unless the rank may have device memory there. It accepts any rank, and a NULL window. */
struct target *device_window_target(struct device_window *window, int rank);

static inline int device_window_rank_of(const struct device_window *window,
                                        const struct target *target)
{
    return (int)(target - window->targets);
}

#endif
