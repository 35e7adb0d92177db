/* For tests that are written in the IR's text form. Each test's state is an arena. */
#ifndef TILEC_TESTS_UNIT_TIR_H
#define TILEC_TESTS_UNIT_TIR_H

#include "ir/read/read.h"
#include "ir/text/print.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static inline int create_arena(void **state)
{
    *state = arena_create();
    return 0;
}

static inline int destroy_arena(void **state)
{
    arena_destroy(*state);
    return 0;
}

#define ARENA_TEST(function) cmocka_unit_test_setup_teardown(function, create_arena, destroy_arena)

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        const char *whole = (text);                                                                                    \
        if (!strstr(whole, part))                                                                                      \
            fail_msg("expected \"%s\" in:\n%s", part, whole);                                                          \
    } while (0)

static inline Source *source_of(Arena *arena, const char *text)
{
    return arena_copy(arena, &(Source){"test.tir", text, strlen(text)}, sizeof(Source));
}

static inline Source *source_from_file(Arena *arena, const char *path)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    Text text = {.arena = arena};
    char block[4096];
    for (size_t length = 1; length;) {
        length = fread(block, 1, sizeof block, file);
        text_append(&text, block, length);
    }
    fclose(file);
    return arena_copy(arena, &(Source){path, text_string(&text), text.length}, sizeof(Source));
}

static inline const char *rendered(const Diagnostics *diagnostics)
{
    Text text = {.arena = diagnostics->arena};
    diagnostics_render(diagnostics, &text);
    return text_string(&text);
}

static inline Module *must_read(Arena *arena, const Source *source)
{
    Diagnostics diagnostics = {.arena = arena};
    Module *module = read_module(arena, &diagnostics, source);
    assert_string_equal(rendered(&diagnostics), "");
    return module;
}

/* The messages with which the text is refused. */
static inline const char *must_refuse(Arena *arena, const char *text)
{
    Diagnostics diagnostics = {.arena = arena};
    if (read_module(arena, &diagnostics, source_of(arena, text)))
        fail_msg("accepted:\n%s", text);
    assert_int_equal(diagnostics.errors, 1);
    assert_int_equal(diagnostics.bugs, 0);
    return rendered(&diagnostics);
}

/* A portable file of one kernel with this body. */
static inline const char *kernel_text(Arena *arena, const char *body)
{
    return arena_format(arena, "tile-ir 2\n\nkernel k {\n%s}\n", body);
}

static inline Kernel *kernel_with_body(Arena *arena, const char *body)
{
    return must_read(arena, source_of(arena, kernel_text(arena, body)))->kernels.items[0];
}

static inline const char *printed(Arena *arena, const Module *module)
{
    Text text = {.arena = arena};
    print_module(&text, module);
    return text_string(&text);
}

static inline const char *printed_kernel(const Kernel *kernel)
{
    Text text = {.arena = kernel->arena};
    print_kernel(&text, kernel, NULL, NULL);
    return text_string(&text);
}

#endif
