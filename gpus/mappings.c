#include "mappings.h"

#include "grants.h"

static const struct device *translate(struct call *call, int at, cu_allocation_properties *copy)
{
    if (!pointer_in(call, at))
        return NULL;
    *copy = *(const cu_allocation_properties *)pointer_in(call, at);
    call->words[at] = (word)copy;
    return copy->location_type == CU_LOCATION_DEVICE ? device_translate(&copy->device) : NULL;
}

int get_granularity(struct call *call)
{
    cu_allocation_properties properties;
    translate(call, 1, &properties);
    return forward(call);
}

int create_allocation(struct call *call)
{
    cu_allocation_properties properties;
    struct record allocation = {
        .device = translate(call, 2, &properties), .charge = call->words[1], .handles = 1};
    if (!allocation.device)
        return forward(call);
    if (!ledger_charge(allocation.device, allocation.charge))
        return CU_ERR_OUT_OF_MEMORY;
    int result = forward(call);
    if (result != CU_OK) {
        ledger_refund(allocation.device, allocation.charge);
        return result;
    }
    allocation.start = *(cu_allocation *)pointer_in(call, 0);
    return ledger_note(ALLOCATIONS, allocation) ? CU_OK : CU_ERR_OUT_OF_MEMORY;
}

int release_allocation(struct call *call)
{
    ledger_lock();
    struct record *allocation = ledger_find(ALLOCATIONS, call->words[0]);
    if (allocation && --allocation->handles == 0)
        ledger_remove(ALLOCATIONS, allocation);
    ledger_unlock();
    return forward(call);
}

int retain_allocation(struct call *call)
{
    int result = forward(call);
    ledger_lock();
    const struct record *range = result == CU_OK ? ledger_find(RANGES, call->words[1]) : NULL;
    if (range && range->allocation && range->allocation->handles++ == 0)
        ledger_relist(range->allocation, *(cu_allocation *)pointer_in(call, 0));
    ledger_unlock();
    return result;
}

int describe_allocation(struct call *call)
{
    cu_allocation_properties *properties = pointer_in(call, 0);
    int result = forward(call);
    if (result != CU_OK || properties->location_type != CU_LOCATION_DEVICE)
        return result;
    const struct device *device = ledger_device(ALLOCATIONS, call->words[1]);
    if (!device || device->ordinal < 0)
        device = device_first_on(properties->device);
    if (device)
        properties->device = device->ordinal;
    return CU_OK;
}

int map_allocation(struct call *call)
{
    int result = forward(call);
    ledger_lock();
    struct record *allocation = result == CU_OK ? ledger_find(ALLOCATIONS, call->words[3]) : NULL;
    if (allocation && !ledger_add(RANGES, (struct record){.start = call->words[0],
                                                          .bytes = call->words[1],
                                                          .device = allocation->device,
                                                          .allocation = allocation}))
        result = CU_ERR_OUT_OF_MEMORY;
    ledger_unlock();
    return result;
}

int unmap_allocations(struct call *call)
{
    int result = forward(call);
    ledger_lock();
    struct record *range = NULL;
    for (cu_address at = call->words[0]; result == CU_OK && at - call->words[0] < call->words[1] &&
                                         (range = ledger_find(RANGES, at));) {
        at = range->start + range->bytes;
        ledger_remove(RANGES, range);
    }
    ledger_unlock();
    return result;
}

/* One mapping at a time, since each has an owner and grants of its own. */
int set_mapping_access(struct call *call)
{
    cu_address end = call->words[0] + call->words[1];
    int result = CU_OK;
    do {
        struct record range = {0};
        bool is_inner =
            ledger_copy(RANGES, call->words[0], &range) && range.start + range.bytes < end;
        call->words[1] = (is_inner ? range.start + range.bytes : end) - call->words[0];
        result = grants_set(call, 2, RANGES, &range);
        call->words[0] += call->words[1];
    } while (result == CU_OK && call->words[0] < end);
    return result;
}

int get_mapping_access(struct call *call)
{
    struct record range = {0};
    if (ledger_copy(RANGES, call->words[2], &range) && !range.allocation)
        range.device = NULL;
    return grants_get(call, 1, &range, pointer_in(call, 0));
}
