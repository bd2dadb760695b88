/* What the dynamic loader knows: its own dlsym, and whose code is calling. */
#ifndef FERRY_GPUS_LOADER_H
#define FERRY_GPUS_LOADER_H

#include <stdbool.h>

typedef void *symbol_finder(void *handle, const char *symbol);

/* The C library's. This works before any constructor has run. */
symbol_finder *loader_dlsym(void);

/* The path of the object that holds `address`. */
const char *loader_object(const void *address);

/* Whether that is one of NVIDIA's libraries or tools. Each holds a runtime or shares the driver's
 * private state, and so must see the real GPUs. It then works in whichever context is current. */
bool loader_is_nvidia(const char *object);

enum held_runtime {
    HOLDS_NO_RUNTIME,
    HOLDS_RUNTIME,
    HOLDS_WRAPPED_RUNTIME /* linked with `ferry config --gpus-libs` */
};

enum held_runtime loader_held_runtime(const char *object);

#endif
