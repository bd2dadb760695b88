#include "grants.h"

#include <stdlib.h>

static int flags_of(struct grants grants, uint64_t devices)
{
    if (grants.write & devices)
        return CU_ACCESS_READ_WRITE;
    return grants.read & devices ? CU_ACCESS_READ : 0;
}

static uint64_t devices_on(int real)
{
    uint64_t devices = 0;
    for (int ordinal = 0; ordinal < devices_count(); ordinal++)
        if (device_at(ordinal)->real == real)
            devices |= device_bit(device_at(ordinal));
    return devices;
}

static cu_result apply(const cu_access *access, enum book book, const struct device *owner,
                       struct grants *grants)
{
    const struct device *device = device_at(access->device);
    if (!device || (access->flags && owner && !device_may_reach(device, owner)))
        return CU_ERR_INVALID_DEVICE;
    if (access->flags && access->flags != CU_ACCESS_READ && access->flags != CU_ACCESS_READ_WRITE)
        return CU_ERR_INVALID_VALUE;
    if (book == POOLS && device == owner && access->flags != CU_ACCESS_READ_WRITE)
        return CU_ERR_INVALID_DEVICE;
    uint64_t bit = device_bit(device);
    grants->read = (grants->read & ~bit) | (access->flags ? bit : 0);
    grants->write = (grants->write & ~bit) | (access->flags == CU_ACCESS_READ_WRITE ? bit : 0);
    return CU_OK;
}

int grants_set(struct call *call, int at, enum book book, const struct record *record)
{
    const cu_access *given = pointer_in(call, at);
    size_t length = call->words[at + 1];
    if (!given || !length)
        return forward(call);
    cu_access *accesses = calloc(length, sizeof *accesses);
    if (!accesses)
        return CU_ERR_OUT_OF_MEMORY;
    struct grants grants = record->grants;
    size_t count = 0;
    uint64_t named_gpus = 0;
    int result = CU_OK;
    for (const cu_access *access = given; result == CU_OK && access < given + length; access++) {
        if (access->location_type != CU_LOCATION_DEVICE)
            accesses[count++] = *access;
        else if ((result = apply(access, book, record->device, &grants)) == CU_OK)
            named_gpus |= (uint64_t)1 << device_at(access->device)->real;
    }
    for (int real = 0; real < devices_real_count(); real++)
        if (named_gpus >> real & 1)
            accesses[count++] =
                (cu_access){CU_LOCATION_DEVICE, real, flags_of(grants, devices_on(real))};
    struct call translated = *call;
    translated.words[at] = (word)accesses;
    translated.words[at + 1] = count;
    if (result == CU_OK)
        result = forward(&translated);
    free(accesses);
    ledger_lock();
    struct record *listed = ledger_find(book, record->start);
    if (result == CU_OK && listed)
        listed->grants = grants;
    ledger_unlock();
    return result;
}

int grants_get(struct call *call, int at, const struct record *record, int *flags)
{
    if (!pointer_in(call, at))
        return forward(call);
    cu_location location = *(const cu_location *)pointer_in(call, at);
    const struct device *device = device_translate_location(&location);
    call->words[at] = (word)&location;
    int result = forward(call);
    /* The flags of a mapping are wider, but their upper half is zero. */
    if (result == CU_OK && device && record->device)
        *flags = flags_of(record->grants, device_bit(device));
    return result;
}
