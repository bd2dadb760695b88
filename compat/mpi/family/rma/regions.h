/* The memory of a device window: offering a rank's own, and finding another's. */
#ifndef FERRY_MPI_RMA_REGIONS_H
#define FERRY_MPI_RMA_REGIONS_H

#include "rma/device_window.h"

/* Describes this rank's memory, and lets the others reach it if it is on a device. */
int region_offer(struct device_window *window, void *base, MPI_Aint bytes, struct region *region);

/* Tries to map it, once this rank has a context for that. */
void region_map(const struct target *target, struct region *region);

/* Gives `theirs`, which has no address yet, the one in the target's process, and copies the region
 * that holds it. It refuses data that lies in none. It may drop the lock. */
int region_find(const struct device_window *window, struct target *target, MPI_Aint displacement,
                struct data *theirs, struct region *region);

/* Whether this rank has device memory in the window, and where. */
const void *regions_on_device(const struct device_window *window);

#endif
