/* Reshapes between random distributions, and the boxes and plans that are refused. */
#include <string.h>

#include "support/boxes.h"
#include "support/buffer.h"
#include "support/paths.h"
#include "support/random.h"

struct setting {
    int rounds;
    int64_t scale; /* of each length */
    unsigned kinds;
    bool captures;
    bool has_long_rows; /* which copy engines move */
};

static void fill(struct buffer *buffer, const ferry_box *box, const int64_t *shape, size_t size,
                 uint64_t salt)
{
    for (struct element at = {0}; next_element(box, shape, &at);) {
        uint64_t bits = random_derive(salt, (uint64_t)at.global);
        for (size_t i = 0; i < size; i++)
            buffer->image[(size_t)at.local * size + i] = (char)((bits >> i % 8 * 8) + i / 8);
    }
}

static struct buffer random_buffer(struct rank *rank, uint64_t *random, unsigned kinds,
                                   size_t bytes)
{
    enum memory kind = MEMORY_DEVICE;
    do
        kind = (enum memory)random_below(random, MEMORY_KINDS);
    while (!(kinds >> kind & 1) || (kind == MEMORY_MANAGED && bytes > MIB));
    struct buffer buffer =
        buffer_create(rank, kind, bytes, random_one_in(random, 4) ? random_below(random, 16) : 0);
    buffer_clear(&buffer);
    return buffer;
}

static void one_round(struct rank *rank, const struct setting *setting, uint64_t random)
{
    static const size_t sizes[] = {1, 2, 3, 4, 8, 8, 16, 24};
    int64_t shape[3];
    ferry_box from[FERRY_MAX_RANKS], to[FERRY_MAX_RANKS];
    random_shape(&random, shape);
    for (int axis = 0; axis < 3; axis++)
        shape[axis] *= axis == 2 ? setting->scale * setting->scale : setting->scale;
    if (setting->has_long_rows)
        memcpy(shape, (int64_t[]){9, 14, 2100}, sizeof shape);
    random_boxes(&random, shape, rank->size, from);
    random_boxes(&random, shape, rank->size, to);
    size_t size = sizes[random_below(&random, LENGTH(sizes))];
    const ferry_box *own_from = &from[rank->index];
    const ferry_box *own_to = &to[rank->index];
    ferry_reshape *plan = NULL;
    CHECK_OK(ferry_reshape_create(rank->comm, size, own_from, own_to, &plan));

    uint64_t own = random_derive(random, (uint64_t)rank->index);
    struct buffer input =
        random_buffer(rank, &own, setting->kinds, ferry_box_span(own_from) * size);
    struct buffer output = random_buffer(rank, &own, setting->kinds, ferry_box_span(own_to) * size);
    buffer_upload(&output);
    cu_graph_exec graph = NULL;
    if (setting->captures) {
        graph_begin(rank->stream, true);
        CHECK_OK(ferry_reshape_run(plan, input.data, output.data, rank->stream));
        graph = graph_instantiate(graph_end_capture(rank->stream));
    }
    for (uint64_t turn = 0; turn < 2; turn++) {
        fill(&input, own_from, shape, size, random + turn);
        buffer_upload(&input);
        if (graph)
            CHECK_CUDA(cu_user.graph_launch(graph, rank->stream));
        else
            CHECK_OK(ferry_reshape_run(plan, input.data, output.data, rank->stream));
        CHECK_OK(rank_settle(rank, rank->comm, FERRY_OK));
        fill(&output, own_to, shape, size, random + turn);
        buffer_verify(&output, "the output");
        buffer_verify(&input, "the input");
    }
    if (graph)
        CHECK_CUDA(cu_user.graph_exec_destroy(graph));
    ferry_reshape_destroy(plan);
    job_barrier(rank);
    buffer_free(&input);
    buffer_free(&output);
}

static void random_rounds(struct rank *rank)
{
    const struct setting *setting = rank->job->argument;
    for (int round = 0; round < setting->rounds; round++) {
        check_describe("round %d", round);
        one_round(rank, setting, random_derive(suite.seed, (uint64_t)round));
    }
}

static ferry_box rows(int64_t lower, int64_t upper)
{
    return (ferry_box){.lower = {0, lower, 0}, .upper = {1, upper, 5}};
}

static ferry_status create(const struct rank *rank, size_t size, ferry_box on_0, ferry_box on_1)
{
    ferry_reshape *plan = NULL;
    ferry_box to = rank->index ? rows(0, 1) : rows(1, 4);
    ferry_status status =
        ferry_reshape_create(rank->comm, size, rank->index ? &on_1 : &on_0, &to, &plan);
    CHECK((plan != NULL) == (status == FERRY_OK));
    ferry_reshape_destroy(plan);
    return status;
}

static void refusals(struct rank *rank)
{
    ferry_box top = rows(0, 2);
    ferry_box bottom = rows(2, 4);
    CHECK_ERROR(create(rank, 4, rows(0, 3), bottom), FERRY_ERR_ARGUMENT,
                "input boxes of ranks 0 and 1 overlap", "(0, 2, 0) up to (1, 3, 5)");
    CHECK_ERROR(create(rank, 4, top, rows(3, 4)), FERRY_ERR_ARGUMENT, "input boxes leave a gap",
                "element (0, 2, 0)", "rank 1: (0, 3, 0) up to (1, 4, 5)");
    CHECK_ERROR(create(rank, 4, top, rows(2, 5)), FERRY_ERR_ARGUMENT, "output boxes leave a gap",
                "element (0, 4, 0)");
    CHECK_ERROR(create(rank, 4, top, rows(4, 2)), FERRY_ERR_ARGUMENT, "rank 1", "lower <= upper");
    CHECK_ERROR(create(rank, 4, rows(INT64_MIN, INT64_MAX), bottom), FERRY_ERR_ARGUMENT, "rank 0");
    CHECK_ERROR(create(rank, 4 + 4 * (size_t)rank->index, top, bottom), FERRY_ERR_MISMATCH,
                "rank 0: a reshape of elements of 4 bytes", "rank 1: a reshape of elements of 8");
    CHECK_ERROR(create(rank, 0, top, bottom), FERRY_ERR_ARGUMENT, "size of an element");
    CHECK_ERROR(create(rank, SIZE_MAX, top, bottom), FERRY_ERR_ARGUMENT, "2^56");
    static const struct {
        int64_t strides[3];
        const char *complaint;
    } layouts[] = {{{10, 4, 1}, "run into each other"},
                   {{10, 1, 1}, "run into each other"},
                   {{10, -5, 1}, "positive"},
                   {{10, 5, 0}, "positive"},
                   {{1, INT64_MAX, 1}, "2^56"}};
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        ferry_box strided = bottom;
        memcpy(strided.strides, layouts[i].strides, sizeof strided.strides);
        CHECK_ERROR(create(rank, 4, top, strided), FERRY_ERR_ARGUMENT, "rank 1",
                    layouts[i].complaint);
    }

    ferry_reshape *plan = NULL;
    const ferry_box *own = rank->index ? &bottom : &top;
    CHECK_ERROR(ferry_reshape_create(rank->comm, 4, rank->index ? NULL : own, own, &plan),
                FERRY_ERR_ARGUMENT, "rank 1", "NULL");
    CHECK_OK(ferry_reshape_create(rank->comm, 4, own, own, &plan));
    float values[20] = {0};
    CHECK_ERROR(ferry_reshape_run(plan, values, values + 9, NULL), FERRY_ERR_ARGUMENT, "in place");
    CHECK_ERROR(ferry_reshape_run(plan, values, NULL, NULL), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_ERROR(ferry_reshape_run(NULL, values, values, NULL), FERRY_ERR_ARGUMENT, "NULL");
    CHECK_OK(ferry_group_start());
    CHECK_ERROR(ferry_reshape_run(plan, values, values + 10, NULL), FERRY_ERR_ARGUMENT, "group");
    CHECK_STATUS(ferry_group_end(), FERRY_ERR_ARGUMENT);
    CHECK_OK(ferry_reshape_run(plan, values, values + 10, NULL));
    ferry_reshape_destroy(plan);
}

static void different_plans(struct rank *rank)
{
    ferry_box own = rows(rank->index, rank->index + 1);
    ferry_box other = rows(1 - rank->index, 2 - rank->index);
    ferry_reshape *plans[2];
    for (int i = 0; i < 2; i++)
        CHECK_OK(ferry_reshape_create(rank->comm, sizeof(float), &own, &other, &plans[i]));
    struct buffer input = floats_create(rank, MEMORY_DEVICE, 5, 1);
    struct buffer output = floats_create(rank, MEMORY_DEVICE, 5, 2);
    ferry_status status =
        ferry_reshape_run(plans[rank->index], input.data, output.data, rank->stream);
    CHECK_ERROR(rank_settle(rank, rank->comm, status), FERRY_ERR_MISMATCH,
                "rank 0: reshape, plan 1", "rank 1: reshape, plan 2",
                "reshapes.c:", "run the same plan");
    floats_verify(&output, 2);
    ferry_reshape_destroy(plans[0]);
    ferry_reshape_destroy(plans[1]);
    rank_destroy(rank);
    buffer_free(&input);
    buffer_free(&output);
}

void suite_cases(void)
{
    static const struct setting small = {20, 1, KINDS_ALL, .captures = false};
    static const struct setting large = {6, 3, KINDS_DEVICE, .captures = false};
    static const struct setting long_rows = {10, 1, KINDS_DEVICE, .has_long_rows = true};
    static const struct setting captured = {6, 2, KINDS_DEVICE, .captures = true};
    static const struct setting mixed = {8, 2, KINDS_COMMON, .captures = false};
    for (int ranks = 1; ranks <= 7; ranks++)
        job_case(
            fact("ranks-%d", ranks), ranks % 3 ? ON_HOST : ON_CPUS,
            (struct job){random_rounds, &small, ranks, .environment = "FERRY_MAILBOX_SIZE=64K"});
    path_cases("mixed", (struct path_choice){true, PATHS_ALL, PATH_DEFAULT}, job_run_case,
               (struct job){random_rounds, &mixed, 3, .environment = "FERRY_MAILBOX_SIZE=64K"});
    path_cases("large", (struct path_choice){true, PATHS_MAIN, PATH_DEFAULT | PATH_DEVICE_MAILBOX},
               job_run_case, (struct job){random_rounds, &large, 2, .environment = "SIM_JITTER=3"});
    path_cases("graphs", (struct path_choice){false, PATHS_MAIN, PATH_DEFAULT}, job_run_case,
               (struct job){random_rounds, &captured, .ranks = 3});
    path_cases("long-rows", (struct path_choice){false, PATH_HOST_MAILBOX, PATH_HOST_MAILBOX},
               job_run_case, (struct job){random_rounds, &long_rows, .ranks = 2});
    job_case("threads", ON_ALL, (struct job){random_rounds, &large, 7, .per_process = 7});
    job_case("refusals", ON_HOST, (struct job){refusals, .ranks = 2});
    job_case("different-plans", ON_CPUS, (struct job){different_plans, .ranks = 2});
}
