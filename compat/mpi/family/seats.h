/* The program's request for an operation is a generalised request, so that it is a valid handle, in
 * Fortran too, and differs from all of the MPI's own. They are reused.
 *
 * Open MPI 5's Fortran bindings take a collective's request for a larger object of their own, and
 * write to it if it is incomplete or persistent. So these are complete from the start, and a
 * persistent collective shows the MPI's own request instead. */
#ifndef FERRY_MPI_SEATS_H
#define FERRY_MPI_SEATS_H

#include "operations.h"

int seat_take(struct operation *operation, MPI_Request *request);
/* Accepts NULL. */
void seat_leave(struct seat *seat);

/* NULL if the request is the MPI's own. */
struct operation *seat_find(MPI_Request request);
bool seats_are_empty(void);

void seats_free(void);
/* For an MPI that has ended. */
void seats_forget(void);

#endif
