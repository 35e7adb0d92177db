/* The command's .npy parser on damaged bytes, and the comparison behind --check. */
#include "src/tensors/comparison.h"
#include "src/tensors/npy.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static Text sample_file(Arena *arena)
{
    Text file = {.arena = arena};
    npy_write_header(&file, ELEM_I16, 2, (int64_t[]){2, 3});
    text_append(&file, (const char *)(int16_t[]){1, -2, 3, -4, 5, -6}, 6 * sizeof(int16_t));
    return file;
}

/* Parses a copy of the exact size, so that a sanitizer sees any read past it. */
static bool parses(Arena *arena, const char *bytes, size_t length)
{
    char *copy = malloc(length ? length : 1);
    memcpy(copy, bytes, length);
    StoredTensor npy;
    bool ok = !npy_parse(arena, copy, length, &npy);
    if (ok) {
        assert_ptr_equal(npy.data + npy.count * elem_bytes(npy.elem), copy + length);
        assert_null(stored_convert(arena, &npy, ELEM_F64, NEW_ARRAY(arena, double, npy.count)));
    }
    free(copy);
    return ok;
}

static void no_prefix_of_a_file_parses(void **state)
{
    Text file = sample_file(*state);
    for (size_t length = 0; length <= file.length; length++)
        assert_int_equal(parses(*state, file.data, length), length == file.length);
}

static void any_changed_byte_is_safe(void **state)
{
    Text file = sample_file(*state);
    for (size_t at = 0; at < file.length; at++) {
        char original = file.data[at];
        for (int byte = 0; byte < 256; byte++) {
            file.data[at] = (char)byte;
            parses(*state, file.data, file.length);
        }
        file.data[at] = original;
    }
}

static Comparison compare(Arena *arena, TilecType type, const void *got, const void *expected)
{
    TilecTensor tensor = {.address = (uintptr_t)expected, .type = type, .rank = 2, .shape = {2, 2}};
    tensor_set_strides(&tensor, true);
    Comparison comparison = {0};
    reference_compare(reference_create(arena, &tensor), got, 0, 4, 1e-3, &comparison);
    return comparison;
}

static void floats_are_compared_on_the_tensors_scale(void **state)
{
    const float expected[] = {100, 0, NAN, INFINITY};
    assert_int_equal(compare(*state, TILEC_F32, (float[]){100.125F, 0.0625F, -NAN, INFINITY}, expected).wrong, 0);
    assert_int_equal(compare(*state, TILEC_F32, (float[]){100.25F, 0.25F, NAN, INFINITY}, expected).wrong, 2);
    assert_int_equal(compare(*state, TILEC_F32, (float[]){NAN, INFINITY, 0, -INFINITY}, expected).wrong, 4);
}

/* Row 0 is a million times the others, and one of its sums has cancelled down to their size. */
static void a_sum_that_cancels_in_a_huge_row_keeps_its_rows_scale(void **state)
{
    float expected[16][16];
    for (int row = 0; row < 16; row++) {
        for (int column = 0; column < 16; column++)
            expected[row][column] = (float)(1 + row + column) * (row ? 1.0F : 1e6F);
    }
    expected[0][3] = 8;
    TilecTensor tensor = {.address = (uintptr_t)expected, .type = TILEC_F32, .rank = 2, .shape = {16, 16}};
    tensor_set_strides(&tensor, false);
    Reference *reference = reference_create(*state, &tensor);
    Comparison comparison = {0};
    reference_compare(reference, &(float){9}, 3, 1, 1e-4, &comparison);
    assert_int_equal(comparison.wrong, 0);
    reference_compare(reference, &(float){expected[4][3] + 1}, 4 * 16 + 3, 1, 1e-4, &comparison);
    assert_string_equal(comparison.first, "[4, 3] is 9.0, not 8.0");
}

static void integers_must_be_equal(void **state)
{
    Comparison comparison = compare(*state, TILEC_I32, (int[]){1, 1000001, 3, 4}, (int[]){1, 1000000, 3, 4});
    assert_int_equal(comparison.wrong, 1);
    assert_string_equal(comparison.first, "[1, 0] is 1000001, not 1000000");
}

static int create_arena(void **state)
{
    *state = arena_create();
    return 0;
}

static int destroy_arena(void **state)
{
    arena_destroy(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_prefix_of_a_file_parses),
        cmocka_unit_test(any_changed_byte_is_safe),
        cmocka_unit_test(floats_are_compared_on_the_tensors_scale),
        cmocka_unit_test(a_sum_that_cancels_in_a_huge_row_keeps_its_rows_scale),
        cmocka_unit_test(integers_must_be_equal),
    };
    return cmocka_run_group_tests(tests, create_arena, destroy_arena);
}
