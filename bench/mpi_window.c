/* A put or a get with its flush, from each rank to its neighbour, under MPI_Win_lock_all. */
#include <mpi.h>

#include "mpi_messages.h"
#include "team.h"
#include "timing.h"

struct access {
    struct workload work;
    bool puts;
    MPI_Win window;
};

static void step(const void *state)
{
    const struct access *access = state;
    const struct workload *work = &access->work;
    int count = (int)work->count;
    int peer = access->puts ? next_rank() : previous_rank();
    if (access->puts)
        MPI_Put(work->send, count, MPI_FLOAT, peer, 0, count, MPI_FLOAT, access->window);
    else
        MPI_Get(work->recv, count, MPI_FLOAT, peer, 0, count, MPI_FLOAT, access->window);
    MPI_Win_flush(peer, access->window);
}

/* The lock or the flush of a peer that is behind may need this rank in the MPI. */
static void serve_peer(const void *state)
{
    (void)state;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void time_accesses(bool puts, struct bench_report *report)
{
    const struct bench_options *options = report->options;
    struct workload_buffers buffers = message_buffers_create(options);
    for (int i = 0; i < options->size_count; i++) {
        struct access access = {workload_lay_out(&buffers, OPERATION_RING, options->sizes[i]), puts,
                                MPI_WIN_NULL};
        struct workload *work = &access.work;
        workload_prepare(work);
        MPI_Win_create(puts ? work->recv : work->send, (MPI_Aint)work->bytes, 1, MPI_INFO_NULL,
                       MPI_COMM_WORLD, &access.window);
        MPI_Win_lock_all(0, access.window);
        serve_peer(NULL);
        struct timed timed = {.step = step, .finish = serve_peer, .state = &access};
        struct bench_result result = {.name = operation_name(OPERATION_RING), .bytes = work->bytes};
        result.seconds = timing_per_step(&timed, options->seconds);
        MPI_Win_unlock_all(access.window);
        MPI_Win_free(&access.window);
        workload_check(work);
        team_barrier();
        bench_report_add(report, result);
    }
    workload_buffers_destroy(&buffers);
}

void time_puts(struct bench_report *report)
{
    time_accesses(true, report);
}

void time_gets(struct bench_report *report)
{
    time_accesses(false, report);
}
