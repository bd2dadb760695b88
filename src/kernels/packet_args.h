/* What the kernels take that run a small collective in packets, whose data is its own flag.
 *
 * A rank pushes its parts into its peers' arenas, and polls its own. In a sliced all-reduce it then
 * pushes its slice of the result in the same way. */
#ifndef FERRY_KERNELS_PACKET_ARGS_H
#define FERRY_KERNELS_PACKET_ARGS_H

#include "kernels/meeting_args.h"

enum {
    /* A further warp, the first, sends and awaits the headers. */
    PACKET_MOST_DATA_WARPS = 15,
    PACKET_MOST_THREADS = 32 * (1 + PACKET_MOST_DATA_WARPS),
    PACKET_PEERS_A_WARP = 4 /* whose loads of one row are in flight together */
};

/* Ranks that follow each other, from the last to rank 0 again. */
struct packet_ranks {
    uint8_t first, count;
};

/* "ferry_packets_" and then "copy", or a reduction's ferry_type_name. */
struct packet_args {
    uint64_t send, recv;
    uint32_t bytes;                /* of a block */
    uint32_t slice_bytes;          /* or 0 */
    uint32_t send_step, recv_step; /* from one rank's part of the buffer to the next's */
    uint32_t stripe_rows;
    struct packet_ranks pushed, gathered;
    uint8_t combines, keeps; /* the second copies its own part from the input to the output */
    struct meeting_args meeting;
};

#endif
