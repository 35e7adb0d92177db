/* The printer and the reader. */
#include "tests/unit/tir.h"

#include "ir/core/build.h"
#include "ir/core/scalar.h"
#include "ir/text/spelling.h"

#include <glob.h>

static const char staged[] =
    "tile-ir 2\n"
    "stage shared-alloc\n"
    "\n"
    "kernel k {\n"
    "    #0 = <register 2x1@1 2x8@0, lane 4x2@1 8x1@0, warp 4>\n"
    "    #1 = <lane 16x1@0 2>\n"
    "\n"
    "    %N: i64 = extent\n"
    "    %x: f32[?, ?] = tensor %N, %N {index = 0, access = inout, contiguous = 1, aligned = 16, whole}\n"
    "    %0: i64 = const -3\n"
    "    %1: bool = const true\n"
    "    %2: f32 = const 0.1\n"
    "    launch %N {warps = 4} {\n"
    "        %3: f32[16, 8] #0 = load %x, %0, %0, %1, %2 {box = [16, 8]}\n"
    "        %4: f32[16, 8] #0, %5: f32 = for %0, %N, %N, %3, %2 (%6: i64, %7: f32[16, 8] #0, %8: f32) {\n"
    "            %9: f32[16] #1 = extract %7, %0, %6, %1, %8 {box = [16, point]}\n"
    "            if %1 {\n"
    "            } else {\n"
    "                print %9 {text = \"\\\"%v\\\"\\012\\303\\251 // {\"}\n"
    "            }\n"
    "            yield %7, %8\n"
    "        }\n"
    "    }\n"
    "}\n"
    "\n"
    "kernel empty {\n"
    "}\n";

static const char *reprinted(Arena *arena, const char *text)
{
    return printed(arena, must_read(arena, source_of(arena, text)));
}

static void printed_text_reads_back_as_it_was(void **state)
{
    assert_string_equal(reprinted(*state, staged), staged);
}

static void the_frozen_files_round_trip(void **state)
{
    glob_t found;
    assert_int_equal(glob("formats/v*/*.tir", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *once = reprinted(*state, source_from_file(*state, found.gl_pathv[i])->text);
        assert_string_equal(reprinted(*state, once), once);
    }
    globfree(&found);
}

static void the_manuals_example_is_as_the_printer_writes_it(void **state)
{
    const char *start = strstr(source_from_file(*state, "../docs/internals/ir.md")->text, "tile-ir 2\n");
    assert_non_null(start);
    const char *example = arena_string(*state, start, strcspn(start, "`"));
    assert_string_equal(reprinted(*state, example), example);
}

static void comments_names_and_line_ends_are_free(void **state)
{
    const char *written = "\n// first\rtile-ir 2 // version\r\nkernel k{\r\n"
                          "\t%count:i64=scalar{name=\"n\",index=0}\r\n\r\n"
                          "  %yes : bool = eq %count , %count\n"
                          "  if %yes { // a region\n%t: i64 = neg %count\nyield\n} else {\n%t: i64 = abs %count\n}\n}";
    assert_string_equal(reprinted(*state, written), kernel_text(*state, "    %n: i64 = scalar {index = 0}\n"
                                                                        "    %0: bool = eq %n, %n\n"
                                                                        "    if %0 {\n"
                                                                        "        %1: i64 = neg %n\n"
                                                                        "    } else {\n"
                                                                        "        %2: i64 = abs %n\n"
                                                                        "    }\n"));
}

static void every_kind_of_type_is_spelled_as_it_is_read(void **state)
{
    const char *const types[] = {"shared bf16[128, 64] <inner 1, swizzle 128>", "shared u8[3] <inner 0>",
                                 "future f32[32] <lane 32x1@0>", "channel"};
    for (int i = 0; i < LENGTH(types); i++) {
        const char *text = arena_format(*state, "tile-ir 2\nstage s\nkernel k {\n%%0: %s = sm_count\n}\n", types[i]);
        const char *message = arena_format(*state, "the result is %s, but", types[i]);
        assert_contains(must_refuse(*state, text), message);
    }
}

static void assert_literal_round_trips(Arena *arena, Elem elem, uint64_t bits)
{
    uint64_t read = ~bits;
    assert_true(scalar_parse(elem, scalar_string(arena, elem, bits), &read));
    assert_int_equal(read, bits);
}

static void literals_keep_every_bit(void **state)
{
    for (int elem = 0; elem < ELEM_COUNT; elem++) {
        for (uint64_t i = 0; i < (elem_bytes(elem) == 2 ? 65536 : 4096); i++)
            assert_literal_round_trips(*state, elem, scalar_wrap(elem, i * 0x9e3779b97f4a7c15));
        assert_literal_round_trips(*state, elem, scalar_min(elem));
        assert_literal_round_trips(*state, elem, scalar_max(elem));
        assert_literal_round_trips(*state, elem, 1);
    }
    assert_string_equal(scalar_string(*state, ELEM_BF16, 0x3dcd), "0.1");
    assert_string_equal(scalar_string(*state, ELEM_E4M3, 0x7e), "448.0");
    assert_string_equal(scalar_string(*state, ELEM_F16, 0x8000), "-0.0");
    assert_string_equal(scalar_string(*state, ELEM_F32, 0xff800000), "-inf");
    assert_string_equal(scalar_string(*state, ELEM_F32, 0x7f800001), "nan(0x7f800001)");
}

static void an_operation_remembers_its_place(void **state)
{
    const Op *op = kernel_with_body(*state, "\r\n  %0: i64 = const 12 // twelve\n")->body->first;
    assert_int_equal(op->span.line, 5);
    assert_int_equal(span_column(op->span), 3);
    assert_string_equal(span_excerpt(*state, op->span), "%0: i64 = const 12");
}

static void other_files_and_newer_versions_are_refused(void **state)
{
    assert_contains(must_refuse(*state, ""), "this is not tile IR");
    assert_contains(must_refuse(*state, "kernel k(x: f32[N]) {}"), "this is not tile IR");
    assert_contains(must_refuse(*state, "tile-ir 3\nanything"),
                    "version 3 of tile IR, but this tilec reads up to version 2");
    assert_contains(must_refuse(*state, "tile-ir 2\n"), "expected `kernel`, but the file ends here");
    assert_contains(must_refuse(*state, "tile-ir 2\nkernel k {\n"),
                    "2:10: error: the file ends before this `{` is closed");
}

static void faults_of_spelling_say_what_was_wanted(void **state)
{
    const char *const cases[][2] = {
        {"frob", "4:1: error: expected an operation, but found `frob`"},
        {"%0 = const 1", "expected `:`, but found `=`"},
        {"%0: int = const 1", "expected a type, but found `int`"},
        {"%0: i8 = const 128", "4:16: error: this is no value of type i8"},
        {"%0: u8 = const -1", "no value of type u8"},
        {"%0: u64 = const 18446744073709551616", "no value of type u64"},
        {"%0: bool = const 1", "no value of type bool"},
        {"%0: f32 = const 1.5f", "no value of type f32"},
        {"%0: f16 = const nan(0x3c00)", "no value of type f16"},
        {"%0: i32[0] = iota", "an extent must be from 1 to"},
        {"%0: i32[1, 1, 1, 1, 1, 1, 1, 1, 1] = iota", "at most 8 axes"},
        {"%0: i32[?, 2] = iota", "expected `?`"},
        {"%0: i32[32] #9 = iota", "`#9` is not defined"},
        {"#0 = <lane 32>\n#0 = <lane 32>", "`#0` is already defined"},
        {"#0 = <thread 32>", "expected `register`, `lane`, `warp` or `block`"},
        {"%0: i64 = neg %0", "`%0` is not defined here"},
        {"%0: i64 = const 1\n%0: i64 = const 1", "`%0` is already defined"},
        {"%0: bool = const true\nif %0 {\n%1: bool = not %0\n}\n%2: bool = not %1", "`%1` is not defined here"},
        {"%0: bool = const true\nif %0", "expected `{`, but the line ends here"},
        {"print {colour = 1}", "expected an attribute, but found `colour`"},
        {"print {fast, fast}", "`fast` is given twice"},
        {"print {scope = moon}", "expected `gpu` or `system`"},
        {"print {axis = 9223372036854775808}", "a number must be from"},
        {"print {text = \"open}", "does not end on its line"},
        {"print {text = \"\\000\"}", "an escape is one of"},
        {"print {text = \"\"} \xff", "expected the end of the line, but found the byte 0xff"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        assert_contains(must_refuse(*state, kernel_text(*state, arena_format(*state, "%s\n", cases[i][0]))),
                        cases[i][1]);
}

static void a_file_cut_short_anywhere_in_a_kernel_is_refused(void **state)
{
    size_t first_kernel = (size_t)(strstr(staged, "\n}\n") - staged) + 1;
    for (size_t length = 0; length <= first_kernel; length++)
        assert_contains(must_refuse(*state, arena_string(*state, staged, length)), "error: ");
}

static void faulty_ir_can_still_be_printed(void **state)
{
    Kernel *kernel = kernel_with_body(*state, "%a: i8 = scalar {index = 0}\n%b: i8 = scalar {index = 1}\n"
                                              "%0: i8 = const 1\n%1: i8 = neg %0\n");
    attr_set_string(kernel, kernel->body->first->next, ATTR_NAME, "a");
    attr_set(kernel, kernel->body->last->prev, ATTR_BITS, 300);
    use_set(&kernel->body->last->operands[0], NULL);
    assert_string_equal(printed_kernel(kernel), kernel_text(*state, "    %a: i8 = scalar {index = 0}\n"
                                                                    "    %0: i8 = scalar {name = \"a\", index = 1}\n"
                                                                    "    %1: i8 = const {bits = 300}\n"
                                                                    "    %2: i8 = neg %?\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(printed_text_reads_back_as_it_was),
        ARENA_TEST(the_frozen_files_round_trip),
        ARENA_TEST(the_manuals_example_is_as_the_printer_writes_it),
        ARENA_TEST(comments_names_and_line_ends_are_free),
        ARENA_TEST(every_kind_of_type_is_spelled_as_it_is_read),
        ARENA_TEST(literals_keep_every_bit),
        ARENA_TEST(an_operation_remembers_its_place),
        ARENA_TEST(other_files_and_newer_versions_are_refused),
        ARENA_TEST(faults_of_spelling_say_what_was_wanted),
        ARENA_TEST(a_file_cut_short_anywhere_in_a_kernel_is_refused),
        ARENA_TEST(faulty_ir_can_still_be_printed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
