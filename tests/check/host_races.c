/* OpenSHMEM programs for three PEs. */
#include <pthread.h>
#include <shmem.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cases.h"

static int pe, *data;
static int global;
static uint64_t flag;
static long lock;
static _Thread_local volatile int sink;

static void put(int to)
{
    shmem_int_p(data, 1, to); /* RACE */
}

static void load(void)
{
    sink = *data; /* RACE */
}

static void put_and_load(void)
{
    put((pe + 1) % 3);
    ORDER(shmem_barrier_all());
    load();
}

static void global_variable(void)
{
    global = pe; /* RACE */
    ORDER(shmem_sync_all());
    sink = shmem_int_g(&global, (pe + 1) % 3); /* RACE */
}

static void store_through_pointer(void)
{
    memset(shmem_ptr(data, (pe + 1) % 3), 0, 4 * (size_t)shmem_n_pes()); /* RACE */
    ORDER(shmem_sync_all());
    load();
}

static void sync_is_no_barrier(void)
{
    put((pe + 1) % 3);
    ORDERED ? shmem_quiet() : shmem_fence();
    shmem_sync_all();
    load();
}

static void fence_before_flag(void)
{
    put((pe + 1) % 3);
    ORDER(shmem_fence());
    shmem_uint64_p(&flag, 1, (pe + 1) % 3);
    shmem_uint64_wait_until(&flag, SHMEM_CMP_EQ, 1);
    load();
    flag = 0;
}

static void fence_orders_one_target(void)
{
    if (pe == 0) {
        put(2);
        ORDERED ? shmem_quiet() : shmem_fence();
        shmem_uint64_atomic_set(&flag, 1, 1);
    } else if (pe == 1) {
        shmem_uint64_wait_until(&flag, SHMEM_CMP_EQ, 1);
        sink = shmem_int_g(data, 2); /* RACE */
    }
}

static void signal_orders_its_payload(void)
{
    put((pe + 1) % 3);
    ORDER(shmem_fence());
    shmem_int_put_signal(data + 1, &pe, 1, &flag, 1, SHMEM_SIGNAL_SET, (pe + 1) % 3);
    shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, 1);
    sink = data[1];
    load();
}

static void too_few_signals(void)
{
    for (int i = 1; i >= 0; i--)
        shmem_int_put_signal(data + i, &pe, 1, &flag, 1, SHMEM_SIGNAL_ADD, (pe + 1) % 3); /* RACE */
    usleep(100000);
    shmem_signal_wait_until(&flag, SHMEM_CMP_GE, 1 + ORDERED);
    load();
}

/* More rounds than the signals that are kept for a word, with values that repeat. */
static void ping_pong(void)
{
    for (uint64_t round = 1; pe < 2 && round <= 200; round++) {
        if (pe == 1)
            shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, round % 2);
        if (pe == 1 || round > 1)
            load();
        shmem_int_put_signal(data, &pe, 1, &flag, round % 2, SHMEM_SIGNAL_SET, 1 - pe); /* RACE */
        if (pe == 0 && (ORDERED || round < 200))
            shmem_signal_wait_until(&flag, SHMEM_CMP_EQ, round % 2);
    }
    load();
}

static void locks(void)
{
    if (ORDERED || pe)
        shmem_set_lock(&lock);
    put(0);
    if (ORDERED || pe)
        shmem_clear_lock(&lock);
}

static void contexts(void)
{
    shmem_ctx_t context;
    shmem_ctx_create(0, &context);
    shmem_ctx_int_p(context, data, 1, pe); /* RACE */
    shmem_ctx_quiet(ORDERED ? context : SHMEM_CTX_DEFAULT);
    load();
    shmem_ctx_destroy(context);
}

static void two_puts(void)
{
    put((pe + 1) % 3);
    ORDER(shmem_fence());
    put((pe + 1) % 3);
}

static void source_freed(void)
{
    int *source = calloc(4, sizeof *source);
    shmem_int_put_nbi(data, source, 4, (pe + 1) % 3); /* RACE */
    ORDER(shmem_quiet());
    free(source); /* RACE */
}

static void atomic_types(void)
{
    if (ORDERED || pe)
        shmem_int_atomic_add(data, 1, 0); /* RACE */
    else
        shmem_long_atomic_add((long *)data, 1, 0); /* RACE */
}

static void broadcast_is_no_barrier(void)
{
    if (pe == 1)
        *data = 1; /* RACE */
    shmem_int_broadcast(SHMEM_TEAM_WORLD, data + 2, data + 1, 1, ORDERED);
    if (pe == 2)
        sink = shmem_int_g(data, 1); /* RACE */
}

static void *get_own(void *unused)
{
    shmem_int_get(data, &global, 1, pe); /* RACE */
    return unused;
}

static void thread_join(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, get_own, NULL);
    ORDER(pthread_join(thread, NULL));
    load();
    if (!ORDERED)
        pthread_join(thread, NULL);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *get_locked(void *unused)
{
    ORDER(pthread_mutex_lock(&mutex));
    get_own(NULL);
    ORDER(pthread_mutex_unlock(&mutex));
    return unused;
}

static void thread_mutex(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, get_locked, NULL);
    get_locked(NULL);
    pthread_join(thread, NULL);
}

static void *get_and_tell(void *has_got)
{
    get_own(NULL);
    atomic_store_explicit((atomic_int *)has_got, 1, memory_order_release);
    return NULL;
}

static void thread_atomics(void)
{
    pthread_t thread;
    atomic_int has_got = 0;
    pthread_create(&thread, NULL, get_and_tell, &has_got);
    while (!atomic_load_explicit(&has_got, ORDERED ? memory_order_acquire : memory_order_relaxed))
        usleep(100);
    load();
    pthread_join(thread, NULL);
}

static void openmp_barrier(void)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp master
        get_own(NULL);
#if ORDERED
#pragma omp barrier
#endif
        load();
    }
}

/* With one thread, they run in a row by luck. */
static void openmp_sections(void)
{
#pragma omp parallel sections num_threads(1)
    {
#pragma omp section
        get_own(NULL);
#pragma omp section
        if (!ORDERED)
            load();
    }
    load();
}

static void openmp_tasks(void)
{
#pragma omp parallel num_threads(1)
    {
        int copied = 5;
#pragma omp task firstprivate(copied)
        if (copied == 5)
            get_own(NULL);
#if ORDERED
#pragma omp taskwait
#endif
        load();
    }
}

static const struct race_case cases[] = {CASE(put_and_load, "barrier"),
                                         CASE(global_variable, "barrier"),
                                         CASE(store_through_pointer, "barrier"),
                                         CASE(sync_is_no_barrier, "quiet"),
                                         CASE(fence_before_flag, "quiet"),
                                         CASE(fence_orders_one_target, "quiet"),
                                         CASE(signal_orders_its_payload, "quiet"),
                                         CASE(too_few_signals, "barrier"),
                                         CASE(ping_pong, "barrier"),
                                         CASE(locks, "barrier"),
                                         CASE(contexts, "quiet"),
                                         CASE(two_puts, "fence"),
                                         CASE(source_freed, "quiet"),
                                         CASE(atomic_types, "same-type"),
                                         CASE(broadcast_is_no_barrier, "barrier"),
                                         CASE(thread_join, "thread"),
                                         CASE(thread_mutex, "thread"),
                                         CASE(thread_atomics, "thread"),
                                         CASE(openmp_barrier, "thread"),
                                         CASE(openmp_sections, "thread"),
                                         CASE(openmp_tasks, "thread"),
                                         {0}};

int main(int argc, char **argv)
{
    const struct race_case *chosen = choose_case(cases, argc, argv);
    shmem_init();
    pe = shmem_my_pe();
    data = shmem_calloc(8, sizeof *data);
    chosen->run();
    shmem_free(data);
    shmem_finalize();
    return EXIT_SUCCESS;
}
