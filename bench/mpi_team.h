/* The ranks of an MPI job, as the team of a benchmark. */
#ifndef FERRY_BENCH_MPI_TEAM_H
#define FERRY_BENCH_MPI_TEAM_H

#include <mpi.h>

#include "team.h"

static inline void join_team(void)
{
    int rank = 0;
    int size = 0;
    char address[TEAM_ADDRESS_BYTES] = "";
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        team_create(address);
    MPI_Bcast(address, sizeof address, MPI_CHAR, 0, MPI_COMM_WORLD);
    team_join(address, rank, size);
}

#endif
