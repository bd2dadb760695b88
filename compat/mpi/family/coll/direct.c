#include "coll/direct.h"

#include "coll/agenda.h"
#include "core/checking.h"
#include "core/gpu.h"
#include "core/operation.h"
#include "core/patience.h"

enum {
    /* Below this a rooted collective is left to the MPI, in which the ranks need not wait for each
     * other. */
    LEAST_ROOTED_BYTES = 32 * 1024
};

static size_t first_block_bytes(const struct operand *operand)
{
    struct data block = {0};
    if (operand->arg)
        operand_block(operand, operand->first, &block);
    return block.bytes;
}

/* Open MPI 4.1 swaps the blocks of a non-blocking all-to-all if both neighbours on an axis are the
 * same. The result must not depend on who runs it. */
static bool mpi_may_differ(const struct call *call, const struct communicator *communicator)
{
    bool has_twins = false;
#ifdef OPEN_MPI
    const int *ranks = communicator->source_ranks;
    for (int i = 0; communicator->topology == MPI_CART && i < communicator->sources; i += 2)
        has_twins |= ranks[i] == ranks[i + 1] && ranks[i] != MPI_PROC_NULL;
#endif
    (void)communicator;
    return has_twins && call_has(call, ARG_REQUEST) && call_variant(call) == COLL_ALLTOALL;
}

/* The ranks must come to the same answer, so it rests only on what MPI has them agree on. */
static bool is_worth_a_ballot(const struct call *call, const struct communicator *communicator,
                              const struct operand operands[SIDES])
{
    if (!communicator->is_local || !machine.lender || communicator->size == 1)
        return false;
    if (call_is(call, NEIGHBOURS))
        return communicator->topology != MPI_UNDEFINED && !mpi_may_differ(call, communicator);
    if (call_has(call, ARG_SEND_COUNTS) || call_has(call, ARG_RECV_COUNTS))
        return true;
    size_t bytes = first_block_bytes(&operands[operands[INPUT].arg ? INPUT : OUTPUT]);
    return bytes >= (call_has(call, ARG_ROOT) ? LEAST_ROOTED_BYTES : 1);
}

static bool is_a_copy(const struct call *call, const struct communicator *communicator,
                      const struct operand operands[SIDES])
{
    return communicator->size == 1 && !communicator->is_inter && !call_is(call, NEIGHBOURS) &&
           operands_on_gpu(operands) &&
           (!operands[OUTPUT].arg ||
            first_block_bytes(&operands[INPUT]) == first_block_bytes(&operands[OUTPUT]));
}

static void count_run(const struct job *job)
{
    if (job->error)
        return;
    machine.direct_collectives += job->has_stayed_on_gpu;
    for (int side = 0; side < SIDES; side++)
        if (job->sides[side].on_gpu && !job->has_stayed_on_gpu)
            machine.staged_bytes += job->sides[side].total;
}

/* A peer may need this rank's MPI before it can arrive. */
static bool wait_unless_declined(struct job *job)
{
    const struct ballot *ballot = job->voter.ballot;
    agenda_add(job);
    layer_unlock();
    for (int spins = 0; agenda_work(job), !job->is_done && !ballot->is_declined;) {
        machine_progress_mpi();
        pause_after(&spins);
    }
    layer_lock();
    if (!job->is_done)
        agenda_remove(job);
    return job->is_done;
}

/* Its ranks can wait for each other, so it goes to the MPI if any has memory that does not fit. */
static bool run_blocking(struct job *job, const struct call *call,
                         const struct operand operands[SIDES])
{
    struct ballot *ballot = job->voter.ballot;
    bool has_run = !ballot || job->fits;
    job->is_blocking = true;
    if (has_run)
        job_make(job, call, operands);
    if (!ballot)
        job_run(job);
    else if (job->fits)
        has_run = wait_unless_declined(job);
    else
        ballot->is_declined = true;
    if (has_run)
        count_run(job);
    if (has_run && !job->has_stayed_on_gpu)
        checking_use_operands(call, operands, NULL);
    job_destroy(job);
    if (ballot)
        ballot_release(ballot);
    return has_run;
}

struct requested {
    struct operation operation;
    struct job job;
    int spins;
};

/* Waiting for the default stream fails only if the context has, and then so does the job. */
static int start(struct operation *operation)
{
    struct requested *requested = (struct requested *)operation;
    struct job *job = &requested->job;
    const void *on_gpu =
        job->sides[INPUT].on_gpu ? job->sides[INPUT].on_gpu : job->sides[OUTPUT].on_gpu;
    if (operation->is_persistent && on_gpu)
        gpu_prepare(on_gpu);
    requested->spins = 0;
    if (job->voter.ballot) {
        agenda_add(job);
    } else {
        job_run(job);
        job->is_done = true;
    }
    return MPI_SUCCESS;
}

static void help(struct operation *operation)
{
    layer_unlock();
    agenda_work(NULL);
    layer_lock();
    (void)operation;
}

static bool finish(struct operation *operation)
{
    struct requested *requested = (struct requested *)operation;
    if (!requested->job.is_done) {
        machine_progress_mpi();
        pause_after(&requested->spins);
        return false;
    }
    operation->error = requested->job.error;
    count_run(&requested->job);
    return true;
}

static void release(struct operation *operation)
{
    struct job *job = &((struct requested *)operation)->job;
    job_destroy(job);
    if (job->voter.ballot)
        ballot_release(job->voter.ballot);
}

static const struct operation_kind requested_kind = {.bytes = sizeof(struct requested),
                                                     .start = start,
                                                     .help = help,
                                                     .finish = finish,
                                                     .release = release,
                                                     .shows_inner = true,
                                                     .only_shows_inner = true};

/* For the program to hold, as core/request.h explains. */
static int make_inner(struct operation *operation)
{
#ifdef OPEN_MPI
    static char unused;
    word words[CALL_WORDS] = {
        (word)&unused,          1, (word)MPI_BYTE, 0, (word)MPI_COMM_SELF, (word)MPI_INFO_NULL,
        (word)&operation->inner};
    if (operation->is_persistent && layer.real[CALL_MPI_Bcast_init])
        return layer_call(CALL_MPI_Bcast_init, words);
#endif
    (void)operation;
    return MPI_SUCCESS;
}

static int submit(const struct job *job, const struct call *call,
                  const struct operand operands[SIDES])
{
    struct requested *requested = operation_create(&requested_kind, call);
    if (!requested)
        return layer_out_of_memory();
    requested->job = *job;
    job_make(&requested->job, call, operands);
    int error = job->voter.ballot ? agenda_start_thread() : MPI_SUCCESS;
    if (!error)
        error = make_inner(&requested->operation);
    if (!error)
        return operation_submit(&requested->operation, call);
    operation_destroy(&requested->operation);
    return error;
}

bool direct_take(const struct call *call, struct communicator *communicator,
                 const struct operand operands[SIDES], int *error)
{
    bool blocks = !call_has(call, ARG_REQUEST);
    bool copies = is_a_copy(call, communicator, operands);
    if ((!copies && !is_worth_a_ballot(call, communicator, operands)) ||
        call_has_null(call, ARG_REQUEST))
        return false;
    struct reduction reduction = {FERRY_UINT8, FERRY_SUM};
    if (call_has(call, ARG_OP) &&
        !reduction_find(call_type(call, ARG_RECV_TYPE), call_op(call), &reduction))
        return false;
    if (blocks)
        ballots_prepare(communicator);
    if (!copies && !communicator->ledger)
        return false;
    const void *on_gpu = operands_on_gpu(operands);
    if (on_gpu)
        gpu_prepare(on_gpu);
    bool fits = job_would_fit(operands);
    /* `ferry check` cannot tell whose work a job is when another thread runs it. */
    bool would_open =
        fits && (blocks || (on_gpu && !ferry_is_checked)) && teams_have_room_for(communicator);
    struct ballot *ballot = copies ? NULL : ballot_find(communicator, would_open);
    if (!copies && !ballot)
        return false;
    struct job job = {.voter = {ballot, communicator, 0}, .reduction = reduction, .fits = fits};
    if (!blocks) {
        *error = submit(&job, call, operands);
        return true;
    }
    bool has_run = run_blocking(&job, call, operands);
    *error = job.error;
    return has_run;
}
