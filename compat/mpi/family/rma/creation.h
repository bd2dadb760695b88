/* Making windows, and freeing those in device memory. */
#ifndef FERRY_MPI_RMA_CREATION_H
#define FERRY_MPI_RMA_CREATION_H

#include "core/layer.h"

/* Collective. For MPI_Win_free, in the place of layer_pass. */
int creation_pass_free(const struct call *call);

#endif
