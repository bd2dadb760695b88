/* The table of every MPI call that the layer wraps: X(symbol, handler, traits, arguments...). */
#ifndef FERRY_MPI_CALLS_H
#define FERRY_MPI_CALLS_H

/* What an argument is for. A buffer that is both read and written is a receive buffer, and a count
 * and type that two buffers share are the receive buffer's. */
enum arg {
    ARG_NONE,
    ARG_UNUSED, /* by the layer */
    ARG_SEND_BUFFER,
    ARG_SEND_COUNT,
    ARG_SEND_COUNTS,
    ARG_SEND_DISPLS,
    ARG_SEND_TYPE,
    ARG_SEND_TYPES,
    ARG_SEND_TAG,
    ARG_RECV_BUFFER,
    ARG_RECV_COUNT,
    ARG_RECV_COUNTS,
    ARG_RECV_DISPLS,
    ARG_RECV_TYPE,
    ARG_RECV_TYPES,
    ARG_RECV_TAG,
    ARG_DEST,
    ARG_SOURCE,
    ARG_ROOT,
    ARG_OP,
    ARG_COMM,
    ARG_COMM_POINTER,
    ARG_WINDOW, /* or a pointer to it, in the call that frees it. Likewise the file */
    ARG_WINDOW_POINTER,
    ARG_BASE_POINTER,
    ARG_UNIT, /* of displacements */
    ARG_DISPLACEMENT,
    ARG_ASSERTIONS,
    ARG_LOCK_KIND,
    ARG_GROUP,
    ARG_TARGET_COUNT,
    ARG_TARGET_TYPE,
    ARG_FILE,
    ARG_OFFSET,
    ARG_STREAM,
    ARG_INFO,
    ARG_MESSAGE,
    ARG_LENGTH,  /* how many requests or partitions */
    ARG_REQUEST, /* or an array of them, as for the next two */
    ARG_STATUS,
    ARG_INDEX,
    ARG_FLAG,
    ARG_OUTCOUNT,
    ARG_PARTITION,
    ARG_LAST_PARTITION,
    ARG_EXTRA_BUFFER, /* packed, attached, to compare with, or any other */
    ARG_SIZE,         /* in bytes */
    ARG_POSITION,
    ARG_KEY,
    ARG_VALUE,
    ARG_GPU_TYPE,
    ARG_FUNCTION,
    ARG_KINDS
};

/* The low bits of the traits tell the calls of one handler apart. */
enum send_mode {
    SEND_STANDARD,
    SEND_SYNCHRONOUS,
    SEND_BUFFERED,
    SEND_READY
};

enum collective_kind {
    COLL_BROADCAST,
    COLL_GATHER,
    COLL_SCATTER,
    COLL_REDUCE,
    COLL_ALLGATHER,
    COLL_ALLTOALL,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_EXSCAN
};

enum file_access {
    FILE_COLLECTIVE = 1,
    FILE_SHARED = 2, /* at the shared file pointer */
    FILE_ORDERED = FILE_COLLECTIVE | FILE_SHARED
};

enum window_flavor {
    WINDOW_CREATED,
    WINDOW_ALLOCATED,
    WINDOW_DYNAMIC
};

enum trait {
    VARIANT_BITS = 15,
    LARGE = 1 << 4, /* counts are MPI_Count, and displacements MPI_Aint */
    PERSISTENT = 1 << 5,
    NEIGHBOURS = 1 << 6,
    PEEKS = 1 << 7,    /* leaves the requests as they are */
    EXTERNAL = 1 << 8, /* packs in a portable format */
    ALWAYS = 1 << 9,   /* handled on machines with no GPU driver too */
    UNLOCKED = 1 << 10 /* the handler starts without the lock, and raises its own errors */
};

#define SEND_DATA ARG_SEND_BUFFER, ARG_SEND_COUNT, ARG_SEND_TYPE
#define SEND_DATA_V ARG_SEND_BUFFER, ARG_SEND_COUNTS, ARG_SEND_DISPLS, ARG_SEND_TYPE
#define SEND_DATA_W ARG_SEND_BUFFER, ARG_SEND_COUNTS, ARG_SEND_DISPLS, ARG_SEND_TYPES
#define RECV_DATA ARG_RECV_BUFFER, ARG_RECV_COUNT, ARG_RECV_TYPE
#define RECV_DATA_V ARG_RECV_BUFFER, ARG_RECV_COUNTS, ARG_RECV_DISPLS, ARG_RECV_TYPE
#define RECV_DATA_W ARG_RECV_BUFFER, ARG_RECV_COUNTS, ARG_RECV_DISPLS, ARG_RECV_TYPES
#define REDUCE_DATA ARG_SEND_BUFFER, RECV_DATA, ARG_OP
#define TO_DEST ARG_DEST, ARG_SEND_TAG, ARG_COMM
#define FROM_SOURCE ARG_SOURCE, ARG_RECV_TAG, ARG_COMM
#define PACKED_DATA ARG_EXTRA_BUFFER, ARG_SIZE, ARG_POSITION
#define REQUESTS ARG_LENGTH, ARG_REQUEST
#define RMA_TARGET ARG_DEST, ARG_DISPLACEMENT, ARG_TARGET_COUNT, ARG_TARGET_TYPE

#define BOTH_SIZES(X, symbol, handler, traits, ...)                                                \
    X(symbol, handler, traits, __VA_ARGS__) X(symbol##_c, handler, (traits) | LARGE, __VA_ARGS__)

#define SENDS(X, name, immediate, mode)                                                            \
    BOTH_SIZES(X, MPI_##name, send, mode, SEND_DATA, TO_DEST)                                      \
    BOTH_SIZES(X, MPI_##immediate, send, mode, SEND_DATA, TO_DEST, ARG_REQUEST)                    \
    BOTH_SIZES(X, MPI_##name##_init, send, (mode) | PERSISTENT, SEND_DATA, TO_DEST, ARG_REQUEST)

#define SENDRECVS(X, name, immediate, ...)                                                         \
    BOTH_SIZES(X, MPI_##name, sendrecv, 0, __VA_ARGS__, FROM_SOURCE, ARG_STATUS)                   \
    BOTH_SIZES(X, MPI_##immediate, sendrecv, 0, __VA_ARGS__, FROM_SOURCE, ARG_REQUEST)

/* Open MPI 4 has the persistent forms as an extension. */
#define COLLECTIVES(X, name, immediate, kind, ...)                                                 \
    BOTH_SIZES(X, MPI_##name, collective, kind, __VA_ARGS__, ARG_COMM)                             \
    BOTH_SIZES(X, MPI_##immediate, collective, kind, __VA_ARGS__, ARG_COMM, ARG_REQUEST)           \
    BOTH_SIZES(X, MPI_##name##_init, collective, (kind) | PERSISTENT, __VA_ARGS__, ARG_COMM,       \
               ARG_INFO, ARG_REQUEST)                                                              \
    X(MPIX_##name##_init, collective, (kind) | PERSISTENT, __VA_ARGS__, ARG_COMM, ARG_INFO,        \
      ARG_REQUEST)

#define NEIGHBOUR_COLLECTIVES(X, name, kind, ...)                                                  \
    COLLECTIVES(X, Neighbor_##name, Ineighbor_##name, (kind) | NEIGHBOURS, __VA_ARGS__)

#define RMA_CALLS(X, name, with_request, ...)                                                      \
    BOTH_SIZES(X, MPI_##name, access, 0, __VA_ARGS__, ARG_WINDOW)                                  \
    BOTH_SIZES(X, MPI_##with_request, access, 0, __VA_ARGS__, ARG_WINDOW, ARG_REQUEST)

#define FILE_FORMS(X, name, how, ...)                                                              \
    BOTH_SIZES(X, MPI_File_##name, file, how, ARG_FILE, __VA_ARGS__, ARG_STATUS)                   \
    BOTH_SIZES(X, MPI_File_i##name, file, how, ARG_FILE, __VA_ARGS__, ARG_REQUEST)

#define FILE_SPLIT(X, name, how, ...)                                                              \
    BOTH_SIZES(X, MPI_File_##name##_begin, file_begin, how, ARG_FILE, __VA_ARGS__)                 \
    X(MPI_File_##name##_end, file_end, how, ARG_FILE, ARG_EXTRA_BUFFER, ARG_STATUS)

#define FILE_CALLS(X, verb, ...)                                                                   \
    FILE_FORMS(X, verb, 0, __VA_ARGS__)                                                            \
    FILE_FORMS(X, verb##_at, 0, ARG_OFFSET, __VA_ARGS__)                                           \
    FILE_FORMS(X, verb##_shared, FILE_SHARED, __VA_ARGS__)                                         \
    FILE_FORMS(X, verb##_all, FILE_COLLECTIVE, __VA_ARGS__)                                        \
    FILE_SPLIT(X, verb##_all, FILE_COLLECTIVE, __VA_ARGS__)                                        \
    FILE_FORMS(X, verb##_at_all, FILE_COLLECTIVE, ARG_OFFSET, __VA_ARGS__)                         \
    FILE_SPLIT(X, verb##_at_all, FILE_COLLECTIVE, ARG_OFFSET, __VA_ARGS__)                         \
    BOTH_SIZES(X, MPI_File_##verb##_ordered, file, FILE_ORDERED, ARG_FILE, __VA_ARGS__,            \
               ARG_STATUS)                                                                         \
    FILE_SPLIT(X, verb##_ordered, FILE_ORDERED, __VA_ARGS__)

#define TWO_UNUSED ARG_UNUSED, ARG_UNUSED
#define FOUR_UNUSED TWO_UNUSED, TWO_UNUSED
#define MAKES_COMM(X, name, ...) X(MPI_##name, comm_create, 0, __VA_ARGS__, ARG_COMM_POINTER)

#define MPI_CALLS(X)                                                                               \
    X(MPI_Init, init, ALWAYS, ARG_NONE)                                                            \
    X(MPI_Init_thread, init, ALWAYS, ARG_NONE)                                                     \
    X(MPI_Session_init, session_init, 0, ARG_NONE)                                                 \
    X(MPI_Session_finalize, session_finalize, 0, ARG_NONE)                                         \
    MAKES_COMM(X, Comm_dup, ARG_UNUSED)                                                            \
    MAKES_COMM(X, Comm_dup_with_info, TWO_UNUSED)                                                  \
    MAKES_COMM(X, Comm_create, TWO_UNUSED)                                                         \
    MAKES_COMM(X, Comm_create_group, TWO_UNUSED, ARG_UNUSED)                                       \
    MAKES_COMM(X, Comm_create_from_group, FOUR_UNUSED)                                             \
    MAKES_COMM(X, Comm_split, TWO_UNUSED, ARG_UNUSED)                                              \
    MAKES_COMM(X, Comm_split_type, FOUR_UNUSED)                                                    \
    MAKES_COMM(X, Intercomm_merge, TWO_UNUSED)                                                     \
    MAKES_COMM(X, Cart_create, FOUR_UNUSED, ARG_UNUSED)                                            \
    MAKES_COMM(X, Cart_sub, TWO_UNUSED)                                                            \
    MAKES_COMM(X, Graph_create, FOUR_UNUSED, ARG_UNUSED)                                           \
    MAKES_COMM(X, Dist_graph_create, FOUR_UNUSED, FOUR_UNUSED)                                     \
    MAKES_COMM(X, Dist_graph_create_adjacent, FOUR_UNUSED, FOUR_UNUSED, ARG_UNUSED)                \
    X(MPI_Comm_free, comm_free, ALWAYS, ARG_COMM_POINTER)                                          \
    X(MPI_Comm_disconnect, comm_free, ALWAYS, ARG_COMM_POINTER)                                    \
    X(MPI_Comm_create_errhandler, create_errhandler, 0, ARG_FUNCTION)                              \
    X(MPI_File_create_errhandler, create_errhandler, 0, ARG_FUNCTION)                              \
    X(MPI_Win_create_errhandler, create_errhandler, 0, ARG_FUNCTION)                               \
    X(MPI_Type_free, type_free, ALWAYS, ARG_NONE)                                                  \
                                                                                                   \
    SENDS(X, Send, Isend, SEND_STANDARD)                                                           \
    SENDS(X, Ssend, Issend, SEND_SYNCHRONOUS)                                                      \
    SENDS(X, Bsend, Ibsend, SEND_BUFFERED)                                                         \
    SENDS(X, Rsend, Irsend, SEND_READY)                                                            \
    BOTH_SIZES(X, MPI_Recv, receive, 0, RECV_DATA, FROM_SOURCE, ARG_STATUS)                        \
    BOTH_SIZES(X, MPI_Irecv, receive, 0, RECV_DATA, FROM_SOURCE, ARG_REQUEST)                      \
    BOTH_SIZES(X, MPI_Recv_init, receive, PERSISTENT, RECV_DATA, FROM_SOURCE, ARG_REQUEST)         \
    BOTH_SIZES(X, MPI_Mrecv, receive_matched, 0, RECV_DATA, ARG_MESSAGE, ARG_STATUS)               \
    BOTH_SIZES(X, MPI_Imrecv, receive_matched, 0, RECV_DATA, ARG_MESSAGE, ARG_REQUEST)             \
    SENDRECVS(X, Sendrecv, Isendrecv, SEND_DATA, ARG_DEST, ARG_SEND_TAG, RECV_DATA)                \
    SENDRECVS(X, Sendrecv_replace, Isendrecv_replace, RECV_DATA, ARG_DEST, ARG_SEND_TAG)           \
    X(MPI_Probe, probe, 0, FROM_SOURCE, ARG_STATUS)                                                \
    X(MPI_Iprobe, probe, 0, FROM_SOURCE, ARG_FLAG, ARG_STATUS)                                     \
    X(MPI_Mprobe, probe, 0, FROM_SOURCE, ARG_MESSAGE, ARG_STATUS)                                  \
    X(MPI_Improbe, probe, 0, FROM_SOURCE, ARG_FLAG, ARG_MESSAGE, ARG_STATUS)                       \
    X(MPI_Psend_init, partitioned, LARGE | PERSISTENT, ARG_SEND_BUFFER, ARG_LENGTH,                \
      ARG_SEND_COUNT, ARG_SEND_TYPE, TO_DEST, ARG_INFO, ARG_REQUEST)                               \
    X(MPI_Precv_init, partitioned, LARGE | PERSISTENT, ARG_RECV_BUFFER, ARG_LENGTH,                \
      ARG_RECV_COUNT, ARG_RECV_TYPE, FROM_SOURCE, ARG_INFO, ARG_REQUEST)                           \
    X(MPI_Pready, ready, 0, ARG_PARTITION, ARG_REQUEST)                                            \
    X(MPI_Pready_range, ready, 0, ARG_PARTITION, ARG_LAST_PARTITION, ARG_REQUEST)                  \
    X(MPI_Pready_list, ready, 0, ARG_LENGTH, ARG_PARTITION, ARG_REQUEST)                           \
    X(MPI_Parrived, arrived, 0, ARG_REQUEST, ARG_PARTITION, ARG_FLAG)                              \
    BOTH_SIZES(X, MPI_Buffer_attach, attach, 0, ARG_EXTRA_BUFFER, ARG_SIZE)                        \
    BOTH_SIZES(X, MPI_Buffer_detach, detach, 0, ARG_EXTRA_BUFFER)                                  \
    BOTH_SIZES(X, MPI_Comm_attach_buffer, attach, 0, ARG_UNUSED, ARG_EXTRA_BUFFER, ARG_SIZE)       \
    BOTH_SIZES(X, MPI_Comm_detach_buffer, detach, 0, ARG_UNUSED, ARG_EXTRA_BUFFER)                 \
    BOTH_SIZES(X, MPI_Session_attach_buffer, attach, 0, ARG_UNUSED, ARG_EXTRA_BUFFER, ARG_SIZE)    \
    BOTH_SIZES(X, MPI_Session_detach_buffer, detach, 0, ARG_UNUSED, ARG_EXTRA_BUFFER)              \
                                                                                                   \
    X(MPI_Start, start, 0, ARG_REQUEST)                                                            \
    X(MPI_Startall, start, 0, REQUESTS)                                                            \
    X(MPI_Cancel, cancel, 0, ARG_REQUEST)                                                          \
    X(MPI_Request_free, request_free, 0, ARG_REQUEST)                                              \
    X(MPI_Wait, complete_one, 0, ARG_REQUEST, ARG_STATUS)                                          \
    X(MPI_Test, complete_one, 0, ARG_REQUEST, ARG_FLAG, ARG_STATUS)                                \
    X(MPI_Request_get_status, complete_one, PEEKS, ARG_REQUEST, ARG_FLAG, ARG_STATUS)              \
    X(MPI_Waitall, complete_all, 0, REQUESTS, ARG_STATUS)                                          \
    X(MPI_Testall, complete_all, 0, REQUESTS, ARG_FLAG, ARG_STATUS)                                \
    X(MPI_Request_get_status_all, complete_all, PEEKS, REQUESTS, ARG_FLAG, ARG_STATUS)             \
    X(MPI_Waitany, complete_any, 0, REQUESTS, ARG_INDEX, ARG_STATUS)                               \
    X(MPI_Testany, complete_any, 0, REQUESTS, ARG_INDEX, ARG_FLAG, ARG_STATUS)                     \
    X(MPI_Request_get_status_any, complete_any, PEEKS, REQUESTS, ARG_INDEX, ARG_FLAG, ARG_STATUS)  \
    X(MPI_Waitsome, wait_some, 0, REQUESTS, ARG_OUTCOUNT, ARG_INDEX, ARG_STATUS)                   \
    X(MPI_Testsome, test_some, 0, REQUESTS, ARG_OUTCOUNT, ARG_INDEX, ARG_STATUS)                   \
    X(MPI_Request_get_status_some, test_some, PEEKS, REQUESTS, ARG_OUTCOUNT, ARG_INDEX,            \
      ARG_STATUS)                                                                                  \
                                                                                                   \
    X(MPI_Barrier, barrier, 0, ARG_COMM)                                                           \
    COLLECTIVES(X, Bcast, Ibcast, COLL_BROADCAST, RECV_DATA, ARG_ROOT)                             \
    COLLECTIVES(X, Gather, Igather, COLL_GATHER, SEND_DATA, RECV_DATA, ARG_ROOT)                   \
    COLLECTIVES(X, Gatherv, Igatherv, COLL_GATHER, SEND_DATA, RECV_DATA_V, ARG_ROOT)               \
    COLLECTIVES(X, Scatter, Iscatter, COLL_SCATTER, SEND_DATA, RECV_DATA, ARG_ROOT)                \
    COLLECTIVES(X, Scatterv, Iscatterv, COLL_SCATTER, SEND_DATA_V, RECV_DATA, ARG_ROOT)            \
    COLLECTIVES(X, Allgather, Iallgather, COLL_ALLGATHER, SEND_DATA, RECV_DATA)                    \
    COLLECTIVES(X, Allgatherv, Iallgatherv, COLL_ALLGATHER, SEND_DATA, RECV_DATA_V)                \
    COLLECTIVES(X, Alltoall, Ialltoall, COLL_ALLTOALL, SEND_DATA, RECV_DATA)                       \
    COLLECTIVES(X, Alltoallv, Ialltoallv, COLL_ALLTOALL, SEND_DATA_V, RECV_DATA_V)                 \
    COLLECTIVES(X, Alltoallw, Ialltoallw, COLL_ALLTOALL, SEND_DATA_W, RECV_DATA_W)                 \
    COLLECTIVES(X, Reduce, Ireduce, COLL_REDUCE, REDUCE_DATA, ARG_ROOT)                            \
    COLLECTIVES(X, Allreduce, Iallreduce, COLL_ALLREDUCE, REDUCE_DATA)                             \
    COLLECTIVES(X, Reduce_scatter, Ireduce_scatter, COLL_REDUCE_SCATTER, ARG_SEND_BUFFER,          \
                ARG_RECV_BUFFER, ARG_RECV_COUNTS, ARG_RECV_TYPE, ARG_OP)                           \
    COLLECTIVES(X, Reduce_scatter_block, Ireduce_scatter_block, COLL_REDUCE_SCATTER, REDUCE_DATA)  \
    COLLECTIVES(X, Scan, Iscan, COLL_SCAN, REDUCE_DATA)                                            \
    COLLECTIVES(X, Exscan, Iexscan, COLL_EXSCAN, REDUCE_DATA)                                      \
    NEIGHBOUR_COLLECTIVES(X, allgather, COLL_ALLGATHER, SEND_DATA, RECV_DATA)                      \
    NEIGHBOUR_COLLECTIVES(X, allgatherv, COLL_ALLGATHER, SEND_DATA, RECV_DATA_V)                   \
    NEIGHBOUR_COLLECTIVES(X, alltoall, COLL_ALLTOALL, SEND_DATA, RECV_DATA)                        \
    NEIGHBOUR_COLLECTIVES(X, alltoallv, COLL_ALLTOALL, SEND_DATA_V, RECV_DATA_V)                   \
    NEIGHBOUR_COLLECTIVES(X, alltoallw, COLL_ALLTOALL, SEND_DATA_W, RECV_DATA_W)                   \
                                                                                                   \
    BOTH_SIZES(X, MPI_Reduce_local, reduce_local, 0, REDUCE_DATA)                                  \
    BOTH_SIZES(X, MPI_Pack, pack, 0, SEND_DATA, PACKED_DATA, ARG_COMM)                             \
    BOTH_SIZES(X, MPI_Unpack, pack, 0, PACKED_DATA, RECV_DATA, ARG_COMM)                           \
    BOTH_SIZES(X, MPI_Pack_external, pack, EXTERNAL, ARG_UNUSED, SEND_DATA, PACKED_DATA)           \
    BOTH_SIZES(X, MPI_Unpack_external, pack, EXTERNAL, ARG_UNUSED, PACKED_DATA, RECV_DATA)         \
                                                                                                   \
    BOTH_SIZES(X, MPI_Win_create, window_create, WINDOW_CREATED, ARG_RECV_BUFFER, ARG_SIZE,        \
               ARG_UNIT, ARG_INFO, ARG_COMM, ARG_WINDOW_POINTER)                                   \
    BOTH_SIZES(X, MPI_Win_allocate, window_create, WINDOW_ALLOCATED, ARG_SIZE, ARG_UNIT, ARG_INFO, \
               ARG_COMM, ARG_BASE_POINTER, ARG_WINDOW_POINTER)                                     \
    X(MPI_Win_create_dynamic, window_create, WINDOW_DYNAMIC, ARG_INFO, ARG_COMM,                   \
      ARG_WINDOW_POINTER)                                                                          \
    X(MPI_Win_detach, window_detach, 0, ARG_WINDOW, ARG_RECV_BUFFER)                               \
    X(MPI_Win_get_attr, window_attribute, 0, ARG_WINDOW, ARG_KEY, ARG_VALUE, ARG_FLAG)             \
    X(MPI_Win_attach, window_attach, 0, ARG_WINDOW, ARG_RECV_BUFFER, ARG_SIZE)                     \
    RMA_CALLS(X, Put, Rput, SEND_DATA, RMA_TARGET)                                                 \
    RMA_CALLS(X, Get, Rget, RECV_DATA, RMA_TARGET)                                                 \
    RMA_CALLS(X, Accumulate, Raccumulate, SEND_DATA, RMA_TARGET, ARG_OP)                           \
    RMA_CALLS(X, Get_accumulate, Rget_accumulate, SEND_DATA, RECV_DATA, RMA_TARGET, ARG_OP)        \
    X(MPI_Fetch_and_op, access, 0, ARG_SEND_BUFFER, ARG_RECV_BUFFER, ARG_RECV_TYPE, ARG_DEST,      \
      ARG_DISPLACEMENT, ARG_OP, ARG_WINDOW)                                                        \
    X(MPI_Compare_and_swap, access, 0, ARG_SEND_BUFFER, ARG_EXTRA_BUFFER, ARG_RECV_BUFFER,         \
      ARG_RECV_TYPE, ARG_DEST, ARG_DISPLACEMENT, ARG_WINDOW)                                       \
    X(MPI_Win_post, window_epoch, UNLOCKED, ARG_GROUP, ARG_ASSERTIONS, ARG_WINDOW)                 \
    X(MPI_Win_start, window_epoch, UNLOCKED, ARG_GROUP, ARG_ASSERTIONS, ARG_WINDOW)                \
    X(MPI_Win_sync, window_epoch, UNLOCKED, ARG_WINDOW)                                            \
    X(MPI_Win_fence, window_sync, UNLOCKED, ARG_ASSERTIONS, ARG_WINDOW)                            \
    X(MPI_Win_complete, window_sync, UNLOCKED, ARG_WINDOW)                                         \
    X(MPI_Win_flush, window_sync, UNLOCKED, ARG_DEST, ARG_WINDOW)                                  \
    X(MPI_Win_flush_local, window_sync, UNLOCKED, ARG_DEST, ARG_WINDOW)                            \
    X(MPI_Win_flush_all, window_sync, UNLOCKED, ARG_WINDOW)                                        \
    X(MPI_Win_flush_local_all, window_sync, UNLOCKED, ARG_WINDOW)                                  \
    X(MPI_Win_lock, window_lock, UNLOCKED, ARG_LOCK_KIND, ARG_DEST, ARG_ASSERTIONS, ARG_WINDOW)    \
    X(MPI_Win_lock_all, window_lock, UNLOCKED, ARG_ASSERTIONS, ARG_WINDOW)                         \
    X(MPI_Win_unlock, window_unlock, UNLOCKED, ARG_DEST, ARG_WINDOW)                               \
    X(MPI_Win_unlock_all, window_unlock, UNLOCKED, ARG_WINDOW)                                     \
    X(MPI_Win_free, window_free, 0, ARG_WINDOW)                                                    \
                                                                                                   \
    X(MPI_File_close, file_close, 0, ARG_FILE)                                                     \
    FILE_CALLS(X, read, RECV_DATA)                                                                 \
    FILE_CALLS(X, write, SEND_DATA)                                                                \
                                                                                                   \
    X(MPI_Free_mem, free_memory, UNLOCKED, ARG_EXTRA_BUFFER)                                       \
    X(MPI_T_cvar_read, tool, UNLOCKED, ARG_UNUSED, ARG_EXTRA_BUFFER)                               \
    X(MPI_T_cvar_write, tool, UNLOCKED, ARG_UNUSED, ARG_EXTRA_BUFFER)                              \
    X(MPI_T_pvar_read, tool, UNLOCKED, ARG_UNUSED, ARG_UNUSED, ARG_EXTRA_BUFFER)                   \
    X(MPI_T_pvar_readreset, tool, UNLOCKED, ARG_UNUSED, ARG_UNUSED, ARG_EXTRA_BUFFER)              \
    X(MPI_T_pvar_write, tool, UNLOCKED, ARG_UNUSED, ARG_UNUSED, ARG_EXTRA_BUFFER)                  \
    X(MPI_T_event_read, tool, UNLOCKED, ARG_UNUSED, ARG_UNUSED, ARG_EXTRA_BUFFER)                  \
    X(MPI_T_event_copy, tool, UNLOCKED, ARG_UNUSED, ARG_EXTRA_BUFFER)                              \
                                                                                                   \
    X(MPIX_Query_cuda_support, query_cuda, ALWAYS, ARG_NONE)                                       \
    X(MPIX_GPU_query_support, query_gpu, ALWAYS, ARG_GPU_TYPE, ARG_FLAG)                           \
    X(MPIX_Info_set_hex, set_hex, ALWAYS, ARG_INFO, ARG_KEY, ARG_VALUE, ARG_SIZE)                  \
    X(MPIX_Stream_create, stream_create, ALWAYS, ARG_INFO, ARG_STREAM)                             \
    X(MPIX_Stream_free, stream_free, ALWAYS, ARG_STREAM)                                           \
    X(MPIX_Stream_comm_create, stream_comm_create, ALWAYS, ARG_COMM, ARG_STREAM, ARG_COMM_POINTER) \
    X(MPIX_Comm_get_stream, get_stream, ALWAYS, ARG_COMM, ARG_INDEX, ARG_STREAM)                   \
    BOTH_SIZES(X, MPIX_Send_enqueue, enqueue, ALWAYS, SEND_DATA, TO_DEST)                          \
    BOTH_SIZES(X, MPIX_Isend_enqueue, enqueue, ALWAYS, SEND_DATA, TO_DEST, ARG_REQUEST)            \
    BOTH_SIZES(X, MPIX_Recv_enqueue, enqueue, ALWAYS, RECV_DATA, FROM_SOURCE, ARG_STATUS)          \
    BOTH_SIZES(X, MPIX_Irecv_enqueue, enqueue, ALWAYS, RECV_DATA, FROM_SOURCE, ARG_REQUEST)        \
    BOTH_SIZES(X, MPIX_Allreduce_enqueue, enqueue_allreduce, ALWAYS, REDUCE_DATA, ARG_COMM)        \
    X(MPIX_Wait_enqueue, enqueue_wait, ALWAYS, ARG_REQUEST, ARG_STATUS)                            \
    X(MPIX_Waitall_enqueue, enqueue_wait, ALWAYS, REQUESTS, ARG_STATUS)

/* A large-count form follows its plain one. */
enum call_index {
#define CALL_INDEX(symbol, handler, traits, ...) CALL_##symbol,
    MPI_CALLS(CALL_INDEX)
#undef CALL_INDEX
    CALL_COUNT
};

#endif
