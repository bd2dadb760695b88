#include "contexts.h"

#include <pthread.h>

#include "board.h"
#include "ledger.h"
#include "real.h"

/* Of a device that is first on its GPU, this holds only the runtime's context and the peers. */
static struct primary {
    cu_context _Atomic context;
    size_t references;
    _Atomic bool is_held_by_runtime;
    unsigned flags;
    _Atomic uint64_t peers;
} primaries[PLAN_MOST_GPUS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

const struct device *context_device(cu_context context)
{
    if (!context)
        return device_at(0);
    for (int ordinal = 0; ordinal < devices_count(); ordinal++)
        if (primaries[device_at(ordinal)->gpu].context == context)
            return device_at(ordinal);
    const struct device *device = ledger_device(CONTEXTS, (word)context);
    int ordinal = 0;
    if (!device && devices_real_count() > 1 && real.context_push(context) == CU_OK) {
        real.context_device(&ordinal);
        real.context_pop(&context);
    }
    return device ? device : device_first_on(ordinal);
}

const struct device *context_current_device(void)
{
    cu_context context = NULL;
    real.context_current(&context);
    return context_device(context);
}

const struct device *context_stream_device(cu_stream stream)
{
    cu_context context = NULL;
    if (stream <= CU_STREAM_OF_THREAD || real.stream_context(stream, &context) != CU_OK)
        return context_current_device();
    return context_device(context);
}

_Atomic uint64_t *context_peers(const struct device *device)
{
    return &primaries[device->gpu].peers;
}

static cu_result start(const struct device *device)
{
    struct primary *primary = &primaries[device->gpu];
    if (primary->context)
        return CU_OK;
    cu_context context = NULL;
    cu_result result = real.context_create(&context, primary->flags, device->real);
    if (result == CU_OK) {
        primary->context = context;
        board_note_use(device, true);
        real.context_pop(&context);
    }
    return result;
}

static void forget(const struct device *device, cu_context context)
{
    board_note_use(device, false);
    ledger_forget_context(context);
    primaries[device->gpu].peers = 0;
    for (int gpu = 0; gpu < PLAN_MOST_GPUS; gpu++)
        primaries[gpu].peers &= ~device_bit(device);
}

static cu_result stop(const struct device *device)
{
    cu_context context = primaries[device->gpu].context;
    if (!context)
        return CU_OK;
    primaries[device->gpu].context = NULL;
    forget(device, context);
    return real.context_destroy(context);
}

cu_result context_for_runtime(const struct device *device, cu_context *context)
{
    struct primary *primary = &primaries[device->gpu];
    cu_result result = CU_OK;
    pthread_mutex_lock(&lock);
    if (!device->is_first) {
        result = start(device);
        *context = primary->context;
    } else if ((result = real.primary_retain(context, device->real)) == CU_OK) {
        /* Retaining starts it again after a reset. */
        if (primary->is_held_by_runtime)
            real.primary_release(device->real);
        primary->context = *context;
        board_note_use(device, true);
    }
    if (result == CU_OK)
        primary->is_held_by_runtime = true;
    pthread_mutex_unlock(&lock);
    return result;
}

static cu_result enter(const struct device *device)
{
    struct primary *primary = &primaries[device->gpu];
    cu_context context = primary->context;
    bool is_known = context && !device->is_first && primary->is_held_by_runtime;
    cu_result result = is_known ? CU_OK : context_for_runtime(device, &context);
    return result == CU_OK ? real.context_set(context) : result;
}

cu_result context_bind_thread(void)
{
    cu_context context = NULL;
    real.context_current(&context);
    return context ? CU_OK : enter(device_at(0));
}

static int note_context(cu_context context, const struct device *device)
{
    bool is_noted =
        ledger_note(CONTEXTS, (struct record){.start = (word)context, .device = device});
    return is_noted ? CU_OK : CU_ERR_OUT_OF_MEMORY;
}

int create_context(struct call *call)
{
    const struct device *device = device_translate_word(call, call->detail);
    int result = forward(call);
    return result == CU_OK ? note_context(*(cu_context *)pointer_in(call, 0), device) : result;
}

int create_green_context(struct call *call)
{
    const struct device *device = device_translate_word(call, call->detail);
    cu_context context = NULL;
    int result = forward(call);
    if (result == CU_OK)
        result = real.context_from_green(&context, *(void **)pointer_in(call, 0));
    return result == CU_OK ? note_context(context, device) : result;
}

int destroy_context(struct call *call)
{
    cu_context context = pointer_in(call, 0);
    for (int gpu = 0; context && gpu < PLAN_MOST_GPUS; gpu++)
        if (primaries[gpu].context == context)
            return CU_ERR_INVALID_CONTEXT;
    if (ledger_device(CONTEXTS, (word)context)) {
        ledger_forget(CONTEXTS, (word)context);
        ledger_forget_context(context);
    }
    return forward(call);
}

/* `detail` is set in the form that takes a context. */
int get_context_device(struct call *call)
{
    cu_context context = call->detail ? pointer_in(call, 1) : NULL;
    int result = forward(call);
    if (result == CU_OK)
        *(int *)pointer_in(call, 0) =
            (context ? context_device(context) : context_current_device())->ordinal;
    return result;
}

/* For a call that starts the real primary context. */
static int forward_and_note(const struct call *call, const struct device *device)
{
    int result = forward(call);
    if (result == CU_OK && device)
        board_note_use(device, true);
    return result;
}

int retain_primary(struct call *call)
{
    cu_context *context = pointer_in(call, 0);
    const struct device *device = device_translate_word(call, 1);
    if (!device || device->is_first || !context)
        return forward_and_note(call, device);
    pthread_mutex_lock(&lock);
    cu_result result = start(device);
    primaries[device->gpu].references += result == CU_OK;
    *context = primaries[device->gpu].context;
    pthread_mutex_unlock(&lock);
    return result;
}

/* The real primary context if it runs, without starting it. */
static cu_context running_primary(const struct device *device)
{
    unsigned flags = 0;
    int is_active = 0;
    cu_context context = NULL;
    real.primary_state(device->real, &flags, &is_active);
    if (is_active && real.primary_retain(&context, device->real) == CU_OK)
        real.primary_release(device->real);
    return context;
}

/* For a call that may end the real primary context. */
static int forward_and_forget(struct call *call, const struct device *device, bool always_ends)
{
    cu_context context = device ? running_primary(device) : NULL;
    int result = forward(call);
    if (result == CU_OK && context && (always_ends || !running_primary(device)))
        forget(device, context);
    return result;
}

int release_primary(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    if (!device || device->is_first)
        return forward_and_forget(call, device, false);
    struct primary *primary = &primaries[device->gpu];
    pthread_mutex_lock(&lock);
    cu_result result = primary->references ? CU_OK : CU_ERR_INVALID_CONTEXT;
    if (result == CU_OK && --primary->references == 0 && !primary->is_held_by_runtime)
        result = stop(device);
    pthread_mutex_unlock(&lock);
    return result;
}

static cu_result reset(const struct device *device)
{
    pthread_mutex_lock(&lock);
    cu_result result = stop(device);
    primaries[device->gpu].flags = 0;
    pthread_mutex_unlock(&lock);
    return result;
}

int reset_primary(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    return !device || device->is_first ? forward_and_forget(call, device, true) : reset(device);
}

int get_primary_state(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    int result = forward(call);
    if (result == CU_OK && device && !device->is_first) {
        *(unsigned *)pointer_in(call, 1) = primaries[device->gpu].flags;
        *(int *)pointer_in(call, 2) = primaries[device->gpu].context != NULL;
    }
    return result;
}

static cu_result set_flags(const struct device *device, unsigned flags)
{
    if (flags & ~CU_CONTEXT_FLAGS)
        return CU_ERR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    cu_context context = primaries[device->gpu].context;
    primaries[device->gpu].flags = flags;
    cu_result result = CU_OK;
    /* Before CUDA 12.1, a running context keeps its flags. */
    if (context && real.context_set_flags && (result = real.context_push(context)) == CU_OK) {
        result = real.context_set_flags(flags & ~CU_CONTEXT_MAPS_HOST);
        real.context_pop(&context);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int set_primary_flags(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    return !device || device->is_first ? forward(call)
                                       : set_flags(device, (unsigned)call->words[1]);
}

int set_device(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    return !device || device->is_first ? forward_and_note(call, device) : enter(device);
}

int get_device(struct call *call)
{
    int *ordinal = pointer_in(call, 0);
    if (!ordinal)
        return forward(call);
    *ordinal = context_current_device()->ordinal;
    return CU_OK;
}

int init_device(struct call *call)
{
    const struct device *device = device_translate_word(call, 0);
    if (!device || device->is_first)
        return forward(call);
    cu_context context = NULL;
    cu_result result = int_in(call, 2) ? set_flags(device, (unsigned)call->words[1]) : CU_OK;
    return result == CU_OK ? context_for_runtime(device, &context) : result;
}

int set_device_flags(struct call *call)
{
    const struct device *device = context_current_device();
    return device->is_first ? forward(call) : set_flags(device, (unsigned)call->words[0]);
}

/* No virtual GPU is ever busy, so the first of the list is the one that the runtime would take. */
int set_valid_devices(struct call *call)
{
    const int *ordinals = pointer_in(call, 0);
    int length = int_in(call, 1);
    if (!ordinals || length <= 0)
        return forward(call);
    for (int i = 0; i < length; i++)
        if (!device_at(ordinals[i]))
            return CU_ERR_INVALID_DEVICE;
    cu_context context = NULL;
    real.context_current(&context);
    return context ? CU_OK : enter(device_at(ordinals[0]));
}

/* The new context is made at once, or the thread's next call would be on device 0. */
int reset_device(struct call *call)
{
    const struct device *device = context_current_device();
    if (device->is_first)
        return forward_and_forget(call, device, true);
    cu_result result = reset(device);
    return result == CU_OK ? enter(device) : result;
}
