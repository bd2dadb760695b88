/* An MPI ends with the last of its sessions and MPI_COMM_WORLD, and may then start again. */
#ifndef FERRY_MPI_SESSIONS_H
#define FERRY_MPI_SESSIONS_H

/* Comes before either begins, and drops the handles that the layer has from an MPI that ended. */
void sessions_note_start(void);

#endif
