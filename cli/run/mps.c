#include "run/mps.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "gpus_variables.h"
#include "run/orphans.h"

#define CONTROL "nvidia-cuda-mps-control"

enum {
    PATIENCE_SECONDS = 15,
    NOT_INSTALLED = 127
};

/* Runs the control program with `flag` (or none), and `command` as its input. Returns its wait
 * status, or -1 if it did not end. */
static int control(const char *flag, const char *command)
{
    int input[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return -1;
    dprintf(input[1], "%s", command);
    close(input[1]);
    pid_t child = child_fork();
    if (child == 0) {
        /* Ctrl-C is for the ranks: the daemon has to outlive them. */
        setsid();
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        dup2(input[0], STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        gpus_show_real();
        execlp(CONTROL, CONTROL, flag, (char *)NULL);
        _exit(NOT_INSTALLED);
    }
    close(input[0]);
    int status = 0;
    return child > 0 && child_wait(child, seconds_now() + PATIENCE_SECONDS, &status) ? status : -1;
}

static bool make_folder(struct mps *mps)
{
    static const char name[] = "ferry-mps-XXXXXX";
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/' || strlen(parent) + 1 + sizeof name > sizeof mps->folder)
        parent = "/tmp";
    snprintf(mps->folder, sizeof mps->folder, "%s/%s", parent, name);
    if (mkdtemp(mps->folder))
        return true;
    fprintf(stderr, "ferry: could not make a folder for MPS in %s: %s\n", parent, strerror(errno));
    mps->folder[0] = '\0';
    return false;
}

/* The log is about to be removed with its folder. */
static void print_log(const struct mps *mps)
{
    char path[sizeof mps->folder + sizeof "/control.log"];
    snprintf(path, sizeof path, "%s/control.log", mps->folder);
    FILE *log = fopen(path, "re");
    if (!log)
        return;
    for (char line[512]; fgets(line, sizeof line, log);)
        fprintf(stderr, "  %s", line);
    fclose(log);
}

bool mps_start(struct mps *mps)
{
    if (!make_folder(mps))
        return false;
    setenv("CUDA_MPS_PIPE_DIRECTORY", mps->folder, 1);
    setenv("CUDA_MPS_LOG_DIRECTORY", mps->folder, 1);
    int status = control("-d", "");
    if (status == 0) {
        /* The daemon has applied it, and numbers the GPUs that remain from 0. */
        if (!gpus_are_virtual())
            unsetenv("CUDA_VISIBLE_DEVICES");
        mps->running = true;
        return true;
    }
    if (status > 0 && WIFEXITED(status) && WEXITSTATUS(status) == NOT_INSTALLED) {
        fprintf(stderr, "ferry: --mps needs " CONTROL ", which is not in PATH.\n"
                        "  It comes with the NVIDIA driver (nvidia-cuda-mps on Debian, "
                        "nvidia-compute-utils on Ubuntu).\n"
                        "  Ranks can share a GPU without --mps too, by taking turns.\n");
        return false;
    }
    char ending[CHILD_ENDING_BYTES];
    fprintf(stderr, "ferry: the MPS daemon did not start: " CONTROL " -d %s\n",
            status < 0 ? "did not return" : child_ending(status, ending));
    print_log(mps);
    return false;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info, (void)kind, (void)position;
    return remove(path);
}

void mps_stop(struct mps *mps)
{
    if (!mps->folder[0])
        return;
    if (mps->running && control(NULL, "quit\n") != 0)
        fprintf(stderr, "ferry: the MPS daemon did not quit; ending it with signals\n");
    orphans_end(NULL);
    if (nftw(mps->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0)
        fprintf(stderr, "ferry: could not remove %s: %s\n", mps->folder, strerror(errno));
}
