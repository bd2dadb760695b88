/* The shared memory of loans. It costs nothing until touched. */
#ifndef FERRY_P2P_LOAN_TABLE_H
#define FERRY_P2P_LOAN_TABLE_H

#include <stdalign.h>

#include "base/flag.h"
#include "ferry_buffers.h"
#include "memory/mappings.h"

enum {
    LOAN_SLOTS = 1024,
    LOAN_HOST_BYTES = 16 << 20
};

/* A slot's state is its loan's serial times LOAN_PHASES, plus one of these. Whoever replaces
 * LOAN_OPEN may use the export: the lender to change it, the peer to copy from it. */
enum loan_phase {
    LOAN_ENDED,
    LOAN_OPEN,
    LOAN_MOVING,
    LOAN_TAKING,
    LOAN_PHASES
};

struct loan_slot {
    alignas(FLAG_SPACING) uint64_t state;
    uint64_t peer;
    struct exported_buffer exported;
    uint64_t host_from, host_end; /* its room in the desk's `host`, or zeros unless it is short */
    uint64_t is_on_host;
};

/* Sets have a bit for each rank. */
struct loan_desk {
    /* Written by its rank, `is_bound` last. */
    alignas(FLAG_SPACING) uint64_t is_bound;
    cu_uuid gpu;
    struct exported_buffer sample; /* bytes that all equal the rank plus one */
    uint64_t reads, refuses;       /* peers whose sample it has read, and could not */

    /* Written by the others. */
    alignas(FLAG_SPACING) uint64_t invitations; /* the set that wants its sample read */
    uint64_t news;                              /* raised after that, and after a rank binds */
    uint64_t incoming;                          /* loans that it has yet to take */

    struct loan_slot slots[LOAN_SLOTS];
    alignas(FLAG_SPACING) char commons[FERRY_COMMONS_BYTES];
    char host[LOAN_HOST_BYTES];
};

/* The desks, and then the table of their mappings. */
static inline size_t loan_table_bytes(size_t ranks)
{
    return ranks * sizeof(struct loan_desk) + mappings_table_bytes(ranks);
}

#endif
