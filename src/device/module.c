#include "device/module.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/error.h"
#include "base/sizes.h"
#include "kernels/kernel_grid.h"

enum {
    MOST_GRID_DEPTH = 65535,
    MOST_PACK_BLOCKS = 1 << 20,
    EARLY_PTX_VERSION = 90,
    EARLY_DRIVER_VERSION = 12030 /* the first that can capture an early launch */
};

#ifdef FERRY_KERNEL_IMAGE
#define IMAGE_CONTENTS ".incbin \"" FERRY_KERNEL_IMAGE "\"\n"
#else
#define IMAGE_CONTENTS ""
#endif

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl kernels_image\n"
        ".hidden kernels_image\n"
        "kernels_image:\n" IMAGE_CONTENTS ".zero 64\n"
        ".popsection\n");
extern const unsigned char kernels_image[] __attribute__((visibility("hidden")));

static ferry_status load_module(cu_module *module)
{
    cu_result result = cu.module_load(module, kernels_image);
    if (result == CU_OK)
        return FERRY_OK;
#ifndef FERRY_KERNEL_IMAGE
    return error_set(FERRY_ERR_UNSUPPORTED,
                     "this Ferry was built without CUDA kernels, so it cannot use a GPU.\n  Build "
                     "it again with nvcc on PATH and -DFERRY_CUDA=ON.");
#else
    if (result == CU_ERR_INVALID_IMAGE || result == CU_ERR_NO_BINARY_FOR_GPU ||
        result == CU_ERR_UNSUPPORTED_PTX_VERSION)
        return error_set(FERRY_ERR_UNSUPPORTED,
                         "this GPU or driver cannot run Ferry's kernels (%s), which were built "
                         "with %s.\n  Build Ferry with a toolkit that knows this GPU and is no "
                         "newer than the driver.",
                         driver_error_name(result), FERRY_KERNEL_BUILD);
    return driver_error(result, "load Ferry's kernels");
#endif
}

static ferry_status load_kernel(cu_module module, const char *name, cu_function *function)
{
    cu_result result = cu.module_function(function, module, name);
    return result == CU_OK ? FERRY_OK : driver_error(result, "load one of Ferry's kernels");
}

/* A new GPU may be running code that was compiled for an older one, which does not wait. */
static bool can_start_early(cu_function kernel)
{
    int driver = 0;
    int ptx = 0;
    cu.version(&driver);
    cu.function_attribute(&ptx, CU_FUNCTION_PTX_VERSION, kernel);
    return driver >= EARLY_DRIVER_VERSION && ptx >= EARLY_PTX_VERSION;
}

ferry_status kernels_load(int device, struct kernels *kernels)
{
    struct kernels loaded;
    cu_result result =
        cu.device_attribute(&loaded.multiprocessors, CU_DEVICE_MULTIPROCESSORS, device);
    if (result != CU_OK)
        return driver_error(result, "count the GPU's multiprocessors");

    cu_module module; /* lives as long as the context */
    TRY(load_module(&module));
    TRY(load_kernel(module, "ferry_copy", &loaded.copy));
    TRY(load_kernel(module, "ferry_copy_even", &loaded.copy_even));
    for (int type = 0; type < COMBINE_TYPES; type++) {
        char name[64];
        snprintf(name, sizeof name, "ferry_reduce_%s", ferry_type_name((ferry_type)type));
        TRY(load_kernel(module, name, &loaded.reduce[type]));
        snprintf(name, sizeof name, "ferry_collective_%s", ferry_type_name((ferry_type)type));
        TRY(load_kernel(module, name, &loaded.collective[type]));
        snprintf(name, sizeof name, "ferry_packets_%s", ferry_type_name((ferry_type)type));
        TRY(load_kernel(module, name, &loaded.packets[type]));
    }
    TRY(load_kernel(module, "ferry_collective_copy", &loaded.collective_copy));
    TRY(load_kernel(module, "ferry_collective_reshape", &loaded.collective_reshape));
    TRY(load_kernel(module, "ferry_flags", &loaded.flags));
    TRY(load_kernel(module, "ferry_pack", &loaded.pack));
    TRY(load_kernel(module, "ferry_packets_copy", &loaded.packets_copy));
    TRY(load_kernel(module, "ferry_pipes_load", &loaded.pipes_load));
    TRY(load_kernel(module, "ferry_pipes_long", &loaded.pipes_long));
    TRY(load_kernel(module, "ferry_pipes_short", &loaded.pipes_short));
    TRY(load_kernel(module, "ferry_short_copy", &loaded.short_copy));
    TRY(load_kernel(module, "ferry_strided", &loaded.strided));
    TRY(load_kernel(module, "ferry_transfers_load", &loaded.transfers_load));
    TRY(load_kernel(module, "ferry_transfers_poll", &loaded.transfers_poll));
    TRY(load_kernel(module, "ferry_heap_job", &loaded.heap));
    loaded.start_early = can_start_early(loaded.packets_copy);
    *kernels = loaded;
    return FERRY_OK;
}

static cu_result launch(cu_function kernel, unsigned blocks, unsigned threads, void *args,
                        cu_stream stream)
{
    void *parameters[] = {args};
    return cu.launch(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, NULL);
}

static uint64_t number_launch(void)
{
    static _Atomic uint64_t launches;
    return atomic_fetch_add_explicit(&launches, 1, memory_order_relaxed) + 1;
}

/* Returns the number of blocks. Many short ones measured 6% faster than a persistent grid. */
static unsigned prepare_launch(struct combine_args *args)
{
    args->launch = number_launch();
    args->scale_count = 0;
    unsigned blocks = 0;
    for (struct kernel_task *task = args->tasks; task < args->tasks + args->task_count; task++) {
        task->first_block = blocks;
        blocks += (unsigned)size_pieces(task->bytes, GRID_COMBINE_BLOCK_BYTES);
        if (args->op == COMBINE_SCALED_SUM && task->source_count > args->scale_count)
            args->scale_count = task->source_count;
    }
    return blocks;
}

/* A graph replays the launch's number, so blocks would trust what the last replay relayed. A
 * launch with no tasks goes first, and relays afresh. */
static cu_result refresh_relays_if_captured(cu_function kernel, struct combine_args *args,
                                            cu_stream stream)
{
    int status = 0;
    cu_result result = cu.capture_info(stream, &status, NULL, NULL, NULL, NULL);
    if (result != CU_OK || status != CU_CAPTURE_ACTIVE)
        return result;
    uint16_t task_count = args->task_count;
    args->task_count = 0;
    result = launch(kernel, 1, GRID_COMBINE_THREADS, args, stream);
    args->task_count = task_count;
    return result;
}

static bool is_even_copy(const struct combine_args *args)
{
    uint64_t bits = args->tasks->bytes;
    for (const struct kernel_task *task = args->tasks; task < args->tasks + args->task_count;
         task++) {
        if (task->bytes != args->tasks->bytes)
            return false;
        for (int i = 0; i <= task->target_count; i++)
            bits |= args->operands[task->first_operand + i];
    }
    return bits % GRID_VECTOR_BYTES == 0;
}

static cu_result launch_even_copy(cu_function kernel, struct combine_args *args, cu_stream stream)
{
    uint64_t blocks = size_pieces(args->tasks->bytes, GRID_EVEN_BLOCK_BYTES);
    unsigned targets = args->tasks->target_count;
    unsigned passes = targets >= GRID_TILED_TARGETS && blocks > GRID_TILE_BLOCKS ? targets : 1;
    /* A power of two of tiles a task, so that the kernel needs no division. */
    args->tile_bits = 0;
    while (passes > 1 && blocks >> args->tile_bits > GRID_TILE_BLOCKS &&
           args->task_count << (args->tile_bits + 1) <= MOST_GRID_DEPTH)
        args->tile_bits++;
    void *parameters[] = {args};
    return cu.launch(kernel, (unsigned)size_pieces(blocks, (size_t)1 << args->tile_bits), passes,
                     (unsigned)args->task_count << args->tile_bits, GRID_COMBINE_THREADS, 1, 1, 0,
                     stream, parameters, NULL);
}

cu_result kernels_combine(const struct kernels *kernels, ferry_type type, struct combine_args *args,
                          cu_stream stream)
{
    cu_function kernel = args->op == COMBINE_COPY ? kernels->copy : kernels->reduce[type];
    unsigned blocks = prepare_launch(args);
    if (blocks == 0)
        return CU_OK;
    cu_result result = CU_OK;
    if (blocks > 1 && (args->halted || args->scale_count))
        result = refresh_relays_if_captured(kernel, args, stream);
    if (result != CU_OK)
        return result;
    if (blocks > 1 && args->op == COMBINE_COPY && is_even_copy(args))
        return launch_even_copy(kernels->copy_even, args, stream);
    return launch(kernel, blocks, GRID_COMBINE_THREADS, args, stream);
}

void kernels_choose_collective(const struct kernels *kernels, struct collective_launch *call)
{
    _Static_assert(sizeof call->args <= 4096 && sizeof(struct long_pipe_args) <= 4096,
                   "before Volta, no kernel takes more");
    cu_function *kernel = &call->launch.kernel;
    if (call->in_packets)
        *kernel = call->type < 0 ? kernels->packets_copy : kernels->packets[call->type];
    else if (call->type < 0)
        *kernel = call->args.is_strided ? kernels->collective_reshape : kernels->collective_copy;
    else
        *kernel = kernels->collective[call->type];
    call->launch.args = &call->args;
}

/* An early launch spares the stream the wait for an idle GPU between two kernels. */
cu_result kernels_launch(const struct kernels *kernels, const struct launch *what, cu_stream stream)
{
    cu_launch_attribute early = {CU_LAUNCH_EARLY, .value.flag = 1};
    cu_launch_form form = {{what->blocks, 1, 1},
                           {what->threads, 1, 1},
                           .stream = stream,
                           .attributes = &early,
                           .attribute_count = kernels->start_early};
    void *parameters[] = {what->args};
    return cu.launch_in_form(&form, what->kernel, parameters, NULL);
}

cu_result kernels_flags(const struct kernels *kernels, struct flags_args *args, cu_stream stream)
{
    return launch(kernels->flags, 1, 1, args, stream);
}

cu_result kernels_pack(const struct kernels *kernels, struct pack_args *args, cu_stream stream)
{
    size_t blocks = size_min(size_pieces(args->words, GRID_COMBINE_THREADS), MOST_PACK_BLOCKS);
    return launch(kernels->pack, (unsigned)blocks, GRID_COMBINE_THREADS, args, stream);
}

cu_result kernels_short_copy(const struct kernels *kernels, struct short_copy_args *args,
                             cu_stream stream, unsigned *blocks)
{
    *blocks =
        (unsigned)size_min(size_pieces(args->bytes / args->word_bytes, GRID_SHORT_COPY_THREADS),
                           GRID_SHORT_COPY_BLOCKS);
    return launch(kernels->short_copy, *blocks, GRID_SHORT_COPY_THREADS, args, stream);
}

cu_result kernels_strided(const struct kernels *kernels, struct strided_args *args,
                          cu_stream stream)
{
    size_t blocks = 0;
    for (const struct strided_task *task = args->tasks; task < args->tasks + args->task_count;
         task++)
        blocks = size_max(
            blocks, size_pieces(task->copy.bytes / task->word_bytes, GRID_STRIDED_BLOCK_WORDS));
    args->launch = number_launch();
    struct combine_args refresh = {
        .halted = args->halted, .op = COMBINE_COPY, .launch = args->launch};
    cu_result result = refresh_relays_if_captured(kernels->copy, &refresh, stream);
    void *parameters[] = {args};
    return result == CU_OK
               ? cu.launch(kernels->strided, (unsigned)blocks, (unsigned)args->task_count, 1,
                           GRID_COMBINE_THREADS, 1, 1, 0, stream, parameters, NULL)
               : result;
}

cu_result kernels_heap(const struct kernels *kernels, struct heap_args *args, cu_stream stream)
{
    size_t blocks = 1;
    if (args->job == HEAP_JOB_SERVE)
        blocks = (size_t)args->heap.size;
    else if (args->job == HEAP_JOB_CHUNK)
        blocks = FERRY_CHUNK_PIECES;
    else if (args->job == HEAP_JOB_MOVE && args->strides.count == 1)
        blocks = size_pieces(args->strides.element_bytes, HEAP_BLOCK_BYTES);
    else if (args->job == HEAP_JOB_MOVE || args->job == HEAP_JOB_FILL)
        blocks = size_pieces(args->strides.count, HEAP_THREADS);
    /* Blocks that wait for a queue must leave room for its target's, which may share the GPU. */
    bool may_wait = args->job == HEAP_JOB_MOVE && args->heap.queues_data;
    blocks = size_min(blocks, may_wait ? HEAP_WAITING_BLOCKS : (size_t)kernels->multiprocessors);
    bool is_tiny = args->job == HEAP_JOB_SHORT_COLLECTIVE && args->strides.count <= 32;
    return launch(kernels->heap, (unsigned)blocks, is_tiny ? 32 : HEAP_THREADS, args, stream);
}

cu_result kernels_transfers_load(const struct kernels *kernels, struct load_args *args,
                                 cu_stream stream)
{
    return launch(kernels->transfers_load, 1, KERNEL_LOAD_TRANSFERS, args, stream);
}

cu_result kernels_transfers_poll(const struct kernels *kernels, struct poll_args *args,
                                 uint64_t bytes, cu_stream stream)
{
    uint64_t blocks = size_pieces(bytes * args->count, GRID_POLL_BLOCK_BYTES);
    if (blocks > (uint64_t)kernels->multiprocessors)
        blocks = (uint64_t)kernels->multiprocessors;
    return launch(kernels->transfers_poll, blocks ? (unsigned)blocks : 1, GRID_POLL_THREADS, args,
                  stream);
}
