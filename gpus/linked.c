/* What `ferry config --gpus-libs` links into a program, around its static CUDA runtime. Unless the
 * program runs under --gpus, each call goes straight on. */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "call.h"
#include "calls.h"

int cudaRuntimeGetVersion(int *version);

static linked_entry *layer;
static int version;

static void find_layer(void)
{
    *(void **)&layer = dlsym(RTLD_DEFAULT, LINKED_ENTRY);
    if (layer)
        cudaRuntimeGetVersion(&version);
    else
        dlerror();
}

static int pass_on(const char *symbol, const void *_Atomic *row, const struct call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_layer);
    return layer ? layer(symbol, row, call->real, version / 1000, call->words) : forward(call);
}

/* Weak, since each runtime lacks some. */
#define WRAP(symbol, ...)                                                                          \
    __attribute__((weak)) any_function __real_##symbol;                                            \
    any_function __wrap_##symbol;                                                                  \
    int __wrap_##symbol(WORD_PARAMETERS)                                                           \
    {                                                                                              \
        static const void *_Atomic row;                                                            \
        return pass_on(#symbol, &row,                                                              \
                       &(struct call){.real = __real_##symbol, .words = {WORD_ARGUMENTS}});        \
    }

RUNTIME_CALLS(WRAP)
