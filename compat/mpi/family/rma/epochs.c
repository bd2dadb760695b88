#include "rma/epochs.h"

#include <sched.h>

#include "core/gpu.h"
#include "core/machine.h"
#include "core/operation.h"

enum {
    EXCLUSIVE = -1
};

/* The awaited rank may need this one's MPI first. */
static void pause_briefly(void)
{
    machine_progress_mpi();
    operations_progress();
    sched_yield();
}

/* Others must see what this rank's default stream has yet to write to its part. */
static int publish_part(const struct device_window *window)
{
    const struct part *own = window->targets[window->rank].part;
    return own->is_on_device ? gpu_prepare(own->base) : MPI_SUCCESS;
}

static void lock(struct target *target, bool is_exclusive)
{
    atomic_int *holders = &target->part->holders;
    for (int seen = *holders;; seen = *holders) {
        if (is_exclusive ? seen != 0 : seen == EXCLUSIVE)
            pause_briefly();
        else if (atomic_compare_exchange_weak(holders, &seen, is_exclusive ? EXCLUSIVE : seen + 1))
            break;
    }
    target->is_locked = true;
}

static void unlock(struct target *target)
{
    atomic_int *holders = &target->part->holders;
    target->is_locked = false;
    *holders -= *holders == EXCLUSIVE ? EXCLUSIVE : 1;
}

static int change_locks(struct device_window *window, const struct call *call, bool locks)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < window->size; rank++) {
        struct target *target = device_window_target(window, rank);
        if (!target || target->is_locked == locks ||
            (call_has(call, ARG_DEST) && call_int(call, ARG_DEST) != rank))
            continue;
        if (!locks && rank == window->rank)
            error = publish_part(window);
        if (locks)
            lock(target, call_has(call, ARG_LOCK_KIND) &&
                             call_int(call, ARG_LOCK_KIND) == MPI_LOCK_EXCLUSIVE);
        else
            unlock(target);
    }
    return error;
}

static int fence(struct device_window *window, int assertions)
{
    int error = publish_part(window);
    unsigned long count = ++window->targets[window->rank].part->fences;
    for (int rank = 0; rank < window->size; rank++)
        while (window->targets[rank].part->fences < count)
            pause_briefly();
    window->is_fenced = !(assertions & MPI_MODE_NOSUCCEED);
    return error;
}

/* Gives how many there are. */
static int list_ranks(const struct device_window *window, const struct call *call, int *ranks)
{
    MPI_Group given = (MPI_Group)*call_word(call, ARG_GROUP);
    MPI_Group whole = MPI_GROUP_NULL;
    int all[FERRY_MAX_RANKS];
    int count = 0;
    for (int rank = 0; rank < window->size; rank++)
        all[rank] = rank;
    PMPI_Win_get_group(window->handle, &whole);
    PMPI_Group_translate_ranks(whole, window->size, all, given, ranks);
    PMPI_Group_free(&whole);
    for (int rank = 0; rank < window->size; rank++)
        if (ranks[rank] != MPI_UNDEFINED)
            ranks[count++] = rank;
    return count;
}

static int post(struct device_window *window, const struct call *call)
{
    int ranks[FERRY_MAX_RANKS];
    int error = publish_part(window);
    for (int i = list_ranks(window, call, ranks); i--;)
        window->targets[window->rank].part->posts_to[ranks[i]]++;
    return error;
}

static void start(struct device_window *window, const struct call *call)
{
    int ranks[FERRY_MAX_RANKS];
    for (int i = list_ranks(window, call, ranks); i--;) {
        window->targets[ranks[i]].starts++;
        window->targets[ranks[i]].is_started = true;
    }
}

static int follow(struct device_window *window, const struct call *call)
{
    switch (call->index) {
    case CALL_MPI_Win_fence:
        return fence(window, call_int(call, ARG_ASSERTIONS));
    case CALL_MPI_Win_post:
        return post(window, call);
    case CALL_MPI_Win_start:
        start(window, call);
        return MPI_SUCCESS;
    case CALL_MPI_Win_complete:
        for (int rank = 0; rank < window->size; rank++)
            window->targets[rank].is_started = false;
        return MPI_SUCCESS;
    case CALL_MPI_Win_lock:
    case CALL_MPI_Win_lock_all:
        return change_locks(window, call, true);
    case CALL_MPI_Win_unlock:
    case CALL_MPI_Win_unlock_all:
        return change_locks(window, call, false);
    case CALL_MPI_Win_sync:
        return publish_part(window);
    default:
        /* A program may wait for a peer's write in a loop of gets and flushes. */
        machine_progress_mpi();
        operations_progress();
        return MPI_SUCCESS;
    }
}

int epochs_follow(const struct call *call)
{
    if (!device_windows_exist())
        return MPI_SUCCESS;
    layer_lock();
    struct device_window *window = device_window_find(call_window(call));
    int error = window ? follow(window, call) : MPI_SUCCESS;
    layer_unlock();
    return layer_raise_on_window(call_window(call), error);
}

/* Two locks on one target could be taken in different orders. */
void epochs_spare_lock(const struct call *call)
{
    if (!device_windows_exist() || !call_has(call, ARG_DEST))
        return;
    layer_lock();
    if (device_window_target(device_window_find(call_window(call)), call_int(call, ARG_DEST)))
        *call_word(call, ARG_ASSERTIONS) |= MPI_MODE_NOCHECK;
    layer_unlock();
}

int epochs_enter(const struct device_window *window, const struct target *target)
{
    if (!target->is_locked && !target->is_started && !window->is_fenced)
        return layer_refuse(MPI_ERR_RMA_SYNC, "no fence, start or lock has opened rank %d's window",
                            (int)(target - window->targets));
    while (target->is_started && target->part->posts_to[window->rank] < target->starts)
        pause_briefly();
    return MPI_SUCCESS;
}

int handle_window_epoch(struct call *call)
{
    TRY(layer_call(call->index, call->words));
    return epochs_follow(call);
}
