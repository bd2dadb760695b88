#include "capture.h"

#include "event.h"

struct capture {
    struct handle handle;
    uint64_t id, thread;
    int mode;
    cu_stream origin;
    cu_graph graph;
    bool is_invalidated;
};

static struct handle *captures;
static _Thread_local int thread_mode = SIM_CAPTURE_MODE_GLOBAL;

static cu_result invalidate(struct capture *capture, cu_result error, const char *why)
{
    if (!capture->is_invalidated)
        sim_say("a stream's capture is invalidated: %s", why);
    capture->is_invalidated = true;
    return error;
}

static cu_result check_intact(const struct capture *capture)
{
    return capture->is_invalidated ? SIM_ERR_STREAM_CAPTURE_INVALIDATED : CU_OK;
}

static struct capture *capture_with_id(uint64_t id)
{
    FOR_EACH(struct capture, capture, captures)
    if (capture->id == id)
        return capture;
    return NULL;
}

cu_result capture_add(cu_stream stream, struct step step)
{
    if (stream->capture->is_invalidated) {
        free(step.command);
        return SIM_ERR_STREAM_CAPTURE_INVALIDATED;
    }
    graph_extend(stream->capture->graph, step, &stream->tips);
    return CU_OK;
}

cu_result capture_record_event(cu_stream stream, cu_event event)
{
    TRY(check_intact(stream->capture));
    event->capture_id = stream->capture->id;
    node_set_clear(&event->tips);
    node_set_merge(&event->tips, &stream->tips);
    return CU_OK;
}

cu_result capture_wait_event(cu_stream stream, cu_event event)
{
    if (stream->capture)
        TRY(check_intact(stream->capture));
    if (!event->capture_id) {
        if (!stream->capture || !event->mark.queue)
            return CU_OK;
        return invalidate(stream->capture, SIM_ERR_STREAM_CAPTURE_ISOLATION,
                          "it waited for an event from outside, without the external flag");
    }
    struct capture *capture = capture_with_id(event->capture_id);
    if (!capture)
        return CU_ERR_INVALID_VALUE;
    TRY(check_intact(capture));
    if (stream == stream->context->legacy_stream)
        return invalidate(capture, SIM_ERR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream waited for one of its events");
    if (stream->capture && stream->capture != capture)
        return invalidate(stream->capture, SIM_ERR_STREAM_CAPTURE_MERGE,
                          "it waited for an event of another capture");
    stream->capture = capture;
    node_set_merge(&stream->tips, &event->tips);
    return CU_OK;
}

cu_result capture_refuse(cu_stream stream, const char *why)
{
    if (!stream->capture)
        return CU_OK;
    return invalidate(stream->capture, SIM_ERR_STREAM_CAPTURE_UNSUPPORTED, why);
}

static bool forbids_unsafe_calls(const struct capture *capture)
{
    if (thread_mode == CU_CAPTURE_MODE_RELAXED || capture->mode == CU_CAPTURE_MODE_RELAXED)
        return false;
    return capture->thread == sim_thread_id() ||
           (thread_mode == SIM_CAPTURE_MODE_GLOBAL && capture->mode == SIM_CAPTURE_MODE_GLOBAL);
}

cu_result capture_check_unsafe_call(const char *symbol)
{
    cu_result result = CU_OK;
    FOR_EACH(struct capture, capture, captures)
    {
        if (forbids_unsafe_calls(capture)) {
            sim_say("the capture mode forbids %s", symbol);
            result = invalidate(capture, SIM_ERR_STREAM_CAPTURE_UNSUPPORTED, "an unsafe call");
        }
    }
    return result;
}

/* The capture that work on `stream` would implicitly depend on, if any. */
static struct capture *implicit_capture(cu_stream stream)
{
    if (!captures || stream != stream->context->legacy_stream)
        return NULL;
    FOR_EACH(struct CUstream_st, other, all_streams)
    if (other->context == stream->context && other->is_blocking && other->capture)
        return other->capture;
    return NULL;
}

cu_result capture_check_legacy_use(cu_stream stream)
{
    struct capture *capture = implicit_capture(stream);
    if (!capture)
        return CU_OK;
    return invalidate(capture, SIM_ERR_STREAM_CAPTURE_IMPLICIT,
                      "it is a blocking stream, and the legacy stream was used");
}

cu_result capture_check_context_wait(cu_context context)
{
    FOR_EACH(struct CUstream_st, stream, all_streams)
    if (stream->context == context)
        TRY(capture_refuse(stream, "its context was synchronised"));
    return CU_OK;
}

cu_result capture_check_event_query(cu_event event)
{
    if (!event->capture_id)
        return CU_OK;
    struct capture *capture = capture_with_id(event->capture_id);
    if (!capture)
        return CU_ERR_INVALID_VALUE;
    return invalidate(capture, SIM_ERR_CAPTURED_EVENT, "one of its events was queried");
}

static void leave_capture(cu_stream stream)
{
    stream->capture = NULL;
    node_set_clear(&stream->tips);
}

/* Returns its graph. */
static cu_graph end_capture(struct capture *capture)
{
    FOR_EACH(struct CUstream_st, stream, all_streams)
    if (stream->capture == capture)
        leave_capture(stream);
    cu_graph graph = capture->graph;
    graph->is_being_captured = false;
    handle_remove(&captures, capture);
    free(capture);
    return graph;
}

void capture_forget_stream(cu_stream stream)
{
    if (stream->capture && stream->capture->origin == stream)
        graph_destroy(end_capture(stream->capture));
    leave_capture(stream);
}

static bool is_mode(int mode)
{
    return mode >= SIM_CAPTURE_MODE_GLOBAL && mode <= CU_CAPTURE_MODE_RELAXED;
}

cu_result cuStreamBeginCapture_v2(cu_stream stream, int mode)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!is_mode(mode))
        return CU_ERR_INVALID_VALUE;
    if (stream == stream->context->legacy_stream)
        return SIM_ERR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return SIM_ERR_ILLEGAL_STATE;
    struct capture *capture = sim_allocate(sizeof *capture);
    capture->id = sim_new_id();
    capture->thread = sim_thread_id();
    capture->mode = mode;
    capture->origin = stream;
    capture->graph = graph_create();
    capture->graph->is_being_captured = true;
    handle_add(&captures, capture);
    stream->capture = capture;
    return CU_OK;
}

cu_result cuStreamEndCapture(cu_stream stream, cu_graph *graph)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return SIM_ERR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return invalidate(capture, SIM_ERR_STREAM_CAPTURE_UNMATCHED, "another stream ended it");
    if (capture->mode != CU_CAPTURE_MODE_RELAXED && capture->thread != sim_thread_id())
        return invalidate(capture, SIM_ERR_STREAM_CAPTURE_WRONG_THREAD, "another thread ended it");
    cu_result result = check_intact(capture);
    if (result == CU_OK && !graph_ends_in(capture->graph, &stream->tips))
        result = SIM_ERR_STREAM_CAPTURE_UNJOINED;
    cu_graph captured = end_capture(capture);
    if (graph)
        *graph = result == CU_OK ? captured : NULL;
    if (!graph || result != CU_OK)
        graph_destroy(captured);
    return result;
}

cu_result cuStreamGetCaptureInfo_v2(cu_stream stream, int *status, uint64_t *id, cu_graph *graph,
                                    const cu_node **dependencies, size_t *dependency_count)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!status)
        return CU_ERR_INVALID_VALUE;
    if (implicit_capture(stream))
        return SIM_ERR_STREAM_CAPTURE_IMPLICIT;
    const struct capture *capture = stream->capture;
    if (!capture || capture->is_invalidated) {
        *status = capture ? SIM_CAPTURE_INVALIDATED : 0;
        return CU_OK;
    }
    *status = CU_CAPTURE_ACTIVE;
    if (id)
        *id = capture->id;
    if (graph)
        *graph = capture->graph;
    if (dependencies)
        *dependencies = stream->tips.nodes;
    if (dependency_count)
        *dependency_count = stream->tips.count;
    return CU_OK;
}

cu_result cuThreadExchangeStreamCaptureMode(int *mode)
{
    ENTER(CALL_AFTER_INIT);
    if (!mode || !is_mode(*mode))
        return CU_ERR_INVALID_VALUE;
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CU_OK;
}
