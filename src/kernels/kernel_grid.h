/* The shapes that the kernels are compiled for, and that their launchers size grids by. */
#ifndef FERRY_KERNELS_KERNEL_GRID_H
#define FERRY_KERNELS_KERNEL_GRID_H

enum {
    GRID_VECTOR_BYTES = 16,
    GRID_COMBINE_THREADS = 256,
    GRID_COMBINE_ROWS = 2, /* vectors of one source that a thread loads before it uses any */
    GRID_COMBINE_BLOCK_BYTES = GRID_COMBINE_THREADS * GRID_COMBINE_ROWS * GRID_VECTOR_BYTES,
    /* An even copy: its tasks are alike, and all in whole, aligned vectors. */
    GRID_EVEN_BLOCK_BYTES = GRID_COMBINE_THREADS * GRID_VECTOR_BYTES,
    /* From this many targets on, its stores ask not to stay in the cache. */
    GRID_STREAMED_TARGETS = 3,
    /* Memory takes writes faster in a few long runs. So from this many on, it goes tile by tile to
     * one target after another, while the L2 cache keeps the source's tile. */
    GRID_TILED_TARGETS = 6,
    GRID_TILE_BLOCKS = 512,
    GRID_SHORT_COPY_THREADS = 512,
    GRID_SHORT_COPY_BLOCKS = 32, /* at most */
    GRID_STRIDED_ROWS = 4,
    GRID_STRIDED_BLOCK_WORDS = GRID_COMBINE_THREADS * GRID_STRIDED_ROWS,
    GRID_POLL_THREADS = 256,
    GRID_POLL_ROWS = 8,
    GRID_POLL_BLOCK_BYTES = GRID_POLL_THREADS * GRID_POLL_ROWS * GRID_VECTOR_BYTES
};

#endif
