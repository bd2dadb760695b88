/* The jobs at which this rank has arrived, and who runs them when their turn comes: a thread that
 * waits for one, or else a thread of the layer's, since the program may be anywhere. */
#ifndef FERRY_MPI_COLL_AGENDA_H
#define FERRY_MPI_COLL_AGENDA_H

#include "coll/job.h"

/* Comes before the first job that is not blocking. */
int agenda_start_thread(void);

/* Arrives at its ballot. */
void agenda_add(struct job *job);
/* For a job whose ballot was declined. */
void agenda_remove(struct job *job);

/* Runs the job whose turn it is, if there is one. A blocking job is only for its own thread, which
 * names it as `awaited`. It needs no lock. */
void agenda_work(const struct job *awaited);

void agenda_stop_thread(void);

#endif
