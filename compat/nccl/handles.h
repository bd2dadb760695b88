/* What an ncclComm_t points to. ncclCommAbort frees a communicator that other threads may be using,
 * so each user holds the handle, and the last to let go destroys it. */
#ifndef FERRY_NCCL_HANDLES_H
#define FERRY_NCCL_HANDLES_H

#include <stdatomic.h>

#include "front.h"

struct ncclComm {
    atomic_int holds;         /* the program's, until it closes the handle, and one for each user */
    atomic_int creations;     /* under way, of this communicator or from it */
    atomic_bool is_closed;    /* destroyed or aborted */
    atomic_bool is_deferring; /* a thread is starting its latest group */
    atomic_bool is_aborted, is_finalized, is_revoked, is_suspended;
    atomic_bool has_reported;    /* the program knows of its failure */
    atomic_bool is_replaced;     /* by a shrink that followed such a failure */
    _Atomic long long called_at; /* in milliseconds */
    bool is_blocking;
    ferry_id next_id;           /* for ncclCommGrow, or zeros */
    _Atomic(ferry_comm *) comm; /* NULL until it is made */
    /* Of the latest creation, of it or from it, if that did not block. */
    _Atomic(ncclResult_t) failure;
    char *complaint;
};

/* A new handle, held for the program. */
ncclResult_t handle_open(bool is_blocking, ncclComm_t *handle);

/* Each succeeds only for a handle that is open, and then needs handle_release. The last also wants
 * the communicator to be made, and no other thread to be at work on it. */
bool handle_try_hold(ncclComm_t handle);
ncclResult_t handle_hold(ncclComm_t handle, const char *function);
ncclResult_t handle_hold_ready(ncclComm_t handle, const char *function);
bool handle_is_ready(ncclComm_t handle); /* one that is held */

/* Gives a failure only if it destroyed the communicator, and the program has not heard of it. */
ncclResult_t handle_release(ncclComm_t handle);

/* The rest need the handle held. */

/* Lets go of the program's hold. */
void handle_close(ncclComm_t handle);

void handle_note_call(ncclComm_t handle);
/* Whether the latest call is unfinished, and so new that its peers may only be a little late. */
bool handle_has_fresh_call(ncclComm_t handle);

/* Ends this rank's unfinished calls. With none it does nothing, so other ranks finish theirs. */
void handle_interrupt(ncclComm_t handle);

/* Keeps the result of a creation, with the thread's latest message. Comes before `creations` falls.
 */
void handle_note_outcome(ncclComm_t handle, ncclResult_t result);

/* What ncclCommGetAsyncError gives. */
ncclResult_t handle_state(ncclComm_t handle);

#endif
