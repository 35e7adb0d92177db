/* The shape of syntax trees, and the front end's interface. */
#include "tests/unit/tir.h"

#include "frontend/frontend.h"
#include "frontend/tile/syntax.h"

/* Writes an expression with each operation in braces. */
static void put_grouped(Text *out, const Expr *expr)
{
    if (expr->kind == EXPR_UNARY) {
        text_format(out, "{%s", token_info[expr->op].spelling);
        put_grouped(out, expr->base);
        text_put(out, "}");
    } else if (expr->kind == EXPR_CHAIN) {
        for (int i = 0; i < expr->items.count; i++)
            text_put(out, "{");
        put_grouped(out, expr->base);
        FOR_EACH (item, &expr->items) {
            text_format(out, " %s ", token_info[item->op].spelling);
            put_grouped(out, item->expr);
            text_put(out, "}");
        }
    } else {
        text_put(out, span_excerpt(out->arena, expr->span));
    }
}

static const Expr *expression(Arena *arena, const char *text)
{
    Diagnostics diagnostics = {.arena = arena};
    const Expr *expr = parse_lone_expression(arena, &diagnostics, source_of(arena, text));
    assert_string_equal(rendered(&diagnostics), "");
    return expr;
}

static void operators_group_by_precedence(void **state)
{
    const char *cases[][2] = {
        {"a || b && c < d | e ^ f & g << h + i * j", "{a || {b && {c < {d | {e ^ {f & {g << {h + {i * j}}}}}}}}}"},
        {"a * b + c >> d & e ^ f | g == h && i || j", "{{{{{{{{{a * b} + c} >> d} & e} ^ f} | g} == h} && i} || j}"},
        {"a - b - c / d % e @ f", "{{a - b} - {{{c / d} % e} @ f}}"},
        {"-a.T @ !~b(c) & &x[i]", "{{{-a.T} @ {!{~b(c)}}} & {&x[i]}}"},
        {"(a < b) == c && d < e", "{{{a < b} == c} && {d < e}}"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        Text out = {.arena = *state};
        put_grouped(&out, expression(*state, cases[i][0]));
        assert_string_equal(text_string(&out), cases[i][1]);
    }
}

static void brackets_take_a_trailing_comma(void **state)
{
    const Expr *subscript = expression(*state, "x[:, none, i, i +: 4, a..b,]");
    const ExprKind kinds[] = {EXPR_WHOLE, EXPR_NEW_AXIS, EXPR_NAME, EXPR_WINDOW, EXPR_RANGE};
    assert_int_equal(subscript->items.count, LENGTH(kinds));
    for (int i = 0; i < LENGTH(kinds); i++)
        assert_int_equal(subscript->items.items[i].expr->kind, kinds[i]);

    const Expr *call = expression(*state, "f(a == 1, b = [2,],)");
    assert_int_equal(call->items.count, 2);
    assert_null(call->items.items[0].label);
    assert_string_equal(call->items.items[1].label, "b");
    assert_int_equal(expression(*state, "(a)")->kind, EXPR_NAME);
    assert_int_equal(expression(*state, "(a,)")->kind, EXPR_TUPLE);
}

static void words_count_only_in_their_place(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    const char *text = "kernel k<B = 1 + 2 in [3],>(out: i8, inout out2: T[N] if B > 1,) { role = 1; role role {} }";
    FileSyntax file = parse_file(*state, &diagnostics, source_of(*state, text));
    assert_string_equal(rendered(&diagnostics), "");
    const KernelSyntax *kernel = file.kernels.items;
    assert_non_null(kernel->knobs.items[0].choices);
    assert_string_equal(kernel->parameters.items[0].name.text, "out");
    assert_int_equal(kernel->parameters.items[0].access, ACCESS_IN);
    assert_int_equal(kernel->parameters.items[1].access, ACCESS_INOUT);
    assert_int_equal(kernel->body.items[0]->kind, STMT_ASSIGN);
    assert_int_equal(kernel->body.items[1]->kind, STMT_ROLE);
}

static void every_cut_short_kernel_is_an_error(void **state)
{
    const char *text =
        "kernel k<B = 4 in [4]>(out y: f32[N] if true) with warps = 4 { grid i in 0..N by B {\n"
        "var (a, b) = (f(x = \"s\"), &y[0..1]); static for j in 0..2 { if a { break; } else { a += 1; } } } }";
    for (size_t length = 1; length <= strlen(text); length++) {
        Diagnostics diagnostics = {.arena = *state};
        parse_file(*state, &diagnostics, source_of(*state, arena_string(*state, text, length)));
        assert_int_equal(diagnostics.errors > 0, length < strlen(text));
    }
}

static const char *read_library(void *context, Arena *arena, const char *path, const char **bytes, size_t *length)
{
    (void)arena;
    ++*(int *)context;
    *bytes = "const BIASED = false;";
    *length = strlen(*bytes);
    return strcmp(path, "dir/lib.tile") == 0 ? NULL : "no such file";
}

static const Program *example(Diagnostics *diagnostics)
{
    const char *text = "import \"lib.tile\"; import \"./a/../lib.tile\";\n"
                       "kernel k<T = f32, B = next_pow2(N)>(x: T[N], bias: T[N] if BIASED, s: T, out y: T[B]) {\n"
                       "    grid _ in 0..1 { y[:] = x[0 +: B] * s; }\n"
                       "}";
    int reads = 0;
    SourceInput input = {"dir/k.tile", text, strlen(text), read_library, &reads};
    const Program *program = frontend_parse(diagnostics->arena, diagnostics, &input);
    assert_non_null(program);
    assert_int_equal(reads, 1);
    return program;
}

static void a_program_lists_its_files_kernels_and_parameters(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    const Program *program = example(&diagnostics);
    assert_string_equal(program_source(program, 1)->path, "dir/lib.tile");
    assert_null(program_source(program, 2));
    assert_string_equal(program_kernel(program, 0), "k");
    assert_null(program_kernel(program, 1));

    ParameterRoles roles;
    LowerOptions options = {.kernel = "k", .definitions = &(Definition){"BIASED", "true"}};
    assert_true(frontend_parameters(*state, &diagnostics, program, &options, &roles));
    assert_int_equal(roles.count, 3);
    assert_false(roles.items[1].is_tensor);
    assert_int_equal(roles.items[2].access, ACCESS_OUT);
    options.definition_count = 1;
    assert_true(frontend_parameters(*state, &diagnostics, program, &options, &roles));
    assert_string_equal(roles.items[1].name, "bias");
    assert_string_equal(rendered(&diagnostics), "");
}

static void only_a_typed_tensor_decides_a_type(void **state)
{
    Diagnostics diagnostics = {.arena = *state};
    const Program *program = example(&diagnostics);
    for (int typed = 0; typed < 2; typed++) {
        KnownTensor x = {"x", 1, {21}, .typed = typed, .elem = ELEM_BF16};
        const Module *module =
            frontend_lower(*state, &diagnostics, program, &(LowerOptions){.tensors = &x, .tensor_count = 1});
        assert_non_null(module);
        Text text = {.arena = *state};
        print_module(&text, module);
        assert_contains(text_string(&text), typed ? " bf16[32]" : " f32[32]");
        assert_contains(text_string(&text), "choice");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(operators_group_by_precedence),
        ARENA_TEST(brackets_take_a_trailing_comma),
        ARENA_TEST(words_count_only_in_their_place),
        ARENA_TEST(every_cut_short_kernel_is_an_error),
        ARENA_TEST(a_program_lists_its_files_kernels_and_parameters),
        ARENA_TEST(only_a_typed_tensor_decides_a_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
