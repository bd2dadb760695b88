/* What the local ranks tell each other without the MPI: a piece of shared memory for each. */
#ifndef FERRY_MPI_CORE_COMMONS_H
#define FERRY_MPI_CORE_COMMONS_H

#include <stdalign.h>
#include <stdatomic.h>

#include "core/machine.h"

enum {
    CACHE_LINE = 64,
    MOST_LEDGERS = 2048, /* communicators in which one rank is rank 0 */
    MOST_BALLOTS = 512,  /* collectives that one rank has opened and that are still in use */
    MOST_LOANS = 1024    /* as in ferry_lend */
};

/* How far the collectives of one communicator have been decided. See coll/ballot.h. */
struct ledger {
    alignas(CACHE_LINE) atomic_ulong decided;
    atomic_int holders;
    atomic_int listed; /* ballots that some rank has yet to find */
    int first, last;   /* of those, by id; or 0 */
};

struct ballot {
    alignas(CACHE_LINE) atomic_int holders;
    int next, finders;
    unsigned long number;
    atomic_bool is_declined;
    unsigned long arrivals;
    atomic_ulong votes;
    atomic_uint objections[3];           /* by round of voting */
    atomic_ulong turns[FERRY_MAX_RANKS]; /* by local rank */
};

struct commons {
    alignas(CACHE_LINE) atomic_bool is_locked; /* the first rank's guards all lists and turns */
    alignas(CACHE_LINE) atomic_ulong turns; /* collectives that this rank has been given to run */
    ferry_id id;                            /* of the team that it is making */

    /* See p2p/rendezvous.h. */
    alignas(CACHE_LINE) atomic_bool is_probing;
    atomic_ulong probed[MOST_LOANS]; /* by slot of this rank's loans: the serial */

    struct ledger ledgers[MOST_LEDGERS];
    struct ballot ballots[MOST_BALLOTS];
};

_Static_assert(sizeof(struct commons) <= FERRY_COMMONS_BYTES, "it must fit");

static inline struct commons *commons_of(int local_rank)
{
    return ferry_lender_commons(machine.lender, local_rank);
}

#endif
