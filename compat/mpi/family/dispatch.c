/* The plug-in's entry: runs each call's handler under the lock, and raises its error. */
#include "core/operation.h"
#include "launch.h"

static call_handler *const handlers[CALL_COUNT] = {
#define HANDLER(symbol, handler, ...) handle_##handler,
    MPI_CALLS(HANDLER)
#undef HANDLER
};

static bool may_need_other_ranks(const struct call *call)
{
    return call_has(call, ARG_COMM) && !call_is(call, ALWAYS) && call_comm(call) != MPI_COMM_SELF;
}

static bool concerns_layer(const struct call *call)
{
    return layer.is_active || layer.is_singleton || call_is(call, ALWAYS) ||
           (layer.serves_windows &&
            (call_has(call, ARG_WINDOW) || call_has(call, ARG_WINDOW_POINTER)));
}

static int dispatch(enum call_index index, word *words, const void *caller)
{
    struct call call = {index, &signatures[index], words, caller};
    if (!concerns_layer(&call) && layer.real[index])
        return call_with_words(layer.real[index], words);
    layer_current_symbol = call.signature->symbol;
    if (call_is(&call, UNLOCKED))
        return handlers[index](&call);
    if (layer.is_singleton && may_need_other_ranks(&call))
        return layer_raise(call_comm(&call), launch_refuse_singleton());
    /* File I/O may take any time, and still end without another rank's help. */
    bool may_be_stuck =
        !call_has(&call, ARG_FILE) && pthread_equal(pthread_self(), layer.main_thread);
    if (may_be_stuck)
        ferry_note_wait(call.signature->symbol, caller);
    layer_lock();
    int error = handlers[index](&call);
    operations_reap_abandoned();
    layer_unlock();
    if (may_be_stuck)
        ferry_note_wait(NULL, NULL);
    if (error < 0)
        return layer_raise(call_comm(&call), error);
    return error;
}

__attribute__((visibility("default"))) plugin_start ferry_mpi_plugin_start;

plugin_handler *ferry_mpi_plugin_start(mpi_function *const *real, bool is_linked)
{
    layer.is_linked = is_linked;
    layer.real = real;
    layer.is_active = ferry_driver_is_present();
    signatures_init();
    return dispatch;
}
