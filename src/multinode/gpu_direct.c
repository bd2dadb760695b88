/* Large sends that UCX reads from GPU memory. They go through slots there, which are registered
 * once, so nothing of the program's stays pinned by an adapter after it is freed. */
#include "base/log.h"
#include "multinode/state.h"

#define LEAST_BYTES (64 * KIB)

void gpu_direct_open(struct multinode *multi)
{
    size_t bytes = (size_t)multi->slots * multi->slot_bytes;
    if (wire_takes_gpu_memory(multi->net.wire) &&
        cu.allocate(&multi->device_slots, bytes) == CU_OK) {
        pthread_mutex_lock(&multi->lock);
        multi->has_registered = wire_register(multi->net.wire, (void *)multi->device_slots, bytes);
        pthread_mutex_unlock(&multi->lock);
    }
    if (multi->comm->rank == 0)
        log_line(SETTING_LOG_INFO, multi->has_registered
                                       ? "UCX can read large sends from GPU memory"
                                       : "GPU data goes to UCX through pinned memory");
}

bool gpu_direct_suits(const struct multinode *multi, const struct request *request)
{
    return multi->has_registered && request->signature.operation == OPERATION_SEND &&
           request->send.bytes >= LEAST_BYTES && request_is_queued(request) &&
           !request_has_pinned_memory(request) &&
           (settings()->gpu_direct == SETTING_GPU_DIRECT_ON ||
            multi->traffic[request->peer].transport == TRANSPORT_RDMA);
}

/* Over TCP, UCX would copy with CUDA on the proxy thread, behind the stream that waits for it. */
void gpu_direct_note_transport(struct multinode *multi, int rank)
{
    struct wire_end *end = multi->net.peers[rank].end;
    if (multi->has_registered && end && multi->traffic[rank].transport == TRANSPORT_UNKNOWN)
        multi->traffic[rank].transport = wire_is_rdma(end) ? TRANSPORT_RDMA : TRANSPORT_OTHER;
}
