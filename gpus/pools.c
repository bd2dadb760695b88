#include "pools.h"

#include <pthread.h>

#include "contexts.h"
#include "grants.h"
#include "real.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cu_pool _Atomic defaults[PLAN_MOST_GPUS], chosen[PLAN_MOST_GPUS];

static cu_result note_pool(cu_pool pool, const struct device *device)
{
    struct record record = {
        .start = (word)pool, .device = device, .grants = {device_bit(device), device_bit(device)}};
    bool is_noted = ledger_device(POOLS, record.start) == device || ledger_note(POOLS, record);
    return is_noted ? CU_OK : CU_ERR_OUT_OF_MEMORY;
}

static cu_result find_pool(const struct device *device, bool is_default, cu_pool *pool)
{
    if (!is_default && (*pool = chosen[device->gpu]))
        return CU_OK;
    cu_pool_properties properties = {.type = CU_ALLOCATION_PINNED,
                                     .location = {CU_LOCATION_DEVICE, device->real}};
    cu_result result = CU_OK;
    /* The first allocation may be a captured one. */
    int mode = CU_CAPTURE_MODE_RELAXED;
    real.capture_mode_exchange(&mode);
    pthread_mutex_lock(&lock);
    if (!(*pool = defaults[device->gpu]) &&
        (result = real.pool_create(pool, &properties)) == CU_OK &&
        (result = note_pool(*pool, device)) == CU_OK)
        defaults[device->gpu] = *pool;
    pthread_mutex_unlock(&lock);
    real.capture_mode_exchange(&mode);
    return result;
}

/* The device at `at`, if the call is about its pools of device memory. */
static const struct device *translate(struct call *call, int at, cu_location *location)
{
    if (!(call->detail & POOL_AT_LOCATION))
        return device_translate_word(call, at);
    if (!pointer_in(call, at))
        return NULL;
    *location = *(const cu_location *)pointer_in(call, at);
    call->words[at] = (word)location;
    const struct device *device = device_translate_location(location);
    return int_in(call, at + 1) == CU_ALLOCATION_PINNED ? device : NULL;
}

int get_pool(struct call *call)
{
    cu_pool *pool = pointer_in(call, 0);
    cu_location location;
    const struct device *device = translate(call, 1, &location);
    if (pool && device && !device->is_first)
        return find_pool(device, call->detail & POOL_DEFAULT, pool);
    int result = forward(call);
    return result == CU_OK && pool && device ? note_pool(*pool, device) : result;
}

int set_pool(struct call *call)
{
    cu_pool pool = pointer_in(call, call->detail & POOL_AT_LOCATION ? 2 : 1);
    cu_location location;
    const struct device *device = translate(call, 0, &location);
    if (device && ledger_device(POOLS, (word)pool) != device)
        return CU_ERR_INVALID_VALUE;
    if (!device || device->is_first)
        return forward(call);
    chosen[device->gpu] = pool;
    return CU_OK;
}

int create_pool(struct call *call)
{
    if (!pointer_in(call, 1))
        return forward(call);
    cu_pool_properties properties = *(const cu_pool_properties *)pointer_in(call, 1);
    const struct device *device = device_translate_location(&properties.location);
    call->words[1] = (word)&properties;
    int result = forward(call);
    return result == CU_OK && device ? note_pool(*(cu_pool *)pointer_in(call, 0), device) : result;
}

int destroy_pool(struct call *call)
{
    cu_pool pool = pointer_in(call, 0);
    const struct device *device = ledger_device(POOLS, (word)pool);
    if (device && pool == defaults[device->gpu])
        return CU_ERR_INVALID_VALUE;
    ledger_forget(POOLS, (word)pool);
    int result = forward(call);
    if (device && result != CU_OK)
        note_pool(pool, device);
    else if (device && pool == chosen[device->gpu])
        chosen[device->gpu] = NULL;
    return result;
}

int set_pool_access(struct call *call)
{
    struct record pool = {0};
    ledger_copy(POOLS, call->words[0], &pool);
    return grants_set(call, 1, POOLS, &pool);
}

int get_pool_access(struct call *call)
{
    struct record pool = {0};
    ledger_copy(POOLS, call->words[1], &pool);
    return grants_get(call, 2, &pool, pointer_in(call, 0));
}

static int allocate_from_own_pool(const struct call *call, const struct device *device)
{
    cu_stream stream = pointer_in(call, 2);
    if (!stream && (call->detail & POOL_THREADS_STREAM))
        stream = CU_STREAM_OF_THREAD;
    cu_pool pool = NULL;
    cu_result result = find_pool(device, false, &pool);
    return result == CU_OK ? real.pool_allocate(pointer_in(call, 0), call->words[1], pool, stream)
                           : result;
}

static int allocate_on(const struct call *call, const struct device *device, bool needs_own_pool)
{
    size_t bytes = call->words[1];
    if (!ledger_charge(device, bytes))
        return CU_ERR_OUT_OF_MEMORY;
    int result = needs_own_pool ? allocate_from_own_pool(call, device) : forward(call);
    if (result != CU_OK || !bytes) {
        ledger_refund(device, bytes);
        return result;
    }
    struct record range = {.start = *(cu_address *)pointer_in(call, 0),
                           .bytes = bytes,
                           .device = device,
                           .charge = bytes};
    return ledger_note(RANGES, range) ? CU_OK : CU_ERR_OUT_OF_MEMORY;
}

int allocate_in_order(struct call *call)
{
    const struct device *device = context_stream_device(pointer_in(call, 2));
    return allocate_on(call, device, !device->is_first);
}

int allocate_from_pool(struct call *call)
{
    const struct device *device = ledger_device(POOLS, call->words[2]);
    return device ? allocate_on(call, device, false) : forward(call);
}

int import_pool_pointer(struct call *call)
{
    struct record range = {.device = ledger_device(POOLS, call->words[1])};
    int result = forward(call);
    if (result != CU_OK || !range.device)
        return result;
    range.start = *(cu_address *)pointer_in(call, 0);
    real.pointer_attributes(1, (int[]){CU_POINTER_RANGE_SIZE}, (void *[]){&range.bytes},
                            range.start);
    return ledger_note(RANGES, range) ? CU_OK : CU_ERR_OUT_OF_MEMORY;
}
