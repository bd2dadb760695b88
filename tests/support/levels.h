/* A reduction across machines, in the order that docs/reductions.md gives. */
#ifndef FERRY_TESTS_LEVELS_H
#define FERRY_TESTS_LEVELS_H

#include "support/call.h"

/* As reference_reduce, for the call's ranks, type and operator. */
void levels_reduce(const struct call *call, void *out, const void *const *inputs, size_t count,
                   const void *const *scales);

#endif
