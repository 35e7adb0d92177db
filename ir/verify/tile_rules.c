/* The rules of the operations that compute tiles: sources, elementwise operations, shapes, products, folds and
 * sorts. */
#include "ir/verify/rules.h"

#include "ir/core/layout.h"
#include "ir/core/mma_operands.h"
#include "ir/core/rounded.h"
#include "ir/core/scalar.h"
#include "ir/text/print.h"

static Type operand_type(const Op *op, int index)
{
    return operand(op, index)->type;
}

static bool expect_elem(Verifier *v, const Value *value, Elem elem, const char *what)
{
    return expect_tile(v, value, elem, value->type.shape, what);
}

static bool expect_result(Verifier *v, Elem elem, Shape shape)
{
    return expect_tile(v, result(v->op, 0), elem, shape, "the result");
}

/* The first operand is of one of `kinds`, and has axes. */
static bool expect_axes(Verifier *v, int kinds)
{
    return expect_kind(v, operand(v->op, 0), kinds, "the operand") &&
           (operand_type(v->op, 0).shape.rank > 0 || refuse(v, "the operand cannot be a scalar"));
}

static bool expect_axis(Verifier *v)
{
    return expect_axes(v, KIND(TILE)) && expect_range(v, ATTR_AXIS, 0, operand_type(v->op, 0).shape.rank - 1);
}

static bool cannot_give_result(Verifier *v)
{
    return refuse(v, "it cannot turn %s into %s", type_string(v->arena, operand_type(v->op, 0)),
                  type_string(v->arena, result(v->op, 0)->type));
}

bool rule_const(Verifier *v, const Op *op)
{
    Elem elem = result(op, 0)->type.elem;
    uint64_t bits = (uint64_t)attr_int(op, ATTR_BITS, 0);
    return expect_scalar(v, result(op, 0), elem, "the result") &&
           (scalar_wrap(elem, bits) == bits || refuse(v, "its bits are not those of any %s", elem_info[elem].name));
}

bool rule_iota(Verifier *v, const Op *op)
{
    return expect_result(v, ELEM_I32, (Shape){1, {shape_elements(result(op, 0)->type.shape)}});
}

/* The operands from `first` on have one element type. */
static bool expect_alike(Verifier *v, const Op *op, int first)
{
    for (int i = first + 1; i < op->operand_count; i++) {
        if (!expect_elem(v, operand(op, i), operand_type(op, first).elem, "an operand"))
            return false;
    }
    return true;
}

bool rule_same(Verifier *v, const Op *op)
{
    return expect_alike(v, op, 0) && expect_elem(v, result(op, 0), operand_type(op, 0).elem, "the result");
}

bool rule_rounded(Verifier *v, const Op *op)
{
    Elem elem = result(op, 0)->type.elem;
    if (elem != ELEM_F32 && (elem != ELEM_F64 || attr_has(op, ATTR_FLUSH)))
        return refuse(v, "it works on f32, and on f64 without `flush`");
    return expect_operands(v, op_info[nearest_kind((Computes)attr_int(op, ATTR_COMPUTES, 0))].operands) &&
           rule_same(v, op);
}

bool rule_tf32(Verifier *v, const Op *op)
{
    return expect_elem(v, operand(op, 0), ELEM_F32, "the operand") && rule_same(v, op);
}

bool rule_compare(Verifier *v, const Op *op)
{
    return expect_alike(v, op, 0) && expect_elem(v, result(op, 0), ELEM_BOOL, "the result");
}

bool rule_select(Verifier *v, const Op *op)
{
    return expect_elem(v, operand(op, 0), ELEM_BOOL, "the condition") && expect_alike(v, op, 1) &&
           expect_elem(v, result(op, 0), operand_type(op, 1).elem, "the result");
}

bool rule_convert(Verifier *v, const Op *op)
{
    if (elem_is(operand_type(op, 0).elem, CLASS_PACKED) || elem_is(result(op, 0)->type.elem, CLASS_PACKED))
        return cannot_give_result(v);
    return expect_result(v, result(op, 0)->type.elem, operand_type(op, 0).shape);
}

bool rule_bitcast(Verifier *v, const Op *op)
{
    Elem from = operand_type(op, 0).elem;
    Elem to = result(op, 0)->type.elem;
    return (from != ELEM_BOOL && to != ELEM_BOOL && elem_bytes(from) == elem_bytes(to)) || cannot_give_result(v);
}

/* The operand and the result are tiles of one element type. */
static bool expect_rearranged(Verifier *v, const Op *op)
{
    return expect_kind(v, operand(op, 0), KIND(TILE), "the operand") &&
           expect_elem(v, result(op, 0), operand_type(op, 0).elem, "the result");
}

bool rule_broadcast(Verifier *v, const Op *op)
{
    Shape from = operand_type(op, 0).shape;
    Shape to = result(op, 0)->type.shape;
    bool grows = from.rank == 0 || from.rank == to.rank;
    for (int axis = 0; axis < from.rank; axis++)
        grows &= from.dim[axis] == 1 || from.dim[axis] == to.dim[axis];
    return expect_rearranged(v, op) && (grows || cannot_give_result(v));
}

bool rule_reshape(Verifier *v, const Op *op)
{
    Type from = operand_type(op, 0);
    bool in_shared =
        from.kind == TYPE_SHARED && result(op, 0)->type.kind == TYPE_SHARED && from.elem == result(op, 0)->type.elem;
    return (in_shared || expect_rearranged(v, op)) &&
           (shape_elements(operand_type(op, 0).shape) == shape_elements(result(op, 0)->type.shape) ||
            cannot_give_result(v));
}

bool rule_permute(Verifier *v, const Op *op)
{
    Type from = operand_type(op, 0);
    IntList axes = attr_list(op, ATTR_AXES);
    if (!expect_axes(v, KIND(TILE) | KIND(SHARED)) || !expect_range(v, ATTR_AXES, 0, from.shape.rank - 1))
        return false;
    Shape shape = from.shape;
    int named = 0;
    for (int axis = 0; axis < axes.count && axis < shape.rank; axis++) {
        shape.dim[axis] = from.shape.dim[axes.items[axis]];
        named |= 1 << axes.items[axis];
    }
    if (axes.count != shape.rank || named != (1 << shape.rank) - 1)
        return refuse(v, "`axes` must name each of the %d axes once", shape.rank);
    return expect_shaped(v, result(op, 0), 1 << from.kind, from.elem, shape, "the result");
}

bool rule_concat(Verifier *v, const Op *op)
{
    if (!expect_axis(v))
        return false;
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    Type first = operand_type(op, 0);
    Shape shape = first.shape;
    shape.dim[axis] = operand_type(op, 1).shape.dim[axis];
    if (!expect_tile(v, operand(op, 1), first.elem, shape, "the second operand"))
        return false;
    shape.dim[axis] += first.shape.dim[axis];
    return expect_result(v, first.elem, shape);
}

bool rule_repack(Verifier *v, const Op *op)
{
    if (!expect_axes(v, KIND(TILE)))
        return false;
    Type from = operand_type(op, 0);
    Elem to = result(op, 0)->type.elem;
    Shape shape = from.shape;
    int row_bits = shape.dim[shape.rank - 1] * elem_bits(from.elem);
    if (from.elem == ELEM_BOOL || to == ELEM_BOOL || elem_bits(from.elem) == elem_bits(to) ||
        row_bits % elem_bits(to) != 0)
        return cannot_give_result(v);
    shape.dim[shape.rank - 1] = row_bits / elem_bits(to);
    return expect_result(v, to, shape);
}

bool rule_unpack4(Verifier *v, const Op *op)
{
    if (!expect_axes(v, KIND(TILE)))
        return false;
    Type type = operand_type(op, 0);
    if (type.elem != ELEM_I8 && type.elem != ELEM_U8)
        return refuse(v, "it does not work on %s", elem_info[type.elem].name);
    type.shape.dim[type.shape.rank - 1] *= 2;
    return expect_result(v, type.elem, type.shape);
}

bool rule_identity(Verifier *v, const Op *op)
{
    Type type = operand_type(op, 0);
    if (attr_has(op, ATTR_SPLIT) && attr_list(op, ATTR_SPLIT).count != type.shape.rank)
        return refuse(v, "`split` needs an entry for each of the %d axes", type.shape.rank);
    return expect_kind(v, operand(op, 0), KIND(TILE), "the operand") && expect_result(v, type.elem, type.shape);
}

static bool expect_positions(Verifier *v, Type a)
{
    int last = a.shape.rank - 1;
    if (!can_be_sparse(a.elem) || a.shape.dim[last] % KEPT_PER_POSITIONS)
        return refuse(v, "%s cannot be sparse", type_string(v->arena, a));
    a.shape.dim[last] /= KEPT_PER_POSITIONS;
    return expect_operands(v, POSITIONS_OPERAND + 1) &&
           expect_tile(v, operand(v->op, POSITIONS_OPERAND), ELEM_U16, a.shape, "the tile of positions");
}

bool expect_product(Verifier *v, Type a, Type b, Type c)
{
    int rank = a.shape.rank;
    bool meet = (rank == 2 || rank == 3) && b.shape.rank == rank &&
                a.shape.dim[rank - 1] * sparsity(v->op) == b.shape.dim[rank - 2] &&
                (rank == 2 || a.shape.dim[0] == b.shape.dim[0]);
    if (is_block_scaled(v->op) && !v->stage)
        return expect_operands(v, 3);
    if (!meet || !(is_block_scaled(v->op) ? has_native_format(v->op) : can_multiply(a.elem, b.elem)))
        return refuse(v, "it cannot multiply %s by %s", type_string(v->arena, a), type_string(v->arena, b));
    if (is_sparse(v->op) && !expect_positions(v, a))
        return false;

    Type sum = type_tile(sum_elem(a.elem), a.shape);
    sum.shape.dim[rank - 1] = b.shape.dim[rank - 1] * (1 + attr_has(v->op, ATTR_ACROSS_BLOCKS));
    return (c.elem == sum.elem && shape_equal(c.shape, sum.shape)) ||
           refuse(v, "the accumulator is %s, but must be %s", type_string(v->arena, c), type_string(v->arena, sum));
}

bool rule_mma(Verifier *v, const Op *op)
{
    if (!expect_operands_from(v, 3))
        return false;
    Type c = operand_type(op, 2);
    return expect_kind(v, operand(op, 0), KIND(TILE) | KIND(SHARED) | KIND(TMEM), "the first operand") &&
           expect_kind(v, operand(op, 1), KIND(TILE) | KIND(SHARED), "the second operand") &&
           expect_kind(v, operand(op, 2), KIND(TILE) | KIND(TMEM), "the accumulator") &&
           expect_product(v, operand_type(op, 0), operand_type(op, 1), c) &&
           (c.kind == TYPE_TMEM ? expect_type(v, result(op, 0), c, "the result") : expect_result(v, c.elem, c.shape));
}

static bool expect_scales(Verifier *v, const Op *op, int which)
{
    Type scaled = operand_type(op, which);
    Type scales = scales_of(op, which)->type;
    int k = scaled.shape.rank - 1 - which;
    Shape shape = scales.shape.rank ? scaled.shape : scales.shape;
    shape.dim[k] = scales.shape.dim[k];
    if (!expect_tile(v, scales_of(op, which), scales.elem, shape, "a tile of scales"))
        return false;
    bool divides = !shape.rank || scaled.shape.dim[k] % shape.dim[k] == 0;
    return (divides && can_be_scale(scales.elem) && (can_have_scales(scaled.elem) || !has_scales(op, which))) ||
           refuse(v, "%s cannot scale %s", type_string(v->arena, scales), type_string(v->arena, scaled));
}

bool rule_mma_scaled(Verifier *v, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (!expect_kind(v, operand(op, i), KIND(TILE), "an operand"))
            return false;
    }
    Type a = operand_type(op, 0), b = operand_type(op, 1), c = operand_type(op, 2);
    if (!multiplies_scaled(a.elem, b.elem))
        return refuse(v, "it cannot multiply %s by %s", type_string(v->arena, a), type_string(v->arena, b));
    a.elem = b.elem = ELEM_BF16;
    return expect_product(v, a, b, c) && expect_scales(v, op, 0) && expect_scales(v, op, 1) &&
           expect_result(v, c.elem, c.shape);
}

static bool expect_fold(Verifier *v, const Op *op, bool keeps_length)
{
    int count = op->operand_count;
    if (!expect_operands_from(v, 1) || !expect_axis(v) || !expect_results(v, count) ||
        !expect_region(v, 0, 2 * count, count))
        return false;
    const Block *region = op->regions[0];
    Shape shape = operand_type(op, 0).shape;
    Shape folded = shape;
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    if ((attr_has(op, ATTR_WITHIN) || attr_has(op, ATTR_ALTERNATES)) &&
        (keeps_length || !attr_has(op, ATTR_COMMUTATIVE) || !operand_type(op, 0).layout))
        return refuse(v, "only a commutative reduction of tiles with layouts can stop short or alternate");
    if (!keeps_length)
        folded.dim[axis] = attr_has(op, ATTR_WITHIN) ? layout_reach(result(op, 0)->type.layout, axis) : 1;
    for (int i = 0; i < count; i++) {
        Elem elem = operand_type(op, i).elem;
        if (!expect_tile(v, operand(op, i), elem, shape, "an operand") ||
            !expect_tile(v, result(op, i), elem, folded, "a result") ||
            !expect_scalar(v, argument(region, i), elem, "a left argument") ||
            !expect_scalar(v, argument(region, count + i), elem, "a right argument") ||
            !expect_scalar(v, operand(region->last, i), elem, "a yielded value"))
            return false;
    }
    return true;
}

bool rule_reduce(Verifier *v, const Op *op)
{
    return expect_fold(v, op, false);
}

bool rule_scan(Verifier *v, const Op *op)
{
    return expect_fold(v, op, true);
}

/* The first operand's shape, with the length that the first result has along the axis. */
static Shape collected_shape(const Op *op)
{
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    Shape shape = attr_has(op, ATTR_AXIS) ? operand_type(op, 0).shape : (Shape){.rank = 1};
    shape.dim[axis] = result(op, 0)->type.shape.dim[axis];
    return shape;
}

bool rule_histogram(Verifier *v, const Op *op)
{
    return expect_axis(v) && expect_elem(v, operand(op, 0), ELEM_U32, "the operand") &&
           expect_result(v, ELEM_I32, collected_shape(op));
}

/* The operands from `first` on are unsigned tiles of one shape, and each has a result that is no longer. */
static bool expect_collected(Verifier *v, const Op *op, int first)
{
    if (!expect_operands_from(v, first + 1) || !expect_axis(v) || !expect_results(v, op->operand_count - first))
        return false;
    Shape shape = operand_type(op, 0).shape;
    for (int i = first; i < op->operand_count; i++) {
        Elem elem = operand_type(op, i).elem;
        if (!elem_is(elem, CLASS_UNSIGNED) || (op->kind == OP_COMPACT && elem_bytes(elem) < 4))
            return refuse(v, "it does not work on %s", elem_info[elem].name);
        if (!expect_tile(v, operand(op, i), elem, shape, "an operand") ||
            !expect_tile(v, result(op, i - first), elem, collected_shape(op), "a result"))
            return false;
    }
    return shape_elements(collected_shape(op)) <= shape_elements(shape) || cannot_give_result(v);
}

bool rule_compact(Verifier *v, const Op *op)
{
    return expect_collected(v, op, 1) && expect_elem(v, operand(op, 0), ELEM_BOOL, "the mask");
}

bool rule_sort(Verifier *v, const Op *op)
{
    return expect_collected(v, op, 0);
}
