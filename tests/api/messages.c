/* What random programs do not show of sends and receives: how much a mailbox takes in, how many
 * kernels a group is, and what becomes of a message when something goes wrong. */
#include <signal.h>

#include "support/buffer.h"
#include "support/inside.h"
#include "support/paths.h"

#define THROUGH_HOST "FERRY_PATH=host-mailbox "

enum {
    SLOTS = 8,
    SMALL_FLOATS = 32 * 1024 / sizeof(float)
};

static ferry_status transfer(const struct rank *rank, ferry_comm *comm, bool sends, int peer,
                             const struct buffer *buffer, size_t first, size_t count)
{
    float *floats = (float *)buffer->data + first;
    return sends ? ferry_send(floats, count, FERRY_FLOAT32, peer, comm, rank->stream)
                 : ferry_recv(floats, count, FERRY_FLOAT32, peer, comm, rank->stream);
}

/* The floats count up from `start`, so that none can stand in for another. */
static void count_up(struct buffer *buffer, float start)
{
    for (size_t i = 0; i < buffer->bytes / sizeof(float); i++)
        ((float *)buffer->image)[i] = start + (float)i;
}

static struct buffer counting_floats(struct rank *rank, enum memory kind, size_t count, float start)
{
    struct buffer buffer = buffer_create(rank, kind, count * sizeof(float), 0);
    count_up(&buffer, start);
    buffer_upload(&buffer);
    return buffer;
}

static void expect_counting(struct buffer *buffer, float start)
{
    count_up(buffer, start);
    buffer_verify(buffer, "what was received");
}

/* ---- Small sends ---- */

/* Rank 0's sends are over, and its buffer is overwritten, before rank 1 has made any call. */
static void sends_end_alone(struct rank *rank)
{
    static const enum memory kinds[] = {MEMORY_DEVICE, MEMORY_PAGEABLE};
    for (int form = 0; form < 8; form++) {
        size_t count = form & 4 ? SMALL_FLOATS : 3;
        size_t messages = form & 4 ? 2 : SLOTS;
        enum memory kind = kinds[form >> rank->index & 1];
        check_describe("%zu floats of %s memory", count, memory_name(kind));
        struct buffer data = counting_floats(rank, kind, messages * count, rank->index ? -1e6F : 1);
        if (rank->index == 1)
            job_barrier(rank);
        for (size_t i = 0; i < messages; i++)
            CHECK_OK(
                transfer(rank, rank->comm, !rank->index, !rank->index, &data, i * count, count));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        if (rank->index == 0) {
            buffer_clear(&data);
            buffer_upload(&data);
            job_barrier(rank);
        } else {
            expect_counting(&data, 1);
        }
        job_barrier(rank);
        buffer_free(&data);
    }
}

static void sender_leaves_first(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 100, (float)rank->index);
    if (rank->index == 1) {
        job_await_end(0);
        sleep_seconds(0.1);
    }
    CHECK_OK(rank_settle(rank, rank->comm,
                         transfer(rank, rank->comm, !rank->index, !rank->index, &data, 0, 100)));
    expect_counting(&data, 0);
    buffer_free(&data);
}

/* Rank 1 has queued its receive in an exchange, behind a barrier that rank 0 makes after its send.
 */
static void receive_waits_in_line(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 20, (float)(100 * rank->index));
    if (rank->index == 0) {
        job_barrier(rank);
        CHECK_OK(transfer(rank, rank->comm, true, 1, &data, 0, 10));
    }
    CHECK_OK(ferry_barrier(rank->comm, rank->stream));
    CHECK_OK(ferry_group_start());
    CHECK_OK(transfer(rank, rank->comm, rank->index, !rank->index, &data, 10, 10));
    if (rank->index == 1)
        CHECK_OK(transfer(rank, rank->comm, false, 0, &data, 0, 10));
    CHECK_OK(ferry_group_end());
    if (rank->index == 1)
        job_barrier(rank);
    CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
    for (int i = 0; i < 20; i++)
        ((float *)data.image)[i] = (float)(i < 10 ? i : 100 + i);
    buffer_verify(&data, "what was received");
    buffer_free(&data);
}

/* Rank 0 waits for rank 2, and rank 1 for rank 0. That rank 1 has yet to take what rank 0 has sent
 * makes no cycle. */
static void unreceived_send_is_no_wait(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 2, (float)(10 * rank->index));
    ferry_comm *other = job_new_comm(rank);
    if (rank->index == 0) {
        CHECK_OK(transfer(rank, rank->comm, true, 1, &data, 0, 1));
        CHECK_OK(transfer(rank, rank->comm, false, 2, &data, 1, 1));
        CHECK_OK(transfer(rank, other, true, 1, &data, 1, 1));
    } else if (rank->index == 1) {
        CHECK_OK(transfer(rank, other, false, 0, &data, 1, 1));
        CHECK_OK(transfer(rank, rank->comm, false, 0, &data, 0, 1));
    } else {
        sleep_seconds(0.6);
        CHECK_OK(transfer(rank, rank->comm, true, 0, &data, 1, 1));
    }
    CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
    buffer_download(&data);
    CHECK(((float *)data.image)[1] == 21);
    CHECK_OK(ferry_comm_destroy(other));
    buffer_free(&data);
}

/* Sooner or later the mailbox is full, and then both wait. */
static void endless_small_sends(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 2000, 0);
    ferry_status status = FERRY_OK;
    for (int i = 0; i < 140 && status == FERRY_OK; i++)
        status = transfer(rank, rank->comm, true, !rank->index, &data, 0, 2000);
    CHECK_ERROR(rank_settle(rank, rank->comm, status), FERRY_ERR_DEADLOCK, "send", "rank 0",
                "rank 1");
    job_barrier(rank);
    buffer_free(&data);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_DEADLOCK);
}

/* ---- Gates ---- */

/* Rank 0 waits at its gate for a message of rank 1, which is in the barrier. Both really wait for
 * rank 2. */
static void gate_waits_for_late_rank(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 5, (float)rank->index);
    sleep_seconds(rank->index == 2 ? 0.6 : 0);
    CHECK_OK(ferry_group_start());
    CHECK_OK(ferry_barrier(rank->comm, rank->stream));
    if (rank->index == 0)
        CHECK_OK(transfer(rank, rank->comm, false, 1, &data, 0, 5));
    CHECK_OK(ferry_group_end());
    if (rank->index == 1)
        CHECK_OK(transfer(rank, rank->comm, true, 0, &data, 0, 5));
    CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
    expect_counting(&data, rank->index ? (float)rank->index : 1);
    buffer_free(&data);
}

/* Rank 1 waits for a message that rank 0 sends only after its group. */
static void cycle_through_gate(struct rank *rank)
{
    struct buffer data = counting_floats(rank, MEMORY_DEVICE, 5, 0);
    if (rank->index == 0) {
        CHECK_OK(ferry_group_start());
        CHECK_OK(ferry_barrier(rank->comm, rank->stream));
    }
    ferry_status status = transfer(rank, rank->comm, false, !rank->index, &data, 0, 5);
    CHECK_ERROR(rank_settle(rank, rank->comm, rank->index ? status : ferry_group_end()),
                FERRY_ERR_DEADLOCK, "barrier", "rank 0", "rank 1");
    job_barrier(rank);
    buffer_free(&data);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_DEADLOCK);
}

/* The threads are through a later sum on host memory while rank 0's stream is still at its gate. */
static void host_call_overtakes_gate(struct rank *rank)
{
    for (int is_grouped = 0; is_grouped < 2; is_grouped++) {
        struct buffer data = counting_floats(rank, MEMORY_DEVICE, MIB, (float)rank->index);
        atomic_bool is_released = rank->index == 0;
        int sum = 1;
        int word = rank->index;
        CHECK_CUDA(cu_user.launch_host(rank->stream, hold_stream, &is_released));
        if (rank->index == 0)
            CHECK_OK(ferry_group_start());
        CHECK_OK(transfer(rank, rank->comm, !rank->index, !rank->index, &data, 0, MIB));
        CHECK_OK(ferry_barrier(rank->comm, rank->stream));
        if (is_grouped)
            CHECK_OK(rank->index ? ferry_group_start() : ferry_group_end());
        if (is_grouped && rank->index == 0)
            CHECK_OK(ferry_recv(&word, 1, FERRY_INT32, 1, rank->comm, NULL));
        if (is_grouped && rank->index == 1)
            CHECK_OK(ferry_send(&word, 1, FERRY_INT32, 0, rank->comm, NULL));
        CHECK_OK(ferry_allreduce(&sum, &sum, 1, FERRY_INT32, FERRY_SUM, rank->comm, NULL));
        if (rank->index == is_grouped)
            CHECK_OK(ferry_group_end());
        sleep_seconds(0.05);
        is_released = true;
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        CHECK(sum == 2 && word == (is_grouped || rank->index));
        expect_counting(&data, 0);
        buffer_free(&data);
    }
}

/* ---- Pipes, and the table of a kernel that polls ---- */

struct exchange {
    struct rank *rank;
    ferry_comm *comm;
    size_t messages, count; /* for each rank */
    struct buffer sent, received;
};

static struct exchange exchange_prepare(struct rank *rank, ferry_comm *comm, size_t messages,
                                        size_t count)
{
    size_t floats = (size_t)rank->size * messages * count;
    return (struct exchange){rank,
                             comm,
                             messages,
                             count,
                             counting_floats(rank, MEMORY_DEVICE, floats, (float)rank->index),
                             floats_create(rank, MEMORY_DEVICE, floats, -1)};
}

/* An all-to-all, as a group. */
static void exchange_issue(const struct exchange *x)
{
    CHECK_OK(ferry_group_start());
    for (size_t i = 0; i < (size_t)x->rank->size * x->messages; i++)
        for (int sends = 0; sends < 2; sends++)
            CHECK_OK(transfer(x->rank, x->comm, sends, (int)(i / x->messages),
                              sends ? &x->sent : &x->received, i * x->count, x->count));
    CHECK_OK(ferry_group_end());
}

static void exchange_verify(struct exchange *x)
{
    size_t block = x->messages * x->count;
    CHECK_OK(rank_settle(x->rank, x->comm, FERRY_OK));
    for (size_t peer = 0; peer < (size_t)x->rank->size; peer++)
        for (size_t i = 0; i < block; i++)
            ((float *)x->received.image)[peer * block + i] =
                (float)(peer + (size_t)x->rank->index * block + i);
    buffer_verify(&x->received, "what was received");
    buffer_clear(&x->received);
    buffer_upload(&x->received);
}

static void exchange_free(struct exchange *x)
{
    buffer_free(&x->sent);
    buffer_free(&x->received);
}

static cu_graph_exec exchange_capture(const struct exchange *x)
{
    graph_begin(x->rank->stream, true);
    exchange_issue(x);
    return graph_instantiate(graph_end_capture(x->rank->stream));
}

/* The thread is held back for a peer that takes turns with it, but not until that has called. */
static void high_priority_is_paced(struct rank *rank)
{
    CHECK_CUDA(cu_user.stream_create_with_priority(&rank->stream, CU_STREAM_IS_NON_BLOCKING, -1));
    for (size_t count = 100; count <= 100000; count *= 1000) {
        struct exchange x = exchange_prepare(rank, rank->comm, 2, count);
        exchange_issue(&x);
        exchange_verify(&x);
        if (rank->index == 1)
            job_barrier(rank);
        double start = seconds_now();
        exchange_issue(&x);
        CHECK(rank->index == 1 || seconds_now() - start > 0.005);
        for (int i = 0; i < 5; i++)
            exchange_issue(&x);
        if (rank->index == 0)
            job_barrier(rank);
        exchange_verify(&x);
        exchange_free(&x);
    }
    CHECK_CUDA(cu.stream_destroy(rank->stream));
    rank->stream = rank->streams[0];
}

static void group_is_one_kernel(struct rank *rank)
{
    static const size_t shapes[][2] = {{1, 1}, {1, 5000}, {1, 300000}, {11, 40}};
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        struct exchange x = exchange_prepare(rank, rank->comm, shapes[i][0], shapes[i][1]);
        for (int round = 0; round < 2; round++) {
            uint64_t before = read_sim_usage().commands;
            exchange_issue(&x);
            uint64_t commands = read_sim_usage().commands - before;
            CHECK_THAT(round == 0 || commands == 1, "a group of shape %zu took %llu commands", i,
                       (unsigned long long)commands);
            exchange_verify(&x);
        }
        exchange_free(&x);
    }
}

/* The second list needs a larger table, which is first used in a graph that runs later. */
static void long_groups_in_graphs(struct rank *rank)
{
    for (size_t messages = 100; messages <= 4000; messages *= 40) {
        struct exchange x = exchange_prepare(rank, rank->comm, messages, 3);
        cu_graph_exec graph = exchange_capture(&x);
        for (int round = 0; round < 3; round++) {
            if (round == 0)
                exchange_issue(&x);
            else
                CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
            exchange_verify(&x);
        }
        CHECK_CUDA(cu_user.graph_exec_destroy(graph));
        exchange_free(&x);
    }
}

/* Makes unused pipes look as if `chunks`, which must be whole laps, had gone through. */
static void age_pipes(struct rank *rank, uint64_t chunks)
{
    struct inside_pipes pipes = inside_pipes(rank->comm);
    uint64_t words[1024] = {chunks, chunks, chunks, chunks};
    CHECK_CUDA(cu.copy(pipes.positions, (uintptr_t)words, 4 * sizeof *words, rank->stream));
    size_t count = 0;
    for (int ring = 0; ring < 2; ring++)
        for (size_t slot = 0; slot < pipes.slots[ring]; slot++)
            words[count++] = (uint32_t)(chunks - pipes.slots[ring] + slot + 1);
    CHECK_CUDA(cu.copy(pipes.freed, (uintptr_t)words, count * sizeof *words, rank->stream));
    rank_synchronize(rank);
}

static void counts_wrap(struct rank *rank)
{
    age_pipes(rank, ((uint64_t)1 << 32) - 1024);
    job_barrier(rank);
    for (size_t count = 4000; count <= 400000; count *= 100) {
        struct exchange x = exchange_prepare(rank, rank->comm, 5, count);
        for (int round = 0; round < 8; round++) {
            exchange_issue(&x);
            exchange_verify(&x);
        }
        exchange_free(&x);
    }
}

/* The messages differ in size, so that one takes packets and the other cells. */
static void different_graphs(struct rank *rank)
{
    struct exchange small = exchange_prepare(rank, rank->comm, 1, 10);
    struct exchange large = exchange_prepare(rank, rank->comm, 1, 100000);
    cu_graph_exec graphs[] = {exchange_capture(&small), exchange_capture(&large)};
    CHECK_CUDA(cu_user.graph_launch(graphs[rank->index], rank->stream));
    CHECK_ERROR(rank_settle(rank, rank->comm, FERRY_OK), FERRY_ERR_DEADLOCK, "same capture");
    struct exchange *own = rank->index ? &large : &small;
    buffer_download(&own->received);
    for (size_t i = 0; i < own->count; i++)
        CHECK(((float *)own->received.image)[(size_t)!rank->index * own->count + i] == -1);
    job_barrier(rank);
    for (int i = 0; i < 2; i++)
        CHECK_CUDA(cu_user.graph_exec_destroy(graphs[i]));
    exchange_free(&small);
    exchange_free(&large);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_DEADLOCK);
}

/* Only a few blocks fit, which are senders whose receivers' blocks cannot start. */
static void few_blocks(struct rank *rank)
{
    struct exchange x = exchange_prepare(rank, rank->comm, 2, 500000);
    exchange_issue(&x);
    exchange_verify(&x);
    exchange_free(&x);
}

/* Rank 0's group has a pipe to rank 1, and a ring to rank 2, since rank 3 has no GPU.
 * Rank 1 and rank 2 make their calls one after the other, in either order. */
static void pipes_beside_rings(struct rank *rank)
{
    ferry_comm *piped = NULL;
    CHECK_OK(ferry_comm_split(rank->comm, rank->index < 2 ? 0 : FERRY_NO_COLOR, 0, &piped));
    for (int form = 0; form < 4; form++) {
        size_t count = 300000;
        bool gathers = form & 2;
        struct buffer data = counting_floats(rank, MEMORY_DEVICE, 2 * count, (float)rank->index);
        bool goes_second = rank->index == 1 + form % 2;
        if (rank->index == 0) {
            CHECK_OK(ferry_group_start());
            CHECK_OK(transfer(rank, piped, !gathers, 1, &data, 0, count));
            CHECK_OK(transfer(rank, rank->comm, !gathers, 2, &data, count, count));
            CHECK_OK(ferry_group_end());
        }
        if (goes_second || rank->index % 3 == 0)
            job_barrier(rank);
        if (rank->index % 3)
            CHECK_OK(transfer(rank, rank->index == 1 ? piped : rank->comm, gathers, 0, &data,
                              rank->index == 1 ? 0 : count, count));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        if (!goes_second && rank->index % 3)
            job_barrier(rank);
        for (size_t i = 0; i < 2 * count; i++) {
            int peer = i < count ? 1 : 2;
            if (rank->index == (gathers ? 0 : peer))
                ((float *)data.image)[i] = (float)(i + (gathers ? (size_t)peer : 0));
        }
        buffer_verify(&data, "what was received");
        buffer_free(&data);
    }
    if (piped)
        CHECK_OK(ferry_comm_destroy(piped));
}

/* The first group polls on a table of either communicator. The second, on another stream, must not
 * take that over, though its communicator's one message in the first is long over. */
static void table_outlives_message(struct rank *rank)
{
    ferry_comm *comms[] = {rank->comm, job_new_comm(rank)};
    for (int turn = 0; turn < 2; turn++) {
        struct exchange first = exchange_prepare(rank, comms[!turn], 1, 50000);
        struct exchange second = exchange_prepare(rank, comms[turn], 1, 60000);
        struct buffer word = counting_floats(rank, MEMORY_DEVICE, 1, (float)rank->index);
        job_barrier(rank);
        sleep_seconds(rank->index ? 0.1 : 0);
        CHECK_OK(ferry_group_start());
        CHECK_OK(transfer(rank, comms[turn], !rank->index, !rank->index, &word, 0, 1));
        exchange_issue(&first);
        CHECK_OK(ferry_group_end());
        rank->stream = rank->streams[1];
        exchange_issue(&second);
        rank->stream = rank->streams[0];
        exchange_verify(&first);
        exchange_verify(&second);
        expect_counting(&word, 0);
        exchange_free(&first);
        exchange_free(&second);
        buffer_free(&word);
    }
    CHECK_OK(ferry_comm_destroy(comms[1]));
}

static void death_in_pipe(struct rank *rank)
{
    struct exchange x = exchange_prepare(rank, rank->comm, 1, 500000);
    exchange_issue(&x);
    exchange_verify(&x);
    job_barrier(rank);
    if (rank->index == 1) {
        sleep_seconds(0.1);
        raise(SIGKILL);
    }
    double start = seconds_now();
    exchange_issue(&x);
    CHECK_ERROR(rank_settle(rank, rank->comm, FERRY_OK), FERRY_ERR_PEER, "rank 1");
    CHECK(seconds_now() - start < FAILURE_SECONDS);
    exchange_free(&x);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

static void add_pipe_cases(void)
{
    /* Without MPS, only a forced algorithm lets ranks on one real GPU spin. */
    const char *on_device = "FERRY_PATH=device-mailbox FERRY_ALGORITHM=staged";
    struct job job = {.ranks = 2, .gpus = 2, .environment = on_device, .seconds = 90};
    job.body = long_groups_in_graphs;
    job_case("pipes/long-graphs", ON_DEVICES, job);
    job.body = different_graphs;
    job_case("pipes/different-graphs", ON_DEVICES, job);
    job.body = counts_wrap;
    job_case("pipes/wrap", ON_SIM, job);
    job_case("pipes/one-kernel/device", ON_SIM,
             (struct job){group_is_one_kernel, .ranks = 4, .gpus = 4});
    job_case("pipes/one-kernel/host", ON_SIM,
             (struct job){group_is_one_kernel, .ranks = 2, .gpus = 2, .environment = THROUGH_HOST});
    job_case("pipes/few-blocks", ON_SIM,
             (struct job){few_blocks, .ranks = 2, .gpus = 2,
                          .environment = "SIM_BLOCKS=3 FERRY_MAILBOX_SIZE=1M"});
    job_case("pipes/beside-rings", ON_SIM,
             (struct job){pipes_beside_rings, .ranks = 4, .gpus = 3, .without_gpu = 1 << 3,
                          .environment = "FERRY_MAILBOX_SIZE=1M"});
    job_case("pipes/death", ON_SIM,
             (struct job){death_in_pipe, .ranks = 2, .gpus = 2, .victims = 2});
}

void suite_cases(void)
{
    const int queued = PATH_DEFAULT | PATH_HOST_MAILBOX | PATH_OWN_GPUS;
    const struct path_choice main_paths = {true, queued, PATH_DEFAULT | PATH_HOST_MAILBOX};
    const char *impatient = "FERRY_GRACE=100ms";
    path_cases("small/alone", (struct path_choice){true, PATHS_ALL, PATHS_MAIN}, job_run_case,
               (struct job){sends_end_alone, .ranks = 2, .environment = "FERRY_MAILBOX_SIZE=32M"});
    path_cases("small/sender-leaves", main_paths, job_run_case,
               (struct job){sender_leaves_first, .ranks = 2});
    path_cases("small/in-line", (struct path_choice){false, queued, PATH_DEFAULT}, job_run_case,
               (struct job){receive_waits_in_line, .ranks = 2});
    path_cases("small/no-wait", main_paths, job_run_case,
               (struct job){unreceived_send_is_no_wait, .ranks = 3, .environment = impatient});
    path_cases("small/endless", main_paths, job_run_case,
               (struct job){endless_small_sends, .ranks = 2, .environment = impatient});
    path_cases("gates/late-rank", main_paths, job_run_case,
               (struct job){gate_waits_for_late_rank, .ranks = 3, .environment = impatient});
    path_cases("gates/cycle", main_paths, job_run_case,
               (struct job){cycle_through_gate, .ranks = 2, .environment = impatient});
    path_cases("gates/overtaken", (struct path_choice){false, queued, PATH_DEFAULT}, job_run_case,
               (struct job){host_call_overtakes_gate, .ranks = 2});
    job_case("small/table", ON_DEVICES,
             (struct job){table_outlives_message, .ranks = 2, .environment = THROUGH_HOST});
    const int in_turns = PATH_DEFAULT | PATH_HOST_MAILBOX;
    path_cases("paced", (struct path_choice){false, in_turns, in_turns}, job_run_case,
               (struct job){high_priority_is_paced, .ranks = 2, .gpus = 1});
    add_pipe_cases();
}
