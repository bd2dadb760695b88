#include "core/layer.h"

#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A program of MPI sessions never says how it uses threads. */
struct layer layer = {.is_threaded = true};
_Thread_local const char *layer_current_symbol = "MPI";
_Thread_local int layer_handled_error;

/* Error handlers and the program's operators may call MPI. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_int lock_waiters;

void layer_lock_mutex(void)
{
    if (pthread_mutex_trylock(&lock) == 0)
        return;
    lock_waiters++;
    pthread_mutex_lock(&lock);
    lock_waiters--;
}

void layer_unlock_mutex(void)
{
    pthread_mutex_unlock(&lock);
}

void layer_yield(void)
{
    if (!lock_waiters)
        return;
    layer_unlock();
    sched_yield();
    layer_lock();
}

void layer_log(enum log_level level, const char *format, ...)
{
    int64_t wanted = LOG_NOTICE;
    ferry_setting("FERRY_LOG", &wanted);
    if (wanted < level)
        return;
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "ferry: rank %d: %s\n", layer.world_rank, message);
}

int layer_refuse(int error_class, const char *format, ...)
{
    char cause[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    layer_log(LOG_NOTICE, "%s: %s", layer_current_symbol, cause);
    return -error_class;
}

int layer_check(ferry_status status)
{
    if (status == FERRY_OK)
        return MPI_SUCCESS;
    int error_class = status == FERRY_ERR_ARGUMENT ? MPI_ERR_BUFFER : MPI_ERR_OTHER;
    return layer_refuse(error_class, "%s", ferry_last_error());
}

int layer_out_of_memory(void)
{
    return layer_refuse(MPI_ERR_NO_MEM, "there is no memory left");
}

int layer_raise(MPI_Comm comm, int error)
{
    if (error >= 0)
        return error;
    PMPI_Comm_call_errhandler(comm == MPI_COMM_NULL ? MPI_COMM_WORLD : comm, -error);
    return -error;
}

int layer_raise_on_window(MPI_Win handle, int error)
{
    if (error < 0)
        PMPI_Win_call_errhandler(handle, -error);
    return abs(error);
}

int layer_call(enum call_index index, const word *words)
{
    if (layer.real[index])
        return ERROR_OF(call_with_words(layer.real[index], words));
    return layer_refuse(MPI_ERR_UNSUPPORTED_OPERATION, "this MPI does not have %s",
                        signatures[index].symbol);
}

int layer_pass(const struct call *call)
{
    layer_unlock();
    int error = layer_call(call->index, call->words);
    layer_lock();
    return error;
}
