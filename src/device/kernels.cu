/* All of Ferry's kernels, compiled as one module so that a context loads them in one step. */

/* Lets a kernel take its parameter's address without a copy to local memory. */
#if __CUDA_ARCH__ >= 700
#define KERNEL_PARAMETER const __grid_constant__
#else
#define KERNEL_PARAMETER const
#endif

#include "device/combine_kernels.cuh"
#include "device/flag_kernel.cuh"
#include "device/heap_kernel.cuh"
#include "device/pack_kernel.cuh"
#include "device/strided_kernel.cuh"
#include "device/transfer_kernels.cuh"
