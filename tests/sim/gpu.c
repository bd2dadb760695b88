#include "gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "address.h"
#include "switches.h"

static int visible[SIM_MAX_GPUS], visible_count;
static cu_result start_result = CU_ERR_NOT_INITIALIZED;

bool gpu_is_started(void)
{
    return start_result == CU_OK;
}

cu_result gpu_of_device(int device, int *gpu)
{
    if (device < 0 || device >= visible_count)
        return SIM_ERR_INVALID_DEVICE;
    *gpu = visible[device];
    return CU_OK;
}

int gpu_device(int gpu)
{
    for (int device = 0; device < visible_count; device++)
        if (visible[device] == gpu)
            return device;
    return -1;
}

static cu_uuid uuid_of(int gpu)
{
    cu_uuid uuid;
    memset(uuid.bytes, 0x51, sizeof uuid.bytes);
    uuid.bytes[0] = (unsigned char)gpu;
    return uuid;
}

/* An entry is a number, or the start of a UUID. Returns -1 if it names no GPU. */
static int gpu_named(const char *entry, size_t length)
{
    for (int gpu = 0; gpu < switches.gpus; gpu++) {
        char number[16], uuid[64];
        snprintf(number, sizeof number, "%d", gpu);
        snprintf(uuid, sizeof uuid, "GPU-%02x515151-5151-5151-5151-515151515151", (unsigned)gpu);
        if (length == strlen(number) && strncmp(entry, number, length) == 0)
            return gpu;
        if (length >= strlen("GPU-00") && strncmp(entry, uuid, length) == 0)
            return gpu;
    }
    return -1;
}

static cu_result find_visible_gpus(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int gpu = 0; !list && gpu < switches.gpus; gpu++)
        visible[visible_count++] = gpu;
    while (list && *list) {
        size_t length = strcspn(list, ",");
        int gpu = gpu_named(list, length);
        if (gpu < 0)
            break;
        if (gpu_device(gpu) >= 0)
            return SIM_ERR_INVALID_DEVICE;
        visible[visible_count++] = gpu;
        list += length + (list[length] == ',');
    }
    return visible_count ? CU_OK : CU_ERR_NO_DEVICE;
}

static void stop_in_child(void)
{
    if (gpu_is_started())
        start_result = CU_ERR_NOT_INITIALIZED;
    sim_unlock();
}

cu_result cuInit(unsigned flags)
{
    ENTER(CALL_ANY_TIME);
    if (flags)
        return CU_ERR_INVALID_VALUE;
    static bool tried_to_start;
    if (!sim_totals.initialized)
        switches_read();
    sim_totals.initialized = true;
    call_step();
    if (call_should_fail(__func__))
        return CU_ERR_OUT_OF_MEMORY;
    if (!tried_to_start) {
        tried_to_start = true;
        start_result = find_visible_gpus();
        address_start();
        pthread_atfork(sim_lock, sim_unlock, stop_in_child);
    }
    return start_result;
}

cu_result cuDriverGetVersion(int *version)
{
    if (!version)
        return CU_ERR_INVALID_VALUE;
    *version = 12000;
    return CU_OK;
}

cu_result cuGetErrorName(cu_result error, const char **name)
{
    static const struct {
        cu_result error;
        const char *name;
    } names[] = {{CU_OK, "CUDA_SUCCESS"},
                 {CU_ERR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
                 {CU_ERR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
                 {CU_ERR_NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED"},
                 {CU_ERR_DEINITIALIZED, "CUDA_ERROR_DEINITIALIZED"},
                 {CU_ERR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
                 {CU_ERR_NOT_READY, "CUDA_ERROR_NOT_READY"},
                 {CU_ERR_NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED"},
#define ERROR_NAME(name, value) {value, "CUDA_ERROR_" #name},
                 SIM_ERRORS(ERROR_NAME)
#undef ERROR_NAME
    };
    if (!name)
        return CU_ERR_INVALID_VALUE;
    *name = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].error == error)
            *name = names[i].name;
    return *name ? CU_OK : CU_ERR_INVALID_VALUE;
}

cu_result cuDeviceGetCount(int *count)
{
    ENTER(CALL_AFTER_INIT);
    if (!count)
        return CU_ERR_INVALID_VALUE;
    *count = visible_count;
    return CU_OK;
}

/* Checks the two arguments that every query of a device has. */
static cu_result check_query(const void *output, int device)
{
    int gpu;
    return output ? gpu_of_device(device, &gpu) : CU_ERR_INVALID_VALUE;
}

cu_result cuDeviceGet(int *device, int ordinal)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(device, ordinal));
    *device = ordinal;
    return CU_OK;
}

cu_result cuDeviceGetName(char *name, int length, int device)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(name, device));
    if (length <= 0)
        return CU_ERR_INVALID_VALUE;
    snprintf(name, (size_t)length, "Simulated GPU");
    return CU_OK;
}

cu_result cuDeviceGetUuid_v2(cu_uuid *uuid, int device)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(uuid, device));
    *uuid = uuid_of(visible[device]);
    return CU_OK;
}

cu_result cuDeviceGetUuid(cu_uuid *uuid, int device)
{
    return cuDeviceGetUuid_v2(uuid, device);
}

cu_result cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(bytes, device));
    *bytes = switches.memory;
    return CU_OK;
}

cu_result cuDeviceGetPCIBusId(char *id, int length, int device)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(id, device));
    snprintf(id, (size_t)length, "0000:%02X:00.0", (unsigned)visible[device]);
    return CU_OK;
}

cu_result cuDeviceGetByPCIBusId(int *device, const char *id)
{
    ENTER(CALL_AFTER_INIT);
    *device = strncmp(id, "0000:", 5) == 0 ? gpu_device((int)strtol(id + 5, NULL, 16)) : -1;
    return *device < 0 ? SIM_ERR_INVALID_DEVICE : CU_OK;
}

/* The newest form of each function. */
cu_result cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                              int *status)
{
    (void)version, (void)flags;
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    void *own = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *function = dlsym(own, newer);
    if (!*function)
        *function = dlsym(own, name);
    if (status)
        *status = !*function;
    return CU_OK;
}

cu_result cuDeviceGetAttribute(int *value, int attribute, int device)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(value, device));
    const int attributes[][2] = {{CU_DEVICE_MULTIPROCESSORS, 16},
                                 {CU_DEVICE_MAJOR, 9},
                                 {CU_DEVICE_MINOR, 0},
                                 {CU_DEVICE_PCI_BUS, visible[device]},
                                 {CU_DEVICE_PCI_DOMAIN, 0},
                                 {CU_DEVICE_64_BIT_MEMORY_OPERATIONS, switches.memory_operations},
                                 {CU_DEVICE_MPS_ENABLED, switches.mps}};
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++) {
        if (attributes[i][0] == attribute) {
            *value = attributes[i][1];
            return CU_OK;
        }
    }
    sim_say("device attribute %d is not modelled", attribute);
    return CU_ERR_INVALID_VALUE;
}

cu_result cuDeviceCanAccessPeer(int *can, int device, int peer)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(can, device));
    TRY(check_query(can, peer));
    *can = device != peer && switches.peer != PEER_NONE;
    return CU_OK;
}

cu_result cuDeviceGetP2PAttribute(int *value, int attribute, int device, int peer)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_query(value, device));
    TRY(check_query(value, peer));
    if (device == peer)
        return SIM_ERR_INVALID_DEVICE;
    *value = switches.peer == PEER_OK;
    return attribute == CU_PEER_NATIVE_ATOMICS ? CU_OK : CU_ERR_INVALID_VALUE;
}
