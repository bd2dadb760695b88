/* The teams that follow from where the PEs are. A team is a progression, so if the PEs of any
 * machine are not one, each PE is alone in it. */
#ifndef FERRY_SHMEM_NEIGHBOURS_H
#define FERRY_SHMEM_NEIGHBOURS_H

#include <ferry.h>

#include "progression.h"

/* The PEs on the caller's machine; or with `across`, those that have its place on theirs. */
static inline struct progression find_neighbours(const ferry_comm *world, bool across)
{
    struct progression teams[FERRY_MAX_JOB_RANKS] = {{0}};
    int seen[FERRY_MAX_JOB_RANKS] = {0};
    int own = ferry_comm_rank(world);
    int own_team = 0;
    for (int pe = 0; pe < ferry_comm_size(world); pe++) {
        int machine = ferry_comm_machine(world, pe);
        int number = across ? seen[machine]++ : machine;
        struct progression *team = &teams[number];
        if (team->size < 2)
            *team = team->size ? (struct progression){team->start, pe - team->start, 1}
                               : (struct progression){pe, 1, 0};
        if (progression_at(*team, team->size++) != pe)
            return (struct progression){own, 1, 1};
        own_team = pe == own ? number : own_team;
    }
    return teams[own_team];
}

#endif
