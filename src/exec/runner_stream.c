/* Steps as work on CUDA streams. Neighbouring steps share a driver call where they can. */
#include "exec/runner.h"

static size_t count_flag_steps(const struct step *step, size_t count)
{
    size_t taken = 0;
    while (taken < count && taken < KERNEL_MAX_FLAGS && step[taken].kind < STEP_COMBINE &&
           step[taken].role == step->role)
        taken++;
    return taken;
}

static ferry_status queue_memory_operations(const struct runner *runner, const struct step *step,
                                            size_t count, cu_stream stream)
{
    cu_memory_operation operations[KERNEL_MAX_FLAGS];
    for (size_t i = 0; i < count; i++)
        operations[i] = (cu_memory_operation){
            .operation = step[i].kind == STEP_WAIT ? CU_OPERATION_WAIT_64 : CU_OPERATION_WRITE_64,
            .address = runner_flag_address(runner, step[i].flag),
            .value = step[i].value};
    TRY_CUDA(cu.memory_operations(stream, (unsigned)count, operations, 0),
             "queue stream memory operations");
    return FERRY_OK;
}

static ferry_status queue_flag_kernel(const struct runner *runner, const struct step *step,
                                      size_t count, cu_stream stream)
{
    struct flags_args args = {.count = count};
    for (size_t i = 0; i < count; i++) {
        args.waits |= (uint64_t)(step[i].kind == STEP_WAIT) << i;
        args.flags[i].address = runner_flag_address(runner, step[i].flag);
        args.flags[i].value = step[i].value;
    }
    TRY_CUDA(kernels_flags(&runner->gpu->kernels, &args, stream), "launch a kernel");
    return FERRY_OK;
}

ferry_status runner_launch(const struct runner *runner, const struct steps *steps,
                           const struct step *step, size_t count, cu_stream stream, size_t *taken)
{
    struct combine_args args;
    args.halted = runner_flag_address(runner, runner->halted);
    args.scales = step->op == COMBINE_SCALED_SUM ? runner_flag_address(runner, steps->scales) : 0;
    args.scale_stride = (uint32_t)steps->scale_stride;
    args.divisor = (uint32_t)steps->divisor;
    args.op = step->op;
    args.task_count = 0;
    uint16_t operands = 0;
    for (const struct step *next = step; next < step + count; next++) {
        int places = next->source_count + next->target_count;
        if (next->kind != step->kind || next->op != step->op || next->role != step->role ||
            args.task_count == KERNEL_MAX_TASKS || operands + places > KERNEL_MAX_OPERANDS)
            break;
        args.tasks[args.task_count++] = (struct kernel_task){.bytes = next->value,
                                                             .first_operand = operands,
                                                             .source_count = next->source_count,
                                                             .target_count = next->target_count};
        for (int i = 0; i < places; i++)
            args.operands[operands++] =
                runner_device_address(runner, steps->places[next->first_place + i]);
    }
    *taken = args.task_count;
    TRY_CUDA(kernels_combine(&runner->gpu->kernels, steps->type, &args, stream), "launch a kernel");
    return FERRY_OK;
}

static ferry_status queue_some(const struct runner *runner, const struct steps *steps,
                               cu_stream stream, size_t *taken)
{
    const struct step *step = steps->items + steps->done;
    size_t count = steps->count - steps->done;
    if (step->kind == STEP_COMBINE)
        return runner_launch(runner, steps, step, count, stream, taken);
    if (step->kind == STEP_STRIDED)
        return runner_launch_strided(runner, steps, step, count, stream, taken);
    if (step->kind == STEP_LAUNCH) {
        *taken = 1;
        TRY_CUDA(kernels_launch(&runner->gpu->kernels, step->launch, stream), "launch a kernel");
        return FERRY_OK;
    }
    if (step->kind == STEP_OWN_STRIDED) {
        *taken = 1;
        return runner_queue_rows(steps, step, stream);
    }
    if (step->kind == STEP_OWN_COPY) {
        const struct place *places = steps->places + step->first_place;
        *taken = 1;
        TRY_CUDA(cu.copy(places[1].address, places[0].address, step->value, stream),
                 "queue a copy");
        return FERRY_OK;
    }
    *taken = count_flag_steps(step, count);
    return runner->waits == WAIT_BY_KERNEL ? queue_flag_kernel(runner, step, *taken, stream)
                                           : queue_memory_operations(runner, step, *taken, stream);
}

ferry_status runner_queue(const struct runner *runner, struct steps *steps,
                          const cu_stream streams[STREAM_ROLES])
{
    ferry_status status =
        steps->out_of_memory ? error_set(FERRY_ERR_SYSTEM, "out of memory") : FERRY_OK;
    while (status == FERRY_OK && steps->done < steps->count) {
        size_t taken = 0;
        status = queue_some(runner, steps, streams[steps->items[steps->done].role], &taken);
        steps->done += taken;
    }
    steps_clear(steps);
    return status;
}
