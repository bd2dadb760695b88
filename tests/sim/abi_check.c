/* Compares the hand-written ABI in device/driver.h and api.h with the toolkit's. It only has to
 * compile. */
#include <cuda.h>

/* The two headers declare the same functions with different types, so take only the constants. */
#define SIM_WITHOUT_PROTOTYPES
#include "api.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is " #theirs)
#define SAME_TYPE(ours, theirs)                                                                    \
    SAME(sizeof(ours), sizeof(theirs));                                                            \
    SAME(_Alignof(ours), _Alignof(theirs))
#define SAME_FIELD(ours, field, theirs, their_field)                                               \
    SAME(offsetof(ours, field), offsetof(theirs, their_field));                                    \
    SAME(sizeof((ours){0}.field), sizeof((theirs){0}.their_field))

SAME_TYPE(cu_result, CUresult);
SAME_TYPE(cu_address, CUdeviceptr);
SAME_TYPE(cu_allocation, CUmemGenericAllocationHandle);
SAME_TYPE(cu_uuid, CUuuid);
SAME_TYPE(cu_ipc_handle, CUipcMemHandle);

SAME_TYPE(cu_memory_operation, CUstreamBatchMemOpParams);
SAME_FIELD(cu_memory_operation, operation, CUstreamBatchMemOpParams, operation);
SAME_FIELD(cu_memory_operation, address, CUstreamBatchMemOpParams, waitValue.address);
SAME_FIELD(cu_memory_operation, value, CUstreamBatchMemOpParams, waitValue.value64);
SAME_FIELD(cu_memory_operation, flags, CUstreamBatchMemOpParams, waitValue.flags);
SAME_FIELD(cu_memory_operation, address, CUstreamBatchMemOpParams, writeValue.address);
SAME_FIELD(cu_memory_operation, value, CUstreamBatchMemOpParams, writeValue.value64);
SAME_FIELD(cu_memory_operation, flags, CUstreamBatchMemOpParams, writeValue.flags);

SAME_TYPE(cu_allocation_properties, CUmemAllocationProp);
SAME_FIELD(cu_allocation_properties, type, CUmemAllocationProp, type);
SAME_FIELD(cu_allocation_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(cu_allocation_properties, location_type, CUmemAllocationProp, location.type);
SAME_FIELD(cu_allocation_properties, device, CUmemAllocationProp, location.id);

SAME_TYPE(cu_rows, CUDA_MEMCPY2D);
SAME_FIELD(cu_rows, from.memory_type, CUDA_MEMCPY2D, srcMemoryType);
SAME_FIELD(cu_rows, from.address, CUDA_MEMCPY2D, srcDevice);
SAME_FIELD(cu_rows, from.pitch, CUDA_MEMCPY2D, srcPitch);
SAME_FIELD(cu_rows, to.memory_type, CUDA_MEMCPY2D, dstMemoryType);
SAME_FIELD(cu_rows, to.address, CUDA_MEMCPY2D, dstDevice);
SAME_FIELD(cu_rows, to.pitch, CUDA_MEMCPY2D, dstPitch);
SAME_FIELD(cu_rows, row_bytes, CUDA_MEMCPY2D, WidthInBytes);
SAME_FIELD(cu_rows, rows, CUDA_MEMCPY2D, Height);

SAME_TYPE(cu_access, CUmemAccessDesc);
SAME_FIELD(cu_access, location_type, CUmemAccessDesc, location.type);
SAME_FIELD(cu_access, device, CUmemAccessDesc, location.id);
SAME_FIELD(cu_access, flags, CUmemAccessDesc, flags);

SAME_TYPE(cu_launch_attribute, CUlaunchAttribute);
SAME_FIELD(cu_launch_attribute, value.flag, CUlaunchAttribute,
           value.programmaticStreamSerializationAllowed);
SAME_TYPE(cu_launch_form, CUlaunchConfig);
SAME_FIELD(cu_launch_form, block[0], CUlaunchConfig, blockDimX);
SAME_FIELD(cu_launch_form, shared_bytes, CUlaunchConfig, sharedMemBytes);
/* NOLINTNEXTLINE(bugprone-sizeof-expression): the size of the handle is meant */
SAME_FIELD(cu_launch_form, stream, CUlaunchConfig, hStream);
SAME_FIELD(cu_launch_form, attribute_count, CUlaunchConfig, numAttrs);
SAME(CU_LAUNCH_EARLY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(CU_FUNCTION_PTX_VERSION, CU_FUNC_ATTRIBUTE_PTX_VERSION);

SAME(CU_OK, CUDA_SUCCESS);
SAME(CU_ERR_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE);
SAME(CU_ERR_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(CU_ERR_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED);
SAME(CU_ERR_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED);
SAME(CU_ERR_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
SAME(CU_ERR_NOT_READY, CUDA_ERROR_NOT_READY);
SAME(CU_ERR_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED);

SAME(CU_DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(CU_DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(CU_DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(CU_DEVICE_64_BIT_MEMORY_OPERATIONS, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS);
#if CUDA_VERSION >= 12030
SAME(CU_DEVICE_MPS_ENABLED, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
#endif
SAME(CU_PEER_NATIVE_ATOMICS, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);

SAME(CU_POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT);
SAME(CU_POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME(CU_POINTER_DEVICE_ADDRESS, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
SAME(SIM_POINTER_HOST_ADDRESS, CU_POINTER_ATTRIBUTE_HOST_POINTER);
SAME(CU_POINTER_BUFFER_ID, CU_POINTER_ATTRIBUTE_BUFFER_ID);
SAME(CU_POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME(CU_POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME(CU_POINTER_IS_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE);
SAME(CU_POINTER_RANGE_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
SAME(CU_POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
SAME(CU_POINTER_IS_MAPPED, CU_POINTER_ATTRIBUTE_MAPPED);
SAME(CU_POINTER_POOL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
SAME(CU_MEMORY_HOST, CU_MEMORYTYPE_HOST);
SAME(CU_MEMORY_UNIFIED, CU_MEMORYTYPE_UNIFIED);
SAME(CU_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE);

SAME(CU_OPERATION_WAIT_64, CU_STREAM_MEM_OP_WAIT_VALUE_64);
SAME(CU_OPERATION_WRITE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64);

SAME(CU_STREAM_IS_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(CU_EVENT_NO_TIMING, CU_EVENT_DISABLE_TIMING);
SAME(CU_EVENT_EXTERNAL, CU_EVENT_RECORD_EXTERNAL);
SAME(CU_EVENT_EXTERNAL, CU_EVENT_WAIT_EXTERNAL);
SAME(CU_CAPTURE_ACTIVE, CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME(SIM_CAPTURE_INVALIDATED, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
SAME(SIM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_GLOBAL);
SAME(SIM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME(CU_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CU_USER_OBJECT_NO_SYNC, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME(CU_USER_OBJECT_MOVE, CU_GRAPH_USER_OBJECT_MOVE);

SAME(CU_REGISTER_PORTABLE_MAPPED, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
SAME(SIM_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
SAME(SIM_ATTACH_GLOBAL, CU_MEM_ATTACH_GLOBAL);
SAME(SIM_ATTACH_HOST, CU_MEM_ATTACH_HOST);
SAME(CU_IPC_LAZY_PEER_ACCESS, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
SAME(CU_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME(CU_HANDLE_DESCRIPTOR, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME(CU_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(SIM_ACCESS_READ, CU_MEM_ACCESS_FLAGS_PROT_READ);
SAME(CU_ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

#define SAME_ERROR(name, value) SAME(value, CUDA_ERROR_##name);
SIM_ERRORS(SAME_ERROR)
