#include "module.h"

#include <string.h>

#include "grid.h"
#include "kernel_table.h"

enum {
    MAX_PARAMETER_BYTES = 4096,
    MAX_SHARED_BYTES = 48 * 1024,
    PTX_VERSION = 90
};

struct CUmod_st {
    struct handle handle;
    cu_context context;
};

struct CUfunc_st {
    struct handle handle;
    cu_module module;
    const struct kernel_row *kernel;
};

struct host_call {
    void (*function)(void *);
    void *argument;
};

static struct handle *modules, *functions;

static void destroy_module(cu_module module)
{
    FOR_EACH(struct CUfunc_st, function, functions)
    {
        if (function->module == module) {
            handle_remove(&functions, function);
            free(function);
        }
    }
    handle_remove(&modules, module);
    free(module);
}

void modules_destroy_all(cu_context context)
{
    FOR_EACH(struct CUmod_st, module, modules)
    if (module->context == context)
        destroy_module(module);
}

static cu_result check_module(cu_module module)
{
    bool is_valid = handle_is_valid(modules, module) && module->context == context_current();
    return is_valid ? CU_OK : SIM_ERR_INVALID_HANDLE;
}

cu_result cuModuleLoadData(cu_module *module, const void *image)
{
    ENTER(CALL_IN_CONTEXT);
    if (!module || !image)
        return CU_ERR_INVALID_VALUE;
    TRY(context_drain(context_current()));
    *module = sim_allocate(sizeof **module);
    (*module)->context = context_current();
    handle_add(&modules, *module);
    return CU_OK;
}

cu_result cuModuleUnload(cu_module module)
{
    ENTER(CALL_IN_CONTEXT | CALL_UNSAFE);
    TRY(context_drain(context_current()));
    TRY(check_module(module));
    destroy_module(module);
    return CU_OK;
}

static const struct kernel_row *find_kernel(const struct kernel_row *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

static cu_function find_loaded(cu_module module, const struct kernel_row *kernel)
{
    FOR_EACH(struct CUfunc_st, function, functions)
    if (function->module == module && function->kernel == kernel)
        return function;
    return NULL;
}

cu_result cuModuleGetFunction(cu_function *function, cu_module module, const char *name)
{
    ENTER(CALL_IN_CONTEXT);
    TRY(check_module(module));
    if (!function || !name)
        return CU_ERR_INVALID_VALUE;
    const struct kernel_row *kernel = find_kernel(ferry_kernels, name);
    if (!kernel)
        kernel = find_kernel(test_kernels, name);
    if (!kernel)
        return SIM_ERR_NOT_FOUND;
    cu_function found = find_loaded(module, kernel);
    if (!found) {
        TRY(context_drain(module->context));
        TRY(check_module(module));
        found = sim_allocate(sizeof *found);
        found->module = module;
        found->kernel = kernel;
        handle_add(&functions, found);
    }
    *function = found;
    return CU_OK;
}

static cu_result pack_parameters(const struct kernel_row *kernel, void **parameters, char *packed,
                                 size_t *bytes)
{
    for (size_t i = 0; i < KERNEL_MOST_PARAMETERS && kernel->parameter_bytes[i]; i++) {
        size_t size = kernel->parameter_bytes[i];
        if (!parameters || !parameters[i] || *bytes + size > MAX_PARAMETER_BYTES)
            return CU_ERR_INVALID_VALUE;
        memcpy(packed + *bytes, parameters[i], size);
        *bytes += size;
    }
    return CU_OK;
}

cu_result cuFuncGetAttribute(int *value, int attribute, cu_function function)
{
    ENTER(CALL_IN_CONTEXT);
    if (!handle_is_valid(functions, function))
        return SIM_ERR_INVALID_HANDLE;
    if (!value || attribute != CU_FUNCTION_PTX_VERSION)
        return CU_ERR_INVALID_VALUE;
    *value = PTX_VERSION;
    return CU_OK;
}

static cu_result launch(const cu_launch_form *form, cu_function function, void **parameters,
                        void **extra)
{
    cu_stream stream = form->stream;
    TRY(stream_resolve(&stream));
    if (!handle_is_valid(functions, function) || stream->context != context_current())
        return SIM_ERR_INVALID_HANDLE;
    TRY(check_module(function->module));
    bool is_early = form->attribute_count == 1 && form->attributes->id == CU_LAUNCH_EARLY;
    if (form->shared_bytes > MAX_SHARED_BYTES || extra || form->attribute_count > is_early)
        return CU_ERR_INVALID_VALUE;
    char packed[MAX_PARAMETER_BYTES];
    size_t bytes = 0;
    TRY(pack_parameters(function->kernel, parameters, packed, &bytes));
    struct sim_kernel kernel = {.run = function->kernel->run,
                                .grid_size = {form->grid[0], form->grid[1], form->grid[2]},
                                .block_size = {form->block[0], form->block[1], form->block[2]},
                                .is_early = is_early && form->attributes->value.flag,
                                .runs_backwards = !function->kernel->starts_with_block_0};
    return grid_submit(&kernel, packed, bytes, stream);
}

cu_result cuLaunchKernel(cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, cu_stream stream, void **parameters, void **extra)
{
    ENTER(CALL_IN_CONTEXT);
    cu_launch_form form = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, .stream = stream};
    return launch(&form, function, parameters, extra);
}

cu_result cuLaunchKernelEx(const cu_launch_form *form, cu_function function, void **parameters,
                           void **extra)
{
    ENTER(CALL_IN_CONTEXT);
    return form ? launch(form, function, parameters, extra) : CU_ERR_INVALID_VALUE;
}

static void run_host_call(cu_context context, const void *arguments)
{
    (void)context;
    const struct host_call *call = arguments;
    call_back(call->function, call->argument);
}

cu_result cuLaunchHostFunc(cu_stream stream, void (*function)(void *), void *argument)
{
    ENTER(CALL_AFTER_INIT);
    TRY(stream_resolve(&stream));
    if (!function)
        return CU_ERR_INVALID_VALUE;
    struct host_call call = {function, argument};
    return stream_submit(stream,
                         command_create(stream->context, run_host_call, &call, sizeof call));
}
