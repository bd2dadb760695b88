/* Virtual memory management: allocations without an address, and their mappings. */
#ifndef FERRY_GPUS_MAPPINGS_H
#define FERRY_GPUS_MAPPINGS_H

#include "call.h"

handler get_granularity, create_allocation, release_allocation, retain_allocation,
    describe_allocation, map_allocation, unmap_allocations, set_mapping_access, get_mapping_access;

#endif
