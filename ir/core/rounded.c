#include "ir/core/rounded.h"

#include "ir/core/scalar.h"

OpKind nearest_kind(Computes computes)
{
    static const OpKind kinds[] = {OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_FMA, OP_SQRT, OP_CONVERT};
    return kinds[computes];
}

/* Where the nearest float lies on the wrong side of `x`, its neighbour is the next encoding, or the one before. */
static Value *convert_directed(Builder *b, Value *x, Elem to, RoundingMode rounding)
{
    Elem wide = x->type.elem == ELEM_F64 ? ELEM_F64 : ELEM_F32;
    Value *nearest = build_convert(b, x, to);
    if (elem_bytes(to) >= elem_bytes(wide))
        return nearest;
    Value *exact = build_convert(b, x, wide), *zero = build_const(b, wide, 0);
    Value *wanted = build_unary(b, OP_ABS, exact), *got = build_unary(b, OP_ABS, build_convert(b, nearest, wide));
    Value *outwards = rounding == ROUNDING_UP     ? build_binary(b, OP_LT, zero, exact)
                      : rounding == ROUNDING_DOWN ? build_binary(b, OP_LT, exact, zero)
                                                  : build_bool(b, false);
    Value *grows = build_binary(b, OP_AND, outwards, build_binary(b, OP_LT, got, wanted));
    Value *shrinks = build_binary(b, OP_AND, build_unary(b, OP_NOT, outwards), build_binary(b, OP_LT, wanted, got));
    if (elem_bytes(to) == 1) { /* these saturate */
        Value *largest = build_const(b, wide, scalar_from_double(wide, scalar_to_double(to, scalar_max(to))));
        grows = build_binary(b, OP_AND, grows, build_binary(b, OP_LT, got, largest));
    }

    Elem word = elem_bytes(to) == 1 ? ELEM_U8 : elem_bytes(to) == 2 ? ELEM_U16 : ELEM_U32;
    Value *step = build_binary(b, OP_SUB, build_convert(b, grows, word), build_convert(b, shrinks, word));
    return build_bitcast(b, build_binary(b, OP_ADD, build_bitcast(b, nearest, word), step), to);
}

/* Rounding twice in one direction is rounding once, so a narrow float's arithmetic goes through f32. */
Value *build_rounded(Builder *b, Computes computes, Elem to, Value *const *operands, RoundingMode rounding, bool flush)
{
    OpKind kind = nearest_kind(computes);
    bool is_directed = rounding != ROUNDING_NEAREST, flushes = flush && to == ELEM_F32;
    if (kind == OP_CONVERT)
        return is_directed ? convert_directed(b, operands[0], to, rounding) : build_convert(b, operands[0], to);

    int count = op_info[kind].operands;
    Type type = type_tile(is_directed && to != ELEM_F64 ? ELEM_F32 : to, (Shape){0});
    Value *x[3] = {0};
    for (int i = 0; i < count; i++) {
        x[i] = build_convert(b, operands[i], type.elem);
        type.shape = x[i]->type.shape.rank ? x[i]->type.shape : type.shape;
    }
    if (!is_directed && !flushes)
        return build_value(b, kind, type, x, count);

    Value *value = build_value(b, OP_ROUNDED, type, x, count);
    attr_set(b->kernel, value->def, ATTR_COMPUTES, computes);
    if (is_directed)
        attr_set(b->kernel, value->def, ATTR_ROUNDING, rounding);
    if (flushes)
        attr_set(b->kernel, value->def, ATTR_FLUSH, true);
    return convert_directed(b, value, to, rounding);
}
