#include "rma/window.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/checking.h"
#include "rma/creation.h"
#include "rma/epochs.h"

enum {
    MOST_WEIGHT = 16 << 20, /* bytes that a locked window keeps staged */
    LEAST_WEIGHT = 4 << 10  /* of an access, so that the list stays short too */
};

struct window {
    MPI_Win handle;
    int locks; /* that this rank holds. Only with one may it flush */
    size_t weight;
    TAILQ_HEAD(, access) accesses; /* in the order of their serials */
};

static void *windows;
static uint64_t last_serial;
static atomic_size_t in_flight; /* read without the lock */

static int compare(const void *left, const void *right)
{
    word a = (word)((const struct window *)left)->handle;
    word b = (word)((const struct window *)right)->handle;
    return (a > b) - (a < b);
}

static struct window *find(MPI_Win handle)
{
    struct window **found = tfind(&(struct window){.handle = handle}, &windows, compare);
    return found ? *found : NULL;
}

/* NULL for want of memory. */
static struct window *find_or_add(MPI_Win handle)
{
    struct window *window = find(handle);
    if (window || !(window = calloc(1, sizeof *window)))
        return window;
    window->handle = handle;
    TAILQ_INIT(&window->accesses);
    if (tsearch(window, &windows, compare))
        return window;
    free(window);
    return NULL;
}

/* Ends the accesses up to `serial` that go to `*target`, or with NULL to any. */
static int end_accesses(struct window *window, const int *target, uint64_t serial)
{
    int first_error = MPI_SUCCESS;
    struct access *next = TAILQ_FIRST(&window->accesses);
    for (struct access *each = next; each && each->serial <= serial; each = next) {
        next = TAILQ_NEXT(each, link);
        int error = !target || each->target == *target ? access_end(each, MPI_SUCCESS) : 0;
        if (!first_error)
            first_error = error;
    }
    return first_error;
}

/* In MPICH 4.0 over UCX, a put makes a local flush forget the gets before it. Their data would
 * arrive in memory that has been given back. */
static enum call_index reliable_form(enum call_index index)
{
#ifndef OPEN_MPI /* the standard ABI may hide an MPICH */
    if (index == CALL_MPI_Win_flush_local)
        return CALL_MPI_Win_flush;
    if (index == CALL_MPI_Win_flush_local_all)
        return CALL_MPI_Win_flush_all;
#endif
    return index;
}

/* It does not cover what other threads issue meanwhile. */
static int synchronise(const struct call *call)
{
    uint64_t serial = last_serial;
    struct window *window = find(call_window(call));
    if (!window || TAILQ_EMPTY(&window->accesses))
        return layer_pass(call);
    struct call reliable = call_as(call, reliable_form(call->index));
    TRY(layer_pass(&reliable));
    int target = call_has(call, ARG_DEST) ? call_int(call, ARG_DEST) : 0;
    return end_accesses(window, call_has(call, ARG_DEST) ? &target : NULL, serial);
}

static int flush(enum call_index index, word first, word second)
{
    word words[CALL_WORDS] = {first, second};
    return synchronise(&(struct call){index, &signatures[index], words, NULL});
}

int access_flush(const struct access *access)
{
    if (!access->window->locks)
        return MPI_SUCCESS;
    return flush(CALL_MPI_Win_flush_local, (word)access->target, (word)access->window->handle);
}

int access_create(MPI_Win handle, int target, size_t bytes, struct access **created)
{
    struct window *window = find_or_add(handle);
    size_t weight = MAX(bytes, LEAST_WEIGHT);
    if (window && window->locks && window->weight && window->weight + weight > MOST_WEIGHT)
        TRY(flush(CALL_MPI_Win_flush_local_all, (word)handle, 0));
    if (!window || !(*created = malloc(sizeof **created)))
        return layer_out_of_memory();
    **created = (struct access){.window = window, .target = target, .weight = weight};
    return MPI_SUCCESS;
}

void access_note_issued(struct access *access)
{
    access->serial = ++last_serial;
    access->window->weight += access->weight;
    TAILQ_INSERT_TAIL(&access->window->accesses, access, link);
    in_flight++;
}

/* `in_flight` falls only when the result is there, since a thread that reads 0 returns at once. */
int access_end(struct access *access, int error)
{
    if (!error && access->buffers[RESULT].scratch)
        error = standin_store(&access->buffers[RESULT], access->target_bytes);
    if (ferry_is_checked)
        ferry_check_quiet((uintptr_t)access);
    if (access->holder)
        *access->holder = NULL;
    if (access->serial) {
        TAILQ_REMOVE(&access->window->accesses, access, link);
        access->window->weight -= access->weight;
        in_flight--;
    }
    for (int i = 0; i < ACCESS_BUFFERS; i++)
        standin_close(&access->buffers[i]);
    free(access);
    return error;
}

int handle_window_sync(struct call *call)
{
    if (!in_flight)
        return handle_window_epoch(call);
    layer_lock();
    int error = synchronise(call);
    layer_unlock();
    return error ? layer_raise_on_window(call_window(call), error) : epochs_follow(call);
}

/* A lock on MPI_PROC_NULL begins no epoch. Without the memory to count one, nothing is flushed. */
static void count_lock(const struct call *call, int change)
{
    if (call_has(call, ARG_DEST) && call_int(call, ARG_DEST) == MPI_PROC_NULL)
        return;
    layer_lock();
    struct window *window = find_or_add(call_window(call));
    if (window)
        window->locks = MAX(window->locks + change, 0);
    layer_unlock();
}

int handle_window_lock(struct call *call)
{
    epochs_spare_lock(call);
    TRY(handle_window_epoch(call));
    count_lock(call, 1);
    return MPI_SUCCESS;
}

int handle_window_unlock(struct call *call)
{
    TRY(handle_window_sync(call));
    count_lock(call, -1);
    return MPI_SUCCESS;
}

/* The record goes first, since another thread's new window may get the handle. */
int handle_window_free(struct call *call)
{
    const MPI_Win *handle = call_pointer(call, ARG_WINDOW);
    struct window *window = handle ? find(*handle) : NULL;
    if (!window)
        return creation_pass_free(call);
    tdelete(window, &windows, compare);
    int error = creation_pass_free(call);
    if (error) {
        tsearch(window, &windows, compare);
        return error;
    }
    error = end_accesses(window, NULL, last_serial);
    free(window);
    return error;
}
