#include "rma/device_access.h"

#include <limits.h>
#include <string.h>

#include "core/checking.h"
#include "core/gpu.h"
#include "core/machine.h"
#include "rma/arguments.h"
#include "rma/epochs.h"
#include "rma/regions.h"

struct work {
    const struct device_window *window;
    int rank;
    struct region region;
    struct data theirs;
    struct data own[ACCESS_BUFFERS]; /* without a type, for those that the call does not use */
};

static int copy(const struct work *work, const struct data *own, size_t bytes, bool writes)
{
    bool is_own = work->rank == work->window->rank;
    ferry_view far;
    ferry_view near;
    if (!bytes)
        return MPI_SUCCESS;
    if (!is_own && !work->region.is_mapped)
        return porter_copy(&work->window->board, work->rank, &work->theirs, own, bytes, writes);
    TRY(data_view(&work->theirs, &far));
    TRY(data_view(own, &near));
    if (is_own)
        return layer_check(ferry_copy(writes ? far : near, writes ? near : far, bytes));
    const ferry_exposure *exposure = &work->region.exposure;
    return layer_check(writes ? ferry_exposure_write(machine.lender, exposure, far, near, bytes)
                              : ferry_exposure_read(machine.lender, exposure, near, far, bytes));
}

static int read_target(const struct work *work, const struct data *to, size_t bytes)
{
    return copy(work, to, bytes, false);
}

static int write_target(const struct work *work, const struct data *from)
{
    return copy(work, from, from->bytes, true);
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
    TRY(row_create(row, from));
    return data_copy(&row->data, from, from->bytes);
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
    if (work->own[RESULT].type && needs_old && old->bytes == work->theirs.bytes)
        TRY(data_copy(&work->own[RESULT], old, old->bytes));
    else if (work->own[RESULT].type)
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
    board_lock(&work->window->board, work->rank, ON_PAGE(accumulate_lock), true);
    int error = update(work, op, rows);
    board_unlock(&work->window->board, work->rank, ON_PAGE(accumulate_lock), true);
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        ferry_scratch_give(rows[i].scratch);
    return error;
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

/* A post may announce the memory too, and a rank can map only once it has passed GPU memory. */
static int locate(struct work *work, struct target *target, const struct call *call)
{
    TRY(epochs_enter(work->window, target));
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        if (work->own[i].on_gpu && !machine.has_used_gpu)
            machine_note_gpu_buffer(work->own[i].on_gpu);
    return region_find(work->window, target, (MPI_Aint)*call_word(call, ARG_DISPLACEMENT),
                       &work->theirs, &work->region);
}

static int perform(struct work *work, const struct call *call)
{
    TRY(access_check_sizes(work->own, work->theirs.bytes));
    TRY(prepare_buffer(call, &work->theirs, false));
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        if (work->own[i].type)
            TRY(prepare_buffer(call, &work->own[i], i == RESULT));
    if (call_has(call, ARG_OP) || work->own[COMPARE].type)
        return accumulate(work, call_has(call, ARG_OP) ? call_op(call) : MPI_OP_NULL);
    if (work->own[RESULT].type)
        return read_target(work, &work->own[RESULT], work->theirs.bytes);
    return write_target(work, &work->own[ORIGIN]);
}

/* The MPI checks the other arguments, and gives a complete request. */
static int finish(struct work *work, struct call *call, int error)
{
    if (error) {
        if (call_has(call, ARG_REQUEST) && call_pointer(call, ARG_REQUEST))
            *(MPI_Request *)call_pointer(call, ARG_REQUEST) = MPI_REQUEST_NULL;
        return error;
    }
    *call_word(call, ARG_DEST) = (word)MPI_PROC_NULL;
    TRY(layer_call(call->index, call->words));
    error = perform(work, call);
    if (error && call_has(call, ARG_REQUEST))
        REAL(Wait)(call_pointer(call, ARG_REQUEST), MPI_STATUS_IGNORE);
    return error;
}

static void visit_types(const struct work *work, void (*visit)(struct datatype *))
{
    visit(work->theirs.type);
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        visit(work->own[i].type);
}

bool device_access(const struct device_window *window, struct target *target, struct call *call,
                   int *error)
{
    struct work work = {.window = window, .rank = device_window_rank_of(window, target)};
    if (!access_describe(call, work.own, &work.theirs)) {
        *call_word(call, ARG_DEST) = (word)MPI_PROC_NULL;
        *error = layer_call(call->index, call->words);
        if (!*error)
            *error = layer_refuse(MPI_ERR_ARG, "a count is negative, or a datatype is not valid");
        return true;
    }
    /* Another thread may free a type while this one waits. */
    visit_types(&work, datatype_hold);
    *error = locate(&work, target, call);
    bool is_taken = *error || work.region.is_on_device;
    if (is_taken)
        *error = finish(&work, call, *error);
    visit_types(&work, datatype_release);
    return is_taken;
}
