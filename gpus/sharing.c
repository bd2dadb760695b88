#include "sharing.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "base/hash.h"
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

/* An IPC handle has no room for its owner. The exporter holds a read lock on /dev/null instead,
 * whose place is the handle's hash and whose length is the owner. That leaves no file behind. */
static int board = -1;

static void open_board(void)
{
    board = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static bool use_board(int command, const void *handle, struct flock *lock)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_board);
    word words[sizeof(cu_ipc_handle) / sizeof(word)];
    memcpy(words, handle, sizeof words);
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = hash_add(hash, words[i]);
    lock->l_start = (off_t)(hash >> 2 & ~(uint64_t)(2 * PLAN_MOST_GPUS - 1));
    return fcntl(board, command, lock) == 0;
}

int get_ipc_handle(struct call *call)
{
    int result = forward(call);
    const struct device *owner =
        result == CU_OK && !devices_plan()->has_peer_access ? memory_device(call->words[1]) : NULL;
    if (owner)
        use_board(F_OFD_SETLK, pointer_in(call, 0),
                  &(struct flock){.l_type = F_RDLCK, .l_len = owner->gpu + 1});
    return result;
}

int open_ipc_handle(struct call *call)
{
#ifdef __x86_64__
    const void *handle = &call->words[6];
#else
    const void *handle = pointer_in(call, 1);
#endif
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    bool is_out_of_reach = !devices_plan()->has_peer_access &&
                           use_board(F_OFD_GETLK, handle, &lock) && lock.l_type == F_RDLCK &&
                           lock.l_len != context_current_device()->gpu + 1;
    return is_out_of_reach ? CU_ERR_NO_PEER_ACCESS : forward(call);
}
