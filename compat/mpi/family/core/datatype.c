#include "core/datatype.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/flatten.h"

static void *datatypes;
static struct datatype *_Atomic dead; /* whose handles the MPI may give to other types */
static struct datatype *latest;       /* that was found, if it is predefined */
static int key = MPI_KEYVAL_INVALID;

static int compare(const void *left, const void *right)
{
    word a = (word)((const struct datatype *)left)->handle;
    word b = (word)((const struct datatype *)right)->handle;
    return (a > b) - (a < b);
}

/* Not every free passes through the layer: Open MPI 6's mpi_f08 makes its own. The MPI calls this
 * from any thread and under its own locks, so it must not take the layer's. */
static int note_death(MPI_Datatype handle, int own_key, void *value, void *unused)
{
    (void)handle, (void)own_key, (void)unused;
    struct datatype *type = value;
    struct datatype *first = dead;
    do
        type->next_dead = first;
    while (!atomic_compare_exchange_weak(&dead, &first, type));
    return MPI_SUCCESS;
}

static bool watch(struct datatype *type)
{
    if (key == MPI_KEYVAL_INVALID)
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, note_death, &key, NULL);
    return PMPI_Type_set_attr(type->handle, key, type) == MPI_SUCCESS;
}

static void forget(void *type)
{
    ferry_layout_destroy(((struct datatype *)type)->layout);
    free(type);
}

static void forget_dead(void)
{
    if (!dead)
        return;
    for (struct datatype *type = atomic_exchange(&dead, NULL), *next; type; type = next) {
        next = type->next_dead;
        tdelete(type, &datatypes, compare);
        type->is_dead = true;
        if (!type->holders)
            forget(type);
    }
}

static struct datatype *learn(MPI_Datatype handle)
{
    MPI_Count lower = 0;
    struct datatype *type = calloc(1, sizeof *type);
    if (!type)
        return NULL;
    type->handle = handle;
    type->anchor = MPI_DATATYPE_NULL;
    if (PMPI_Type_size_x(handle, &type->size) == MPI_SUCCESS &&
        PMPI_Type_get_extent_x(handle, &lower, &type->extent) == MPI_SUCCESS &&
        PMPI_Type_get_true_extent_x(handle, &type->true_lower, &type->true_extent) == MPI_SUCCESS &&
        tsearch(type, &datatypes, compare)) {
        type->is_derived = flatten_is_derived(handle);
        if (!type->is_derived || watch(type))
            return type;
        tdelete(type, &datatypes, compare);
    }
    free(type);
    return NULL;
}

struct datatype *datatype_find(MPI_Datatype handle)
{
    if (latest && latest->handle == handle)
        return latest;
    struct datatype wanted;
    wanted.handle = handle;
    forget_dead();
    struct datatype **found = tfind(&wanted, &datatypes, compare);
    if (found && !(*found)->is_derived)
        latest = *found;
    if (found)
        return *found;
    if (!handle || handle == MPI_DATATYPE_NULL)
        return NULL;
    return learn(handle);
}

void datatypes_forget(void)
{
    forget_dead();
    tdestroy(datatypes, forget);
    datatypes = NULL;
    latest = NULL;
    key = MPI_KEYVAL_INVALID;
}

/* This gives the layout's memory back at once. */
int handle_type_free(struct call *call)
{
    int error = layer_pass(call);
    forget_dead();
    return error;
}

/* Both families keep a type, and its handle, while another is made of it. An empty one costs the
 * least, and unlike a duplicate runs none of the program's callbacks. */
void datatype_hold(struct datatype *type)
{
    if (type && !type->holders++ && type->is_derived)
        PMPI_Type_contiguous(0, type->handle, &type->anchor);
}

void datatype_release(struct datatype *type)
{
    if (!type || --type->holders)
        return;
    MPI_Datatype anchor = type->anchor;
    type->anchor = MPI_DATATYPE_NULL;
    if (type->is_dead)
        forget(type);
    if (anchor != MPI_DATATYPE_NULL)
        REAL(Type_free)(&anchor);
}

int datatype_make_layout(struct datatype *type)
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
    type->flat_bytes = flat.bytes;
    type->element_bytes = flat.element_bytes;
    type->uniform_bytes = flat.uniform_bytes;
    type->element = flat.element;
    type->basic = flat.basic;
    free(flat.pieces);
    return error;
}
