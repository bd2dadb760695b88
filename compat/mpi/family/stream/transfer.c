#include "stream/transfer.h"

#include "core/operation.h"
#include "core/status.h"
#include "p2p/message.h"

/* A rank that blocks in Ferry or in CUDA does not advance the MPI. More envelopes than this,
 * or the replies to them, could be left waiting for room in the MPI's queue. */
enum {
    MOST_UNMATCHED = 32
};

#define PATIENCE_SECONDS 1.0 /* after which a wait is overdue */

struct envelope {
    uint64_t bytes, number; /* among the messages with data between its two ranks */
    uint64_t is_awaited; /* already, so it goes on its stream without more of the MPI's progress */
};

struct transfer {
    struct operation operation;
    struct transfer_queue *queue; /* lasts at least until the transfer is done */
    struct data data;
    struct envelope envelope;
    int peer, tag;
    bool sends, is_pending, is_awaited;
    bool is_held_back; /* a send whose envelope the MPI has not been given yet */
    uint64_t turn;     /* among all sends to its peer */
    ferry_view view;
    ferry_scratch *scratch; /* for data that Ferry cannot take as it lies */
    const char *function;
    const void *caller;
    TAILQ_ENTRY(transfer) link;
};

/* For calls on `envelopes`. The handler to run is the one that the program's communicator has now.
 */
static int check_mpi(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (!error)
        return MPI_SUCCESS;
    PMPI_Error_class(error, &error);
    PMPI_Error_string(error, text, &(int){0});
    return layer_refuse(error, "%s", text);
}

static int post_in_turn(struct transfer_queue *queue, struct transfer *send)
{
    struct send_counts *counts = &queue->sends[send->peer];
    send->is_held_back = send->turn != counts->posted ||
                         (send->envelope.bytes && counts->unmatched == MOST_UNMATCHED);
    if (send->is_held_back)
        return MPI_SUCCESS;
    counts->posted++;
    TRY(check_mpi(REAL(Issend)(&send->envelope, sizeof send->envelope, MPI_BYTE, send->peer,
                               send->tag, queue->envelopes, &send->operation.inner)));
    counts->unmatched += send->envelope.bytes != 0;
    send->operation.is_inner_active = true;
    return MPI_SUCCESS;
}

static int start_send(struct transfer_queue *queue, struct transfer *send)
{
    int size = ferry_comm_size(queue->comm);
    if (send->peer < 0 || send->peer >= size)
        return layer_refuse(MPI_ERR_RANK, "the destination is %d, but the ranks are 0 to %d",
                            send->peer, size - 1);
    struct send_counts *counts = &queue->sends[send->peer];
    send->envelope = (struct envelope){send->data.bytes, counts->announced, send->is_awaited};
    send->turn = counts->begun++;
    TRY(post_in_turn(queue, send));
    counts->announced += send->envelope.bytes != 0;
    return MPI_SUCCESS;
}

static int start(struct operation *operation)
{
    struct transfer *transfer = (struct transfer *)operation;
    struct transfer_queue *queue = transfer->queue;
    struct envelope *envelope = &transfer->envelope;
    TRY(layer_check(ferry_comm_status(queue->comm)));
    TRY(data_view(&transfer->data, &transfer->view));
    if (transfer->sends)
        TRY(start_send(queue, transfer));
    else
        TRY(check_mpi(REAL(Irecv)(envelope, sizeof *envelope, MPI_BYTE, transfer->peer,
                                  transfer->tag, queue->envelopes, &operation->inner)));
    TAILQ_INSERT_TAIL(&queue->pending, transfer, link);
    transfer->is_pending = true;
    return MPI_SUCCESS;
}

/* This covers the envelope alone. */
static bool finish(struct operation *operation)
{
    struct transfer *transfer = (struct transfer *)operation;
    size_t sent = transfer->envelope.bytes;
    size_t room = transfer->data.bytes;
    if (!transfer->sends) {
        transfer->peer = operation->status.MPI_SOURCE;
        status_set_bytes(&operation->status, MIN(sent, room));
        return true;
    }
    if (transfer->is_held_back) {
        operation->error = post_in_turn(transfer->queue, transfer);
        return operation->error;
    }
    if (sent)
        transfer->queue->sends[transfer->peer].unmatched--;
    return true;
}

static void dequeue(struct transfer *transfer)
{
    if (transfer->is_pending)
        TAILQ_REMOVE(&transfer->queue->pending, transfer, link);
    transfer->is_pending = false;
}

static void release(struct operation *operation)
{
    dequeue((struct transfer *)operation);
    datatype_release(((struct transfer *)operation)->data.type);
}

static const struct operation_kind transfer_kind = {.bytes = sizeof(struct transfer),
                                                    .start = start,
                                                    .finish = finish,
                                                    .release = release,
                                                    .needs_tests = true,
                                                    .is_on_stream = true};

enum readiness {
    NOT_READY,
    PARTLY_READY,
    READY
};

/* A group of only sends could wait for a peer's that waits for it. But where all sends have been
 * matched, the peers know of them, and put the receives in their next groups. Then many receives of
 * awaited sends go ahead of the rest too, since their sender's stream may be too full for more. So
 * does whatever has been matched once the wait is overdue. */
static enum readiness find_readiness(struct transfer_queue *queue, bool is_overdue)
{
    bool has_unmatched_send = false;
    bool has_unmatched_receive = false;
    bool must_wait = false;
    int matched_receives = 0;
    bool all_are_awaited = true;
    for (struct transfer *each = TAILQ_FIRST(&queue->pending); each;
         each = TAILQ_NEXT(each, link)) {
        if (operation_advance(&each->operation)) {
            matched_receives += !each->sends;
            all_are_awaited &= each->sends || each->envelope.is_awaited;
        } else if (each->sends) {
            has_unmatched_send = true;
            must_wait |= each->is_held_back;
        } else {
            has_unmatched_receive = true;
            must_wait |= each->is_awaited;
        }
    }
    if (!must_wait && !(has_unmatched_send && has_unmatched_receive))
        return READY;
    if (is_overdue && matched_receives)
        return PARTLY_READY;
    return !has_unmatched_send && all_are_awaited && matched_receives >= MOST_UNMATCHED
               ? PARTLY_READY
               : NOT_READY;
}

static bool is_next(const struct transfer_queue *queue, const struct transfer *transfer)
{
    return transfer->sends || (transfer->operation.is_done &&
                               (!transfer->envelope.bytes ||
                                transfer->envelope.number == queue->queued[transfer->peer]));
}

TAILQ_HEAD(group, transfer);

/* A part leaves out an unmatched send, and all that follow it to that peer. */
static void form_group(struct transfer_queue *queue, bool is_part, struct group *group)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        bool is_left_out[FERRY_MAX_RANKS] = {false};
        for (struct transfer *each = TAILQ_FIRST(&queue->pending), *next; each; each = next) {
            next = TAILQ_NEXT(each, link);
            if (each->sends && is_part && !each->operation.is_done)
                is_left_out[each->peer] = true;
            if (!is_next(queue, each) || (each->sends && is_left_out[each->peer]))
                continue;
            if (!each->sends && each->envelope.bytes)
                queue->queued[each->peer]++;
            dequeue(each);
            TAILQ_INSERT_TAIL(group, each, link);
            has_grown = true;
        }
    }
}

int transfer_queue_wait(const struct transfer_queue *queue)
{
    layer_unlock();
    ferry_status status = ferry_stream_wait(queue->stream);
    layer_lock();
    if (status == FERRY_OK && queue->comm)
        status = ferry_comm_status(queue->comm);
    return layer_check(status);
}

static int stage_in(const struct transfer_queue *queue, struct transfer *transfer)
{
    const struct data *data = &transfer->data;
    size_t bytes = transfer->envelope.bytes;
    if (!bytes || (data->on_gpu && !transfer->view.layout && bytes <= data->bytes))
        return MPI_SUCCESS;
    TRY(layer_check(ferry_scratch_take(queue->landmark->data, FERRY_SCRATCH_DEVICE, bytes,
                                       &transfer->scratch)));
    transfer->view.base = transfer->scratch->data;
    if (!transfer->sends)
        return MPI_SUCCESS;
    TRY(transfer_queue_wait(queue));
    return data_pack(data, transfer->view.base, bytes);
}

static int stage_out(const struct transfer_queue *queue, struct transfer *transfer)
{
    size_t sent = transfer->envelope.bytes;
    size_t room = transfer->data.bytes;
    TRY(transfer_queue_wait(queue));
    if (transfer->sends)
        return MPI_SUCCESS;
    int error = message_check_fits(&transfer->operation.status, sent, room);
    if (error)
        transfer->operation.error = error;
    return data_unpack(&transfer->data, transfer->view.base, MIN(sent, room));
}

static int queue_group(const struct transfer_queue *queue, struct group *group)
{
    for (struct transfer *each = TAILQ_FIRST(group); each; each = TAILQ_NEXT(each, link))
        TRY(stage_in(queue, each));
    ferry_group_start();
    for (struct transfer *each = TAILQ_FIRST(group); each; each = TAILQ_NEXT(each, link)) {
        size_t bytes = each->envelope.bytes;
        if (!bytes)
            continue;
        ferry_set_call(each->function, each->caller);
        if (each->sends)
            ferry_send(each->view.base, bytes, FERRY_UINT8, each->peer, queue->comm, queue->stream);
        else
            ferry_recv(each->view.base, bytes, FERRY_UINT8, each->peer, queue->comm, queue->stream);
    }
    layer_unlock();
    ferry_status status = ferry_group_end();
    layer_lock();
    TRY(layer_check(status));
    for (struct transfer *each = TAILQ_FIRST(group); each; each = TAILQ_NEXT(each, link))
        if (each->scratch)
            TRY(stage_out(queue, each));
    return MPI_SUCCESS;
}

static void flush(struct transfer_queue *queue)
{
    struct group group = TAILQ_HEAD_INITIALIZER(group);
    int error = MPI_SUCCESS;
    double since = PMPI_Wtime();
    for (enum readiness readiness = NOT_READY; readiness != READY && !error;) {
        readiness = find_readiness(queue, PMPI_Wtime() - since > PATIENCE_SECONDS);
        /* Testing a later receive may have completed an earlier one. */
        operations_progress();
        if (readiness == NOT_READY)
            continue;
        struct group part = TAILQ_HEAD_INITIALIZER(part);
        form_group(queue, readiness == PARTLY_READY, &part);
        error = queue_group(queue, &part);
        since = PMPI_Wtime();
        TAILQ_CONCAT(&group, &part, link);
    }
    for (struct transfer *each = TAILQ_FIRST(&queue->pending), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (!each->is_awaited)
            continue;
        if (!error)
            error =
                layer_refuse(MPI_ERR_OTHER,
                             "rank %d enqueued an earlier message for this rank than the one with "
                             "tag %d. Enqueue its receive before waiting for this one",
                             each->peer, each->operation.status.MPI_TAG);
        dequeue(each);
        TAILQ_INSERT_TAIL(&group, each, link);
    }
    if (error) {
        ferry_comm_abort(queue->comm);
        ferry_stream_wait(queue->stream);
    }
    for (struct transfer *each = TAILQ_FIRST(&group); each; each = TAILQ_NEXT(each, link)) {
        ferry_scratch_give(each->scratch);
        if (error)
            each->operation.error = error;
    }
}

/* The envelope of a send may still be on its way. */
int transfer_await(struct transfer *transfer, MPI_Status *status)
{
    if (transfer->is_pending)
        flush(transfer->queue);
    int error = layer_raise(transfer->operation.comm, transfer->operation.error);
    status_copy(status, &transfer->operation.status);
    operation_abandon(&transfer->operation);
    return error;
}

void transfer_queue_close(struct transfer_queue *queue)
{
    ferry_scratch_give(queue->landmark);
    if (!queue->comm)
        return;
    while (!TAILQ_EMPTY(&queue->pending)) {
        TAILQ_FIRST(&queue->pending)->operation.error = -MPI_ERR_COMM;
        dequeue(TAILQ_FIRST(&queue->pending));
    }
    layer_check(ferry_comm_destroy(queue->comm));
    REAL(Comm_free)(&queue->envelopes);
}

/* The MPI sees only envelopes, and some of them late. A send to nobody has it check the rest. */
static int check_arguments(const struct transfer_queue *queue, const struct call *call,
                           struct data data)
{
    word tag = call_has(call, ARG_SEND_TAG) ? *call_word(call, ARG_SEND_TAG) : 0;
    word words[CALL_WORDS] = {[3] = (word)MPI_PROC_NULL, tag, (word)queue->envelopes};
    data.count = data.count > 0;
    return check_mpi(message_post_data(CALL_MPI_Send, words, &data));
}

int transfer_submit(struct transfer_queue *queue, const struct call *call, const struct data *data)
{
    const struct direction *args = call_direction(call);
    TRY(check_arguments(queue, call, *data));
    struct transfer *transfer = operation_create(&transfer_kind, call);
    if (!transfer)
        return layer_out_of_memory();
    transfer->queue = queue;
    transfer->data = *data;
    transfer->sends = call_has(call, ARG_SEND_BUFFER);
    transfer->peer = call_int(call, args->peer);
    transfer->tag = call_int(call, args->tag);
    transfer->function = call->signature->symbol;
    transfer->caller = call->caller;
    datatype_hold(data->type);
    if (call_has(call, ARG_REQUEST))
        return operation_submit(&transfer->operation, call);
    transfer->is_awaited = true;
    int error = operation_start(&transfer->operation);
    if (!error)
        return transfer_await(transfer, call_status(call));
    operation_destroy(&transfer->operation);
    return error;
}

struct transfer *transfer_find(MPI_Request request)
{
    struct operation *operation = request_find(request);
    if (!operation || operation->kind != &transfer_kind)
        return NULL;
    return (struct transfer *)operation;
}

void transfer_mark_awaited(struct transfer *transfer)
{
    if (transfer)
        transfer->is_awaited = true;
}
