/* A heap in GPU memory, from the host and on streams. tests/nvshmem has the calls in kernels. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/heaps.h"
#include "base/sizes.h"
#include "ferry_heap_gpu.h"
#include "support/buffer.h"
#include "support/paths.h"
#include "support/random.h"

static ferry_heap *gpu_heap_of(const struct rank *rank)
{
    ferry_heap *heap = NULL;
    CHECK_OK(ferry_heap_create_on_gpu(rank->comm, &heap));
    return heap;
}

static void *take_zeroed(ferry_heap *heap, size_t bytes)
{
    void *memory = NULL;
    CHECK_OK(ferry_heap_allocate(heap, bytes, 0, &memory));
    CHECK_OK(ferry_heap_clear(heap, memory, bytes));
    CHECK_OK(ferry_team_barrier(heap, 0));
    return memory;
}

static uint8_t own_byte(const struct rank *rank, ferry_heap *heap, const char *address)
{
    uint8_t byte = 0;
    CHECK_OK(ferry_get(heap, &byte, address, 1, rank->index));
    return byte;
}

struct slot {
    char *memory;
    size_t bytes;
    uint8_t mark;
};

static void fill_slot(const struct rank *rank, ferry_heap *heap, struct slot *slot,
                      uint64_t *random)
{
    size_t alignment = (size_t)1 << random_below(random, 23);
    slot->bytes = 1 + random_below(random, (size_t)1 << random_below(random, 25));
    slot->mark = (uint8_t)random_next(random);
    CHECK_OK(ferry_heap_allocate(heap, slot->bytes, alignment, (void **)&slot->memory));
    CHECK((uintptr_t)slot->memory % alignment == 0 && (uintptr_t)slot->memory % 4096 == 0);
    CHECK_OK(ferry_put(heap, slot->memory, &slot->mark, 1, next_rank(rank)));
    CHECK_OK(ferry_put(heap, slot->memory + slot->bytes - 1, &slot->mark, 1, next_rank(rank)));
    REFUSED(ferry_put(heap, slot->memory + slot->bytes - 1, "ab", 2, 0), "run past");
    meet(rank);
}

/* Once all is freed, the gaps must have merged again. */
static void allocate_at_random(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    struct slot slots[10] = {0};
    uint64_t random = suite.seed;
    char *first = take_zeroed(heap, 1);
    CHECK_OK(ferry_heap_free(heap, first));
    for (int step = 0; step < 150; step++) {
        struct slot *slot = &slots[random_below(&random, LENGTH(slots))];
        if (slot->memory) {
            CHECK(own_byte(rank, heap, slot->memory) == slot->mark);
            CHECK(own_byte(rank, heap, slot->memory + slot->bytes - 1) == slot->mark);
            CHECK_OK(ferry_heap_free(heap, slot->memory));
            slot->memory = NULL;
            continue;
        }
        fill_slot(rank, heap, slot, &random);
        for (const struct slot *other = slots; other < slots + LENGTH(slots); other++)
            CHECK(other == slot || !other->memory || other->memory >= slot->memory + slot->bytes ||
                  slot->memory >= other->memory + other->bytes);
    }
    for (size_t i = 0; i < LENGTH(slots); i++)
        CHECK_OK(ferry_heap_free(heap, slots[i].memory));
    /* More than one granule of the table of ends covers. */
    CHECK_OK(ferry_heap_allocate(heap, 1100 * MIB, 0, (void **)&slots->memory));
    CHECK(slots->memory == first);
    CHECK_OK(ferry_put(heap, first + 1099 * MIB, "x", 1, next_rank(rank)));
    meet(rank);
    CHECK(own_byte(rank, heap, first + 1099 * MIB) == 'x');
    meet(rank);
    ferry_heap_destroy(heap);
}

static void run_out_of_memory(struct rank *rank)
{
    struct sim_usage before = read_sim_usage();
    ferry_heap *heap = gpu_heap_of(rank);
    void *memory = NULL;
    CHECK_ERROR(ferry_heap_allocate(heap, SIZE_MAX, 0, &memory), FERRY_ERR_LIMIT, "do not fit");
    CHECK_ERROR(ferry_heap_allocate(heap, 400 * MIB, 0, &memory), FERRY_ERR_LIMIT, "GPU of rank 1");
    CHECK_ERROR(ferry_heap_allocate(heap, 8 + rank->index, 0, &memory), FERRY_ERR_MISMATCH,
                "allocates 8 bytes", "allocates 9 bytes");
    /* The second fits only without spare memory. */
    CHECK_OK(ferry_heap_allocate(heap, 200 * MIB, 0, &memory));
    CHECK_OK(ferry_heap_allocate(heap, 30 * MIB, 0, &memory));
    meet(rank);
    ferry_heap_destroy(heap);
    CHECK(read_sim_usage().device_bytes < before.device_bytes + MIB);
    CHECK(read_sim_usage().pinned_bytes == before.pinned_bytes);
}

/* Every third int, backwards, goes to the next rank, and comes back contiguous. */
static void move_through(struct rank *rank, ferry_heap *heap, int *symmetric, enum memory kind,
                         size_t count, bool is_queued)
{
    struct buffer buffer = buffer_create(rank, kind, 3 * count * sizeof(int), sizeof(int));
    int *image = (int *)buffer.image;
    int *last = (int *)buffer.data + 3 * (count - 1);
    ferry_strides strides = {count, sizeof(int), 1, -3};
    int peer = next_rank(rank);
    check_describe("%zu ints in %s memory", count, memory_name(kind));
    for (size_t i = 0; i < 3 * count; i++)
        image[i] = (int)(i * 7 + kind + (size_t)is_queued * 100);
    buffer_upload(&buffer);
    if (is_queued) {
        CHECK_OK(ferry_put_strided_async(heap, symmetric, last, &strides, peer, rank->stream));
        CHECK_OK(
            ferry_get_async(heap, buffer.data, symmetric, count * sizeof(int), peer, rank->stream));
        rank_synchronize(rank);
    } else {
        CHECK_OK(ferry_put_strided(heap, symmetric, last, &strides, peer));
        CHECK_OK(ferry_get(heap, buffer.data, symmetric, count * sizeof(int), peer));
    }
    for (size_t i = 0; i < count; i++)
        image[i] = (int)(3 * (count - 1 - i) * 7 + kind + (size_t)is_queued * 100);
    buffer_verify(&buffer, "the local buffer");
    /* Freeing holds up the serving thread, which the other rank may need. */
    meet(rank);
    buffer_free(&buffer);
}

static void move_any_memory(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    size_t bytes = 16 * MIB + 5; /* more than is staged at once */
    int *symmetric = take_zeroed(heap, bytes);
    for (enum memory kind = 0; kind < MEMORY_KINDS; kind++)
        for (int is_queued = 0; is_queued < 2; is_queued++)
            move_through(rank, heap, symmetric, kind, is_queued ? 1 : 70, is_queued);
    move_through(rank, heap, symmetric, MEMORY_PAGEABLE, 70, true);
    char *sent = allocate(bytes);
    char *back = allocate(bytes);
    for (size_t i = 0; i < bytes; i += 1 + i % 997)
        sent[i] = sent[bytes - 1] = (char)(i | 1);
    CHECK_OK(ferry_put(heap, symmetric, sent, bytes, next_rank(rank)));
    CHECK_OK(ferry_get(heap, back, symmetric, bytes, next_rank(rank)));
    CHECK(memcmp(sent, back, bytes) == 0);
    meet(rank);
    free(sent);
    free(back);
    ferry_heap_destroy(heap);
}

/* Large and small puts to the same bytes follow each other on a stream, both ways at once. */
static void move_large(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    size_t room = *(const size_t *)rank->job->argument;
    char *symmetric = take_zeroed(heap, room);
    struct buffer sent = buffer_create(rank, MEMORY_DEVICE, room, 1);
    struct buffer back = buffer_create(rank, MEMORY_DEVICE, room, 1);
    uint64_t random = suite.seed + (uint64_t)rank->index;
    for (size_t i = 0; i < room; i++)
        sent.image[i] = (unsigned char)random_next(&random);
    memset(back.image, 0, room);
    buffer_upload(&sent);
    buffer_upload(&back);
    for (int step = 0; step < 24; step++) {
        size_t bytes = 1 + random_below(&random, step % 3 ? room : 200);
        size_t to = random_below(&random, size_min(room - bytes, 100) + 1);
        size_t from = random_below(&random, room - bytes + 1);
        char *source = (char *)sent.data + from;
        memcpy(back.image + to, sent.image + from, bytes);
        CHECK_OK(step < 4 ? ferry_put(heap, symmetric + to, source, bytes, next_rank(rank))
                          : ferry_put_async(heap, symmetric + to, source, bytes, next_rank(rank),
                                            rank->stream));
        if (step % 4 < 3)
            continue;
        CHECK_OK(ferry_get_async(heap, back.data, symmetric, room, next_rank(rank), rank->stream));
        rank_synchronize(rank);
        buffer_verify(&back, "what came back");
    }
    meet(rank);
    buffer_free(&sent);
    buffer_free(&back);
    ferry_heap_destroy(heap);
}

static void replay(struct rank *rank)
{
    enum {
        REPLAYS = 20
    };
    ferry_heap *heap = gpu_heap_of(rank);
    uint64_t *words = take_zeroed(heap, 4 * sizeof *words);
    uint64_t one = 1;
    ferry_update add = {FERRY_ATOMIC_ADD, FERRY_UINT64, &one, NULL, words + 1};
    ferry_update signal = {FERRY_ATOMIC_ADD, FERRY_UINT64, &one, NULL, NULL};
    graph_begin(rank->stream, true);
    CHECK_OK(ferry_atomic_async(heap, words, &add, next_rank(rank), rank->stream));
    CHECK_OK(ferry_put_signal_async(heap, words + 2, words + 1, sizeof one, words + 3, &signal,
                                    next_rank(rank), rank->stream));
    CHECK_OK(ferry_team_barrier_async(heap, 0, rank->stream));
    cu_graph_exec graph = graph_instantiate(graph_end_capture(rank->stream));
    for (int i = 0; i < REPLAYS; i++)
        CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
    rank_synchronize(rank);
    uint64_t got[4];
    CHECK_OK(ferry_get(heap, got, words, sizeof got, rank->index));
    CHECK(got[0] == REPLAYS && got[1] == REPLAYS - 1 && got[2] == got[1] && got[3] == REPLAYS);
    CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    ferry_heap_destroy(heap);
}

/* Calls on two streams and from the host take turns, and give what the host's all-reduce does. */
static void reduce_on_team(struct rank *rank)
{
    static const ferry_op ops[] = {FERRY_SUM, FERRY_PROD, FERRY_MIN, FERRY_MAX, FERRY_BXOR};
    static const ferry_type types[] = {FERRY_FLOAT32, FERRY_FLOAT64, FERRY_INT32, FERRY_UINT32,
                                       FERRY_INT64,   FERRY_UINT64,  FERRY_INT8};
    uint64_t input[400], expected[LENGTH(input)], got[LENGTH(input)];
    ferry_heap *heap = gpu_heap_of(rank);
    char *words = take_zeroed(heap, sizeof input);
    uint64_t shared = suite.seed, own = random_derive(shared, (uint64_t)rank->index);
    for (int round = 0; round < 60; round++) {
        size_t type = random_below(&shared, LENGTH(types));
        ferry_op op = ops[random_below(&shared, LENGTH(ops) - (type < 2))];
        size_t count = 1 + random_below(&shared, round % 2 ? 8 : LENGTH(input));
        for (size_t i = 0; i < LENGTH(input); i++)
            input[i] = random_next(&own);
        memcpy(expected, input, sizeof input);
        CHECK_OK(ferry_allreduce(input, expected, count, types[type], op, rank->comm, NULL));
        CHECK_OK(ferry_put(heap, words, input, sizeof input, rank->index));
        CHECK_OK(ferry_team_barrier_async(heap, 0, NULL));
        CHECK_OK(ferry_team_allreduce_async(heap, 0, words, words, count, types[type], op,
                                            rank->stream));
        CHECK_OK(random_one_in(&own, 2) ? ferry_team_barrier(heap, 0)
                                        : ferry_team_barrier_async(heap, 0, rank->stream));
        rank_synchronize(rank);
        CHECK_OK(ferry_get(heap, got, words, sizeof got, rank->index));
        CHECK(memcmp(got, expected, sizeof got) == 0);
    }
    ferry_heap_destroy(heap);
}

static void stall(void *unused)
{
    (void)unused;
    sleep_seconds(0.1);
}

/* Rank 0's last barrier starts before its first, which is held up on another stream. The other
 * ranks reach theirs only after the call in between. */
static void overtake_barrier(struct rank *rank)
{
    enum {
        FROM_HOST,
        ON_STREAM,
        IN_GRAPH,
        WAYS
    };
    ferry_heap *heap = gpu_heap_of(rank);
    int *word = take_zeroed(heap, sizeof *word);
    cu_stream last = rank->index == 0 ? rank->streams[1] : rank->stream;
    for (int way = 0; way < WAYS; way++) {
        cu_graph_exec graph = NULL;
        int value = way + 1;
        CHECK_OK(ferry_put(heap, word, &value, sizeof value, rank->index));
        if (way == IN_GRAPH) {
            graph_begin(last, true);
            CHECK_OK(ferry_team_barrier_async(heap, 0, last));
            graph = graph_instantiate(graph_end_capture(last));
        }
        if (rank->index == 0)
            CHECK_CUDA(cu_user.launch_host(rank->stream, stall, NULL));
        CHECK_OK(ferry_team_barrier_async(heap, 0, rank->stream));
        CHECK_OK(ferry_team_allreduce_async(heap, 0, word, word, 1, FERRY_INT32, FERRY_SUM,
                                            rank->stream));
        if (graph)
            CHECK_CUDA(cu_user.graph_launch(graph, last));
        else if (way == FROM_HOST && rank->index == 0)
            CHECK_OK(ferry_team_barrier(heap, 0));
        else
            CHECK_OK(ferry_team_barrier_async(heap, 0, last));
        rank_synchronize(rank);
        CHECK_OK(ferry_get(heap, &value, word, sizeof value, rank->index));
        CHECK(value == (way + 1) * rank->size);
        if (graph)
            CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    }
    ferry_heap_destroy(heap);
}

static void reduce_unequal_counts(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    int *words = take_zeroed(heap, 2 * sizeof *words);
    ferry_team_allreduce_async(heap, 0, words, words, 1 + (size_t)rank->index, FERRY_INT32,
                               FERRY_SUM, rank->stream);
    rank_synchronize(rank);
    CHECK_ERROR(ferry_heap_status(heap, NULL), FERRY_ERR_MISMATCH, "count 1", "count 2");
    ferry_heap_destroy(heap);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_MISMATCH);
}

static void *wait_in_barrier(void *heap)
{
    CHECK_OK(ferry_team_barrier(heap, 0));
    return NULL;
}

/* Rank 1 comes to each barrier only after a put by another thread of rank 0. */
static void put_beside_barrier(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    uint64_t *word = take_zeroed(heap, sizeof *word);
    for (uint64_t round = 1; round <= 100; round++) {
        pthread_t waiter;
        ferry_condition arrived = {word, 1, FERRY_UINT64, 1, FERRY_AT_LEAST, .values = &round};
        if (rank->index == 1)
            CHECK_OK(ferry_wait(heap, &arrived, &(size_t){0}));
        CHECK(pthread_create(&waiter, NULL, wait_in_barrier, heap) == 0);
        if (rank->index == 0)
            CHECK_OK(ferry_put(heap, word, &round, sizeof round, 1));
        CHECK(pthread_join(waiter, NULL) == 0);
    }
    ferry_heap_destroy(heap);
}

static void refuse(struct rank *rank)
{
    ferry_heap *on_host = heap_of(rank);
    ferry_heap *heap = gpu_heap_of(rank);
    uint64_t *word = take_zeroed(heap, sizeof *word);
    uint64_t value = 0;
    ferry_update fetch = {FERRY_ATOMIC_FETCH, FERRY_UINT64, .old = &value};
    ferry_condition elsewhere = {word, 1, FERRY_UINT64, next_rank(rank), .values = &value};
    int team = 0;
    REFUSED(ferry_quiet(on_host), "not in GPU memory");
    REFUSED(ferry_put_async(NULL, word, &value, 1, 0, NULL), "is NULL");
    REFUSED(ferry_heap_adopt(heap, &value, sizeof value), "cannot adopt");
    REFUSED(ferry_put(heap, word, word + 1, 1, 0), "not symmetric");
    REFUSED(ferry_store_async(heap, word, &value, 3, 0, NULL), "3 bytes");
    REFUSED(ferry_atomic_async(heap, word, &fetch, 0, NULL), "old value", "pinned");
    REFUSED(ferry_wait_async(heap, &elsewhere, NULL), "own rank");
    fetch.old = (char *)word + 4;
    REFUSED(ferry_atomic_async(heap, word, &fetch, 0, NULL), "old value", "not aligned");
    ferry_condition askew = {
        word, 1, FERRY_UINT64, rank->index, .values = fetch.old, .has_value_each = true};
    REFUSED(ferry_wait_async(heap, &askew, NULL), "list of values", "not aligned");
    REFUSED(ferry_team_barrier(heap, 1), "no team 1");
    REFUSED(ferry_team_destroy(heap, 0), "team 0");
    CHECK_ERROR(ferry_heap_for_kernels(heap, 0, &(ferry_kernel_heap){0}), FERRY_ERR_UNSUPPORTED,
                "layout 0", "build them again");
    for (int made = 1; made < FERRY_MAX_TEAMS; made++) {
        CHECK_OK(ferry_team_create(heap, rank->comm, &team));
        CHECK(team == made);
    }
    CHECK_OK(ferry_team_destroy(heap, 5 + rank->index));
    CHECK_ERROR(ferry_team_create(heap, rank->comm, &team), FERRY_ERR_LIMIT, "128 teams");
    CHECK_OK(ferry_team_destroy(heap, 6 - rank->index));
    CHECK_OK(ferry_team_create(heap, rank->comm, &team));
    CHECK(team == 5);
    CHECK_OK(ferry_team_barrier(heap, team));
    ferry_heap_destroy(heap);
    ferry_heap_destroy(on_host);
}

static void refuse_ranks(struct rank *rank)
{
    CHECK_ERROR(ferry_heap_create_on_gpu(rank->comm, &(ferry_heap *){NULL}), FERRY_ERR_UNSUPPORTED,
                rank->job->argument);
    meet(rank);
}

static void wait_for_killed(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    uint64_t *word = take_zeroed(heap, sizeof *word);
    ferry_condition never = {word, 1, FERRY_UINT64, rank->index, .values = &(uint64_t){1}};
    CHECK_OK(ferry_wait_async(heap, &never, rank->stream));
    job_barrier(rank);
    if (rank->index == 1)
        raise(SIGKILL);
    double start = seconds_now();
    CHECK_ERROR(ferry_wait(heap, &never, &(size_t){0}), FERRY_ERR_PEER, "rank 1 (process", "died");
    rank_synchronize(rank);
    CHECK(seconds_now() - start < FAILURE_SECONDS);
    CHECK_ERROR(ferry_heap_status(heap, NULL), FERRY_ERR_PEER, "rank 1 (process");
    ferry_heap_destroy(heap);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

static void put_to_closed(struct rank *rank)
{
    ferry_heap *heap = gpu_heap_of(rank);
    size_t bytes = *(const size_t *)rank->job->argument;
    char *memory = take_zeroed(heap, bytes);
    if (rank->index == 1)
        ferry_heap_destroy(heap);
    job_barrier(rank);
    if (rank->index == 0) {
        CHECK_ERROR(ferry_put(heap, memory, memory, bytes, 1), FERRY_ERR_PEER,
                    "rank 1, which has left");
        ferry_heap_destroy(heap);
    }
    job_barrier(rank);
    CHECK_STATUS(rank_destroy(rank), FERRY_ERR_PEER);
}

/* Gives an error or the right result on every rank, whichever driver call fails. */
static void endure(struct rank *rank)
{
    ferry_comm *comm = NULL;
    ferry_heap *heap = NULL;
    ferry_id id = job_share_id(rank);
    int *word = NULL;
    int got = -1;
    bool works =
        WATCH(ferry_comm_init_rank(&id, rank->index, 2, NULL, &comm)) == FERRY_OK &&
        WATCH(ferry_heap_create_on_gpu(comm, &heap)) == FERRY_OK &&
        WATCH(ferry_heap_allocate(heap, 20 * MIB, 0, (void **)&word)) == FERRY_OK &&
        WATCH(ferry_put(heap, word, &rank->index, sizeof got, 1 - rank->index)) == FERRY_OK &&
        WATCH(ferry_team_barrier(heap, 0)) == FERRY_OK &&
        WATCH(ferry_get(heap, &got, word, sizeof got, rank->index)) == FERRY_OK;
    CHECK(works ? got == 1 - rank->index : *ferry_last_error());
    if (!works)
        ferry_comm_abort(comm);
    WATCH(ferry_heap_destroy(heap));
    WATCH(ferry_comm_destroy(comm));
}

static void inject_failures(const void *job)
{
    static const char *const calls[] = {"cuMemCreate",          "cuMemMap",
                                        "cuMemSetAccess",       "cuMemAddressReserve",
                                        "cuMemHostRegister_v2", "cuMemImportFromShareableHandle",
                                        "cuLaunchKernel",       "cuStreamCreate",
                                        "cuMemcpyAsync"};
    uint64_t random = suite.seed;
    for (size_t i = 0; i < 3 * LENGTH(calls); i++) {
        char setting[100];
        struct job variant = *(const struct job *)job;
        snprintf(setting, sizeof setting, "SIM_FAIL=%s:%d", calls[i / 3],
                 (int)(1 + i % 3 * 3 + random_below(&random, 3)));
        variant.last_environment = setting;
        job_run(&variant);
    }
}

void suite_cases(void)
{
    struct path_choice paths = {.on_sim = PATHS_MAIN, .on_gpu = PATH_DEFAULT | PATH_HOST_MAILBOX};
    struct path_choice on_sim = {.on_sim = paths.on_gpu};
    struct path_choice any_wait = {.on_sim = PATHS_ALL, .on_gpu = paths.on_gpu};
    path_cases("allocation", paths, job_run_case,
               (struct job){.body = allocate_at_random, .ranks = 2});
    path_cases(
        "any-memory", any_wait, job_run_case,
        (struct job){.body = move_any_memory, .ranks = 2, .environment = "SIM_HOST_ALIAS=1"});
    path_cases("graphs", paths, job_run_case, (struct job){.body = replay, .ranks = 3});
    path_cases("reductions", paths, job_run_case,
               (struct job){.body = reduce_on_team, .ranks = 3, .environment = "SIM_MPS=1"});
    path_cases("overtaking", paths, job_run_case,
               (struct job){.body = overtake_barrier, .ranks = 3, .seconds = 15});
    job_case("unequal-counts", ON_DEVICES,
             (struct job){.body = reduce_unequal_counts, .ranks = 2, .environment = "SIM_MPS=1"});
    path_cases("threads", paths, job_run_case,
               (struct job){.body = put_beside_barrier, .ranks = 2});
    path_cases("killed", paths, job_run_case,
               (struct job){.body = wait_for_killed, .ranks = 2, .victims = 2});
    path_cases("injection", on_sim, inject_failures,
               (struct job){.body = endure, .ranks = 2, .no_comm = true});
    job_case("full", ON_SIM,
             (struct job){.body = run_out_of_memory,
                          .ranks = 2,
                          .environment = "FERRY_PATH=host-mailbox",
                          .last_environment = "SIM_MEMORY=317000000"});
    static const size_t byte = 1, small = 150 * KIB, large = 40 * MIB;
    const char *through_host = "FERRY_PATH=host-mailbox";
    job_case(
        "closed/byte", ON_DEVICES,
        (struct job){
            .body = put_to_closed, .argument = &byte, .ranks = 2, .environment = through_host});
    job_case(
        "closed/large", ON_DEVICES,
        (struct job){
            .body = put_to_closed, .argument = &large, .ranks = 2, .environment = through_host});
    job_case("large/whole-lanes", ON_GPU,
             (struct job){
                 .body = move_large, .argument = &large, .ranks = 2, .environment = through_host});
    job_case(
        "large/small-lanes", ON_DEVICES,
        (struct job){
            .body = move_large,
            .argument = &small,
            .ranks = 3,
            .environment =
                "FERRY_PATH=host-mailbox FERRY_MAILBOX_SIZE=256K SIM_HOST_ALIAS=1 SIM_JITTER=5"});
    job_case("large/one-queue", ON_DEVICES,
             (struct job){.body = move_large,
                          .argument = &small,
                          .ranks = 2,
                          .environment = "FERRY_PATH=host-mailbox FERRY_MAILBOX_SIZE=256K "
                                         "SIM_QUEUES=1 CUDA_DEVICE_MAX_CONNECTIONS=1"});
    job_case("refusals", ON_DEVICES, (struct job){.body = refuse, .ranks = 2});
    job_case(
        "no-gpu", ON_SIM,
        (struct job){
            .body = refuse_ranks, .argument = "rank 1 had none", .ranks = 2, .without_gpu = 2});
    job_case("one-context", ON_SIM,
             (struct job){.body = refuse_ranks,
                          .argument = "share a CUDA context",
                          .ranks = 2,
                          .per_process = 2});
}
