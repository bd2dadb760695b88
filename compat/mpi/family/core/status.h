/* Reading and writing an MPI_Status, with sizes in bytes. */
#ifndef FERRY_MPI_CORE_STATUS_H
#define FERRY_MPI_CORE_STATUS_H

#include "core/layer.h"

static inline size_t status_bytes(const MPI_Status *status)
{
    MPI_Count bytes = 0;
    PMPI_Get_elements_x(status, MPI_BYTE, &bytes);
    return (size_t)bytes;
}

static inline void status_set_bytes(MPI_Status *status, size_t bytes)
{
    PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)bytes);
}

static inline bool status_is_cancelled(const MPI_Status *status)
{
    int is_cancelled = 0;
    PMPI_Test_cancelled(status, &is_cancelled);
    return is_cancelled;
}

/* In Open MPI and MPICH, under any ABI, zeros mean no bytes and not cancelled. */
static inline MPI_Status status_empty(int source)
{
    return (MPI_Status){.MPI_SOURCE = source, .MPI_TAG = MPI_ANY_TAG};
}

/* Only calls that complete several requests may write the error field. */
static inline void status_copy(MPI_Status *given, const MPI_Status *status)
{
    if (given == MPI_STATUS_IGNORE || !given)
        return;
    int error = given->MPI_ERROR;
    *given = *status;
    given->MPI_ERROR = error;
}

#endif
