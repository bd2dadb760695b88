/* Directed cases on what the layer refuses, and on what it leaves alone. */
#include <dlfcn.h>

#include "mpi/directed.h"
#include "sim/sim.h"

static void refuse_windows(void *device)
{
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate(16, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){NULL}, &window);
    errors_count_on_window(window);
    FAILS(MPI_Win_attach(window, device, 4), MPI_ERR_BUFFER);
    MPI_Win_free(&window);
}

static void refuse_tools(void *device)
{
    int count = 0;
    MPI_T_cvar_handle variable = MPI_T_CVAR_HANDLE_NULL;
    CHECK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0}) == MPI_SUCCESS);
    int index = -1;
    for (MPI_Datatype type = MPI_DATATYPE_NULL; type != MPI_INT;) {
        MPI_T_enum values = MPI_T_ENUM_NULL;
        CHECK(MPI_T_cvar_get_num(&count) == MPI_SUCCESS && ++index < count);
        MPI_T_cvar_get_info(index, NULL, &(int){0}, &(int){0}, &type, &values, NULL, &(int){0},
                            &(int){0}, &(int){0});
    }
    CHECK(MPI_T_cvar_handle_alloc(index, NULL, &variable, &count) == MPI_SUCCESS);
    struct buffer host = floats_create(&self, MEMORY_PAGEABLE, count, 0);
    CHECK(MPI_T_cvar_read(variable, host.data) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_read(variable, device) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(variable, device) == MPI_T_ERR_INVALID);
    buffer_free(&host);
    MPI_T_cvar_handle_free(&variable);
    MPI_T_finalize();
}

static void refuse_to_free(void *device)
{
    void *memory = NULL;
    FAILS(MPI_Free_mem(device), MPI_ERR_BASE);
    CHECK(MPI_Alloc_mem(16, MPI_INFO_NULL, &memory) == MPI_SUCCESS);
    CHECK(MPI_Free_mem(memory) == MPI_SUCCESS);
}

/* run.sh looks for the names of the calls on standard error. */
void case_refusals(void)
{
    struct buffer device = floats(1024, 1);
    /* MPI 4 moved the errors that have no object from the first to the second. */
    errors_count_on(MPI_COMM_WORLD);
    errors_count_on(MPI_COMM_SELF);
    refuse_windows(device.data);
    refuse_tools(device.data);
    refuse_to_free(device.data);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    floats_finish(&device, 1);
}

void case_attached_buffer(void)
{
    struct buffer room = floats(2 * LARGE, 0);
    struct buffer data = floats(LARGE, (float)self.index);
    void *detached = NULL;
    int bytes = 0;
    MPI_Buffer_attach(room.data, (int)room.bytes);
    MPI_Bsend(data.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD);
    MPI_Recv(data.data, LARGE, MPI_FLOAT, partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &bytes);
    CHECK(detached == room.data && bytes == (int)room.bytes);
    floats_finish(&data, (float)partner());
    memory_free(&room);
}

/* It goes from one rank's window to the other's memory, and on through a file. */
void case_managed_memory(void)
{
    struct buffer exposed = floats_create(&self, MEMORY_MANAGED, SMALL, (float)self.index);
    struct buffer got = floats_create(&self, MEMORY_MANAGED, SMALL, -1);
    MPI_Win window = MPI_WIN_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Win_create(exposed.data, (MPI_Aint)exposed.bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    MPI_Win_fence(0, window);
    MPI_Get(got.data, SMALL, MPI_FLOAT, partner(), 0, SMALL, MPI_FLOAT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(MPI_File_open(MPI_COMM_SELF, fact("managed.%d", self.index),
                        MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    CHECK(MPI_File_write(file, got.data, SMALL, MPI_FLOAT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(MPI_File_read_at(file, 0, exposed.data, SMALL, MPI_FLOAT, MPI_STATUS_IGNORE) ==
          MPI_SUCCESS);
    MPI_File_close(&file);
    floats_finish(&got, (float)partner());
    floats_finish(&exposed, (float)partner());
}

/* For host memory, with the simulated driver within reach. */
void case_host_only(void)
{
    case_resident_messages();
    case_resident_collectives();
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK_THAT(driver, "%s", dlerror());
    void (*get_usage)(struct sim_usage *) = NULL;
    *(void **)&get_usage = dlsym(driver, "sim_usage");
    CHECK(get_usage);

    /* A driver that the program has loaded must not be started either. */
    case_resident_messages();
    case_resident_collectives();
    struct sim_usage usage;
    get_usage(&usage);
    CHECK(!usage.initialized && usage.contexts == 0);
}
