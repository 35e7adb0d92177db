/* Subscripts of tiles, and `concat`. They read from shared memory, since they may cross threads at will. */
#include "passes/place/place.h"

/* A window of `x`, as large as `shape`, in which `x` begins at `start` along `axis`. */
static Value *build_shifted(Builder *b, Value *x, Shape shape, int axis, int start, Value *pad)
{
    Access access = {.source = x, .rank = shape.rank, .mask = build_bool(b, true), .value = pad};
    for (int i = 0; i < shape.rank; i++) {
        access.index[i] = build_i64(b, i == axis ? -start : 0);
        access.box[i] = shape.dim[i];
    }
    return result(build_access(b, OP_EXTRACT, access), 0);
}

/* The second operand's window is the pad of the first's. */
void expand_concat(Kernel *kernel, Op *concat)
{
    Builder b = builder_before(kernel, concat);
    Type type = result(concat, 0)->type;
    int axis = (int)attr_int(concat, ATTR_AXIS, 0);
    int start = operand(concat, 0)->type.shape.dim[axis];
    Value *tail = build_shifted(&b, operand(concat, 1), type.shape, axis, start, build_const(&b, type.elem, 0));
    op_replace(concat, build_shifted(&b, operand(concat, 0), type.shape, axis, 0, tail));
}

void place_read_operands(Placer *placer, Op *op, int count)
{
    for (int i = 0; i < count; i++) {
        Value *value = operand(op, i);
        if (value->type.kind == TYPE_TILE && value->type.shape.rank > 0)
            use_set(&op->operands[i], to_shared(placer, value, plain_need(value->type.shape)));
    }
}
