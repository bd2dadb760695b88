/* Host memory of the layer's own on each rank of a window, which the others read and write: as
 * shared memory, or else by the MPI's one-sided calls. So it needs its rank's help only where the
 * MPI's windows do. Every call is complete when it returns, and may drop the lock. */
#ifndef FERRY_MPI_RMA_BOARD_H
#define FERRY_MPI_RMA_BOARD_H

#include "core/layer.h"

struct board {
    MPI_Comm comm; /* of the window's ranks, for the layer alone */
    MPI_Win window;
    void *own;
    bool is_shared;
};

/* Collective. The memory is not cleared. After an error there is nothing to destroy. */
int board_create(struct board *board, MPI_Comm comm, bool is_local, size_t bytes);
/* Collective, once no rank uses it. */
void board_destroy(struct board *board);

/* NULL unless the board is shared. */
void *board_map(const struct board *board, int rank);

void board_read(const struct board *board, int rank, size_t offset, void *to, size_t bytes);
void board_write(const struct board *board, int rank, size_t offset, const void *from,
                 size_t bytes);
/* Atomic. Gives the old value. Not even its own rank may change such a word in another way. */
uint64_t board_add(const struct board *board, int rank, size_t offset, uint64_t amount);

/* It begins as zeros. */
struct board_lock {
    uint64_t asked, ended;
};

void board_lock(const struct board *board, int rank, size_t offset, bool is_exclusive);
void board_unlock(const struct board *board, int rank, size_t offset, bool is_exclusive);

void board_barrier(const struct board *board);

/* In a loop that waits for another rank, which may need this one first. `spins` starts at 0. */
void board_pause(int *spins);

#endif
