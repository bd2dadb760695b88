/* Which bytes the kernels of kernels/collective_args.h move between which ranks. */
#ifndef FERRY_COLL_ALGORITHMS_PARTS_H
#define FERRY_COLL_ALGORITHMS_PARTS_H

#include "coll/plan.h"
#include "kernels/collective_args.h"

/* Adds to `args`, which has only its meeting and its slots so far. Gives the bytes of the largest
 * part: on all ranks the same, unless the call is uneven. */
size_t parts_describe(const struct plan *plan, bool is_sliced, struct collective_args *args);

#endif
