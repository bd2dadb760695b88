/* The Ferry communicators behind MPI's collectives. Making one takes milliseconds and memory, and
 * libraries duplicate communicators freely, so those with the same ranks share one. */
#ifndef FERRY_MPI_COLL_TEAM_H
#define FERRY_MPI_COLL_TEAM_H

#include "coll/ballot.h"

/* A rank's part in one ballot. */
struct voter {
    struct ballot *ballot;
    const struct communicator *communicator;
    unsigned long rounds;
};

/* Whether this rank may open a ballot, which could add a team. */
bool teams_have_room_for(const struct communicator *communicator);

/* Collective, in the ballot's turn, and with no MPI call. `*comm` is on the GPU if every rank
 * `fits` and has nothing else of Ferry's queued there, which a peer might not be able to match
 * until this call has ended. Otherwise it is on the host. It fails on all ranks if one passes an
 * `error`. team_leave must follow in any case. */
int team_enter(struct voter *voter, bool fits, int error, ferry_comm **comm);
void team_leave(void);

void teams_destroy(void);

#endif
