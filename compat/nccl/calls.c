/* Collectives, send and receive, and operators. */
#include <stdint.h>
#include <string.h>

#include "group.h"

#define STREAM_LEGACY ((ferry_stream)1)

enum operation {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    BROADCAST,
    ALLGATHER,
    ALLTOALL,
    GATHER,
    SCATTER,
    SEND,
    RECV
};

/* ncclCollConfig_t of 2.32. Its hints tune what Ferry does not have. */
struct call_config {
    size_t size;
    unsigned magic, version;
    uint64_t hints[6];
    void *launch_event;
};

struct call {
    enum operation operation;
    const char *function;
    const void *site;
    const void *send;
    void *recv;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t op;
    int root; /* or the peer */
    ncclComm_t comm;
    cudaStream_t stream;
    const struct call_config *config;
};

static ncclResult_t translate_type(ncclDataType_t type, const char *function,
                                   ferry_type *translated)
{
    static const ferry_type types[ncclNumTypes] = {[ncclInt8] = FERRY_INT8,
                                                   [ncclUint8] = FERRY_UINT8,
                                                   [ncclInt32] = FERRY_INT32,
                                                   [ncclUint32] = FERRY_UINT32,
                                                   [ncclInt64] = FERRY_INT64,
                                                   [ncclUint64] = FERRY_UINT64,
                                                   [ncclFloat16] = FERRY_FLOAT16,
                                                   [ncclFloat32] = FERRY_FLOAT32,
                                                   [ncclFloat64] = FERRY_FLOAT64,
                                                   [ncclBfloat16] = FERRY_BFLOAT16,
                                                   [ncclFloat8e4m3] = FERRY_FLOAT8_E4M3,
                                                   [ncclFloat8e5m2] = FERRY_FLOAT8_E5M2};
    if ((unsigned)type >= ncclNumTypes)
        return fail(ncclInvalidArgument, "%s: there is no type %d", function, (int)type);
    *translated = types[type];
    return ncclSuccess;
}

/* A PreMulSum keeps Ferry's number, which is above those of both libraries' own operators. */
static ncclResult_t translate_op(ncclRedOp_t op, const char *function, ferry_op *translated)
{
    static const ferry_op ops[ncclNumOps] = {[ncclSum] = FERRY_SUM,
                                             [ncclProd] = FERRY_PROD,
                                             [ncclMax] = FERRY_MAX,
                                             [ncclMin] = FERRY_MIN,
                                             [ncclAvg] = FERRY_AVG};
    if ((unsigned)op >= ncclNumOps && (int)op <= FERRY_LXOR)
        return fail(ncclInvalidArgument, "%s: there is no operator %d", function, (int)op);
    *translated = op < ncclNumOps ? ops[op] : (ferry_op)op;
    return ncclSuccess;
}

static ferry_status pass_on(const struct call *call, ferry_type type, ferry_op op)
{
    ferry_comm *comm = call->comm->comm;
    const void *send = call->send;
    void *recv = call->recv;
    size_t count = call->count;
    /* To Ferry, no stream means that a call on host memory, or on none, blocks at once. */
    ferry_stream stream = call->stream ? call->stream : STREAM_LEGACY;
    if (ferry_comm_device(comm) == FERRY_DEVICE_NONE)
        stream = NULL;
    ferry_set_call(call->function, call->site);
    switch (call->operation) {
    case ALLREDUCE:
        return ferry_allreduce(send, recv, count, type, op, comm, stream);
    case REDUCE:
        return ferry_reduce(send, recv, count, type, op, call->root, comm, stream);
    case REDUCE_SCATTER:
        return ferry_reduce_scatter(send, recv, count, type, op, comm, stream);
    case BROADCAST:
        return ferry_broadcast(send, recv, count, type, call->root, comm, stream);
    case ALLGATHER:
        return ferry_allgather(send, recv, count, type, comm, stream);
    case ALLTOALL:
        return ferry_alltoall(send, recv, count, type, comm, stream);
    case GATHER:
        return ferry_gather(send, recv, count, type, call->root, comm, stream);
    case SCATTER:
        return ferry_scatter(send, recv, count, type, call->root, comm, stream);
    case SEND:
        return ferry_send(send, count, type, call->root, comm, stream);
    default:
        return ferry_recv(recv, count, type, call->root, comm, stream);
    }
}

static ncclResult_t check_state(const struct call *call)
{
    const struct call_config *config = call->config;
    if (config && config->size >= sizeof *config && config->launch_event)
        return fail(ncclInvalidUsage, "%s: launchCompletionEvent is not supported by Ferry",
                    call->function);
    if (call->comm->is_revoked || call->comm->is_finalized)
        return fail(ncclInvalidUsage, "%s: the communicator has been %s", call->function,
                    call->comm->is_revoked ? "revoked" : "finalized");
    if (call->comm->is_suspended)
        return fail(ncclInvalidUsage, "%s: the communicator is suspended", call->function);
    return ncclSuccess;
}

static ncclResult_t submit_held(const struct call *call)
{
    ferry_type type = FERRY_UINT8;
    ferry_op op = FERRY_SUM;
    TRY(check_state(call));
    TRY(translate_type(call->type, call->function, &type));
    TRY(translate_op(call->op, call->function, &op));
    if (!call->count && call->operation < SEND)
        return ncclSuccess;
    ferry_status status = pass_on(call, type, op);
    if (status == FERRY_OK || status == FERRY_ERR_ARGUMENT)
        return translate(status);
    /* The group's end will give this failure. C++ programs throw at a failed call and end the group
     * in a destructor, where a second exception would end the process. */
    if (group_is_open())
        return ncclSuccess;
    call->comm->has_reported = true;
    return translate(status);
}

static ncclResult_t submit_and_release(const struct call *call)
{
    ncclResult_t result = submit_held(call);
    if (result == ncclSuccess && group_is_open())
        return group_note(group_keep(call->comm));
    handle_release(call->comm);
    return group_note(result);
}

static ncclResult_t submit(const struct call *call)
{
    if (group_holds(call->comm) && handle_is_ready(call->comm))
        return group_note(submit_held(call));
    TRY(group_note(handle_hold_ready(call->comm, call->function)));
    handle_note_call(call->comm);
    if (call->comm->is_blocking || group_is_open())
        return submit_and_release(call);
    /* Only a group can be deferred. */
    pncclGroupStart();
    submit_and_release(call);
    return pncclGroupEnd();
}

#define SUBMIT(name, ...)                                                                          \
    submit(&(struct call){.operation = name,                                                       \
                          .function = CALLED,                                                      \
                          .site = __builtin_return_address(0),                                     \
                          .count = count,                                                          \
                          .type = type,                                                            \
                          .comm = comm,                                                            \
                          .stream = stream,                                                        \
                          __VA_ARGS__})

/* A collective, and its form that takes a config. `middle` stands between type and comm. */
#define UNWRAP(...) __VA_ARGS__
#define COLLECTIVE(function, name, middle, ...)                                                    \
    DEFINE(ncclResult_t, function, const void *send, void *recv, size_t count,                     \
           ncclDataType_t type, UNWRAP middle ncclComm_t comm, cudaStream_t stream)                \
    {                                                                                              \
        return SUBMIT(name, .send = send, .recv = recv, __VA_ARGS__);                              \
    }                                                                                              \
    DEFINE(ncclResult_t, function##Config, const void *send, void *recv, size_t count,             \
           ncclDataType_t type, UNWRAP middle ncclComm_t comm, cudaStream_t stream,                \
           const struct call_config *config)                                                       \
    {                                                                                              \
        return SUBMIT(name, .send = send, .recv = recv, .config = config, __VA_ARGS__);            \
    }

COLLECTIVE(ncclAllReduce, ALLREDUCE, (ncclRedOp_t op, ), .op = op)
COLLECTIVE(ncclReduce, REDUCE, (ncclRedOp_t op, int root, ), .op = op, .root = root)
COLLECTIVE(ncclReduceScatter, REDUCE_SCATTER, (ncclRedOp_t op, ), .op = op)
COLLECTIVE(ncclBroadcast, BROADCAST, (int root, ), .root = root)
COLLECTIVE(ncclAllGather, ALLGATHER, (), )
COLLECTIVE(ncclAlltoAll, ALLTOALL, (), )
COLLECTIVE(ncclGather, GATHER, (int root, ), .root = root)
COLLECTIVE(ncclScatter, SCATTER, (int root, ), .root = root)

DEFINE(ncclResult_t, ncclBcast, void *buffer, size_t count, ncclDataType_t type, int root,
       ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(BROADCAST, .send = buffer, .recv = buffer, .root = root);
}

DEFINE(ncclResult_t, ncclSend, const void *send, size_t count, ncclDataType_t type, int peer,
       ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(SEND, .send = send, .root = peer);
}

DEFINE(ncclResult_t, ncclRecv, void *recv, size_t count, ncclDataType_t type, int peer,
       ncclComm_t comm, cudaStream_t stream)
{
    return SUBMIT(RECV, .recv = recv, .root = peer);
}

DEFINE(ncclResult_t, ncclRedOpCreatePreMulSum, ncclRedOp_t *op, void *scalar, ncclDataType_t type,
       ncclScalarResidence_t residence, ncclComm_t comm)
{
    REQUIRE(op);
    REQUIRE(scalar);
    if (residence != ncclScalarDevice && residence != ncclScalarHostImmediate)
        return fail(ncclInvalidArgument, "%s: there is no residence %d", CALLED, (int)residence);
    ferry_type element = FERRY_UINT8;
    TRY(translate_type(type, CALLED, &element));
    TRY(handle_hold_ready(comm, CALLED));
    ferry_op made = FERRY_SUM;
    ferry_status status = FERRY_OK;
    if (residence == ncclScalarDevice) {
        status = ferry_op_create_scaled_sum_at(comm->comm, scalar, element, &made);
    } else {
        /* Ferry would read managed memory only later. */
        uint64_t value = 0;
        memcpy(&value, scalar, ferry_type_size(element));
        status = ferry_op_create_scaled_sum(comm->comm, &value, element, &made);
    }
    if (status == FERRY_OK)
        *op = (ncclRedOp_t)made;
    ncclResult_t result = translate(status);
    handle_release(comm);
    return result;
}

DEFINE(ncclResult_t, ncclRedOpDestroy, ncclRedOp_t op, ncclComm_t comm)
{
    TRY(handle_hold_ready(comm, CALLED));
    ncclResult_t result = translate(ferry_op_destroy(comm->comm, (ferry_op)op));
    handle_release(comm);
    return result;
}
