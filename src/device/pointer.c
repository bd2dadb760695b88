#include "device/pointer.h"

static enum pointer_kind kind_of(unsigned type, unsigned is_managed)
{
    if (is_managed)
        return POINTER_MANAGED;
    if (type == CU_MEMORY_DEVICE)
        return POINTER_DEVICE;
    return type == CU_MEMORY_HOST ? POINTER_PINNED : POINTER_PAGEABLE;
}

cu_result pointer_inspect(const void *address, struct pointer *pointer)
{
    pointer->kind = POINTER_PAGEABLE;
    if (!address || !cu.pointer_attributes || driver_load())
        return CU_OK;
    static const int attributes[] = {CU_POINTER_MEMORY_TYPE,    CU_POINTER_IS_MANAGED,
                                     CU_POINTER_DEVICE,         CU_POINTER_CONTEXT,
                                     CU_POINTER_DEVICE_ADDRESS, CU_POINTER_RANGE_START,
                                     CU_POINTER_RANGE_SIZE,     CU_POINTER_BUFFER_ID,
                                     CU_POINTER_IS_IPC_CAPABLE, CU_POINTER_POOL};
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned is_exportable = 0;
    void *pool = NULL;
    *pointer = (struct pointer){.kind = POINTER_PAGEABLE};
    void *values[] = {&type,
                      &is_managed,
                      &pointer->device,
                      &pointer->context,
                      &pointer->on_device,
                      &pointer->start,
                      &pointer->bytes,
                      &pointer->buffer_id,
                      &is_exportable,
                      &pool};
    cu_result result = cu.pointer_attributes(sizeof values / sizeof *values, attributes, values,
                                             (cu_address)address);
    if (result != CU_OK)
        return result;
    pointer->kind = kind_of(type, is_managed);
    pointer->is_exportable = is_exportable && pointer->kind == POINTER_DEVICE;
    pointer->is_pooled = pool != NULL;
    return CU_OK;
}

size_t pointer_room(const void *address, const struct pointer *pointer, size_t wanted)
{
    /* A registered range may be just a part of a longer host array. */
    if (pointer->kind == POINTER_PAGEABLE || pointer->kind == POINTER_PINNED || !pointer->bytes)
        return wanted;
    size_t room = pointer->start + pointer->bytes - (cu_address)address;
    if (pointer->is_exportable || pointer->is_pooled || pointer->kind == POINTER_MANAGED)
        return room < wanted ? room : wanted;

    /* A buffer may span several cuMemMap ranges, and a reservation may be mapped only in part. So
     * look for the first address that is not device memory. */
    struct pointer last;
    pointer_inspect((const char *)address + wanted - 1, &last);
    if (last.kind == POINTER_DEVICE && !last.is_exportable && !last.is_pooled)
        return wanted;
    size_t mapped = 1;
    for (size_t unmapped = wanted; unmapped - mapped > 1;) {
        size_t middle = mapped + (unmapped - mapped) / 2;
        pointer_inspect((const char *)address + middle - 1, &last);
        *(last.kind == POINTER_DEVICE && !last.is_exportable ? &mapped : &unmapped) = middle;
    }
    return mapped;
}

enum pointer_kind pointer_kind_at(const void *address)
{
    static const int attributes[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_IS_MANAGED};
    unsigned type = 0;
    unsigned is_managed = 0;
    void *values[] = {&type, &is_managed};
    if (!address || driver_load() ||
        cu.pointer_attributes(2, attributes, values, (cu_address)address) != CU_OK)
        return POINTER_PAGEABLE;
    return kind_of(type, is_managed);
}
