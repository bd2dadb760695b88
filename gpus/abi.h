/* What the layer needs of CUDA's and NVML's ABI, beyond device/driver.h. The runtime's errors,
 * handles and these structures are the same as the driver's. */
#ifndef FERRY_GPUS_ABI_H
#define FERRY_GPUS_ABI_H

#include "device/driver.h"

typedef struct CUmemPoolHandle_st *cu_pool;

typedef struct {
    int type, id;
} cu_location;

typedef struct {
    int type, handle_types;
    cu_location location;
    uint64_t rest[9];
} cu_pool_properties;

typedef struct {
    int type, device;
} cuda_pointer_start;

typedef struct {
    uint64_t source[8];
    int source_device;
    uint64_t target[8];
    int target_device;
    size_t extent[3];
} cuda_peer_copy_3d;

typedef struct {
    unsigned grid[3], block[3];
    size_t shared_bytes;
    cu_stream stream;
} cuda_launch_start;

/* Where cudaDeviceProp has what differs between virtual GPUs. */
enum {
    PROPERTY_UUID = 256,
    PROPERTY_MEMORY = 288,
    PROPERTY_12_MULTIPROCESSORS = 388,
    PROPERTY_12_PCI = 584, /* the bus, the slot and the domain */
    PROPERTY_13_MULTIPROCESSORS = 384,
    PROPERTY_13_PCI = 568
};

enum {
    CU_ERR_INVALID_DEVICE = 101,
    CU_ERR_INVALID_CONTEXT = 201,
    CU_ERR_NO_PEER_ACCESS = 217,
    CU_ERR_NOT_FOUND = 500,
    CU_ERR_PEER_ALREADY_ENABLED = 704,
    CU_ERR_PEER_NOT_ENABLED = 705,

    CU_DEVICE_PCI_BUS = 33,
    CU_DEVICE_PCI_SLOT = 34,
    CU_DEVICE_PCI_DOMAIN = 50,
    CU_DEVICE_FABRIC_HANDLES = 128,
    CU_DEVICE_MULTICAST = 132,
    CU_PEER_RANK = 1,
    CU_PEER_PARTIAL_ATOMICS = 5,
    CU_ATOMICS_OF_ALL_KINDS = 0x7f,
    CU_ACCESS_READ = 1,
    CU_CONTEXT_FLAGS = 0xff,
    CU_CONTEXT_MAPS_HOST = 8
};

typedef struct {
    char short_id[16];
    unsigned domain, bus, slot, device_id, subsystem_id;
    char id[32]; /* from version 3 */
} nvml_pci;

typedef struct {
    unsigned version, domain, bus, slot, device_id, subsystem_id, classes[2];
    char id[32];
} nvml_pci_extended;

typedef struct {
    unsigned pid;
    unsigned long long memory;
    unsigned instances[2];
} nvml_process;

enum {
    NVML_OK = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_FUNCTION_NOT_FOUND = 13,

    NVML_PEER_NVLINK = 2,
    NVML_PEER_OK = 0,
    NVML_PEER_NOT_SUPPORTED = 5,
    NVML_HOST_BRIDGE = 30
};

#endif
