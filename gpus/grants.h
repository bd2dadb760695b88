/* Access to a pool or a mapping. A real GPU is granted the most that any of its devices has. */
#ifndef FERRY_GPUS_GRANTS_H
#define FERRY_GPUS_GRANTS_H

#include "ledger.h"

/* Makes `call`, which has a list of accesses at `at` and then its length, for the memory of
 * `record`, and updates the grants there. A pool's own GPU always has access. */
int grants_set(struct call *call, int at, enum book book, const struct record *record);

/* Makes `call`, which has a location at `at`, and gives that device's access. `record` has no
 * device if the memory is unknown. */
int grants_get(struct call *call, int at, const struct record *record, int *flags);

#endif
