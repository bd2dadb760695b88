/* A link is cut, a rank is killed or a machine goes down, at a random point of a random job across
 * machines. --kills sets the number of jobs. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/hosts.h"
#include "support/random.h"
#include "support/trial.h"

#define LINK_TIMEOUT "FERRY_LINK_TIMEOUT=500ms"

enum {
    MOST_MACHINES = 5,
    MOST_RANKS = 8,
    CALLS = 3
};

enum kind {
    CUT_LINK,
    KILLED_RANK,
    DEAD_MACHINE, /* its link goes first, so no socket is closed */
    KINDS
};

struct fault {
    enum kind kind;
    int rank; /* the victim, or one on its machine */
    double delay;
    uint64_t seed;
};

static struct tally {
    _Atomic double struck_at;
    _Atomic pid_t processes[MOST_RANKS];
    _Atomic long errors, verified;
} * tally;

static int machine_of(const struct job *job, int rank)
{
    return rank * job->machines / job->ranks;
}

static bool is_struck(const struct job *job, int rank)
{
    const struct fault *fault = job->argument;
    return fault->kind == KILLED_RANK ? rank == fault->rank
                                      : machine_of(job, rank) == machine_of(job, fault->rank);
}

static void *strike(void *argument)
{
    const struct job *job = argument;
    const struct fault *fault = job->argument;
    sleep_seconds(fault->delay);
    tally->struck_at = seconds_now();
    if (fault->kind != KILLED_RANK)
        hosts_cut(machine_of(job, fault->rank));
    if (fault->kind == CUT_LINK)
        return NULL;
    for (int rank = 0; rank < job->ranks; rank++)
        if (rank != fault->rank && is_struck(job, rank))
            CHECK(kill(tally->processes[rank], SIGKILL) == 0);
    kill(getpid(), SIGKILL);
    return NULL;
}

/* One on the other side of the fault, as seen from `own`. */
static bool names_lost_rank(const struct job *job, int own, const char *message)
{
    for (int rank = 0; rank < job->ranks; rank++)
        if (is_struck(job, rank) != is_struck(job, own) &&
            (strstr(message, fact("rank %d (process", rank)) ||
             strstr(message, fact("nothing from rank %d ", rank)) ||
             strstr(message, fact("cannot reach rank %d:", rank))))
            return true;
    return false;
}

static ferry_status call_until_failure(struct rank *rank, struct trial *trials)
{
    for (uint64_t round = 0;; round++) {
        struct trial *trial = &trials[round % CALLS];
        trial_load(trial, round);
        ferry_status status =
            rank_settle(rank, rank->comm, WATCH(trial_issue(trial, rank->stream)));
        if (status != FERRY_OK)
            return status;
        trial_verify(trial);
        tally->verified++;
    }
}

static void meet_fault(struct rank *rank)
{
    const struct fault *fault = rank->job->argument;
    uint64_t random = fault->seed;
    struct trial trials[CALLS];
    for (int i = 0; i < CALLS; i++) {
        /* The first needs every rank. */
        struct call sum = {.type = FERRY_INT32, .count = 1 + random_below(&random, 300000)};
        trials[i] = (struct trial){.rank = rank,
                                   .call = i ? call_random(&random, rank->size, 256 * KIB) : sum};
        trial_prepare(&trials[i]);
    }
    tally->processes[rank->index] = getpid();
    job_barrier(rank);
    pthread_t striker = {0};
    if (rank->index == fault->rank)
        CHECK(pthread_create(&striker, NULL, strike, (void *)rank->job) == 0);

    ferry_status status = call_until_failure(rank, trials);
    /* Its turn to die comes in a moment. */
    while (fault->kind != CUT_LINK && tally->struck_at > 0 && is_struck(rank->job, rank->index))
        sleep_seconds(1);
    CHECK_STATUS(status, FERRY_ERR_PEER);
    CHECK_THAT(tally->struck_at > 0 && names_lost_rank(rank->job, rank->index, ferry_last_error()),
               "the error is: %s", ferry_last_error());
    CHECK_THAT(seconds_now() - tally->struck_at < 1 + FAILURE_SECONDS, "the error took %.1f s",
               seconds_now() - tally->struck_at);
    tally->errors++;
    if (rank->index == fault->rank)
        CHECK(pthread_join(striker, NULL) == 0);
    for (int i = 0; i < CALLS; i++)
        trial_free(&trials[i]);
    job_barrier(rank);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

static void run_jobs(const void *unused)
{
    (void)unused;
    if (!hosts_make(MOST_MACHINES))
        suite_skip("network namespaces cannot be made here");
    tally = allocate_shared(sizeof *tally);
    uint64_t random = suite.seed;
    for (int i = 0; i < suite.kills; i++) {
        struct job job = {meet_fault, .machines = 2 + (int)random_below(&random, MOST_MACHINES - 1),
                          .victims = UINT64_MAX, .environment = LINK_TIMEOUT};
        job.ranks = job.machines + (int)random_below(&random, MOST_RANKS + 1U - job.machines);
        struct fault fault = {i % KINDS, .rank = (int)random_below(&random, (uint64_t)job.ranks)};
        fault.delay = 1e-4 * (double)random_below(&random, 1000);
        fault.seed = random_next(&random);
        job.argument = &fault;
        tally->struck_at = 0;
        check_describe("job %d: fault %d at rank %d of %d, on %d machines", i, fault.kind,
                       fault.rank, job.ranks, job.machines);
        job_run(&job);
        hosts_mend(machine_of(&job, fault.rank));
    }
    printf("    %d faults, %ld errors on survivors, %ld results verified\n", suite.kills,
           tally->errors, tally->verified);
}

void suite_cases(void)
{
    suite_case("faults", ON_HOST, run_jobs, NULL);
}
