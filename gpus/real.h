/* NVIDIA's own libraries, reached past the layer. */
#ifndef FERRY_GPUS_REAL_H
#define FERRY_GPUS_REAL_H

#include <stdbool.h>

#include "abi.h"

enum library {
    DRIVER,
    RUNTIME_12,
    RUNTIME_13,
    NVML,
    LIBRARIES
};

/* X(field, exported symbol, parameters): what the layer calls of its own accord. */
#define REAL_FUNCTIONS(X)                                                                          \
    X(init, cuInit, (unsigned))                                                                    \
    X(device_count, cuDeviceGetCount, (int *))                                                     \
    X(device_attribute, cuDeviceGetAttribute, (int *, int, int))                                   \
    X(primary_retain, cuDevicePrimaryCtxRetain, (cu_context *, int))                               \
    X(primary_release, cuDevicePrimaryCtxRelease_v2, (int))                                        \
    X(primary_state, cuDevicePrimaryCtxGetState, (int, unsigned *, int *))                         \
    X(context_create, cuCtxCreate_v2, (cu_context *, unsigned, int))                               \
    X(context_destroy, cuCtxDestroy_v2, (cu_context))                                              \
    X(context_current, cuCtxGetCurrent, (cu_context *))                                            \
    X(context_set, cuCtxSetCurrent, (cu_context))                                                  \
    X(context_push, cuCtxPushCurrent_v2, (cu_context))                                             \
    X(context_pop, cuCtxPopCurrent_v2, (cu_context *))                                             \
    X(context_device, cuCtxGetDevice, (int *))                                                     \
    X(context_set_flags, cuCtxSetFlags, (unsigned))                                                \
    X(context_from_green, cuCtxFromGreenCtx, (cu_context *, void *))                               \
    X(enable_peer, cuCtxEnablePeerAccess, (cu_context, unsigned))                                  \
    X(disable_peer, cuCtxDisablePeerAccess, (cu_context))                                          \
    X(copy_peer, cuMemcpyPeerAsync,                                                                \
      (cu_address, cu_context, cu_address, cu_context, size_t, cu_stream))                         \
    X(copy_peer_in_order, cuMemcpyPeer, (cu_address, cu_context, cu_address, cu_context, size_t))  \
    X(capture_mode_exchange, cuThreadExchangeStreamCaptureMode, (int *))                           \
    X(stream_context, cuStreamGetCtx, (cu_stream, cu_context *))                                   \
    X(pointer_attributes, cuPointerGetAttributes, (unsigned, const int *, void **, cu_address))    \
    X(free, cuMemFree_v2, (cu_address))                                                            \
    X(pool_create, cuMemPoolCreate, (cu_pool *, const cu_pool_properties *))                       \
    X(pool_allocate, cuMemAllocFromPoolAsync, (cu_address *, size_t, cu_pool, cu_stream))

struct real_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define REAL_FIELD(field, symbol, parameters) cu_result(*field) parameters;
    REAL_FUNCTIONS(REAL_FIELD)
#undef REAL_FIELD
};

/* Filled once real_load has returned true. What the driver is too old for stays NULL. */
extern struct real_driver real;
bool real_load(void);

/* NULL if the library lacks it. A runtime is only found if the program has loaded it. */
void *real_find(enum library library, const char *symbol);

#endif
