/* NVML lists all the job's virtual GPUs, whatever CUDA_VISIBLE_DEVICES says, and needs no CUDA.
 * What would change a GPU is not passed on: NVML refuses the virtual handle. */
#ifndef FERRY_GPUS_NVML_H
#define FERRY_GPUS_NVML_H

#include "call.h"

/* What `detail` holds in `nvml_find`. Elsewhere it is the function's version. */
enum {
    NVML_BY_INDEX,
    NVML_BY_NAME,
    NVML_BY_BUS
};

handler nvml_count, nvml_find, nvml_on_device, nvml_index, nvml_uuid, nvml_pci_info,
    nvml_pci_info_extended, nvml_memory, nvml_processes, nvml_peer_status, nvml_ancestor,
    nvml_same_board, nvml_no_nvlink;

#endif
