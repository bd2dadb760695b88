/* What Ferry keeps for each CUDA context that it works in. An entry lasts as long as the process.
 */
#ifndef FERRY_DEVICE_GPU_H
#define FERRY_DEVICE_GPU_H

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"
#include "device/module.h"
#include "device/pointer.h"

enum {
    GPU_CAPTURES = 8,     /* graphs that can be under capture in one context at a time */
    GPU_SIDE_STREAMS = 16 /* two for each hardware queue that a context has by default */
};

struct gpu {
    cu_context context;
    unsigned long long context_id;
    int device;
    cu_uuid uuid;
    bool under_mps;
    struct kernels kernels;
    cu_address word; /* for probes to write. It goes with the context, and so tells of its end */
    unsigned long long word_id;
    cu_stream stream; /* for work that the host waits for; it never holds a wait for a peer */

    /* What its communicators have shown of other processes on this GPU. */
    _Atomic bool is_time_sliced; /* one takes turns with this one */
    _Atomic int other_processes; /* at least */

    /* For exec/side_streams.c. */
    _Atomic int heaps; /* with one, any kernel may be waiting for a peer */
    cu_stream lent_stream;
    pthread_mutex_t side_streams_lock;
    struct side_stream {
        cu_stream stream;
        cu_event probe;
        _Atomic bool is_taken;
    } side_streams[GPU_SIDE_STREAMS];
    int next_side_stream;

    pthread_mutex_t capture_lock;
    struct gpu_capture {
        uint64_t id;
        cu_event latest; /* recorded after Ferry's latest work in that capture */
    } captures[GPU_CAPTURES];

    /* For memory/mappings.c. One lock for all contexts would pass on a wait inside the driver. */
    pthread_mutex_t exports_lock;
    struct mappings *exporters;

    _Atomic size_t grown_bytes; /* for link/growth.c */

    /* For memory/reclaim.c. */
    _Atomic int turns_since_call;
    _Atomic bool is_reclaiming; /* no call may be queued meanwhile */
    _Atomic bool is_held;       /* nor by any thread but the holder */

    struct gpu *next;
};

/* `device` is as in ferry_options. Gives NULL for no GPU, and then starts no CUDA. */
ferry_status gpu_for_device(int device, struct gpu **gpu);
ferry_status gpu_for_context(cu_context context, struct gpu **gpu);
/* For GPU memory, its context. Otherwise the thread's, or NULL. */
ferry_status gpu_for_pointer(const struct pointer *pointer, struct gpu **gpu);
ferry_status gpu_for_address(const void *near, struct gpu **gpu);

/* The list of all, through `next`. It only grows, at this end. */
struct gpu *gpu_first(void);

/* False for NULL, and once the program has destroyed the context, as cudaDeviceReset does. */
bool gpu_is_alive(const struct gpu *gpu);

/* Between these two the GPU's context is current, and calls that are no part of any graph are
 * allowed while one is being captured. Both do nothing for a NULL GPU. */
struct gpu_visit {
    bool switched;
    cu_context previous;
    int capture_mode;
};
struct gpu_visit gpu_enter(const struct gpu *gpu);
void gpu_leave(const struct gpu *gpu, struct gpu_visit visit);

/* CUDA does not see waits on flags, and may run a graph's parallel branches in any order. So all of
 * Ferry's work in a capture forms one chain: call these before and after adding some. */
ferry_status gpu_capture_follow(struct gpu *gpu, uint64_t capture, cu_stream stream);
ferry_status gpu_capture_lead(struct gpu *gpu, uint64_t capture, cu_stream stream);

/* Makes `follower` wait for what `leader` holds now. */
ferry_status gpu_join_streams(cu_stream leader, cu_stream follower, cu_event event);

/* Returns from the calling function if a driver call fails. */
#define TRY_CUDA(call, what)                                                                       \
    do {                                                                                           \
        cu_result try_result = (call);                                                             \
        if (try_result != CU_OK)                                                                   \
            return driver_error(try_result, what);                                                 \
    } while (0)

#endif
