/* The command line of a test program, and its cases, each of which runs in a process of its own:
 *
 *     PROGRAM host|sim|gpu [--seed N] [--kills N] [--machines N] [--log] [--list] [PREFIX of
 * cases]...
 *
 * That process calls neither Ferry nor CUDA, so that the ranks forked from it start afresh. */
#ifndef FERRY_TESTS_SUITE_H
#define FERRY_TESTS_SUITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sim/sim.h"

enum backend {
    ON_HOST = 1,
    ON_SIM = 2,
    ON_GPU = 4,
    ON_DEVICES = ON_SIM | ON_GPU,
    ON_CPUS = ON_HOST | ON_SIM,
    ON_ALL = ON_HOST | ON_DEVICES
};

enum {
    EXIT_NO_GPU = 77,
    EXIT_CASE_SKIPPED = 78
};

extern struct suite {
    enum backend backend;
    uint64_t seed; /* of the running case */
    int kills;
    int machines;   /* for every job that names no number of its own */
    bool shows_log; /* print the ranks' standard error even if the case passes */
} suite;

/* Each program defines this, and calls suite_case for each of its cases. */
void suite_cases(void);

/* Runs `run(argument)` if the backend is among `backends` and the command line selects `name`. */
void suite_case(const char *name, int backends, void (*run)(const void *), const void *argument);

/* Ends the case, from any of its processes, because this machine cannot run it. */
_Noreturn void suite_skip(const char *reason);

/* The simulated driver that was built beside this program. */
const char *suite_sim_path(void);
/* What this process holds of it. All zero on the other backends. */
struct sim_usage read_sim_usage(void);

#endif
