/* Streams: their handles, their place on a queue, and the legacy stream's implicit ordering. */
#ifndef FERRY_SIM_STREAM_H
#define FERRY_SIM_STREAM_H

#include "context.h"
#include "graph.h"

struct CUstream_st {
    struct handle handle;
    cu_context context;
    uint64_t id;
    uint64_t thread; /* whose per-thread stream this is, or 0 */
    bool is_default, is_blocking;
    int priority; /* only reported */
    struct queue *home, *queue;
    struct mark end;
    struct capture *capture; /* or NULL */
    struct node_set tips;    /* what the next captured node depends on */
};

extern struct handle *all_streams;

cu_stream stream_create_default(cu_context context);
void streams_destroy_all(cu_context context);

/* Checks a handle, and replaces a default stream's with the stream. Fails on a sticky error. */
cu_result stream_resolve(cu_stream *stream);

/* Queues or captures the command, and takes it over whatever the result. Blocks while the queue is
 * full or the context is being drained. */
cu_result stream_submit(cu_stream stream, struct command *command);

/* Queues a command behind a submitted one, as part of it: this never blocks. */
void stream_push(cu_stream stream, struct command *command);

/* Waits for the stream's own commands, and returns the sticky error. */
cu_result stream_wait(cu_stream stream);

#endif
