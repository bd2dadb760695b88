/* What a call would take in each algorithm for ranks that run at the same time, in nanoseconds,
 * from the bytes on its busiest link and its round trips. Pure arithmetic on what all ranks know
 * alike, so they choose alike. */
#ifndef FERRY_COLL_ALGORITHMS_COSTS_H
#define FERRY_COLL_ALGORITHMS_COSTS_H

#include "coll/shape.h"
#include "link/arena.h"

/* Whether the call can be cut into slices, each of which one rank combines for all. */
bool costs_can_slice(const struct shape *shape, const struct arena *arena);
bool costs_favour_slices(const struct shape *shape, const struct arena *arena);

float cost_of_packets(const struct shape *shape, const struct arena *arena, bool is_sliced);
float cost_of_staged(const struct shape *shape, const struct arena *arena);
float cost_of_zero_copy(const struct shape *shape, const struct arena *arena);

/* Of the algorithms that wait with stream memory operations. */
float cost_of_direct(const struct shape *shape, const struct arena *arena);
float cost_of_copy_engines(const struct shape *shape, const struct arena *arena);

#endif
