/* The collectives that run as Ferry's own, and so stay on the GPU. */
#ifndef FERRY_MPI_COLL_DIRECT_H
#define FERRY_MPI_COLL_DIRECT_H

#include "core/communicator.h"
#include "core/operand.h"

/* Collective, whatever memory the operands are in. It runs, starts or prepares the call, as its
 * form asks. If it gives false, it does so on every rank, and the call is left to the MPI. */
bool direct_take(const struct call *call, struct communicator *communicator,
                 const struct operand operands[SIDES], int *error);

#endif
