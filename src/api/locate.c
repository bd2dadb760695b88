/* Where a call's buffers lie and what its stream is, and from that how the call will run. */
#include "api/arguments.h"
#include "base/recorder.h"
#include "link/notice.h"
#include "link/path.h"
#include "multinode/multinode.h"

#define refuse(...) error_set(FERRY_ERR_ARGUMENT, __VA_ARGS__)

enum {
    MOST_POINTERS = 3,
    CALLS_RECALLED = 4
};

/* The memory that decides how a call runs. */
struct pointers {
    struct earlier_calls earlier;
    int count;
    const struct pointer *pointers[MOST_POINTERS];
    struct place *places[MOST_POINTERS];
    unsigned kinds; /* a bit for each enum pointer_kind */
    cu_result failure;
};

static bool has_kind(const struct pointers *all, enum pointer_kind kind)
{
    return all->kinds & 1U << kind;
}

static bool lies_in(uint64_t address, const struct buffer *buffer)
{
    const struct pointer *pointer = &buffer->pointer;
    return buffer->bytes && pointer->kind == POINTER_DEVICE &&
           (pointer->is_exportable || pointer->is_pooled) &&
           address - pointer->start < pointer->bytes;
}

static bool recall_pointer(struct earlier_calls earlier, uint64_t address, struct pointer *pointer)
{
    for (size_t age = 1; age <= size_min(earlier.count, CALLS_RECALLED); age++) {
        const struct request *call = &earlier.requests[earlier.count - age];
        const struct buffer *known = lies_in(address, &call->send) ? &call->send : &call->recv;
        if (lies_in(address, known)) {
            *pointer = known->pointer;
            pointer->on_device = address;
            return true;
        }
    }
    return false;
}

static void add_pointer(struct pointers *all, struct pointer *pointer, struct place *place)
{
    cu_result result = CU_OK;
    if (!recall_pointer(all->earlier, place->address, pointer))
        result = pointer_inspect((const void *)place->address, pointer);
    if (result != CU_OK)
        all->failure = result;
    all->pointers[all->count] = pointer;
    all->places[all->count++] = place;
    all->kinds |= 1U << pointer->kind;
}

static ferry_status add_buffer(struct pointers *all, struct buffer *buffer, const char *name)
{
    if (!buffer->bytes)
        return FERRY_OK;
    add_pointer(all, &buffer->pointer, &buffer->place);
    return buffer_check_room(buffer, name);
}

static ferry_status attach_late(ferry_comm *comm, const struct pointers *all, ferry_stream stream)
{
    const struct pointer *on_gpu = NULL;
    for (int i = 0; i < all->count; i++)
        if (all->pointers[i]->kind >= POINTER_MANAGED)
            on_gpu = all->pointers[i];
    const char *absence = driver_load();
    if (absence)
        return refuse("a stream was passed, but %s", absence);
    cu_context context = on_gpu ? on_gpu->context : NULL;
    if (!on_gpu && cu.stream_context(stream, &context) != CU_OK)
        return refuse("the stream (%p) is not valid", (void *)stream);
    struct gpu *gpu = NULL;
    if (context)
        TRY(gpu_for_context(context, &gpu));
    else
        TRY(gpu_for_device(on_gpu ? on_gpu->device : 0, &gpu));
    TRY(path_attach_late(&comm->links, gpu));
    if (comm->links.path == PATH_CPU && comm->local_size > 1)
        notice_give_alone(&comm->shared->late_gpu_noticed, NOTICE_LATE_GPU,
                          "the communicator was made with no GPU. Call cudaSetDevice before making "
                          "it, or name the device in its options.");
    return comm_attach_gpu(comm);
}

/* Sets `foreign` if it belongs to another context on the communicator's GPU. */
static ferry_status inspect_stream(const struct gpu *gpu, struct call_stream *stream,
                                   cu_context *foreign)
{
    cu_context context = NULL;
    cu_result result = cu.stream_context(stream->handle, &context);
    if (result == CU_ERR_INVALID_HANDLE || result == CU_ERR_CONTEXT_DESTROYED)
        return refuse("the stream (%p) is not valid: %s", (void *)stream->handle,
                      driver_error_name(result));
    TRY_CUDA(result, "inspect the stream");
    if (context != gpu->context) {
        *foreign = context;
        int device = -1;
        cu.context_set(context);
        cu.context_device(&device);
        cu.context_set(gpu->context);
        if (device != gpu->device)
            return refuse("the stream (%p) belongs to device %d, but this rank of the communicator "
                          "uses device %d",
                          (void *)stream->handle, device, gpu->device);
    }
    int capture = 0;
    uint64_t id = 0;
    TRY_CUDA(cu.capture_info(stream->handle, &capture, &id, &stream->graph, NULL, NULL),
             "inspect the stream");
    if (capture > CU_CAPTURE_ACTIVE)
        return refuse(
            "an earlier CUDA error of the program's own has invalidated the stream's capture");
    stream->capture = capture ? id + 1 : 0;
    if (!capture)
        TRY_CUDA(cu.stream_id(stream->handle, &stream->id), "inspect the stream");
    return FERRY_OK;
}

static enum space space_of(const struct gpu *gpu, const struct pointer *pointer)
{
    if (pointer->kind == POINTER_MANAGED)
        return SPACE_DEVICE;
    if (pointer->kind != POINTER_DEVICE)
        return SPACE_HOST;
    bool is_own =
        pointer->device == gpu->device && (!pointer->context || pointer->context == gpu->context);
    return is_own ? SPACE_DEVICE : SPACE_FOREIGN;
}

/* Where kernels find pinned memory, if this call is to queue work on it. Otherwise 0. */
static cu_address pinned_on_device(const struct request *request, const struct pointer *pointer,
                                   const struct place *place)
{
    if (pointer->kind != POINTER_PINNED ||
        !(request->stream.capture || request->comm->links.wishes.flags & FERRY_QUEUE_PINNED))
        return 0;
    struct pointer here;
    pointer_inspect((const void *)place->address, &here);
    return here.on_device;
}

/* Why the call cannot be queued, or NULL. */
static const char *place_pointers(const struct request *request, const struct pointers *all,
                                  cu_context foreign)
{
    const struct runner *runner = &request->comm->links.runner;
    const char *obstacle = NULL;
    cu_address aliases[MOST_POINTERS];
    for (int i = 0; i < all->count; i++) {
        struct place *place = all->places[i];
        place->space = space_of(runner->gpu, all->pointers[i]);
        aliases[i] = pinned_on_device(request, all->pointers[i], place);
        if (place->space != SPACE_DEVICE && !aliases[i])
            obstacle = place->space == SPACE_HOST ? "pageable host memory"
                                                  : "memory of another context or GPU";
    }
    if (request->comm->multinode && !obstacle)
        obstacle = multinode_find_obstacle(request->comm);
    if (runner->waits == WAIT_BY_HOST)
        obstacle = "a rank whose calls block the host";
    /* Neither a graph nor the search for races follows a call onto the stand-in. */
    if (foreign && (request->stream.capture || recorder))
        obstacle = "a stream of another context";
    for (int i = 0; i < all->count && !obstacle; i++)
        if (aliases[i])
            *all->places[i] = (struct place){aliases[i], SPACE_DEVICE};
    return obstacle;
}

/* Ferry's kernels and events work only on the streams of their own context. */
static ferry_status use_stand_in(struct request *request, cu_context foreign)
{
    cu_stream stand_in = NULL;
    TRY(queue_stand_in(request->comm->queue, &stand_in));
    TRY_CUDA(cu.stream_id(stand_in, &request->stream.id), "inspect the stream");
    request->foreign_context = foreign;
    request->foreign_stream = request->stream.handle;
    request->stream.handle = stand_in;
    return FERRY_OK;
}

/* A call in device memory of the rank's own is queued if the one before it was, on that stream. */
static bool follows_latest_call(struct request *request, const struct pointers *all)
{
    if (!all->earlier.count || all->kinds != 1U << POINTER_DEVICE)
        return false;
    const struct request *latest = &all->earlier.requests[all->earlier.count - 1];
    if (latest->comm != request->comm || request->comm->multinode || !request_is_queued(latest) ||
        latest->foreign_context || latest->stream.handle != request->stream.handle)
        return false;
    for (int i = 0; i < all->count; i++)
        if ((all->places[i]->space = space_of(comm_gpu(request->comm), all->pointers[i])) !=
            SPACE_DEVICE)
            return false;
    request->stream = latest->stream;
    request->signature.captured = latest->signature.captured;
    request->memory = MEMORY_STAGED;
    return true;
}

static ferry_status locate_with_gpu(struct request *request, const struct pointers *all,
                                    bool is_on_host)
{
    cu_context foreign = NULL;
    TRY(inspect_stream(comm_gpu(request->comm), &request->stream, &foreign));
    const char *obstacle = place_pointers(request, all, foreign);
    if (obstacle && request->stream.capture)
        return refuse("%s cannot be captured in a graph", obstacle);
    request->signature.captured = request->stream.capture != 0;
    if (obstacle)
        request->memory = is_on_host ? MEMORY_HOST : MEMORY_BLOCKING;
    else
        request->memory = MEMORY_STAGED;
    request->follows_stream = obstacle != NULL;
    return foreign && !obstacle ? use_stand_in(request, foreign) : FERRY_OK;
}

static bool is_capturing(ferry_stream stream)
{
    int capture = 0;
    return stream && !driver_load() &&
           cu.capture_info(stream, &capture, NULL, NULL, NULL, NULL) == CU_OK && capture;
}

ferry_status arguments_locate(const struct arguments *arguments, struct earlier_calls earlier,
                              struct request *request)
{
    ferry_comm *comm = request->comm;
    bool is_collective = operation_is_collective(arguments->operation);
    struct pointers all;
    all.earlier = earlier;
    all.count = 0;
    all.kinds = 0;
    all.failure = CU_OK;
    struct pointer scale;
    TRY(add_buffer(&all, &request->send, is_collective ? "send" : "buffer"));
    TRY(add_buffer(&all, &request->recv, is_collective ? "recv" : "buffer"));
    request->scale_place = place_on_host(request->scale.address);
    if (request->scale.address)
        add_pointer(&all, &scale, &request->scale_place);
    /* Even an empty buffer tells whether the caller expects to wait. */
    struct place empty = request->recv.place.address ? request->recv.place : request->send.place;
    if (!all.count && empty.address) {
        add_pointer(&all, &scale, &empty);
        all.count = scale.kind >= POINTER_MANAGED || !arguments->stream;
    }

    if (comm_gpu(comm))
        TRY_CUDA(all.failure, "tell device memory from host memory");

    request->stream = (struct call_stream){.handle = arguments->stream};
    request->memory = MEMORY_HOST;
    request->pointer_kinds = all.kinds;
    request->follows_stream = has_kind(&all, POINTER_PINNED);
    bool is_on_host = all.count
                          ? !has_kind(&all, POINTER_DEVICE) && !has_kind(&all, POINTER_MANAGED)
                          : !arguments->stream;
    bool queues_pinned = request->follows_stream && comm->links.wishes.flags & FERRY_QUEUE_PINNED;
    if (is_on_host && !arguments->stream && !queues_pinned)
        return FERRY_OK;
    if (!comm_gpu(comm) && is_on_host && !is_capturing(arguments->stream)) {
        request->follows_stream = !driver_load();
        return FERRY_OK;
    }
    if (!comm_gpu(comm))
        TRY(attach_late(comm, &all, arguments->stream));
    if (follows_latest_call(request, &all))
        return FERRY_OK;
    struct gpu_visit visit = gpu_enter(comm_gpu(comm));
    ferry_status status = locate_with_gpu(request, &all, is_on_host);
    gpu_leave(comm_gpu(comm), visit);
    return status;
}
