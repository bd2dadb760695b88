#include "p2p/pacing.h"

#define LONGEST_TURN (3 * MILLISECOND)

static bool needs_peer(const struct message *message)
{
    const struct transfer *transfer = &message->transfer;
    if (message->way != WAY_STEPS || message_is_in_context(message))
        return false;
    const struct channel_end *mine = (const struct channel_end *)transfer->mine;
    const struct channel_end *theirs = (const struct channel_end *)transfer->theirs;
    const uint64_t *slot = (const uint64_t *)transfer_eager_flag(transfer, transfer->theirs);
    switch (transfer->role) {
    case TRANSFER_DEPOSIT:
        return flag_load(slot) < transfer->displaces;
    case TRANSFER_COLLECT:
        return flag_load(slot) < transfer->number;
    case TRANSFER_SERVE:
        return flag_load(&theirs->reached) < transfer->number;
    case TRANSFER_PULL:
        return flag_load(&mine->closed) < transfer->number;
    default:
        return flag_load(&theirs->closed) < transfer->number;
    }
}

static bool needs_peers(const void *state)
{
    const struct batch *batch = state;
    for (const struct message *message = batch->messages; message < batch_end(batch); message++)
        if (needs_peer(message))
            return true;
    return false;
}

ferry_status pacing_await_peers(const struct batch *batch)
{
    const ferry_comm *comm = batch->messages->comm;
    const struct gpu *gpu = comm_gpu(comm);
    if (!gpu->is_time_sliced || batch_stream(batch)->capture)
        return FERRY_OK;
    int priority = 0;
    TRY_CUDA(cu.stream_priority(batch_stream(batch)->handle, &priority), "inspect the stream");
    if (priority < 0)
        queue_linger(comm->queue, (1 + gpu->other_processes) * LONGEST_TURN, needs_peers, batch);
    return FERRY_OK;
}
