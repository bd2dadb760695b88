/* A buffer with its count and datatype: where it lies, and copies to and from it. */
#ifndef FERRY_MPI_CORE_DATA_H
#define FERRY_MPI_CORE_DATA_H

#include "core/datatype.h"

struct data {
    char *base;
    MPI_Count count;
    struct datatype *type;
    size_t bytes;
    const void *on_gpu; /* one of its addresses if it is there, after data_locate */
};

/* False if the MPI would refuse the count or the type. */
bool data_describe(struct data *data, void *base, MPI_Count count, MPI_Datatype type);
void data_locate(struct data *data);
/* Both of the above, for the call's ARG_SEND_BUFFER or ARG_RECV_BUFFER. */
bool data_from_call(struct data *data, const struct call *call, enum arg arg);

/* Whether either end of located data is in device memory, which the MPI must not get. */
bool data_is_out_of_reach(const struct data *data);

/* Its lowest address, and the one past its highest. It must not be empty. */
void data_find_ends(const struct data *data, uintptr_t *low, uintptr_t *high);

int data_view(const struct data *data, ferry_view *view);

int data_copy(const struct data *to, const struct data *from, size_t bytes);

/* Between the first `bytes` of the data and contiguous memory. */
int data_pack(const struct data *data, void *packed, size_t bytes);
int data_unpack(const struct data *data, void *packed, size_t bytes);

#endif
