#include "rma/board.h"

#include <stddef.h>
#include <string.h>

#include "core/commons.h"
#include "core/operation.h"
#include "core/patience.h"

/* What a shared holder of a lock counts as. Exclusive ones are counted below it. */
#define SHARED ((uint64_t)1 << 32)

static bool allocate(struct board *board, bool shares, size_t bytes)
{
    layer_unlock();
    int error = (shares ? PMPI_Win_allocate_shared : REAL(Win_allocate))(
        (MPI_Aint)roundup(bytes, CACHE_LINE), 1, MPI_INFO_NULL, board->comm, &board->own,
        &board->window);
    layer_lock();
    board->is_shared = shares;
    return machine_vote(board->comm, !error);
}

/* A duplicate would copy the program's attributes. */
int board_create(struct board *board, MPI_Comm comm, bool is_local, size_t bytes)
{
    layer_unlock();
    int error = ERROR_OF(REAL(Comm_split)(comm, 0, 0, &board->comm));
    layer_lock();
    TRY(error);
    PMPI_Comm_set_errhandler(board->comm, MPI_ERRORS_RETURN);
    if (!(is_local && allocate(board, true, bytes)) && !allocate(board, false, bytes)) {
        REAL(Comm_free)(&board->comm);
        return layer_refuse(MPI_ERR_WIN, "the MPI cannot make a window in host memory for these "
                                         "ranks, which one in device memory needs");
    }
    PMPI_Comm_set_errhandler(board->comm, MPI_ERRORS_ARE_FATAL);
    REAL(Win_lock_all)(MPI_MODE_NOCHECK, board->window);
    return MPI_SUCCESS;
}

void board_destroy(struct board *board)
{
    layer_unlock();
    REAL(Win_unlock_all)(board->window);
    REAL(Win_free)(&board->window);
    REAL(Comm_free)(&board->comm);
    layer_lock();
}

void *board_map(const struct board *board, int rank)
{
    void *memory = NULL;
    if (board->is_shared)
        PMPI_Win_shared_query(board->window, rank, &(MPI_Aint){0}, &(int){0}, &memory);
    return memory;
}

static void flush(const struct board *board, int rank)
{
    layer_unlock();
    REAL(Win_flush)(rank, board->window);
    layer_lock();
}

void board_read(const struct board *board, int rank, size_t offset, void *to, size_t bytes)
{
    const char *memory = board_map(board, rank);
    atomic_thread_fence(memory_order_acquire);
    if (memory) {
        if (to != memory + offset)
            memcpy(to, memory + offset, bytes);
    } else {
        REAL(Get)
        (to, (int)bytes, MPI_BYTE, rank, (MPI_Aint)offset, (int)bytes, MPI_BYTE, board->window);
        flush(board, rank);
    }
    atomic_thread_fence(memory_order_acquire);
}

void board_write(const struct board *board, int rank, size_t offset, const void *from, size_t bytes)
{
    char *memory = board_map(board, rank);
    if (memory) {
        if (from != memory + offset)
            memcpy(memory + offset, from, bytes);
        return;
    }
    REAL(Put)
    (from, (int)bytes, MPI_BYTE, rank, (MPI_Aint)offset, (int)bytes, MPI_BYTE, board->window);
    flush(board, rank);
}

uint64_t board_add(const struct board *board, int rank, size_t offset, uint64_t amount)
{
    char *memory = board_map(board, rank);
    uint64_t old = 0;
    if (memory)
        return atomic_fetch_add((_Atomic uint64_t *)(memory + offset), amount);
    REAL(Fetch_and_op)(&amount, &old, MPI_UINT64_T, rank, (MPI_Aint)offset, MPI_SUM, board->window);
    flush(board, rank);
    return old;
}

/* In the order of asking, so that nobody starves. It only adds, since MPI need not keep different
 * operations on one word atomic. */
void board_lock(const struct board *board, int rank, size_t offset, bool is_exclusive)
{
    uint64_t awaited = is_exclusive ? UINT64_MAX : SHARED - 1;
    uint64_t ticket = board_add(board, rank, offset + offsetof(struct board_lock, asked),
                                is_exclusive ? 1 : SHARED);
    size_t ended = offset + offsetof(struct board_lock, ended);
    for (int spins = 0; (board_add(board, rank, ended, 0) ^ ticket) & awaited;)
        board_pause(&spins);
}

void board_unlock(const struct board *board, int rank, size_t offset, bool is_exclusive)
{
    board_add(board, rank, offset + offsetof(struct board_lock, ended), is_exclusive ? 1 : SHARED);
}

void board_barrier(const struct board *board)
{
    MPI_Request barrier = MPI_REQUEST_NULL;
    int has_ended = 0;
    PMPI_Ibarrier(board->comm, &barrier);
    for (int spins = 0; REAL(Test)(&barrier, &has_ended, MPI_STATUS_IGNORE), !has_ended;)
        board_pause(&spins);
}

void board_pause(int *spins)
{
    machine_progress_mpi();
    operations_progress();
    pause_after(spins);
}
