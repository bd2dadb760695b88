/* NVML for the simulated driver's GPUs, with their default memory. */
#include "nvml.h"

#include <stdio.h>
#include <stdlib.h>

static const int gpus[] = {0, 1, 2, 3};

static int give(unsigned long gpu, nvml_device *device)
{
    unsigned count = 0;
    nvmlDeviceGetCount_v2(&count);
    *device = gpu < count ? &gpus[gpu] : NULL;
    return *device ? NVML_OK : NVML_NOT_FOUND;
}

static int check(nvml_device device)
{
    return (uintptr_t)device - (uintptr_t)gpus < sizeof gpus ? NVML_OK : NVML_INVALID_ARGUMENT;
}

int nvmlInit_v2(void)
{
    return NVML_OK;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    const char *setting = getenv("SIM_GPUS");
    *count = setting ? (unsigned)strtoul(setting, NULL, 10) : 1;
    return NVML_OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device)
{
    return give(index, device);
}

int nvmlDeviceGetHandleByUUID(const char *name, nvml_device *device)
{
    unsigned long start = strtoul(name + 4, NULL, 16);
    return (start & 0xffffff) == 0x515151 ? give(start >> 24, device) : NVML_NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvml_device *device)
{
    char *rest = NULL;
    return strtoul(id, &rest, 16) ? NVML_NOT_FOUND : give(strtoul(rest + 1, NULL, 16), device);
}

int nvmlDeviceGetIndex(nvml_device device, unsigned *index)
{
    *index = (unsigned)*device;
    return check(device);
}

int nvmlDeviceGetUUID(nvml_device device, char *name, unsigned length)
{
    snprintf(name, length, "GPU-%02x515151-5151-5151-5151-515151515151", (unsigned)*device);
    return check(device);
}

int nvmlDeviceGetName(nvml_device device, char *name, unsigned length)
{
    snprintf(name, length, "Simulated GPU");
    return check(device);
}

int nvmlDeviceGetPciInfo_v3(nvml_device device, nvml_pci *pci)
{
    *pci = (nvml_pci){.bus = (unsigned)*device};
    return check(device);
}

int nvmlDeviceGetMemoryInfo(nvml_device device, unsigned long long total_free_used[3])
{
    total_free_used[0] = total_free_used[1] = 32ULL << 30;
    total_free_used[2] = 0;
    return check(device);
}

int nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count, nvml_process *rows)
{
    (void)rows;
    *count = 0;
    return check(device);
}

int nvmlDeviceGetP2PStatus(nvml_device device, nvml_device peer, int ability, int *status)
{
    *status = ability == NVML_PEER_NVLINK ? NVML_PEER_NOT_SUPPORTED : NVML_PEER_OK;
    return check(device) | check(peer);
}
