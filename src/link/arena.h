/* The part of each rank's GPU mailbox through which kernels meet that run at the same time, as
 * kernels/collective_args.h describes: lines of flags, then packets. Their slots grow with the
 * mailbox. The pipes of link/pipes.h follow. */
#ifndef FERRY_LINK_ARENA_H
#define FERRY_LINK_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "device/driver.h"
#include "kernels/pipe_args.h"

/* Of the slowest link, as its ranks have measured it together. */
struct link_speed {
    float latency;     /* of a read, in nanoseconds */
    float write, read; /* bytes a nanosecond */
};

/* All but `state` is the same on all ranks. */
struct arena {
    bool is_open;
    bool is_on_host;
    bool may_map_buffers;  /* those that are registered */
    unsigned stripes;      /* the most that a call has */
    unsigned long_stripes; /* the same for a long one */
    struct link_speed speed;
    cu_address state; /* a struct pipe_state */

    size_t offset;            /* in each rank's first mailbox */
    size_t packets, pipes;    /* where those begin in the arena */
    size_t packet_part_bytes; /* the most data for one peer */
    size_t pipe_bytes;        /* for one peer */
    uint8_t pipe_slot_bits[PIPE_RINGS], pipe_flag_bits;
};

/* Lays it out behind the `taken` bytes, and returns the new end. It must know if it `is_on_host`. A
 * pipe gets at most `most_cells`. */
size_t arena_divide(struct arena *arena, int size, size_t mailbox_bytes, size_t most_cells,
                    size_t taken);

#endif
