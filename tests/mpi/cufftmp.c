/* The cuFFTMp front end, built against the toolkit's headers. Each array is one wave, whose
 * spectrum is one peak. */
#include <cufftMp.h>
#include <mpi.h>
#include <nccl.h>
#include <nvshmem.h>

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../examples/example.h"
#include "ferry_buffers.h"
#include "ferry_fft.h"
#include "support/check.h"

#define WORKS(call) CHECK((call) == CUFFT_SUCCESS)

enum {
    X = 5,
    Y = 7,
    Z = 6,
    HALF = Z / 2 + 1,
    ALL = X * Y * Z
};

static int rank, size;
static MPI_Comm world;

static ferry_box slab(int64_t x, int64_t y, int64_t z, int axis)
{
    ferry_box box;
    int parts[] = {1, 1, 1};
    parts[axis] = size;
    CHECK_OK(ferry_box_split((int64_t[]){x, y, z}, parts, rank, &box));
    return box;
}

#define EACH_ELEMENT(box)                                                                          \
    for (int64_t x = (box).lower[0], i = 0; x < (box).upper[0]; x++)                               \
        for (int64_t y = (box).lower[1]; y < (box).upper[1]; y++)                                  \
            for (int64_t z = (box).lower[2]; z < (box).upper[2]; z++, i++)

static double complex wave(int64_t x, int64_t y, int64_t z)
{
    return cexp(2 * M_PI * I * ((double)x / X + 3.0 * (double)y / Y + 2.0 * (double)z / Z));
}

static void copy(void *to, void *from, size_t bytes)
{
    CHECK_OK(ferry_stream_wait(NULL));
    CHECK_OK(ferry_copy((ferry_view){to, NULL}, (ferry_view){from, NULL}, bytes));
}

/* Either sign from either format, and a copy from one format to the other. */
static void descriptors(void *comm, cufftMpCommType comm_type)
{
    cufftHandle plan = 0;
    cudaLibXtDesc *data = NULL, *other = NULL;
    size_t work = 0;
    double complex values[ALL];
    ferry_box planes = slab(X, Y, Z, 0);
    ferry_box rows = slab(X, Y, Z, 1);
    WORKS(cufftCreate(&plan));
    WORKS(cufftMpMakePlan3d(plan, X, Y, Z, CUFFT_Z2Z, comm, comm_type, &work));
    WORKS(cufftXtMalloc(plan, &data, CUFFT_XT_FORMAT_INPLACE));
    WORKS(cufftXtMalloc(plan, &other, CUFFT_XT_FORMAT_INPLACE_SHUFFLED));
    CHECK(data->descriptor->nGPUs == 1 && ferry_is_on_gpu(data->descriptor->data[0]));
    EACH_ELEMENT(planes)
    values[i] = wave(x, y, z);
    WORKS(cufftXtMemcpy(plan, data, values, CUFFT_COPY_HOST_TO_DEVICE));
    WORKS(cufftXtMemcpy(plan, other, data, CUFFT_COPY_DEVICE_TO_DEVICE));

    WORKS(cufftXtExecDescriptor(plan, data, data, CUFFT_INVERSE));
    CHECK(data->subFormat == CUFFT_XT_FORMAT_INPLACE_SHUFFLED);
    WORKS(cufftXtMemcpy(plan, values, data, CUFFT_COPY_DEVICE_TO_HOST));
    EACH_ELEMENT(rows)
    CHECK(cabs(values[i] - (x == X - 1 && y == Y - 3 && z == Z - 2 ? ALL : 0)) < 1e-10);
    WORKS(cufftXtExecDescriptorZ2Z(plan, other, other, CUFFT_FORWARD));
    CHECK(other->subFormat == CUFFT_XT_FORMAT_INPLACE);
    WORKS(cufftXtMemcpy(plan, values, other, CUFFT_COPY_DEVICE_TO_HOST));
    EACH_ELEMENT(planes)
    CHECK(cabs(values[i] - (x == 1 && y == 3 && z == 2 ? ALL : 0)) < 1e-10);

    CHECK(cufftXtExecDescriptorC2C(plan, data, data, CUFFT_FORWARD) == CUFFT_INVALID_PLAN);
    CHECK(cufftXtExecDescriptor(plan, data, data, 0) == CUFFT_INVALID_VALUE);
    CHECK(cufftXtMalloc(plan, &data, CUFFT_XT_FORMAT_DISTRIBUTED_INPUT) == CUFFT_INVALID_VALUE);
    CHECK(cufftMakePlan1d(plan, X, CUFFT_Z2Z, 1, &work) == CUFFT_NOT_SUPPORTED);
    WORKS(cufftXtFree(data));
    WORKS(cufftXtFree(other));
    WORKS(cufftDestroy(plan));
}

/* Two plans share a work area on the heap, which the program has not started itself. */
static void padded_real_rows(void)
{
    cufftHandle plans[2];
    size_t work = 0;
    float values[2 * ALL];
    for (int i = 0; i < 2; i++) {
        WORKS(cufftCreate(&plans[i]));
        WORKS(cufftSetAutoAllocation(plans[i], 0));
        WORKS(cufftMpAttachComm(plans[i], CUFFT_COMM_MPI, &world));
        WORKS(cufftMakePlan3d(plans[i], X, Y, Z, i ? CUFFT_C2R : CUFFT_R2C, &work));
    }
    MPI_Allreduce(MPI_IN_PLACE, &work, 1, MPI_UNSIGNED_LONG, MPI_MAX, world);
    void *area = nvshmem_malloc(work);
    void *data = nvshmem_malloc(sizeof values);
    CHECK(cufftExecR2C(plans[0], data, data) == CUFFT_INVALID_VALUE);
    WORKS(cufftSetWorkArea(plans[0], area));
    WORKS(cufftSetWorkArea(plans[1], area));
    ferry_box padded = slab(X, Y, 2L * HALF, 0);
    ferry_box rows = slab(X, Y, HALF, 1);
    EACH_ELEMENT(padded)
    values[i] = z < Z ? (float)creal(wave(x, y, z)) : NAN;
    copy(data, values, sizeof values);
    WORKS(cufftExecR2C(plans[0], data, data));
    copy(values, data, sizeof values);
    EACH_ELEMENT(rows)
    CHECK(cabs(values[2 * i] + values[2 * i + 1] * I - (x == 1 && y == 3 && z == 2 ? ALL / 2 : 0)) <
          1e-3);
    WORKS(cufftExecC2R(plans[1], data, data));
    copy(values, data, sizeof values);
    EACH_ELEMENT(padded)
    CHECK(z >= Z || fabs(values[i] / ALL - creal(wave(x, y, z))) < 1e-5);
    nvshmem_free(data);
    nvshmem_free(area);
    WORKS(cufftDestroy(plans[0]));
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED);
    WORKS(cufftDestroy(plans[1]));
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
}

static cufftBox3d as_struct(ferry_box box)
{
    cufftBox3d same;
    memcpy(&same, &box, sizeof same);
    return same;
}

/* 0: no communicator. 1: the built-in slabs. 2 and 3: boxes, in both spellings. */
static void flat_plan(int spelling, void *data)
{
    cufftHandle plan = 0;
    size_t work = 0;
    float complex values[Y * Z];
    ferry_box whole = {.upper = {1, Y, Z}};
    ferry_box from = spelling ? slab(1, Y, Z, spelling == 1 ? 1 : 2) : whole;
    ferry_box to = spelling ? slab(1, Y, Z, spelling == 1 ? 2 : 1) : whole;
    cufftBox3d boxes[] = {as_struct(from), as_struct(to)};
    WORKS(cufftCreate(&plan));
    if (spelling)
        WORKS(cufftMpAttachComm(plan, CUFFT_COMM_MPI, &world));
    if (spelling == 2)
        WORKS(cufftXtSetDistribution(plan, &boxes[0], &boxes[1]));
#define LAST_TWO(array) ((const long long *)(array) + 1)
    if (spelling == 3)
        WORKS(cufftXtSetDistribution(plan, 2, LAST_TWO(from.lower), LAST_TWO(from.upper),
                                     LAST_TWO(to.lower), LAST_TWO(to.upper), LAST_TWO(from.strides),
                                     LAST_TWO(to.strides)));
    WORKS(cufftMakePlan2d(plan, Y, Z, CUFFT_C2C, &work));
    EACH_ELEMENT(from)
    values[i] = (float complex)wave(x, y, z);
    copy(data, values, sizeof values);
    WORKS(cufftExecC2C(plan, data, data, CUFFT_FORWARD));
    copy(values, data, sizeof values);
    EACH_ELEMENT(to)
    CHECK(cabs(values[i] - (y == 3 && z == 2 ? Y * Z : 0)) < 1e-3);
    WORKS(cufftDestroy(plan));
}

static void reshape(int arguments, int *data)
{
    cufftReshapeHandle handle = NULL;
    size_t work = 1;
    int values[Y * Z];
    ferry_box from = slab(1, Y, Z, 1);
    ferry_box to = slab(1, Y, Z, 2);
    cufftBox3d boxes[] = {as_struct(from), as_struct(to)};
    WORKS(cufftMpCreateReshape(&handle));
    CHECK(cufftMpMakeReshape(handle, sizeof(int), &boxes[0], &boxes[1]) == CUFFT_INVALID_VALUE);
    WORKS(cufftMpAttachReshapeComm(handle, CUFFT_COMM_MPI, &world));
    cufftBox3d first = {{0, 0, 0}, {1, 2, Z}, {0, Z, 1}};
    CHECK(cufftMpMakeReshape(handle, sizeof(int), &first, &boxes[1]) == CUFFT_INVALID_VALUE);
    if (arguments == 4)
        WORKS(cufftMpMakeReshape(handle, sizeof(int), &boxes[0], &boxes[1]));
    else if (arguments == 9)
        WORKS(cufftMpMakeReshape(handle, sizeof(int), 2, LAST_TWO(from.lower), LAST_TWO(from.upper),
                                 LAST_TWO(to.lower), LAST_TWO(to.upper), LAST_TWO(from.strides),
                                 LAST_TWO(to.strides)));
    else
        WORKS(cufftMpMakeReshape(handle, sizeof(int), 2, LAST_TWO(from.lower), LAST_TWO(from.upper),
                                 LAST_TWO(from.strides), LAST_TWO(to.lower), LAST_TWO(to.upper),
                                 LAST_TWO(to.strides), NULL, CUFFT_COMM_NONE));
    WORKS(cufftMpGetReshapeSize(handle, &work));
    CHECK(work == 0);
    EACH_ELEMENT(from)
    values[i] = (int)(y * Z + z);
    copy(data, values, sizeof values);
    WORKS(cufftMpExecReshapeAsync(handle, data + LENGTH(values), data, NULL, NULL));
    copy(values, data + LENGTH(values), sizeof values);
    EACH_ELEMENT(to)
    CHECK(values[i] == y * Z + z);
    WORKS(cufftMpDestroyReshape(handle));
}

static void through_nccl(void)
{
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    CHECK(ncclGetUniqueId(&id) == ncclSuccess);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, world);
    CHECK(ncclCommInitRank(&comm, size, id, rank) == ncclSuccess);
    descriptors(&comm, CUFFT_COMM_NCCL);
    CHECK(ncclCommDestroy(comm) == ncclSuccess);
}

/* As programs do that were written when the headers had dropped it. */
typedef struct cufftBox3d_t {
    size_t lower[3], upper[3], strides[3], more;
} cufftBox3d;
_Static_assert(sizeof(cufftBox3d) == 10 * sizeof(size_t), "the name is now the program's");

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    int gpus = gpu_start();
    CHECK(gpus > 0);
    gpu_select(rank % gpus);
    descriptors(&world, CUFFT_COMM_MPI);
    padded_real_rows();
    through_nccl();

    nvshmemx_init_attr_t attributes = {.mpi_comm = &world};
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes);
    void *data = gpu_allocate(sizeof(double[Y * Z]));
    for (int spelling = 0; spelling < 4; spelling++)
        flat_plan(spelling, data);
    reshape(4, data);
    reshape(9, data);
    reshape(11, data);

    /* Other ranks than NVSHMEM's. */
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, -rank, &world);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    flat_plan(1, data);
    gpu_free(data);
    nvshmem_finalize();
    MPI_Finalize();
    /* MPICH unbuffers the output, and puts would then write the newline apart. */
    fputs("correct\n", stdout);
    return 0;
}
