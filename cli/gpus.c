#include "gpus.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../gpus/plan.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "doctor/probe.h"
#include "gpus_variables.h"
#include "launch.h"
#include "preload.h"
#include "usage.h"

enum {
    DRIVER_PATIENCE_SECONDS = 120
};

bool gpus_take(const char *command, int option, const char *text, struct gpus_options *options)
{
    if (option == GPUS_COUNT) {
        char *end = NULL;
        long count = strtol(text, &end, 10);
        if (end[strspn(end, " \t\r")] || count < 1 || count > PLAN_MOST_GPUS)
            return !usage_error(command, "--gpus takes a number from 1 to %d, not '%s'",
                                PLAN_MOST_GPUS, text);
        options->count = (int)count;
    }
    if (option == GPUS_MEMORY &&
        (!settings_parse_bytes(text, &options->memory) || options->memory < (int64_t)MIB))
        return !usage_error(command, "--gpu-memory takes a size from 1M, such as 8G, not '%s'",
                            text);
    options->has_no_peer_access |= option == GPUS_NO_PEER_ACCESS;
    if (option == GPUS_REAL)
        options->real = text;
    return true;
}

static cu_result describe_real(int device, struct real_gpu *real)
{
    cu_result (*total_memory)(size_t *, int) = dlsym(cu.library, "cuDeviceTotalMem_v2");
    cu_result (*whole_uuid)(cu_uuid *, int) = dlsym(cu.library, "cuDeviceGetUuid");
    cu_uuid uuid = {0}, whole = {0};
    size_t bytes = 0;
    cu_result result = cu.device_uuid(&uuid, device);
    if (result == CU_OK)
        result = whole_uuid(&whole, device);
    if (result == CU_OK)
        result = total_memory(&bytes, device);
    plan_spell(memcmp(&uuid, &whole, sizeof uuid) == 0 ? "GPU" : "MIG", uuid, real->name);
    real->memory = bytes;
    return result;
}

/* In a child, since CUDA must not run in a process that forks or execs. Prints the plan, or why
 * there is none. */
static _Noreturn void survey(const struct gpus_options *options)
{
    if (gpus_are_virtual())
        gpus_show_real();
    else
        unsetenv(SELECTION);
    if (options->real)
        setenv(SELECTION, options->real, 1);
    struct plan plan = {.count = options->count,
                        .memory = (uint64_t)options->memory,
                        .has_peer_access = !options->has_no_peer_access};
    const char *absence = driver_load();
    cu_result result = absence ? CU_ERR_NO_DEVICE : cu.init(0);
    if (result == CU_OK)
        result = cu.device_count(&plan.real_count);
    plan.real_count = (int)size_min((size_t)plan.real_count, (size_t)plan.count);
    for (int device = 0; result == CU_OK && device < plan.real_count; device++)
        result = describe_real(device, &plan.real[device]);
    char text[PLAN_TEXT_BYTES];
    if (result == CU_OK)
        plan_write(&plan, text);
    else
        snprintf(text, sizeof text, "%s", absence ? absence : driver_error_name(result));
    dprintf(STDOUT_FILENO, "\n%s", text);
    _exit(0);
}

static bool make_plan(const char *command, const struct gpus_options *options, struct plan *plan)
{
    struct probe probe;
    if (probe_fork(&probe, DRIVER_PATIENCE_SECONDS))
        survey(options);
    char *output = NULL;
    /* A preloaded tool may have printed before the last line. */
    const char *line = probe_finish(&probe, &output) && output ? strrchr(output, '\n') : NULL;
    bool is_made = line && plan_read(line + 1, plan);
    if (!is_made)
        fprintf(stderr, "%s: --gpus needs a real GPU%s: %s%s\n", command,
                options->real ? " among --real-gpus" : "", line ? "" : "the driver's start ",
                line ? line + 1 : probe.failure);
    free(output);
    return is_made;
}

static bool fits(const char *command, const struct plan *plan)
{
    struct plan unlimited = *plan;
    unlimited.memory = 0;
    for (int gpu = 0; gpu < plan->real_count; gpu++)
        if (plan->memory > plan_memory(&unlimited, gpu))
            return !usage_error(command,
                                "--gpu-memory can be at most %zuM, the share of each of %d GPUs",
                                (size_t)(plan_memory(&unlimited, gpu) / MIB), plan->count);
    return true;
}

/* A scheduler's or a profile's setting was meant for the real GPUs. */
static void mention_selection(const struct plan *plan)
{
    int gpus[PLAN_MOST_GPUS];
    int count = plan_select(plan, getenv(SELECTION), gpus);
    if (count < plan->count && settings()->log >= SETTING_LOG_NOTICE)
        fprintf(stderr,
                "ferry: " SELECTION
                " leaves %d of the %d virtual GPUs. To pick real GPUs, unset it "
                "and use --real-gpus.\n",
                count, plan->count);
}

int gpus_show(const char *command, const struct gpus_options *options)
{
    if (!options->count && (options->memory || options->has_no_peer_access || options->real))
        return usage_error(command, "--gpu-memory, --no-peer-access and --real-gpus need --gpus N");
    if (!options->count)
        return 0;
    struct plan plan;
    if (!make_plan(command, options, &plan))
        return LAUNCH_FAILED;
    if (!fits(command, &plan))
        return USAGE_FAILED;
    mention_selection(&plan);
    char text[PLAN_TEXT_BYTES];
    plan_write(&plan, text);
    return setenv(PLAN, text, 1) == 0 && preload_virtual_gpus() ? 0 : LAUNCH_FAILED;
}
