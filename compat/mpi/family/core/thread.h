/* The layer's own threads. They make no MPI call, so they work at any thread level. */
#ifndef FERRY_MPI_CORE_THREAD_H
#define FERRY_MPI_CORE_THREAD_H

#include "core/layer.h"

int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread);

/* Sleeps for a small share of the seconds for which a thread has found nothing to do. */
void thread_nap(double idle);

double thread_seconds(void);

#endif
