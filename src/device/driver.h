/* The CUDA driver, loaded at run time: the few types and constants of its ABI that Ferry uses, and
 * one table of its functions. Nothing here needs a toolkit. */
#ifndef FERRY_DEVICE_DRIVER_H
#define FERRY_DEVICE_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "ferry.h"

typedef int cu_result;
typedef uint64_t cu_address;
typedef uint64_t cu_allocation;
typedef struct CUctx_st *cu_context;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphNode_st *cu_node;
typedef struct CUuserObject_st *cu_user_object;

typedef struct {
    unsigned char bytes[16];
} cu_uuid;

typedef struct {
    unsigned char bytes[64];
} cu_ipc_handle;

typedef struct {
    int operation;
    cu_address address;
    uint64_t value;
    unsigned flags;
    uint64_t reserved[2];
} cu_memory_operation;

typedef struct {
    struct cu_rows_side {
        size_t x, y;
        int memory_type;
        void *host;
        cu_address address;
        void *array;
        size_t pitch;
    } from, to;
    size_t row_bytes, rows;
} cu_rows;

typedef struct {
    int type;
    int handle_types;
    int location_type;
    int device;
    uint64_t reserved[2];
} cu_allocation_properties;

typedef struct {
    int location_type;
    int device;
    int flags;
} cu_access;

typedef struct {
    int id;
    union {
        int flag;
        uint64_t reserved[8];
    } value;
} cu_launch_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    cu_stream stream;
    cu_launch_attribute *attributes;
    unsigned attribute_count;
} cu_launch_form;

enum {
    CU_OK = 0,
    CU_ERR_INVALID_VALUE = 1,
    CU_ERR_OUT_OF_MEMORY = 2,
    CU_ERR_NOT_INITIALIZED = 3,
    CU_ERR_DEINITIALIZED = 4,
    CU_ERR_NO_DEVICE = 100,
    CU_ERR_INVALID_IMAGE = 200,
    CU_ERR_NO_BINARY_FOR_GPU = 209,
    CU_ERR_UNSUPPORTED_PTX_VERSION = 222,
    CU_ERR_ALREADY_MAPPED = 208,
    CU_ERR_INVALID_HANDLE = 400,
    CU_ERR_NOT_READY = 600,
    CU_ERR_CONTEXT_DESTROYED = 709,
    CU_ERR_NOT_SUPPORTED = 801,

    CU_DEVICE_MULTIPROCESSORS = 16,
    CU_DEVICE_MAJOR = 75,
    CU_DEVICE_MINOR = 76,
    CU_DEVICE_64_BIT_MEMORY_OPERATIONS = 122,
    CU_DEVICE_MPS_ENABLED = 133,
    CU_PEER_NATIVE_ATOMICS = 3,
    CU_FUNCTION_PTX_VERSION = 5,
    CU_LAUNCH_EARLY = 6,

    CU_POINTER_CONTEXT = 1,
    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_DEVICE_ADDRESS = 3,
    CU_POINTER_BUFFER_ID = 7,
    CU_POINTER_IS_MANAGED = 8,
    CU_POINTER_DEVICE = 9,
    CU_POINTER_IS_IPC_CAPABLE = 10,
    CU_POINTER_RANGE_START = 11,
    CU_POINTER_RANGE_SIZE = 12,
    CU_POINTER_IS_MAPPED = 13,
    CU_POINTER_POOL = 17,
    CU_MEMORY_HOST = 1,
    CU_MEMORY_DEVICE = 2,
    CU_MEMORY_UNIFIED = 4,

    CU_OPERATION_WAIT_64 = 4, /* flags 0: until (int64_t)(*address - value) >= 0 */
    CU_OPERATION_WRITE_64 = 5,
    CU_MAX_BATCHED_OPERATIONS = 255,

    CU_STREAM_IS_NON_BLOCKING = 1,
    CU_EVENT_NO_TIMING = 2,
    CU_EVENT_EXTERNAL = 1,
    CU_CAPTURE_ACTIVE = 1,
    CU_CAPTURE_MODE_RELAXED = 2,
    CU_USER_OBJECT_NO_SYNC = 1,
    CU_USER_OBJECT_MOVE = 1,

    CU_REGISTER_PORTABLE_MAPPED = 3,
    CU_IPC_LAZY_PEER_ACCESS = 1,
    CU_ALLOCATION_PINNED = 1,
    CU_HANDLE_DESCRIPTOR = 1,
    CU_LOCATION_DEVICE = 1,
    CU_ACCESS_READ_WRITE = 3
};

#define CU_STREAM_DEFAULT_LEGACY ((cu_stream)1)
#define CU_STREAM_OF_THREAD ((cu_stream)2)

/* X(field, exported symbol, parameters). All of them are in the driver of CUDA 12.0. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(init, cuInit, (unsigned))                                                                    \
    X(version, cuDriverGetVersion, (int *))                                                        \
    X(error_name, cuGetErrorName, (cu_result, const char **))                                      \
    X(device_count, cuDeviceGetCount, (int *))                                                     \
    X(device_name, cuDeviceGetName, (char *, int, int))                                            \
    X(device_uuid, cuDeviceGetUuid_v2, (cu_uuid *, int))                                           \
    X(device_attribute, cuDeviceGetAttribute, (int *, int, int))                                   \
    X(peer_attribute, cuDeviceGetP2PAttribute, (int *, int, int, int))                             \
    X(primary_retain, cuDevicePrimaryCtxRetain, (cu_context *, int))                               \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, (int))                                        \
    X(context_current, cuCtxGetCurrent, (cu_context *))                                            \
    X(context_set, cuCtxSetCurrent, (cu_context))                                                  \
    X(context_device, cuCtxGetDevice, (int *))                                                     \
    X(context_id, cuCtxGetId, (cu_context, unsigned long long *))                                  \
    X(context_synchronize, cuCtxSynchronize, (void))                                               \
    X(module_load, cuModuleLoadData, (cu_module *, const void *))                                  \
    X(module_function, cuModuleGetFunction, (cu_function *, cu_module, const char *))              \
    X(launch, cuLaunchKernel,                                                                      \
      (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
       cu_stream, void **, void **))                                                               \
    X(launch_in_form, cuLaunchKernelEx, (const cu_launch_form *, cu_function, void **, void **))   \
    X(function_attribute, cuFuncGetAttribute, (int *, int, cu_function))                           \
    X(pointer_attributes, cuPointerGetAttributes, (unsigned, const int *, void **, cu_address))    \
    X(memory_info, cuMemGetInfo_v2, (size_t *, size_t *))                                          \
    X(allocate, cuMemAlloc_v2, (cu_address *, size_t))                                             \
    X(free, cuMemFree_v2, (cu_address))                                                            \
    X(copy_rows, cuMemcpy2DAsync_v2, (const cu_rows *, cu_stream))                                 \
    X(copy, cuMemcpyAsync, (cu_address, cu_address, size_t, cu_stream))                            \
    X(fill, cuMemsetD8Async, (cu_address, unsigned char, size_t, cu_stream))                       \
    X(host_register, cuMemHostRegister_v2, (void *, size_t, unsigned))                             \
    X(host_unregister, cuMemHostUnregister, (void *))                                              \
    X(host_device_address, cuMemHostGetDevicePointer_v2, (cu_address *, void *, unsigned))         \
    X(ipc_export, cuIpcGetMemHandle, (cu_ipc_handle *, cu_address))                                \
    X(ipc_open, cuIpcOpenMemHandle_v2, (cu_address *, cu_ipc_handle, unsigned))                    \
    X(ipc_close, cuIpcCloseMemHandle, (cu_address))                                                \
    X(granularity, cuMemGetAllocationGranularity,                                                  \
      (size_t *, const cu_allocation_properties *, int))                                           \
    X(create, cuMemCreate,                                                                         \
      (cu_allocation *, size_t, const cu_allocation_properties *, unsigned long long))             \
    X(release, cuMemRelease, (cu_allocation))                                                      \
    X(export_handle, cuMemExportToShareableHandle,                                                 \
      (void *, cu_allocation, int, unsigned long long))                                            \
    X(import_handle, cuMemImportFromShareableHandle, (cu_allocation *, void *, int))               \
    X(reserve, cuMemAddressReserve,                                                                \
      (cu_address *, size_t, size_t, cu_address, unsigned long long))                              \
    X(unreserve, cuMemAddressFree, (cu_address, size_t))                                           \
    X(map, cuMemMap, (cu_address, size_t, size_t, cu_allocation, unsigned long long))              \
    X(unmap, cuMemUnmap, (cu_address, size_t))                                                     \
    X(set_access, cuMemSetAccess, (cu_address, size_t, const cu_access *, size_t))                 \
    X(stream_create, cuStreamCreate, (cu_stream *, unsigned))                                      \
    X(stream_destroy, cuStreamDestroy_v2, (cu_stream))                                             \
    X(stream_query, cuStreamQuery, (cu_stream))                                                    \
    X(stream_synchronize, cuStreamSynchronize, (cu_stream))                                        \
    X(stream_context, cuStreamGetCtx, (cu_stream, cu_context *))                                   \
    X(stream_id, cuStreamGetId, (cu_stream, unsigned long long *))                                 \
    X(stream_flags, cuStreamGetFlags, (cu_stream, unsigned *))                                     \
    X(stream_priority, cuStreamGetPriority, (cu_stream, int *))                                    \
    X(stream_wait_event, cuStreamWaitEvent, (cu_stream, cu_event, unsigned))                       \
    X(memory_operations, cuStreamBatchMemOp_v2,                                                    \
      (cu_stream, unsigned, cu_memory_operation *, unsigned))                                      \
    X(event_create, cuEventCreate, (cu_event *, unsigned))                                         \
    X(event_destroy, cuEventDestroy_v2, (cu_event))                                                \
    X(event_record, cuEventRecordWithFlags, (cu_event, cu_stream, unsigned))                       \
    X(event_query, cuEventQuery, (cu_event))                                                       \
    X(event_elapsed, cuEventElapsedTime, (float *, cu_event, cu_event))                            \
    X(capture_info, cuStreamGetCaptureInfo_v2,                                                     \
      (cu_stream, int *, uint64_t *, cu_graph *, const cu_node **, size_t *))                      \
    X(capture_mode_exchange, cuThreadExchangeStreamCaptureMode, (int *))                           \
    X(graph_add_record, cuGraphAddEventRecordNode,                                                 \
      (cu_node *, cu_graph, const cu_node *, size_t, cu_event))                                    \
    X(graph_add_edges, cuGraphAddDependencies,                                                     \
      (cu_graph, const cu_node *, const cu_node *, size_t))                                        \
    X(graph_remove_edges, cuGraphRemoveDependencies,                                               \
      (cu_graph, const cu_node *, const cu_node *, size_t))                                        \
    X(user_object_create, cuUserObjectCreate,                                                      \
      (cu_user_object *, void *, void (*)(void *), unsigned, unsigned))                            \
    X(graph_retain_object, cuGraphRetainUserObject, (cu_graph, cu_user_object, unsigned, unsigned))

struct driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DRIVER_FIELD(field, symbol, parameters) cu_result(*field) parameters;
    DRIVER_FUNCTIONS(DRIVER_FIELD)
#undef DRIVER_FIELD
    void *library; /* the dlopen handle */
};

/* Filled once driver_load has returned NULL. */
extern struct driver cu;

/* Loads the library, once, without starting CUDA. Returns NULL, or why there is no driver. */
const char *driver_load(void);

/* Such as "CUDA_ERROR_OUT_OF_MEMORY". */
const char *driver_error_name(cu_result result);

/* Describes a failed driver call, for ferry_last_error. `what` completes "could not ...". */
ferry_status driver_error(cu_result result, const char *what);

#endif
