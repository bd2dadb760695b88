/* What Ferry's kernels take from CUDA beyond its built-in functions. The simulated driver has a
 * version for the CPU, so all PTX belongs here. */
#ifndef FERRY_KERNELS_INSTRUCTIONS_CUH
#define FERRY_KERNELS_INSTRUCTIONS_CUH

#include <stdint.h>

#define DEVICE_FUNCTION __device__ __forceinline__
/* One copy, out of the way of the usual path. */
#define RARE_FUNCTION static __device__ __noinline__

/* Lets a kernel take its parameter's address without a copy to local memory. */
#if __CUDA_ARCH__ >= 700
#define KERNEL_PARAMETER(Type) const __grid_constant__ Type
#define READ_PARAMETER(word) load_anywhere(&(word))
#else
#define KERNEL_PARAMETER(Type) const Type
#define READ_PARAMETER(word) (word)
#endif

/* For lanes that read different words of a parameter, which the cache of constants would serve one
 * by one. With nvcc 13.0 a volatile read of a parameter faults. */
DEVICE_FUNCTION uint64_t load_anywhere(const uint64_t *address)
{
    uint64_t word;
    asm("ld.u64 %0, [%1];" : "=l"(word) : "l"(address));
    return word;
}

/* A plain access to global memory passes through this, so that the simulated driver can check it.
 * It is a read if T is const. */
template <typename T> DEVICE_FUNCTION T *reach(T *address, uint64_t /* count */ = 1)
{
    return address;
}

/* Polls a word of shared memory, or of global memory that has been reached. */
template <typename T> DEVICE_FUNCTION T load_fresh(const T &from)
{
    return *(const volatile T *)&from;
}

DEVICE_FUNCTION uint4 load_fresh_vector(uint64_t address)
{
    uint4 v;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address)
                 : "memory");
    return v;
}

/* For words that another processor polls. Neither is ordered after earlier stores. */
DEVICE_FUNCTION void store_fresh(uint64_t address, uint64_t value)
{
    *(volatile uint64_t *)address = value;
}

DEVICE_FUNCTION void store_fresh_vector(uint64_t address, uint4 v)
{
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
                 : "memory");
}

/* Acquires, at the scope of the GPU. That also drops the multiprocessor's stale copy, so its later
 * blocks find a fresh one. */
DEVICE_FUNCTION uint64_t load_acquiring(const uint64_t *address)
{
#if __CUDA_ARCH__ >= 700
    uint64_t word;
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(word) : "l"(address) : "memory");
    return word;
#else
    return *(const volatile uint64_t *)address;
#endif
}

/* Acquires, at the scope of the system. */
DEVICE_FUNCTION uint64_t flag_load(uint64_t address)
{
    uint64_t value;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
#else
    value = *(const volatile uint64_t *)address;
    __threadfence_system();
#endif
    return value;
}

/* Releases, at the scope of the system. That covers what the rest of the block wrote before its
 * latest barrier. */
DEVICE_FUNCTION void flag_store(uint64_t address, uint64_t value)
{
#if __CUDA_ARCH__ >= 700
    asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
#else
    __threadfence_system();
    *(volatile uint64_t *)address = value;
#endif
}

DEVICE_FUNCTION void pause_briefly()
{
#if __CUDA_ARCH__ >= 700
    __nanosleep(100);
#endif
}

/* While a thread polls shared memory. The other warps run anyway. */
DEVICE_FUNCTION void yield_to_block()
{
}

/* For a kernel that is launched early, before its first access to global memory. */
DEVICE_FUNCTION void await_earlier_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

/* The next kernel's blocks may take room once all of this one's have said so, or ended. */
DEVICE_FUNCTION void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE_FUNCTION uint64_t read_nanoseconds()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* The whole warp calls the rest. */
constexpr unsigned WHOLE_WARP = 0xffffffff;

/* Also orders the lanes' accesses to memory. */
DEVICE_FUNCTION void warp_sync()
{
    __syncwarp();
}

DEVICE_FUNCTION bool warp_any(bool vote)
{
    return __any_sync(WHOLE_WARP, vote);
}

DEVICE_FUNCTION uint4 vector_of_lane(uint4 v, unsigned source)
{
    return make_uint4(__shfl_sync(WHOLE_WARP, v.x, source), __shfl_sync(WHOLE_WARP, v.y, source),
                      __shfl_sync(WHOLE_WARP, v.z, source), __shfl_sync(WHOLE_WARP, v.w, source));
}

#endif
