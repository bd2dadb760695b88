#include "support/suite.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "support/random.h"
#include "support/system.h"

struct suite suite = {.seed = 1, .kills = 12};

static const char *program, *backend_name;
static const char *prefixes[64];
static size_t prefix_count;
static bool only_lists;
static int passed, failed, skipped;

static bool is_selected(const char *name)
{
    for (size_t i = 0; i < prefix_count; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return prefix_count == 0;
}

static _Noreturn void leave_without_gpu(void)
{
    const char *required = getenv("TEST_REQUIRE_GPU");
    bool fails = failed || (required && strcmp(required, "1") == 0);
    printf("%s: there is no usable GPU\n", fails ? "FAILED" : "skipped");
    exit(fails ? 1 : EXIT_NO_GPU);
}

static int run_forked(const char *name, void (*run)(const void *), const void *argument)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (const char *letter = name; *letter; letter++)
            suite.seed = random_derive(suite.seed, (unsigned char)*letter);
        run(argument);
        _exit(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

void suite_case(const char *name, int backends, void (*run)(const void *), const void *argument)
{
    if (!(backends & (int)suite.backend) || !is_selected(name))
        return;
    if (only_lists) {
        puts(name);
        return;
    }
    printf("[ %s ]\n", name);
    double start = seconds_now();
    int code = run_forked(name, run, argument);
    if (code == EXIT_NO_GPU)
        leave_without_gpu();
    if (code == 0) {
        passed++;
        printf("    passed in %.2f s\n", seconds_now() - start);
    } else if (code == EXIT_CASE_SKIPPED) {
        skipped++;
    } else {
        failed++;
        printf("FAILED. To repeat it: %s %s --seed %llu --machines %d %s\n", program, backend_name,
               (unsigned long long)suite.seed, suite.machines, name);
    }
}

void suite_skip(const char *reason)
{
    printf("    skipped: %s\n", reason);
    _exit(EXIT_CASE_SKIPPED);
}

const char *suite_sim_path(void)
{
    static char path[PATH_MAX + 32];
    char self[PATH_MAX] = "";
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    snprintf(path, sizeof path, "%.*s/../sim/libcuda.so.1", (int)(strrchr(self, '/') - self), self);
    return path;
}

struct sim_usage read_sim_usage(void)
{
    struct sim_usage usage = {0};
    if (suite.backend == ON_SIM) {
        void (*read)(struct sim_usage *) = NULL;
        *(void **)&read = dlsym(dlopen(suite_sim_path(), RTLD_NOW), "sim_usage");
        CHECK(read);
        read(&usage);
    }
    return usage;
}

static bool parse_arguments(int count, char **arguments)
{
    static const char *const backends[] = {"host", "sim", "gpu"};
    program = arguments[0];
    backend_name = count > 1 ? arguments[1] : "";
    for (size_t i = 0; i < LENGTH(backends); i++)
        if (strcmp(backend_name, backends[i]) == 0)
            suite.backend = (enum backend)(1 << i);
    for (int i = 2; i < count; i++) {
        if (strcmp(arguments[i], "--seed") == 0 && i + 1 < count)
            suite.seed = strtoull(arguments[++i], NULL, 0);
        else if (strcmp(arguments[i], "--kills") == 0 && i + 1 < count)
            suite.kills = (int)strtol(arguments[++i], NULL, 0);
        else if (strcmp(arguments[i], "--machines") == 0 && i + 1 < count)
            suite.machines = (int)strtol(arguments[++i], NULL, 0);
        else if (strcmp(arguments[i], "--log") == 0)
            suite.shows_log = true;
        else if (strcmp(arguments[i], "--list") == 0)
            only_lists = true;
        else if (arguments[i][0] != '-' && prefix_count < LENGTH(prefixes))
            prefixes[prefix_count++] = arguments[i];
        else
            return false;
    }
    return suite.backend != 0;
}

int main(int count, char **arguments)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!parse_arguments(count, arguments)) {
        fprintf(stderr,
                "usage: %s host|sim|gpu [--seed N] [--kills N] [--machines N] [--log] [--list] "
                "[CASE]...\n",
                program);
        return 2;
    }
    suite_cases();
    if (only_lists)
        return 0;
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    if (failed || passed + skipped == 0)
        return 1;
    return passed ? 0 : EXIT_NO_GPU;
}
