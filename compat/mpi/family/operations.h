/* Transfers that the layer has a part in, and the requests by which the program knows them.
 *
 * No operation needs its rank to stay in the layer for a peer's to complete. So the program may sit
 * in calls that the layer does not wrap, and operations may be awaited in any order. */
#ifndef FERRY_MPI_OPERATIONS_H
#define FERRY_MPI_OPERATIONS_H

#include <sys/queue.h>

#include "layer.h"

struct operation;

struct operation_kind {
    size_t bytes; /* of a struct that begins with the operation */
    int (*start)(struct operation *operation);
    /* Called once `inner` has completed, until it gives true. This and the next may be NULL. */
    bool (*conclude)(struct operation *operation);
    void (*release)(struct operation *operation);
    int (*cancel)(struct operation *operation); /* NULL: cancel `inner` */
    bool takes_loans;
    bool shows_inner;  /* if persistent: see seats.h */
    bool needs_tests;  /* the MPI advances `inner` only when it is asked about it */
    bool is_on_stream; /* only the enqueue calls can complete it */
};

struct operation {
    const struct operation_kind *kind;
    MPI_Comm comm;
    MPI_Request inner; /* the MPI's own request, if `start` makes one */
    bool is_persistent, is_active, is_inner_active, is_done;
    int error;
    MPI_Status status;
    struct seat *seat;
    LIST_ENTRY(operation) link;
    LIST_ENTRY(operation) orphan_link;
};

/* Zeroed, or NULL. */
void *operation_create(const struct operation_kind *kind, const struct call *call);
void operation_destroy(struct operation *operation);
/* Destroys it once it is done. */
void operation_abandon(struct operation *operation);

/* Makes the call in the MPI, with `inner` for its request. */
int operation_pass(struct operation *operation, const struct call *call);

int operation_start(struct operation *operation);
/* Whether it is done. */
bool operation_advance(struct operation *operation);
/* The same for all that are not NULL, with one call to the MPI. */
void operations_advance(struct operation *const *operations, int count);
void operation_wait(struct operation *operation);
int operation_cancel(struct operation *operation);

/* Starts it, waits for it, or gives the program a request for it, as the call's form asks. It takes
 * the operation over, which may be NULL for want of memory. */
int operation_submit(struct operation *operation, const struct call *call);

/* Ends a done operation for the program: gives its error, and frees `request` unless it persists.
 */
int operation_collect(struct operation *operation, MPI_Request *request, MPI_Status *status);

/* One round of work for other operations than the awaited ones, which spares peers a wait or a
 * copy. */
void operations_progress(void);
void operations_tend_orphans(void);
void operations_finish(void);

#endif
