/* Loads, stores and atomics, and the C library's functions that are made of them. */
#include <dlfcn.h>
#include <malloc.h>

#include "record/hooks/hooks.h"

const struct recorder *ferry_hooks_recorder;
_Thread_local uint64_t ferry_hooks_self;

DEFINE_HOOK(void, __tsan_init, void)
{
    ferry_hooks_recorder = dlsym(RTLD_DEFAULT, RECORDER_NAME);
    if (ferry_hooks_recorder)
        ferry_hooks_recorder->instrument();
}

DEFINE_HOOK(void, __tsan_func_entry, void *caller)
{
    (void)caller;
}

DEFINE_HOOK(void, __tsan_func_exit, void)
{
}

DEFINE_HOOK(void, __tsan_vptr_update, void **place, void *table)
{
    (void)place, (void)table;
}

DEFINE_HOOK(void, __tsan_vptr_read, void **place)
{
    (void)place;
}

#define PLAIN(name, bytes, flags)                                                                  \
    DEFINE_HOOK(void, __tsan_##name, void *address)                                                \
    {                                                                                              \
        HOOK_ACCESS(address, bytes, flags);                                                        \
    }
#define PLAINS(bytes)                                                                              \
    PLAIN(read##bytes, bytes, 0)                                                                   \
    PLAIN(write##bytes, bytes, EVENT_WRITES)                                                       \
    PLAIN(unaligned_read##bytes, bytes, 0)                                                         \
    PLAIN(unaligned_write##bytes, bytes, EVENT_WRITES)
PLAINS(1)
PLAINS(2)
PLAINS(4)
PLAINS(8)
PLAINS(16)

DEFINE_HOOK(void, __tsan_read_range, void *address, size_t bytes)
{
    HOOK_ACCESS(address, bytes, 0);
}

DEFINE_HOOK(void, __tsan_write_range, void *address, size_t bytes)
{
    HOOK_ACCESS(address, bytes, EVENT_WRITES);
}

static void before(const volatile void *word, int order)
{
    if (order >= __ATOMIC_RELEASE)
        hook_release((const void *)word);
}

static void after(const volatile void *word, int order)
{
    if (order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE)
        hook_acquire((const void *)word);
}

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter): T is a type, and the
 * builtins write through the pointers */
#define ATOMIC(T, bits, name, flags, expression, ...)                                              \
    DEFINE_HOOK(T, __tsan_atomic##bits##_##name, volatile uint##bits##_t *word, __VA_ARGS__)       \
    {                                                                                              \
        HOOK_ACCESS(word, sizeof *word, EVENT_ATOMIC | (flags));                                   \
        before(word, (flags) ? order : __ATOMIC_RELAXED);                                          \
        T result = expression;                                                                     \
        after(word, order);                                                                        \
        return result;                                                                             \
    }
#define UPDATE(bits, name, builtin)                                                                \
    ATOMIC(uint##bits##_t, bits, name, EVENT_WRITES,                                               \
           __atomic_##builtin(word, value, __ATOMIC_SEQ_CST), uint##bits##_t value, int order)
#define EXCHANGE(bits, name)                                                                       \
    ATOMIC(                                                                                        \
        int, bits, name, EVENT_WRITES,                                                             \
        __atomic_compare_exchange_n(word, expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST), \
        uint##bits##_t *expected, uint##bits##_t value, int order)
#define ATOMICS(bits)                                                                              \
    ATOMIC(uint##bits##_t, bits, load, 0, __atomic_load_n(word, __ATOMIC_SEQ_CST), int order)      \
    UPDATE(bits, store, exchange_n)                                                                \
    UPDATE(bits, exchange, exchange_n)                                                             \
    UPDATE(bits, fetch_add, fetch_add)                                                             \
    UPDATE(bits, fetch_sub, fetch_sub)                                                             \
    UPDATE(bits, fetch_and, fetch_and)                                                             \
    UPDATE(bits, fetch_or, fetch_or)                                                               \
    UPDATE(bits, fetch_xor, fetch_xor)                                                             \
    UPDATE(bits, fetch_nand, fetch_nand)                                                           \
    EXCHANGE(bits, compare_exchange_strong)                                                        \
    EXCHANGE(bits, compare_exchange_weak)                                                          \
    ATOMIC(uint##bits##_t, bits, compare_exchange_val, EVENT_WRITES,                               \
           __sync_val_compare_and_swap(word, expected, value), uint##bits##_t expected,            \
           uint##bits##_t value, int order)
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)
/* NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter) */

/* All of a process's fences count as ordering each other. */
DEFINE_HOOK(void, __tsan_atomic_thread_fence, int order)
{
    before(&ferry_hooks_recorder, order);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    after(&ferry_hooks_recorder, order);
}

DEFINE_HOOK(void, __tsan_atomic_signal_fence, int order)
{
    (void)order;
}

#define COPY(name)                                                                                 \
    WRAP(void *, name, void *to, const void *from, size_t bytes)                                   \
    {                                                                                              \
        HOOK_ACCESS(from, bytes, 0);                                                               \
        HOOK_ACCESS(to, bytes, EVENT_WRITES);                                                      \
        return __real_##name(to, from, bytes);                                                     \
    }
COPY(memcpy)
COPY(memmove)

WRAP(void *, memset, void *to, int value, size_t bytes)
{
    HOOK_ACCESS(to, bytes, EVENT_WRITES);
    return __real_memset(to, value, bytes);
}

WRAP(int, memcmp, const void *left, const void *right, size_t bytes)
{
    HOOK_ACCESS(left, bytes, 0);
    HOOK_ACCESS(right, bytes, 0);
    return __real_memcmp(left, right, bytes);
}

/* Freeing a buffer that a call still uses is a race too. */
WRAP(void, free, void *memory)
{
    size_t bytes = ferry_hooks_recorder ? malloc_usable_size(memory) : 0;
    HOOK_ACCESS(memory, bytes, EVENT_WRITES);
    if (bytes)
        ferry_hooks_recorder->send(
            &(struct event){.kind = EVENT_FORGET, .address = (uintptr_t)memory, .bytes = bytes}, 1);
    __real_free(memory);
}
