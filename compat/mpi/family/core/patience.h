/* The pause in a loop that waits for another rank or thread, which may need this core. */
#ifndef FERRY_MPI_CORE_PATIENCE_H
#define FERRY_MPI_CORE_PATIENCE_H

#include <sched.h>

enum {
    SPINS_BEFORE_YIELDING = 100
};

/* `spins` starts at 0. */
static inline void pause_after(int *spins)
{
    if (*spins < SPINS_BEFORE_YIELDING)
        ++*spins;
    else
        sched_yield();
}

#endif
