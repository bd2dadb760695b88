/* The part of NVML that these tests call. */
#ifndef FERRY_TESTS_GPUS_NVML_H
#define FERRY_TESTS_GPUS_NVML_H

#include "../../gpus/abi.h"

typedef const int *nvml_device;

#pragma GCC visibility push(default)
int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device);
int nvmlDeviceGetHandleByUUID(const char *name, nvml_device *device);
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvml_device *device);
int nvmlDeviceGetIndex(nvml_device device, unsigned *index);
int nvmlDeviceGetUUID(nvml_device device, char *name, unsigned length);
int nvmlDeviceGetName(nvml_device device, char *name, unsigned length);
int nvmlDeviceGetPciInfo_v3(nvml_device device, nvml_pci *pci);
int nvmlDeviceGetMemoryInfo(nvml_device device, unsigned long long total_free_used[3]);
int nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count,
                                            nvml_process *rows);
int nvmlDeviceGetP2PStatus(nvml_device device, nvml_device peer, int ability, int *status);
#pragma GCC visibility pop

#endif
