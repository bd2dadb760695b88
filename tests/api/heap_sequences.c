/* Random calls on the symmetric heap, against a plain reference. Every rank draws the same numbers
 * and keeps a model of all copies. One rank at a time makes the calls. */
#include <stdlib.h>

#include "api/heaps.h"
#include "support/random.h"

enum {
    STEPS = 4000,
    SLOTS = 12, /* more than a thread remembers */
    MOST_RANKS = 3,
    MOST_WORDS = 9,
    MOST_MOVED = 8192
};

struct slot {
    char *memory;
    size_t bytes;
    char *models[MOST_RANKS];
};

struct run {
    const struct rank *rank;
    ferry_heap *heap;
    uint64_t random;
    struct slot slots[SLOTS];
    /* Of the current step. */
    struct slot *slot;
    int target;
    char *model;
    bool acts;
};

static size_t below(struct run *run, size_t bound)
{
    return random_below(&run->random, bound);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* From 1 to `most`, with small ones as likely as large ones. */
static size_t draw_size(struct run *run, size_t most)
{
    return 1 + below(run, least(most, (size_t)1 << below(run, 20)));
}

/* Often at either end. */
static size_t draw_offset(struct run *run, size_t bytes, size_t unit)
{
    size_t last = (run->slot->bytes - bytes) / unit;
    size_t choices[] = {0, last, below(run, last + 1)};
    return choices[below(run, LENGTH(choices))] * unit;
}

static uint64_t draw_word(struct run *run, size_t size)
{
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    uint64_t choices[] = {0, 1, UINT64_MAX, sign, sign - 1, random_next(&run->random)};
    return choices[below(run, LENGTH(choices))];
}

static void draw_bytes(struct run *run, char *to, size_t bytes)
{
    uint64_t state = random_next(&run->random);
    for (size_t i = 0; i < bytes; i++, state = state * 6364136223846793005U + 1)
        to[i] = (char)(state >> 56);
}

static void empty(struct run *run, struct slot *slot)
{
    meet(run->rank);
    CHECK(!slot->memory || memcmp(slot->memory, slot->models[run->rank->index], slot->bytes) == 0);
    CHECK_OK(ferry_heap_free(run->heap, slot->memory));
    for (int i = 0; i < run->rank->size; i++)
        free(slot->models[i]);
    *slot = (struct slot){0};
}

static void refill(struct run *run, struct slot *slot, size_t bytes)
{
    size_t alignment = below(run, 2) ? 0 : (size_t)1 << below(run, 24);
    void *memory = NULL;
    empty(run, slot);
    CHECK_OK(ferry_heap_allocate(run->heap, bytes, alignment, &memory));
    CHECK((uintptr_t)memory % (alignment > 16 ? alignment : 16) == 0);
    CHECK_OK(ferry_heap_size(run->heap, memory, &slot->bytes));
    CHECK(slot->bytes == bytes);
    slot->memory = memory;
    for (int i = 0; i < run->rank->size; i++)
        slot->models[i] = memset(allocate(bytes), (int)below(run, 256), bytes);
    memcpy(memory, slot->models[run->rank->index], bytes);
    meet(run->rank);
}

static void put(struct run *run)
{
    size_t bytes = draw_size(run, least(run->slot->bytes, MOST_MOVED));
    size_t at = draw_offset(run, bytes, 1);
    draw_bytes(run, run->model + at, bytes);
    if (run->acts)
        CHECK_OK(ferry_put(run->heap, run->slot->memory + at, run->model + at, bytes, run->target));
}

static void get(struct run *run)
{
    size_t bytes = draw_size(run, run->slot->bytes);
    size_t at = draw_offset(run, bytes, 1);
    if (!run->acts)
        return;
    char *got = allocate(bytes + 1);
    void *address = NULL;
    CHECK_OK(ferry_get(run->heap, got, run->slot->memory + at, bytes, run->target));
    CHECK(memcmp(got, run->model + at, bytes) == 0 && !got[bytes]);
    const ferry_comm *comm = run->rank->comm;
    bool is_here =
        ferry_comm_machine(comm, run->target) == ferry_comm_machine(comm, run->rank->index);
    CHECK_STATUS(ferry_heap_reach(run->heap, run->slot->memory + at, bytes, run->target, &address),
                 is_here ? FERRY_OK : FERRY_ERR_UNSUPPORTED);
    CHECK(!is_here || memcmp(address, got, bytes) == 0);
    free(got);
}

static void move_strided(struct run *run)
{
    bool puts = below(run, 2);
    ptrdiff_t size = (ptrdiff_t)draw_size(run, least(run->slot->bytes, 24));
    ptrdiff_t far = (ptrdiff_t)below(run, 11) - 5;
    ptrdiff_t near = (ptrdiff_t)below(run, 11) - 5;
    size_t fitting = far ? 1 + (run->slot->bytes / size - 1) / labs(far) : SIZE_MAX;
    ptrdiff_t last = (ptrdiff_t)below(run, least(fitting, 16));
    size_t span = last * labs(far) * size;
    size_t at = draw_offset(run, span + size, 1) + (far < 0 ? span : 0);
    char local[4096];
    char expected[sizeof local];
    ptrdiff_t middle = sizeof local / 2;
    draw_bytes(run, local, sizeof local);
    memcpy(expected, local, sizeof local);
    for (ptrdiff_t i = 0; i <= last; i++) {
        char *theirs = run->model + at + i * far * size;
        char *ours = expected + middle + i * near * size;
        memcpy(puts ? theirs : ours, puts ? ours : theirs, size);
    }
    if (!run->acts)
        return;
    ferry_strides strides = {last + 1, size, puts ? far : near, puts ? near : far};
    char *symmetric = run->slot->memory + at;
    CHECK_OK(puts ? ferry_put_strided(run->heap, symmetric, local + middle, &strides, run->target)
                  : ferry_get_strided(run->heap, local + middle, symmetric, &strides, run->target));
    CHECK(memcmp(local, expected, sizeof local) == 0);
}

static uint64_t read_word(const void *at, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

static void update_word(struct run *run)
{
    static const ferry_type types[] = {FERRY_INT32,  FERRY_UINT32,  FERRY_INT64,
                                       FERRY_UINT64, FERRY_FLOAT32, FERRY_FLOAT64};
    ferry_type type = types[below(run, LENGTH(types))];
    ferry_atomic_op op = below(run, type > FERRY_UINT64 ? FERRY_ATOMIC_ADD : FERRY_ATOMIC_XOR + 1);
    size_t size = ferry_type_size(type);
    if (size > run->slot->bytes)
        return;
    /* The put may cover the signal, which shows their order. */
    bool signals = below(run, 2);
    char data[64];
    size_t bytes = signals ? below(run, least(run->slot->bytes, sizeof data) + 1) : 0;
    size_t data_at = draw_offset(run, bytes, 1);
    draw_bytes(run, data, bytes);
    memcpy(run->model + data_at, data, bytes);

    size_t at = draw_offset(run, size, size);
    uint64_t before = read_word(run->model + at, size);
    uint64_t value = draw_word(run, size);
    uint64_t expected = below(run, 2) ? before : before ^ ((uint64_t)1 << below(run, 8 * size));
    uint64_t swapped = expected == before ? value : before;
    uint64_t after[] = {before,         value,          swapped,       before + value,
                        before & value, before | value, before ^ value};
    memcpy(run->model + at, &after[op], size);
    uint64_t old = 0;
    ferry_update update = {op, type, op == FERRY_ATOMIC_FETCH ? NULL : &value,
                           op == FERRY_ATOMIC_COMPARE_SWAP ? &expected : NULL,
                           below(run, 4) ? &old : NULL};
    if (!run->acts)
        return;
    char *memory = run->slot->memory;
    CHECK_OK(signals ? ferry_put_signal(run->heap, memory + data_at, data, bytes, memory + at,
                                        &update, run->target)
                     : ferry_atomic(run->heap, memory + at, &update, run->target));
    CHECK(!update.old || old == before);
}

#define ORDER(type) (((type)word > (type)value) - ((type)word < (type)value))

static bool holds(ferry_type type, uint64_t word, ferry_comparison comparison, uint64_t value)
{
    int orders[] = {ORDER(int8_t),  ORDER(uint8_t),  ORDER(int16_t), ORDER(uint16_t),
                    ORDER(int32_t), ORDER(uint32_t), ORDER(int64_t), ORDER(uint64_t)};
    int order = orders[type];
    bool answers[] = {(order == 0), (order != 0), (order > 0),
                      (order >= 0), (order < 0),  (order <= 0)};
    return answers[comparison];
}

static void check_search(struct run *run, const ferry_condition *condition, const char *model)
{
    size_t size = ferry_type_size(condition->type);
    size_t matches[MOST_WORDS];
    size_t count = 0;
    size_t candidates = 0;
    for (size_t i = 0; i < condition->count; i++) {
        if (condition->skipped && condition->skipped[i])
            continue;
        const char *value = (const char *)condition->values + condition->has_value_each * i * size;
        candidates++;
        if (holds(condition->type, read_word(model + i * size, size), condition->comparison,
                  read_word(value, size)))
            matches[count++] = i;
    }
    size_t expected = ((size_t[]){count == candidates, count > 0, count})[condition->quorum];
    for (int waits = 0; waits <= (expected || !candidates); waits++) {
        size_t found = SIZE_MAX;
        CHECK_OK((waits ? ferry_wait : ferry_test)(run->heap, condition, &found));
        CHECK_THAT(found == expected, "found %zu, not %zu", found, expected);
        if (!found || !count)
            continue;
        size_t last = count - 1;
        if (condition->quorum == FERRY_SOME)
            CHECK(memcmp(condition->indices, matches, count * sizeof *matches) == 0);
        while (condition->quorum == FERRY_ANY && matches[last] != condition->indices[0])
            CHECK(last-- > 0);
        CHECK(memcmp(condition->seen, model + matches[last] * size, size) == 0);
    }
}

static void search(struct run *run)
{
    size_t indices[MOST_WORDS] = {0};
    int skipped[MOST_WORDS];
    char values[MOST_WORDS * sizeof(uint64_t)];
    uint64_t seen = 0;
    ferry_condition condition = {
        .rank = run->target, .values = values, .indices = indices, .seen = &seen};
    condition.type = below(run, FERRY_UINT64 + 1);
    condition.comparison = below(run, FERRY_AT_MOST + 1);
    condition.quorum = below(run, FERRY_SOME + 1);
    condition.has_value_each = (int)below(run, 2);
    condition.skipped = below(run, 2) ? skipped : NULL;
    size_t size = ferry_type_size(condition.type);
    condition.count = below(run, least(run->slot->bytes / size, MOST_WORDS) + 1);
    size_t bytes = condition.count * size;
    size_t at = draw_offset(run, bytes, size);
    char *model = run->model + at;
    condition.words = run->slot->memory + at;
    for (size_t i = 0; i < condition.count; i++) {
        uint64_t word = draw_word(run, size);
        uint64_t value = below(run, 2) ? draw_word(run, size) : word + below(run, 3) - 1;
        memcpy(model + i * size, &word, size);
        memcpy(values + i * size, &value, size);
        skipped[i] = below(run, 3) ? 0 : -2;
    }
    if (!run->acts)
        return;
    CHECK_OK(ferry_put(run->heap, run->slot->memory + at, model, bytes, run->target));
    check_search(run, &condition, model);
}

static void run_sequence(struct rank *rank)
{
    static void (*const calls[])(struct run *) = {put, get, move_strided, update_word, search};
    struct run run = {.rank = rank, .heap = heap_of(rank), .random = suite.seed};
    for (int step = 0; step < STEPS; step++) {
        check_describe("step %d", step);
        run.slot = &run.slots[below(&run, SLOTS)];
        /* One has a segment to itself, and the other gives its pages back when freed. */
        if (step == STEPS / 2)
            refill(&run, run.slot, 16 * MIB + draw_size(&run, MIB));
        else if (step == STEPS / 4)
            refill(&run, run.slot, MIB + draw_size(&run, MIB));
        else if (!run.slot->memory || !below(&run, 60))
            refill(&run, run.slot, draw_size(&run, MIB));
        if (step % 25 == 0) {
            meet(rank);
            run.acts = below(&run, rank->size) == (size_t)rank->index;
        }
        run.target = (int)below(&run, rank->size);
        run.model = run.slot->models[run.target];
        calls[below(&run, LENGTH(calls))](&run);
    }
    for (int i = 0; i < SLOTS; i++)
        empty(&run, &run.slots[i]);
    ferry_heap_destroy(run.heap);
}

/* Blocks on both sides of the largest that is cut from a chunk, and enough for a second chunk. */
static void fill_chunks(struct rank *rank)
{
    static const size_t sizes[] = {1,        16 * MIB, 16 * MIB - 1, 8 * MIB + 1, 16 * MIB + 1,
                                   16 * MIB, 17,       4 * KIB};
    ferry_heap *heap = heap_of(rank);
    char *blocks[LENGTH(sizes)];
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        char mark = (char)(1 + i + 16 * next_rank(rank));
        CHECK_OK(ferry_heap_allocate(heap, sizes[i], 0, (void **)&blocks[i]));
        CHECK_OK(ferry_put(heap, blocks[i], &mark, 1, next_rank(rank)));
        CHECK_OK(ferry_put(heap, blocks[i] + sizes[i] - 1, &mark, 1, next_rank(rank)));
    }
    meet(rank);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        char mark = (char)(1 + i + 16 * rank->index);
        CHECK(blocks[i][0] == mark && blocks[i][sizes[i] - 1] == mark);
        CHECK_OK(ferry_heap_free(heap, blocks[i]));
    }
    ferry_heap_destroy(heap);
}

static void find_each_word(struct rank *rank)
{
    ferry_heap *heap = heap_of(rank);
    size_t index = 0;
    ferry_condition condition = {.words = heap_zeroed(rank, heap, 8),
                                 .count = 8,
                                 .values = "",
                                 .quorum = FERRY_ANY,
                                 .indices = &index};
    unsigned seen = 0;
    for (int i = 0; i < 1000; i++) {
        CHECK_OK(ferry_test(heap, &condition, &(size_t){0}));
        seen |= 1U << index;
    }
    CHECK(seen == 0xff);
    ferry_heap_destroy(heap);
}

void suite_cases(void)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) {
        struct job job = {.body = run_sequence, .ranks = ranks};
        job_case(fact("processes-%d", ranks), ON_HOST, job);
        job.per_process = ranks;
        if (ranks > 1)
            job_case(fact("threads-%d", ranks), ON_HOST, job);
    }
    job_case("chunks", ON_HOST, (struct job){.body = fill_chunks, .ranks = 3});
    job_case("any-is-fair", ON_HOST, (struct job){.body = find_each_word, .ranks = 1});
}
