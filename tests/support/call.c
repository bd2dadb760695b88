#include "support/call.h"

#include <stdlib.h>
#include <string.h>

#include "support/check.h"
#include "support/levels.h"
#include "support/random.h"
#include "support/reference.h"
#include "support/system.h"

static const struct {
    const char *name;
    int traits;
} operations[OPERATIONS] = {
    [ALLREDUCE] = {"allreduce", REDUCES},
    [REDUCE] = {"reduce", REDUCES | ROOT_RECEIVES},
    [BROADCAST] = {"broadcast", ROOT_SENDS},
    [ALLGATHER] = {"allgather", RECV_BLOCKS},
    [REDUCE_SCATTER] = {"reduce_scatter", REDUCES | SEND_BLOCKS},
    [ALLTOALL] = {"alltoall", SEND_BLOCKS | RECV_BLOCKS},
    [GATHER] = {"gather", ROOT_RECEIVES | RECV_BLOCKS},
    [SCATTER] = {"scatter", ROOT_SENDS | SEND_BLOCKS},
    [ALLGATHERV] = {"allgatherv", VARIES | RECV_BLOCKS},
    [REDUCE_SCATTERV] = {"reduce_scatterv", VARIES | REDUCES | SEND_BLOCKS},
    [ALLTOALLV] = {"alltoallv", VARIES | SEND_BLOCKS | RECV_BLOCKS},
    [GATHERV] = {"gatherv", VARIES | ROOT_RECEIVES | RECV_BLOCKS},
    [SCATTERV] = {"scatterv", VARIES | ROOT_SENDS | SEND_BLOCKS},
    [BARRIER] = {"barrier", 0},
    [EXCHANGE] = {"exchange", MESSAGES | VARIES | SEND_BLOCKS | RECV_BLOCKS},
    [RELAY] = {"relay", MESSAGES | VARIES | SEND_BLOCKS | RECV_BLOCKS},
};

enum topic {
    TOPIC_COUNT,
    TOPIC_LAYOUT,
    TOPIC_IN_PLACE,
    TOPIC_MESSAGES,
    TOPIC_SCALE_PLACE,
    TOPIC_SCALE,
    TOPIC_DATA
};

static uint64_t seed_of(const struct call *call, enum topic topic, int first, int second)
{
    return random_derive(random_derive(call->seed, topic),
                         (uint64_t)first * FERRY_MAX_RANKS + (uint64_t)second);
}

const char *operation_name(enum operation operation)
{
    return operations[operation].name;
}

bool call_has(const struct call *call, int traits)
{
    return operations[call->operation].traits & traits;
}

const char *call_describe(const struct call *call)
{
    return fact("%s of %zu %s, %s, root %d of %d%s%s, round %d", operation_name(call->operation),
                call->count, ferry_type_name(call->type),
                call->op == SCALED_SUM ? "scaled sum" : ferry_op_name(call->op), call->root,
                call->size, call->in_place ? ", in place" : "", call->source ? ", fed" : "",
                (int)call->round);
}

static size_t random_count(uint64_t *random, size_t most)
{
    size_t count = 0;
    switch (random_below(random, 8)) {
    case 0:
        return random_below(random, 2);
    case 1:
    case 2:
        count = random_below(random, 70);
        break;
    case 3:
    case 4:
    case 5: /* vectors, chunks and slots all end at powers of two */
        count = ((size_t)4 << random_below(random, 64 - (uint64_t)__builtin_clzll(most / 4 + 1))) +
                random_below(random, 3) - 1;
        break;
    case 6:
        count = random_below(random, 5000);
        break;
    default:
        count = random_below(random, most);
    }
    return count <= most + 1 ? count : most;
}

static void choose_operator(struct call *call, uint64_t *random)
{
    if (!call_has(call, REDUCES))
        return;
    do
        call->op = (int)random_below(random, FERRY_LXOR + 1);
    while (!reference_is_defined(call->type, call->op));
    if (random_one_in(random, 6) && reference_is_defined(call->type, SCALED_SUM))
        call->op = SCALED_SUM;
}

struct call call_random(uint64_t *random, int size, size_t bytes)
{
    struct call call = {.size = size, .seed = random_next(random)};
    uint64_t choice = random_below(random, OPERATIONS + 4);
    call.operation = choice < OPERATIONS ? (enum operation)choice
                     : choice % 2        ? ALLREDUCE
                                         : EXCHANGE;
    call.type = (ferry_type)random_below(random, FERRY_COMPLEX128 + 1);
    choose_operator(&call, random);
    call.root = (int)random_below(random, (uint64_t)size);
    call.in_place = !call_has(&call, MESSAGES) && random_one_in(random, 3);
    if (call_has(&call, SEND_BLOCKS | RECV_BLOCKS))
        bytes /= (size_t)size;
    call.count = random_count(random, bytes / ferry_type_size(call.type));
    bool is_flood = call.operation == EXCHANGE && size <= 4 && random_one_in(random, 5);
    call.messages = is_flood ? 40 : (int)random_below(random, 3);
    return call;
}

void call_feed(struct call *call, const struct call *source)
{
    /* Working out a result costs a factor of the size for each call that it passes through. */
    bool is_dear = (source->source && source->source->source) || source->count > 20000;
    if (is_dear || call_has(source, VARIES | ROOT_RECEIVES) || source->operation == BARRIER ||
        call->operation == BARRIER || (call_has(call, VARIES) && call_has(call, SEND_BLOCKS)))
        return;
    uint64_t random = call->seed;
    call->source = source;
    call->type = source->type;
    call->in_place = false;
    choose_operator(call, &random);
    call->count = call_recv_side(source, 0).extent;
    if (call_has(call, SEND_BLOCKS | RECV_BLOCKS))
        call->count /= (size_t)call->size;
}

static size_t pair_count(const struct call *call, int from, int to)
{
    if (call->operation == BARRIER || (call->operation == RELAY && from == to) ||
        (call_has(call, ROOT_SENDS) && from != call->root) ||
        (call_has(call, ROOT_RECEIVES) && to != call->root))
        return 0;
    if (!call_has(call, VARIES))
        return call->count;
    int first = call_has(call, RECV_BLOCKS) ? from : 0;
    int second = call_has(call, SEND_BLOCKS) ? to : 0;
    /* In place, a pair's blocks must be the same size both ways. */
    uint64_t random = call->in_place && first > second ? seed_of(call, TOPIC_COUNT, second, first)
                                                       : seed_of(call, TOPIC_COUNT, first, second);
    if (random_one_in(&random, 4))
        return 0;
    return random_one_in(&random, 3) ? call->count : random_below(&random, call->count + 1);
}

static void place_blocks(const struct call *call, struct side *side, uint64_t random)
{
    side->is_packed = !call_has(call, VARIES) || random_one_in(&random, 3);
    int order[FERRY_MAX_RANKS] = {0};
    for (int i = 0; i < call->size; i++) {
        int other = side->is_packed ? i : (int)random_below(&random, (uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < call->size; i++) {
        side->extent += side->is_packed ? 0 : random_below(&random, 2) * 5;
        side->offsets[order[i]] = side->extent;
        side->extent += side->counts[order[i]];
    }
}

static struct side make_side(const struct call *call, int rank, bool sends)
{
    struct side side = {0};
    side.is_used = call->operation != BARRIER &&
                   (rank == call->root || !call_has(call, sends ? ROOT_SENDS : ROOT_RECEIVES));
    for (int peer = 0; peer < call->size; peer++)
        side.counts[peer] = sends ? pair_count(call, rank, peer) : pair_count(call, peer, rank);
    if (call_has(call, sends ? SEND_BLOCKS : RECV_BLOCKS))
        place_blocks(call, &side, seed_of(call, TOPIC_LAYOUT, rank, sends && !call->in_place));
    else
        side.extent = side.counts[call->root];
    return side;
}

struct side call_send_side(const struct call *call, int rank)
{
    return make_side(call, rank, true);
}

struct side call_recv_side(const struct call *call, int rank)
{
    return make_side(call, rank, false);
}

bool call_is_in_place(const struct call *call, int rank)
{
    return call->in_place && call->operation != BARRIER &&
           seed_of(call, TOPIC_IN_PLACE, rank, 0) % 4 != 0 &&
           (rank == call->root || !call_has(call, ROOT_SENDS | ROOT_RECEIVES));
}

int call_message_count(const struct call *call, int from, int to)
{
    uint64_t random = seed_of(call, TOPIC_MESSAGES, from, to);
    if (pair_count(call, from, to) == 0)
        return from != to && random_one_in(&random, 4);
    return 1 + (int)random_below(&random, (uint64_t)call->messages + 1);
}

bool call_wants_device_scale(const struct call *call, int rank)
{
    return seed_of(call, TOPIC_SCALE_PLACE, rank, 0) % 2;
}

void call_fill_scale(const struct call *call, int rank, void *scale)
{
    uint64_t round = call_wants_device_scale(call, rank) ? call->round : 0;
    reference_fill(scale, 1, call->type, random_derive(seed_of(call, TOPIC_SCALE, rank, 0), round));
}

static void fill_block(const struct call *call, int from, int to, char *block)
{
    size_t count = pair_count(call, from, to);
    size_t element = ferry_type_size(call->type);
    if (count == 0)
        return;
    if (!call->source) {
        uint64_t seed = seed_of(call, TOPIC_DATA, from, call_has(call, SEND_BLOCKS) ? to : 0);
        reference_fill(block, count, call->type, random_derive(seed, call->round));
        return;
    }
    char *result = allocate(call_recv_side(call->source, from).extent * element);
    call_fill_result(call->source, from, result);
    memcpy(block, result + call_send_side(call, from).offsets[to] * element, count * element);
    free(result);
}

void call_fill_input(const struct call *call, int rank, char *send)
{
    struct side side = call_send_side(call, rank);
    for (int to = 0; to < call->size; to++)
        if (call_has(call, SEND_BLOCKS) || to == call->root)
            fill_block(call, rank, to, send + side.offsets[to] * ferry_type_size(call->type));
}

static void fill_reduction(const struct call *call, int rank, size_t count, char *recv)
{
    size_t bytes = count * ferry_type_size(call->type);
    char *blocks = allocate(bytes * (size_t)call->size);
    double scale_values[FERRY_MAX_RANKS][2];
    const void *inputs[FERRY_MAX_RANKS];
    const void *scales[FERRY_MAX_RANKS];
    for (int from = 0; from < call->size; from++) {
        fill_block(call, from, rank, blocks + bytes * (size_t)from);
        call_fill_scale(call, from, scale_values[from]);
        inputs[from] = blocks + bytes * (size_t)from;
        scales[from] = scale_values[from];
    }
    if (call->spans_machines)
        levels_reduce(call, recv, inputs, count, call->op == SCALED_SUM ? scales : NULL);
    else
        reference_reduce(recv, inputs, call->size, count, call->type, call->op,
                         call->op == SCALED_SUM ? scales : NULL);
    free(blocks);
}

void call_fill_result(const struct call *call, int rank, char *recv)
{
    struct side side = call_recv_side(call, rank);
    if (call_has(call, REDUCES)) {
        fill_reduction(call, rank, side.extent, recv);
        return;
    }
    for (int from = 0; from < call->size; from++)
        fill_block(call, from, rank, recv + side.offsets[from] * ferry_type_size(call->type));
}
