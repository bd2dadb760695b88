/* Directed cases on which error handler runs, and how often. */
#include "mpi/directed.h"

static void receive_too_little(MPI_Comm comm, void *sent, int count, void *received, int room)
{
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Isend(sent, count, MPI_FLOAT, partner(), 0, comm, &send);
    FAILS(MPI_Recv(received, room, MPI_FLOAT, partner(), 0, comm, MPI_STATUS_IGNORE),
          MPI_ERR_TRUNCATE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    FAILS(MPI_Sendrecv(sent, count, MPI_FLOAT, partner(), 0, received, room, MPI_FLOAT, partner(),
                       0, comm, MPI_STATUS_IGNORE),
          MPI_ERR_TRUNCATE);
/* MPICH itself raises the errors of a matched receive on MPI_COMM_WORLD. */
#ifdef OPEN_MPI
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Isend(sent, count, MPI_FLOAT, partner(), 0, comm, &send);
    MPI_Mprobe(partner(), 0, comm, &message, MPI_STATUS_IGNORE);
    FAILS(MPI_Mrecv(received, room, MPI_FLOAT, &message, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
#endif
}

/* A refused call must send nothing, or the last one here would receive it. */
static void exchange_wrongly(MPI_Comm comm, void *data)
{
    MPI_Status status;
    FAILS(MPI_Send(data, 1, MPI_FLOAT, world_size, 0, comm), MPI_ERR_RANK);
    FAILS(MPI_Recv(data, 1, MPI_FLOAT, partner(), -7, comm, &status), MPI_ERR_TAG);
    FAILS(MPI_Sendrecv_replace(data, 1, MPI_FLOAT, partner(), 1, world_size, 0, comm, &status),
          MPI_ERR_RANK);
    FAILS(MPI_Sendrecv(data, 1, MPI_FLOAT, partner(), 1, NULL, 1, MPI_FLOAT, partner(), 1, comm,
                       &status),
          MPI_ERR_BUFFER);
    FAILS(MPI_Sendrecv_replace(NULL, SMALL, MPI_FLOAT, partner(), 1, partner(), 1, comm, &status),
          MPI_ERR_BUFFER);
    MPI_Sendrecv_replace(data, 1, MPI_FLOAT, partner(), 2, partner(), MPI_ANY_TAG, comm, &status);
    CHECK(status.MPI_TAG == 2);
}

void case_receive_errors(void)
{
    static const int counts[][2] = {
        {8, 4}, {SMALL, 4}, {SMALL, SMALL - 1}, {LARGE, 4}, {LARGE, SMALL}};
    struct buffer sent = floats(LARGE, 1);
    struct buffer device = floats(LARGE, 0);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    errors_count_on(comm);
    introduce_device_memory();
/* A known limit: the layer ends a receive with MPI_Test, whose errors MPICH 4.0 and Intel MPI raise
 * on MPI_COMM_WORLD. */
#ifndef OPEN_MPI
    errors_count_on(MPI_COMM_WORLD);
#endif
    for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
        const int *pair = counts[i / 2];
        check_describe("%d floats into %d, on the %s", pair[0], pair[1], i % 2 ? "host" : "device");
        receive_too_little(comm, sent.data, pair[0], i % 2 ? device.image : device.data, pair[1]);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    check_describe("invalid arguments");
    exchange_wrongly(comm, sent.data);
    MPI_Comm_free(&comm);
    floats_finish(&sent, 1);
    memory_free(&device);
}

/* For a program with threads that has passed no GPU memory. MPI_COMM_WORLD's errors stay fatal. */
void case_host_errors(void)
{
    struct buffer sent = floats(SMALL, 1);
    struct buffer received = floats(SMALL, 0);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    errors_count_on(comm);
    receive_too_little(comm, sent.data, SMALL, received.data, 4);
    receive_too_little(comm, sent.data, SMALL, received.data, SMALL - 1);
    MPI_Comm_free(&comm);
    memory_free(&sent);
    memory_free(&received);
}

/* The packed buffer is a byte short, or has no room at all. */
void case_pack_errors(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    errors_count_on(comm);
    for (int way = 0; way < 6; way++) {
        struct buffer items =
            floats_create(&self, way / 2 == 0 ? MEMORY_PAGEABLE : MEMORY_DEVICE, SMALL, 1);
        struct buffer packed =
            floats_create(&self, way / 2 == 1 ? MEMORY_PAGEABLE : MEMORY_DEVICE, SMALL, 2);
        int size = (int)packed.bytes;
        int start = way % 2 ? size : 1;
        int position = start;
        check_describe("packing in way %d", way);
        FAILS(MPI_Pack(items.data, SMALL, MPI_FLOAT, packed.data, size, &position, comm),
              MPI_ERR_TRUNCATE);
        FAILS(MPI_Unpack(packed.data, size, &position, items.data, SMALL, MPI_FLOAT, comm),
              MPI_ERR_TRUNCATE);
        CHECK(position == start);
        floats_finish(&items, 1);
        floats_finish(&packed, 2);
    }
    MPI_Comm_free(&comm);
}

/* Open MPI splits an axis that is not to be distributed if the grid does. MPICH refuses that. */
void case_odd_darray(void)
{
#ifdef OPEN_MPI
    struct buffer items = floats(8, 1);
    struct buffer packed = floats(8, 2);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    errors_count_on(comm);
    MPI_Type_create_darray(2, self.index, 1, (int[]){8}, (int[]){MPI_DISTRIBUTE_NONE},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2}, MPI_ORDER_C, MPI_FLOAT,
                           &type);
    MPI_Type_commit(&type);
    FAILS(MPI_Pack(items.data, 1, type, packed.data, (int)packed.bytes, &(int){0}, comm),
          MPI_ERR_TYPE);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    floats_finish(&items, 1);
    floats_finish(&packed, 2);
#endif
}
