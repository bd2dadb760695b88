/* Making, splitting and shrinking communicators, and their limits. */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/random.h"
#include "support/trial.h"

enum {
    MAX_HANDLES = 1024
};

static void check_shape(const ferry_comm *comm, int rank, int size)
{
    CHECK_THAT(ferry_comm_rank(comm) == rank && ferry_comm_size(comm) == size,
               "this is rank %d of %d, not %d of %d", ferry_comm_rank(comm), ferry_comm_size(comm),
               rank, size);
}

static void join_from_environment(struct rank *rank)
{
    CHECK_OK(ferry_comm_init(NULL, &rank->comm));
    check_shape(rank->comm, rank->index, rank->size);
    CHECK(ferry_comm_device(rank->comm) == rank->device);
    check_works(rank, rank->comm);

    /* Two libraries in one program each ask for the world. */
    ferry_comm *again = NULL;
    CHECK_OK(ferry_comm_init(NULL, &again));
    check_works(rank, again);
    check_works(rank, rank->comm);
    CHECK_OK(ferry_comm_destroy(again));
}

static const struct launcher {
    const char *name;
    const char *rank[2], *size[2], *job[2];
    const char *constants;
} launchers[] = {
    {"launcher/ferry", {"FERRY_RANK"}, {"FERRY_SIZE"}, {"FERRY_JOB"}, NULL},
    {"launcher/torchrun",
     {"RANK", "LOCAL_RANK"},
     {"WORLD_SIZE", "LOCAL_WORLD_SIZE"},
     {"TORCHELASTIC_RUN_ID", "MASTER_PORT"},
     "MASTER_ADDR=localhost"},
    {"launcher/open-mpi",
     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"},
     {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"},
     NULL},
    {"launcher/mpich", {"PMI_RANK", "MPI_LOCALRANKID"}, {"PMI_SIZE", "MPI_LOCALNRANKS"}, {0}, NULL},
    {"launcher/slurm",
     {"SLURM_PROCID", "SLURM_LOCALID"},
     {"SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"},
     {"SLURM_JOB_ID", "SLURM_JOBID"},
     "SLURM_STEP_ID=0 SLURM_STEPID=0 SLURM_NNODES=1 SLURM_STEP_NUM_NODES=1"},
    {"launcher/nested",
     {"FERRY_RANK"},
     {"FERRY_SIZE"},
     {"FERRY_JOB"},
     "SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_JOB_ID=7 SLURM_STEP_ID=0"},
};

static void join_as_launched(struct rank *rank)
{
    const struct launcher *launcher = rank->job->argument;
    for (int i = 0; i < 2; i++) {
        if (launcher->rank[i])
            setenv(launcher->rank[i], fact("%d", rank->index), 1);
        if (launcher->size[i])
            setenv(launcher->size[i], fact("%d", rank->size), 1);
        if (launcher->job[i])
            setenv(launcher->job[i], fact("%d", getppid()), 1);
    }
    join_from_environment(rank);
}

static void init_all(struct rank *ranks)
{
    int devices[FERRY_MAX_RANKS];
    ferry_comm *comms[FERRY_MAX_RANKS];
    struct buffer values[FERRY_MAX_RANKS];
    for (int i = 0; i < ranks->size; i++) {
        devices[i] = ranks[i].device;
        values[i] = floats_create(ranks + i, MEMORY_DEVICE, 100, 2);
    }
    rank_enter(ranks);
    CHECK_OK(ferry_comm_init_all(ranks->size, ranks->job->gpus ? devices : NULL, comms));
    CHECK_OK(ferry_group_start());
    for (int i = 0; i < ranks->size; i++) {
        check_shape(comms[i], i, ranks->size);
        CHECK(ferry_comm_device(comms[i]) == devices[i]);
        ranks[i].comm = comms[i];
        CHECK_OK(ferry_allreduce(values[i].data, values[i].data, 100, FERRY_FLOAT32, FERRY_SUM,
                                 comms[i], ranks[i].stream));
    }
    CHECK_OK(ferry_group_end());
    cu_context current = NULL;
    CHECK(!ranks->context || (cu.context_current(&current) == CU_OK && current == ranks->context));
    for (int i = 0; i < ranks->size; i++) {
        floats_verify(&values[i], 2.0F * (float)ranks->size);
        buffer_free(&values[i]);
    }
}

static void check_split(struct rank *rank, int color, int key, int new_rank, int new_size)
{
    ferry_comm *part = rank->comm;
    CHECK_OK(ferry_comm_split(rank->comm, color, key, &part));
    CHECK((part == NULL) == (color == FERRY_NO_COLOR));
    if (part) {
        check_shape(part, new_rank, new_size);
        check_works(rank, part);
    }
    CHECK_OK(ferry_comm_destroy(part));
}

static void split(struct rank *rank)
{
    int index = rank->index;
    check_split(rank, index % 2, 0, index / 2, 3 - index % 2);
    check_split(rank, INT32_MAX, -index, 4 - index, 5);
    check_split(rank, 7, index < 3 ? INT32_MAX : INT32_MIN, (index + 2) % 5, 5);
    check_split(rank, index, 0, 0, 1);
    check_split(rank, index == 0 ? FERRY_NO_COLOR : 0, 0, index - 1, 4);
    check_split(rank, FERRY_NO_COLOR, 0, 0, 0);

    ferry_comm *child = NULL;
    CHECK_OK(ferry_comm_split(rank->comm, 0, index, &child));
    CHECK_OK(rank_destroy(rank));
    rank->comm = child;
    check_split(rank, index / 3, 0, index % 3, 3 - index / 3);
    check_works(rank, child);
}

/* Each shrink leaves out other ranks, which neither call it nor wait for it. */
static void shrink_by_choice(struct rank *rank)
{
    uint64_t state = 7;
    for (int round = 0; round < 24; round++) {
        int excluded[FERRY_MAX_RANKS];
        int count = 0;
        int own = rank->index;
        bool stays = true;
        for (int other = 0; other < rank->size; other++)
            if (random_one_in(&state, 3)) {
                excluded[count++] = other;
                own -= other < rank->index;
                stays &= other != rank->index;
            }
        if (!stays)
            continue;
        ferry_comm *rest = NULL;
        check_describe("shrink %d", round);
        CHECK_OK(ferry_comm_shrink(rank->comm, excluded, count, &rest));
        check_shape(rest, own, rank->size - count);
        check_works(rank, rest);
        CHECK_OK(ferry_comm_destroy(rest));
    }
    job_barrier(rank);
    check_works(rank, rank->comm);
}

static void too_many_handles(struct rank *rank)
{
    struct rlimit descriptors;
    CHECK(getrlimit(RLIMIT_NOFILE, &descriptors) == 0);
    if (descriptors.rlim_max < 8 * MAX_HANDLES)
        suite_skip("too few descriptors");
    descriptors.rlim_cur = descriptors.rlim_max;
    CHECK(setrlimit(RLIMIT_NOFILE, &descriptors) == 0);

    static ferry_comm *comms[MAX_HANDLES];
    for (int i = 0; i < MAX_HANDLES; i++)
        CHECK_OK(ferry_comm_init_all(1, NULL, &comms[i]));
    CHECK_ERROR(ferry_comm_init_all(1, NULL, &rank->comm), FERRY_ERR_LIMIT, "1024|1,024");
    CHECK(rank->comm == NULL);
    for (int i = 0; i < MAX_HANDLES; i++)
        CHECK_OK(ferry_comm_destroy(comms[i]));
    CHECK_OK(ferry_comm_init_all(1, NULL, &rank->comm));
    check_works(rank, rank->comm);
}

static void too_many_ranks(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    ferry_comm *comms[FERRY_MAX_RANKS + 1];
    CHECK_ERROR(ferry_comm_init_rank(&id, 0, 1025, NULL, comms), FERRY_ERR_LIMIT, "1025", "1024");
    CHECK_OK(ferry_group_start());
    for (int i = 0; i <= FERRY_MAX_RANKS; i++)
        CHECK_OK(ferry_comm_init_rank(&id, i, FERRY_MAX_RANKS + 1, NULL, &comms[i]));
    CHECK_ERROR(ferry_group_end(), FERRY_ERR_LIMIT, "64 ranks on one machine");
    CHECK_ERROR(ferry_comm_init_all(65, NULL, comms), FERRY_ERR_LIMIT, "65", "64");
}

/* The argument has a bit for each rank that never comes. */
static void miss_start(struct rank *rank)
{
    unsigned missing = *(const unsigned *)rank->job->argument;
    ferry_id id = job_share_id(rank);
    if (!(missing >> rank->index & 1)) {
        double start = seconds_now();
        CHECK_ERROR(ferry_comm_init_rank(&id, rank->index, rank->size, NULL, &rank->comm),
                    FERRY_ERR_TIMEOUT, "FERRY_INIT_TIMEOUT");
        CHECK(seconds_now() - start < 5 && rank->comm == NULL);
        for (int other = 0; other < rank->size; other++)
            if (missing >> other & 1)
                CHECK_SAYS(ferry_last_error(),
                           fact("rank %d|ranks %d|, %d|and %d", other, other, other, other));
    }
    job_barrier(rank);
}

static void start_late(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    sleep_seconds(0.1 * (rank->size - 1 - rank->index));
    CHECK_OK(ferry_comm_init_rank(&id, rank->index, rank->size, NULL, &rank->comm));
    check_works(rank, rank->comm);
}

static void disagree_on_size(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    CHECK(WATCH(ferry_comm_init_rank(&id, rank->index, rank->index ? 37 : 2, NULL, &rank->comm)) !=
          FERRY_OK);
    if (rank->index)
        CHECK_SAYS(ferry_last_error(), "37", "2");
}

static void claim_rank_twice(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    CHECK(WATCH(ferry_comm_init_rank(&id, rank->index > 0, 3, NULL, &rank->comm)) != FERRY_OK);
    CHECK_SAYS(ferry_last_error(), "rank 1|rank 2|ranks 1-2");
}

/* The child had copies of every socket, and its exit is not the death of a rank. */
static void fork_and_exit(struct rank *rank)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
    check_works(rank, rank->comm);
}

void suite_cases(void)
{
    const char *hurried = "FERRY_INIT_TIMEOUT=500ms";
    job_case("alone", ON_ALL,
             (struct job){.body = join_from_environment, .ranks = 1, .no_comm = true});
    for (const struct launcher *each = launchers; each < launchers + LENGTH(launchers); each++)
        job_case(each->name, ON_HOST,
                 (struct job){join_as_launched, each, .ranks = 3, .no_comm = true,
                              .environment = each->constants});
    struct job all = {
        .body = init_all, .ranks = 4, .per_process = 4, .one_thread = true, .no_comm = true};
    job_case("init-all/current", ON_ALL, all);
    all.gpus = 3;
    job_case("init-all/listed", ON_SIM, all);
    job_case("split", ON_ALL, (struct job){.body = split, .ranks = 5, .gpus = 2});
    job_case("shrink", ON_CPUS, (struct job){.body = shrink_by_choice, .ranks = 4});
    job_case("fork", ON_HOST, (struct job){.body = fork_and_exit, .ranks = 2});
    job_case("limit/handles", ON_HOST,
             (struct job){.body = too_many_handles, .ranks = 1, .no_comm = true});
    job_case("limit/ranks", ON_HOST,
             (struct job){.body = too_many_ranks, .ranks = 1, .no_comm = true});
    job_case("start/late", ON_HOST, (struct job){.body = start_late, .ranks = 3, .no_comm = true});
    job_case("start/two-missing", ON_HOST,
             (struct job){miss_start, &(unsigned){1 << 2 | 1 << 4}, .ranks = 6, .no_comm = true,
                          .environment = hurried});
    job_case("start/first-missing", ON_HOST,
             (struct job){miss_start, &(unsigned){1}, .ranks = 3, .no_comm = true,
                          .environment = hurried});
    job_case("start/sizes-differ", ON_HOST,
             (struct job){
                 .body = disagree_on_size, .ranks = 2, .no_comm = true, .environment = hurried});
    job_case("start/rank-twice", ON_HOST,
             (struct job){
                 .body = claim_rank_twice, .ranks = 3, .no_comm = true, .environment = hurried});
}
