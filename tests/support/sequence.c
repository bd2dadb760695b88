#include "support/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "support/random.h"

enum {
    MAX_STEPS = 6,
    REPLAYS = 3
};

struct step {
    int comm, stream;
    bool joins_group; /* of the step before it */
};

/* What one thread holds. All threads draw the same numbers from `random`. */
struct run {
    const struct sequence *sequence;
    struct rank *ranks;
    int driven;
    ferry_comm *comms[FERRY_MAX_RANKS][2];
    uint64_t random, own_random;
};

struct batch {
    struct run *run;
    int length;
    bool is_captured;
    struct step steps[MAX_STEPS];
    struct trial *trials; /* MAX_STEPS for each driven rank */
};

static struct trial *trial_at(const struct batch *batch, int local, int step)
{
    return &batch->trials[local * MAX_STEPS + step];
}

/* Allocating and freeing wait for the whole context, where another thread's call may be pending. */
static void fence_threads(const struct run *run)
{
    if (run->ranks->job->per_process > 1)
        job_barrier(run->ranks);
}

static int choose_kinds(struct run *run, bool is_captured)
{
    int kinds = run->sequence->kinds ? run->sequence->kinds : KINDS_COMMON;
    if (is_captured)
        kinds &= KINDS_DEVICE | 1 << MEMORY_MANAGED;
    /* Calls in which all ranks bring the same kind have paths of their own. */
    int uniform = random_one_in(&run->random, 3) ? KINDS_HOST : 1 << MEMORY_DEVICE;
    return random_one_in(&run->random, 2) && (kinds & uniform) ? kinds & uniform : kinds;
}

static void plan_step(struct batch *batch, int index)
{
    struct run *run = batch->run;
    const struct sequence *sequence = run->sequence;
    uint64_t *random = &run->random;
    struct step *step = &batch->steps[index];
    struct call call =
        call_random(random, run->ranks->size, sequence->bytes ? sequence->bytes : 128 * KIB);
    step->comm = !sequence->one_comm && random_one_in(random, 4);
    step->stream = batch->is_captured ? 0 : (int)random_below(&run->own_random, RANK_STREAMS);
    if (index > 0 && run->ranks->size <= 8 && random_one_in(random, 2))
        call_feed(&call, &trial_at(batch, 0, index - 1)->call);
    if (call.source)
        *step = (struct step){.comm = step[-1].comm, .stream = step[-1].stream};
    else
        step->joins_group = index > 0 && random_one_in(random, 3);

    int kinds = choose_kinds(run, batch->is_captured);
    bool is_misaligned = random_one_in(random, 2);
    for (int local = 0; local < run->driven; local++) {
        struct trial *trial = trial_at(batch, local, index);
        *trial = (struct trial){.rank = run->ranks + local,
                                .call = call,
                                .comm = run->comms[local][step->comm],
                                .kinds = kinds,
                                .is_misaligned = is_misaligned,
                                .source = call.source ? trial - 1 : NULL};
        trial_prepare(trial);
    }
}

static struct batch batch_create(struct run *run, int length, bool is_captured)
{
    struct batch batch = {.run = run, .length = length, .is_captured = is_captured};
    batch.trials = allocate((size_t)run->driven * MAX_STEPS * sizeof *batch.trials);
    for (int step = 0; step < length; step++)
        plan_step(&batch, step);
    fence_threads(run);
    return batch;
}

static void issue_group(struct batch *batch, int first, int steps)
{
    struct run *run = batch->run;
    bool is_grouped = steps > 1 || run->driven > 1;
    bool rank_by_rank = random_one_in(&run->own_random, 2);
    if (random_one_in(&run->own_random, 8))
        sleep_seconds((double)random_below(&run->own_random, 2000) * 1e-6);
    if (is_grouped)
        CHECK_OK(ferry_group_start());
    for (int i = 0; i < steps * run->driven; i++) {
        int local = rank_by_rank ? i / steps : i % run->driven;
        int step = first + (rank_by_rank ? i % steps : i / run->driven);
        cu_stream stream = run->ranks[local].streams[batch->steps[step].stream];
        CHECK_OK(trial_issue(trial_at(batch, local, step), stream));
    }
    if (is_grouped)
        CHECK_OK(ferry_group_end());
}

static void batch_issue(struct batch *batch)
{
    for (int first = 0, end = 1; first < batch->length; first = end++) {
        while (end < batch->length && batch->steps[end].joins_group)
            end++;
        issue_group(batch, first, end - first);
    }
}

static void batch_verify(struct batch *batch)
{
    struct run *run = batch->run;
    for (int local = 0; local < run->driven; local++)
        for (int step = 0; step < batch->length; step++) {
            struct trial *trial = trial_at(batch, local, step);
            CHECK_OK(rank_settle(trial->rank, trial->comm, FERRY_OK));
            trial_verify(trial);
        }
    fence_threads(run);
}

static void batch_free(struct batch *batch)
{
    for (int i = 0; i < batch->run->driven * MAX_STEPS; i++)
        trial_free(&batch->trials[i]);
    free(batch->trials);
}

static void run_plain(struct run *run, int length)
{
    struct batch batch = batch_create(run, length, false);
    batch_issue(&batch);
    batch_verify(&batch);
    batch_free(&batch);
}

static void replay(struct batch *batch, const cu_graph_exec *graphs, uint64_t round)
{
    struct run *run = batch->run;
    for (int local = 0; local < run->driven; local++)
        for (int step = 0; step < batch->length; step++)
            trial_load(trial_at(batch, local, step), round);
    /* Plain calls go in right behind the replay, on the same stream. */
    struct batch behind = batch_create(run, (int)random_below(&run->random, 3), false);
    for (int step = 0; step < behind.length; step++)
        behind.steps[step].stream = 0;
    for (int local = 0; local < run->driven; local++) {
        rank_enter(run->ranks + local);
        CHECK_CUDA(cu_user.graph_launch(graphs[local], run->ranks[local].stream));
    }
    batch_issue(&behind);
    batch_verify(batch);
    batch_verify(&behind);
    batch_free(&behind);
}

static void run_captured(struct run *run, int length)
{
    struct batch batch = batch_create(run, length, true);
    cu_graph_exec graphs[FERRY_MAX_RANKS] = {0};
    for (int local = 0; local < run->driven; local++) {
        rank_enter(run->ranks + local);
        graph_begin(run->ranks[local].stream, run->ranks->job->per_process <= 1);
    }
    batch_issue(&batch);
    /* Instantiating is not allowed while this thread still captures another stream. */
    cu_graph captured[FERRY_MAX_RANKS] = {0};
    for (int local = 0; local < run->driven; local++)
        captured[local] = graph_end_capture(run->ranks[local].stream);
    fence_threads(run);
    for (int local = 0; local < run->driven; local++) {
        rank_enter(run->ranks + local);
        graphs[local] = graph_instantiate(captured[local]);
    }
    for (uint64_t round = 1; round <= REPLAYS; round++)
        replay(&batch, graphs, round);
    for (int local = 0; local < run->driven; local++)
        CHECK_CUDA(cu_user.graph_exec_destroy(graphs[local]));
    batch_free(&batch);
}

/* The second communicator has the ranks in reverse. */
static void split_reversed(struct run *run)
{
    CHECK_OK(ferry_group_start());
    for (int local = 0; local < run->driven; local++) {
        const struct rank *rank = run->ranks + local;
        CHECK_OK(ferry_comm_split(rank->comm, 0, -rank->index, &run->comms[local][1]));
    }
    CHECK_OK(ferry_group_end());
}

void sequence_run(struct rank *first, const struct sequence *sequence)
{
    struct run run = {.sequence = sequence,
                      .ranks = first,
                      .driven = first->driven,
                      .random = suite.seed,
                      .own_random = random_derive(~suite.seed, (uint64_t)first->index)};
    for (int local = 0; local < run.driven; local++) {
        run.comms[local][0] = first[local].comm;
        const char *path = ferry_comm_path(first[local].comm);
        const char *expected = suite.backend == ON_HOST ? "cpu" : sequence->path;
        if (job_machines(first->job) > 1)
            expected = "network";
        CHECK_THAT(!expected || strcmp(path, expected) == 0, "the path is %s, not %s", path,
                   expected);
    }
    if (!sequence->one_comm)
        split_reversed(&run);
    for (int batch = 0; batch < sequence->batches; batch++) {
        int length = 1 + (int)random_below(&run.random, MAX_STEPS);
        /* The very first call is captured, with no warm-up. */
        if (sequence->captures && batch % 2 == 0)
            run_captured(&run, length);
        else
            run_plain(&run, length);
    }
    for (int local = 0; local < run.driven; local++)
        CHECK_OK(ferry_comm_destroy(run.comms[local][1]));
}

void sequence_body(struct rank *first)
{
    sequence_run(first, first->job->argument);
}

void sequence_case(const char *name, int backends, struct job job, struct sequence sequence)
{
    job.body = sequence_body;
    job.argument = &sequence;
    job.seconds = 90;
    job_case(name, backends, job);
}
