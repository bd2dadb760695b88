/* Reshapes a distributed array from slabs of rows to slabs of columns, as an FFT does between its
 * passes. On two consumer GPUs, which have no peer access, the same code runs: Ferry says once
 * that the data goes through host memory, and why.
 *
 *     ferry run -n 2 ./reshape */
#include <ferry_fft.h>

#include "example.h"

/* Primes, so that the slabs differ in size. */
enum {
    ROWS = 509,
    COLUMNS = 383
};

static double element(int64_t row, int64_t column)
{
    return (double)(row * COLUMNS + column);
}

int main(void)
{
    ferry_stream stream = gpu_select_for_rank();
    ferry_comm *comm = NULL;
    check(ferry_comm_init(NULL, &comm));
    int rank = ferry_comm_rank(comm);
    int size = ferry_comm_size(comm);
    const int64_t shape[] = {1, ROWS, COLUMNS};
    ferry_box rows, columns;
    ferry_reshape *reshape = NULL;
    check(ferry_box_split(shape, (int[]){1, size, 1}, rank, &rows));
    check(ferry_box_split(shape, (int[]){1, 1, size}, rank, &columns));
    check(ferry_reshape_create(comm, sizeof(double), &rows, &columns, &reshape));

    static double values[ROWS * COLUMNS];
    double *next = values;
    for (int64_t row = rows.lower[1]; row < rows.upper[1]; row++)
        for (int64_t column = 0; column < COLUMNS; column++)
            *next++ = element(row, column);
    size_t row_slab_bytes = ferry_box_span(&rows) * sizeof(double);
    size_t column_slab_bytes = ferry_box_span(&columns) * sizeof(double);
    double *row_slab = gpu_allocate(row_slab_bytes);
    double *column_slab = gpu_allocate(column_slab_bytes);
    gpu_copy(row_slab, values, row_slab_bytes, stream);

    check(ferry_reshape_run(reshape, row_slab, column_slab, stream));

    gpu_copy(values, column_slab, column_slab_bytes, stream);
    check(ferry_comm_status(comm));
    next = values;
    for (int64_t row = 0; row < ROWS; row++)
        for (int64_t column = columns.lower[2]; column < columns.upper[2]; column++)
            require(*next++ == element(row, column), "an element is in the wrong place");

    ferry_reshape_destroy(reshape);
    check(ferry_barrier(comm, NULL));
    if (rank == 0)
        printf("Reshape of %d x %d in %s memory: correct. Path: %s\n", ROWS, COLUMNS,
               stream ? "GPU" : "host", ferry_comm_path(comm));
    check(ferry_comm_destroy(comm));
    gpu_free(row_slab);
    gpu_free(column_slab);
    return 0;
}
