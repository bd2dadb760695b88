/* The start and the end of MPI_COMM_WORLD and of sessions. */
#include <inttypes.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "coll/agenda.h"
#include "core/machine.h"
#include "core/operation.h"
#include "launch.h"
#include "p2p/rendezvous.h"
#include "stream/streams.h"

static int open_sessions;

/* An MPI ends with the last of its sessions and MPI_COMM_WORLD, and may then start again. The
 * handles that the layer has from it are then void. */
static void forget_ended_mpi(void)
{
    int has_begun = 0;
    int has_ended = 0;
    PMPI_Initialized(&has_begun);
    PMPI_Finalized(&has_ended);
    if (open_sessions || (has_begun && !has_ended))
        return;
    communicators_forget();
    datatypes_forget();
    requests_forget();
    streams_forget();
}

int handle_session_init(struct call *call)
{
    forget_ended_mpi();
    open_sessions++;
    int error = layer_pass(call);
    open_sessions -= error != MPI_SUCCESS;
    return error;
}

int handle_session_finalize(struct call *call)
{
    TRY(layer_pass(call));
    /* The layer may have been inactive when this one began. */
    open_sessions -= open_sessions > 0;
    return MPI_SUCCESS;
}

static MPI_Comm split_off(MPI_Comm whole, int color)
{
    MPI_Comm part = MPI_COMM_NULL;
    REAL(Comm_split)(whole, color, 0, &part);
    REAL(Comm_free)(&whole);
    return part;
}

/* Ferry's ranks bootstrap over a local socket, and must have one owner. */
static MPI_Comm find_local_ranks(MPI_Comm world, int64_t posed_machines)
{
    MPI_Comm comm = MPI_COMM_NULL;
    struct stat network = {0};
    int rank = 0;
    int size = 0;
    PMPI_Comm_size(world, &size);
    stat("/proc/self/ns/net", &network);
    REAL(Comm_split_type)(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    comm = split_off(comm, (int)((network.st_ino * 65599 + geteuid()) & INT_MAX));
    if (posed_machines > 1)
        comm = split_off(comm, (int)(layer.world_rank * posed_machines / size));
    PMPI_Comm_rank(comm, &rank);
    return split_off(comm, rank / FERRY_MAX_RANKS);
}

/* A send whose request was freed may still be on loan to a rank that has not got here. */
static void wait_for_local_ranks(void)
{
    MPI_Request barrier = MPI_REQUEST_NULL;
    int has_ended = PMPI_Ibarrier(machine.comm, &barrier);
    while (!has_ended && REAL(Test)(&barrier, &has_ended, MPI_STATUS_IGNORE) == MPI_SUCCESS)
        operations_progress();
}

/* MPI_Finalize calls this after the program's own callbacks, which may still communicate. */
static int finalize(MPI_Comm self, int key, void *local_comm, void *unused)
{
    (void)self, (void)unused;
    layer_lock();
    wait_for_local_ranks();
    operations_finalize();
    layer_log(LOG_INFO,
              "MPI: %" PRIu64 " messages and %" PRIu64 " collectives stayed on the GPU; %" PRIu64
              " bytes went through the host",
              machine.direct_messages, machine.direct_collectives, machine.staged_bytes);
    agenda_stop_thread();
    teams_destroy();
    ferry_lender_destroy(machine.lender);
    ferry_comm_destroy(local_comm);
    machine.whole_job = NULL;
    machine.lender = NULL;
    machine.size = 0;
    layer_unlock();
    REAL(Comm_free)(&machine.comm);
    return PMPI_Comm_free_keyval(&key);
}

static int connect_local_ranks(void)
{
    int key = MPI_KEYVAL_INVALID;
    ferry_options options = FERRY_OPTIONS_INIT;
    options.device = FERRY_DEVICE_NONE;
    ferry_comm *local_comm = machine_connect(machine.comm, &options);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finalize, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, local_comm);
    if (!local_comm)
        return MPI_SUCCESS;
    if (getentropy(machine.secret, sizeof machine.secret) != 0)
        return layer_refuse(MPI_ERR_OTHER, "the system gives no random bytes");
    TRY(REAL(Bcast)(machine.secret, sizeof machine.secret, MPI_BYTE, 0, machine.comm));
    machine.local_rank = ferry_comm_rank(local_comm);
    machine.size = ferry_comm_size(local_comm);
    int world_size = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (machine.size == world_size)
        machine.whole_job = local_comm;
    TRY(layer_check(ferry_lender_create(local_comm, &machine.lender)));
    ferry_lender_set_short(machine.lender, EAGER_LIMIT);
    struct communicator *world = communicator_find(MPI_COMM_WORLD);
    if (!world)
        return layer_out_of_memory();
    ballots_prepare(world);
    return MPI_SUCCESS;
}

int handle_init(struct call *call)
{
    int thread_level = MPI_THREAD_MULTIPLE;
    bool is_by_ferry_run = launch_is_by_ferry_run();
    forget_ended_mpi();
    layer.main_thread = pthread_self();
    TRY(layer_pass(call));
    PMPI_Query_thread(&thread_level);
    if (thread_level != MPI_THREAD_MULTIPLE) {
        layer_unlock();
        layer.is_threaded = false;
    }
    PMPI_Comm_rank(MPI_COMM_WORLD, &layer.world_rank);
    TRY(layer_check(ferry_setting("FERRY_MPI_DIRECT_SIZE", &machine.direct_bytes)));
    TRY(layer_check(ferry_setting("FERRY_MPI_ORDER", &machine.order)));
    int64_t posed_machines = 0;
    TRY(layer_check(ferry_setting("FERRY_MACHINES", &posed_machines)));
    int size = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    layer.is_singleton = is_by_ferry_run && size == 1;
    /* A library may load an MPI only to ask whether there is a job, as Python's trainers do. */
    if (layer.is_singleton && layer.is_linked)
        return launch_refuse_singleton();
    if (layer.is_singleton)
        layer_log(LOG_NOTICE, "MPI: under ferry run, each rank is an MPI job of its own. If they "
                              "are to be one, start them with mpirun.");
    MPI_Comm world = MPI_COMM_NULL;
    TRY(launch_handshake(&world));
    machine.comm = find_local_ranks(world, posed_machines);
    layer.serves_windows = !machine_vote(world, !ferry_driver_is_present());
    REAL(Comm_free)(&world);
    layer.is_active = !machine_vote(machine.comm, !ferry_driver_is_present());
    if (!layer.is_active)
        return REAL(Comm_free)(&machine.comm);
    return connect_local_ranks();
}
