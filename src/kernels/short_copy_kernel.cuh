/* The kernel that runs short_copy_args. */
#ifndef FERRY_KERNELS_SHORT_COPY_KERNEL_CUH
#define FERRY_KERNELS_SHORT_COPY_KERNEL_CUH

#include "kernels/kernel_args.h"
#include "kernels/pack_kernel.cuh"

extern "C" __global__ void ferry_short_copy(KERNEL_PARAMETER(short_copy_args) args)
{
    uint32_t step = gridDim.x * blockDim.x * args.word_bytes;
    for (uint32_t at = (blockIdx.x * blockDim.x + threadIdx.x) * args.word_bytes; at < args.bytes;
         at += step)
        if (args.word_bytes == 16)
            move_word<uint4>(args.to + at, args.from + at);
        else
            move_word<uint32_t>(args.to + at, args.from + at);
    __syncthreads();
    if (threadIdx.x == 0)
        flag_store(args.bells + blockIdx.x * sizeof(uint64_t), args.ring);
}

#endif
