/* The making and the end of one group's view of the cache. */
#include <stdlib.h>

#include "base/error.h"
#include "base/flag.h"
#include "memory/mappings_state.h"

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

void mappings_close_all(struct mappings *mappings)
{
    if (!mappings)
        return;
    mappings_stop_exporting(mappings);
    mappings_close_imports(mappings);
    *mappings = (struct mappings){0};
}
