/* Short work on a GPU that the host waits for, while Ferry's queued calls may be waiting for peers.
 * Streams share a few hardware queues, so such work needs a stream that is seen to move. */
#ifndef FERRY_EXEC_SIDE_STREAMS_H
#define FERRY_EXEC_SIDE_STREAMS_H

#include "device/gpu.h"

/* These need the context current. No other thread gets a stream that may come to be held up, until
 * it is given back. */
ferry_status side_stream_take(struct gpu *gpu, cu_stream *stream);
void side_stream_give(struct gpu *gpu, cu_stream stream);
/* Waits for `stream`, unless `queued`, the result of putting work on it, is a failure. Then gives
 * it back. */
ferry_status side_stream_finish(struct gpu *gpu, cu_result queued, cu_stream stream,
                                const char *what);

ferry_status side_stream_copy(struct gpu *gpu, void *to, const void *from, size_t bytes);

/* Between two addresses that the context reaches. */
struct device_copy {
    cu_address to, from;
    size_t bytes;
    bool is_on_one_gpu;
};

/* GRID_SHORT_COPY_BLOCKS zeroed words of pinned memory, for one thread at a time. The host hears of
 * a copy's end there sooner than from the driver. */
struct bells {
    const uint64_t *words; /* NULL if none could be pinned */
    cu_address on_device;
    uint64_t rings;
};

/* At most KERNEL_MAX_TASKS, in any order. */
ferry_status side_stream_copy_all(struct gpu *gpu, const struct device_copy *copies, size_t count,
                                  struct bells *bells);

/* One launch. */
ferry_status side_stream_combine(struct gpu *gpu, ferry_type type, struct combine_args *args);

/* A copy from pinned memory to device memory. */
ferry_status side_stream_upload(struct gpu *gpu, void *to, const void *from, size_t bytes);

#endif
