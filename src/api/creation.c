#include "api/creation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/arguments.h"
#include "api/start.h"
#include "base/trace.h"
#include "monitor/journal.h"
#include "monitor/survivors.h"
#include "monitor/watchdog.h"
#include "multinode/multinode.h"

struct job {
    const struct creation *creation;
    const struct job *after; /* an earlier one on the same parent */
    pthread_t thread;
    bool must_be_joined;
    ferry_comm *comm;
    ferry_status status;
    char *complaint;
};

struct ballot {
    int color, key;
};

static ferry_status gather_ballots(const struct creation *creation, struct ballot *ballots)
{
    struct ballot own = {creation->color, creation->key};
    struct arguments arguments = {.operation = OPERATION_SPLIT,
                                  .comm = creation->parent,
                                  .send = &own,
                                  .recv = ballots,
                                  .count = sizeof own,
                                  .type = FERRY_UINT8,
                                  .site = creation->site};
    struct request request;
    TRY(comm_failure(creation->parent));
    TRY(arguments_check(&arguments, &request, NULL));
    TRY(arguments_locate(&arguments, (struct earlier_calls){0}, &request));
    /* Not through arguments_submit, which would add it to an open group. */
    return start_alone(&request);
}

static ferry_status join(const struct placement *placement, struct gpu *gpu, struct wishes wishes,
                         struct ancestry ancestry, ferry_comm **comm)
{
    struct journal *journal = journal_open(placement);
    ferry_status status = comm_create(placement, gpu, wishes, ancestry, comm);
    if (status != FERRY_OK) {
        journal_close(journal);
        return status;
    }
    watchdog_give_journal(*comm, journal);
    if ((*comm)->multinode)
        status = multinode_finish_joining(*comm);
    if (status == FERRY_OK) {
        journal_show_joined(*comm,
                            (*comm)->multinode ? "network" : links_path_name((*comm)->links.path));
        return FERRY_OK;
    }
    comm_fail(*comm, status);
    status = comm_destroy(*comm);
    *comm = NULL;
    return status;
}

/* Its machines meet at that of its lowest rank in the parent. */
static ferry_status join_offspring(const struct creation *creation, struct placement placement,
                                   const bool *is_member, ferry_comm **comm)
{
    ferry_comm *parent = creation->parent;
    int first = -1;
    placement.pose = parent->pose;
    for (int rank = 0; parent->multinode && rank < parent->size; rank++) {
        first = first < 0 && is_member[rank] ? rank : first;
        if (is_member[rank] &&
            multinode_machine_of(parent, rank) != multinode_machine_of(parent, first))
            placement.spread = SPREAD_MACHINES;
    }
    if (placement.spread == SPREAD_MACHINES)
        placement.root = multinode_contact_of(parent, first);
    return join(&placement, creation->gpu, parent->links.wishes,
                (struct ancestry){creation->test, parent, is_member, creation->aborts}, comm);
}

static ferry_status split(const struct creation *creation, ferry_comm **comm)
{
    ferry_comm *parent = creation->parent;
    struct ballot ballots[FERRY_MAX_JOB_RANKS];
    bool is_member[FERRY_MAX_JOB_RANKS] = {0};
    TRY(gather_ballots(creation, ballots));
    uint64_t label[] = {CREATION_SPLIT, ++parent->occasions, (uint64_t)creation->color};
    if (creation->color == FERRY_NO_COLOR)
        return FERRY_OK;
    struct placement placement = {.secret = secret_derive(parent->secret, label, sizeof label)};
    for (int rank = 0; rank < parent->size; rank++)
        if ((is_member[rank] = ballots[rank].color == creation->color)) {
            placement.size++;
            placement.rank += ballots[rank].key < creation->key ||
                              (ballots[rank].key == creation->key && rank < parent->rank);
        }
    return join_offspring(creation, placement, is_member, comm);
}

static ferry_status shrink(const struct creation *creation, ferry_comm **comm)
{
    ferry_comm *parent = creation->parent;
    bool is_member[FERRY_MAX_JOB_RANKS];
    if (parent->is_inherited)
        return comm_report_failure(parent);
    for (int rank = 0; rank < FERRY_MAX_JOB_RANKS; rank++)
        is_member[rank] = !creation->is_excluded[rank];
    struct placement placement = {0};
    if (parent->multinode)
        TRY(multinode_find_survivors(parent, is_member, &placement.secret));
    else
        TRY(survivors_agree(parent, is_member, &placement.secret));
    for (int rank = 0; rank < parent->size; rank++) {
        placement.size += is_member[rank];
        placement.rank += is_member[rank] && rank < parent->rank;
    }
    TRY(join_offspring(creation, placement, is_member, comm));
    if (parent->multinode)
        multinode_note_shrunk(parent, is_member);
    return FERRY_OK;
}

/* The trace's clock may be set meanwhile, so this goes into it only at the end. */
static ferry_status join_afresh(const struct creation *creation, ferry_comm **comm)
{
    struct trace_span span = {"join", "host", .start = clock_now()};
    trace_push(span.name);
    ferry_status status = join(&creation->placement, creation->gpu, creation->wishes,
                               (struct ancestry){.test = creation->test}, comm);
    span.end = clock_now();
    trace_span(TRACK_OF_THREAD, &span);
    trace_pop();
    return status;
}

static ferry_status create(const struct creation *creation, ferry_comm **comm)
{
    TRY(trace_open(creation->placement.rank));
    if (creation->kind == CREATION_JOIN)
        return join_afresh(creation, comm);
    TRACED(creation->kind == CREATION_SPLIT ? "split" : "shrink");
    return (creation->kind == CREATION_SPLIT ? split : shrink)(creation, comm);
}

ferry_status creations_skip(const struct creation *creations, size_t count, ferry_status status)
{
    for (size_t i = 0; i < count; i++)
        if (creations[i].kind == CREATION_SPLIT && creations[i].parent)
            comm_fail_skipped(creations[i].parent);
    return status;
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    if (job->after)
        pthread_join(job->after->thread, NULL);
    job->status = create(job->creation, &job->comm);
    if (job->status != FERRY_OK)
        job->complaint = strdup(ferry_last_error());
    return NULL;
}

/* Starts a thread for each, which first joins the thread before it on the same parent. */
static void start_jobs(struct job *jobs, const struct creation *creations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct job *job = &jobs[i];
        struct job *earlier = NULL;
        for (struct job *other = jobs; creations[i].parent && other < job; other++)
            if (other->creation->parent == creations[i].parent && other->must_be_joined)
                earlier = other;
        *job = (struct job){.creation = &creations[i], .after = earlier};
        errno = pthread_create(&job->thread, NULL, run_job, job);
        job->must_be_joined = errno == 0;
        if (!job->must_be_joined) {
            job->status = creations_skip(job->creation, 1, error_system("start a thread"));
            job->complaint = strdup(ferry_last_error());
        } else if (earlier) {
            earlier->must_be_joined = false;
        }
    }
}

/* The failure of a rank itself says more than what the others heard of it. */
static const struct job *find_cause(const struct job *jobs, size_t count)
{
    const struct job *cause = NULL;
    for (const struct job *job = jobs; job < jobs + count; job++)
        if (job->status != FERRY_OK && (!cause || cause->status == FERRY_ERR_PEER))
            cause = job;
    return cause;
}

static ferry_status collect_results(const struct job *jobs, size_t count)
{
    const struct job *cause = find_cause(jobs, count);
    for (const struct job *job = jobs; job < jobs + count; job++) {
        if (job->creation->parent)
            comm_note_caller(job->creation->parent);
        if (job->comm)
            flag_store(&job->comm->own->caller, (uint64_t)pthread_self());
        if (!cause)
            *job->creation->result = job->comm;
        else if (job->comm)
            comm_destroy(job->comm);
    }
    return cause ? error_set(cause->status, "%s", cause->complaint ? cause->complaint : "")
                 : FERRY_OK;
}

ferry_status creations_run(const struct creation *creations, size_t count)
{
    if (count == 0)
        return FERRY_OK;
    if (count == 1) {
        ferry_comm *comm = NULL;
        TRY(create(creations, &comm));
        *creations->result = comm;
        return FERRY_OK;
    }
    struct job *jobs = malloc(count * sizeof *jobs);
    if (!jobs)
        return creations_skip(creations, count, error_system("allocate memory"));
    start_jobs(jobs, creations, count);
    for (size_t i = 0; i < count; i++)
        if (jobs[i].must_be_joined)
            pthread_join(jobs[i].thread, NULL);
    ferry_status status = collect_results(jobs, count);
    for (size_t i = 0; i < count; i++)
        free(jobs[i].complaint);
    free(jobs);
    return status;
}
