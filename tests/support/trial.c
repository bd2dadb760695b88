#include "support/trial.h"

#include "support/random.h"

static struct buffer random_buffer(const struct trial *trial, size_t count, uint64_t *random)
{
    int kind = MEMORY_DEVICE;
    do
        kind = trial->kinds ? (int)random_below(random, MEMORY_KINDS) : kind;
    while (trial->kinds && !(trial->kinds >> kind & 1));
    size_t element = ferry_type_size(trial->call.type);
    size_t offset = trial->is_misaligned ? random_below(random, 16) : 0;
    if (!random_one_in(random, 3))
        offset -= offset % element;
    return buffer_create(trial->rank, (enum memory)kind, count * element, offset);
}

static void prepare_in_place(struct trial *trial, uint64_t *random)
{
    bool send_has_blocks = call_has(&trial->call, SEND_BLOCKS);
    bool recv_has_blocks = call_has(&trial->call, RECV_BLOCKS);
    const struct side *larger = send_has_blocks ? &trial->send_side : &trial->recv_side;
    size_t own_block = larger->offsets[trial->member] * ferry_type_size(trial->call.type);
    trial->output = random_buffer(trial, larger->extent, random);
    trial->send_shift = send_has_blocks ? 0 : own_block;
    trial->recv_shift = recv_has_blocks ? 0 : own_block;
}

void trial_prepare(struct trial *trial)
{
    struct call *call = &trial->call;
    if (!trial->comm)
        trial->comm = trial->rank->comm;
    call->size = ferry_comm_size(trial->comm);
    call->spans_machines = false;
    for (int rank = 0; rank < call->size; rank++) {
        call->machine_of[rank] = (uint8_t)ferry_comm_machine(trial->comm, rank);
        call->spans_machines |= call->machine_of[rank] != 0;
    }
    trial->member = ferry_comm_rank(trial->comm);
    trial->send_side = call_send_side(call, trial->member);
    trial->recv_side = call_recv_side(call, trial->member);
    trial->is_in_place = call_is_in_place(call, trial->member);
    uint64_t random = random_derive(~call->seed, (uint64_t)trial->member);
    if (trial->is_in_place)
        prepare_in_place(trial, &random);
    if (!trial->is_in_place && trial->send_side.is_used && !trial->source)
        trial->input = random_buffer(trial, trial->send_side.extent, &random);
    if (!trial->is_in_place && trial->recv_side.is_used)
        trial->output = random_buffer(trial, trial->recv_side.extent, &random);
    if (call->op == SCALED_SUM) {
        bool on_device = call_wants_device_scale(call, trial->member);
        trial->scale = buffer_create(trial->rank, on_device ? MEMORY_DEVICE : MEMORY_PAGEABLE,
                                     ferry_type_size(call->type), 0);
    }
    trial_load(trial, call->round);
}

void trial_load(struct trial *trial, uint64_t round)
{
    trial->call.round = round;
    if (trial->output.owner) {
        buffer_clear(&trial->output);
        if (trial->is_in_place)
            call_fill_input(&trial->call, trial->member, trial->output.image + trial->send_shift);
        buffer_upload(&trial->output);
    }
    if (trial->input.owner) {
        call_fill_input(&trial->call, trial->member, trial->input.image);
        buffer_upload(&trial->input);
    }
    if (trial->scale.owner) {
        call_fill_scale(&trial->call, trial->member, trial->scale.image);
        buffer_upload(&trial->scale);
    }
}

static char *recv_pointer(const struct trial *trial)
{
    return trial->output.owner ? trial->output.data + trial->recv_shift : NULL;
}

static const char *send_pointer(const struct trial *trial)
{
    if (trial->source)
        return recv_pointer(trial->source);
    return trial->is_in_place ? trial->output.data + trial->send_shift : trial->input.data;
}

static ferry_status transfer_block(const struct trial *trial, bool sends, int peer,
                                   cu_stream stream)
{
    const struct call *call = &trial->call;
    const struct side *side = sends ? &trial->send_side : &trial->recv_side;
    size_t messages = (size_t)(sends ? call_message_count(call, trial->member, peer)
                                     : call_message_count(call, peer, trial->member));
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < messages && status == FERRY_OK; i++) {
        size_t start = side->counts[peer] * i / messages;
        size_t count = side->counts[peer] * (i + 1) / messages - start;
        size_t at = (side->offsets[peer] + start) * ferry_type_size(call->type);
        if (sends)
            status =
                ferry_send(trial->input.data + at, count, call->type, peer, trial->comm, stream);
        else
            status =
                ferry_recv(trial->output.data + at, count, call->type, peer, trial->comm, stream);
    }
    return status;
}

/* Each rank lists its transfers in an order of its own, which a group must not care about. */
static ferry_status issue_exchange(const struct trial *trial, cu_stream stream)
{
    int transfers = 2 * trial->call.size;
    int first = (int)(random_derive(trial->call.seed, (uint64_t)trial->member) % 1000);
    ferry_status status = ferry_group_start();
    for (int i = first; i < first + transfers && status == FERRY_OK; i++)
        status = transfer_block(trial, i % 2, i % transfers / 2, stream);
    ferry_status end = ferry_group_end();
    return status != FERRY_OK ? status : end;
}

/* All ranks follow one order of the pairs, so this works even where every call blocks. */
static ferry_status issue_relay(const struct trial *trial, cu_stream stream)
{
    ferry_status status = FERRY_OK;
    for (int from = 0; from < trial->call.size; from++)
        for (int to = 0; to < trial->call.size && status == FERRY_OK; to++)
            if (from == trial->member)
                status = transfer_block(trial, true, to, stream);
            else if (to == trial->member)
                status = transfer_block(trial, false, from, stream);
    return status;
}

static const size_t *offsets_of(const struct side *side)
{
    return side->is_packed || !side->is_used ? NULL : side->offsets;
}

static ferry_status issue_with(const struct trial *trial, ferry_op op, cu_stream stream)
{
    const struct side *out = &trial->send_side;
    const struct side *in = &trial->recv_side;
    const size_t *send_counts = out->is_used ? out->counts : NULL;
    const size_t *recv_counts = in->is_used ? in->counts : NULL;
    /* With nothing to move, NULL is as good as any pointer. */
    bool passes_null = trial->call.count == 0 && trial->call.seed % 2;
    const char *send = passes_null ? NULL : send_pointer(trial);
    char *recv = passes_null ? NULL : recv_pointer(trial);
    size_t count = trial->call.count;
    ferry_type type = trial->call.type;
    int root = trial->call.root;
    ferry_comm *comm = trial->comm;
    switch (trial->call.operation) {
    case ALLREDUCE:
        return ferry_allreduce(send, recv, count, type, op, comm, stream);
    case REDUCE:
        return ferry_reduce(send, recv, count, type, op, root, comm, stream);
    case BROADCAST:
        return ferry_broadcast(send, recv, count, type, root, comm, stream);
    case ALLGATHER:
        return ferry_allgather(send, recv, count, type, comm, stream);
    case REDUCE_SCATTER:
        return ferry_reduce_scatter(send, recv, count, type, op, comm, stream);
    case ALLTOALL:
        return ferry_alltoall(send, recv, count, type, comm, stream);
    case GATHER:
        return ferry_gather(send, recv, count, type, root, comm, stream);
    case SCATTER:
        return ferry_scatter(send, recv, count, type, root, comm, stream);
    case ALLGATHERV:
        return ferry_allgatherv(send, recv, recv_counts, offsets_of(in), type, comm, stream);
    case REDUCE_SCATTERV:
        return ferry_reduce_scatterv(send, send_counts, offsets_of(out), recv, type, op, comm,
                                     stream);
    case ALLTOALLV:
        return ferry_alltoallv(send, send_counts, offsets_of(out), recv, recv_counts,
                               offsets_of(in), type, comm, stream);
    case GATHERV:
        return ferry_gatherv(send, out->extent, recv, recv_counts, offsets_of(in), type, root, comm,
                             stream);
    case SCATTERV:
        return ferry_scatterv(send, send_counts, offsets_of(out), recv, in->extent, type, root,
                              comm, stream);
    case EXCHANGE:
        return issue_exchange(trial, stream);
    case RELAY:
        return issue_relay(trial, stream);
    default:
        return ferry_barrier(comm, stream);
    }
}

static const char *kind_name(const struct buffer *buffer)
{
    return buffer->owner ? memory_name(buffer->kind) : "none";
}

static void describe(const struct trial *trial)
{
    check_describe("%s; as rank %d, %s to %s", call_describe(&trial->call), trial->member,
                   kind_name(&trial->input), kind_name(&trial->output));
}

ferry_status trial_issue(struct trial *trial, cu_stream stream)
{
    describe(trial);
    if (trial->call.op != SCALED_SUM)
        return issue_with(trial, trial->call.op, stream);
    ferry_op op = 0;
    ferry_status status =
        ferry_op_create_scaled_sum(trial->comm, trial->scale.data, trial->call.type, &op);
    if (status != FERRY_OK)
        return status;
    status = issue_with(trial, op, stream);
    ferry_status destroyed = ferry_op_destroy(trial->comm, op);
    return status != FERRY_OK ? status : destroyed;
}

void trial_verify(struct trial *trial)
{
    if (trial->output.owner)
        call_fill_result(&trial->call, trial->member, trial->output.image + trial->recv_shift);
    trial_verify_untouched(trial);
}

void trial_verify_untouched(const struct trial *trial)
{
    describe(trial);
    if (trial->output.owner)
        buffer_verify(&trial->output, "output");
    if (trial->input.owner)
        buffer_verify(&trial->input, "input");
}

void trial_free(struct trial *trial)
{
    buffer_free(&trial->input);
    buffer_free(&trial->output);
    buffer_free(&trial->scale);
}

ferry_status trial_attempt(struct trial *trial)
{
    return rank_settle(trial->rank, trial->comm, WATCH(trial_issue(trial, trial->rank->stream)));
}

cu_graph_exec trial_capture(struct trial *trial)
{
    graph_begin(trial->rank->stream, true);
    CHECK_OK(trial_issue(trial, trial->rank->stream));
    return graph_instantiate(graph_end_capture(trial->rank->stream));
}

void trial_finish(struct trial *trial)
{
    CHECK_OK(rank_settle(trial->rank, trial->comm, FERRY_OK));
    trial_verify(trial);
    trial_free(trial);
}

void trial_run(struct trial trial)
{
    trial_prepare(&trial);
    CHECK_OK(trial_issue(&trial, trial.rank->stream));
    trial_finish(&trial);
}

struct trial trial_of_sum(struct rank *rank, ferry_comm *comm, size_t count)
{
    struct trial trial = {.rank = rank,
                          .comm = comm,
                          .call = {.type = FERRY_FLOAT32, .count = count, .seed = suite.seed}};
    trial_prepare(&trial);
    return trial;
}

void check_works(struct rank *rank, ferry_comm *comm)
{
    struct trial trial = trial_of_sum(rank, comm, 1001);
    CHECK_OK(trial_issue(&trial, rank->stream));
    trial_finish(&trial);
}
