/* Ferry's messages reach a program through NCCL's results, its last error and its async error. */
#include <pthread.h>
#include <signal.h>

#include "nccl/support.h"

ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void *requirements, void *device_comm);

static void *read_last_error(void *fact)
{
    CHECK_SAYS(ncclGetLastError(NULL), fact);
    return NULL;
}

static void counts_differ(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 4096, 1);
    size_t count = rank->index ? 4094 : 4096;
    int line = __LINE__ + 1;
    ncclResult_t result = ncclBcast(values.data, count, ncclFloat, 0, comm, rank->stream);
    CHECK_FAILS(settle(rank, comm, result), ncclInvalidUsage, "4094", "4096",
                fact("failures.c:%d", line));
    CHECK_SAYS(ncclGetErrorString(ncclInvalidUsage), "invalid usage", "4094");
    CHECK_SAYS(ncclGetLastError(comm), "does not match");
    floats_verify(&values, 1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, read_last_error, "does not match") == 0);
    pthread_join(thread, NULL);

    CHECK_NCCL(ncclGroupStart());
    CHECK_NCCL(ncclSend(values.data, 1, ncclFloat, 0, comm, rank->stream));
    CHECK_FAILS(ncclGroupEnd(), ncclInvalidUsage, "does not match");
    CHECK_NCCL(ncclCommDestroy(comm));
    buffer_free(&values);
}

/* Rank 0 has returned before rank 1 calls, and never asks. */
static void destroy_reports(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 8, 1);
    if (rank->index == 0)
        CHECK_NCCL(ncclBcast(values.data, 8, ncclFloat, 0, comm, rank->stream));
    job_barrier(rank);
    if (rank->index == 1)
        CHECK_RESULT(ncclBcast(values.data, 8, ncclInt, 0, comm, rank->stream), ncclInvalidUsage);
    CHECK_RESULT(ncclCommDestroy(comm), rank->index ? ncclSuccess : ncclInvalidUsage);
    buffer_free(&values);
}

static void survive_a_death(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 8, 1);
    job_barrier(rank);
    if (rank->index == 1)
        raise(SIGKILL);
    ncclResult_t result =
        ncclAllReduce(values.data, values.data, 8, ncclFloat, ncclSum, comm, rank->stream);
    CHECK_FAILS(settle(rank, comm, result), ncclRemoteError, "rank 1", "died");
    ncclComm_t survivors = NULL;
    CHECK_NCCL(ncclCommShrink(comm, (int[]){1}, 1, &survivors, NULL, NCCL_SHRINK_ABORT));
    CHECK_NCCL(await_state(comm));
    CHECK_RESULT(ncclBcast(values.data, 8, ncclFloat, 0, comm, rank->stream), ncclRemoteError);
    CHECK_NCCL(ncclCommAbort(comm));
    check_comm(rank, survivors, rank->index / 2, 2);
    CHECK_NCCL(ncclCommDestroy(survivors));
    buffer_free(&values);
}

static void refusals(struct rank *rank)
{
    ncclComm_t comm = new_comm(rank);
    ncclComm_t other = comm;
    float in = 1;
    float out = 0;
    const ncclResult_t bad = ncclInvalidArgument;
    CHECK_FAILS(ncclBcast(&in, 1, ncclFloat, 0, NULL, NULL), bad, "ncclBcast", "NULL");
    CHECK_FAILS(ncclBcast(&in, 1, ncclFloat, 0, (ncclComm_t)&in, NULL), bad, "no communicator");
    CHECK_FAILS(ncclBcast(&in, 1, ncclNumTypes, 0, comm, NULL), bad, "type 12");
    CHECK_FAILS(ncclBcast(&in, 1, ncclFloat, 5, comm, NULL), bad, "root 5");
    CHECK_FAILS(ncclBcast(NULL, 1, ncclFloat, 0, comm, NULL), bad, "NULL");
    for (int op = -1; op < 40; op = op < 0 ? ncclNumOps : op + 1)
        CHECK_FAILS(ncclAllReduce(&in, &out, 1, ncclInt, op, comm, NULL), bad,
                    fact("operator %d", op));
    CHECK_FAILS(ncclGroupEnd(), ncclInvalidUsage, "no open group");
    CHECK_FAILS(ncclDevCommCreate(comm, NULL, NULL), ncclInvalidUsage, "not supported",
                "device-side");
    CHECK_FAILS(ncclCommInitRank(&other, 2, share_id(rank), 2), bad, "rank 2");
    CHECK(!other);
    CHECK_FAILS(ncclCommInitRank(&other, 2, (ncclUniqueId){{0}}, 0), bad, "the id");
    CHECK_FAILS(ncclCommInitRank(&other, 1025, share_id(rank), 0), ncclInvalidUsage, "1024");
    CHECK_FAILS(ncclCommInitRank(NULL, 1, share_id(rank), 0), bad, "NULL");
    CHECK_FAILS(ncclCommInitRankConfig(&other, 1, share_id(rank), 0, &(ncclConfig_t){0}), bad,
                "NCCL_CONFIG_INITIALIZER");
    CHECK_FAILS(ncclCommShrink(comm, (int[]){9}, 1, &other, NULL, 0), bad, "rank 9");
    if (rank->context)
        CHECK_FAILS(ncclCommInitAll((ncclComm_t[2]){0}, 2, (int[]){0, 99}), bad, "device 99");

    CHECK_NCCL(ncclGroupStart());
    CHECK_NCCL(ncclAllReduce(&in, &out, 1, ncclFloat, ncclSum, comm, NULL));
    CHECK_NCCL(ncclCommInitRank(&other, 1, share_id(rank), 0));
    CHECK_RESULT(ncclBcast(&in, 1, 77, 0, comm, NULL), bad);
    CHECK_FAILS(ncclGroupEnd(), bad, "type 77");
    CHECK(out == 0 && !other);

    /* The group keeps it alive. */
    CHECK_NCCL(ncclGroupStart());
    CHECK_NCCL(ncclAllReduce(&in, &out, 1, ncclFloat, ncclSum, comm, NULL));
    CHECK_NCCL(ncclCommDestroy(comm));
    CHECK_NCCL(ncclGroupEnd());
    CHECK(out == 1);
    CHECK_FAILS(ncclCommDestroy(comm), bad, "destroyed");
}

static void handles_are_reused(struct rank *rank)
{
    for (int round = 0; round < 2100; round++) {
        ncclComm_t comm = NULL;
        CHECK_NCCL(ncclCommInitRank(&comm, 1, (ncclUniqueId){{0}}, 0));
        if (round % 700 == 0)
            check_comm(rank, comm, 0, 1);
        CHECK_NCCL(round % 2 ? ncclCommDestroy(comm) : ncclCommAbort(comm));
    }
}

void suite_cases(void)
{
    nccl_case("counts-differ", ON_ALL, (struct job){.body = counts_differ, .ranks = 3});
    nccl_case("destroy-reports", ON_DEVICES, (struct job){.body = destroy_reports, .ranks = 2});
    nccl_case("death", ON_ALL, (struct job){.body = survive_a_death, .ranks = 3, .victims = 2});
    nccl_case("refusals", ON_ALL, (struct job){.body = refusals, .ranks = 1});
    nccl_case("handles-are-reused", ON_HOST, (struct job){.body = handles_are_reused, .ranks = 1});
}
