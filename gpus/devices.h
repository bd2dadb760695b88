/* The virtual GPUs as this process sees them, after CUDA_VISIBLE_DEVICES. */
#ifndef FERRY_GPUS_DEVICES_H
#define FERRY_GPUS_DEVICES_H

#include "abi.h"
#include "call.h"
#include "plan.h"

struct device {
    int gpu;     /* its number in the job */
    int ordinal; /* as the program sees it, or -1 if it is hidden */
    int real;    /* the driver's ordinal of the GPU under it, or -1 */
    /* The first on each real GPU has that GPU's primary context and default pool. So a call that is
     * not interposed, on a thread that has chosen no device, is on device 0. */
    bool is_first;
};

/* NULL if the process has no virtual GPUs. */
const struct plan *devices_plan(void);

/* What the driver reads in place of `selection`, the program's CUDA_VISIBLE_DEVICES. */
const char *devices_select(const char *selection);

/* Whether CUDA has started, and the rest may be used. The runtime starts it at any call. */
bool devices_are_ready(bool may_start);

int devices_count(void);
int devices_real_count(void);

/* NULL if there is none. */
const struct device *device_at(int ordinal);
const struct device *device_first_on(int real);
const struct device *device_of_gpu(int gpu);

static inline uint64_t device_bit(const struct device *device)
{
    return (uint64_t)1 << device->gpu;
}

/* False under --no-peer-access, unless they are the same. */
bool device_may_reach(const struct device *device, const struct device *peer);

/* These put the real GPU in place of a virtual one, which they return. A bad one stays bad. */
const struct device *device_translate(int *ordinal);
const struct device *device_translate_location(cu_location *location);
const struct device *device_translate_word(struct call *call, int at);

/* `detail` is the place of the argument: an ordinal; a location; an ordinal that became a location
 * in runtime 13; or a list of locations, whose length comes two places later. */
handler on_device, on_location, on_device_or_location, on_locations;

#endif
