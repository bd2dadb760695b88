/* The kernels that run combine_args: one for copies, and one for each type. A block works on one
 * task, and the task's blocks take its strips in turn. */
#ifndef FERRY_KERNELS_COMBINE_KERNELS_CUH
#define FERRY_KERNELS_COMBINE_KERNELS_CUH

#include "kernels/kernel_args.h"
#include "kernels/relay.cuh"
#include "kernels/totals.cuh"
#include "kernels/vectors.cuh"

/* A block's task, and its place among that task's blocks. */
struct Work {
    const combine_args &args;
    kernel_task task;
    unsigned block, blocks;

    DEVICE_FUNCTION explicit Work(const combine_args &all) : args(all)
    {
        int index = 0;
        for (int step = KERNEL_MAX_TASKS / 2; step > 0; step /= 2)
            if (index + step < args.task_count &&
                args.tasks[index + step].first_block <= blockIdx.x)
                index += step;
        task = args.tasks[index];
        block = blockIdx.x - task.first_block;
        blocks = (index + 1 < args.task_count ? args.tasks[index + 1].first_block : gridDim.x) -
                 task.first_block;
    }

    DEVICE_FUNCTION uint64_t source(int index) const
    {
        return args.operands[task.first_operand + index];
    }

    DEVICE_FUNCTION uint64_t target(int index) const
    {
        return source(task.source_count + index);
    }

    DEVICE_FUNCTION Layout layout(unsigned element_bytes) const
    {
        unsigned head = Layout::head_for(target(0), element_bytes), shifts = 0;
#pragma unroll 1
        for (int i = 0; i < task.source_count + task.target_count; i++)
            shifts |= (unsigned)source(i) + head;
        return Layout(task.bytes, head, misalignment(shifts) != 0);
    }

    /* This thread's byte of the edges, if it is below edge_bytes. They go to the last threads,
     * which in a small task have no strip. */
    DEVICE_FUNCTION unsigned edge_byte(unsigned element_bytes) const
    {
        return block == 0 ? (GRID_COMBINE_THREADS - 1 - threadIdx.x) * element_bytes
                          : Layout::MOST_EDGE_BYTES;
    }

    template <int Rows, typename Function>
    DEVICE_FUNCTION void each_strip(const Layout &layout, Function function) const
    {
        constexpr unsigned WARPS = GRID_COMBINE_THREADS / WARP_LANES;
        uint64_t vectors = Rows * layout.row_vectors;
#pragma unroll 1
        for (uint64_t first = (block * WARPS + threadIdx.x / WARP_LANES) * vectors;
             first < layout.vectors; first += blocks * WARPS * vectors)
            function(Strip<Rows>(layout, first));
    }

    template <int Rows>
    DEVICE_FUNCTION void store(const Strip<Rows> &strip, const uint4 (&rows)[Rows]) const
    {
#pragma unroll 1
        for (int i = 0; i < task.target_count; i++)
            strip_store(strip, target(i), rows);
    }
};

extern "C" __global__ void __launch_bounds__(GRID_COMBINE_THREADS)
    ferry_copy(KERNEL_PARAMETER(combine_args) args)
{
    Work work(args);
    Layout layout = work.layout(1);
    if (relay_halted(args) || args.task_count == 0)
        return;
    if (work.edge_byte(1) < layout.edge_bytes) {
        uint64_t offset = layout.edge_offset(work.edge_byte(1));
        uint8_t byte = Settled::byte(work.source(0) + offset);
#pragma unroll 1
        for (int i = 0; i < work.task.target_count; i++)
            *reach((uint8_t *)(work.target(i) + offset)) = byte;
    }
    work.each_strip<GRID_COMBINE_ROWS>(layout, [&](const Strip<GRID_COMBINE_ROWS> &strip) {
        uint4 rows[GRID_COMBINE_ROWS];
        strip_fetch<Settled>(strip, work.source(0), rows);
        strip_align(strip, work.source(0), rows);
        work.store(strip, rows);
    });
}

/* With one vector a thread, a copy is at its fastest only if a block does next to nothing else. The
 * grid is a tile's blocks, by the targets if they are taken in turn, by the tiles of all tasks. */
extern "C" __global__ void __launch_bounds__(GRID_COMBINE_THREADS)
    ferry_copy_even(KERNEL_PARAMETER(combine_args) args)
{
    unsigned task_index = blockIdx.z >> args.tile_bits;
    unsigned tile = blockIdx.z - (task_index << args.tile_bits);
    const kernel_task &task = args.tasks[task_index];
    const uint64_t *operands = args.operands + task.first_operand;
    uint64_t offset =
        (((uint64_t)tile * gridDim.x + blockIdx.x) * GRID_COMBINE_THREADS + threadIdx.x) *
        VECTOR_BYTES;
    if (relay_halted(args) || offset >= task.bytes)
        return;
    uint4 vector = Settled::vector(operands[0] + offset);
#pragma unroll 1
    for (unsigned target = blockIdx.y; target < task.target_count; target += gridDim.y)
        if (task.target_count >= GRID_STREAMED_TARGETS)
            __stcs((uint4 *)(operands[1 + target] + offset), vector);
        else
            store_vector(operands[1 + target] + offset, vector);
}

/* A thread's part of a strip. */
template <typename E, int Rows> struct BodyPart {
    static constexpr int LANES = Rows * VECTOR_BYTES / sizeof(typename E::Stored);
    static constexpr int BATCH = 4 / Rows;
    using Fetched = uint4[Rows];

    const Strip<Rows> &strip;

    DEVICE_FUNCTION void fetch(uint64_t source, Fetched &rows) const
    {
        strip_fetch<Settled>(strip, source, rows);
    }

    DEVICE_FUNCTION void unpack(uint64_t source, Fetched &rows, uint32_t (&words)[Rows * 4]) const
    {
        strip_align(strip, source, rows);
        words_of(rows, words);
    }

    DEVICE_FUNCTION void store(const Work &work, const uint32_t (&words)[Rows * 4]) const
    {
        uint4 rows[Rows];
#pragma unroll
        for (int row = 0; row < Rows; row++)
            rows[row] = vector_of(words, row);
        work.store(strip, rows);
    }
};

/* One element of the edges, which may not even be aligned to its size. */
template <typename E> struct EdgePart {
    static constexpr int LANES = 1;
    static constexpr int BATCH = 4;
    static constexpr int SIZE = sizeof(typename E::Stored);
    using Fetched = uint32_t[(SIZE + 3) / 4];

    uint64_t offset;

    DEVICE_FUNCTION void fetch(uint64_t source, Fetched &words) const
    {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            words[i / 4] = (i % 4 ? words[i / 4] : 0) | (uint32_t)Settled::byte(source + offset + i)
                                                            << i % 4 * 8;
    }

    DEVICE_FUNCTION void unpack(uint64_t, Fetched &fetched, Fetched &words) const
    {
        assign(words, fetched);
    }

    DEVICE_FUNCTION void store(const Work &work, const Fetched &words) const
    {
#pragma unroll 1
        for (int target = 0; target < work.task.target_count; target++) {
#pragma unroll
            for (int i = 0; i < SIZE; i++)
                __stwb((uint8_t *)(work.target(target) + offset + i),
                       (uint8_t)(words[i / 4] >> i % 4 * 8));
        }
    }
};

template <typename E> struct ScaledWork : Work {
    const typename E::Stored *scales;

    DEVICE_FUNCTION int op() const
    {
        return args.op;
    }

    DEVICE_FUNCTION int sources() const
    {
        return task.source_count;
    }

    DEVICE_FUNCTION int divisor() const
    {
        return args.divisor ? (int)args.divisor : sources();
    }

    DEVICE_FUNCTION const typename E::Stored &scale(int index) const
    {
        return scales[index];
    }
};

template <typename E> DEVICE_FUNCTION void reduce(const combine_args &args)
{
    constexpr unsigned SIZE = sizeof(typename E::Stored);
    /* Each element takes a register, so one row of narrow ones is plenty. */
    constexpr int ROWS = SIZE < 4 ? 1 : GRID_COMBINE_ROWS;
    __shared__ typename E::Stored scales[FERRY_MAX_RANKS];

    ScaledWork<E> work = {Work(args), scales};
    Layout layout = work.layout(SIZE);
    relay_scales(args, SIZE, (uint8_t *)scales);
    if (relay_halted(args) || args.task_count == 0)
        return;
    if (work.edge_byte(SIZE) < layout.edge_bytes)
        reduce_part<E>(work, EdgePart<E>{layout.edge_offset(work.edge_byte(SIZE))});
    work.template each_strip<ROWS>(
        layout, [&](const Strip<ROWS> &strip) { reduce_part<E>(work, BodyPart<E, ROWS>{strip}); });
}

/* Without a number of blocks, ptxas spills a few registers to fit one more block. */
#define DEFINE_REDUCE_KERNEL(constant, name, Stored, wide, operators)                              \
    extern "C" __global__ void __launch_bounds__(GRID_COMBINE_THREADS, 2)                          \
        ferry_reduce_##name(KERNEL_PARAMETER(combine_args) args)                                   \
    {                                                                                              \
        reduce<Element<constant>>(args);                                                           \
    }
ELEMENT_TYPES(DEFINE_REDUCE_KERNEL)

#endif
