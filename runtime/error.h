/* Filling in a TilecError, which may be null. A message that is too long is cut. */
#ifndef TILEC_RUNTIME_ERROR_H
#define TILEC_RUNTIME_ERROR_H

#include "tilec/runtime.h"

#include <stdarg.h>

void error_set(TilecError *error, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
void error_append(TilecError *error, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
void error_vappend(TilecError *error, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

/* Appends `[128, 64]`. */
void error_append_list(TilecError *error, const int64_t *items, int count);

/* `return FAIL(error, ...)` */
#define FAIL(...) (error_set(__VA_ARGS__), false)

#endif
