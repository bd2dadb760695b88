#include "exec/side_streams.h"

#include <sched.h>

#include "base/clock.h"
#include "base/flag.h"
#include "base/sizes.h"
#include "exec/queue.h"
#include "ferry_buffers.h"
#include "kernels/kernel_grid.h"

/* A stream that has not answered in this time is taken to be held up, and the next is tried. */
#define PROBE_PATIENCE MILLISECOND
#define BELL_PATIENCE (MILLISECOND / 10)
#define MOST_SHORT_COPY (64 * KIB)
#define MOST_COMPUTE_UPLOAD (32 * KIB)

static bool has_probe_out(const struct side_stream *side)
{
    return cu.event_query(side->probe) == CU_ERR_NOT_READY;
}

/* The write makes sure that the probe passes through the hardware queue. Where the driver has no
 * memory operations, the event alone must do. */
static ferry_status send_probe(const struct gpu *gpu, const struct side_stream *side)
{
    cu_memory_operation write = {.operation = CU_OPERATION_WRITE_64, .address = gpu->word};
    cu.memory_operations(side->stream, 1, &write, 0);
    TRY_CUDA(cu.event_record(side->probe, side->stream, 0), "record an event");
    return FERRY_OK;
}

static bool answers_within(const struct side_stream *side, int64_t patience)
{
    for (int64_t deadline = clock_now() + patience; has_probe_out(side); sched_yield())
        if (clock_now() >= deadline)
            return false;
    return true;
}

/* `among` has a bit for each stream. Gives -1 if all those are busy. */
static int find_idle(const struct gpu *gpu, unsigned among)
{
    for (int step = 0; step < GPU_SIDE_STREAMS; step++) {
        int index = (gpu->next_side_stream + step) % GPU_SIDE_STREAMS;
        if (among & 1U << index && !gpu->side_streams[index].is_taken &&
            !has_probe_out(&gpu->side_streams[index]))
            return index;
    }
    return -1;
}

/* The driver chooses a hardware queue afresh for an idle stream, and takes a held one only if none
 * is idle. So only the latest probe's answer counts, since later probes would keep the free queue
 * busy. A stream that answers late, as all may on a time-sliced GPU, gets another and more time. */
static ferry_status probe_streams(struct gpu *gpu, cu_stream *stream)
{
    int64_t start = clock_now();
    int64_t patience = PROBE_PATIENCE;
    unsigned probed = 0;
    int latest = -1;
    while (latest < 0 || !answers_within(&gpu->side_streams[latest], patience)) {
        int next = find_idle(gpu, probed);
        if (next >= 0)
            patience = clock_now() - start;
        else
            next = find_idle(gpu, ~probed);
        if (next < 0) {
            sched_yield();
            continue;
        }
        TRY(send_probe(gpu, &gpu->side_streams[next]));
        probed |= 1U << next;
        latest = next;
    }
    /* The event may be done before the driver counts the queue as idle. */
    TRY_CUDA(cu.stream_synchronize(gpu->side_streams[latest].stream), "test a stream");
    gpu->next_side_stream = latest;
    gpu->side_streams[latest].is_taken = true;
    *stream = gpu->side_streams[latest].stream;
    return FERRY_OK;
}

ferry_status side_stream_take(struct gpu *gpu, cu_stream *stream)
{
    *stream = gpu->stream;
    if (!gpu->heaps && queue_all_are_drained(gpu))
        return FERRY_OK;
    pthread_mutex_lock(&gpu->side_streams_lock);
    ferry_status status = probe_streams(gpu, stream);
    pthread_mutex_unlock(&gpu->side_streams_lock);
    return status;
}

ferry_status side_stream_finish(struct gpu *gpu, cu_result queued, cu_stream stream,
                                const char *what)
{
    cu_result result = queued == CU_OK ? cu.stream_synchronize(stream) : queued;
    side_stream_give(gpu, stream);
    TRY_CUDA(result, what);
    return FERRY_OK;
}

void side_stream_give(struct gpu *gpu, cu_stream stream)
{
    for (int index = 0; index < GPU_SIDE_STREAMS; index++)
        if (gpu->side_streams[index].stream == stream)
            gpu->side_streams[index].is_taken = false;
}

typedef cu_result copy_function(cu_address to, cu_address from, size_t bytes, cu_stream stream);

static ferry_status copy_with(copy_function *queue, struct gpu *gpu, void *to, const void *from,
                              size_t bytes)
{
    struct gpu_visit visit = gpu_enter(gpu);
    cu_stream stream = NULL;
    ferry_status status = side_stream_take(gpu, &stream);
    if (status == FERRY_OK)
        status = side_stream_finish(gpu, queue((cu_address)to, (cu_address)from, bytes, stream),
                                    stream, "copy to or from the GPU");
    gpu_leave(gpu, visit);
    return status;
}

ferry_status side_stream_copy(struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    return copy_with(cu.copy, gpu, to, from, bytes);
}

/* Within one GPU the driver's copy is a kernel too, and each costs a launch. Between two it takes a
 * copy engine, which need not wait for the program's kernels to make room. */
static cu_result queue_all(const struct gpu *gpu, const struct device_copy *copies, size_t count,
                           cu_stream stream)
{
    struct combine_args args = {.op = COMBINE_COPY};
    uint16_t operands = 0;
    for (const struct device_copy *copy = copies; copy < copies + count; copy++) {
        if (!copy->is_on_one_gpu || count == 1) {
            cu_result result = cu.copy(copy->to, copy->from, copy->bytes, stream);
            if (result != CU_OK)
                return result;
            continue;
        }
        args.tasks[args.task_count++] = (struct kernel_task){
            .bytes = copy->bytes, .first_operand = operands, .source_count = 1, .target_count = 1};
        args.operands[operands++] = copy->from;
        args.operands[operands++] = copy->to;
    }
    return kernels_combine(&gpu->kernels, FERRY_UINT8, &args, stream);
}

static bool is_short(const struct device_copy *copy)
{
    return copy->is_on_one_gpu && copy->bytes <= MOST_SHORT_COPY &&
           (copy->to | copy->from | copy->bytes) % sizeof(uint32_t) == 0;
}

/* False if they stay silent for longer than a short copy takes. The driver then tells why. */
static bool hear(const struct bells *bells, unsigned count)
{
    int64_t deadline = clock_now() + BELL_PATIENCE;
    for (unsigned i = 0; i < count; i++)
        while (flag_load(&bells->words[i]) != bells->rings)
            if (clock_now() > deadline)
                return false;
    return true;
}

static cu_result queue_short(const struct gpu *gpu, const struct device_copy *copy,
                             const struct bells *bells, cu_stream stream, unsigned *ringing)
{
    bool has_vectors = (copy->to | copy->from | copy->bytes) % GRID_VECTOR_BYTES == 0;
    struct short_copy_args args = {.to = copy->to,
                                   .from = copy->from,
                                   .bells = bells->on_device,
                                   .ring = bells->rings,
                                   .bytes = (uint32_t)copy->bytes,
                                   .word_bytes =
                                       has_vectors ? GRID_VECTOR_BYTES : sizeof(uint32_t)};
    return kernels_short_copy(&gpu->kernels, &args, stream, ringing);
}

/* A probed stream must be idle in the driver's eyes when it is given back, so it gets no bell. */
static ferry_status copy_on(struct gpu *gpu, const struct device_copy *copies, size_t count,
                            struct bells *bells, cu_stream stream)
{
    bool has_bells = bells->words && stream == gpu->stream && !gpu->is_time_sliced;
    cu_memory_operation ring = {
        .operation = CU_OPERATION_WRITE_64, .address = bells->on_device, .value = ++bells->rings};
    cu_result result = CU_OK;
    unsigned ringing = 0;
    if (has_bells && count == 1 && is_short(copies)) {
        result = queue_short(gpu, copies, bells, stream, &ringing);
    } else {
        result = queue_all(gpu, copies, count, stream);
        ringing = has_bells && cu.memory_operations(stream, 1, &ring, 0) == CU_OK;
    }
    if (result == CU_OK && ringing && hear(bells, ringing))
        return FERRY_OK;
    return side_stream_finish(gpu, result, stream, "copy between ranks' GPU memory");
}

ferry_status side_stream_copy_all(struct gpu *gpu, const struct device_copy *copies, size_t count,
                                  struct bells *bells)
{
    struct gpu_visit visit = gpu_enter(gpu);
    cu_stream stream = NULL;
    ferry_status status = side_stream_take(gpu, &stream);
    if (status == FERRY_OK)
        status = copy_on(gpu, copies, count, bells, stream);
    gpu_leave(gpu, visit);
    return status;
}

ferry_status side_stream_combine(struct gpu *gpu, ferry_type type, struct combine_args *args)
{
    struct gpu_visit visit = gpu_enter(gpu);
    cu_stream stream = NULL;
    ferry_status status = side_stream_take(gpu, &stream);
    if (status == FERRY_OK)
        status = side_stream_finish(gpu, kernels_combine(&gpu->kernels, type, args, stream), stream,
                                    "reduce on the GPU");
    gpu_leave(gpu, visit);
    return status;
}

static cu_result queue_in_two_rows(cu_address to, cu_address from, size_t bytes, cu_stream stream)
{
    size_t half = bytes / 2;
    cu_rows rows = {.from = {.memory_type = CU_MEMORY_UNIFIED, .address = from, .pitch = half},
                    .to = {.memory_type = CU_MEMORY_UNIFIED, .address = to, .pitch = half},
                    .row_bytes = half,
                    .rows = 2};
    cu_result result = cu.copy_rows(&rows, stream);
    return result == CU_OK && bytes % 2
               ? queue_in_two_rows(to + bytes - 2, from + bytes - 2, 2, stream)
               : result;
}

/* The driver does a small upload on the compute engine, which on a time-sliced GPU costs a process
 * switch, 15 times the copy. One of two rows takes a copy engine, which is otherwise slower. */
ferry_status side_stream_upload(struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    bool takes_rows = gpu->is_time_sliced && bytes > 1 && bytes <= MOST_COMPUTE_UPLOAD;
    return copy_with(takes_rows ? queue_in_two_rows : cu.copy, gpu, to, from, bytes);
}

int ferry_context_is_idle(const void *near)
{
    /* With no communicator on a GPU, asking need not load Ferry's kernels into the context. */
    struct gpu *gpu = NULL;
    return !gpu_first() || gpu_for_address(near, &gpu) != FERRY_OK || !gpu ||
           queue_all_are_drained(gpu);
}

/* Not one of those above: the borrower may queue waits on it. */
ferry_status ferry_stream_borrow(const void *near, ferry_stream *stream)
{
    if (!stream)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_stream_borrow: stream is NULL");
    struct gpu *gpu = NULL;
    TRY(gpu_for_address(near, &gpu));
    *stream = gpu ? gpu->lent_stream : NULL;
    return FERRY_OK;
}

ferry_status ferry_stream_wait(ferry_stream stream)
{
    cu_context context = NULL;
    if (driver_load() || (!stream && (cu.context_current(&context) != CU_OK || !context)))
        return FERRY_OK;
    TRY_CUDA(cu.stream_synchronize(stream), "wait for the stream");
    return FERRY_OK;
}
