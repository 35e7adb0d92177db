/* Makes masks cheap. Most compare positions: a 64-bit scalar, plus a tile of small offsets.
 *
 * Then only the scalars' difference matters, and once that is clamped, 32 bits do. And such a mask is usually all true,
 * as everywhere but on the diagonal of causal attention: one comparison of its extremes tells, and a branch skips the
 * rest. Splitting the loop would need no branch, but a copy of the body for each edge that the mask has. */
#include "ir/analysis/facts.h"
#include "passes/plan/tiling.h"

enum { WORTHWHILE_ELEMENTS = 2048, MAX_STEPS = 64, MAX_OFFSET = 1 << 22, MAX_DISTANCE = 2 * MAX_STEPS * MAX_OFFSET };

typedef struct Prover {
    Builder b;
    const Facts *facts;
    int steps;
} Prover;

typedef struct Positions {
    Value *base;    /* an i64 scalar; null if the tile is not of this form */
    Value *offsets; /* i32: a tile, or a scalar */
    int64_t min, max;
} Positions;

static bool lies_within(const Prover *p, const Value *value, int64_t limit)
{
    IntFacts facts = facts_of(p->facts, value);
    return facts.min > -limit && facts.max < limit;
}

static Positions as_positions(Prover *p, Value *value)
{
    Builder *b = &p->b;
    const Op *op = value->def;
    Elem elem = value->type.elem;
    if ((elem != ELEM_I32 && elem != ELEM_I64) || ++p->steps > MAX_STEPS || !lies_within(p, value, INT64_C(1) << 56))
        return (Positions){0};
    if (type_is_scalar(value->type))
        return (Positions){build_convert(b, value, ELEM_I64), build_const(b, ELEM_I32, 0), 0, 0};

    OpKind kind = op ? op->kind : OP_YIELD;
    if (kind == OP_CONVERT && elem == ELEM_I64 && operand(op, 0)->type.elem == ELEM_I32)
        return as_positions(p, operand(op, 0));
    if (kind == OP_BROADCAST || kind == OP_RESHAPE) {
        Positions x = as_positions(p, operand(op, 0));
        if (x.base && !type_is_scalar(x.offsets->type))
            x.offsets = (kind == OP_BROADCAST ? build_broadcast : build_reshape)(b, x.offsets, value->type.shape);
        return x;
    }
    /* Facts give a type's whole range to whatever may wrap. */
    if ((kind == OP_ADD || kind == OP_SUB) && (elem == ELEM_I64 || lies_within(p, value, INT32_MAX))) {
        Positions x = as_positions(p, operand(op, 0));
        Positions y = as_positions(p, operand(op, 1));
        if (!x.base || !y.base)
            return (Positions){0};
        return (Positions){build_binary(b, kind, x.base, y.base), build_binary(b, kind, x.offsets, y.offsets),
                           kind == OP_ADD ? x.min + y.min : x.min - y.max,
                           kind == OP_ADD ? x.max + y.max : x.max - y.min};
    }
    IntFacts facts = facts_of(p->facts, value);
    return lies_within(p, value, MAX_OFFSET)
               ? (Positions){build_i64(b, 0), build_convert(b, value, ELEM_I32), facts.min, facts.max}
               : (Positions){0};
}

static void narrow_comparison(Prover p, Op *op)
{
    Positions x = as_positions(&p, operand(op, 0));
    Positions y = as_positions(&p, operand(op, 1));
    if (!x.base || !y.base)
        return;
    Value *distance = build_binary(&p.b, OP_SUB, y.base, x.base);
    distance = build_binary(&p.b, OP_MAX, distance, build_i64(&p.b, -MAX_DISTANCE));
    distance = build_binary(&p.b, OP_MIN, distance, build_i64(&p.b, MAX_DISTANCE));
    Value *shifted = build_binary(&p.b, OP_ADD, y.offsets, build_convert(&p.b, distance, ELEM_I32));
    op_replace(op, build_broadcast(&p.b, build_binary(&p.b, op->kind, x.offsets, shifted), result(op, 0)->type.shape));
}

void narrow_comparisons(PassContext *cx)
{
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    for (OpKind kind = OP_EQ; kind <= OP_LE; kind++) {
        Ops comparisons = collect_ops(cx->scratch, cx->kernel->body, kind);
        FOR_EACH (each, &comparisons) {
            Prover p = {builder_before(cx->kernel, *each), facts, 0};
            if (operand(*each, 0)->type.elem == ELEM_I64 && !type_is_scalar(result(*each, 0)->type) &&
                !(lies_within(&p, operand(*each, 0), INT32_MAX) && lies_within(&p, operand(*each, 1), INT32_MAX)))
                narrow_comparison(p, *each);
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
    Positions low = as_positions(p, operand(op, !truth));
    Positions high = as_positions(p, operand(op, truth));
    if (!low.base || !high.base)
        return NULL;
    return build_binary(&p->b, (op->kind == OP_LT) == truth ? OP_LT : OP_LE,
                        build_binary(&p->b, OP_ADD, low.base, build_i64(&p->b, low.max - high.min)), high.base);
}

static void skip_when_idle(Kernel *kernel, const Facts *facts, Op *select)
{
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
}

void skip_idle_masks(PassContext *cx)
{
    Ops selects = collect_ops(cx->scratch, cx->kernel->body, OP_SELECT);
    const Facts *facts = selects.count ? facts_compute(cx->scratch, cx->kernel) : NULL;
    FOR_EACH (each, &selects) {
        Type type = result(*each, 0)->type;
        if (source_loop(*each) && elem_is(type.elem, CLASS_FLOAT) &&
            shape_elements(operand(*each, 0)->type.shape) >= WORTHWHILE_ELEMENTS)
            skip_when_idle(cx->kernel, facts, *each);
    }
}
