/* The kernels that run a group's pipes, with a warp for each strand while there are enough. */
#ifndef FERRY_KERNELS_PIPE_KERNELS_CUH
#define FERRY_KERNELS_PIPE_KERNELS_CUH

#include "kernels/pipes.cuh"

/* A thread waits for a pass, and may have other channels to serve. */
constexpr uint32_t PASS_PATIENCE_NANOSECONDS = 50000;
constexpr unsigned IDLE_POLLS = 4; /* in a visit, whose own cost is that of a few */
constexpr uint32_t FOR_EVER = UINT32_MAX;

/* Runs a warp's strands until they are done, or have stood still for `patience`. */
DEVICE_FUNCTION Progress run_strands(const Pipes &pipes, unsigned warp, unsigned warps,
                                     bool is_fresh, uint32_t patience)
{
    bool has_moved = false;
    uint32_t idle_since = 0;
#pragma unroll 1
    for (;; is_fresh = false) {
        Progress progress =
            pipes.pass(warp, warps, is_fresh, idle_since ? IDLE_POLLS : EAGER_POLLS);
        has_moved |= progress.has_moved;
        if (is_fresh && blockIdx.x == 0)
            pipes.announce();
        if (!progress.is_pending)
            return {has_moved, false};
        if (progress.has_moved) {
            idle_since = 0;
            continue;
        }
        uint32_t now = (uint32_t)read_nanoseconds() | 1;
        idle_since = idle_since ? idle_since : now;
        if (warp_any(now - idle_since > patience))
            return {has_moved, true};
        pause_briefly();
    }
}

DEVICE_FUNCTION unsigned outcome_of_block(Progress progress)
{
    unsigned outcome = __syncthreads_or(progress.is_pending) ? PIPE_PASS_IS_PENDING : 0;
    return __syncthreads_or(progress.has_moved) ? outcome | PIPE_PASS_HAS_MOVED : outcome;
}

/* A strand's first moves follow a chain of the list's words, which in the arguments are each as far
 * away as global memory. */
template <typename Args> DEVICE_FUNCTION const uint64_t *list_of(const Args &args)
{
    __shared__ uint64_t list[sizeof args.list / sizeof *args.list];
    unsigned words = args.launch.work.list ? 0 : (unsigned)pipe_list_words(args.launch.work);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x)
        list[i] = READ_PARAMETER(args.list[i]);
    __syncthreads();
    return list;
}

DEVICE_FUNCTION void run_pipes(const pipe_launch &launch, const uint64_t *list)
{
    await_earlier_kernel();
    Pipes pipes(launch.work, list);
    pipe_state *state = reach((pipe_state *)pipes.ends->state);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        send_report(launch.started);
    unsigned outcome = 0;
#pragma unroll 1
    for (bool is_alone = false;; is_alone = true) {
        uint32_t patience = is_alone || gridDim.x == 1 ? FOR_EVER : PATIENCE_NANOSECONDS;
        Progress progress = run_strands(
            pipes, (is_alone ? 0 : blockIdx.x * warp_count()) + warp_index(),
            (is_alone ? 1 : gridDim.x) * warp_count(), !is_alone && !launch.work.resumes,
            launch.outcome ? PASS_PATIENCE_NANOSECONDS : patience);
        if (!is_alone && !(outcome = end_block(&state->ended_blocks, outcome_of_block(progress))))
            return;
        if (is_alone || launch.outcome || !(outcome & PIPE_PASS_IS_PENDING))
            break;
    }
    let_next_kernel_start();
    if (!launch.work.resumes)
        pipes.advance_positions();
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    __threadfence();
    send_report({launch.outcome, outcome & ~LAST_BLOCK});
    send_report(launch.ended);
}

extern "C" __global__ void __launch_bounds__(PIPE_MOST_THREADS, 1)
    ferry_pipes_short(KERNEL_PARAMETER(short_pipe_args) args)
{
    run_pipes(args.launch, list_of(args));
}

extern "C" __global__ void __launch_bounds__(PIPE_MOST_THREADS, 1)
    ferry_pipes_long(KERNEL_PARAMETER(long_pipe_args) args)
{
    run_pipes(args.launch, list_of(args));
}

extern "C" __global__ void ferry_pipes_load(KERNEL_PARAMETER(pipe_load_args) args)
{
    await_earlier_kernel();
    if (threadIdx.x < args.count)
        reach((uint64_t *)args.to, args.count)[threadIdx.x] = args.words[threadIdx.x];
}

#endif
