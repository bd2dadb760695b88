#include "support/hosts.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "support/system.h"

static int hub = -1;
static int hosts[MOST_HOSTS];
static int host_count;

/* Runs `ip` in a namespace, with one command on each line. */
static bool run_ip(int place, const char *commands)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        int ends[2];
        CHECK(setns(place, CLONE_NEWNET) == 0 && pipe(ends) == 0);
        CHECK(write(ends[1], commands, strlen(commands)) > 0);
        close(ends[1]);
        dup2(ends[0], STDIN_FILENO);
        execlp("ip", "ip", "-batch", "-", NULL);
        execl("/sbin/ip", "ip", "-batch", "-", NULL);
        _exit(1);
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

static int make_namespace(void)
{
    return unshare(CLONE_NEWNET) == 0 ? open("/proc/self/ns/net", O_RDONLY) : -1;
}

static bool make_hub(void)
{
    int own = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    hub = make_namespace();
    bool works = hub >= 0 && run_ip(hub, "link add name switch type bridge\nlink set switch up\n"
                                         "link add name left type veth peer name right\n");
    if (hub >= 0 && !works) {
        CHECK(setns(own, CLONE_NEWNET) == 0);
        hub = -1;
    }
    close(own);
    return works;
}

bool hosts_make(int count)
{
    if (getenv("TEST_POSE") || (hub < 0 && !make_hub()))
        return false;
    for (; host_count < count; host_count++) {
        int host = hosts[host_count] = make_namespace();
        CHECK(host >= 0);
        CHECK(run_ip(hub,
                     fact("link add name port%d type veth peer name eth0 netns /proc/self/fd/%d\n"
                          "link set port%d master switch up\n",
                          host_count, host, host_count)));
        CHECK(run_ip(host,
                     fact("address add 10.77.0.%d/24 dev eth0\nlink set eth0 up\nlink set lo up\n",
                          host_count + 1)));
    }
    return true;
}

/* UCX looks for interfaces in sysfs, which shows those of the namespace that mounted it. */
void hosts_enter(int host)
{
    CHECK(setns(hosts[host], CLONE_NEWNET) == 0);
    CHECK(mounts_isolate() && mount("sysfs", "/sys", "sysfs", 0, NULL) == 0);
}

void hosts_cut(int host)
{
    CHECK(run_ip(hub, fact("link set port%d nomaster\n", host)));
}

void hosts_mend(int host)
{
    CHECK(run_ip(hub, fact("link set port%d master switch\n", host)));
}

long hosts_tcp_segments(void)
{
    enum {
        OUT_SEGMENTS = 11
    };
    char line[1024];
    long segments = -1;
    FILE *file = fopen("/proc/self/net/snmp", "r");
    CHECK(file);
    /* The second such line has the numbers. */
    while (fgets(line, sizeof line, file)) {
        char *field = line + strlen("Tcp:");
        for (int column = 0; strncmp(line, "Tcp:", 4) == 0 && column < OUT_SEGMENTS; column++)
            segments = strtol(field, &field, 10);
    }
    fclose(file);
    return segments;
}
