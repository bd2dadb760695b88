/* The part of the CUDA runtime that these tests call, declared so that they need no toolkit. */
#ifndef FERRY_TESTS_GPUS_RUNTIME_H
#define FERRY_TESTS_GPUS_RUNTIME_H

#include "sim/api.h"

typedef struct {
    unsigned x, y, z;
} dim3;

typedef struct {
    cuda_pointer_start start;
    void *rest[10];
} pointer_description;

typedef struct {
    _Alignas(8) char bytes[1100];
} device_properties;

#if RUNTIME == 12
#define cudaGetDeviceProperties cudaGetDeviceProperties_v2
#endif

#pragma GCC visibility push(default)
int cudaRuntimeGetVersion(int *version);
const char *cudaGetErrorString(int error);
int cudaGetLastError(void);
int cudaPeekAtLastError(void);
int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status);
int cudaGetDeviceCount(int *count);
int cudaGetDeviceProperties(device_properties *properties, int device);
int cudaSetDevice(int device);
int cudaGetDevice(int *device);
int cudaDeviceReset(void);
int cudaDeviceSynchronize(void);
int cudaDeviceCanAccessPeer(int *can, int device, int peer);
int cudaDeviceEnablePeerAccess(int peer, unsigned flags);
int cudaDeviceDisablePeerAccess(int peer);
int cudaMalloc(cu_address *address, size_t bytes);
int cudaMallocAsync(cu_address *address, size_t bytes, cu_stream stream);
int cudaFree(cu_address address);
int cudaFreeAsync(cu_address address, cu_stream stream);
int cudaMemGetInfo(size_t *free_bytes, size_t *total);
int cudaPointerGetAttributes(pointer_description *description, cu_address address);
int cudaMemcpyPeer(cu_address to, int target, cu_address from, int source, size_t bytes);
int cudaMemcpyPeerAsync(cu_address to, int target, cu_address from, int source, size_t bytes,
                        cu_stream stream);
int cudaStreamCreate(cu_stream *stream);
int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                     cu_stream stream);
int cudaIpcGetMemHandle(cu_ipc_handle *handle, cu_address address);
int cudaIpcOpenMemHandle(cu_address *address, cu_ipc_handle handle, unsigned flags);
#pragma GCC visibility pop

#endif
