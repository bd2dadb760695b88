/* What only happens across machines. The other programs run there too, with --machines. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ferry_buffers.h"
#include "support/hosts.h"
#include "support/random.h"
#include "support/sequence.h"
#include "support/trial.h"

static void need_hosts(const struct job *job)
{
    if (!hosts_make(job->machines))
        suite_skip("network namespaces cannot be made here");
}

static void run_on_hosts(const void *job)
{
    need_hosts(job);
    job_run(job);
}

/* ---- Losses ---- */

static void sum_until_failure(struct rank *rank, const char *cause, double most_seconds)
{
    struct trial trial = trial_of_sum(rank, rank->comm, 100000);
    double start = seconds_now();
    CHECK_ERROR(trial_attempt(&trial), FERRY_ERR_PEER, cause);
    CHECK_THAT(seconds_now() - start < most_seconds, "it took %.1f s", seconds_now() - start);
    trial_free(&trial);
}

static void shrink_to(struct rank *rank, int size)
{
    ferry_comm *survivors = NULL;
    ferry_status status = FERRY_ERR_PEER;
    for (int tries = 0; status == FERRY_ERR_PEER && tries < 10; tries++)
        status = WATCH(ferry_comm_shrink(rank->comm, NULL, 0, &survivors));
    CHECK_OK(status);
    CHECK(ferry_comm_size(survivors) == size);
    check_works(rank, survivors);
    CHECK_OK(ferry_comm_destroy(survivors));
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

static void lose_rank(struct rank *rank)
{
    int victim = __builtin_ctzll(rank->job->victims);
    check_works(rank, rank->comm);
    job_barrier(rank);
    if (rank->index == victim)
        raise(SIGKILL);
    sum_until_failure(rank, fact("rank %d (process", victim), FAILURE_SECONDS);
    shrink_to(rank, rank->size - 1);
}

static void lose_link(struct rank *rank)
{
    int last = rank->job->machines - 1;
    bool is_cut_off = ferry_comm_machine(rank->comm, rank->index) == last;
    int cut_off = rank->size / rank->job->machines;
    check_works(rank, rank->comm);
    CHECK(hosts_tcp_segments() > 0);
    job_barrier(rank);
    if (rank->index == 0)
        hosts_cut(last);
    job_barrier(rank);
    sum_until_failure(rank, "FERRY_LINK_TIMEOUT", 1 + FAILURE_SECONDS);
    shrink_to(rank, is_cut_off ? cut_off : rank->size - cut_off);
}

/* The heartbeats go on while a rank computes. */
static void outlast_deadline(struct rank *rank)
{
    sleep_seconds(rank->index == 1 ? 2.5 : 0);
    check_works(rank, rank->comm);
}

/* As a debugger does. */
static void stop_for(double seconds)
{
    pid_t stopped = getpid();
    pid_t waker = fork();
    if (waker == 0) {
        sleep_seconds(seconds);
        _exit(kill(stopped, SIGCONT));
    }
    CHECK(waker > 0 && raise(SIGSTOP) == 0 && waitpid(waker, NULL, 0) == waker);
}

/* It is stopped for several times FERRY_LINK_TIMEOUT, before a call and before its end. */
static void outlast_stop(struct rank *rank)
{
    for (int round = 0; round < 2; round++) {
        check_works(rank, rank->comm);
        if (rank->index == rank->size - 1 - round)
            stop_for(1.5);
    }
}

static void lose_link_to_stopped_rank(struct rank *rank)
{
    check_works(rank, rank->comm);
    job_barrier(rank);
    if (rank->index == 1) {
        stop_for(6);
        rank->comm = NULL;
        _exit(0);
    }
    sleep_seconds(1);
    CHECK_OK(ferry_comm_status(rank->comm));
    hosts_cut(1);
    sum_until_failure(rank, "FERRY_LINK_TIMEOUT", 4.9);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

/* Its child keeps its connections open, but as RDMA seems to, but must not pass for a rank that is
 * there. */
static void die_beside_child(struct rank *rank)
{
    check_works(rank, rank->comm);
    sleep_seconds(0.5); /* for the first call to its beacon */
    job_barrier(rank);
    if (rank->index == 1) {
        if (fork() == 0) {
            job_await_end(0);
            _exit(0);
        }
        raise(SIGKILL);
    }
    sum_until_failure(rank, "rank 1 (process", FAILURE_SECONDS);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

static void leave_early(struct rank *rank)
{
    int leaver = (int)(intptr_t)rank->job->argument;
    check_works(rank, rank->comm);
    if (rank->index == leaver) {
        rank->comm = leaver % 2 ? rank->comm : NULL;
        return;
    }
    sum_until_failure(rank, fact("rank %d has exited or destroyed", leaver), FAILURE_SECONDS);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

/* The first ranks of the machines, which keep them in touch, are not needed for messages. */
static void outlive_first_ranks(struct rank *rank)
{
    int value = rank->index;
    if (rank->index % 2 == 0)
        return;
    job_await_end(0);
    job_await_end(2);
    CHECK_OK(rank->index == 1 ? ferry_send(&value, 1, FERRY_INT32, 3, rank->comm, NULL)
                              : ferry_recv(&value, 1, FERRY_INT32, 1, rank->comm, NULL));
    CHECK(value == 1);
}

static void meet_after_abort(struct rank *rank)
{
    if (rank->index % 2 == 0)
        return;
    job_await_end(0);
    job_await_end(2);
    if (rank->index == 1)
        CHECK_OK(ferry_comm_abort(rank->comm));
    sleep_seconds(0.1);
    job_barrier(rank);
    if (rank->index == 3)
        CHECK_ERROR(ferry_recv(&(int){0}, 1, FERRY_INT32, 1, rank->comm, NULL), FERRY_ERR_PEER,
                    "rank 1 gave up");
    job_barrier(rank);
    CHECK(rank_destroy(rank) != FERRY_OK);
}

static void send_to_late_receiver(struct rank *rank)
{
    size_t bytes = 200 * MIB;
    char *buffer = allocate(bytes);
    size_t before = proc_bytes("/proc/self/status", "VmRSS:");
    sleep_seconds(rank->index ? 1 : 0);
    CHECK(proc_bytes("/proc/self/status", "VmRSS:") < before + 40 * MIB);
    CHECK_OK(rank->index ? ferry_recv(buffer, bytes, FERRY_UINT8, 0, rank->comm, NULL)
                         : ferry_send(buffer, bytes, FERRY_UINT8, 1, rank->comm, NULL));
    free(buffer);
}

static void come_too_late(struct rank *rank)
{
    if (rank->index == 3) {
        while (ferry_comm_status(rank->comm) == FERRY_OK)
            sleep_seconds(0.01);
    } else {
        CHECK_ERROR(ferry_barrier(rank->comm, NULL), FERRY_ERR_TIMEOUT, "barrier #1",
                    "machines.c:", "for rank");
    }
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_TIMEOUT);
}

/* ---- Start-up ---- */

/* By default there is no deadline, and the others say whom they wait for. */
static void join_late(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    int64_t timeout = -1;
    CHECK_OK(ferry_setting("FERRY_INIT_TIMEOUT", &timeout));
    CHECK(timeout == 0);
    while (rank->index == 2 && !text_says(job_log(), "for rank 2 of 3 to join"))
        sleep_seconds(0.01);
    CHECK_OK(ferry_comm_init_rank(&id, rank->index, rank->size, NULL, &rank->comm));
    check_works(rank, rank->comm);
}

static void join_wrongly(struct rank *rank)
{
    ferry_comm *comm = NULL;
    ferry_id id = job_share_id(rank);
    CHECK_ERROR(ferry_comm_init_rank(&id, rank->index, 2 + rank->index, NULL, &comm),
                FERRY_ERR_MISMATCH, "of 2", "of 3", "same size");
    id = job_share_id(rank);
    CHECK_ERROR(ferry_comm_init_rank(&id, 0, 2, NULL, &comm), FERRY_ERR_MISMATCH,
                "both claim to be rank 0");
    id = job_share_id(rank);
    CHECK_ERROR(ferry_comm_init_rank(&id, rank->index, 4, NULL, &comm), FERRY_ERR_TIMEOUT,
                "ranks 2-3 of 4 did not join");
}

/* They have the same port, and differ in the secret alone. */
static void join_without_token(struct rank *rank)
{
    ferry_comm *comm = NULL;
    environment_set(
        fact("FERRY_RANK=%d FERRY_SIZE=2 FERRY_ROOT=10.77.0.1:21000 FERRY_JOB=secret-%d",
             rank->index, rank->index));
    CHECK_ERROR(ferry_comm_init(NULL, &comm), FERRY_ERR_TIMEOUT, "did not join",
                "ports 21000 to 21007",
                rank->index ? "did not answer at 10.77.0.1" : "must reach this one");
}

static void share_port(struct rank *rank)
{
    ferry_comm *comms[10]; /* more than there are ports */
    ferry_id ids[10];
    for (size_t i = 0; i < LENGTH(ids); i++)
        ids[i] = job_share_id(rank);
    CHECK_OK(ferry_group_start());
    for (size_t i = 0; i < LENGTH(ids); i++)
        CHECK_OK(ferry_comm_init_rank(&ids[i], rank->index, rank->size, NULL, &comms[i]));
    CHECK_OK(ferry_group_end());
    for (size_t i = 0; i < LENGTH(ids); i++) {
        check_works(rank, comms[i]);
        CHECK_OK(ferry_comm_destroy(comms[i]));
    }
}

static void enter_first_host(int rank)
{
    (void)rank;
    hosts_enter(0);
}

/* The first rank waits long enough to look for other machines. */
static void stay_on_one_machine(struct rank *rank)
{
    ferry_id id = job_share_id(rank);
    sleep_seconds(rank->index ? 0.5 : 0);
    CHECK_OK(ferry_comm_init_rank(&id, rank->index, rank->size, NULL, &rank->comm));
    check_works(rank, rank->comm);
    CHECK(hosts_tcp_segments() == 0);
}

static void run_on_one_host(const void *job)
{
    need_hosts(&(struct job){.machines = 1});
    job_run(job);
}

/* ---- Scale ---- */

static void count_connections(struct rank *rank)
{
    int before = folder_entries("/proc/self/fd");
    ferry_comm *pair = NULL;
    CHECK_OK(ferry_comm_split(rank->comm, rank->index / 2, 0, &pair));
    int for_one_peer = folder_entries("/proc/self/fd") - before;
    CHECK_OK(ferry_comm_destroy(pair));
    job_barrier(rank);
    before = folder_entries("/proc/self/fd");
    ferry_comm *all = job_new_comm(rank);
    for (enum operation operation = ALLREDUCE; operation <= ALLTOALL; operation++)
        trial_run((struct trial){
            .rank = rank,
            .comm = all,
            .call = {operation, FERRY_INT32, .count = operation == ALLTOALL ? 9 : 20000}});
    int for_all = folder_entries("/proc/self/fd") - before;
    /* Four neighbours, and at most two sockets for each. */
    CHECK_THAT(for_all - for_one_peer <= 2 * 4 - 1, "%d descriptors against %d", for_all,
               for_one_peer);
    job_barrier(rank);
    CHECK_OK(ferry_comm_destroy(all));
}

enum {
    EACH = 36,
    CROWD = 2 * EACH
};

static void call_as_crowd(ferry_comm **comms, int first)
{
    static int blocks[EACH][CROWD], swapped[EACH][CROWD], sums[EACH], news[EACH], passed[EACH];
    CHECK_OK(ferry_group_start());
    for (int i = 0; i < EACH; i++) {
        int own = sums[i] = news[i] = first + i;
        for (int peer = 0; peer < CROWD; peer++)
            blocks[i][peer] = own * CROWD + peer;
        CHECK_OK(ferry_allreduce(&sums[i], &sums[i], 1, FERRY_INT32, FERRY_SUM, comms[i], NULL));
        CHECK_OK(ferry_broadcast(&news[i], &news[i], 1, FERRY_INT32, CROWD - 1, comms[i], NULL));
        CHECK_OK(ferry_alltoall(blocks[i], swapped[i], 1, FERRY_INT32, comms[i], NULL));
        CHECK_OK(ferry_send(blocks[i], 1, FERRY_INT32, (own + 1) % CROWD, comms[i], NULL));
        CHECK_OK(ferry_recv(&passed[i], 1, FERRY_INT32, (own + CROWD - 1) % CROWD, comms[i], NULL));
    }
    CHECK_OK(ferry_group_end());
    for (int i = 0; i < EACH; i++) {
        CHECK(sums[i] == CROWD * (CROWD - 1) / 2 && news[i] == CROWD - 1);
        CHECK(passed[i] == (first + i + CROWD - 1) % CROWD * CROWD);
        for (int peer = 0; peer < CROWD; peer++)
            CHECK(swapped[i][peer] == peer * CROWD + first + i);
    }
}

static void pass_sixty_four(struct rank *rank)
{
    ferry_comm *comms[EACH];
    ferry_id id = job_share_id(rank);
    CHECK_OK(ferry_group_start());
    for (int i = 0; i < EACH; i++)
        CHECK_OK(ferry_comm_init_rank(&id, rank->index * EACH + i, CROWD, NULL, &comms[i]));
    CHECK_OK(ferry_group_end());
    call_as_crowd(comms, rank->index * EACH);
    for (int i = 0; i < EACH; i++)
        CHECK_OK(ferry_comm_destroy(comms[i]));
}

void suite_cases(void)
{
    const char *small = "FERRY_MAILBOX_SIZE=64K";
    sequence_case(
        "layouts/uneven", ON_ALL,
        (struct job){.ranks = 5, .machines = 3, .is_scattered = true, .environment = small},
        (struct sequence){.batches = 15});
    sequence_case("layouts/four-rails", ON_HOST, (struct job){.ranks = 9, .machines = 2},
                  (struct sequence){8, .bytes = 3 * MIB});
    sequence_case("layouts/two-sides", ON_HOST,
                  (struct job){.ranks = 12, .machines = 6, .environment = small},
                  (struct sequence){10, .bytes = 300 * KIB});
    sequence_case("layouts/partners", ON_HOST,
                  (struct job){.ranks = 14, .machines = 11, .is_scattered = true},
                  (struct sequence){12, .bytes = 300 * KIB});
    sequence_case("layouts/one-thread", ON_SIM,
                  (struct job){.ranks = 4,
                               .machines = 2,
                               .per_process = 2,
                               .one_thread = true,
                               .gpus = 2,
                               .environment = "FERRY_MAILBOX_SIZE=64K SIM_QUEUE_DEPTH=16"},
                  (struct sequence){8, .captures = true});
    for (int victim = 0; victim < 4; victim++)
        job_case(fact("killed/rank-%d", victim), victim == 3 ? ON_ALL : ON_HOST,
                 (struct job){lose_rank, .ranks = 4, .machines = 3, .victims = 1U << victim});
    suite_case("link/cut", ON_CPUS, run_on_hosts,
               &(struct job){lose_link, .ranks = 6, .machines = 3,
                             .environment = "FERRY_LINK_TIMEOUT=1s"});
    job_case("link/idle", ON_HOST,
             (struct job){outlast_deadline, .ranks = 2, .machines = 2,
                          .environment = "FERRY_LINK_TIMEOUT=1s"});
    struct job stopping = {outlast_stop, .ranks = 3, .machines = 2,
                           .environment = "FERRY_LINK_TIMEOUT=500ms"};
    job_case("link/stopped", ON_CPUS, stopping);
    stopping.ranks = 2;
    stopping.body = lose_link_to_stopped_rank;
    suite_case("link/cut-while-stopped", ON_HOST, run_on_hosts, &stopping);
    stopping.body = die_beside_child;
    stopping.victims = 2;
    stopping.environment = NULL;
    job_case("killed/beside-child", ON_HOST, stopping);
    for (int machines = 1; machines <= 2; machines++)
        job_case(fact("start/late/%d", machines), ON_HOST,
                 (struct job){join_late, .ranks = 3, .machines = machines, .no_comm = true,
                              .environment = "FERRY_WARN_AFTER=200ms"});
    for (intptr_t leaver = 0; leaver < 3; leaver++)
        job_case(fact("left/rank-%d", (int)leaver), leaver == 2 ? ON_CPUS : ON_HOST,
                 (struct job){leave_early, (void *)leaver, .ranks = 3, .machines = 2});
    job_case("left/first-ranks", ON_HOST,
             (struct job){outlive_first_ranks, .ranks = 4, .machines = 2});
    job_case("left/aborted", ON_HOST, (struct job){meet_after_abort, .ranks = 4, .machines = 2});
    job_case("late-receiver", ON_HOST,
             (struct job){send_to_late_receiver, .ranks = 2, .machines = 2});
    job_case("late", ON_HOST,
             (struct job){come_too_late, .ranks = 4, .machines = 2,
                          .environment = "FERRY_TIMEOUT=300ms"});
    struct job alone = {
        .ranks = 2, .machines = 2, .no_comm = true, .environment = "FERRY_INIT_TIMEOUT=1.5s"};
    alone.body = join_wrongly;
    suite_case("start/mistakes", ON_HOST, run_on_hosts, &alone);
    alone.body = join_without_token;
    suite_case("start/no-token", ON_HOST, run_on_hosts, &alone);
    suite_case(
        "start/one-port", ON_HOST, run_on_hosts,
        &(struct job){share_port, .ranks = 2, .machines = 2, .environment = "FERRY_ROOT=:21000"});
    suite_case("start/one-machine", ON_HOST, run_on_one_host,
               &(struct job){stay_on_one_machine, .ranks = 3, .machines = 1, .no_comm = true,
                             .prepare = enter_first_host});
    job_case("scale/connections", ON_HOST,
             (struct job){count_connections, .ranks = 16, .machines = 16, .seconds = 90});
    job_case(
        "scale/seventy-two", ON_HOST,
        (struct job){pass_sixty_four, .ranks = 2, .machines = 2, .no_comm = true, .seconds = 90});
}
