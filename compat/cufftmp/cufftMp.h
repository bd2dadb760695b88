/* cuFFTMp's additions to cuFFT, as Ferry has them. cuFFT's own headers come from the toolkit. */
#ifndef FERRY_CUFFTMP_H
#define FERRY_CUFFTMP_H

#ifndef FERRY_CUFFT_IS_DECLARED
#include <cufft.h>
#include <cufftXt.h>
#endif
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum cufftMpCommType_t {
    CUFFT_COMM_MPI = 0,  /* the handle points to an MPI_Comm */
    CUFFT_COMM_NONE = 1, /* NVSHMEM's PEs, or else the launcher's ranks */
    CUFFT_COMM_NCCL = 2  /* the handle points to an ncclComm_t */
} cufftMpCommType;

typedef struct cufftReshapeHandle_st *cufftReshapeHandle;

/* ---- Transforms ---- */

cufftResult cufftMpAttachComm(cufftHandle plan, cufftMpCommType comm_type, void *comm_handle);
cufftResult cufftXtSetDistribution(cufftHandle plan, int rank, const long long *lower_input,
                                   const long long *upper_input, const long long *lower_output,
                                   const long long *upper_output, const long long *strides_input,
                                   const long long *strides_output);
cufftResult cufftXtSetSubformatDefault(cufftHandle plan, cufftXtSubFormat subformat_forward,
                                       cufftXtSubFormat subformat_inverse);
cufftResult cufftMpMakePlan2d(cufftHandle plan, int nx, int ny, cufftType type, void *comm_handle,
                              cufftMpCommType comm_type, size_t *work_size);
cufftResult cufftMpMakePlan3d(cufftHandle plan, int nx, int ny, int nz, cufftType type,
                              void *comm_handle, cufftMpCommType comm_type, size_t *work_size);
cufftResult
cufftMpMakePlanDecomposition(cufftHandle plan, int rank, const int *n, const long long *lower_input,
                             const long long *upper_input, const long long *strides_input,
                             const long long *lower_output, const long long *upper_output,
                             const long long *strides_output, cufftType type, void *comm_handle,
                             cufftMpCommType comm_type, size_t *work_size);

/* ---- Reshapes ---- */

cufftResult cufftMpCreateReshape(cufftReshapeHandle *handle);
cufftResult cufftMpMakeReshape(cufftReshapeHandle handle, size_t element_size, int rank,
                               const long long *lower_input, const long long *upper_input,
                               const long long *strides_input, const long long *lower_output,
                               const long long *upper_output, const long long *strides_output,
                               void *comm_handle, cufftMpCommType comm_type);
cufftResult cufftMpGetReshapeSize(cufftReshapeHandle handle, size_t *workspace_size);
cufftResult cufftMpExecReshapeAsync(cufftReshapeHandle handle, void *data_out, const void *data_in,
                                    void *workspace, cudaStream_t stream);
cufftResult cufftMpDestroyReshape(cufftReshapeHandle handle);

/* ---- Older spellings. The number of arguments tells them from the current ones ---- */

struct ferry_cufft_box {
    size_t lower[3], upper[3], strides[3];
};

/* The toolkit had cufftBox3d up to CUDA 12.1. Later programs may define it themselves, and the
 * mention of its tag then gives them the name. */
#if !defined(CUFFT_VERSION) || CUFFT_VERSION > 11002
typedef struct ferry_cufft_box ferry_cufft_box;
#pragma push_macro("cufftBox3d")
#define cufftBox3d ferry_cufft_box
#define cufftBox3d_t _Pragma("pop_macro(\"cufftBox3d\")") cufftBox3d_t
#endif

cufftResult cufftMpAttachReshapeComm(cufftReshapeHandle handle, cufftMpCommType comm_type,
                                     void *comm_handle);
cufftResult ferry_cufft_distribution_3(cufftHandle plan, const void *input, const void *output);
cufftResult ferry_cufft_reshape_4(cufftReshapeHandle handle, size_t element_size, const void *input,
                                  const void *output);
cufftResult ferry_cufft_reshape_9(cufftReshapeHandle handle, size_t element_size, int rank,
                                  const long long *lower_input, const long long *upper_input,
                                  const long long *lower_output, const long long *upper_output,
                                  const long long *strides_input, const long long *strides_output);

#pragma GCC visibility pop
#ifdef __cplusplus
}

inline cufftResult cufftXtSetDistribution(cufftHandle plan, const void *input, const void *output)
{
    return ferry_cufft_distribution_3(plan, input, output);
}

inline cufftResult cufftMpMakeReshape(cufftReshapeHandle handle, size_t element_size,
                                      const void *input, const void *output)
{
    return ferry_cufft_reshape_4(handle, element_size, input, output);
}

inline cufftResult cufftMpMakeReshape(cufftReshapeHandle handle, size_t element_size, int rank,
                                      const long long *lower_input, const long long *upper_input,
                                      const long long *lower_output, const long long *upper_output,
                                      const long long *strides_input,
                                      const long long *strides_output)
{
    return ferry_cufft_reshape_9(handle, element_size, rank, lower_input, upper_input, lower_output,
                                 upper_output, strides_input, strides_output);
}
#elif !defined(FERRY_CUFFT_IS_DECLARED)
#define FERRY_CUFFT_TWELFTH_(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define cufftXtSetDistribution(...)                                                                \
    FERRY_CUFFT_TWELFTH_(__VA_ARGS__, , , , cufftXtSetDistribution, , , , ,                        \
                         ferry_cufft_distribution_3, )                                             \
    (__VA_ARGS__)
#define cufftMpMakeReshape(...)                                                                    \
    FERRY_CUFFT_TWELFTH_(__VA_ARGS__, cufftMpMakeReshape, , ferry_cufft_reshape_9, , , , ,         \
                         ferry_cufft_reshape_4, )                                                  \
    (__VA_ARGS__)
#endif

#endif
