/* The calls in which the MPI itself must reach the program's memory. */
#include <stdlib.h>

#include "data.h"
#include "operations.h"

/* The program may not look into a buffer that it has attached, so host memory can stand in. */
struct attachment {
    void *given;
    struct attachment *next;
    max_align_t memory[];
};

static struct attachment *attachments;

int handle_attach(struct call *call)
{
    void *given = call_pointer(call, 'r');
    if (call_count(call, 'N') <= 0 || ferry_host_can_reach(given))
        return layer_pass(call);
    struct attachment *attachment = malloc(sizeof *attachment + call_count(call, 'N'));
    if (!attachment)
        return layer_out_of_memory();
    *call_word(call, 'r') = (word)attachment->memory;
    int error = layer_pass(call);
    if (error) {
        free(attachment);
        return error;
    }
    attachment->given = given;
    attachment->next = attachments;
    attachments = attachment;
    return MPI_SUCCESS;
}

int handle_detach(struct call *call)
{
    void **buffer = call_pointer(call, 'r');
    TRY(layer_pass(call));
    struct attachment **link = &attachments;
    while (*link && (void *)(*link)->memory != *buffer)
        link = &(*link)->next;
    struct attachment *attachment = *link;
    if (attachment) {
        *buffer = attachment->given;
        *link = attachment->next;
        free(attachment);
    }
    return MPI_SUCCESS;
}

static bool is_out_of_reach(const struct call *call, int role)
{
    if (!call_has(call, role) || (call_has(call, 'z') && !*call_word(call, 'z')) ||
        (role == 's' && call_has(call, 'o') && call_op(call) == MPI_NO_OP))
        return false;
    if (!call_has(call, 'n'))
        return !ferry_host_can_reach(call_pointer(call, role));
    struct data data;
    return data_from_call(&data, call, role) && data.on_gpu && !ferry_host_can_reach(data.on_gpu);
}

int handle_host_only(struct call *call)
{
    if (!is_out_of_reach(call, 's') && !is_out_of_reach(call, 'r') && !is_out_of_reach(call, 'x'))
        return layer_pass(call);
    int error = layer_refuse(MPI_ERR_BUFFER,
                             "%s cannot take device memory. Copy the data to host memory, or use "
                             "managed memory",
                             call_has(call, 'e') ? "file I/O" : "one-sided communication");
    if (call_has(call, 'e'))
        PMPI_File_call_errhandler((MPI_File)*call_word(call, 'e'), -error);
    else if (call_has(call, 'a'))
        PMPI_Win_call_errhandler((MPI_Win)*call_word(call, 'a'), -error);
    else
        return error;
    return -error;
}

/* MPICH advances a non-blocking collective file call only in calls on its request. An operation
 * lets the layer do that while it waits for requests of its own. */
struct file_call {
    struct operation operation;
    const struct call *call; /* it starts during that */
};

static int start_file_call(struct operation *operation)
{
    return operation_pass(operation, ((struct file_call *)operation)->call);
}

static const struct operation_kind file_kind = {
    .bytes = sizeof(struct file_call), .start = start_file_call, .needs_tests = true};

int handle_file_collective(struct call *call)
{
    if (is_out_of_reach(call, 's') || !call_pointer(call, 'q'))
        return handle_host_only(call);
    struct file_call *file_call = operation_create(&file_kind, call);
    if (!file_call)
        return layer_out_of_memory();
    file_call->call = call;
    return operation_submit(&file_call->operation, call);
}
