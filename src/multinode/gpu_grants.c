/* The progress engine's part in a reduction on the GPUs, as in gpu_phases.h. */
#include "multinode/gpu_phases.h"

#define LEAST_BYTES (256 * KIB)

enum {
    LEAST_ROUNDS_IN_TURNS = 8,
    PHASE_BITS = 28
};

enum reducer gpu_grants_choose(const struct multinode *multi, const struct job *job)
{
    const struct operation_traits *traits = &operation_traits[job->header.signature.operation];
    const ferry_comm *comm = multi->comm;
    size_t bytes = job->block_bytes * (size_t)(traits->splits_send ? comm->size : 1);
    /* Ranks that take turns on a GPU pay for each barrier with a turn. */
    size_t least = multi->takes_turns ? LEAST_ROUNDS_IN_TURNS * multi->slot_bytes : LEAST_BYTES;
    if (!traits->reduces || bytes < least || comm->local_size == 1 || comm->links.path == PATH_CPU)
        return REDUCER_CPU;
    return job->is_queued ? REDUCER_GPUS : REDUCER_UNKNOWN;
}

/* A rank that blocks does as those of its machine that queue, since they cannot wait to see. */
bool gpu_grants_decide(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    if (flag_load(&progress->job->reducer) != REDUCER_UNKNOWN)
        return true;
    bool any_queues = false;
    for (int local_rank = 0; local_rank < multi->comm->local_size; local_rank++) {
        const struct rank_state *state = &multi->shared->states[local_rank];
        if (flag_load(&state->begun) < progress->number)
            return false;
        any_queues |= state->queues[progress->number % 2];
    }
    progress->moves++;
    flag_store(&progress->job->reducer, any_queues ? REDUCER_GPUS : REDUCER_CPU);
    return true;
}

static uint64_t arrival_of(const struct multinode *multi, uint64_t barriers)
{
    return multi->progress.number << PHASE_BITS | barriers;
}

uint64_t gpu_grants_pass_on(struct multinode *multi, uint64_t reported)
{
    const struct job *job = multi->progress.job;
    uint64_t barriers = size_min((reported + 1) / 2, groups_of(multi, job) + lead_of(multi, job));
    uint64_t *arrival = &multi->shared->states[multi->comm->local_rank].arrival;
    if (barriers && flag_load(arrival) != arrival_of(multi, barriers))
        flag_store(arrival, arrival_of(multi, barriers));
    return barriers * (uint64_t)multi->rails;
}

bool gpu_grants_have_reduced(const struct multinode *multi, uint64_t round)
{
    return flag_load(&multinode_flags(multi)->pushed) >= round / (uint64_t)multi->rails * 2 + 2;
}

static bool may_begin_half(const struct multinode *multi, uint64_t half)
{
    const struct progress *progress = &multi->progress;
    const struct job *job = progress->job;
    uint64_t phase = half / 2, lead = lead_of(multi, job);
    if (half % 2 == 0)
        return phase < lead ||
               progress->granted >=
                   size_min((phase - lead + 1) * (uint64_t)multi->rails, job->header.rounds);
    for (int each = 0; has_barrier(multi, job, phase) && each < multi->comm->local_size; each++)
        if (flag_load(&multi->shared->states[each].arrival) < arrival_of(multi, phase + 1))
            return false;
    return true;
}

bool gpu_grants_give(struct multinode *multi)
{
    struct progress *progress = &multi->progress;
    uint64_t before = progress->halves;
    uint64_t all = 2 * (groups_of(multi, progress->job) + lead_of(multi, progress->job));
    while (progress->halves < all && may_begin_half(multi, progress->halves))
        progress->halves++;
    if (progress->halves != before) {
        progress->moves++;
        flag_store(&multinode_flags(multi)->granted, progress->halves);
    }
    return progress->halves == all;
}
