#include "rma/creation.h"

#include <stdlib.h>
#include <string.h>

#include "core/commons.h"
#include "core/communicator.h"
#include "rma/regions.h"

#define KIND_KEY "ferry_alloc_kind"

enum kind {
    KIND_SYSTEM,
    KIND_DEVICE,
    KIND_UNKNOWN
};

static enum kind kind_asked_for(const struct call *call, char value[MPI_MAX_INFO_VAL + 1])
{
    MPI_Info info = (MPI_Info)*call_word(call, ARG_INFO);
    int is_set = 0;
    if (info && info != MPI_INFO_NULL)
        PMPI_Info_get(info, KIND_KEY, MPI_MAX_INFO_VAL, value, &is_set);
    if (!is_set || strcmp(value, "system") == 0)
        return KIND_SYSTEM;
    return strcmp(value, "cuda:device") == 0 ? KIND_DEVICE : KIND_UNKNOWN;
}

static MPI_Aint size_of(const struct call *call)
{
    return call_has(call, ARG_SIZE) ? (MPI_Aint)*call_word(call, ARG_SIZE) : 0;
}

static bool has_cuda_context(void)
{
    ferry_stream stream = NULL;
    return machine.has_used_gpu || (ferry_stream_borrow(NULL, &stream) == FERRY_OK && stream);
}

/* Across machines, each call on a dynamic window costs a round trip more to learn what memory it
 * reaches. Programs without CUDA are spared that. */
static bool needs_layer(const struct call *call, bool is_local)
{
    if (call_variant(call) == WINDOW_DYNAMIC)
        return is_local || has_cuda_context();
    if (call_variant(call) == WINDOW_ALLOCATED)
        return kind_asked_for(call, (char[MPI_MAX_INFO_VAL + 1]){0}) != KIND_SYSTEM;
    return size_of(call) > 0 && !ferry_host_can_reach(call_pointer(call, ARG_RECV_BUFFER));
}

static int allocate(struct device_window *window, const struct call *call)
{
    char value[MPI_MAX_INFO_VAL + 1] = "";
    enum kind kind = kind_asked_for(call, value);
    if (kind == KIND_SYSTEM)
        return MPI_SUCCESS;
    if (kind == KIND_UNKNOWN)
        return layer_refuse(MPI_ERR_INFO_VALUE,
                            KIND_KEY " is \"%s\", but must be cuda:device or system", value);
    int device = ferry_device_default();
    if (device == FERRY_DEVICE_NONE)
        return layer_refuse(MPI_ERR_NO_MEM, KIND_KEY " asks for a GPU, but this rank has none");
    if (ferry_memory_allocate(device, (size_t)window->bytes, &window->allocation) != FERRY_OK)
        return layer_refuse(MPI_ERR_NO_MEM, "%s", ferry_last_error());
    return MPI_SUCCESS;
}

static int offer_part(struct device_window *window, const struct call *call, struct part *part)
{
    void *base = call_has(call, ARG_RECV_BUFFER) ? call_pointer(call, ARG_RECV_BUFFER) : NULL;
    window->bytes = size_of(call);
    part->unit = call_has(call, ARG_UNIT) ? (MPI_Aint)call_count(call, ARG_UNIT) : 1;
    window->unit = (int)part->unit;
    if (window->bytes < 0 || part->unit <= 0)
        return layer_refuse(window->bytes < 0 ? MPI_ERR_SIZE : MPI_ERR_DISP,
                            "the size is negative, or the unit of displacement is not positive");
    if (call_has_null(call, ARG_WINDOW_POINTER) || call_has_null(call, ARG_BASE_POINTER))
        return layer_refuse(MPI_ERR_ARG, "a pointer for a result is NULL");
    if (window->flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        TRY(allocate(window, call));
        base = window->allocation;
    }
    return region_offer(window, base, window->bytes, &part->region);
}

/* Collective. It fails on all ranks or on none. */
static int share_parts(struct device_window *window, const struct call *call,
                       const struct communicator *communicator)
{
    struct page *page = window->board.own;
    struct part own = {0};
    struct part *parts = calloc(window->size, sizeof *parts);
    memset(page, 0, ON_PAGE(regions));
    memset(page->posts_to, 0, window->size * sizeof *page->posts_to);
    int error = parts ? offer_part(window, call, &own) : layer_out_of_memory();
    if (!machine_vote(window->board.comm, !error) && !error)
        error = layer_refuse(MPI_ERR_OTHER, "another rank could not make its part of the window");
    if (!error && parts) {
        layer_unlock();
        REAL(Allgather)
        (&own, sizeof own, MPI_BYTE, parts, sizeof own, MPI_BYTE, window->board.comm);
        layer_lock();
        for (int rank = 0; rank < window->size; rank++) {
            struct target *target = &window->targets[rank];
            target->part = parts[rank];
            target->is_local = communicator_local_rank(communicator, rank) >= 0;
            if (rank != window->rank)
                region_map(target, &target->part.region);
        }
    }
    free(parts);
    return error;
}

static bool has_host_part(const struct device_window *window)
{
    for (const struct target *each = window->targets; each < window->targets + window->size; each++)
        if (each->part.region.bytes && !each->part.region.is_on_device)
            return true;
    return false;
}

/* An allocated window synchronises through shared memory, and works at every thread level. */
static int make_handle(struct device_window *window, struct call *call)
{
    struct region *own = &window->targets[window->rank].part.region;
    if (window->flavor == MPI_WIN_FLAVOR_CREATE && !has_host_part(window)) {
        word words[CALL_WORDS] = {CACHE_LINE,
                                  1,
                                  *call_word(call, ARG_INFO),
                                  *call_word(call, ARG_COMM),
                                  (word) & (void *){NULL},
                                  *call_word(call, ARG_WINDOW_POINTER)};
        return layer_pass(
            &(struct call){CALL_MPI_Win_allocate, &signatures[CALL_MPI_Win_allocate], words, NULL});
    }
    if (own->is_on_device && window->flavor == MPI_WIN_FLAVOR_CREATE)
        *call_word(call, ARG_RECV_BUFFER) = *call_word(call, ARG_SIZE) = 0;
    else if (own->is_on_device)
        *call_word(call, ARG_SIZE) = CACHE_LINE;
    TRY(layer_pass(call));
    if (window->flavor != MPI_WIN_FLAVOR_ALLOCATE)
        return MPI_SUCCESS;
    void **base = call_pointer(call, ARG_BASE_POINTER);
    if (own->is_on_device)
        *base = own->base;
    own->base = *base;
    return MPI_SUCCESS;
}

/* Collective. No rank stops its porter before all have come. */
static void destroy(struct device_window *window)
{
    board_barrier(&window->board);
    porter_stop(&window->porter);
    board_destroy(&window->board);
    ferry_memory_free(window->allocation);
    for (int rank = 0; rank < window->size; rank++)
        free(window->targets[rank].regions);
    free(window);
}

static int create(struct call *call, const struct communicator *communicator)
{
    static const int flavors[] = {[WINDOW_CREATED] = MPI_WIN_FLAVOR_CREATE,
                                  [WINDOW_ALLOCATED] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [WINDOW_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    size_t size = (size_t)communicator->size;
    struct device_window *window = calloc(1, sizeof *window + size * sizeof *window->targets);
    if (!window)
        return layer_out_of_memory();
    window->rank = communicator->rank;
    window->size = communicator->size;
    window->flavor = flavors[call_variant(call)];
    int error = board_create(&window->board, communicator->handle, communicator->is_local,
                             sizeof(struct page) + size * sizeof(int64_t));
    if (error) {
        free(window);
        return error;
    }
    error = share_parts(window, call, communicator);
    if (!error)
        error = make_handle(window, call);
    if (error) {
        destroy(window);
        return error;
    }
    window->handle = *(MPI_Win *)call_pointer(call, ARG_WINDOW_POINTER);
    device_window_add(window);
    return MPI_SUCCESS;
}

/* Only those are known to have the layer. */
static bool has_only_ranks_of_job(const struct communicator *communicator)
{
    MPI_Group groups[3];
    int strangers = 0;
    int has_ended = 0;
    PMPI_Finalized(&has_ended);
    if (!layer.serves_windows || has_ended || communicator->is_inter)
        return false;
    PMPI_Comm_group(communicator->handle, &groups[0]);
    PMPI_Comm_group(MPI_COMM_WORLD, &groups[1]);
    PMPI_Group_difference(groups[0], groups[1], &groups[2]);
    PMPI_Group_size(groups[2], &strangers);
    for (int i = 0; i < 3; i++)
        if (groups[i] != MPI_GROUP_EMPTY)
            PMPI_Group_free(&groups[i]);
    return !strangers;
}

int handle_window_create(struct call *call)
{
    const struct communicator *communicator = communicator_find(call_comm(call));
    if (!communicator)
        return layer_pass(call);
    if (has_only_ranks_of_job(communicator)) {
        bool is_for_mpi = machine_vote(call_comm(call), !needs_layer(call, communicator->is_local));
        return is_for_mpi ? layer_pass(call) : create(call, communicator);
    }
    if (call_variant(call) == WINDOW_DYNAMIC || !needs_layer(call, false))
        return layer_pass(call);
    return layer_refuse(MPI_ERR_BUFFER, "a window in device memory needs MPI_Init, and ranks that "
                                        "are all of one MPI_COMM_WORLD. Use managed memory");
}

int creation_pass_free(const struct call *call)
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
    device_window_remove(window);
    destroy(window);
    return MPI_SUCCESS;
}
