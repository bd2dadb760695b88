/* What the driver says about an address. */
#include <string.h>

#include "address.h"
#include "gpu.h"

/* All zero for memory that the driver does not know. */
struct description {
    uint64_t context, device_address, host_address, buffer_id, range_start, range_bytes, pool;
    int memory_type, device, is_managed, is_ipc_capable, is_mapped;
};

static struct description describe(cu_address address)
{
    struct description description = {0};
    const struct region *region = region_find(address);
    if (region) {
        size_t offset = address - region->start;
        description = (struct description){
            .context = (uintptr_t)region->context,
            .device_address = region->device_address + offset,
            .host_address = region->backing ? 0 : (uintptr_t)(region->data + offset),
            .buffer_id = region->id,
            .range_start = region->start,
            .range_bytes = region->bytes,
            .pool = region->kind == REGION_POOL ? (uint64_t)region->gpu + 1 : 0,
            .memory_type = region_is_host_memory(region) ? CU_MEMORY_HOST : CU_MEMORY_DEVICE,
            .device = gpu_device(region->gpu),
            .is_managed = region->kind == REGION_MANAGED,
            .is_ipc_capable = region->kind == REGION_PLAIN,
            .is_mapped = true};
    }
    /* The range of mapped memory is its whole reservation, whatever part of that is mapped. */
    const struct extent *extent = address_is_in_arena(address) ? extent_find(address) : NULL;
    if (extent && extent->is_reservation) {
        description.range_start = extent->start;
        description.range_bytes = extent->bytes;
    }
    return description;
}

static cu_result write_attribute(const struct description *description, int attribute, void *output)
{
#define ROW(attribute, member)                                                                     \
    {                                                                                              \
        attribute, &description->member, sizeof description->member                                \
    }
    const struct {
        int attribute;
        const void *value;
        size_t bytes;
    } rows[] = {ROW(CU_POINTER_CONTEXT, context),
                ROW(CU_POINTER_MEMORY_TYPE, memory_type),
                ROW(CU_POINTER_DEVICE_ADDRESS, device_address),
                ROW(SIM_POINTER_HOST_ADDRESS, host_address),
                ROW(CU_POINTER_BUFFER_ID, buffer_id),
                ROW(CU_POINTER_IS_MANAGED, is_managed),
                ROW(CU_POINTER_DEVICE, device),
                ROW(CU_POINTER_IS_IPC_CAPABLE, is_ipc_capable),
                ROW(CU_POINTER_RANGE_START, range_start),
                ROW(CU_POINTER_RANGE_SIZE, range_bytes),
                ROW(CU_POINTER_IS_MAPPED, is_mapped),
                ROW(CU_POINTER_POOL, pool)};
#undef ROW
    for (size_t i = 0; output && i < sizeof rows / sizeof *rows; i++) {
        if (rows[i].attribute == attribute) {
            memcpy(output, rows[i].value, rows[i].bytes);
            return CU_OK;
        }
    }
    return CU_ERR_INVALID_VALUE;
}

cu_result cuPointerGetAttributes(unsigned count, const int *attributes, void **outputs,
                                 cu_address address)
{
    ENTER(CALL_AFTER_INIT);
    if (!count || !attributes || !outputs)
        return CU_ERR_INVALID_VALUE;
    struct description description = describe(address);
    for (unsigned i = 0; i < count; i++)
        TRY(write_attribute(&description, attributes[i], outputs[i]));
    return CU_OK;
}

void *sim_behind(const void *address)
{
    sim_lock();
    const struct region *region = region_find((uintptr_t)address);
    char *data =
        region && region->backing ? region->data + ((uintptr_t)address - region->start) : NULL;
    sim_unlock();
    return data;
}
