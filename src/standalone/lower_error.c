/* Stands in for base/error.c, whose ferry_last_error would hide the one in libferry. */
#include "standalone/lower_error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

static _Thread_local char message[ERROR_MESSAGE_BYTES];

void error_describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

void error_describe_errno(const char *what)
{
    error_describe("could not %s: %s", what, strerror(errno));
}

const char *lower_last_error(void)
{
    return message;
}
