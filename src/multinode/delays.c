/* A running job that does not move: who it waits for, whether they have left, and for how long. */
#include "base/settings.h"
#include "multinode/state.h"

/* The ranks of this machine that have not filled the first round that some have not. */
static rank_set find_late_neighbours(const struct multinode *multi)
{
    const struct progress *progress = &multi->progress;
    uint64_t least = multi->base + progress->filled;
    rank_set late = 0;
    for (int local_rank = 0; !progress->job->remotes && local_rank < multi->comm->local_size;
         local_rank++)
        if (flag_load(&multi->shared->states[local_rank].filled) < least ||
            (progress->job->reducer == REDUCER_UNKNOWN &&
             flag_load(&multi->shared->states[local_rank].begun) < progress->number))
            late |= rank_bit(local_rank);
    return late;
}

static int find_departed(const struct multinode *multi, rank_set late)
{
    const ferry_comm *comm = multi->comm;
    uint64_t gone = multi->progress.job->is_captured ? PRESENCE_LEFT : PRESENCE_RETIRED;
    for (; late; late &= late - 1)
        if (comm_presence(comm, ranks_first(late)) >= gone)
            return comm->links.ranks[ranks_first(late)];
    int awaited = multi->progress.awaited;
    return awaited >= 0 && progress_has_lost(multi, awaited) ? awaited : -1;
}

static struct call_label label_of(const struct multinode *multi)
{
    const struct progress *progress = &multi->progress;
    const struct call_header *header = &progress->job->header;
    for (size_t i = progress->job->count; i--;)
        if (progress->job->remotes[i].peer == progress->awaited)
            header = &progress->job->remotes[i].header;
    return (struct call_label){.number = progress->number,
                               .site = header->site,
                               .operation = header->signature.operation,
                               .is_replay = progress->job->is_captured};
}

static void report_departure(struct multinode *multi, int rank, const struct call_label *label)
{
    struct text call = {0};
    call_add_name_and_site(&call, label, process_self());
    error_describe("rank %d has exited or destroyed the communicator, but rank %d waits for it in "
                   "%s\n  A rank must match every call before it leaves.",
                   rank, multi->comm->rank, call.chars);
    comm_fail_with(multi->comm, &(struct failure){.status = FERRY_ERR_PEER, .is_unmatched = true},
                   true);
}

static void publish(struct multinode *multi, const struct need *need, int64_t now)
{
    struct wait *wait = &multi->wait;
    int64_t waited = now - multi->progress.stalled_since;
    pid_t thread = (pid_t)flag_load(&multi->held_thread);
    pthread_mutex_lock(&monitor_lock);
    wait_publish_locked(wait, need, 1, waited);
    if (multi->has_cards && settings()->grace && waited >= settings()->grace)
        holdups_find(multi, need->arrivals, now, &multi->holdup);
    else
        holdup_clear(&multi->holdup);
    wait->holds_stream = !multi->progress.job->has_near_messages;
    wait->holds_thread = thread != 0;
    wait->thread = flag_load(&multi->comm->own->caller);
    wait->thread_id = thread;
    pthread_mutex_unlock(&monitor_lock);
}

void delays_look(struct multinode *multi, int64_t now)
{
    struct progress *progress = &multi->progress;
    if (!progress->job || comm_has_failed(multi->comm) || progress->moves != progress->moves_seen) {
        wait_withdraw(&multi->wait);
        holdups_forget(multi);
        progress->moves_seen = progress->moves;
        progress->stalled_since = now;
        progress->departed = -1;
        return;
    }
    struct need need = {multi->comm, .arrivals = find_late_neighbours(multi),
                        .label = label_of(multi), .kind = NEED_MULTINODE_CALL,
                        .rank = progress->awaited};
    int departed = find_departed(multi, need.arrivals);
    /* Its last write may have come just after the last look, so this takes two. */
    if (departed >= 0 && departed == progress->departed)
        report_departure(multi, departed, &need.label);
    else
        publish(multi, &need, now);
    progress->departed = departed;
}
