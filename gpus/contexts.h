/* Each virtual GPU has a real context of its own, which stands for its primary context. That gives
 * it its own default stream, module variables, synchronisation and faults. */
#ifndef FERRY_GPUS_CONTEXTS_H
#define FERRY_GPUS_CONTEXTS_H

#include "devices.h"

/* NULL is the context of a thread that has chosen no device, and so is device 0's. */
const struct device *context_device(cu_context context);
const struct device *context_current_device(void);
const struct device *context_stream_device(cu_stream stream);

/* The context in which the runtime uses `device`. It is made if need be. */
cu_result context_for_runtime(const struct device *device, cu_context *context);
/* Does what the runtime does at a thread's first call, before the driver is called in its place. */
cu_result context_bind_thread(void);

/* The devices for which `device` has enabled peer access, where the driver does not know. */
_Atomic uint64_t *context_peers(const struct device *device);

/* In the first two, `detail` is the place of the device. */
handler create_context, create_green_context, destroy_context, get_context_device, retain_primary,
    release_primary, reset_primary, get_primary_state, set_primary_flags;
handler set_device, get_device, init_device, set_device_flags, set_valid_devices, reset_device;

#endif
