/* What the simulated driver offers beyond CUDA. Only it exports sim_usage, so a test that finds
 * the symbol knows that it runs on the simulator. */
#ifndef FERRY_SIM_H
#define FERRY_SIM_H

#include <stdbool.h>
#include <stddef.h>

/* What a process's GPUs have put on one kind of link. */
struct sim_traffic {
    size_t written, read; /* by copies, and by kernels in whole vectors, which leaves out polls */
    size_t flags;         /* that kernels have stored */
};

/* Of this process, over all GPUs. */
struct sim_usage {
    size_t pinned_bytes, peak_pinned_bytes;   /* allocated or registered */
    size_t device_bytes;                      /* its own, and other processes' that it holds open */
    size_t ipc_mappings;                      /* from cuIpcOpenMemHandle */
    size_t streams, events, contexts;         /* default streams do not count */
    size_t kernels_launched, blocks_launched; /* each replay of a graph counts again */
    size_t commands;                          /* that calls have put on streams, outside captures */
    struct sim_traffic peers, host;
    /* Of the heap's device code. Each block adds its longest chain of loads from host memory and
     * fences of the system: a thread's follow each other, and threads' overlap until they meet. */
    size_t round_trips, atomic_adds;
    bool initialized; /* cuInit was called */
};

__attribute__((visibility("default"))) void sim_usage(struct sim_usage *usage);

/* Where an adapter would find device memory, or NULL if the address is not that. */
__attribute__((visibility("default"))) void *sim_behind(const void *address);

#endif
