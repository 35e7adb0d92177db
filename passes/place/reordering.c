/* Reorders a product's terms or rows, so that each thread needs the elements that come to it most cheaply.
 *
 * A sum may take its terms in any order, provided that both operands agree. The first operand's rows may come in any
 * order too, if the accumulator's follow. Either is a permutation of the digits of a position, which costs a tile in
 * registers nothing: its layout changes instead, all the way back to where it is read. */
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/words.h"
#include "passes/place/place.h"

Value *build_reordered(Builder *b, Value *matrix, int axis, DigitOrder order)
{
    if (order.run) {
        DigitOrder groups = {{order.radix[0], order.run, order.radix[1] * order.radix[2]}, .from = {1, 0, 2}};
        matrix = build_reordered(b, matrix, axis, groups);
    }
    Shape shape = matrix->type.shape;
    Shape split = {.rank = 5};
    int axes[] = {0, 1, 2, 3, 4};
    split.dim[axis ? 0 : 4] = shape.dim[1 - axis];
    split.dim[axis] = shape.dim[axis];
    for (int i = 0; i < 3; i++) {
        split.dim[axis] /= order.radix[i];
        split.dim[axis + 1 + i] = order.radix[i];
        axes[axis + 1 + i] = axis + 1 + order.from[i];
    }
    return build_reshape(b, build_permute(b, build_reshape(b, matrix, split), axes), shape);
}

/* For bytes, 0 1 8 9 become 0 1 2 3 in every 16; for words, 0 1 become 0 4 in every 8. */
DigitOrder accumulator_terms(Elem elem)
{
    return elem_bytes(elem) == 1 ? (DigitOrder){{2, 4, 2}, .from = {1, 0, 2}}
                                 : (DigitOrder){{4, 2, 1}, .from = {1, 0, 2}};
}

/* Each of four lanes gets a word. One instruction decodes two fields that lie 16 bits apart, or two 8-bit floats that
 * are neighbours, so those become its pairs. Of e2m1 a lane gets four words in a row, which then share their scale. */
DigitOrder word_terms_order(const Op *mma)
{
    WordRun run = word_run(operand(mma, 0), 1);
    int pairs = run.length / 2;
    if (elem_is(run.narrow, CLASS_FLOAT8))
        return (DigitOrder){{4, pairs, 2}, .from = {1, 0, 2}};
    bool by_blocks = run.narrow == ELEM_E2M1 && operand(mma, 0)->type.shape.dim[1] % (4 * 4 * run.length) == 0;
    return (DigitOrder){{4, 2, pairs}, {2, 0, 1}, .run = by_blocks ? 4 : 0};
}

static void reorder_use(Builder b, Use *use, DigitOrder order)
{
    use_set(use, build_reordered(&b, use->value, 0, order));
}

/* Gives the value's users the rows as they were. */
static void restore_rows(Kernel *kernel, Value *value)
{
    Builder b = builder_after(kernel, value->def);
    Value *stand_in = build_value(&b, OP_HINT, value->type, NULL, 0);
    replace_uses(value, stand_in);
    op_replace(stand_in->def, build_reordered(&b, value, 0, (DigitOrder){{2, 8, 1}, .from = {1, 0, 2}}));
}

/* The loop that carries the accumulator from `first` to `last`, and does nothing else with it; or null. */
static Op *carrying_loop(const Use *first, const Value *last, int *index)
{
    Op *loop = first->value->block ? first->value->block->owner : NULL;
    if (!loop || !op_is(loop, LOOP) || !has_one_use(first->value) || !has_one_use(last))
        return NULL;
    Forwarding forwarding = forwarding_of(last->uses);
    *index = forwarding.index;
    return forwarding.op == loop && *index >= 0 && loop_carried(loop, *index).inside == first->value ? loop : NULL;
}

/* Whether another product holds the same sums, or takes them for an operand. */
static bool meets_other_products(const Op *mma)
{
    const Op *source = origin_of(operand(mma, 2)).op;
    bool meets = source && source != mma && op_is(source, MULTIPLIES);
    FOR_NESTED_OPS (op, op_enclosing(mma, OP_LAUNCH)->regions[0]) {
        for (int i = 0; op != mma && op_is(op, MULTIPLIES) && i < 3; i++)
            meets |= origin_of(operand(op, i)).op == mma;
    }
    return meets;
}

/* A thread holds rows r and r + 8. With the rows contiguous in memory, it is better off with 2r and 2r + 1, since bytes
 * are transposed in pairs. */
void pair_rows(Kernel *kernel, Op *mma)
{
    Type a = operand(mma, 0)->type;
    if (origin_of(operand(mma, 0)).kind == ORIGIN_PRODUCT) /* its rows lie as an accumulator's do */
        return;
    if (mma->kind != OP_MMA || is_sparse(mma) || a.shape.rank != 2 || elem_bytes(a.elem) != 2 ||
        a.shape.dim[0] % (FRAGMENT_M * attr_list(mma, ATTR_SPLIT).items[0]) ||
        word_run(operand(mma, 0), 0).length < 4 || meets_other_products(mma))
        return;
    const DigitOrder paired = {{8, 2, 1}, .from = {1, 0, 2}};
    reorder_use(builder_before(kernel, mma), &mma->operands[0], paired);

    Use *first = &mma->operands[2];
    Value *last = result(mma, 0);
    int index = 0;
    for (Op *loop = NULL; (loop = carrying_loop(first, last, &index));) {
        first = loop_carried(loop, index).initial;
        last = result(loop, index);
    }
    if (!is_constant(first->value, 0))
        reorder_use(builder_before(kernel, first->user), first, paired);
    restore_rows(kernel, last);
}
