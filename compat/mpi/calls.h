/* Every MPI call that the layer wraps: X(symbol, handler, roles, traits).
 *
 * The roles have a letter for each argument. Capitals are the receiving side's.
 *
 *   s r  buffer        n N  count      v V  counts    d D  displacements
 *   t T  type          w W  types      k K  peer; k is also the root    g G  tag
 *   c    communicator  o    operator   i    info      m    message      x    a further buffer
 *   q    request(s)    u    status(es) f    flag      j    index(es)    y    number completed
 *   p    position, or partition(s)     z    size of packed data, or last partition
 *   a    window        e    file       h    stream    -    unused */
#ifndef FERRY_MPI_CALLS_H
#define FERRY_MPI_CALLS_H

/* The low bits of the traits tell the calls of one handler apart. */
enum send_mode {
    SEND_STANDARD,
    SEND_SYNCHRONOUS,
    SEND_BUFFERED,
    SEND_READY
};

enum shape {
    SHAPE_BROADCAST,
    SHAPE_GATHER,
    SHAPE_SCATTER,
    SHAPE_REDUCE,
    SHAPE_ALLGATHER,
    SHAPE_ALLTOALL,
    SHAPE_ALLREDUCE,
    SHAPE_REDUCE_SCATTER,
    SHAPE_SCAN,
    SHAPE_EXSCAN
};

enum trait {
    VARIANT_BITS = 15,
    LARGE = 1 << 4, /* counts are MPI_Count, and displacements MPI_Aint */
    PERSISTENT = 1 << 5,
    NEIGHBOURS = 1 << 6,
    PEEKS = 1 << 7,    /* leaves the requests as they are */
    EXTERNAL = 1 << 8, /* packs in a portable format */
    UNPACKS = 1 << 9,
    ALWAYS = 1 << 10 /* handled on machines with no GPU driver too */
};

#define BOTH_SIZES(X, symbol, handler, roles, traits)                                              \
    X(symbol, handler, roles, traits) X(symbol##_c, handler, roles, (traits) | LARGE)

#define SENDS(X, name, immediate, mode)                                                            \
    BOTH_SIZES(X, MPI_##name, send, "sntkgc", mode)                                                \
    BOTH_SIZES(X, MPI_##immediate, send, "sntkgcq", mode)                                          \
    BOTH_SIZES(X, MPI_##name##_init, send, "sntkgcq", (mode) | PERSISTENT)

/* Open MPI 4 has the persistent forms as an extension. */
#define COLLECTIVES(X, name, immediate, roles, shape)                                              \
    BOTH_SIZES(X, MPI_##name, collective, roles "c", shape)                                        \
    BOTH_SIZES(X, MPI_##immediate, collective, roles "cq", shape)                                  \
    BOTH_SIZES(X, MPI_##name##_init, collective, roles "ciq", (shape) | PERSISTENT)                \
    X(MPIX_##name##_init, collective, roles "ciq", (shape) | PERSISTENT)

#define FILE_CALLS(X, verb)                                                                        \
    BOTH_SIZES(X, MPI_File_##verb, host_only, "esnt", 0)                                           \
    BOTH_SIZES(X, MPI_File_##verb##_all, host_only, "esnt", 0)                                     \
    BOTH_SIZES(X, MPI_File_##verb##_all_begin, host_only, "esnt", 0)                               \
    BOTH_SIZES(X, MPI_File_##verb##_shared, host_only, "esnt", 0)                                  \
    BOTH_SIZES(X, MPI_File_##verb##_ordered, host_only, "esnt", 0)                                 \
    BOTH_SIZES(X, MPI_File_##verb##_ordered_begin, host_only, "esnt", 0)                           \
    BOTH_SIZES(X, MPI_File_##verb##_at, host_only, "e-snt", 0)                                     \
    BOTH_SIZES(X, MPI_File_##verb##_at_all, host_only, "e-snt", 0)                                 \
    BOTH_SIZES(X, MPI_File_##verb##_at_all_begin, host_only, "e-snt", 0)                           \
    BOTH_SIZES(X, MPI_File_i##verb, host_only, "esnt", 0)                                          \
    BOTH_SIZES(X, MPI_File_i##verb##_all, file_collective, "esntq", 0)                             \
    BOTH_SIZES(X, MPI_File_i##verb##_shared, host_only, "esnt", 0)                                 \
    BOTH_SIZES(X, MPI_File_i##verb##_at, host_only, "e-snt", 0)                                    \
    BOTH_SIZES(X, MPI_File_i##verb##_at_all, file_collective, "e-sntq", 0)

#define MPI_CALLS(X)                                                                               \
    X(MPI_Init, init, "", ALWAYS)                                                                  \
    X(MPI_Init_thread, init, "", ALWAYS)                                                           \
    X(MPI_Session_init, session_init, "", 0)                                                       \
    X(MPI_Session_finalize, session_finalize, "", 0)                                               \
    X(MPI_Comm_free, comm_free, "c", ALWAYS)                                                       \
    X(MPI_Comm_disconnect, comm_free, "c", ALWAYS)                                                 \
    X(MPI_Type_free, type_free, "t", ALWAYS)                                                       \
                                                                                                   \
    SENDS(X, Send, Isend, SEND_STANDARD)                                                           \
    SENDS(X, Ssend, Issend, SEND_SYNCHRONOUS)                                                      \
    SENDS(X, Bsend, Ibsend, SEND_BUFFERED)                                                         \
    SENDS(X, Rsend, Irsend, SEND_READY)                                                            \
    BOTH_SIZES(X, MPI_Recv, receive, "rNTKGcu", 0)                                                 \
    BOTH_SIZES(X, MPI_Irecv, receive, "rNTKGcq", 0)                                                \
    BOTH_SIZES(X, MPI_Recv_init, receive, "rNTKGcq", PERSISTENT)                                   \
    BOTH_SIZES(X, MPI_Mrecv, receive_matched, "rNTmu", 0)                                          \
    BOTH_SIZES(X, MPI_Imrecv, receive_matched, "rNTmq", 0)                                         \
    BOTH_SIZES(X, MPI_Sendrecv, exchange, "sntkgrNTKGcu", 0)                                       \
    BOTH_SIZES(X, MPI_Isendrecv, exchange, "sntkgrNTKGcq", 0)                                      \
    BOTH_SIZES(X, MPI_Sendrecv_replace, exchange, "rNTkgKGcu", 0)                                  \
    BOTH_SIZES(X, MPI_Isendrecv_replace, exchange, "rNTkgKGcq", 0)                                 \
    X(MPI_Probe, probe, "KGcu", 0)                                                                 \
    X(MPI_Iprobe, probe, "KGcfu", 0)                                                               \
    X(MPI_Mprobe, probe, "KGcmu", 0)                                                               \
    X(MPI_Improbe, probe, "KGcfmu", 0)                                                             \
    X(MPI_Psend_init, partitioned, "spntkgciq", LARGE | PERSISTENT)                                \
    X(MPI_Precv_init, partitioned, "rpNTKGciq", LARGE | PERSISTENT)                                \
    X(MPI_Pready, ready, "pq", 0)                                                                  \
    X(MPI_Pready_range, ready, "pzq", 0)                                                           \
    X(MPI_Pready_list, ready, "npq", 0)                                                            \
    X(MPI_Parrived, arrived, "qpf", 0)                                                             \
    BOTH_SIZES(X, MPI_Buffer_attach, attach, "rN", 0)                                              \
    BOTH_SIZES(X, MPI_Buffer_detach, detach, "r-", 0)                                              \
    BOTH_SIZES(X, MPI_Comm_attach_buffer, attach, "-rN", 0)                                        \
    BOTH_SIZES(X, MPI_Comm_detach_buffer, detach, "-r-", 0)                                        \
    BOTH_SIZES(X, MPI_Session_attach_buffer, attach, "-rN", 0)                                     \
    BOTH_SIZES(X, MPI_Session_detach_buffer, detach, "-r-", 0)                                     \
                                                                                                   \
    X(MPI_Start, start, "q", 0)                                                                    \
    X(MPI_Startall, start, "nq", 0)                                                                \
    X(MPI_Cancel, cancel, "q", 0)                                                                  \
    X(MPI_Request_free, request_free, "q", 0)                                                      \
    X(MPI_Wait, complete_one, "qu", 0)                                                             \
    X(MPI_Test, complete_one, "qfu", 0)                                                            \
    X(MPI_Request_get_status, complete_one, "qfu", PEEKS)                                          \
    X(MPI_Waitall, complete_all, "nqu", 0)                                                         \
    X(MPI_Testall, complete_all, "nqfu", 0)                                                        \
    X(MPI_Request_get_status_all, complete_all, "nqfu", PEEKS)                                     \
    X(MPI_Waitany, complete_any, "nqju", 0)                                                        \
    X(MPI_Testany, complete_any, "nqjfu", 0)                                                       \
    X(MPI_Request_get_status_any, complete_any, "nqjfu", PEEKS)                                    \
    X(MPI_Waitsome, wait_some, "nqyju", 0)                                                         \
    X(MPI_Testsome, test_some, "nqyju", 0)                                                         \
    X(MPI_Request_get_status_some, test_some, "nqyju", PEEKS)                                      \
                                                                                                   \
    X(MPI_Barrier, barrier, "c", 0)                                                                \
    COLLECTIVES(X, Bcast, Ibcast, "rNTk", SHAPE_BROADCAST)                                         \
    COLLECTIVES(X, Gather, Igather, "sntrNTk", SHAPE_GATHER)                                       \
    COLLECTIVES(X, Gatherv, Igatherv, "sntrVDTk", SHAPE_GATHER)                                    \
    COLLECTIVES(X, Scatter, Iscatter, "sntrNTk", SHAPE_SCATTER)                                    \
    COLLECTIVES(X, Scatterv, Iscatterv, "svdtrNTk", SHAPE_SCATTER)                                 \
    COLLECTIVES(X, Allgather, Iallgather, "sntrNT", SHAPE_ALLGATHER)                               \
    COLLECTIVES(X, Allgatherv, Iallgatherv, "sntrVDT", SHAPE_ALLGATHER)                            \
    COLLECTIVES(X, Alltoall, Ialltoall, "sntrNT", SHAPE_ALLTOALL)                                  \
    COLLECTIVES(X, Alltoallv, Ialltoallv, "svdtrVDT", SHAPE_ALLTOALL)                              \
    COLLECTIVES(X, Alltoallw, Ialltoallw, "svdwrVDW", SHAPE_ALLTOALL)                              \
    COLLECTIVES(X, Reduce, Ireduce, "srNTok", SHAPE_REDUCE)                                        \
    COLLECTIVES(X, Allreduce, Iallreduce, "srNTo", SHAPE_ALLREDUCE)                                \
    COLLECTIVES(X, Reduce_scatter, Ireduce_scatter, "srVTo", SHAPE_REDUCE_SCATTER)                 \
    COLLECTIVES(X, Reduce_scatter_block, Ireduce_scatter_block, "srNTo", SHAPE_REDUCE_SCATTER)     \
    COLLECTIVES(X, Scan, Iscan, "srNTo", SHAPE_SCAN)                                               \
    COLLECTIVES(X, Exscan, Iexscan, "srNTo", SHAPE_EXSCAN)                                         \
    COLLECTIVES(X, Neighbor_allgather, Ineighbor_allgather, "sntrNT",                              \
                SHAPE_ALLGATHER | NEIGHBOURS)                                                      \
    COLLECTIVES(X, Neighbor_allgatherv, Ineighbor_allgatherv, "sntrVDT",                           \
                SHAPE_ALLGATHER | NEIGHBOURS)                                                      \
    COLLECTIVES(X, Neighbor_alltoall, Ineighbor_alltoall, "sntrNT", SHAPE_ALLTOALL | NEIGHBOURS)   \
    COLLECTIVES(X, Neighbor_alltoallv, Ineighbor_alltoallv, "svdtrVDT",                            \
                SHAPE_ALLTOALL | NEIGHBOURS)                                                       \
    COLLECTIVES(X, Neighbor_alltoallw, Ineighbor_alltoallw, "svdwrVDW",                            \
                SHAPE_ALLTOALL | NEIGHBOURS)                                                       \
                                                                                                   \
    BOTH_SIZES(X, MPI_Reduce_local, reduce_local, "srNTo", 0)                                      \
    BOTH_SIZES(X, MPI_Pack, pack, "rNTxzpc", 0)                                                    \
    BOTH_SIZES(X, MPI_Unpack, pack, "xzprNTc", UNPACKS)                                            \
    BOTH_SIZES(X, MPI_Pack_external, pack, "irNTxzp", EXTERNAL)                                    \
    BOTH_SIZES(X, MPI_Unpack_external, pack, "ixzprNT", EXTERNAL | UNPACKS)                        \
                                                                                                   \
    BOTH_SIZES(X, MPI_Win_create, host_only, "sz--c", 0)                                           \
    X(MPI_Win_attach, host_only, "asz", 0)                                                         \
    BOTH_SIZES(X, MPI_Put, host_only, "snt----a", 0)                                               \
    BOTH_SIZES(X, MPI_Rput, host_only, "snt----a", 0)                                              \
    BOTH_SIZES(X, MPI_Get, host_only, "snt----a", 0)                                               \
    BOTH_SIZES(X, MPI_Rget, host_only, "snt----a", 0)                                              \
    BOTH_SIZES(X, MPI_Accumulate, host_only, "snt-----a", 0)                                       \
    BOTH_SIZES(X, MPI_Raccumulate, host_only, "snt-----a", 0)                                      \
    BOTH_SIZES(X, MPI_Get_accumulate, host_only, "sntrNT----oa", 0)                                \
    BOTH_SIZES(X, MPI_Rget_accumulate, host_only, "sntrNT----oa", 0)                               \
    X(MPI_Fetch_and_op, host_only, "sr---oa", 0)                                                   \
    X(MPI_Compare_and_swap, host_only, "sxr---a", 0)                                               \
    FILE_CALLS(X, read)                                                                            \
    FILE_CALLS(X, write)                                                                           \
                                                                                                   \
    X(MPIX_Query_cuda_support, query_cuda, "", ALWAYS)                                             \
    X(MPIX_GPU_query_support, query_gpu, "jf", ALWAYS)                                             \
    X(MPIX_Info_set_hex, set_hex, "ijsn", ALWAYS)                                                  \
    X(MPIX_Stream_create, stream_create, "ih", ALWAYS)                                             \
    X(MPIX_Stream_free, stream_free, "h", ALWAYS)                                                  \
    X(MPIX_Stream_comm_create, stream_comm_create, "chr", ALWAYS)                                  \
    X(MPIX_Comm_get_stream, get_stream, "cjh", ALWAYS)                                             \
    BOTH_SIZES(X, MPIX_Send_enqueue, enqueue, "sntkgc", ALWAYS)                                    \
    BOTH_SIZES(X, MPIX_Isend_enqueue, enqueue, "sntkgcq", ALWAYS)                                  \
    BOTH_SIZES(X, MPIX_Recv_enqueue, enqueue, "rNTKGcu", ALWAYS)                                   \
    BOTH_SIZES(X, MPIX_Irecv_enqueue, enqueue, "rNTKGcq", ALWAYS)                                  \
    BOTH_SIZES(X, MPIX_Allreduce_enqueue, enqueue_allreduce, "srNToc", ALWAYS)                     \
    X(MPIX_Wait_enqueue, enqueue_wait, "qu", ALWAYS)                                               \
    X(MPIX_Waitall_enqueue, enqueue_wait, "nqu", ALWAYS)

/* A large-count form follows its plain one. */
enum call_index {
#define CALL_INDEX(symbol, handler, roles, traits) CALL_##symbol,
    MPI_CALLS(CALL_INDEX)
#undef CALL_INDEX
    CALL_COUNT
};

#endif
