/* ferry_copy moves the bytes of any view to any other, and touches nothing else. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "support/random.h"
#include "support/spread.h"

enum {
    PAGE = 4096
};

static void copy_and_verify(struct spread *to, struct spread *from, uint64_t seed, size_t bytes)
{
    CHECK_OK(ferry_copy(to->view, from->view, bytes));
    spread_verify(to, seed, bytes);
    buffer_verify(&from->buffer, "source");
}

/* `shape` counts through both kinds of memory, and which sides have a layout. */
static void copy_at_random(struct rank *source, struct rank *target, unsigned shape, uint64_t seed)
{
    size_t unit = (size_t)1 << random_below(&seed, 5);
    size_t units = 1 + random_below(&seed, random_one_in(&seed, 30) ? 20000 : 300);
    struct spread_plan plans[2];
    for (int side = 0; side < 2; side++, shape /= 2 * MEMORY_KINDS)
        plans[side] = (struct spread_plan){shape / 2 % MEMORY_KINDS, units * unit, shape % 2, unit,
                                           random_next(&seed)};
    size_t bytes = random_one_in(&seed, 4) ? random_below(&seed, units * unit) : units * unit;
    check_describe("%zu bytes in units of %zu, from %s (layout: %d) to %s (layout: %d)", bytes,
                   unit, memory_name(plans[0].kind), plans[0].has_layout,
                   memory_name(plans[1].kind), plans[1].has_layout);
    struct spread from = spread_create(source, plans[0]);
    struct spread to = spread_create(target, plans[1]);
    copy_and_verify(&to, &from, plans[0].seed, bytes);
    spread_free(&from);
    spread_free(&to);
}

static void copy_every_shape(struct rank *rank)
{
    struct rank other = {0};
    if (rank->job->gpus > 1)
        rank_open(&other, 1);
    unsigned rounds = *(const unsigned *)rank->job->argument;
    for (unsigned shape = 0; shape < rounds * 4 * MEMORY_KINDS * MEMORY_KINDS; shape++)
        copy_at_random(rank, other.context ? &other : rank, shape,
                       random_derive(suite.seed, shape));
}

static ferry_layout *every_other(size_t bytes)
{
    ferry_layout *layout = NULL;
    CHECK_OK(ferry_layout_create(&(ferry_piece){.bytes = bytes}, 1, 2 * (int64_t)bytes, &layout));
    return layout;
}

static void copy_through_partly_pinned(struct rank *rank)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    CHECK_CUDA(cu.host_register(pages, PAGE, CU_REGISTER_PORTABLE_MAPPED));
    for (int has_layout = 0; has_layout < 2; has_layout++) {
        struct spread_plan plan = {MEMORY_DEVICE, 2 * PAGE, has_layout, .seed = suite.seed};
        struct spread from = spread_create(rank, plan);
        plan.seed++;
        struct spread to = spread_create(rank, plan);
        memset(pages, 0, 2 * PAGE);
        CHECK_OK(ferry_copy((ferry_view){pages, NULL}, from.view, plan.bytes));
        CHECK_OK(ferry_copy(to.view, (ferry_view){pages, NULL}, plan.bytes));
        spread_verify(&to, suite.seed, plan.bytes);
        spread_free(&from);
        spread_free(&to);
    }
    CHECK_CUDA(cu.host_unregister(pages));
    munmap(pages, 2 * PAGE);
}

/* As with MPI_BOTTOM. An extent of 0 then repeats the element. */
static void gather_from_addresses(struct rank *rank)
{
    struct buffer ones = floats_create(rank, MEMORY_DEVICE, 1, 1);
    struct buffer twos = floats_create(rank, MEMORY_POOLED, 1, 2);
    ferry_piece pieces[] = {{.offset = (intptr_t)twos.data, .bytes = sizeof(float)},
                            {.offset = (intptr_t)ones.data, .bytes = sizeof(float)}};
    ferry_view view = {0};
    CHECK_OK(ferry_layout_create(pieces, LENGTH(pieces), 0, &view.layout));
    float found[4] = {0};
    CHECK_OK(ferry_copy((ferry_view){found, NULL}, view, 3 * sizeof(float)));
    CHECK(found[0] == 2 && found[1] == 1 && found[2] == 2 && found[3] == 0);
    ferry_layout_destroy(view.layout);
    buffer_free(&ones);
    buffer_free(&twos);
}

static void *copy_without_context(void *argument)
{
    const struct spread *spreads = argument;
    cu_context context = NULL;
    CHECK_OK(ferry_copy(spreads[1].view, spreads[0].view, spreads[0].bytes));
    if (spreads->buffer.owner->context)
        CHECK_CUDA(cu.context_current(&context));
    CHECK(!context);
    return NULL;
}

static void share_layout_between_threads(struct rank *rank)
{
    struct spread spreads[4][2];
    pthread_t threads[LENGTH(spreads)];
    struct spread_plan plan = {MEMORY_DEVICE, 50000, true, .seed = suite.seed};
    struct spread from = spread_create(rank, plan);
    for (size_t i = 0; i < LENGTH(spreads); i++) {
        plan.kind = (enum memory)i;
        plan.seed++;
        spreads[i][0] = from;
        spreads[i][1] = spread_create(rank, plan);
    }
    for (size_t i = 0; i < LENGTH(spreads); i++)
        CHECK(pthread_create(&threads[i], NULL, copy_without_context, spreads[i]) == 0);
    for (size_t i = 0; i < LENGTH(spreads); i++) {
        WATCH(pthread_join(threads[i], NULL));
        spread_verify(&spreads[i][1], suite.seed, plan.bytes);
        spread_free(&spreads[i][1]);
    }
    spread_free(&from);
}

static void refuse_layouts(void)
{
    static const ferry_piece wrong[] = {
        {.bytes = 1, .loop_count = -1},
        {.bytes = 1, .loop_count = FERRY_PIECE_LOOPS + 1},
        {.offset = INT64_MAX, .bytes = 1},
        {.bytes = UINT64_MAX},
        {.bytes = 4, .loop_count = 1, .loops = {{UINT64_MAX / 2, 0}}},
        {.bytes = 1, .loop_count = 1, .loops = {{4, INT64_MIN / 2}}},
    };
    ferry_layout *layout = NULL;
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        ferry_piece pieces[] = {{.bytes = 1}, wrong[i]};
        CHECK_ERROR(ferry_layout_create(pieces, 2, 1, &layout), FERRY_ERR_ARGUMENT, "piece 1");
    }
    ferry_piece empty = {.bytes = 8, .loop_count = 1};
    CHECK_ERROR(ferry_layout_create(&empty, 1, 8, &layout), FERRY_ERR_ARGUMENT, "no bytes");
    CHECK_ERROR(ferry_layout_create(&empty, 0, 8, &layout), FERRY_ERR_ARGUMENT, "no bytes");
    CHECK_ERROR(ferry_layout_create(&empty, (size_t)-1, 8, &layout), FERRY_ERR_ARGUMENT,
                "negative");
    CHECK_ERROR(ferry_layout_create(NULL, 1, 8, &layout), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_layout_create(&empty, 1, 8, NULL), FERRY_ERR_ARGUMENT, "NULL");
    CHECK(!layout);
    ferry_layout_destroy(NULL);
}

static void refuse_mixed_memory(struct rank *rank, const struct buffer *values, enum memory kind)
{
    struct buffer other = floats_create(rank, kind, 1, 0);
    ferry_piece pieces[] = {{.offset = (intptr_t)values->data, .bytes = 1},
                            {.offset = (intptr_t)other.data, .bytes = 1}};
    ferry_view mixed = {0};
    CHECK_OK(ferry_layout_create(pieces, LENGTH(pieces), 0, &mixed.layout));
    CHECK_ERROR(ferry_copy(mixed, (ferry_view){"ab", NULL}, 2), FERRY_ERR_ARGUMENT, "in part");
    ferry_layout_destroy(mixed.layout);
    buffer_free(&other);
}

static void refuse_copies(struct rank *rank)
{
    struct buffer values = floats_create(rank, MEMORY_DEVICE, 100, 1);
    ferry_view plain = {values.data, NULL};
    ferry_view strided = {values.data, every_other(4)};
    ferry_view nothing = {0};
    CHECK_OK(ferry_copy(nothing, nothing, 0));
    CHECK_ERROR(ferry_copy(plain, nothing, 4), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_copy(nothing, plain, 4), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_copy(plain, plain, (size_t)-4), FERRY_ERR_ARGUMENT, "negative");
    CHECK_ERROR(ferry_copy(strided, plain, PTRDIFF_MAX), FERRY_ERR_ARGUMENT, "past the end");
    ferry_view field = {0};
    CHECK_OK(ferry_layout_create(&(ferry_piece){.offset = 8, .bytes = 4}, 1, 16, &field.layout));
    CHECK_ERROR(ferry_copy(plain, field, 4), FERRY_ERR_ARGUMENT, "NULL");
    if (rank->context) {
        CHECK_ERROR(ferry_copy(plain, plain, 64 * MIB), FERRY_ERR_ARGUMENT, "too short");
        CHECK_ERROR(ferry_copy(strided, plain, MIB * MIB), FERRY_ERR_ARGUMENT, "in part");
        refuse_mixed_memory(rank, &values, MEMORY_PAGEABLE);
        refuse_mixed_memory(rank, &values, MEMORY_OTHER_CONTEXT);
    }
    floats_verify(&values, 1);
    ferry_layout_destroy(strided.layout);
    ferry_layout_destroy(field.layout);
    buffer_free(&values);
}

static void tell_kinds_apart(struct rank *rank)
{
    CHECK(!ferry_is_on_gpu(NULL) && (!rank->context || ferry_driver_is_present()));
    for (enum memory kind = 0; kind < MEMORY_KINDS; kind++) {
        struct buffer values = floats_create(rank, kind, 1, 0);
        CHECK(ferry_is_on_gpu(values.data) == !(KINDS_HOST >> values.kind & 1));
        buffer_free(&values);
    }
}

static void reduce_locally(struct rank *rank, enum memory kind)
{
    enum {
        COUNT = 10007
    };
    struct buffer send = floats_create(rank, kind, COUNT, 2);
    struct buffer recv = floats_create(rank, kind, COUNT, 3);
    CHECK_OK(ferry_reduce_local(send.data, recv.data, COUNT, FERRY_FLOAT32, FERRY_PROD));
    CHECK_ERROR(ferry_reduce_local(send.data, recv.data, COUNT, FERRY_FLOAT32, FERRY_BOR),
                FERRY_ERR_ARGUMENT, "no meaning");
    if (kind == MEMORY_DEVICE)
        CHECK_ERROR(ferry_reduce_local(send.image, recv.data, COUNT, FERRY_FLOAT32, FERRY_SUM),
                    FERRY_ERR_ARGUMENT, "one context");
    floats_verify(&send, 2);
    floats_verify(&recv, 6);
    buffer_free(&send);
    buffer_free(&recv);
}

static void all_directed(struct rank *rank)
{
    tell_kinds_apart(rank);
    gather_from_addresses(rank);
    share_layout_between_threads(rank);
    if (rank->context)
        copy_through_partly_pinned(rank);
    reduce_locally(rank, MEMORY_PAGEABLE);
    if (rank->context)
        reduce_locally(rank, MEMORY_DEVICE);
    refuse_layouts();
    refuse_copies(rank);
}

static void leave_cuda_alone(struct rank *rank)
{
    CHECK(!read_sim_usage().initialized && ferry_driver_is_present());
    copy_at_random(rank, rank, 1, suite.seed);
    ferry_stream stream = (ferry_stream)&stream;
    CHECK_OK(ferry_stream_borrow(rank, &stream));
    CHECK_OK(ferry_stream_wait(stream));
    CHECK_OK(ferry_stream_wait_default(rank));
    CHECK(!stream && ferry_context_is_idle(rank) && !ferry_is_on_gpu(rank));
    CHECK(!read_sim_usage().initialized);
}

void suite_cases(void)
{
    struct job job = {copy_every_shape, &(unsigned){4}, .ranks = 1, .no_comm = true, .seconds = 90};
    job_case("random/default", ON_ALL, job);
    job.argument = &(unsigned){1};
    job.environment = "SIM_HOST_ALIAS=1";
    job_case("random/host-alias", ON_SIM, job);
    job.environment = "SIM_PIN_LIMIT=2000000";
    job_case("random/nothing-to-pin", ON_SIM, job);
    job.environment = "SIM_PEER=none";
    job.gpus = 2;
    job_case("random/two-gpus", ON_SIM, job);
    job_case("directed", ON_ALL, (struct job){.body = all_directed, .ranks = 1, .no_comm = true});
    job_case("cuda-not-started", ON_SIM,
             (struct job){.body = leave_cuda_alone, .ranks = 1, .without_gpu = 1, .no_comm = true});
}
