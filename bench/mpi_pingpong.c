/* One-way time: half of a round in which the even ranks, and then the odd ones, send their input
 * to the next rank's output. */
#include <mpi.h>

#include <limits.h>
#include <sys/param.h>

#include "mpi_messages.h"
#include "team.h"
#include "timing.h"

enum {
    MOST_IN_WINDOW = 64,
    WINDOW_BYTES = 256 << 20 /* a window has no more, unless it has only two messages */
};

static bool sends_first(void)
{
    return team.rank % 2 == 0;
}

static void step_blocking(const void *state)
{
    const struct workload *work = state;
    int count = (int)work->count;
    if (sends_first())
        MPI_Send(work->send, count, MPI_FLOAT, next_rank(), 0, MPI_COMM_WORLD);
    MPI_Recv(work->recv, count, MPI_FLOAT, previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!sends_first())
        MPI_Send(work->send, count, MPI_FLOAT, next_rank(), 0, MPI_COMM_WORLD);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot count requests */
static void wait_for_all(int count, MPI_Request *requests)
{
    MPI_Status statuses[MOST_IN_WINDOW];
    if (count == 1)
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    else
        MPI_Waitall(count, requests, statuses);
}

static void send_and_wait(const struct workload *work, int messages)
{
    MPI_Request requests[MOST_IN_WINDOW];
    for (int i = 0; i < messages; i++)
        MPI_Isend(work->send, (int)work->count, MPI_FLOAT, next_rank(), 0, MPI_COMM_WORLD,
                  &requests[i]);
    wait_for_all(messages, requests);
}

/* All of a window's messages land in one buffer, as in the OSU benchmarks. */
static void exchange(const struct workload *work, int messages)
{
    MPI_Request requests[MOST_IN_WINDOW];
    for (int i = 0; i < messages; i++)
        MPI_Irecv(work->recv, (int)work->count, MPI_FLOAT, previous_rank(), 0, MPI_COMM_WORLD,
                  &requests[i]);
    if (sends_first())
        send_and_wait(work, messages);
    wait_for_all(messages, requests);
    if (!sends_first())
        send_and_wait(work, messages);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void step_nonblocking(const void *state)
{
    exchange(state, 1);
}

static int window_of(const struct workload *work)
{
    return (int)MAX(2, MIN(MOST_IN_WINDOW, WINDOW_BYTES / work->bytes));
}

static void step_windowed(const void *state)
{
    exchange(state, window_of(state));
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
        struct workload work = workload_lay_out(&buffers, OPERATION_RING, options->sizes[i]);
        workload_prepare(&work);
        step(&work);
        workload_check(&work);

        workload_prepare(&work);
        struct timed timed = {.step = step, .state = &work};
        struct bench_result result = {.name = operation_name(OPERATION_SEND), .bytes = work.bytes};
        result.seconds = timing_per_step(&timed, options->seconds) / 2;
        if (step == step_windowed)
            result.seconds /= window_of(&work);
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

void time_windowed_messages(struct bench_report *report)
{
    time_round_trips(step_windowed, report);
}
