/* What Ferry holds stays within its budget, and stays flat however long a program runs. */

#include <stdlib.h>

#include "support/paths.h"
#include "support/trial.h"

/* Freed memory waits in the sanitizer's quarantine, and its allocator maps as it likes. */
#ifdef __SANITIZE_ADDRESS__
static const bool measures_memory = false;
#else
static const bool measures_memory = true;
#endif

struct holdings {
    int descriptors, threads, mappings;
    size_t resident_bytes;
    struct sim_usage sim; /* zero on the other backends */
};

static struct holdings read_holdings(const struct rank *rank)
{
    rank_synchronize(rank);
    job_barrier(rank);
    return (struct holdings){folder_entries("/proc/self/fd"), folder_entries("/proc/self/task"),
                             mapping_count(), proc_bytes("/proc/self/status", "VmRSS:"),
                             read_sim_usage()};
}

#define CHECK_FLAT(field, slack)                                                                   \
    CHECK_THAT((size_t)now.field <= (size_t)before.field + (slack),                                \
               #field " grew from %zu to %zu", (size_t)before.field, (size_t)now.field)

/* The simulator runs each destructor of a graph on a thread, which may not have ended yet. */
static void await_destructors(int threads_left)
{
    double deadline = seconds_now() + 5;
    while (folder_entries("/proc/self/task") > threads_left && seconds_now() < deadline)
        sleep_seconds(1e-3);
}

static void check_flat(const struct rank *rank, struct holdings before)
{
    rank_synchronize(rank);
    await_destructors(before.threads + 1);
    struct holdings now = read_holdings(rank);
    CHECK_FLAT(descriptors, 2);
    CHECK_FLAT(threads, 1);
    CHECK_FLAT(sim.pinned_bytes, 0);
    CHECK_FLAT(sim.device_bytes, 0);
    CHECK_FLAT(sim.ipc_mappings, 0);
    CHECK_FLAT(sim.streams, 0);
    CHECK_FLAT(sim.events, 16);
    if (measures_memory) {
        CHECK_FLAT(mappings, 16);
        CHECK_FLAT(resident_bytes, 4 * MIB);
    }
}

static int for_backend(int on_host, int on_sim, int on_gpu)
{
    if (suite.backend == ON_HOST)
        return on_host;
    return suite.backend == ON_SIM ? on_sim : on_gpu;
}

/* The last rank to arrive maps the others' buffers, which the simulator counts as its memory. */
static void let_each_rank_be_last(struct trial *trial)
{
    const struct rank *rank = trial->rank;
    for (int last = 0; last < rank->size; last++) {
        if (rank->index == last)
            job_barrier(rank);
        CHECK_OK(trial_issue(trial, rank->stream));
        if (rank->index != last)
            job_barrier(rank);
        rank_synchronize(rank);
    }
}

static void many_calls(struct rank *rank)
{
    int calls = for_backend(1000000, 20000, 100000);
    struct trial sum = trial_of_sum(rank, NULL, 16);
    /* Which of a small message's buffers are mapped depends on timing. */
    size_t count = suite.backend == ON_SIM ? 40000 : 16;
    struct trial messages = {.rank = rank, .call = {EXCHANGE, .count = count, .seed = suite.seed}};
    trial_prepare(&messages);
    struct holdings before = {0};
    for (int call = 0; call < calls; call++) {
        if (call == calls / 5) {
            if (suite.backend == ON_SIM) {
                let_each_rank_be_last(&sum);
                let_each_rank_be_last(&messages);
            }
            before = read_holdings(rank);
        }
        /* Not trial_issue, whose description of each call would take most of the time. */
        if (call % 64)
            CHECK_OK(ferry_allreduce(sum.input.data, sum.output.data, 16, FERRY_FLOAT32, FERRY_SUM,
                                     rank->comm, rank->stream));
        else
            CHECK_OK(trial_issue(&messages, rank->stream));
    }
    check_flat(rank, before);
    trial_finish(&sum);
    trial_finish(&messages);
}

static void many_communicators(struct rank *rank)
{
    int rounds = for_backend(1000, 150, 40);
    struct trial trial = trial_of_sum(rank, NULL, 100);
    struct holdings before = {0};
    for (int round = 0; round < rounds; round++) {
        if (round == rounds / 5)
            before = read_holdings(rank);
        if (round % 2)
            trial.comm = job_new_comm(rank);
        else
            CHECK_OK(ferry_comm_split(rank->comm, 0, 0, &trial.comm));
        trial_load(&trial, (uint64_t)round);
        CHECK_OK(trial_attempt(&trial));
        trial_verify(&trial);
        CHECK_OK(ferry_comm_destroy(trial.comm));
    }
    check_flat(rank, before);
    trial_free(&trial);
}

static void many_graphs(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 100);
    struct holdings before = {0};
    if (suite.backend == ON_SIM)
        let_each_rank_be_last(&trial);
    for (int round = 0; round < 1200; round++) {
        if (round == 300)
            before = read_holdings(rank);
        cu_graph_exec graph = trial_capture(&trial);
        CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
        rank_synchronize(rank);
        CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    }
    check_flat(rank, before);
    trial_finish(&trial);
}

static size_t free_gpu_memory(const struct rank *rank)
{
    size_t free_bytes = 0;
    size_t total = 0;
    job_barrier(rank);
    CHECK_CUDA(cu.memory_info(&free_bytes, &total));
    job_barrier(rank);
    return free_bytes;
}

/* Each allocation is new, often at an address that an earlier one had. */
static void broadcast_fresh(struct rank *rank, int round)
{
    int root = round % 3 == 0;
    int value = rank->index == root ? round : -1;
    cu_address address = 0;
    CHECK_CUDA(cu.allocate(&address, (size_t)(8 + round / 4 % 3 * 2) * MIB));
    void *data = (void *)(uintptr_t)address;
    CHECK_CUDA(cu.copy(address, (uintptr_t)&value, sizeof value, rank->stream));
    CHECK_OK(ferry_broadcast(data, data, 1, FERRY_INT32, root, rank->comm, rank->stream));
    CHECK_CUDA(cu.copy((uintptr_t)&value, address, sizeof value, rank->stream));
    rank_synchronize(rank);
    CHECK_THAT(value == round, "round %d brought %d", round, value);
    CHECK_CUDA(cu.free(address));
}

static void allocate_broadcast_free(struct rank *rank)
{
    enum {
        ROUNDS = 400
    };
    size_t start = free_gpu_memory(rank);
    size_t least[2] = {SIZE_MAX, SIZE_MAX};
    for (int round = 0; round < ROUNDS; round++) {
        broadcast_fresh(rank, round);
        size_t now = free_gpu_memory(rank);
        size_t *half = &least[round >= ROUNDS / 2];
        *half = now < *half ? now : *half;
    }
    /* A rank keeps up to 64 MiB of freed buffers mapped, the one that passes that, and the one that
     * it has not yet heard of. A leak would take 2,000 MiB in each half. */
    size_t kept = (size_t)rank->size * (64 + 2 * 12) * MIB;
    CHECK_THAT(least[1] + kept >= least[0], "free memory fell from %zu MiB to %zu and then to %zu",
               start / MIB, least[0] / MIB, least[1] / MIB);
}

/* Rank 1 calls first, so rank 0 maps its buffer. */
static void sum_mapped_by_rank_0(struct rank *rank, cu_address address)
{
    void *data = (void *)(uintptr_t)address;
    if (rank->index == 0)
        job_barrier(rank);
    CHECK_OK(ferry_allreduce(data, data, 1, FERRY_INT32, FERRY_SUM, rank->comm, rank->stream));
    if (rank->index == 1)
        job_barrier(rank);
}

/* Letting go of freed memory waits for the device, where a call may wait for a late peer. Rank 0
 * must get through its next call all the same, and let go afterwards. */
static void free_while_peer_is_late(struct rank *rank, ferry_comm *busy)
{
    struct trial pending = trial_of_sum(rank, busy, 100);
    /* A new buffer makes its owner look for freed ones, and only `small` is to do that. */
    CHECK_OK(trial_attempt(&pending));
    cu_address large = 0;
    cu_address small = 0;
    CHECK_CUDA(cu.allocate(&large, 128 * MIB));
    CHECK_CUDA(cu.allocate(&small, 2 * MIB));
    sum_mapped_by_rank_0(rank, large);
    rank_synchronize(rank);
    CHECK_CUDA(cu.free(large));

    atomic_bool is_released = rank->index == 0;
    CHECK_CUDA(cu_user.launch_host(rank->streams[1], hold_stream, &is_released));
    CHECK_OK(trial_issue(&pending, rank->streams[1]));
    job_barrier(rank);
    sum_mapped_by_rank_0(rank, small);
    job_barrier(rank);
    is_released = true;
    rank_synchronize(rank);

    size_t mapped = read_sim_usage().ipc_mappings;
    sum_mapped_by_rank_0(rank, small);
    CHECK(rank->index == 1 || read_sim_usage().ipc_mappings < mapped);
    trial_finish(&pending);
    CHECK_CUDA(cu.free(small));
}

static void free_while_peers_are_late(struct rank *rank)
{
    ferry_comm *other = job_new_comm(rank);
    free_while_peer_is_late(rank, other);
    free_while_peer_is_late(rank, rank->comm);
    CHECK_OK(ferry_comm_destroy(other));
}

/* Rank 1 offers more live buffers than stay mapped, so that each new one displaces the one that it
 * has just sent. Rank 0, whose group blocks, has to keep that mapped until it has read it. */
static void offer_too_many(struct rank *rank)
{
    enum {
        KEPT = 511,
        BUFFERS = KEPT + 8
    };
    static struct buffer buffers[BUFFERS];
    int count = rank->index ? BUFFERS : 2;
    for (int i = 0; i < count; i++)
        buffers[i] =
            floats_create(rank, rank->index ? MEMORY_DEVICE : MEMORY_PAGEABLE, 1, (float)i);
    for (int i = 0; i < BUFFERS; i++) {
        int old = i > KEPT ? i - KEPT - 1 : i;
        atomic_bool is_released = i <= KEPT;
        if (rank->index == 1) {
            CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
            CHECK_OK(ferry_send(buffers[old].data, 1, FERRY_FLOAT32, 0, rank->comm, rank->stream));
            CHECK_OK(ferry_recv(buffers[i].data, 1, FERRY_FLOAT32, 0, rank->comm, rank->stream));
            job_barrier(rank);
            sleep_seconds(is_released ? 0 : 0.02);
            is_released = true;
            floats_verify(&buffers[i], 1);
            continue;
        }
        job_barrier(rank);
        CHECK_OK(ferry_group_start());
        CHECK_OK(ferry_recv(buffers[0].data, 1, FERRY_FLOAT32, 1, rank->comm, NULL));
        CHECK_OK(ferry_send(buffers[1].data, 1, FERRY_FLOAT32, 1, rank->comm, NULL));
        CHECK_OK(ferry_group_end());
        floats_verify(&buffers[0], i > KEPT ? 1 : (float)i);
    }
    for (int i = 0; i < count; i++)
        buffer_free(&buffers[i]);
}

static void within_budget(struct rank *rank)
{
    const size_t budget = 64 * MIB;
    size_t free_before = free_gpu_memory(rank);
    struct sim_usage before = read_sim_usage();
    rank->comm = job_new_comm(rank);
    struct trial staged = {
        .rank = rank, .kinds = 1 << MEMORY_MAPPED, .call = {ALLGATHER, .count = 256 * KIB}};
    trial_run(staged);
    staged.call = (struct call){EXCHANGE, .count = 256 * KIB};
    trial_run(staged);
    /* Both drivers count the other ranks' memory too. */
    size_t free_after = free_gpu_memory(rank);
    CHECK_THAT(free_after + budget * (size_t)rank->size >= free_before,
               "the job took %zu MiB of GPU memory", (free_before - free_after) / MIB);
    CHECK_OK(rank_destroy(rank));

    struct sim_usage after = read_sim_usage();
    CHECK_THAT(after.peak_pinned_bytes <= budget, "%zu bytes were pinned", after.peak_pinned_bytes);
    CHECK(after.pinned_bytes <= MIB && after.ipc_mappings == 0 &&
          after.device_bytes <= before.device_bytes + 2 * MIB);
}

static void leaves_cuda_alone(struct rank *rank)
{
    CHECK(!read_sim_usage().initialized);
    rank->comm = job_new_comm(rank);
    check_works(rank, rank->comm);
    CHECK(!read_sim_usage().initialized);
}

/* Rank 0 maps a buffer through a communicator that then stays idle. The two ranks go on in one
 * that they share, or in separate ones. */
static void free_beside_idle(struct rank *rank, ferry_comm *busy, int calls)
{
    struct rank idle = *rank;
    CHECK_OK(ferry_comm_split(rank->comm, rank->index == 2, 0, &idle.comm));
    cu_address large = 0;
    cu_address small = 0;
    CHECK_CUDA(cu.allocate(&large, 1024 * MIB));
    CHECK_CUDA(cu.allocate(&small, 2 * MIB));
    if (rank->index == 2)
        job_barrier(rank);
    else
        sum_mapped_by_rank_0(&idle, large);
    rank_synchronize(rank);
    CHECK(rank->index != 0 || read_sim_usage().device_bytes >= 2048 * MIB);
    job_barrier(rank);
    CHECK_CUDA(cu.free(large));

    void *data = (void *)(uintptr_t)small;
    for (int call = 0; call < calls; call++) {
        job_barrier(rank);
        CHECK_OK(ferry_allreduce(data, data, 1, FERRY_INT32, FERRY_SUM, busy, rank->stream));
        rank_synchronize(rank);
    }
    CHECK_THAT(read_sim_usage().device_bytes < 1024 * MIB, "the freed buffer is still mapped");
    CHECK_CUDA(cu.free(small));
    CHECK_OK(ferry_comm_destroy(idle.comm));
}

static void free_beside_idle_ones(struct rank *rank)
{
    free_beside_idle(rank, rank->comm, 2);
    ferry_comm *apart = NULL;
    CHECK_OK(ferry_comm_split(rank->comm, rank->index == 0, 0, &apart));
    free_beside_idle(rank, apart, 70);
    CHECK_OK(ferry_comm_destroy(apart));
}

/* A pending call or a live graph puts off the freeing, and no communicator is made or destroyed
 * afterwards. A call on a busy stream must not wait in order to free. */
static void destroy_while_busy(struct rank *rank)
{
    struct trial trial = trial_of_sum(rank, NULL, 100);
    for (int by_graph = 0; by_graph < 2; by_graph++) {
        CHECK_OK(trial_attempt(&trial));
        size_t before = read_sim_usage().device_bytes;
        struct trial other = trial;
        other.comm = job_new_comm(rank);
        cu_graph_exec graph = by_graph ? trial_capture(&other) : NULL;
        if (rank->index == 0 && !by_graph)
            CHECK_OK(trial_issue(&trial, rank->stream));
        CHECK_OK(ferry_comm_destroy(other.comm));
        CHECK(rank->index == 1 || read_sim_usage().device_bytes >= before + 4 * MIB);
        job_barrier(rank);
        if (by_graph) {
            int threads = folder_entries("/proc/self/task");
            CHECK_CUDA(cu_user.graph_exec_destroy(graph));
            await_destructors(threads);
        } else if (rank->index == 1) {
            CHECK_OK(trial_issue(&trial, rank->stream));
        }
        rank_synchronize(rank);

        atomic_bool is_released = false;
        CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
        CHECK_OK(trial_issue(&trial, rank->stream));
        is_released = true;
        rank_synchronize(rank);
        CHECK_OK(trial_attempt(&trial));
        size_t after = read_sim_usage().device_bytes;
        CHECK_THAT(after < before + 2 * MIB, "%zu MiB are still held", (after - before) / MIB);
    }
    trial_finish(&trial);
}

static size_t gpu_bytes_used(void)
{
    size_t unused = 0;
    uint64_t total = 0;
    CHECK_CUDA(cu.memory_info(&unused, &total));
    return total - unused;
}

static void await_use_below(size_t limit)
{
    double deadline = seconds_now() + FAILURE_SECONDS;
    while (gpu_bytes_used() >= limit && seconds_now() < deadline)
        sleep_seconds(0.01);
    CHECK_THAT(gpu_bytes_used() < limit, "%zu MiB too many are held",
               (gpu_bytes_used() - limit) / MIB);
}

/* A free by Ferry's own thread would wait for the held stream, and the call for that free. */
static void hold_stream_between_calls(struct rank *rank)
{
    for (int round = 0; round < 15; round++) {
        struct trial trial = trial_of_sum(rank, NULL, 1000);
        atomic_bool is_released = false;
        CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
        sleep_seconds(0.05);
        CHECK_OK(trial_issue(&trial, rank->stream));
        is_released = true;
        trial_finish(&trial);
    }
}

/* No rank makes another call: not after freeing a buffer that its peer maps, nor after the end of
 * a graph that kept a destroyed communicator alive. */
static void free_and_fall_silent(struct rank *rank)
{
    check_works(rank, rank->comm);
    job_barrier(rank);
    size_t before = gpu_bytes_used();
    job_barrier(rank);
    cu_address large = 0;
    CHECK_CUDA(cu.allocate(&large, 512 * MIB));
    sum_mapped_by_rank_0(rank, large);
    rank_synchronize(rank);
    CHECK_CUDA(cu.free(large));
    await_use_below(before + 256 * MIB);

    struct trial trial = trial_of_sum(rank, job_new_comm(rank), 100);
    cu_graph_exec graph = trial_capture(&trial);
    CHECK_OK(ferry_comm_destroy(trial.comm));
    job_barrier(rank);
    size_t with_graph = gpu_bytes_used();
    job_barrier(rank);
    CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    await_use_below(with_graph - 2 * MIB);
    job_barrier(rank); /* a real GPU counts the peer's next allocation too */
    trial_free(&trial);

    /* The owner's process ends before it has seen its own free. */
    CHECK_CUDA(cu.allocate(&large, 512 * MIB));
    sum_mapped_by_rank_0(rank, large);
    rank_synchronize(rank);
    CHECK_CUDA(cu.free(large));
    if (rank->index == 1)
        exit(0);
    await_use_below(before + 256 * MIB);
}

void suite_cases(void)
{
    struct path_choice two_paths = {true, PATH_DEFAULT | PATH_HOST_MAILBOX, PATH_DEFAULT};
    struct job job = {.body = many_calls, .ranks = 2, .seconds = 180};
    path_cases("many/calls", two_paths, job_run_case, job);
    job.body = many_communicators;
    path_cases("many/communicators", two_paths, job_run_case, job);
    job.body = many_graphs;
    job_case("many/graphs", ON_DEVICES, job);

    job_case("memory/allocate-broadcast-free", ON_DEVICES,
             (struct job){.body = allocate_broadcast_free, .ranks = 2});
    job_case("memory/free-while-peer-is-late", ON_SIM,
             (struct job){.body = free_while_peers_are_late, .ranks = 2, .seconds = 10});
    job_case("memory/free-and-fall-silent", ON_DEVICES,
             (struct job){
                 .body = free_and_fall_silent, .ranks = 2, .environment = "FERRY_MAILBOX_SIZE="});
    job_case("memory/held-stream", ON_SIM,
             (struct job){.body = hold_stream_between_calls, .ranks = 2, .seconds = 10});
    job_case("memory/too-many-buffers", ON_SIM, (struct job){.body = offer_too_many, .ranks = 2});
    job = (struct job){
        .body = within_budget, .ranks = 2, .no_comm = true, .environment = "FERRY_MAILBOX_SIZE="};
    path_cases("memory/budget-of-two", (struct path_choice){false, PATHS_MAIN, PATH_DEFAULT},
               job_run_case, job);
    job.ranks = 8;
    path_cases("memory/budget-of-eight", (struct path_choice){false, PATHS_MAIN, 0}, job_run_case,
               job);
    job_case(
        "memory/no-cuda-for-host", ON_SIM,
        (struct job){.body = leaves_cuda_alone, .ranks = 2, .without_gpu = 3, .no_comm = true});
    job_case("memory/free-beside-idle", ON_SIM,
             (struct job){.body = free_beside_idle_ones, .ranks = 3});
    job_case(
        "memory/destroy-while-busy", ON_SIM,
        (struct job){.body = destroy_while_busy, .ranks = 2, .environment = "FERRY_MAILBOX_SIZE="});
}
