#include "field.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "team.h"

static double complex *transform(double complex *vector, int64_t length)
{
    double complex *roots = team_calloc((size_t)length, sizeof *roots);
    double complex *sums = team_calloc((size_t)length, sizeof *sums);
    for (int64_t i = 0; i < length; i++)
        roots[i] = cexp(-2 * M_PI * I * (double)i / (double)length);
    for (int64_t k = 0; k < length; k++)
        for (int64_t i = 0, turn = 0; i < length; i++) {
            sums[k] += vector[i] * roots[turn];
            turn += turn + k < length ? k : k - length;
        }
    free(roots);
    free(vector);
    return sums;
}

struct field field_create(const struct bench_options *options, bool is_spectrum)
{
    bool is_real = options->type->scalars == 1;
    size_t scalar_bytes = options->type->bytes / (size_t)options->type->scalars;
    struct field field = {.is_real = is_real && !is_spectrum,
                          .is_double = scalar_bytes == sizeof(double),
                          .is_on_gpu = options->device};
    field.element_bytes = scalar_bytes * (field.is_real ? 1 : 2);
    unsigned short seed[3] = {1, 2, 3};
    for (int axis = 0; axis < 3; axis++) {
        int64_t length = options->shape[axis];
        double complex *vector = team_calloc((size_t)length, sizeof *vector);
        for (int64_t i = 0; i < length; i++) {
            double radius = 1 + erand48(seed);
            double complex turn = cexp(2 * M_PI * I * erand48(seed));
            vector[i] = radius * (is_real ? copysign(1, creal(turn)) : turn);
        }
        field.vectors[axis] = is_spectrum ? transform(vector, length) : vector;
    }
    return field;
}

void field_destroy(struct field *field)
{
    for (int axis = 0; axis < 3; axis++)
        free(field->vectors[axis]);
}

static void write_plane(const struct field *field, const ferry_box *box, int64_t x, void *plane)
{
    int parts = field->is_real ? 1 : 2;
    for (int64_t y = box->lower[1]; y < box->upper[1]; y++) {
        double complex row = field->vectors[0][x] * field->vectors[1][y];
        int64_t at = (y - box->lower[1]) * box->strides[1] * parts;
        for (int64_t z = box->lower[2]; z < box->upper[2]; z++) {
            double complex value = row * field->vectors[2][z];
            for (int part = 0; part < parts; part++, at++)
                if (field->is_double)
                    ((double *)plane)[at] = part ? cimag(value) : creal(value);
                else
                    ((float *)plane)[at] = (float)(part ? cimag(value) : creal(value));
        }
    }
}

static void copy(const struct field *field, void *to, const void *from, size_t bytes)
{
    if (field->is_on_gpu)
        bench_gpu_copy(to, from, bytes, bench_gpu.stream);
    else
        memcpy(to, from, bytes);
    bench_gpu_synchronize();
}

static size_t plane_bytes(const struct field *field, const ferry_box *box)
{
    return ferry_box_span(box) ? (size_t)box->strides[0] * field->element_bytes : 0;
}

void field_write(const struct field *field, const ferry_box *box, char *buffer)
{
    size_t bytes = plane_bytes(field, box);
    char *plane = team_calloc(bytes + 1, 1);
    for (int64_t x = box->lower[0]; bytes && x < box->upper[0]; x++, buffer += bytes) {
        write_plane(field, box, x, plane);
        copy(field, buffer, plane, bytes);
    }
    free(plane);
}

static double scalar_at(const struct field *field, const void *plane, size_t index)
{
    return field->is_double ? ((const double *)plane)[index] : ((const float *)plane)[index];
}

double field_error(const struct field *field, const ferry_box *box, const char *buffer)
{
    size_t bytes = plane_bytes(field, box);
    char *wanted = team_calloc(bytes + 1, 1);
    char *got = team_calloc(bytes + 1, 1);
    double wrong = 0;
    double right = 0;
    for (int64_t x = box->lower[0]; bytes && x < box->upper[0]; x++, buffer += bytes) {
        write_plane(field, box, x, wanted);
        copy(field, got, buffer, bytes);
        for (size_t i = 0; i < bytes / (field->is_double ? sizeof(double) : sizeof(float)); i++) {
            double value = scalar_at(field, wanted, i);
            double difference = scalar_at(field, got, i) - value;
            wrong += difference * difference;
            right += value * value;
        }
    }
    free(wanted);
    free(got);
    return sqrt(team_max(isnan(wrong) ? INFINITY : wrong) / team_max(right));
}
