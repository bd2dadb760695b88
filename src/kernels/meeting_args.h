/* What the kernels have in common that run a whole collective: how those of the ranks find each
 * other, and how they tell their hosts.
 *
 * A call is cut into stripes, one for each block. Stripe s of a rank meets only stripe s of the
 * others, and begins by sending each a header. Nothing is stored in the program's memory before all
 * headers have come. A rank that finds a mismatch launches no kernel. */
#ifndef FERRY_KERNELS_MEETING_ARGS_H
#define FERRY_KERNELS_MEETING_ARGS_H

#include <stdint.h>

#include "ferry.h"

enum {
    COLLECTIVE_MOST_STRIPES = 64,
    COLLECTIVE_ROW_BYTES = 512, /* a vector for each lane of a warp. Pieces are whole rows */
    COLLECTIVE_REPORTS = 2
};

/* A packet's flag is 31 bits of the count of calls. Packets are wiped twice as often as that wraps,
 * and a communicator's sixth call does both, so that every test of some length sees them. */
#define COLLECTIVE_WIPE_CALLS ((uint64_t)1 << 30)
#define COLLECTIVE_FIRST_CALL (2 * COLLECTIVE_WIPE_CALLS - 5)

/* What one stripe of a rank tells the same stripe of another. An arena begins with these, by
 * stripe and then by writer. */
struct collective_line {
    /* Calls take turns. Seeing all headers of a call shows that all have finished the one before.
     */
    struct collective_half {
        uint64_t header; /* the call and the count of calls; bit 0 says that buffers follow */
        uint64_t send, recv;
        uint64_t scale[2];
    } halves[2];
    uint64_t progress; /* in the time of collective_state */
    uint64_t unused[5];
};

/* In the rank's own device memory, zeroed at first. The kernels advance it, so graphs replay. */
struct collective_state {
    uint64_t calls;
    uint64_t time;
    uint32_t slot; /* for the next round's inputs */
    uint32_t ended_blocks, has_given_up, latest_look;
    /* Stripes whose blocks have left before their end, and the step at which each goes on. */
    unsigned long long left_stripes;
    uint64_t steps[COLLECTIVE_MOST_STRIPES];
};

/* A store to pinned memory, by which the host follows the kernel. Address 0 is none. */
struct kernel_report {
    uint64_t address, value;
};

struct meeting_args {
    uint64_t state;
    uint64_t identity; /* the same on ranks that are in the same call, or replay the same */
    uint8_t rank, size, op;
    uint8_t ends_on_host; /* the CPU may read the output once the kernel has reported its end */
    /* Where packets begin in an arena, and how far apart its halves and their peers are. */
    uint32_t packets, packets_half, packets_peer;
    uint64_t arenas, arena_stride; /* where rank 0's begins, and how far apart the ranks' are */

    struct kernel_report started[COLLECTIVE_REPORTS], ended[COLLECTIVE_REPORTS];
    uint64_t released;              /* once this is above 1, the kernel waits no more */
    uint64_t scale, scale_value[2]; /* of a scaled sum: where it lies, or 0 and its value */
    uint64_t not_started;           /* takes the first report back */
    uint64_t pulse;                 /* changes now and then during a long call */
    uint64_t halted;                /* once this is set, no rank may start on the others' buffers */
};

#endif
