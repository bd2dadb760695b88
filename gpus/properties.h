/* What a virtual GPU says about itself. Whatever is not here is the real GPU's. */
#ifndef FERRY_GPUS_PROPERTIES_H
#define FERRY_GPUS_PROPERTIES_H

#include "call.h"

handler get_count, get_device_handle, get_attribute, get_uuid, get_total_memory, get_bus_id,
    find_bus_id, get_properties, choose_device;

#endif
