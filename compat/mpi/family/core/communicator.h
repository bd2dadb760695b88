/* What the layer knows of a communicator. It is kept as an attribute, and goes with it. */
#ifndef FERRY_MPI_CORE_COMMUNICATOR_H
#define FERRY_MPI_CORE_COMMUNICATOR_H

#include "core/layer.h"

struct communicator {
    MPI_Comm handle;
    bool is_inter;
    bool is_local; /* an intra-communicator of local ranks */
    int rank, size;
    int peers;                    /* the size of the group that its ranks address */
    int peer_at[FERRY_MAX_RANKS]; /* for each local rank, or MPI_UNDEFINED */
    bool has_sought_ledger;
    struct ledger *ledger;     /* see coll/ballot.h */
    unsigned long collectives; /* that have gone by it */
    int topology;              /* as from MPI_Topo_test */
    int sources, targets;
    int *source_ranks, *target_ranks;
};

/* NULL if `handle` is no communicator. */
struct communicator *communicator_find(MPI_Comm handle);

/* For an MPI that has ended. */
void communicators_forget(void);

/* The local rank of a peer, or -1. */
int communicator_local_rank(const struct communicator *communicator, int peer);

#endif
