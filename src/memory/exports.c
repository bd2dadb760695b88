/* An owner's half of mappings.h: exporting allocations, and retiring them. */
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/flag.h"
#include "memory/mappings_state.h"

enum {
    MOST_KEPT = MAPPINGS_EXPORTS / 2,
    /* Calls for which an obstructed buffer is staged instead. An importer whose device is never
     * idle in that time then has to wait once. */
    PATIENCE = 64
};

struct export_entry {
    struct exported_buffer exported;
    int patience;
    bool is_kept;
};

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

void mappings_stop_exporting(struct mappings *mappings)
{
    if (!mappings->exports)
        return;
    pthread_mutex_lock(&mappings->gpu->exports_lock);
    struct mappings **link = &mappings->gpu->exporters;
    while (*link != mappings)
        link = &(*link)->next_exporter;
    *link = mappings->next_exporter;
    pthread_mutex_unlock(&mappings->gpu->exports_lock);
    free(mappings->exports);
}
