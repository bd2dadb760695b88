/* Large reductions across machines: on the GPUs, and between all pairs of machines. */
#include "base/sizes.h"
#include "support/random.h"
#include "support/sequence.h"

static const enum operation reductions[] = {ALLREDUCE, REDUCE, REDUCE_SCATTER};

/* The argument is the kinds of memory, among which each rank chooses for itself. */
static void reduce_at_random(struct rank *rank)
{
    uint64_t random = suite.seed;
    /* Every rank works out the whole sum, which takes long for many. */
    bool is_crowd = rank->size > 10;
    for (int round = 0; round < (is_crowd ? 4 : 6); round += is_crowd ? 3 : 1) {
        struct trial trial = {rank, .kinds = (int)(intptr_t)rank->job->argument,
                              .is_misaligned = round % 2};
        do
            trial.call = call_random(&random, rank->size, 0);
        while (trial.call.operation != reductions[round % 3]);
        size_t bytes = MIB + random_below(&random, 256 * KIB) + (round || is_crowd ? 0 : 3 * MIB);
        trial.call.count = bytes / ferry_type_size(trial.call.type) /
                           (size_t)(trial.call.operation == REDUCE_SCATTER ? rank->size : 1);
        /* The first level divides these by the number of all ranks. */
        if (round == 3 || round == 5) {
            trial.call.type = FERRY_FLOAT16;
            trial.call.op = FERRY_AVG;
            trial.call.count = size_max(trial.call.count, 128 * KIB);
        }
        trial_run(trial);
    }
}

static void replay_reduction(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, rank->comm, 700 * KIB);
    cu_graph_exec graph = trial_capture(&trial);
    for (uint64_t round = 1; round < 4; round++) {
        trial_load(&trial, round);
        CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        trial_verify(&trial);
        check_works(rank, rank->comm);
    }
    CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    trial_free(&trial);
}

/* With peer access, a machine's sum crosses to the host once, and back once. */
static void count_host_traffic(struct rank *rank)
{
    size_t bytes = 4 * MIB, share = bytes / (size_t)(rank->size / rank->job->machines);
    struct trial trial = trial_of_sum(rank, rank->comm, bytes / sizeof(float));
    struct sim_usage before = read_sim_usage();
    CHECK_OK(trial_attempt(&trial));
    struct sim_usage after = read_sim_usage();
    CHECK(after.host.written - before.host.written == share);
    CHECK(after.host.read - before.host.read == share);
    trial_verify(&trial);
    trial_free(&trial);
}

/* One rank's count is a little smaller, or too small for the GPUs. */
static void differ_in_large_reduction(struct rank *rank)
{
    for (int round = 0; round < 4; round++) {
        ferry_comm *comm = job_new_comm(rank);
        size_t count = 300 * KIB, other = round % 2 ? count - 1 : 10;
        struct trial trial = trial_of_sum(rank, comm, rank->index == round ? other : count);
        CHECK_ERROR(trial_attempt(&trial), FERRY_ERR_MISMATCH, fact("%zu", other), "307200");
        trial_verify_untouched(&trial);
        ferry_comm_destroy(comm);
        trial_free(&trial);
    }
}

/* Rank 0 blocks, and so waits to hear what its neighbour brings. */
static void lose_neighbour_of_blocking_rank(struct rank *rank)
{
    if (rank->index == 1) {
        rank_destroy(rank);
        return;
    }
    struct trial trial = {
        rank, {ALLREDUCE, FERRY_INT32, FERRY_SUM, .count = MIB}, .kinds = 1 << MEMORY_PAGEABLE};
    trial_prepare(&trial);
    CHECK_ERROR(trial_attempt(&trial), FERRY_ERR_PEER, "rank 1");
    rank_destroy(rank);
    trial_free(&trial);
}

void suite_cases(void)
{
    /* Ranks that share a GPU use it only for calls of many slots. */
    static const char small[] = "FERRY_MAILBOX_SIZE=1M";
    static const struct {
        const char *name;
        int backends, kinds;
        struct job job;
    } layouts[] = {
        {"shared", ON_DEVICES, KINDS_DEVICE, {.ranks = 4, .machines = 2}},
        {"every-memory", ON_DEVICES, KINDS_ALL, {.ranks = 5, .machines = 2, .environment = small}},
        {"through-host",
         ON_DEVICES,
         KINDS_COMMON,
         {.ranks = 4,
          .machines = 2,
          .environment = "FERRY_PATH=host-mailbox FERRY_MAILBOX_SIZE=1M"}},
        {"followers", ON_SIM, KINDS_COMMON, {.ranks = 11, .machines = 2, .gpus = 6}},
        {"one-rail",
         ON_SIM,
         KINDS_COMMON,
         {.ranks = 3,
          .machines = 2,
          .gpus = 2,
          .environment = "FERRY_MAILBOX_SIZE=1M SIM_JITTER=1"}},
        {"no-gpu", ON_SIM, KINDS_DEVICE, {.ranks = 4, .machines = 2, .without_gpu = 1}},
        {"all-pairs", ON_HOST, 0, {.ranks = 12, .machines = 11}},
    };
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        struct job job = layouts[i].job;
        job.body = reduce_at_random;
        job.argument = (void *)(intptr_t)layouts[i].kinds;
        job.seconds = 90;
        job_case(fact("%s", layouts[i].name), layouts[i].backends, job);
    }
    struct job job = {replay_reduction, .ranks = 4,           .machines = 2,
                      .gpus = 2,        .environment = small, .seconds = 90};
    job_case("graph", ON_DEVICES, job);
    job.body = count_host_traffic;
    job_case("traffic", ON_SIM, job);
    job.body = differ_in_large_reduction;
    job_case("differ", ON_DEVICES, job);
    job.body = lose_neighbour_of_blocking_rank;
    job_case("left", ON_SIM, job);
    job = (struct job){differ_in_large_reduction, .ranks = 11, .machines = 11};
    job_case("differ-among-all-pairs", ON_HOST, job);
    sequence_case("one-thread", ON_SIM,
                  (struct job){.ranks = 4,
                               .machines = 2,
                               .per_process = 2,
                               .one_thread = true,
                               .gpus = 2,
                               .environment = "FERRY_MAILBOX_SIZE=256K SIM_QUEUE_DEPTH=16"},
                  (struct sequence){6, .bytes = MIB, .captures = true});
}
