#include "launch.h"

#include <glob.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    HANDSHAKE_TAG = 32749,
    CHECKS_A_SECOND = 4,
    NANOSECONDS = 1000000000
};

/* Launchers that tend to run inside others come first. */
static const char *const rank_variables[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                             "SLURM_PROCID"};

static const char advice[] = "Put ferry exec before every program of the mpirun line, or link each "
                             "with -lferry-mpi.";

bool launch_is_by_ferry_run(void)
{
    const char *size = getenv("FERRY_SIZE");
    return size && strtol(size, NULL, 10) > 1 && !getenv("OMPI_COMM_WORLD_RANK") &&
           !getenv("PMI_RANK") && !getenv("PMIX_RANK");
}

int launch_refuse_singleton(void)
{
    return layer_refuse(MPI_ERR_OTHER,
                        "ferry run has started several ranks, but to MPI each is a job of its own. "
                        "Start an MPI program with mpirun, as in: mpirun -np 2 ferry exec ./app");
}

/* The first record of a process's file that has `text`, from there on. The caller frees it. */
static char *find_in_process(long process, const char *name, int separator, const char *text,
                             bool is_prefix)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", process, name);
    FILE *file = fopen(path, "re");
    char *record = NULL;
    size_t room = 0;
    char *found = NULL;
    while (file && !found && getdelim(&record, &room, separator, file) > 0) {
        const char *place = strstr(record, text);
        if (place && (place == record || !is_prefix))
            found = strdup(place);
    }
    free(record);
    if (file)
        fclose(file);
    return found;
}

/* The number after `label`, or -1. */
static long read_number(long process, const char *name, int separator, const char *label)
{
    char *record = find_in_process(process, name, separator, label, true);
    long number = -1;
    if (record)
        number = strtol(record + strlen(label), NULL, 10);
    free(record);
    return number;
}

static bool has_loaded(long process, const char *library)
{
    char *record = find_in_process(process, "maps", '\n', library, false);
    bool is_there = record;
    free(record);
    return is_there;
}

struct handshake {
    int size;
    char label[32]; /* of the rank in an environment, or empty */
    sem_t has_ended;
};

static long rank_of(const struct handshake *handshake, long process)
{
    return read_number(process, "environ", '\0', handshake->label);
}

/* The first ancestor that is not of the same rank. */
static long launcher_of(const struct handshake *handshake, long process, long rank)
{
    while (process > 0 && rank_of(handshake, process) == rank)
        process = read_number(process, "status", '\n', "PPid:");
    return process;
}

/* A rank of this machine that has an MPI, and the layer in none of its processes; or -1. */
static int find_rank_without_layer(const struct handshake *handshake)
{
    enum {
        HAS_MPI = 1,
        HAS_LAYER = 2
    };
    unsigned char *facts = calloc((size_t)handshake->size, 1);
    glob_t processes = {0};
    if (!facts)
        return -1;
    if (handshake->label[0])
        glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes);
    long launcher = launcher_of(handshake, getpid(), layer.world_rank);
    for (size_t i = 0; i < processes.gl_pathc; i++) {
        long process = strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        long rank = rank_of(handshake, process);
        if (rank < 0 || rank >= handshake->size ||
            launcher_of(handshake, process, rank) != launcher)
            continue;
        if (has_loaded(process, "/libferry-mpi"))
            facts[rank] |= HAS_LAYER;
        else if (has_loaded(process, "/libmpi"))
            facts[rank] |= HAS_MPI;
    }
    const unsigned char *lacking = memchr(facts, HAS_MPI, (size_t)handshake->size);
    int rank = lacking ? (int)(lacking - facts) : -1;
    globfree(&processes);
    free(facts);
    return rank;
}

static bool ends_before_next_check(struct handshake *handshake)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    time.tv_nsec += NANOSECONDS / CHECKS_A_SECOND;
    time.tv_sec += time.tv_nsec / NANOSECONDS;
    time.tv_nsec %= NANOSECONDS;
    return sem_clockwait(&handshake->has_ended, CLOCK_MONOTONIC, &time) == 0;
}

/* The handshake cannot be cancelled, and this thread may not call MPI. The launcher ends the job
 * when a rank fails. */
static void *watch_handshake(void *argument)
{
    struct handshake *handshake = argument;
    int64_t timeout = 0;
    int64_t next_warning = 0;
    ferry_setting("FERRY_INIT_TIMEOUT", &timeout);
    ferry_setting("FERRY_GRACE", &next_warning);
    for (int64_t waited = 0; !ends_before_next_check(handshake);) {
        waited += NANOSECONDS / CHECKS_A_SECOND;
        int lacking = find_rank_without_layer(handshake);
        if (lacking >= 0) {
            layer_log(LOG_NOTICE,
                      "MPI_Init: rank %d runs without Ferry's MPI layer, which all ranks or none "
                      "must have.\n  %s",
                      lacking, advice);
            _exit(EXIT_FAILURE);
        }
        bool is_late = timeout && waited >= timeout;
        if (!is_late && (!next_warning || waited < next_warning))
            continue;
        layer_log(LOG_NOTICE,
                  "MPI_Init has waited %.1f s for a rank that may lack Ferry's MPI layer. %s\n  %s",
                  (double)waited / NANOSECONDS,
                  is_late ? "That is past FERRY_INIT_TIMEOUT." : "It goes on waiting.", advice);
        if (is_late)
            _exit(EXIT_FAILURE);
        next_warning *= 4;
    }
    return NULL;
}

static void find_label(struct handshake *handshake)
{
    for (size_t i = 0; i < sizeof rank_variables / sizeof *rank_variables && !handshake->label[0];
         i++) {
        const char *value = getenv(rank_variables[i]);
        if (value && strtol(value, NULL, 10) == layer.world_rank)
            snprintf(handshake->label, sizeof handshake->label, "%s=", rank_variables[i]);
    }
}

/* Any other collective would match the first one that such a rank's program makes. */
int launch_handshake(MPI_Comm *world)
{
    struct handshake handshake = {0};
    pthread_t watcher;
    MPI_Group group = MPI_GROUP_NULL;
    PMPI_Comm_size(MPI_COMM_WORLD, &handshake.size);
    find_label(&handshake);
    sem_init(&handshake.has_ended, 0, 0);
    if (pthread_create(&watcher, NULL, watch_handshake, &handshake) != 0)
        return layer_refuse(MPI_ERR_OTHER, "could not start a thread");
    PMPI_Comm_group(MPI_COMM_WORLD, &group);
    int error = REAL(Comm_create_group)(MPI_COMM_WORLD, group, HANDSHAKE_TAG, world);
    PMPI_Group_free(&group);
    sem_post(&handshake.has_ended);
    pthread_join(watcher, NULL);
    return error;
}
