/* Non-blocking and persistent collectives that are Ferry's own: their progress and their order. */
#include "mpi/directed.h"

#if MPI_VERSION < 4
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

enum {
    BURST = 1200 /* more than two ranks have ballots for */
};

static MPI_Request start_sum(const struct buffer *buffer, MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, buffer->data, (int)(buffer->bytes / sizeof(float)), MPI_FLOAT,
                   MPI_SUM, comm, &request);
    return request;
}

static void finish_sum(struct buffer *buffer, MPI_Request request, float each)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    floats_finish(buffer, each * (float)world_size);
}

/* Rank 0 waits for the sum while the others are outside the layer, and then in the MPI's barrier.
 */
static void sum_without_help(void)
{
    struct buffer one = floats(LARGE, 1);
    MPI_Request request = start_sum(&one, MPI_COMM_WORLD);
    if (self.index == 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    finish_sum(&one, request, 1);
}

/* Rank 0's calls return before the others have made theirs. */
static void sum_in_opposite_orders(MPI_Comm comms[2])
{
    struct buffer buffers[] = {floats(LARGE, 1), floats(SMALL, 2), floats(SMALL, 3)};
    MPI_Request requests[2];
    if (self.index != 0)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        int which = (i + self.index) % 2;
        requests[which] = start_sum(&buffers[which], comms[which]);
    }
    if (self.index == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, buffers[2].data, SMALL, MPI_FLOAT, MPI_SUM, comms[0]);
    floats_finish(&buffers[2], 3.0F * (float)world_size);
    for (int i = 2; i--;)
        finish_sum(&buffers[i], requests[i], (float)i + 1);
}

/* Persistent ones may start in any order, even on one communicator. */
static void sum_persistently(MPI_Comm comm)
{
    struct buffer buffers[] = {floats(SMALL, 1), floats(LARGE, 2)};
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(MPI_IN_PLACE, buffers[i].data, i ? LARGE : SMALL, MPI_FLOAT, MPI_SUM,
                           comm, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++)
            MPI_Start(&requests[(i + self.index) % 2]);
        if (round == 0)
            MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&requests[i]);
        floats_finish(&buffers[i], (float)((i + 1) * world_size * world_size));
    }
}

static void scan_and_exchange(void)
{
    MPI_Comm ring = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    struct buffer one = floats(LARGE + 1, 1);
    struct buffer sums = floats(LARGE + 1, 0);
    struct buffer both = floats(2 * LARGE, 0);
    MPI_Scan(one.data, sums.data, LARGE + 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    floats_verify(&sums, (float)self.index + 1);
    MPI_Iexscan(one.data, sums.data, LARGE + 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int is_done = 0; !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    floats_finish(&sums, self.index ? (float)self.index : 1);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 0, &ring);
    MPI_Ineighbor_allgather(one.data, LARGE, MPI_FLOAT, both.data, LARGE, MPI_FLOAT, ring,
                            &request);
    MPI_Comm_free(&ring);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    floats_finish(&both, 1);
    floats_finish(&one, 1);
}

/* Eleven collectives, of which the first is the rank's first use of its GPU. */
void case_resident_immediate(void)
{
    MPI_Comm comms[2];
    sum_without_help();
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comms[1]);
    sum_in_opposite_orders(comms);
    sum_persistently(comms[1]);
    scan_and_exchange();
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* Rank 0 has host memory, and comes first or last. */
void case_immediate_mixed(void)
{
    for (int round = 0; round < 2; round++) {
        struct buffer one =
            self.index ? floats(SMALL, 1) : floats_create(&self, MEMORY_PAGEABLE, SMALL, 1);
        bool is_late = (self.index == 0) == round;
        if (is_late)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Request request = start_sum(&one, MPI_COMM_WORLD);
        if (!is_late)
            MPI_Barrier(MPI_COMM_WORLD);
        finish_sum(&one, request, 1);
    }
}

/* Rank 0 runs far ahead. */
void case_immediate_burst(void)
{
    static MPI_Request requests[BURST];
    struct buffer ones = floats(BURST, 1);
    for (int i = 0; i < BURST; i++) {
        if (self.index != 0 && i == 0)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iallreduce(MPI_IN_PLACE, (float *)ones.data + i, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                       &requests[i]);
    }
    if (self.index == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    floats_finish(&ones, (float)world_size);
}

/* Three ranks in every order, and every two of them: more teams than a rank has room for. */
void case_immediate_teams(void)
{
    for (int order = 0; order < 12; order++) {
        MPI_Comm comm = MPI_COMM_NULL;
        int size = 0;
        int key = (order % 2 ? 1 : -1) * ((self.index + order / 2) % 3);
        MPI_Comm_split(MPI_COMM_WORLD, order >= 6 && self.index == order / 2 % 3, key, &comm);
        MPI_Comm_size(comm, &size);
        struct buffer one = floats(SMALL, 1);
        MPI_Request request = start_sum(&one, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        floats_finish(&one, (float)size);
        MPI_Comm_free(&comm);
    }
}

/* It changes no buffer, and the next call works. */
void case_immediate_mismatch(void)
{
    struct buffer one = floats(SMALL + self.index, 1);
    errors_count_on(MPI_COMM_WORLD);
    MPI_Request request = start_sum(&one, MPI_COMM_WORLD);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    floats_finish(&one, 1);
    sum_without_help();
}
