/* Usage: startup-cost RANKS MACHINES
 * Times the making of a communicator and its first all-reduce, by ranks that pose as machines. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "ferry.h"

static void set_number(const char *variable, long value)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", value);
    setenv(variable, text, 1);
}

/* A rank passes a gate once the parent has closed it. So no rank's start or end is timed. */
static int run_rank(int gates[2][2], int reports)
{
    ferry_comm *comm = NULL;
    ferry_options options = FERRY_OPTIONS_INIT;
    options.device = FERRY_DEVICE_NONE;
    int sum = 1;
    close(gates[0][1]);
    close(gates[1][1]);
    char is_good = read(gates[0][0], &sum, 1) == 0 &&
                   ferry_comm_init(&options, &comm) == FERRY_OK &&
                   ferry_allreduce(&sum, &sum, 1, FERRY_INT32, FERRY_SUM, comm, NULL) == FERRY_OK &&
                   sum == ferry_comm_size(comm);
    if (!is_good)
        fprintf(stderr, "startup-cost: %s\n", ferry_last_error());
    return write(reports, &is_good, 1) != 1 || read(gates[1][0], &sum, 1) != 0 ||
           ferry_comm_destroy(comm) != FERRY_OK;
}

int main(int argc, char **argv)
{
    int gates[2][2], reports[2];
    long ranks = argc >= 3 ? strtol(argv[1], NULL, 10) : 0;
    if (ranks < 1 || ranks > FERRY_MAX_JOB_RANKS || pipe(gates[0]) || pipe(gates[1]) ||
        pipe(reports)) {
        fputs("Usage: startup-cost RANKS MACHINES\n", stderr);
        return 2;
    }
    setenv("FERRY_MACHINES", argv[2], 1);
    set_number("FERRY_SIZE", ranks);
    set_number("FERRY_JOB", clock_now());
    for (long rank = 0; rank < ranks; rank++) {
        set_number("FERRY_RANK", rank);
        if (fork() == 0)
            exit(run_rank(gates, reports[1]));
    }
    close(reports[1]);
    int64_t start = clock_now();
    close(gates[0][1]);
    long good = 0;
    for (char is_good = 0; good < ranks && read(reports[0], &is_good, 1) == 1 && is_good;)
        good++;
    double microseconds = (double)(clock_now() - start) / MICROSECOND;
    close(gates[1][1]);
    while (wait(NULL) > 0)
        continue;
    if (good == ranks)
        printf(
            "{\"library\": \"Ferry %s\", \"gpu\": \"\", \"results\": [{\"bytes\": 0, \"time_us\": "
            "%.0f}]}\n",
            ferry_version(), microseconds);
    return good != ranks;
}
