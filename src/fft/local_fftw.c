/* Local transforms on the CPU. FFTW has a library for each precision, and needs no headers here. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fft/local.h"

enum {
    FFTW_MEASURE = 0,
    FFTW_ESTIMATE = 1 << 6
};

struct dimension {
    ptrdiff_t length, from_stride, to_stride;
};

typedef void *plan_complex(int, const struct dimension *, int, const struct dimension *, void *,
                           void *, int sign, unsigned flags);
typedef void *plan_real(int, const struct dimension *, int, const struct dimension *, void *,
                        void *, unsigned flags);
typedef void execute(void *plan, void *from, void *to);

static struct precision {
    const char *prefix, *file, *package;
    void *library;
    plan_complex *plan_c2c;
    plan_real *plan_r2c, *plan_c2r;
    execute *run_c2c, *run_r2c, *run_c2r;
    void (*destroy)(void *plan);
} precisions[] = {{"fftwf", "libfftw3f.so.3", .package = "libfftw3-single3"},
                  {"fftw", "libfftw3.so.3", .package = "libfftw3-double3"}};

/* Of FFTW's functions only those that run a plan are safe for threads. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;

static void *find(const struct precision *fftw, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s_%s", fftw->prefix, name);
    return dlsym(fftw->library, symbol);
}

static ferry_status load(bool is_double)
{
    struct precision *fftw = &precisions[is_double];
    pthread_mutex_lock(&planner_lock);
    if (!fftw->library && (fftw->library = dlopen(fftw->file, RTLD_NOW))) {
        *(void **)&fftw->plan_c2c = find(fftw, "plan_guru64_dft");
        *(void **)&fftw->plan_r2c = find(fftw, "plan_guru64_dft_r2c");
        *(void **)&fftw->plan_c2r = find(fftw, "plan_guru64_dft_c2r");
        *(void **)&fftw->run_c2c = find(fftw, "execute_dft");
        *(void **)&fftw->run_r2c = find(fftw, "execute_dft_r2c");
        *(void **)&fftw->run_c2r = find(fftw, "execute_dft_c2r");
        *(void **)&fftw->destroy = find(fftw, "destroy_plan");
    }
    bool is_loaded = fftw->library;
    pthread_mutex_unlock(&planner_lock);
    return is_loaded ? FERRY_OK
                     : error_set(FERRY_ERR_UNSUPPORTED,
                                 "transforms on the CPU need FFTW's %s. On Debian and Ubuntu, "
                                 "install %s.",
                                 fftw->file, fftw->package);
}

static void *plan_on(const struct local *local, int sign, void *from, void *to)
{
    const struct precision *fftw = &precisions[local->is_double];
    struct dimension batch = {local->count, local->from.distance, local->to.distance};
    struct dimension axes[2];
    for (int i = 0; i < local->axes; i++)
        axes[i] =
            (struct dimension){local->lengths[i], local->from.strides[i], local->to.strides[i]};
    unsigned flags = local->measures ? FFTW_MEASURE : FFTW_ESTIMATE;
    pthread_mutex_lock(&planner_lock);
    void *plan = local->from.is_real ? fftw->plan_r2c(local->axes, axes, 1, &batch, from, to, flags)
                 : local->to.is_real
                     ? fftw->plan_c2r(local->axes, axes, 1, &batch, from, to, flags)
                     : fftw->plan_c2c(local->axes, axes, 1, &batch, from, to, sign, flags);
    pthread_mutex_unlock(&planner_lock);
    return plan;
}

/* The planner touches its two arrays only if it measures. */
static ferry_status make_for(struct local *local, int sign)
{
    void *from = NULL;
    void *to = NULL;
    if (posix_memalign(&from, FFTW_ALIGNMENT, local->from.bytes) == 0 &&
        posix_memalign(&to, FFTW_ALIGNMENT, local->to.bytes) == 0)
        local->plans[sign > 0] = plan_on(local, sign, from, to);
    ferry_status status = FERRY_OK;
    if (!local->plans[sign > 0])
        status = error_set(FERRY_ERR_SYSTEM, "%s for a transform of %zu bytes",
                           to ? "FFTW has no plan" : "there is no memory", local->from.bytes);
    free(from);
    free(to);
    return status;
}

static ferry_status make(struct local *local)
{
    local->is_made = true;
    return make_for(local, local->sign);
}

static ferry_status run(struct local *local, const struct local_call *call)
{
    const struct precision *fftw = &precisions[local->is_double];
    if (!local->plans[call->sign > 0])
        TRY(make_for(local, call->sign));
    execute *function = local->from.is_real ? fftw->run_r2c
                        : local->to.is_real ? fftw->run_c2r
                                            : fftw->run_c2c;
    function(local->plans[call->sign > 0], call->from, call->to);
    return FERRY_OK;
}

static void destroy(struct local *local)
{
    pthread_mutex_lock(&planner_lock);
    for (int i = 0; i < 2; i++)
        if (local->plans[i])
            precisions[local->is_double].destroy(local->plans[i]);
    pthread_mutex_unlock(&planner_lock);
}

const struct local_library local_fftw = {load, make, run, destroy};
