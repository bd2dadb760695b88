#include "rma/device_access.h"

#include <limits.h>
#include <string.h>

#include "core/checking.h"
#include "core/gpu.h"
#include "rma/arguments.h"
#include "rma/epochs.h"

struct work {
    const struct device_window *window;
    struct target *target;
    struct data theirs;
    struct data own[ACCESS_BUFFERS]; /* without a type, for those that the call does not use */
};

static int read_target(const struct work *work, const struct data *to, size_t bytes)
{
    return device_window_copy(work->window, work->target, &work->theirs, to, bytes, false);
}

static int write_target(const struct work *work, const struct data *from)
{
    return device_window_copy(work->window, work->target, &work->theirs, from, from->bytes, true);
}

/* A row of predefined elements in host memory, where the MPI can combine them. */
struct row {
    struct data data;
    ferry_scratch *scratch;
};

static int row_create(struct row *row, const struct data *like)
{
    MPI_Datatype basic = like->type->basic;
    data_describe(&row->data, NULL, (MPI_Count)(like->bytes / predefined_size(basic)), basic);
    TRY(layer_check(ferry_scratch_take(like->on_gpu, FERRY_SCRATCH_HOST,
                                       row->data.count * row->data.type->extent, &row->scratch)));
    row->data.base = row->scratch->data;
    return MPI_SUCCESS;
}

static int row_load(struct row *row, const struct data *from)
{
    ferry_view views[2];
    TRY(row_create(row, from));
    TRY(data_view(&row->data, &views[0]));
    TRY(data_view(from, &views[1]));
    return layer_check(ferry_copy(views[0], views[1], from->bytes));
}

static int combine(const struct data *given, const struct data *kept, MPI_Op op)
{
    for (MPI_Count done = 0; done < kept->count; done += INT_MAX) {
        MPI_Count offset = done * kept->type->extent;
        TRY(ERROR_OF(REAL(Reduce_local)(given->base + offset, kept->base + offset,
                                        (int)MIN(kept->count - done, INT_MAX), kept->type->handle,
                                        op)));
    }
    return MPI_SUCCESS;
}

static bool reads_elements(const struct data *origin, MPI_Op op)
{
    return origin->type && origin->bytes && op != MPI_REPLACE;
}

/* With MPI_OP_NULL it compares and swaps. */
static int update(const struct work *work, MPI_Op op, struct row rows[ACCESS_BUFFERS])
{
    const struct data *origin = &work->own[ORIGIN];
    const struct data *old = &rows[RESULT].data;
    bool needs_old = reads_elements(origin, op);
    if (needs_old) {
        TRY(row_load(&rows[ORIGIN], origin));
        TRY(row_create(&rows[RESULT], origin));
        TRY(read_target(work, old, origin->bytes));
    }
    if (work->own[COMPARE].type)
        TRY(row_load(&rows[COMPARE], &work->own[COMPARE]));
    if (work->own[RESULT].type)
        TRY(read_target(work, &work->own[RESULT], work->theirs.bytes));
    if (!needs_old)
        return write_target(work, origin);
    if (work->own[COMPARE].type) {
        bool is_equal = memcmp(rows[COMPARE].data.base, old->base, old->bytes) == 0;
        return is_equal ? write_target(work, &rows[ORIGIN].data) : MPI_SUCCESS;
    }
    TRY(combine(&rows[ORIGIN].data, old, op));
    return write_target(work, old);
}

static int accumulate(const struct work *work, MPI_Op op)
{
    const struct data *origin = &work->own[ORIGIN];
    struct row rows[ACCESS_BUFFERS] = {0};
    if (reads_elements(origin, op) && (origin->type->basic == MPI_DATATYPE_NULL ||
                                       origin->type->basic != work->theirs.type->basic))
        return layer_refuse(MPI_ERR_TYPE, "the origin's and the target's types must be made of one "
                                          "and the same predefined type");
    pthread_mutex_lock(&work->target->part->accumulating);
    int error = update(work, op, rows);
    pthread_mutex_unlock(&work->target->part->accumulating);
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        ferry_scratch_give(rows[i].scratch);
    return error;
}

static int check_range(struct work *work, MPI_Aint displacement)
{
    const struct part *part = work->target->part;
    uintptr_t low = 0;
    uintptr_t high = 0;
    MPI_Aint offset = 0;
    bool overflows = __builtin_mul_overflow(displacement, part->unit, &offset);
    work->theirs.base = (char *)((uintptr_t)part->base + (uintptr_t)offset);
    if (!work->theirs.bytes)
        return MPI_SUCCESS;
    data_find_ends(&work->theirs, &low, &high);
    low -= (uintptr_t)part->base;
    high -= (uintptr_t)part->base;
    if (!overflows && low < high && high <= (uintptr_t)part->bytes)
        return MPI_SUCCESS;
    return layer_refuse(MPI_ERR_RMA_RANGE,
                        "%zu bytes at displacement %td do not fit rank %d's window, which has %td "
                        "bytes in units of %td",
                        work->theirs.bytes, (ptrdiff_t)displacement,
                        (int)(work->target - work->window->targets), (ptrdiff_t)part->bytes,
                        (ptrdiff_t)part->unit);
}

static int prepare_buffer(const struct call *call, const struct data *data, bool writes)
{
    ferry_view view;
    TRY(data_view(data, &view)); /* which finds the type's elements */
    if (!data->on_gpu)
        return MPI_SUCCESS;
    checking_use(call->signature->symbol, data, writes, NULL);
    return gpu_prepare(data->on_gpu);
}

static int perform(struct work *work, const struct call *call)
{
    TRY(access_check_sizes(work->own, work->theirs.bytes));
    TRY(check_range(work, (MPI_Aint)*call_word(call, ARG_DISPLACEMENT)));
    TRY(epochs_enter(work->window, work->target));
    TRY(prepare_buffer(call, &work->theirs, false));
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        if (work->own[i].type)
            TRY(prepare_buffer(call, &work->own[i], i == RESULT));
    target_map(work->target);
    if (call_has(call, ARG_OP) || work->own[COMPARE].type)
        return accumulate(work, call_has(call, ARG_OP) ? call_op(call) : MPI_OP_NULL);
    if (work->own[RESULT].type)
        return read_target(work, &work->own[RESULT], work->theirs.bytes);
    return write_target(work, &work->own[ORIGIN]);
}

static void visit_types(const struct work *work, void (*visit)(struct datatype *))
{
    visit(work->theirs.type);
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        visit(work->own[i].type);
}

int device_access(const struct device_window *window, struct target *target, struct call *call)
{
    struct work work = {.window = window, .target = target};
    /* The MPI checks the other arguments, and gives a complete request. */
    *call_word(call, ARG_DEST) = (word)MPI_PROC_NULL;
    TRY(layer_call(call->index, call->words));
    int error = MPI_SUCCESS;
    if (access_describe(call, work.own, &work.theirs)) {
        /* Another thread may free a type while this one waits. */
        visit_types(&work, datatype_hold);
        error = perform(&work, call);
        visit_types(&work, datatype_release);
    } else {
        error = layer_refuse(MPI_ERR_ARG, "a count is negative, or a datatype is not valid");
    }
    if (error && call_has(call, ARG_REQUEST))
        REAL(Wait)(call_pointer(call, ARG_REQUEST), MPI_STATUS_IGNORE);
    return error;
}
