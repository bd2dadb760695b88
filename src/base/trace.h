/* A timeline of the program's calls: in the file that FERRY_TRACE names, and as NVTX ranges under
 * a profiler. For a call on a stream it shows the time that the call takes to queue. */
#ifndef FERRY_BASE_TRACE_H
#define FERRY_BASE_TRACE_H

#include <stdbool.h>
#include <stdint.h>

#include "ferry.h"

/* Fields that are 0 or NULL are left out. The texts are Ferry's own, and need no escaping. */
struct traced_call {
    const char *name;
    uint64_t communicator; /* then `rank` counts too */
    int rank;
    uint64_t count;
    const char *type;
    const char *role; /* of `other`, such as "root" */
    int other;
};

extern _Atomic bool trace_is_on;

/* Before each communicator is made. The first names the process after its rank. */
ferry_status trace_open(int rank);
void trace_flush(void);

bool trace_begin(const struct traced_call *call);
void trace_end(void);

static inline void trace_end_if(const bool *has_begun)
{
    if (*has_begun)
        trace_end();
}

/* Traces the rest of the enclosing block. The arguments are evaluated only if tracing is on. */
#define TRACED(...)                                                                                \
    __attribute__((cleanup(trace_end_if), unused)) const bool is_traced =                          \
        trace_is_on && trace_begin(&(struct traced_call){.name = __VA_ARGS__})

#endif
