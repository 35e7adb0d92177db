/* Expands block-scaled products for Tensor Cores that know no scales. Each operand is converted and multiplied by its
 * scales, which loses no digit, and an ordinary product follows. Later passes treat that as any decoded operand: they
 * keep it in registers, and transpose the product if it is the second. */
#include "passes/simplify/scaled_products.h"

#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"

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

static Op *expand(Kernel *kernel, Op *op)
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
    return sum->def;
}

void expand_scaled_products(Arena *scratch, Kernel *kernel)
{
    Ops products = collect_ops(scratch, kernel->body, OP_MMA_SCALED);
    FOR_EACH (each, &products)
        expand(kernel, *each);
}

static void expand_because(PassContext *cx, Op *op, const char *why)
{
    remark(cx, expand(cx->kernel, op), "scaling by the Tensor Cores", cx->target->is_family ? why : NULL);
}

/* The `and` that gives the bits of these e4m3, or null. */
static const Op *sign_mask(const Value *x)
{
    return defined_by(x, OP_BITCAST) && x->type.elem == ELEM_E4M3 ? defined_by(operand(x->def, 0), OP_AND) : NULL;
}

/* Whether the sign of each 8-bit float is clear, because it was masked off or the number is a magnitude. */
static bool has_no_sign(const Value *x)
{
    while (x->def && (op_is(x->def, REARRANGES) ||
                      (x->def->kind == OP_CONVERT && elem_is(operand(x->def, 0)->type.elem, CLASS_ANY_FLOAT))))
        x = operand(x->def, 0);
    const Op *mask = sign_mask(x);
    uint64_t bits = 0;
    if (mask ? constant_bits(operand(mask, 1), &bits) : x->type.elem == ELEM_E4M3 && constant_bits(x, &bits))
        return (uint8_t)bits <= INT8_MAX;
    return defined_by(x, OP_ABS) != NULL;
}

static const char *why_not_native(const PassContext *cx, const Op *op)
{
    Shape sum = result(op, 0)->type.shape;
    if (!cx->target->is_family || !op_enclosing(op, OP_GRID) || !has_native_format(op))
        return "they take two matrices of MXFP8, MXFP4 or NVFP4, with a multiple of 32 bytes to sum";
    if (scales_of(op, 0)->type.elem == ELEM_E4M3 && !(has_no_sign(scales_of(op, 0)) && has_no_sign(scales_of(op, 1))))
        return "their e4m3 scales have no sign; if none is negative, pass each through `abs`";
    if (cx->target->has_tcgen05 && !may_use_wgmma(cx, op))
        return "--no-wgmma forbids it";
    if (cx->target->has_tcgen05 && (sum.dim[0] % TCGEN05_M || sum.dim[1] > TCGEN05_N))
        return "tcgen05 takes scales for a multiple of 128 rows, and up to 256 columns";
    return NULL;
}

void expand_unsuited_products(PassContext *cx)
{
    Ops products = collect_ops(cx->scratch, cx->kernel->body, OP_MMA_SCALED);
    FOR_EACH (each, &products) {
        const char *why = why_not_native(cx, *each);
        if (why)
            expand_because(cx, *each, why);
    }
}

/* A tile of e2m1 as pairs along its last axis, which is how it was loaded if it was. */
static Value *build_pairs(Builder *b, Value *x)
{
    if (defined_by(x, OP_REPACK) && operand(x->def, 0)->type.elem == ELEM_E2M1X2)
        return operand(x->def, 0);
    return build_value(b, OP_REPACK,
                       type_tile(ELEM_E2M1X2, (Shape){2, {x->type.shape.dim[0], x->type.shape.dim[1] / 2}}),
                       OPERANDS(x));
}

/* The product clears the signs itself, four at a time. */
static Value *build_unmasked(Builder *b, Value *scales)
{
    if (defined_by(scales, OP_PERMUTE))
        return build_permute(b, build_unmasked(b, operand(scales->def, 0)), attr_list(scales->def, ATTR_AXES).items);
    const Op *mask = sign_mask(scales);
    const Op *cast = mask && is_constant(operand(mask, 1), INT8_MAX) ? defined_by(operand(mask, 0), OP_BITCAST) : NULL;
    return cast && type_equal(operand(cast, 0)->type, scales->type) ? operand(cast, 0) : scales;
}

static void keep_scales(Kernel *kernel, Op *op)
{
    Builder b = builder_before(kernel, op);
    Value *right = operand(op, 1);
    if (right->type.elem == ELEM_E2M1) {
        Value *stored = defined_by(right, OP_PERMUTE) ? operand(right->def, 0) : build_transposed(&b, right);
        use_set(&op->operands[0], build_pairs(&b, operand(op, 0)));
        use_set(&op->operands[1], build_transposed(&b, build_pairs(&b, stored)));
    }
    for (int which = 0; which < 2; which++)
        use_set(&op->operands[SCALES_OPERAND + which], build_unmasked(&b, scales_of(op, which)));
    op->kind = OP_MMA;
}

bool settle_scaled_products(PassContext *cx, Op *grid, const char *refusal)
{
    Ops products = collect_ops(cx->scratch, grid->regions[0], OP_MMA_SCALED);
    FOR_EACH (each, &products) {
        const char *why = refusal ? refusal : why_not_native(cx, *each);
        if (why)
            expand_because(cx, *each, why);
        else
            keep_scales(cx->kernel, *each);
    }
    return products.count > 0;
}
