/* What Ferry's kernels take: each has one parameter, a struct from here, passed by value. */
#ifndef FERRY_KERNELS_KERNEL_ARGS_H
#define FERRY_KERNELS_KERNEL_ARGS_H

#include <stdint.h>

#include "kernels/pipe_args.h"

enum {
    KERNEL_MAX_TASKS = 64,
    KERNEL_MAX_OPERANDS = 160,
    KERNEL_MAX_FLAGS = 64,
    KERNEL_LOAD_TRANSFERS = 32,
    KERNEL_MAX_TRANSFERS = 1024, /* in a table of KERNEL_TABLE_BYTES */
    KERNEL_TABLE_HEAD_BYTES = 16 * 1024,
    KERNEL_ENTRY_BYTES = 104,
    KERNEL_TABLE_BYTES = 256 * 1024
};

struct kernel_task {
    uint64_t bytes;         /* more than 0 */
    uint16_t first_operand; /* the sources, then the targets */
    uint8_t source_count;
    uint8_t target_count;
    uint32_t first_block; /* set by the launcher */
};

/* "ferry_copy", "ferry_copy_even", and "ferry_reduce_" + ferry_type_name: independent combines, as
 * in combine.h. */
struct combine_args {
    uint64_t halted; /* 0, or a flag: if it is nonzero the kernel touches no operand */
    uint64_t scales;
    uint32_t scale_stride;
    uint16_t op;
    uint16_t task_count;
    uint64_t launch, scale_count; /* set by the launcher, for relay.cuh */
    uint32_t tile_bits;           /* set by the launcher, for ferry_copy_even */
    uint32_t divisor;             /* of an average, or 0 for the number of sources */
    struct kernel_task tasks[KERNEL_MAX_TASKS];
    uint64_t operands[KERNEL_MAX_OPERANDS];
};

/* "ferry_flags": stream memory operations for drivers that lack them, in order. */
struct flags_args {
    uint64_t waits; /* bit i: spin until flag i is at least its value. Otherwise store the value */
    uint64_t count;
    struct {
        uint64_t address, value;
    } flags[KERNEL_MAX_FLAGS];
};

/* "ferry_short_copy": each block stores `ring` in a word of its own at `bells` when it is done. */
struct short_copy_args {
    uint64_t to, from, bells, ring;
    uint32_t bytes,
        word_bytes; /* the second is 4 or 16, and divides the first and both addresses */
};

/* "ferry_transfers_load": puts transfers in a table, at their first action. The table is
 * device memory in the kernels' own layout: a head, zeroed when it was allocated, and the entries.
 */
struct load_args {
    uint64_t table;
    uint32_t first, count;
    struct transfer transfers[KERNEL_LOAD_TRANSFERS];
};

/* As in comm/gate.h. `gates` and `sync` are rank 0's flags. */
struct poll_gate {
    uint64_t others; /* 0 if there is no gate */
    uint64_t number, entered;
    uint64_t gates, sync;
    uint32_t gates_stride, sync_stride;
    uint64_t passed; /* the rank's own GATE_ON_HOST, or 0 if the gate is not on the host */
    uint64_t halted;
};

/* "ferry_transfers_poll": runs the actions of the table's first `count` transfers, each as far as
 * it can go and independently of the others, from where the last launch stopped. A transfer whose
 * `halted` flag is set counts as ended. */
struct poll_args {
    uint64_t table;
    uint64_t bell; /* 0, or a flag to set to 1 if all have ended when the kernel returns */
    uint32_t count;
    uint32_t to_the_end; /* spin until all have ended; otherwise return when none can go on */
    struct pipe_work pipes;
    struct poll_gate gate; /* once it is open, the kernel returns in any case */
};

#endif
