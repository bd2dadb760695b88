#include "data.h"

#include <search.h>
#include <stdlib.h>

#include "flatten.h"
#include "token.h"

static void *datatypes;

static int compare(const void *left, const void *right)
{
    word a = (word)((const struct datatype *)left)->handle;
    word b = (word)((const struct datatype *)right)->handle;
    return (a > b) - (a < b);
}

static struct datatype *look_up(MPI_Datatype handle)
{
    struct datatype key;
    key.handle = handle;
    struct datatype **found = tfind(&key, &datatypes, compare);
    return found ? *found : NULL;
}

static struct datatype *learn(MPI_Datatype handle)
{
    MPI_Count lower = 0;
    struct datatype *type = handle && handle != MPI_DATATYPE_NULL ? calloc(1, sizeof *type) : NULL;
    if (!type)
        return NULL;
    type->handle = handle;
    if (PMPI_Type_size_x(handle, &type->size) == MPI_SUCCESS &&
        PMPI_Type_get_extent_x(handle, &lower, &type->extent) == MPI_SUCCESS &&
        PMPI_Type_get_true_extent_x(handle, &type->true_lower, &type->true_extent) == MPI_SUCCESS &&
        tsearch(type, &datatypes, compare))
        return type;
    free(type);
    return NULL;
}

static void forget(void *type)
{
    ferry_layout_destroy(((struct datatype *)type)->layout);
    free(type);
}

void data_forget_types(void)
{
    tdestroy(datatypes, forget);
    datatypes = NULL;
}

static int destroy(struct datatype *type)
{
    MPI_Datatype handle = type->handle;
    tdelete(type, &datatypes, compare);
    forget(type);
    return REAL(Type_free)(&handle);
}

int handle_type_free(struct call *call)
{
    MPI_Datatype *handle = call_pointer(call, 't');
    struct datatype *type = handle ? look_up(*handle) : NULL;
    /* MPI_Type_get_contents may have given the program the same handle again. */
    if (!type || type->is_freed)
        return layer_pass(call);
    type->is_freed = true;
    if (!type->holders)
        TRY(destroy(type));
    *handle = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}

void data_hold(const struct data *data)
{
    if (data->type)
        data->type->holders++;
}

void data_release(const struct data *data)
{
    if (data->type && !--data->type->holders && data->type->is_freed)
        destroy(data->type);
}

bool data_describe(struct data *data, void *base, MPI_Count count, MPI_Datatype type)
{
    *data = (struct data){.base = base, .count = count, .type = look_up(type)};
    if (!data->type)
        data->type = learn(type);
    return data->type && count >= 0 &&
           !__builtin_mul_overflow(count, data->type->size, &data->bytes);
}

void data_find_ends(const struct data *data, uintptr_t *low, uintptr_t *high)
{
    const struct datatype *type = data->type;
    uintptr_t reach = (uintptr_t)(data->count - 1) * (uintptr_t)type->extent;
    uintptr_t first = (uintptr_t)data->base + (uintptr_t)type->true_lower;
    *low = first + (type->extent < 0 ? reach : 0);
    *high = first + (uintptr_t)type->true_extent + (type->extent < 0 ? 0 : reach);
}

/* Scattered data that is on a GPU at either end is the layer's, if only to be refused. */
void data_locate(struct data *data)
{
    uintptr_t low = 0;
    uintptr_t high = 0;
    if (!data->bytes)
        return;
    data_find_ends(data, &low, &high);
    if (ferry_is_on_gpu((void *)low))
        data->on_gpu = (void *)low;
    else if (high - low > data->bytes && ferry_is_on_gpu((void *)(high - 1)))
        data->on_gpu = (void *)(high - 1);
}

bool data_from_call(struct data *data, const struct call *call, int role)
{
    bool sends = role == 's' && call_has(call, 'n');
    if (!data_describe(data, call_pointer(call, role), call_count(call, sends ? 'n' : 'N'),
                       call_type(call, sends ? 't' : 'T')))
        return false;
    data_locate(data);
    return true;
}

static int make_layout(struct datatype *type)
{
    struct flat flat = {0};
    MPI_Count extent = 0;
    int error = flatten(type->handle, &flat, &extent);
    if (!error)
        error = layer_check(ferry_layout_create(flat.pieces, flat.count, extent, &type->layout));
    if (!error && flat.count == 1 && !flat.pieces[0].loop_count) {
        type->contiguous_bytes = extent == flat.bytes ? SIZE_MAX : (size_t)flat.bytes;
        type->run_offset = flat.pieces[0].offset;
    }
    bool is_uniform =
        flat.uniform_bytes == flat.bytes || flat.uniform_bytes >= SHORTEST_TOKEN + flat.leaf_bytes;
    type->unit_bytes = is_uniform ? flat.leaf_bytes : flat.bytes;
    free(flat.pieces);
    return error;
}

int data_view(const struct data *data, ferry_view *view)
{
    struct datatype *type = data->type;
    *view = (ferry_view){data->base, NULL};
    if (!data->bytes)
        return MPI_SUCCESS;
    if (!type->layout)
        TRY(make_layout(type));
    if (data->bytes <= type->contiguous_bytes)
        view->base = (void *)((uintptr_t)data->base + (uintptr_t)type->run_offset);
    else
        view->layout = type->layout;
    return MPI_SUCCESS;
}

int data_pack(const struct data *data, void *packed, size_t bytes)
{
    ferry_view view;
    TRY(data_view(data, &view));
    return layer_check(ferry_copy((ferry_view){packed, NULL}, view, bytes));
}

int data_unpack(const struct data *data, void *packed, size_t bytes)
{
    ferry_view view;
    TRY(data_view(data, &view));
    return layer_check(ferry_copy(view, (ferry_view){packed, NULL}, bytes));
}
