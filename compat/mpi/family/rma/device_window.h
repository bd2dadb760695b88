/* A window that some rank has in device memory, among local ranks.
 *
 * The program's handle is a window of the MPI's, in which those ranks expose nothing. It checks the
 * calls' arguments, and serves the ranks whose part is on the host. A call to a part on a device is
 * the origin's work alone, and is complete when it returns. */
#ifndef FERRY_MPI_RMA_DEVICE_WINDOW_H
#define FERRY_MPI_RMA_DEVICE_WINDOW_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "rma/porter.h"

/* One rank's part, described in shared memory. */
struct part {
    char *base; /* in its own process */
    MPI_Aint bytes, unit;
    bool is_on_device, is_exposed;
    ferry_exposure exposure;

    atomic_int holders; /* of its lock, or -1 for an exclusive one */
    atomic_ulong fences, posts_to[FERRY_MAX_RANKS];
    pthread_mutex_t accumulating;
    struct hatch hatch; /* only on a device */
};

/* What this rank knows of a part, and its epoch there. */
struct target {
    struct part *part;
    bool has_tried_to_map, is_mapped, is_locked, is_started;
    unsigned long starts;
};

struct device_window {
    MPI_Win handle, shared;
    int rank, size;
    int unit, flavor; /* the program gets pointers to these */
    bool has_porter, is_fenced, is_being_freed;
    pthread_t porter, freer;
    struct target targets[FERRY_MAX_RANKS];
    LIST_ENTRY(device_window) link;
};

/* It needs no lock. */
bool device_windows_exist(void);
/* NULL for any other window. */
struct device_window *device_window_find(MPI_Win handle);

/* Collective. For MPI_Win_free, in the place of layer_pass. */
int device_window_pass_free(const struct call *call);

/* NULL unless the rank's part is on a device. It accepts any rank, and a NULL window. */
struct target *device_window_target(struct device_window *window, int rank);

/* Tries to map the part, once this rank has a context for that. */
void target_map(struct target *target);

/* Between the first `bytes` of `own` and of `theirs`, whose address is one of the target's. */
int device_window_copy(const struct device_window *window, const struct target *target,
                       const struct data *theirs, const struct data *own, size_t bytes,
                       bool writes);

#endif
