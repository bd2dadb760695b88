/* What the layer knows of a communicator. It is kept as an attribute, and goes with it. */
#ifndef FERRY_MPI_COMMUNICATORS_H
#define FERRY_MPI_COMMUNICATORS_H

#include "layer.h"

struct communicator {
    MPI_Comm handle;
    bool is_inter;
    bool is_local; /* an intra-communicator within `machine` */
    int rank, size;
    int peers;                    /* the size of the group that its ranks address */
    int peer_at[FERRY_MAX_RANKS]; /* for each rank of `machine`, or MPI_UNDEFINED */
    struct team *team;            /* set on all ranks by the same collective */
    struct lane *lane;
    int topology; /* as from MPI_Topo_test */
    int sources, targets;
    int *source_ranks, *target_ranks;
};

/* NULL if `handle` is no communicator. */
struct communicator *communicator_find(MPI_Comm handle);

/* For an MPI that has ended. */
void communicators_forget(void);

/* The rank in `machine` of a peer, or -1. */
int communicator_locate(const struct communicator *communicator, int peer);

#endif
