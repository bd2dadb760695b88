/* Usage: sessions before-world|again
 * The layer keeps what it has learnt of the MPI's objects, and sessions change how long they live.
 */
#include <dlfcn.h>
#include <string.h>

#include "mpi/process.h"

enum {
    COUNT = 128 * 1024
};

static MPI_Comm open_session(MPI_Session *session)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "ferry", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    int size = 0;
    int sum = 1;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size);
    return comm;
}

/* Every rank sends to every other, twice, since only ranks that have used GPU memory get loans. */
static void use_before_world(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comm = open_session(&session);
    process_start("device", MPI_THREAD_SINGLE);
    for (int step = 0; step < 2 * world_size; step++) {
        int from = (self.index + 2 * world_size - step) % world_size;
        struct buffer sent = floats_create(&self, MEMORY_DEVICE, COUNT, (float)self.index);
        struct buffer received = floats_create(&self, MEMORY_DEVICE, COUNT, -1);
        MPI_Sendrecv(sent.data, COUNT, MPI_FLOAT, (self.index + step) % world_size, 0,
                     received.data, COUNT, MPI_FLOAT, from, 0, comm, MPI_STATUS_IGNORE);
        floats_verify(&received, (float)from);
        buffer_free(&sent);
        buffer_free(&received);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    process_finish();
}

/* The layer has attribute keys for these, which end with the MPI. */
static void use_stream(MPI_Comm comm)
{
    int (*create)(MPI_Comm, int, MPI_Comm *) = NULL;
    MPI_Comm made = MPI_COMM_NULL;
    *(void **)&create = dlsym(RTLD_DEFAULT, "MPIX_Stream_comm_create");
    CHECK(create && create(comm, 0, &made) == MPI_SUCCESS);
    MPI_Comm_free(&made);
}

static void start_again(void)
{
    for (int round = 1; round <= 3; round++) {
        MPI_Session session = MPI_SESSION_NULL;
        MPI_Comm comm = open_session(&session);
        MPI_Request request = MPI_REQUEST_NULL;
        int sent[256] = {[255] = round};
        int received[256] = {0};
        int rank = 0;
        MPI_Comm_rank(comm, &rank);
        MPI_Datatype row = MPI_DATATYPE_NULL;
        MPI_Type_contiguous(256, MPI_INT, &row);
        MPI_Type_commit(&row);
        MPI_Irecv(received, 256, MPI_INT, rank ^ 1, 0, comm, &request);
#ifdef MPI_ABI_VERSION
        CHECK(MPI_Request_fromint(MPI_Request_toint(request)) == request);
#else
        CHECK(MPI_Request_f2c(MPI_Request_c2f(request)) == request);
#endif
        MPI_Send(sent, 1, row, rank ^ 1, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(received[255] == round);
        MPI_Type_free(&row);
        use_stream(comm);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    (strcmp(arguments[1], "again") == 0 ? start_again : use_before_world)();
    return 0;
}
