/* The two functions of the C library that the layer replaces. A sanitizer calls them before it has
 * started, so they use no other function until they know that the question is about CUDA. */
#include <dlfcn.h>
#include <stdlib.h>

#include "loader.h"
#include "lookups.h"

static bool starts_with(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return !*start;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void *dlsym(void *handle, const char *symbol)
{
    if (starts_with(symbol, "cu") || starts_with(symbol, "__cuda") || starts_with(symbol, "nvml")) {
        void *entry = lookup_function(handle, symbol, __builtin_return_address(0));
        if (entry)
            return entry;
    }
    /* This must compile to a jump: the loader searches from the object that it returns to. */
    return loader_dlsym()(handle, symbol);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) char *getenv(const char *name)
{
    static const char selection[] = "CUDA_VISIBLE_DEVICES";
    char *value = secure_getenv(name);
    if (starts_with(name, selection) && !name[sizeof selection - 1])
        return (char *)lookup_selection(value, __builtin_return_address(0));
    return value;
}
