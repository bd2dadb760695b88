/* The buffer service works while a queued collective waits for a peer. */
#include <pthread.h>
#include <stdatomic.h>

#include "support/lending.h"
#include "support/paths.h"
#include "support/trial.h"

enum {
    BYTES = 100000,
    QUEUES = 8,
    SHAPES = 6
};

struct copies {
    struct spread from[SHAPES], to[SHAPES];
};

/* The last pair is for a loan. */
static void prepare(struct rank *rank, struct copies *copies, uint64_t seed)
{
    static const struct spread_plan plans[SHAPES][2] = {
        {{.kind = MEMORY_DEVICE}, {.kind = MEMORY_PAGEABLE}},
        {{.kind = MEMORY_PINNED}, {.kind = MEMORY_DEVICE}},
        {{.kind = MEMORY_PAGEABLE}, {.kind = MEMORY_DEVICE, .has_layout = true}},
        {{.kind = MEMORY_DEVICE, .has_layout = true}, {.kind = MEMORY_POOLED, .has_layout = true}},
        {{.kind = MEMORY_DEVICE}, {.kind = MEMORY_PAGEABLE, .has_layout = true}},
        {{.kind = MEMORY_DEVICE}, {.kind = MEMORY_DEVICE}},
    };
    for (int i = 0; i < 2 * SHAPES; i++) {
        struct spread_plan plan = plans[i / 2][i % 2];
        plan.bytes = BYTES;
        plan.unit = 16;
        plan.seed = seed + i % 2;
        (i % 2 ? copies->to : copies->from)[i / 2] = spread_create(rank, plan);
    }
}

static void run(ferry_lender *lender, const struct copies *copies, const ferry_loan *loan)
{
    for (int i = 0; i < SHAPES - 1; i++)
        CHECK_OK(ferry_copy(copies->to[i].view, copies->from[i].view, BYTES));
    CHECK_OK(ferry_loan_take(lender, loan, copies->to[SHAPES - 1].view, BYTES));
}

static void await_default_stream(const void *near, ferry_stream_state wanted)
{
    ferry_stream_state state = FERRY_STREAM_BUSY;
    while (state == FERRY_STREAM_BUSY)
        CHECK_OK(ferry_stream_poll_default(near, &state));
    CHECK(state == wanted);
}

/* Rank 1 joins the collective only when rank 0 has done its copies, unless `must_wait`. */
static void run_beside_collective(struct rank *rank, ferry_lender *lender, cu_stream stream,
                                  uint64_t seed)
{
    bool must_wait = rank->job->argument;
    struct copies copies;
    prepare(rank, &copies, seed);
    struct trial trial = trial_of_sum(rank, NULL, BYTES);
    ferry_view lent = copies.from[SHAPES - 1].view;
    CHECK_OK(ferry_lend(lender, lent, BYTES, 1 - rank->index, &tickets[rank->index]));
    job_barrier(rank);
    if (rank->index == 0) {
        CHECK_OK(trial_issue(&trial, stream));
        CHECK(!ferry_context_is_idle(lent.base) && !ferry_context_is_idle(NULL));
        CHECK(!ferry_context_hold(lent.base));
        await_default_stream(lent.base, stream ? FERRY_STREAM_IDLE : FERRY_STREAM_HELD);
    }
    if (must_wait) {
        job_barrier(rank);
        sleep_seconds(0.05 * rank->index);
    }
    if (rank->index == 0) {
        CHECK_OK(ferry_loan_detach(lender, &tickets[0]));
        run(lender, &copies, &tickets[1]);
    }
    if (!must_wait)
        job_barrier(rank);
    if (rank->index == 1) {
        CHECK_OK(trial_issue(&trial, stream));
        run(lender, &copies, &tickets[0]);
    }
    CHECK_OK(ferry_stream_wait(stream));
    CHECK(ferry_context_is_idle(lent.base));
    trial_finish(&trial);
    job_barrier(rank);
    for (int i = 0; i < SHAPES; i++) {
        spread_verify(&copies.to[i], seed, BYTES);
        spread_free(&copies.to[i]);
        spread_free(&copies.from[i]);
    }
}

/* Streams are dealt to the hardware queues in turn, so each queue is held up once. */
static void hold_up_each_queue(struct rank *rank)
{
    ferry_lender *lender = lending_start(rank);
    ferry_stream streams[QUEUES + 2] = {NULL};
    CHECK_OK(ferry_stream_borrow(NULL, &streams[1]));
    for (size_t i = 2; i < LENGTH(streams); i++)
        CHECK_CUDA(cu.stream_create(&streams[i], CU_STREAM_IS_NON_BLOCKING));
    for (size_t i = 0; i < LENGTH(streams); i++)
        run_beside_collective(rank, lender, streams[i], suite.seed + 2 * i);
    for (size_t i = 2; i < LENGTH(streams); i++)
        CHECK_CUDA(cu.stream_destroy(streams[i]));
    ferry_lender_destroy(lender);
}

static atomic_bool has_queued;

static void *queue_sum(void *trial)
{
    CHECK_OK(trial_issue(trial, NULL));
    has_queued = true;
    return NULL;
}

static void hold_back_other_thread(struct rank *rank)
{
    pthread_t thread;
    struct trial own = trial_of_sum(rank, NULL, BYTES);
    struct trial other = trial_of_sum(rank, NULL, BYTES);
    CHECK(ferry_context_hold(NULL) && !ferry_context_hold(NULL));
    CHECK_OK(trial_issue(&own, NULL));
    CHECK(pthread_create(&thread, NULL, queue_sum, &other) == 0);
    sleep_seconds(0.1);
    CHECK(!has_queued);
    ferry_context_release();
    pthread_join(thread, NULL);
    CHECK_OK(ferry_stream_wait(NULL));
    trial_finish(&own);
    trial_finish(&other);
}

static void wait_for_default_stream(struct rank *rank)
{
    cu_module kernels = kernels_load();
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 1, 1);
    CHECK_OK(ferry_stream_wait_default(values.data));
    kernel_spin(kernels, 0.1, NULL);
    kernel_add(kernels, values.data, 1, 2, NULL);
    CHECK_OK(ferry_stream_wait_default(values.data));
    float found = 0;
    CHECK_OK(ferry_copy((ferry_view){&found, NULL}, (ferry_view){values.data, NULL}, sizeof found));
    CHECK(found == 3);
    buffer_free(&values);
}

void suite_cases(void)
{
    job_case("hold", ON_DEVICES, (struct job){.body = hold_back_other_thread, .ranks = 2});
    struct job job = {.body = hold_up_each_queue, .ranks = 2, .seconds = 60};
    path_cases("pending",
               (struct path_choice){false, PATH_DEFAULT | PATH_KERNEL_WAIT,
                                    PATH_DEFAULT | PATH_KERNEL_WAIT},
               lending_run, job);
    job.environment = "SIM_QUEUES=2 CUDA_DEVICE_MAX_CONNECTIONS=2";
    lending_case("pending/two-queues", ON_DEVICES, job);
    job.environment = "SIM_STREAMS=moving";
    lending_case("pending/moving-streams", ON_SIM, job);
    job.environment = "SIM_STREAMS=moving SIM_QUEUES=2 SIM_DELAY=1200";
    lending_case("pending/late-answers", ON_SIM, job);
    job.environment = "SIM_MEMOPS=none";
    lending_case("pending/no-memory-operations", ON_SIM, job);
    job.environment = ONE_QUEUE;
    job.argument = "no queue is free";
    lending_case("pending/one-queue", ON_DEVICES, job);
    job_case("default-stream", ON_DEVICES,
             (struct job){.body = wait_for_default_stream, .ranks = 1, .no_comm = true});
}
