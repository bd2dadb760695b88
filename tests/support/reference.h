/* The reductions of docs/reductions.md, one element at a time, sharing no code with the library.
 * Buffers may have any alignment. Call these in the default floating-point mode. */
#ifndef FERRY_TESTS_REFERENCE_H
#define FERRY_TESTS_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ferry.h"

/* Any operator past FERRY_LXOR is taken for a scaled sum. */
bool reference_is_defined(ferry_type type, int op);

/* Mostly ordinary values, with some NaNs, infinities, zeros, denormals and extremes. */
void reference_fill(void *buffer, size_t count, ferry_type type, uint64_t seed);

/* With `scales`, one pointer a rank, this is a scaled sum whatever `op` is. `out` may be one of the
 * inputs. */
void reference_reduce(void *out, const void *const *inputs, int ranks, size_t count,
                      ferry_type type, int op, const void *const *scales);
/* The same for some of `all_ranks`, by which an average is divided. */
void reference_reduce_part(void *out, const void *const *inputs, int ranks, size_t count,
                           ferry_type type, int op, const void *const *scales, int all_ranks);

#endif
