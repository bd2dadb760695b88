#include "usage.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "ferry.h"

int usage_error(const char *command, const char *format, ...)
{
    fprintf(stderr, "%s: ", command);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nSee '%s --help'.\n", command);
    return USAGE_FAILED;
}

int usage_bad_option(const char *command, int option, const char *text)
{
    return usage_error(command, option == ':' ? "%s needs a value" : "unknown option '%s'", text);
}

bool usage_seconds(const char *text, double *seconds)
{
    char *end = NULL;
    *seconds = strtod(text, &end);
    return !*end && *seconds > 0;
}

bool usage_ranks(const char *command, const char *text, int *ranks)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > FERRY_MAX_RANKS)
        return !usage_error(command, "the number of ranks must be from 1 to %d, not '%s'",
                            FERRY_MAX_RANKS, text);
    *ranks = (int)number;
    return true;
}
