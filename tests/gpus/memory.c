/* The cases about memory. All but `sharing` need --gpu-memory 64M. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "support/random.h"

#define LIMIT (64 * MIB)
#define GRANULE (2 * MIB)

static size_t used_on(int device)
{
    size_t free_bytes = 0, total = 0;
    OK(cudaSetDevice(device));
    OK(cudaMemGetInfo(&free_bytes, &total));
    SAME(total, LIMIT);
    return total - free_bytes;
}

static int pool_access(cu_pool pool, int device)
{
    int flags = -1;
    OK(cuMemPoolGetAccess(&flags, pool, &(cu_location){CU_LOCATION_DEVICE, device}));
    return flags;
}

void case_pools(void)
{
    cu_pool previous = NULL;
    for (int device = 0; device < count; device++) {
        int next = (device + 1) % count;
        cu_pool usual = NULL, own = NULL, current = NULL;
        cu_address address = 0;
        cu_stream stream = NULL;
        OK(cudaSetDevice(device));
        OK(cudaStreamCreate(&stream));
        OK(cuDeviceGetDefaultMemPool(&usual, device));
        TRUE(usual != previous);
        SAME(cuMemPoolDestroy(usual), CU_ERR_INVALID_VALUE);
        if (previous)
            SAME(cuDeviceSetMemPool(device, previous), CU_ERR_INVALID_VALUE);
        previous = usual;

        OK(cuMemPoolCreate(&own, &(cu_pool_properties){.type = CU_ALLOCATION_PINNED,
                                                       .location = {CU_LOCATION_DEVICE, device}}));
        OK(cuDeviceSetMemPool(device, own));
        OK(cuDeviceGetMemPool(&current, device));
        TRUE(current == own);
        SAME(pool_access(own, device), CU_ACCESS_READ_WRITE);
        SAME(pool_access(own, next), 0);
        cu_access access = {CU_LOCATION_DEVICE, next, CU_ACCESS_READ_WRITE};
        SAME(cuMemPoolSetAccess(own, &access, 1) == CU_OK, has_peer_access);
        SAME(pool_access(own, next), has_peer_access ? CU_ACCESS_READ_WRITE : 0);
        access.flags = 0;
        OK(cuMemPoolSetAccess(own, &access, 1));
        TRUE(pool_access(own, next) == 0 && pool_access(own, device) == CU_ACCESS_READ_WRITE);

        /* The stream or the pool decides, not the current device. */
        OK(cudaSetDevice(next));
        OK(cudaMallocAsync(&address, MIB, stream));
        SAME(device_of(address), device);
        OK(cudaFreeAsync(address, stream));
        OK(cuMemAllocFromPoolAsync(&address, MIB, usual, NULL));
        SAME(device_of(address), device);
        OK(cuMemFreeAsync(address, NULL));
        OK(cuMemPoolDestroy(own));
        OK(cuDeviceGetMemPool(&current, device));
        TRUE(current == usual);
    }
}

static cu_result create(cu_allocation *allocation, size_t bytes, int device)
{
    cu_allocation_properties properties = {
        CU_ALLOCATION_PINNED, CU_HANDLE_DESCRIPTOR, CU_LOCATION_DEVICE, device, {0}};
    return cuMemCreate(allocation, bytes, &properties, 0);
}

static int owner_of(cu_allocation allocation)
{
    cu_allocation_properties properties;
    OK(cuMemGetAllocationPropertiesFromHandle(&properties, allocation));
    return properties.device;
}

static cu_result grant(cu_address address, size_t bytes, int device, int flags)
{
    return cuMemSetAccess(address, bytes, &(cu_access){CU_LOCATION_DEVICE, device, flags}, 1);
}

static int access_at(cu_address address, int device)
{
    unsigned long long flags = 99;
    OK(cuMemGetAccess(&flags, &(cu_location){CU_LOCATION_DEVICE, device}, address));
    return (int)flags;
}

void case_mappings(void)
{
    cu_address start = 0;
    cu_allocation allocation = 0;
    size_t all = (size_t)count * GRANULE;
    OK(cudaSetDevice(0));
    OK(cuMemAddressReserve(&start, all, 0, 0, 0));
    for (int device = 0; device < count; device++) {
        cu_address address = start + (size_t)device * GRANULE;
        OK(create(&allocation, GRANULE, device));
        SAME(owner_of(allocation), device);
        OK(cuMemMap(address, GRANULE, 0, allocation, 0));
        OK(cuMemRelease(allocation));
        OK(grant(address, GRANULE, device, CU_ACCESS_READ_WRITE));
        SAME(device_of(address + GRANULE - 1), device);
        SAME(access_at(address, (device + 1) % count), 0);
        OK(cuMemRetainAllocationHandle(&allocation, (void *)address));
        SAME(owner_of(allocation), device);
        OK(cuMemRelease(allocation));
        SAME(used_on(device), GRANULE);
    }
    SAME(grant(start, all, 1, CU_ACCESS_READ_WRITE) == CU_OK, has_peer_access);
    SAME(access_at(start, 1), has_peer_access ? CU_ACCESS_READ_WRITE : 0);
    /* Device 0 keeps its access, although the two may be one GPU. */
    OK(grant(start, GRANULE, 1, 0));
    OK(cudaSetDevice(0));
    OK(cuMemsetD8Async(start, 1, GRANULE, NULL));
    OK(cudaDeviceSynchronize());
    OK(cuMemUnmap(start, all));
    for (int device = 0; device < count; device++)
        SAME(used_on(device), 0);
}

static void pass(int socket, bool sends, cu_ipc_handle *handle, int *descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){handle, sizeof *handle},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    *(int *)CMSG_DATA(header) = *descriptor;
    SAME(sends ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0), sizeof *handle);
    *descriptor = *(int *)CMSG_DATA(header);
}

static void import_from_device_1(cu_ipc_handle handle, int descriptor)
{
    OK(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        bool reaches = has_peer_access || device == 1;
        cu_address address = 0;
        cu_allocation allocation = 0;
        int value = 0;
        OK(cudaSetDevice(device));
        SAME(cudaIpcOpenMemHandle(&address, handle, CU_IPC_LAZY_PEER_ACCESS),
             reaches ? CU_OK : CU_ERR_NO_PEER_ACCESS);
        if (reaches) {
            OK(cuMemcpy((cu_address)&value, address, sizeof value));
            SAME(value, 4321);
            OK(cuIpcCloseMemHandle(address));
        }
        OK(cuMemImportFromShareableHandle(&allocation, (void *)(intptr_t)descriptor,
                                          CU_HANDLE_DESCRIPTOR));
        SAME(owner_of(allocation), 1);
        OK(cuMemAddressReserve(&address, GRANULE, 0, 0, 0));
        OK(cuMemMap(address, GRANULE, 0, allocation, 0));
        SAME(grant(address, GRANULE, device, CU_ACCESS_READ_WRITE) == CU_OK, reaches);
        SAME(device_of(address), 1);
    }
}

void case_sharing(void)
{
    int sockets[2], descriptor = -1, value = 4321, status = -1;
    cu_ipc_handle handle = {0};
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    pid_t child = fork();
    if (child == 0) {
        close(sockets[0]);
        pass(sockets[1], false, &handle, &descriptor);
        import_from_device_1(handle, descriptor);
        exit(0);
    }
    cu_address address = 0;
    cu_allocation allocation = 0;
    OK(cudaSetDevice(1));
    OK(cudaMalloc(&address, sizeof value));
    OK(cuMemcpy(address, (cu_address)&value, sizeof value));
    OK(cudaDeviceSynchronize());
    OK(cudaIpcGetMemHandle(&handle, address));
    OK(create(&allocation, GRANULE, 1));
    OK(cuMemExportToShareableHandle(&descriptor, allocation, CU_HANDLE_DESCRIPTOR, 0));
    pass(sockets[0], true, &handle, &descriptor);
    waitpid(child, &status, 0);
    OK(status);
}

void case_reset(void)
{
    cu_address addresses[64];
    for (int device = 0; device < count; device++) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&addresses[device], LIMIT));
    }
    for (int device = 0; device < count; device++) {
        SAME(used_on(device), LIMIT);
        SAME(device_of(addresses[device]), device);
        OK(cudaDeviceReset());
        OK(cudaMalloc(&addresses[device], LIMIT));
        SAME(device_of(addresses[device]), device);
    }
}

struct block {
    enum {
        PLAIN,
        POOLED,
        MAPPED,
        KINDS
    } kind;
    int device;
    size_t bytes; /* 0 if it is free */
    cu_address address;
};

static cu_result take(struct block *block)
{
    if (block->kind == PLAIN)
        return cudaMalloc(&block->address, block->bytes);
    if (block->kind == POOLED)
        return cudaMallocAsync(&block->address, block->bytes, NULL);
    cu_allocation allocation = 0;
    cu_result result = create(&allocation, block->bytes, block->device);
    if (result != CU_OK)
        return result;
    OK(cuMemAddressReserve(&block->address, block->bytes, 0, 0, 0));
    OK(cuMemMap(block->address, block->bytes, 0, allocation, 0));
    return cuMemRelease(allocation);
}

static void give_back(const struct block *block)
{
    if (block->kind != MAPPED) {
        OK(block->kind == PLAIN ? cudaFree(block->address) : cudaFreeAsync(block->address, NULL));
        return;
    }
    OK(cuMemUnmap(block->address, block->bytes));
    OK(cuMemAddressFree(block->address, block->bytes));
}

/* Each device runs out exactly at its limit, and every pointer keeps its device. */
void case_random_allocations(void)
{
    struct block blocks[32] = {0};
    size_t used[64] = {0};
    int refusals = 0;
    for (int step = 0; step < 400; step++) {
        struct block *block = &blocks[random_below(&random_state, 32)];
        if (block->bytes) {
            SAME(device_of(block->address + random_below(&random_state, block->bytes)),
                 block->device);
            SAME(used_on(block->device), used[block->device]);
            give_back(block);
            used[block->device] -= block->bytes;
            block->bytes = 0;
            continue;
        }
        block->kind = random_below(&random_state, KINDS);
        block->device = (int)random_below(&random_state, (uint64_t)count);
        block->bytes = (1 + random_below(&random_state, 16)) * GRANULE;
        SAME(used_on(block->device), used[block->device]);
        bool fits = used[block->device] + block->bytes <= LIMIT;
        SAME(take(block), fits ? CU_OK : CU_ERR_OUT_OF_MEMORY);
        SAME(cudaGetLastError(), fits || block->kind == MAPPED ? CU_OK : CU_ERR_OUT_OF_MEMORY);
        block->bytes *= fits;
        used[block->device] += block->bytes;
        refusals += !fits;
    }
    TRUE(refusals > 0);
}
