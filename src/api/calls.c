/* The public collectives, send and receive. */
#include "api/arguments.h"
#include "api/group.h"
#include "api/start.h"
#include "base/site.h"
#include "base/trace.h"

void ferry_set_call_site(const void *return_address)
{
    site_set(NULL, return_address);
}

void ferry_set_call(const char *function, const void *return_address)
{
    site_set(function, return_address);
}

static ferry_status prepare(const struct arguments *arguments, const ferry_group *group,
                            struct request *request, struct span *blocks)
{
    const char *name = operation_traits[arguments->operation].name;
    ferry_comm *comm = arguments->comm;
    if (!comm)
        return error_set(FERRY_ERR_ARGUMENT, "%s: comm is NULL", name);
    TRY(comm_failure(comm));
    ferry_status status = arguments_check(arguments, request, blocks);
    if (status == FERRY_OK)
        status = arguments_locate(arguments, group_calls(group), request);
    if (status == FERRY_ERR_ARGUMENT)
        return error_set(status, "rank %d: %s: %s", comm->rank, name, ferry_last_error());
    return status == FERRY_OK
               ? FERRY_OK
               : comm_fail(comm, error_set(status, "%s: %s", name, ferry_last_error()));
}

ferry_status arguments_submit(const struct arguments *arguments)
{
    static const ferry_comm no_comm;
    struct request request;
    struct span blocks[2 * FERRY_MAX_JOB_RANKS];
    const ferry_comm *comm = arguments->comm ? arguments->comm : &no_comm;
    TRACED(operation_traits[arguments->operation].name, comm->id, comm->rank,
           arguments->exchange ? 0 : arguments->count, ferry_type_name(arguments->type),
           operation_role_of_root(arguments->operation), arguments->root);
    ferry_group *group = group_find_open();
    ferry_status status = prepare(arguments, group, &request, blocks);
    if (group)
        return group_note(status == FERRY_OK ? group_add_request(group, &request) : status);
    TRY(status);
    if (request.foreign_context)
        return group_run_alone(&request);
    return start_alone(&request);
}

/* A macro, so that the call site is that of the public function. */
#define SUBMIT(name, ...)                                                                          \
    arguments_submit(&(struct arguments){.operation = OPERATION_##name,                            \
                                         .comm = comm,                                             \
                                         .stream = stream,                                         \
                                         .site = arguments_take_site(__builtin_return_address(0)), \
                                         __VA_ARGS__})

ferry_status ferry_allreduce(const void *send, void *recv, size_t count, ferry_type type,
                             ferry_op op, ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(ALLREDUCE, .send = send, .recv = recv, .count = count, .type = type, .op = op);
}

ferry_status ferry_reduce(const void *send, void *recv, size_t count, ferry_type type, ferry_op op,
                          int root, ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(REDUCE, .send = send, .recv = recv, .count = count, .type = type, .op = op,
                  .root = root);
}

ferry_status ferry_broadcast(const void *send, void *recv, size_t count, ferry_type type, int root,
                             ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(BROADCAST, .send = send, .recv = recv, .count = count, .type = type,
                  .root = root);
}

ferry_status ferry_allgather(const void *send, void *recv, size_t count, ferry_type type,
                             ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(ALLGATHER, .send = send, .recv = recv, .count = count, .type = type);
}

ferry_status ferry_reduce_scatter(const void *send, void *recv, size_t count, ferry_type type,
                                  ferry_op op, ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(REDUCE_SCATTER, .send = send, .recv = recv, .count = count, .type = type,
                  .op = op);
}

ferry_status ferry_alltoall(const void *send, void *recv, size_t count, ferry_type type,
                            ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(ALLTOALL, .send = send, .recv = recv, .count = count, .type = type);
}

ferry_status ferry_gather(const void *send, void *recv, size_t count, ferry_type type, int root,
                          ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(GATHER, .send = send, .recv = recv, .count = count, .type = type, .root = root);
}

ferry_status ferry_scatter(const void *send, void *recv, size_t count, ferry_type type, int root,
                           ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(SCATTER, .send = send, .recv = recv, .count = count, .type = type, .root = root);
}

ferry_status ferry_allgatherv(const void *send, void *recv, const size_t *recv_counts,
                              const size_t *recv_offsets, ferry_type type, ferry_comm *comm,
                              ferry_stream stream)
{
    return SUBMIT(ALLGATHERV, .send = send, .recv = recv, .type = type,
                  .recv_layout = {recv_counts, recv_offsets, 0});
}

ferry_status ferry_reduce_scatterv(const void *send, const size_t *send_counts,
                                   const size_t *send_offsets, void *recv, ferry_type type,
                                   ferry_op op, ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(REDUCE_SCATTERV, .send = send, .recv = recv, .type = type, .op = op,
                  .send_layout = {send_counts, send_offsets, 0});
}

ferry_status ferry_alltoallv(const void *send, const size_t *send_counts,
                             const size_t *send_offsets, void *recv, const size_t *recv_counts,
                             const size_t *recv_offsets, ferry_type type, ferry_comm *comm,
                             ferry_stream stream)
{
    return SUBMIT(ALLTOALLV, .send = send, .recv = recv, .type = type,
                  .send_layout = {send_counts, send_offsets, 0},
                  .recv_layout = {recv_counts, recv_offsets, 0});
}

ferry_status ferry_gatherv(const void *send, size_t send_count, void *recv,
                           const size_t *recv_counts, const size_t *recv_offsets, ferry_type type,
                           int root, ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(GATHERV, .send = send, .recv = recv, .type = type, .root = root,
                  .send_layout = {.count = send_count},
                  .recv_layout = {recv_counts, recv_offsets, 0});
}

ferry_status ferry_scatterv(const void *send, const size_t *send_counts, const size_t *send_offsets,
                            void *recv, size_t recv_count, ferry_type type, int root,
                            ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(SCATTERV, .send = send, .recv = recv, .type = type, .root = root,
                  .send_layout = {send_counts, send_offsets, 0},
                  .recv_layout = {.count = recv_count});
}

ferry_status ferry_barrier(ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(BARRIER, .type = FERRY_UINT8);
}

ferry_status ferry_send(const void *buffer, size_t count, ferry_type type, int peer,
                        ferry_comm *comm, ferry_stream stream)
{
    return SUBMIT(SEND, .send = buffer, .count = count, .type = type, .root = peer);
}

ferry_status ferry_recv(void *buffer, size_t count, ferry_type type, int peer, ferry_comm *comm,
                        ferry_stream stream)
{
    return SUBMIT(RECV, .recv = buffer, .count = count, .type = type, .root = peer);
}
