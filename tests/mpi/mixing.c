/* MPI transfers and NCCL collectives in flight together, begun in different orders. A rank that has
 * queued the collective first has a stream that waits for a rank that is still in MPI, so the
 * transfer must not get behind that stream in a hardware queue. */
#include <nccl.h>

#include "mpi/directed.h"

enum {
    STREAMS = 19, /* more than there are queues, and coprime to their number */
    ROUNDS = 2 * STREAMS
};

enum transfer {
    SENDRECV,
    IMMEDIATE,
    STRIDED,
    ALLREDUCE,
    IALLREDUCE,
    TRANSFERS
};

#define CHECK_NCCL(call) CHECK_THAT((call) == ncclSuccess, "%s", ncclGetLastError(NULL))

struct mixer {
    ncclComm_t nccl;
    cu_stream streams[STREAMS];
    MPI_Datatype strided;
    MPI_Request pending;
    struct buffer summed, sent, received[2];
};

static void transfer(struct mixer *mixer, enum transfer way, bool is_large)
{
    int next = (self.index + 1) % world_size;
    int previous = (self.index + world_size - 1) % world_size;
    int count = is_large ? LARGE : SMALL;
    void *sent = mixer->sent.data;
    void *received = mixer->received[is_large].data;
    MPI_Request requests[2];
    if (way == ALLREDUCE) {
        MPI_Allreduce(sent, received, count, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
    } else if (way == IALLREDUCE) {
        MPI_Iallreduce(sent, received, count, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD, &mixer->pending);
    } else if (way == IMMEDIATE) {
        MPI_Irecv(received, count, MPI_FLOAT, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sent, count, MPI_FLOAT, next, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
        MPI_Sendrecv(sent, count, way == STRIDED ? mixer->strided : MPI_FLOAT, next, 0, received,
                     count, MPI_FLOAT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void queue_sum(struct mixer *mixer, cu_stream stream)
{
    CHECK_NCCL(ncclAllReduce(mixer->summed.data, mixer->summed.data, LARGE, ncclFloat, ncclSum,
                             mixer->nccl, stream));
}

static void run_round(struct mixer *mixer, int round)
{
    uint64_t state = random_derive(1, round);
    enum transfer way = (enum transfer)random_below(&state, TRANSFERS);
    bool is_large = !random_one_in(&state, 3);
    bool queues_first = (self.index + random_below(&state, 2)) % 2;
    cu_stream stream = mixer->streams[round % STREAMS];
    check_describe("mixing, round %d, transfer %d", round, way);
    floats_set(&mixer->summed, (float)round);
    floats_set(&mixer->sent, (float)round + 1);
    if (queues_first)
        queue_sum(mixer, stream);
    transfer(mixer, way, is_large);
    /* Or else the sum races with the thread that runs the non-blocking call. */
    if (self.index == round % world_size)
        MPI_Wait(&mixer->pending, MPI_STATUS_IGNORE);
    if (!queues_first)
        queue_sum(mixer, stream);
    MPI_Wait(&mixer->pending, MPI_STATUS_IGNORE);
    CHECK_CUDA(cu.stream_synchronize(stream));
    floats_verify(&mixer->summed, (float)(round * world_size));
    floats_verify(&mixer->received[is_large], (float)round + 1);
}

static void mix(bool warms_up)
{
    struct mixer mixer = {.pending = MPI_REQUEST_NULL,
                          .summed = floats(LARGE, 0),
                          .sent = floats(2 * LARGE, 0),
                          .received = {floats(SMALL, 0), floats(LARGE, 0)}};
    ncclUniqueId id;
    if (self.index == 0)
        CHECK_NCCL(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK_NCCL(ncclCommInitRank(&mixer.nccl, world_size, id, self.index));
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &mixer.strided);
    MPI_Type_commit(&mixer.strided);
    for (int i = 0; i < STREAMS; i++)
        CHECK_CUDA(cu.stream_create(&mixer.streams[i], CU_STREAM_IS_NON_BLOCKING));
    queue_sum(&mixer, self.stream);
    CHECK_CUDA(cu.stream_synchronize(self.stream));
    for (int i = 0; warms_up && i < 2 * TRANSFERS; i++) {
        transfer(&mixer, (enum transfer)(i / 2), i % 2);
        MPI_Wait(&mixer.pending, MPI_STATUS_IGNORE);
    }

    for (int round = 0; round < ROUNDS; round++)
        run_round(&mixer, round);

    CHECK_NCCL(ncclCommDestroy(mixer.nccl));
    for (int i = 0; i < STREAMS; i++)
        CHECK_CUDA(cu.stream_destroy(mixer.streams[i]));
    MPI_Type_free(&mixer.strided);
    memory_free(&mixer.summed);
    memory_free(&mixer.sent);
    memory_free(&mixer.received[0]);
    memory_free(&mixer.received[1]);
}

void case_mixing(void)
{
    mix(true);
}

/* The layer meets device memory, and so starts, while a collective is pending. */
void case_first_mixing(void)
{
    mix(false);
}
