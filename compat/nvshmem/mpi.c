/* The bootstrap through the program's MPI communicator. This is built without any mpi.h: the
 * handles of Open MPI and of the standard ABI are pointers, and MPICH's are ints. */
#include <dlfcn.h>

#include "front.h"

enum {
    MPICH_BYTE = 0x4c00010d,
    STANDARD_BYTE = 0x247
};

typedef int query_function(uintptr_t comm, int *answer);
typedef int broadcast_function(void *buffer, int count, uintptr_t type, int root, uintptr_t comm);

static void *find(const char *name, const char *symbol)
{
    void *address = dlsym(RTLD_DEFAULT, symbol);
    if (!address)
        job_fail(name, "the program has not loaded an MPI with %s", symbol);
    return address;
}

/* MPI_BYTE. An MPI 5 library with an ABI of its own answers -1. */
static uintptr_t find_byte_type(void)
{
    int major = -1;
    int (*get_abi_version)(int *, int *) = NULL;
    *(void **)&get_abi_version = dlsym(RTLD_DEFAULT, "MPI_Abi_get_version");
    if (get_abi_version)
        get_abi_version(&major, &(int){0});
    if (major > 0)
        return STANDARD_BYTE;
    void *of_open_mpi = dlsym(RTLD_DEFAULT, "ompi_mpi_byte");
    return of_open_mpi ? (uintptr_t)of_open_mpi : MPICH_BYTE;
}

ferry_comm *bootstrap_through_mpi(const char *name, const void *handle,
                                  const ferry_options *options)
{
    int is_started = 0;
    int rank = -1;
    int size = 0;
    ferry_id id = {{0}};
    ferry_comm *comm = NULL;
    ((int (*)(int *))find(name, "MPI_Initialized"))(&is_started);
    if (!handle || !is_started)
        job_fail(name, "call MPI_Init first, and point mpi_comm at a communicator");
    uintptr_t byte = find_byte_type();
    uintptr_t from =
        byte == MPICH_BYTE ? (uintptr_t) * (const int *)handle : *(const uintptr_t *)handle;
    ((query_function *)find(name, "MPI_Comm_rank"))(from, &rank);
    ((query_function *)find(name, "MPI_Comm_size"))(from, &size);
    if (rank == 0)
        job_check(name, ferry_id_create(&id));
    ((broadcast_function *)find(name, "MPI_Bcast"))(&id, sizeof id, byte, 0, from);
    job_check(name, ferry_comm_init_rank(&id, rank, size, options, &comm));
    return comm;
}
