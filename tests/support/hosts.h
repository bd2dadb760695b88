/* Network namespaces that stand for machines, joined by a bridge. They belong to the case's
 * process, which has left its own network for them, and go with it. */
#ifndef FERRY_TESTS_HOSTS_H
#define FERRY_TESTS_HOSTS_H

#include <stdbool.h>

enum {
    MOST_HOSTS = 16
};

/* False where namespaces cannot be made, or TEST_POSE is set. It may be called again. */
bool hosts_make(int count);
/* For a process that has one thread. */
void hosts_enter(int host);
/* From any process of the case: all packets to and from the host are lost, without a word. */
void hosts_cut(int host);
void hosts_mend(int host);
/* How many TCP segments the caller's host has sent, on any interface. */
long hosts_tcp_segments(void);

#endif
