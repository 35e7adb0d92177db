/* Makes masks cheap. Most compare positions: a 64-bit scalar, plus a tile of small offsets.
 *
 * Then only the scalars' difference matters, and once that is clamped, 32 bits do. And such a mask is usually all true,
 * as everywhere but on the diagonal of causal attention: one comparison of its extremes tells, and a branch skips the
 * rest. Splitting the loop would need no branch, but a copy of the body for each edge that the mask has. */
#include "ir/analysis/indices.h"
#include "ir/target/transfer.h"
#include "passes/plan/tiling.h"

enum { WORTHWHILE_ELEMENTS = 2048, MAX_STEPS = 64, MAX_OFFSET = 1 << 28, MAX_DISTANCE = 2 * MAX_OFFSET };

/* No sum of two bases overflows. */
static const int64_t max_base = INT64_C(1) << 56;

typedef struct Prover {
    Builder b;
    const Facts *facts;
    int steps;
} Prover;

/* One side of a comparison. */
typedef struct Side {
    Value *base; /* an i64 scalar; null if the side is not of this form */
    Polynomial offsets;
    Interval reach; /* of the offsets */
} Side;

static bool lies_within(Interval range, int64_t limit)
{
    return range.min > -limit && range.max < limit;
}

static Value *build_within(Builder *b, Value *x, int64_t limit)
{
    return build_binary(b, OP_MIN, build_binary(b, OP_MAX, x, build_i64(b, -limit)), build_i64(b, limit));
}

/* A scalar beyond the other side's reach compares as any other such does, so it may be clamped. */
static Side side_of(Prover *p, const Op *comparison, int which)
{
    Value *value = operand(comparison, which);
    Frame frame = {p->facts, result(comparison, 0)->type.shape};
    if (!elem_is(value->type.elem, CLASS_SIGNED))
        return (Side){0};
    if (type_is_scalar(value->type)) {
        Value *base = build_convert(&p->b, value, ELEM_I64);
        bool is_near = lies_within(range_of(&frame, value), max_base);
        return (Side){.base = is_near ? base : build_within(&p->b, base, 2 * max_base)};
    }
    Placement whole = placement_at(&frame, 0, frame.shape.rank);
    Index index = index_of(&frame, value, whole);
    if (!index_is_exact(&frame, value, &index))
        return (Side){0};
    Polynomial base = polynomial_part(&index.polynomial, false);
    Side side = {.offsets = polynomial_part(&index.polynomial, true)};
    side.reach = polynomial_range(&frame, &side.offsets);
    if (lies_within(side.reach, MAX_OFFSET) && lies_within(polynomial_range(&frame, &base), max_base))
        side.base = build_polynomial(&p->b, &frame, &base, ELEM_I64);
    return side;
}

static Value *build_offsets(Prover *p, Value *value, const Side *side)
{
    FOR_TERMS (term, &side->offsets) {
        if (term->tile)
            return build_binary(&p->b, OP_SUB, build_convert(&p->b, value, ELEM_I32),
                                build_convert(&p->b, side->base, ELEM_I32));
    }
    return build_polynomial(&p->b, &(Frame){p->facts, value->type.shape}, &side->offsets, ELEM_I32);
}

static void narrow_comparison(Prover p, Op *op)
{
    Side x = side_of(&p, op, 0), y = side_of(&p, op, 1);
    if (!x.base || !y.base)
        return;
    Value *distance = build_within(&p.b, build_binary(&p.b, OP_SUB, y.base, x.base), MAX_DISTANCE);
    Value *left = build_offsets(&p, operand(op, 0), &x), *right = build_offsets(&p, operand(op, 1), &y);
    right = build_binary(&p.b, OP_ADD, right, build_convert(&p.b, distance, ELEM_I32));
    op_replace(op, build_broadcast(&p.b, build_binary(&p.b, op->kind, left, right), result(op, 0)->type.shape));
}

static bool is_wide(const Facts *facts, const Value *value)
{
    return value->type.elem == ELEM_I64 && !lies_within(range_of(&(Frame){.facts = facts}, value), INT32_MAX);
}

void narrow_comparisons(PassContext *cx)
{
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    for (OpKind kind = OP_EQ; kind <= OP_LE; kind++) {
        Ops comparisons = collect_ops(cx->scratch, cx->kernel->body, kind);
        FOR_EACH (each, &comparisons) {
            if (!type_is_scalar(result(*each, 0)->type) &&
                (is_wide(facts, operand(*each, 0)) || is_wide(facts, operand(*each, 1))))
                narrow_comparison((Prover){builder_before(cx->kernel, *each), facts, 0}, *each);
        }
    }
}

/* A scalar that holds only if every element of `mask` is `truth`; null if none is known. */
static Value *is_everywhere(Prover *p, Value *mask, bool truth)
{
    const Op *op = mask->def;
    if (type_is_scalar(mask->type))
        return truth ? mask : build_unary(&p->b, OP_NOT, mask);
    if (!op || ++p->steps > MAX_STEPS)
        return NULL;
    if (op_is(op, REARRANGES) || op->kind == OP_NOT)
        return is_everywhere(p, operand(op, 0), truth != (op->kind == OP_NOT));

    if (op->kind == OP_AND || op->kind == OP_OR) {
        Value *x = is_everywhere(p, operand(op, 0), truth);
        Value *y = is_everywhere(p, operand(op, 1), truth);
        bool needs_both = (op->kind == OP_AND) == truth;
        return x && y ? build_binary(&p->b, needs_both ? OP_AND : OP_OR, x, y) : needs_both ? NULL : x ? x : y;
    }
    if (op->kind != OP_LT && op->kind != OP_LE)
        return NULL;
    Side low = side_of(p, op, !truth), high = side_of(p, op, truth);
    if (!low.base || !high.base)
        return NULL;
    return build_binary(
        &p->b, (op->kind == OP_LT) == truth ? OP_LT : OP_LE,
        build_binary(&p->b, OP_ADD, low.base, build_i64(&p->b, (int64_t)(low.reach.max - high.reach.min))), high.base);
}

/* The special function unit takes several cycles an element. A reduction can fill them, but not from beyond a branch:
 * so it goes ahead on the unmasked elements, and is done again where the mask is not idle. */
static void reduce_ahead(PassContext *cx, Op *branch, Value *usual)
{
    Op *reduce = NULL;
    FOR_USES (use, result(branch, 0)) {
        if (use->user->kind == OP_REDUCE && use->user->operand_count == 1 && use->user->block == branch->block)
            reduce = use->user;
    }
    if (!reduce || !usual->def || !op_is(usual->def, ELEMENTWISE) || !op_is(usual->def, COSTLY))
        return;
    Value *reduced = op_add_result(cx->kernel, branch, result(reduce, 0)->type);
    for (int arm = 0; arm < 2; arm++) {
        Op *yield = branch->regions[arm]->last;
        Builder b = builder_before(cx->kernel, arm ? yield : branch);
        Op *copy = op_clone(&b, reduce, &(ValueMap){.arena = cx->scratch});
        use_set(&copy->operands[0], operand(yield, 0));
        op_add_operand(cx->kernel, yield, result(copy, 0));
    }
    op_replace(reduce, reduced);
}

/* A histogram does so little for each key that it pays to have one in each arm. Narrow keys are widened there too, so
 * as not to fill the registers ahead of the branch; and loaded there, unless a loop might load them early. */
static void count_in_arms(PassContext *cx, Op *branch, Value *keys)
{
    Op *histogram = result(branch, 0)->uses->user;
    Op *load = op_widens(keys->def) ? defined_by(operand(keys->def, 0), OP_LOAD) : NULL;
    for (int arm = 0; arm < 2; arm++) {
        Builder b = builder_at_start(cx->kernel, branch->regions[arm]);
        ValueMap map = {.arena = cx->scratch};
        if (load && load->block == branch->block && !source_loop(load) && !tensor_changes(load, operand(load, 0)))
            op_clone(&b, load, &map);
        if (load)
            op_clone(&b, keys->def, &map);
        FOR_USES (use, keys) {
            if (use->user->block == b.block)
                use_set(use, value_map_apply(&map, keys));
        }
        Op *yield = b.block->last;
        b = builder_before(cx->kernel, yield);
        Op *copy = op_clone(&b, histogram, &(ValueMap){.arena = cx->scratch});
        use_set(&copy->operands[0], operand(yield, 0));
        use_set(&yield->operands[0], result(copy, 0));
    }
    result(branch, 0)->type = result(histogram, 0)->type;
    op_replace(histogram, result(branch, 0));
}

static bool is_only_counted(const Value *tile)
{
    return has_one_use(tile) && tile->uses->user->kind == OP_HISTOGRAM;
}

static void skip_when_idle(PassContext *cx, const Facts *facts, Op *select)
{
    Kernel *kernel = cx->kernel;
    uint64_t fill = 0;
    bool usually = !constant_bits(operand(select, 1), &fill);
    Value *usual = operand(select, usually ? 1 : 2);
    Prover prover = {builder_before(kernel, select), facts, 0};
    Value *idle = type_is_scalar(usual->type) ? NULL : is_everywhere(&prover, operand(select, 0), usually);
    if (!idle)
        return;

    Op *branch = build_op(&prover.b, OP_IF, OPERANDS(idle));
    replace_uses(result(select, 0), op_add_result(kernel, branch, usual->type));
    Builder b = builder_at_end(kernel, branch->regions[0]);
    build_op(&b, OP_YIELD, OPERANDS(usual));
    b = builder_at_end(kernel, branch->regions[1]);
    op_move(&b, select);
    build_op(&b, OP_YIELD, OPERANDS(result(select, 0)));
    if (is_only_counted(result(branch, 0)))
        count_in_arms(cx, branch, usual);
    else
        reduce_ahead(cx, branch, usual);
}

void skip_idle_masks(PassContext *cx)
{
    Ops selects = collect_ops(cx->scratch, cx->kernel->body, OP_SELECT);
    const Facts *facts = selects.count ? facts_compute(cx->scratch, cx->kernel) : NULL;
    FOR_EACH (each, &selects) {
        Type type = result(*each, 0)->type;
        bool is_large = shape_elements(operand(*each, 0)->type.shape) >= WORTHWHILE_ELEMENTS;
        if ((is_large && source_loop(*each) && elem_is(type.elem, CLASS_FLOAT)) || is_only_counted(result(*each, 0)))
            skip_when_idle(cx, facts, *each);
    }
}
