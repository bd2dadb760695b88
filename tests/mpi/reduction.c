/* Reductions, on values whose results are exact in any order. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/collective.h"

enum {
    ARITHMETIC = 1,
    ORDER = 2,
    LOGIC = 4,
    BITS = 8,
    LOCATION = 16,
    INTEGER = ARITHMETIC | ORDER | LOGIC | BITS,
    REAL = ARITHMETIC | ORDER
};

/* X(MPI's type, C's, its operators, its value for a number n from -2 to 2). Complex values have no
 * part that is zero, nor do their products, whose sign of zero would depend on the order. */
#define NUMBERS(X)                                                                                 \
    X(INT8_T, int8_t, INTEGER, n)                                                                  \
    X(UNSIGNED_CHAR, unsigned char, INTEGER, n & 3)                                                \
    X(SHORT, short, INTEGER, n)                                                                    \
    X(INT, int, INTEGER, n * 5)                                                                    \
    X(UNSIGNED, unsigned, INTEGER, n & 7)                                                          \
    X(LONG, long, INTEGER, n * 77)                                                                 \
    X(UINT64_T, uint64_t, INTEGER, n & 31)                                                         \
    X(FLOAT, float, REAL, n + 0.5F)                                                                \
    X(DOUBLE, double, REAL, n + 0.25)                                                              \
    X(C_FLOAT_COMPLEX, float complex, ARITHMETIC, (n + 0.5F) * (2 + I))                            \
    X(C_DOUBLE_COMPLEX, double complex, ARITHMETIC, (n + 0.5) * (2 + I))                           \
    X(C_BOOL, bool, LOGIC, n > 0)                                                                  \
    X(BYTE, unsigned char, BITS, n * 37)
#define PAIRS(X) X(2INT, int) X(FLOAT_INT, float) X(DOUBLE_INT, double) X(SHORT_INT, short)

#define NUMBER_SETTER(name, type, operators, value)                                                \
    static void set_##name(char *at, int n)                                                        \
    {                                                                                              \
        type number = (type)(value);                                                               \
        memcpy(at, &number, sizeof number);                                                        \
    }
#define PAIR_SETTER(name, type)                                                                    \
    static void set_##name(char *at, int n)                                                        \
    {                                                                                              \
        type number = (type)n;                                                                     \
        memcpy(at, &number, sizeof number);                                                        \
        memcpy(at + (sizeof number + 3) / 4 * 4, &self.index, sizeof(int));                        \
    }
NUMBERS(NUMBER_SETTER)
PAIRS(PAIR_SETTER)

static struct {
    MPI_Op op;
    MPI_Datatype type;
    void (*set)(char *, int); /* NULL for the user's operator, to which any bits will do */
    int stride;               /* of that operator's two words */
} reduction;

/* Composes maps x -> a x + b, which does not commute. On device memory it would fault. */
/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void compose(void *first, void *second, int *count, MPI_Datatype *type)
{
    CHECK(type_size(*type) == 2 * sizeof(uint32_t));
    const uint32_t *left = first;
    uint32_t *right = second;
    for (int i = 0, b = reduction.stride; i < *count; i++, left += b + 1, right += b + 1) {
        right[b] += right[0] * left[b];
        right[0] *= left[0];
    }
}

static void reduction_plan(void)
{
#define NUMBER_ENTRY(name, type, operators, value) {#name, MPI_##name, operators, set_##name},
#define PAIR_ENTRY(name, type) {#name, MPI_##name, LOCATION, set_##name},
    const struct {
        const char *name;
        MPI_Datatype type;
        int operators;
        void (*set)(char *, int);
    } types[] = {NUMBERS(NUMBER_ENTRY) PAIRS(PAIR_ENTRY)};
    const struct {
        MPI_Op op;
        int kind;
    } ops[] = {{MPI_SUM, ARITHMETIC}, {MPI_SUM, ARITHMETIC}, {MPI_PROD, ARITHMETIC},
               {MPI_MIN, ORDER},      {MPI_MAX, ORDER},      {MPI_LAND, LOGIC},
               {MPI_LOR, LOGIC},      {MPI_LXOR, LOGIC},     {MPI_BAND, BITS},
               {MPI_BOR, BITS},       {MPI_BXOR, BITS},      {MPI_MINLOC, LOCATION},
               {MPI_MAXLOC, LOCATION}};
    if (random_one_in(&plan, 5)) {
        reduction.set = NULL;
        reduction.stride = 1 + pick(&plan, 2);
        MPI_Op_create(compose, 0, &reduction.op);
        MPI_Type_vector(2, 1, reduction.stride, MPI_UINT32_T, &reduction.type);
        MPI_Type_commit(&reduction.type);
        record("  the user's operator, stride %d", reduction.stride);
        return;
    }
    int op = pick(&plan, LENGTH(ops));
    int type = 0;
    do
        type = pick(&plan, LENGTH(types));
    while (!(types[type].operators & ops[op].kind));
    reduction.op = ops[op].op;
    reduction.type = types[type].type;
    reduction.set = types[type].set;
    record("  operator %d on %s", op, types[type].name);
}

static void reduction_free(void)
{
    if (!reduction.set)
        MPI_Op_free(&reduction.op);
    shape_free(&reduction.type);
}

static void fill_values(struct region *region)
{
    enum {
        PERIOD = 1009
    };
    if (!region->memory.owner)
        return;
    if (!reduction.set) {
        region_refill(region);
        return;
    }
    char *image = region->memory.image;
    size_t extent = type_extent(reduction.type);
    memset(image, 0, region->memory.bytes);
    for (int i = 0; i < region->count && i < PERIOD; i++)
        reduction.set(image + i * extent, pick(&local, 5) - 2);
    for (size_t at = PERIOD * extent; at < region->memory.bytes; at += PERIOD * extent) {
        size_t left = region->memory.bytes - at;
        memcpy(image + at, image, left < PERIOD * extent ? left : PERIOD * extent);
    }
    buffer_upload(&region->memory);
    rank_enter(&self);
}

static void values_create(struct side *side, int count)
{
    side->region = region_create(reduction.type, count);
    side->region.type = MPI_DATATYPE_NULL; /* the two sides share it */
    side->base = side->region.base;
    fill_values(&side->region);
}

static void refill(struct collective *call)
{
    fill_values(&call->in.region);
    fill_values(&call->out.region);
}

static void create_both(struct collective *call, int inputs, int outputs)
{
    if (call->is_in_place)
        side_ignore(&call->in, MPI_IN_PLACE);
    else
        values_create(&call->in, inputs);
    values_create(&call->out, call->is_in_place ? inputs : outputs);
}

#define ALL(counts, places) call->in.base, call->out.base, count, reduction.type, reduction.op
#define ROOTED(counts, places) ALL(counts, places), call->root
#define SCATTERED(counts, places)                                                                  \
    call->in.base, call->out.base, call->out.counts, reduction.type, reduction.op

/* MPICH 4.0 itself crashes on host memory in place at a root other than 0. Gives a copy to free. */
static char *avoid_crash_in_place(struct collective *call)
{
#ifndef OPEN_MPI
    const struct buffer *memory = &call->out.region.memory;
    if (call->in.base == MPI_IN_PLACE && call->form == FORM_BLOCKING && call->root != 0 &&
        (memory->kind == MEMORY_PAGEABLE || memory->kind == MEMORY_PINNED)) {
        char *copy = memcpy(allocate(memory->bytes + 1), memory->image, memory->bytes);
        call->in.base = copy + ((char *)call->out.base - memory->data);
        return copy;
    }
#endif
    (void)call;
    return NULL;
}

/* Each of these gives the number of items of the output that MPI defines. */
static int reduce(struct collective *call, int count)
{
    /* An MPI may check that the two differ. */
    side_ignore(&call->in, (char *)GARBAGE + 8);
    side_ignore(&call->out, GARBAGE);
    if (call->is_root && call->is_leaf)
        create_both(call, count, count);
    else if (call->is_root || call->is_leaf)
        values_create(call->is_root ? &call->out : &call->in, count);
    char *copy = avoid_crash_in_place(call);
    COLLECTIVE(call, Reduce, Ireduce, ROOTED);
    free(copy);
    return count;
}

static int allreduce(struct collective *call, int count)
{
    create_both(call, count, count);
    COLLECTIVE(call, Allreduce, Iallreduce, ALL);
    return count;
}

static int reduce_scatter_block(struct collective *call, int total)
{
    /* Both groups of an inter-communicator must bring the same total. */
    int sizes = call->team.size * call->team.source_count;
    total = total / sizes * sizes;
    int count = total / call->team.size;
    create_both(call, total, count);
    COLLECTIVE(call, Reduce_scatter_block, Ireduce_scatter_block, ALL);
    return count;
}

static int reduce_scatter(struct collective *call, int total)
{
    uint64_t state = random_next(&plan);
    int left = total;
    for (int i = 0; i < call->team.size; i++) {
        int count = i == call->team.size - 1 ? left : left / 4 * pick(&state, 4);
        call->out.large_counts[i] = call->out.counts[i] = count;
        left -= count;
    }
    create_both(call, total, call->out.counts[call->team.rank]);
    COLLECTIVE(call, Reduce_scatter, Ireduce_scatter, SCATTERED);
    return call->out.counts[call->team.rank];
}

static int scan(struct collective *call, int count)
{
    create_both(call, count, count);
    COLLECTIVE(call, Scan, Iscan, ALL);
    return count;
}

static int exscan(struct collective *call, int count)
{
    create_both(call, count, count);
    COLLECTIVE(call, Exscan, Iexscan, ALL);
    return call->team.rank == 0 ? 0 : count;
}

void step_reduction(void)
{
    static int (*const kinds[])(struct collective *, int) = {
        scan, exscan, reduce, reduce, allreduce, allreduce, reduce_scatter, reduce_scatter_block};
    int kind = pick(&plan, LENGTH(kinds));
    struct collective call = collective_plan(kind < 2 ? 0 : TEAM_INTER);
    reduction_plan();
    int least = call.form == FORM_PERSISTENT ? world_size * world_size : 0;
    int defined = kinds[kind](&call, least + size_random(&plan) / type_size(reduction.type));
    collective_complete(&call, refill);
    MPI_Aint first = 0;
    if (call.out.region.memory.owner)
        region_record_start("output", &call.out.region, type_span(reduction.type, defined, &first));
    region_free(&call.out.region);
    collective_finish(&call);
    reduction_free();
}

void step_reduce_local(void)
{
    struct side in;
    struct side out;
    reduction_plan();
    int count = size_random(&plan) / type_size(reduction.type);
    values_create(&in, count);
    values_create(&out, count);
    CALL(Reduce_local, in.base, out.base, count, reduction.type, reduction.op);
    region_finish("input", &in.region);
    region_finish("output", &out.region);
    reduction_free();
}
