/* The calls that refuse device memory, since the MPI itself must reach what they are given. */
#include <stdlib.h>

#include "core/layer.h"

static int pass_unlocked(const struct call *call)
{
    return layer_raise(MPI_COMM_NULL, layer_call(call->index, call->words));
}

int handle_free_memory(struct call *call)
{
    if (ferry_host_can_reach(call_pointer(call, ARG_EXTRA_BUFFER)))
        return pass_unlocked(call);
    int error = layer_refuse(MPI_ERR_BASE, "this is device memory, which MPI_Alloc_mem never "
                                           "gives. Free it with the call that matches its own");
    return layer_raise(MPI_COMM_NULL, error);
}

/* The tool interface has no error handlers, and works before MPI_Init and in any thread. */
int handle_tool(struct call *call)
{
    if (ferry_host_can_reach(call_pointer(call, ARG_EXTRA_BUFFER)))
        return abs(layer_call(call->index, call->words));
    return -layer_refuse(MPI_T_ERR_INVALID,
                         "the tool interface cannot take device memory. Pass host memory");
}
