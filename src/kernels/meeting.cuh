/* The headers and the end of a call, as meeting_args.h describes them. */
#ifndef FERRY_KERNELS_MEETING_CUH
#define FERRY_KERNELS_MEETING_CUH

#include <stddef.h>

#include "kernels/combine_args.h"
#include "kernels/spinning.cuh"
#include "kernels/units.cuh"

struct Meeting {
    /* How a wait ends, in bits, since each thread knows a part. */
    static constexpr unsigned GAVE_UP = 1, LEAVES = 2, SOME_NOT_MAPPED = 4;

    const meeting_args &args;
    collective_state *state;
    uint64_t calls;
    bool may_leave = gridDim.x > 1;

    DEVICE_FUNCTION explicit Meeting(const meeting_args &all) : args(all)
    {
        await_earlier_kernel();
        state = reach((collective_state *)all.state);
        calls = *(const volatile uint64_t *)&state->calls + COLLECTIVE_FIRST_CALL;
    }

    DEVICE_FUNCTION unsigned half() const
    {
        return (unsigned)calls % 2;
    }

    DEVICE_FUNCTION uint64_t header() const
    {
        return (calls ^ args.identity) << 1;
    }

    DEVICE_FUNCTION uint64_t arena(unsigned rank) const
    {
        return args.arenas + rank * args.arena_stride;
    }

    DEVICE_FUNCTION uint64_t packets(unsigned rank) const
    {
        return arena(rank) + args.packets + half() * args.packets_half;
    }

    DEVICE_FUNCTION uint64_t line(unsigned reader, unsigned stripe, unsigned writer) const
    {
        return arena(reader) + (stripe * args.size + writer) * sizeof(collective_line);
    }

    DEVICE_FUNCTION uint64_t half_of(uint64_t line) const
    {
        return line + half() * sizeof(collective_line::collective_half);
    }

    /* ---- Waiting ---- */

    struct Wait {
        unsigned polls = 0;
        uint32_t since = 0;
    };

    /* After each poll that was in vain. Gives how the wait ends, or 0 if it goes on. */
    DEVICE_FUNCTION unsigned go_on(Wait &wait, bool can_be_left) const
    {
        if (wait.polls < EAGER_POLLS) {
            wait.polls++;
            return 0;
        }
        pause_briefly();
        if (is_released(state, args.released))
            return GAVE_UP;
        uint32_t now = (uint32_t)read_nanoseconds() | 1;
        wait.since = wait.since ? wait.since : now;
        return can_be_left && may_leave && now - wait.since > PATIENCE_NANOSECONDS ? LEAVES : 0;
    }

    /* Headers and progress share the loop, so that a warp polls both at once. */
    DEVICE_FUNCTION unsigned await(uint64_t address, uint64_t wanted, bool is_header) const
    {
        for (Wait wait;;) {
            uint64_t seen = flag_load(address);
            if (is_header && (seen ^ wanted) <= 1)
                return seen % 2 ? 0 : SOME_NOT_MAPPED;
            if (!is_header && seen >= wanted)
                return 0;
            if (unsigned outcome = go_on(wait, true))
                return outcome;
        }
    }

    /* ---- Scales, which travel with the headers ---- */

    DEVICE_FUNCTION bool is_scaled() const
    {
        return args.op == COMBINE_SCALED_SUM;
    }

    DEVICE_FUNCTION void read_own_scale(unsigned bytes, uint64_t (&own)[2]) const
    {
        own[0] = args.scale_value[0];
        own[1] = args.scale_value[1];
        if (args.scale) {
            uint4 value = unit_load(args.scale, bytes);
            own[0] = (uint64_t)value.y << 32 | value.x;
            own[1] = (uint64_t)value.w << 32 | value.z;
        }
    }

    static DEVICE_FUNCTION void write_scale(uint64_t half, const uint64_t (&scale)[2])
    {
        auto *ours = reach((collective_line::collective_half *)half);
        ours->scale[0] = scale[0];
        ours->scale[1] = scale[1];
    }

    static DEVICE_FUNCTION void read_scale(uint64_t half, uint64_t (&scale)[2])
    {
        const auto *theirs = reach((const collective_line::collective_half *)half);
        scale[0] = load_fresh(theirs->scale[0]);
        scale[1] = load_fresh(theirs->scale[1]);
    }

    /* ---- Ending ---- */

    DEVICE_FUNCTION void report(const kernel_report (&reports)[COLLECTIVE_REPORTS]) const
    {
#pragma unroll
        for (int i = 0; i < COLLECTIVE_REPORTS; i++)
            send_report(reports[i]);
    }

    /* Peers write this half again only after they have seen the next call's header. */
    DEVICE_FUNCTION void wipe_packets() const
    {
#pragma unroll 1
        for (unsigned at = threadIdx.x * VECTOR_BYTES; at < args.packets_half;
             at += blockDim.x * VECTOR_BYTES)
            store_vector(packets(args.rank) + at, make_uint4(0, 0, 0, 0));
        __threadfence_system();
        __syncthreads();
    }

    /* The whole block runs its own stripe and then, if it is the last, those that were left. `run`
     * goes on from a step, leaves there where it stopped, and ends with a barrier. True in the one
     * thread that must then finish the call. */
    template <typename Run> DEVICE_FUNCTION bool run_stripes(Run run)
    {
        unsigned stripe = blockIdx.x;
        uint64_t step = 0;
#pragma unroll 1
        for (bool is_own = true;; is_own = false) {
            bool leaves = run(stripe, step) == LEAVES;
            if (leaves && threadIdx.x == 0) {
                state->steps[stripe] = step;
                atomicAdd(&state->left_stripes, 1ULL << stripe);
            }
            unsigned end = is_own ? end_block(&state->ended_blocks, leaves) : LAST_BLOCK | 1;
            if (!end)
                return false;
            if (end == LAST_BLOCK)
                break;
            uint64_t left = *(volatile unsigned long long *)&state->left_stripes;
            left &= is_own ? UINT64_MAX : (UINT64_MAX - 1) << stripe;
            if (!left)
                break;
            stripe = __ffsll((long long)left) - 1;
            step = *(volatile uint64_t *)&state->steps[stripe];
            may_leave = false;
        }
        let_next_kernel_start();
        if (calls % COLLECTIVE_WIPE_CALLS < 2)
            wipe_packets();
        else if (!may_leave && gridDim.x > 1)
            __syncthreads(); /* all have read which stripes were left */
        return threadIdx.x == 0;
    }

    DEVICE_FUNCTION void finish() const
    {
        state->calls = calls - COLLECTIVE_FIRST_CALL + 1;
        state->left_stripes = 0;
        if (args.ends_on_host)
            __threadfence_system();
        else
            __threadfence();
        report(args.ended);
    }
};

#endif
