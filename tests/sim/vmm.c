/* Virtual memory management: allocations without an address, shared by descriptor. */
#include <fcntl.h>

#include "address.h"
#include "context.h"
#include "gpu.h"
#include "switches.h"

enum {
    GRANULARITY = 2 << 20
};

struct allocation {
    struct handle handle;
    struct backing *backing;
    bool is_exportable;
};

static struct handle *allocations;

static struct allocation *find_allocation(cu_allocation handle)
{
    return handle_is_valid(allocations, sim_pointer(handle)) ? sim_pointer(handle) : NULL;
}

static cu_allocation add_allocation(struct backing *backing, bool is_exportable)
{
    struct allocation *allocation = sim_allocate(sizeof *allocation);
    allocation->backing = backing;
    allocation->is_exportable = is_exportable;
    handle_add(&allocations, allocation);
    return (uintptr_t)allocation;
}

static bool is_granular(size_t bytes)
{
    return bytes && bytes % GRANULARITY == 0;
}

static cu_result check_properties(const cu_allocation_properties *properties, int *gpu)
{
    if (!properties || properties->type != CU_ALLOCATION_PINNED ||
        properties->location_type != CU_LOCATION_DEVICE || properties->reserved[0] ||
        (properties->handle_types && properties->handle_types != CU_HANDLE_DESCRIPTOR))
        return CU_ERR_INVALID_VALUE;
    return gpu_of_device(properties->device, gpu);
}

/* The range must consist of whole mappings. */
static cu_result check_mapped_range(cu_address start, size_t bytes)
{
    size_t covered = 0;
    while (covered < bytes) {
        const struct region *region = region_starting_at(start + covered, REGION_MAPPED);
        if (!region)
            return CU_ERR_INVALID_VALUE;
        covered += region->bytes;
    }
    return bytes && covered == bytes ? CU_OK : CU_ERR_INVALID_VALUE;
}

cu_result cuMemGetAllocationGranularity(size_t *granularity,
                                        const cu_allocation_properties *properties, int option)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(check_properties(properties, &gpu));
    if (!granularity || option < 0 || option > 1)
        return CU_ERR_INVALID_VALUE;
    *granularity = GRANULARITY;
    return CU_OK;
}

cu_result cuMemCreate(cu_allocation *handle, size_t bytes,
                      const cu_allocation_properties *properties, unsigned long long flags)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(check_properties(properties, &gpu));
    if (!handle || !is_granular(bytes) || flags)
        return CU_ERR_INVALID_VALUE;
    struct backing *backing;
    TRY(backing_create(gpu, bytes, &backing));
    *handle = add_allocation(backing, properties->handle_types == CU_HANDLE_DESCRIPTOR);
    return CU_OK;
}

cu_result cuMemRelease(cu_allocation handle)
{
    ENTER(CALL_AFTER_INIT);
    struct allocation *allocation = find_allocation(handle);
    if (!allocation)
        return CU_ERR_INVALID_VALUE;
    handle_remove(&allocations, allocation);
    bool has_other_handle = false;
    FOR_EACH(struct allocation, other, allocations)
    has_other_handle |= other->backing == allocation->backing;
    if (!has_other_handle)
        backing_close_descriptor(allocation->backing);
    backing_release(allocation->backing);
    free(allocation);
    return CU_OK;
}

cu_result cuMemRetainAllocationHandle(cu_allocation *handle, void *address)
{
    ENTER(CALL_AFTER_INIT);
    const struct region *region = region_find((uintptr_t)address);
    if (!region || region->kind != REGION_MAPPED)
        return CU_ERR_INVALID_VALUE;
    FOR_EACH(struct allocation, other, allocations)
    if (other->backing == region->backing)
        return CU_ERR_NOT_SUPPORTED; /* A handle has no count here. */
    region->backing->references++;
    *handle = add_allocation(region->backing, false);
    return CU_OK;
}

cu_result cuMemGetAllocationPropertiesFromHandle(cu_allocation_properties *properties,
                                                 cu_allocation handle)
{
    ENTER(CALL_AFTER_INIT);
    const struct allocation *allocation = find_allocation(handle);
    if (!allocation)
        return CU_ERR_INVALID_VALUE;
    *properties = (cu_allocation_properties){.type = CU_ALLOCATION_PINNED,
                                             .location_type = CU_LOCATION_DEVICE,
                                             .device = gpu_device(allocation->backing->gpu)};
    return CU_OK;
}

cu_result cuMemGetAccess(unsigned long long *flags, const cu_location *location, cu_address address)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(location->id, &gpu));
    const struct region *region = region_find(address);
    if (!region || region->kind != REGION_MAPPED)
        return CU_ERR_INVALID_VALUE;
    *flags = (region->readers >> gpu & 1) | (region->writers >> gpu & 1) << 1;
    return CU_OK;
}

cu_result cuMemExportToShareableHandle(void *output, cu_allocation handle, int type,
                                       unsigned long long flags)
{
    ENTER(CALL_AFTER_INIT);
    if (switches.ipc == IPC_REFUSED)
        return CU_ERR_NOT_SUPPORTED;
    const struct allocation *allocation = find_allocation(handle);
    if (!output || !allocation || !allocation->is_exportable || type != CU_HANDLE_DESCRIPTOR ||
        flags)
        return CU_ERR_INVALID_VALUE;
    int descriptor = fcntl(allocation->backing->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return CU_ERR_OUT_OF_MEMORY;
    *(int *)output = descriptor;
    return CU_OK;
}

cu_result cuMemImportFromShareableHandle(cu_allocation *handle, void *descriptor, int type)
{
    ENTER(CALL_AFTER_INIT);
    if (switches.ipc == IPC_REFUSED)
        return CU_ERR_NOT_SUPPORTED;
    if (!handle || type != CU_HANDLE_DESCRIPTOR)
        return CU_ERR_INVALID_VALUE;
    struct backing *backing;
    TRY(backing_import((int)(intptr_t)descriptor, &backing));
    cu_context context = context_current();
    if (switches.peer == PEER_NONE && context && context->gpu != backing->gpu) {
        backing_release(backing);
        return SIM_ERR_INVALID_DEVICE;
    }
    *handle = add_allocation(backing, false);
    return CU_OK;
}

cu_result cuMemAddressReserve(cu_address *start, size_t bytes, size_t alignment, cu_address hint,
                              unsigned long long flags)
{
    ENTER(CALL_AFTER_INIT);
    if (!start || !is_granular(bytes) || (alignment & (alignment - 1)) || hint % GRANULARITY ||
        flags)
        return CU_ERR_INVALID_VALUE;
    struct extent *extent = extent_create(bytes, alignment > GRANULARITY ? alignment : GRANULARITY);
    if (!extent)
        return CU_ERR_OUT_OF_MEMORY;
    extent->is_reservation = true;
    *start = extent->start;
    return CU_OK;
}

cu_result cuMemAddressFree(cu_address start, size_t bytes)
{
    ENTER(CALL_AFTER_INIT);
    struct extent *extent = extent_find(start);
    if (!extent || !extent->is_reservation || extent->start != start || extent->bytes != bytes ||
        region_overlaps(start, bytes))
        return CU_ERR_INVALID_VALUE;
    extent_destroy(extent);
    return CU_OK;
}

cu_result cuMemMap(cu_address start, size_t bytes, size_t offset, cu_allocation handle,
                   unsigned long long flags)
{
    ENTER(CALL_AFTER_INIT);
    const struct allocation *allocation = find_allocation(handle);
    const struct extent *extent = extent_find(start);
    if (!allocation || !extent || !extent->is_reservation || !is_granular(start) ||
        !is_granular(bytes) || bytes > extent->start + extent->bytes - start ||
        bytes > allocation->backing->bytes || region_overlaps(start, bytes) || flags)
        return CU_ERR_INVALID_VALUE;
    if (offset || bytes != allocation->backing->bytes)
        return CU_ERR_NOT_SUPPORTED;
    allocation->backing->references++;
    struct region model = {
        .kind = REGION_MAPPED, .start = start, .bytes = bytes, .backing = allocation->backing};
    return region_map(model, &start);
}

cu_result cuMemUnmap(cu_address start, size_t bytes)
{
    ENTER(CALL_AFTER_INIT);
    /* The mapping belongs to no context, so a sticky error does not keep it. */
    if (context_current())
        context_drain(context_current());
    TRY(check_mapped_range(start, bytes));
    for (cu_address next = start; next < start + bytes;) {
        struct region *region = region_find(next);
        next += region->bytes;
        region_destroy(region);
    }
    return CU_OK;
}

static cu_result grant(struct region *region, const cu_access *access)
{
    if (access->location_type != CU_LOCATION_DEVICE ||
        (access->flags && access->flags != SIM_ACCESS_READ &&
         access->flags != CU_ACCESS_READ_WRITE))
        return CU_ERR_INVALID_VALUE;
    int gpu;
    TRY(gpu_of_device(access->device, &gpu));
    if (gpu != region->gpu && switches.peer == PEER_NONE)
        return SIM_ERR_INVALID_DEVICE;
    uint64_t bit = (uint64_t)1 << gpu;
    region->readers = (region->readers & ~bit) | (access->flags ? bit : 0);
    region->writers = (region->writers & ~bit) | (access->flags == CU_ACCESS_READ_WRITE ? bit : 0);
    return CU_OK;
}

cu_result cuMemSetAccess(cu_address start, size_t bytes, const cu_access *accesses, size_t count)
{
    ENTER(CALL_AFTER_INIT);
    if (!accesses || !count)
        return CU_ERR_INVALID_VALUE;
    TRY(check_mapped_range(start, bytes));
    for (cu_address next = start; next < start + bytes;) {
        struct region *region = region_find(next);
        next += region->bytes;
        for (size_t i = 0; i < count; i++)
            TRY(grant(region, &accesses[i]));
    }
    return CU_OK;
}
