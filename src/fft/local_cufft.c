/* Local transforms on a GPU. Nothing here needs cuFFT's headers. */
#include <dlfcn.h>
#include <pthread.h>

#include "ferry_fft.h"
#include "fft/local.h"

enum {
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_INVALID_SIZE = 8,
    CUFFT_C2C = 0x29,
    CUFFT_R2C = 0x2a,
    CUFFT_C2R = 0x2c,
    CUFFT_DOUBLE = 0x40
};

#define CUFFT_FUNCTIONS(X)                                                                         \
    X(create, cufftCreate, (int *))                                                                \
    X(destroy, cufftDestroy, (int))                                                                \
    X(set_auto_allocation, cufftSetAutoAllocation, (int, int))                                     \
    X(set_work, cufftSetWorkArea, (int, void *))                                                   \
    X(set_stream, cufftSetStream, (int, ferry_stream))                                             \
    X(make, cufftMakePlanMany64,                                                                   \
      (int, int, int64_t *, int64_t *, int64_t, int64_t, int64_t *, int64_t, int64_t, int,         \
       int64_t, size_t *))                                                                         \
    X(run, cufftXtExec, (int, void *, void *, int))

static struct {
    void *library;
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FIELD(field, symbol, parameters) int(*field) parameters;
    CUFFT_FUNCTIONS(FIELD)
} cufft;

static void open_library(void)
{
    /* Those of CUDA 13 and 12, and the toolkit's usual place. */
    static const char *const names[] = {"libcufft.so.12", "libcufft.so.11",
                                        "/usr/local/cuda/lib64/libcufft.so"};
    for (size_t i = 0; i < sizeof names / sizeof *names && !cufft.library; i++)
        cufft.library = dlopen(names[i], RTLD_NOW);
#define FIND(field, symbol, parameters) *(void **)&cufft.field = dlsym(cufft.library, #symbol);
    if (cufft.library) {
        CUFFT_FUNCTIONS(FIND)
    }
}

static ferry_status load(bool is_double)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)is_double;
    pthread_once(&once, open_library);
    return cufft.library ? FERRY_OK
                         : error_set(FERRY_ERR_UNSUPPORTED,
                                     "transforms on a GPU need cuFFT. Put the folder of "
                                     "libcufft.so.12 or libcufft.so.11 on LD_LIBRARY_PATH.");
}

ferry_status ferry_fft_cufft(void **library)
{
    if (!library)
        return error_set(FERRY_ERR_ARGUMENT, "ferry_fft_cufft: library is NULL");
    TRY(load(false));
    *library = cufft.library;
    return FERRY_OK;
}

static ferry_status check(int result, const char *what)
{
    if (!result)
        return FERRY_OK;
    return error_set(FERRY_ERR_CUDA, "cuFFT could not %s: its status is %d%s", what, result,
                     result == CUFFT_ALLOC_FAILED   ? ", out of memory"
                     : result == CUFFT_INVALID_SIZE ? ", a size that it does not support"
                                                    : "");
}

static ferry_status make(struct local *local)
{
    TRY(check(cufft.create(&local->handle), "start"));
    local->is_made = true;
    int inner = local->axes - 1;
    int64_t from_extents[] = {local->lengths[0], local->from.strides[0]};
    int64_t to_extents[] = {local->lengths[0], local->to.strides[0]};
    int type = local->from.is_real ? CUFFT_R2C : local->to.is_real ? CUFFT_C2R : CUFFT_C2C;
    TRY(check(cufft.set_auto_allocation(local->handle, 0), "make a plan"));
    return check(cufft.make(local->handle, local->axes, local->lengths, from_extents,
                            local->from.strides[inner], local->from.distance, to_extents,
                            local->to.strides[inner], local->to.distance,
                            type | (local->is_double ? CUFFT_DOUBLE : 0), local->count,
                            &local->work_bytes),
                 "make a plan");
}

static ferry_status run(struct local *local, const struct local_call *call)
{
    TRY(check(cufft.set_stream(local->handle, call->stream), "take the stream"));
    /* An empty area's address may be that of the input, and cuFFT then fails. */
    if (local->work_bytes)
        TRY(check(cufft.set_work(local->handle, call->work), "take its work area"));
    return check(cufft.run(local->handle, call->from, call->to, call->sign), "queue a transform");
}

static void destroy(struct local *local)
{
    cufft.destroy(local->handle);
}

const struct local_library local_cufft = {load, make, run, destroy};
