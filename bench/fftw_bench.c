/* FFTW's MPI transform under the harness of `ferry bench fft`: complex, in single precision. Like
 * Ferry's it makes one exchange, and leaves slabs of Y, but with Y as the slowest axis. */
#include <fftw3-mpi.h>
#include <stdlib.h>

#include "arrays.h"
#include "mpi_team.h"
#include "team.h"

static fftwf_plan plan;

static const char *open_fftw(struct array_call *call)
{
    const int64_t *shape = call->options->shape;
    ptrdiff_t planes = 0, first_plane = 0, rows = 0, first_row = 0;
    if (shape[0] == 1)
        team_fail("the shape must have three lengths, the first above 1");
    fftwf_mpi_init();
    ptrdiff_t elements = fftwf_mpi_local_size_3d_transposed(
        shape[0], shape[1], shape[2], MPI_COMM_WORLD, &planes, &first_plane, &rows, &first_row);
    call->least_bytes = (size_t)elements * sizeof(fftwf_complex);
    call->from = (ferry_box){{first_plane, 0, 0},
                             {first_plane + planes, shape[1], shape[2]},
                             {shape[1] * shape[2], shape[2], 1}};
    call->to = (ferry_box){{first_row, 0, 0},
                           {first_row + rows, shape[0], shape[2]},
                           {shape[0] * shape[2], shape[2], 1}};
    call->swaps_output = true;
    return "mpi";
}

static void make_plan(const struct array_call *call)
{
    const int64_t *shape = call->options->shape;
    plan = fftwf_mpi_plan_dft_3d(shape[0], shape[1], shape[2], (fftwf_complex *)call->input,
                                 (fftwf_complex *)call->output, MPI_COMM_WORLD, FFTW_FORWARD,
                                 FFTW_MEASURE | FFTW_MPI_TRANSPOSED_OUT | FFTW_PRESERVE_INPUT);
    if (!plan)
        team_fail("FFTW has no plan for this shape");
}

static void run_plan(const void *call)
{
    (void)call;
    fftwf_execute(plan);
}

static void close_fftw(void)
{
    fftwf_destroy_plan(plan);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    struct bench_options options;
    bench_options_parse(BENCH_FFTW, argc, argv, &options);
    MPI_Init(&argc, &argv);
    join_team();
    arrays_run(&options, &(struct array_subject){.library = fftwf_version,
                                                 .open = open_fftw,
                                                 .prepare = make_plan,
                                                 .call = run_plan,
                                                 .close = close_fftw});
    return EXIT_SUCCESS;
}
