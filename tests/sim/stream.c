#include "stream.h"

#include "capture.h"
#include "switches.h"

struct handle *all_streams;

static cu_stream create_stream(cu_context context)
{
    cu_stream stream = sim_allocate(sizeof *stream);
    stream->context = context;
    stream->id = sim_new_id();
    stream->queue = stream->home = &context->queues[context->next_queue];
    context->next_queue = (context->next_queue + 1) % switches.queues;
    handle_add(&all_streams, stream);
    return stream;
}

cu_stream stream_create_default(cu_context context)
{
    cu_stream stream = create_stream(context);
    stream->is_default = stream->is_blocking = true;
    return stream;
}

static void destroy_stream(cu_stream stream)
{
    capture_forget_stream(stream);
    sim_totals.streams -= !stream->is_default;
    handle_remove(&all_streams, stream);
    free(stream);
}

void streams_destroy_all(cu_context context)
{
    FOR_EACH(struct CUstream_st, stream, all_streams)
    if (stream->context == context)
        destroy_stream(stream);
}

static cu_stream per_thread_stream(cu_context context)
{
    FOR_EACH(struct CUstream_st, stream, all_streams)
    if (stream->context == context && stream->thread == sim_thread_id())
        return stream;
    cu_stream stream = stream_create_default(context);
    stream->thread = sim_thread_id();
    return stream;
}

cu_result stream_resolve(cu_stream *stream)
{
    uintptr_t number = (uintptr_t)*stream;
    if (number <= SIM_STREAM_PER_THREAD) {
        TRY(context_check_current());
        cu_context context = context_current();
        *stream =
            number == SIM_STREAM_PER_THREAD ? per_thread_stream(context) : context->legacy_stream;
    } else if (!handle_is_valid(all_streams, *stream)) {
        return SIM_ERR_INVALID_HANDLE;
    }
    return (*stream)->context->error;
}

void stream_push(cu_stream stream, struct command *command)
{
    stream->end = queue_push(stream->queue, command);
}

static void order_after(cu_stream stream, cu_stream earlier)
{
    if (earlier->queue != stream->queue && !mark_is_reached(earlier->end))
        stream_push(stream, command_waiting_for(stream->context, earlier->end));
}

static void add_implicit_waits(cu_stream stream)
{
    cu_stream legacy = stream->context->legacy_stream;
    if (stream != legacy) {
        if (stream->is_blocking)
            order_after(stream, legacy);
        return;
    }
    FOR_EACH(struct CUstream_st, other, all_streams)
    if (other->context == stream->context && other->is_blocking)
        order_after(stream, other);
}

static cu_result wait_for_room(cu_stream stream)
{
    cu_context context = stream->context;
    struct queue *queue = stream->queue;
    while (context->drainers || queue->depth >= switches.queue_depth)
        sim_wait(context->drainers ? &context->drained : &queue->work_completed);
    return handle_is_valid(all_streams, stream) ? context->error : SIM_ERR_INVALID_HANDLE;
}

static struct queue *choose_queue(cu_stream stream)
{
    if (!mark_is_reached(stream->end))
        return stream->queue;
    for (int index = 0; stream->home->first && index < switches.queues; index++)
        if (!stream->context->queues[index].first)
            return &stream->context->queues[index];
    return stream->home;
}

cu_result stream_submit(cu_stream stream, struct command *command)
{
    if (stream->capture)
        return capture_add(stream, (struct step){.command = command});
    cu_result result = capture_check_legacy_use(stream);
    if (result == CU_OK)
        result = wait_for_room(stream);
    if (result != CU_OK) {
        free(command);
        return result;
    }
    if (switches.streams_move)
        stream->queue = choose_queue(stream);
    add_implicit_waits(stream);
    sim_totals.commands++;
    command->takes_room = true;
    stream_push(stream, command);
    return CU_OK;
}

cu_result stream_wait(cu_stream stream)
{
    cu_context context = stream->context;
    mark_wait(stream->end);
    return context->error;
}

/* The legacy stream is idle only when all blocking streams are. */
static bool find_unfinished_work(cu_stream stream, struct mark *mark)
{
    *mark = stream->end;
    if (stream == stream->context->legacy_stream)
        FOR_EACH(struct CUstream_st, other, all_streams)
    if (other->context == stream->context && other->is_blocking && !mark_is_reached(other->end))
        *mark = other->end;
    return !mark_is_reached(*mark);
}

static cu_result resolve_for_waiting(cu_stream *stream)
{
    TRY(stream_resolve(stream));
    TRY(capture_refuse(*stream, "it was queried or synchronised"));
    return capture_check_legacy_use(*stream);
}

static cu_result create_for_program(cu_stream *stream, unsigned flags)
{
    if (!stream || flags > CU_STREAM_IS_NON_BLOCKING)
        return CU_ERR_INVALID_VALUE;
    if (switches.streams_move)
        TRY(context_drain(context_current()));
    *stream = create_stream(context_current());
    (*stream)->is_blocking = flags != CU_STREAM_IS_NON_BLOCKING;
    sim_totals.streams++;
    return CU_OK;
}

cu_result cuStreamCreate(cu_stream *stream, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT);
    return create_for_program(stream, flags);
}

cu_result cuStreamCreateWithPriority(cu_stream *stream, unsigned flags, int priority)
{
    ENTER(CALL_IN_CONTEXT);
    TRY(create_for_program(stream, flags));
    (*stream)->priority = priority < 0 ? -1 : 0;
    return CU_OK;
}

cu_result cuStreamDestroy_v2(cu_stream stream)
{
    ENTER(CALL_AFTER_INIT);
    if (!handle_is_valid(all_streams, stream))
        return SIM_ERR_INVALID_HANDLE;
    cu_result error = stream->context->error;
    destroy_stream(stream);
    return error;
}

cu_result cuStreamQuery(cu_stream stream)
{
    ENTER(CALL_UNSAFE);
    TRY(resolve_for_waiting(&stream));
    struct mark mark;
    return find_unfinished_work(stream, &mark) ? CU_ERR_NOT_READY : CU_OK;
}

cu_result cuStreamSynchronize(cu_stream stream)
{
    ENTER(CALL_UNSAFE);
    TRY(resolve_for_waiting(&stream));
    if (stream != stream->context->legacy_stream)
        return stream_wait(stream);
    struct mark mark;
    while (find_unfinished_work(stream, &mark))
        mark_wait(mark);
    return stream->context->error;
}

cu_result cuStreamGetCtx(cu_stream stream, cu_context *context)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!context)
        return CU_ERR_INVALID_VALUE;
    *context = stream->context;
    return CU_OK;
}

cu_result cuStreamGetFlags(cu_stream stream, unsigned *flags)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!flags)
        return CU_ERR_INVALID_VALUE;
    *flags = stream->is_blocking ? 0 : CU_STREAM_IS_NON_BLOCKING;
    return CU_OK;
}

cu_result cuStreamGetPriority(cu_stream stream, int *priority)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!priority)
        return CU_ERR_INVALID_VALUE;
    *priority = stream->priority;
    return CU_OK;
}

cu_result cuStreamGetId(cu_stream stream, unsigned long long *id)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!id)
        return CU_ERR_INVALID_VALUE;
    *id = stream->id;
    return CU_OK;
}
