/* The functions that ask about communicators, and end them. */
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "handles.h"

DEFINE(ncclResult_t, ncclGetVersion, int *version)
{
    REQUIRE(version);
    *version = REPORTED_VERSION;
    return ncclSuccess;
}

static ncclResult_t ask(ncclComm_t comm, const char *function, int (*query)(const ferry_comm *),
                        int *answer)
{
    if (!answer)
        return fail(ncclInvalidArgument, "%s: the place for the answer is NULL", function);
    TRY(handle_hold_ready(comm, function));
    *answer = query(comm->comm);
    return handle_release(comm);
}

static int device_of(const ferry_comm *comm)
{
    return ferry_comm_device(comm) == FERRY_DEVICE_NONE ? -1 : ferry_comm_device(comm);
}

DEFINE(ncclResult_t, ncclCommCount, ncclComm_t comm, int *size)
{
    return ask(comm, CALLED, ferry_comm_size, size);
}

DEFINE(ncclResult_t, ncclCommUserRank, ncclComm_t comm, int *rank)
{
    return ask(comm, CALLED, ferry_comm_rank, rank);
}

DEFINE(ncclResult_t, ncclCommCuDevice, ncclComm_t comm, int *device)
{
    return ask(comm, CALLED, device_of, device);
}

/* ncclCommProperties_t of 2.29. All that follows says which device-side features there are. */
struct properties {
    size_t size;
    unsigned magic, version;
    int rank, rank_count, device, nvml_device;
    char features[];
};

DEFINE(ncclResult_t, ncclCommQueryProperties, ncclComm_t comm, struct properties *properties)
{
    REQUIRE(properties);
    if (properties->magic != CONFIG_MAGIC || properties->size < sizeof *properties)
        return fail(ncclInvalidArgument,
                    "%s: start the struct from NCCL_COMM_PROPERTIES_INITIALIZER", CALLED);
    TRY(ask(comm, CALLED, ferry_comm_rank, &properties->rank));
    TRY(ask(comm, CALLED, ferry_comm_size, &properties->rank_count));
    properties->nvml_device = -1;
    memset(properties->features, 0, properties->size - sizeof *properties);
    return ask(comm, CALLED, device_of, &properties->device);
}

DEFINE(ncclResult_t, ncclCommGetAsyncError, ncclComm_t comm, ncclResult_t *state)
{
    REQUIRE(state);
    TRY(handle_hold(comm, CALLED));
    *state = handle_state(comm);
    handle_release(comm);
    return ncclSuccess;
}

enum {
    NAP_NANOSECONDS = 50000,
    NAPS_IN_A_SECOND = 1000000000 / NAP_NANOSECONDS
};

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

/* Also lets go of the handle. */
static ncclResult_t await_end(ncclComm_t comm)
{
    ncclResult_t state = handle_state(comm);
    for (; state == ncclInProgress && comm->is_blocking; state = handle_state(comm))
        nap();
    handle_release(comm);
    return state;
}

DEFINE(ncclResult_t, ncclCommFinalize, ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_hold_ready(comm, CALLED));
    comm->is_finalized = true;
    return await_end(comm);
}

DEFINE(ncclResult_t, ncclCommRevoke, ncclComm_t comm, int flags)
{
    if (flags != NCCL_REVOKE_DEFAULT)
        return fail(ncclInvalidArgument, "%s: flags is %d, and must be 0", CALLED, flags);
    if (!comm)
        return ncclSuccess;
    TRY(handle_hold_ready(comm, CALLED));
    comm->is_revoked = true;
    handle_interrupt(comm);
    return await_end(comm);
}

DEFINE(ncclResult_t, ncclCommDestroy, ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_hold(comm, CALLED));
    while (comm->is_deferring)
        nap();
    handle_close(comm);
    return handle_release(comm);
}

DEFINE(ncclResult_t, ncclCommAbort, ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    TRY(handle_hold(comm, CALLED));
    comm->is_aborted = true;
    handle_close(comm);
    /* PyTorch aborts a group that goes out of scope, even right after a call that will match. */
    while (handle_has_fresh_call(comm))
        nap();
    handle_interrupt(comm);
    /* The program may free its buffers next, so no thread may still be queuing work on them. The
     * wait is bounded, since that thread's stream may be stuck on another communicator. */
    for (int naps = 0; comm->is_deferring && naps < NAPS_IN_A_SECOND; naps++)
        nap();
    return handle_release(comm);
}

static ncclResult_t set_suspended(ncclComm_t comm, const char *function, bool is_suspended)
{
    TRY(handle_hold_ready(comm, function));
    comm->is_suspended = is_suspended;
    return handle_release(comm);
}

/* None of a communicator's memory can be given back, so these only keep the state. */
DEFINE(ncclResult_t, ncclCommSuspend, ncclComm_t comm, int flags)
{
    (void)flags;
    return set_suspended(comm, CALLED, true);
}

DEFINE(ncclResult_t, ncclCommResume, ncclComm_t comm)
{
    return set_suspended(comm, CALLED, false);
}

DEFINE(ncclResult_t, ncclCommMemStats, ncclComm_t comm, int statistic, uint64_t *value)
{
    enum {
        SUSPENDABLE_BYTES,
        IS_SUSPENDED
    };
    REQUIRE(value);
    if (statistic != SUSPENDABLE_BYTES && statistic != IS_SUSPENDED)
        return fail(ncclInvalidUsage, "%s: statistic %d is not supported by Ferry", CALLED,
                    statistic);
    TRY(handle_hold_ready(comm, CALLED));
    *value = statistic == IS_SUSPENDED && comm->is_suspended;
    return handle_release(comm);
}

DEFINE(const char *, ncclGetLastError, ncclComm_t comm)
{
    if (handle_try_hold(comm)) {
        handle_state(comm);
        handle_release(comm);
    }
    return failure_to_show();
}
