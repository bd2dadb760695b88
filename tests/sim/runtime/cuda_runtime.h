/* As much of the CUDA runtime as the NVSHMEM tests and examples use, over the simulated driver, so
 * that a C++ compiler can build them. launches.sed rewrites their launches. Their own loads and
 * stores need SIM_OPEN_MEMORY=1. */
#ifndef FERRY_SIM_CUDA_RUNTIME_H
#define FERRY_SIM_CUDA_RUNTIME_H

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <tuple>
#include <unistd.h>
#include <utility>

extern "C" {
#include "../api.h"
}
#include "../primitives.cuh"

#define NVSHMEM_EITHER_(in_kernel, on_host) (sim_place() ? (in_kernel) : (on_host))

using cudaError_t = cu_result;
using cudaStream_t = cu_stream;

enum {
    cudaSuccess = CU_OK,
    cudaStreamNonBlocking = CU_STREAM_IS_NON_BLOCKING,
    cudaDevAttrMultiProcessorCount = CU_DEVICE_MULTIPROCESSORS
};

enum cudaMemcpyKind {
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDefault
};

struct dim3 : sim_size {
    dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
        : sim_size{width, height, depth}
    {
    }
};

inline void __trap()
{
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

inline const char *cudaGetErrorString(cudaError_t error)
{
    const char *name = "unknown";
    cuGetErrorName(error, &name);
    return name;
}

inline cudaError_t cudaGetDeviceCount(int *count)
{
    cu_result result = cuInit(0);
    return result == CU_OK ? cuDeviceGetCount(count) : result;
}

inline cudaError_t cudaSetDevice(int device)
{
    cu_context context = nullptr;
    cuInit(0);
    cu_result result = cuDevicePrimaryCtxRetain(&context, device);
    return result == CU_OK ? cuCtxSetCurrent(context) : result;
}

inline cudaError_t cudaGetDevice(int *device)
{
    cu_context context = nullptr;
    if (cuCtxGetCurrent(&context) != CU_OK || !context)
        cudaSetDevice(0);
    return cuCtxGetDevice(device);
}

#define cudaDeviceGetAttribute cuDeviceGetAttribute
#define cudaDeviceSynchronize cuCtxSynchronize
#define cudaStreamCreateWithFlags cuStreamCreate
#define cudaStreamSynchronize cuStreamSynchronize
#define cudaStreamDestroy cuStreamDestroy_v2

template <class T> cudaError_t cudaMalloc(T **memory, size_t bytes)
{
    return cuMemAlloc_v2((cu_address *)memory, bytes);
}

inline cudaError_t cudaFree(void *memory)
{
    return cuMemFree_v2((cu_address)memory);
}

inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                                   cudaMemcpyKind /* kind */, cudaStream_t stream)
{
    return cuMemcpyAsync((cu_address)to, (cu_address)from, bytes, stream);
}

inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind /* kind */)
{
    return cuMemcpy((cu_address)to, (cu_address)from, bytes);
}

template <class T> cudaError_t cudaMemcpyToSymbol(T &symbol, const void *from, size_t bytes)
{
    int device = 0;
    memcpy(&symbol, from, bytes);
    return cudaGetDevice(&device);
}

template <class... Parameters> struct sim_launcher {
    void (*kernel)(Parameters...);
    dim3 grid, block;
    cudaStream_t stream;

    struct call {
        void (*kernel)(Parameters...);
        std::tuple<Parameters...> arguments;
    };

    sim_launcher(void (*function)(Parameters...), dim3 blocks, dim3 threads,
                 size_t /* shared_bytes */ = 0, cudaStream_t on = nullptr)
        : kernel(function), grid(blocks), block(threads), stream(on)
    {
    }
    static void run(const void *packed)
    {
        std::apply(((const call *)packed)->kernel, ((const call *)packed)->arguments);
    }
    cudaError_t operator()(Parameters... arguments) const
    {
        call packed = {kernel, {arguments...}};
        sim_kernel launch = {run, grid, block, false, false};
        return sim_launch(&launch, &packed, sizeof packed, stream);
    }
    template <size_t... PLACES>
    cudaError_t unpack(void **arguments, std::index_sequence<PLACES...> /* places */) const
    {
        return (*this)(*(Parameters *)arguments[PLACES]...);
    }
};

/* A kernel that is launched by its address must first tell its parameters' types. */
using sim_starter = cudaError_t (*)(const void *, dim3, dim3, void **, cudaStream_t);
inline std::map<const void *, sim_starter> sim_starters;

template <class... Parameters> const void *sim_address_of(void (*kernel)(Parameters...))
{
    sim_starters[(const void *)kernel] = [](const void *address, dim3 grid, dim3 block,
                                            void **arguments, cudaStream_t on) {
        return sim_launcher((void (*)(Parameters...))address, grid, block, 0, on)
            .unpack(arguments, std::index_sequence_for<Parameters...>());
    };
    return (const void *)kernel;
}

inline cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block,
                                               void **arguments, size_t /* shared_bytes */,
                                               cudaStream_t stream)
{
    return sim_starters.at(kernel)(kernel, grid, block, arguments, stream);
}

inline cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks,
                                                                 const void * /* kernel */,
                                                                 int /* threads */,
                                                                 size_t /* shared_bytes */)
{
    *blocks = 1;
    return cudaSuccess;
}

#endif
