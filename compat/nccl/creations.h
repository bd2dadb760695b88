/* The making of communicators, held as values so that a group's can be made side by side, and those
 * that do not block on a thread of their own. */
#ifndef FERRY_NCCL_CREATIONS_H
#define FERRY_NCCL_CREATIONS_H

#include "handles.h"

enum creation_kind {
    CREATION_JOIN,
    CREATION_GROW, /* a join, for which the parent's ranks first share the id */
    CREATION_SPLIT,
    CREATION_SHRINK
};

enum {
    ID_PASSED,
    ID_KEPT, /* by the parent, from ncclCommGetUniqueId */
    ID_SOURCES
};

/* It holds both handles. */
struct creation {
    enum creation_kind kind;
    ncclComm_t parent, child; /* either may be NULL */
    ncclComm_t *result;       /* where the program has `child` */
    bool blocks;
    const void *site;

    ferry_id ids[ID_SOURCES]; /* zeros where there is none */
    int rank, size;
    ferry_options options;
    char host[256];

    int color, key;
    int excluded[FERRY_MAX_JOB_RANKS], excluded_count;

    ferry_comm *revived; /* stands in for a parent that was revoked */
    ferry_comm *made;
};

/* Takes over `creations`, which came from malloc. Gives ncclInProgress if one does not block. */
ncclResult_t creations_run(struct creation *creations, size_t count);

/* For one that will never run: lets go of its handles, and takes `child` back from the program. */
void creation_withdraw(const struct creation *creation);

#endif
