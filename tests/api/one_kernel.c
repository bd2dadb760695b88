/* Collectives as one kernel a rank: every operation, type and operator on both kinds of link, zero
 * copy and its ends, and the room that spinning blocks take. On a GPU without MPS the algorithms
 * are forced, and the ranks take turns. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/collective_args.h"
#include "support/inside.h"
#include "support/random.h"
#include "support/reference.h"
#include "support/sequence.h"

#define ON_DEVICE "FERRY_PATH=device-mailbox "
#define THROUGH_HOST "FERRY_PATH=host-mailbox "
#define SMALL "FERRY_MAILBOX_SIZE=64K "

enum {
    GPUS = 64,
    /* The others close a freed buffer that lay there, the rank lists the new one, and they map it.
     */
    CALLS_TO_MAP = 4
};

static bool took(const struct rank *rank, const char *algorithm)
{
    return strcmp(ferry_comm_algorithm(rank->comm), algorithm) == 0;
}

static void run_round(struct trial *trial, uint64_t round)
{
    trial_load(trial, round);
    CHECK_OK(trial_attempt(trial));
    trial_verify(trial);
}

static void warm_up(struct trial *trial)
{
    for (int round = 0; round < CALLS_TO_MAP; round++) {
        CHECK_OK(trial_attempt(trial));
        job_barrier(trial->rank);
    }
}

/* ---- Results ---- */

static void every_pair(struct rank *rank)
{
    const char *algorithm = rank->job->argument;
    bool is_zero_copy = strcmp(algorithm, "zero-copy") == 0;
    for (ferry_type type = 0; type <= FERRY_COMPLEX128; type++)
        for (int op = 0; op <= SCALED_SUM; op++) {
            /* Zero copy has the arithmetic of staged calls, and is slow to warm up. */
            if (!reference_is_defined(type, op) || (is_zero_copy && (type + op) % 4))
                continue;
            struct trial trial = {.rank = rank,
                                  .call = {.type = type,
                                           .op = op,
                                           .count = 9000 / ferry_type_size(type) + 1,
                                           .seed = suite.seed + (uint64_t)op},
                                  .is_misaligned = !is_zero_copy && op % 3 == 1};
            trial_prepare(&trial);
            if (is_zero_copy)
                warm_up(&trial);
            run_round(&trial, CALLS_TO_MAP);
            CHECK(took(rank, algorithm));
            trial_free(&trial);
        }
}

/* Around the sizes at which slices are empty, rows end, and blocks are added. */
static void packets_of_every_shape(struct rank *rank)
{
    uint64_t random = suite.seed;
    for (int i = 0; i < 60; i++) {
        bool is_slow = i % 2;
        inside_set_link_speed(rank->comm, 300, is_slow ? 0.001F : 1000, 1000);
        struct trial trial = {.rank = rank, .call = call_random(&random, rank->size, 4 * KIB)};
        trial.call.operation = is_slow ? ALLREDUCE : i / 2 % (SCATTER + 1);
        while (!reference_is_defined(trial.call.type, trial.call.op))
            trial.call.op++;
        trial.call.count =
            1 + random_below(&random, (size_t)40 << i % 10) / ferry_type_size(trial.call.type);
        trial.is_misaligned = i % 3 == 2;
        trial_prepare(&trial);
        run_round(&trial, 0);
        CHECK(took(rank, "packets"));
        trial_free(&trial);
    }
}

static void register_buffers(const struct trial *trial)
{
    CHECK_OK(ferry_memory_register(trial->input.data));
    CHECK_OK(ferry_memory_register(trial->output.data));
}

/* Some ranks' buffers cannot be mapped, and then all kernels must turn to the staged way. */
static void random_mapped_calls(struct rank *rank)
{
    uint64_t random = suite.seed;
    int mapped = 0;
    for (int i = 0; i < 40; i++) {
        struct trial trial = {.rank = rank, .call = call_random(&random, rank->size, 64 * KIB)};
        trial.call.operation = i % (SCATTER + 1);
        trial.call.op = FERRY_MAX;
        trial.call.type = FERRY_FLOAT64;
        trial.call.count = random_below(&random, 4 * KIB) * (i % 4 ? 2 : 1);
        trial.kinds = i % 3 == 2 ? KINDS_COMMON : 0;
        trial.is_misaligned = i % 5 == 4;
        trial_prepare(&trial);
        warm_up(&trial);
        run_round(&trial, CALLS_TO_MAP);
        mapped += took(rank, "zero-copy");
        trial_free(&trial);
    }
    CHECK_THAT(mapped >= 10, "only %d calls took zero copy", mapped);
}

static bool has_packets(struct rank *rank)
{
    size_t bytes = 0;
    uint64_t packets = inside_packets(rank->comm, &bytes);
    char *copy = allocate(bytes);
    CHECK_CUDA(cu.copy((uintptr_t)copy, packets, bytes, rank->stream));
    rank_synchronize(rank);
    bool has_any = copy[0] || memcmp(copy, copy + 1, bytes - 1) != 0;
    free(copy);
    return has_any;
}

/* The packets of a large call must not pass for those of another, 2^31 calls later. The count jumps
 * over calls that are small, but for those at which packets are wiped. */
static void flags_wrap(struct rank *rank)
{
    struct trial large = trial_of_sum(rank, NULL, 2000);
    const uint64_t wipe = 2 * COLLECTIVE_WIPE_CALLS - COLLECTIVE_FIRST_CALL;
    const uint64_t start = wipe + 2;
    const uint64_t counts[] = {start, wipe + COLLECTIVE_WIPE_CALLS,
                               start + 2 * COLLECTIVE_WIPE_CALLS};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        CHECK_CUDA(cu.copy(inside_call_count(rank->comm), (uintptr_t)&counts[i], sizeof *counts,
                           rank->stream));
        rank_synchronize(rank);
        for (int call = 0; call < 2; call++)
            if (i == 1)
                CHECK_OK(ferry_barrier(rank->comm, rank->stream));
            else
                run_round(&large, 2 * i + (uint64_t)call);
        CHECK(has_packets(rank) == (i != 1));
        job_barrier(rank);
    }
    trial_free(&large);
}

/* Ranks that only send are in their next call while the root still reads their last. */
static void run_ahead_of_root(struct rank *rank)
{
    enum {
        CALLS = 24
    };
    struct trial trials[CALLS];
    for (int i = 0; i < CALLS; i++) {
        trials[i] =
            (struct trial){.rank = rank,
                           .call = {REDUCE, FERRY_FLOAT8_E4M3, FERRY_SUM,
                                    .count = i % 3 ? 8000 : 500, .seed = suite.seed + (uint64_t)i}};
        trial_prepare(&trials[i]);
    }
    job_barrier(rank);
    for (int i = 0; i < CALLS; i++)
        CHECK_OK(trial_issue(&trials[i], rank->stream));
    for (int i = 0; i < CALLS; i++)
        trial_finish(&trials[i]);
}

/* ---- What selects zero copy ---- */

static void only_registered_memory(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, MIB);
    bool may_map = rank->job->argument;
    inside_set_link_speed(rank->comm, 300, 300, 300);
    warm_up(&trial);
    run_round(&trial, 2);
    CHECK(took(rank, "staged") && read_sim_usage().ipc_mappings == 0);

    register_buffers(&trial);
    warm_up(&trial);
    run_round(&trial, 3);
    CHECK(read_sim_usage().ipc_mappings == (may_map ? 2 : 0));
    CHECK(took(rank, may_map ? "zero-copy" : "staged"));

    cu_graph_exec graph = trial_capture(&trial);
    ferry_memory_deregister(trial.output.data);
    for (uint64_t round = 4; round < 6; round++) {
        trial_load(&trial, round);
        CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        trial_verify(&trial);
    }
    CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    run_round(&trial, 6);
    CHECK(took(rank, "staged"));
    trial_free(&trial);
}

/* More allocations than can stay mapped, some of them at the addresses of freed ones. */
static void many_allocations(struct rank *rank)
{
    enum {
        LIVE = 300,
        COUNT = 64
    };
    static struct buffer buffers[LIVE];
    for (int i = 0; i < 2 * LIVE; i++) {
        struct buffer *buffer = &buffers[i % LIVE];
        buffer_free(buffer);
        *buffer = floats_create(rank, MEMORY_DEVICE, COUNT, 1);
        struct buffer *older = &buffers[i > 2 ? (i - 3) % LIVE : 0];
        CHECK_OK(ferry_allreduce(buffer->data, buffer->data, COUNT, FERRY_FLOAT32, FERRY_SUM,
                                 rank->comm, rank->stream));
        CHECK_OK(ferry_allreduce(older->data, older->data, COUNT, FERRY_FLOAT32, FERRY_MAX,
                                 rank->comm, rank->stream));
        floats_verify(buffer, (float)rank->size);
        floats_verify(older, (float)rank->size);
    }
    for (int i = 0; i < LIVE; i++)
        buffer_free(&buffers[i]);
}

/* ---- Failures ---- */

/* Rank 0's kernel has sent its header and been released before rank 1's starts. Its stream has
 * drained, so its buffers are the program's again. */
static void late_kernel_after_abort(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 50000);
    atomic_bool is_released = false;
    warm_up(&trial);
    trial_load(&trial, CALLS_TO_MAP);
    if (rank->index == 1)
        CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
    CHECK_OK(trial_issue(&trial, rank->stream));
    CHECK(took(rank, "zero-copy"));
    job_barrier(rank);
    if (rank->index == 0) {
        sleep_seconds(0.05);
        double start = seconds_now();
        CHECK_OK(ferry_comm_abort(rank->comm));
        rank_synchronize(rank);
        CHECK(seconds_now() - start < FAILURE_SECONDS);
    }
    job_barrier(rank);
    is_released = true;
    rank_synchronize(rank);
    job_barrier(rank);
    trial_verify_untouched(&trial);
    trial_free(&trial);
    CHECK(rank_destroy(rank) != FERRY_OK);
}

/* Rank 1's kernel has passed its start when it is stopped. It goes on only after rank 0 has aborted
 * and drained, and has taken its buffer back. */
static void kernel_stopped_past_abort(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 50000);
    int pids[2] = {0};
    CHECK_OK(ferry_allgather(&(int){getpid()}, pids, 1, FERRY_INT32, rank->comm, NULL));
    warm_up(&trial);
    if (rank->index == 1)
        CHECK_OK(trial_issue(&trial, rank->stream));
    job_barrier(rank);
    if (rank->index == 0) {
        sleep_seconds(0.1);
        CHECK(kill(pids[1], SIGSTOP) == 0);
        sleep_seconds(0.1);
        CHECK_OK(trial_issue(&trial, rank->stream));
        CHECK(took(rank, "zero-copy"));
        sleep_seconds(0.1);
        CHECK_OK(ferry_comm_abort(rank->comm));
        rank_synchronize(rank);
        trial_load(&trial, 1);
        CHECK(kill(pids[1], SIGCONT) == 0);
    }
    rank_synchronize(rank);
    job_barrier(rank);
    if (rank->index == 0)
        trial_verify_untouched(&trial);
    trial_free(&trial);
    CHECK(rank_destroy(rank) != FERRY_OK);
}

/* Each call that is queued behind the abort finds it, and must not be taken for one under way. */
static void abort_before_large_calls(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 1000);
    atomic_bool is_released = false;
    size_t count = (size_t)2 << 30;
    void *huge = NULL;
    warm_up(&trial);
    CHECK_OK(ferry_memory_allocate(rank->device, count * sizeof(float), &huge));
    for (int call = 0; call < CALLS_TO_MAP; call++) {
        CHECK_OK(
            ferry_allreduce(huge, huge, 4, FERRY_FLOAT32, FERRY_SUM, rank->comm, rank->stream));
        rank_synchronize(rank);
        job_barrier(rank);
    }
    CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
    CHECK_OK(
        ferry_allreduce(huge, huge, count, FERRY_FLOAT32, FERRY_SUM, rank->comm, rank->stream));
    CHECK(took(rank, "zero-copy"));
    job_barrier(rank);
    CHECK_OK(ferry_comm_abort(rank->comm));
    job_barrier(rank);
    double start = seconds_now();
    is_released = true;
    rank_synchronize(rank);
    CHECK(seconds_now() - start < FAILURE_SECONDS);
    trial_free(&trial);
    CHECK(rank_destroy(rank) != FERRY_OK);
}

static void death_in_zero_copy(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 20000);
    warm_up(&trial);
    ferry_status status = FERRY_OK;
    for (int call = 0; call < 8 && status == FERRY_OK; call++) {
        status = trial_issue(&trial, rank->stream);
        if (rank->index == 1 && call == 3)
            raise(SIGKILL);
    }
    double start = seconds_now();
    CHECK_ERROR(rank_settle(rank, rank->comm, status), FERRY_ERR_PEER, "rank 1");
    CHECK(seconds_now() - start < FAILURE_SECONDS);
    trial_free(&trial);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

/* ---- Room ---- */

/* Each rank's first kernel fills its GPU, and is not the one that the other rank has started. */
static void find_room(struct rank *rank)
{
    struct trial trials[2];
    for (int i = 0; i < 2; i++) {
        trials[i] = trial_of_sum(rank, job_new_comm(rank), 100000);
        warm_up(&trials[i]);
        trial_load(&trials[i], 1);
    }
    for (int i = 0; i < 2; i++) {
        int which = i ^ rank->index % 2;
        CHECK_OK(trial_issue(&trials[which], rank->streams[which]));
        CHECK(strcmp(ferry_comm_algorithm(trials[which].comm), rank->job->argument) == 0);
        sleep_seconds(0.1);
    }
    for (int i = 0; i < 2; i++) {
        trial_finish(&trials[i]);
        CHECK_OK(ferry_comm_destroy(trials[i].comm));
    }
}

/* Only some blocks fit, and not the same ones as the others leave, so stripes stop half way. */
static void few_blocks_and_a_late_rank(struct rank *rank)
{
    bool in_packets = strcmp(rank->job->argument, "packets") == 0;
    if (in_packets)
        inside_set_link_speed(rank->comm, 300, 0.001F, 1000);
    struct trial trial = {.rank = rank,
                          .call = {.type = FERRY_FLOAT16,
                                   .op = SCALED_SUM,
                                   .count = in_packets ? 45000 : 200000,
                                   .in_place = true,
                                   .seed = suite.seed}};
    trial_prepare(&trial);
    sleep_seconds(rank->index == 0 ? 1.2 : 0);
    CHECK_OK(trial_issue(&trial, rank->stream));
    CHECK(took(rank, rank->job->argument));
    trial_finish(&trial);
    check_works(rank, rank->comm);
}

/* Ranks 0 and 2 take turns on one GPU, so not even ranks 0 and 1 alone may spin. */
static void mixed_job(struct rank *rank)
{
    ferry_comm *pair = NULL;
    CHECK_OK(ferry_comm_split(rank->comm, rank->index / 2, 0, &pair));
    check_works(rank, rank->comm);
    check_works(rank, pair);
    CHECK(took(rank, "one-shot"));
    CHECK(rank->index == 2 || strcmp(ferry_comm_algorithm(pair), "one-shot") == 0);
    CHECK_OK(ferry_comm_destroy(pair));
}

static void no_memory_for_a_copy(struct rank *rank)
{
    struct trial trial = {.rank = rank,
                          .call = {.type = FERRY_INT64, .op = FERRY_BOR, .count = 3 * MIB},
                          .kinds = rank->index ? 1 << MEMORY_PAGEABLE : 0};
    trial_prepare(&trial);
    CHECK(trial_attempt(&trial) != FERRY_OK);
    CHECK_SAYS(ferry_last_error(), "needs a copy");
    trial_verify_untouched(&trial);
    trial_free(&trial);
    CHECK(rank_destroy(rank) != FERRY_OK);
}

static void add_sequence(const char *name, int backends, int ranks, const char *environment,
                         const struct sequence *sequence)
{
    job_case(name, backends,
             (struct job){sequence_body, sequence, ranks, .gpus = GPUS, .environment = environment,
                          .seconds = 90});
}

static void add_sequences(void)
{
    static const struct sequence any_memory = {20, .kinds = KINDS_ALL};
    static const struct sequence graphs = {10, .captures = true};
    static const struct sequence large = {6, .bytes = 3 * MIB};
    static const struct sequence brief = {4, .bytes = 16 * KIB, .one_comm = true};
    add_sequence("sequences/device", ON_SIM, 3, "SIM_JITTER=1", &any_memory);
    add_sequence("sequences/device-rounds", ON_SIM, 4, SMALL "SIM_JITTER=2", &any_memory);
    add_sequence("sequences/host", ON_SIM, 3, THROUGH_HOST "SIM_HOST_ALIAS=1", &any_memory);
    add_sequence("sequences/host-rounds", ON_SIM, 5, THROUGH_HOST SMALL, &graphs);
    add_sequence("sequences/device-graphs", ON_SIM, 3, SMALL "SIM_JITTER=3", &graphs);
    add_sequence("sequences/device-large", ON_SIM, 3, "FERRY_MAILBOX_SIZE=2M", &large);
    add_sequence("sequences/host-large", ON_SIM, 3, THROUGH_HOST, &large);
    add_sequence("sequences/no-memory-operations", ON_SIM, 2, "SIM_MEMOPS=none", &graphs);
    add_sequence("many-ranks/17", ON_SIM, 17, THROUGH_HOST, &brief);
    job_case("many-ranks/64", ON_SIM,
             (struct job){sequence_body, &brief, 64, 16, .gpus = GPUS, .environment = SMALL,
                          .seconds = 120});
    job_case("sequences/mps", ON_SIM,
             (struct job){sequence_body, &any_memory, 3, .environment = "SIM_MPS=1"});
    job_case("sequences/mps-graphs", ON_SIM,
             (struct job){sequence_body, &graphs, 3, .environment = "SIM_MPS=1"});
}

void suite_cases(void)
{
    static const struct {
        const char *name, *algorithm, *path;
    } ways[] = {{"packets", "packets", ON_DEVICE},
                {"staged", "staged", ON_DEVICE},
                {"staged-host", "staged", THROUGH_HOST},
                {"zero-copy", "zero-copy", ""}};
    for (size_t i = 0; i < LENGTH(ways); i++) {
        char name[64];
        char environment[128];
        snprintf(name, sizeof name, "pairs/%s", ways[i].name);
        snprintf(environment, sizeof environment, "%sFERRY_ALGORITHM=%s", ways[i].path,
                 ways[i].algorithm);
        job_case(name, ON_DEVICES,
                 (struct job){every_pair, ways[i].algorithm, 3, .gpus = GPUS,
                              .environment = environment, .seconds = 90});
    }
    for (int ranks = 2; ranks <= 7; ranks += ranks / 2)
        job_case(fact("pairs/packet-shapes/%d", ranks), ON_DEVICES,
                 (struct job){packets_of_every_shape, .ranks = ranks, .gpus = GPUS, .seconds = 90,
                              .environment = ranks % 2 ? THROUGH_HOST "FERRY_ALGORITHM=packets"
                                                       : ON_DEVICE "FERRY_ALGORITHM=packets"});
    add_sequences();

    struct job forced = {.gpus = GPUS, .environment = "FERRY_ALGORITHM=zero-copy", .seconds = 90};
    forced.body = random_mapped_calls;
    for (forced.ranks = 2; forced.ranks <= 4; forced.ranks += 2)
        job_case(fact("zero-copy/random/%d", forced.ranks), ON_DEVICES, forced);
    forced.ranks = 2;
    forced.body = many_allocations;
    job_case("zero-copy/many-allocations", ON_SIM, forced);
    forced.body = late_kernel_after_abort;
    job_case("zero-copy/abort", ON_DEVICES, forced);
    forced.body = kernel_stopped_past_abort;
    job_case("zero-copy/abort-stopped", ON_SIM, forced);
    forced.body = abort_before_large_calls;
    job_case("zero-copy/abort-before", ON_SIM, forced);
    forced.body = death_in_zero_copy;
    forced.victims = 1 << 1;
    job_case("limits/death", ON_SIM, forced);
    job_case("zero-copy/registered", ON_SIM,
             (struct job){only_registered_memory, "may map", 2, .gpus = GPUS, .seconds = 90});
    job_case("zero-copy/never", ON_SIM,
             (struct job){only_registered_memory, NULL, 2, .gpus = GPUS,
                          .environment = "FERRY_PATH=mailbox", .seconds = 90});

    job_case("limits/slots", ON_SIM,
             (struct job){run_ahead_of_root, .ranks = 2, .gpus = 2,
                          .environment = "FERRY_ALGORITHM=staged"});
    job_case(
        "limits/flags-wrap", ON_SIM,
        (struct job){flags_wrap, .ranks = 2, .gpus = 2, .environment = "FERRY_ALGORITHM=packets"});
    job_case("limits/room/staged", ON_SIM,
             (struct job){find_room, "staged", 2, .gpus = 2, .environment = "SIM_BLOCKS=8"});
    job_case("limits/room/zero-copy", ON_SIM,
             (struct job){find_room, "zero-copy", 2, .gpus = 2,
                          .environment = "SIM_BLOCKS=8 FERRY_ALGORITHM=zero-copy"});
    job_case("limits/room/late", ON_DEVICES,
             (struct job){few_blocks_and_a_late_rank, "staged", 3, .gpus = 3,
                          .environment = "FERRY_ALGORITHM=staged FERRY_MAILBOX_SIZE=256K",
                          .last_environment = "SIM_BLOCKS=3"});
    job_case("limits/room/late-packets", ON_DEVICES,
             (struct job){few_blocks_and_a_late_rank, "packets", 3, .gpus = 3,
                          .environment = "FERRY_ALGORITHM=packets",
                          .last_environment = "SIM_BLOCKS=3"});
    job_case("limits/mixed-job", ON_SIM, (struct job){mixed_job, .ranks = 3, .gpus = 2});
    job_case("limits/full-gpu", ON_SIM,
             (struct job){no_memory_for_a_copy, .ranks = 2, .gpus = 2,
                          .environment = "FERRY_MAILBOX_SIZE=1M",
                          .last_environment = "SIM_MEMORY=30000000"});
}
