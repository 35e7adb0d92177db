/* Checking and inferring arguments. */
#include "tests/runtime/support.h"

static TilecError error;

#define assert_accepted(kernel, ...)                                                                                   \
    do {                                                                                                               \
        if (!tilec_check(kernel, ARGUMENTS(__VA_ARGS__), 3, &error))                                                   \
            fail_msg("%s", error.message);                                                                             \
    } while (0)

#define assert_refused(part, kernel, ...)                                                                              \
    do {                                                                                                               \
        assert_false(tilec_check(kernel, ARGUMENTS(__VA_ARGS__), 3, &error));                                          \
        assert_contains(error.message, part);                                                                          \
    } while (0)

static const char copy[] = "kernel copy; tensor x in f32 rank 2; tensor y out f32 rank 2; extent M; extent N;"
                           "variant; shape x [M, N]; shape y [M, N]";

static TilecArgument rows(uint64_t address, int64_t count, int64_t columns)
{
    return matrix(TILEC_F32, address, count, columns, columns, 1);
}

static void checks_tensors(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(copy);
    TilecArgument x = rows(0x1000, 3, 4);
    assert_accepted(k, x, rows(0x2000, 3, 4));
    assert_accepted(k, rows(0, 0, 4), rows(0, 0, 4));
    assert_refused("copy: 'y' has shape [3, 5], but axis 1 must be N = 4, like axis 1 of 'x'", k, x,
                   rows(0x2000, 3, 5));
    assert_refused("must be M = 7, as given", k, x, rows(0x2000, 3, 4), integer(7));
    assert_refused("'y' holds f16, but must hold f32", k, x, matrix(TILEC_F16, 0x2000, 3, 4, 4, 1));
    assert_refused("an unknown type", k, x, matrix((TilecType)99, 0x2000, 3, 4, 4, 1));
    assert_refused("'y' has rank 1", k, x, vector(TILEC_F32, 0x2000, 12, 1));
    assert_refused("negative extent -3", k, rows(0x1000, -3, 4), x);
    assert_refused("must be a tensor", k, x, integer(1));
    assert_refused("'y' was not given", k, x);
    assert_refused("5 arguments for 4", k, x, x, absent(), absent(), absent());
    assert_refused("not aligned to the 4 bytes", k, x, rows(0x2002, 3, 4));
    assert_refused("null address", k, x, rows(0, 3, 4));
    assert_refused("address space", k, x, matrix(TILEC_F32, 0x2000, 3, 4, INT64_MIN, 1));
    assert_refused("address space", k, x, matrix(TILEC_F32, 0x2000, 3, 4, -0x2000, 1));
}

static void checks_scalars(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; scalar a i8; scalar b u64; scalar c bool; scalar d i64; variant");
    TilecArgument zero = integer(0);
    TilecArgument huge = {TILEC_UNSIGNED, .unsigned_integer = UINT64_MAX};
    assert_accepted(k, integer(-128), huge, integer(1), integer(INT64_MIN));
    assert_refused("'a' is i8, which cannot hold 128", k, integer(128), zero, zero, zero);
    assert_refused("cannot hold 18446744073709551615", k, huge, zero, zero, zero);
    assert_refused("'b' is u64, which cannot hold -1", k, zero, integer(-1), zero, zero);
    assert_refused("'c' is bool", k, zero, zero, integer(2), zero);
    assert_refused("'d' is i64", k, zero, zero, zero, huge);
    assert_refused("the float 1.5", k, real(1.5), zero, zero, zero);
    assert_refused("must be a number", k, rows(64, 1, 1), zero, zero, zero);
    assert_refused("scalar 'd' was not given", k, zero, zero, zero);
}

static void infers_outputs_and_extents(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in f32 rank 1; tensor y out i16 rank 3; extent N; extent P; variant;"
                    "let %0 = sub i64 N, 2; let %1 = sm_count i64; shape x [N]; shape y [%1, %0, P]");
    TilecArgument a[] = {vector(TILEC_F32, 0, 7, 1), absent(), absent(), integer(4)};
    assert_true(tilec_infer(k, a, 4, 3, &error));
    assert_true(a[1].kind == TILEC_TENSOR && a[1].tensor.type == TILEC_I16 && a[1].tensor.rank == 3);
    assert_memory_equal(a[1].tensor.shape, ((int64_t[]){3, 5, 4}), 24);
    assert_memory_equal(a[1].tensor.strides, ((int64_t[]){20, 4, 1}), 24);
    assert_int_equal(a[2].integer, 7);

    assert_false(tilec_infer(k, ARGUMENTS(a[0], absent(), absent(), absent()), 3, &error));
    assert_contains(error.message, "extent 'P' is unbound");
    assert_false(tilec_infer(k, ARGUMENTS(a[0], absent(), absent(), integer(-1)), 3, &error));
    assert_contains(error.message, "cannot be negative");
    assert_false(tilec_infer(k, ARGUMENTS(absent(), absent(), integer(1), integer(4)), 3, &error));
    assert_contains(error.message, "'y' would have shape [3, -1, 4], which has a negative extent");
    assert_false(tilec_infer(k, ARGUMENTS(a[0], absent(), absent(), integer(INT64_MAX)), 3, &error));
    assert_contains(error.message, "too large");
}

static void checks_assertions_and_scratch(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; extent N; variant; let %0 = lt bool N, 9; let %1 = sub i64 N, 1;"
                                       "assert %0 \"k.tile:2:5\" \"N is \\\"small\\\"\"; scratch $0 f32 [%1]");
    assert_accepted(k, integer(8));
    assert_refused("k: the assertion at k.tile:2:5 failed: N is \"small\" (N = 9)", k, integer(9));
    assert_refused("scratch tensor would have shape [-1]", k, integer(0));
}

static void says_why_no_variant_serves(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in f32 rank 1; extent N;"
                    "variant; choice B N 4; shape x [N] contiguous 0; variant; choice B N 4; shape x [N];"
                    "variant; choice B N 8; shape x [N] contiguous 0 aligned 16");
    assert_accepted(k, vector(TILEC_F32, 4, 4, 2));
    assert_accepted(k, vector(TILEC_F32, 16, 8, 1));
    assert_refused("need B = 16, which is missing: it was compiled for B in [4, 8]", k, vector(TILEC_F32, 16, 16, 1));
    assert_refused("aligned to 16 bytes", k, vector(TILEC_F32, 4, 8, 1));
}

static void assert_facts(TilecArgument argument, int contiguous, int aligned, bool whole, bool bounded)
{
    TilecFacts facts = tilec_tensor_facts(&argument.tensor);
    assert_int_equal(facts.contiguous, contiguous);
    assert_int_equal(facts.aligned, aligned);
    assert_int_equal(facts.whole, whole);
    assert_int_equal(facts.bounded, bounded);
}

static void finds_facts(void **state)
{
    (void)state;
    assert_facts(matrix(TILEC_BF16, 256, 5, 8, 8, 1), 1, 16, true, true);
    assert_facts(matrix(TILEC_BF16, 256, 5, 8, 1, 8), 0, 16, false, true);
    assert_facts(matrix(TILEC_BF16, 256, 5, 4, 4, 1), 1, 8, true, true);
    assert_facts(matrix(TILEC_BF16, 256, 5, 7, 7, 1), 1, 0, false, true);
    assert_facts(matrix(TILEC_BF16, 258, 5, 8, 8, 1), 1, 0, false, true);
    assert_facts(matrix(TILEC_BF16, 256, 1, 8, -3, 1), 1, 16, true, true);
    assert_facts(matrix(TILEC_BF16, 256, 8, 1, 1, 1), 0, 16, true, true);
    assert_facts(matrix(TILEC_BF16, 256, 8, 1, 8, 5), 1, 16, false, true);
    assert_facts(matrix(TILEC_BF16, 256, 5, 8, 16, 2), -1, 0, false, true);
    assert_facts(matrix(TILEC_BF16, 256, 5, 8, 0, 1), 1, 16, true, false);
    assert_facts(matrix(TILEC_BF16, 256, 0, 8, 8, 1), 1, 16, true, false);
    assert_facts(matrix(TILEC_BF16, 256, 2, 8, INT64_C(1) << 39, 1), 1, 16, true, false);
    assert_facts(vector(TILEC_U8, 256, 1 << 30, 1), 0, 16, true, false);
}

static void allows_interleaving_at_any_size(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(copy);
    const int64_t n = 1 << 20;
    assert_accepted(k, matrix(TILEC_F32, 64, n, n, 2 * n, 2), matrix(TILEC_F32, 68, n, n, 2 * n, 2));
    assert_accepted(k, matrix(TILEC_F32, 64, n, n, 2 * n, 1), matrix(TILEC_F32, 64 + 4 * n, n, n, 2 * n, 1));
    assert_refused("'y' is written, but overlaps 'x'", k, matrix(TILEC_F32, 64, n, n, 2 * n, 1),
                   matrix(TILEC_F32, 60 + 4 * n, n, n, 2 * n, 1));
}

static void decides_columns_of_different_pitches(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(copy);
    const int64_t n = 1 << 20;
    /* Row i of x and row j of y meet when i * (n + 1) = j * n + n / 2, first at i = n / 2. */
    assert_refused("but overlaps 'x'", k, matrix(TILEC_F32, 64, n / 2 + 1, 1, n + 1, 1),
                   matrix(TILEC_F32, 64 + 2 * n, n / 2 + 1, 1, n, 1));
    assert_accepted(k, matrix(TILEC_F32, 64, n / 2, 1, n + 1, 1), matrix(TILEC_F32, 64 + 2 * n, n / 2, 1, n, 1));
    assert_accepted(k, matrix(TILEC_F32, 64, n, 64, 3 * n, 1), matrix(TILEC_F32, 64 + 4 * 64, n, 64, 2 * n, 1));
}

static void refuses_what_it_cannot_decide(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; tensor x in u8 rank 8; tensor y out u8 rank 8; extent N; variant;"
                                       "shape x [N, N, N, N, N, N, N, N]; shape y [N, N, N, N, N, N, N, N]");
    TilecArgument dense = {TILEC_TENSOR, .tensor = {64, TILEC_U8, .rank = 8}}, irregular = dense;
    irregular.tensor.address = UINT64_C(1) << 62;
    uint64_t bits = 1;
    for (int axis = 0; axis < 8; axis++) {
        dense.tensor.shape[axis] = irregular.tensor.shape[axis] = 16;
        dense.tensor.strides[axis] = INT64_C(1) << 4 * axis;
        bits *= UINT64_C(0x9e3779b97f4a7c15);
        irregular.tensor.strides[axis] = (int64_t)(bits >> 12) | INT64_C(1) << 52;
    }
    assert_refused("too irregular to rule out that its own positions overlap", k, dense, irregular);
}

enum { COVERED_BYTES = 2048 };

/* Counts how often a small tensor of rank 3 covers each byte of memory. */
static void cover(const TilecTensor *tensor, int *counts)
{
    const int64_t *strides = tensor->strides, width = tilec_type_bytes(tensor->type);
    for (int64_t i = 0; i < tensor->shape[0]; i++)
        for (int64_t j = 0; j < tensor->shape[1]; j++)
            for (int64_t k = 0; k < tensor->shape[2]; k++)
                for (int64_t byte = 0; byte < width; byte++)
                    counts[(int64_t)tensor->address + width * (i * strides[0] + j * strides[1] + k * strides[2]) +
                           byte]++;
}

static int64_t draw(int least, int most)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return least + (int)(state >> 16) % (most - least + 1);
}

static void overlap_agrees_with_counting(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; tensor x in f32 rank 3; tensor y out i16 rank 3; extent A; extent B;"
                                       "extent C; variant; shape x [A, B, C]; shape y [A, B, C]");
    for (int trial = 0; trial < 50000; trial++) {
        int64_t shape[] = {draw(1, 4), draw(1, 4), draw(1, 4)};
        TilecArgument a[2];
        int counts[2][COVERED_BYTES] = {{0}};
        for (int i = 0; i < 2; i++) {
            tilec_set_tensor(&a[i], NULL, i ? TILEC_I16 : TILEC_F32, 3, shape,
                             (int64_t[]){draw(-24, 24), draw(-24, 24), draw(-24, 24)});
            a[i].tensor.address = (uint64_t)(i ? 2 * draw(460, 560) : 4 * draw(230, 280));
            cover(&a[i].tensor, counts[i]);
        }
        bool overlaps = false;
        for (int at = 0; at < COVERED_BYTES; at++)
            overlaps = overlaps || counts[1][at] > 1 || (counts[1][at] && counts[0][at]);
        assert_int_equal(tilec_check(k, a, 2, 3, NULL), !overlaps);
    }
}

static void zero_strides_repeat_an_element(void **state)
{
    (void)state;
    TilecArgument argument;
    tilec_set_tensor(&argument, NULL, TILEC_F32, 2, (int64_t[]){3, 4}, (int64_t[]){0, 0});
    assert_memory_equal(argument.tensor.strides, ((int64_t[]){0, 0}), 16);
    tilec_set_tensor(&argument, NULL, TILEC_F32, 2, (int64_t[]){3, 4}, NULL);
    assert_memory_equal(argument.tensor.strides, ((int64_t[]){4, 1}), 16);
}

static void inputs_may_overlap(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor a in u8 rank 1; tensor b in f32 rank 1; tensor c inout u8 rank 1;"
                    "variant; shape a [8]; shape b [2]; shape c [1]");
    TilecArgument a = vector(TILEC_U8, 64, 8, 0);
    TilecArgument b = vector(TILEC_F32, 64, 2, 2);
    assert_accepted(k, a, b, vector(TILEC_U8, 71, 1, 0));
    assert_refused("overlaps 'b'", k, a, b, vector(TILEC_U8, 75, 1, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checks_tensors),
        cmocka_unit_test(checks_scalars),
        cmocka_unit_test(infers_outputs_and_extents),
        cmocka_unit_test(checks_assertions_and_scratch),
        cmocka_unit_test(says_why_no_variant_serves),
        cmocka_unit_test(finds_facts),
        cmocka_unit_test(allows_interleaving_at_any_size),
        cmocka_unit_test(decides_columns_of_different_pitches),
        cmocka_unit_test(refuses_what_it_cannot_decide),
        cmocka_unit_test(zero_strides_repeat_an_element),
        cmocka_unit_test(overlap_agrees_with_counting),
        cmocka_unit_test(inputs_may_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
