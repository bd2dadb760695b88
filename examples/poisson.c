/* Solves Poisson's equation, laplacian(u) = f, in a periodic cube: transform f, divide each mode by
 * -|k|^2, and transform back. For a smooth u the error is at rounding level even on a coarse grid.
 *
 *     ferry run -n 4 ./poisson */
#include <complex.h>
#include <math.h>

#include <ferry_fft.h>

#include "example.h"

static const int64_t shape[3] = {45, 50, 64};

/* u = exp(sin x + sin 2y / 2 + cos z), and its Laplacian. */
static double solution(const int64_t index[3], double *laplacian)
{
    double x = 2 * M_PI * (double)index[0] / (double)shape[0];
    double y = 2 * M_PI * (double)index[1] / (double)shape[1];
    double z = 2 * M_PI * (double)index[2] / (double)shape[2];
    double u = exp(sin(x) + sin(2 * y) / 2 + cos(z));
    *laplacian = u * (pow(cos(x), 2) - sin(x) + pow(cos(2 * y), 2) - 2 * sin(2 * y) +
                      pow(sin(z), 2) - cos(z));
    return u;
}

/* The place in the whole array of a packed box's element. */
static void locate(const ferry_box *box, size_t element, int64_t index[3])
{
    for (int axis = 0; axis < 3; axis++)
        index[axis] = box->lower[axis] +
                      (int64_t)element / box->strides[axis] % (box->upper[axis] - box->lower[axis]);
}

/* A real program does this in a kernel. The mean, which f does not determine, becomes 0. */
static void divide_modes(const ferry_box *box, double complex *modes)
{
    for (size_t i = 0; i < ferry_box_span(box); i++) {
        int64_t index[3];
        double k_squared = 0;
        locate(box, i, index);
        for (int axis = 0; axis < 3; axis++)
            k_squared += pow(fmin((double)index[axis], (double)(shape[axis] - index[axis])), 2);
        modes[i] *= k_squared ? -1 / (k_squared * (double)(shape[0] * shape[1] * shape[2])) : 0;
    }
}

int main(void)
{
    ferry_stream stream = gpu_select_for_rank();
    ferry_comm *comm = NULL;
    check(ferry_comm_init(NULL, &comm));
    ferry_fft_options options = FERRY_FFT_OPTIONS_INIT;
    memcpy(options.shape, shape, sizeof shape);
    options.type = FERRY_FLOAT64;
    ferry_fft *fft = NULL;
    ferry_box space, spectrum;
    check(ferry_fft_create(comm, &options, &fft));
    check(ferry_fft_boxes(fft, &space, &spectrum));

    size_t points = ferry_box_span(&space);
    size_t point_bytes = points * sizeof(double);
    size_t mode_bytes = ferry_box_span(&spectrum) * sizeof(double complex);
    double *values = allocate(point_bytes);
    double *exact = allocate(point_bytes);
    double complex *modes = allocate(mode_bytes);
    void *data = gpu_allocate(point_bytes + mode_bytes + 1);
    double mean = 0;
    for (size_t i = 0; i < points; i++) {
        int64_t index[3];
        locate(&space, i, index);
        exact[i] = solution(index, &values[i]);
        mean += exact[i] / (double)(shape[0] * shape[1] * shape[2]);
    }

    gpu_copy(data, values, point_bytes, stream);
    check(ferry_fft_run(fft, FERRY_FFT_FORWARD, data, data, stream));
    gpu_copy(modes, data, mode_bytes, stream);
    divide_modes(&spectrum, modes);
    gpu_copy(data, modes, mode_bytes, stream);
    check(ferry_fft_run(fft, FERRY_FFT_INVERSE, data, data, stream));
    gpu_copy(values, data, point_bytes, stream);

    double error = 0;
    check(ferry_allreduce(&mean, &mean, 1, FERRY_FLOAT64, FERRY_SUM, comm, NULL));
    for (size_t i = 0; i < points; i++) {
        double difference = fabs(values[i] + mean - exact[i]);
        error = difference <= error ? error : isnan(difference) ? INFINITY : difference;
    }
    check(ferry_allreduce(&error, &error, 1, FERRY_FLOAT64, FERRY_MAX, comm, NULL));
    if (ferry_comm_rank(comm) == 0)
        printf("Poisson problem in %s memory: %s, to %.1e. Path: %s\n", stream ? "GPU" : "host",
               error < 1e-11 ? "correct" : "WRONG", error, ferry_comm_path(comm));
    ferry_fft_destroy(fft);
    check(ferry_comm_destroy(comm));
    gpu_free(data);
    free(values);
    free(exact);
    free(modes);
    return error < 1e-11 ? 0 : 1;
}
