/* One interposed call. Its arguments are kept as machine words, which serves every function here,
 * since none takes a floating-point number. */
#ifndef FERRY_GPUS_CALL_H
#define FERRY_GPUS_CALL_H

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t word;

enum {
    CALL_WORDS = 14 /* on x86-64, six in registers and an IPC handle on the stack */
};

#define WORD_PARAMETERS                                                                            \
    word w0, word w1, word w2, word w3, word w4, word w5, word w6, word w7, word w8, word w9,      \
        word w10, word w11, word w12, word w13
#define WORD_ARGUMENTS w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13

typedef int any_function(WORD_PARAMETERS);

struct call {
    any_function *real;
    int runtime; /* the major version of the runtime that is called, or 0 for the driver and NVML */
    int detail;  /* from the function's row, which says what it means */
    word words[CALL_WORDS];
};

typedef int handler(struct call *call);

static inline int forward(const struct call *call)
{
    const word *w = call->words;
    return call->real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
                      w[12], w[13]);
}

static inline void *pointer_in(const struct call *call, int at)
{
    return (void *)call->words[at];
}

static inline int int_in(const struct call *call, int at)
{
    return (int)call->words[at];
}

/* How a program that was linked with `ferry config --gpus-libs` reaches the layer. Programs keep
 * this form. `row` starts as NULL, and spares later calls the search. */
#define LINKED_ENTRY "ferry_gpus_call"
typedef int linked_entry(const char *symbol, const void *_Atomic *row, any_function *real,
                         int runtime, const word *words);

#endif
