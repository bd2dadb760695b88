#include "rma/regions.h"

#include <stdlib.h>

#include "core/gpu.h"
#include "core/machine.h"

int region_offer(struct device_window *window, void *base, MPI_Aint bytes, struct region *region)
{
    *region = (struct region){.base = base, .bytes = (size_t)bytes};
    region->is_on_device = bytes > 0 && !ferry_host_can_reach(base);
    if (!region->is_on_device)
        return MPI_SUCCESS;
    TRY(gpu_prepare(base));
    ferry_status status = FERRY_ERR_UNSUPPORTED;
    if (machine.lender)
        status = ferry_expose(machine.lender, base, region->bytes, &region->exposure);
    if (status != FERRY_ERR_UNSUPPORTED)
        TRY(layer_check(status));
    region->is_exposed = status == FERRY_OK;
    return porter_start(&window->porter, &window->board);
}

void region_map(const struct target *target, struct region *region)
{
    char first = 0;
    if (region->has_tried_to_map || !region->is_exposed || !target->is_local ||
        !machine.has_used_gpu)
        return;
    region->has_tried_to_map = true;
    region->is_mapped =
        ferry_exposure_read(machine.lender, &region->exposure, (ferry_view){&first, NULL},
                            (ferry_view){region->base, NULL}, 1) == FERRY_OK;
}

static bool holds(const struct region *region, uintptr_t address)
{
    return address - (uintptr_t)region->base < region->bytes;
}

static int64_t read_version(const struct board *board, int rank)
{
    int64_t version = 0;
    board_read(board, rank, ON_PAGE(version), &version, sizeof version);
    return version;
}

/* Keeps what it has read only if the list has not changed meanwhile. */
static int refresh(const struct device_window *window, struct target *target)
{
    const struct board *board = &window->board;
    int rank = device_window_rank_of(window, target);
    int spins = 0;
    for (int64_t version; (version = read_version(board, rank)) > target->version;) {
        struct region_list list;
        board_read(board, rank, ON_PAGE(list), &list, sizeof list);
        size_t bytes = (size_t)MIN(list.count, MOST_REGIONS) * sizeof(struct region);
        struct region *regions = malloc(bytes + 1);
        if (!regions)
            return layer_out_of_memory();
        board_read(board, rank, ON_PAGE(regions), regions, bytes);
        if (version % 2 || read_version(board, rank) != version || version <= target->version) {
            free(regions);
            board_pause(&spins);
            continue;
        }
        free(target->regions);
        target->regions = regions;
        target->list = list;
        target->version = version;
        break;
    }
    return MPI_SUCCESS;
}

static struct region *find_attached(const struct target *target, uintptr_t address)
{
    for (int i = 0; i < target->list.count; i++)
        if (holds(&target->regions[i], address))
            return &target->regions[i];
    return NULL;
}

/* What may be host memory is the MPI's to check. Only the target's porter reaches several regions
 * at once. */
static struct region *find_dynamic(const struct target *target, uintptr_t low, uintptr_t last,
                                   size_t bytes)
{
    static struct region on_host;
    static struct region several = {.is_on_device = true};
    struct region *first = find_attached(target, low);
    struct region *second = find_attached(target, last);
    int on_device = (first && first->is_on_device) + (second && second->is_on_device);
    if (on_device == 2 && first == second)
        return first;
    if (on_device)
        return on_device == 2 && bytes <= last - low ? &several : NULL;
    return (first && second) || target->list.is_partial ? &on_host : NULL;
}

int region_find(const struct device_window *window, struct target *target, MPI_Aint displacement,
                struct data *theirs, struct region *region)
{
    struct region *found = &target->part.region;
    int rank = device_window_rank_of(window, target);
    uintptr_t low = 0;
    uintptr_t high = 0;
    MPI_Aint offset = 0;
    bool overflows = __builtin_mul_overflow(displacement, target->part.unit, &offset);
    theirs->base = (char *)((uintptr_t)found->base + (uintptr_t)offset);
    *region = *found;
    if (!theirs->bytes)
        return MPI_SUCCESS;
    data_find_ends(theirs, &low, &high);
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        TRY(refresh(window, target));
        if (!(found = find_dynamic(target, low, high - 1, theirs->bytes)))
            return layer_refuse(MPI_ERR_RMA_RANGE,
                                "the data from %p to %p does not lie in memory that rank %d has "
                                "attached, or lies only in part on a device",
                                (void *)low, (void *)(high - 1), rank);
    } else if (overflows || low >= high || !holds(found, low) || !holds(found, high - 1)) {
        return layer_refuse(MPI_ERR_RMA_RANGE,
                            "%zu bytes at displacement %td do not fit rank %d's window, which has "
                            "%zu bytes in units of %td",
                            theirs->bytes, (ptrdiff_t)displacement, rank, found->bytes,
                            (ptrdiff_t)target->part.unit);
    }
    if (rank != window->rank)
        region_map(target, found);
    *region = *found;
    return MPI_SUCCESS;
}

const void *regions_on_device(const struct device_window *window)
{
    const struct page *page = window->board.own;
    const struct region *region = &window->targets[window->rank].part.region;
    for (int i = 0; !region->is_on_device && i < page->list.count; i++)
        region = &page->regions[i];
    return region->is_on_device ? region->base : NULL;
}

static int count_on_device(const struct page *page)
{
    int count = 0;
    for (int i = 0; i < page->list.count; i++)
        count += page->regions[i].is_on_device;
    return count;
}

static int check_room(const struct page *page, const struct region *region)
{
    for (const struct region *old = page->regions; old < page->regions + page->list.count; old++)
        if (holds(old, (uintptr_t)region->base) || holds(region, (uintptr_t)old->base))
            return layer_refuse(MPI_ERR_RMA_ATTACH,
                                "%zu bytes at %p overlap the %zu that are attached at %p",
                                region->bytes, (void *)region->base, old->bytes, (void *)old->base);
    if (count_on_device(page) == MOST_REGIONS / 2)
        return layer_refuse(MPI_ERR_RMA_ATTACH,
                            "a rank can attach at most %d regions of device memory to a window",
                            MOST_REGIONS / 2);
    return MPI_SUCCESS;
}

static int attach(struct device_window *window, const struct call *call)
{
    void *base = call_pointer(call, ARG_RECV_BUFFER);
    MPI_Aint bytes = (MPI_Aint)*call_word(call, ARG_SIZE);
    bool is_on_device = bytes > 0 && !ferry_host_can_reach(base);
    if (!is_on_device)
        TRY(layer_pass(call));
    if (!window || window->flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        if (!is_on_device)
            return MPI_SUCCESS;
        return layer_refuse(window ? MPI_ERR_RMA_FLAVOR : MPI_ERR_BUFFER,
                            "only a dynamic window can take device memory. If it spans machines, "
                            "some rank must have a CUDA context when the window is made");
    }
    struct page *page = window->board.own;
    struct region region;
    TRY(region_offer(window, base, bytes, &region));
    if (is_on_device)
        TRY(check_room(page, &region));
    page->version++;
    if (is_on_device || page->list.count - count_on_device(page) < MOST_REGIONS / 2)
        page->regions[page->list.count++] = region;
    else
        page->list.is_partial = true;
    page->version++;
    return MPI_SUCCESS;
}

int handle_window_attach(struct call *call)
{
    MPI_Win handle = call_window(call);
    return layer_raise_on_window(handle, attach(device_window_find(handle), call));
}

int handle_window_detach(struct call *call)
{
    struct device_window *window = device_window_find(call_window(call));
    if (!window)
        return layer_pass(call);
    struct page *page = window->board.own;
    int index = 0;
    while (index < page->list.count &&
           page->regions[index].base != call_pointer(call, ARG_RECV_BUFFER))
        index++;
    if (index == page->list.count)
        return layer_pass(call);
    bool is_on_device = page->regions[index].is_on_device;
    page->version++;
    page->regions[index] = page->regions[--page->list.count];
    page->version++;
    return is_on_device ? MPI_SUCCESS : layer_pass(call);
}
