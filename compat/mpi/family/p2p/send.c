#include "p2p/send.h"

#include <string.h>

#include "core/checking.h"
#include "core/gpu.h"
#include "core/machine.h"
#include "core/status.h"
#include "p2p/message.h"
#include "p2p/rendezvous.h"

/* Seconds. A receiver that has not taken a loan by then is taken to be in another call. */
#define LOAN_PATIENCE 1e-3
#define EAGER_PATIENCE 50e-6
#define DETACH_RETRY 0.1

enum {
    SENDS_WORTH_A_TURN = 8
};

struct send {
    struct operation operation;
    struct data data;
    int peer, local_peer, tag;
    enum send_mode mode;
    bool copies, is_lent;
    ferry_scratch *scratch; /* the header, or the copy */
    ferry_loan loan;
    double deadline;
    size_t weight; /* while it is in flight on a time-sliced GPU */
};

/* On a time-sliced GPU a loan costs a turn, but those that are in flight together share it. So
 * short sends count as long if there are many, or were the last time. */
static struct {
    size_t in_flight, sends, highest, latest;
} burst;

static void weigh(struct send *send)
{
    send->weight = MAX(send->data.bytes, (size_t)machine.direct_bytes / SENDS_WORTH_A_TURN);
    burst.in_flight += send->weight;
    burst.highest = MAX(burst.highest, burst.in_flight);
    burst.sends++;
}

static void unweigh(struct send *send)
{
    if (send->weight && !(burst.in_flight -= send->weight)) {
        burst.latest = burst.sends > 1 ? burst.highest : 0;
        burst.highest = burst.sends = 0;
    }
    send->weight = 0;
}

static bool is_worth_a_loan(struct send *send)
{
    if (!ferry_lender_takes_turns(machine.lender))
        return true;
    weigh(send);
    return MAX(burst.in_flight, burst.latest) >= (size_t)machine.direct_bytes;
}

/* A buffered send must use the program's buffer. */
static bool lend(struct send *send)
{
    const struct data *data = &send->data;
    ferry_view view;
    if (!data->on_gpu || !machine.lender || data->bytes < SHORTEST_HEADER ||
        send->mode == SEND_BUFFERED)
        return false;
    const struct communicator *communicator = communicator_find(send->operation.comm);
    if (!communicator)
        return false;
    send->local_peer = communicator_local_rank(communicator, send->peer);
    if (send->local_peer < 0 || data_view(data, &view) != MPI_SUCCESS)
        return false;
    size_t header_bytes = rendezvous_header_bytes(data->type);
    return header_bytes && header_bytes <= data->bytes && is_worth_a_loan(send) &&
           ferry_lend(machine.lender, view, data->bytes, send->local_peer, &send->loan) == FERRY_OK;
}

static bool is_eager(const struct send *send)
{
    return send->data.bytes < EAGER_LIMIT && send->mode != SEND_SYNCHRONOUS;
}

static void withdraw(struct send *send)
{
    if (send->is_lent)
        ferry_loan_take(machine.lender, &send->loan, (ferry_view){0}, 0);
}

static void free_scratch(struct send *send)
{
    if (send->is_lent && send->scratch)
        explicit_bzero(send->scratch->data, sizeof(struct rendezvous_header));
    ferry_scratch_give(send->scratch);
    send->scratch = NULL;
    send->is_lent = false;
    unweigh(send);
}

/* Unless the send is eager, the header's completion shows that a receive has matched it. */
static int post_header(struct send *send, word *words)
{
    size_t bytes = rendezvous_header_bytes(send->data.type);
    struct rendezvous_header header = {{machine.secret[0], machine.secret[1]}, send->loan};
    if (send->copies)
        TRY(layer_check(ferry_loan_detach(machine.lender, &send->loan)));
    TRY(layer_check(ferry_scratch_take(NULL, FERRY_SCRATCH_HOST, bytes, &send->scratch)));
    memset(send->scratch->data, 0, bytes);
    memcpy(send->scratch->data, &header, sizeof header);
    send->deadline = 0;
    machine.direct_messages++;
    return message_post_bytes(is_eager(send) ? CALL_MPI_Isend : CALL_MPI_Issend, words,
                              send->scratch->data, bytes);
}

static int post_copy(struct send *send, word *words)
{
    const struct data *data = &send->data;
    TRY(layer_check(
        ferry_scratch_take(data->on_gpu, FERRY_SCRATCH_HOST, data->bytes, &send->scratch)));
    TRY(data_pack(data, send->scratch->data, data->bytes));
    if (data->on_gpu)
        machine.staged_bytes += data->bytes;
    enum call_index index = CALL_MPI_Isend;
    if (send->mode == SEND_SYNCHRONOUS)
        index = CALL_MPI_Issend;
    else if (send->mode == SEND_BUFFERED)
        index = CALL_MPI_Ibsend;
    return message_post_bytes(index, words, send->scratch->data, data->bytes);
}

static int post(struct send *send, word *words)
{
    send->is_lent = lend(send);
    if (send->is_lent)
        return post_header(send, words);
    return post_copy(send, words);
}

static int start(struct operation *operation)
{
    struct send *send = (struct send *)operation;
    word words[CALL_WORDS] = {
        [3] = send->peer, send->tag, (word)operation->comm, (word)&operation->inner};
    if (!send->data.on_gpu && !send->copies)
        return message_post_data(CALL_MPI_Isend, words, &send->data);
    if (send->data.on_gpu)
        TRY(gpu_prepare(send->data.on_gpu));
    if (!send->copies)
        checking_use("an MPI send", &send->data, false, operation);
    int error = post(send, words);
    if (error) {
        withdraw(send);
        free_scratch(send);
    }
    return error;
}

static bool loan_has_ended(struct send *send)
{
    if (ferry_loan_is_over(machine.lender, &send->loan))
        return true;
    double now = PMPI_Wtime();
    if (send->deadline == 0)
        send->deadline = now + (is_eager(send) && !send->weight ? EAGER_PATIENCE : LOAN_PATIENCE);
    else if (now > send->deadline && ferry_loan_detach(machine.lender, &send->loan) != FERRY_OK)
        send->deadline = now + DETACH_RETRY;
    return false;
}

static bool lending_has_ended(struct send *send)
{
    bool awaits_receive =
        send->mode == SEND_SYNCHRONOUS && rendezvous_is_only_probed(&send->loan, send->local_peer);
    if (!awaits_receive && loan_has_ended(send))
        return true;
    machine_progress_mpi();
    return false;
}

static bool finish(struct operation *operation)
{
    struct send *send = (struct send *)operation;
    if (send->is_lent && (operation->error || status_is_cancelled(&operation->status)))
        withdraw(send);
    else if (send->is_lent && !lending_has_ended(send))
        return false;
    free_scratch(send);
    return true;
}

static void release(struct operation *operation)
{
    datatype_release(((struct send *)operation)->data.type);
}

static const struct operation_kind send_kind = {
    .bytes = sizeof(struct send), .start = start, .finish = finish, .release = release};

struct operation *send_create(const struct call *call, const struct data *data, bool copies)
{
    struct send *send = operation_create(&send_kind, call);
    if (!send)
        return NULL;
    send->data = *data;
    send->peer = call_int(call, ARG_DEST);
    send->tag = call_int(call, ARG_SEND_TAG);
    send->mode = (enum send_mode)call_variant(call);
    send->copies = copies;
    datatype_hold(data->type);
    return &send->operation;
}

int handle_send(struct call *call)
{
    struct data data;
    if (call_int(call, ARG_DEST) == MPI_PROC_NULL ||
        !data_from_call(&data, call, ARG_SEND_BUFFER) || !data.on_gpu)
        return layer_pass(call);
    TRY(message_check_persistent(call));
    return operation_submit(send_create(call, &data, false), call);
}
