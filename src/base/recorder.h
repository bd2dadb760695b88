/* The way to libferry-check.so, which `ferry check` preloads. */
#ifndef FERRY_BASE_RECORDER_H
#define FERRY_BASE_RECORDER_H

#include <stdbool.h>
#include <stddef.h>

#include "base/event.h"

/* Programs may hold a static copy of Ferry, so raise the number with every change here. */
#define RECORDER_SYMBOL ferry_recorder_1
#define RECORDER_NAME "ferry_recorder_1"

struct recorder {
    void (*send)(const struct event *events, size_t count);
    /* For a NULL `address` it walks the stack. */
    uint32_t (*site)(const char *name, const void *address);
    void (*uses_host_heap)(void);

    /* The program's own threads, from code that was compiled for checking. */
    void (*instrument)(void);
    void (*access)(const void *address, size_t bytes, unsigned flags, const void *site);
    /* Names the calling thread. Those with no name all count as the first. */
    void (*become)(uint64_t thread);

    /* The thread's CUDA calls are Ferry's own while the sum of `change` is above 0. */
    void (*hide)(int change);
    /* A stream's name in events, or 0 if CUDA cannot be watched. */
    uint64_t (*stream)(void *context, void *stream);
    /* Where kernels of the context tell events, or NULL. */
    void *(*ring)(void *context);
    /* Tells that the thread has waited for the stream with this name, or with 0 for all. */
    void (*synchronized)(void *context, uint64_t stream);
    /* Tells what cannot be seen, and nothing more after that. */
    void (*give_up)(const char *what);
};

/* NULL unless the process is being checked. */
extern const struct recorder *recorder;

static inline void recorder_tell(struct event event)
{
    recorder->send(&event, 1);
}

#endif
