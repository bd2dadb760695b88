/* The part of cuFFT's binary interface that the front end needs, so that it builds with no toolkit.
 */
#ifndef FERRY_CUFFTMP_CUFFT_ABI_H
#define FERRY_CUFFTMP_CUFFT_ABI_H

#include "ferry.h"

#define FERRY_CUFFT_IS_DECLARED

typedef int cufftResult, cufftHandle, cufftType, cufftXtSubFormat;
typedef ferry_stream cudaStream_t;

enum {
    CUFFT_SUCCESS = 0,
    CUFFT_INVALID_PLAN = 1,
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_INVALID_TYPE = 3,
    CUFFT_INVALID_VALUE = 4,
    CUFFT_EXEC_FAILED = 6,
    CUFFT_SETUP_FAILED = 7,
    CUFFT_NOT_SUPPORTED = 16,

    CUFFT_FORWARD = -1,
    CUFFT_INVERSE = 1,

    CUFFT_C2C = 0x29,
    CUFFT_R2C = 0x2a,
    CUFFT_C2R = 0x2c,
    CUFFT_Z2Z = 0x69,
    CUFFT_D2Z = 0x6a,
    CUFFT_Z2D = 0x6c,

    CUFFT_XT_FORMAT_INPLACE = 2,
    CUFFT_XT_FORMAT_INPLACE_SHUFFLED = 3,
    CUFFT_XT_FORMAT_DISTRIBUTED_INPUT = 5,
    CUFFT_XT_FORMAT_DISTRIBUTED_OUTPUT = 6,

    CUFFT_COPY_HOST_TO_DEVICE = 0,
    CUFFT_COPY_DEVICE_TO_HOST = 1,
    CUFFT_COPY_DEVICE_TO_DEVICE = 2,

    CUFFT_DESCRIPTOR_VERSION = 0x01000000,
    CUFFT_DESCRIPTOR_GPUS = 64
};

typedef struct {
    int version, gpu_count, gpus[CUFFT_DESCRIPTOR_GPUS];
    void *data[CUFFT_DESCRIPTOR_GPUS];
    size_t bytes[CUFFT_DESCRIPTOR_GPUS];
    void *state;
} cudaXtDesc;

typedef struct {
    int version;
    cudaXtDesc *memory;
    int library, format;
    const void *owner;
} cudaLibXtDesc;

#endif
