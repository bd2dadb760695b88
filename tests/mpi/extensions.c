/* Directed cases for what the layer's headers add to MPI. */
#include <stdatomic.h>

#include "mpi/stream_ring.h"

#include <ferry_mpi.h>

#if !defined(MPIX_CUDA_AWARE_SUPPORT) || MPIX_CUDA_AWARE_SUPPORT != 1
#error "mpi-ext.h does not announce CUDA support"
#endif

void case_queries(void)
{
    int is_supported = 0;
    CHECK(MPIX_Query_cuda_support() == 1);
    CHECK_MPI(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &is_supported));
    CHECK(is_supported == 1);
}

/* PETSc's halo exchange: kernels before and after, offsets into one allocation, no host wait. */
static void exchange_halos(const struct stream_ring *ring, int count, bool waits_for_all)
{
    struct buffer sent = floats(2 * count, 0);
    struct buffer received = floats(2 * count, -1);
    size_t half = count * sizeof(float);
    MPI_Request requests[4];
    for (int round = 0; round < 3; round++) {
        kernel_add(ring->kernels, sent.data, 2 * count, 1, ring->stream);
        CHECK_MPI(MPIX_Irecv_enqueue(received.data, count, MPI_FLOAT, ring->previous, 1, ring->comm,
                                     &requests[0]));
        CHECK_MPI(MPIX_Irecv_enqueue(received.data + half, count, MPI_FLOAT, ring->next, 2,
                                     ring->comm, &requests[1]));
        CHECK_MPI(MPIX_Isend_enqueue(sent.data, count, MPI_FLOAT, ring->next, 1, ring->comm,
                                     &requests[2]));
        CHECK_MPI(MPIX_Isend_enqueue(sent.data + half, count, MPI_FLOAT, ring->previous, 2,
                                     ring->comm, &requests[3]));
        if (waits_for_all) {
            CHECK_MPI(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
            CHECK_MPI(MPIX_Waitall_enqueue(2, requests + 2, MPI_STATUSES_IGNORE));
        }
        for (int i = 0; i < 4; i++) {
            if (!waits_for_all)
                CHECK_MPI(MPIX_Wait_enqueue(&requests[i], MPI_STATUS_IGNORE));
            CHECK(requests[i] == MPI_REQUEST_NULL);
        }
        kernel_add(ring->kernels, received.data, 2 * count, 10, ring->stream);
    }
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&sent, 3);
    floats_finish(&received, 13);
}

/* The two ends tell the messages apart by tag, not by order. */
static void cross_tags(const struct stream_ring *ring)
{
    struct buffer sent[] = {floats(SMALL, 1), floats(SMALL, 2)};
    struct buffer received[] = {floats(SMALL, 0), floats(SMALL, 0)};
    MPI_Request requests[4];
    for (int i = 0; i < 2; i++) {
        CHECK_MPI(MPIX_Isend_enqueue(sent[i].data, SMALL, MPI_FLOAT, ring->next, i, ring->comm,
                                     &requests[i]));
        CHECK_MPI(MPIX_Irecv_enqueue(received[1 - i].data, SMALL, MPI_FLOAT, ring->previous, 1 - i,
                                     ring->comm, &requests[2 + i]));
    }
    CHECK_MPI(MPIX_Waitall_enqueue(4, requests, MPI_STATUSES_IGNORE));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    for (int i = 0; i < 2; i++) {
        floats_finish(&sent[i], (float)i + 1);
        floats_finish(&received[i], (float)i + 1);
    }
}

/* A value goes down the ranks and is summed. With `holds`, no stream runs until all is queued. */
static void pass_down(const struct stream_ring *ring, int count, bool holds)
{
    struct buffer data = floats(count, 0);
    atomic_bool is_released = !holds;
    CHECK_CUDA(cu_user.launch_host(ring->stream, hold_stream, &is_released));
    if (self.index > 0)
        CHECK_MPI(MPIX_Recv_enqueue(data.data, count, MPI_FLOAT, ring->previous, 0, ring->comm,
                                    MPI_STATUS_IGNORE));
    kernel_add(ring->kernels, data.data, count, 1, ring->stream);
    if (ring->next > 0)
        CHECK_MPI(MPIX_Send_enqueue(data.data, count, MPI_FLOAT, ring->next, 0, ring->comm));
    CHECK_MPI(
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, data.data, count, MPI_FLOAT, MPI_SUM, ring->comm));
    is_released = true;
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&data, (float)(world_size * (world_size + 1)) / 2);
}

void case_streams(void)
{
    struct stream_ring ring = stream_ring_create();
    for (int i = 0; i < 4; i++) {
        exchange_halos(&ring, i % 2 ? LARGE : SMALL, i < 2);
        pass_down(&ring, i % 2 ? LARGE : 1, i >= 2);
    }
    cross_tags(&ring);

    /* It is still an ordinary communicator. */
    int one = 1;
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, ring.comm);
    CHECK(one == world_size);
    stream_ring_destroy(&ring);
}

/* Every second float of one end's buffer travels, or one end's buffer is in host memory. */
void case_enqueue_staged(void)
{
    struct stream_ring ring = stream_ring_create();
    MPI_Datatype strided = MPI_DATATYPE_NULL;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int way = 0; way < 4; way++) {
        struct buffer sent =
            floats_create(&self, way == 2 ? MEMORY_PAGEABLE : MEMORY_DEVICE, 2 * SMALL, 0);
        struct buffer received =
            floats_create(&self, way == 3 ? MEMORY_PAGEABLE : MEMORY_DEVICE, 2 * SMALL, -1);
        int count = 0;
        for (int i = 0; i < 2 * SMALL; i++)
            ((float *)sent.image)[i] = (float)i;
        buffer_upload(&sent);
        if (way != 2) {
            kernel_spin(ring.kernels, 0.01, ring.stream);
            kernel_add(ring.kernels, sent.data, 2 * SMALL, 1, ring.stream);
        }
        MPI_Type_vector(SMALL, 1, 2, MPI_FLOAT, &strided);
        MPI_Type_commit(&strided);
        CHECK_CUDA(cu.context_set(NULL)); /* the stream's own must do */
        CHECK_MPI(MPIX_Irecv_enqueue(received.data, way == 1 ? 1 : SMALL,
                                     way == 1 ? strided : MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                                     ring.comm, &requests[0]));
        CHECK_MPI(MPIX_Isend_enqueue(sent.data, way == 0 ? 1 : SMALL,
                                     way == 0 ? strided : MPI_FLOAT, ring.next, way, ring.comm,
                                     &requests[1]));
        MPI_Type_free(&strided);
        CHECK_MPI(MPIX_Waitall_enqueue(2, requests, statuses));
        rank_enter(&self);
        CHECK_CUDA(cu.stream_synchronize(ring.stream));
        MPI_Get_count(&statuses[0], MPI_FLOAT, &count);
        CHECK(count == SMALL && statuses[0].MPI_SOURCE == ring.previous &&
              statuses[0].MPI_TAG == way);
        for (int i = 0; i < SMALL; i++)
            ((float *)received.image)[way == 1 ? 2 * i : i] =
                (float)((way == 0 ? 2 * i : i) + (way != 2));
        buffer_verify(&received, fact("buffer of way %d", way));
        buffer_free(&sent);
        buffer_free(&received);
    }
    stream_ring_destroy(&ring);
}

static void enqueue_too_much(const struct stream_ring *ring, void *sent)
{
    struct buffer received = floats(SMALL / 2, -1);
    MPI_Request send = MPI_REQUEST_NULL;
    CHECK_MPI(MPIX_Isend_enqueue(sent, SMALL, MPI_FLOAT, ring->next, 0, ring->comm, &send));
    FAILS(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    FAILS(MPI_Waitall(1, &send, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    FAILS(MPI_Request_free(&send), MPI_ERR_REQUEST);
    FAILS(MPIX_Recv_enqueue(received.data, SMALL / 2, MPI_FLOAT, ring->previous, 0, ring->comm,
                            MPI_STATUS_IGNORE),
          MPI_ERR_TRUNCATE);
    CHECK_MPI(MPIX_Wait_enqueue(&send, MPI_STATUS_IGNORE));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&received, 1);
}

/* This ends the ring's Ferry communicator, so the sender's calls may fail too. */
static void await_out_of_order(const struct stream_ring *ring, void *data)
{
    MPI_Request sends[2];
    for (int tag = 0; tag < 2 && self.index == 0; tag++)
        CHECK_MPI(MPIX_Isend_enqueue(data, SMALL, MPI_FLOAT, 1, tag, ring->comm, &sends[tag]));
    if (self.index == 0) {
        MPI_Comm_set_errhandler(ring->comm, MPI_ERRORS_RETURN);
        MPIX_Waitall_enqueue(2, sends, MPI_STATUSES_IGNORE);
    } else if (self.index == 1) {
        FAILS(MPIX_Recv_enqueue(data, SMALL, MPI_FLOAT, 0, 1, ring->comm, MPI_STATUS_IGNORE),
              MPI_ERR_OTHER);
    }
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
}

/* MPI_COMM_WORLD keeps its fatal handler. run.sh reads the messages. */
void case_enqueue_errors(void)
{
    struct stream_ring ring = stream_ring_create();
    struct buffer data = floats(SMALL, 1);
    errors_count_on(ring.comm);
    FAILS(MPIX_Send_enqueue(data.data, 1, MPI_FLOAT, world_size, 0, ring.comm), MPI_ERR_RANK);
    FAILS(MPIX_Recv_enqueue(data.data, 1, MPI_FLOAT, 0, -7, ring.comm, MPI_STATUS_IGNORE),
          MPI_ERR_TAG);
    enqueue_too_much(&ring, data.data);
    MPI_Barrier(MPI_COMM_WORLD);
    await_out_of_order(&ring, data.data);
    stream_ring_destroy(&ring);
    floats_finish(&data, 1);
}

void case_from_mpi(void)
{
    MPI_Comm reversed = MPI_COMM_NULL;
    ferry_comm *comm = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -self.index, &reversed);
    CHECK_OK(ferry_comm_from_mpi(reversed, NULL, &comm));
    MPI_Comm_free(&reversed);
    CHECK(ferry_comm_size(comm) == world_size);
    CHECK(ferry_comm_rank(comm) == world_size - 1 - self.index);

    struct buffer data = floats(LARGE, 2);
    CHECK_OK(
        ferry_allreduce(data.data, data.data, LARGE, FERRY_FLOAT32, FERRY_SUM, comm, self.stream));
    floats_finish(&data, 2 * (float)world_size);
    CHECK_OK(ferry_comm_destroy(comm));
}
