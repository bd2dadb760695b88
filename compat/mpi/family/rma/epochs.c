#include "rma/epochs.h"

#include <stdlib.h>

#include "core/gpu.h"
#include "core/machine.h"
#include "core/operation.h"
#include "rma/regions.h"

/* Others must see what this rank's default stream has yet to write to its memory. */
static int publish(const struct device_window *window)
{
    const void *on_device = regions_on_device(window);
    return on_device ? gpu_prepare(on_device) : MPI_SUCCESS;
}

static int change_locks(struct device_window *window, const struct call *call, bool locks)
{
    bool has_one = call_has(call, ARG_DEST);
    int first = has_one ? call_int(call, ARG_DEST) : 0;
    int error = MPI_SUCCESS;
    for (int rank = first; rank < (has_one ? first + 1 : window->size); rank++) {
        struct target *target = device_window_target(window, rank);
        if (!target || target->is_locked == locks)
            continue;
        if (!locks && rank == window->rank)
            error = publish(window);
        if (locks)
            target->is_exclusive = has_one && call_int(call, ARG_LOCK_KIND) == MPI_LOCK_EXCLUSIVE;
        (locks ? board_lock : board_unlock)(&window->board, rank, ON_PAGE(epoch_lock),
                                            target->is_exclusive);
        target->is_locked = locks;
    }
    return error;
}

static int fence(struct device_window *window, int assertions)
{
    int error = publish(window);
    board_barrier(&window->board);
    window->is_fenced = !(assertions & MPI_MODE_NOSUCCEED);
    return error;
}

static void post_to(struct device_window *window, int rank)
{
    ((struct page *)window->board.own)->posts_to[rank]++;
}

static void start_at(struct device_window *window, int rank)
{
    window->targets[rank].starts++;
    window->targets[rank].is_started = true;
}

static int visit_group(struct device_window *window, const struct call *call,
                       void (*visit)(struct device_window *window, int rank))
{
    MPI_Group given = (MPI_Group)*call_word(call, ARG_GROUP);
    MPI_Group whole = MPI_GROUP_NULL;
    int count = 0;
    PMPI_Group_size(given, &count);
    int *ranks = calloc(2 * (size_t)count + 1, sizeof *ranks);
    if (!ranks)
        return layer_out_of_memory();
    for (int i = 0; i < count; i++)
        ranks[count + i] = i;
    PMPI_Win_get_group(window->handle, &whole);
    PMPI_Group_translate_ranks(given, count, ranks + count, whole, ranks);
    PMPI_Group_free(&whole);
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_UNDEFINED)
            visit(window, ranks[i]);
    free(ranks);
    return MPI_SUCCESS;
}

static int post(struct device_window *window, const struct call *call)
{
    int error = publish(window);
    TRY(visit_group(window, call, post_to));
    return error;
}

static int follow(struct device_window *window, const struct call *call)
{
    switch (call->index) {
    case CALL_MPI_Win_fence:
        return fence(window, call_int(call, ARG_ASSERTIONS));
    case CALL_MPI_Win_post:
        return post(window, call);
    case CALL_MPI_Win_start:
        return visit_group(window, call, start_at);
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
        return publish(window);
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
    if (!device_windows_exist())
        return;
    layer_lock();
    struct device_window *window = device_window_find(call_window(call));
    if (call_has(call, ARG_DEST) ? device_window_target(window, call_int(call, ARG_DEST)) != NULL
                                 : window && window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        *call_word(call, ARG_ASSERTIONS) |= MPI_MODE_NOCHECK;
    layer_unlock();
}

int epochs_enter(const struct device_window *window, struct target *target)
{
    int rank = device_window_rank_of(window, target);
    size_t offset = ON_PAGE(posts_to) + (size_t)window->rank * sizeof(int64_t);
    if (!target->is_locked && !target->is_started && !window->is_fenced)
        return layer_refuse(MPI_ERR_RMA_SYNC, "no fence, start or lock has opened rank %d's window",
                            rank);
    for (int spins = 0; target->is_started && target->posts_seen < target->starts;) {
        int64_t posts = 0;
        board_read(&window->board, rank, offset, &posts, sizeof posts);
        target->posts_seen = MAX(target->posts_seen, posts);
        board_pause(&spins);
    }
    return MPI_SUCCESS;
}

int handle_window_epoch(struct call *call)
{
    TRY(layer_call(call->index, call->words));
    return epochs_follow(call);
}
