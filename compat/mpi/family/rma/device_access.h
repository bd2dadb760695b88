/* Puts, gets, accumulates and atomics whose target is on a device. */
#ifndef FERRY_MPI_RMA_DEVICE_ACCESS_H
#define FERRY_MPI_RMA_DEVICE_ACCESS_H

#include "rma/device_window.h"

/* It does not raise the errors that it finds. */
int device_access(const struct device_window *window, struct target *target, struct call *call);

#endif
