/* What the kernels take that run a large collective, through cells or on mapped buffers.
 *
 * In each round, a stripe of meeting_args.h moves one piece of every part:
 *
 *   push      the parts for other ranks go from the input into cells
 *   combine   this rank reduces its own part. In a sliced call, the result goes into cells again
 *   gather    the other ranks' parts or results go from cells into the output
 *
 * Cells lie in the reader's memory, so that peers are only written to. In host memory they lie in
 * the writer's, where one cell can serve all readers. */
#ifndef FERRY_KERNELS_COLLECTIVE_ARGS_H
#define FERRY_KERNELS_COLLECTIVE_ARGS_H

#include "kernels/meeting_args.h"
#include "kernels/strided.h"

enum {
    COLLECTIVE_MOST_WARPS = 16,
    COLLECTIVE_MOST_THREADS = 32 * COLLECTIVE_MOST_WARPS,
    /* Round r is pushed before its stripe waits for round r - 1, which is why it takes three. */
    COLLECTIVE_INPUT_SLOTS = 3,
    COLLECTIVE_RESULT_SLOTS = 2,
    COLLECTIVE_SLOTS = COLLECTIVE_INPUT_SLOTS + COLLECTIVE_RESULT_SLOTS,
    COLLECTIVE_RECIPROCAL_BITS = 16,
    COLLECTIVE_MOST_STRIDED_RANKS = 12
};

/* Addresses are the rank's own, but for the last two. */
struct collective_peer {
    uint64_t send, send_bytes;       /* the part of the input that goes to the peer */
    uint64_t recv, recv_bytes;       /* the part of the output that is gathered from it */
    uint64_t send_there, recv_there; /* where the peer has mapped those */
};

/* Those for which there is something to do. */
struct collective_peers {
    uint32_t count;
    uint32_t reciprocal; /* of that, rounded up. It spares a division of small numbers */
    uint8_t ranks[FERRY_MAX_RANKS];
};

/* A part of a reshape, one side of which is packed, unless it stays on the rank. */
struct collective_box {
    struct strided copy;
    uint64_t word_bytes;
};

/* "ferry_collective_" and then "copy", "reshape", or a reduction's ferry_type_name. */
struct collective_args {
    struct meeting_args meeting;
    uint8_t is_sliced;  /* results are gathered, a round later */
    uint8_t is_on_host; /* the cells are */
    uint8_t is_common;  /* all peers get the same part, so on the host it is pushed once */
    uint8_t is_uneven;  /* ranks have different numbers of rounds, and parts their own pieces */
    uint8_t is_strided; /* `boxes` describe the parts */
    uint8_t is_mapped;  /* if all ranks' buffers are, there is one round, with no cells */
    uint8_t first_source, sources; /* the ranks that are combined */
    uint32_t stripes, piece_bytes;
    uint64_t rounds, duration; /* the second advances the time, alike on all ranks */
    uint64_t mapped_piece_bytes;

    /* Where rank 0's slots begin, and how far apart ranks, slots and peers are. */
    uint64_t slots, slots_stride;
    uint32_t slot_bytes, slot_peer;

    struct collective_peers pushed, gathered;
    uint64_t combined_bytes, result; /* of this rank's part. `result` is 0 if it keeps none */
    uint64_t receivers;              /* the other ranks that gather the result */
    uint64_t kept;                   /* the parts that are gathered from the rank's own input */

    union {
        struct collective_peer peers[FERRY_MAX_RANKS];
        struct {
            struct collective_peer peers[COLLECTIVE_MOST_STRIDED_RANKS];
            struct collective_box sent[COLLECTIVE_MOST_STRIDED_RANKS];
            struct collective_box received[COLLECTIVE_MOST_STRIDED_RANKS];
        } boxes;
    };
};

#endif
