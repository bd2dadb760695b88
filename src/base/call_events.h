/* The events of a put, a get or an atomic, whether the host or a kernel makes it. */
#ifndef FERRY_BASE_CALL_EVENTS_H
#define FERRY_BASE_CALL_EVENTS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/event.h"
#include "ferry_check.h"
#include "ferry_heap.h"

struct one_sided {
    uint64_t symmetric, local; /* the second may be 0 */
    uint64_t count, size;
    int64_t symmetric_stride, local_stride;
    int rank;
    unsigned promises; /* as in ferry_check.h */
    unsigned flags;    /* for the events of the symmetric side */
    void (*add)(void *sink, struct event event);
    void *sink;
};

static inline void call_add_side(const struct one_sided *call, struct event event, int64_t stride)
{
    event.kind = EVENT_ACCESS;
    event.bytes = call->size * (stride == 1 ? call->count : 1);
    for (uint64_t i = 0; event.address && i < (stride == 1 ? 1 : call->count); i++) {
        call->add(call->sink, event);
        event.address += (uint64_t)stride * call->size;
    }
}

static inline void call_add_local(const struct one_sided *call, bool writes)
{
    unsigned flags = EVENT_LOCAL | (call->flags & EVENT_SIGNALLED) | (writes ? EVENT_WRITES : 0) |
                     (call->promises & FERRY_CHECK_NONBLOCKING ? EVENT_PENDING : 0);
    call_add_side(call,
                  (struct event){.flags = (uint16_t)flags,
                                 .rank = (int8_t)(writes ? -1 : call->rank),
                                 .address = call->local},
                  call->local_stride);
}

static inline void call_add_move(const struct one_sided *call, bool gets)
{
    unsigned lasts = gets ? FERRY_CHECK_NONBLOCKING : FERRY_CHECK_UNFINISHED;
    unsigned flags = call->flags | (gets ? 0 : EVENT_WRITES | EVENT_FENCED) |
                     (call->promises & lasts ? EVENT_PENDING : 0);
    call_add_local(call, gets);
    call_add_side(call,
                  (struct event){.flags = (uint16_t)flags,
                                 .rank = (int8_t)call->rank,
                                 .address = call->symmetric},
                  call->symmetric_stride);
}

/* A fence does not order an atomic whose result is yet to come. */
static inline void call_add_atomic(const struct one_sided *call, ferry_atomic_op op, uint64_t value,
                                   bool fetches)
{
    bool lasts = call->promises & (fetches ? FERRY_CHECK_NONBLOCKING : FERRY_CHECK_UNFINISHED);
    unsigned flags = call->flags | EVENT_ATOMIC | (lasts ? EVENT_PENDING : 0) |
                     (lasts && fetches ? 0 : EVENT_FENCED) |
                     (op == FERRY_ATOMIC_FETCH ? 0 : EVENT_WRITES) |
                     (call->promises & FERRY_CHECK_ONLY_ORDERS ? EVENT_UNCHECKED : 0);
    call_add_local(call, true);
    call->add(call->sink,
              (struct event){.kind = op == FERRY_ATOMIC_FETCH ? EVENT_ACCESS : EVENT_SIGNAL,
                             .op = (uint8_t)op,
                             .flags = (uint16_t)flags,
                             .rank = (int8_t)call->rank,
                             .address = call->symmetric,
                             .bytes = call->size,
                             .value = value});
}

#endif
