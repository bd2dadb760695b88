/* Allocating and registering memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "address.h"
#include "capture.h"
#include "pool.h"
#include "switches.h"

enum {
    HOST_ALLOCATION_FLAGS = 7,
    REGISTER_FLAGS = 15
};

static cu_result allocate_on_device(struct region model, cu_address *address)
{
    if (!address || !model.bytes)
        return CU_ERR_INVALID_VALUE;
    TRY(backing_create(model.gpu, model.bytes, &model.backing));
    TRY(region_map(model, address));
    if (model.kind == REGION_POOL)
        backing_close_descriptor(model.backing);
    return CU_OK;
}

static struct region model_in_context(enum region_kind kind, size_t bytes)
{
    cu_context context = context_current();
    return (struct region){.kind = kind, .bytes = bytes, .gpu = context->gpu, .context = context};
}

static cu_result allocate_on_host(enum region_kind kind, size_t bytes, cu_address *address)
{
    struct region model = model_in_context(kind, bytes);
    model.data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (model.data == MAP_FAILED)
        return CU_ERR_OUT_OF_MEMORY;
    model.start = (uintptr_t)model.data;
    if (region_overlaps(model.start, bytes))
        sim_abort("host memory at %p was unmapped while it was registered", (void *)model.data);
    *address = region_add(model)->start;
    return CU_OK;
}

/* Waits for the context that owns the region, or else the current one. */
static cu_result drain_and_destroy(const struct region *region)
{
    cu_address start = region->start;
    uint64_t id = region->id;
    TRY(context_drain(region->context ? region->context : context_current()));
    struct region *still_there = region_find(start);
    if (!still_there || still_there->id != id)
        return CU_ERR_INVALID_VALUE;
    region_destroy(still_there);
    return CU_OK;
}

static struct region *find_freeable(cu_address address)
{
    struct region *region = region_find(address);
    if (!region || region->start != address || region->is_being_freed)
        return NULL;
    bool is_freeable = region->kind == REGION_PLAIN || region->kind == REGION_POOL ||
                       region->kind == REGION_MANAGED;
    return is_freeable ? region : NULL;
}

cu_result cuMemAlloc_v2(cu_address *address, size_t bytes)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    return allocate_on_device(model_in_context(REGION_PLAIN, bytes), address);
}

cu_result cuMemAllocManaged(cu_address *address, size_t bytes, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    if (!address || !bytes || (flags != SIM_ATTACH_GLOBAL && flags != SIM_ATTACH_HOST))
        return CU_ERR_INVALID_VALUE;
    return allocate_on_host(REGION_MANAGED, bytes, address);
}

cu_result cuMemFree_v2(cu_address address)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    if (!address)
        return CU_OK;
    const struct region *region = find_freeable(address);
    return region ? drain_and_destroy(region) : CU_ERR_INVALID_VALUE;
}

static cu_result allocate_in_order(cu_address *address, size_t bytes, int gpu, cu_stream stream)
{
    TRY(capture_refuse(stream, "allocation nodes are not modelled"));
    if (address && !bytes) {
        *address = 0;
        return CU_OK;
    }
    struct region model = {.kind = REGION_POOL, .bytes = bytes, .gpu = gpu};
    return allocate_on_device(model, address);
}

cu_result cuMemAllocAsync(cu_address *address, size_t bytes, cu_stream stream)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    return allocate_in_order(address, bytes, stream->context->gpu, stream);
}

cu_result cuMemAllocFromPoolAsync(cu_address *address, size_t bytes, cu_pool pool, cu_stream stream)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    return allocate_in_order(address, bytes, pool->gpu, stream);
}

static void run_free(cu_context context, const void *arguments)
{
    (void)context;
    struct region *region = region_find(*(const cu_address *)arguments);
    if (region && region->is_being_freed)
        region_destroy(region);
}

cu_result cuMemFreeAsync(cu_address address, cu_stream stream)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    TRY(capture_refuse(stream, "allocation nodes are not modelled"));
    if (!address)
        return CU_OK;
    TRY(stream_submit(stream, command_create(stream->context, NULL, NULL, 0)));
    struct region *region = find_freeable(address);
    if (!region)
        return CU_ERR_INVALID_VALUE;
    region->is_being_freed = true;
    struct command *command = command_create(stream->context, run_free, &address, sizeof address);
    command->cleans_up = true;
    stream_push(stream, command);
    return CU_OK;
}

cu_result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(CALL_IN_CONTEXT);
    if (free_bytes)
        *free_bytes = backing_free_bytes(context_current()->gpu);
    if (total_bytes)
        *total_bytes = switches.memory;
    return CU_OK;
}

static cu_result check_pin_limit(size_t bytes)
{
    return bytes > switches.pin_limit - sim_totals.pinned_bytes ? CU_ERR_OUT_OF_MEMORY : CU_OK;
}

cu_result cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    if (!pointer || flags > HOST_ALLOCATION_FLAGS)
        return CU_ERR_INVALID_VALUE;
    TRY(check_pin_limit(bytes));
    cu_address address = 0;
    if (bytes)
        TRY(allocate_on_host(REGION_PINNED, bytes, &address));
    *pointer = sim_pointer(address);
    return CU_OK;
}

cu_result cuMemFreeHost(void *pointer)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    if (!pointer)
        return CU_OK;
    const struct region *region = region_starting_at((uintptr_t)pointer, REGION_PINNED);
    return region ? drain_and_destroy(region) : CU_ERR_INVALID_VALUE;
}

static bool is_mapped_on_host(cu_address start, size_t bytes)
{
    size_t offset = start % (size_t)sysconf(_SC_PAGESIZE);
    return !address_is_in_arena(start) &&
           msync(sim_pointer(start - offset), bytes + offset, MS_ASYNC) == 0;
}

static cu_result add_alias(struct region *registered)
{
    size_t offset = registered->start % (size_t)sysconf(_SC_PAGESIZE);
    const struct extent *extent = extent_create(offset + registered->bytes, 0);
    if (!extent)
        return CU_ERR_OUT_OF_MEMORY;
    struct region model = *registered;
    model.kind = REGION_ALIAS;
    model.start = extent->start + offset;
    region_add(model)->id = registered->id;
    registered->device_address = model.start;
    return CU_OK;
}

cu_result cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    struct region model = model_in_context(REGION_REGISTERED, bytes);
    model.start = (uintptr_t)pointer;
    model.data = pointer;
    model.is_portable = flags & SIM_REGISTER_PORTABLE;
    if (!bytes || flags > REGISTER_FLAGS || !is_mapped_on_host(model.start, bytes))
        return CU_ERR_INVALID_VALUE;
    if (region_overlaps(model.start, bytes))
        return SIM_ERR_HOST_MEMORY_ALREADY_REGISTERED;
    TRY(check_pin_limit(bytes));
    struct region *region = region_add(model);
    cu_result result = switches.host_alias ? add_alias(region) : CU_OK;
    if (result != CU_OK)
        region_destroy(region);
    return result;
}

cu_result cuMemHostUnregister(void *pointer)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    const struct region *region = region_starting_at((uintptr_t)pointer, REGION_REGISTERED);
    return region ? drain_and_destroy(region) : SIM_ERR_HOST_MEMORY_NOT_REGISTERED;
}

cu_result cuMemHostGetDevicePointer_v2(cu_address *address, void *pointer, unsigned flags)
{
    ENTER(CALL_IN_CONTEXT);
    const struct region *region = region_find((uintptr_t)pointer);
    if (!address || flags || !region || !region_is_host_memory(region) ||
        region->kind == REGION_ALIAS)
        return CU_ERR_INVALID_VALUE;
    *address = region->device_address + ((uintptr_t)pointer - region->start);
    return CU_OK;
}
