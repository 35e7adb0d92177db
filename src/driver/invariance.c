/* Facts about tensors reach a result's bits in few ways. They can change the layout of a fold, and so the order of its
 * terms; the unit of a product; and what is fused or folded away. All of that shows in the IR after the passes. So no
 * pass need know of the option: the float operations of two variants are compared, by their place in the source.
 * Passes copy loops, so it does not count how often each one stands there. */
#include "src/driver/invariance.h"

#include "ir/core/layout.h"
#include "passes/plan/tiling.h"

bool has_invariant_grid(const Kernel *kernel)
{
    FOR_OPS (op, kernel->body) {
        if (attr_has(op, ATTR_INVARIANT))
            return true;
    }
    return false;
}

static bool rounds(const Op *op)
{
    bool is_exact = op->kind == OP_SELECT || is_min_or_max(op) || op->kind == OP_NEG || op->kind == OP_ABS ||
                    op->kind == OP_BITCAST || op_widens(op);
    return depends_on_order(op) ||
           (op_is(op, ELEMENTWISE) && !is_exact && elem_is(result(op, 0)->type.elem, CLASS_ANY_FLOAT));
}

static bool is_same_rounding(const Op *a, const Op *b)
{
    static const AttrKey keys[] = {ATTR_FAST, ATTR_GUARDED, ATTR_FUSED, ATTR_WITHIN, ATTR_AXIS, ATTR_UNIT};
    bool multiplies = op_is(a, MULTIPLIES) && op_is(b, MULTIPLIES);
    bool same =
        (a->kind == b->kind || multiplies) && a->span.offset == b->span.offset && a->span.length == b->span.length;
    for (int i = 0; i < LENGTH(keys) && same; i++)
        same = attr_int(a, keys[i], -1) == attr_int(b, keys[i], -1);
    if (!same || op_is(a, ELEMENTWISE))
        return same;
    Type x = operand(a, 0)->type, y = operand(b, 0)->type;
    return multiplies ? x.shape.dim[x.shape.rank - 1] == y.shape.dim[y.shape.rank - 1]
                      : layout_equal(x.layout, y.layout);
}

static bool is_among(const Op *op, Ops ops)
{
    FOR_EACH (other, &ops) {
        if (is_same_rounding(op, *other))
            return true;
    }
    return false;
}

static Ops distinct_roundings(Arena *arena, const Kernel *kernel)
{
    Ops ops = {0};
    FOR_NESTED_OPS (op, kernel->body) {
        const Op *launch = op_enclosing(op, OP_LAUNCH);
        if (launch && attr_has(launch, ATTR_INVARIANT) && rounds(op) && !is_among(op, ops))
            PUSH(arena, &ops, op);
    }
    return ops;
}

bool rounds_alike(Arena *arena, const Kernel *first, const Kernel *second)
{
    Ops ours = distinct_roundings(arena, first), theirs = distinct_roundings(arena, second);
    FOR_EACH (op, &ours) {
        if (!is_among(*op, theirs))
            return false;
    }
    return ours.count == theirs.count;
}
