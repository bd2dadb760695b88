/* The cache of datatypes: their sizes, their layouts and how long they live. */
#ifndef FERRY_MPI_CORE_DATATYPE_H
#define FERRY_MPI_CORE_DATATYPE_H

#include "core/layer.h"

struct datatype {
    MPI_Datatype handle;
    MPI_Count size, extent, true_lower, true_extent;
    int holders;
    MPI_Datatype anchor; /* keeps a derived type alive while it has holders */
    bool is_derived;
    bool is_dead; /* and out of the cache. The last holder frees it */
    struct datatype *next_dead;

    /* From the first datatype_make_layout on. */
    ferry_layout *layout;
    size_t contiguous_bytes; /* from the start of a row, that lie together at `run_offset` */
    MPI_Count run_offset;
    size_t flat_bytes, element_bytes, uniform_bytes; /* as in struct flat */
    MPI_Datatype element, basic;                     /* likewise */
};

/* NULL if `handle` is no datatype. */
struct datatype *datatype_find(MPI_Datatype handle);
int datatype_make_layout(struct datatype *type);

static inline size_t predefined_size(MPI_Datatype type)
{
    int size = 0;
    PMPI_Type_size(type, &size);
    return (size_t)size;
}

/* For a type that outlives its call, or the lock. These accept NULL. */
void datatype_hold(struct datatype *type);
void datatype_release(struct datatype *type);

/* For an MPI that has ended. */
void datatypes_forget(void);

#endif
