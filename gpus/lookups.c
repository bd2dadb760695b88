#include "lookups.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "devices.h"
#include "loader.h"
#include "rows.h"

static void warn_of_runtime(const char *object)
{
    const struct plan *plan = devices_plan();
    int gpus[PLAN_MOST_GPUS];
    int count = plan_select(plan, secure_getenv("CUDA_VISIBLE_DEVICES"), gpus);
    uint64_t reals = 0;
    for (int i = 0; i < count; i++)
        reals |= (uint64_t)1 << plan_real(plan, gpus[i]);
    static const char *_Atomic last_object;
    if (__builtin_popcountll(reals) < count && object != last_object)
        log_line(SETTING_LOG_NOTICE,
                 "%s holds a statically linked CUDA runtime, which sees %d of the %d devices.\n  "
                 "Link it with nvcc's -cudart shared, or with $(ferry config --gpus-libs). If it "
                 "cannot be linked again, give each process one device with CUDA_VISIBLE_DEVICES.",
                 object, __builtin_popcountll(reals), count);
    last_object = object;
}

/* A runtime checks the driver's answers against each other, so it must get the real driver. It
 * takes all its functions from cuGetProcAddress. */
static bool is_for_runtime(const char *symbol, const char *object)
{
    if (strncmp(symbol, "cuGetProcAddress", strlen("cuGetProcAddress")) != 0)
        return false;
    enum held_runtime held = loader_held_runtime(object);
    if (held == HOLDS_RUNTIME)
        warn_of_runtime(object);
    return held != HOLDS_NO_RUNTIME;
}

void *lookup_function(void *handle, const char *symbol, const void *caller)
{
    if (handle == RTLD_NEXT || !rows_have(symbol) || !devices_plan())
        return NULL;
    const char *object = loader_object(caller);
    if (loader_is_nvidia(object) || is_for_runtime(symbol, object))
        return NULL;
    void *found = loader_dlsym()(handle, symbol);
    return found ? rows_replace(found, symbol) : NULL;
}

const char *lookup_selection(const char *selection, const void *caller)
{
    return loader_is_nvidia(loader_object(caller)) ? devices_select(selection) : selection;
}
