/* The part of the driver's ABI that the simulator exports: Ferry's table, and what tests need. */
#ifndef FERRY_SIM_API_H
#define FERRY_SIM_API_H

#include "../../gpus/abi.h"

typedef struct CUgraphExec_st *cu_graph_exec;

/* X(name after CUDA_ERROR_, value), for the errors that driver.h does not name. */
#define SIM_ERRORS(X)                                                                              \
    X(INVALID_DEVICE, 101)                                                                         \
    X(INVALID_CONTEXT, 201)                                                                        \
    X(ALREADY_MAPPED, 208)                                                                         \
    X(PEER_ACCESS_UNSUPPORTED, 217)                                                                \
    X(INVALID_HANDLE, 400)                                                                         \
    X(ILLEGAL_STATE, 401)                                                                          \
    X(NOT_FOUND, 500)                                                                              \
    X(ILLEGAL_ADDRESS, 700)                                                                        \
    X(PEER_ACCESS_ALREADY_ENABLED, 704)                                                            \
    X(CONTEXT_IS_DESTROYED, 709)                                                                   \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712)                                                         \
    X(HOST_MEMORY_NOT_REGISTERED, 713)                                                             \
    X(NOT_PERMITTED, 800)                                                                          \
    X(STREAM_CAPTURE_UNSUPPORTED, 900)                                                             \
    X(STREAM_CAPTURE_INVALIDATED, 901)                                                             \
    X(STREAM_CAPTURE_MERGE, 902)                                                                   \
    X(STREAM_CAPTURE_UNMATCHED, 903)                                                               \
    X(STREAM_CAPTURE_UNJOINED, 904)                                                                \
    X(STREAM_CAPTURE_ISOLATION, 905)                                                               \
    X(STREAM_CAPTURE_IMPLICIT, 906)                                                                \
    X(CAPTURED_EVENT, 907)                                                                         \
    X(STREAM_CAPTURE_WRONG_THREAD, 908)

enum {
#define SIM_ERROR_VALUE(name, value) SIM_ERR_##name = (value),
    SIM_ERRORS(SIM_ERROR_VALUE)
#undef SIM_ERROR_VALUE
};

enum {
    SIM_STREAM_LEGACY = 1,
    SIM_STREAM_PER_THREAD = 2,
    SIM_CAPTURE_INVALIDATED = 2,
    SIM_CAPTURE_MODE_GLOBAL = 0,
    SIM_CAPTURE_MODE_THREAD_LOCAL = 1,
    SIM_POINTER_HOST_ADDRESS = 4,
    SIM_REGISTER_PORTABLE = 1,
    SIM_ACCESS_READ = 1,
    SIM_ATTACH_GLOBAL = 1,
    SIM_ATTACH_HOST = 2
};

/* In the form of DRIVER_FUNCTIONS. */
#define SIM_TEST_FUNCTIONS(X)                                                                      \
    X(device_get, cuDeviceGet, (int *, int))                                                       \
    X(can_access_peer, cuDeviceCanAccessPeer, (int *, int, int))                                   \
    X(context_create, cuCtxCreate_v2, (cu_context *, unsigned, int))                               \
    X(context_destroy, cuCtxDestroy_v2, (cu_context))                                              \
    X(enable_peer_access, cuCtxEnablePeerAccess, (cu_context, unsigned))                           \
    X(allocate_managed, cuMemAllocManaged, (cu_address *, size_t, unsigned))                       \
    X(allocate_async, cuMemAllocAsync, (cu_address *, size_t, cu_stream))                          \
    X(free_async, cuMemFreeAsync, (cu_address, cu_stream))                                         \
    X(host_allocate, cuMemHostAlloc, (void **, size_t, unsigned))                                  \
    X(host_free, cuMemFreeHost, (void *))                                                          \
    X(copy_blocking, cuMemcpy, (cu_address, cu_address, size_t))                                   \
    X(stream_create_with_priority, cuStreamCreateWithPriority, (cu_stream *, unsigned, int))       \
    X(launch_host_function, cuLaunchHostFunc, (cu_stream, void (*)(void *), void *))               \
    X(event_record_plain, cuEventRecord, (cu_event, cu_stream))                                    \
    X(event_synchronize, cuEventSynchronize, (cu_event))                                           \
    X(capture_begin, cuStreamBeginCapture_v2, (cu_stream, int))                                    \
    X(capture_end, cuStreamEndCapture, (cu_stream, cu_graph *))                                    \
    X(graph_instantiate, cuGraphInstantiateWithFlags,                                              \
      (cu_graph_exec *, cu_graph, unsigned long long))                                             \
    X(graph_launch, cuGraphLaunch, (cu_graph_exec, cu_stream))                                     \
    X(graph_destroy, cuGraphDestroy, (cu_graph))                                                   \
    X(graph_exec_destroy, cuGraphExecDestroy, (cu_graph_exec))                                     \
    X(module_unload, cuModuleUnload, (cu_module))

/* Those that only the layer of --gpus and its tests need. */
#define SIM_DEVICE_FUNCTIONS(X)                                                                    \
    X(function, cuGetProcAddress_v2, (const char *, void **, int, uint64_t, int *))                \
    X(whole_uuid, cuDeviceGetUuid, (cu_uuid *, int))                                               \
    X(total_memory, cuDeviceTotalMem_v2, (size_t *, int))                                          \
    X(bus_id, cuDeviceGetPCIBusId, (char *, int, int))                                             \
    X(find_bus_id, cuDeviceGetByPCIBusId, (int *, const char *))                                   \
    X(primary_state, cuDevicePrimaryCtxGetState, (int, unsigned *, int *))                         \
    X(primary_reset, cuDevicePrimaryCtxReset_v2, (int))                                            \
    X(context_push, cuCtxPushCurrent_v2, (cu_context))                                             \
    X(context_pop, cuCtxPopCurrent_v2, (cu_context *))                                             \
    X(disable_peer_access, cuCtxDisablePeerAccess, (cu_context))                                   \
    X(copy_peer, cuMemcpyPeer, (cu_address, cu_context, cu_address, cu_context, size_t))           \
    X(copy_peer_async, cuMemcpyPeerAsync,                                                          \
      (cu_address, cu_context, cu_address, cu_context, size_t, cu_stream))                         \
    X(get_access, cuMemGetAccess, (unsigned long long *, const cu_location *, cu_address))         \
    X(retain_allocation, cuMemRetainAllocationHandle, (cu_allocation *, void *))                   \
    X(describe_allocation, cuMemGetAllocationPropertiesFromHandle,                                 \
      (cu_allocation_properties *, cu_allocation))                                                 \
    X(default_pool, cuDeviceGetDefaultMemPool, (cu_pool *, int))                                   \
    X(current_pool, cuDeviceGetMemPool, (cu_pool *, int))                                          \
    X(set_pool, cuDeviceSetMemPool, (int, cu_pool))                                                \
    X(pool_create, cuMemPoolCreate, (cu_pool *, const cu_pool_properties *))                       \
    X(pool_destroy, cuMemPoolDestroy, (cu_pool))                                                   \
    X(pool_set_access, cuMemPoolSetAccess, (cu_pool, const cu_access *, size_t))                   \
    X(pool_get_access, cuMemPoolGetAccess, (int *, cu_pool, cu_location *))                        \
    X(pool_allocate, cuMemAllocFromPoolAsync, (cu_address *, size_t, cu_pool, cu_stream))

#define SIM_FUNCTIONS(X) DRIVER_FUNCTIONS(X) SIM_TEST_FUNCTIONS(X) SIM_DEVICE_FUNCTIONS(X)

#ifndef SIM_WITHOUT_PROTOTYPES
#define SIM_PROTOTYPE(field, symbol, parameters)                                                   \
    __attribute__((visibility("default"))) cu_result symbol parameters;
SIM_FUNCTIONS(SIM_PROTOTYPE)
#undef SIM_PROTOTYPE
#endif

#endif
