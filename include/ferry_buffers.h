/* Ferry's buffer service, for libraries that do their own matching: copies between any kinds and
 * layouts of memory, scratch memory, and loans of GPU buffers to other processes.
 *
 * Nothing here waits for another rank's call, or behind a call that Ferry has queued on a stream,
 * except where it says so. But work on a GPU needs a hardware queue that holds no such call, and
 * with CUDA_DEVICE_MAX_CONNECTIONS=1 there is none. */
#ifndef FERRY_BUFFERS_H
#define FERRY_BUFFERS_H

#include <stdint.h>

#include "ferry.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Questions. None of them starts CUDA ---- */

FERRY_API int ferry_driver_is_present(void);

/* 1 for device and managed memory. */
FERRY_API int ferry_is_on_gpu(const void *address);

/* 0 for device memory, which faults when a CPU touches it. */
FERRY_API int ferry_host_can_reach(const void *address);

/* The value of a FERRY_* setting: bytes, nanoseconds, or the place of the choice in its list. */
FERRY_API ferry_status ferry_setting(const char *variable, int64_t *value);

/* ---- Streams ----
 * `near` picks a CUDA context: that of the GPU memory it points to, or else the thread's. */

/* 1 unless Ferry has unfinished calls on streams of that context. */
FERRY_API int ferry_context_is_idle(const void *near);

/* The same, but after 1 the calls of other threads wait until this one releases the context. A
 * thread holds one context at most. */
FERRY_API int ferry_context_hold(const void *near);
FERRY_API void ferry_context_release(void);

/* A stream for callers that have none, the same each time. NULL if there is no context. */
FERRY_API ferry_status ferry_stream_borrow(const void *near, ferry_stream *stream);

FERRY_API ferry_status ferry_stream_wait(ferry_stream stream);

/* cudaMemcpy and cudaMemset may return before they have finished. This waits for the default
 * stream, and so for Ferry's calls on it and on other blocking streams. */
FERRY_API ferry_status ferry_stream_wait_default(const void *near);

typedef enum ferry_stream_state {
    FERRY_STREAM_IDLE = 0,
    FERRY_STREAM_BUSY = 1,
    FERRY_STREAM_HELD = 2 /* it has reached one of Ferry's calls, which waits for another rank */
} ferry_stream_state;

/* The same without waiting, for a caller that has other work meanwhile. */
FERRY_API ferry_status ferry_stream_poll_default(const void *near, ferry_stream_state *state);

/* ---- Waits of other libraries ---- */

/* One thread of a process calls it before a wait for other ranks, with the arguments of
 * ferry_set_call, and after the wait with NULL for both. */
FERRY_API void ferry_note_wait(const char *function, const void *return_address);

/* 1 if no rank has moved for FERRY_GRACE: each one's process is in the same noted wait, or the same
 * call of Ferry's, as then. Always 0 for a communicator that spans machines. */
FERRY_API int ferry_comm_is_stuck(const ferry_comm *comm);

/* ---- Layouts and copies ---- */

#define FERRY_PIECE_LOOPS 3

/* A run of `bytes` at `offset`, repeated by nested loops, the innermost first. */
typedef struct ferry_piece {
    int64_t offset;
    uint64_t bytes;
    int loop_count;
    struct {
        uint64_t count;
        int64_t stride;
    } loops[FERRY_PIECE_LOOPS];
} ferry_piece;

/* An endless row of elements, `extent` bytes apart, each made of the pieces in their order. */
typedef struct ferry_layout ferry_layout;

FERRY_API ferry_status ferry_layout_create(const ferry_piece *pieces, size_t count, int64_t extent,
                                           ferry_layout **layout);
FERRY_API void ferry_layout_destroy(ferry_layout *layout);

/* Memory, seen as the bytes of a layout in their order. A NULL layout is contiguous. */
typedef struct ferry_view {
    void *base;
    ferry_layout *layout;
} ferry_view;

/* Copies the first `bytes` of a view, and returns when they are there. On a GPU a layout takes one
 * kernel. Each view, to the end of its last element, lies wholly on a GPU or wholly on the host. */
FERRY_API ferry_status ferry_copy(ferry_view to, ferry_view from, size_t bytes);

/* Makes each element of `recv` the reduction of `send`'s and its own, and returns when it is there.
 * Both lie on the host, or both in one context. `op` is no scaled sum. */
FERRY_API ferry_status ferry_reduce_local(const void *send, void *recv, size_t count,
                                          ferry_type type, ferry_op op);

/* ---- Scratch memory, from pools ---- */

typedef struct ferry_scratch {
    void *data;
} ferry_scratch;

typedef enum ferry_scratch_kind {
    FERRY_SCRATCH_HOST = 0, /* pinned if `near` is on a GPU, up to 32 MiB in all; else pageable */
    FERRY_SCRATCH_DEVICE = 1
} ferry_scratch_kind;

FERRY_API ferry_status ferry_scratch_take(const void *near, ferry_scratch_kind kind, size_t bytes,
                                          ferry_scratch **scratch);
/* Accepts NULL. */
FERRY_API void ferry_scratch_give(ferry_scratch *scratch);

/* ---- Loans ----
 * A rank lends GPU memory to a peer and sends it the ticket by any means. The peer copies straight
 * from it, with no further help from the lender. */

/* One rank's desk for loans. One thread at a time may use it. */
typedef struct ferry_lender ferry_lender;

typedef struct ferry_loan {
    uint32_t rank, slot;
    uint64_t serial, bytes;
} ferry_loan;

/* Local. `comm` needs no GPU, can have one lender in its life, and must outlive it. */
FERRY_API ferry_status ferry_lender_create(ferry_comm *comm, ferry_lender **lender);
/* Withdraws the loans that are still out. It unmaps the peers' memory, which waits for the device.
 */
FERRY_API void ferry_lender_destroy(ferry_lender *lender);

/* Binds the lender to the context of `near` if that is GPU memory and it has none yet, and tests
 * which peers it can read. Call it often: it is cheap when there is nothing new. */
FERRY_API void ferry_lender_poll(ferry_lender *lender, const void *near);

/* From now on a loan of fewer `bytes` is short. It is over only once it is taken, or detached to
 * shared host memory, so it outlives the lender's context. ferry_lend gives FERRY_ERR_LIMIT past
 * 16 MiB of them. An allocation is mapped only for its second short loan. */
FERRY_API void ferry_lender_set_short(ferry_lender *lender, size_t bytes);

/* 1 once it has seen another process take turns with it on its GPU. A copy within that GPU then
 * waits for a turn, and one to or from the host does not. */
FERRY_API int ferry_lender_takes_turns(const ferry_lender *lender);

/* FERRY_COMMONS_BYTES of memory that all ranks share, for the library's own protocols. Each rank
 * has one such piece, zeroed at first. NULL if there is no such rank. */
#define FERRY_COMMONS_BYTES (512 << 10)
FERRY_API void *ferry_lender_commons(ferry_lender *lender, int rank);

/* 1 while a loan to this rank has not been taken. */
FERRY_API int ferry_lender_has_incoming(const ferry_lender *lender);

/* FERRY_ERR_UNSUPPORTED if `peer` has not shown that it can read this rank's GPU, and
 * FERRY_ERR_LIMIT with 1,024 loans out. What cannot be lent as it lies is copied first. */
FERRY_API ferry_status ferry_lend(ferry_lender *lender, ferry_view from, size_t bytes, int peer,
                                  ferry_loan *loan);

/* 1 once the lent memory may be changed or freed. */
FERRY_API int ferry_loan_is_over(ferry_lender *lender, const ferry_loan *loan);

/* Ends the need for the lent memory without the peer, by lending a copy in its place. If the peer
 * is copying at that moment it does nothing, and the loan is over soon. */
FERRY_API ferry_status ferry_loan_detach(ferry_lender *lender, const ferry_loan *loan);

/* The peer copies the first `bytes`, which ends the loan even if the copy fails. The lender
 * withdraws one by taking 0. That is an error if the peer was first, and may still be copying. */
FERRY_API ferry_status ferry_loan_take(ferry_lender *lender, const ferry_loan *loan, ferry_view to,
                                       size_t bytes);

#define FERRY_MOST_TAKINGS 64

typedef struct ferry_taking {
    ferry_loan loan;
    ferry_view to;
    size_t bytes;
    ferry_status status; /* the result */
} ferry_taking;

/* Takes several loans with one wait for the GPU. Gives the last of their failures. */
FERRY_API ferry_status ferry_loans_take(ferry_lender *lender, ferry_taking *takings, size_t count);

/* ---- Exposures ----
 * Like a loan, but any of the lender's peers may read and write the memory until it is freed. */

typedef struct ferry_exposure {
    uint64_t words[16];
} ferry_exposure;

/* FERRY_ERR_UNSUPPORTED if other processes cannot map the memory where it lies. */
FERRY_API ferry_status ferry_expose(ferry_lender *lender, void *base, size_t bytes,
                                    ferry_exposure *ticket);

/* Like ferry_copy, with the owner's own addresses for its side. FERRY_ERR_UNSUPPORTED if this rank
 * cannot reach that GPU. The first use of a ticket may wait for the device. */
FERRY_API ferry_status ferry_exposure_read(ferry_lender *lender, const ferry_exposure *ticket,
                                           ferry_view to, ferry_view from, size_t bytes);
FERRY_API ferry_status ferry_exposure_write(ferry_lender *lender, const ferry_exposure *ticket,
                                            ferry_view to, ferry_view from, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
