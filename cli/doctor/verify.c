/* ferry doctor --verify: the benchmark, which checks every result, briefly on each path. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/probe.h"
#include "doctor/report.h"
#include "ferry.h"

#define CALLS "allreduce,allgather,reduce-scatter,alltoall,broadcast,ring"

static const struct trial {
    const char *name;
    bool needs_gpu;
    const char *variable, *value, *operations;
} trials[] = {
    {"host memory", false, "FERRY_PATH", "auto", CALLS},
    {"host memory, over UCX", false, "FERRY_MACHINES", "2", CALLS},
    {"GPU memory", true, "FERRY_PATH", "auto", CALLS},
    {"GPU memory, device mailbox", true, "FERRY_PATH", "device-mailbox", CALLS},
    {"GPU memory, host mailbox", true, "FERRY_PATH", "host-mailbox", CALLS},
    {"GPU memory, waiting in kernels", true, "FERRY_WAIT", "kernel", "allreduce,ring"},
    {"GPU memory, over UCX", true, "FERRY_MACHINES", "2", "allreduce,ring"},
    {"GPU reshape", true, "FERRY_PATH", "auto", "reshape"},
    {"GPU transform", true, "FERRY_PATH", "auto", "fft"},
};

_Static_assert(sizeof trials / sizeof *trials <= REPORT_MAX_CHECKS, "the report has room");

static _Noreturn void run_trial(const struct trial *trial, int ranks)
{
    char count[WORD_BYTES];
    bool is_array = !strchr(trial->operations, ',');
    REPORT_SET(count, "%d", ranks);
    probe_unset("FERRY_");
    setenv(trial->variable, trial->value, 1);
    execl("/proc/self/exe", "ferry", "bench", trial->operations, "-n", count, "--memory",
          trial->needs_gpu ? "device" : "host", is_array ? "--shape" : "--sizes",
          is_array ? "64x48x40" : "1K,4M", "--seconds", "0.005", "--json", NULL);
    _exit(EXIT_FAILURE);
}

static void judge(struct report *report, struct check_facts *check, const struct probe *probe,
                  const char *output)
{
    static const char lack[] = "not supported: ";
    const char *results = strstr(output, "{\"library\"");
    const char *end = results ? strstr(results, "]}\n") : NULL;
    if (!probe->failure[0] && end &&
        (check->results = strndup(results, (size_t)(end - results) + 2))) {
        check->outcome = "passed";
        return;
    }
    const char *reason = strstr(output, lack);
    check->outcome = reason ? "unavailable" : "failed";
    if (reason)
        REPORT_SET(check->error, "%.*s", (int)strcspn(reason + strlen(lack), "\n"),
                   reason + strlen(lack));
    else
        REPORT_SET(check->error, "it %s: %s",
                   probe->failure[0] ? probe->failure : "gave no results", output);
    if (!reason)
        report_finding(
            report, SEVERITY_PROBLEM, "check-failed",
            "If the machine is busy, try a longer --timeout. Otherwise please attach the "
            "report to an issue.",
            "The check of %s failed: %s", check->name, check->error);
}

bool verify_paths(struct report *report)
{
    bool all_pass = true;
    for (const struct trial *trial = trials; trial < trials + sizeof trials / sizeof *trials;
         trial++) {
        if (trial->needs_gpu && !report->gpu_count)
            continue;
        struct check_facts *check = &report->checks[report->check_count++];
        struct probe probe;
        char *output = NULL;
        check->name = trial->name;
        check->ranks = trial->needs_gpu && report->gpu_count > 2 ? report->gpu_count : 2;
        fprintf(stderr, "Checking %s on %d ranks: ", check->name, check->ranks);
        if (probe_fork(&probe, report->timeout_seconds))
            run_trial(trial, check->ranks);
        probe_finish(&probe, &output);
        judge(report, check, &probe, output ? output : "");
        fprintf(stderr, "%s\n", check->outcome);
        all_pass &= strcmp(check->outcome, "failed") != 0;
        free(output);
    }
    return all_pass;
}
