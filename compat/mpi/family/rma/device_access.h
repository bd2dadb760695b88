/* Puts, gets, accumulates and atomics whose target is on a device. */
#ifndef FERRY_MPI_RMA_DEVICE_ACCESS_H
#define FERRY_MPI_RMA_DEVICE_ACCESS_H

#include "rma/device_window.h"

/* False if the call is for host memory, and so left to the MPI. It does not raise its errors. */
bool device_access(const struct device_window *window, struct target *target, struct call *call,
                   int *error);

#endif
