/* Brings loops to one form, so that later passes need know only that one.
 *
 *     a leading `break`                              becomes part of the loop's own test
 *     a `while` that compares an induction variable  becomes a `for`
 *     a `for` whose products branch on its variable  becomes two loops in a row, one for each arm
 *
 * Integers wrap, so a comparison is solved for the variable only where no step of it can. */
#include "passes/simplify/simplifier.h"

#include "passes/pass.h"

#include <math.h>

enum { MAX_DEPTH = 8, MAX_TESTS = 8, MAX_PREFIX = 32 };

/* No loop lives to run so many iterations; and below `roomy`, sums of a few i64s cannot overflow. */
static const double most_iterations = 0x1p46, roomy = 0x1p60;

static double magnitude(const Simplifier *s, const Value *value)
{
    IntFacts facts = facts_of(s->facts, value);
    return fmax(fabs((double)facts.min), fabs((double)facts.max));
}

/* scale * variable + constant + offset, on true integers. */
typedef struct Linear {
    bool known;
    int64_t scale, constant;
    Value *offset; /* an i64 from outside the loop, or null */
    double size;   /* bounds the constant and the offset together */
    double reach;  /* nothing wraps while the variable's magnitude is at most this */
} Linear;

static Linear combine(Simplifier *s, OpKind kind, Linear x, Linear y)
{
    int sign = kind == OP_SUB ? -1 : 1;
    Value *offset = !y.offset ? x.offset
                    : !x.offset && kind == OP_ADD
                        ? y.offset
                        : build_binary(&s->at, kind, x.offset ? x.offset : build_i64(&s->at, 0), y.offset);
    return (Linear){true,   x.scale + sign * y.scale, x.constant + sign * y.constant,
                    offset, x.size + y.size,          fmin(x.reach, y.reach)};
}

static Linear as_linear(Simplifier *s, const Op *loop, const Value *variable, Value *value, int depth)
{
    const Op *op = value->def;
    if (!type_is_scalar(value->type) || !elem_is(value->type.elem, CLASS_SIGNED) || depth > MAX_DEPTH)
        return (Linear){0};
    if (value == variable)
        return (Linear){true, .scale = 1, .reach = INFINITY};
    IntFacts facts = facts_of(s->facts, value);
    if (facts.min == facts.max && magnitude(s, value) <= INT32_MAX)
        return (Linear){true, .constant = facts.min, .size = magnitude(s, value), .reach = INFINITY};
    if (!defined_inside(value, loop))
        return (Linear){true, .offset = build_convert(&s->at, value, ELEM_I64), magnitude(s, value), INFINITY};
    if (!op || (op->kind != OP_CONVERT && op->kind != OP_ADD && op->kind != OP_SUB && op->kind != OP_MUL))
        return (Linear){0};

    Linear x = as_linear(s, loop, variable, operand(op, 0), depth + 1);
    Linear y = op->kind == OP_CONVERT ? x : as_linear(s, loop, variable, operand(op, 1), depth + 1);
    if (!x.known || !y.known || x.size + y.size > roomy || (op->kind == OP_MUL && (y.scale || y.offset || x.offset)))
        return (Linear){0};
    if (op->kind == OP_MUL && (fabs((double)x.scale) + x.size) * y.size > roomy / 1024)
        return (Linear){0};
    if (op->kind == OP_MUL)
        x = (Linear){true, x.scale * y.constant, x.constant * y.constant, NULL, x.size * y.size, x.reach};
    else if (op->kind != OP_CONVERT)
        x = combine(s, op->kind, x, y);
    double largest = ldexp(1, 8 * elem_bytes(value->type.elem) - 1) - (value->type.elem == ELEM_I64 ? roomy : 1);
    x.reach = fmin(x.reach, (largest - x.size) / fmax(1, fabs((double)x.scale)));
    return x;
}

/* A condition that holds just where the variable is below `limit`, or just where it is not. */
typedef struct Threshold {
    Value *limit; /* null if there is none */
    bool below;
    double size, reach;
} Threshold;

/* The limit comes with `shift` added. */
static Threshold as_threshold(Simplifier *s, const Op *loop, const Value *variable, const Op *test, int64_t shift)
{
    if (!test || (test->kind != OP_LT && test->kind != OP_LE))
        return (Threshold){0};
    Linear left = as_linear(s, loop, variable, operand(test, 0), 0);
    Linear right = as_linear(s, loop, variable, operand(test, 1), 0);
    if (!left.known || !right.known || left.scale == right.scale)
        return (Threshold){0};

    /* x <= y is x < y + 1, and x < y is not y < x + 1. */
    bool below = left.scale > right.scale;
    Linear room = below ? combine(s, OP_SUB, right, left) : combine(s, OP_SUB, left, right);
    int64_t constant = room.constant + ((test->kind == OP_LE) == below) - shift * room.scale;
    bool is_exact = constant == 0 && !(below ? left : right).offset;
    if (room.size > roomy && !is_exact)
        return (Threshold){0};
    Value *limit = build_i64(&s->at, constant);
    limit = room.offset ? build_binary(&s->at, OP_ADD, room.offset, limit) : limit;
    limit = build_binary(&s->at, OP_CDIV, limit, build_i64(&s->at, -room.scale));
    return (Threshold){limit, below, room.size / (double)-room.scale + fabs((double)shift) + 2, room.reach};
}

static bool list_terms(Simplifier *s, Value *condition, Values *terms)
{
    const Op *both = defined_by(condition, OP_AND);
    if (!is_constant(condition, true) && !both)
        PUSH(s->at.kernel->arena, terms, condition);
    return terms->count <= MAX_TESTS &&
           (!both || (list_terms(s, operand(both, 0), terms) && list_terms(s, operand(both, 1), terms)));
}

static int64_t constant_step(const Simplifier *s, Carried carried)
{
    const Op *op = carried.next->value->def;
    if (!op || (op->kind != OP_ADD && op->kind != OP_SUB) || operand(op, 0) != carried.inside ||
        !type_is_scalar(carried.inside->type) || !elem_is(carried.inside->type.elem, CLASS_SIGNED))
        return 0;
    IntFacts step = facts_of(s->facts, operand(op, 1));
    return step.min != step.max || magnitude(s, operand(op, 1)) > 0x1p16 ? 0
           : op->kind == OP_ADD                                          ? step.min
                                                                         : -step.min;
}

/* Whether it is the test by which a `for` with a `break` notices that its variable has overflowed. */
static bool tests_overflow(const Op *test, Carried carried, bool upward)
{
    return test && test->kind == OP_LT && operand(test, !upward) == carried.inside &&
           operand(test, upward) == carried.next->value;
}

/* The bound of a `for` that runs as the `while` does once it has started, if this is its induction variable. */
static Value *find_bound(Simplifier *s, const Op *loop, Values terms, Carried carried, int64_t step)
{
    Value *bound = NULL;
    double start = magnitude(s, carried.initial->value);
    double furthest = start + fabs((double)step) * most_iterations;
    double reach = as_linear(s, loop, carried.inside, carried.next->value, 0).reach;
    FOR_EACH (term, &terms) {
        if (tests_overflow((*term)->def, carried, step > 0))
            continue;
        Threshold threshold = as_threshold(s, loop, carried.inside, (*term)->def, step - (step < 0));
        if (!threshold.limit || threshold.below != (step > 0))
            return NULL;
        bound = bound ? build_binary(&s->at, step > 0 ? OP_MIN : OP_MAX, bound, threshold.limit) : threshold.limit;
        furthest = fmin(furthest, fmax(start, threshold.size));
        reach = fmin(reach, threshold.reach);
    }
    return furthest <= reach ? bound : NULL;
}

static void make_counted(Simplifier *s, Op *loop, Carried induction, int64_t step, Value *bound)
{
    Builder *b = &s->at;
    Value *low = build_convert(b, induction.initial->value, ELEM_I64);
    Value *past_first = build_binary(b, OP_ADD, low, build_i64(b, step > 0 ? 1 : -1));
    Value *high =
        build_select(b, operand(loop, 0), build_binary(b, step > 0 ? OP_MAX : OP_MIN, bound, past_first), low);
    Op *counted = build_op(b, OP_FOR, OPERANDS(low, high, build_i64(b, step)));
    attrs_copy(b->kernel, counted, loop);
    counted->span = loop->span;

    Builder body = builder_at_end(b->kernel, counted->regions[0]);
    Value *variable = block_add_argument(b->kernel, body.block, low->type);
    replace_uses(induction.inside, build_convert(&body, variable, induction.inside->type.elem));
    move_body(&body, loop->regions[0]);
    Op *end = build_op(&body, OP_YIELD, NULL, 0);
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        op_add_operand(b->kernel, counted, carried.initial->value);
        op_add_operand(b->kernel, end, carried.next->value);
        replace_uses(carried.inside, block_add_argument(b->kernel, body.block, carried.inside->type));
        replace_uses(carried.result, op_add_result(b->kernel, counted, carried.result->type));
    }
    op_erase(loop);
}

static bool count_iterations(Simplifier *s, Op *loop, Values terms)
{
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        int64_t step = constant_step(s, carried);
        Value *bound = step ? find_bound(s, loop, terms, carried, step) : NULL;
        if (bound) {
            make_counted(s, loop, carried, step, bound);
            return true;
        }
    }
    return false;
}

static bool is_scalar_work(const Op *op)
{
    return is_repeatable(op) && !op_info[op->kind].regions && op->results.count == 1 &&
           type_is_scalar(result(op, 0)->type);
}

/* The branch that holds all of an iteration's work, if the loop ends where it is not taken, as it was. */
static Op *find_guard(const Op *loop, Values terms)
{
    Op *guard = NULL;
    int prefix = 0;
    FOR_OPS (op, loop->regions[0]) {
        if (op->kind == OP_IF && !guard && op->regions[1]->first == op->regions[1]->last)
            guard = op;
        else if (op->kind != OP_YIELD && (!is_scalar_work(op) || (!guard && ++prefix > MAX_PREFIX)))
            return NULL;
    }
    bool ends = false;
    FOR_EACH (term, &terms)
        ends |= guard && *term == operand(guard, 0);
    for (int i = 0; ends && i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        const Value *next = carried.next->value;
        ends = !carried.result->uses ||
               (next->def == guard && operand(guard->regions[1]->last, next->index) == carried.inside);
    }
    return ends ? guard : NULL;
}

/* Has `test` also ask what the guard would say of the carried values that follow it among the operands. */
static void test_guard(Kernel *kernel, const Op *loop, const Op *guard, Op *test)
{
    ValueMap map = {.arena = kernel->arena};
    FOR_EACH (each, &loop->regions[0]->arguments)
        value_map_set(&map, *each, operand(test, 1 + (*each)->index));
    Builder b = builder_before(kernel, test);
    for (const Op *op = loop->regions[0]->first; op != guard; op = op->next)
        op_clone(&b, op, &map);
    use_set(&test->operands[0], build_binary(&b, OP_AND, operand(test, 0), value_map_apply(&map, operand(guard, 0))));
}

static void test_at_end(Simplifier *s, Op *loop, Op *guard)
{
    Value *condition = operand(guard, 0);
    Value *truth = build_bool(&s->at, true);
    FOR_USES (use, condition) {
        const Op *user = op_ancestor_in(use->user, guard->block);
        if (user && user != guard && comes_before(guard, user))
            use_set(use, truth);
    }
    test_guard(s->at.kernel, loop, guard, loop);
    test_guard(s->at.kernel, loop, guard, guard->block->last);
    use_set(&guard->operands[0], truth);
}

/* The branch that holds all of the loop's products and inner loops, or null. */
static Op *find_heavy_branch(const Op *loop)
{
    Op *branch = NULL;
    FOR_OPS (op, loop->regions[0]) {
        if (!op_contains(op, MULTIPLIES | LOOP | EXPLICIT))
            continue;
        if (branch || op->kind != OP_IF || !op_contains(op, MULTIPLIES))
            return NULL;
        branch = op;
    }
    return branch;
}

static bool split_at_threshold(Simplifier *s, Op *loop)
{
    Op *branch = find_heavy_branch(loop);
    Value *variable = argument(loop->regions[0], 0);
    Value *low = operand(loop, 0);
    Value *step = operand(loop, 2);
    if (!branch || facts_of(s->facts, step).min <= 0 || magnitude(s, step) > INT32_MAX || magnitude(s, low) > roomy ||
        magnitude(s, operand(loop, 1)) > roomy)
        return false;
    Threshold threshold = as_threshold(s, loop, variable, operand(branch, 0)->def, 0);
    if (!threshold.limit || magnitude(s, variable) > threshold.reach)
        return false;

    Builder *b = &s->at;
    Value *middle = build_binary(b, OP_MIN, threshold.limit, operand(loop, 1));
    Value *length = build_binary(b, OP_SUB, build_binary(b, OP_MAX, middle, low), low);
    Value *rest = build_binary(b, OP_ADD, low, build_binary(b, OP_MUL, build_binary(b, OP_CDIV, length, step), step));
    Value *sides[] = {build_bool(b, threshold.below), build_bool(b, !threshold.below)};
    use_set(&branch->operands[0], sides[0]);
    Op *first = op_clone(b, loop, &(ValueMap){.arena = b->kernel->arena});
    use_set(&first->operands[1], middle);
    use_set(&branch->operands[0], sides[1]);
    use_set(&loop->operands[0], rest);
    FOR_EACH (each, &first->results)
        use_set(loop_carried(loop, (*each)->index).initial, *each);
    return true;
}

bool canonicalize_loop(Simplifier *s, Op *loop)
{
    if (attr_has(loop, ATTR_POINTS))
        return false;
    if (loop->kind == OP_FOR)
        return split_at_threshold(s, loop);
    Values terms = {0};
    if (!list_terms(s, operand(loop->regions[0]->last, 0), &terms))
        return false;
    Op *guard = find_guard(loop, terms);
    if (!guard)
        return count_iterations(s, loop, terms);
    test_at_end(s, loop, guard);
    return true;
}
