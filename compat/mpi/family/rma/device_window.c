#include "rma/device_window.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "core/communicator.h"
#include "core/gpu.h"
#include "core/machine.h"

enum {
    CACHE_LINE = 64
};

static LIST_HEAD(, device_window) windows;
static atomic_int window_count;

bool device_windows_exist(void)
{
    return window_count;
}

/* During MPI_Win_free the attributes' callbacks still use the handle, and then another thread's new
 * window may get it. */
static bool has_handle(const struct device_window *window, MPI_Win handle)
{
    return window->handle == handle &&
           (!window->is_being_freed || pthread_equal(window->freer, pthread_self()));
}

struct device_window *device_window_find(MPI_Win handle)
{
    struct device_window *window = LIST_FIRST(&windows);
    while (window && !has_handle(window, handle))
        window = LIST_NEXT(window, link);
    return window;
}

struct target *device_window_target(struct device_window *window, int rank)
{
    if (!window || rank < 0 || rank >= window->size || !window->targets[rank].part->is_on_device)
        return NULL;
    return &window->targets[rank];
}

int device_window_copy(const struct device_window *window, const struct target *target,
                       const struct data *theirs, const struct data *own, size_t bytes, bool writes)
{
    bool is_own = target == &window->targets[window->rank];
    ferry_view far;
    ferry_view near;
    if (!bytes)
        return MPI_SUCCESS;
    if (!is_own && !target->is_mapped)
        return porter_copy(&target->part->hatch, theirs, own, bytes, writes);
    TRY(data_view(theirs, &far));
    TRY(data_view(own, &near));
    if (is_own)
        return layer_check(ferry_copy(writes ? far : near, writes ? near : far, bytes));
    const ferry_exposure *exposure = &target->part->exposure;
    return layer_check(writes ? ferry_exposure_write(machine.lender, exposure, far, near, bytes)
                              : ferry_exposure_read(machine.lender, exposure, near, far, bytes));
}

static bool is_device_memory(const struct call *call)
{
    return (MPI_Aint)*call_word(call, ARG_SIZE) > 0 &&
           !ferry_host_can_reach(call_pointer(call, ARG_RECV_BUFFER));
}

static int share_parts(struct device_window *window, const struct call *call)
{
    size_t bytes = is_device_memory(call) ? sizeof(struct part) : offsetof(struct part, hatch);
    struct part *own = NULL;
    layer_unlock();
    int error =
        ERROR_OF(PMPI_Win_allocate_shared((MPI_Aint)roundup(bytes, CACHE_LINE), 1, MPI_INFO_NULL,
                                          call_comm(call), &own, &window->shared));
    layer_lock();
    TRY(error);
    memset(own, 0, offsetof(struct part, hatch));
    for (int rank = 0; rank < window->size; rank++)
        PMPI_Win_shared_query(window->shared, rank, &(MPI_Aint){0}, &(int){0},
                              &window->targets[rank].part);
    return MPI_SUCCESS;
}

static int offer_part(struct device_window *window, const struct call *call)
{
    struct part *own = window->targets[window->rank].part;
    own->base = call_pointer(call, ARG_RECV_BUFFER);
    own->bytes = (MPI_Aint)*call_word(call, ARG_SIZE);
    own->unit = (MPI_Aint)call_count(call, ARG_UNIT);
    own->is_on_device = is_device_memory(call);
    window->unit = (int)own->unit;
    if (own->bytes < 0 || own->unit <= 0)
        return layer_refuse(own->bytes < 0 ? MPI_ERR_SIZE : MPI_ERR_DISP,
                            "the size is negative, or the unit of displacement is not positive");
    if (!own->is_on_device)
        return MPI_SUCCESS;
    TRY(gpu_prepare(own->base));
    ferry_status status = ferry_expose(machine.lender, own->base, own->bytes, &own->exposure);
    if (status != FERRY_ERR_UNSUPPORTED)
        TRY(layer_check(status));
    own->is_exposed = status == FERRY_OK;
    shared_mutex_init(&own->accumulating);
    TRY(porter_start(&own->hatch, &window->porter));
    window->has_porter = true;
    return MPI_SUCCESS;
}

void target_map(struct target *target)
{
    struct part *part = target->part;
    char first = 0;
    if (target->has_tried_to_map || !machine.has_used_gpu || !part->is_exposed)
        return;
    target->has_tried_to_map = true;
    target->is_mapped =
        ferry_exposure_read(machine.lender, &part->exposure, (ferry_view){&first, NULL},
                            (ferry_view){part->base, NULL}, 1) == FERRY_OK;
}

/* An allocated window synchronises through shared memory, and works at every thread level. */
static int make_handle(struct device_window *window, struct call *call)
{
    MPI_Win *handle = call_pointer(call, ARG_WINDOW_POINTER);
    bool has_host_part = false;
    for (int rank = 0; rank < window->size; rank++)
        has_host_part |=
            window->targets[rank].part->bytes && !window->targets[rank].part->is_on_device;
    if (is_device_memory(call))
        *call_word(call, ARG_RECV_BUFFER) = *call_word(call, ARG_SIZE) = 0;
    if (has_host_part)
        return layer_pass(call);
    layer_unlock();
    int error = ERROR_OF(PMPI_Win_allocate(CACHE_LINE, 1, (MPI_Info)*call_word(call, ARG_INFO),
                                           call_comm(call), &(void *){NULL}, handle));
    layer_lock();
    return error;
}

/* Collective. No rank stops its porter before all have come. */
static void unshare_parts(struct device_window *window)
{
    layer_unlock();
    REAL(Win_fence)(0, window->shared);
    REAL(Win_fence)(MPI_MODE_NOSUCCEED, window->shared);
    if (window->has_porter)
        porter_stop(&window->targets[window->rank].part->hatch, window->porter);
    REAL(Win_free)(&window->shared);
    layer_lock();
}

/* `window` is the caller's to free after an error. */
static int create(struct device_window *window, struct call *call)
{
    TRY(share_parts(window, call));
    int error = offer_part(window, call);
    if (!machine_vote(call_comm(call), !error) && !error)
        error = layer_refuse(MPI_ERR_OTHER, "another rank could not make its part of the window");
    window->targets[window->rank].has_tried_to_map = true;
    for (int rank = 0; rank < window->size && !error; rank++)
        target_map(&window->targets[rank]);
    if (!error)
        error = make_handle(window, call);
    if (error) {
        unshare_parts(window);
        return error;
    }
    window->handle = *(MPI_Win *)call_pointer(call, ARG_WINDOW_POINTER);
    LIST_INSERT_HEAD(&windows, window, link);
    window_count++;
    return MPI_SUCCESS;
}

int handle_window_create(struct call *call)
{
    const struct communicator *communicator = communicator_find(call_comm(call));
    bool is_local = communicator && communicator->is_local && machine.lender;
    if (!is_local && is_device_memory(call))
        return layer_refuse(MPI_ERR_BUFFER,
                            "a window in device memory needs all its ranks on one machine. Use "
                            "host or managed memory. Puts and gets may still take device buffers");
    if (!is_local || machine_vote(call_comm(call), !is_device_memory(call)))
        return layer_pass(call);
    struct device_window *window = calloc(1, sizeof *window);
    if (!window)
        return layer_out_of_memory();
    window->rank = communicator->rank;
    window->size = communicator->size;
    window->flavor = MPI_WIN_FLAVOR_CREATE;
    int error = create(window, call);
    if (error)
        free(window);
    return error;
}

int handle_window_attach(struct call *call)
{
    if (!is_device_memory(call))
        return layer_pass(call);
    return layer_raise_on_window(call_window(call),
                                 layer_refuse(MPI_ERR_BUFFER,
                                              "a dynamic window cannot take device memory. "
                                              "Use MPI_Win_create, or managed memory"));
}

int device_window_pass_free(const struct call *call)
{
    const MPI_Win *handle = call_pointer(call, ARG_WINDOW);
    struct device_window *window = handle ? device_window_find(*handle) : NULL;
    if (!window)
        return layer_pass(call);
    window->freer = pthread_self();
    window->is_being_freed = true;
    int error = layer_pass(call);
    window->is_being_freed = false;
    TRY(error);
    LIST_REMOVE(window, link);
    window_count--;
    unshare_parts(window);
    free(window);
    return MPI_SUCCESS;
}

int handle_window_attribute(struct call *call)
{
    TRY(layer_pass(call));
    struct device_window *window = device_window_find(call_window(call));
    if (!window)
        return MPI_SUCCESS;
    struct part *own = window->targets[window->rank].part;
    void **value = call_pointer(call, ARG_VALUE);
    int key = call_int(call, ARG_KEY);
    if (key == MPI_WIN_BASE)
        *value = own->base;
    else if (key == MPI_WIN_SIZE)
        *value = &own->bytes;
    else if (key == MPI_WIN_DISP_UNIT)
        *value = &window->unit;
    else if (key == MPI_WIN_CREATE_FLAVOR)
        *value = &window->flavor;
    return MPI_SUCCESS;
}
