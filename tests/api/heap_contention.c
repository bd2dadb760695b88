/* Several threads of each rank on the same symmetric words. */
#include <pthread.h>

#include "api/heaps.h"

enum {
    THREADS = 3,
    MESSAGES = 100,
    MESSAGE_WORDS = 2000
};

/* Across machines each is a round trip. */
#define UPDATES (suite.machines ? 200 : 20000)

struct worker {
    const struct rank *rank;
    ferry_heap *heap;
    void *memory;
    int index;
    struct activity activity;
    void (*body)(struct worker *);
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    check_record_in(&worker->activity);
    worker->body(worker);
    return NULL;
}

/* Meanwhile blocks come and go, which makes the workers look theirs up again. */
static void *run_workers(struct rank *rank, ferry_heap *heap, size_t bytes,
                         void (*body)(struct worker *))
{
    void *memory = heap_zeroed(rank, heap, bytes);
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){rank, heap, memory, i, {.rank = rank->index}, body};
        CHECK(pthread_create(&threads[i], NULL, run_worker, &workers[i]) == 0);
    }
    for (int i = 0; i < 10; i++)
        check_heap_works(rank, heap);
    for (int i = 0; i < THREADS; i++)
        WATCH(pthread_join(threads[i], NULL));
    meet(rank);
    return memory;
}

struct counters {
    uint64_t tickets, ticket_sum, compared, swapped, swapped_sum, bits;
    uint32_t narrow, beside;
};

static uint64_t update(const struct worker *worker, uint64_t *word, ferry_atomic_op op,
                       uint64_t value, uint64_t expected)
{
    uint64_t old = 0;
    CHECK_OK(ferry_atomic(worker->heap, word,
                          &(ferry_update){op, FERRY_UINT64, &value, &expected, &old}, 0));
    return old;
}

static void count(struct worker *worker)
{
    struct counters *counters = worker->memory;
    uint64_t bit = (uint64_t)1 << (worker->rank->index * THREADS + worker->index);
    uint64_t ticket_sum = 0;
    uint64_t swapped_sum = 0;
    ferry_update decrement = {FERRY_ATOMIC_ADD, FERRY_INT32, &(int32_t){-1}, NULL, NULL};
    for (int i = 0; i < UPDATES; i++) {
        uint64_t ticket = update(worker, &counters->tickets, FERRY_ATOMIC_ADD, 1, 0);
        ticket_sum += ticket;
        swapped_sum += update(worker, &counters->swapped, FERRY_ATOMIC_SWAP, ticket, 0);
        uint64_t guess = 0;
        do
            guess = update(worker, &counters->compared, FERRY_ATOMIC_FETCH, 0, 0);
        while (update(worker, &counters->compared, FERRY_ATOMIC_COMPARE_SWAP, guess + 1, guess) !=
               guess);
        CHECK(!(update(worker, &counters->bits, FERRY_ATOMIC_OR, bit, 0) & bit));
        CHECK(update(worker, &counters->bits, i % 2 ? FERRY_ATOMIC_AND : FERRY_ATOMIC_XOR,
                     i % 2 ? ~bit : bit, 0) &
              bit);
        CHECK_OK(ferry_atomic(worker->heap, &counters->narrow, &decrement, 0));
    }
    update(worker, &counters->ticket_sum, FERRY_ATOMIC_ADD, ticket_sum, 0);
    update(worker, &counters->swapped_sum, FERRY_ATOMIC_ADD, swapped_sum, 0);
}

static void contend(struct rank *rank)
{
    ferry_heap *heap = heap_of(rank);
    const struct counters *counters = run_workers(rank, heap, sizeof *counters, count);
    uint64_t total = rank->index ? 0 : (uint64_t)rank->size * THREADS * UPDATES;
    CHECK(counters->tickets == total && counters->compared == total && !counters->bits);
    CHECK(counters->ticket_sum == total * (total - 1) / 2);
    CHECK(counters->swapped_sum + counters->swapped == counters->ticket_sum);
    CHECK(counters->narrow == (uint32_t)-total && !counters->beside);
    ferry_heap_destroy(heap);
}

struct lane {
    uint64_t data[MESSAGE_WORDS], sent, read;
};

/* Each thread sends to its like on the next rank, by a signal or by a fence and a flag in turn. */
static void pass_messages(struct worker *worker)
{
    const struct rank *rank = worker->rank;
    ferry_heap *heap = worker->heap;
    struct lane *lane = (struct lane *)worker->memory + worker->index;
    int next = next_rank(rank);
    int previous = (rank->index + rank->size - 1) % rank->size;
    ferry_update increment = {FERRY_ATOMIC_ADD, FERRY_UINT64, &(uint64_t){1}, NULL, NULL};
    uint64_t data[MESSAGE_WORDS];
    for (uint64_t number = 1; number <= MESSAGES; number++) {
        for (int i = 0; i < MESSAGE_WORDS; i++)
            data[i] = number * (i + 1);
        if (number % 2) {
            CHECK_OK(
                ferry_put_signal(heap, lane, data, sizeof data, &lane->sent, &increment, next));
        } else {
            CHECK_OK(ferry_put(heap, lane, data, sizeof data, next));
            ferry_fence();
            CHECK_OK(ferry_put(heap, &lane->sent, &number, sizeof number, next));
        }
        CHECK_OK(await_word(rank, heap, &lane->sent, number));
        for (int i = MESSAGE_WORDS - 1; i >= 0; i--)
            CHECK(lane->data[i] == data[i]);
        CHECK_OK(ferry_atomic(heap, &lane->read, &increment, previous));
        CHECK_OK(await_word(rank, heap, &lane->read, number));
    }
}

static void signal_in_order(struct rank *rank)
{
    ferry_heap *heap = heap_of(rank);
    run_workers(rank, heap, THREADS * sizeof(struct lane), pass_messages);
    ferry_heap_destroy(heap);
}

/* Rank 1 takes the word as fast as it can. A put that stored twice would leave it a part. */
static void put_whole_words(struct rank *rank)
{
    ferry_heap *heap = heap_of(rank);
    for (size_t size = 2; size <= sizeof(uint64_t); size *= 2) {
        uint64_t *word = heap_zeroed(rank, heap, sizeof *word);
        uint64_t ones = UINT64_MAX >> (64 - 8 * size);
        for (double end = seconds_now() + 0.1; seconds_now() < end;) {
            uint64_t taken = 0;
            if (rank->index == 0)
                CHECK_OK(ferry_put(heap, word, &ones, size, 1));
            else
                taken = __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST);
            CHECK_THAT(!taken || taken == ones, "a put of %zu bytes came in parts", size);
        }
    }
    job_barrier(rank);
    ferry_heap_destroy(heap);
}

void suite_cases(void)
{
    job_case("whole-words", ON_HOST, (struct job){.body = put_whole_words, .ranks = 2});
    job_case("atomics", ON_HOST, (struct job){.body = contend, .ranks = 3, .per_process = 2});
    job_case("signals", ON_HOST, (struct job){.body = signal_in_order, .ranks = 2});
    job_case("signals-threads", ON_HOST,
             (struct job){.body = signal_in_order, .ranks = 3, .per_process = 2});
}
