/* The arrays that reshapes and transforms are timed on. Each is the product of three random
 * vectors, so its spectrum is the product of theirs, and any rank can check its box alone. */
#ifndef FERRY_CLI_BENCH_FIELD_H
#define FERRY_CLI_BENCH_FIELD_H

#include <complex.h>

#include "ferry_fft.h"
#include "options.h"

struct field {
    double complex *vectors[3];
    size_t element_bytes;
    bool is_real, is_double, is_on_gpu;
};

struct field field_create(const struct bench_options *options, bool is_spectrum);
void field_destroy(struct field *field);

/* The box's planes are whole and follow each other, and its Z has a stride of 1. */
void field_write(const struct field *field, const ferry_box *box, char *buffer);

/* The norm of the difference from the field, as its type holds it, over the field's norm. All ranks
 * call it, and get the largest. */
double field_error(const struct field *field, const ferry_box *box, const char *buffer);

#endif
