/* Progress for a group's sends and receives across machines. Their pieces go through the rank's own
 * inputs, the sends' first. A receiver keeps what comes early, so a group's sending never waits,
 * and no order of its calls can block. A large send ends with the receipt that its receive has
 * begun. Small ones take a receipt only now and then, and an earlier one's, which bounds what the
 * receiver keeps. */
#include <string.h>

#include "multinode/state.h"

#define MOST_EAGER_BYTES (32 * KIB)

enum {
    EAGER_MESSAGES_A_RECEIPT = 64
};

static struct tag tag_of(enum packet_kind kind, uint64_t number, uint64_t piece)
{
    return (struct tag){kind, 0, number, piece};
}

static void choose_receipt(struct remote_message *remote, struct traffic *traffic, bool waits)
{
    bool is_small = remote->bytes <= MOST_EAGER_BYTES;
    remote->receipt = is_small && remote->number % EAGER_MESSAGES_A_RECEIPT ? 0 : remote->number;
    if (!remote->sends || !remote->receipt || !waits)
        return;
    if (is_small) {
        remote->receipt = traffic->owed;
        traffic->owed = remote->number;
    }
    traffic->needed = size_max(traffic->needed, remote->receipt);
}

void remote_messages_begin(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    const struct job *job = progress->job;
    struct remote_message *end = job->remotes + job->count;
    progress->sent.remote = progress->settled.remote = job->first;
    progress->confirmed = job->part == JOB_OPENING ? job->count : 0;
    for (struct remote_message *remote = job->remotes; remote < end; remote++) {
        struct traffic *traffic = &multi->traffic[remote->peer];
        remote->number = ++traffic->begun[remote->sends];
        choose_receipt(remote, traffic, job->part != JOB_OPENING);
        if (!remote->sends && remote->receipt && job->part != JOB_CLOSING)
            net_send_copy(&multi->net, remote->peer, tag_of(PACKET_RECEIPT, remote->receipt, 0),
                          &remote->header, NULL, 0);
    }
    /* The closing job gives them the same numbers. */
    for (const struct remote_message *remote = job->remotes;
         job->part == JOB_OPENING && remote < end; remote++)
        multi->traffic[remote->peer].begun[remote->sends]--;
}

static void step(struct multinode *multi, struct cursor *cursor)
{
    multi->progress.moves++;
    cursor_step(cursor, multi, multi->progress.job->remotes[cursor->remote].bytes);
}

/* The packet is put aside if they differ, so the message never ends. */
static bool matches(struct multinode *multi, const struct remote_message *remote,
                    const struct packet *packet)
{
    const struct call_header *theirs = (const struct call_header *)packet->envelope.note;
    bool is_same = theirs->signature.count == remote->header.signature.count &&
                   theirs->signature.type == remote->header.signature.type;
    if (!is_same)
        mismatch_send(multi, remote->number, &remote->header, theirs);
    return is_same;
}

static unsigned *pending_of(struct multinode *multi, const struct cursor *cursor)
{
    return &multi->rounds[cursor->count % (uint64_t)multi->slots].pending;
}

static bool receive_piece(struct multinode *multi, const struct remote_message *remote,
                          const struct cursor *at)
{
    struct packet *packet =
        progress_take(multi, remote->peer, tag_of(PACKET_PIECE, remote->number, at->piece));
    bool is_good = packet && matches(multi, remote, packet);
    if (is_good)
        memcpy(layout_input(multi, multi->comm->local_rank, at->count), packet->data,
               packet->bytes);
    net_free(&multi->net, packet);
    return is_good;
}

static void move_pieces(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    const struct job *job = progress->job;
    uint64_t pushed = flag_load(&multinode_flags(multi)->pushed);
    if (job->is_alone && !progress->confirmed)
        pushed = size_min(pushed, (size_t)multi->slots);
    for (struct cursor *at = &progress->sent;
         at->remote < job->end && job->remotes[at->remote].sends && at->count < pushed;
         step(multi, at)) {
        const struct remote_message *remote = &job->remotes[at->remote];
        net_send(&multi->net, remote->peer, tag_of(PACKET_PIECE, remote->number, at->piece),
                 &remote->header,
                 (const void *)layout_piece(multi, remote->is_direct, at->count).address,
                 span_chunk((struct span){0, remote->bytes}, at->piece, job->cell_bytes).bytes,
                 pending_of(multi, at));
        gpu_direct_note_transport(multi, remote->peer);
    }
    for (struct cursor *at = &progress->settled; at->remote < job->end; step(multi, at)) {
        const struct remote_message *remote = &job->remotes[at->remote];
        if (remote->sends
                ? at->count == progress->sent.count || *pending_of(multi, at)
                : at->count >= pushed + (uint64_t)multi->slots || !receive_piece(multi, remote, at))
            break;
    }
}

bool remote_messages_advance(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    const struct job *job = progress->job;
    move_pieces(multi);
    for (; progress->confirmed < job->count; progress->confirmed++) {
        const struct remote_message *remote = &job->remotes[progress->confirmed];
        if (!remote->sends || !remote->receipt)
            continue;
        struct packet *receipt =
            progress_take(multi, remote->peer, tag_of(PACKET_RECEIPT, remote->receipt, 0));
        bool is_confirmed =
            receipt && (remote->receipt != remote->number || matches(multi, remote, receipt));
        net_free(&multi->net, receipt);
        if (!is_confirmed)
            break;
    }
    if (progress->confirmed == job->count && progress->settled.remote == job->end)
        return true;
    if (progress->granted != progress->settled.count)
        flag_store(&multinode_flags(multi)->granted, progress->granted = progress->settled.count);
    return false;
}
