/* MPI under the harness of `ferry bench`: on host buffers, or on device buffers if the MPI is
 * CUDA-aware or has Ferry's layer. MPI_Allreduce can also be staged by hand through pinned memory.
 */
#include <mpi.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "gpu.h"
#include "harness.h"
#include "mpi_messages.h"
#include "mpi_team.h"
#include "team.h"

static const struct exchange {
    const char *name, *help;
    void (*time)(struct bench_report *report);
} exchanges[] = {
    {"pingpong", "one-way time, with MPI_Send and MPI_Recv", time_pingpong},
    {"pingpong-nonblocking", "the same with MPI_Isend and MPI_Irecv", time_nonblocking_pingpong},
    {"windowed", "the time of a message, with up to 64 in flight", time_windowed_messages},
    {"iallreduce", "MPI_Iallreduce, alone and around a kernel", time_overlap},
    {"window-put", "MPI_Put and MPI_Win_flush, by all ranks at once", time_puts},
    {"window-get", "the same with MPI_Get", time_gets},
    {"halo-typed", "a strided face as a derived type; a size is one piece", time_typed_halo},
    {"halo-packed", "the same face, packed by hand and sent whole", time_packed_halo},
    {.name = NULL},
};

static char *stage;
static size_t stage_bytes;

static const char *open_mpi(const struct workload_buffers *buffers)
{
    if (buffers->capacity / sizeof(float) > INT_MAX)
        team_fail("MPI_Allreduce takes at most %d elements", INT_MAX);
    if (!buffers->options->staged)
        return buffers->options->device ? "cuda-aware" : "cpu";
    stage_bytes = buffers->capacity;
    stage = bench_gpu_allocate_pinned(stage_bytes);
    return "staged";
}

/* MPI's default error handler ends the job, so no call here returns a failure. */
static void sum(const void *send, void *recv, size_t count)
{
    MPI_Allreduce(send == recv ? MPI_IN_PLACE : send, recv, (int)count, MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
}

static void call_directly(const struct workload *work)
{
    /* MPI knows nothing of streams. */
    if (work->buffers->options->behind_kernel)
        bench_gpu_synchronize();
    sum(work->send, work->recv, work->count);
}

static void call_staged(const struct workload *work)
{
    bench_gpu_copy(stage, work->send, work->bytes, bench_gpu.stream);
    bench_gpu_synchronize();
    sum(stage, stage, work->count);
    bench_gpu_copy(work->recv, stage, work->bytes, bench_gpu.stream);
}

static void close_mpi(void)
{
    if (stage)
        bench_gpu_free_pinned(stage, stage_bytes);
    MPI_Finalize();
}

/* Some MPIs offer their GPU transports only if there is a context when MPI_Init runs. */
static void open_gpu_if_rank_is_known(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *rank = getenv(variables[i]);
        if (rank)
            bench_gpu_open((int)strtol(rank, NULL, 10));
    }
}

static const char *library_name(void)
{
    static char name[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(name, &length);
    name[strcspn(name, ",\n")] = '\0';
    for (char *tab = strchr(name, '\t'); tab; tab = strchr(tab, '\t'))
        *tab = ' ';
    return name;
}

static void show_exchanges(void)
{
    printf("Usage: mpirun -n RANKS mpi-bench EXCHANGE [--memory, --sizes, --seconds, --json]\n");
    for (const struct exchange *exchange = exchanges; exchange->name; exchange++)
        printf("  %-21s %s\n", exchange->name, exchange->help);
    printf("\n");
}

/* Returns NULL for an all-reduce. The shared parser knows no other operation of a peer's, so that
 * word takes an exchange's place. */
static const struct exchange *parse_options(int argc, char **argv, struct bench_options *options)
{
    static char allreduce[] = "allreduce";
    const struct exchange *chosen = NULL;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            show_exchanges();
        for (const struct exchange *exchange = exchanges; exchange->name; exchange++)
            if (!chosen && strcmp(argv[i], exchange->name) == 0) {
                chosen = exchange;
                argv[i] = allreduce;
            }
    }
    bench_options_parse(BENCH_MPI, argc, argv, options);
    return chosen;
}

static void run_exchange(const struct exchange *exchange, const struct bench_options *options)
{
    bool is_halo = exchange->time == time_typed_halo || exchange->time == time_packed_halo;
    if (is_halo ? team.size != 2 : team.size % 2)
        team_fail("%s takes %s ranks, not %d", exchange->name, is_halo ? "2" : "an even number of",
                  team.size);
    if (options->in_place || options->behind_kernel || options->staged)
        team_fail("--in-place, --behind-kernel and --staged are only for allreduce");
    if (options->device)
        bench_gpu_open(team.rank);
    else
        cores_pin(team.rank, team.size);
    struct bench_report *report = team_calloc(1, sizeof *report);
    report->options = options;
    report->library = library_name();
    report->path = exchange->name;
    bench_report_begin(report);
    exchange->time(report);
    bench_report_end(report);
    free(report);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    struct bench_options options;
    const struct exchange *exchange = parse_options(argc, argv, &options);
    if (options.device)
        open_gpu_if_rank_is_known();
    MPI_Init(&argc, &argv);
    join_team();
    if (exchange)
        run_exchange(exchange, &options);
    else
        harness_run(&options,
                    &(struct bench_subject){.library = library_name(),
                                            .open = open_mpi,
                                            .call = options.staged ? call_staged : call_directly,
                                            .close = close_mpi});
    return EXIT_SUCCESS;
}
