/* The data of a reduction's round. It is combined in the slot's output: first the machine's ranks,
 * and then what each leg brings. */
#include <string.h>

#include "multinode/state.h"

/* Their sums could overflow on the way. */
static bool is_averaged_first(ferry_type type)
{
    return type == FERRY_FLOAT8_E4M3 || type == FERRY_FLOAT8_E5M2 || type == FERRY_FLOAT16;
}

int reducing_operator(const struct signature *signature, bool is_first, bool is_last)
{
    if (signature->op == COMBINE_SCALED_SUM)
        return is_first ? COMBINE_SCALED_SUM : FERRY_SUM;
    bool divides = is_averaged_first(signature->type) ? is_first : is_last;
    if (signature->op == FERRY_AVG && !divides)
        return FERRY_SUM;
    return signature->op;
}

static void combine(const struct multinode *multi, int op, const void *const *sources, int count,
                    void *target, size_t bytes)
{
    combine_on_cpu(&(struct combine){.op = op,
                                     .type = multi->progress.job->header.signature.type,
                                     .bytes = bytes,
                                     .source_count = count,
                                     .target_count = 1,
                                     .sources = sources,
                                     .targets = &target,
                                     .scales = multi->shared->states->scale,
                                     .scale_stride = sizeof *multi->shared->states,
                                     .divisor = multi->comm->size});
}

/* The blocks of a reduce-scatter lie in the order of the grid. */
static void share_out(const struct multinode *multi, struct round *round)
{
    const struct job *job = multi->progress.job;
    struct shape shape = layout_shape(multi, job, -1);
    if (!shape.traits->splits_send) {
        int home = grid_home(&multi->grid, multi->roster.machine_of[shape.root]);
        round->bytes =
            span_chunk((struct span){0, job->block_bytes}, round->number, job->cell_bytes).bytes;
        for (int machine = 0; shape.traits->root_receives && machine <= multi->grid.core; machine++)
            round->bounds[machine] = machine <= home ? 0 : round->bytes;
        return;
    }
    round->bytes = round->bounds[0] = 0;
    for (int place = 0; place < shape.size; place++) {
        int to = multi->order[place];
        round->bytes +=
            span_chunk(shape_sends(&shape, shape.rank, to), round->number, job->cell_bytes).bytes;
        round->bounds[grid_home(&multi->grid, multi->roster.machine_of[to]) + 1] = round->bytes;
    }
}

void reducing_begin(struct multinode *multi, struct round *round)
{
    const struct job *job = multi->progress.job;
    const void *sources[FERRY_MAX_RANKS] = {0};
    int op = reducing_operator(&job->header.signature, true, false);
    share_out(multi, round);
    if (job->reducer == REDUCER_GPUS) {
        round->partial = layout_output(multi, round->number);
        return;
    }
    for (int local_rank = 0; local_rank < multi->comm->local_size; local_rank++)
        sources[local_rank] = job->input ? job->input + round->number * job->cell_bytes
                                         : layout_input(multi, local_rank, round->number);
    round->partial = *sources;
    if (multi->comm->local_size == 1 && op != FERRY_AVG && op != COMBINE_SCALED_SUM)
        return;
    round->partial = layout_output(multi, round->number);
    combine(multi, op, sources, multi->comm->local_size, layout_output(multi, round->number),
            round->bytes);
}

/* As the grid would have, so that the bits do not depend on the size. The values are overwritten.
 */
static void combine_all(const struct multinode *multi, char *const *values, char *result,
                        size_t bytes)
{
    const struct grid *grid = &multi->grid;
    const struct signature *signature = &multi->progress.job->header.signature;
    for (int home = 0; home < grid->machines - grid->core; home++)
        combine(multi, reducing_operator(signature, false, false),
                (const void *[]){values[home], values[home + grid->core]}, 2, values[home], bytes);
    for (int side = 0, lines = grid->core; side < grid->side_count; side++) {
        lines /= grid->sides[side];
        for (int line = 0; line < lines; line++) {
            const void *sources[LONGEST_SIDE];
            for (int place = 0; place < grid->sides[side]; place++)
                sources[place] = values[line + place * lines];
            combine(multi, reducing_operator(signature, false, lines == 1), sources,
                    grid->sides[side], lines == 1 ? result : values[line], bytes);
        }
    }
}

static void combine_leg(const struct multinode *multi, const struct round *round, char *const *data,
                        char *output)
{
    const struct leg *leg = &round->hops;
    struct span range = leg->hops->in;
    char *values[MOST_HOPS + 1];
    for (int i = 0; i < leg->count; i++)
        values[i + (i >= leg->own_place)] = data[i];
    values[leg->own_place] = (char *)round->partial + range.offset;
    if (!leg->joins_all) {
        combine(
            multi,
            reducing_operator(&multi->progress.job->header.signature, false, leg->ends_combining),
            (const void *const *)values, leg->count + 1, output + range.offset, range.bytes);
        return;
    }
    char *own = layout_output(multi, round->number) + range.offset;
    if (own != values[leg->own_place])
        values[leg->own_place] = memcpy(own, values[leg->own_place], range.bytes);
    combine_all(multi, values, output + range.offset, range.bytes);
}

/* Only by the last side have all ranks agreed. */
static char *output_of(const struct multinode *multi, const struct round *round)
{
    const struct job *job = multi->progress.job;
    return job->output && round->leg >= multi->grid.side_count
               ? job->output + round->number * job->cell_bytes
               : layout_output(multi, round->number);
}

bool reducing_overwrites_sent(const struct multinode *multi, const struct round *round)
{
    struct span in = round->hops.hops->in, out = round->hops.hops->out;
    return round->partial == output_of(multi, round) && in.offset < out.offset + out.bytes &&
           out.offset < in.offset + in.bytes;
}

void reducing_receive(struct multinode *multi, struct round *round, char *const *data)
{
    const struct leg *leg = &round->hops;
    char *output = output_of(multi, round);
    size_t bytes = 0;
    for (int i = 0; i < leg->count; i++) {
        bytes += leg->hops[i].in.bytes;
        if (!leg->combines)
            memcpy(output + leg->hops[i].in.offset, data[i], leg->hops[i].in.bytes);
    }
    if (!bytes)
        return;
    if (leg->combines)
        combine_leg(multi, round, data, output);
    round->partial = output;
}
