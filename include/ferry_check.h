/* For a library on top of Ferry, to tell `ferry check` what its calls promise. Ferry's own calls
 * are watched without this. All of these do nothing unless the program is being checked. */
#ifndef FERRY_CHECK_H
#define FERRY_CHECK_H

#include <stdint.h>

#include "ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

FERRY_API extern int ferry_is_checked;

enum {
    FERRY_CHECK_UNFINISHED = 1,  /* a put, or an atomic with no result, finishes only at a quiet */
    FERRY_CHECK_NONBLOCKING = 2, /* so does a get, and the use of the local buffer */
    FERRY_CHECK_ONLY_ORDERS = 4  /* a lock's word, a barrier that is only a sync, or an allocation
                                    that the program never touches */
};

/* Describes this thread's next put, get, atomic, allocation, team barrier or ferry_check_access.
 * `name` must last. With a NULL `site` the stack is walked. A context is any number; 0 is the
 * default one. */
FERRY_API void ferry_check_describe(const char *name, const void *site, uint64_t context,
                                    unsigned promises);

/* The call uses a buffer of the program's by means that Ferry does not see. */
FERRY_API void ferry_check_access(const void *buffer, size_t bytes, int writes);

#define FERRY_CHECK_ALL_CONTEXTS UINT64_MAX

FERRY_API void ferry_check_fence(uint64_t context);
FERRY_API void ferry_check_quiet(uint64_t context);

/* Before and after a barrier by other means. `group` is the same on all its ranks. */
FERRY_API void ferry_check_arrive(uint64_t group, int rank, int size);
FERRY_API void ferry_check_leave(uint64_t group, int rank, int size);

#ifdef __cplusplus
}
#endif

#endif
