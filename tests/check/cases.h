/* Each program here is built twice, with ORDERED as 1 and as 0, and runs the case that it is given.
 * With no argument it lists its cases, and the ordering that a report must find missing. The lines
 * that a report may name are marked RACE. */
#ifndef FERRY_TESTS_CHECK_CASES_H
#define FERRY_TESTS_CHECK_CASES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ORDER(...)                                                                                 \
    do {                                                                                           \
        if (ORDERED) {                                                                             \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

struct race_case {
    const char *name, *missing;
    void (*run)(void);
};

#define CASE(name, missing)                                                                        \
    {                                                                                              \
#name, missing, name                                                                       \
    }

static const struct race_case *choose_case(const struct race_case *cases, int argc, char **argv)
{
    for (; cases->name; cases++)
        if (argc < 2)
            printf("%s %s\n", cases->name, cases->missing);
        else if (strcmp(cases->name, argv[1]) == 0)
            return cases;
    exit(argc < 2 ? EXIT_SUCCESS : EXIT_FAILURE);
}

#endif
