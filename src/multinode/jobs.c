/* What the progress engine must know of a call, kept for as long as a stream or a graph may start
 * it. */
#include <stdlib.h>
#include <string.h>

#include "multinode/state.h"

static struct call_header header_of(const struct request *request)
{
    struct call_header header = {.signature = request->signature,
                                 .site = request->site,
                                 .rank = (uint64_t)request->comm->rank};
    /* Calls are compared when they run, so a replay may match a plain call. */
    header.signature.captured = 0;
    return header;
}

static struct job *make_job(const struct request *request, size_t extra_bytes)
{
    struct job *job = malloc(sizeof *job + extra_bytes);
    if (job)
        *job = (struct job){.is_queued = request_is_queued(request),
                            .is_captured = request->signature.captured,
                            .header = header_of(request),
                            .reducer = REDUCER_CPU};
    return job;
}

static uint64_t weigh_block(int from, int to, uint64_t bytes)
{
    struct secret pair = {{(uint64_t)from, (uint64_t)to}};
    return bytes ? secret_derive(pair, &bytes, sizeof bytes).words[0] : 0;
}

struct job *job_for_collective(struct multinode *multi, const struct request *request)
{
    int own = multi->comm->rank;
    int size = multi->comm->size;
    size_t blocks_bytes = request->blocks ? 2 * (size_t)size * sizeof *request->blocks : 0;
    struct job *job = make_job(request, blocks_bytes);
    if (!job)
        return NULL;
    job->cell_bytes = layout_cell_bytes(multi, &request->signature);
    if (request->blocks)
        job->blocks = memcpy(job + 1, request->blocks, blocks_bytes);
    else
        job->block_bytes = request->signature.count * ferry_type_size(request->signature.type);
    for (int peer = 0; job->blocks && peer < size; peer++)
        job->header.sum += weigh_block(own, peer, job->blocks[peer].bytes) -
                           weigh_block(peer, own, job->blocks[size + peer].bytes);
    if (request->memory == MEMORY_HOST && multi->comm->local_size == 1 && job->block_bytes &&
        request->signature.operation == OPERATION_ALLREDUCE) {
        job->input = (const char *)request->send.place.address;
        job->output = (char *)request->recv.place.address;
    }
    job->reducer = gpu_grants_choose(multi, job);
    struct shape shape = layout_shape(multi, job, -1);
    job->header.rounds = size_max(size_pieces(shape_largest_part(&shape, own), job->cell_bytes), 1);
    return job;
}

struct job *job_for_messages(struct multinode *multi, struct request *const *requests, size_t count,
                             enum job_part part)
{
    struct job *job = make_job(*requests, count * sizeof *job->remotes);
    if (!job)
        return NULL;
    job->remotes = (struct remote_message *)(job + 1);
    job->count = count;
    job->cell_bytes = multi->slot_bytes;
    size_t sends = 0;
    while (sends < count && requests[sends]->signature.operation == OPERATION_SEND)
        sends++;
    job->part = part;
    job->first = part == JOB_CLOSING ? sends : 0;
    job->end = part == JOB_OPENING ? sends : count;
    for (size_t i = 0; i < count; i++)
        job->remotes[i] =
            (struct remote_message){.header = header_of(requests[i]),
                                    .peer = requests[i]->peer,
                                    .sends = requests[i]->signature.operation == OPERATION_SEND,
                                    .bytes = requests[i]->send.bytes + requests[i]->recv.bytes,
                                    .is_direct = gpu_direct_suits(multi, requests[i])};
    return job;
}

void job_hand_over(struct multinode *multi, struct job *job)
{
    bool has_no_graph = job->is_captured && !queue_has_graphs(multi->comm->queue);
    job->next = multi->jobs;
    if (job->next)
        job->next->previous = job;
    multi->jobs = job;
    multi->queued += job->is_queued && !job->is_captured;
    for (struct job *old = has_no_graph ? job->next : NULL, *next = NULL; old; old = next) {
        next = old->next;
        if (old->is_captured)
            job_discard(multi, old);
    }
}

void job_discard(struct multinode *multi, struct job *job)
{
    *(job->previous ? &job->previous->next : &multi->jobs) = job->next;
    if (job->next)
        job->next->previous = job->previous;
    multi->queued -= job->is_queued && !job->is_captured;
    if (multi->progress.job == job)
        multi->progress.job = NULL;
    free(job);
}
