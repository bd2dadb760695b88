/* A batch of transforms in one rank's memory, by a library that is loaded at run time. */
#ifndef FERRY_FFT_LOCAL_H
#define FERRY_FFT_LOCAL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Each side counts in its own elements. */
struct local_side {
    bool is_real;
    int64_t strides[2], distance; /* along each axis, and from one transform to the next */
    size_t bytes;                 /* that the batch spans */
};

struct local {
    int axes; /* 1 or 2. With 2, the second has a stride of 1 */
    int64_t lengths[2], count;
    struct local_side from, to;
    bool is_double, measures;
    int sign; /* the one that is expected */

    /* The library's. */
    union {
        int handle;
        void *plans[2]; /* by sign */
    };
    bool is_made;
    size_t work_bytes;
};

/* `from` and `to` are apart. `from` is overwritten only if `to` is real. */
struct local_call {
    void *from, *to, *work;
    int sign;
    ferry_stream stream;
};

struct local_library {
    ferry_status (*load)(bool is_double);
    ferry_status (*make)(struct local *local);
    ferry_status (*run)(struct local *local, const struct local_call *call);
    void (*destroy)(struct local *local);
};

/* The first needs the context current. */
extern const struct local_library local_cufft, local_fftw;

enum {
    FFTW_ALIGNMENT = 16
};

#endif
