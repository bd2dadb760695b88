/* Plain allocations, and the device of a pointer. */
#ifndef FERRY_GPUS_MEMORY_H
#define FERRY_GPUS_MEMORY_H

#include "devices.h"

/* NULL for memory that CUDA does not know. */
const struct device *memory_device(cu_address address);

/* `allocate` serves every call whose first argument takes the address. */
handler allocate, free_memory, get_memory_info, get_pointer_attribute, get_pointer_attributes,
    describe_pointer;

#endif
