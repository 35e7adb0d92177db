/* How messages are collected and shown. */
#include "tests/unit/tir.h"

static Span span_of(Arena *arena, const char *text, const char *part, uint32_t line)
{
    return (Span){source_of(arena, text), (uint32_t)(strstr(text, part) - text), (uint32_t)strlen(part), line};
}

static void the_caret_counts_characters_and_keeps_tabs(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    report_error(&diagnostics, span_of(*state, "one\r\n\té = naïve;\r\nthree", "naïve", 2), "no %s", "good");
    report_note(&diagnostics, (Span){0}, "try again");
    assert_string_equal(rendered(&diagnostics), "test.tir:2:6: error: no good\n"
                                                "    2 | \té = naïve;\n"
                                                "      | \t    ^~~~~\n"
                                                "note: try again\n");
}

static void a_source_line_is_made_short_and_harmless(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    const char *line = arena_format(*state, "%50000s%50000s", "\033[2J here", "");
    report_warning(&diagnostics, span_of(*state, line, "here", 1), "far out");
    assert_contains(rendered(&diagnostics), "?[2J here");
    assert_in_range(strlen(rendered(&diagnostics)), 100, 1000);
}

static void errors_and_bugs_are_counted_and_warnings_are_not(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    report_warning(&diagnostics, (Span){0}, "a");
    assert_int_equal(diagnostics.errors, 0);
    report_error(&diagnostics, (Span){0}, "b");
    report_bug(&diagnostics, (Span){0}, "c");

    Diagnostics merged = {.arena = *state};
    diagnostics_merge(&merged, &diagnostics);
    assert_int_equal(merged.errors, 2);
    assert_int_equal(merged.bugs, 1);
    assert_string_equal(rendered(&merged), "warning: a\nerror: b\ninternal error: c\n");
}

static void a_repeat_is_dropped_with_its_notes(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    for (int i = 0; i < 2; i++) {
        report_error(&diagnostics, (Span){0}, "again");
        report_note(&diagnostics, (Span){0}, "time %d", i);
    }
    assert_int_equal(diagnostics.errors, 2);
    assert_string_equal(rendered(&diagnostics), "error: again\nnote: time 0\n");
}

static void a_flood_of_warnings_is_cut_but_hides_no_first_error(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    for (int i = 0; i < 500; i++)
        report_warning(&diagnostics, (Span){0}, "number %d", i);
    report_error(&diagnostics, (Span){0}, "the cause");
    assert_int_equal(diagnostics.list.count, 101);
    assert_contains(rendered(&diagnostics), "error: the cause");
}

static void an_excerpt_is_one_short_line(void **state)
{
    assert_string_equal(span_excerpt(*state, span_of(*state, "x = a[i];", "a[i]", 1)), "a[i]");
    assert_string_equal(span_excerpt(*state, span_of(*state, "f(a,\n  b)", "f(a,\n  b)", 1)), "f(a,...");
    assert_string_equal(span_excerpt(*state, (Span){0}), "a value");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_caret_counts_characters_and_keeps_tabs),
        ARENA_TEST(a_source_line_is_made_short_and_harmless),
        ARENA_TEST(errors_and_bugs_are_counted_and_warnings_are_not),
        ARENA_TEST(a_repeat_is_dropped_with_its_notes),
        ARENA_TEST(a_flood_of_warnings_is_cut_but_hides_no_first_error),
        ARENA_TEST(an_excerpt_is_one_short_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
