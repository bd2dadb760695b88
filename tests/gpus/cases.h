/* What a program sees under --gpus. run.sh starts each case with the options that it needs. */
#ifndef FERRY_TESTS_GPUS_CASES_H
#define FERRY_TESTS_GPUS_CASES_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "runtime.h"

#define SAME(got, wanted)                                                                          \
    check_same(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
#define OK(call) SAME(call, 0)
#define TRUE(condition) SAME(!!(condition), 1)

static inline void check_same(const char *file, int line, const char *what, long long got,
                              long long wanted)
{
    if (got == wanted)
        return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, got, wanted);
    exit(1);
}

extern int count;
extern bool has_peer_access;
extern uint64_t random_state;

/* By both APIs, which must agree. */
int device_of(cu_address address);
int current_device(void);

void case_identities(void), case_nvml(void), case_threads(void), case_contexts(void),
    case_lookups(void), case_streams(void), case_peers(void), case_list(void);
void case_pools(void), case_mappings(void), case_sharing(void), case_reset(void),
    case_random_allocations(void);

#endif
