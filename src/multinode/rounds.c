/* Progress for a collective. Each round of it goes through one slot: all ranks of a machine fill
 * it, one of them takes it along the grid, and all empty it. The first few ranks take turns at
 * that, on as many rails. Every packet carries a call header, so no output is ready until all ranks
 * have agreed.
 */
#include <string.h>

#include "base/trace.h"
#include "multinode/state.h"

/* From here on an all-reduce takes more steps to send fewer bytes. */
#define LEAST_LARGE MIB

static const struct operation_traits *traits_of(const struct multinode *multi)
{
    return &operation_traits[multi->progress.job->header.signature.operation];
}

static bool agree(const struct call_header *a, const struct call_header *b)
{
    return memcmp(&a->signature, &b->signature, sizeof a->signature) == 0;
}

static void absorb(struct call_header *into, const struct call_header *other)
{
    into->sum += other->sum;
    into->rounds = size_max(into->rounds, other->rounds);
    const struct latecomer *own = &into->latest;
    if (other->latest.waited < own->waited ||
        (other->latest.waited == own->waited && other->latest.rank < own->rank))
        into->latest = other->latest;
}

/* Keeps the first of as many calls as a machine's records would hold. */
static void compare_sites(struct multinode *multi, const struct call_header *own,
                          const struct call_header *other)
{
    ferry_comm *comm = multi->comm;
    uint64_t number = multi->progress.number;
    if (!divergence_shows(own->signature.operation, own->site, other->site) ||
        (comm->divergence.number && number - comm->divergence.number < COLLECTIVE_RECORDS))
        return;
    pthread_mutex_lock(&comm->failure_lock);
    comm->divergence =
        (struct divergence){number, {(int)own->rank, (int)other->rank}, {own->site, other->site}};
    pthread_mutex_unlock(&comm->failure_lock);
}

static void reset(struct multinode *multi, struct round *round, uint64_t number)
{
    for (struct packet *packet = NULL; (packet = round->kept); net_free(&multi->net, packet))
        round->kept = packet->next;
    for (int i = 0; i < round->hops.count; i++) {
        net_free(&multi->net, round->arrived[i]);
        round->arrived[i] = NULL;
    }
    round->number = number;
    round->leg = -1;
    round->has_sent = round->has_landed = round->is_audit = false;
    round->parcel_count = 0;
}

void rounds_clear(struct multinode *multi)
{
    for (int slot = 0; slot < multi->slots; slot++)
        reset(multi, &multi->rounds[slot], (uint64_t)slot);
}

void rounds_begin(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    const struct job *job = progress->job;
    const ferry_comm *comm = multi->comm;
    progress->number = ++multi->collectives;
    progress->rounds = job->blocks ? 0 : job->header.rounds;
    progress->job->header.latest = (struct latecomer){(uint64_t)comm->rank, multi->waited};
    multi->shared->states[comm->local_rank].headers[progress->number % 2] = job->header;
    multi->shared->states[comm->local_rank].queues[progress->number % 2] = job->is_queued;
    flag_store(&multi->shared->states[comm->local_rank].begun, progress->number);
    journal_note_begun(comm, multi->has_cards ? progress->number : 0);
    if (job->blocks)
        memcpy((void *)layout_shape(multi, job, comm->local_rank).blocks, job->blocks,
               2 * (size_t)comm->size * sizeof *job->blocks);
    for (int slot = 0; slot < multi->slots; slot++)
        multi->rounds[slot].number = (uint64_t)slot;
}

/* ---- One round ---- */

static bool begin_round(struct multinode *multi, struct round *round)
{
    const struct rank_state *states = multi->shared->states;
    const struct call_header *own = &multi->progress.job->header;
    for (int local_rank = 0; local_rank < multi->comm->local_size; local_rank++)
        if (flag_load(&states[local_rank].filled) <= multi->base + round->number)
            return false;
    round->header = *own;
    for (int local_rank = 0; local_rank < multi->comm->local_size; local_rank++) {
        const struct call_header *header = &states[local_rank].headers[multi->progress.number % 2];
        if (!agree(own, header)) {
            if (round->number == 0)
                mismatch_on_machine(multi, own, header);
            return false;
        }
        compare_sites(multi, own, header);
        if (local_rank != multi->comm->local_rank)
            absorb(&round->header, header);
    }
    if (multi->progress.job->reducer == REDUCER_GPUS &&
        !gpu_grants_have_reduced(multi, round->number))
        return false;
    (traits_of(multi)->reduces ? reducing_begin : routing_begin)(multi, round);
    round->leg = 0;
    return true;
}

static bool reduces(const struct multinode *multi, const struct round *round)
{
    return traits_of(multi)->reduces && !round->is_audit;
}

static struct tag tag_of(const struct multinode *multi, const struct round *round)
{
    int step = round->leg + (round->is_audit ? grid_legs(&multi->grid) : 0);
    return (struct tag){PACKET_ROUND, (uint32_t)step, multi->progress.number, round->number};
}

static void send_leg(struct multinode *multi, struct round *round, const struct leg *leg)
{
    for (const struct grid_hop *hop = leg->hops; hop < leg->hops + leg->count; hop++) {
        int to = multinode_leader(multi, hop->machine, round->number);
        if (hop->sends && reduces(multi, round))
            net_send(&multi->net, to, tag_of(multi, round), &round->header,
                     round->partial + hop->out.offset, hop->out.bytes, &round->pending);
        else if (hop->sends)
            net_send_packet(&multi->net, to, tag_of(multi, round), &round->header,
                            routing_pack(multi, round, hop->machine));
    }
    round->has_sent = true;
}

static bool has_all_packets(struct multinode *multi, struct round *round, const struct leg *leg)
{
    bool has_all = true;
    for (int i = 0; i < leg->count; i++) {
        struct packet **packet = &round->arrived[i];
        bool is_new = !*packet;
        if (!leg->hops[i].receives)
            continue;
        if (is_new)
            *packet =
                progress_take(multi, multinode_leader(multi, leg->hops[i].machine, round->number),
                              tag_of(multi, round));
        const struct call_header *theirs =
            *packet ? (const struct call_header *)(*packet)->envelope.note : NULL;
        if (theirs && is_new && round->number == 0 && !agree(&round->header, theirs))
            mismatch_send(multi, multi->progress.number, &round->header, theirs);
        has_all &= theirs && agree(&round->header, theirs);
    }
    return has_all;
}

static struct shares shares_of(const struct multinode *multi, const struct round *round)
{
    const struct job *job = multi->progress.job;
    if (!reduces(multi, round))
        return (struct shares){0};
    if (job->header.signature.operation != OPERATION_ALLREDUCE)
        return (struct shares){.bytes = round->bytes, .bounds = round->bounds};
    return (struct shares){round->bytes, NULL, job->block_bytes >= LEAST_LARGE, round->number > 0};
}

/* Packets of the wrong size come from counts that differ, which the headers' sum will show. */
static void reduce_arrivals(struct multinode *multi, struct round *round)
{
    char *data[MOST_HOPS];
    for (int i = 0; i < round->hops.count; i++) {
        struct packet *packet = round->arrived[i];
        if (!packet || packet->bytes != round->hops.hops[i].in.bytes)
            return;
        data[i] = packet->data;
    }
    reducing_receive(multi, round, data);
}

/* A leg's only packet is used where the transport has it, if the round is waiting for just that. */
bool rounds_land(void *multinode, const struct packet *packet, const void *data)
{
    struct multinode *multi = multinode;
    const struct envelope *envelope = &packet->envelope;
    struct round *round = &multi->rounds[envelope->tag.round % (uint64_t)multi->slots];
    const struct grid_hop *hop = round->hops.hops;
    if (!multi->progress.job || multi->progress.job->remotes || !round->has_sent ||
        round->has_landed || round->hops.count != 1 || !reduces(multi, round) ||
        (round->pending && reducing_overwrites_sent(multi, round)) ||
        flag_load(multi->comm->links.runner.halted))
        return false;
    struct tag tag = tag_of(multi, round);
    round->has_landed =
        memcmp(&tag, &envelope->tag, sizeof tag) == 0 && packet->bytes == hop->in.bytes &&
        envelope->from == (uint64_t)multinode_leader(multi, hop->machine, round->number) &&
        agree(&round->header, (const struct call_header *)envelope->note);
    if (round->has_landed)
        reducing_receive(multi, round, (char *[]){(char *)data});
    return round->has_landed;
}

static bool advance_leg(struct multinode *multi, struct round *round)
{
    struct leg *leg = &round->hops;
    if (!round->has_sent) {
        grid_leg(&multi->grid, multi->machine, round->leg, shares_of(multi, round), leg);
        send_leg(multi, round, leg);
    }
    if (!has_all_packets(multi, round, leg) || round->pending)
        return false;
    if (reduces(multi, round) && !round->has_landed)
        reduce_arrivals(multi, round);
    for (int i = 0; i < leg->count; i++) {
        struct packet *packet = round->arrived[i];
        if (!packet)
            continue;
        /* What comes on the way back speaks for all ranks. */
        if (round->leg > multi->grid.side_count)
            round->header.sum = 0;
        const struct call_header *theirs = (const struct call_header *)packet->envelope.note;
        compare_sites(multi, &round->header, theirs);
        absorb(&round->header, theirs);
        round->arrived[i] = NULL;
        if (reduces(multi, round))
            net_free(&multi->net, packet);
        else
            routing_receive(multi, round, packet);
    }
    round->leg++;
    round->has_sent = round->has_landed = false;
    return true;
}

/* Some sender and its receiver differ in a count. Another pass takes every count to its receiver,
 * and that one fails the communicator. */
static void begin_audit(struct multinode *multi, struct round *round)
{
    reset(multi, round, 0);
    round->is_audit = true;
    round->leg = 0;
    routing_begin(multi, round);
}

static bool advance_round(struct multinode *multi, struct round *round)
{
    if (round->leg < 0)
        return begin_round(multi, round);
    if (round->leg < grid_legs(&multi->grid))
        return advance_leg(multi, round);
    if (round->header.sum && !round->is_audit) {
        begin_audit(multi, round);
        return true;
    }
    if ((!reduces(multi, round) && !routing_end(multi, round)) || round->is_audit)
        return false;
    if (round->number == 0) {
        multi->shared->rounds[multi->progress.number % 2] = round->header.rounds;
        multi->shared->latest[multi->progress.number % 2] = round->header.latest;
    }
    flag_store(&multi->shared->slots[round->number % (uint64_t)multi->slots].ready,
               multi->base + round->number + 1);
    reset(multi, round, round->number + (uint64_t)multi->slots);
    return true;
}

/* ---- All rounds ---- */

static bool is_ready(const struct multinode *multi, uint64_t round)
{
    return flag_load(&multi->shared->slots[round % (uint64_t)multi->slots].ready) >
           multi->base + round;
}

/* A rank that has run out of data counts as having filled the others' rounds too. */
static void pass_on_filled(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    uint64_t filled = flag_load(&multinode_flags(multi)->pushed);
    if (progress->job->reducer == REDUCER_GPUS)
        filled = gpu_grants_pass_on(multi, filled);
    filled = size_min(filled, size_max(progress->rounds, progress->job->header.rounds));
    if (filled == progress->filled)
        return;
    progress->filled = filled;
    progress->moves++;
    flag_store(&multi->shared->states[multi->comm->local_rank].filled, multi->base + filled);
}

static void charge(struct multinode *multi, int rank, int64_t duration)
{
    journal_charge(multi->comm, rank, duration);
    if (!trace_is_on)
        return;
    if (!multi->track)
        multi->track = trace_add_track(multi->comm->id, multi->comm->rank, "on the network");
    trace_wait(multi->track, rank, multi->waited_from, multi->waited_from + duration);
}

/* The first round has come back, so all ranks have called. It tells who was last the time before.
 */
static void note_all_here(struct multinode *multi)
{
    const struct progress *progress = &multi->progress;
    struct latecomer latest = multi->shared->latest[progress->number % 2];
    if (multi->waited > latest.waited && latest.rank < (uint64_t)multi->comm->size)
        charge(multi, (int)latest.rank, multi->waited - latest.waited);
    multi->waited = multi->has_cards ? clock_now() - progress->began_at : 0;
    multi->waited_from = progress->began_at;
}

bool rounds_advance(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    uint64_t granted = progress->granted;
    bool has_carried_all = true;
    if (!gpu_grants_decide(multi))
        return false;
    pass_on_filled(multi);
    for (int slot = multi->comm->local_rank;
         multi->comm->local_rank < multi->rails && slot < multi->slots; slot += multi->rails) {
        struct round *round = &multi->rounds[slot];
        while (round->number < size_max(progress->rounds, 1) && advance_round(multi, round))
            progress->moves++;
        if (!progress->rounds && is_ready(multi, 0))
            progress->rounds = multi->shared->rounds[progress->number % 2];
        has_carried_all &= progress->rounds && round->number >= progress->rounds;
    }
    while (progress->granted < progress->job->header.rounds && is_ready(multi, progress->granted))
        progress->granted++;
    if (!granted && progress->granted)
        note_all_here(multi);
    if (!progress->rounds && progress->granted)
        progress->rounds = multi->shared->rounds[progress->number % 2];
    bool is_on_gpus = progress->job->reducer == REDUCER_GPUS;
    bool has_granted_all = !is_on_gpus || gpu_grants_give(multi);
    if (has_carried_all && has_granted_all && progress->granted == progress->job->header.rounds &&
        progress->filled == progress->rounds) {
        multi->base += progress->rounds;
        return true;
    }
    progress->moves += progress->granted != granted;
    if (progress->granted != granted && !is_on_gpus)
        flag_store(&multinode_flags(multi)->granted, progress->granted);
    return false;
}
