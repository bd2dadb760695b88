/* CUDA as a user's program sees it: the driver calls that Ferry's own table lacks, streams, graphs
 * and a few kernels. The same on the simulated driver and on a real one. */
#ifndef FERRY_TESTS_GPU_H
#define FERRY_TESTS_GPU_H

#include <stdbool.h>

#include "device/driver.h"
#include "support/check.h"

typedef struct CUgraphExec_st *cu_graph_exec;

/* The tests fill a `cu` table of their own, as a program would, and this one beside it. */
#define USER_FUNCTIONS(X)                                                                          \
    X(context_create, cuCtxCreate_v2, (cu_context *, unsigned, int))                               \
    X(context_destroy, cuCtxDestroy_v2, (cu_context))                                              \
    X(enable_peer_access, cuCtxEnablePeerAccess, (cu_context, unsigned))                           \
    X(stream_create_with_priority, cuStreamCreateWithPriority, (cu_stream *, unsigned, int))       \
    X(allocate_managed, cuMemAllocManaged, (cu_address *, size_t, unsigned))                       \
    X(allocate_pooled, cuMemAllocAsync, (cu_address *, size_t, cu_stream))                         \
    X(free_pooled, cuMemFreeAsync, (cu_address, cu_stream))                                        \
    X(allocate_pinned, cuMemHostAlloc, (void **, size_t, unsigned))                                \
    X(free_pinned, cuMemFreeHost, (void *))                                                        \
    X(launch_host, cuLaunchHostFunc, (cu_stream, void (*)(void *), void *))                        \
    X(begin_capture, cuStreamBeginCapture_v2, (cu_stream, int))                                    \
    X(end_capture, cuStreamEndCapture, (cu_stream, cu_graph *))                                    \
    X(instantiate, cuGraphInstantiateWithFlags, (cu_graph_exec *, cu_graph, unsigned long long))   \
    X(graph_launch, cuGraphLaunch, (cu_graph_exec, cu_stream))                                     \
    X(graph_destroy, cuGraphDestroy, (cu_graph))                                                   \
    X(graph_exec_destroy, cuGraphExecDestroy, (cu_graph_exec))

extern struct user_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define USER_FIELD(field, symbol, parameters) cu_result(*field) parameters;
    USER_FUNCTIONS(USER_FIELD)
#undef USER_FIELD
} cu_user;

/* Ends the process on an error, unless SIM_FAIL injected it: then the call is to be repeated. */
bool check_cuda(const char *file, int line, const char *call, cu_result result);
#define CHECK_CUDA(call)                                                                           \
    do {                                                                                           \
    } while (check_cuda(__FILE__, __LINE__, #call, WATCH(call)))

#define STREAM_LEGACY ((cu_stream)1)
#define STREAM_PER_THREAD ((cu_stream)2)

/* Starts the suite's driver and gives the number of GPUs. With none, exits with EXIT_NO_GPU. */
int gpu_start(void);

/* Makes the device's primary context current. */
cu_context gpu_enter(int device);

/* Strict capture lets no thread of the process make a call that is unsafe in a capture. */
void graph_begin(cu_stream stream, bool is_strict);
cu_graph graph_end_capture(cu_stream stream);
/* Destroys `graph`, so that only the result keeps alive what the calls in it need. */
cu_graph_exec graph_instantiate(cu_graph graph);

/* Loading may wait for all work of the context, as a kernel's first launch does. */
cu_module kernels_load(void);
void kernel_spin(cu_module kernels, double seconds, cu_stream stream);
void kernel_add(cu_module kernels, void *floats, uint64_t count, float value, cu_stream stream);
void kernel_fault(cu_module kernels, cu_stream stream);

/* For launch_host: occupies the stream until the atomic_bool is set. */
void hold_stream(void *is_released);

#endif
