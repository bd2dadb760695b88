/* The cases about devices, contexts and streams. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "nvml.h"

static int attribute(int which, int device)
{
    int value = -1;
    OK(cuDeviceGetAttribute(&value, which, device));
    return value;
}

/* Prints each device's number in the job, which is its bus, and its memory in MiB. */
void case_list(void)
{
    const char *late = getenv("TEST_LATE_SELECTION");
    if (late)
        setenv("CUDA_VISIBLE_DEVICES", late, 1);
    int result = cudaGetDeviceCount(&count);
    TRUE(result == CU_OK || result == CU_ERR_NO_DEVICE);
    for (int device = 0; result == CU_OK && device < count; device++) {
        size_t free_bytes = 0, total = 0;
        OK(cudaSetDevice(device));
        OK(cudaMemGetInfo(&free_bytes, &total));
        TRUE(free_bytes <= total);
        printf("%d:%zu ", attribute(CU_DEVICE_PCI_BUS, device), total / MIB);
    }
    puts("end");
}

void case_identities(void)
{
    int by_driver = 0;
    OK(cuDeviceGetCount(&by_driver));
    SAME(by_driver, count);
    cu_uuid uuids[64];
    for (int device = 0; device < count; device++) {
        device_properties properties;
        size_t total = 0;
        char id[32];
        int found = -1;
        OK(cuDeviceGet(&found, device));
        SAME(found, device);
        OK(cudaGetDeviceProperties(&properties, device));
        OK(cuDeviceGetUuid_v2(&uuids[device], device));
        OK(memcmp(&properties.bytes[PROPERTY_UUID], &uuids[device], sizeof *uuids));
        OK(cuDeviceTotalMem_v2(&total, device));
        OK(memcmp(&properties.bytes[PROPERTY_MEMORY], &total, sizeof total));
        const int pci[] = {attribute(CU_DEVICE_PCI_BUS, device), 0,
                           attribute(CU_DEVICE_PCI_DOMAIN, device)};
        OK(memcmp(&properties.bytes[RUNTIME == 12 ? PROPERTY_12_PCI : PROPERTY_13_PCI], pci,
                  sizeof pci));
        OK(cuDeviceGetPCIBusId(id, sizeof id, device));
        OK(cuDeviceGetByPCIBusId(&found, id));
        SAME(found, device);
        for (int other = 0; other < device; other++)
            TRUE(memcmp(&uuids[other], &uuids[device], sizeof *uuids) != 0);
    }
    for (int bad = -1; bad <= count; bad += count + 1) {
        SAME(cuDeviceGet(&by_driver, bad), CU_ERR_INVALID_DEVICE);
        SAME(cudaSetDevice(bad), CU_ERR_INVALID_DEVICE);
        SAME(cudaPeekAtLastError(), CU_ERR_INVALID_DEVICE);
        SAME(cudaGetLastError(), CU_ERR_INVALID_DEVICE);
        OK(cudaGetLastError());
    }
}

/* Other tests may be using the same virtual GPUs. */
static bool lists_this_process(nvml_device device)
{
    static nvml_process rows[1024];
    unsigned length = 1024;
    OK(nvmlDeviceGetComputeRunningProcesses_v3(device, &length, rows));
    while (length && rows[length - 1].pid != (unsigned)getpid())
        length--;
    return length;
}

void case_nvml(void)
{
    unsigned all = 0, index = 0;
    nvml_device devices[64], found = NULL;
    char name[96], own[96];
    OK(nvmlInit_v2());
    OK(nvmlDeviceGetCount_v2(&all));
    for (unsigned i = 0; i < all; i++)
        OK(nvmlDeviceGetHandleByIndex_v2(i, &devices[i]));
    SAME(nvmlDeviceGetHandleByIndex_v2(all, &found), NVML_INVALID_ARGUMENT);
    /* PyTorch counts in this way so that it can still fork. */
    SAME(cuDeviceGetCount(&count), CU_ERR_NOT_INITIALIZED);
    OK(cudaGetDeviceCount(&count));
    SAME(all, count);
    for (int device = 0; device < count; device++) {
        OK(nvmlDeviceGetIndex(devices[device], &index));
        SAME(index, device);
        cu_uuid uuid;
        OK(cuDeviceGetUuid_v2(&uuid, device));
        OK(nvmlDeviceGetUUID(devices[device], name, sizeof name));
        snprintf(own, sizeof own, "GPU-%02x%02x%02x", uuid.bytes[0], uuid.bytes[1], uuid.bytes[2]);
        OK(strncmp(name, own, strlen(own)));
        OK(nvmlDeviceGetHandleByUUID(name, &found));
        TRUE(found == devices[device]);
        nvml_pci pci;
        OK(nvmlDeviceGetPciInfo_v3(devices[device], &pci));
        OK(cuDeviceGetPCIBusId(own, sizeof own, device));
        OK(strcmp(pci.short_id, own));
        OK(nvmlDeviceGetHandleByPciBusId_v2(pci.id, &found));
        TRUE(found == devices[device]);
        OK(nvmlDeviceGetName(devices[device], name, sizeof name));
        OK(cuDeviceGetName(own, sizeof own, device));
        OK(strcmp(name, own));
        unsigned long long memory[3];
        size_t total = 0;
        OK(nvmlDeviceGetMemoryInfo(devices[device], memory));
        OK(cuDeviceTotalMem_v2(&total, device));
        TRUE(memory[0] == total && memory[1] + memory[2] == total);
        TRUE(!lists_this_process(devices[device]));
        OK(cudaSetDevice(device));
        TRUE(lists_this_process(devices[device]));
        int status = -1;
        OK(nvmlDeviceGetP2PStatus(devices[device], devices[(device + 1) % count], 0, &status));
        SAME(status == NVML_PEER_OK, has_peer_access);
    }
}

static void *use_device(void *argument)
{
    int device = (int)(intptr_t)argument;
    cu_address address = 0;
    OK(cudaMalloc(&address, 64));
    SAME(device_of(address), 0);
    OK(cudaFree(address));
    for (int round = 0; round < 20; round++, device = (device + 1) % count) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&address, 64));
        SAME(current_device(), device);
        SAME(device_of(address + 63), device);
        OK(cudaFree(address));
    }
    return NULL;
}

void case_threads(void)
{
    pthread_t threads[8];
    OK(cudaSetDevice(count - 1));
    for (intptr_t i = 0; i < 8; i++)
        OK(pthread_create(&threads[i], NULL, use_device, (void *)(i % count)));
    for (int i = 0; i < 8; i++)
        OK(pthread_join(threads[i], NULL));
    SAME(current_device(), count - 1);
    pid_t child = fork();
    if (child == 0)
        _exit(cuDeviceGetCount(&count));
    int status = 0;
    waitpid(child, &status, 0);
    SAME(WEXITSTATUS(status), CU_ERR_NOT_INITIALIZED);
}

static bool is_active(int device)
{
    unsigned flags = 0;
    int active = -1;
    OK(cuDevicePrimaryCtxGetState(device, &flags, &active));
    return active;
}

void case_contexts(void)
{
    for (int device = count; device--;) {
        cu_context primary = NULL, again = NULL, own = NULL;
        cu_address address = 0;
        TRUE(!is_active(device));
        OK(cuDevicePrimaryCtxRetain(&primary, device));
        OK(cuDevicePrimaryCtxRetain(&again, device));
        TRUE(again == primary && is_active(device));
        SAME(cuCtxDestroy_v2(primary), CU_ERR_INVALID_CONTEXT);
        OK(cuDevicePrimaryCtxRelease_v2(device));
        TRUE(is_active(device));
        OK(cuDevicePrimaryCtxRelease_v2(device));
        TRUE(!is_active(device));

        OK(cuCtxCreate_v2(&own, 0, device));
        SAME(current_device(), device);
        OK(cuMemAllocManaged(&address, 4096, SIM_ATTACH_GLOBAL));
        SAME(device_of(address), device);
        OK(cuCtxDestroy_v2(own));

        OK(cudaSetDevice(device));
        OK(cuCtxGetCurrent(&again));
        OK(cuDevicePrimaryCtxRetain(&primary, device));
        TRUE(again == primary);
        OK(cuDevicePrimaryCtxRelease_v2(device));
        TRUE(is_active(device));
    }
}

static void check_counter(void *function)
{
    int seen = 0;
    TRUE(function);
    OK(((int (*)(int *))function)(&seen));
    SAME(seen, count);
}

void case_lookups(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = NULL;
    check_counter(dlsym(driver, "cuDeviceGetCount"));
    check_counter(dlsym(RTLD_DEFAULT, "cuDeviceGetCount"));
    check_counter(dlsym(RTLD_DEFAULT, "cudaGetDeviceCount"));
    check_counter(dlsym(dlopen(RUNTIME == 12 ? "libcudart.so.12" : "libcudart.so.13", RTLD_NOW),
                        "cudaGetDeviceCount"));
    OK(nvmlInit_v2());
    check_counter(dlsym(dlopen("libnvidia-ml.so.1", RTLD_NOW), "nvmlDeviceGetCount_v2"));
    OK(cudaGetDriverEntryPointByVersion("cuDeviceGetCount", &function, 12000, 0, NULL));
    check_counter(function);
    __typeof__(cuGetProcAddress_v2) *find = dlsym(driver, "cuGetProcAddress_v2");
    OK(find("cuGetProcAddress", (void **)&find, 12000, 0, NULL));
    OK(find("cuDeviceGetCount", &function, 12000, 0, NULL));
    check_counter(function);

    /* The loader must still see who asks: after this program, the first is the layer's. */
    TRUE(dlsym(RTLD_NEXT, "cuDeviceGetCount") == dlsym(driver, "cuDeviceGetCount"));
    TRUE(!dlsym(driver, "cuNothing") && dlerror());
    TRUE(!dlsym(driver, "cudaMalloc") && dlerror());
    TRUE(dlsym(driver, "cuInit") && !dlerror());
}

void case_streams(void)
{
    cu_stream streams[64];
    for (int device = 0; device < count; device++) {
        OK(cudaSetDevice(device));
        OK(cudaStreamCreate(&streams[device]));
    }
    /* There is no kernel, which the runtime refuses with another error. */
    const dim3 one = {1, 1, 1};
    for (int device = 0; device < count; device++) {
        OK(cudaSetDevice(device));
        for (int owner = 0; owner < count; owner++) {
            int result = cudaLaunchKernel(NULL, one, one, NULL, 0, streams[owner]);
            SAME(result == CU_ERR_INVALID_HANDLE, owner != device);
            SAME(cudaGetLastError(), result);
        }
    }
    /* The next stream may get the same handle. */
    OK(cuStreamDestroy_v2(streams[count - 1]));
    OK(cudaSetDevice(0));
    OK(cudaStreamCreate(streams));
    OK(cudaSetDevice(count - 1));
    SAME(cudaLaunchKernel(NULL, one, one, NULL, 0, streams[0]), CU_ERR_INVALID_HANDLE);
}

static void check_peer_access(int device, int peer)
{
    int can = -1;
    OK(cudaDeviceCanAccessPeer(&can, device, peer));
    SAME(can, has_peer_access && device != peer);
    OK(cuDeviceCanAccessPeer(&can, device, peer));
    SAME(can, has_peer_access && device != peer);
    if (!can) {
        SAME(cudaDeviceEnablePeerAccess(peer, 0),
             device == peer ? CU_ERR_INVALID_DEVICE : CU_ERR_NO_PEER_ACCESS);
        return;
    }
    SAME(cudaDeviceDisablePeerAccess(peer), CU_ERR_PEER_NOT_ENABLED);
    OK(cudaDeviceEnablePeerAccess(peer, 0));
    SAME(cudaDeviceEnablePeerAccess(peer, 0), CU_ERR_PEER_ALREADY_ENABLED);
    SAME(cudaGetLastError(), CU_ERR_PEER_ALREADY_ENABLED);
    cu_context context = NULL;
    OK(cuDevicePrimaryCtxRetain(&context, peer));
    SAME(cuCtxEnablePeerAccess(context, 0), CU_ERR_PEER_ALREADY_ENABLED);
    OK(cuCtxDisablePeerAccess(context));
    OK(cuCtxEnablePeerAccess(context, 0));
    OK(cudaDeviceDisablePeerAccess(peer));
}

void case_peers(void)
{
    cu_address addresses[64];
    int value = 1234;
    for (int device = 0; device < count; device++) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&addresses[device], sizeof value));
        for (int peer = 0; peer < count; peer++)
            check_peer_access(device, peer);
        if (device == 0)
            OK(cuMemcpy(addresses[0], (cu_address)&value, sizeof value));
        else if (device % 2)
            OK(cudaMemcpyPeer(addresses[device], device, addresses[device - 1], device - 1, 4));
        else
            OK(cudaMemcpyPeerAsync(addresses[device], device, addresses[device - 1], device - 1, 4,
                                   NULL));
        OK(cudaDeviceSynchronize());
    }
    value = 0;
    OK(cuMemcpy((cu_address)&value, addresses[count - 1], sizeof value));
    SAME(value, 1234);
}
