// What only the real runtime can show: kernels, module variables, graphs and managed memory.
#include <cstdio>
#include <cstdlib>

#define SAME(got, wanted)                                                                          \
    if (long long value = (got); value != (wanted)) {                                              \
        std::fprintf(stderr, "line %d: %s is %lld\n", __LINE__, #got, value);                      \
        std::exit(1);                                                                              \
    }
#define OK(call) SAME(call, cudaSuccess)

__device__ int variable;

__global__ void store(int *place, int value)
{
    *place = variable = value;
}

static void check_properties(int device)
{
    cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, device));
    const int attributes[][2] = {{cudaDevAttrPciBusId, properties.pciBusID},
                                 {cudaDevAttrPciDeviceId, properties.pciDeviceID},
                                 {cudaDevAttrPciDomainId, properties.pciDomainID},
                                 {cudaDevAttrMultiProcessorCount, properties.multiProcessorCount}};
    for (const auto &attribute : attributes) {
        int seen = -1;
        OK(cudaDeviceGetAttribute(&seen, cudaDeviceAttr(attribute[0]), device));
        SAME(seen, attribute[1]);
    }
}

static void check_managed_memory(int device, cudaStream_t stream)
{
    int *managed = nullptr;
    OK(cudaMallocManaged(&managed, 4096));
#if CUDART_VERSION >= 13000
    cudaMemLocation place = {cudaMemLocationTypeDevice, device};
    OK(cudaMemPrefetchAsync(managed, 4096, place, 0, stream));
#else
    int place = device;
    OK(cudaMemPrefetchAsync(managed, 4096, place, stream));
#endif
    OK(cudaMemAdvise(managed, 4096, cudaMemAdviseSetAccessedBy, place));
    store<<<1, 1, 0, stream>>>(managed, device);
    OK(cudaStreamSynchronize(stream));
    SAME(*managed, device);
    OK(cudaFree(managed));
}

static void check_graph(int device, cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    int *pooled = nullptr, *result = nullptr;
    OK(cudaMallocHost(&result, sizeof(int)));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&pooled, sizeof(int), stream));
    store<<<1, 1, 0, stream>>>(pooled, device);
    OK(cudaMemcpyAsync(result, pooled, sizeof(int), cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(pooled, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&ready, graph, 0));
    OK(cudaGraphLaunch(ready, stream));
    OK(cudaStreamSynchronize(stream));
    SAME(*result, device);
}

int main()
{
    int count = 0, *places[64];
    cudaStream_t streams[64];
    cudaEvent_t events[64];
    OK(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        size_t pitch = 0;
        OK(cudaSetDevice(device));
        OK(cudaSetDeviceFlags(cudaDeviceScheduleYield));
        OK(cudaMallocPitch(&places[device], &pitch, 100, 100));
        OK(cudaStreamCreate(&streams[device]));
        OK(cudaEventCreate(&events[device]));
        check_properties(device);
        check_managed_memory(device, streams[device]);
        check_graph(device, streams[device]);
    }
    for (int device = 0; device < count && count > 1; device++) {
        int next = (device + 1) % count, seen = -1;
        OK(cudaSetDevice(device));
        OK(cudaMemcpyFromSymbol(&seen, variable, sizeof seen));
        SAME(seen, device);
        store<<<1, 1, 0, streams[next]>>>(places[device], 0);
        SAME(cudaGetLastError(), cudaErrorInvalidResourceHandle);
        SAME(cudaEventRecord(events[device], streams[next]), cudaErrorInvalidResourceHandle);
        OK(cudaDeviceEnablePeerAccess(next, 0));
        store<<<1, 1, 0, streams[device]>>>(places[next], 10 + device);
        OK(cudaEventRecord(events[device], streams[device]));
        OK(cudaStreamWaitEvent(streams[next], events[device]));
        OK(cudaMemcpyAsync(&seen, places[next], sizeof seen, cudaMemcpyDefault, streams[next]));
        OK(cudaStreamSynchronize(streams[next]));
        SAME(seen, 10 + device);
        cudaGetLastError();
    }
    std::printf("%d devices\n", count);
}
