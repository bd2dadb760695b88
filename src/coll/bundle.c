#include "coll/bundle.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "coll/collective.h"
#include "comm/match.h"
#include "link/pipes.h"

/* Past these, the two further copies cost more than the launches that they spare. */
#define MOST_CALL_BYTES (64 * KIB)
#define MOST_BYTES MIB
/* A graph keeps the verdict. */
#define LINGER_IN_CAPTURE (20 * MILLISECOND)

enum {
    LEAST_CALLS = 4,
    MOST_CALLS = 128,
    ALIGNMENT = 16
};

/* ---- Which calls ---- */

static size_t room_for(const struct request *call)
{
    return size_round_up(call->recv.bytes, ALIGNMENT);
}

static bool suits(const struct request *call, const struct request *first)
{
    const struct signature *signature = &call->signature;
    return call->comm == first->comm && signature->operation == OPERATION_ALLREDUCE &&
           signature->type == first->signature.type && signature->op == first->signature.op &&
           signature->op != COMBINE_SCALED_SUM && request_is_queued(call) &&
           call->stream.handle == first->stream.handle &&
           call->pointer_kinds == 1U << POINTER_DEVICE && call->recv.bytes <= MOST_CALL_BYTES;
}

static bool overlap(const struct buffer *a, const struct buffer *b)
{
    return a->place.address < b->place.address + b->bytes &&
           b->place.address < a->place.address + a->bytes;
}

static void widen(struct buffer *hull, const struct buffer *buffer)
{
    uint64_t end =
        size_max(hull->place.address + hull->bytes, buffer->place.address + buffer->bytes);
    hull->place.address = size_min(hull->place.address, buffer->place.address);
    hull->bytes = end - hull->place.address;
}

/* `outputs` spans those of the earlier calls. */
static bool follows_from_earlier(const struct request *first, const struct request *call,
                                 const struct buffer *outputs)
{
    if (!overlap(outputs, &call->send) && !overlap(outputs, &call->recv))
        return false;
    for (const struct request *earlier = first; earlier < call; earlier++)
        if (overlap(&earlier->recv, &call->send) || overlap(&earlier->recv, &call->recv))
            return true;
    return false;
}

size_t bundle_measure(const struct request *calls, size_t count)
{
    const ferry_comm *comm = calls->comm;
    if (comm->multinode || !pipes_are_open(&comm->links) ||
        comm_driven_by_caller(comm, comm_others(comm)))
        return 1;
    size_t taken = 0;
    struct buffer outputs = calls->recv;
    for (size_t bytes = 0; taken < size_min(count, MOST_CALLS); taken++) {
        const struct request *call = &calls[taken];
        bytes += room_for(call);
        if (!suits(call, calls) || bytes > MOST_BYTES ||
            follows_from_earlier(calls, call, &outputs))
            break;
        widen(&outputs, &call->recv);
    }
    return taken < LEAST_CALLS ? 1 : taken;
}

/* ---- Agreeing ---- */

static bool has_buffer(ferry_comm *comm)
{
    if (comm->links.bundle)
        return true;
    struct gpu_visit visit = gpu_enter(comm_gpu(comm));
    if (cu.allocate(&comm->links.bundle, MOST_BYTES) != CU_OK)
        comm->links.bundle = 0;
    gpu_leave(comm_gpu(comm), visit);
    return comm->links.bundle;
}

static uint64_t hash_calls(const struct request *calls, size_t count)
{
    uint64_t hash = count;
    for (const struct request *call = calls; call < calls + count; call++) {
        uint64_t words[sizeof call->signature / sizeof hash];
        memcpy(words, &call->signature, sizeof words);
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            hash = hash_add(hash, words[i]);
    }
    return hash;
}

enum verdict {
    VERDICT_ONE_BY_ONE,
    VERDICT_BUNDLED,
    VERDICT_OPEN
};

static enum verdict compare_proposals(const ferry_comm *comm, uint64_t number)
{
    enum verdict verdict = VERDICT_BUNDLED;
    for (rank_set left = comm_others(comm); left; left &= left - 1) {
        const struct member *peer = &comm->shared->members[ranks_first(left)];
        bool has_called = !match_find_unposted(comm, left & -left, number);
        bool has_proposed = flag_load(&peer->bundle_number) == number;
        if (has_called || (has_proposed && flag_load(&peer->bundle_hash) != comm->own->bundle_hash))
            return VERDICT_ONE_BY_ONE;
        if (!has_proposed)
            verdict = VERDICT_OPEN;
    }
    return verdict;
}

/* A rank that has gone on has seen the verdict, so what it writes then misleads nobody. */
bool bundle_agree(const struct request *calls, size_t count)
{
    ferry_comm *comm = calls->comm;
    uint64_t number = match_collectives_posted(comm) + 1;
    uint64_t *word = &comm->shared->bundle_verdicts[number % COLLECTIVE_RECORDS];
    if (comm_has_failed(comm) || !match_has_room_for_collectives(comm, count) || !has_buffer(comm))
        return false;
    flag_store(&comm->own->bundle_hash, hash_calls(calls, count));
    flag_store(&comm->own->bundle_number, number);
    int64_t deadline = clock_now() + (calls->signature.captured ? LINGER_IN_CAPTURE : LINGER);
    struct waiter waiter;
    waiter_start(&waiter, true);
    for (uint64_t seen = 0; (seen = flag_load(word)) / 2 != number;) {
        enum verdict verdict = compare_proposals(comm, number);
        if (verdict != VERDICT_OPEN || clock_now() > deadline)
            flag_replace(word, seen, 2 * number + (verdict == VERDICT_BUNDLED));
        else
            waiter_pause(&waiter);
    }
    waiter_reset(&waiter);
    return flag_load(word) % 2;
}

/* ---- Running ---- */

static ferry_status queue_copies(const struct request *calls, size_t count, bool gathers)
{
    ferry_comm *comm = calls->comm;
    TRY(queue_begin_brief(comm->queue, &calls->stream,
                          (struct queue_entry){.label = request_label(calls, 0)}));
    comm->steps.avoids_copy_engines = false;
    struct place part = {comm->links.bundle, SPACE_DEVICE};
    for (const struct request *call = calls; call < calls + count; call++) {
        steps_copy(&comm->steps, gathers ? call->send.place : part,
                   gathers ? part : call->recv.place, call->recv.bytes);
        part = place_add(part, room_for(call));
    }
    ferry_status status = queue_end(comm->queue, &calls->stream, false);
    if (status != FERRY_OK)
        queue_abandon(comm->queue, &calls->stream, false);
    return status;
}

/* As a call of its own in the queue, so that nothing else comes to the buffer in between. */
static ferry_status copy(const struct request *calls, size_t count, bool gathers)
{
    ferry_comm *comm = calls->comm;
    struct waiter waiter;
    waiter_start(&waiter, true);
    comm_begin_call(comm);
    ferry_status status = request_await_room(calls, &calls->stream, &waiter);
    waiter_reset(&waiter);
    struct gpu_visit visit = gpu_enter(comm_gpu(comm));
    if (status == FERRY_OK)
        status = queue_copies(calls, count, gathers);
    gpu_leave(comm_gpu(comm), visit);
    comm_end_call(comm);
    return status == FERRY_OK ? FERRY_OK : comm_fail(comm, status);
}

/* The later calls keep their numbers. The proposals have compared them. */
static void post_as_done(const struct request *call)
{
    ferry_comm *comm = call->comm;
    uint64_t number = match_collectives_posted(comm) + 1;
    match_make_room(comm, number);
    struct record *record = collective_record(comm, comm->local_rank, number);
    record->signature = call->signature;
    record->site = call->site;
    record->memory = call->memory;
    match_post_collective(comm, number);
}

ferry_status bundle_run(const struct request *calls, size_t count,
                        void (*note)(const struct request *call))
{
    struct request whole = *calls;
    whole.recv =
        (struct buffer){{whole.comm->links.bundle, SPACE_DEVICE}, .pointer.kind = POINTER_DEVICE};
    for (size_t i = 0; i < count; i++)
        whole.recv.bytes += room_for(&calls[i]);
    whole.send = whole.recv;
    whole.signature.count = whole.recv.bytes / ferry_type_size(whole.signature.type);
    note(calls);
    TRY(copy(calls, count, true));
    TRY(collective_run(&whole));
    for (size_t i = 1; i < count; i++) {
        note(&calls[i]);
        post_as_done(&calls[i]);
    }
    return copy(calls, count, false);
}
