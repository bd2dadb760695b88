/* What the kernels take that move a group's messages through pipes.
 *
 * A pipe leads from one rank to another. It is two rings of slots in the receiver's memory, through
 * which messages go in chunks: packets, whose data is its own flag, and cells, each with a flag
 * beside it. Both ends count the chunks of each ring in their own memory, so they need no
 * handshake, graphs replay, and a send is over once its chunks lie in the slots.
 *
 * An end is cut into strands, one warp's work each. A strand takes every so many slots of both
 * rings, and can be put down and taken up again, so any number of warps can run all of them. */
#ifndef FERRY_KERNELS_PIPE_ARGS_H
#define FERRY_KERNELS_PIPE_ARGS_H

#include "kernels/kernel_grid.h"
#include "kernels/meeting_args.h"
#include "kernels/transfer.h"

enum {
    PIPE_MOST_THREADS = 512,
    PIPE_PACKET_BITS = 9, /* a slot of packets holds one row of data */
    PIPE_PACKET_SLOT_BYTES = 2 << PIPE_PACKET_BITS,
    PIPE_STRIP_BYTES = GRID_POLL_ROWS << PIPE_PACKET_BITS, /* what a warp loads at once */
    PIPE_SHORT_LIST_WORDS = 48,
    PIPE_LONG_LIST_WORDS = 496
};

#define PIPE_MOST_CHUNKS ((uint64_t)INT32_MAX) /* of an end, in one ring */

enum pipe_role {
    PIPE_SENDS,
    PIPE_RECEIVES,
    PIPE_COPIES /* messages of a rank to itself, straight from `buffer` to `cells` */
};

/* In the rank's own device memory, zeroed at first. */
struct pipe_state {
    struct collective_state collectives;
    uint64_t positions[FERRY_MAX_RANKS][2][PIPE_RINGS]; /* chunks so far, by peer and role */
    uint32_t ended_blocks;
};

struct pipe_message {
    uint64_t buffer, bytes;
    uint64_t cells;            /* or 0 if it goes in packets */
    uint32_t ends[PIPE_RINGS]; /* the chunks of its end, up to its own last */
    uint32_t number;
    uint8_t cell_bits, chunk_bits;
    uint16_t unused;
};

struct pipe_end {
    uint64_t state;
    uint64_t packets, filled; /* in the receiver's memory. The second has a flag for each cell */
    uint64_t freed;           /* in the sender's: a count for each slot, those of packets first */
    uint64_t report;          /* its struct channel_end */
    uint64_t released;        /* once this is above 1, it waits no more */
    uint32_t chunks[PIPE_RINGS];
    uint32_t first_message, messages, first_strand;
    uint8_t strand_bits, slot_bits[PIPE_RINGS];
    uint8_t flag_bits; /* of the distance between two of those flags or counts */
    uint8_t role, peer;
};

/* Where a strand goes on. Numbers of chunks wrap. */
struct pipe_cursor {
    uint32_t message;
    uint32_t first[PIPE_RINGS]; /* the end's first chunks */
    uint32_t next[PIPE_RINGS];  /* the strand's own, counted from those */
    uint32_t unused;
};

struct pipe_work {
    uint64_t list;    /* the ends and then the messages, or 0 if they are among the arguments */
    uint64_t cursors; /* one for each strand */
    uint32_t ends, messages, strands;
    uint32_t resumes; /* an earlier launch has begun it */
};

struct pipe_launch {
    struct pipe_work work;
    struct kernel_report started, ended;
    /* Unless this is 0, the kernel returns when nothing moves, and stores PIPE_PASS bits there. */
    uint64_t outcome;
};

enum {
    PIPE_PASS_HAS_MOVED = 1,
    PIPE_PASS_IS_PENDING = 2
};

/* "ferry_pipes_short" and "ferry_pipes_long". A launch takes longer with larger arguments. */
struct short_pipe_args {
    struct pipe_launch launch;
    uint64_t list[PIPE_SHORT_LIST_WORDS];
};

struct long_pipe_args {
    struct pipe_launch launch;
    uint64_t list[PIPE_LONG_LIST_WORDS];
};

/* "ferry_pipes_load": stores a part of a list that is longer still. */
struct pipe_load_args {
    uint64_t to, count;
    uint64_t words[PIPE_LONG_LIST_WORDS];
};

TRANSFER_FUNCTION uint64_t pipe_list_words(struct pipe_work work)
{
    return (work.ends * sizeof(struct pipe_end) + work.messages * sizeof(struct pipe_message)) /
           sizeof(uint64_t);
}

/* Every message has a packet, so that ends which disagree about its size meet there and notice. */
TRANSFER_FUNCTION uint64_t pipe_chunks(const struct pipe_message *message, int role, int ring)
{
    if (ring == PIPE_CELLS)
        return message->cells ? ((message->bytes - 1) >> message->chunk_bits) + 1 : 0;
    if (message->cells || !message->bytes)
        return role != PIPE_COPIES;
    return ((message->bytes - 1) >> PIPE_PACKET_BITS) + 1;
}

#endif
