/* What the two halves of mappings.h share: exports.c for an owner, and imports.c for its peers. */
#ifndef FERRY_MEMORY_MAPPINGS_STATE_H
#define FERRY_MEMORY_MAPPINGS_STATE_H

#include "base/sizes.h"
#include "memory/mappings.h"

/* Small allocations share blocks of this size, and a mapping keeps its whole block. */
#define DRIVER_BLOCK (2 * MIB)

/* Of a buffer whose `start` is that of its owner's part of a heap, and `buffer_id` the heap's. */
#define SLOT_OF_HEAP UINT64_MAX

/* In shared memory: a slot for each exported allocation. */
struct export_slot {
    uint64_t buffer_id; /* the owner sets it, and zeroes it to retire the allocation */
    uint64_t mappings;  /* each importer counts itself in and out */
    uint64_t freed_id;  /* the latest allocation that was retired because it is gone */
};

struct export_table {
    uint64_t retirements; /* raised after each, so that importers need not look otherwise */
    struct export_slot slots[][MAPPINGS_EXPORTS];
};

struct mappings {
    int local_rank;
    struct gpu *gpu;
    bool never_waits;          /* its importers must not be made to wait for their device */
    const struct queue *queue; /* or NULL */
    struct mapped_heap heap;
    struct export_table *table;
    rank_set departed; /* by the watchdog: owners that can no longer retire anything */
    uint64_t retirements_seen;
    unsigned calls_until_survey; /* of the context's other communicators */

    struct export_entry *exports; /* by slot */
    size_t export_count, next_victim;
    struct mappings *next_exporter;

    struct import *imports;
    size_t import_count, retired_count;
    struct mappings *next;
    size_t retired_tolerated; /* freed memory that a call has waited in vain to let go of */
    int64_t patience_ends;    /* of such a wait, or 0 */
};

static inline bool overlap(cu_address a, uint64_t a_bytes, cu_address b, uint64_t b_bytes)
{
    return a < b + b_bytes && b < a + a_bytes;
}

/* These two leave the mappings with nothing to free. */
void mappings_stop_exporting(struct mappings *mappings);
void mappings_close_imports(struct mappings *mappings);

#endif
