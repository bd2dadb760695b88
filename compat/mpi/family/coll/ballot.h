/* How local ranks agree, without waiting, whether a collective is the MPI's or Ferry's.
 *
 * The first rank to make the call decides. If it has GPU memory it opens a ballot, which the others
 * find under the call's number. Once all have arrived there, each gets a turn in which to run it.
 * Turns are given under one lock, so ranks run their common collectives in the same order. */
#ifndef FERRY_MPI_COLL_BALLOT_H
#define FERRY_MPI_COLL_BALLOT_H

#include "core/commons.h"
#include "core/communicator.h"

/* Collective and blocking, the first time. It leaves the ledger NULL if there can be none. */
void ballots_prepare(struct communicator *communicator);

/* For the next collective of a communicator with a ledger. NULL, on all ranks, leaves it to the
 * MPI. Any other must be released. */
struct ballot *ballot_find(struct communicator *communicator, bool would_open);
void ballot_release(struct ballot *ballot);

/* Each rank arrives once for each run. */
void ballot_arrive(struct ballot *ballot, const struct communicator *communicator);

/* In its turn, waits for all `size` ranks, and gives the union of their objections. `rounds` counts
 * this rank's votes on the ballot. */
unsigned ballot_vote(struct ballot *ballot, int size, unsigned long *rounds, unsigned objections);

#endif
