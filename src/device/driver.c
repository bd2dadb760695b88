#include "device/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

struct driver cu;

static char absence[512];

static bool bind_function(const char *symbol, void *field)
{
    *(void **)field = dlsym(cu.library, symbol);
    if (*(void **)field)
        return true;
    snprintf(absence, sizeof absence,
             "the NVIDIA driver lacks %s. Ferry needs driver 525 (CUDA 12.0) or newer", symbol);
    return false;
}

static void load_once(void)
{
    cu.library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cu.library) {
        snprintf(absence, sizeof absence, "no NVIDIA driver was found (%s)", dlerror());
        /* WSL2 keeps it here, and containers on it often leave that off the loader's path. */
        cu.library = dlopen("/usr/lib/wsl/lib/libcuda.so.1", RTLD_NOW);
        if (!cu.library)
            return;
        absence[0] = '\0';
    }
    static const struct {
        const char *symbol;
        void *field;
    } functions[] = {
#define DRIVER_ROW(field, symbol, parameters) {#symbol, &cu.field},
        DRIVER_FUNCTIONS(DRIVER_ROW)
#undef DRIVER_ROW
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!bind_function(functions[i].symbol, functions[i].field))
            return;
}

const char *driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool has_tried; /* it comes before every question about a pointer */
    if (!atomic_load_explicit(&has_tried, memory_order_acquire)) {
        pthread_once(&once, load_once);
        has_tried = true;
    }
    return absence[0] ? absence : NULL;
}

const char *driver_error_name(cu_result result)
{
    const char *name = NULL;
    return cu.error_name(result, &name) == CU_OK ? name : "an unknown CUDA error";
}

/* Faults of running kernels. They stay with the context, and every later call reports them. */
static bool is_sticky(cu_result result)
{
    return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719);
}

ferry_status driver_error(cu_result result, const char *what)
{
    if (is_sticky(result))
        return error_set(FERRY_ERR_CUDA,
                         "an earlier CUDA error of the program's own, %s, has broken its context, "
                         "so Ferry could not %s.\n  It comes from work that was queued before this "
                         "call. compute-sanitizer or CUDA_LAUNCH_BLOCKING=1 will find it.",
                         driver_error_name(result), what);
    return error_set(FERRY_ERR_CUDA, "could not %s: %s", what, driver_error_name(result));
}
