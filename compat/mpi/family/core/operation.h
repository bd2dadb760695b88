/* Operations in flight that the layer has a part in: their life cycle, and the progress loop.
 *
 * No operation needs its rank to stay in the layer for a peer's to complete. So the program may sit
 * in calls that the layer does not wrap, and operations may be awaited in any order. */
#ifndef FERRY_MPI_CORE_OPERATION_H
#define FERRY_MPI_CORE_OPERATION_H

#include <sys/queue.h>

#include "core/request.h"

struct operation_kind {
    size_t bytes; /* of a struct that begins with the operation */
    int (*start)(struct operation *operation);
    /* These three may be NULL. The first is work that may block, for a thread that waits for it. */
    void (*help)(struct operation *operation);
    /* Called once `inner` has completed, until it gives true. */
    bool (*finish)(struct operation *operation);
    void (*release)(struct operation *operation);
    int (*cancel)(struct operation *operation); /* NULL: cancel `inner` */
    bool takes_loans;
    bool shows_inner;      /* if persistent: see request.h */
    bool only_shows_inner; /* and never starts it */
    bool needs_tests;      /* the MPI advances `inner` only when it is asked about it */
    bool is_on_stream;     /* only the enqueue calls can complete it */
};

struct operation {
    const struct operation_kind *kind;
    MPI_Comm comm;
    MPI_Request inner; /* the MPI's own request, if `start` makes one */
    bool is_persistent, is_active, is_inner_active, is_done;
    int error;
    MPI_Status status;
    struct request *request;          /* NULL unless the program has one */
    void (*free_comm)(MPI_Comm comm); /* see operations_defer_free */
    LIST_ENTRY(operation) link;
    LIST_ENTRY(operation) abandoned_link;
};

/* Zeroed, or NULL. */
void *operation_create(const struct operation_kind *kind, const struct call *call);
void operation_destroy(struct operation *operation);
/* Destroys it once it is done. */
void operation_abandon(struct operation *operation);

/* Makes the call in the MPI, with `inner` for its request. */
int operation_pass(struct operation *operation, const struct call *call);

int operation_start(struct operation *operation);
/* Whether `inner` has completed. */
bool operation_test_inner(struct operation *operation);
/* Whether it is done. */
bool operation_advance(struct operation *operation);
/* The same for all that are not NULL, with one call to the MPI. */
void operations_advance(struct operation *const *operations, int count);
void operation_wait(struct operation *operation);
int operation_cancel(struct operation *operation);

/* Starts it, waits for it, or gives the program a request for it, as the call's form asks. It takes
 * the operation over, which may be NULL for want of memory. */
int operation_submit(struct operation *operation, const struct call *call);

/* Ends a done operation for the program. Gives its error, and frees a request that is not
 * persistent. */
int operation_complete(struct operation *operation, MPI_Request *request, MPI_Status *status);

/* Whether all that are active on `comm` are done. */
bool operations_advance_on(MPI_Comm comm);
/* False if no operation is on `comm`. Otherwise `free_comm` runs when the last is destroyed. */
bool operations_defer_free(MPI_Comm comm, void (*free_comm)(MPI_Comm));

/* One round of work for other operations than the awaited ones, which spares peers a wait or a
 * copy. */
void operations_progress(void);
/* Destroys the abandoned operations that are done. */
void operations_reap_abandoned(void);
void operations_finalize(void);

#endif
