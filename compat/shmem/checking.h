/* What a call of either SHMEM front end promises, for `ferry check`. */
#ifndef FERRY_SHMEM_CHECKING_H
#define FERRY_SHMEM_CHECKING_H

#include <ferry_check.h>

static inline void checking_describe(const char *name, const void *site, uint64_t context,
                                     unsigned promises)
{
    if (ferry_is_checked)
        ferry_check_describe(name, site, context, FERRY_CHECK_UNFINISHED | promises);
}

#endif
