/* Messages that are lent although they are short or synchronous. */
#include <ferry_buffers.h>
#include <string.h>
#include <unistd.h>

#include "mpi/directed.h"

enum {
    LATE_US = 50000,
    WINDOW = 150 /* messages, more than are taken at once */
};

static void expect_pending(MPI_Request *request)
{
    for (int i = 0, is_done = 0; i < 50; i++, usleep(LATE_US / 50)) {
        MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        CHECK_THAT(!is_done, "the send has ended before its receive");
    }
}

/* No probe ends it, but a receive does, though its rank does not wait for that. */
static void send_synchronously(int sender, int probes)
{
    struct buffer data = floats(LARGE, (float)self.index);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Comm world = MPI_COMM_WORLD;
    if (self.index == sender)
        MPI_Issend(data.data, LARGE, MPI_FLOAT, partner(), 0, world, &request);
    else if (probes == 1)
        MPI_Probe(sender, 0, world, MPI_STATUS_IGNORE);
    else if (probes == 2)
        MPI_Mprobe(sender, 0, world, &message, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    if (self.index == sender)
        expect_pending(&request);
    MPI_Barrier(world);
    if (self.index == sender)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    else if (probes == 2)
        MPI_Imrecv(data.data, LARGE, MPI_FLOAT, &message, &request);
    else
        MPI_Irecv(data.data, LARGE, MPI_FLOAT, sender, 0, world, &request);
    MPI_Barrier(world);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    floats_finish(&data, (float)sender);
}

/* Three messages from each rank. */
void case_resident_synchronous(void)
{
    introduce_device_memory();
    for (int round = 0; round < 6; round++)
        send_synchronously(round % 2, round / 2);
}

/* For ranks that do not take turns. Both send before they receive, and change the buffer. */
void case_resident_short(void)
{
    struct buffer sent = floats(SMALL, 0);
    struct buffer received = floats(WINDOW * SMALL, -1);
    MPI_Request requests[WINDOW];
    introduce_device_memory();
    for (int i = 0; i < WINDOW; i++) {
        floats_set(&sent, (float)i);
        MPI_Send(sent.data, SMALL, MPI_FLOAT, partner(), i, MPI_COMM_WORLD);
    }
    for (int i = 0; i < WINDOW; i++)
        MPI_Irecv((float *)received.data + i * SMALL, SMALL, MPI_FLOAT, partner(), i,
                  MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < WINDOW; i++)
        for (int j = 0; j < SMALL; j++)
            ((float *)received.image)[i * SMALL + j] = (float)i;
    buffer_verify(&received, "the messages");
    memory_free(&sent);
    memory_free(&received);
}

/* For ranks that take turns. Loans begin with the eighth send of the first burst, and end after the
 * first send that is alone. */
void case_resident_bursts(void)
{
    static const int bursts[] = {20, 20, 1, 1, 7};
    struct buffer data = floats(WINDOW * SMALL, (float)self.index);
    MPI_Request requests[WINDOW];
    introduce_device_memory();
    for (size_t burst = 0; burst < LENGTH(bursts); burst++) {
        for (int i = 0; i < bursts[burst]; i++) {
            float *each = (float *)data.data + i * SMALL;
            if (self.index == 0)
                MPI_Isend(each, SMALL, MPI_FLOAT, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(each, SMALL, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(bursts[burst], requests, MPI_STATUSES_IGNORE);
    }
    memset(data.image, 0, (size_t)bursts[0] * SMALL * sizeof(float));
    buffer_verify(&data, "the messages");
    memory_free(&data);
}

/* More bytes than there is room for in shared memory, all sent before any is received. */
void case_short_flood(void)
{
    enum {
        MESSAGES = 100,
        FLOATS = 60000
    };
    struct buffer data = floats(FLOATS, (float)self.index);
    MPI_Request requests[MESSAGES];
    introduce_device_memory();
    /* A rank learns only in the layer whether it can read a peer's GPU. */
    MPI_Sendrecv(data.data, SMALL, MPI_FLOAT, partner(), 0, (float[SMALL]){0}, SMALL, MPI_FLOAT,
                 partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; self.index == 0 && i < MESSAGES; i++)
        MPI_Isend(data.data, FLOATS, MPI_FLOAT, 1, 0, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; self.index == 0 && i < 2 * MESSAGES; i++, usleep(100))
        MPI_Test(&requests[i % MESSAGES], &(int){0}, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; self.index == 1 && i < MESSAGES; i++) {
        floats_set(&data, -1);
        MPI_Recv(data.data, FLOATS, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        floats_verify(&data, 0);
    }
    if (self.index == 0)
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    memory_free(&data);
}

/* One rank destroys its context after a short send, and before a short receive. */
void case_short_without_context(void)
{
    cu_context doomed = NULL;
    cu_address memory = 0;
    float on_host[SMALL] = {[SMALL - 1] = 7};
    if (self.index == 0)
        CHECK_CUDA(cu_user.context_create(&doomed, 0, 0));
    CHECK_CUDA(cu.allocate(&memory, sizeof on_host));
    CHECK_OK(ferry_copy((ferry_view){(void *)memory, NULL}, (ferry_view){on_host, NULL},
                        sizeof on_host));
    for (int i = 0; i < 3; i++)
        MPI_Sendrecv((void *)memory, SMALL, MPI_FLOAT, partner(), 0, on_host, SMALL, MPI_FLOAT,
                     partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (self.index == 0) {
        MPI_Send((void *)memory, SMALL, MPI_FLOAT, 1, 0, MPI_COMM_WORLD);
        CHECK_CUDA(cu_user.context_destroy(doomed));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (self.index == 1)
        MPI_Send((void *)memory, SMALL, MPI_FLOAT, 0, 0, MPI_COMM_WORLD);
    on_host[SMALL - 1] = 0;
    MPI_Recv(on_host, SMALL, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(on_host[SMALL - 1] == 7);
    rank_enter(&self);
}

/* The peer still maps the freed buffers, where the first collective's communicator finds room. */
void case_short_then_collective(void)
{
    struct buffer data[8];
    introduce_device_memory();
    for (size_t i = 0; i < LENGTH(data); i++)
        data[i] = floats(SMALL << i, 1);
    for (size_t i = 0; i < 3 * LENGTH(data); i++)
        MPI_Sendrecv(data[i / 3].data, SMALL, MPI_FLOAT, partner(), 0, (float[SMALL]){0}, SMALL,
                     MPI_FLOAT, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    struct buffer sums = floats(LARGE, 1);
    for (size_t i = 0; i < LENGTH(data); i++)
        floats_finish(&data[i], 1);
    MPI_Allreduce(MPI_IN_PLACE, sums.data, LARGE, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    floats_finish(&sums, (float)world_size);
}
