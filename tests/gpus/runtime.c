/* A CUDA runtime for the simulated driver. As NVIDIA's does, it takes the driver's functions from
 * cuGetProcAddress, and refuses to start if the driver's count is not the real one. */
#include "runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FIELD(field, symbol, parameters) cu_result(*field) parameters;
    SIM_FUNCTIONS(FIELD)
} driver;

static int start_result;
static _Thread_local int last_error, chosen;

static void start_once(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    cu_result (*find)(const char *, void **, int, uint64_t, int *) =
        dlsym(library, "cuGetProcAddress_v2");
#define FIND(field, symbol, parameters) find(#symbol, (void **)&driver.field, 12000, 0, NULL);
    SIM_FUNCTIONS(FIND)
    Dl_info counter = {.dli_fname = ""};
    dladdr((void *)driver.device_count, &counter);
    start_result =
        strstr(counter.dli_fname, "libcuda.so") ? driver.init(0) : CU_ERR_NOT_INITIALIZED;
}

static int note(int result)
{
    if (result != CU_OK)
        last_error = result;
    return result;
}

static int start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    return start_result;
}

static int enter_primary(int device)
{
    cu_context context = NULL;
    int result = driver.primary_retain(&context, device);
    chosen = result == CU_OK ? device : chosen;
    return result == CU_OK ? driver.context_set(context) : result;
}

static int bind_thread(void)
{
    int device = 0;
    if (start() != CU_OK)
        return start_result;
    return driver.context_device(&device) == CU_OK ? CU_OK : enter_primary(chosen);
}

#define STARTED(call) note(start() == CU_OK ? (call) : start_result)
#define IN_CONTEXT(call) note(bind_thread() == CU_OK ? (call) : bind_thread())

int cudaRuntimeGetVersion(int *version)
{
    *version = RUNTIME * 1000;
    return CU_OK;
}

const char *cudaGetErrorString(int error)
{
    return error == 35 ? "CUDA driver version is insufficient for CUDA runtime version" : "other";
}

int cudaGetLastError(void)
{
    int error = last_error;
    last_error = CU_OK;
    return error;
}

int cudaPeekAtLastError(void)
{
    return last_error;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status)
{
    return STARTED(driver.function(name, function, (int)version, flags, status));
}

int cudaGetDeviceCount(int *count)
{
    return STARTED(driver.device_count(count));
}

int cudaGetDeviceProperties(device_properties *properties, int device)
{
    *properties = (device_properties){"Simulated GPU"};
    return STARTED(driver.device_uuid((cu_uuid *)&properties->bytes[PROPERTY_UUID], device));
}

int cudaSetDevice(int device)
{
    return STARTED(enter_primary(device));
}

int cudaGetDevice(int *device)
{
    *device = chosen;
    return STARTED((driver.context_device(device), CU_OK));
}

int cudaDeviceReset(void)
{
    int device = 0;
    return IN_CONTEXT((driver.context_device(&device), driver.primary_reset(device)));
}

int cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(driver.context_synchronize());
}

int cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    return STARTED(driver.can_access_peer(can, device, peer));
}

int cudaMalloc(cu_address *address, size_t bytes)
{
    return IN_CONTEXT(driver.allocate(address, bytes));
}

int cudaMallocAsync(cu_address *address, size_t bytes, cu_stream stream)
{
    return IN_CONTEXT(driver.allocate_async(address, bytes, stream));
}

int cudaFree(cu_address address)
{
    return IN_CONTEXT(driver.free(address));
}

int cudaFreeAsync(cu_address address, cu_stream stream)
{
    return IN_CONTEXT(driver.free_async(address, stream));
}

int cudaMemGetInfo(size_t *free_bytes, size_t *total)
{
    return IN_CONTEXT(driver.memory_info(free_bytes, total));
}

int cudaPointerGetAttributes(pointer_description *description, cu_address address)
{
    const int attributes[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_DEVICE};
    void *values[] = {&description->start.type, &description->start.device};
    return STARTED(driver.pointer_attributes(2, attributes, values, address));
}

int cudaStreamCreate(cu_stream *stream)
{
    return IN_CONTEXT(driver.stream_create(stream, 0));
}

int cudaIpcGetMemHandle(cu_ipc_handle *handle, cu_address address)
{
    return IN_CONTEXT(driver.ipc_export(handle, address));
}

int cudaIpcOpenMemHandle(cu_address *address, cu_ipc_handle handle, unsigned flags)
{
    return IN_CONTEXT(driver.ipc_open(address, handle, flags));
}

/* The layer does these without the runtime, and the tests launch no real kernel. */
/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"
int cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    return note(CU_ERR_NOT_SUPPORTED);
}

int cudaDeviceDisablePeerAccess(int peer)
{
    return note(CU_ERR_NOT_SUPPORTED);
}

int cudaMemcpyPeer(cu_address to, int target, cu_address from, int source, size_t bytes)
{
    return note(CU_ERR_NOT_SUPPORTED);
}

int cudaMemcpyPeerAsync(cu_address to, int target, cu_address from, int source, size_t bytes,
                        cu_stream stream)
{
    return note(CU_ERR_NOT_SUPPORTED);
}

int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                     cu_stream stream)
{
    return note(CU_ERR_NOT_SUPPORTED);
}
/* NOLINTEND(misc-unused-parameters) */
