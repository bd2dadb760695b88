/* An operand as Ferry takes it: where it lies, or else packed in scratch memory. It outlives the
 * call's arguments, and once it is made any thread can use it. */
#ifndef FERRY_MPI_COLL_BUFFER_H
#define FERRY_MPI_COLL_BUFFER_H

#include "core/operand.h"

struct buffer {
    bool exists;
    const void *on_gpu;
    size_t *counts, total; /* in bytes, by block */
    char *low, *high;      /* the ends of the data, if it is not scattered */
    bool is_scattered;
    size_t *own_offsets, *packed_offsets;
    struct data *runs;
    int run_count;

    /* From buffer_place on. */
    char *base;
    const size_t *offsets;
    ferry_scratch *scratch;
};

/* To be destroyed after an error too. */
int buffer_create(struct buffer *buffer, const struct operand *operand, size_t alignment);
/* Accepts a zeroed one. */
void buffer_destroy(struct buffer *buffer);

/* For one run, on the GPU or on the host. */
int buffer_place(struct buffer *buffer, bool is_on_gpu);
void buffer_unplace(struct buffer *buffer);

/* Copies the program's data to its place, or back. */
int buffer_load(const struct buffer *buffer);
int buffer_store(const struct buffer *buffer);

#endif
