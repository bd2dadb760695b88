/* A collective runs on Ferry's links if all ranks can, and otherwise in the MPI, on a mirror. */
#include <stdlib.h>
#include <string.h>

#include "checking.h"
#include "direct.h"
#include "mirror.h"
#include "operations.h"

struct collective {
    struct operation operation;
    struct mirror mirror;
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
        *call_word(call, side == INPUT ? 'w' : 'W') =
            (word)memcpy(collective->types[side], operands[side].types, bytes);
    }
    return MPI_SUCCESS;
}

static int start(struct operation *operation)
{
    struct collective *collective = (struct collective *)operation;
    TRY(mirror_load(&collective->mirror));
    return operation->is_persistent ? REAL(Start)(&operation->inner)
                                    : operation_pass(operation, collective->call);
}

static bool conclude(struct operation *operation)
{
    if (!operation->error)
        operation->error = mirror_store(&((struct collective *)operation)->mirror);
    return true;
}

static void release(struct operation *operation)
{
    struct collective *collective = (struct collective *)operation;
    mirror_destroy(&collective->mirror);
    free(collective->types[INPUT]);
    free(collective->types[OUTPUT]);
}

static const struct operation_kind collective_kind = {.bytes = sizeof(struct collective),
                                                      .start = start,
                                                      .conclude = conclude,
                                                      .release = release,
                                                      .shows_inner = true};

static int submit(struct call *call, const struct operand operands[SIDES])
{
    struct collective *collective = operation_create(&collective_kind, call);
    if (!collective)
        return layer_out_of_memory();
    collective->call = call;
    if (!call_is(call, PERSISTENT))
        checking_use_operands(call, operands, collective);
    int error = mirror_create(&collective->mirror, operands, call);
    if (!error)
        error = keep_types(collective, operands, call);
    /* MPICH 4.0 reads some inputs when the request is made. */
    if (!error && call_is(call, PERSISTENT) && !(error = mirror_load(&collective->mirror)))
        error = operation_pass(&collective->operation, call);
    if (!error)
        return operation_submit(&collective->operation, call);
    operation_destroy(&collective->operation);
    return error;
}

static bool is_on_gpu(const struct operand operands[SIDES])
{
    return operands[INPUT].on_gpu || operands[OUTPUT].on_gpu;
}

static int run_blocking(struct call *call, struct communicator *communicator,
                        const struct operand operands[SIDES])
{
    int error = MPI_SUCCESS;
    /* Another thread may free a type while this one waits for the vote. */
    if (layer.is_threaded)
        operands_visit_types(operands, data_hold);
    checking_meet(communicator, true);
    if (!direct_run(call, communicator, operands, &error)) {
        checking_use_operands(call, operands, NULL);
        error = is_on_gpu(operands) ? mirror_pass(call, operands) : layer_pass(call);
    }
    checking_meet(communicator, false);
    if (layer.is_threaded)
        operands_visit_types(operands, data_release);
    return error;
}

int handle_collective(struct call *call)
{
    struct communicator *communicator = communicator_find(call_comm(call));
    struct operand operands[SIDES];
    if (!communicator || !operands_describe(operands, call, communicator))
        return layer_pass(call);
    if (!call_has(call, 'q'))
        return run_blocking(call, communicator, operands);
    return is_on_gpu(operands) ? submit(call, operands) : layer_pass(call);
}

int handle_barrier(struct call *call)
{
    const struct communicator *checked =
        ferry_is_checked ? communicator_find(call_comm(call)) : NULL;
    checking_meet(checked, true);
    int error = layer_pass(call);
    checking_meet(checked, false);
    return error;
}
