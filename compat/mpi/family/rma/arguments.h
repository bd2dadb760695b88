/* The buffers of a put, a get, an accumulate or an atomic. */
#ifndef FERRY_MPI_RMA_ARGUMENTS_H
#define FERRY_MPI_RMA_ARGUMENTS_H

#include "core/data.h"

enum {
    ORIGIN,
    COMPARE,
    RESULT,
    ACCESS_BUFFERS
};

static const enum arg access_buffer_args[ACCESS_BUFFERS] = {
    [ORIGIN] = ARG_SEND_BUFFER, [COMPARE] = ARG_EXTRA_BUFFER, [RESULT] = ARG_RECV_BUFFER};

/* Zeroes the buffers that the call does not use. `target` gets no address. False if the MPI would
 * refuse a count or a type. */
bool access_describe(const struct call *call, struct data own[ACCESS_BUFFERS], struct data *target);

/* The MPIs do not look, and would write past a buffer or the target's data. It passes over buffers
 * that have no type. */
int access_check_sizes(const struct data own[ACCESS_BUFFERS], size_t target_bytes);

#endif
