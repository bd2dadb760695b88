#include "check/listener.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check/analysis.h"
#include "check/report.h"
#include "child.h"
#include "launch.h"

enum {
    START_SECONDS = 60
};

struct datagram {
    struct batch_head head;
    struct event events[EVENT_BATCH];
};

_Static_assert(EVENT_MOST_TEXT + sizeof(struct event) < EVENT_BATCH * sizeof(struct event),
               "a text fits");

static struct sockaddr_un address_in(const char *folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" EVENT_SOCKET_NAME, folder);
    return address;
}

static void remove_folder(const char *folder)
{
    DIR *files = opendir(folder);
    for (struct dirent *file; files && (file = readdir(files));)
        unlinkat(dirfd(files), file->d_name, 0);
    if (files)
        closedir(files);
    rmdir(folder);
}

/* Gives false if the command that started it has been killed. */
static bool take_events(int socket, int commands, pid_t parent, struct outcome *outcome)
{
    static struct datagram datagram;
    while (commands && getppid() == parent) {
        ssize_t bytes = recv(socket, &datagram, sizeof datagram, 0);
        if (bytes < (ssize_t)(sizeof datagram.head + sizeof *datagram.events))
            continue;
        size_t count = ((size_t)bytes - sizeof datagram.head) / sizeof *datagram.events;
        if (datagram.events->kind == EVENT_DONE) {
            commands--;
            outcome->has_failed |= datagram.events->value != 0;
            continue;
        }
        outcome->has_events = true;
        for (size_t i = 0; i < (datagram.head.has_text ? 1 : count); i++)
            analysis_take(&datagram.head, &datagram.events[i], (char *)(datagram.events + 1));
    }
    return !commands;
}

/* It outlasts the signals that end a job, in order to report and to clean up. */
static int listen_to(int socket, const struct listener *listener, pid_t parent, bool is_json)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    struct outcome outcome = {0};
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 100000},
               sizeof(struct timeval));
    report_start(is_json);
    outcome.has_failed |= !take_events(socket, listener->commands, parent, &outcome);
    analysis_finish();
    int verdict = report_finish(outcome);
    remove_folder(listener->folder);
    return verdict;
}

bool listener_start(struct listener *listener, bool is_json)
{
    struct sockaddr_un address = address_in(listener->folder);
    pid_t parent = getpid();
    int bound = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool has_folder = mkdir(listener->folder, 0700) == 0;
    fflush(NULL);
    if (!has_folder || bind(bound, (struct sockaddr *)&address, sizeof address) != 0 ||
        (listener->process = fork()) < 0) {
        fprintf(stderr, "ferry: could not start the checker in %s: %s\n", listener->folder,
                strerror(errno));
        if (has_folder)
            remove_folder(listener->folder);
        return false;
    }
    if (listener->process == 0)
        _exit(listen_to(bound, listener, parent, is_json));
    close(bound);
    return true;
}

bool listener_await(const struct listener *listener)
{
    struct sockaddr_un address = address_in(listener->folder);
    struct stat status;
    for (double deadline = seconds_now() + START_SECONDS; seconds_now() < deadline; nap())
        if (stat(address.sun_path, &status) == 0 && status.st_uid == geteuid())
            return true;
    fprintf(stderr, "ferry: rank 0 has started no checker. Run every rank under 'ferry check'.\n");
    return false;
}

int listener_finish(const struct listener *listener, int status)
{
    struct sockaddr_un address = address_in(listener->folder);
    struct {
        struct batch_head head;
        struct event event;
    } done = {.event = {.kind = EVENT_DONE, .value = (uint64_t)status}};
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(sender, &done, sizeof done, 0, (struct sockaddr *)&address, sizeof address);
    close(sender);
    if (!listener->process)
        return 0;
    if (waitpid(listener->process, &status, 0) > 0 && WIFEXITED(status))
        return WEXITSTATUS(status);
    char ending[CHILD_ENDING_BYTES];
    fprintf(stderr, "ferry: the checker %s\n", child_ending(status, ending));
    remove_folder(listener->folder);
    return LAUNCH_FAILED;
}
