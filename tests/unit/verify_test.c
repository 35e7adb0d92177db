/* The verifier. Each case is a line or two with one fault, set among values that are sound. */
#include "tests/unit/tir.h"

#include "ir/core/build.h"
#include "ir/verify/verify.h"

static const char prelude[] = "%N: i64 = extent\n"
                              "%in: f32[?] = tensor %N {index = 0}\n"
                              "%out: f16[?, ?, ?] = tensor %N, %N, %N {index = 1, access = out}\n"
                              "%yes: bool = const true\n"
                              "%f: f32 = const 1.0\n"
                              "%h: f16 = const 1.0\n"
                              "%line: i32[4] = iota\n"
                              "%rows: i64[4] = convert %line\n"
                              "%m: f32[2, 3] = broadcast %f\n"
                              "%sq: f32[2, 2] = broadcast %f\n";

typedef const char *const Case[2];

static void check(Arena *arena, const char *stage, const char *open, const char *close, Case *cases, int count)
{
    for (int i = 0; i < count; i++) {
        const char *text = arena_format(arena, "tile-ir 2\n%s\nkernel k {\n%s%s\n%s\n%s\n}\n", stage, prelude, open,
                                        cases[i][0], close);
        assert_contains(must_refuse(arena, text), cases[i][1]);
    }
}

static void the_interface(void **state)
{
    Case cases[] = {
        {"%M: i64 = extent", "nothing binds it"},
        {"%M: i32 = extent", "the result is i32, but must be i64"},
        {"%0: i8 = scalar {index = 2}", "its name must be an identifier"},
        {"%a: i8 = scalar {name = \"a b\", index = 2}", "its name must be an identifier"},
        {"%a: i8 = scalar {name = \"N\", index = 2}", "another parameter or extent is named `N`"},
        {"%a: i8 = scalar", "it needs the attribute `index`"},
        {"%a: i8 = scalar {index = 1}", "another parameter has the index 1"},
        {"%a: i8 = scalar {index = 3}", "`index` must be from 0 to 2, not 3"},
        {"%a: i8[2] = scalar {index = 2}", "but must be i8"},
        {"%a: i8[?, ?] = tensor %N {index = 2}", "it needs 2 operands, but has 1"},
        {"%a: i8[?] = tensor %f {index = 2}", "an extent is f32"},
        {"%a: i8[?] = tensor %N {index = 2, contiguous = 1}", "`contiguous` must be from 0 to 0"},
        {"%a: i8[?] = tensor %N {index = 2, aligned = 12}", "power of two"},
        {"%a: i8[?] = tensor %N {index = 2, whole}", "needs the attribute `contiguous`"},
        {"%a: i8[?] = scratch %N, %f", "the fill is f32, but must be i8"},
        {"choice %N, %f {name = \"B\"}", "an operand is f32"},
        {"choice %N, %N {name = \"*/\"}", "identifier"},
        {"if %yes {\n%a: i8[?] = scratch %N\n}", "must stand directly in a kernel's body"},
        {"%a: f32 = load %in, %N, %yes, %f {box = [point]}", "must stand inside a grid"},
        {"%a: i64 = repeat %N, %N, %N", "no `again` ends it"},
        {"again %yes", "it ends no `repeat`"},
        {"%a: i64, %b: f32 = repeat %N, %N, %N, %f\n%c: f32 = again %yes, %N", "a next value is i64"},
        {"%a: i64 = clz %N\n%b: i64 = repeat %N, %a, %N\nagain %yes", "the launcher cannot compute operand 2"},
        {"%a: i64 = repeat %N, %N, %N\n%b: i8[?] = scratch %N\nagain %yes", "cannot stand between"},
        {"%a: i64 = repeat %N, %N, %N\nagain %yes\n%b: i8[?] = scratch %a", "cannot come from a `repeat`"},
        {"%a: i32[4] = iota\n%b: i32[4] = sort %a {axis = 0}", "it does not work on i32"},
        {"%a: i32[4] = iota\n%b: u32[4] = convert %a\n%c: u32[5] = sort %b {axis = 0}", "it cannot turn"},
        {"%a: i32[4] = iota\n%b: u32[4] = convert %a\n%c: i32[2, 2] = histogram %b", "the result is"},
    };
    check(*state, "", "", "", cases, LENGTH(cases));
}

static void tiles(void **state)
{
    Case cases[] = {
        {"%a: i8 = const {bits = 200}", "not those of any i8"},
        {"%a: i64[4] = iota", "but must be i32[4]"},
        {"%a: f32 = add %f", "it needs 2 operands, but has 1"},
        {"add %f, %f", "it needs 1 result, but has 0"},
        {"%a: f32 = add %f, %h", "an operand is f16, but must be f32"},
        {"%a: f32 = add %f, %f {fast}", "takes no attribute `fast`"},
        {"%a: f32 = shl %f, %f", "does not work on f32"},
        {"%a: f32[2, 3] = add %m, %sq", "operand 2 is f32[2, 2], which does not match"},
        {"%a: f32[2] = neg %f", "every operand is a scalar"},
        {"%a: f32[?] = neg %in", "only `tensor`, `scratch` and `view` give tensors"},
        {"%a: f32 = neg %in", "must be of a tile type"},
        {"%a: f32 = lt %f, %f", "the result is f32, but must be bool"},
        {"%a: f32 = select %f, %f, %f", "the condition is f32"},
        {"%a: i16 = bitcast %f", "cannot turn f32 into i16"},
        {"%a: u8 = bitcast %yes", "cannot turn bool into u8"},
        {"%a: f32[4, 3] = broadcast %m", "cannot turn"},
        {"%a: f32[4096, 4096] = broadcast %f", "more than 4194304 elements"},
        {"%a: f32[1, 1, 1, 1, 1, 1] = broadcast %f", "6 axes, and the limit is 5"},
        {"%a: f32[5] = reshape %m", "cannot turn"},
        {"%a: f32[2, 2] = permute %m {axes = [0, 0]}", "each of the 2 axes once"},
        {"%a: f32[3, 2] = permute %m {axes = [1, 0, 1]}", "each of the 2 axes once"},
        {"%a: f32[2, 3] = permute %m {axes = [1, 0]}", "but must be f32[3, 2]"},
        {"%a: f32[4, 3] = concat %m, %sq {axis = 0}", "the second operand is f32[2, 2]"},
        {"%a: f32[2, 5] = concat %m, %sq {axis = 2}", "`axis` must be from 0 to 1"},
        {"%a: f64[2, 1] = repack %m", "cannot turn"},
        {"%a: u8[4] = repack %f", "cannot be a scalar"},
        {"%a: i32[8] = unpack4 %line", "does not work on i32"},
        {"%a: f32[2, 3] = hint %m {split = [2]}", "an entry for each of the 2 axes"},
        {"%a: f32[2, 3] = mma %m, %m, %m", "cannot multiply f32[2, 3] by f32[2, 3]"},
        {"%a: f32[2, 2] = mma %sq, %m, %sq", "the accumulator is f32[2, 2], but must be f32[2, 3]"},
        {"%a: i32[2, 2] = reshape %line\n%b: i32[2, 2] = mma %a, %a, %a", "cannot multiply"},
    };
    check(*state, "", "", "", cases, LENGTH(cases));
}

static void folds(void **state)
{
#define FOLD(result, body) "%a: " result " = reduce %m {axis = 1} (%l: f32, %r: f32) {\n" body "\n}"
    Case cases[] = {
        {FOLD("f32[2]", "yield %l"), "but must be f32[2, 1]"},
        {FOLD("f32[2, 1]", "yield %f"), "comes from outside the region of a `reduce`"},
        {FOLD("f32[2, 1]", "yield %l, %r"), "it needs 1 yielded value, but has 2"},
        {FOLD("f32[2, 1]", "print {text = \"\"}\nyield %l"), "cannot have effects"},
        {FOLD("f32[2, 1]", "%t: i32[4] = iota\nyield %l"), "holds only scalars"},
        {"scan {axis = 0} {\n}", "it needs 1 operand, but has 0"},
        {"%a: f32[2, 3] = scan %m {axis = 0} (%l: f32, %r: f16) {\nyield %l\n}", "a right argument is f16"},
    };
    check(*state, "", "", "", cases, LENGTH(cases));
}

static void accesses(void **state)
{
    Case cases[] = {
        {"store %in, %N, %yes, %f {box = [point]}", "`in` is read-only"},
        {"%v: f32[?] = view %in, %N, %N\n%a: f32 = atomic %v, %N, %yes, %f {box = [point], update = add}", "read-only"},
        {"%v: f32[?] = view %in, %N, %N\n%w: f32[?] = view %v, %N, %N", "cannot be another view"},
        {"%v: f32[?] = view %in, %N", "it needs 3 operands"},
        {"%v: f16[?] = view %in, %N, %N", "but must be f32[?]"},
        {"%a: f32 = load {box = []}", "it needs 1 operand"},
        {"%a: f32 = load %in, %N, %yes {box = [point]}", "it needs 4 operands"},
        {"%a: f32 = load %in, %N, %N, %yes, %f {box = [point, point]}", "an entry for each axis of f32[?]"},
        {"%a: f32 = load %in, %N, %yes, %f {box = [-2]}", "`box` must be from -1"},
        {"%a: f32 = load %in, %f, %yes, %f {box = [point]}", "an index is f32"},
        {"%a: f32 = load %in, %N, %yes, %f {box = [gather]}", "cannot be a scalar"},
        {"%a: f32[4] = load %in, %line, %yes, %f {box = [gather]}", "is i32[4], but must be i64[4]"},
        {"%a: f32[4] = load %in, %N, %yes, %f {box = [3]}", "but must be f32[3]"},
        {"%a: f32[3] = load %in, %N, %f, %f {box = [3]}", "the mask is f32"},
        {"%a: f32[3] = load %in, %N, %yes, %m {box = [3]}", "the pad is f32[2, 3]"},
        {"%a: i32 = load %line, %N, %yes, %f {box = [point]}", "must be of a tensor type"},
        {"%a: f32 = extract %in, %N, %yes, %f {box = [point]}", "must be of a tile or shared type"},
        {"store %out, %rows, %N, %rows, %yes, %h {box = [gather, 2, gather]}", "only points may lie between"},
        {"store %out, %N, %N, %N, %yes, %h {box = [4096, 4096, 4096]}", "more than 4194304 elements"},
        {"store %out, %N, %N, %N, %yes, %f {box = [1, 1, 1]}", "the value is f32"},
        {"%a: f16 = atomic %out, %N, %N, %N, %yes, %h {box = [0, 0, 0], update = max}", "`max` does not work on f16"},
        {"%a: f16 = atomic %out, %N, %N, %N, %yes, %h {box = [0, 0, 0], update = cas}", "it needs 7 operands"},
        {"grid %N, %N, %N (%j: i64) {\n}", "must stand directly in a kernel's body"},
    };
    check(*state, "", "grid %N, %N, %N (%i: i64) {", "}", cases, LENGTH(cases));
}

static void control(void **state)
{
    Case cases[] = {
        {"yield", "can only end a region"},
        {"if %yes {\nyield\nprint {text = \"\"}\n}", "can only end a region"},
        {"if %N {\n}", "the condition is i64"},
        {"%a: f32 = if %yes {\nyield %f\n}", "it needs 1 yielded value, but has 0"},
        {"%a: f32 = if %yes {\nyield %f\n} else {\nyield %h\n}", "a yielded value is f16"},
        {"for %N, %N (%i: i64) {\n}", "it needs 3 operands"},
        {"for %N, %N, %N (%i: i32) {\n}", "the variable is i32"},
        {"%a: f32 = for %N, %N, %N, %f (%i: i64, %c: f32) {\nyield %m\n}", "a yielded value is f32[2, 3]"},
        {"%a: f32 = for %N, %N, %N, %in (%i: i64, %c: f32) {\nyield %c\n}", "an initial value is f32[?]"},
        {"for %N, %N, %N {stages = 0} (%i: i64) {\n}", "`stages` must be from 1"},
        {"while %yes {\n}", "it needs 1 yielded value"},
        {"while %yes {\nyield %N\n}", "the yielded condition is i64"},
        {"grid {\n}", "from 1 to 8 variables"},
        {"grid %N, %N, %f (%i: i64) {\n}", "a bound or a step is f32"},
        {"grid %N, %N, %N {warps = -4} (%i: i64) {\n}", "`warps` must be from 1"},
        {"grid %N, %N, %N {cluster = [2, 1]} (%i: i64) {\n}", "an entry for each of the 1 axes"},
        {"grid %N, %N, %N {order = grouped} (%i: i64) {\n}", "needs the attribute `group`"},
        {"print %f {text = \"%s\"}", "must begin %v, %% or a conversion"},
        {"print %f {text = \"%v%\"}", "must begin %v, %% or a conversion"},
        {"print %f {text = \"%v %%v %v\"}", "it needs 2 operands"},
        {"print %in {text = \"%v\"}", "an operand is f32[?]"},
        {"assert %N {text = \"\"}", "the condition is i64"},
    };
    check(*state, "", "", "", cases, LENGTH(cases));
}

static void the_portable_form_knows_no_hardware(void **state)
{
    Case cases[] = {
        {"launch %N {\n}", "no part of the portable form"},
        {"%a: i32[32] <lane 32x1@0> = iota", "no part of the portable form"},
        {"%a: shared f32[3, 2] <inner 0> = permute %m {axes = [1, 0]}", "no part of the portable form"},
        {"grid %N, %N, %N {resident} (%i: i64) {\n}", "takes no attribute `resident`"},
    };
    check(*state, "", "", "", cases, LENGTH(cases));
}

static void layouts_must_be_valid_and_agree(void **state)
{
    Case cases[] = {
        {"%b: i32[64] #a = iota", "is not valid"},
        {"%b: i32 #a = const 0", "only a tile or a future with axes"},
        {"%b: i32[32] #b = neg %a", "does not match the result"},
        {"%b: i32[32] #b = while %yes, %a (%c: i32[32] #a) {\nyield %yes, %c\n}",
         "a result is i32[32] <lane 32x1@0, warp 2>"},
        {"%b: shared i32[32] <inner 1> = iota", "has no axis 1"},
        {"%b: shared i32[32] <inner 0, swizzle 48> = iota", "not 48"},
        {"%b: f32 = load %in, %N, %yes, %f {box = [point], update = cas}", "it needs 5 operands"},
        {"launch %N {warps = 4} {\n}", "must stand directly in a kernel's body"},
    };
    const char *open = "#a = <lane 32x1@0>\n#b = <lane 32x1@0, warp 2>\nlaunch %N {warps = 4} {\n%a: i32[32] #a = iota";
    check(*state, "stage layout", open, "}", cases, LENGTH(cases));
}

static const char *nested(Arena *arena, int depth)
{
    Text body = {.arena = arena};
    text_put(&body, "%0: bool = const true\n");
    for (int i = 0; i < 2 * depth; i++)
        text_put(&body, i < depth ? "if %0 {\n" : "}\n");
    return kernel_text(arena, text_string(&body));
}

static void nesting_is_bounded(void **state)
{
    must_read(*state, source_of(*state, nested(*state, MAX_REGION_DEPTH)));
    assert_contains(must_refuse(*state, nested(*state, MAX_REGION_DEPTH + 1)), "regions nest more than");
    assert_contains(must_refuse(*state, nested(*state, 1000000)), "regions nest more than");
}

static void only_kernels_with_choices_share_a_name(void **state)
{
    const char *choosy = "kernel k {\n%0: i64 = const 0\nchoice %0, %0 {name = \"B\"}\n}\n";
    must_read(*state, source_of(*state, arena_format(*state, "tile-ir 2\n%s%s", choosy, choosy)));
    assert_contains(must_refuse(*state, arena_format(*state, "tile-ir 2\nkernel k {\n}\n%s", choosy)),
                    "already a kernel `k`");
    assert_contains(must_refuse(*state, "tile-ir 2\nkernel 9 {\n}\n"), "must be an identifier");
}

static const char *bug_in(const Kernel *kernel)
{
    Diagnostics diagnostics = {.arena = kernel->arena};
    assert_false(verify_kernel(&diagnostics, SEVERITY_BUG, kernel, "simplify"));
    assert_int_equal(diagnostics.bugs, 1);
    return rendered(&diagnostics);
}

/* No text can spell these. */
static void a_pass_that_breaks_the_ir_is_a_bug(void **state)
{
    const char *body = "%0: bool = const true\n%1: bool = not %0\nif %0 {\n}\n";
    Kernel *kernel = kernel_with_body(*state, body);
    Builder start = builder_at_start(kernel, kernel->body);
    op_move(&start, kernel->body->first->next);
    assert_contains(bug_in(kernel),
                    "5:1: internal error: after simplify: invalid `not`: operand 1 is not defined before");

    kernel = kernel_with_body(*state, body);
    op_erase(kernel->body->first);
    assert_contains(bug_in(kernel), "operand 1 is not defined before");

    kernel = kernel_with_body(*state, body);
    op_erase(kernel->body->last->regions[1]->last);
    assert_contains(bug_in(kernel), "must end in a `yield`");

    kernel = kernel_with_body(*state, body);
    use_set(&kernel->body->last->operands[0], result(kernel_with_body(*state, body)->body->first, 0));
    assert_contains(bug_in(kernel), "invalid `if`: operand 1 is not defined before");

    kernel = kernel_with_body(*state, body);
    attr_set(kernel, kernel->body->last, ATTR_SCOPE, 2);
    assert_contains(bug_in(kernel), "`scope` must be from 0 to 1, not 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_interface),
        ARENA_TEST(tiles),
        ARENA_TEST(folds),
        ARENA_TEST(accesses),
        ARENA_TEST(control),
        ARENA_TEST(the_portable_form_knows_no_hardware),
        ARENA_TEST(layouts_must_be_valid_and_agree),
        ARENA_TEST(nesting_is_bounded),
        ARENA_TEST(only_kernels_with_choices_share_a_name),
        ARENA_TEST(a_pass_that_breaks_the_ir_is_a_bug),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
