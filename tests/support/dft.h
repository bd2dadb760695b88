/* The discrete Fourier transform by its definition. */
#ifndef FERRY_TESTS_DFT_H
#define FERRY_TESTS_DFT_H

#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

/* In place, on the middle axis of a packed array of outer x length x inner. */
static inline void dft_axis(double complex *data, int64_t outer, int64_t length, int64_t inner,
                            int sign)
{
    double complex *roots = calloc(2 * (size_t)length, sizeof *roots);
    double complex *line = roots + length;
    for (int64_t i = 0; i < length; i++)
        roots[i] = cexp(sign * 2 * M_PI * I * (double)i / (double)length);
    for (int64_t index = 0; index < outer * inner; index++) {
        double complex *first = data + index / inner * length * inner + index % inner;
        for (int64_t i = 0; i < length; i++)
            line[i] = first[i * inner];
        for (int64_t k = 0; k < length; k++) {
            double complex sum = 0;
            for (int64_t i = 0, turn = 0; i < length; i++) {
                sum += line[i] * roots[turn];
                turn += turn + k < length ? k : k - length;
            }
            first[k * inner] = sum;
        }
    }
    free(roots);
}

static inline double complex number_load(const void *array, int64_t index, int is_real,
                                         int is_double)
{
    int64_t at = is_real ? index : 2 * index;
    const float *floats = array;
    const double *doubles = array;
    if (is_double)
        return doubles[at] + (is_real ? 0 : doubles[at + 1] * I);
    return floats[at] + (is_real ? 0 : floats[at + 1] * I);
}

static inline void number_store(void *array, int64_t index, int is_real, int is_double,
                                double complex value)
{
    for (int part = 0; part < (is_real ? 1 : 2); part++) {
        int64_t at = is_real ? index : 2 * index + part;
        if (is_double)
            ((double *)array)[at] = part ? cimag(value) : creal(value);
        else
            ((float *)array)[at] = (float)(part ? cimag(value) : creal(value));
    }
}

#endif
