/* Short ways to write descriptions and arguments in tests. */
#ifndef TILEC_TESTS_RUNTIME_SUPPORT_H
#define TILEC_TESTS_RUNTIME_SUPPORT_H

#include "tilec/runtime.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        if (!strstr(text, part))                                                                                       \
            fail_msg("\"%s\" does not contain \"%s\"", text, part);                                                    \
    } while (0)

/* Spreads into an array of arguments and its length. */
#define ARGUMENTS(...)                                                                                                 \
    (TilecArgument[]){__VA_ARGS__}, (int)(sizeof((TilecArgument[]){__VA_ARGS__}) / sizeof(TilecArgument))

/* A whole description, from lines that `;` parts. */
static inline const char *description(const char *lines)
{
    static char text[1 << 14];
    char *at = text + sprintf(text, "// tilec description 1\n// target sm_90a\n// ");
    for (; *lines; lines++)
        at += *lines == ';' ? sprintf(at, "\n//") : sprintf(at, "%c", *lines);
    sprintf(at, "\n// end\n");
    return text;
}

/* The only kernel of a module that lasts until the next call. */
static inline const TilecKernel *kernel_from(const char *lines)
{
    static TilecModule *module;
    tilec_module_free(module);
    TilecError error;
    const char *text = description(lines);
    module = tilec_module_load(text, strlen(text), &error);
    if (!module)
        fail_msg("%s", error.message);
    return tilec_module_find(module, NULL, NULL);
}

static inline TilecArgument vector(TilecType type, uint64_t address, int64_t length, int64_t stride)
{
    return (TilecArgument){TILEC_TENSOR, .tensor = {address, type, 1, {length}, {stride}}};
}

static inline TilecArgument matrix(TilecType type, uint64_t address, int64_t rows, int64_t columns, int64_t row_stride,
                                   int64_t column_stride)
{
    return (TilecArgument){TILEC_TENSOR, .tensor = {address, type, 2, {rows, columns}, {row_stride, column_stride}}};
}

static inline TilecArgument integer(int64_t number)
{
    return (TilecArgument){TILEC_INTEGER, .integer = number};
}

static inline TilecArgument real(double number)
{
    return (TilecArgument){TILEC_REAL, .real = number};
}

static inline TilecArgument absent(void)
{
    return (TilecArgument){.kind = TILEC_ABSENT};
}

#endif
