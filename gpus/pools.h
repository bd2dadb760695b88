/* Stream-ordered allocation. A device that is not first on its GPU gets a default pool of its own.
 */
#ifndef FERRY_GPUS_POOLS_H
#define FERRY_GPUS_POOLS_H

#include "call.h"

/* What `detail` may hold. */
enum {
    POOL_DEFAULT = 1,       /* not the current one */
    POOL_AT_LOCATION = 2,   /* the form of CUDA 13, with a location and a type */
    POOL_THREADS_STREAM = 4 /* stream 0 is the thread's own */
};

handler get_pool, set_pool, create_pool, destroy_pool, set_pool_access, get_pool_access,
    allocate_in_order, allocate_from_pool, import_pool_pointer;

#endif
