/* An importer's half of mappings.h: opening exports, and when to close them. */
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/flag.h"
#include "memory/mappings_state.h"

/* With this much more of other ranks' freed memory mapped, a call waits for a chance to let go of
 * it, but only so long. */
#define MOST_RETIRED (64 * MIB)
#define RETIRED_PATIENCE (250 * MILLISECOND)

enum {
    /* An owner that shares no busy communicator with this rank cannot prompt it to look. */
    CALLS_A_SURVEY = 64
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

void mappings_close_imports(struct mappings *mappings)
{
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
}
