/* How ranks make a plan together, so that all accept it or all refuse it, and run its exchanges. */
#ifndef FERRY_FFT_AGREEMENT_H
#define FERRY_FFT_AGREEMENT_H

#include "comm/comm.h"
#include "fft/boxes.h"

/* What one rank asks for. */
struct proposal {
    char subject[128]; /* all that must be the same on all ranks, in words */
    bool is_on_host;
    ferry_box boxes[2];
};

struct agreement {
    ferry_comm *comm;
    uint64_t number; /* among the communicator's plans */
    bool has_host_ranks;
    ferry_box boxes[2][FERRY_MAX_RANKS];
};

/* Refuses a NULL communicator and an open group, without the other ranks. */
ferry_status agreement_may_call(const char *name, const ferry_comm *comm);

/* Collective: gives all ranks the failure of the lowest that has one. */
ferry_status agreement_on_status(ferry_comm *comm, const void *site, ferry_status status);

/* Collective. `status` is that of this rank's own checks. */
ferry_status agreement_reach(ferry_comm *comm, const void *site, ferry_status status,
                             const struct proposal *own, struct agreement *agreement);

ferry_status agreement_exchange(const struct agreement *agreement, const void *site, int direction,
                                const struct exchange *exchange, const void *from, void *to,
                                ferry_stream stream);

#endif
