/* Every way to make and end an NCCL communicator, and the variables that bear on it. */
#include <pthread.h>
#include <stdlib.h>

#include "nccl/support.h"

/* These came after 2.28, and so are not in the header. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *id);
ncclResult_t ncclCommGrow(ncclComm_t parent, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *comm, ncclConfig_t *config);

static void check_and_destroy(struct rank *rank, ncclComm_t comm, int own, int size)
{
    CHECK_NCCL(await_state(comm));
    check_comm(rank, comm, own, size);
    ncclResult_t result = ncclCommFinalize(comm);
    CHECK_NCCL(result == ncclInProgress ? await_state(comm) : result);
    CHECK_NCCL(ncclCommDestroy(comm));
}

static void every_init(struct rank *rank)
{
    ncclComm_t comm = NULL;
    /* Those of older and newer headers. */
    struct {
        ncclConfig_t config;
        char newer[64];
    } grown = {.config = config_that(true)};
    for (size_t size = 24; size <= sizeof grown; size += sizeof grown - 24) {
        grown.config.size = size;
        CHECK_NCCL(
            ncclCommInitRankConfig(&comm, rank->size, share_id(rank), rank->index, &grown.config));
        check_and_destroy(rank, comm, rank->index, rank->size);
    }
    ncclUniqueId ids[] = {share_id(rank), share_id(rank)};
    CHECK_NCCL(ncclCommInitRankScalable(&comm, rank->size, rank->index, 2, ids, NULL));
    check_and_destroy(rank, comm, rank->index, rank->size);

    ncclUniqueId junk;
    memset(&junk, 0x5a, sizeof junk);
    CHECK_NCCL(ncclCommInitRank(&comm, 1, junk, 0));
    check_and_destroy(rank, comm, 0, 1);
}

/* A call in another context than the communicator's would wait for the late rank. */
static void init_in_own_context(struct rank *rank)
{
    ncclConfig_t config = config_that(false);
    ncclUniqueId id = share_id(rank);
    ncclComm_t comm = NULL;
    cu_context context = NULL;
    cu_stream stream = NULL;
    cu_address word = 0;
    CHECK_CUDA(cu_user.context_create(&context, 0, rank->device));
    CHECK_CUDA(cu.stream_create(&stream, CU_STREAM_IS_NON_BLOCKING));
    CHECK_CUDA(cu.allocate(&word, sizeof(int)));
    CHECK_RESULT(ncclCommInitRankConfig(&comm, 2, id, rank->index, &config), ncclInProgress);
    CHECK_NCCL(await_state(comm));
    if (rank->index == 1)
        job_barrier(rank);
    CHECK_NCCL(ncclBcast((void *)word, 1, ncclInt, 0, comm, stream));
    if (rank->index == 0)
        job_barrier(rank);
    CHECK_CUDA(cu.stream_synchronize(stream));
    CHECK_NCCL(ncclCommDestroy(comm));
}

/* The last rank comes only once the others have returned. */
static void init_without_blocking(struct rank *rank)
{
    ncclConfig_t config = config_that(false);
    ncclUniqueId id = share_id(rank);
    ncclComm_t comm = NULL;
    bool is_last = rank->index == rank->size - 1;
    if (is_last)
        job_barrier(rank);
    CHECK_RESULT(ncclCommInitRankConfig(&comm, rank->size, id, rank->index, &config),
                 ncclInProgress);
    if (!is_last) {
        ncclResult_t state = ncclSuccess;
        CHECK_NCCL(ncclCommGetAsyncError(comm, &state));
        CHECK(state == ncclInProgress);
        CHECK_FAILS(ncclBcast(&state, 1, ncclInt, 0, comm, NULL), ncclInvalidArgument, "not ready");
        job_barrier(rank);
    }
    CHECK_NCCL(await_state(comm));

    ncclComm_t child = comm;
    CHECK_RESULT(ncclCommSplit(comm, rank->index ? 0 : NCCL_SPLIT_NOCOLOR, 0, &child, NULL),
                 ncclInProgress);
    CHECK_NCCL(await_state(comm));
    CHECK(!child == !rank->index);
    if (child)
        check_and_destroy(rank, child, rank->index - 1, rank->size - 1);
    check_and_destroy(rank, comm, rank->index, rank->size);
}

static void nobody_comes(struct rank *rank)
{
    ncclComm_t comm = NULL;
    ncclConfig_t config = config_that(false);
    CHECK_RESULT(ncclCommInitRankConfig(&comm, 2, share_id(rank), 0, &config), ncclInProgress);
    CHECK_NCCL(ncclCommAbort(comm));
    CHECK_FAILS(ncclCommCount(comm, &(int){0}), ncclInvalidArgument, "aborted");

    CHECK_RESULT(ncclCommInitRankConfig(&comm, 2, share_id(rank), 0, &config), ncclInProgress);
    CHECK_FAILS(await_state(comm), ncclRemoteError, "rank 1", "did not join");
    CHECK_NCCL(ncclCommDestroy(comm));

    CHECK_FAILS(ncclCommInitRank(&comm, 2, share_id(rank), 0), ncclRemoteError, "did not join");
    CHECK(!comm);
}

static void sum_from_one_thread(struct rank *ranks, ncclComm_t *comms)
{
    struct buffer values[4];
    for (int i = 0; i < 4; i++) {
        CHECK_NCCL(await_state(comms[i]));
        values[i] = floats_create(ranks + i, MEMORY_DEVICE, 100, (float)i);
    }
    CHECK_NCCL(ncclGroupStart());
    for (int i = 0; i < 4; i++)
        CHECK_NCCL(ncclAllReduce(values[i].data, values[i].data, 100, ncclFloat, ncclSum, comms[i],
                                 ranks[i].stream));
    CHECK_NCCL(ncclGroupEnd());
    for (int i = 0; i < 4; i++)
        CHECK_NCCL(ncclCommDestroy(comms[i]));
    for (int i = 0; i < 4; i++) {
        floats_verify(&values[i], 6);
        buffer_free(&values[i]);
    }
}

static void one_thread(struct rank *ranks)
{
    ncclComm_t comms[4];
    ncclComm_t children[4];
    int devices[4];
    for (int i = 0; i < 4; i++)
        devices[i] = ranks[i].context ? ranks[i].device : i;
    CHECK_NCCL(ncclCommInitAll(comms, 4, devices[3] == 3 ? NULL : devices));
    CHECK_NCCL(ncclGroupStart());
    for (int i = 0; i < 4; i++)
        CHECK_NCCL(ncclCommSplit(comms[i], 0, i, &children[i], NULL));
    CHECK_NCCL(ncclGroupEnd());
    sum_from_one_thread(ranks, comms);
    sum_from_one_thread(ranks, children);

    for (int blocks = 0; blocks < 2; blocks++) {
        ncclUniqueId id;
        ncclConfig_t config = config_that(blocks);
        CHECK_NCCL(ncclGetUniqueId(&id));
        CHECK_NCCL(ncclGroupStart());
        for (int i = 0; i < 4; i++) {
            rank_enter(ranks + i);
            CHECK_NCCL(ncclCommInitRankConfig(&comms[i], 4, id, i, &config));
        }
        CHECK_RESULT(ncclGroupEnd(), blocks ? ncclSuccess : ncclInProgress);
        sum_from_one_thread(ranks, comms);
    }
}

static void split_shrink_and_grow(struct rank *rank)
{
    ncclComm_t world = new_comm(rank);
    ncclComm_t comm = NULL;
    CHECK_NCCL(ncclCommSplit(world, rank->index % 2 ? -7 : 7, -rank->index, &comm, NULL));
    check_and_destroy(rank, comm, 1 - rank->index / 2, 2);

    ncclComm_t smaller = NULL;
    if (rank->index < 3) {
        CHECK_NCCL(ncclCommShrink(world, (int[]){3}, 1, &smaller, NULL, NCCL_SHRINK_ABORT));
        check_comm(rank, smaller, rank->index, 3);
        CHECK_NCCL(ncclCommGetUniqueId(smaller, &(ncclUniqueId){{0}}));
    }
    ncclUniqueId id = share_id(rank);
    CHECK_NCCL(ncclCommDestroy(world));
    CHECK_NCCL(
        ncclCommGrow(smaller, 4, rank->index % 2 ? &id : NULL, smaller ? -1 : 3, &comm, NULL));
    CHECK_NCCL(ncclCommDestroy(smaller));
    check_and_destroy(rank, comm, rank->index, 4);
}

/* Only the new rank passes the id. It comes once the others have returned, unless they block. */
static void grow_from_kept_id(struct rank *rank)
{
    ncclComm_t world = new_comm(rank);
    ncclComm_t parent = NULL;
    bool is_new = rank->index == 2;
    CHECK_NCCL(ncclCommSplit(world, is_new ? NCCL_SPLIT_NOCOLOR : 0, 0, &parent, NULL));
    for (int round = 0; round < 4; round++) {
        bool blocks = round < 2;
        ncclConfig_t config = config_that(blocks);
        ncclUniqueId id;
        ncclComm_t comm = NULL;
        if (rank->index == round % 2)
            CHECK_NCCL(ncclCommGetUniqueId(parent, &id));
        CHECK_NCCL(ncclBcast(&id, sizeof id, ncclChar, round % 2, world, NULL));
        if (is_new && !blocks)
            job_barrier(rank);
        CHECK_RESULT(ncclCommGrow(parent, 3, is_new ? &id : NULL, is_new ? 2 : -1, &comm, &config),
                     blocks ? ncclSuccess : ncclInProgress);
        if (!is_new && !blocks)
            job_barrier(rank);
        check_and_destroy(rank, comm, rank->index, 3);
    }
    CHECK_NCCL(ncclCommDestroy(parent));
    CHECK_NCCL(ncclCommDestroy(world));
}

/* A program may ask only the parent how a creation ended. Rank 2 comes to no shrink. */
static void parent_gives_outcome(struct rank *rank)
{
    ncclConfig_t config = config_that(false);
    ncclComm_t parent = NULL;
    ncclComm_t child = NULL;
    CHECK_RESULT(ncclCommInitRankConfig(&parent, 3, share_id(rank), rank->index, &config),
                 ncclInProgress);
    CHECK_NCCL(await_state(parent));
    if (rank->index < 2) {
        CHECK_RESULT(ncclCommShrink(parent, NULL, 0, &child, NULL, 0), ncclInProgress);
        CHECK_RESULT(await_state(parent), ncclRemoteError);
        CHECK_NCCL(ncclCommDestroy(child));
    }
    job_barrier(rank);
    if (rank->index < 2) {
        CHECK_RESULT(ncclCommShrink(parent, (int[]){2}, 1, &child, NULL, 0), ncclInProgress);
        CHECK_NCCL(await_state(parent));
        check_and_destroy(rank, child, rank->index, 2);
    }
    job_barrier(rank);
    CHECK_NCCL(ncclCommDestroy(parent));
}

struct stuck {
    struct rank *rank;
    ncclComm_t comm;
    bool in_group;
};

static void *call_in_vain(void *argument)
{
    const struct stuck *stuck = argument;
    float value = 0;
    rank_enter(stuck->rank);
    if (stuck->in_group)
        CHECK_NCCL(ncclGroupStart());
    ncclResult_t result = ncclRecv(&value, 1, ncclFloat, 1, stuck->comm, NULL);
    CHECK(stuck->in_group ? ncclGroupEnd() : result);
    CHECK_SAYS(ncclGetLastError(NULL), "abort");
    return NULL;
}

static void abort_from_another_thread(struct rank *rank)
{
    for (int round = 0; round < 6; round++) {
        struct stuck stuck = {rank, new_comm(rank), round % 2};
        pthread_t thread;
        if (rank->index == 0) {
            CHECK(pthread_create(&thread, NULL, call_in_vain, &stuck) == 0);
            sleep_seconds(round * 4e-3);
            CHECK_NCCL(ncclCommAbort(stuck.comm));
            pthread_join(thread, NULL);
        }
        job_barrier(rank);
        if (rank->index == 1)
            CHECK_NCCL(ncclCommAbort(stuck.comm));
    }
}

/* Many programs end with an abort. It must not spoil the call that a slower rank is finishing. */
static void abort_when_done(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    check_comm(rank, comm, rank->index, 2);
    if (rank->index == 0)
        CHECK_NCCL(ncclCommAbort(comm));
    job_barrier(rank);
    if (rank->index == 1) {
        sleep_seconds(0.05);
        CHECK_NCCL(await_state(comm));
        CHECK_NCCL(ncclCommDestroy(comm));
    }
    CHECK_NCCL(ncclCommAbort(NULL));
    CHECK_NCCL(ncclCommDestroy(NULL));
    CHECK(job_notices() == 0);
}

/* Nor one that a slower rank is about to make. */
static void abort_before_peer_calls(struct rank *rank)
{
    for (int root = 0; root < 2; root++) {
        ncclComm_t comm = new_comm(rank);
        struct buffer values = floats_create(rank, MEMORY_DEVICE, 100, (float)rank->index);
        check_comm(rank, comm, rank->index, 2);
        job_barrier(rank);
        sleep_seconds(rank->index * 0.05);
        CHECK_NCCL(ncclBcast(values.data, 100, ncclFloat, root, comm, rank->stream));
        if (rank->index == 1)
            CHECK_NCCL(settle(rank, comm, ncclSuccess));
        CHECK_NCCL(ncclCommAbort(comm));
        rank_synchronize(rank);
        floats_verify(&values, (float)root);
        buffer_free(&values);
    }
    CHECK(job_notices() == 0);
}

static void revoke_and_split(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 100, 1);
    if (rank->context && rank->index == 0)
        CHECK_NCCL(ncclRecv(values.data, 100, ncclFloat, 1, comm, rank->stream));
    CHECK_NCCL(settle(rank, comm, ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT)));
    CHECK_FAILS(ncclBcast(values.data, 1, ncclFloat, 0, comm, NULL), ncclInvalidUsage, "revoked");
    ncclComm_t child = NULL;
    CHECK_NCCL(ncclCommSplit(comm, 0, -rank->index, &child, NULL));
    CHECK_NCCL(ncclCommDestroy(comm));
    check_and_destroy(rank, child, 1 - rank->index, 2);
    buffer_free(&values);
}

__attribute__((unused)) static void name_own_host(int rank)
{
    environment_set(fact("NCCL_HOSTID=host-%d", rank));
}

/* The argument is what the log must say, of the split communicator too. */
static void follow_variables(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    ncclComm_t child = NULL;
    CHECK_NCCL(ncclCommSplit(comm, 0, 0, &child, NULL));
    job_barrier(rank);
    const char *path = rank->job->argument;
    int lines = 0;
    for (const char *at = job_log(); path && (at = strstr(at, path)); at++)
        lines++;
    CHECK_THAT(path ? lines == 4 : !job_log()[0], "the log is:\n%s", job_log());
    if (path)
        CHECK_SAYS(job_log(), "NCCL version 2.28.9, provided by Ferry", "NCCL INFO");
    check_and_destroy(rank, child, rank->index, 2);
    check_and_destroy(rank, comm, rank->index, 2);
}

static void typed_variables(struct rank *rank)
{
    ncclComm_t comm = NULL;
    setenv("NCCL_DEBUG", " \"Warn\"\r", 1);
    setenv("NCCL_P2P_DISABLE", "maybe", 1);
    CHECK_FAILS(ncclCommInitRank(&comm, 1, share_id(rank), 0), ncclInvalidUsage, "NCCL_P2P_DISABLE",
                "maybe", "0 or 1");
    CHECK_SAYS(job_log(), "NCCL WARN NCCL_P2P_DISABLE");
    setenv("NCCL_P2P_DISABLE", "True ", 1);
    setenv("NCCL_COMM_BLOCKING", "'0'", 1);
    CHECK_RESULT(ncclCommInitRank(&comm, 1, share_id(rank), 0), ncclInProgress);
    check_and_destroy(rank, comm, 0, 1);
    CHECK(!text_says(job_log(), "NCCL INFO"));
}

/* No id passes between the ranks. Some come to the next communicator while others make the last. */
static void meet_at_address(struct rank *rank)
{
    static const char *const forms[] = {"localhost:29613", " \"LocalHost:29613\"\r"};
    ferry_id shared = job_share_id(rank);
    uint64_t secret = 0;
    for (size_t i = 0; i < sizeof shared; i++)
        secret = secret * 31 + shared.bytes[i];
    setenv("FERRY_JOB", fact("%llx", (unsigned long long)secret), 1);
    setenv("NCCL_COMM_ID", forms[rank->index % 2], 1);
    ncclComm_t comms[6];
    for (int i = 0; i < 6; i++) {
        ncclUniqueId id;
        CHECK_NCCL(ncclGetUniqueId(&id));
        CHECK_NCCL(ncclCommInitRank(&comms[i], rank->size, id, rank->index));
    }
    for (int i = 0; i < 6; i++)
        check_and_destroy(rank, comms[i], rank->index, rank->size);
}

static void typed_addresses(struct rank *rank)
{
    static const char *const wrong[] = {"localhost", "localhost:", "localhost:http",
                                        "localhost:70000", "[::1:29600"};
    ncclUniqueId ids[2];
    (void)rank;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        setenv("NCCL_COMM_ID", wrong[i], 1);
        CHECK_FAILS(ncclGetUniqueId(ids), ncclInvalidUsage, "NCCL_COMM_ID", wrong[i]);
    }
    static const char *const unlike[][2] = {{"NCCL_COMM_ID", " "},
                                            {"NCCL_COMM_ID", "127.0.0.1:29600"},
                                            {"NCCL_COMM_ID", "127.0.0.1:29601"},
                                            {"FERRY_JOB", "another"}};
    for (size_t i = 0; i < sizeof unlike / sizeof *unlike; i++) {
        setenv(unlike[i][0], unlike[i][1], 1);
        CHECK_NCCL(ncclGetUniqueId(&ids[i % 2]));
        CHECK(i == 0 || memcmp(ids, ids + 1, sizeof *ids) != 0);
    }
}

void suite_cases(void)
{
    nccl_case("init/forms", ON_ALL, (struct job){.body = every_init, .ranks = 2, .gpus = 2});
    nccl_case("init/no-blocking", ON_ALL,
              (struct job){.body = init_without_blocking, .ranks = 3, .gpus = 2});
    nccl_case("init/own-context", ON_DEVICES,
              (struct job){.body = init_in_own_context, .ranks = 2});
    nccl_case(
        "init/nobody-comes", ON_CPUS,
        (struct job){.body = nobody_comes, .ranks = 1, .environment = "FERRY_INIT_TIMEOUT=200ms"});
    struct job all = {.body = one_thread, .ranks = 4, .per_process = 4, .one_thread = true};
    nccl_case("one-thread/one-gpu", ON_ALL, all);
    all.gpus = 4;
    nccl_case("one-thread/four-gpus", ON_SIM, all);
    nccl_case("split-shrink-grow", ON_ALL, (struct job){.body = split_shrink_and_grow, .ranks = 4});
    nccl_case("grow", ON_CPUS, (struct job){.body = grow_from_kept_id, .ranks = 3});
    nccl_case(
        "parent-gives-outcome", ON_HOST,
        (struct job){parent_gives_outcome, .ranks = 3, .environment = "FERRY_INIT_TIMEOUT=2s"});
    nccl_case("abort/other-thread", ON_ALL,
              (struct job){.body = abort_from_another_thread, .ranks = 2});
    nccl_case("abort/when-done", ON_ALL, (struct job){.body = abort_when_done, .ranks = 2});
    nccl_case("abort/before-peer-calls", ON_DEVICES,
              (struct job){.body = abort_before_peer_calls, .ranks = 2});
    nccl_case("revoke", ON_ALL, (struct job){.body = revoke_and_split, .ranks = 2});
    nccl_case("variables/none", ON_CPUS,
              (struct job){follow_variables, NULL, .ranks = 2,
                           .environment = "NCCL_SOCKET_IFNAME=nothing0"});
    nccl_case("variables/same-host", ON_DEVICES,
              (struct job){follow_variables, "path direct", .ranks = 2,
                           .environment = "NCCL_DEBUG=INFO NCCL_HOSTID=a NCCL_P2P_DISABLE=0"});
#ifdef HAS_UCX
    nccl_case("variables/own-hosts", ON_DEVICES,
              (struct job){follow_variables, "path network", .ranks = 2,
                           .environment = "NCCL_DEBUG=INFO", .prepare = name_own_host});
    nccl_case("comm-id/own-hosts", ON_HOST,
              (struct job){meet_at_address, .ranks = 3, .prepare = name_own_host});
#endif
    nccl_case("variables/no-p2p", ON_DEVICES,
              (struct job){follow_variables, "path host-mailbox", .ranks = 2, .gpus = 2,
                           .environment = "NCCL_DEBUG=trace",
                           .last_environment = "NCCL_P2P_DISABLE=1"});
    nccl_case("variables/p2p-level", ON_DEVICES,
              (struct job){follow_variables, "path host-mailbox", .ranks = 2, .gpus = 2,
                           .environment = "NCCL_DEBUG=INFO NCCL_P2P_LEVEL=LOC"});
    nccl_case("comm-id/one-machine", ON_ALL, (struct job){meet_at_address, .ranks = 4});
    nccl_case("comm-id/typed", ON_HOST, (struct job){typed_addresses, .ranks = 1});
    nccl_case("variables/typed", ON_HOST, (struct job){.body = typed_variables, .ranks = 1});
}
