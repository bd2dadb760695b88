/* Telling a stopped rank from a lost one. Each process listens on a TCP port, its beacon, and hangs
 * up on every caller. The kernel takes calls for a process that is stopped, and so a call that
 * stays open proves that the process and its machine are still there. One that is refused
 * proves that the process is gone. Nothing is ever sent. */
#ifndef FERRY_NET_BEACON_H
#define FERRY_NET_BEACON_H

#include <stdbool.h>

#include "bootstrap/contact.h"

/* This process's, which the first call opens. */
ferry_status beacon_open(uint16_t *port);
/* Call it whenever heartbeats are due, so that a rank that runs is never taken for stopped. */
void beacon_hang_up(int64_t now);

/* Calls to the beacon of a rank that is new or silent, at each address of its machine. */
struct beacon_calls;

struct beacon_news {
    bool is_stopped;            /* a call has been open for `least` */
    unsigned answered, refused; /* a bit for each address, for its latest outcome */
};

/* Never waits. `*calls` starts as NULL. */
struct beacon_news beacon_call(struct beacon_calls **calls, const struct contact *machine,
                               uint16_t port, int64_t least, int64_t now);
void beacon_end_calls(struct beacon_calls **calls);

#endif
