/* Reading descriptions, sound and damaged. */
#include "tests/runtime/support.h"

#include <stdlib.h>

static TilecError error;

static const char every_line[] =
    "kernel k; tensor x inout f32 rank 2; scalar s f32; extent M; extent N; variant; let %0 = const f32 0x3f800000;"
    "let %1 = lt bool s, %0; let %2 = select i64 %1, M, -4; let %3 = sm_count i64; choice B %3 2;"
    "shape x [M, N] contiguous 1 aligned 16 whole bounded; assert %1 \"k.tile:1:2\" \"a\\\"\\303\\251\";"
    "scratch $0 f32 [%2, 4] fill %0; launch \"e\" blocks M warps 4 cluster_size 2 shared_bytes 64 resident dependent;"
    "value s; address $0; stride x 0; map x axes [1, 0] box [32, 8] swizzle 128";

static bool loads(const char *text)
{
    TilecModule *module = tilec_module_load(text, strlen(text), &error);
    tilec_module_free(module);
    return module != NULL;
}

static void lists_kernels_and_parameters(void **state)
{
    (void)state;
    const char *text = description(
        "kernel a; variant; ; kernel b; scalar s u8; tensor t out e4m3 rank 1; extent N; variant; shape t [N]");
    TilecModule *module = tilec_module_load(text, strlen(text), &error);
    assert_string_equal(tilec_module_target(module), "sm_90a");
    assert_string_equal(tilec_kernel_name(tilec_module_kernel(module, 0)), "a");
    assert_null(tilec_module_kernel(module, 2));
    assert_null(tilec_module_find(module, NULL, &error));
    assert_contains(error.message, "'a', 'b'");
    assert_null(tilec_module_find(module, "c", &error));
    assert_contains(error.message, "no kernel 'c'");

    int count = 0;
    const TilecParameter *parameters = tilec_kernel_parameters(tilec_module_find(module, "b", &error), &count);
    assert_int_equal(count, 3);
    assert_true(parameters[0].role == TILEC_SCALAR && parameters[0].type == TILEC_U8);
    assert_true(parameters[1].role == TILEC_OUT && parameters[1].type == TILEC_E4M3 && parameters[1].rank == 1);
    assert_true(parameters[2].role == TILEC_EXTENT && strcmp(parameters[2].name, "N") == 0);
    tilec_module_free(module);
}

static void takes_files_as_editors_save_them(void **state)
{
    (void)state;
    assert_true(
        loads("\xef\xbb\xbf// tilec description 1\r\n// target sm_80\r\n//\r\n//\tkernel k\r\n// variant\r\n// end"));
    assert_true(loads("// a licence\n\n// tilec description 1\n// target sm_80\n// end\n.version 8.0\n"));
}

static void refuses_other_files(void **state)
{
    (void)state;
    assert_false(loads(".version 8.0\n"));
    assert_contains(error.message, "not PTX from tilec");
    assert_null(tilec_module_load(NULL, 0, &error));
    assert_contains(error.message, "empty");
    assert_null(tilec_module_load("a\0b", 3, NULL));
    assert_false(loads("// tilec description 3\n// anything\n"));
    assert_contains(error.message, "has version 3, but this runtime reads up to version 2");
    assert_false(loads("// tilec description 1\n// target sm_80\n.version 8.0\n"));
    assert_contains(error.message, "line 3: it stops before its 'end'");
}

static void names_each_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"variant", "line 3: expected a kind of line"},
        {"kernel k", "has no variant"},
        {"kernel k x", "expected the end of the line, but found 'x'"},
        {"kernel k; tensor x in f31 rank 1", "expected a type"},
        {"kernel k; tensor x in f32 rank 9", "9 is out of range for a rank"},
        {"kernel k; extent N; extent N", "declared twice"},
        {"kernel k; extent N; scalar s i8", "after an extent"},
        {"kernel k; variant; extent N", "after a variant"},
        {"kernel k; tensor x in f32 rank 1; variant", "no shape for 'x'"},
        {"kernel k; tensor x in f32 rank 1; variant; shape x [1, 2]", "must have rank 1"},
        {"kernel k; tensor x in f32 rank 1; variant; shape x [1]; shape x [1]", "once each"},
        {"kernel k; tensor x in f32 rank 1; variant; shape x [x]", "expected a value"},
        {"kernel k; tensor x in f32 rank 1; variant; shape x [1] contiguous 1", "for an axis"},
        {"kernel k; tensor x in f32 rank 1; variant; shape x [1] aligned 12", "power of two"},
        {"kernel k; variant; let %0 = neg i64 %0", "an earlier value"},
        {"kernel k; variant; let %1 = neg i64 1", "must be %0"},
        {"kernel k; variant; let %0 = exp f32 1", "expected an operation"},
        {"kernel k; variant; let %0 = neg f32 1", "is f32, but must be i64"},
        {"kernel k; variant; let %0 = neg i64 99999999999999999999", "expected an i64"},
        {"kernel k; variant; assert 1 \"\" \"\"", "must be bool"},
        {"kernel k; variant; launch \"e blocks 1", "not closed"},
        {"kernel k; variant; launch \"e\" blocks 1 warps 33", "count of warps"},
        {"kernel k; variant; launch \"e\" blocks 1 warps 1; address $0", "earlier scratch"},
        {"kernel k; variant; value 1", "a kind of line"},
        {"kernel \xc3\xa9", "the byte 0xc3"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_false(loads(description(cases[i][0])));
        assert_contains(error.message, cases[i][1]);
    }
}

static void refuses_every_truncation(void **state)
{
    (void)state;
    const char *text = description(every_line);
    assert_true(loads(text));
    for (size_t length = 0; length < strlen(text) - 1; length++)
        assert_null(tilec_module_load(text, length, &error));
}

/* Whatever still loads must be safe to use. This finds most under the sanitizers. */
static void survives_every_changed_byte(void **state)
{
    (void)state;
    char *text = strdup(description(every_line));
    int loaded = 0;
    for (char *at = text; *at; at++) {
        char original = *at;
        for (const char *other = "09-%$[]\"\\ \nxM\xff"; *other; other++) {
            *at = *other;
            error.message[0] = '\0';
            TilecModule *module = tilec_module_load(text, strlen(text), &error);
            bool fits = module && tilec_check(tilec_module_kernel(module, 0),
                                              ARGUMENTS(matrix(TILEC_F32, 64, 4, 4, 4, 1), real(0)), 2, &error);
            assert_true(fits || error.message[0]);
            loaded += fits;
            tilec_module_free(module);
        }
        *at = original;
    }
    assert_true(loaded > 0);
    free(text);
}

static void limits_what_a_call_holds(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"", "// extent N%d\n", "512 parameters"},
        {"// variant\n", "// let %%%d = sm_count i64\n", "4096 values"},
        {"// variant\n", "// scratch $%d i8 []\n", "64 scratch"},
        {"// variant\n// launch \"e\" blocks 1 warps 1\n", "// value %d\n", "512 arguments"},
        {"// variant\n// scratch $0 i8 [1]\n// launch \"e\" blocks 1 warps 1\n",
         "// map $0 axes [0] box [16] swizzle 0\n", "32 tensor maps"},
    };
    static char text[1 << 18];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *at = text + sprintf(text, "// tilec description 1\n// target sm_80\n// kernel k\n%s", cases[i][0]);
        for (int n = 0; n < 5000; n++)
            at += sprintf(at, cases[i][1], n);
        assert_false(loads(text));
        assert_contains(error.message, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_kernels_and_parameters), cmocka_unit_test(takes_files_as_editors_save_them),
        cmocka_unit_test(refuses_other_files),          cmocka_unit_test(names_each_fault),
        cmocka_unit_test(refuses_every_truncation),     cmocka_unit_test(survives_every_changed_byte),
        cmocka_unit_test(limits_what_a_call_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
