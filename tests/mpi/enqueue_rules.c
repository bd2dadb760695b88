/* Directed cases for two ranks, in which the enqueue calls follow the rules of MPI's own. */
#include "mpi/stream_ring.h"

enum {
    UNTOUCHED = 12345, /* in an error field */
    AHEAD = 32,        /* sends, as docs/mpi.md has it */
    BURST = 600        /* messages, which are more than an MPI's queue to a peer holds */
};

static void check_envelope(const MPI_Status *status, int source, int tag, int count)
{
    int found = -1;
    int is_cancelled = 1;
    MPI_Get_count(status, MPI_FLOAT, &found);
    MPI_Test_cancelled(status, &is_cancelled);
    CHECK_THAT(status->MPI_SOURCE == source && status->MPI_TAG == tag && found == count &&
                   !is_cancelled,
               "the status has source %d, tag %d and count %d, not %d, %d and %d",
               status->MPI_SOURCE, status->MPI_TAG, found, source, tag, count);
}

/* As a job's first case, this is the first synchronous message between its ranks. */
void case_enqueue_first(void)
{
    struct stream_ring ring = stream_ring_create();
    struct buffer data = floats(1, self.index ? 0 : 1);
    sleep_seconds(self.index ? 0.05 : 0);
    CHECK_MPI(self.index
                  ? MPIX_Recv_enqueue(data.data, 1, MPI_FLOAT, 0, 0, ring.comm, MPI_STATUS_IGNORE)
                  : MPIX_Send_enqueue(data.data, 1, MPI_FLOAT, 1, 0, ring.comm));
    CHECK_CUDA(cu.stream_synchronize(ring.stream));
    floats_finish(&data, 1);
    stream_ring_destroy(&ring);
}

static void talk_to_nobody(MPI_Comm comm, void *data)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Status plain;
    CHECK_MPI(MPIX_Send_enqueue(data, SMALL, MPI_FLOAT, MPI_PROC_NULL, 1, comm));
    CHECK_MPI(MPIX_Recv_enqueue(data, SMALL, MPI_FLOAT, MPI_PROC_NULL, 1, comm, &statuses[0]));
    check_envelope(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_MPI(MPIX_Irecv_enqueue(data, SMALL, MPI_FLOAT, MPI_PROC_NULL, 1, comm, &requests[0]));
    CHECK_MPI(MPIX_Isend_enqueue(data, SMALL, MPI_FLOAT, MPI_PROC_NULL, 1, comm, &requests[1]));
    CHECK_MPI(MPIX_Waitall_enqueue(2, requests, statuses));
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    /* MPICH 4.0 has this status wrong in its own calls. */
    MPI_Irecv(NULL, 0, MPI_FLOAT, MPI_PROC_NULL, 1, comm, &requests[2]);
    MPI_Wait(&requests[2], &plain);
    check_envelope(&statuses[0], plain.MPI_SOURCE, plain.MPI_TAG, 0);
}

/* MPI_PROC_NULL and MPI_REQUEST_NULL have no effect, even in the middle of an exchange. */
void case_enqueue_no_peer(void)
{
    struct stream_ring ring = stream_ring_create();
    struct buffer sent = floats(LARGE, 1);
    struct buffer received = floats(LARGE, 0);
    struct buffer unused = floats(SMALL, 7);
    MPI_Request requests[3] = {[2] = MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    CHECK_MPI(
        MPIX_Isend_enqueue(sent.data, LARGE, MPI_FLOAT, partner(), 0, ring.comm, &requests[0]));
    talk_to_nobody(ring.comm, unused.data);
    CHECK_MPI(MPIX_Wait_enqueue(&requests[2], &statuses[2]));
    check_envelope(&statuses[2], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK_MPI(MPIX_Waitall_enqueue(0, NULL, MPI_STATUSES_IGNORE));
    CHECK_MPI(
        MPIX_Irecv_enqueue(received.data, LARGE, MPI_FLOAT, partner(), 0, ring.comm, &requests[1]));
    CHECK_MPI(MPIX_Waitall_enqueue(3, requests, statuses));
    check_envelope(&statuses[2], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK_CUDA(cu.stream_synchronize(ring.stream));
    floats_finish(&sent, 1);
    floats_finish(&received, 1);
    floats_finish(&unused, 7);
    stream_ring_destroy(&ring);
}

/* One message has `count` floats for a receive with `room`, and another fits. */
static void await_pair(const struct stream_ring *ring, MPI_Comm comm, int count, int room)
{
    int *highest_tag = NULL;
    int kept = count < room ? count : room;
    struct buffer sent = floats(SMALL, 1);
    struct buffer received[] = {floats(SMALL, 0), floats(SMALL, 0)};
    MPI_Request requests[5] = {[4] = MPI_REQUEST_NULL};
    MPI_Status statuses[5];
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &(int){0});
    for (int i = 0; i < 2; i++) {
        CHECK_MPI(MPIX_Irecv_enqueue(received[i].data, i ? SMALL : room, MPI_FLOAT, MPI_ANY_SOURCE,
                                     MPI_ANY_TAG, comm, &requests[i]));
        CHECK_MPI(MPIX_Isend_enqueue(sent.data, i ? SMALL : count, MPI_FLOAT, partner(),
                                     i ? *highest_tag : 0, comm, &requests[2 + i]));
    }
    for (int i = 0; i < 5; i++)
        statuses[i].MPI_ERROR = UNTOUCHED;
    if (count > room)
        FAILS(MPIX_Waitall_enqueue(5, requests, statuses), MPI_ERR_TRUNCATE);
    else
        CHECK_MPI(MPIX_Waitall_enqueue(5, requests, statuses));
    for (int i = 0; i < 5; i++) {
        CHECK(requests[i] == MPI_REQUEST_NULL);
        if (count > room)
            CHECK(error_class(statuses[i].MPI_ERROR) == (i ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
        else if (i < 4)
            CHECK(statuses[i].MPI_ERROR == UNTOUCHED);
    }
    check_envelope(&statuses[0], partner(), 0, kept);
    check_envelope(&statuses[1], partner(), *highest_tag, SMALL);
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    for (int i = 0; i < kept; i++)
        ((float *)received[0].image)[i] = 1;
    buffer_verify(&received[0], fact("room for %d of %d floats", room, count));
    memory_free(&received[0]);
    floats_finish(&received[1], 1);
    floats_finish(&sent, 1);
}

void case_enqueue_statuses(void)
{
    static const int counts[] = {0, 1, SMALL / 2, SMALL};
    struct stream_ring ring = stream_ring_create();
    MPI_Comm waiting = MPI_COMM_NULL;
    errors_count_on(ring.comm);
    for (size_t i = 0; i < LENGTH(counts); i++)
        for (size_t j = 0; j < LENGTH(counts); j++)
            await_pair(&ring, ring.comm, counts[i], counts[j]);
    /* A duplicate's calls are ordinary ones, and report alike. */
    MPI_Comm_dup(ring.comm, &waiting);
    await_pair(&ring, waiting, 1, SMALL);
    await_pair(&ring, waiting, 2, 1);
    MPI_Comm_free(&waiting);
    stream_ring_destroy(&ring);
}

/* Receives may be awaited in any order, whenever their messages arrive. */
void case_enqueue_any_order(void)
{
    enum {
        MESSAGES = 8,
        ROUNDS = 40
    };
    struct stream_ring ring = stream_ring_create();
    struct buffer data = floats(MESSAGES, self.index ? 0 : 1);
    MPI_Request requests[MESSAGES];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < MESSAGES && self.index; i++)
            CHECK_MPI(MPIX_Irecv_enqueue(data.data + i * sizeof(float), 1, MPI_FLOAT, 0, i,
                                         ring.comm, &requests[i]));
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = 0; i < MESSAGES && !self.index; i++)
            CHECK_MPI(MPIX_Isend_enqueue(data.data + i * sizeof(float), 1, MPI_FLOAT, 1, i,
                                         ring.comm, &requests[i]));
        CHECK_MPI(MPIX_Wait_enqueue(&requests[1 + round % (MESSAGES - 1)], MPI_STATUS_IGNORE));
        CHECK_MPI(MPIX_Waitall_enqueue(MESSAGES, requests, MPI_STATUSES_IGNORE));
        CHECK_CUDA(cu.stream_synchronize(ring.stream));
    }
    floats_finish(&data, 1);
    stream_ring_destroy(&ring);
}

/* Both ranks enqueue all sends before any receive. Every third message is empty. */
static void exchange_burst(const struct stream_ring *ring)
{
    struct buffer data[] = {floats(BURST, 0), floats(BURST, 0)};
    MPI_Request requests[2 * BURST];
    MPI_Status statuses[2 * BURST];
    for (int i = 0; i < BURST; i++) {
        ((float *)data[0].image)[i] = (float)i;
        ((float *)data[1].image)[i] = i % 3 ? (float)i : 0;
    }
    buffer_upload(&data[0]);
    for (int i = 0; i < BURST; i++)
        CHECK_MPI(MPIX_Isend_enqueue(data[0].data + i * sizeof(float), i % 3 != 0, MPI_FLOAT,
                                     partner(), i, ring->comm, &requests[i]));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < BURST; i++)
        CHECK_MPI(MPIX_Irecv_enqueue(data[1].data + i * sizeof(float), 1, MPI_FLOAT, partner(),
                                     MPI_ANY_TAG, ring->comm, &requests[BURST + i]));
    CHECK_MPI(MPIX_Waitall_enqueue(2 * BURST, requests, statuses));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    for (int i = 0; i < BURST; i++)
        check_envelope(&statuses[BURST + i], partner(), i, i % 3 != 0);
    buffer_verify(&data[1], "burst");
    memory_free(&data[0]);
    memory_free(&data[1]);
}

/* The receiver comes late, and neither rank makes an MPI call once it has enqueued. */
static void send_burst(const struct stream_ring *ring, bool is_blocking)
{
    struct buffer data = floats(BURST, self.index ? 0 : 1);
    MPI_Request requests[BURST];
    sleep_seconds(self.index ? 0.05 : 0);
    for (int i = 0; i < BURST; i++) {
        char *item = data.data + i * sizeof(float);
        requests[i] = MPI_REQUEST_NULL;
        if (self.index && is_blocking)
            CHECK_MPI(MPIX_Recv_enqueue(item, 1, MPI_FLOAT, 0, 0, ring->comm, MPI_STATUS_IGNORE));
        else if (self.index)
            CHECK_MPI(MPIX_Irecv_enqueue(item, 1, MPI_FLOAT, 0, 0, ring->comm, &requests[i]));
        else if (is_blocking)
            CHECK_MPI(MPIX_Send_enqueue(item, 1, MPI_FLOAT, 1, 0, ring->comm));
        else
            CHECK_MPI(MPIX_Isend_enqueue(item, 1, MPI_FLOAT, 1, 0, ring->comm, &requests[i]));
    }
    CHECK_MPI(MPIX_Waitall_enqueue(BURST, requests, MPI_STATUSES_IGNORE));
    CHECK_MPI(
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, data.data, BURST, MPI_FLOAT, MPI_SUM, ring->comm));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&data, 2);
}

/* A few sends need not wait for their receives to be enqueued. */
static void send_ahead(const struct stream_ring *ring)
{
    struct buffer data = floats(1, self.index ? 0 : 1);
    for (int i = 0; i < AHEAD && !self.index; i++)
        CHECK_MPI(MPIX_Send_enqueue(data.data, 1, MPI_FLOAT, 1, 0, ring->comm));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < AHEAD && self.index; i++)
        CHECK_MPI(MPIX_Recv_enqueue(data.data, 1, MPI_FLOAT, 0, 0, ring->comm, MPI_STATUS_IGNORE));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&data, 1);
}

/* The sends are more than their stream holds, so the receiver cannot wait for all envelopes. */
static void receive_all_at_once(const struct stream_ring *ring, bool waits_singly, bool answers)
{
    enum {
        MESSAGES = 1500
    };
    MPI_Request requests[MESSAGES + 1];
    struct buffer data = floats(MESSAGES, self.index ? 0 : 1);
    struct buffer answer = floats(1, self.index || !answers ? 2 : 0);
    float *values = (float *)data.data;
    for (int i = 0; i < MESSAGES; i++)
        if (self.index) {
            CHECK_MPI(MPIX_Irecv_enqueue(values + i, 1, MPI_FLOAT, 0, i, ring->comm, &requests[i]));
        } else if (waits_singly) {
            CHECK_MPI(MPIX_Isend_enqueue(values + i, 1, MPI_FLOAT, 1, i, ring->comm, requests));
            CHECK_MPI(MPIX_Wait_enqueue(requests, MPI_STATUS_IGNORE));
        } else {
            CHECK_MPI(MPIX_Send_enqueue(values + i, 1, MPI_FLOAT, 1, i, ring->comm));
        }
    if (answers && self.index)
        CHECK_MPI(
            MPIX_Isend_enqueue(answer.data, 1, MPI_FLOAT, 0, 0, ring->comm, &requests[MESSAGES]));
    else if (answers)
        CHECK_MPI(
            MPIX_Recv_enqueue(answer.data, 1, MPI_FLOAT, 1, 0, ring->comm, MPI_STATUS_IGNORE));
    if (self.index)
        CHECK_MPI(MPIX_Waitall_enqueue(MESSAGES + answers, requests, MPI_STATUSES_IGNORE));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&data, 1);
    floats_finish(&answer, 2);
}

void case_enqueue_burst(void)
{
    struct stream_ring ring = stream_ring_create();
    send_ahead(&ring);
    receive_all_at_once(&ring, false, false);
    receive_all_at_once(&ring, true, false);
    receive_all_at_once(&ring, false, true);
    send_burst(&ring, false);
    send_burst(&ring, true);
    exchange_burst(&ring);
    stream_ring_destroy(&ring);
}

static void refuse_everywhere(MPI_Comm comm, void *data, int count, MPI_Datatype type, int expected)
{
    MPI_Request request = MPI_REQUEST_NULL;
    FAILS(MPIX_Isend_enqueue(data, count, type, partner(), 0, comm, &request), expected);
    FAILS(MPIX_Irecv_enqueue(data, count, type, partner(), 0, comm, &request), expected);
    FAILS(MPIX_Send_enqueue(data, count, type, partner(), 0, comm), expected);
    FAILS(MPIX_Recv_enqueue(data, count, type, partner(), 0, comm, MPI_STATUS_IGNORE), expected);
}

/* A call that is refused leaves the communicator as it was. */
void case_enqueue_arguments(void)
{
    struct stream_ring ring = stream_ring_create();
    struct buffer data = floats(SMALL, 1);
    MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, MPI_FLOAT, &uncommitted);
    errors_count_on(ring.comm);
    refuse_everywhere(ring.comm, NULL, 1, MPI_FLOAT, MPI_ERR_BUFFER);
    refuse_everywhere(ring.comm, data.data, -1, MPI_FLOAT, MPI_ERR_COUNT);
    refuse_everywhere(ring.comm, data.data, 1, MPI_DATATYPE_NULL, MPI_ERR_TYPE);
    refuse_everywhere(ring.comm, data.data, 1, uncommitted, MPI_ERR_TYPE);
    FAILS(MPIX_Send_enqueue(data.data, 1, MPI_FLOAT, MPI_ANY_SOURCE, 0, ring.comm), MPI_ERR_RANK);
    FAILS(MPIX_Send_enqueue(data.data, 1, MPI_FLOAT, partner(), MPI_ANY_TAG, ring.comm),
          MPI_ERR_TAG);
    FAILS(MPIX_Allreduce_enqueue(data.data, MPI_IN_PLACE, 1, MPI_FLOAT, MPI_SUM, ring.comm),
          MPI_ERR_BUFFER);
    FAILS(MPIX_Allreduce_enqueue(data.data, NULL, 1, MPI_FLOAT, MPI_SUM, ring.comm),
          MPI_ERR_BUFFER);
    await_pair(&ring, ring.comm, SMALL, SMALL);
    MPI_Type_free(&uncommitted);
    floats_finish(&data, 1);
    stream_ring_destroy(&ring);
}

#if MPI_VERSION >= 4
static void use_large_counts(const struct stream_ring *ring)
{
    struct buffer data[] = {floats(SMALL, 1), floats(SMALL, 0)};
    MPI_Request requests[2];
    MPI_Comm comm = ring->comm;
    CHECK_MPI(
        MPIX_Isend_enqueue_c(data[0].data, SMALL, MPI_FLOAT, partner(), 0, comm, &requests[0]));
    CHECK_MPI(
        MPIX_Irecv_enqueue_c(data[1].data, SMALL, MPI_FLOAT, partner(), 0, comm, &requests[1]));
    CHECK_MPI(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
    CHECK_MPI(
        MPIX_Allreduce_enqueue_c(MPI_IN_PLACE, data[1].data, SMALL, MPI_FLOAT, MPI_SUM, comm));
    CHECK_MPI(self.index ? MPIX_Recv_enqueue_c(data[0].data, SMALL, MPI_FLOAT, 0, 0, comm,
                                               MPI_STATUS_IGNORE)
                         : MPIX_Send_enqueue_c(data[1].data, SMALL, MPI_FLOAT, 1, 0, comm));
    CHECK_CUDA(cu.stream_synchronize(ring->stream));
    floats_finish(&data[0], self.index ? 2 : 1);
    floats_finish(&data[1], 2);
}
#endif

/* Each buffer may be in any memory. */
void case_enqueue_sums(void)
{
    static const enum memory kinds[] = {MEMORY_DEVICE, MEMORY_PAGEABLE, MEMORY_PINNED};
    struct stream_ring ring = stream_ring_create();
    for (size_t i = 0; i < LENGTH(kinds) * LENGTH(kinds); i++) {
        struct buffer input = floats_create(&self, kinds[i % LENGTH(kinds)], SMALL, 1);
        struct buffer output =
            floats_create(&self, kinds[(i / LENGTH(kinds) + self.index) % LENGTH(kinds)], SMALL, 0);
        check_describe("%s to %s", memory_name(input.kind), memory_name(output.kind));
        CHECK_MPI(MPIX_Allreduce_enqueue(NULL, NULL, 0, MPI_FLOAT, MPI_SUM, ring.comm));
        CHECK_MPI(
            MPIX_Allreduce_enqueue(input.data, output.data, SMALL, MPI_FLOAT, MPI_SUM, ring.comm));
        CHECK_CUDA(cu.stream_synchronize(ring.stream));
        floats_finish(&input, 1);
        floats_finish(&output, (float)world_size);
    }
#if MPI_VERSION >= 4
    use_large_counts(&ring);
#endif
    stream_ring_destroy(&ring);
}
