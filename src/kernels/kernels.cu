/* All of Ferry's kernels, compiled as one module so that a context loads them in one step. */

#include "kernels/collective_kernels.cuh"
#include "kernels/combine_kernels.cuh"
#include "kernels/flag_kernel.cuh"
#include "kernels/heap_kernel.cuh"
#include "kernels/pack_kernel.cuh"
#include "kernels/packet_kernels.cuh"
#include "kernels/pipe_kernels.cuh"
#include "kernels/short_copy_kernel.cuh"
#include "kernels/strided_kernel.cuh"
#include "kernels/transfer_kernels.cuh"
