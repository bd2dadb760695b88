#include "devices.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "real.h"

static struct plan plan;
static bool has_plan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[PLAN_MOST_GPUS];
static const struct device *by_ordinal[PLAN_MOST_GPUS], *by_real[PLAN_MOST_GPUS];
static int count, real_count;
static char real_names[PLAN_MOST_GPUS * PLAN_NAME_BYTES];
static _Atomic bool is_ready, is_forked;

/* CUDA refuses every call there, and another thread may have held one of the layer's locks. */
static void stop_in_child(void)
{
    is_forked = is_ready;
    is_ready = false;
}

static void read_plan(void)
{
    const char *text = settings()->gpus;
    if (!text[0])
        return;
    has_plan = plan_read(text, &plan);
    if (!has_plan)
        log_line(SETTING_LOG_NOTICE, "FERRY_GPUS is not as --gpus set it, so the GPUs are real.");
    pthread_atfork(NULL, NULL, stop_in_child);
}

const struct plan *devices_plan(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_plan);
    return has_plan ? &plan : NULL;
}

/* The real GPUs are listed in the order of the virtual ones, so device 0 lies on the driver's 0. */
static void deal(const char *selection)
{
    int gpus[PLAN_MOST_GPUS], reals[PLAN_MOST_GPUS];
    count = plan_select(&plan, selection, gpus);
    for (int gpu = 0; gpu < plan.count; gpu++) {
        devices[gpu] = (struct device){.gpu = gpu, .ordinal = -1};
        reals[gpu] = -1;
    }
    real_count = 0;
    char *end = stpcpy(real_names, "");
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct device *device = &devices[gpus[ordinal]];
        int real_gpu = plan_real(&plan, device->gpu);
        by_ordinal[ordinal] = device;
        device->ordinal = ordinal;
        device->is_first = reals[real_gpu] < 0;
        if (!device->is_first)
            continue;
        end = stpcpy(stpcpy(end, real_count ? "," : ""), plan.real[real_gpu].name);
        by_real[real_count] = device;
        reals[real_gpu] = real_count++;
    }
    for (int gpu = 0; gpu < plan.count; gpu++)
        devices[gpu].real = reals[plan_real(&plan, gpu)];
}

const char *devices_select(const char *selection)
{
    if (!devices_plan())
        return selection;
    /* The driver reads the variable as it starts, and keeps to what it has read. */
    static bool is_dealt;
    pthread_mutex_lock(&lock);
    if (!is_dealt || !is_ready)
        deal(selection);
    is_dealt = true;
    pthread_mutex_unlock(&lock);
    return real_names;
}

bool devices_are_ready(bool may_start)
{
    if (is_ready)
        return true;
    int seen = 0;
    if (is_forked || !devices_plan() || !real_load() || (may_start && real.init(0) != CU_OK) ||
        real.device_count(&seen) != CU_OK)
        return false;
    pthread_mutex_lock(&lock);
    is_ready = count > 0;
    pthread_mutex_unlock(&lock);
    return is_ready;
}

int devices_count(void)
{
    return count;
}

int devices_real_count(void)
{
    return real_count;
}

const struct device *device_at(int ordinal)
{
    return ordinal >= 0 && ordinal < count ? by_ordinal[ordinal] : NULL;
}

const struct device *device_first_on(int real_ordinal)
{
    return real_ordinal >= 0 && real_ordinal < real_count ? by_real[real_ordinal] : NULL;
}

const struct device *device_of_gpu(int gpu)
{
    return gpu >= 0 && gpu < plan.count ? &devices[gpu] : NULL;
}

bool device_may_reach(const struct device *device, const struct device *peer)
{
    return device == peer || plan.has_peer_access;
}

/* There are no more real GPUs than virtual ones, so a number that is too large needs no change. */
const struct device *device_translate(int *ordinal)
{
    const struct device *device = device_at(*ordinal);
    if (device)
        *ordinal = device->real;
    return device;
}

const struct device *device_translate_location(cu_location *location)
{
    return location->type == CU_LOCATION_DEVICE ? device_translate(&location->id) : NULL;
}

const struct device *device_translate_word(struct call *call, int at)
{
    int ordinal = int_in(call, at);
    const struct device *device = device_translate(&ordinal);
    call->words[at] = (word)ordinal;
    return device;
}

int on_device(struct call *call)
{
    device_translate_word(call, call->detail);
    return forward(call);
}

int on_location(struct call *call)
{
    cu_location location;
    memcpy(&location, &call->words[call->detail], sizeof location);
    device_translate_location(&location);
    memcpy(&call->words[call->detail], &location, sizeof location);
    return forward(call);
}

int on_device_or_location(struct call *call)
{
    return call->runtime >= 13 ? on_location(call) : on_device(call);
}

int on_locations(struct call *call)
{
    const cu_location *given = pointer_in(call, call->detail);
    size_t length = call->words[call->detail + 2];
    if (!given || !length)
        return forward(call);
    cu_location *locations = calloc(length, sizeof *locations);
    if (!locations)
        return CU_ERR_OUT_OF_MEMORY;
    for (size_t i = 0; i < length; i++) {
        locations[i] = given[i];
        device_translate_location(&locations[i]);
    }
    call->words[call->detail] = (word)locations;
    int result = forward(call);
    free(locations);
    return result;
}
