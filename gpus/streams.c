#include "streams.h"

#include <stdatomic.h>

#include "base/log.h"
#include "contexts.h"
#include "real.h"

int get_stream_device(struct call *call)
{
    int result = forward(call);
    if (result == CU_OK)
        *(int *)pointer_in(call, 1) = context_stream_device(pointer_in(call, 0))->ordinal;
    return result;
}

/* A destroyed stream's handle may come back on another device. */
static _Atomic uint64_t destructions;

int destroy_stream(struct call *call)
{
    destructions++;
    return forward(call);
}

static int launch_on(const struct call *call, cu_stream stream)
{
    static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
        cu_stream stream;
        cu_context context;
        uint64_t destructions;
    } passed;
    cu_context own = NULL, current = NULL;
    if (stream <= CU_STREAM_OF_THREAD || devices_count() == 1 ||
        real.context_current(&current) != CU_OK ||
        (stream == passed.stream && current == passed.context &&
         destructions == passed.destructions))
        return forward(call);
    if (real.stream_context(stream, &own) != CU_OK ||
        context_device(own) == context_device(current)) {
        passed.stream = stream;
        passed.context = current;
        passed.destructions = destructions;
        return forward(call);
    }
    static atomic_flag is_told = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&is_told))
        log_line(SETTING_LOG_NOTICE,
                 "a kernel was launched on a stream of device %d while device %d was current. "
                 "Call cudaSetDevice(%d) first.",
                 context_device(own)->ordinal, context_device(current)->ordinal,
                 context_device(own)->ordinal);
    return CU_ERR_INVALID_HANDLE;
}

/* The grid and the block take two words each. */
int launch(struct call *call)
{
    return launch_on(call, pointer_in(call, 7));
}

int launch_in_form(struct call *call)
{
    const cuda_launch_start *form = pointer_in(call, 0);
    return launch_on(call, form ? form->stream : NULL);
}
