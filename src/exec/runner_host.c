/* Steps run by the calling thread. It uses the GPU only for operands that are not host memory. */
#include <stdlib.h>
#include <string.h>

#include "base/flag.h"
#include "base/sizes.h"
#include "exec/runner.h"

#define BOUNCE_BYTES (256 * KIB)

ferry_status runner_copy(const struct runner *runner, struct place from, struct place to,
                         size_t bytes)
{
    if (from.space == SPACE_HOST && to.space == SPACE_HOST) {
        memcpy((void *)to.address, (const void *)from.address, bytes);
        return FERRY_OK;
    }
    struct gpu_visit visit = gpu_enter(runner->gpu);
    cu_result result = cu.copy(to.address, from.address, bytes, runner->gpu->stream);
    if (result == CU_OK)
        result = cu.stream_synchronize(runner->gpu->stream);
    gpu_leave(runner->gpu, visit);
    return result == CU_OK ? FERRY_OK : driver_error(result, "copy to or from the GPU");
}

static void combine_places(const struct steps *steps, const struct step *step,
                           const struct place *places, size_t bytes)
{
    void *pointers[2 * FERRY_MAX_RANKS];
    for (int i = 0; i < step->source_count + step->target_count; i++)
        pointers[i] = (void *)places[i].address;
    combine_on_cpu(&(struct combine){.op = step->op,
                                     .type = steps->type,
                                     .bytes = bytes,
                                     .source_count = step->source_count,
                                     .target_count = step->target_count,
                                     .sources = (const void *const *)pointers,
                                     .targets = pointers + step->source_count,
                                     .scales = steps->scales,
                                     .scale_stride = steps->scale_stride,
                                     .divisor = steps->divisor});
}

static ferry_status bounce_piece(const struct runner *runner, const struct steps *steps,
                                 const struct step *step, char *bounce, size_t offset, size_t bytes)
{
    const struct place *places = steps->places + step->first_place;
    struct place near[FERRY_MAX_RANKS + 1] = {0};
    for (int i = 0; i < step->source_count; i++) {
        near[i] = place_on_host(bounce + (size_t)i * bytes);
        TRY(runner_copy(runner, place_add(places[i], offset), near[i], bytes));
    }
    near[step->source_count] = near[0];
    struct step in_place = *step;
    in_place.target_count = 1;
    combine_places(steps, &in_place, near, bytes);
    for (int i = 0; i < step->target_count; i++)
        TRY(runner_copy(runner, near[0], place_add(places[step->source_count + i], offset), bytes));
    return FERRY_OK;
}

/* For operands that neither the CPU nor a kernel can reach all of. */
static ferry_status reduce_by_bouncing(const struct runner *runner, const struct steps *steps,
                                       const struct step *step)
{
    char *bounce = malloc(step->source_count * size_min(step->value, BOUNCE_BYTES));
    ferry_status status = bounce ? FERRY_OK : error_system("allocate memory");
    for (size_t offset = 0; offset < step->value && status == FERRY_OK; offset += BOUNCE_BYTES)
        status = bounce_piece(runner, steps, step, bounce, offset,
                              size_min(step->value - offset, BOUNCE_BYTES));
    free(bounce);
    return status;
}

static ferry_status combine_by_kernel(const struct runner *runner, const struct steps *steps,
                                      const struct step *step)
{
    struct gpu_visit visit = gpu_enter(runner->gpu);
    size_t taken = 0;
    ferry_status status = runner_launch(runner, steps, step, 1, runner->gpu->stream, &taken);
    cu_result result = cu.stream_synchronize(runner->gpu->stream);
    gpu_leave(runner->gpu, visit);
    return result == CU_OK ? status : driver_error(result, "run a kernel");
}

static ferry_status run_combine(const struct runner *runner, const struct steps *steps,
                                const struct step *step)
{
    const struct place *places = steps->places + step->first_place;
    int count = step->source_count + step->target_count;
    int on_host = 0;
    while (on_host < count && places[on_host].space == SPACE_HOST)
        on_host++;
    if (on_host == count) {
        combine_places(steps, step, places, step->value);
        return FERRY_OK;
    }
    if (step->op == COMBINE_COPY) {
        for (int i = 1; i < count; i++)
            TRY(runner_copy(runner, places[0], places[i], step->value));
        return FERRY_OK;
    }
    bool kernels_reach = step->op != COMBINE_SCALED_SUM ||
                         runner_device_address(runner, place_on_host(steps->scales));
    for (int i = 0; i < count; i++)
        kernels_reach &= runner_device_address(runner, places[i]) != 0;
    return kernels_reach ? combine_by_kernel(runner, steps, step)
                         : reduce_by_bouncing(runner, steps, step);
}

ferry_status runner_run(const struct runner *runner, struct steps *steps)
{
    if (steps->out_of_memory)
        return error_set(FERRY_ERR_SYSTEM, "out of memory");
    for (; steps->done < steps->count; steps->done++) {
        const struct step *step = steps->items + steps->done;
        if (step->kind == STEP_WAIT) {
            if (flag_load(step->flag) < step->value)
                break;
        } else if (step->kind == STEP_SIGNAL) {
            flag_store(step->flag, step->value);
        } else {
            if (flag_load(runner->halted))
                break;
            TRY((step->kind >= STEP_STRIDED ? runner_run_strided : run_combine)(runner, steps,
                                                                                step));
        }
    }
    return FERRY_OK;
}
