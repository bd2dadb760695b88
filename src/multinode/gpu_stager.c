/* The steps of a reduction on the GPUs, as in gpu_phases.h. */
#include "multinode/gpu_phases.h"
#include "multinode/stager.h"

/* Each rank has a cell for every rank's input, and then one for every owner's result. Phases use
 * two sets in turn, since a rank is never two barriers behind. */
static struct place device_cell(const struct multinode *multi, int local_rank, uint64_t round,
                                int cell)
{
    const struct links *links = &multi->comm->links;
    size_t index = 2 * (size_t)cell + round / (uint64_t)multi->rails % 2;
    return place_add(links->gpu_box.memory[local_rank], links->cells + index * multi->slot_bytes);
}

static int owner_of(const struct multinode *multi, uint64_t round)
{
    return (int)(round % (uint64_t)multi->rails);
}

static struct place input_cell(const struct multinode *multi, int from, uint64_t round)
{
    return has_device_cells(multi) ? device_cell(multi, owner_of(multi, round), round, from)
                                   : place_on_host(layout_input(multi, from, round));
}

static struct place result_cell(const struct multinode *multi, int to, uint64_t round)
{
    return device_cell(multi, to, round, multi->comm->local_size + owner_of(multi, round));
}

static struct span chunk_of(const struct stager *stager, uint64_t round)
{
    return span_chunk((struct span){0, stager->copy.block_bytes}, round, stager->copy.cell_bytes);
}

static bool is_packed(const struct stager *stager)
{
    return operation_traits[stager->copy.header.signature.operation].splits_send;
}

static void push(const struct stager *stager, uint64_t round, struct steps *steps)
{
    int own = stager->multi->comm->local_rank;
    if (is_packed(stager) || owner_of(stager->multi, round) != own)
        stager_copy_in(stager, round, input_cell(stager->multi, own, round), steps);
}

static void reduce(const struct stager *stager, uint64_t round, struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    const ferry_comm *comm = multi->comm;
    const struct signature *signature = &stager->copy.header.signature;
    if (owner_of(multi, round) != comm->local_rank)
        return;
    struct span chunk = chunk_of(stager, round);
    struct place sources[FERRY_MAX_RANKS], output = place_on_host(layout_output(multi, round));
    for (int from = 0; from < comm->local_size; from++)
        sources[from] = input_cell(multi, from, round);
    if (!is_packed(stager))
        sources[comm->local_rank] = place_add((*stager->requests)->send.place, chunk.offset);
    steps->type = signature->type;
    steps->scales = multi->shared->states->scale;
    steps->scale_stride = sizeof *multi->shared->states;
    steps->divisor = comm->size;
    steps_combine(steps, reducing_operator(signature, true, false),
                  chunk.bytes * (size_t)(is_packed(stager) ? comm->size : 1), sources,
                  comm->local_size, &output, 1);
}

static void spread(const struct stager *stager, uint64_t round, struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    const ferry_comm *comm = multi->comm;
    if (owner_of(multi, round) != comm->local_rank)
        return;
    struct span chunk = chunk_of(stager, round);
    struct place targets[FERRY_MAX_RANKS], output = place_on_host(layout_output(multi, round));
    for (int to = 0; to < comm->local_size; to++)
        targets[to] = result_cell(multi, to, round);
    targets[comm->local_rank] = place_add((*stager->requests)->recv.place, chunk.offset);
    steps_combine(steps, COMBINE_COPY, chunk.bytes, &output, 1, targets, comm->local_size);
}

static void collect(const struct stager *stager, uint64_t round, struct steps *steps)
{
    int own = stager->multi->comm->local_rank;
    struct span chunk = chunk_of(stager, round);
    if (owner_of(stager->multi, round) != own)
        steps_copy(steps, result_cell(stager->multi, own, round),
                   place_add((*stager->requests)->recv.place, chunk.offset), chunk.bytes);
}

static void add_for_group(const struct stager *stager, uint64_t group, struct steps *steps,
                          void (*add)(const struct stager *, uint64_t, struct steps *))
{
    uint64_t rails = (uint64_t)stager->multi->rails;
    for (uint64_t round = group * rails;
         round < size_min((group + 1) * rails, stager->copy.header.rounds); round++)
        add(stager, round, steps);
}

static bool add_phase(const struct stager *stager, uint64_t phase, struct steps *steps)
{
    const struct multinode *multi = stager->multi;
    const struct job *job = &stager->copy;
    uint64_t lead = lead_of(multi, job);
    if (phase >= lead) {
        stager_await_grant(stager, 2 * phase + 1, steps);
        add_for_group(stager, phase - lead, steps, spreads(multi, job) ? spread : stager_copy_out);
    }
    if (has_barrier(multi, job, phase)) {
        add_for_group(stager, phase, steps, push);
        stager_report(stager, 2 * phase + 1, steps);
        stager_await_grant(stager, 2 * phase + 2, steps);
        add_for_group(stager, phase, steps, reduce);
        if (phase < groups_of(multi, job))
            stager_report(stager, 2 * phase + 2, steps);
    }
    if (phase >= lead && spreads(multi, job))
        add_for_group(stager, phase - lead, steps, collect);
    return phase + 1 == groups_of(multi, job) + lead;
}

bool gpu_stager_add_steps(struct stager *stager, struct steps *steps)
{
    if (stager->copy.reducer == REDUCER_UNKNOWN && !stager->has_opened) {
        stager_open_collective(stager, steps);
        steps_wait(steps, &stager->job->reducer, REDUCER_CPU, stager->multi->comm->local_rank);
        return false;
    }
    if (stager->copy.reducer == REDUCER_UNKNOWN)
        stager->copy.reducer = flag_load(&stager->job->reducer);
    if (stager->copy.reducer == REDUCER_CPU)
        return stager_add_steps(stager, steps);
    stager_open_collective(stager, steps);
    return add_phase(stager, stager->phase++, steps) && stager_close_collective(stager, steps);
}
