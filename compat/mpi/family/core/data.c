#include "core/data.h"

bool data_describe(struct data *data, void *base, MPI_Count count, MPI_Datatype type)
{
    *data = (struct data){.base = base, .count = count, .type = datatype_find(type)};
    return data->type && count >= 0 &&
           !__builtin_mul_overflow(count, data->type->size, &data->bytes);
}

void data_find_ends(const struct data *data, uintptr_t *low, uintptr_t *high)
{
    const struct datatype *type = data->type;
    uintptr_t reach = (uintptr_t)(data->count - 1) * (uintptr_t)type->extent;
    uintptr_t first = (uintptr_t)data->base + (uintptr_t)type->true_lower;
    *low = first;
    *high = first + (uintptr_t)type->true_extent;
    if (type->extent < 0)
        *low += reach;
    else
        *high += reach;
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

bool data_from_call(struct data *data, const struct call *call, enum arg arg)
{
    enum arg count = ARG_RECV_COUNT;
    enum arg type = ARG_RECV_TYPE;
    if (arg == ARG_SEND_BUFFER && call_has(call, ARG_SEND_COUNT)) {
        count = ARG_SEND_COUNT;
        type = ARG_SEND_TYPE;
    }
    if (!data_describe(data, call_pointer(call, arg), call_count(call, count),
                       call_type(call, type)))
        return false;
    data_locate(data);
    return true;
}

bool data_is_out_of_reach(const struct data *data)
{
    uintptr_t low = 0;
    uintptr_t high = 0;
    if (!data->on_gpu)
        return false;
    data_find_ends(data, &low, &high);
    return !ferry_host_can_reach((void *)low) || !ferry_host_can_reach((void *)(high - 1));
}

int data_view(const struct data *data, ferry_view *view)
{
    struct datatype *type = data->type;
    *view = (ferry_view){data->base, NULL};
    if (!data->bytes)
        return MPI_SUCCESS;
    if (!type->layout)
        TRY(datatype_make_layout(type));
    if (data->bytes <= type->contiguous_bytes)
        view->base = (void *)((uintptr_t)data->base + (uintptr_t)type->run_offset);
    else
        view->layout = type->layout;
    return MPI_SUCCESS;
}

int data_copy(const struct data *to, const struct data *from, size_t bytes)
{
    ferry_view target;
    ferry_view source;
    TRY(data_view(to, &target));
    TRY(data_view(from, &source));
    return layer_check(ferry_copy(target, source, bytes));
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
