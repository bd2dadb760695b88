#include "properties.h"

#include <stdio.h>
#include <string.h>

#include "devices.h"
#include "real.h"

int get_count(struct call *call)
{
    int result = forward(call);
    if (result == CU_OK)
        *(int *)pointer_in(call, 0) = devices_count();
    return result;
}

int get_device_handle(struct call *call)
{
    const struct device *device = device_translate_word(call, 1);
    int result = forward(call);
    if (result == CU_OK && device)
        *(int *)pointer_in(call, 0) = device->ordinal;
    return result;
}

/* Under MPS the devices' kernels run side by side. Those that wait for each other fit only if each
 * is sized for its share. */
static int multiprocessors(const struct device *device, int all)
{
    int under_mps = 0;
    real.device_attribute(&under_mps, CU_DEVICE_MPS_ENABLED, device->real);
    int share = under_mps ? all / plan_sharers(devices_plan(), device->gpu) : all;
    return share ? share : 1;
}

static int attribute_of(const struct device *device, int attribute, int real_value)
{
    switch (attribute) {
    case CU_DEVICE_MULTIPROCESSORS:
        return multiprocessors(device, real_value);
    case CU_DEVICE_PCI_BUS:
        return device->gpu;
    case CU_DEVICE_PCI_DOMAIN:
        return PLAN_PCI_DOMAIN;
    case CU_DEVICE_PCI_SLOT:
    case CU_DEVICE_FABRIC_HANDLES:
    case CU_DEVICE_MULTICAST:
        return 0;
    default:
        return real_value;
    }
}

int get_attribute(struct call *call)
{
    int *value = pointer_in(call, 0);
    const struct device *device = device_translate_word(call, 2);
    int result = forward(call);
    if (result == CU_OK && device)
        *value = attribute_of(device, int_in(call, 1), *value);
    return result;
}

int get_uuid(struct call *call)
{
    const struct device *device = device_translate_word(call, 1);
    int result = forward(call);
    if (result == CU_OK && device)
        *(cu_uuid *)pointer_in(call, 0) = plan_uuid(devices_plan(), device->gpu);
    return result;
}

int get_total_memory(struct call *call)
{
    const struct device *device = device_translate_word(call, 1);
    int result = forward(call);
    if (result == CU_OK && device)
        *(size_t *)pointer_in(call, 0) = plan_memory(devices_plan(), device->gpu);
    return result;
}

int get_bus_id(struct call *call)
{
    const struct device *device = device_translate_word(call, 2);
    int result = forward(call);
    if (result == CU_OK && device)
        snprintf(pointer_in(call, 0), (size_t)int_in(call, 1), "%04X:%02X:00.0", PLAN_PCI_DOMAIN,
                 (unsigned)device->gpu);
    return result;
}

int find_bus_id(struct call *call)
{
    int *ordinal = pointer_in(call, 0);
    const char *bus_id = pointer_in(call, 1);
    if (!ordinal || !bus_id)
        return CU_ERR_INVALID_VALUE;
    const struct device *device = device_of_gpu(plan_find_bus(devices_plan(), bus_id));
    if (!device || device->ordinal < 0)
        return CU_ERR_INVALID_DEVICE;
    *ordinal = device->ordinal;
    return CU_OK;
}

int get_properties(struct call *call)
{
    char *properties = pointer_in(call, 0);
    const struct device *device = device_translate_word(call, 1);
    int result = forward(call);
    if (result != CU_OK || !device)
        return result;
    bool is_12 = call->runtime == 12;
    *(cu_uuid *)(properties + PROPERTY_UUID) = plan_uuid(devices_plan(), device->gpu);
    *(size_t *)(properties + PROPERTY_MEMORY) = plan_memory(devices_plan(), device->gpu);
    int *all =
        (int *)(properties + (is_12 ? PROPERTY_12_MULTIPROCESSORS : PROPERTY_13_MULTIPROCESSORS));
    *all = multiprocessors(device, *all);
    const int pci[] = {device->gpu, 0, PLAN_PCI_DOMAIN};
    memcpy(properties + (is_12 ? PROPERTY_12_PCI : PROPERTY_13_PCI), pci, sizeof pci);
    return CU_OK;
}

int choose_device(struct call *call)
{
    int *ordinal = pointer_in(call, 0);
    int result = forward(call);
    if (result == CU_OK && device_first_on(*ordinal))
        *ordinal = device_first_on(*ordinal)->ordinal;
    return result;
}
