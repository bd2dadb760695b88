/* Child processes that die with their parent and are waited for with a deadline. */
#ifndef FERRY_CLI_CHILD_H
#define FERRY_CLI_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

enum {
    CHILD_ENDING_BYTES = 96
};

/* Seconds on a steady clock, for deadlines. */
double seconds_now(void);

/* The pause between two looks at something that cannot be slept on. */
void nap(void);

/* As fork, but the child is killed when this process ends. */
pid_t child_fork(void);

/* False if the child had not ended by `deadline`, in which case it is killed. */
bool child_wait(pid_t child, double deadline, int *status);

/* Whether it has begun to end. Giving up much memory can take it seconds. */
bool child_is_ending(pid_t child);

/* A wait status in words, such as "exited with status 3". Returns `words`. */
const char *child_ending(int status, char words[CHILD_ENDING_BYTES]);

/* Says why exec failed with errno `cause`. Returns the status that a shell would give. */
int child_report_not_started(const char *program, const char *role, int cause);

#endif
