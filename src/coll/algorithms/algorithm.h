/* What an algorithm is, and what it sees of a call. Each file in this folder defines one, and has a
 * row in base/algorithms.h.
 *
 * Ranks whose calls match must come to algorithms that raise and await the same flags. */
#ifndef FERRY_COLL_ALGORITHMS_ALGORITHM_H
#define FERRY_COLL_ALGORITHMS_ALGORITHM_H

#include "base/algorithms.h"
#include "coll/bounce.h"
#include "coll/plan.h"
#include "coll/request.h"

/* One rank's part in a collective. */
struct collective {
    const struct request *request;
    uint64_t number;
    /* Not all ranks are known to have passed host memory. Until the call is matched, this says only
     * that this rank has not. */
    bool involves_gpu;
    bool some_are_queued;           /* the same: at first, this says only that this rank's is */
    const struct algorithm *forced; /* by FERRY_ALGORITHM, or NULL */
    rank_set unposted;              /* the ranks that had not called when this one looked */
    struct plan plan;
    struct collective_launch launch; /* of an algorithm in one kernel */

    /* For the algorithm alone. */
    int64_t linger_ends; /* starts as 0 */
    struct place sends[FERRY_MAX_RANKS], recvs[FERRY_MAX_RANKS];

    /* For coll/collective.c alone. */
    int row, stage;
    const struct algorithm *algorithm; /* of that row */
    rank_set together;                 /* the other ranks that this thread takes through the call */
    bool in_group, has_begun;
    ferry_status status;
    uint64_t phase;
    struct bounce bounce;
};

struct algorithm {
    bool (*suits)(const struct collective *call); /* it can run the call */
    /* It is also faster than the later rows. NULL if it always is. */
    bool (*prefers)(const struct collective *call);

    /* Both may be NULL. The first gives ranks that should post before this one; the second adds to
     * the record that the others will read, and gives its `memory`. The call may yet go to another
     * algorithm, if this rank has passed host memory and another has not. */
    rank_set (*yields_to)(struct collective *call);
    enum memory (*post)(struct collective *call, struct record *record);

    /* One of these is set. The first does all the work at once, when every rank has posted. The
     * second completes `call->plan`, whose steps are then queued or run. */
    void (*run)(const struct collective *call);
    ferry_status (*start)(struct collective *call);
    /* The mailbox that would take the call in one round. NULL for those that use outboxes. */
    size_t (*room)(const struct collective *call);
    bool maps_buffers;  /* on other GPUs */
    bool is_one_kernel; /* then `start` also fills `call->launch`, and the call is always queued */
};

#define DECLARE_ALGORITHM(file, name, path) extern const struct algorithm file##_algorithm;
ALGORITHMS(DECLARE_ALGORITHM)

static inline const struct mailbox *collective_mailbox(const struct collective *call)
{
    const struct links *links = &call->request->comm->links;
    return call->involves_gpu ? &links->gpu_box : &links->cpu_box;
}

#endif
