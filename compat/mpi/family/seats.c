#include "seats.h"

#include <search.h>
#include <stdlib.h>

struct seat {
    MPI_Request request;
    struct operation *operation;
    struct seat *next_spare;
    bool is_borrowed; /* the request is the operation's inner one */
};

static void *seats;
static struct seat *spare;
static size_t taken;

static int compare(const void *left, const void *right)
{
    word a = (word)((const struct seat *)left)->request;
    word b = (word)((const struct seat *)right)->request;
    return (a > b) - (a < b);
}

static int on_query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int on_free(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

static struct seat *add_seat(MPI_Request request, bool is_borrowed)
{
    struct seat *seat = malloc(sizeof *seat);
    if (seat)
        *seat = (struct seat){.request = request, .is_borrowed = is_borrowed};
    if (seat && tsearch(seat, &seats, compare))
        return seat;
    free(seat);
    return NULL;
}

static void remove_seat(struct seat *seat)
{
    tdelete(seat, &seats, compare);
    free(seat);
}

int seat_take(struct operation *operation, MPI_Request *request)
{
    struct seat *seat = spare;
    if (operation->kind->shows_inner && operation->is_persistent) {
        seat = add_seat(operation->inner, true);
    } else if (seat) {
        spare = seat->next_spare;
    } else {
        TRY(PMPI_Grequest_start(on_query, on_free, on_cancel, NULL, request));
        TRY(PMPI_Grequest_complete(*request));
        seat = add_seat(*request, false);
    }
    if (!seat)
        return layer_out_of_memory();
    operation->seat = seat;
    seat->operation = operation;
    *request = seat->request;
    taken++;
    return MPI_SUCCESS;
}

void seat_leave(struct seat *seat)
{
    if (!seat)
        return;
    taken--;
    if (seat->is_borrowed) {
        remove_seat(seat);
        return;
    }
    seat->operation = NULL;
    seat->next_spare = spare;
    spare = seat;
}

struct operation *seat_find(MPI_Request request)
{
    struct seat key = {.request = request};
    struct seat **found = taken ? tfind(&key, &seats, compare) : NULL;
    return found ? (*found)->operation : NULL;
}

bool seats_are_empty(void)
{
    return !taken;
}

static void drop_spares(bool frees_requests)
{
    while (spare) {
        struct seat *seat = spare;
        MPI_Request request = seat->request;
        spare = seat->next_spare;
        remove_seat(seat);
        if (frees_requests)
            REAL(Request_free)(&request);
    }
}

void seats_free(void)
{
    drop_spares(true);
}

void seats_forget(void)
{
    drop_spares(false);
}
