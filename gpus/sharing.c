#include "sharing.h"

#include <fcntl.h>

#include "board.h"
#include "contexts.h"
#include "ledger.h"
#include "memory.h"

/* A descriptor carries its owner as the number of its I/O signal, which nothing else uses and which
 * travels with it. */
int export_descriptor(struct call *call)
{
    const struct device *owner = ledger_device((enum book)call->detail, call->words[1]);
    int result = forward(call);
    if (result == CU_OK && owner && int_in(call, 2) == CU_HANDLE_DESCRIPTOR)
        fcntl(*(int *)pointer_in(call, 0), F_SETSIG, owner->gpu + 1);
    return result;
}

int import_descriptor(struct call *call)
{
    int result = forward(call);
    if (result != CU_OK || int_in(call, 2) != CU_HANDLE_DESCRIPTOR)
        return result;
    struct record record = {.start = *(word *)pointer_in(call, 0),
                            .device = device_of_gpu(fcntl(int_in(call, 1), F_GETSIG) - 1),
                            .handles = call->detail == ALLOCATIONS};
    if (record.device && call->detail == POOLS)
        record.grants = (struct grants){device_bit(record.device), device_bit(record.device)};
    return !record.device || ledger_note((enum book)call->detail, record) ? CU_OK
                                                                          : CU_ERR_OUT_OF_MEMORY;
}

/* Only --no-peer-access needs the owner. */
int get_ipc_handle(struct call *call)
{
    int result = forward(call);
    const struct device *owner =
        result == CU_OK && !devices_plan()->has_peer_access ? memory_device(call->words[1]) : NULL;
    if (owner)
        board_note_owner(pointer_in(call, 0), owner);
    return result;
}

int open_ipc_handle(struct call *call)
{
#ifdef __x86_64__
    const void *handle = &call->words[6];
#else
    const void *handle = pointer_in(call, 1);
#endif
    int owner = devices_plan()->has_peer_access ? -1 : board_owner(handle);
    return owner < 0 || owner == context_current_device()->gpu ? forward(call)
                                                               : CU_ERR_NO_PEER_ACCESS;
}
