/* The calling thread's group. Ferry collects its communication; the handles that this needs, and
 * the communicators to be made, are kept here. */
#ifndef FERRY_NCCL_GROUP_H
#define FERRY_NCCL_GROUP_H

#include "creations.h"

bool group_is_open(void);
bool group_holds(ncclComm_t handle);

/* Passes `result` on. If it is a failure, an open group will start none of its calls. */
ncclResult_t group_note(ncclResult_t result);

/* Takes over one hold of `handle`, until the open group ends. */
ncclResult_t group_keep(ncclComm_t handle);

/* Takes over the creation's holds. Outside a group it runs at once. */
ncclResult_t group_create(const struct creation *creation);

#endif
