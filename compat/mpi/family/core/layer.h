/* What all handlers share: the lock, the MPI's own functions, and errors.
 *
 * Handlers run with the lock held, and drop it to block. They return MPI's error codes, for which
 * the program's error handler has run, or a negated error class, for which it has not. */
#ifndef FERRY_MPI_CORE_LAYER_H
#define FERRY_MPI_CORE_LAYER_H

#include <ferry_buffers.h>
#include <pthread.h>
#include <sys/param.h>

#include "core/call.h"

struct layer {
    mpi_function *const *real;
    bool is_active;      /* false if no rank of this machine has a GPU driver */
    bool serves_windows; /* some machine of the job has one */
    bool is_threaded;    /* the lock is used */
    bool is_linked;      /* as in plugin.h */
    bool is_singleton;   /* ferry run has started several ranks, each an MPI job of its own */
    int world_rank;
    pthread_t main_thread; /* its calls stand for the process in ferry_comm_is_stuck */
};

extern struct layer layer;
extern _Thread_local const char *layer_current_symbol; /* for messages */

extern _Thread_local int layer_handled_error; /* see errhandler.c */

static inline int layer_or_handled(int returned)
{
    return returned ? returned : layer_handled_error;
}

/* The error of a call to the MPI, even if that has only told the program's handler. */
#define ERROR_OF(call) (layer_handled_error = MPI_SUCCESS, layer_or_handled(call))

/* The PMPI_ name of a call in calls.h would lead back to the layer. */
#define REAL(name) ((__typeof__(PMPI_##name) *)(void (*)(void))layer.real[CALL_MPI_##name])

#define TRY(expression)                                                                            \
    do {                                                                                           \
        int tried = (expression);                                                                  \
        if (tried != MPI_SUCCESS)                                                                  \
            return tried;                                                                          \
    } while (0)

void layer_lock_mutex(void);
void layer_unlock_mutex(void);

static inline void layer_lock(void)
{
    if (layer.is_threaded)
        layer_lock_mutex();
}

static inline void layer_unlock(void)
{
    if (layer.is_threaded)
        layer_unlock_mutex();
}

/* Lets other threads have the lock, if they want it. */
void layer_yield(void);

/* Calls the MPI with the lock held, so the call must not block. */
int layer_call(enum call_index index, const word *words);
/* Leaves the call to the MPI. */
int layer_pass(const struct call *call);

enum log_level {
    LOG_NOTICE = 1,
    LOG_INFO
};

void layer_log(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* These print the cause, and give the negated class. */
int layer_refuse(int error_class, const char *format, ...) __attribute__((format(printf, 2, 3)));
int layer_check(ferry_status status);
int layer_out_of_memory(void);

/* Runs the error handler if `error` is negated, and gives the code for the program. */
int layer_raise(MPI_Comm comm, int error);
int layer_raise_on_window(MPI_Win handle, int error);

#endif
