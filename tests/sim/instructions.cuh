/* Takes the place of src/kernels/instructions.cuh, and of the CUDA built-ins that Ferry's kernels
 * use, for a C++ compiler and threads.h. */
#ifndef FERRY_KERNELS_INSTRUCTIONS_CUH
#define FERRY_KERNELS_INSTRUCTIONS_CUH

#include <string.h>
#include <type_traits>

#include "primitives.cuh"

#define DEVICE_FUNCTION inline
#define RARE_FUNCTION inline
#define __launch_bounds__(...)
/* A block has a thread of the CPU to itself until it ends. */
#define __shared__ static thread_local
/* By value, every thread would copy kilobytes. */
#define KERNEL_PARAMETER(Type) const Type &
#define READ_PARAMETER(word) (word)

struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w)
{
    return {x, y, z, w};
}

template <typename T> T min(T a, T b)
{
    return a < b ? a : b;
}

#define __ffsll __builtin_ffsll

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits)
{
    return (unsigned)(((uint64_t)high << 32 | low) >> bits % 32);
}

/* ---- Loads and stores ---- */

template <typename T> T *reach(T *address, uint64_t count = 1)
{
    auto reach_bytes = std::is_const_v<T> ? sim_reach_to_read : sim_reach_to_write;
    return (T *)reach_bytes((uintptr_t)address, count * sizeof(T), alignof(T));
}

template <typename T> T __ldca(const T *address)
{
    return *reach(address);
}
#define __ldcg __ldca

template <typename T> void __stwb(T *address, T value)
{
    *reach(address) = value;
}
#define __stcs __stwb

template <typename T> T load_fresh(const T &from)
{
    T value = __atomic_load_n(&from, __ATOMIC_ACQUIRE);
    sim_poll(&from, (uint32_t)value);
    return value;
}

/* A GPU moves each half of a vector as one. */
inline uint4 load_fresh_vector(uint64_t address)
{
    const uint64_t *halves = (const uint64_t *)reach((const uint4 *)address);
    uint64_t low = __atomic_load_n(halves, __ATOMIC_RELAXED);
    uint64_t high = __atomic_load_n(halves + 1, __ATOMIC_RELAXED);
    return {(unsigned)low, (unsigned)(low >> 32), (unsigned)high, (unsigned)(high >> 32)};
}

inline void store_fresh_vector(uint64_t address, uint4 v)
{
    uint64_t *halves = (uint64_t *)reach((uint4 *)address);
    __atomic_store_n(halves, (uint64_t)v.y << 32 | v.x, __ATOMIC_RELAXED);
    __atomic_store_n(halves + 1, (uint64_t)v.w << 32 | v.z, __ATOMIC_RELAXED);
}

inline void store_fresh(uint64_t address, uint64_t value)
{
    sim_store_flag(address, value);
}

inline uint64_t load_acquiring(const uint64_t *address)
{
    return __atomic_load_n(reach(address), __ATOMIC_ACQUIRE);
}

inline uint64_t flag_load(uint64_t address)
{
    return load_fresh(*reach((const uint64_t *)address));
}

inline void flag_store(uint64_t address, uint64_t value)
{
    sim_store_flag(address, value);
}

/* ---- Atomics, on shared memory or on global memory that has been reached ---- */

template <typename T> T atomicAdd(T *word, std::common_type_t<T> value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST);
}

template <typename T> T atomicSub(T *word, std::common_type_t<T> value)
{
    return __atomic_fetch_sub(word, value, __ATOMIC_SEQ_CST);
}

template <typename T> T atomicOr(T *word, std::common_type_t<T> value)
{
    return __atomic_fetch_or(word, value, __ATOMIC_SEQ_CST);
}

template <typename T> T atomicExch(T *word, std::common_type_t<T> value)
{
    T old = __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);
    sim_wake(word);
    return old;
}

inline unsigned atomicInc(unsigned *word, unsigned most)
{
    for (;;) {
        unsigned old = __atomic_load_n(word, __ATOMIC_RELAXED);
        if (__sync_bool_compare_and_swap(word, old, old >= most ? 0 : old + 1))
            return old;
    }
}

#define read_nanoseconds ferry::detail::nanoseconds
#define __threadfence ferry::detail::fence_gpu
#define __threadfence_system ferry::detail::fence_system

/* ---- Other threads ---- */

inline int __syncthreads_or(int vote)
{
    return (int)sim_meet(false, vote != 0);
}

inline void warp_sync()
{
    sim_meet(true, 0);
}

inline bool warp_any(bool vote)
{
    return sim_meet(true, vote);
}

inline uint4 vector_of_lane(uint4 v, unsigned source)
{
    sim_vector bits;
    memcpy(&bits, &v, sizeof v);
    bits = sim_shuffle(bits, source);
    memcpy(&v, &bits, sizeof v);
    return v;
}

#define yield_to_block sim_pause
#define await_earlier_kernel sim_await_earlier_kernel

inline void let_next_kernel_start()
{
}

inline void pause_briefly()
{
    sim_pause();
}

#endif
