#include "coll/job.h"

#include "coll/arguments.h"
#include "core/patience.h"

/* One run of a job. */
struct run {
    const struct job *job;
    const struct buffer *in, *out;
    ferry_comm *comm;
    ferry_stream stream;
};

static enum collective_kind kind_of(const struct job *job)
{
    return job->signature->traits & VARIANT_BITS;
}

/* Each context has its own stream. */
static bool fits(const struct operand *operand)
{
    ferry_stream stream = machine.stream;
    return !operand->is_on_host &&
           (!operand->on_gpu || ferry_stream_borrow(operand->on_gpu, &stream) == FERRY_OK) &&
           stream == machine.stream;
}

bool job_would_fit(const struct operand operands[SIDES])
{
    return machine.context_memory && fits(&operands[INPUT]) && fits(&operands[OUTPUT]);
}

void job_make(struct job *job, const struct call *call, const struct operand operands[SIDES])
{
    const struct buffer *in = &job->sides[INPUT];
    struct buffer *out = &job->sides[OUTPUT];
    job->signature = call->signature;
    job->caller = call->caller;
    job->root = call_has(call, ARG_ROOT) ? call_int(call, ARG_ROOT) : 0;
    bool scatters_sums = kind_of(job) == COLL_REDUCE_SCATTER;
    for (int rank = 0; scatters_sums && rank < job->voter.communicator->size; rank++)
        job->shares[rank] = arguments_count_for(call, rank);
    for (int side = 0; side < SIDES && !job->making_error; side++)
        job->making_error =
            buffer_create(&job->sides[side], &operands[side], ferry_type_size(job->reduction.type));
    /* In place, MPI's reduce-scatter leaves its result elsewhere than Ferry's. */
    if (!in->is_scattered && (!operands_are_in_place(operands) || scatters_sums))
        out->is_scattered |=
            (uintptr_t)in->low < (uintptr_t)out->high && (uintptr_t)out->low < (uintptr_t)in->high;
}

void job_destroy(struct job *job)
{
    for (int side = 0; side < SIDES; side++)
        buffer_destroy(&job->sides[side]);
}

static void name_call(const struct run *run)
{
    ferry_set_call(run->job->signature->symbol, run->job->caller);
}

/* For a call that has just been made, with this result. */
static ferry_status finish(const struct run *run, ferry_status status)
{
    for (int spins = 0; status == FERRY_OK && !ferry_comm_is_idle(run->comm); pause_after(&spins))
        status = ferry_comm_status(run->comm);
    if (status == FERRY_OK && run->stream)
        status = ferry_stream_wait(run->stream);
    return status == FERRY_OK ? ferry_comm_status(run->comm) : status;
}

/* On a periodic axis of one or two ranks, both neighbours are the same. What goes down the axis is
 * sent first, and arrives from above. */
static ferry_status queue_with_neighbours(const struct run *run)
{
    const struct communicator *communicator = run->job->voter.communicator;
    const struct buffer *in = run->in;
    const struct buffer *out = run->out;
    ferry_group_start();
    for (int i = 0; i < communicator->targets; i++) {
        int block = kind_of(run->job) == COLL_ALLTOALL ? i : 0;
        if (in->counts[block] && communicator->target_ranks[i] != MPI_PROC_NULL)
            ferry_send(in->base + in->offsets[block], in->counts[block], FERRY_UINT8,
                       communicator->target_ranks[i], run->comm, run->stream);
    }
    for (int i = 0; i < communicator->sources; i++) {
        int block = communicator->topology == MPI_CART ? i ^ 1 : i;
        if (out->counts[block])
            ferry_recv(out->base + out->offsets[block], out->counts[block], FERRY_UINT8,
                       communicator->source_ranks[block], run->comm, run->stream);
    }
    return ferry_group_end();
}

/* Each rank gets a row from every rank for its slice of the elements, makes each row the total of
 * those up to it, and sends them back. So a rank moves twice its data, however many there are. */
static ferry_status queue_scan(const struct run *run, size_t count, ferry_scratch **scratch)
{
    const struct communicator *communicator = run->job->voter.communicator;
    struct reduction reduction = run->job->reduction;
    size_t size = (size_t)communicator->size;
    size_t slices[FERRY_MAX_RANKS] = {0};
    size_t rows[FERRY_MAX_RANKS];
    for (size_t rank = 0; rank < size; rank++)
        slices[rank] = count / size + (rank < count % size);
    size_t row = slices[communicator->rank];
    size_t row_bytes = row * ferry_type_size(reduction.type);
    for (size_t rank = 0; rank < size; rank++)
        rows[rank] = row;
    ferry_status status = ferry_scratch_take(
        run->stream ? run->in->base : NULL, run->stream ? FERRY_SCRATCH_DEVICE : FERRY_SCRATCH_HOST,
        size * row_bytes, scratch);
    if (status != FERRY_OK)
        return status;
    char *totals = (*scratch)->data;
    status = finish(run, ferry_alltoallv(run->in->base, slices, NULL, totals, rows, NULL,
                                         reduction.type, run->comm, run->stream));
    bool excludes = kind_of(run->job) == COLL_EXSCAN;
    for (size_t rank = 1; rank < size - excludes && status == FERRY_OK; rank++)
        status = ferry_reduce_local(totals + (rank - 1) * row_bytes, totals + rank * row_bytes, row,
                                    reduction.type, reduction.op);
    if (status != FERRY_OK)
        return status;
    rows[0] = excludes ? 0 : row;
    name_call(run);
    return ferry_alltoallv(totals, rows, NULL, run->out->base,
                           run->out->exists ? slices : (size_t[FERRY_MAX_RANKS]){0}, NULL,
                           reduction.type, run->comm, run->stream);
}

static ferry_status queue(const struct run *run, ferry_scratch **scratch)
{
    const struct buffer *in = run->in;
    const struct buffer *out = run->out;
    ferry_comm *comm = run->comm;
    ferry_stream stream = run->stream;
    ferry_type type = run->job->reduction.type;
    ferry_op op = run->job->reduction.op;
    size_t count = in->total / ferry_type_size(type);
    int root = run->job->root;
    name_call(run);
    if (run->job->signature->traits & NEIGHBOURS)
        return queue_with_neighbours(run);
    switch (kind_of(run->job)) {
    case COLL_BROADCAST:
        if (!out->exists)
            return ferry_broadcast(in->base, in->base, in->total, type, root, comm, stream);
        return ferry_broadcast(in->base, out->base, out->total, type, root, comm, stream);
    case COLL_GATHER:
        return ferry_gatherv(in->base, count, out->base, out->counts, out->offsets, type, root,
                             comm, stream);
    case COLL_SCATTER:
        if (out->exists)
            return ferry_scatterv(in->base, in->counts, in->offsets, out->base, out->total, type,
                                  root, comm, stream);
        return ferry_scatterv(in->base, in->counts, in->offsets,
                              (void *)((uintptr_t)in->base + in->offsets[root]), in->counts[root],
                              type, root, comm, stream);
    case COLL_ALLGATHER:
        return ferry_allgatherv(in->base, out->base, out->counts, out->offsets, type, comm, stream);
    case COLL_ALLTOALL:
        return ferry_alltoallv(in->base, in->counts, in->offsets, out->base, out->counts,
                               out->offsets, type, comm, stream);
    case COLL_REDUCE:
        return ferry_reduce(in->base, out->base, count, type, op, root, comm, stream);
    case COLL_ALLREDUCE:
        return ferry_allreduce(in->base, out->base, count, type, op, comm, stream);
    case COLL_REDUCE_SCATTER:
        return ferry_reduce_scatterv(in->base, run->job->shares, NULL, out->base, type, op, comm,
                                     stream);
    default:
        return queue_scan(run, count, scratch);
    }
}

static int run_placed(struct job *job, const struct run *run, ferry_scratch **scratch)
{
    for (int side = 0; side < SIDES; side++)
        TRY(buffer_place(&job->sides[side], job->has_stayed_on_gpu));
    TRY(buffer_load(run->in));
    return layer_check(finish(run, queue(run, scratch)));
}

static int run_on(struct job *job, ferry_comm *comm)
{
    job->has_stayed_on_gpu = ferry_comm_device(comm) != FERRY_DEVICE_NONE;
    struct run run = {job, &job->sides[INPUT], &job->sides[OUTPUT], comm,
                      job->has_stayed_on_gpu ? machine.stream : NULL};
    ferry_scratch *scratch = NULL;
    int error = run_placed(job, &run, &scratch);
    if (error)
        ferry_comm_abort(comm);
    if (error && run.stream)
        ferry_stream_wait(run.stream);
    if (!error)
        error = buffer_store(run.out);
    for (int side = 0; side < SIDES; side++)
        buffer_unplace(&job->sides[side]);
    ferry_scratch_give(scratch);
    return error;
}

/* On one rank every collective is a copy. */
static int run_alone(struct job *job)
{
    const struct data *from = job->sides[INPUT].runs;
    const struct data *to = job->sides[OUTPUT].runs;
    TRY(job->making_error);
    job->has_stayed_on_gpu = true;
    if (!to->bytes || (to->base == from->base && to->type == from->type))
        return MPI_SUCCESS;
    return data_copy(to, from, to->bytes);
}

void job_run(struct job *job)
{
    if (!job->voter.ballot) {
        job->error = run_alone(job);
        return;
    }
    const char *symbol = layer_current_symbol;
    ferry_comm *comm = NULL;
    layer_current_symbol = job->signature->symbol;
    job->error = team_enter(&job->voter, job->fits, job->making_error, &comm);
    if (!job->error)
        job->error = run_on(job, comm);
    team_leave();
    layer_current_symbol = symbol;
}
