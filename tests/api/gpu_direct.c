/* Sends to other machines go from GPU memory where UCX can read it, and are staged elsewhere. */
#include <dlfcn.h>
#include <sys/stat.h>

#include "support/trial.h"

static const struct setup {
    const char *name, *environment;
    bool has_mock, has_module;
    bool is_direct[2]; /* the first message, and later ones */
} setups[] = {
    {"rdma", "MOCK_TRANSPORT=rc_mlx5", true, true, {false, true}},
    {"tcp", "MOCK_TRANSPORT=tcp", true, true, {false, false}},
    {"no-module", "MOCK_TRANSPORT=rc_mlx5", true, false, {false, false}},
    {"off", "MOCK_TRANSPORT=rc_mlx5 FERRY_GPUDIRECT=off", true, true, {false, false}},
    {"on", "MOCK_TRANSPORT=tcp FERRY_GPUDIRECT=on", true, false, {true, true}},
    {"on-but-unable", "FERRY_GPUDIRECT=on UCX_TLS=tcp", false, true, {false, false}},
};

static void load_mock(int rank)
{
    (void)rank;
    CHECK(dlopen(suite_sim_path(), RTLD_NOW | RTLD_GLOBAL));
    CHECK_THAT(dlopen(MOCK_UCP, RTLD_NOW), "%s", dlerror());
}

static const struct setup *running;

static void pose(int rank)
{
    CHECK(mounts_isolate() && mount_empty("/sys/module", ""));
    CHECK(!running->has_module || mkdir("/sys/module/nvidia_peermem", 0755) == 0);
    if (running->has_mock)
        load_mock(rank);
}

static void count_staged_bytes(struct rank *rank)
{
    size_t count = 700 * KIB + 1;
    for (int round = 0; round < 3; round++) {
        struct buffer values =
            floats_create(rank, MEMORY_DEVICE, count, (float)(round + rank->index));
        size_t before = read_sim_usage().host.written;
        if (rank->index == 0)
            CHECK_OK(ferry_send(values.data, count, FERRY_FLOAT32, 1, rank->comm, rank->stream));
        else
            CHECK_OK(ferry_recv(values.data, count, FERRY_FLOAT32, 0, rank->comm, rank->stream));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        bool is_staged = rank->index == 0 && !running->is_direct[round > 0];
        CHECK(read_sim_usage().host.written - before == (is_staged ? count * sizeof(float) : 0));
        floats_verify(&values, (float)round);
        buffer_free(&values);
    }
}

static void run_setup(const void *argument)
{
    const struct setup *setup = argument;
    if (!mounts_isolate())
        suite_skip("mounts cannot be made here");
    running = setup;
    job_run(&(struct job){count_staged_bytes, .ranks = 2, .machines = 2,
                          .environment = setup->environment, .prepare = pose});
}

/* Messages of all kinds of memory share the slots' turns, in and out of graphs. */
static void exchange_at_random(struct rank *rank)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct trial trial = {rank,
                              {seed % 3 ? EXCHANGE : RELAY, FERRY_INT32, .count = 100 * KIB,
                               .messages = (int)seed % 3, .seed = suite.seed + seed},
                              .kinds = seed == 1 ? KINDS_DEVICE : KINDS_COMMON};
        trial_prepare(&trial);
        if (seed == 1) {
            cu_graph_exec graph = trial_capture(&trial);
            CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
            CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
            CHECK_CUDA(cu_user.graph_exec_destroy(graph));
        } else {
            CHECK_OK(trial_attempt(&trial));
        }
        trial_verify(&trial);
        trial_free(&trial);
    }
}

void suite_cases(void)
{
    for (const struct setup *setup = setups; setup < setups + LENGTH(setups); setup++)
        suite_case(fact("chosen/%s", setup->name), ON_SIM, run_setup, setup);
    /* On a GPU it takes the machine's own UCX. */
    job_case(
        "random", ON_DEVICES,
        (struct job){exchange_at_random, .ranks = 3, .machines = 3,
                     .environment = "FERRY_GPUDIRECT=on FERRY_MAILBOX_SIZE=256K MOCK_TRANSPORT=tcp",
                     .prepare = suite.backend == ON_SIM ? load_mock : NULL});
}
