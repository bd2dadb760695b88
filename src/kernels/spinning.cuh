/* What the kernels have in common that spin for their peers: giving up, ending, and reporting. */
#ifndef FERRY_KERNELS_SPINNING_CUH
#define FERRY_KERNELS_SPINNING_CUH

#include "kernels/meeting_args.h"
#include "kernels/vectors.cuh"

/* Polls that follow each other without a pause. */
constexpr unsigned EAGER_POLLS = 32;
/* Blocks that wait may hold the room that the awaited kernel needs, here or under MPS. So after
 * this long they leave, and the last of them runs what is left. */
constexpr uint32_t PATIENCE_NANOSECONDS = 1000000000;

/* The GPU serves reads of one host address in turn, so one thread looks every 130 µs. */
DEVICE_FUNCTION bool is_released(collective_state *state, uint64_t released)
{
    constexpr unsigned LOOK_NANOSECOND_BITS = 17;
    uint32_t now = (uint32_t)(read_nanoseconds() >> LOOK_NANOSECOND_BITS);
    if (*(volatile uint32_t *)&state->latest_look != now &&
        atomicExch(&state->latest_look, now) != now &&
        *reach((const volatile uint64_t *)released) > 1)
        atomicExch(&state->has_given_up, 1);
    return *(volatile uint32_t *)&state->has_given_up;
}

constexpr unsigned LAST_BLOCK = 4;

/* The whole block calls this after a barrier, with two bits of notes. The last one gets LAST_BLOCK
 * and the notes of all, and the others 0. The word is 0 again for the next kernel. */
DEVICE_FUNCTION unsigned end_block(uint32_t *word, unsigned notes)
{
    constexpr unsigned BITS = 10, MASK = (1 << BITS) - 1; /* of each of the word's three counts */
    __shared__ unsigned end;
    if (gridDim.x == 1)
        return LAST_BLOCK | notes;
    if (threadIdx.x == 0) {
        uint32_t own = 1 | (notes & 1) << BITS | notes / 2 << 2 * BITS;
        __threadfence();
        uint32_t all = atomicAdd(word, own) + own;
        end = 0;
        if ((all & MASK) == gridDim.x) {
            *word = 0;
            end = LAST_BLOCK | (all >> BITS & MASK ? 1 : 0) | (all >> 2 * BITS ? 2 : 0);
        }
        /* Only a note leads to reading what the others wrote. */
        if (end > LAST_BLOCK)
            __threadfence();
    }
    __syncthreads();
    return end;
}

DEVICE_FUNCTION void send_report(const kernel_report &report)
{
    if (report.address)
        store_fresh(report.address, report.value);
}

#endif
