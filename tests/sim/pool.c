#include "pool.h"

#include "gpu.h"
#include "switches.h"

static struct CUmemPoolHandle_st defaults[SIM_MAX_GPUS];
static cu_pool chosen[SIM_MAX_GPUS];

static cu_pool start_pool(cu_pool pool, int gpu)
{
    pool->gpu = gpu;
    pool->flags[gpu] = CU_ACCESS_READ_WRITE;
    return pool;
}

static cu_result find_pool(cu_pool *pool, int device, bool is_default)
{
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    *pool = chosen[gpu] && !is_default ? chosen[gpu] : start_pool(&defaults[gpu], gpu);
    return CU_OK;
}

cu_result cuDeviceGetDefaultMemPool(cu_pool *pool, int device)
{
    ENTER(CALL_AFTER_INIT);
    return find_pool(pool, device, true);
}

cu_result cuDeviceGetMemPool(cu_pool *pool, int device)
{
    ENTER(CALL_AFTER_INIT);
    return find_pool(pool, device, false);
}

cu_result cuDeviceSetMemPool(int device, cu_pool pool)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(device, &gpu));
    if (pool->gpu != gpu)
        return CU_ERR_INVALID_VALUE;
    chosen[gpu] = pool;
    return CU_OK;
}

cu_result cuMemPoolCreate(cu_pool *pool, const cu_pool_properties *properties)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(properties->location.id, &gpu));
    *pool = start_pool(sim_allocate(sizeof **pool), gpu);
    return CU_OK;
}

cu_result cuMemPoolDestroy(cu_pool pool)
{
    ENTER(CALL_AFTER_INIT);
    if (pool == &defaults[pool->gpu])
        return CU_ERR_INVALID_VALUE;
    if (pool == chosen[pool->gpu])
        chosen[pool->gpu] = NULL;
    free(pool);
    return CU_OK;
}

cu_result cuMemPoolSetAccess(cu_pool pool, const cu_access *accesses, size_t count)
{
    ENTER(CALL_AFTER_INIT);
    for (const cu_access *access = accesses; access < accesses + count; access++) {
        int gpu;
        TRY(gpu_of_device(access->device, &gpu));
        if (gpu == pool->gpu ? access->flags != CU_ACCESS_READ_WRITE
                             : access->flags && switches.peer == PEER_NONE)
            return SIM_ERR_INVALID_DEVICE;
        pool->flags[gpu] = access->flags;
    }
    return CU_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
cu_result cuMemPoolGetAccess(int *flags, cu_pool pool, cu_location *location)
{
    ENTER(CALL_AFTER_INIT);
    int gpu;
    TRY(gpu_of_device(location->id, &gpu));
    *flags = pool->flags[gpu];
    return CU_OK;
}
