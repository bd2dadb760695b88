#include "peers.h"

#include <stdatomic.h>

#include "contexts.h"
#include "real.h"

/* Whether the real GPUs decide, or the arguments are for the real call to refuse. */
static bool is_for_driver(const struct device *device, const struct device *peer)
{
    return !device || !peer || device == peer ||
           (device->real != peer->real && device_may_reach(device, peer));
}

int can_access_peer(struct call *call)
{
    int *can = pointer_in(call, 0);
    const struct device *device = device_translate_word(call, 1);
    const struct device *peer = device_translate_word(call, 2);
    if (!can || is_for_driver(device, peer))
        return forward(call);
    *can = device_may_reach(device, peer);
    return CU_OK;
}

int get_peer_attribute(struct call *call)
{
    int *value = pointer_in(call, 0);
    int attribute = int_in(call, 1);
    const struct device *device = device_translate_word(call, 2);
    const struct device *peer = device_translate_word(call, 3);
    if (!value || is_for_driver(device, peer))
        return forward(call);
    if (attribute < CU_PEER_RANK || attribute > CU_PEER_PARTIAL_ATOMICS)
        return CU_ERR_INVALID_VALUE;
    *value = attribute != CU_PEER_RANK && attribute != CU_PEER_PARTIAL_ATOMICS &&
             device_may_reach(device, peer);
    return CU_OK;
}

int get_peer_atomics(struct call *call)
{
    unsigned *abilities = pointer_in(call, 0);
    const struct device *device = device_translate_word(call, 3);
    const struct device *peer = device_translate_word(call, 4);
    if (!abilities || is_for_driver(device, peer))
        return forward(call);
    for (unsigned i = 0; i < (unsigned)call->words[2]; i++)
        abilities[i] = device_may_reach(device, peer) ? CU_ATOMICS_OF_ALL_KINDS : 0;
    return CU_OK;
}

static cu_result switch_on_one_gpu(const struct device *device, const struct device *peer,
                                   bool enables)
{
    uint64_t bit = device_bit(peer);
    if (!enables)
        return atomic_fetch_and(context_peers(device), ~bit) & bit ? CU_OK
                                                                   : CU_ERR_PEER_NOT_ENABLED;
    if (!device_may_reach(device, peer))
        return CU_ERR_NO_PEER_ACCESS;
    return atomic_fetch_or(context_peers(device), bit) & bit ? CU_ERR_PEER_ALREADY_ENABLED : CU_OK;
}

int switch_peer_access(struct call *call)
{
    bool enables = call->detail;
    cu_context context = NULL;
    real.context_current(&context);
    if (!call->runtime && (!context || !pointer_in(call, 0)))
        return forward(call);
    const struct device *device = context_device(context);
    const struct device *peer =
        call->runtime ? device_at(int_in(call, 0)) : context_device(pointer_in(call, 0));
    if (call->runtime && (!peer || peer == device))
        return CU_ERR_INVALID_DEVICE;
    if (enables && int_in(call, 1))
        return CU_ERR_INVALID_VALUE;
    if (!is_for_driver(device, peer))
        return switch_on_one_gpu(device, peer, enables);
    if (!call->runtime)
        return forward(call);
    /* The runtime would take the real GPU's primary context for the peer's. */
    cu_result result = context_bind_thread();
    if (result == CU_OK)
        result = context_for_runtime(peer, &context);
    if (result != CU_OK)
        return result;
    return enables ? real.enable_peer(context, 0) : real.disable_peer(context);
}

int copy_peer(struct call *call)
{
    const struct device *to = device_at(int_in(call, 1)), *from = device_at(int_in(call, 3));
    if (!to || !from)
        return CU_ERR_INVALID_DEVICE;
    cu_context target = NULL, source = NULL;
    cu_result result = context_bind_thread();
    if (result == CU_OK)
        result = context_for_runtime(to, &target);
    if (result == CU_OK)
        result = context_for_runtime(from, &source);
    const word *words = call->words;
    if (result != CU_OK || !words[4])
        return result;
    if (call->detail == COPY_IN_ORDER)
        return real.copy_peer_in_order(words[0], target, words[2], source, words[4]);
    return real.copy_peer(words[0], target, words[2], source, words[4], pointer_in(call, 5));
}

int copy_peer_3d(struct call *call)
{
    if (!pointer_in(call, 0))
        return forward(call);
    cuda_peer_copy_3d copy = *(const cuda_peer_copy_3d *)pointer_in(call, 0);
    device_translate(&copy.source_device);
    device_translate(&copy.target_device);
    call->words[0] = (word)&copy;
    return forward(call);
}
