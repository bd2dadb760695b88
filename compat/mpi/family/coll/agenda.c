#include "coll/agenda.h"

#include "core/thread.h"

/* Seconds for which the thread stays awake after a job. Waking it takes longer than a short one. */
#define ALERT_TIME 1e-3

/* Seconds for which it leaves a new job alone. The program's next step is mostly a launch, which
 * the job's own would hold up, or a wait, which runs the job sooner. */
#define HEAD_START 8e-6

static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static atomic_ulong turns_ended;
static atomic_uint events; /* starts and ends of jobs that are not blocking */

static _Atomic double first_added; /* when the list was last empty */

static pthread_t thread;
static bool has_thread;
static atomic_bool must_stop;

void agenda_add(struct job *job)
{
    job->is_done = false;
    pthread_mutex_lock(&lock);
    if (!job->is_blocking && TAILQ_EMPTY(&jobs))
        first_added = thread_seconds();
    TAILQ_INSERT_TAIL(&jobs, job, link);
    pthread_mutex_unlock(&lock);
    ballot_arrive(job->voter.ballot, job->voter.communicator);
    if (!job->is_blocking) {
        events++;
        pthread_cond_signal(&has_work);
    }
}

void agenda_remove(struct job *job)
{
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&jobs, job, link);
    pthread_mutex_unlock(&lock);
}

/* A job that runs is off the list, and so the next is not found until its turn has ended. */
static struct job *take_next(const struct job *awaited)
{
    if (commons_of(machine.local_rank)->turns == turns_ended || pthread_mutex_trylock(&lock) != 0)
        return NULL;
    struct job *job = TAILQ_FIRST(&jobs);
    while (job && job->voter.ballot->turns[machine.local_rank] != turns_ended + 1)
        job = TAILQ_NEXT(job, link);
    if (job && job->is_blocking && job != awaited)
        job = NULL;
    if (job)
        TAILQ_REMOVE(&jobs, job, link);
    pthread_mutex_unlock(&lock);
    return job;
}

void agenda_work(const struct job *awaited)
{
    struct job *job = take_next(awaited);
    if (!job)
        return;
    job_run(job);
    turns_ended++;
    if (!job->is_blocking)
        events++;
    job->is_done = true;
}

static void sleep_while_empty(void)
{
    pthread_mutex_lock(&lock);
    while (TAILQ_EMPTY(&jobs) && !must_stop)
        pthread_cond_wait(&has_work, &lock);
    pthread_mutex_unlock(&lock);
}

/* On a core that it shares with its rank, only a thread that sleeps gets to run soon. */
static void *serve(void *unused)
{
    cpu_set_t cores;
    bool may_spin = sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
    unsigned seen = 0;
    for (double since = thread_seconds(); !must_stop;) {
        double now = thread_seconds();
        if (seen != events)
            since = now;
        seen = events;
        if (now - first_added >= HEAD_START)
            agenda_work(NULL);
        if (now - since > ALERT_TIME)
            sleep_while_empty();
        if (may_spin && (now - since <= ALERT_TIME || seen != events))
            sched_yield();
        else
            thread_nap(now - since);
    }
    return unused;
}

int agenda_start_thread(void)
{
    if (!has_thread)
        TRY(thread_start("ferry-mpi-coll", serve, NULL, &thread));
    has_thread = true;
    return MPI_SUCCESS;
}

void agenda_stop_thread(void)
{
    if (!has_thread)
        return;
    pthread_mutex_lock(&lock);
    must_stop = true;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&has_work);
    pthread_join(thread, NULL);
    has_thread = false;
    must_stop = false;
}
