#include "memory.h"

#include "board.h"
#include "contexts.h"
#include "ledger.h"
#include "real.h"

struct facts {
    cu_context context;
    size_t bytes;
    unsigned type;
    int real;
};

static struct facts inspect(cu_address address)
{
    static const int attributes[] = {CU_POINTER_CONTEXT, CU_POINTER_RANGE_SIZE,
                                     CU_POINTER_MEMORY_TYPE, CU_POINTER_DEVICE};
    struct facts facts = {0};
    void *values[] = {&facts.context, &facts.bytes, &facts.type, &facts.real};
    real.pointer_attributes(sizeof values / sizeof *values, attributes, values, address);
    return facts;
}

const struct device *memory_device(cu_address address)
{
    struct facts facts = inspect(address);
    if (!facts.type)
        return NULL;
    if (facts.context)
        return context_device(facts.context);
    const struct device *device = ledger_device(RANGES, address);
    return device && device->ordinal >= 0 ? device : device_first_on(facts.real);
}

/* Only the driver knows the size of a pitched allocation, so the limit is checked afterwards. */
int allocate(struct call *call)
{
    cu_address *address = pointer_in(call, 0);
    int result = forward(call);
    if (result != CU_OK || !*address)
        return result;
    struct facts facts = inspect(*address);
    struct record range = {.start = *address,
                           .bytes = facts.bytes,
                           .device = context_device(facts.context),
                           .charge = facts.bytes,
                           .context = facts.context};
    board_note_use(range.device, true);
    if (ledger_charge(range.device, range.charge) && ledger_note(RANGES, range))
        return CU_OK;
    real.free(*address);
    *address = 0;
    return CU_ERR_OUT_OF_MEMORY;
}

/* It is struck off first, since another thread may get the address as soon as it is free. */
int free_memory(struct call *call)
{
    struct record range = {0};
    bool is_listed = ledger_copy(RANGES, call->words[0], &range) && range.start == call->words[0] &&
                     !range.allocation;
    if (is_listed)
        ledger_forget(RANGES, range.start);
    int result = forward(call);
    if (result != CU_OK && is_listed && ledger_charge(range.device, range.charge))
        ledger_note(RANGES, range);
    return result;
}

int get_memory_info(struct call *call)
{
    size_t *free_bytes = pointer_in(call, 0), *total = pointer_in(call, 1);
    int result = forward(call);
    int gpu = context_current_device()->gpu;
    if (result == CU_OK && free_bytes)
        *free_bytes = ledger_free_bytes(gpu, *free_bytes);
    if (result == CU_OK && total)
        *total = plan_memory(devices_plan(), gpu);
    return result;
}

static void correct(int *ordinal, cu_address address)
{
    const struct device *device = memory_device(address);
    if (device)
        *ordinal = device->ordinal;
}

int get_pointer_attribute(struct call *call)
{
    int result = forward(call);
    if (result == CU_OK && int_in(call, 1) == CU_POINTER_DEVICE)
        correct(pointer_in(call, 0), call->words[2]);
    return result;
}

int get_pointer_attributes(struct call *call)
{
    const int *attributes = pointer_in(call, 1);
    void **values = pointer_in(call, 2);
    int result = forward(call);
    for (int i = 0; result == CU_OK && i < int_in(call, 0); i++)
        if (attributes[i] == CU_POINTER_DEVICE)
            correct(values[i], call->words[3]);
    return result;
}

int describe_pointer(struct call *call)
{
    cuda_pointer_start *description = pointer_in(call, 0);
    int result = forward(call);
    if (result == CU_OK)
        correct(&description->device, call->words[1]);
    return result;
}
