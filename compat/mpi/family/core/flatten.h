/* The translation of an MPI datatype into the pieces of a Ferry layout. */
#ifndef FERRY_MPI_CORE_FLATTEN_H
#define FERRY_MPI_CORE_FLATTEN_H

#include "core/layer.h"

struct flat {
    ferry_piece *pieces; /* from malloc */
    size_t count, capacity;
    MPI_Count bytes;
    MPI_Count element_bytes; /* the size of the first basic element */
    MPI_Count uniform_bytes; /* from the start, that are in basic elements of that size */
    MPI_Datatype element;    /* the gapless predefined type of all of it, or MPI_DATATYPE_NULL */
    MPI_Datatype basic;      /* the same, but it may have a gap */
};

/* A row of the type is a row of these pieces, `extent` apart. They may be only a part of it. */
int flatten(MPI_Datatype type, struct flat *flat, MPI_Count *extent);

/* Whether a program can free it. */
bool flatten_is_derived(MPI_Datatype type);

#endif
