/* Distributed arrays: reshapes between any two distributions, and Fourier transforms.
 *
 * An array has three axes, X, Y and Z, and each rank holds one box of it. A 2D array has an X of
 * length 1. Making a plan is collective. If it is refused, all ranks get the same error and the
 * communicator still works. Running a plan is a collective as in ferry.h, but not in a group. */
#ifndef FERRY_FFT_H
#define FERRY_FFT_H

#include <stdint.h>

#include "ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The elements from `lower` up to, but without, `upper`, which is at most 2^40. It may be empty.
 * The element at `lower` is the first of the rank's buffer. Strides are in elements, and positive;
 * all 0 means that there are no gaps, with Z varying fastest. */
typedef struct ferry_box {
    int64_t lower[3], upper[3], strides[3];
} ferry_box;

/* Box `index` of an array that is cut in parts[0] x parts[1] x parts[2], numbered with Z varying
 * fastest. The first boxes on each axis take the remainder. {n, 1, 1} gives slabs, and {n, m, 1}
 * pencils. The strides are filled in. */
FERRY_API ferry_status ferry_box_split(const int64_t shape[3], const int parts[3], int index,
                                       ferry_box *box);

/* The elements that a buffer for a valid box needs. */
FERRY_API size_t ferry_box_span(const ferry_box *box);

/* ---- Reshapes ---- */

typedef struct ferry_reshape ferry_reshape;

/* The ranks' `from` boxes must cover one array exactly once, and so must their `to` boxes. */
FERRY_API ferry_status ferry_reshape_create(ferry_comm *comm, size_t element_bytes,
                                            const ferry_box *from, const ferry_box *to,
                                            ferry_reshape **reshape);

/* The buffers may be any memory, and must not overlap. Gaps in `to` are left as they are. */
FERRY_API ferry_status ferry_reshape_run(ferry_reshape *reshape, const void *from, void *to,
                                         ferry_stream stream);

/* Local. Calls that are queued go on. Accepts NULL. */
FERRY_API void ferry_reshape_destroy(ferry_reshape *reshape);

/* ---- Transforms ----
 * A forward transform takes an array in space to its spectrum. That of a real array is complex, and
 * has a Z of shape[2] / 2 + 1. Nothing is normalised: forward and then inverse multiplies by the
 * number of elements. */

typedef struct ferry_fft ferry_fft;

enum {
    FERRY_FFT_ON_HOST = 1, /* on the CPU although the rank has a GPU */
    FERRY_FFT_MEASURE = 2, /* on the CPU, spend seconds to find the fastest way */
    FERRY_FFT_NO_WORK = 4  /* the work area comes from ferry_fft_set_work */
};

/* Start from FERRY_FFT_OPTIONS_INIT. */
typedef struct ferry_fft_options {
    size_t size;      /* sizeof(ferry_fft_options), so that the struct can grow */
    int64_t shape[3]; /* in space */
    ferry_type type;  /* in space: FERRY_FLOAT32, _FLOAT64, _COMPLEX64 or _COMPLEX128 */
    unsigned flags;
    /* This rank's boxes. NULL gives slabs, which are the fastest: of X in space and of Y in the
     * spectrum, or for a 2D array of Y and of Z. */
    const ferry_box *space, *spectrum;
} ferry_fft_options;
/* clang-format off */
#define FERRY_FFT_OPTIONS_INIT {sizeof(ferry_fft_options), {1, 1, 1}, FERRY_COMPLEX64, 0, NULL, NULL}
/* clang-format on */

/* A rank with a GPU transforms with cuFFT, and one without with FFTW. */
FERRY_API ferry_status ferry_fft_create(ferry_comm *comm, const ferry_fft_options *options,
                                        ferry_fft **fft);

/* This rank's boxes, with their strides filled in. Either may be NULL. */
FERRY_API ferry_status ferry_fft_boxes(const ferry_fft *fft, ferry_box *space, ferry_box *spectrum);

typedef enum ferry_fft_direction {
    FERRY_FFT_FORWARD = 0, /* from the space boxes to the spectrum's, with exp(-i...) */
    FERRY_FFT_INVERSE = 1, /* back, with exp(+i...) */
    /* For complex arrays: between the same boxes, but with the other sign. */
    FERRY_FFT_FORWARD_PLUS = 2,
    FERRY_FFT_INVERSE_MINUS = 3
} ferry_fft_direction;

/* `from` is not changed, unless it overlaps `to`, which it may in any way. On a GPU the call is
 * queued if both buffers are that GPU's or managed, and aligned as a complex element. Other buffers
 * are copied, and the call blocks. Calls that share a work area must be ordered by their streams.
 */
FERRY_API ferry_status ferry_fft_run(ferry_fft *fft, ferry_fft_direction direction,
                                     const void *from, void *to, ferry_stream stream);

/* About twice the rank's part of the array, or 0 for NULL. */
FERRY_API size_t ferry_fft_work_bytes(const ferry_fft *fft);

/* `work` lies where the plan runs, and is aligned to 256 bytes. It replaces the plan's own. */
FERRY_API ferry_status ferry_fft_set_work(ferry_fft *fft, void *work);

/* Local. Waits for the rank's GPU. No graph that holds a call may run later. Accepts NULL. */
FERRY_API void ferry_fft_destroy(ferry_fft *fft);

/* For wrappers of cuFFT: the dlopen handle of the one that Ferry uses. */
FERRY_API ferry_status ferry_fft_cufft(void **library);

#ifdef __cplusplus
}
#endif

#endif
