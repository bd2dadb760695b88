#include "p2p/receive.h"

#include <string.h>

#include "core/checking.h"
#include "core/gpu.h"
#include "core/machine.h"
#include "core/status.h"
#include "p2p/message.h"
#include "p2p/rendezvous.h"
#include "p2p/unexpected.h"

struct receive {
    struct operation operation;
    struct data data;
    int source, tag;
    MPI_Message *message; /* of a matched receive, during its call */
    struct unexpected *unexpected;
    ferry_scratch *scratch;
    bool is_awaited, has_read; /* its message */
    TAILQ_ENTRY(receive) link;
};

/* Those into GPU memory whose message has not been read, the oldest first. */
static TAILQ_HEAD(, receive) awaited = TAILQ_HEAD_INITIALIZER(awaited);

/* The loans that go to the GPU together. */
struct batch {
    size_t count;
    ferry_taking takings[FERRY_MOST_TAKINGS];
    struct receive *receives[FERRY_MOST_TAKINGS];
};

static void free_buffers(struct receive *receive)
{
    unexpected_destroy(receive->unexpected);
    ferry_scratch_give(receive->scratch);
    receive->unexpected = NULL;
    receive->scratch = NULL;
}

static int post(struct receive *receive)
{
    struct operation *operation = &receive->operation;
    const struct data *data = &receive->data;
    /* A matched message is no header, and only the MPI knows whose handler a truncation calls. */
    size_t room = data->bytes;
    if (!receive->message)
        room = MAX(room, SHORTEST_HEADER);
    if (data->on_gpu) {
        checking_use("an MPI receive", data, true, receive);
        TRY(gpu_prepare(data->on_gpu));
        TRY(layer_check(
            ferry_scratch_take(data->on_gpu, FERRY_SCRATCH_HOST, room, &receive->scratch)));
    }
    if (receive->message)
        receive->unexpected = unexpected_take_matched(receive->message);
    else
        receive->unexpected = unexpected_take(operation->comm, receive->source, receive->tag);
    struct unexpected *unexpected = receive->unexpected;
    if (unexpected && unexpected->contents) {
        operation->comm = unexpected->comm;
        operation->status = unexpected->status;
        rendezvous_note_receive(unexpected->contents);
        return MPI_SUCCESS;
    }
    MPI_Message *message = unexpected ? &unexpected->message : receive->message;
    enum call_index index = CALL_MPI_Irecv;
    word words[CALL_WORDS] = {
        [3] = receive->source, receive->tag, (word)operation->comm, (word)&operation->inner};
    if (message) {
        index = CALL_MPI_Imrecv;
        words[3] = (word)message;
        words[4] = (word)&operation->inner;
    }
    if (data->on_gpu)
        return message_post_bytes(index, words, receive->scratch->data, room);
    return message_post_data(index, words, data);
}

static int start(struct operation *operation)
{
    struct receive *receive = (struct receive *)operation;
    int error = post(receive);
    receive->has_read = false;
    receive->is_awaited = !error && receive->data.on_gpu;
    if (receive->is_awaited)
        TAILQ_INSERT_TAIL(&awaited, receive, link);
    if (error)
        free_buffers(receive);
    return error;
}

/* Gives the bytes of a message that fit the receive, and puts that in its status. */
static size_t fit(struct receive *receive, size_t sent)
{
    size_t kept = MIN(sent, receive->data.bytes);
    status_set_bytes(&receive->operation.status, kept);
    return kept;
}

static int add_loan(struct batch *batch, struct receive *receive, void *header,
                    const ferry_loan *loan)
{
    ferry_taking taking = {.loan = *loan, .bytes = fit(receive, loan->bytes)};
    explicit_bzero(header, sizeof(struct rendezvous_header));
    TRY(data_view(&receive->data, &taking.to));
    if (!receive->data.on_gpu)
        machine.staged_bytes += taking.bytes;
    batch->takings[batch->count] = taking;
    batch->receives[batch->count++] = receive;
    return MPI_SUCCESS;
}

static void take_loans(struct batch *batch)
{
    ferry_loans_take(machine.lender, batch->takings, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        const ferry_taking *taking = &batch->takings[i];
        struct operation *operation = &batch->receives[i]->operation;
        operation->error = layer_check(taking->status);
        if (!operation->error)
            operation->error =
                message_check_fits(&operation->status, taking->loan.bytes, taking->bytes);
    }
}

/* For a message that has arrived in the layer's memory. */
static int deliver(struct batch *batch, struct receive *receive, void *message, size_t bytes)
{
    ferry_loan loan;
    if (rendezvous_is_possible(bytes) && rendezvous_read(message, &loan))
        return add_loan(batch, receive, message, &loan);
    size_t kept = fit(receive, bytes);
    if (receive->data.on_gpu)
        machine.staged_bytes += kept;
    TRY(data_unpack(&receive->data, message, kept));
    return message_check_fits(&receive->operation.status, bytes, kept);
}

/* For one that has arrived in the program's buffer. */
static int replace_if_header(struct batch *batch, struct receive *receive)
{
    struct rendezvous_header header;
    ferry_loan loan;
    if (!rendezvous_is_possible(status_bytes(&receive->operation.status)))
        return MPI_SUCCESS;
    TRY(data_pack(&receive->data, &header, sizeof header));
    if (!rendezvous_read(&header, &loan))
        return MPI_SUCCESS;
    return add_loan(batch, receive, &header, &loan);
}

static bool has_arrived(const struct operation *operation)
{
    return !operation->error && !status_is_cancelled(&operation->status);
}

static void read_message(struct batch *batch, struct receive *receive)
{
    struct operation *operation = &receive->operation;
    const struct unexpected *unexpected = receive->unexpected;
    if (receive->is_awaited)
        TAILQ_REMOVE(&awaited, receive, link);
    receive->is_awaited = false;
    receive->has_read = true;
    if (unexpected && unexpected->contents)
        operation->error = deliver(batch, receive, unexpected->contents, unexpected->bytes);
    else if (receive->scratch && has_arrived(operation))
        operation->error =
            deliver(batch, receive, receive->scratch->data, status_bytes(&operation->status));
    else if (ferry_lender_has_incoming(machine.lender) && has_arrived(operation))
        operation->error = replace_if_header(batch, receive);
    free_buffers(receive);
}

/* A wait for the GPU takes far longer than a short copy, so other loans that have come share it. */
static void read_oldest(struct batch *batch)
{
    struct receive *next = TAILQ_FIRST(&awaited);
    for (int tried = 1; next && tried < FERRY_MOST_TAKINGS; tried++) {
        struct receive *receive = next;
        next = TAILQ_NEXT(receive, link);
        if (operation_test_inner(&receive->operation))
            read_message(batch, receive);
    }
}

static bool finish(struct operation *operation)
{
    struct receive *receive = (struct receive *)operation;
    struct batch batch;
    batch.count = 0;
    if (!receive->has_read)
        read_message(&batch, receive);
    if (batch.count) {
        read_oldest(&batch);
        take_loans(&batch);
    }
    return true;
}

static void release(struct operation *operation)
{
    datatype_release(((struct receive *)operation)->data.type);
}

static const struct operation_kind receive_kind = {.bytes = sizeof(struct receive),
                                                   .start = start,
                                                   .finish = finish,
                                                   .release = release,
                                                   .takes_loans = true};

struct operation *receive_create(const struct call *call, const struct data *data)
{
    struct receive *receive = operation_create(&receive_kind, call);
    if (!receive)
        return NULL;
    receive->data = *data;
    if (call_has(call, ARG_MESSAGE)) {
        receive->message = call_pointer(call, ARG_MESSAGE);
    } else {
        receive->source = call_int(call, ARG_SOURCE);
        receive->tag = call_int(call, ARG_RECV_TAG);
    }
    datatype_hold(data->type);
    return &receive->operation;
}

/* Only a blocking receive can count on there being no headers until it ends. With threads, and
 * between the starts of a persistent receive, a probe may fill the unexpected queue. */
bool receive_needs_layer(const struct call *call, const struct data *data)
{
    if (call_int(call, ARG_SOURCE) == MPI_PROC_NULL)
        return false;
    if (data->on_gpu || !machine.lender)
        return data->on_gpu;
    if (call_is(call, PERSISTENT))
        return true;
    bool is_long = data->bytes >= SHORTEST_HEADER;
    if (!machine.has_used_gpu)
        return is_long && call_has(call, ARG_REQUEST);
    return is_long || layer.is_threaded || !unexpected_is_empty();
}

int handle_receive(struct call *call)
{
    struct data data;
    if (!data_from_call(&data, call, ARG_RECV_BUFFER) || !receive_needs_layer(call, &data))
        return machine_pass_receive(call);
    TRY(message_check_persistent(call));
    return operation_submit(receive_create(call, &data), call);
}

/* The probe has already received the message if it was a header. */
int handle_receive_matched(struct call *call)
{
    const MPI_Message *message = call_pointer(call, ARG_MESSAGE);
    struct data data;
    if (!message || *message == MPI_MESSAGE_NO_PROC ||
        !data_from_call(&data, call, ARG_RECV_BUFFER) ||
        !(data.on_gpu || unexpected_has_matched(*message)))
        return layer_pass(call);
    return operation_submit(receive_create(call, &data), call);
}
