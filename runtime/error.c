/* Messages are built in the caller's buffer, so failing allocates nothing. */
#include "runtime/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void error_vappend(TilecError *error, const char *format, va_list arguments)
{
    if (!error)
        return;
    size_t length = strlen(error->message);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
}

void error_set(TilecError *error, const char *format, ...)
{
    if (error)
        error->message[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    error_vappend(error, format, arguments);
    va_end(arguments);
}

void error_append(TilecError *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vappend(error, format, arguments);
    va_end(arguments);
}

void error_append_list(TilecError *error, const int64_t *items, int count)
{
    error_append(error, "[");
    for (int i = 0; i < count; i++)
        error_append(error, "%s%" PRId64, i ? ", " : "", items[i]);
    error_append(error, "]");
}
