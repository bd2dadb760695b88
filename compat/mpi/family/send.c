/* A send from GPU memory lends it and sends a token, or else sends a copy in host memory. */
#include <string.h>

#include "checking.h"
#include "machine.h"
#include "messages.h"
#include "statuses.h"
#include "token.h"

/* Seconds. A receiver that has not taken a matched loan by then is taken to be in another call. */
#define LOAN_PATIENCE 1e-3
#define DETACH_RETRY 0.1

struct send {
    struct operation operation;
    struct data data;
    int peer, tag;
    enum send_mode mode;
    bool copies, is_lent;
    ferry_scratch *scratch; /* the token, or the copy */
    ferry_loan loan;
    double deadline;
};

/* A probe receives the token, which would complete a synchronous send too soon. A buffered send
 * must use the program's buffer. */
static bool lend(struct send *send)
{
    const struct data *data = &send->data;
    ferry_view view;
    if (!data->on_gpu || !machine.lender || data->bytes < (size_t)machine.direct_bytes ||
        send->mode == SEND_SYNCHRONOUS || send->mode == SEND_BUFFERED)
        return false;
    const struct communicator *communicator = communicator_find(send->operation.comm);
    int peer = communicator ? communicator_locate(communicator, send->peer) : -1;
    return peer >= 0 && data_view(data, &view) == MPI_SUCCESS && token_bytes_for(data) &&
           ferry_lend(machine.lender, view, data->bytes, peer, &send->loan) == FERRY_OK;
}

static void withdraw(struct send *send)
{
    if (send->is_lent)
        ferry_loan_take(machine.lender, &send->loan, (ferry_view){0}, 0);
}

static void give_back(struct send *send)
{
    if (send->is_lent && send->scratch)
        explicit_bzero(send->scratch->data, sizeof(struct token));
    ferry_scratch_give(send->scratch);
    send->scratch = NULL;
    send->is_lent = false;
}

/* It goes synchronously, so that its completion shows that a receive has matched it. */
static int post_token(struct send *send, word *words)
{
    size_t bytes = token_bytes_for(&send->data);
    struct token token = {{machine.secret[0], machine.secret[1]}, send->loan};
    if (send->copies)
        TRY(layer_check(ferry_loan_detach(machine.lender, &send->loan)));
    TRY(layer_check(ferry_scratch_take(NULL, FERRY_SCRATCH_HOST, bytes, &send->scratch)));
    memset(send->scratch->data, 0, bytes);
    memcpy(send->scratch->data, &token, sizeof token);
    send->deadline = 0;
    machine.direct_messages++;
    return message_post_bytes(CALL_MPI_Issend, words, send->scratch->data, bytes);
}

static int post_copy(struct send *send, word *words)
{
    const struct data *data = &send->data;
    TRY(layer_check(
        ferry_scratch_take(data->on_gpu, FERRY_SCRATCH_HOST, data->bytes, &send->scratch)));
    TRY(data_pack(data, send->scratch->data, data->bytes));
    machine.staged_bytes += data->on_gpu ? data->bytes : 0;
    enum call_index index = send->mode == SEND_SYNCHRONOUS ? CALL_MPI_Issend
                            : send->mode == SEND_BUFFERED  ? CALL_MPI_Ibsend
                                                           : CALL_MPI_Isend;
    return message_post_bytes(index, words, send->scratch->data, data->bytes);
}

static int start(struct operation *operation)
{
    struct send *send = (struct send *)operation;
    word words[CALL_WORDS] = {
        [3] = send->peer, send->tag, (word)operation->comm, (word)&operation->inner};
    if (!send->data.on_gpu && !send->copies)
        return message_post_data(CALL_MPI_Isend, words, &send->data);
    if (send->data.on_gpu)
        TRY(machine_prepare(send->data.on_gpu));
    if (!send->copies)
        checking_use("an MPI send", &send->data, false, operation);
    send->is_lent = lend(send);
    int error = (send->is_lent ? post_token : post_copy)(send, words);
    if (error) {
        withdraw(send);
        give_back(send);
    }
    return error;
}

static bool loan_has_ended(struct send *send)
{
    if (ferry_loan_is_over(machine.lender, &send->loan))
        return true;
    double now = PMPI_Wtime();
    if (send->deadline == 0)
        send->deadline = now + LOAN_PATIENCE;
    else if (now > send->deadline && ferry_loan_detach(machine.lender, &send->loan) != FERRY_OK)
        send->deadline = now + DETACH_RETRY;
    machine_poke();
    return false;
}

static bool conclude(struct operation *operation)
{
    struct send *send = (struct send *)operation;
    if (send->is_lent && (operation->error || status_is_cancelled(&operation->status)))
        withdraw(send);
    else if (send->is_lent && !loan_has_ended(send))
        return false;
    give_back(send);
    return true;
}

static void release(struct operation *operation)
{
    data_release(&((struct send *)operation)->data);
}

static const struct operation_kind send_kind = {
    .bytes = sizeof(struct send), .start = start, .conclude = conclude, .release = release};

struct operation *send_create(const struct call *call, const struct data *data, bool copies)
{
    struct send *send = operation_create(&send_kind, call);
    if (!send)
        return NULL;
    send->data = *data;
    send->peer = call_int(call, 'k');
    send->tag = call_int(call, 'g');
    send->mode = (enum send_mode)call_variant(call);
    send->copies = copies;
    data_hold(data);
    return &send->operation;
}

int handle_send(struct call *call)
{
    struct data data;
    if (call_int(call, 'k') == MPI_PROC_NULL || !data_from_call(&data, call, 's') || !data.on_gpu)
        return layer_pass(call);
    TRY(message_check_persistent(call));
    return operation_submit(send_create(call, &data, false), call);
}
