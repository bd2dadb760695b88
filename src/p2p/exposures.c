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
        lender_export(lender, base, &side.pointer, true, &exposure.exported) != EXPORT_MADE)
        return error_set(FERRY_ERR_UNSUPPORTED, "other processes cannot map the memory at %p",
                         base);
    *ticket = (ferry_exposure){{0}};
    memcpy(ticket, &exposure, sizeof exposure);
    return FERRY_OK;
}

static ferry_status check_view(const ferry_lender *lender, const struct exposure *exposure,
                               ferry_view view, size_t bytes)
{
    const char *low = NULL;
    const char *high = NULL;
    if (!lender || !exposure->bytes || exposure->rank >= (uint64_t)lender->comm->local_size)
        return error_set(FERRY_ERR_ARGUMENT, "the lender is NULL, or that is no exposure");
    cu_address start = exposure->exported.address;
    if (!bytes || bytes > PTRDIFF_MAX || !view_find_ends(view, bytes, &low, &high) ||
        (cu_address)low - start >= exposure->bytes || (cu_address)high - start >= exposure->bytes)
        return error_set(FERRY_ERR_ARGUMENT, "%zu bytes at %p do not lie in what rank %d exposes",
                         bytes, view.base, (int)exposure->rank);
    return FERRY_OK;
}

/* Finds a view of the owner's in this process. */
static ferry_status open_view(ferry_lender *lender, const struct exposure *exposure,
                              ferry_view view, struct side *side)
{
    if (!lender_reads(lender, (int)exposure->rank))
        return error_set(FERRY_ERR_UNSUPPORTED, "this rank cannot reach the GPU of rank %d",
                         (int)exposure->rank);
    lender_let_go(lender);
    TRY(lender_open(lender, (int)exposure->rank, &exposure->exported, exposure->bytes, side));
    uintptr_t offset = (uintptr_t)view.base - exposure->exported.address;
    side->view = (ferry_view){(void *)((uintptr_t)side->view.base + offset), view.layout};
    return FERRY_OK;
}

static ferry_status copy(ferry_lender *lender, const ferry_exposure *ticket, ferry_view theirs,
                         ferry_view own, size_t bytes, bool writes)
{
    struct exposure exposure = {0};
    struct side far;
    struct side near;
    struct device_copy planned;
    if (ticket)
        memcpy(&exposure, ticket, sizeof exposure);
    TRY(check_view(lender, &exposure, theirs, bytes));
    TRY(side_inspect(own, bytes, &near));
    TRY(lender_check_beside(lender, &near));
    TRY(open_view(lender, &exposure, theirs, &far));
    const struct side *to = writes ? &far : &near;
    const struct side *from = writes ? &near : &far;
    if (!lender_plan_copy(lender, (int)exposure.rank, to, from, bytes, &planned))
        return copy_sides(to, from, bytes);
    if (ferry_lender_takes_turns(lender) && bytes <= MOST_BOUNCED)
        return copy_sides_by_host(to, from, bytes);
    return side_stream_copy_all(lender->gpu, &planned, 1, &lender->bells);
}

ferry_status ferry_exposure_read(ferry_lender *lender, const ferry_exposure *ticket, ferry_view to,
                                 ferry_view from, size_t bytes)
{
    return copy(lender, ticket, from, to, bytes, false);
}

ferry_status ferry_exposure_write(ferry_lender *lender, const ferry_exposure *ticket, ferry_view to,
                                  ferry_view from, size_t bytes)
{
    return copy(lender, ticket, to, from, bytes, true);
}
