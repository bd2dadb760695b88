#include "p2p/unexpected.h"

#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "p2p/rendezvous.h"

enum {
    PLACEHOLDER_TAG = 0
};

static TAILQ_HEAD(, unexpected) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static TAILQ_HEAD(, unexpected) matched = TAILQ_HEAD_INITIALIZER(matched);

bool unexpected_is_empty(void)
{
    return TAILQ_EMPTY(&waiting);
}

static bool fits(const struct unexpected *unexpected, MPI_Comm comm, int source, int tag)
{
    return unexpected->comm == comm &&
           (source == MPI_ANY_SOURCE || source == unexpected->status.MPI_SOURCE) &&
           (tag == MPI_ANY_TAG || tag == unexpected->status.MPI_TAG);
}

struct unexpected *unexpected_find(MPI_Comm comm, int source, int tag)
{
    struct unexpected *unexpected = TAILQ_FIRST(&waiting);
    while (unexpected && !fits(unexpected, comm, source, tag))
        unexpected = TAILQ_NEXT(unexpected, link);
    return unexpected;
}

struct unexpected *unexpected_take(MPI_Comm comm, int source, int tag)
{
    struct unexpected *unexpected = unexpected_find(comm, source, tag);
    if (unexpected)
        TAILQ_REMOVE(&waiting, unexpected, link);
    return unexpected;
}

static struct unexpected *find_matched(MPI_Message message)
{
    struct unexpected *unexpected = TAILQ_FIRST(&matched);
    while (unexpected && unexpected->message != message)
        unexpected = TAILQ_NEXT(unexpected, link);
    return unexpected;
}

bool unexpected_has_matched(MPI_Message message)
{
    return find_matched(message);
}

struct unexpected *unexpected_take_matched(MPI_Message *message)
{
    struct unexpected *unexpected = find_matched(*message);
    if (unexpected) {
        TAILQ_REMOVE(&matched, unexpected, link);
        REAL(Mrecv)(NULL, 0, MPI_BYTE, message, MPI_STATUS_IGNORE);
        REAL(Wait)(&unexpected->placeholder_send, MPI_STATUS_IGNORE);
    }
    return unexpected;
}

/* A rendezvous header must not turn up again in memory that the program sends. */
void unexpected_destroy(struct unexpected *unexpected)
{
    if (unexpected && unexpected->contents) {
        explicit_bzero(unexpected->contents, sizeof(struct rendezvous_header));
        free(unexpected->contents);
    }
    free(unexpected);
}

void unexpected_forget(MPI_Comm comm)
{
    for (struct unexpected *each = TAILQ_FIRST(&waiting), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->comm != comm)
            continue;
        TAILQ_REMOVE(&waiting, each, link);
        unexpected_destroy(each);
    }
    for (struct unexpected *each = TAILQ_FIRST(&matched); each; each = TAILQ_NEXT(each, link))
        if (each->comm == comm)
            each->comm = MPI_COMM_NULL;
}

int unexpected_fetch(MPI_Comm comm, int source, int tag, struct unexpected **fetched)
{
    int is_there = 0;
    struct unexpected *unexpected = calloc(1, sizeof *unexpected);
    *fetched = NULL;
    if (!unexpected)
        return layer_out_of_memory();
    int error = ERROR_OF(
        REAL(Improbe)(source, tag, comm, &is_there, &unexpected->message, &unexpected->status));
    if (error || !is_there) {
        free(unexpected);
        return error;
    }
    unexpected->comm = comm;
    TAILQ_INSERT_TAIL(&waiting, unexpected, link);
    *fetched = unexpected;
    return MPI_SUCCESS;
}

int unexpected_match(struct unexpected *unexpected, MPI_Message *message)
{
    TAILQ_REMOVE(&waiting, unexpected, link);
    if (!unexpected->contents) {
        *message = unexpected->message;
        unexpected_destroy(unexpected);
        return MPI_SUCCESS;
    }
    TAILQ_INSERT_TAIL(&matched, unexpected, link);
    TRY(REAL(Isend)(NULL, 0, MPI_BYTE, machine.local_rank, PLACEHOLDER_TAG, machine.comm,
                    &unexpected->placeholder_send));
    TRY(REAL(Mprobe)(machine.local_rank, PLACEHOLDER_TAG, machine.comm, &unexpected->message,
                     MPI_STATUS_IGNORE));
    *message = unexpected->message;
    return MPI_SUCCESS;
}
