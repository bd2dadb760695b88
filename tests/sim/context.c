#include "context.h"

#include <stdarg.h>
#include <stdio.h>

#include "address.h"
#include "capture.h"
#include "event.h"
#include "gpu.h"
#include "module.h"
#include "stream.h"
#include "switches.h"

enum {
    STACK_LIMIT = 64
};

static struct handle *contexts;
static cu_context primaries[SIM_MAX_GPUS];
static _Thread_local cu_context stack[STACK_LIMIT];
static _Thread_local int stack_depth;

cu_context context_current(void)
{
    return stack_depth ? stack[stack_depth - 1] : NULL;
}

static cu_result check_context(cu_context context)
{
    if (!context || !handle_is_valid(contexts, context))
        return SIM_ERR_INVALID_CONTEXT;
    return context->is_alive ? CU_OK : SIM_ERR_CONTEXT_IS_DESTROYED;
}

cu_result context_check_current(void)
{
    return check_context(context_current());
}

/* A primary context keeps its handle through a reset. Any other's is freed with it. */
static void check_not_dangling(cu_context context)
{
    if (context && handle_is_valid(contexts, context) && !context->is_alive &&
        context != primaries[context->gpu])
        sim_abort("the handle of a destroyed context was used");
}

static void wait_for_queues(cu_context context)
{
    for (int i = 0; i < switches.queues; i++)
        mark_wait((struct mark){&context->queues[i], context->queues[i].pushed});
}

cu_result context_drain(cu_context context)
{
    context->drainers++;
    wait_for_queues(context);
    context->drainers--;
    pthread_cond_broadcast(&context->drained);
    return context->error;
}

void context_fault(cu_context context, const char *format, ...)
{
    if (context->error)
        return;
    char why[384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    sim_say("a context on GPU %d has faulted: %s", context->gpu, why);
    context->error = SIM_ERR_ILLEGAL_ADDRESS;
    /* Its queues may be waiting for any context's. */
    FOR_EACH(struct CUctx_st, other, contexts)
    for (int i = 0; i < switches.queues; i++)
        pthread_cond_broadcast(&other->queues[i].work_completed);
}

bool context_has_peer(cu_context context, cu_context peer)
{
    for (size_t i = 0; i < context->peer_count; i++)
        if (context->peer_ids[i] == peer->id)
            return true;
    return false;
}

static cu_context create_context(int gpu)
{
    cu_context context = sim_allocate(sizeof *context);
    context->gpu = gpu;
    context->queues = sim_allocate((size_t)switches.queues * sizeof *context->queues);
    for (int i = 0; i < switches.queues; i++)
        queue_init(&context->queues[i], context);
    pthread_cond_init(&context->drained, NULL);
    handle_add(&contexts, context);
    return context;
}

static void start_context(cu_context context)
{
    context->id = sim_new_id();
    context->is_alive = true;
    context->error = CU_OK;
    context->peer_count = 0;
    context->next_queue = 0;
    context->legacy_stream = stream_create_default(context);
    sim_totals.contexts++;
}

static void stop_context(cu_context context)
{
    context->is_alive = false;
    streams_destroy_all(context);
    events_destroy_all(context);
    modules_destroy_all(context);
    regions_destroy_all(context);
    for (int i = 0; i < switches.queues; i++)
        pthread_cond_signal(&context->queues[i].work_came);
    sim_totals.contexts--;
}

cu_result cuDevicePrimaryCtxRetain(cu_context *context, int device)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    if (!context)
        return CU_ERR_INVALID_VALUE;
    if (!primaries[gpu])
        primaries[gpu] = create_context(gpu);
    if (!primaries[gpu]->is_alive)
        start_context(primaries[gpu]);
    primaries[gpu]->primary_references++;
    *context = primaries[gpu];
    return CU_OK;
}

cu_result cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    cu_context context = primaries[gpu];
    if (!context || !context->primary_references)
        return SIM_ERR_INVALID_CONTEXT;
    if (context->primary_references == 1)
        context_drain(context);
    if (--context->primary_references == 0 && context->is_alive)
        stop_context(context);
    return CU_OK;
}

cu_result cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    if (primaries[gpu] && primaries[gpu]->is_alive) {
        context_drain(primaries[gpu]);
        stop_context(primaries[gpu]);
    }
    return CU_OK;
}

cu_result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    *flags = 0;
    *is_active = primaries[gpu] && primaries[gpu]->is_alive;
    return CU_OK;
}

cu_result cuCtxCreate_v2(cu_context *context, unsigned flags, int device)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    if (!context || flags > 0xff)
        return CU_ERR_INVALID_VALUE;
    if (stack_depth == STACK_LIMIT)
        return CU_ERR_OUT_OF_MEMORY;
    *context = stack[stack_depth++] = create_context(gpu);
    start_context(*context);
    return CU_OK;
}

cu_result cuCtxDestroy_v2(cu_context context)
{
    ENTER(CALL_AFTER_INIT);
    TRY(check_context(context));
    if (context == primaries[context->gpu])
        return SIM_ERR_INVALID_CONTEXT;
    context_drain(context);
    stop_context(context);
    if (context == context_current())
        stack_depth--;
    return CU_OK;
}

cu_result cuCtxGetCurrent(cu_context *context)
{
    ENTER(CALL_AFTER_INIT);
    if (!context)
        return CU_ERR_INVALID_VALUE;
    *context = context_current();
    return CU_OK;
}

cu_result cuCtxSetCurrent(cu_context context)
{
    ENTER(CALL_AFTER_INIT);
    check_not_dangling(context);
    if (context && !handle_is_valid(contexts, context))
        return SIM_ERR_INVALID_CONTEXT;
    if (stack_depth)
        stack_depth--;
    if (context)
        stack[stack_depth++] = context;
    return CU_OK;
}

cu_result cuCtxPushCurrent_v2(cu_context context)
{
    ENTER(CALL_AFTER_INIT);
    check_not_dangling(context);
    TRY(check_context(context));
    if (stack_depth == STACK_LIMIT)
        return CU_ERR_OUT_OF_MEMORY;
    stack[stack_depth++] = context;
    return CU_OK;
}

cu_result cuCtxPopCurrent_v2(cu_context *context)
{
    ENTER(CALL_HAS_CONTEXT);
    *context = stack[--stack_depth];
    return CU_OK;
}

cu_result cuCtxGetDevice(int *device)
{
    ENTER(CALL_HAS_CONTEXT);
    if (!device)
        return CU_ERR_INVALID_VALUE;
    *device = gpu_device(context_current()->gpu);
    return CU_OK;
}

cu_result cuCtxGetId(cu_context context, unsigned long long *id)
{
    ENTER(CALL_AFTER_INIT);
    check_not_dangling(context);
    if (!context)
        context = context_current();
    TRY(check_context(context));
    if (!id)
        return CU_ERR_INVALID_VALUE;
    *id = context->id;
    return CU_OK;
}

cu_result cuCtxSynchronize(void)
{
    ENTER(CALL_IN_CONTEXT);
    cu_context context = context_current();
    TRY(capture_check_context_wait(context));
    wait_for_queues(context);
    return context->error;
}

cu_result cuCtxDisablePeerAccess(cu_context peer)
{
    ENTER(CALL_IN_CONTEXT);
    cu_context context = context_current();
    TRY(check_context(peer));
    for (size_t i = 0; i < context->peer_count; i++)
        if (context->peer_ids[i] == peer->id) {
            context->peer_ids[i] = context->peer_ids[--context->peer_count];
            return CU_OK;
        }
    return CU_ERR_PEER_NOT_ENABLED;
}

cu_result cuCtxEnablePeerAccess(cu_context peer, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT);
    cu_context context = context_current();
    TRY(check_context(peer));
    if (flags)
        return CU_ERR_INVALID_VALUE;
    if (peer->gpu == context->gpu || switches.peer == PEER_NONE)
        return SIM_ERR_PEER_ACCESS_UNSUPPORTED;
    if (context_has_peer(context, peer))
        return SIM_ERR_PEER_ACCESS_ALREADY_ENABLED;
    context->peer_ids = sim_append(context->peer_ids, context->peer_count, sizeof peer->id);
    context->peer_ids[context->peer_count++] = peer->id;
    return CU_OK;
}
