/* Expands block-scaled products for Tensor Cores that know no scales. Each operand is converted and multiplied by its
 * scales, which loses no digit, and an ordinary product follows. Later passes treat that as any decoded operand: they
 * keep it in registers, and transpose the product if it is the second. */
#include "passes/simplify/simplify.h"

#include "ir/core/mma_operands.h"
#include "passes/pass.h"

static Value *build_transposed(Builder *b, Value *x)
{
    int rank = x->type.shape.rank;
    return rank ? build_permute(b, x, rank == 2 ? (int[]){1, 0} : (int[]){0, 2, 1}) : x;
}

/* The blocks lie along the last axis. */
static Value *build_scaled(Builder *b, Value *x, Value *scales, Elem elem)
{
    Shape shape = x->type.shape;
    x = build_convert(b, x, elem);
    if (!scales)
        return x;
    scales = build_convert(b, scales, elem);
    if (!type_is_scalar(scales->type)) {
        int last = shape.rank - 1;
        x = build_reshape(b, x, shape_split(shape, last, shape.dim[last] / scales->type.shape.dim[last]));
        scales = build_broadcast(b, build_reshape(b, scales, shape_split(scales->type.shape, last, 1)), x->type.shape);
    }
    return build_reshape(b, build_binary(b, OP_MUL, x, scales), shape);
}

static void expand(Kernel *kernel, Op *op)
{
    Builder b = builder_before(kernel, op);
    Elem elem = scaled_elem(op);
    Value *left = build_scaled(&b, operand(op, 0), has_scales(op, 0) ? scales_of(op, 0) : NULL, elem);
    Value *right = build_transposed(&b, operand(op, 1));
    right = build_scaled(&b, right, has_scales(op, 1) ? build_transposed(&b, scales_of(op, 1)) : NULL, elem);
    right = build_transposed(&b, right);
    Value *sum = build_value(&b, OP_MMA, result(op, 0)->type, OPERANDS(left, right, operand(op, 2)));
    if (elem == ELEM_F32)
        attr_set(kernel, sum->def, ATTR_FAST, true);
    op_replace(op, sum);
}

void expand_scaled_products(Arena *scratch, Kernel *kernel)
{
    Ops products = collect_ops(scratch, kernel->body, OP_MMA_SCALED);
    FOR_EACH (each, &products)
        expand(kernel, *each);
}
