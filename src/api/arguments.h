/* From a caller's arguments to a request, or to a refusal that names what is wrong. */
#ifndef FERRY_API_ARGUMENTS_H
#define FERRY_API_ARGUMENTS_H

#include "coll/request.h"

/* A side of an operation that varies: a count and an offset for each rank, or else one count. */
struct layout {
    const size_t *counts, *offsets;
    size_t count;
};

struct arguments {
    enum operation operation;
    ferry_comm *comm;
    const void *send;
    void *recv;
    size_t count;
    ferry_type type;
    ferry_op op;
    int root; /* or the peer */
    struct layout send_layout, recv_layout;
    const struct exchange *exchange;
    ferry_stream stream;
    const void *site;
};

/* The site that a wrapper has set for this call, or else `own`. */
const void *arguments_take_site(const void *own);

/* Checks the call, and runs it or adds it to the open group. */
ferry_status arguments_submit(const struct arguments *arguments);

/* Checks all but the kinds of memory. `blocks` has room for 2 * FERRY_MAX_JOB_RANKS. */
ferry_status arguments_check(const struct arguments *arguments, struct request *request,
                             struct span *blocks);

/* Of the open group. The driver is slow to ask, and what it has said of their streams and buffers
 * holds until the group's end. */
struct earlier_calls {
    const struct request *requests;
    size_t count;
};

/* Then finds out where the buffers lie, and so whether the call is queued or blocks. */
ferry_status arguments_locate(const struct arguments *arguments, struct earlier_calls earlier,
                              struct request *request);

#endif
