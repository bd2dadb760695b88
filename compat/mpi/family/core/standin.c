#include "core/standin.h"

#include <limits.h>
#include <stdlib.h>

#include "core/gpu.h"
#include "core/machine.h"

enum {
    ALIGNMENT = 64 /* kept, for the operators */
};

int standin_open(struct standin *standin, const struct data *data)
{
    uintptr_t low = 0;
    uintptr_t high = 0;
    *standin = (struct standin){.data = *data};
    datatype_hold(data->type);
    /* A copy would find this too late, when the MPI or an earlier slice has done its work. */
    data_find_ends(data, &low, &high);
    if (!ferry_is_on_gpu((void *)low) || !ferry_is_on_gpu((void *)(high - 1)))
        return layer_refuse(MPI_ERR_BUFFER,
                            "the data from %p to %p lies only in part on a GPU: it runs past its "
                            "allocation, or mixes GPU memory with the host's",
                            (void *)low, (void *)(high - 1));
    if (!data->type->layout)
        TRY(datatype_make_layout(data->type));
    return gpu_prepare(data->on_gpu);
}

void standin_close(struct standin *standin)
{
    datatype_release(standin->data.type);
    ferry_scratch_give(standin->scratch);
    free(standin->slice.flat.pieces);
    *standin = (struct standin){0};
}

int standin_reserve(struct standin *standin, size_t bytes, MPI_Datatype unit)
{
    uintptr_t low = 0;
    uintptr_t high = bytes;
    if (unit != MPI_DATATYPE_NULL && bytes / predefined_size(unit) > INT_MAX)
        unit = MPI_DATATYPE_NULL;
    standin->unit = unit;
    standin->slice.bytes = bytes;
    if (unit == MPI_DATATYPE_NULL)
        data_find_ends(&standin->data, &low, &high);
    low -= low % ALIGNMENT;
    TRY(layer_check(ferry_scratch_take(standin->data.on_gpu, FERRY_SCRATCH_HOST, high - low,
                                       &standin->scratch)));
    standin->base = standin->scratch->data;
    if (unit == MPI_DATATYPE_NULL)
        standin->base = (void *)((uintptr_t)standin->base + (uintptr_t)standin->data.base - low);
    return MPI_SUCCESS;
}

static int copy(struct standin *standin, size_t bytes, bool loads)
{
    machine.staged_bytes += bytes;
    if (standin->unit != MPI_DATATYPE_NULL)
        return slice_copy(&standin->slice, &standin->data, standin->base, bytes, loads);
    struct data twin = standin->data;
    twin.base = standin->base;
    return loads ? data_copy(&twin, &standin->data, bytes)
                 : data_copy(&standin->data, &twin, bytes);
}

int standin_load(struct standin *standin)
{
    return copy(standin, standin->slice.bytes, true);
}

int standin_store(struct standin *standin, size_t bytes)
{
    return copy(standin, MIN(bytes, standin->slice.bytes), false);
}

void standin_replace(const struct standin *standin, struct call *call, enum arg buffer)
{
    const struct direction *direction = buffer == ARG_SEND_BUFFER ? &sending : &receiving;
    *call_word(call, buffer) = (word)standin->base;
    if (standin->unit == MPI_DATATYPE_NULL || !call_has(call, direction->count))
        return;
    *call_word(call, direction->count) = standin->slice.bytes / predefined_size(standin->unit);
    *call_word(call, direction->type) = (word)standin->unit;
}
