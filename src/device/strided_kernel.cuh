/* The kernel that runs strided_args. The grid's y is the task. */
#ifndef FERRY_DEVICE_STRIDED_KERNEL_CUH
#define FERRY_DEVICE_STRIDED_KERNEL_CUH

#include "device/relay.cuh"
#include "device/strided.h"

/* Divisions in 64 bits would cost more than the memory does, so Index is narrow where it can be. */
template <typename Word, typename Index> DEVICE_FUNCTION void move_words(const strided_task &task)
{
    const strided &copy = task.copy;
    Index run_words = (Index)(copy.run_bytes / sizeof(Word));
    Index end = (Index)((copy.first + copy.bytes) / sizeof(Word));
    Index first = (Index)(copy.first / sizeof(Word)) +
                  (Index)blockIdx.x * GRID_STRIDED_BLOCK_WORDS + threadIdx.x;
    Word words[GRID_STRIDED_ROWS];
    uint64_t targets[GRID_STRIDED_ROWS];
#pragma unroll
    for (int i = 0; i < GRID_STRIDED_ROWS; i++) {
        Index word = first + i * GRID_COMBINE_THREADS;
        Index run = word / run_words;
        Index row = run / (Index)copy.counts[0];
        Index plane = row / (Index)copy.counts[1];
        uint64_t skipped = (uint64_t)(word - run * run_words) * sizeof(Word);
        run -= row * (Index)copy.counts[0];
        row -= plane * (Index)copy.counts[1];
        targets[i] = task.to + skipped + run * copy.to_strides[0] + row * copy.to_strides[1] +
                     plane * copy.to_strides[2];
        if (word < end)
            words[i] =
                __ldcg((const Word *)(task.from + skipped + run * copy.from_strides[0] +
                                      row * copy.from_strides[1] + plane * copy.from_strides[2]));
    }
#pragma unroll
    for (int i = 0; i < GRID_STRIDED_ROWS; i++)
        if (first + i * GRID_COMBINE_THREADS < end)
            *(Word *)targets[i] = words[i];
}

template <typename Word> DEVICE_FUNCTION void move_task(const strided_task &task)
{
    const strided &copy = task.copy;
    if (((copy.first + copy.bytes) / sizeof(Word) | copy.run_bytes / sizeof(Word) | copy.counts[0] |
         copy.counts[1]) <= INT32_MAX)
        move_words<Word, uint32_t>(task);
    else
        move_words<Word, uint64_t>(task);
}

extern "C" __global__ void __launch_bounds__(GRID_COMBINE_THREADS)
    ferry_strided(KERNEL_PARAMETER strided_args args)
{
    const strided_task &task = args.tasks[blockIdx.y];
    if ((uint64_t)blockIdx.x * GRID_STRIDED_BLOCK_WORDS * task.word_bytes >= task.copy.bytes ||
        relay_halted(args))
        return;
    if (task.word_bytes == 16)
        move_task<uint4>(task);
    else if (task.word_bytes == 8)
        move_task<uint2>(task);
    else if (task.word_bytes == 4)
        move_task<uint32_t>(task);
    else if (task.word_bytes == 2)
        move_task<uint16_t>(task);
    else
        move_task<uint8_t>(task);
}

#endif
