/* What each algorithm puts on the links between GPUs, and how often it must hear from a peer, as
 * the simulated driver counts them, against the least that the operation allows. */
#include <stdio.h>
#include <string.h>

#include "support/inside.h"
#include "support/trial.h"

enum {
    RANKS = 4,
    ROOT = 1,
    /* So that all slices are whole vectors, for 3 owners and for 4. */
    BLOCK = 12 * 1024,
    MAPPING_CALLS = 4,
    /* A communicator wipes its packets during these. */
    FIRST_CALLS = 7
};

/* In twelfths of a block, for the root and for any other rank. */
static const struct least {
    enum operation operation;
    int sent[2];
    int read[2], results[2]; /* with zero copy */
} least[] = {
    /* No all-reduce can do with less than 2 (N - 1) / N blocks in each direction. */
    {ALLREDUCE, {18, 18}, {9, 9}, {9, 9}},
    {REDUCE_SCATTER, {36, 36}, {36, 36}, {0, 0}},
    {ALLGATHER, {36, 36}, {36, 36}, {0, 0}},
    {ALLTOALL, {36, 36}, {36, 36}, {0, 0}},
    /* No link carries more than the one block that must leave or reach the root. */
    {BROADCAST, {12, 8}, {0, 4}, {0, 8}},
    {REDUCE, {12, 12}, {0, 12}, {0, 4}},
};

static const struct way {
    const char *name, *environment;
    int signals[2]; /* from a stripe to a peer, one after another: in a whole call, and a sliced one
                     */
} ways[] = {
    {"packets", "FERRY_ALGORITHM=packets", {1, 1}},
    /* The header travels beside the first round. */
    {"staged", "FERRY_ALGORITHM=zero-copy", {2, 3}},
    {"zero-copy", "FERRY_ALGORITHM=zero-copy", {2, 2}},
};

static bool is_sliced(enum operation operation)
{
    return !call_has(&(struct call){.operation = operation}, SEND_BLOCKS | RECV_BLOCKS);
}

static struct sim_traffic since(struct sim_traffic now, struct sim_traffic before)
{
    return (struct sim_traffic){now.written - before.written, now.read - before.read,
                                now.flags - before.flags};
}

struct count {
    struct sim_traffic peers, host;
    size_t kernels, blocks;
};

static struct count count_call(struct rank *rank, enum operation operation, size_t bytes, int kinds)
{
    struct trial trial = {
        .rank = rank,
        .call = {operation, FERRY_INT32, FERRY_SUM, ROOT, bytes / 4, .seed = suite.seed},
        .kinds = kinds};
    trial_prepare(&trial);
    for (int call = 0; bytes == BLOCK && call < MAPPING_CALLS; call++) {
        CHECK_OK(trial_attempt(&trial));
        job_barrier(rank);
    }
    struct sim_usage before = read_sim_usage();
    CHECK_OK(trial_attempt(&trial));
    struct sim_usage after = read_sim_usage();
    trial_finish(&trial);
    return (struct count){since(after.peers, before.peers), since(after.host, before.host),
                          after.kernels_launched - before.kernels_launched,
                          after.blocks_launched - before.blocks_launched};
}

static void pass_first_calls(struct rank *rank)
{
    for (int call = 0; call < FIRST_CALLS; call++)
        CHECK_OK(ferry_barrier(rank->comm, rank->stream));
    rank_synchronize(rank);
}

static void check_bytes(size_t counted, size_t expected)
{
    CHECK_THAT(counted == expected, "%zu bytes crossed the link, not %zu", counted, expected);
}

/* Every part goes straight to each rank that needs it, with a flag for each 4 bytes. Over a slow
 * link an all-reduce is sliced. */
static size_t bytes_in_packets(enum operation operation, bool is_root)
{
    if (operation == ALLREDUCE)
        return 2 * (size_t)least->sent[0] * BLOCK / 12;
    if (operation == REDUCE)
        return is_root ? 0 : 2 * BLOCK;
    return operation == BROADCAST && !is_root ? 0 : 2 * (RANKS - 1) * BLOCK;
}

/* A rank reads its sources, and writes only a slice's result. */
static void check_zero_copy(const struct least *row, bool is_root, struct sim_traffic peers)
{
    check_bytes(peers.read, (size_t)row->read[!is_root] * BLOCK / 12);
    check_bytes(peers.written, (size_t)row->results[!is_root] * BLOCK / 12);
}

/* Pooled memory cannot be mapped, so forcing zero copy on it gives staged calls that are sliced. */
static void between_peers(struct rank *rank)
{
    const struct way *way = rank->job->argument;
    bool is_root = rank->index == ROOT;
    bool is_staged = strcmp(way->name, "staged") == 0;
    pass_first_calls(rank);
    inside_set_link_speed(rank->comm, 1000, 10, 10);
    for (const struct least *row = least; row < least + LENGTH(least); row++) {
        struct count count =
            count_call(rank, row->operation, BLOCK, is_staged ? 1 << MEMORY_POOLED : 0);
        CHECK(strcmp(ferry_comm_algorithm(rank->comm), way->name) == 0);
        CHECK(count.kernels == 1 && count.host.written + count.host.read == 0);
        size_t signals = count.peers.flags / count.blocks / (RANKS - 1);
        CHECK_THAT(signals == (size_t)way->signals[is_sliced(row->operation)], "%zu signals",
                   signals);
        if (strcmp(way->name, "zero-copy") == 0) {
            check_zero_copy(row, is_root, count.peers);
            continue;
        }
        check_bytes(count.peers.read, 0);
        check_bytes(count.peers.written, is_staged ? (size_t)row->sent[!is_root] * BLOCK / 12
                                                   : bytes_in_packets(row->operation, is_root));
    }
}

/* Whatever several ranks need goes up once, so a rank writes no more than its input. */
static void through_host(struct rank *rank)
{
    const size_t bytes = 24 * BLOCK;
    const size_t others = RANKS - 1;
    bool is_root = rank->index == ROOT;
    const struct {
        enum operation operation;
        size_t up, down;
    } rows[] = {{ALLREDUCE, bytes, 2 * others * bytes / RANKS},
                {REDUCE_SCATTER, others * bytes, others * bytes},
                {ALLGATHER, bytes, others * bytes},
                {ALLTOALL, others * bytes, others * bytes},
                {BROADCAST, is_root ? bytes : 0, is_root ? 0 : bytes}};
    pass_first_calls(rank);
    inside_set_link_speed(rank->comm, 1000, 10, 10);
    for (size_t i = 0; i < LENGTH(rows); i++) {
        struct count count = count_call(rank, rows[i].operation, bytes, 0);
        CHECK(strcmp(ferry_comm_algorithm(rank->comm), rank->job->argument) == 0);
        check_bytes(count.host.written, rows[i].up);
        check_bytes(count.host.read, rows[i].down);
        check_bytes(count.peers.written + count.peers.read, 0);
    }
}

void suite_cases(void)
{
    for (const struct way *way = ways; way < ways + LENGTH(ways); way++)
        job_case(fact("peers/%s", way->name), ON_SIM,
                 (struct job){between_peers, way, RANKS, .gpus = RANKS,
                              .environment = way->environment});
    job_case("host/staged", ON_SIM,
             (struct job){through_host, "staged", RANKS, .gpus = RANKS, .seconds = 90,
                          .environment = "FERRY_PATH=host-mailbox FERRY_ALGORITHM=staged"});
    job_case("host/copy-engines", ON_SIM,
             (struct job){through_host, "copy-engines", RANKS, .gpus = RANKS, .seconds = 90,
                          .environment = "FERRY_ALGORITHM=copy-engines"});
}
