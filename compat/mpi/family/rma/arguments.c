#include "rma/arguments.h"

static bool describe(struct data *data, const struct call *call, enum arg arg)
{
    if (call_has(call, ARG_TARGET_COUNT))
        return data_from_call(data, call, arg);
    if (!data_describe(data, call_pointer(call, arg), 1, call_type(call, ARG_RECV_TYPE)))
        return false;
    data_locate(data);
    return true;
}

bool access_describe(const struct call *call, struct data own[ACCESS_BUFFERS], struct data *target)
{
    bool ignores_origin = call_has(call, ARG_OP) && call_op(call) == MPI_NO_OP;
    for (int i = 0; i < ACCESS_BUFFERS; i++) {
        own[i] = (struct data){0};
        bool is_used = call_has(call, access_buffer_args[i]) && !(i == ORIGIN && ignores_origin);
        if (is_used && !describe(&own[i], call, access_buffer_args[i]))
            return false;
    }
    if (!call_has(call, ARG_TARGET_COUNT))
        return data_describe(target, NULL, 1, call_type(call, ARG_RECV_TYPE));
    return data_describe(target, NULL, call_count(call, ARG_TARGET_COUNT),
                         call_type(call, ARG_TARGET_TYPE));
}

int access_check_sizes(const struct data own[ACCESS_BUFFERS], size_t target_bytes)
{
    if (own[ORIGIN].bytes > target_bytes)
        return layer_refuse(MPI_ERR_TRUNCATE,
                            "the origin has %zu bytes, but the target has room for %zu",
                            own[ORIGIN].bytes, target_bytes);
    if (own[RESULT].type && own[RESULT].bytes < target_bytes)
        return layer_refuse(MPI_ERR_TRUNCATE,
                            "the target has %zu bytes, but the buffer has room for %zu",
                            target_bytes, own[RESULT].bytes);
    return MPI_SUCCESS;
}
