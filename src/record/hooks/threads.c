/* POSIX threads. A thread's name is its pthread_t, which is reused only after it has ended. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "record/hooks/hooks.h"

struct start {
    void *(*run)(void *);
    void *argument;
};

static void end_thread(void *unused)
{
    (void)unused;
    hook_release((void *)pthread_self());
    hook_become(0);
}

static void *run_thread(void *given)
{
    struct start start = *(struct start *)given;
    void *result = NULL;
    hook_become((uint64_t)pthread_self());
    hook_acquire(given);
    free(given);
    pthread_cleanup_push(end_thread, NULL);
    result = start.run(start.argument);
    pthread_cleanup_pop(1);
    return result;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){run, argument};
    hook_release(start);
    int error = __real_pthread_create(thread, attributes, run_thread, start);
    if (error)
        free(start);
    return error;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
/* `object` is released before the call, and acquired after it, as `gives` and `takes` say. */
#define ORDERING(name, parameters, arguments, object, gives, takes)                                \
    WRAP(int, name, LIST parameters)                                                               \
    {                                                                                              \
        if (gives)                                                                                 \
            hook_release((const void *)(object));                                                  \
        int result = __real_##name arguments;                                                      \
        if (takes)                                                                                 \
            hook_acquire((const void *)(object));                                                  \
        return result;                                                                             \
    }
#define LIST(...) __VA_ARGS__
#define TAKES(name, T) ORDERING(name, (T * lock), (lock), lock, false, result == 0)
#define GIVES(name, T) ORDERING(name, (T * lock), (lock), lock, true, false)
/* NOLINTEND(bugprone-macro-parentheses) */

ORDERING(pthread_join, (pthread_t thread, void **value), (thread, value), thread, false, true)
ORDERING(pthread_barrier_wait, (pthread_barrier_t * barrier), (barrier), barrier, true, true)
ORDERING(pthread_cond_wait, (pthread_cond_t * change, pthread_mutex_t *lock), (change, lock), lock,
         true, true)
ORDERING(pthread_cond_timedwait,
         (pthread_cond_t * change, pthread_mutex_t *lock, const struct timespec *end),
         (change, lock, end), lock, true, true)
TAKES(pthread_mutex_lock, pthread_mutex_t)
TAKES(pthread_mutex_trylock, pthread_mutex_t)
GIVES(pthread_mutex_unlock, pthread_mutex_t)
TAKES(pthread_rwlock_rdlock, pthread_rwlock_t)
TAKES(pthread_rwlock_wrlock, pthread_rwlock_t)
GIVES(pthread_rwlock_unlock, pthread_rwlock_t)
TAKES(pthread_spin_lock, pthread_spinlock_t)
GIVES(pthread_spin_unlock, pthread_spinlock_t)
TAKES(sem_wait, sem_t)
TAKES(sem_trywait, sem_t)
GIVES(sem_post, sem_t)
