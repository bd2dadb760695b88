/* The process that takes a job's events from a socket in a private folder. */
#ifndef FERRY_CLI_CHECK_LISTENER_H
#define FERRY_CLI_CHECK_LISTENER_H

#include <stdbool.h>
#include <sys/types.h>

struct listener {
    const char *folder;
    int commands;  /* that share it */
    pid_t process; /* 0 in all but the one that started it */
};

/* These two say why they fail. The second waits for another command to have started it. */
bool listener_start(struct listener *listener, bool is_json);
bool listener_await(const struct listener *listener);

/* Tells that this command's program has ended. The command that started it gets its verdict, once
 * all have told, and the others get 0. */
int listener_finish(const struct listener *listener, int status);

#endif
