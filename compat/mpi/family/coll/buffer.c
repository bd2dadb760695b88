#include "coll/buffer.h"

#include <stdlib.h>

static int measure(struct buffer *buffer, const struct operand *operand, size_t alignment)
{
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
    for (int i = operand->first; i < operand->end; i++) {
        struct data block;
        ferry_view view;
        operand_block(operand, i, &block);
        TRY(data_view(&block, &view));
        uintptr_t start = (uintptr_t)view.base;
        buffer->own_offsets[i] = start;
        buffer->packed_offsets[i] = buffer->total;
        buffer->total += buffer->counts[i] = block.bytes;
        if (!block.bytes)
            continue;
        buffer->is_scattered |= view.layout || operand->types || start % alignment;
        low = MIN(low, start);
        high = MAX(high, start + block.bytes);
    }
    for (int i = operand->first; i < operand->end; i++)
        buffer->own_offsets[i] = buffer->counts[i] ? buffer->own_offsets[i] - low : 0;
    buffer->low = buffer->total ? (char *)low : NULL;
    buffer->high = (char *)high;
    return MPI_SUCCESS;
}

int buffer_create(struct buffer *buffer, const struct operand *operand, size_t alignment)
{
    size_t blocks = (size_t)operand->end + 1;
    *buffer = (struct buffer){.exists = operand->arg, .on_gpu = operand->on_gpu};
    buffer->runs = calloc(blocks, sizeof *buffer->runs + 3 * sizeof(size_t));
    if (!buffer->runs)
        return layer_out_of_memory();
    buffer->counts = (size_t *)(buffer->runs + blocks);
    buffer->own_offsets = buffer->counts + blocks;
    buffer->packed_offsets = buffer->own_offsets + blocks;
    TRY(measure(buffer, operand, alignment));
    for (int i = operand->first; operand_next_run(operand, &i, &buffer->runs[buffer->run_count]);)
        datatype_hold(buffer->runs[buffer->run_count++].type);
    return MPI_SUCCESS;
}

void buffer_destroy(struct buffer *buffer)
{
    for (int i = 0; i < buffer->run_count; i++)
        datatype_release(buffer->runs[i].type);
    free(buffer->runs);
}

/* On the host it is pageable, since a call on pinned memory would wait for the default stream. */
int buffer_place(struct buffer *buffer, bool is_on_gpu)
{
    buffer->base = buffer->low;
    buffer->offsets = buffer->own_offsets;
    if (!buffer->total || (is_on_gpu && !buffer->is_scattered))
        return MPI_SUCCESS;
    TRY(layer_check(ferry_scratch_take(is_on_gpu ? buffer->on_gpu : NULL,
                                       is_on_gpu ? FERRY_SCRATCH_DEVICE : FERRY_SCRATCH_HOST,
                                       buffer->total, &buffer->scratch)));
    buffer->base = buffer->scratch->data;
    buffer->offsets = buffer->packed_offsets;
    return MPI_SUCCESS;
}

void buffer_unplace(struct buffer *buffer)
{
    ferry_scratch_give(buffer->scratch);
    buffer->scratch = NULL;
}

static int copy(const struct buffer *buffer, int (*move)(const struct data *, void *, size_t))
{
    char *packed = buffer->base;
    for (int i = 0; buffer->scratch && i < buffer->run_count; packed += buffer->runs[i++].bytes)
        TRY(move(&buffer->runs[i], packed, buffer->runs[i].bytes));
    return MPI_SUCCESS;
}

int buffer_load(const struct buffer *buffer)
{
    return copy(buffer, data_pack);
}

int buffer_store(const struct buffer *buffer)
{
    return copy(buffer, data_unpack);
}
