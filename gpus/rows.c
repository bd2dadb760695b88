#include "rows.h"

#include <string.h>

#include "base/log.h"
#include "calls.h"
#include "contexts.h"
#include "ledger.h"
#include "mappings.h"
#include "memory.h"
#include "nvml.h"
#include "peers.h"
#include "pools.h"
#include "properties.h"
#include "real.h"
#include "sharing.h"
#include "streams.h"

#define EXPORTED __attribute__((visibility("default")))

struct row {
    const char *symbol;
    enum library library;
    int detail;
    handler *handle;
    any_function *own;
    any_function *_Atomic real;
};

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    bool is_in_call; /* What NVIDIA's code then calls, and the tools that it calls, is real. */
    int last_error;  /* The runtime has not seen those that the layer gave. */
} thread;

/* `detail` is whether it is cleared. */
static int get_last_error(struct call *call)
{
    int result = forward(call);
    int own = thread.last_error;
    if (call->detail)
        thread.last_error = CU_OK;
    return result != CU_OK ? result : own;
}

static int get_function(struct call *call)
{
    void **function = pointer_in(call, 1);
    int result = forward(call);
    void *entry = result == CU_OK && *function ? rows_replace(*function, NULL) : NULL;
    if (entry)
        *function = entry;
    return result;
}

static inline int dispatch(const struct row *row, struct call *call)
{
    if (thread.is_in_call)
        return forward(call);
    thread.is_in_call = true;
    /* These work before CUDA has started, and must not start it. */
    bool needs_no_device =
        row->library == NVML || row->handle == get_function || row->handle == get_last_error;
    bool is_virtual = needs_no_device ? devices_plan() != NULL : devices_are_ready(call->runtime);
    call->detail = row->detail;
    int result = is_virtual ? row->handle(call) : forward(call);
    if (result != CU_OK && call->runtime && row->handle != get_last_error)
        thread.last_error = result;
    thread.is_in_call = false;
    return result;
}

static any_function *find_real(struct row *row)
{
    if (!row->real)
        row->real = (any_function *)real_find(row->library, row->symbol);
    return row->real;
}

static __attribute__((noinline)) int enter(struct row *row, struct call *call)
{
    call->real = find_real(row);
    call->runtime = row->library == RUNTIME_12 ? 12 : (row->library == RUNTIME_13) * 13;
    if (call->real)
        return dispatch(row, call);
    log_line(SETTING_LOG_NOTICE, "%s was called, but NVIDIA's library with it was not found.",
             row->symbol);
    return row->library == NVML ? NVML_FUNCTION_NOT_FOUND : CU_ERR_NOT_FOUND;
}

#define ENTRY(entry, symbol, library, handle, detail)                                              \
    EXPORTED any_function entry;                                                                   \
    static struct row row_##entry = {#symbol, library, detail, handle, .own = (entry)};            \
    int entry(WORD_PARAMETERS)                                                                     \
    {                                                                                              \
        return enter(&row_##entry, &(struct call){.words = {WORD_ARGUMENTS}});                     \
    }
#define DRIVER_ENTRY(symbol, ...) ENTRY(symbol, symbol, DRIVER, __VA_ARGS__)
#define NVML_ENTRY(symbol, ...) ENTRY(symbol, symbol, NVML, __VA_ARGS__)
/* A process may hold both runtimes, whose symbols differ in their version. */
#define VERSIONED_ENTRY(major, symbol, ...)                                                        \
    ENTRY(runtime_##major##_##symbol, symbol, RUNTIME_##major, __VA_ARGS__)                        \
    __asm__(".symver runtime_" #major "_" #symbol "," #symbol "@libcudart.so." #major);
#define RUNTIME_ENTRY(...) VERSIONED_ENTRY(12, __VA_ARGS__) VERSIONED_ENTRY(13, __VA_ARGS__)

DRIVER_CALLS(DRIVER_ENTRY)
RUNTIME_CALLS(RUNTIME_ENTRY)
NVML_CALLS(NVML_ENTRY)

#define ROW(symbol, ...) &row_##symbol,
#define RUNTIME_ROWS(symbol, ...) &row_runtime_12_##symbol, &row_runtime_13_##symbol,
static struct row *const rows[] = {DRIVER_CALLS(ROW) RUNTIME_CALLS(RUNTIME_ROWS) NVML_CALLS(ROW) 0};

static const struct row *find_row(const char *symbol)
{
    struct row *const *row = rows;
    while (*row && strcmp((*row)->symbol, symbol) != 0)
        row++;
    return *row;
}

bool rows_have(const char *symbol)
{
    return find_row(symbol);
}

void *rows_replace(const void *real_function, const char *symbol)
{
    for (struct row *const *row = rows; *row; row++)
        if ((symbol ? strcmp((*row)->symbol, symbol) == 0 : (*row)->library == DRIVER) &&
            (const void *)find_real(*row) == real_function)
            return (void *)(*row)->own;
    return NULL;
}

EXPORTED linked_entry ferry_gpus_call;

int ferry_gpus_call(const char *symbol, const void *_Atomic *row, any_function *real_function,
                    int runtime, const word *words)
{
    struct call call = {.real = real_function, .runtime = runtime};
    memcpy(call.words, words, sizeof call.words);
    if (!*row)
        *row = find_row(symbol);
    return *row ? dispatch(*row, &call) : forward(&call);
}
