/* Probes. To learn the size of the message behind a rendezvous header, the layer must receive the
 * header. To keep the order, it first takes all that the same rank sent before. */
#include <stdlib.h>

#include "core/machine.h"
#include "core/operation.h"
#include "core/status.h"
#include "p2p/rendezvous.h"
#include "p2p/unexpected.h"

static int fetch_up_to(MPI_Comm comm, const MPI_Status *seen, struct unexpected **unexpected)
{
    do
        TRY(unexpected_fetch(comm, seen->MPI_SOURCE, MPI_ANY_TAG, unexpected));
    while (*unexpected && (*unexpected)->status.MPI_TAG != seen->MPI_TAG);
    return MPI_SUCCESS;
}

static int receive_if_header(struct unexpected *unexpected)
{
    ferry_loan loan;
    if (unexpected->contents)
        return MPI_SUCCESS;
    unexpected->bytes = status_bytes(&unexpected->status);
    if (!rendezvous_is_possible(unexpected->bytes))
        return MPI_SUCCESS;
    if (!(unexpected->contents = malloc(unexpected->bytes)))
        return layer_out_of_memory();
    rendezvous_begin_probe();
    int error = REAL(Mrecv)(unexpected->contents, (int)unexpected->bytes, MPI_BYTE,
                            &unexpected->message, MPI_STATUS_IGNORE);
    rendezvous_end_probe(error ? NULL : unexpected->contents);
    TRY(error);
    if (rendezvous_read(unexpected->contents, &loan))
        status_set_bytes(&unexpected->status, loan.bytes);
    return MPI_SUCCESS;
}

static int probe_once(const struct call *call, int *is_there)
{
    MPI_Comm comm = call_comm(call);
    int source = call_int(call, ARG_SOURCE);
    int tag = call_int(call, ARG_RECV_TAG);
    MPI_Status seen = status_empty(source);
    struct unexpected *unexpected = unexpected_find(comm, source, tag);
    if (!unexpected && call_has(call, ARG_MESSAGE)) {
        TRY(unexpected_fetch(comm, source, tag, &unexpected));
    } else if (!unexpected) {
        TRY(ERROR_OF(REAL(Iprobe)(source, tag, comm, is_there, &seen)));
        if (*is_there && !rendezvous_is_possible(status_bytes(&seen))) {
            status_copy(call_pointer(call, ARG_STATUS), &seen);
            return MPI_SUCCESS;
        }
        if (*is_there)
            TRY(fetch_up_to(comm, &seen, &unexpected));
    }
    *is_there = unexpected != NULL;
    if (!unexpected) {
        operations_progress();
        return MPI_SUCCESS;
    }
    TRY(receive_if_header(unexpected));
    status_copy(call_pointer(call, ARG_STATUS), &unexpected->status);
    if (!call_has(call, ARG_MESSAGE))
        return MPI_SUCCESS;
    return unexpected_match(unexpected, call_pointer(call, ARG_MESSAGE));
}

int handle_probe(struct call *call)
{
    if (!machine.has_used_gpu || call_int(call, ARG_SOURCE) == MPI_PROC_NULL ||
        call_has_null(call, ARG_FLAG) || call_has_null(call, ARG_MESSAGE))
        return machine_pass_receive(call);
    if (call_has(call, ARG_MESSAGE))
        *(MPI_Message *)call_pointer(call, ARG_MESSAGE) = MPI_MESSAGE_NULL;
    if (call_has(call, ARG_FLAG))
        return probe_once(call, call_pointer(call, ARG_FLAG));
    for (int is_there = 0; !is_there;)
        TRY(probe_once(call, &is_there));
    return MPI_SUCCESS;
}
