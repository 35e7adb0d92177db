/* The rules of the operations that passes make. */
#include "ir/verifier.h"

#include "ir/target.h"

enum { MAX_CLUSTER_BLOCKS = 16, MAX_SHARED_BYTES = 1 << 30 };

bool rule_launch(Verifier *v, const Op *op)
{
    return expect_in_body(v) && expect_scalar(v, operand(op, 0), ELEM_I64, "the number of blocks") &&
           expect_region(v, 0, 0, 0) && expect_range(v, ATTR_WARPS, 1, BLOCK_WARPS) &&
           expect_range(v, ATTR_CLUSTER_SIZE, 1, MAX_CLUSTER_BLOCKS) &&
           expect_range(v, ATTR_SHARED_BYTES, 0, MAX_SHARED_BYTES);
}

static bool expect_in_launch_body(Verifier *v, const Op *op)
{
    return (op_parent(op) && op_parent(op)->kind == OP_LAUNCH) || refuse(v, "it must stand directly in a launch");
}

/* The value has the elements and shape of `like`, and is of one of `kinds`. */
static bool expect_like(Verifier *v, const Value *value, int kinds, const Value *like, const char *what)
{
    return expect_shaped(v, value, kinds, like->type.elem, like->type.shape, what);
}

static bool expect_made_by(Verifier *v, const Value *value, OpKind kind)
{
    return defined_by(value, kind) || refuse(v, "its first operand must come from a '%s'", op_info[kind].name);
}

bool rule_position(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_scalar(v, result(op, 0), ELEM_I64, "the result") && expect_attr(v, ATTR_MAX);
}

bool rule_bound(Verifier *v, const Op *op)
{
    return rule_position(v, op) && expect_i64s(v, 0, 1, "the operand");
}

bool rule_role(Verifier *v, const Op *op)
{
    return expect_in_launch_body(v, op) && expect_region(v, 0, 0, 0) && expect_attr(v, ATTR_WARPS) &&
           expect_range(v, ATTR_REGISTERS, 24, 256);
}

bool rule_buffer(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_kind(v, result(op, 0), KIND(SHARED), "the result");
}

bool rule_write(Verifier *v, const Op *op)
{
    return expect_kind(v, operand(op, 0), KIND(SHARED), "the destination") &&
           expect_like(v, operand(op, 1), KIND(TILE), operand(op, 0), "the tile");
}

bool rule_read(Verifier *v, const Op *op)
{
    return expect_kind(v, operand(op, 0), KIND(SHARED), "the source") &&
           expect_like(v, result(op, 0), KIND(TILE), operand(op, 0), "the result");
}

bool rule_copy(Verifier *v, const Op *op)
{
    Access access;
    return expect_on_device(v) && expect_access(v, KIND(TENSOR), 0, &access) && expect_attr(v, ATTR_VIA) &&
           expect_shaped(v, access.value, KIND(SHARED), operand(op, 0)->type.elem, access.shape, "the destination");
}

bool rule_fence(Verifier *v, const Op *op)
{
    (void)op;
    return expect_on_device(v);
}

bool rule_channel(Verifier *v, const Op *op)
{
    return expect_on_device(v) && expect_kind(v, result(op, 0), KIND(CHANNEL), "the result");
}

bool rule_release(Verifier *v, const Op *op)
{
    return expect_made_by(v, operand(op, 0), OP_CHANNEL);
}

bool rule_ring(Verifier *v, const Op *op)
{
    return rule_release(v, op) && rule_buffer(v, op);
}

bool rule_lookahead(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, result(op, 0), ELEM_I64, "the result");
}

bool rule_advance(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, result(op, 0), ELEM_I32, "the slot");
}

bool rule_commit(Verifier *v, const Op *op)
{
    return rule_release(v, op) && expect_scalar(v, operand(op, 1), ELEM_I32, "the slot");
}

bool rule_slot(Verifier *v, const Op *op)
{
    return expect_made_by(v, operand(op, 0), OP_RING) && expect_scalar(v, operand(op, 1), ELEM_I32, "the slot") &&
           expect_type(v, result(op, 0), operand(op, 0)->type, "the result");
}

bool rule_mma_async(Verifier *v, const Op *op)
{
    const Value *c = operand(op, 2);
    return expect_kind(v, operand(op, 0), KIND(TILE) | KIND(SHARED), "a") &&
           expect_kind(v, operand(op, 1), KIND(SHARED), "b") && expect_kind(v, c, KIND(TILE) | KIND(FUTURE), "c") &&
           expect_product(v, operand(op, 0)->type, operand(op, 1)->type, c->type) &&
           expect_like(v, result(op, 0), KIND(FUTURE), c, "the result");
}

/* `to` is `from`, layout and all, but for its kind. */
static bool expect_recast(Verifier *v, const Value *from, int from_kinds, const Value *to, TypeKind to_kind)
{
    Type type = from->type;
    type.kind = to_kind;
    return expect_kind(v, from, from_kinds, "the operand") && expect_type(v, to, type, "the result");
}

bool rule_ready(Verifier *v, const Op *op)
{
    return expect_recast(v, operand(op, 0), KIND(TILE), result(op, 0), TYPE_FUTURE);
}

bool rule_wait(Verifier *v, const Op *op)
{
    bool valid = expect_attr(v, ATTR_PENDING) && expect_results(v, op->operand_count);
    for (int i = 0; valid && i < op->operand_count; i++)
        valid = expect_recast(v, operand(op, i), KIND(FUTURE), result(op, i), TYPE_TILE);
    return valid;
}

bool rule_relayout(Verifier *v, const Op *op)
{
    const Value *from = operand(op, 0);
    const Value *to = result(op, 0);
    return expect_kind(v, from, KIND(TILE), "the operand") &&
           expect_tile(v, to, from->type.elem, to->type.shape, "the result") &&
           expect_count(v, shape_elements(to->type.shape), shape_elements(from->type.shape), "element");
}
