/* Copies between views, in any two kinds of memory. */
#ifndef FERRY_MEMORY_COPY_H
#define FERRY_MEMORY_COPY_H

#include "device/gpu.h"
#include "device/pointer.h"
#include "ferry_buffers.h"

/* A view whose memory is known. */
struct side {
    ferry_view view;
    struct pointer pointer; /* of its lowest byte */
    struct gpu *gpu;        /* NULL on the host */
    bool is_partly_pinned;  /* the driver refuses to copy such memory, and a kernel would fault */
};

/* Refuses a view that the driver can tell is too short. */
ferry_status side_inspect(ferry_view view, size_t bytes, struct side *side);

/* Contiguous memory that kernels of `gpu` reach. */
static inline struct side side_on_gpu(struct gpu *gpu, void *address)
{
    return (struct side){.view = {address, NULL},
                         .pointer = {.kind = POINTER_DEVICE, .device = gpu->device},
                         .gpu = gpu};
}

/* Where kernels of `gpu` find a contiguous side, or 0. */
cu_address side_reach_from(const struct gpu *gpu, const struct side *side);

ferry_status copy_sides(const struct side *to, const struct side *from, size_t bytes);
/* The same through pinned memory, for sides on a GPU. */
ferry_status copy_sides_by_host(const struct side *to, const struct side *from, size_t bytes);

#endif
