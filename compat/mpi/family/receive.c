/* A receive into GPU memory lands in host memory first. Any receive may turn out to be a token. */
#include <string.h>

#include "checking.h"
#include "machine.h"
#include "messages.h"
#include "stash.h"
#include "statuses.h"
#include "token.h"

struct receive {
    struct operation operation;
    struct data data;
    int source, tag;
    MPI_Message *message; /* of a matched receive, during its call */
    struct letter *letter;
    ferry_scratch *scratch;
};

static void give_back(struct receive *receive)
{
    letter_destroy(receive->letter);
    ferry_scratch_give(receive->scratch);
    receive->letter = NULL;
    receive->scratch = NULL;
}

static int post(struct receive *receive)
{
    struct operation *operation = &receive->operation;
    const struct data *data = &receive->data;
    /* A matched message is no token, and only the MPI knows whose handler a truncation calls. */
    size_t room = data->bytes < SHORTEST_TOKEN && !receive->message ? SHORTEST_TOKEN : data->bytes;
    if (data->on_gpu) {
        checking_use("an MPI receive", data, true, receive);
        TRY(machine_prepare(data->on_gpu));
        TRY(layer_check(
            ferry_scratch_take(data->on_gpu, FERRY_SCRATCH_HOST, room, &receive->scratch)));
    }
    struct letter *letter = receive->letter =
        receive->message ? stash_take_matched(receive->message)
                         : stash_take(operation->comm, receive->source, receive->tag);
    if (letter && letter->contents) {
        operation->comm = letter->comm;
        operation->status = letter->status;
        return MPI_SUCCESS;
    }
    MPI_Message *message = letter ? &letter->message : receive->message;
    enum call_index index = message ? CALL_MPI_Imrecv : CALL_MPI_Irecv;
    word words[CALL_WORDS] = {
        [3] = receive->source, receive->tag, (word)operation->comm, (word)&operation->inner};
    if (message) {
        words[3] = (word)message;
        words[4] = (word)&operation->inner;
    }
    return data->on_gpu ? message_post_bytes(index, words, receive->scratch->data, room)
                        : message_post_data(index, words, data);
}

static int start(struct operation *operation)
{
    int error = post((struct receive *)operation);
    if (error)
        give_back((struct receive *)operation);
    return error;
}

static int take_loan(const struct data *data, const ferry_loan *loan, size_t bytes)
{
    ferry_view view;
    TRY(data_view(data, &view));
    machine.staged_bytes += data->on_gpu ? 0 : bytes;
    return layer_check(ferry_loan_take(machine.lender, loan, view, bytes));
}

/* `landed` has the `bytes` that came, or is NULL if they went straight to the program's buffer. */
static int deliver(struct receive *receive, char *landed, size_t bytes)
{
    const struct data *data = &receive->data;
    MPI_Status *status = &receive->operation.status;
    struct token head;
    ferry_loan loan = {0};
    bool is_token = token_is_possible(bytes);
    if (is_token && !landed)
        TRY(data_pack(data, &head, sizeof head));
    is_token = is_token && token_read(landed ? landed : (char *)&head, &loan);
    if (!is_token && !landed)
        return MPI_SUCCESS;

    size_t sent = is_token ? loan.bytes : bytes;
    size_t kept = sent < data->bytes ? sent : data->bytes;
    if (is_token)
        explicit_bzero(landed ? landed : (char *)&head, sizeof head);
    else if (data->on_gpu)
        machine.staged_bytes += kept;
    status_set_bytes(status, kept);
    TRY(is_token ? take_loan(data, &loan, kept) : data_unpack(data, landed, kept));
    return kept < sent ? message_refuse_truncated(status, sent, kept) : MPI_SUCCESS;
}

static bool conclude(struct operation *operation)
{
    struct receive *receive = (struct receive *)operation;
    const struct letter *letter = receive->letter;
    if (letter && letter->contents)
        operation->error = deliver(receive, letter->contents, letter->bytes);
    else if ((receive->scratch || ferry_lender_has_incoming(machine.lender)) && !operation->error &&
             !status_is_cancelled(&operation->status))
        operation->error = deliver(receive, receive->scratch ? receive->scratch->data : NULL,
                                   status_bytes(&operation->status));
    give_back(receive);
    return true;
}

static void release(struct operation *operation)
{
    data_release(&((struct receive *)operation)->data);
}

static const struct operation_kind receive_kind = {.bytes = sizeof(struct receive),
                                                   .start = start,
                                                   .conclude = conclude,
                                                   .release = release,
                                                   .takes_loans = true};

struct operation *receive_create(const struct call *call, const struct data *data)
{
    struct receive *receive = operation_create(&receive_kind, call);
    if (!receive)
        return NULL;
    receive->data = *data;
    if (call_has(call, 'm')) {
        receive->message = call_pointer(call, 'm');
    } else {
        receive->source = call_int(call, 'K');
        receive->tag = call_int(call, 'G');
    }
    data_hold(data);
    return &receive->operation;
}

/* Only a blocking receive can count on there being no tokens until it ends. With threads, and
 * between the starts of a persistent receive, a probe may fill the stash. */
bool receive_needs_layer(const struct call *call, const struct data *data)
{
    if (call_int(call, 'K') == MPI_PROC_NULL)
        return false;
    if (data->on_gpu || !machine.lender)
        return data->on_gpu;
    bool is_long = data->bytes >= SHORTEST_TOKEN;
    return call_is(call, PERSISTENT) ||
           (machine.has_met_gpu ? is_long || layer.is_threaded || !stash_is_empty()
                                : is_long && call_has(call, 'q'));
}

int handle_receive(struct call *call)
{
    struct data data;
    if (!data_from_call(&data, call, 'r') || !receive_needs_layer(call, &data))
        return machine_pass_unwatched(call);
    TRY(message_check_persistent(call));
    return operation_submit(receive_create(call, &data), call);
}

/* The probe has opened the message if it was a token. */
int handle_receive_matched(struct call *call)
{
    const MPI_Message *message = call_pointer(call, 'm');
    struct data data;
    if (!message || *message == MPI_MESSAGE_NO_PROC || !data_from_call(&data, call, 'r') ||
        !(data.on_gpu || stash_has_matched(*message)))
        return layer_pass(call);
    return operation_submit(receive_create(call, &data), call);
}
