#include "p2p/messages.h"

#include <stdlib.h>
#include <string.h>

#include "coll/checking.h"
#include "comm/match.h"
#include "link/pipes.h"
#include "p2p/rounds.h"

static int compare(const void *left, const void *right)
{
    uint64_t keys[2][7];
    for (int side = 0; side < 2; side++) {
        const struct message *message = side ? right : left;
        uint64_t *key = keys[side];
        *key++ = message->round;
        *key++ = (uint64_t)comm_gpu(message->comm);
        *key++ = message->request->stream.capture;
        *key++ = (uint64_t)message->comm;
        *key++ = message->sends;
        *key++ = (uint64_t)message->peer;
        *key = message->number;
    }
    for (size_t i = 0; i < sizeof keys[0] / sizeof keys[0][0]; i++)
        if (keys[0][i] != keys[1][i])
            return keys[0][i] < keys[1][i] ? -1 : 1;
    return 0;
}

/* How many messages of a channel can be under way together. Without pipes, each of a graph's needs
 * flags of its own. */
static size_t find_depth(const struct message *messages, size_t count)
{
    size_t depth = SIZE_MAX;
    for (const struct message *message = messages; message < messages + count; message++) {
        const struct links *links = &message->comm->links;
        if (message->request->signature.captured && !pipes_are_open(links))
            depth = size_min(depth, mailbox_replays(&links->gpu_box));
        else if (request_is_queued(message->request))
            depth = size_min(depth, match_most_messages_ahead(message->comm));
    }
    return depth;
}

static size_t channel_of(const struct request *request)
{
    bool sends = request->signature.operation == OPERATION_SEND;
    return (size_t)sends * (size_t)request->comm->local_size + (size_t)request->peer;
}

/* For calls on one communicator. Each channel keeps its order. */
static void sort_by_channel(struct message *messages, size_t count)
{
    size_t channels = 2 * (size_t)messages->request->comm->local_size;
    size_t starts[2 * FERRY_MAX_RANKS + 1];
    memset(starts, 0, (channels + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[channel_of(messages[i].request) + 1]++;
    for (size_t channel = 1; channel < channels; channel++)
        starts[channel] += starts[channel - 1];
    for (size_t i = 0; i < count; i++)
        messages[starts[channel_of(messages[i].request)]++].sorted = messages[i].request;
}

static bool are_alike(const struct message *messages, size_t count)
{
    const struct request *first = messages->request;
    for (size_t i = 1; i < count; i++)
        if (messages[i].request->comm != first->comm ||
            messages[i].request->stream.capture != first->stream.capture)
            return false;
    return true;
}

/* Numbers the messages in the order of their calls, and cuts them in rounds that each take the
 * first that are left of every channel. Most groups need only be sorted by channel. */
static void arrange(struct message *messages, size_t count)
{
    bool is_plain = count > 1 && are_alike(messages, count);
    if (is_plain)
        sort_by_channel(messages, count);
    for (size_t i = 0; i < count; i++)
        message_start(&messages[i], is_plain ? messages[i].sorted : messages[i].request);
    size_t depth = find_depth(messages, count);
    if (count == 1 || (is_plain && count <= depth))
        return;
    for (struct message *message = messages; message < messages + count; message++) {
        uint64_t posted = match_messages_posted(message->comm, message->peer, message->sends);
        message->round = (message->number - posted - 1) / depth;
    }
    qsort(messages, count, sizeof *messages, compare);
}

/* Ranks of one context in different threads cannot queue in step with a rank outside it. A wait for
 * that rank could then stand, in a shared hardware queue, before a signal that it waits for. */
static bool is_safe_to_queue(const struct request *request)
{
    const ferry_comm *comm = request->comm;
    rank_set mates = comm->links.same_context;
    return mates == rank_bit(comm->local_rank) || request->signature.captured || comm->multinode ||
           mates & rank_bit(request->peer) ||
           !(mates & comm_others(comm) & ~comm_driven_by_caller(comm, mates));
}

bool messages_block_together(struct message *messages, size_t count,
                             const struct interludes *interludes)
{
    bool blocks = interludes && interludes_share_context(interludes);
    bool is_captured = false;
    for (size_t i = 0; i < count; i++) {
        blocks |= !request_is_queued(messages[i].request) || !is_safe_to_queue(messages[i].request);
        is_captured |= messages[i].request->signature.captured != 0;
    }
    blocks &= !is_captured;
    for (size_t i = 0; blocks && i < count; i++)
        if (request_is_queued(messages[i].request)) {
            messages[i].request->memory = MEMORY_BLOCKING;
            messages[i].request->follows_stream = true;
        }
    return blocks;
}

ferry_status messages_run(struct message *messages, size_t count, bool in_group,
                          struct interludes *interludes)
{
    for (size_t i = 0; i < count; i++)
        if (messages_change_comm(messages, i))
            TRY(comm_failure(messages[i].request->comm));
    messages_note_calls(messages, count);
    bool blocks = messages_block_together(messages, count, interludes);
    arrange(messages, count);
    for (size_t i = 0; recorder && i < count; i++)
        request_checking_arrival(messages[i].request);

    struct waiter waiter;
    waiter_start(&waiter, in_group);
    ferry_status status = FERRY_OK;
    for (size_t first = 0, end = 0; first < count && status == FERRY_OK; first = end) {
        while (end < count && messages[end].round == messages[first].round)
            end++;
        status = (blocks ? messages_run_blocking : messages_run_queued)(
            messages + first, end - first, first ? NULL : interludes, &waiter);
    }
    waiter_reset(&waiter);
    if (status != FERRY_OK)
        status = messages_fail(messages, count, status, interludes ? interludes->failed : NULL);
    for (size_t i = 0; i < count; i++)
        comm_end_call(messages[i].comm);
    for (size_t i = 0; recorder && status == FERRY_OK && i < count; i++)
        request_checking_departure(messages[i].request);
    return status;
}
