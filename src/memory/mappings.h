/* The program's own device buffers, seen from another process: the one cache of exports and
 * imports, for collectives, messages and loans, and the rule for when an import is closed.
 *
 * Ferry cannot see cudaFree, and a mapping keeps freed memory alive. So whenever an owner exports a
 * new buffer, and now and then in between, it looks for older ones that have gone, in all
 * communicators of its context, and tells the other ranks. The functions that open, export and
 * close need the context current. */
#ifndef FERRY_MEMORY_MAPPINGS_H
#define FERRY_MEMORY_MAPPINGS_H

#include "base/process.h"
#include "exec/queue.h"

enum {
    MAPPINGS_EXPORTS = 512 /* allocations of one rank that stay mapped */
};

/* A buffer as its owner describes it. Only `address` matters inside the owner's context. */
struct exported_buffer {
    cu_address address, start;
    uint64_t buffer_id, allocation_bytes;
    uint64_t slot;
    cu_ipc_handle handle;
};

/* A symmetric heap in GPU memory. Its buffers need no export. */
struct mapped_heap {
    uint64_t id;
    size_t part_bytes; /* 0 if there is none */
    cu_address parts[FERRY_MAX_RANKS];
};

/* One group of ranks' view of the cache. */
struct mappings;

/* Of the zeroed memory that they must share. */
size_t mappings_table_bytes(size_t ranks);

/* With `never_waits`, no importer is made to wait for its device. */
ferry_status mappings_create(void *table, int local_rank, struct gpu *gpu, bool never_waits,
                             struct mappings **mappings);
/* After mappings_close_all, if anything was exported or opened. */
void mappings_destroy(struct mappings *mappings);

/* Imports that a graph uses stay open while that queue has graphs. */
void mappings_follow_graphs(struct mappings *mappings, const struct queue *queue);
/* For the watchdog: these owners can no longer retire anything. */
void mappings_note_departed(struct mappings *mappings, rank_set departed);

/* The first does nothing while it has another heap. */
void mappings_add_heap(struct mappings *mappings, const struct mapped_heap *heap);
void mappings_remove_heap(struct mappings *mappings, uint64_t id);

enum export_outcome {
    EXPORT_MADE,
    EXPORT_REFUSED, /* by the driver */
    EXPORT_PUT_OFF  /* mapping it now would make an importer wait */
};

enum export_outcome mappings_export(struct mappings *mappings, const struct pointer *pointer,
                                    struct exported_buffer *exported);

/* The same for an owner whose importers may wait. False if the driver refuses. */
bool mappings_export_now(struct mappings *mappings, const struct pointer *pointer,
                         struct exported_buffer *exported);

bool mappings_is_in_heap(const struct mappings *mappings, cu_address address);

/* Then importers close it only once it has been freed. False if too many are kept already. */
bool mappings_keep(struct mappings *mappings, const struct exported_buffer *exported);

/* For a buffer that may have been freed since it was exported. It never waits for the device. */
bool mappings_try_open(struct mappings *mappings, int owner, struct process process,
                       const struct exported_buffer *exported, cu_address *address);

/* May wait for the device, if freed memory is still mapped where the buffer now lies. */
ferry_status mappings_open(struct mappings *mappings, int owner, struct process process,
                           const struct exported_buffer *exported, bool in_graph,
                           cu_address *address);

/* Whether any communicator of the context maps memory that mappings_let_go might close. */
bool mappings_hold_retired(struct mappings *mappings);

/* Before a call on `stream`, or with NULL on the thread. False while it is worth waiting for queued
 * calls to end, so that more can be closed. */
bool mappings_let_go(struct mappings *mappings, const struct call_stream *stream);

/* For a thread that is in no call. The first tells importers what the program has freed in this
 * context. The second is true if this context maps what others have freed. */
void mappings_retire_freed(struct gpu *gpu);
bool mappings_hold_freed(const struct gpu *gpu);

/* In a forked child. */
void mappings_forget_parent(void);

/* Closing waits for the whole device, so call these only while no wait for a peer is queued. */
void mappings_close_freed(const struct gpu *gpu);
void mappings_close_all(struct mappings *mappings);

#endif
