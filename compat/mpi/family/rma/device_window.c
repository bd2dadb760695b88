#include "rma/device_window.h"

static LIST_HEAD(, device_window) windows;
static atomic_int window_count;

void device_window_add(struct device_window *window)
{
    LIST_INSERT_HEAD(&windows, window, link);
    window_count++;
}

void device_window_remove(struct device_window *window)
{
    LIST_REMOVE(window, link);
    window_count--;
}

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
    if (!window || rank < 0 || rank >= window->size)
        return NULL;
    struct target *target = &window->targets[rank];
    bool is_dynamic = window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    return is_dynamic || target->part.region.is_on_device ? target : NULL;
}

int handle_window_attribute(struct call *call)
{
    TRY(layer_pass(call));
    struct device_window *window = device_window_find(call_window(call));
    if (!window || window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    void **value = call_pointer(call, ARG_VALUE);
    int key = call_int(call, ARG_KEY);
    if (key == MPI_WIN_BASE)
        *value = window->targets[window->rank].part.region.base;
    else if (key == MPI_WIN_SIZE)
        *value = &window->bytes;
    else if (key == MPI_WIN_DISP_UNIT)
        *value = &window->unit;
    else if (key == MPI_WIN_CREATE_FLAVOR)
        *value = &window->flavor;
    return MPI_SUCCESS;
}
