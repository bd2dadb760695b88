#include "memory/copy.h"

#include <string.h>

#include "base/sizes.h"
#include "exec/side_streams.h"
#include "memory/layout.h"
#include "memory/scratch.h"

#define FIRST_PAGE_END (4 * KIB)

static bool one_kernel_reaches(const struct pointer *low, const char *high_address)
{
    struct pointer high;
    pointer_inspect(high_address, &high);
    if (low->kind == POINTER_DEVICE && high.kind == POINTER_DEVICE)
        return low->device == high.device &&
               (!low->context || !high.context || low->context == high.context);
    return (low->kind >= POINTER_MANAGED) == (high.kind >= POINTER_MANAGED);
}

ferry_status side_inspect(ferry_view view, size_t bytes, struct side *side)
{
    const char *low = NULL;
    const char *high = NULL;
    *side = (struct side){.view = view};
    if (!view_find_ends(view, bytes, &low, &high))
        return error_set(FERRY_ERR_ARGUMENT, "%zu bytes at %p run past the end of all memory",
                         bytes, view.base);
    if ((uintptr_t)low < FIRST_PAGE_END)
        return error_set(FERRY_ERR_ARGUMENT, "the buffer is NULL, but %zu bytes are needed there",
                         bytes);
    driver_load();
    pointer_inspect(low, &side->pointer);
    if (view.layout && !one_kernel_reaches(&side->pointer, high))
        return error_set(FERRY_ERR_ARGUMENT,
                         "the data from %p to %p lies only in part on a GPU: it runs past its "
                         "allocation, or mixes GPU memory with the host's or another context's",
                         (const void *)low, (const void *)high);
    side->is_partly_pinned = side->pointer.kind == POINTER_PINNED &&
                             (cu_address)high - side->pointer.start >= side->pointer.bytes;
    if (side->pointer.kind < POINTER_MANAGED)
        return FERRY_OK;
    size_t room = view.layout ? bytes : pointer_room(low, &side->pointer, bytes);
    if (room < bytes)
        return error_set(
            FERRY_ERR_ARGUMENT,
            "the buffer (%p) is too short for its count: %zu bytes are needed, and the "
            "allocation ends after %zu",
            view.base, bytes, room);
    return gpu_for_pointer(&side->pointer, &side->gpu);
}

cu_address side_reach_from(const struct gpu *gpu, const struct side *side)
{
    if (side->gpu == gpu || side->pointer.kind == POINTER_MANAGED)
        return (cu_address)side->view.base;
    if (side->pointer.kind != POINTER_PINNED || side->is_partly_pinned)
        return 0;
    struct pointer here;
    struct gpu_visit visit = gpu_enter(gpu);
    pointer_inspect(side->view.base, &here);
    gpu_leave(gpu, visit);
    return here.kind == POINTER_PINNED ? here.on_device : 0;
}

/* Through contiguous memory that lies where `beside` does. */
static ferry_status bounce(const struct side *to, const struct side *from, size_t bytes,
                           const struct side *beside)
{
    ferry_scratch *scratch = NULL;
    struct gpu *gpu = to->gpu ? to->gpu : from->gpu;
    TRY(beside->gpu ? scratch_take(beside->gpu, FERRY_SCRATCH_DEVICE, bytes, &scratch)
                    : scratch_take(gpu, FERRY_SCRATCH_HOST, bytes, &scratch));
    struct side middle = {.view = {scratch->data, NULL}};
    if (beside->gpu)
        middle = side_on_gpu(beside->gpu, scratch->data);
    else
        pointer_inspect(scratch->data, &middle.pointer);
    ferry_status status = copy_sides(&middle, from, bytes);
    if (status == FERRY_OK)
        status = copy_sides(to, &middle, bytes);
    ferry_scratch_give(scratch);
    return status;
}

ferry_status copy_sides(const struct side *to, const struct side *from, size_t bytes)
{
    if (to->view.layout && from->view.layout)
        return bounce(to, from, bytes, to->gpu ? from : to);
    if (!to->view.layout && !from->view.layout) {
        struct gpu *gpu = to->gpu ? to->gpu : from->gpu;
        if (gpu && (to->is_partly_pinned || from->is_partly_pinned))
            return bounce(to, from, bytes, to->gpu ? from : to);
        if (to->pointer.kind == POINTER_DEVICE && from->pointer.kind == POINTER_PINNED)
            return side_stream_upload(gpu, to->view.base, from->view.base, bytes);
        if (gpu)
            return side_stream_copy(gpu, to->view.base, from->view.base, bytes);
        memmove(to->view.base, from->view.base, bytes);
        return FERRY_OK;
    }
    bool unpacks = to->view.layout;
    const struct side *spread = unpacks ? to : from;
    const struct side *packed = unpacks ? from : to;
    if (!spread->gpu && !packed->gpu) {
        layout_move_on_cpu(spread->view, packed->view.base, bytes, unpacks);
        return FERRY_OK;
    }
    cu_address address = spread->gpu ? side_reach_from(spread->gpu, packed) : 0;
    return address ? layout_move_on_gpu(spread->gpu, spread->view, address, bytes, unpacks)
                   : bounce(to, from, bytes, spread);
}

ferry_status copy_sides_by_host(const struct side *to, const struct side *from, size_t bytes)
{
    return bounce(to, from, bytes, &(struct side){0});
}

ferry_status ferry_copy(ferry_view to, ferry_view from, size_t bytes)
{
    if (!bytes)
        return FERRY_OK;
    if (bytes > PTRDIFF_MAX)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_copy: the number of bytes is negative");
    struct side sides[2];
    TRY(side_inspect(to, bytes, &sides[0]));
    TRY(side_inspect(from, bytes, &sides[1]));
    return copy_sides(&sides[0], &sides[1], bytes);
}
