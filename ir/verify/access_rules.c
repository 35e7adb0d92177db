/* The rules of views, and of the operations that ir/core/access.h describes. */
#include "ir/verify/rules.h"

#include "ir/core/explicit.h"
#include "ir/text/print.h"

static bool expect_indices(Verifier *v, const Op *op, IntList box)
{
    const Value *gather = NULL;
    bool gathers_ended = false;
    for (int axis = 0; axis < box.count; axis++) {
        const Value *index = operand(op, 1 + axis);
        if (box.items[axis] != BOX_GATHER) {
            gathers_ended |= gather && box.items[axis] != BOX_POINT;
            if (!expect_scalar(v, index, ELEM_I64, "an index"))
                return false;
            continue;
        }
        gather = gather ? gather : index;
        if (gathers_ended)
            return refuse(v, "only points may lie between its gathers");
        if (index->type.shape.rank == 0)
            return refuse(v, "the index of a gather cannot be a scalar");
        if (!expect_tile(v, index, ELEM_I64, gather->type.shape, "the index of a gather"))
            return false;
    }
    return true;
}

static bool expect_scalar_or_tile(Verifier *v, const Value *value, Elem elem, Shape shape, const char *what)
{
    return expect_tile(v, value, elem, value->type.shape.rank ? shape : (Shape){0}, what);
}

bool expect_access(Verifier *v, int kinds, int extra, Access *access)
{
    const Op *op = v->op;
    IntList box = attr_list(op, ATTR_BOX);
    int values = attr_int(op, ATTR_UPDATE, UPDATE_ADD) == UPDATE_CAS ? 2 : 1;
    if (!expect_operands_from(v, 1) || !expect_kind(v, operand(op, 0), kinds, "the source"))
        return false;
    Type source = operand(op, 0)->type;
    if (box.count != source.shape.rank)
        return refuse(v, "`box` needs an entry for each axis of %s", type_string(v->arena, source));
    if (!expect_range(v, ATTR_BOX, BOX_GATHER, MAX_TILE_ELEMENTS) ||
        !expect_operands(v, 1 + box.count + 1 + values + extra) || !expect_indices(v, op, box))
        return false;

    if (attr_has(op, ATTR_STEPS) && (source.kind != TYPE_TENSOR || attr_list(op, ATTR_STEPS).count != box.count))
        return refuse(v, "`steps` needs a tensor, and an entry for each of its axes");
    if (!expect_range(v, ATTR_STEPS, 1, MAX_BOX_STEP))
        return false;

    if (tensor_is_list(operand(op, 0)) && box.items[0] != BOX_POINT)
        return refuse(v, "axis 0 of a list takes only a point");

    *access = access_of(op);
    Shape shape = access->shape;
    return expect_tile_shape(v, shape) && expect_scalar_or_tile(v, access->mask, ELEM_BOOL, shape, "the mask") &&
           (op->kind == OP_COPY ||
            expect_scalar_or_tile(v, access->value, source.elem, shape,
                                  op_is(op, WRITES) || writes_array(op) ? "the value" : "the pad")) &&
           (!access->expected || expect_scalar_or_tile(v, access->expected, source.elem, shape, "the expected value"));
}

static bool expect_accessed_result(Verifier *v, const Access *access)
{
    return expect_tile(v, result(v->op, 0), access->source->type.elem, access->shape, "the result");
}

static bool expect_writable(Verifier *v, const Access *access)
{
    return !tensor_is_read_only(access->source) ||
           refuse(v, "`%s` is read-only", attr_string(tensor_root(access->source), ATTR_NAME));
}

bool rule_view(Verifier *v, const Op *op)
{
    if (!expect_operands_from(v, 1) || !expect_kind(v, operand(op, 0), KIND(TENSOR), "the source"))
        return false;
    if (defined_by(operand(op, 0), OP_VIEW))
        return refuse(v, "its source cannot be another view");
    Type type = operand(op, 0)->type;
    return expect_operands(v, 1 + 2 * type.shape.rank) &&
           expect_i64s(v, 1, op->operand_count, "an origin or an extent") &&
           expect_type(v, result(op, 0), type, "the result");
}

bool rule_item(Verifier *v, const Op *op)
{
    const Op *list = defined_by(operand(op, 0), OP_TENSOR);
    if (!list || !attr_has(list, ATTR_LIST))
        return refuse(v, "its first operand must be a list");
    if (!expect_range(v, ATTR_AXIS, 1, tensor_rank(list) - 1))
        return false;
    if (!axis_is_ragged(list, (int)attr_int(op, ATTR_AXIS, 0)))
        return refuse(v, "its axis must be a ragged one");
    return expect_scalar(v, operand(op, 1), ELEM_I64, "the item") &&
           expect_scalar(v, result(op, 0), ELEM_I64, "the result");
}

bool rule_extract(Verifier *v, const Op *op)
{
    (void)op;
    Access access;
    return expect_access(v, KIND(TILE) | KIND(SHARED), 0, &access) && expect_accessed_result(v, &access);
}

bool rule_load(Verifier *v, const Op *op)
{
    (void)op;
    Access access;
    return expect_access(v, KIND(TENSOR), 0, &access) && expect_accessed_result(v, &access);
}

bool rule_store(Verifier *v, const Op *op)
{
    (void)op;
    Access access;
    return expect_access(v, KIND(TENSOR), 0, &access) && expect_writable(v, &access);
}

bool expect_update(Verifier *v, const Op *op)
{
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    Elem elem = operand(op, 0)->type.elem;
    return atomic_works_on(update, elem) ||
           refuse(v, "`%s` does not work on %s", attr_info[ATTR_UPDATE].words[update], elem_info[elem].name);
}

bool rule_atomic(Verifier *v, const Op *op)
{
    Access access;
    if (!expect_access(v, KIND(TENSOR), 0, &access) || !expect_writable(v, &access) || !expect_update(v, op))
        return false;
    Update update = (Update)attr_int(op, ATTR_UPDATE, UPDATE_ADD);
    Ordering ordering = (Ordering)attr_int(op, ATTR_ORDERING, ORDERING_RELAXED);
    if (!atomic_takes_ordering(update, ordering))
        return refuse(v, "a %s cannot be `%s`", attr_info[ATTR_UPDATE].words[update],
                      attr_info[ATTR_ORDERING].words[ordering]);
    return expect_accessed_result(v, &access);
}
