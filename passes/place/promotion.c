/* Promotion. Tensor Cores keep few bits of a sum of 8-bit floats, so such a product starts from zeros, takes at most
 * PROMOTION_TERMS terms, and is then added to its accumulator in full f32.
 *
 * A product that is added to an accumulator afterwards, for that reason or because it is scaled first, needs as many
 * registers again. Where that is too many, it is computed and added a half at a time. */
#include "ir/core/explicit.h"
#include "ir/core/mma_operands.h"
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

/* Those of a sparse product, or else null. */
static Value *positions_of(const Op *mma)
{
    return is_sparse(mma) ? operand(mma, POSITIONS_OPERAND) : NULL;
}

/* A product like `mma`, from zeros. */
static Value *build_product(Builder *b, const Op *mma, Value *left, Value *right, Value *positions)
{
    Type type = result(mma, 0)->type;
    int m = type.shape.rank - 2;
    type.shape.dim[m] = left->type.shape.dim[m];
    type.shape.dim[m + 1] = right->type.shape.dim[m + 1];
    Value *zeros = build_broadcast(b, build_const(b, type.elem, 0), type.shape);
    Value *product = build_value(b, OP_MMA, type, OPERANDS(left, right, zeros));
    if (positions)
        op_add_operand(b->kernel, product->def, positions);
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
    if (has_async_unit(mma))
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
        Value *right = build_part(&b, operand(mma, 1), k - 1, sparsity(mma) * first, sparsity(mma) * length);
        Value *positions = positions_of(mma);
        if (positions)
            positions = build_part(&b, positions, k, first / KEPT_PER_POSITIONS, length / KEPT_PER_POSITIONS);
        sum = build_sum(&b, sum, build_product(&b, mma, left, right, positions));
    }
    op_replace(mma, sum);
}

/* A loop that carries an accumulator's halves in its place, from this index on, and has yet to yield them. */
typedef struct SplitCarry {
    Op *loop;
    int whole, halves, axis;
} SplitCarry;

typedef struct Halver {
    PassContext *cx;
    ValueMap halves[2]; /* of the tiles that were joined from them */
    VEC(SplitCarry) carries;
} Halver;

/* The addition that takes a product from zeros to an accumulator, if the product can move down to it. */
static Op *later_addition(const Halver *halver, const Op *mma)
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
        const Value *term = operand(sum, i);
        if (term != part && (origin_of(term).kind == ORIGIN_PRODUCT || value_map_find(&halver->halves[0], term)))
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
    if (!has_async_unit(mma) || is_block_scaled(mma) ||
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

static Value *half_of(Halver *halver, Builder *b, Value *tile, int axis, int which)
{
    int length = tile->type.shape.dim[axis] / 2;
    Value *half = value_map_find(&halver->halves[which], tile);
    return half && half->type.shape.dim[axis] == length ? half : build_part(b, tile, axis, which * length, length);
}

static void replace_by_halves(Halver *halver, Builder b, Value *whole, Value **halves, int axis)
{
    Value *joined = build_join(&b, halves[0], halves[1], axis);
    replace_uses(whole, joined);
    for (int which = 0; which < 2; which++)
        value_map_set(&halver->halves[which], joined, halves[which]);
}

/* Each half can then die by itself, and leave its registers to its successor. */
static void carry_halves(Halver *halver, Value *inside, int axis)
{
    Kernel *kernel = halver->cx->kernel;
    Op *loop = inside->block->owner;
    int index = inside->index - (inside->block->arguments.count - loop->results.count);
    PUSH(halver->cx->scratch, &halver->carries, (SplitCarry){loop, index, loop->results.count, axis});
    Builder b = builder_before(kernel, loop);
    Value *insides[2];
    Value *results[2];
    for (int which = 0; which < 2; which++) {
        Value *initial = half_of(halver, &b, loop_carried(loop, index).initial->value, axis, which);
        op_add_operand(kernel, loop, initial);
        insides[which] = block_add_argument(kernel, inside->block, initial->type);
        op_add_operand(kernel, inside->block->last, insides[which]);
        results[which] = op_add_result(kernel, loop, initial->type);
    }
    replace_by_halves(halver, builder_at_start(kernel, inside->block), inside, insides, axis);
    replace_by_halves(halver, builder_after(kernel, loop), result(loop, index), results, axis);
}

static void yield_halves(Halver *halver, SplitCarry carry)
{
    Builder b = builder_before(halver->cx->kernel, carry.loop->regions[0]->last);
    Value *next = loop_carried(carry.loop, carry.whole).next->value;
    for (int which = 0; which < 2; which++)
        use_set(loop_carried(carry.loop, carry.halves + which).next, half_of(halver, &b, next, carry.axis, which));
}

static Value *build_half(Halver *halver, Builder *b, const Op *mma, const Op *sum, int axis, int which)
{
    Value *factors[] = {operand(mma, 0), operand(mma, 1)};
    factors[axis] = half_of(halver, b, factors[axis], axis, which);
    Value *positions =
        is_sparse(mma) && axis == 0 ? half_of(halver, b, positions_of(mma), axis, which) : positions_of(mma);
    Value *product = build_product(b, mma, factors[0], factors[1], positions);
    Value *terms[3];
    for (int i = 0; i < sum->operand_count; i++)
        terms[i] = operand(sum, i)->def == mma ? product : half_of(halver, b, operand(sum, i), axis, which);
    Value *half = build_value(b, sum->kind, product->type, terms, sum->operand_count);
    attrs_copy(b->kernel, half->def, sum);
    return half;
}

static void add_in_halves(Halver *halver, Op *mma, Op *sum, int axis)
{
    for (int i = 0; i < sum->operand_count; i++) {
        if (!operand(sum, i)->def && !type_is_scalar(operand(sum, i)->type))
            carry_halves(halver, operand(sum, i), axis);
    }
    Builder b = builder_before(halver->cx->kernel, sum);
    b.span = mma->span;
    Value *halves[2];
    for (int which = 0; which < 2; which++)
        halves[which] = build_half(halver, &b, mma, sum, axis, which);
    replace_by_halves(halver, b, result(sum, 0), halves, axis);
    op_erase(sum);
    op_erase(mma);
}

void promote_sums(PassContext *cx, Op *actor)
{
    Ops products = collect_ops(cx->scratch, actor->regions[0], OP_MMA);
    FOR_EACH (each, &products) {
        if (promotes_sums(*each))
            promote(cx, *each);
    }
    Halver halver = {cx, .halves = {{.arena = cx->scratch}, {.arena = cx->scratch}}};
    products = collect_ops(cx->scratch, actor->regions[0], OP_MMA);
    FOR_EACH (each, &products) {
        int axis = axis_to_halve(*each);
        Op *sum = axis == NO_AXIS ? NULL : later_addition(&halver, *each);
        if (sum)
            add_in_halves(&halver, *each, sum, axis);
    }
    FOR_EACH (carry, &halver.carries)
        yield_halves(&halver, *carry);
}
