/* Promotion. Tensor Cores keep few bits of a sum of 8-bit floats, so such a product starts from zeros, takes at most
 * PROMOTION_TERMS terms, and is then added to its accumulator in full f32.
 *
 * A product that is added to an accumulator afterwards, for that reason or because it is scaled first, needs as many
 * registers again. Where that is too many, it is computed and added a half at a time. */
#include "ir/core/explicit.h"
#include "ir/target/shared_geometry.h"
#include "passes/analysis/origins.h"
#include "passes/place/place.h"

enum { MOST_PARTIAL_SUMS = 96 /* registers, beside those of the accumulator */ };

/* `length` positions of one axis, from `start` on. */
static Value *build_part(Builder *b, Value *tile, int axis, int start, int length)
{
    if (type_is_scalar(tile->type))
        return tile;
    Position origin = {{0}};
    Shape shape = tile->type.shape;
    origin.at[axis] = start;
    shape.dim[axis] = length;
    if (tile->type.kind == TYPE_SHARED)
        return build_window(b, tile, origin.at, shape);
    if (!defined_by(tile, OP_BROADCAST))
        return build_slice(b, tile, origin, shape, build_const(b, tile->type.elem, 0));
    Value *repeated = operand(tile->def, 0);
    return build_broadcast(
        b, repeated->type.shape.dim[axis] > 1 ? build_part(b, repeated, axis, start, length) : repeated, shape);
}

/* A product like `mma`, from zeros. */
static Value *build_product(Builder *b, const Op *mma, Value *left, Value *right)
{
    Type type = result(mma, 0)->type;
    int m = type.shape.rank - 2;
    type.shape.dim[m] = left->type.shape.dim[m];
    type.shape.dim[m + 1] = right->type.shape.dim[m + 1];
    Value *zeros = build_broadcast(b, build_const(b, type.elem, 0), type.shape);
    Value *product = build_value(b, OP_MMA, type, OPERANDS(left, right, zeros));
    attrs_copy(b->kernel, product->def, mma);
    product->def->remarks = mma->remarks;
    return product;
}

/* An accumulator that is rescaled for the product is rescaled by the addition. */
static Value *build_sum(Builder *b, Value *sum, Value *part)
{
    const Op *scaling = has_one_use(sum) ? defined_by(sum, OP_MUL) : NULL;
    if (scaling && scaling->block == b->block)
        return build_value(b, OP_FMA, part->type, OPERANDS(operand(scaling, 0), operand(scaling, 1), part));
    return is_constant(sum, 0) ? part : build_binary(b, OP_ADD, sum, part);
}

static void promote(PassContext *cx, Op *mma)
{
    if (unit_of(mma) == UNIT_WGMMA)
        remark(cx, mma, "one running sum",
               arena_format(cx->kernel->arena,
                            "a sum of 8-bit floats moves into a full f32 every %d terms; `mma(a, b, acc, fast = true)` "
                            "gives up that precision",
                            PROMOTION_TERMS));
    Builder b = builder_before(cx->kernel, mma);
    int k = result(mma, 0)->type.shape.rank - 1;
    int terms = operand(mma, 0)->type.shape.dim[k];
    Value *sum = operand(mma, 2);
    for (int first = 0; first < terms; first += PROMOTION_TERMS) {
        int length = least(PROMOTION_TERMS, terms - first);
        Value *left = build_part(&b, operand(mma, 0), k, first, length);
        Value *right = build_part(&b, operand(mma, 1), k - 1, first, length);
        sum = build_sum(&b, sum, build_product(&b, mma, left, right));
    }
    op_replace(mma, sum);
}

/* The addition that takes a product from zeros to an accumulator, if the product can move down to it. */
static Op *later_addition(const Op *mma)
{
    const Value *part = result(mma, 0);
    Op *sum = has_one_use(part) && is_constant(operand(mma, 2), 0) ? part->uses->user : NULL;
    if (!sum || (sum->kind != OP_ADD && sum->kind != OP_FMA) || sum->block != mma->block)
        return NULL;
    for (const Op *op = mma; op != sum; op = op_next_nested(op, mma->block)) {
        if (op_coordinates(op))
            return NULL;
    }
    for (int i = 0; i < sum->operand_count; i++) {
        if (operand(sum, i) != part && origin_of(operand(sum, i)).kind == ORIGIN_PRODUCT)
            return sum;
    }
    return NULL;
}

/* The axis whose halves are still whole fragments, if the product has too many partial sums. A window of an operand
 * must also start with a panel. */
static int axis_to_halve(const Op *mma)
{
    Shape shape = result(mma, 0)->type.shape;
    IntList split = attr_list(mma, ATTR_SPLIT);
    if (unit_of(mma) != UNIT_WGMMA ||
        shape_elements(shape) <= MOST_PARTIAL_SUMS * WARP_LANES * split.items[0] * split.items[1])
        return NO_AXIS;
    for (int axis = 0; axis < 2; axis++) {
        Type tile = operand(mma, axis)->type;
        int grain = axis ? FRAGMENT_N : FRAGMENT_M;
        if (tile.kind == TYPE_SHARED && tile.shared.inner == axis)
            grain = most(grain, tile.shared.swizzle / elem_bytes(tile.elem));
        if (shape.dim[axis] % (2 * grain * split.items[axis]) == 0)
            return axis;
    }
    return NO_AXIS;
}

static Value *build_half(Builder *b, const Op *mma, const Op *sum, int axis, int start)
{
    int length = result(mma, 0)->type.shape.dim[axis] / 2;
    Value *factors[] = {operand(mma, 0), operand(mma, 1)};
    factors[axis] = build_part(b, factors[axis], axis, start, length);
    Value *product = build_product(b, mma, factors[0], factors[1]);
    Value *terms[3];
    for (int i = 0; i < sum->operand_count; i++)
        terms[i] = operand(sum, i)->def == mma ? product : build_part(b, operand(sum, i), axis, start, length);
    Value *half = build_value(b, sum->kind, product->type, terms, sum->operand_count);
    attrs_copy(b->kernel, half->def, sum);
    return half;
}

static void add_in_halves(Kernel *kernel, Op *mma)
{
    Op *sum = later_addition(mma);
    int axis = sum ? axis_to_halve(mma) : NO_AXIS;
    if (axis == NO_AXIS)
        return;
    Builder b = builder_before(kernel, sum);
    b.span = mma->span;
    Value *first = build_half(&b, mma, sum, axis, 0);
    Value *second = build_half(&b, mma, sum, axis, first->type.shape.dim[axis]);
    op_replace(sum, build_join(&b, first, second, axis));
    op_erase(mma);
}

void promote_sums(PassContext *cx, Op *actor)
{
    Ops products = collect_ops(cx->scratch, actor->regions[0], OP_MMA);
    FOR_EACH (each, &products) {
        if (promotes_sums(*each))
            promote(cx, *each);
    }
    products = collect_ops(cx->scratch, actor->regions[0], OP_MMA);
    FOR_EACH (each, &products)
        add_in_halves(cx->kernel, *each);
}
