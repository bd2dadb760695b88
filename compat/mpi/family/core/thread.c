#include "core/thread.h"

#include <signal.h>
#include <string.h>
#include <time.h>

#define NAP_SHARE (1.0 / 16)
#define LONGEST_NAP 1e-3

int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return layer_refuse(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(failure));
    pthread_setname_np(*thread, name);
    return MPI_SUCCESS;
}

void thread_nap(double idle)
{
    nanosleep(&(struct timespec){.tv_nsec = 1 + (long)(1e9 * MIN(idle * NAP_SHARE, LONGEST_NAP))},
              NULL);
}

double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
