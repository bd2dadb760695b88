/* Puts, gets, accumulates and atomics from device buffers to host memory. The MPI works on
 * stand-ins, which last until a synchronisation or the request completes the call. */
#include "core/checking.h"
#include "core/operation.h"
#include "rma/device_access.h"
#include "rma/window.h"

/* The buffers that the MPI cannot reach. The others have no bytes here. */
struct buffers {
    struct data each[ACCESS_BUFFERS];
    size_t bytes, target_bytes;
};

/* False if the MPI will touch no device memory, which includes the calls that it refuses. */
static bool find_device_buffers(struct buffers *buffers, const struct call *call)
{
    struct data target;
    if (!access_describe(call, buffers->each, &target))
        return false;
    buffers->bytes = 0;
    buffers->target_bytes = target.bytes;
    for (struct data *each = buffers->each; each < buffers->each + ACCESS_BUFFERS; each++) {
        if (!data_is_out_of_reach(each))
            *each = (struct data){0};
        buffers->bytes += each->bytes;
    }
    return buffers->bytes && call_int(call, ARG_DEST) != MPI_PROC_NULL &&
           call_window(call) != MPI_WIN_NULL;
}

static int stage(struct access *access, int index, const struct data *data, struct call *call)
{
    struct standin *standin = &access->buffers[index];
    MPI_Datatype type = data->type->handle;
    TRY(standin_open(standin, data));
    checking_use(call->signature->symbol, data, index == RESULT, access);
    TRY(standin_reserve(standin, data->bytes, data->type->element));
    /* The MPI will not see the program's type, and only it knows whether that is committed. */
    if (data->type->is_derived)
        TRY(ERROR_OF(
            REAL(Put)(standin->base, 0, type, MPI_PROC_NULL, 0, 0, type, call_window(call))));
    standin_replace(standin, call, access_buffer_args[index]);
    return index == RESULT ? MPI_SUCCESS : standin_load(standin);
}

/* `operation` is NULL unless the call has a request. */
static int issue(struct call *call, const struct buffers *buffers, struct operation *operation,
                 struct access **holder)
{
    struct access *access = NULL;
    TRY(access_check_sizes(buffers->each, buffers->target_bytes));
    TRY(access_create(call_window(call), call_int(call, ARG_DEST), buffers->bytes, &access));
    access->target_bytes = buffers->target_bytes;
    int error = MPI_SUCCESS;
    for (int i = 0; i < ACCESS_BUFFERS && !error; i++)
        if (buffers->each[i].bytes)
            error = stage(access, i, &buffers->each[i], call);
    if (!error)
        error = operation ? operation_pass(operation, call) : layer_pass(call);
    if (error)
        return access_end(access, error);
    access->holder = holder;
    if (holder)
        *holder = access;
    access_note_issued(access);
    return MPI_SUCCESS;
}

struct requested {
    struct operation operation;
    struct call *call; /* it starts during that, with these buffers */
    const struct buffers *buffers;
    MPI_Win window;
    struct access *access; /* NULL once a synchronisation has ended it */
};

/* MPICH 4.0 over UCX completes the request of a put or get with gaps before the data has moved. */
static bool may_complete_early(const struct call *call)
{
#ifndef OPEN_MPI /* the standard ABI may hide an MPICH */
    struct datatype *own = datatype_find(call_type(call, call_direction(call)->type));
    struct datatype *target = datatype_find(call_type(call, ARG_TARGET_TYPE));
    return !call_has(call, ARG_OP) && own && target &&
           (own->is_derived || own->size != own->extent || target->is_derived ||
            target->size != target->extent);
#else
    (void)call;
    return false;
#endif
}

static int start(struct operation *operation)
{
    struct requested *requested = (struct requested *)operation;
    TRY(issue(requested->call, requested->buffers, operation, &requested->access));
    /* The MPI has the call by now, so an error here goes only to the handler. */
    if (may_complete_early(requested->call))
        layer_raise_on_window(requested->window, access_flush(requested->access));
    return MPI_SUCCESS;
}

static bool finish(struct operation *operation)
{
    struct requested *requested = (struct requested *)operation;
    if (requested->access)
        operation->error = layer_raise_on_window(requested->window,
                                                 access_end(requested->access, operation->error));
    return true;
}

static const struct operation_kind requested_kind = {
    .bytes = sizeof(struct requested), .start = start, .finish = finish};

static int submit(struct call *call, const struct buffers *buffers)
{
    struct requested *requested = operation_create(&requested_kind, call);
    if (!requested)
        return layer_out_of_memory();
    requested->call = call;
    requested->buffers = buffers;
    requested->window = call_window(call);
    return operation_submit(&requested->operation, call);
}

static void visit_types(const struct buffers *buffers, void (*visit)(struct datatype *))
{
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        if (buffers->each[i].bytes)
            visit(buffers->each[i].type);
}

int handle_access(struct call *call)
{
    struct buffers buffers;
    int error = MPI_SUCCESS;
    struct device_window *window = device_window_find(call_window(call));
    struct target *target = device_window_target(window, call_int(call, ARG_DEST));
    if (target && device_access(window, target, call, &error))
        return layer_raise_on_window(call_window(call), error);
    if (!find_device_buffers(&buffers, call))
        return layer_pass(call);
    /* Another thread may free a type while this one waits. */
    visit_types(&buffers, datatype_hold);
    if (call_has(call, ARG_REQUEST))
        error = submit(call, &buffers);
    else
        error = issue(call, &buffers, NULL, NULL);
    visit_types(&buffers, datatype_release);
    return layer_raise_on_window(call_window(call), error);
}
