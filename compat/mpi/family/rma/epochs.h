/* The epochs of a device window. The MPI may put off a lock or a start until it moves data, and it
 * moves none to a device. So these wait for the target by themselves, on the board. */
#ifndef FERRY_MPI_RMA_EPOCHS_H
#define FERRY_MPI_RMA_EPOCHS_H

#include "rma/device_window.h"

/* These two take the lock. The first is for a call that locks, before the MPI gets it. */
void epochs_spare_lock(const struct call *call);
/* After the MPI has accepted a synchronising call on any window. It raises its errors. */
int epochs_follow(const struct call *call);

/* Waits until this rank may reach the target, or refuses. */
int epochs_enter(const struct device_window *window, struct target *target);

#endif
