/* Enqueued sends and receives. The MPI matches an envelope for each, on the host. The data goes by
 * Ferry's sends and receives on the stream, which match in order, and progress together only
 * within a group. So transfers are collected, and queued as one group when one is awaited. */
#ifndef FERRY_MPI_STREAM_TRANSFER_H
#define FERRY_MPI_STREAM_TRANSFER_H

#include <sys/queue.h>

#include "core/data.h"

struct transfer;

/* Counts of the sends to one rank. */
struct send_counts {
    uint64_t begun, posted;
    uint64_t announced, unmatched; /* of those with data */
};

/* Each communicator of a CUDA stream has one. */
struct transfer_queue {
    ferry_stream stream;
    ferry_comm *comm;        /* NULL if its calls wait for the stream, and are then ordinary ones */
    ferry_scratch *landmark; /* in its context, which need not be the calling thread's */
    MPI_Comm envelopes;      /* on which the MPI matches the messages */
    struct send_counts sends[FERRY_MAX_RANKS];
    uint64_t queued[FERRY_MAX_RANKS]; /* receives with data from a rank */
    TAILQ_HEAD(, transfer) pending;   /* not on the stream yet */
};

int transfer_queue_wait(const struct transfer_queue *queue);
/* Fails what is pending, and frees its two communicators. */
void transfer_queue_close(struct transfer_queue *queue);

/* Starts the call's send or receive, and awaits it unless the call has a request. */
int transfer_submit(struct transfer_queue *queue, const struct call *call, const struct data *data);

/* NULL if the request is no transfer's. */
struct transfer *transfer_find(MPI_Request request);
/* Comes for all transfers of a wait before the first transfer_await. Accepts NULL. */
void transfer_mark_awaited(struct transfer *transfer);
/* Puts it on the stream, and ends it for the program. */
int transfer_await(struct transfer *transfer, MPI_Status *status);

#endif
