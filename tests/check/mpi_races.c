/* MPI programs for two ranks, on device memory. */
#include <mpi.h>

#include "cases.h"
#include "device/driver.h"

enum {
    BYTES = 1 << 20
};

static int rank;
static cu_address sent, received;
static cu_stream stream;

static void fill(void)
{
    cu.fill(sent, 1, BYTES, stream); /* RACE */
}

static void exchange(MPI_Request requests[2])
{
    MPI_Irecv((void *)received, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend((void *)sent, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]); /* RACE */
}

static void send_while_written(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    fill();
    ORDER(cu.stream_synchronize(stream));
    exchange(requests);
    MPI_Waitall(2, requests, statuses);
}

static void source_reused(void)
{
    MPI_Request requests[2];
    exchange(requests);
    MPI_Wait(&requests[ORDERED], MPI_STATUS_IGNORE);
    fill();
    MPI_Wait(&requests[!ORDERED], MPI_STATUS_IGNORE);
}

static void allreduce_while_written(void)
{
    fill();
    ORDER(cu.stream_synchronize(stream));
    MPI_Allreduce((void *)sent, (void *)received, 64, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* RACE */
}

static void scan_while_written(void)
{
    fill();
    ORDER(cu.stream_synchronize(stream));
    MPI_Scan((void *)sent, (void *)received, 64, MPI_INT, MPI_SUM, MPI_COMM_WORLD); /* RACE */
}

static const struct race_case cases[] = {CASE(send_while_written, "stream"),
                                         CASE(source_reused, "quiet"),
                                         CASE(allreduce_while_written, "stream"),
                                         CASE(scan_while_written, "stream"),
                                         {0}};

int main(int argc, char **argv)
{
    const struct race_case *chosen = choose_case(cases, argc, argv);
    cu_context context = NULL;
    if (driver_load() || cu.init(0) || cu.primary_retain(&context, 0) || cu.context_set(context) ||
        cu.allocate(&sent, BYTES) || cu.allocate(&received, BYTES) ||
        cu.stream_create(&stream, CU_STREAM_IS_NON_BLOCKING))
        return EXIT_FAILURE;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    chosen->run();
    cu.context_synchronize();
    return MPI_Finalize();
}
