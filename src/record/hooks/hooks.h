/* The library that `oshcc --check` links into a program. The compiler's thread-sanitizer pass calls
 * it at loads and stores, and the linker's --wrap at the functions that it wraps. */
#ifndef FERRY_RECORD_HOOKS_H
#define FERRY_RECORD_HOOKS_H

#include "base/recorder.h"

/* NULL unless the program is being checked. */
extern const struct recorder *ferry_hooks_recorder;

/* The name of the calling thread, or of the task or section that it runs. */
extern _Thread_local uint64_t ferry_hooks_self;

static inline void hook_tell(enum event_kind kind, const void *object)
{
    if (ferry_hooks_recorder)
        ferry_hooks_recorder->send(&(struct event){.kind = kind, .object = (uintptr_t)object}, 1);
}

static inline void hook_release(const void *object)
{
    hook_tell(EVENT_RELEASE, object);
}

static inline void hook_acquire(const void *object)
{
    hook_tell(EVENT_ACQUIRE, object);
}

/* Gives the earlier name. */
static inline uint64_t hook_become(uint64_t name)
{
    uint64_t earlier = ferry_hooks_self;
    ferry_hooks_self = name;
    if (ferry_hooks_recorder)
        ferry_hooks_recorder->become(name);
    return earlier;
}

#define HOOK_ACCESS(address, bytes, flags)                                                         \
    (ferry_hooks_recorder ? ferry_hooks_recorder->access((const void *)(address), bytes, flags,    \
                                                         __builtin_return_address(0))              \
                          : (void)0)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists of parameters */
#define DEFINE_HOOK(result, name, ...)                                                             \
    result name(__VA_ARGS__);                                                                      \
    result name(__VA_ARGS__)

/* The body follows, and may call __real_NAME. */
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    DEFINE_HOOK(result, __wrap_##name, __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
