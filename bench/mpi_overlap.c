/* MPI_Iallreduce: beside the blocking call, and around a kernel that takes as long as it does. */
#include <mpi.h>

#include "gpu.h"
#include "mpi_messages.h"
#include "timing.h"

struct overlap {
    struct workload work;
    cu_function kernel;
    unsigned long long nanoseconds;
};

/* One thread, so that it leaves the GPU to the sum. */
static const char wait_ptx[] = ".version 6.0\n"
                               ".target sm_60\n"
                               ".address_size 64\n"
                               ".visible .entry pass_time(.param .u64 nanoseconds)\n"
                               "{\n"
                               "    .reg .u64 %end, %now;\n"
                               "    .reg .pred %is_early;\n"
                               "    ld.param.u64 %end, [nanoseconds];\n"
                               "    mov.u64 %now, %globaltimer;\n"
                               "    add.u64 %end, %end, %now;\n"
                               "again:\n"
                               "    mov.u64 %now, %globaltimer;\n"
                               "    setp.lt.u64 %is_early, %now, %end;\n"
                               "    @%is_early bra again;\n"
                               "    ret;\n"
                               "}\n";

static void step_blocking(const void *state)
{
    const struct workload *work = &((const struct overlap *)state)->work;
    MPI_Allreduce(work->send, work->recv, (int)work->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void step_kernel(const void *state)
{
    const struct overlap *overlap = state;
    void *parameters[] = {(void *)&overlap->nanoseconds};
    bench_gpu_require(
        cu.launch(overlap->kernel, 1, 1, 1, 1, 1, 1, 0, bench_gpu.stream, parameters, NULL),
        "launch the kernel");
    bench_gpu_synchronize();
}

static void sum_around(const struct overlap *overlap, bool has_kernel)
{
    const struct workload *work = &overlap->work;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(work->send, work->recv, (int)work->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                   &request);
    if (has_kernel)
        step_kernel(overlap);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void step_nonblocking(const void *state)
{
    sum_around(state, false);
}

static void step_together(const void *state)
{
    sum_around(state, true);
}

static double measure(const struct overlap *overlap, const char *name, void (*step)(const void *),
                      struct bench_report *report)
{
    struct timed timed = {.step = step, .state = overlap};
    struct bench_result result = {.name = name, .bytes = overlap->work.bytes};
    workload_prepare(&overlap->work);
    result.seconds = timing_per_step(&timed, report->options->seconds);
    if (step != step_kernel)
        workload_check(&overlap->work);
    team_barrier();
    bench_report_add(report, result);
    return result.seconds;
}

void time_overlap(struct bench_report *report)
{
    const struct bench_options *options = report->options;
    struct workload_buffers buffers = message_buffers_create(options);
    struct overlap overlap = {0};
    if (options->device)
        overlap.kernel = bench_gpu_load_kernel(wait_ptx, "pass_time");
    for (int i = 0; i < options->size_count; i++) {
        overlap.work = workload_lay_out(&buffers, OPERATION_ALLREDUCE, options->sizes[i]);
        measure(&overlap, "blocking", step_blocking, report);
        double seconds = measure(&overlap, "nonblocking", step_nonblocking, report);
        overlap.nanoseconds = (unsigned long long)(1e9 * seconds);
        if (!options->device)
            continue;
        measure(&overlap, "kernel", step_kernel, report);
        measure(&overlap, "together", step_together, report);
    }
    workload_buffers_destroy(&buffers);
}
