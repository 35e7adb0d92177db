/* What the compiler writes about a kernel, and that the runtime reads it. */
#include "backend-ptx/describe/describe.h"
#include "ir/analysis/host_values.h"
#include "ir/core/build.h"
#include "tests/runtime/support.h"

static Arena *arena;
static Diagnostics diagnostics;
static const Source source = {"a\nb.tile", "kernel", 6};

/* kernel NAME(x: f32[N], s: f32) */
typedef struct Sample {
    Builder b;
    Value *n, *x, *s;
} Sample;

static int set_up(void **state)
{
    (void)state;
    arena = arena_create();
    diagnostics = (Diagnostics){.arena = arena};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    arena_destroy(arena);
    return 0;
}

static Value *named(Builder *b, Value *value, const char *name, int index)
{
    attr_set_string(b->kernel, value->def, ATTR_NAME, name);
    if (index >= 0)
        attr_set(b->kernel, value->def, ATTR_INDEX, index);
    return value;
}

static Sample sample(const char *name)
{
    Kernel *kernel = kernel_create(arena, name, (Span){0});
    Builder b = {.kernel = kernel, .block = kernel->body, .span = {&source, 2, 1, 1}};
    Value *s = named(&b, build_value(&b, OP_SCALAR, type_scalar(ELEM_F32), NULL, 0), "s", 1);
    Value *n = named(&b, build_value(&b, OP_EXTENT, type_scalar(ELEM_I64), NULL, 0), "N", -1);
    Value *x = named(&b, build_value(&b, OP_TENSOR, type_tensor(ELEM_F32, 1), OPERANDS(n)), "x", 0);
    return (Sample){b, n, x, s};
}

/* Null when the compiler refuses. Whatever it does write must load. */
static const char *described(const Variant *variants, int count)
{
    Text text = {.arena = arena};
    if (!describe_variants(arena, &diagnostics, "sm_90a", variants, NULL, count, &text))
        return NULL;
    TilecError error;
    TilecModule *module = tilec_module_load(text.data, text.length, &error);
    if (!module)
        fail_msg("%s", error.message);
    tilec_module_free(module);
    return text_string(&text);
}

static const char *refusal(Sample k)
{
    assert_null(described(&(Variant){.kernel = k.b.kernel}, 1));
    Text text = {.arena = arena};
    diagnostics_render(&diagnostics, &text);
    return text_string(&text);
}

static void writes_every_kind_of_line(void **state)
{
    (void)state;
    Sample k = sample("k");
    Builder *b = &k.b;
    attr_set(b->kernel, k.x->def, ATTR_CONTIGUOUS, 0);
    attr_set(b->kernel, k.x->def, ATTR_ALIGNED, 16);
    attr_set(b->kernel, k.x->def, ATTR_BOUNDED, 1);
    build_unary(b, OP_NEG, k.n);
    Value *tiles = build_binary(b, OP_CDIV, k.n, build_i64(b, 64));
    attr_set_string(b->kernel, build_op(b, OP_CHOICE, OPERANDS(tiles, build_i64(b, 2))), ATTR_NAME, "B");
    Value *scratch = build_value(b, OP_SCRATCH, type_tensor(ELEM_F32, 1), OPERANDS(tiles, k.s));
    Value *positive = build_binary(b, OP_LT, build_const(b, ELEM_F32, 0), k.s);
    attr_set_string(b->kernel, build_op(b, OP_ASSERT, OPERANDS(positive)), ATTR_TEXT, "s > 0\n.entry");
    build_op(b, OP_ASSERT, OPERANDS(build_binary(b, OP_LT, k.s, build_unary(b, OP_EXP, k.s))));
    Op *launch = build_op(b, OP_LAUNCH, OPERANDS(tiles));
    attr_set(b->kernel, launch, ATTR_WARPS, 4);
    attr_set(b->kernel, launch, ATTR_RESIDENT, 1);
    attr_set(b->kernel, launch, ATTR_DEPENDENT, 1);
    attr_set(b->kernel, launch, ATTR_SHARED_BYTES, 512);
    attr_set(b->kernel, launch, ATTR_CLUSTER_SIZE, 2);

    EntryArgument arguments[] = {
        {.kind = ARGUMENT_VALUE, .value = build_convert(b, k.s, ELEM_BF16)},
        {.kind = ARGUMENT_ADDRESS, .value = scratch},
        {.kind = ARGUMENT_STRIDE, .value = k.x},
        {.kind = ARGUMENT_MAP, .value = k.x, .map = {.rank = 1, .box = {32}, .swizzle = 128}},
    };
    Entry entry = {"k_0", launch, {arguments, LENGTH(arguments), 0}};
    assert_string_equal(described(&(Variant){b->kernel, {&entry, 1, 0}}, 1),
                        "// tilec description 1\n"
                        "// target sm_90a\n"
                        "//\n"
                        "// kernel k\n"
                        "//   tensor x in f32 rank 1\n"
                        "//   scalar s f32\n"
                        "//   extent N\n"
                        "//   variant\n"
                        "//     let %0 = cdiv i64 N, 64\n"
                        "//     choice B %0 2\n"
                        "//     shape x [N] contiguous 0 aligned 16 bounded\n"
                        "//     scratch $0 f32 [%0] fill s\n"
                        "//     let %1 = const f32 0x0\n"
                        "//     let %2 = lt bool %1, s\n"
                        "//     assert %2 \"a\\012b.tile:1:3\" \"s > 0\\012.entry\"\n"
                        "//     let %3 = convert bf16 s\n"
                        "//     launch \"k_0\" blocks %0 warps 4 cluster_size 2 shared_bytes 512 resident dependent\n"
                        "//       value %3\n"
                        "//       address $0\n"
                        "//       stride x 0\n"
                        "//       map x axes [0] box [32] swizzle 128\n"
                        "// end\n");
}

static void groups_variants_by_name(void **state)
{
    (void)state;
    Variant variants[] = {
        {.kernel = sample("a").b.kernel}, {.kernel = sample("b").b.kernel}, {.kernel = sample("a").b.kernel}};
    assert_contains(described(variants, 3), "shape x [N]\n//   variant\n//     shape x [N]\n//\n// kernel b");

    Sample other = sample("a");
    other.x->type.elem = ELEM_F16;
    variants[2].kernel = other.b.kernel;
    assert_null(described(variants, 3));
    assert_contains(diagnostics.list.items[0].message, "parameters of kernel 'a' differ");
}

static void portable_kernels_are_checked_but_not_launched(void **state)
{
    (void)state;
    Text text = {.arena = arena};
    assert_true(describe_portable(arena, &diagnostics, (Kernel *[]){sample("k").b.kernel}, 1, &text));
    TilecError error;
    TilecModule *module = tilec_module_load(text.data, text.length, &error);
    TilecArgument arguments[] = {vector(TILEC_F32, 4, 9, 1), real(1)};
    assert_true(tilec_check(tilec_module_kernel(module, 0), arguments, 2, 1, &error));
    assert_false(tilec_launch(tilec_module_kernel(module, 0), arguments, 2, NULL, &error));
    assert_contains(error.message, "no code");
    tilec_module_free(module);
}

static void refuses_a_shape_that_the_launcher_cannot_compute(void **state)
{
    (void)state;
    Sample k = sample("k");
    Value *extent = build_convert(&k.b, build_unary(&k.b, OP_LOG2, k.s), ELEM_I64);
    Value *tile = build_binary(&k.b, OP_ADD, k.n, build_broadcast(&k.b, k.n, (Shape){1, {4}}));
    build_value(&k.b, OP_SCRATCH, type_tensor(ELEM_F32, 1), OPERANDS(extent));
    HostValues host = host_values(arena, k.b.kernel);
    assert_true(host_computes(host, k.s));
    assert_false(host_computes(host, extent) || host_computes(host, tile) || host_computes(host, k.x));
    const char *messages = refusal(k);
    assert_contains(messages, "this shape must be computed at launch");
    assert_contains(messages, "cannot compute this 'log2'");
}

static void refuses_names_that_are_not_words(void **state)
{
    (void)state;
    assert_contains(refusal(sample("k\n.entry")), "\"k\\012.entry\" cannot be a name");
    Sample k = sample("k");
    named(&k.b, k.s, "N", 1);
    assert_contains(refusal(k), "two parameters are named 'N'");
}

static void writes_as_much_as_the_runtime_reads(void **state)
{
    (void)state;
    Sample k = sample("k");
    Value *extent = k.n;
    for (int slots = 3; slots < DESCRIBE_SLOTS; slots++)
        extent = build_binary(&k.b, OP_MAX, extent, extent);
    for (int i = 0; i < DESCRIBE_SCRATCH; i++)
        build_value(&k.b, OP_SCRATCH, type_tensor(ELEM_F32, 1), OPERANDS(extent));
    assert_non_null(described(&(Variant){.kernel = k.b.kernel}, 1));

    build_value(&k.b, OP_SCRATCH, type_tensor(ELEM_F32, 1), OPERANDS(build_i64(&k.b, 1)));
    const char *messages = refusal(k);
    assert_contains(messages, "65 scratch tensors");
    assert_contains(messages, "4097 values");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(writes_every_kind_of_line),
        TEST(groups_variants_by_name),
        TEST(portable_kernels_are_checked_but_not_launched),
        TEST(refuses_a_shape_that_the_launcher_cannot_compute),
        TEST(refuses_names_that_are_not_words),
        TEST(writes_as_much_as_the_runtime_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
