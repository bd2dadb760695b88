#include "child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

double seconds_now(void)
{
    return clock_seconds(clock_now());
}

void nap(void)
{
    clock_sleep(5 * MILLISECOND);
}

pid_t child_fork(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            raise(SIGKILL);
    }
    return child;
}

static bool reaped_by(pid_t child, double deadline, int *status)
{
    while (waitpid(child, status, WNOHANG) == 0) {
        if (seconds_now() >= deadline)
            return false;
        nap();
    }
    return true;
}

bool child_wait(pid_t child, double deadline, int *status)
{
    if (reaped_by(child, deadline, status))
        return true;
    kill(child, SIGKILL);
    /* Bounded too: a process that is stuck inside the GPU driver does not die. */
    reaped_by(child, seconds_now() + 2, status);
    return false;
}

bool child_is_ending(pid_t child)
{
    const unsigned long exiting = 4; /* PF_EXITING, in the seventh field after the name */
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/stat", (int)child);
    FILE *file = fopen(line, "re");
    if (!file)
        return false;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    const char *field = strrchr(line, ')');
    for (int skipped = 0; field && skipped < 7; skipped++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & exiting);
}

const char *child_ending(int status, char words[CHILD_ENDING_BYTES])
{
    if (WIFEXITED(status))
        snprintf(words, CHILD_ENDING_BYTES, "exited with status %d", WEXITSTATUS(status));
    else
        snprintf(words, CHILD_ENDING_BYTES, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    return words;
}

int child_report_not_started(const char *program, const char *role, int cause)
{
    const char *reason = strerror(cause);
    const char *remedy = "";
    bool is_here = access(program, F_OK) == 0;
    if (cause == ENOENT && !strchr(program, '/')) {
        reason = "not found in PATH";
        remedy = is_here ? ". For the file in this folder, put ./ before its name" : "";
    } else if (cause == ENOENT && is_here) {
        reason = "the file exists, but its interpreter was not found";
    }
    fprintf(stderr, "ferry: cannot run %s%s: %s%s\n", program, role, reason, remedy);
    return cause == ENOENT ? 127 : 126;
}
