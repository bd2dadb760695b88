/* What a kernel that is compiled for the CPU takes from the simulator: its launch (grid.c), and
 * each thread's place, barriers and memory (block.c). */
#ifndef FERRY_SIM_THREADS_H
#define FERRY_SIM_THREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

struct sim_size {
    unsigned x, y, z;
};

struct sim_position {
    struct sim_size thread, block, block_size, grid_size;
};

struct sim_kernel {
    void (*run)(const void *arguments); /* one thread */
    struct sim_size grid_size, block_size;
    bool runs_backwards; /* its last block starts first */
    bool is_early;       /* each thread must await the kernel before it, or may reach no memory */
};

struct sim_vector {
    uint64_t low, high;
};

#pragma GCC visibility push(default)

/* Queues the kernel with a copy of its arguments, and gives a CUresult. */
int sim_launch(const struct sim_kernel *kernel, const void *arguments, size_t bytes,
               struct CUstream_st *stream);

/* NULL outside a kernel. It never changes under one caller, whichever threads ran meanwhile. */
__attribute__((const)) const struct sim_position *sim_place(void);

/* The rest may run the block's other threads, and do not return once the context has faulted. */

/* Waits for the thread's warp or block, and gives the OR of their values. */
uint64_t sim_meet(bool is_warp, uint64_t value);
void sim_pause(void);
void sim_await_earlier_kernel(void);

/* The lanes of the thread's warp that come with the same key before the block stands still. */
uint32_t sim_gather(const void *key);
/* As sim_meet, for those lanes. */
uint64_t sim_meet_lanes(uint32_t lanes, uint64_t value);

/* Where the CPU finds what a kernel may read and write there, a thread's own stack included. */
void *sim_reach(const void *address, size_t bytes, bool loads);

/* For sim_usage. */
void sim_count_round_trip(void);
void sim_count_atomic_add(void);

#pragma GCC visibility pop

/* The same for one kind of access. A write that SIM_PEER loses gets a place that nobody reads. */
void *sim_reach_to_read(uint64_t address, size_t bytes, size_t alignment);
void *sim_reach_to_write(uint64_t address, size_t bytes, size_t alignment);

/* Waits for the warp, and gives that lane's value. */
struct sim_vector sim_shuffle(struct sim_vector value, unsigned lane);

/* A block whose threads all pause sleeps on the first reached word that it polled, until sim_wake
 * or sim_store_flag in any process, or for a time that grows while the word stays the same. */
void sim_poll(const void *word, uint32_t seen);
void sim_wake(const void *word);
void sim_store_flag(uint64_t flag, uint64_t value);

/* Runs `body` under the simulator's lock, with the kernel's context. */
struct CUctx_st;
void sim_call_driver(void (*body)(struct CUctx_st *context, const void *arguments),
                     const void *arguments);

#ifdef __cplusplus
}
#endif

#endif
