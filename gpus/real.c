#include "real.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "loader.h"

struct real_driver real;

void *real_find(enum library library, const char *symbol)
{
    static const char *const names[] = {"libcuda.so.1", "libcudart.so.12", "libcudart.so.13",
                                        "libnvidia-ml.so.1"};
    static void *_Atomic handles[LIBRARIES];
    bool is_runtime = library == RUNTIME_12 || library == RUNTIME_13;
    if (!handles[library])
        handles[library] = dlopen(names[library], RTLD_LAZY | (is_runtime ? RTLD_NOLOAD : 0));
    void *function = handles[library] ? loader_dlsym()(handles[library], symbol) : NULL;
    dlerror(); /* The program must not take a failure here for one of its own. */
    return function;
}

static void load_once(void)
{
#define FIND(field, symbol, parameters) *(void **)&real.field = real_find(DRIVER, #symbol);
    REAL_FUNCTIONS(FIND)
}

bool real_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return real.init;
}
