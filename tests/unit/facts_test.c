/* Facts about integers: chosen cases for their precision, and random expressions for their soundness. */
#include "ir/analysis/facts.h"

#include "ir/core/build.h"
#include "ir/core/scalar.h"

#include <setjmp.h>

#include <cmocka.h>

#define assert_facts(b, value, low, high, divisor)                                                                     \
    do {                                                                                                               \
        const Value *subject = (value);                                                                                \
        IntFacts found = facts_of(analyse(b), subject);                                                                \
        assert_int_equal(found.min, low);                                                                              \
        assert_int_equal(found.max, high);                                                                             \
        assert_int_equal(found.multiple, divisor);                                                                     \
    } while (0)

static Builder new_kernel(Arena *arena)
{
    Kernel *kernel = kernel_create(arena, "test", (Span){0});
    return builder_at_end(kernel, kernel->body);
}

static int set_up(void **state)
{
    Arena *arena = arena_create();
    Builder b = new_kernel(arena);
    *state = arena_copy(arena, &b, sizeof b);
    return 0;
}

static int tear_down(void **state)
{
    arena_destroy(((Builder *)*state)->kernel->arena);
    return 0;
}

static Facts *analyse(const Builder *b)
{
    return facts_compute(b->kernel->arena, b->kernel);
}

static Value *parameter(Builder *b, OpKind kind, Elem elem)
{
    return build_value(b, kind, type_scalar(elem), NULL, 0);
}

static Value *with(Builder *b, OpKind kind, Value *x, int64_t number)
{
    return build_binary(b, kind, x, build_const(b, x->type.elem, (uint64_t)number));
}

/* A `for` that carries `count` values from 0, and a builder for its body. */
static Builder begin_loop(Builder *b, Value *low, Value *high, Value *step, int count)
{
    Value *zero = build_i64(b, 0);
    Op *loop = build_op(b, OP_FOR, OPERANDS(low, high, step));
    block_add_argument(b->kernel, loop->regions[0], zero->type);
    for (int i = 0; i < count; i++) {
        op_add_operand(b->kernel, loop, zero);
        block_add_argument(b->kernel, loop->regions[0], zero->type);
        op_add_result(b->kernel, loop, zero->type);
    }
    return builder_at_end(b->kernel, loop->regions[0]);
}

static Value *loop_variable(Builder *b, Value *low, Value *high, Value *step)
{
    Builder body = begin_loop(b, low, high, step, 0);
    build_op(&body, OP_YIELD, NULL, 0);
    return argument(body.block, 0);
}

static void extents_gain_from_their_tensors(void **state)
{
    Builder *b = *state;
    Value *rows = parameter(b, OP_EXTENT, ELEM_I64), *columns = parameter(b, OP_SCALAR, ELEM_I64);
    Value *twice = with(b, OP_MUL, rows, 2);
    assert_facts(b, rows, 0, INT64_MAX, 1);
    assert_facts(b, twice, INT64_MIN, INT64_MAX - 1, 2);

    Op *tensor = build_value(b, OP_TENSOR, type_tensor(ELEM_BF16, 2), OPERANDS(rows, columns))->def;
    assert_facts(b, columns, 0, INT64_MAX, 1);
    attr_set(b->kernel, tensor, ATTR_BOUNDED, 1);
    attr_set(b->kernel, tensor, ATTR_CONTIGUOUS, 1);
    attr_set(b->kernel, tensor, ATTR_ALIGNED, 16);
    assert_facts(b, columns, 1, 1 << 30, 1);
    attr_set(b->kernel, tensor, ATTR_WHOLE, 1);
    assert_facts(b, columns, 8, 1 << 30, 8);
    assert_facts(b, twice, 2, (int64_t)1 << 31, 2);
}

static void wrapping_keeps_only_the_divisor(void **state)
{
    Builder *b = *state;
    Value *iota = build_value(b, OP_IOTA, type_tile(ELEM_I32, (Shape){1, {100}}), NULL, 0);
    Value *scaled = with(b, OP_MUL, iota, 4);
    assert_facts(b, build_broadcast(b, scaled, (Shape){2, {3, 100}}), 0, 396, 4);
    assert_facts(b, build_convert(b, scaled, ELEM_I8), -128, 124, 4);
    assert_facts(b, build_convert(b, with(b, OP_SUB, scaled, 4), ELEM_U64), INT64_MIN, INT64_MAX, 4);
    assert_facts(b, with(b, OP_MOD, scaled, 4), 0, 0, 1 << 30);
    assert_facts(b, with(b, OP_LT, scaled, 397), 1, 1, 1);
}

static void loop_variables_stay_within_their_range(void **state)
{
    Builder *b = *state;
    Value *zero = build_i64(b, 0), *hundred = build_i64(b, 100), *any = parameter(b, OP_SCALAR, ELEM_I64);
    assert_facts(b, loop_variable(b, zero, hundred, build_i64(b, 16)), 0, 96, 16);
    assert_facts(b, loop_variable(b, hundred, zero, build_i64(b, -2)), 2, 100, 2);
    assert_facts(b, loop_variable(b, zero, hundred, any), 0, 100, 1);

    Value *up = loop_variable(b, zero, any, build_i64(b, 1)), *either_way = loop_variable(b, zero, any, any);
    Value *next = with(b, OP_ADD, up, 1);
    assert_true(facts_prove_less(analyse(b), up, any));
    assert_true(facts_prove_at_most(analyse(b), next, any));
    assert_false(facts_prove_less(analyse(b), next, any));
    assert_false(facts_prove_at_most(analyse(b), either_way, any));
}

static void carried_values_hold_for_every_trip(void **state)
{
    Builder *b = *state;
    Builder body = begin_loop(b, build_i64(b, 0), parameter(b, OP_SCALAR, ELEM_I64), build_i64(b, 1), 2);
    Value *slot = argument(body.block, 1), *offset = argument(body.block, 2);
    Value *next[] = {with(&body, OP_MOD, with(&body, OP_ADD, slot, 1), 3), with(&body, OP_ADD, offset, 24)};
    build_op(&body, OP_YIELD, next, 2);
    assert_facts(b, slot, 0, 2, 1);
    assert_facts(b, result(body.block->owner, 0), 0, 2, 1);
    assert_facts(b, offset, INT64_MIN, INT64_MAX - 7, 8);
}

static void a_long_chain_of_carried_values_is_not_cut_short(void **state)
{
    enum { LINKS = 40 };
    Builder *b = *state;
    Builder body = begin_loop(b, build_i64(b, 0), build_i64(b, 100), build_i64(b, 1), LINKS);
    Value *next[LINKS];
    for (int i = 0; i < LINKS; i++)
        next[i] = i + 1 < LINKS ? argument(body.block, i + 2) : build_i64(&body, 7);
    build_op(&body, OP_YIELD, next, LINKS);
    IntFacts first = facts_of(analyse(b), result(body.block->owner, 0));
    assert_true(first.min <= 0 && first.max >= 7 && first.multiple == 1);
}

static uint64_t draw(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}

/* Mostly a number near zero, a power of two or an end of the type. */
static uint64_t draw_number(uint64_t *seed, Elem elem)
{
    uint64_t high = draw(seed) << 32, power = (uint64_t)1 << draw(seed) % 64;
    uint64_t bases[] = {0, 0, 8, power, -power, scalar_min(elem), scalar_max(elem), high | draw(seed)};
    uint64_t base = bases[draw(seed) % LENGTH(bases)];
    return scalar_wrap(elem, draw(seed) % 2 ? base : base + draw(seed) % 9 - 4);
}

static Value *draw_value(Builder *b, uint64_t *seed, const Values *values, Elem elem)
{
    if (draw(seed) % 3 == 0)
        return build_const(b, elem, draw_number(seed, elem));
    return build_convert(b, values->items[draw(seed) % (uint64_t)values->count], elem);
}

static Value *draw_operation(Builder *b, uint64_t *seed, const Values *values, Elem elem)
{
    OpKind kind = (OpKind)(OP_ADD + draw(seed) % (OP_SELECT - OP_ADD + 1));
    Value *x = draw_value(b, seed, values, elem), *y = draw_value(b, seed, values, elem);
    if (kind == OP_SELECT)
        return build_select(b, draw_value(b, seed, values, ELEM_BOOL), x, y);
    if (!elem_is(elem, op_info[kind].classes))
        return x;
    return op_info[kind].operands == 1 ? build_unary(b, kind, x) : build_binary(b, kind, x, y);
}

static uint64_t evaluate(const Op *op, const uint64_t *bits, uint64_t *seed)
{
    Elem elem = result(op, 0)->type.elem;
    if (op->operand_count == 0)
        return op->kind == OP_CONST ? (uint64_t)attr_int(op, ATTR_BITS, 0) : draw_number(seed, elem);
    uint64_t operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = bits[operand(op, i)->id];
    return scalar_evaluate(op->kind, elem, operand(op, op->operand_count - 1)->type.elem, operands);
}

static void check_one_run(const Kernel *kernel, const Facts *facts, uint64_t *seed)
{
    uint64_t *bits = NEW_ARRAY(kernel->arena, uint64_t, kernel->ids);
    FOR_OPS (op, kernel->body) {
        int64_t value = (int64_t)(bits[result(op, 0)->id] = evaluate(op, bits, seed));
        IntFacts known = facts_of(facts, result(op, 0));
        if (value < known.min || value > known.max || value % known.multiple != 0)
            fail_msg("%s gave %lld, against its facts", op_info[op->kind].name, (long long)value);
        if (op->kind == OP_LT && facts_prove_less(facts, operand(op, 0), operand(op, 1)))
            assert_true(value);
        if (op->kind == OP_LE && facts_prove_at_most(facts, operand(op, 0), operand(op, 1)))
            assert_true(value);
    }
}

static void random_expressions_obey_their_facts(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int program = 0; program < 3000; program++) {
        Arena *arena = arena_create();
        Builder b = new_kernel(arena);
        Values values = {0};
        Elem usual = (Elem)(draw(&seed) % (ELEM_U64 + 1));
        for (int i = 0; i < 30; i++) {
            Elem elem = draw(&seed) % 4 ? usual : (Elem)(draw(&seed) % (ELEM_U64 + 1));
            Value *value = i < 3 ? parameter(&b, OP_SCALAR, elem) : draw_operation(&b, &seed, &values, elem);
            PUSH(arena, &values, value);
        }
        const Facts *facts = analyse(&b);
        for (int run = 0; run < 20; run++)
            check_one_run(b.kernel, facts, &seed);
        arena_destroy(arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(extents_gain_from_their_tensors, set_up, tear_down),
        cmocka_unit_test_setup_teardown(wrapping_keeps_only_the_divisor, set_up, tear_down),
        cmocka_unit_test_setup_teardown(loop_variables_stay_within_their_range, set_up, tear_down),
        cmocka_unit_test_setup_teardown(carried_values_hold_for_every_trip, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_long_chain_of_carried_values_is_not_cut_short, set_up, tear_down),
        cmocka_unit_test(random_expressions_obey_their_facts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
