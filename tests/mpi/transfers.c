/* Directed cases on how data moves. Those with a partner need an even number of ranks. */
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "mpi/directed.h"

static void stay_in_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void stay_in_split(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_free(&comm);
}

static void stay_in_send(void)
{
    int word = 0;
    if (self.index % 2)
        MPI_Ssend(&word, 1, MPI_INT, partner(), 1, MPI_COMM_WORLD);
    else
        MPI_Recv(&word, 1, MPI_INT, partner(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The receiver stays in another call until the send has returned and its memory is gone. */
void case_spill(void)
{
    static void (*const stays[])(void) = {stay_in_barrier, stay_in_split, stay_in_send};
    introduce_device_memory();
    for (size_t i = 0; i < 2 * LENGTH(stays); i++) {
        struct buffer data = floats(LARGE, self.index % 2 ? 0 : (float)i + 1);
        if (self.index % 2) {
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Irecv(data.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD, &request);
            stays[i / 2]();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            floats_finish(&data, (float)i + 1);
        } else {
            (i % 2 ? MPI_Ssend : MPI_Send)(data.data, LARGE, MPI_FLOAT, partner(), 0,
                                           MPI_COMM_WORLD);
            floats_set(&data, -1);
            memory_free(&data);
            stays[i / 2]();
        }
    }
}

/* Each rank sends four messages, of which two are strided. run.sh reads where they went. */
void case_resident_messages(void)
{
    MPI_Datatype strided = MPI_DATATYPE_NULL;
    MPI_Type_vector(LARGE / 64, 64, 128, MPI_FLOAT, &strided);
    MPI_Type_commit(&strided);
    introduce_device_memory();
    for (int i = 0; i < 4; i++) {
        struct buffer sent = floats(2 * LARGE, (float)(self.index + i));
        struct buffer received = floats(LARGE, -1);
        MPI_Sendrecv(sent.data, i % 2 ? 1 : LARGE, i % 2 ? strided : MPI_FLOAT, partner(), 0,
                     received.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        floats_finish(&sent, (float)(self.index + i));
        floats_finish(&received, (float)(partner() + i));
    }
    MPI_Type_free(&strided);
}

/* Six collectives. */
void case_resident_collectives(void)
{
    MPI_Comm world = MPI_COMM_WORLD;
    float ranks = (float)world_size;
    struct buffer one = floats(LARGE, 1);
    struct buffer other = floats(LARGE, 0);
    struct buffer all = floats(world_size * LARGE, 0);
    struct buffer swapped = floats(world_size * LARGE, 0);
    MPI_Allreduce(MPI_IN_PLACE, one.data, LARGE, MPI_FLOAT, MPI_SUM, world);
    MPI_Reduce(one.data, other.data, LARGE, MPI_FLOAT, MPI_SUM, 1, world);
    MPI_Bcast(other.data, LARGE, MPI_FLOAT, 1, world);
    MPI_Allgather(other.data, LARGE, MPI_FLOAT, all.data, LARGE, MPI_FLOAT, world);
    MPI_Alltoall(all.data, LARGE, MPI_FLOAT, swapped.data, LARGE, MPI_FLOAT, world);
    MPI_Reduce_scatter_block(swapped.data, one.data, LARGE, MPI_FLOAT, MPI_SUM, world);
    floats_finish(&one, ranks * ranks * ranks);
    floats_finish(&other, ranks * ranks);
    floats_finish(&all, ranks * ranks);
    floats_finish(&swapped, ranks * ranks);
}

/* With two ranks, each is the other's neighbour on both sides. */
void case_resident_neighbours(void)
{
    MPI_Comm ring = MPI_COMM_NULL;
    struct buffer sent = floats(2 * LARGE, 1);
    struct buffer received = floats(2 * LARGE, 0);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 0, &ring);
    for (int i = LARGE; i < 2 * LARGE; i++)
        ((float *)sent.image)[i] = 2;
    for (int i = 0; i < 2 * LARGE; i++)
        ((float *)received.image)[i] = i < LARGE ? 2 : 1;
    buffer_upload(&sent);
    MPI_Neighbor_alltoall(sent.data, LARGE, MPI_FLOAT, received.data, LARGE, MPI_FLOAT, ring);
    buffer_verify(&received, "halo");
    MPI_Neighbor_allgather(sent.data, LARGE, MPI_FLOAT, received.data, LARGE, MPI_FLOAT, ring);
    MPI_Comm_free(&ring);
    floats_finish(&received, 1);
    memory_free(&sent);
}

/* On a line of two ranks, one block of each goes nowhere, and lies far outside the buffer. */
void case_absent_neighbours(void)
{
    MPI_Comm line = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){0}, 0, &line);
    for (int way = 0; way < 8; way++) {
        int count = way & 1 ? LARGE : SMALL;
        int counts[] = {count, count};
        int places[] = {0, 0};
        places[self.index] = way & 2 ? INT_MAX / 8 : INT_MIN / 8;
        struct buffer sent = floats(count, (float)self.index);
        struct buffer received = floats(count, -1);
        MPI_Request request = MPI_REQUEST_NULL;
        if (way & 4)
            MPI_Ineighbor_alltoallv(sent.data, counts, places, MPI_FLOAT, received.data, counts,
                                    places, MPI_FLOAT, line, &request);
        else
            MPI_Neighbor_alltoallv(sent.data, counts, places, MPI_FLOAT, received.data, counts,
                                   places, MPI_FLOAT, line);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        floats_finish(&sent, (float)self.index);
        floats_finish(&received, (float)partner());
    }
    MPI_Comm_free(&line);
}

/* Rank 1 sends only after its part of a collective file call, which needs rank 0's to advance. */
static void await_file_and_message(MPI_File file, bool writes, bool waits)
{
    struct buffer data = floats_create(&self, MEMORY_PAGEABLE, SMALL, writes ? 3 : 0);
    struct buffer message = floats(SMALL, (float)self.index);
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    if (writes)
        MPI_File_iwrite_at_all(file, 0, data.data, SMALL, MPI_FLOAT, &requests[1]);
    else
        MPI_File_iread_all(file, data.data, SMALL, MPI_FLOAT, &requests[1]);
    if (self.index) {
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Isend(message.data, SMALL, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, &requests[0]);
    } else {
        MPI_Irecv(message.data, SMALL, MPI_FLOAT, 1, 0, MPI_COMM_WORLD, &requests[0]);
    }
    MPI_Status statuses[2];
    if (waits)
        MPI_Waitall(2, requests, statuses);
    for (int has_ended = waits; !has_ended;)
        MPI_Testall(2, requests, &has_ended, statuses);
    floats_finish(&data, 3);
    floats_finish(&message, 1);
}

void case_file_progress(void)
{
    MPI_File file = MPI_FILE_NULL;
    MPI_Datatype alternate = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &alternate);
    MPI_Type_commit(&alternate);
    CHECK(MPI_File_open(MPI_COMM_WORLD, "interleaved",
                        MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    for (int way = 0; way < 4; way++) {
        MPI_File_set_view(file, self.index * (MPI_Offset)sizeof(float), MPI_FLOAT, alternate,
                          "native", MPI_INFO_NULL);
        await_file_and_message(file, way % 2 == 0, way < 2);
        MPI_File_sync(file);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_File_close(&file);
    MPI_Type_free(&alternate);
}

/* Tag 3 is asked for first. Before it lie a small message, a rendezvous header, and a large host
 * message. */
static void pass_queue(int way)
{
    static const int counts[] = {SMALL, LARGE, LARGE, LARGE};
    struct buffer data[4];
    MPI_Request requests[4];
    MPI_Status status;
    bool sends = self.index % 2 == 0;
    for (int tag = 0; tag < 4; tag++) {
        /* After the first burst a small message would be lent too. */
        bool is_on_host =
            sends ? tag == 2 || (tag == 0 && way > 0) : tag % 2 == way % 2 || way == 0;
        data[tag] = floats_create(&self, is_on_host ? MEMORY_PAGEABLE : MEMORY_DEVICE, counts[tag],
                                  sends ? (float)tag : -1);
        if (sends)
            MPI_Isend(data[tag].data, counts[tag], MPI_FLOAT, partner(), tag, MPI_COMM_WORLD,
                      &requests[tag]);
    }
    for (int i = 0; i < 4 && !sends; i++) {
        int tag = (i + 3) % 4;
        int wanted = i == 0 ? tag : MPI_ANY_TAG;
        int count = 0;
        MPI_Message message = MPI_MESSAGE_NULL;
        if (way == 1 || way == 2)
            MPI_Probe(partner(), wanted, MPI_COMM_WORLD, &status);
        if (way >= 2)
            MPI_Mprobe(partner(), wanted, MPI_COMM_WORLD, &message, &status);
        if (way > 0) {
            MPI_Get_count(&status, MPI_FLOAT, &count);
            CHECK(count == counts[tag] && status.MPI_TAG == tag);
        }
        if (way >= 2)
            MPI_Mrecv(data[tag].data, counts[tag], MPI_FLOAT, &message, &status);
        else
            MPI_Recv(data[tag].data, counts[tag], MPI_FLOAT, MPI_ANY_SOURCE, wanted, MPI_COMM_WORLD,
                     &status);
        MPI_Get_count(&status, MPI_FLOAT, &count);
        CHECK(count == counts[tag] && status.MPI_TAG == tag && status.MPI_SOURCE == partner());
    }
    if (sends)
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; tag < 4; tag++)
        floats_finish(&data[tag], (float)tag);
}

/* A host receive, a probe, both probes, and a matched probe. run.sh counts the eight headers. */
void case_queued_headers(void)
{
    /* By the second time, each rank has seen that it can read the other's GPU. */
    introduce_device_memory();
    introduce_device_memory();
    for (int way = 0; way < 4; way++)
        pass_queue(way);
}

/* A new allocation at an old address must not be read through the old mapping. */
void case_reused_address(void)
{
    introduce_device_memory();
    for (int i = 0; i < 12; i++) {
        struct buffer data = floats(LARGE, self.index % 2 ? -1 : (float)i);
        if (self.index % 2)
            MPI_Recv(data.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(data.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD);
        floats_finish(&data, (float)i);
    }
}

/* At every root, in both forms, and on both sides of each size at which a path changes. */
void case_reduce_in_place(void)
{
    const int counts[] = {1, 1000, LARGE};
    for (int round = 0; round < 2 * (int)LENGTH(counts) * world_size; round++) {
        int count = counts[round / 2 % LENGTH(counts)];
        int root = round / 2 / (int)LENGTH(counts);
        struct buffer data = floats(count, 3);
        void *input = self.index == root ? MPI_IN_PLACE : data.data;
        void *output = self.index == root ? data.data : NULL;
        MPI_Request request = MPI_REQUEST_NULL;
        if (round % 2) {
            MPI_Ireduce(input, output, count, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Reduce(input, output, count, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
        }
        floats_finish(&data, self.index == root ? 3 * (float)world_size : 3);
    }
}

/* Programs launch a kernel on the default stream, and call MPI without waiting for it. */
void case_default_stream(void)
{
    cu_module kernels = kernels_load();
    for (int i = 0; i < 4; i++) {
        int count = i % 2 ? LARGE : SMALL;
        struct buffer data = floats(count, 1);
        kernel_spin(kernels, 0.02, NULL);
        kernel_add(kernels, data.data, count, 2, NULL);
        if (i < 2)
            MPI_Sendrecv_replace(data.data, count, MPI_FLOAT, partner(), 0, partner(), 0,
                                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Allreduce(MPI_IN_PLACE, data.data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_CUDA(cu.stream_synchronize(NULL));
        floats_finish(&data, i < 2 ? 3 : 3 * (float)world_size);
    }
}

/* A SYCL runtime makes its context current only during its own calls. */
void case_no_current_context(void)
{
    for (int i = 0; i < 4; i++) {
        int count = i % 2 ? LARGE : SMALL;
        struct buffer data = floats(count, (float)self.index);
        cu_context current = NULL;
        CHECK_CUDA(cu.context_set(NULL));
        MPI_Sendrecv_replace(data.data, count, MPI_FLOAT, partner(), 0, partner(), 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (i >= 2)
            MPI_Allreduce(MPI_IN_PLACE, data.data, count, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
        CHECK_CUDA(cu.context_current(&current));
        CHECK(current == NULL);
        floats_finish(&data, (float)(i < 2 ? partner() : world_size - 1));
    }
}

/* How PETSc decides that an MPI is GPU-aware. No other rank takes part. */
void case_petsc_check(void)
{
    if (self.index != 0)
        return;
    struct buffer words = memory_create(2 * sizeof(int), 0, 0);
    int *image = (int *)words.image;
    image[0] = 1;
    image[1] = 0;
    buffer_upload(&words);
    MPI_Allreduce(words.data, words.data + sizeof(int), 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    image[1] = 1;
    buffer_verify(&words, "pair of ints");
    memory_free(&words);
}

static void *listen_on_host(void *buffer)
{
    MPI_Recv(((struct buffer *)buffer)->data, LARGE, MPI_FLOAT, partner(), 7, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    return NULL;
}

/* A thread waits in the MPI itself from before the first GPU buffer, so it must get no rendezvous
 * header. */
void case_early_listener(void)
{
    pthread_t thread;
    struct buffer received = floats_create(&self, MEMORY_PAGEABLE, LARGE, 0);
    struct buffer sent = floats(LARGE, 3);
    CHECK(pthread_create(&thread, NULL, listen_on_host, &received) == 0);
    usleep(50000);
    introduce_device_memory();
    MPI_Send(sent.data, LARGE, MPI_FLOAT, partner(), 7, MPI_COMM_WORLD);
    CHECK(pthread_join(thread, NULL) == 0);
    floats_finish(&received, 3);
    floats_finish(&sent, 3);
}

struct worker {
    pthread_t thread;
    int tag;
    MPI_Comm own;
    struct buffer sent[2], received[2];
};

static void receive_somehow(const struct worker *worker, void *data, int count, int way)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    if (way == 0) {
        MPI_Mprobe(partner(), worker->tag, MPI_COMM_WORLD, &message, &status);
        MPI_Mrecv(data, count, MPI_FLOAT, &message, &status);
    } else {
        if (way == 1)
            MPI_Probe(partner(), worker->tag, MPI_COMM_WORLD, &status);
        MPI_Recv(data, count, MPI_FLOAT, partner(), worker->tag, MPI_COMM_WORLD, &status);
    }
    MPI_Get_count(&status, MPI_FLOAT, &way);
    CHECK(way == count && status.MPI_TAG == worker->tag);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (int round = 0; round < 12; round++) {
        int size = (round + worker->tag) % 2;
        int count = size ? LARGE : SMALL;
        struct buffer *sent = &worker->sent[size];
        struct buffer *received = &worker->received[size];
        float value = (float)(100 * worker->tag + round);
        MPI_Request request = MPI_REQUEST_NULL;
        floats_set(sent, value + (float)self.index);
        MPI_Isend(sent->data, count, MPI_FLOAT, partner(), worker->tag, MPI_COMM_WORLD, &request);
        receive_somehow(worker, received->data, count, round % 3);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        floats_verify(received, value + (float)partner());
        if (round % 6 < 2) {
            MPI_Allreduce(sent->data, received->data, count, MPI_FLOAT, MPI_MIN, worker->own);
            floats_verify(received, value);
        } else if (round % 6 < 4) {
            MPI_Iallreduce(sent->data, received->data, count, MPI_FLOAT, MPI_MIN, worker->own,
                           &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            floats_verify(received, value);
        }
    }
    return NULL;
}

/* The threads share one communicator for messages, and have one each for collectives. */
void case_threads(void)
{
    struct worker workers[3];
    for (size_t i = 0; i < LENGTH(workers); i++) {
        workers[i] = (struct worker){.tag = (int)i,
                                     .sent = {floats(SMALL, 0), floats(LARGE, 0)},
                                     .received = {floats(SMALL, 0), floats(LARGE, 0)}};
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].own);
    }
    for (size_t i = 0; i < LENGTH(workers); i++)
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    for (size_t i = 0; i < LENGTH(workers); i++)
        CHECK(pthread_join(workers[i].thread, NULL) == 0);
    for (size_t i = 0; i < LENGTH(workers); i++) {
        MPI_Comm_free(&workers[i].own);
        for (int size = 0; size < 2; size++) {
            memory_free(&workers[i].sent[size]);
            memory_free(&workers[i].received[size]);
        }
    }
}
