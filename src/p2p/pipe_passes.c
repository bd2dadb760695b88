#include "p2p/pipe_passes.h"

#include "memory/scratch.h"
#include "p2p/pipe_list.h"

/* An end has no more strands than slots. */
static size_t cursors_bytes(const struct message *message)
{
    const uint8_t *bits = message->comm->links.arena.pipe_slot_bits;
    return sizeof(struct pipe_cursor) << size_max(bits[PIPE_PACKETS], bits[PIPE_CELLS]);
}

static ferry_status copy_data(const struct message *message)
{
    const struct buffer *buffer = message_buffer(message);
    struct place copy = {message->piped.buffer, SPACE_DEVICE};
    if (!buffer->bytes)
        return FERRY_OK;
    return runner_copy(&message->comm->links.runner, message->sends ? buffer->place : copy,
                       message->sends ? copy : buffer->place, buffer->bytes);
}

ferry_status pipe_passes_begin(struct message *message)
{
    size_t bytes = message_buffer(message)->bytes;
    struct gpu *gpu = comm_gpu(message->comm);
    TRY(scratch_take(gpu, FERRY_SCRATCH_DEVICE, cursors_bytes(message), &message->cursors));
    ferry_status status =
        scratch_take(gpu, FERRY_SCRATCH_DEVICE, size_max(bytes, 1), &message->scratch);
    if (status != FERRY_OK)
        return error_set(
            status,
            "%s\n  Rank %d has passed GPU memory, so this rank needs a copy of its %zu "
            "bytes on its own GPU.",
            ferry_last_error(), message->comm->links.ranks[message->peer], bytes);
    message_resolve_to_pipe(message, (uint64_t)message->scratch->data);
    return message->sends ? copy_data(message) : FERRY_OK;
}

static ferry_status launch_pass(const struct message *message, const uint64_t *outcome)
{
    const struct runner *runner = &message->comm->links.runner;
    struct pipe_list list;
    TRY(pipe_list_make(&list, message, 1));
    list.args.launch.work.cursors = (uint64_t)message->cursors->data;
    list.args.launch.work.resumes = message->action > 0;
    list.args.launch.outcome = runner_flag_address(runner, outcome);
    struct launch launch = pipe_list_launch(&list, runner->gpu);
    struct gpu_visit visit = gpu_enter(runner->gpu);
    cu_result result = kernels_launch(&runner->gpu->kernels, &launch, runner->gpu->stream);
    if (result == CU_OK)
        result = cu.stream_synchronize(runner->gpu->stream);
    gpu_leave(runner->gpu, visit);
    pipe_list_free(&list);
    return result == CU_OK ? FERRY_OK : driver_error(result, "run a kernel");
}

ferry_status pipe_passes_run(struct message *message, bool *has_moved)
{
    const struct links *links = &message->comm->links;
    const uint64_t *outcome = &links->flags->of[links->local_rank].outcome;
    TRY(launch_pass(message, outcome));
    message->action++;
    /* A kernel that was released looks like one that is done. */
    if (flag_load(links->runner.halted))
        return comm_failure(message->comm);
    *has_moved = flag_load(outcome) & PIPE_PASS_HAS_MOVED;
    message->is_done = !(flag_load(outcome) & PIPE_PASS_IS_PENDING);
    return message->is_done && !message->sends ? copy_data(message) : FERRY_OK;
}

void pipe_passes_end(struct message *message)
{
    ferry_scratch_give(message->scratch);
    ferry_scratch_give(message->cursors);
    message->scratch = message->cursors = NULL;
}
