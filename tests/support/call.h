/* One call of all ranks as pure arithmetic: who gives what to whom, where it lies, and what each
 * rank must end up with. All of it follows from seeds, so every rank can work it out alone. */
#ifndef FERRY_TESTS_CALL_H
#define FERRY_TESTS_CALL_H

#include <stdbool.h>
#include <stdint.h>

#include "ferry.h"

enum operation {
    ALLREDUCE,
    REDUCE,
    BROADCAST,
    ALLGATHER,
    REDUCE_SCATTER,
    ALLTOALL,
    GATHER,
    SCATTER,
    ALLGATHERV,
    REDUCE_SCATTERV,
    ALLTOALLV,
    GATHERV,
    SCATTERV,
    BARRIER,
    EXCHANGE, /* one group of sends and receives, in the shape of an all-to-all-v */
    RELAY,    /* the same one message at a time with no group, and none to oneself */
    OPERATIONS
};

enum trait {
    REDUCES = 1,
    ROOT_SENDS = 2,
    ROOT_RECEIVES = 4,
    SEND_BLOCKS = 8, /* the buffer has a block for each rank */
    RECV_BLOCKS = 16,
    VARIES = 32,
    MESSAGES = 64
};

enum {
    SCALED_SUM = FERRY_LXOR + 1 /* as a call's operator */
};

struct call {
    enum operation operation;
    ferry_type type;
    int op, root;
    size_t count;              /* of a block; where blocks vary, of the largest */
    int messages;              /* the most that a block is cut into, less one */
    bool in_place;             /* on most ranks */
    int size;                  /* ranks */
    uint64_t seed;             /* decides the layout */
    uint64_t round;            /* with the seed, decides the data */
    const struct call *source; /* its result is this call's input */
    uint8_t machine_of[FERRY_MAX_RANKS];
    bool spans_machines;
};

/* A buffer of one rank, in elements. Entry i is what goes to or comes from rank i. */
struct side {
    size_t counts[FERRY_MAX_RANKS], offsets[FERRY_MAX_RANKS];
    size_t extent;
    bool is_used, is_packed;
};

const char *operation_name(enum operation operation);
bool call_has(const struct call *call, int traits);
const char *call_describe(const struct call *call);

/* Any valid call whose buffers hold up to about `bytes`. */
struct call call_random(uint64_t *random, int size, size_t bytes);
/* Turns `call` into one that reads the result of `source`, if both allow it. */
void call_feed(struct call *call, const struct call *source);

struct side call_send_side(const struct call *call, int rank);
struct side call_recv_side(const struct call *call, int rank);
bool call_is_in_place(const struct call *call, int rank);
/* How many messages carry a block. */
int call_message_count(const struct call *call, int from, int to);

bool call_wants_device_scale(const struct call *call, int rank);
void call_fill_scale(const struct call *call, int rank, void *scale);
void call_fill_input(const struct call *call, int rank, char *send);
void call_fill_result(const struct call *call, int rank, char *recv);

#endif
