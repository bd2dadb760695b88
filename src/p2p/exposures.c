/* Memory that a lender's peers read and write at will, for as long as its owner keeps it. */
#include <string.h>

#include "base/sizes.h"
#include "memory/layout.h"
#include "p2p/lender.h"

#define MOST_BOUNCED (1 * MIB)

struct exposure {
    struct exported_buffer exported;
    uint64_t rank, bytes;
};

_Static_assert(sizeof(struct exposure) <= sizeof(ferry_exposure), "the ticket is too short");

static bool export_lasting(ferry_lender *lender, const void *address,
                           struct exported_buffer *exported)
{
    struct pointer pointer;
    pointer_inspect(address, &pointer);
    exported->address = (cu_address)address;
    struct gpu_visit visit = gpu_enter(lender->gpu);
    bool is_exported = mappings_export_now(lender->mappings, &pointer, exported);
    gpu_leave(lender->gpu, visit);
    return is_exported && mappings_keep(lender->mappings, exported);
}

ferry_status ferry_expose(ferry_lender *lender, void *base, size_t bytes, ferry_exposure *ticket)
{
    struct side side;
    if (!lender || !ticket || !bytes || bytes > PTRDIFF_MAX)
        return error_set(FERRY_ERR_ARGUMENT,
                         "ferry_expose: a pointer is NULL, or %zu bytes is out of range", bytes);
    TRY(side_inspect((ferry_view){base, NULL}, bytes, &side));
    TRY(lender_check_context(lender));
    struct exposure exposure = {.rank = (uint64_t)lender->comm->local_rank, .bytes = bytes};
    if (!lender->own->is_bound || side.gpu != lender->gpu ||
        !export_lasting(lender, base, &exposure.exported))
        return error_set(FERRY_ERR_UNSUPPORTED, "other processes cannot map the memory at %p",
                         base);
    *ticket = (ferry_exposure){{0}};
    memcpy(ticket, &exposure, sizeof exposure);
    return FERRY_OK;
}

/* Finds a view of the owner's in this process. */
static ferry_status open_view(ferry_lender *lender, const ferry_exposure *ticket, ferry_view view,
                              size_t bytes, struct side *side)
{
    struct exposure exposure = {0};
    const char *low = NULL;
    const char *high = NULL;
    if (ticket)
        memcpy(&exposure, ticket, sizeof exposure);
    if (!lender || !exposure.bytes || exposure.rank >= (uint64_t)lender->comm->local_size)
        return error_set(FERRY_ERR_ARGUMENT, "the lender is NULL, or that is no exposure");
    cu_address start = exposure.exported.address;
    if (!bytes || bytes > PTRDIFF_MAX || !view_find_ends(view, bytes, &low, &high) ||
        (cu_address)low - start >= exposure.bytes || (cu_address)high - start >= exposure.bytes)
        return error_set(FERRY_ERR_ARGUMENT, "%zu bytes at %p do not lie in what rank %d exposes",
                         bytes, view.base, (int)exposure.rank);
    TRY(lender_check_context(lender));
    if (!lender_reads(lender, (int)exposure.rank))
        return error_set(FERRY_ERR_UNSUPPORTED, "this rank cannot reach the GPU of rank %d",
                         (int)exposure.rank);
    TRY(lender_open(lender, (int)exposure.rank, &exposure.exported, exposure.bytes, side));
    side->view.base = (void *)((uintptr_t)side->view.base + ((uintptr_t)view.base - start));
    side->view.layout = view.layout;
    return FERRY_OK;
}

/* A copy within a time-sliced GPU waits for a turn of it, and copies to and from the host do not.
 */
static ferry_status copy(const ferry_lender *lender, const struct side *to, const struct side *from,
                         size_t bytes)
{
    if (lender->gpu->is_time_sliced && bytes <= MOST_BOUNCED && to->gpu && from->gpu &&
        !to->view.layout && !from->view.layout)
        return copy_sides_by_host(to, from, bytes);
    return copy_sides(to, from, bytes);
}

ferry_status ferry_exposure_read(ferry_lender *lender, const ferry_exposure *ticket, ferry_view to,
                                 ferry_view from, size_t bytes)
{
    struct side target;
    struct side source;
    TRY(open_view(lender, ticket, from, bytes, &source));
    TRY(side_inspect(to, bytes, &target));
    return copy(lender, &target, &source, bytes);
}

ferry_status ferry_exposure_write(ferry_lender *lender, const ferry_exposure *ticket, ferry_view to,
                                  ferry_view from, size_t bytes)
{
    struct side target;
    struct side source;
    TRY(open_view(lender, ticket, to, bytes, &target));
    TRY(side_inspect(from, bytes, &source));
    return copy(lender, &target, &source, bytes);
}
