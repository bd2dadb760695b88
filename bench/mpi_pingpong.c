/* One-way time: half of a round trip in which each rank sends its input to the other's output. */
#include <mpi.h>

#include <limits.h>

#include "mpi_messages.h"
#include "team.h"
#include "timing.h"

static void step_blocking(const void *state)
{
    const struct workload *work = state;
    int count = (int)work->count;
    int peer = 1 - team.rank;
    if (team.rank == 0)
        MPI_Send(work->send, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(work->recv, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (team.rank == 1)
        MPI_Send(work->send, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD);
}

static void send_and_wait(const struct workload *work)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(work->send, (int)work->count, MPI_FLOAT, 1 - team.rank, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void step_nonblocking(const void *state)
{
    const struct workload *work = state;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(work->recv, (int)work->count, MPI_FLOAT, 1 - team.rank, 0, MPI_COMM_WORLD, &request);
    if (team.rank == 0)
        send_and_wait(work);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (team.rank == 1)
        send_and_wait(work);
}

struct workload_buffers message_buffers_create(const struct bench_options *options)
{
    size_t largest = sizeof(float);
    for (int i = 0; i < options->size_count; i++)
        largest = options->sizes[i] > largest ? options->sizes[i] : largest;
    if (largest / sizeof(float) > INT_MAX)
        team_fail("a message takes at most %d elements", INT_MAX);
    return workload_buffers_create(options, largest);
}

static void time_round_trips(void (*step)(const void *), struct bench_report *report)
{
    const struct bench_options *options = report->options;
    struct workload_buffers buffers = message_buffers_create(options);
    for (int i = 0; i < options->size_count; i++) {
        /* A round trip leaves what a ring of two ranks does. */
        struct workload work = workload_lay_out(&buffers, OPERATION_RING, options->sizes[i]);
        workload_prepare(&work);
        step(&work);
        workload_check(&work);

        workload_prepare(&work);
        struct timed timed = {.step = step, .state = &work};
        struct bench_result result = {.name = operation_name(OPERATION_SEND), .bytes = work.bytes};
        result.seconds = timing_per_step(&timed, options->seconds) / 2;
        workload_check(&work);
        team_barrier();
        bench_report_add(report, result);
    }
    workload_buffers_destroy(&buffers);
}

void time_pingpong(struct bench_report *report)
{
    time_round_trips(step_blocking, report);
}

void time_nonblocking_pingpong(struct bench_report *report)
{
    time_round_trips(step_nonblocking, report);
}
