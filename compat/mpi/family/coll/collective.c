/* A collective runs as Ferry's own if the ranks agree, and otherwise in the MPI, on staged copies.
 */
#include <stdlib.h>
#include <string.h>

#include "coll/arguments.h"
#include "coll/direct.h"
#include "core/checking.h"
#include "core/operation.h"
#include "core/staging.h"

struct collective {
    struct operation operation;
    struct staging staging;
    MPI_Datatype *types[SIDES];
    const struct call *call; /* of a non-blocking one, which starts during it */
};

/* Open MPI reads a call's arrays of types until it ends, and its Fortran bindings free them at
 * once. */
static int keep_types(struct collective *collective, const struct operand operands[SIDES],
                      const struct call *call)
{
    for (int side = operands_are_in_place(operands) ? OUTPUT : INPUT; side < SIDES; side++) {
        size_t bytes = (size_t)operands[side].end * sizeof(MPI_Datatype);
        if (!operands[side].types || !bytes)
            continue;
        if (!(collective->types[side] = malloc(bytes)))
            return layer_out_of_memory();
        memcpy(collective->types[side], operands[side].types, bytes);
        *call_word(call, side == INPUT ? ARG_SEND_TYPES : ARG_RECV_TYPES) =
            (word)collective->types[side];
    }
    return MPI_SUCCESS;
}

static int start(struct operation *operation)
{
    struct collective *collective = (struct collective *)operation;
    TRY(staging_load(&collective->staging));
    if (operation->is_persistent)
        return REAL(Start)(&operation->inner);
    return operation_pass(operation, collective->call);
}

static bool finish(struct operation *operation)
{
    if (!operation->error)
        operation->error = staging_store(&((struct collective *)operation)->staging);
    return true;
}

static void release(struct operation *operation)
{
    struct collective *collective = (struct collective *)operation;
    staging_destroy(&collective->staging);
    free(collective->types[INPUT]);
    free(collective->types[OUTPUT]);
}

static const struct operation_kind staged_kind = {.bytes = sizeof(struct collective),
                                                  .start = start,
                                                  .finish = finish,
                                                  .release = release,
                                                  .shows_inner = true};

static int prepare(struct collective *collective, struct call *call,
                   const struct operand operands[SIDES])
{
    TRY(staging_create(&collective->staging, operands, call));
    TRY(keep_types(collective, operands, call));
    if (!call_is(call, PERSISTENT))
        return MPI_SUCCESS;
    /* MPICH 4.0 reads some inputs when the request is made. */
    TRY(staging_load(&collective->staging));
    return operation_pass(&collective->operation, call);
}

static int submit(struct call *call, const struct operand operands[SIDES])
{
    struct collective *collective = operation_create(&staged_kind, call);
    if (!collective)
        return layer_out_of_memory();
    collective->call = call;
    if (!call_is(call, PERSISTENT))
        checking_use_operands(call, operands, collective);
    int error = prepare(collective, call, operands);
    if (!error)
        return operation_submit(&collective->operation, call);
    operation_destroy(&collective->operation);
    return error;
}

static int run_blocking(struct call *call, struct communicator *communicator,
                        const struct operand operands[SIDES])
{
    int error = MPI_SUCCESS;
    checking_arrive(communicator);
    if (!direct_take(call, communicator, operands, &error)) {
        checking_use_operands(call, operands, NULL);
        if (operands_on_gpu(operands))
            error = staging_pass(call, operands);
        else
            error = layer_pass(call);
    }
    checking_leave(communicator);
    return error;
}

static int run_requested(struct call *call, struct communicator *communicator,
                         const struct operand operands[SIDES])
{
    int error = MPI_SUCCESS;
    if (direct_take(call, communicator, operands, &error))
        return error;
    return operands_on_gpu(operands) ? submit(call, operands) : layer_pass(call);
}

int handle_collective(struct call *call)
{
    struct communicator *communicator = communicator_find(call_comm(call));
    struct operand operands[SIDES];
    if (!communicator || !arguments_describe(operands, call, communicator))
        return layer_pass(call);
    /* Another thread may free a type while this one waits. */
    if (layer.is_threaded)
        operands_visit_types(operands, datatype_hold);
    int error = call_has(call, ARG_REQUEST) ? run_requested(call, communicator, operands)
                                            : run_blocking(call, communicator, operands);
    if (layer.is_threaded)
        operands_visit_types(operands, datatype_release);
    return error;
}

int handle_barrier(struct call *call)
{
    if (!ferry_is_checked)
        return layer_pass(call);
    const struct communicator *communicator = communicator_find(call_comm(call));
    checking_arrive(communicator);
    int error = layer_pass(call);
    checking_leave(communicator);
    return error;
}
