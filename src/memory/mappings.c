#include "memory/mappings.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/flag.h"
#include "base/sizes.h"

/* Small allocations share blocks of this size, and a mapping keeps its whole block. */
#define DRIVER_BLOCK (2 * MIB)

/* With this much more of other ranks' freed memory mapped, a call waits for a chance to let go of
 * it, but only so long. */
#define MOST_RETIRED (64 * MIB)
#define RETIRED_PATIENCE (250 * MILLISECOND)
/* Of a buffer whose `start` is that of its owner's part of a heap, and `buffer_id` the heap's. */
#define SLOT_OF_HEAP UINT64_MAX

enum {
    MOST_KEPT = MAPPINGS_EXPORTS / 2,
    /* Calls for which an obstructed buffer is staged instead. An importer whose device is never
     * idle in that time then has to wait once. */
    PATIENCE = 64,
    /* An owner that shares no busy communicator with this rank cannot prompt it to look. */
    CALLS_A_SURVEY = 64
};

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

struct export_entry {
    struct exported_buffer exported;
    int patience;
    bool is_kept;
};

struct import {
    int owner;
    struct process process; /* the owner's */
    uint64_t buffer_id, bytes;
    cu_address owner_start, start;
    cu_context context;
    struct export_slot *slot;
    bool retired, in_graph;
};

/* Guards the imports of all communicators, and this list of those that have any. */
static pthread_mutex_t imports_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mappings *holders;

size_t mappings_table_bytes(size_t ranks)
{
    return sizeof(struct export_table) + ranks * MAPPINGS_EXPORTS * sizeof(struct export_slot);
}

ferry_status mappings_create(void *table, int local_rank, struct gpu *gpu, bool never_waits,
                             struct mappings **mappings)
{
    if (!(*mappings = malloc(sizeof **mappings)))
        return error_system("allocate memory");
    **mappings = (struct mappings){
        .local_rank = local_rank, .gpu = gpu, .never_waits = never_waits, .table = table};
    return FERRY_OK;
}

void mappings_destroy(struct mappings *mappings)
{
    free(mappings);
}

void mappings_follow_graphs(struct mappings *mappings, const struct queue *queue)
{
    mappings->queue = queue;
}

void mappings_note_departed(struct mappings *mappings, rank_set departed)
{
    flag_store(&mappings->departed, departed);
}

void mappings_add_heap(struct mappings *mappings, const struct mapped_heap *heap)
{
    if (!mappings->heap.part_bytes)
        mappings->heap = *heap;
}

void mappings_remove_heap(struct mappings *mappings, uint64_t id)
{
    if (mappings->heap.id == id)
        mappings->heap = (struct mapped_heap){0};
}

static bool overlap(cu_address a, uint64_t a_bytes, cu_address b, uint64_t b_bytes)
{
    return a < b + b_bytes && b < a + a_bytes;
}

static struct export_slot *slot_of(const struct mappings *mappings, size_t index)
{
    return &mappings->table->slots[mappings->local_rank][index];
}

static void retire(struct mappings *mappings, size_t index)
{
    flag_store(&slot_of(mappings, index)->buffer_id, 0);
    flag_add(&mappings->table->retirements, 1);
}

/* True if it found an allocation that has been freed. */
static bool retire_freed(struct mappings *mappings)
{
    bool found = false;
    for (size_t index = 0; index < mappings->export_count; index++) {
        struct export_slot *slot = slot_of(mappings, index);
        if (!slot->buffer_id)
            continue;
        struct pointer now = {.kind = POINTER_PAGEABLE};
        if (pointer_inspect((const void *)mappings->exports[index].exported.start, &now) != CU_OK)
            continue;
        if (now.kind != POINTER_DEVICE || now.buffer_id != slot->buffer_id) {
            flag_store(&slot->freed_id, slot->buffer_id);
            retire(mappings, index);
            found = true;
        }
    }
    return found;
}

void mappings_retire_freed(struct gpu *gpu)
{
    pthread_mutex_lock(&gpu->exports_lock);
    for (struct mappings *each = gpu->exporters; each; each = each->next_exporter)
        retire_freed(each);
    pthread_mutex_unlock(&gpu->exports_lock);
}

/* Retires what has been freed. Gives a slot that is no longer used, or else export_count. */
static size_t sweep_exports(struct mappings *mappings)
{
    /* The other communicators may be idle, so importers hear of theirs through this one. */
    for (struct mappings *each = mappings->gpu->exporters; each; each = each->next_exporter)
        if (retire_freed(each) && each != mappings)
            flag_add(&mappings->table->retirements, 1);
    for (size_t index = mappings->export_count; index--;)
        if (!slot_of(mappings, index)->buffer_id && !flag_load(&slot_of(mappings, index)->mappings))
            return index;
    return mappings->export_count;
}

static bool is_kept(const struct mappings *mappings, size_t index)
{
    return mappings->exports[index].is_kept && flag_load(&slot_of(mappings, index)->buffer_id);
}

bool mappings_keep(struct mappings *mappings, const struct exported_buffer *exported)
{
    if (exported->slot == SLOT_OF_HEAP)
        return true;
    size_t kept = 0;
    for (size_t index = 0; index < mappings->export_count; index++)
        kept += is_kept(mappings, index);
    return mappings->exports[exported->slot].is_kept |= kept < MOST_KEPT;
}

/* Needs the context's exports_lock. */
static struct export_entry *add_export(struct mappings *mappings, const struct pointer *pointer)
{
    size_t index = sweep_exports(mappings);
    struct export_entry entry = {.exported = {.start = pointer->start,
                                              .buffer_id = pointer->buffer_id,
                                              .allocation_bytes = pointer->bytes},
                                 .patience = PATIENCE};
    if (cu.ipc_export(&entry.exported.handle, pointer->start) != CU_OK)
        return NULL;
    if (index == MAPPINGS_EXPORTS) {
        do
            index = mappings->next_victim++ % MAPPINGS_EXPORTS;
        while (is_kept(mappings, index));
        retire(mappings, index);
    } else if (index == mappings->export_count) {
        struct export_entry *grown = realloc(mappings->exports, (index + 1) * sizeof entry);
        if (!grown)
            return NULL;
        if (!mappings->exports) {
            mappings->next_exporter = mappings->gpu->exporters;
            mappings->gpu->exporters = mappings;
        }
        mappings->exports = grown;
        mappings->export_count++;
    }
    entry.exported.slot = index;
    mappings->exports[index] = entry;
    flag_store(&slot_of(mappings, index)->buffer_id, pointer->buffer_id);
    return &mappings->exports[index];
}

/* The driver cuts small allocations from one block. It refuses to map one while a freed one that
 * lay across it, other than exactly, is still mapped; and unmapping that waits for the device. */
static bool has_obstacle(const struct mappings *mappings, const struct exported_buffer *exported)
{
    for (size_t index = 0; index < mappings->export_count; index++) {
        const struct exported_buffer *old = &mappings->exports[index].exported;
        if (flag_load(&slot_of(mappings, index)->mappings) &&
            size_min(old->allocation_bytes, exported->allocation_bytes) < DRIVER_BLOCK &&
            overlap(old->start, old->allocation_bytes, exported->start,
                    exported->allocation_bytes) &&
            (old->start != exported->start || old->allocation_bytes != exported->allocation_bytes))
            return true;
    }
    return false;
}

static bool is_obstructed(struct gpu *gpu, const struct exported_buffer *exported)
{
    pthread_mutex_lock(&gpu->exports_lock);
    const struct mappings *each = gpu->exporters;
    while (each && !has_obstacle(each, exported))
        each = each->next_exporter;
    pthread_mutex_unlock(&gpu->exports_lock);
    return each;
}

bool mappings_is_in_heap(const struct mappings *mappings, cu_address address)
{
    return address - mappings->heap.parts[mappings->local_rank] < mappings->heap.part_bytes;
}

static enum export_outcome export_buffer(struct mappings *mappings, const struct pointer *pointer,
                                         struct exported_buffer *exported, bool is_patient)
{
    if (mappings_is_in_heap(mappings, exported->address)) {
        exported->slot = SLOT_OF_HEAP;
        exported->start = mappings->heap.parts[mappings->local_rank];
        exported->buffer_id = mappings->heap.id;
        return EXPORT_MADE;
    }
    if (!pointer->is_exportable)
        return EXPORT_REFUSED;
    size_t index = 0;
    while (index < mappings->export_count &&
           mappings->exports[index].exported.buffer_id != pointer->buffer_id)
        index++;
    struct export_entry *entry = NULL;
    if (index < mappings->export_count) {
        entry = &mappings->exports[index];
    } else {
        pthread_mutex_lock(&mappings->gpu->exports_lock);
        entry = add_export(mappings, pointer);
        pthread_mutex_unlock(&mappings->gpu->exports_lock);
    }
    if (!entry)
        return EXPORT_REFUSED;
    if (is_patient && entry->patience && is_obstructed(mappings->gpu, &entry->exported)) {
        entry->patience -= !mappings->never_waits;
        return EXPORT_PUT_OFF;
    }
    entry->patience = 0;
    cu_address address = exported->address;
    *exported = entry->exported;
    exported->address = address;
    return EXPORT_MADE;
}

enum export_outcome mappings_export(struct mappings *mappings, const struct pointer *pointer,
                                    struct exported_buffer *exported)
{
    return export_buffer(mappings, pointer, exported, true);
}

bool mappings_export_now(struct mappings *mappings, const struct pointer *pointer,
                         struct exported_buffer *exported)
{
    return export_buffer(mappings, pointer, exported, false) == EXPORT_MADE;
}

static struct import *find_import(const struct mappings *mappings, int owner, uint64_t buffer_id)
{
    for (size_t i = mappings->import_count; i--;)
        if (mappings->imports[i].buffer_id == buffer_id && mappings->imports[i].owner == owner)
            return &mappings->imports[i];
    return NULL;
}

static bool add_import(struct mappings *mappings, struct import import)
{
    struct import *grown = realloc(mappings->imports, (mappings->import_count + 1) * sizeof import);
    if (!grown)
        return false;
    if (!mappings->imports) {
        mappings->next = holders;
        holders = mappings;
    }
    mappings->imports = grown;
    mappings->imports[mappings->import_count++] = import;
    flag_add(&import.slot->mappings, 1);
    /* Its slot may have gone to another allocation since it was exported. */
    mappings->retirements_seen = 0;
    return true;
}

/* Gives up the lock while the driver waits for the device. */
static void close_import(struct mappings *mappings, struct import *import)
{
    cu_address start = import->start;
    flag_add(&import->slot->mappings, -1);
    mappings->retired_count -= import->retired;
    *import = mappings->imports[--mappings->import_count];
    const struct gpu *gpu = mappings->gpu;
    pthread_mutex_unlock(&imports_lock);
    /* A destroyed context has closed its own, and the address may be another mapping's by now. */
    if (gpu_is_alive(gpu))
        cu.ipc_close(start);
    pthread_mutex_lock(&imports_lock);
}

/* Two allocations of one process cannot overlap, so an older one that does has been freed. */
static bool close_one_in_the_way(const struct import *wanted)
{
    for (struct mappings *holder = holders; holder; holder = holder->next)
        for (struct import *old = holder->imports; old < holder->imports + holder->import_count;
             old++)
            if (old->context == wanted->context && process_equal(old->process, wanted->process) &&
                old->buffer_id != wanted->buffer_id &&
                overlap(old->owner_start, old->bytes, wanted->owner_start, wanted->bytes)) {
                close_import(holder, old);
                return true;
            }
    return false;
}

/* An owner's patience ends, and so a freed buffer may be in the way of one that `is_live`. */
static ferry_status open_import(struct import *import, const cu_ipc_handle *handle, bool is_live)
{
    cu.context_current(&import->context);
    cu_result result = cu.ipc_open(&import->start, *handle, CU_IPC_LAZY_PEER_ACCESS);
    for (bool has_closed = is_live; result == CU_ERR_ALREADY_MAPPED && has_closed;) {
        pthread_mutex_lock(&imports_lock);
        has_closed = close_one_in_the_way(import);
        pthread_mutex_unlock(&imports_lock);
        result = cu.ipc_open(&import->start, *handle, CU_IPC_LAZY_PEER_ACCESS);
    }
    if (result == CU_OK)
        return FERRY_OK;
    ferry_status status = driver_error(result, "map another rank's buffer");
    return error_set(status,
                     "%s\n  The buffer is rank %d's, and must not be freed before its call has "
                     "finished. FERRY_PATH=mailbox needs no such mapping.",
                     ferry_last_error(), import->owner);
}

static ferry_status find_in_heap(const struct mappings *mappings, int owner,
                                 const struct exported_buffer *exported, cu_address *address)
{
    if (!mappings->heap.part_bytes || mappings->heap.id != exported->buffer_id)
        return error_set(
            FERRY_ERR_MISMATCH,
            "rank %d passed a buffer of a symmetric heap whose team rank %d has destroyed", owner,
            mappings->local_rank);
    *address = mappings->heap.parts[owner] + (exported->address - exported->start);
    return FERRY_OK;
}

static ferry_status open_buffer(struct mappings *mappings, int owner, struct process process,
                                const struct exported_buffer *exported, bool in_graph, bool is_live,
                                cu_address *address)
{
    if (exported->slot == SLOT_OF_HEAP)
        return find_in_heap(mappings, owner, exported, address);
    struct import import = {.owner = owner,
                            .process = process,
                            .buffer_id = exported->buffer_id,
                            .bytes = exported->allocation_bytes,
                            .owner_start = exported->start,
                            .slot = &mappings->table->slots[owner][exported->slot],
                            .in_graph = in_graph};
    pthread_mutex_lock(&imports_lock);
    struct import *known = find_import(mappings, owner, exported->buffer_id);
    if (known) {
        known->in_graph |= in_graph;
        import.start = known->start;
    }
    pthread_mutex_unlock(&imports_lock);
    if (!known) {
        TRY(open_import(&import, &exported->handle, is_live));
        pthread_mutex_lock(&imports_lock);
        bool is_added = add_import(mappings, import);
        pthread_mutex_unlock(&imports_lock);
        if (!is_added)
            return error_set(FERRY_ERR_SYSTEM, "out of memory");
    }
    *address = import.start + (exported->address - exported->start);
    return FERRY_OK;
}

ferry_status mappings_open(struct mappings *mappings, int owner, struct process process,
                           const struct exported_buffer *exported, bool in_graph,
                           cu_address *address)
{
    return open_buffer(mappings, owner, process, exported, in_graph, true, address);
}

bool mappings_try_open(struct mappings *mappings, int owner, struct process process,
                       const struct exported_buffer *exported, cu_address *address)
{
    bool is_retired =
        exported->slot != SLOT_OF_HEAP &&
        flag_load(&mappings->table->slots[owner][exported->slot].buffer_id) != exported->buffer_id;
    return !is_retired &&
           open_buffer(mappings, owner, process, exported, false, false, address) == FERRY_OK;
}

static bool has_departed(const struct mappings *mappings, const struct import *import)
{
    return flag_load(&mappings->departed) & rank_bit(import->owner);
}

/* True if there was news. */
static bool read_retirements(struct mappings *mappings)
{
    uint64_t retirements = flag_load(&mappings->table->retirements) +
                           (uint64_t)ranks_count(flag_load(&mappings->departed));
    if (retirements == mappings->retirements_seen)
        return false;
    mappings->retirements_seen = retirements;
    for (size_t i = 0; i < mappings->import_count; i++) {
        struct import *import = &mappings->imports[i];
        bool is_exported = flag_load(&import->slot->buffer_id) == import->buffer_id &&
                           !has_departed(mappings, import);
        if (!import->retired && !is_exported) {
            import->retired = true;
            mappings->retired_count++;
        }
    }
    return true;
}

/* Another communicator may be in a call, which can still use a buffer that was not freed. With no
 * `closer` none is, though a lender may be copying from a rank that is still there. */
static bool can_close(const struct mappings *closer, const struct mappings *holder,
                      const struct import *import)
{
    if (!import->retired || (import->in_graph && queue_has_graphs(holder->queue)))
        return false;
    return holder == closer || flag_load(&import->slot->freed_id) == import->buffer_id ||
           (!closer && has_departed(holder, import));
}

static size_t closable_bytes(const struct mappings *closer, const struct mappings *holder)
{
    size_t bytes = 0;
    for (size_t i = 0; holder->retired_count && i < holder->import_count; i++)
        if (can_close(closer, holder, &holder->imports[i]))
            bytes += size_round_up(holder->imports[i].bytes, DRIVER_BLOCK);
    return bytes;
}

static size_t survey_others(struct mappings *mappings)
{
    size_t bytes = 0;
    for (struct mappings *holder = holders; holder; holder = holder->next)
        if (holder != mappings && holder->gpu == mappings->gpu) {
            read_retirements(holder);
            bytes += closable_bytes(mappings, holder);
        }
    mappings->calls_until_survey = bytes ? 0 : CALLS_A_SURVEY;
    return bytes;
}

/* What closing would set free, in any communicator of the context. */
static size_t retired_bytes(struct mappings *mappings)
{
    pthread_mutex_lock(&imports_lock);
    bool has_news = read_retirements(mappings);
    size_t bytes = closable_bytes(mappings, mappings);
    if (has_news || !mappings->calls_until_survey--)
        bytes += survey_others(mappings);
    pthread_mutex_unlock(&imports_lock);
    return bytes;
}

bool mappings_hold_freed(const struct gpu *gpu)
{
    size_t bytes = 0;
    pthread_mutex_lock(&imports_lock);
    for (struct mappings *holder = holders; holder; holder = holder->next)
        if (holder->gpu == gpu) {
            read_retirements(holder);
            bytes += closable_bytes(NULL, holder);
        }
    pthread_mutex_unlock(&imports_lock);
    return bytes;
}

static bool close_one_retired(const struct mappings *closer, const struct gpu *gpu)
{
    for (struct mappings *holder = holders; holder; holder = holder->next)
        for (size_t i = 0; holder->gpu == gpu && holder->retired_count && i < holder->import_count;
             i++)
            if (can_close(closer, holder, &holder->imports[i])) {
                close_import(holder, &holder->imports[i]);
                return true;
            }
    return false;
}

static void close_retired(const struct mappings *closer, const struct gpu *gpu)
{
    pthread_mutex_lock(&imports_lock);
    while (close_one_retired(closer, gpu))
        continue;
    pthread_mutex_unlock(&imports_lock);
}

bool mappings_hold_retired(struct mappings *mappings)
{
    return retired_bytes(mappings);
}

/* Closing a mapping waits for the device, where a call of any communicator may wait for one that
 * this thread has yet to make. */
bool mappings_let_go(struct mappings *mappings, const struct call_stream *stream)
{
    size_t retired = retired_bytes(mappings);
    if (!retired || (mappings->never_waits && retired <= MOST_RETIRED))
        return true;
    bool is_urgent = retired > mappings->retired_tolerated + MOST_RETIRED;
    if (queue_all_are_drained(mappings->gpu)) {
        if (retired > MOST_RETIRED || !stream || cu.stream_query(stream->handle) == CU_OK) {
            close_retired(mappings, mappings->gpu);
            mappings->retired_tolerated = 0;
        }
    } else if (is_urgent && !mappings->never_waits) {
        if (!mappings->patience_ends)
            mappings->patience_ends = clock_now() + RETIRED_PATIENCE;
        if (clock_now() < mappings->patience_ends)
            return false;
        mappings->retired_tolerated = retired;
    }
    mappings->patience_ends = 0;
    return true;
}

void mappings_close_freed(const struct gpu *gpu)
{
    close_retired(NULL, gpu);
}

void mappings_forget_parent(void)
{
    pthread_mutex_init(&imports_lock, NULL);
    holders = NULL;
}

static void stop_exporting(struct mappings *mappings)
{
    pthread_mutex_lock(&mappings->gpu->exports_lock);
    struct mappings **link = &mappings->gpu->exporters;
    while (*link != mappings)
        link = &(*link)->next_exporter;
    *link = mappings->next_exporter;
    pthread_mutex_unlock(&mappings->gpu->exports_lock);
}

void mappings_close_all(struct mappings *mappings)
{
    if (!mappings)
        return;
    if (mappings->exports)
        stop_exporting(mappings);
    pthread_mutex_lock(&imports_lock);
    while (mappings->import_count)
        close_import(mappings, mappings->imports);
    for (struct mappings **link = &holders; *link; link = &(*link)->next)
        if (*link == mappings) {
            *link = mappings->next;
            break;
        }
    pthread_mutex_unlock(&imports_lock);
    free(mappings->imports);
    free(mappings->exports);
    *mappings = (struct mappings){0};
}
