/* The rendezvous header. It travels through the MPI in the place of a message, which stays on
 * the GPU as a loan. So the MPI still does all matching and ordering. */
#ifndef FERRY_MPI_P2P_RENDEZVOUS_H
#define FERRY_MPI_P2P_RENDEZVOUS_H

#include "core/datatype.h"

/* A shorter receive need not be checked: a header overflows it, as the message would. No header is
 * longer than the message that it stands for, which therefore overwrites it. */
enum {
    SHORTEST_HEADER = 256,
    LONGEST_HEADER = 8192
};

/* Programs count on a shorter send to end before its receive, as it does in most MPIs. */
enum {
    EAGER_LIMIT = 256 << 10
};

/* Zeros pad it to rendezvous_header_bytes. */
struct rendezvous_header {
    uint64_t secret[2];
    ferry_loan loan;
};

/* The length of the header for a type that has a layout, or 0 if it can have none. */
size_t rendezvous_header_bytes(const struct datatype *type);

/* False if a message of this length is certainly no header. */
bool rendezvous_is_possible(size_t bytes);

/* `message` has the first bytes of one that may be a header. False if it is none. */
bool rendezvous_read(const void *message, ferry_loan *loan);

/* A probe must receive a header to learn its message's size, but that must not complete a
 * synchronous send. So the first two go around that receive, and the third tells when the program's
 * own has begun. `message` is NULL if the receive has failed. */
void rendezvous_begin_probe(void);
void rendezvous_end_probe(const void *message);
void rendezvous_note_receive(const void *message);
/* For a header that has been received by that local rank. */
bool rendezvous_is_only_probed(const ferry_loan *loan, int local_rank);

#endif
