/* Copies and fills on a stream. */
#include <inttypes.h>
#include <string.h>

#include "access.h"
#include "address.h"
#include "stream.h"

enum {
    /* The driver stages this much pageable memory without waiting for the stream. */
    STAGED_BYTES = 65536
};

struct copy {
    cu_address to, from;
    size_t bytes;
    char staged[];
};

struct fill {
    cu_address to;
    size_t bytes;
    unsigned char value;
};

static void run_copy(cu_context context, const void *arguments)
{
    const struct copy *copy = arguments;
    access_copy(context, copy->to, copy->from ? copy->from : (uintptr_t)copy->staged, copy->bytes,
                ACCESS_BY_COPY);
}

static void run_fill(cu_context context, const void *arguments)
{
    const struct fill *fill = arguments;
    struct view target;
    if (!access_or_fault(context, "a fill's target", fill->to, fill->bytes,
                         ACCESS_BY_COPY | ACCESS_WRITE, &target) ||
        target.loses_writes)
        return;
    data_move_begin();
    memset(target.data, fill->value, fill->bytes);
    data_move_end();
}

static cu_result check_operand(cu_stream stream, cu_address address, size_t bytes, unsigned access,
                               struct view *view)
{
    const char *why = access_check(stream->context, address, bytes, access | ACCESS_BY_COPY, view);
    if (why)
        sim_say("refused to %s %zu bytes at 0x%" PRIx64 ": %s",
                access == ACCESS_WRITE ? "write" : "read", bytes, address, why);
    return why ? CU_ERR_INVALID_VALUE : CU_OK;
}

static cu_result submit_copy(cu_address to, cu_address from, size_t bytes, cu_stream stream,
                             bool is_async)
{
    TRY(stream_resolve(&stream));
    if (!bytes)
        return CU_OK;
    struct view source, target;
    TRY(check_operand(stream, from, bytes, ACCESS_READ, &source));
    TRY(check_operand(stream, to, bytes, ACCESS_WRITE, &target));

    /* As in "API synchronization behavior" of the driver's manual. */
    bool blocks = (source.is_host && target.is_host) || target.is_pageable ||
                  (source.is_pageable ? bytes > STAGED_BYTES
                                      : !is_async && (source.is_host || target.is_host));
    bool stages = source.is_pageable && !blocks && !stream->capture;
    struct command *command =
        command_create(stream->context, run_copy, NULL, sizeof(struct copy) + (stages ? bytes : 0));
    struct copy *copy = (struct copy *)command->arguments;
    *copy = (struct copy){to, stages ? 0 : from, bytes};
    if (stages)
        memcpy(copy->staged, source.data, bytes);
    TRY(stream_submit(stream, command));
    return !stream->capture && (blocks || (stages && !is_async)) ? stream_wait(stream) : CU_OK;
}

cu_result cuMemcpyAsync(cu_address to, cu_address from, size_t bytes, cu_stream stream)
{
    ENTER(CALL_IN_CONTEXT);
    return submit_copy(to, from, bytes, stream, true);
}

cu_result cuMemcpy2DAsync_v2(const cu_rows *rows, cu_stream stream)
{
    ENTER(CALL_IN_CONTEXT);
    if (rows->from.memory_type != CU_MEMORY_UNIFIED || rows->to.memory_type != CU_MEMORY_UNIFIED ||
        rows->from.pitch < rows->row_bytes || rows->to.pitch < rows->row_bytes)
        return CU_ERR_INVALID_VALUE;
    for (size_t row = 0; row < rows->rows; row++)
        TRY(submit_copy(rows->to.address + row * rows->to.pitch,
                        rows->from.address + row * rows->from.pitch, rows->row_bytes, stream,
                        true));
    return CU_OK;
}

cu_result cuMemcpy(cu_address to, cu_address from, size_t bytes)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    return submit_copy(to, from, bytes, NULL, false);
}

cu_result cuMemcpyPeerAsync(cu_address to, cu_context target, cu_address from, cu_context source,
                            size_t bytes, cu_stream stream)
{
    ENTER(CALL_IN_CONTEXT);
    return target && source ? submit_copy(to, from, bytes, stream, true) : SIM_ERR_INVALID_CONTEXT;
}

cu_result cuMemcpyPeer(cu_address to, cu_context target, cu_address from, cu_context source,
                       size_t bytes)
{
    return cuMemcpyPeerAsync(to, target, from, source, bytes, NULL);
}

cu_result cuMemsetD8Async(cu_address to, unsigned char value, size_t bytes, cu_stream stream)
{
    ENTER(CALL_IN_CONTEXT);
    TRY(stream_resolve(&stream));
    if (!bytes)
        return CU_OK;
    struct view target;
    TRY(check_operand(stream, to, bytes, ACCESS_WRITE, &target));
    if (target.is_pageable)
        return CU_ERR_INVALID_VALUE;
    struct fill fill = {to, bytes, value};
    return stream_submit(stream, command_create(stream->context, run_fill, &fill, sizeof fill));
}
