/* A reduction of two buffers of one rank. */
#include "exec/side_streams.h"
#include "memory/copy.h"

ferry_status ferry_reduce_local(const void *send, void *recv, size_t count, ferry_type type,
                                ferry_op op)
{
    size_t size = ferry_type_size(type);
    if (!size || op < 0 || op > FERRY_LXOR || !combine_is_defined(type, op) ||
        count > PTRDIFF_MAX / size)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_reduce_local: the count is negative, or the "
                                             "operator has no meaning for the type");
    size_t bytes = count * size;
    if (!bytes)
        return FERRY_OK;
    struct side from;
    struct side both;
    TRY(side_inspect((ferry_view){(void *)send, NULL}, bytes, &from));
    TRY(side_inspect((ferry_view){recv, NULL}, bytes, &both));
    if (from.gpu != both.gpu)
        return error_set(FERRY_ERR_ARGUMENT,
                         "ferry_reduce_local: both buffers must be on the host, or in one context");
    if (both.gpu) {
        struct combine_args args = {
            .op = (uint16_t)op,
            .task_count = 1,
            .tasks = {{.bytes = bytes, .source_count = 2, .target_count = 1}},
            .operands = {(cu_address)send, (cu_address)recv, (cu_address)recv}};
        return side_stream_combine(both.gpu, type, &args);
    }
    combine_on_cpu(&(struct combine){.op = op,
                                     .type = type,
                                     .bytes = bytes,
                                     .source_count = 2,
                                     .target_count = 1,
                                     .sources = (const void *[]){send, recv},
                                     .targets = &recv});
    return FERRY_OK;
}
