/* The rules of a kernel's interface: its parameters, extents, scratch tensors and choices. */
#include "ir/verify/rules.h"

#include "ir/analysis/facts.h"
#include "ir/analysis/interval.h"
#include "ir/core/access.h"
#include "ir/support/integers.h"
#include "ir/support/name_table.h"
#include "ir/text/spelling.h"

#include <string.h>

static bool expect_name(Verifier *v, const Op *op)
{
    return is_identifier(attr_string(op, ATTR_NAME)) || refuse(v, "its name must be an identifier");
}

/* A tensor, whose extents are the first operands. */
static bool expect_extents(Verifier *v, const Op *op, int other_operands)
{
    Type type = result(op, 0)->type;
    if (type.elem == ELEM_E2M1)
        return refuse(v, "a tensor holds e2m1 in pairs, as e2m1x2");
    return expect_type(v, result(op, 0), type_tensor(type.elem, type.shape.rank), "the result") &&
           expect_operands(v, type.shape.rank + other_operands) && expect_i64s(v, 0, type.shape.rank, "an extent");
}

static bool expect_assumption(Verifier *v, const Op *op)
{
    if (!attr_has(op, ATTR_MULTIPLE))
        return true;
    return expect_range(v, ATTR_MULTIPLE, 1, MAX_MULTIPLE) && expect_attr(v, ATTR_MAX) &&
           expect_range(v, ATTR_MAX, 1, MAX_BOUNDED_EXTENT) &&
           expect_range(v, ATTR_MIN, 0, attr_int(v->op, ATTR_MAX, 0)) &&
           ((elem_is(result(op, 0)->type.elem, CLASS_INTEGER) &&
             is_power_of_two((int)attr_int(op, ATTR_MULTIPLE, 1))) ||
            refuse(v, "`multiple` is a power of two, and is said of an integer"));
}

bool rule_extent(Verifier *v, const Op *op)
{
    return expect_scalar(v, result(op, 0), ELEM_I64, "the result") && expect_assumption(v, op);
}

bool rule_scalar(Verifier *v, const Op *op)
{
    return expect_scalar(v, result(op, 0), result(op, 0)->type.elem, "the result") && expect_assumption(v, op);
}

bool rule_tensor(Verifier *v, const Op *op)
{
    if (attr_int(op, ATTR_ALIGNED, 0) & (attr_int(op, ATTR_ALIGNED, 0) - 1))
        return refuse(v, "`aligned` must be a power of two");
    if (attr_has(op, ATTR_WHOLE) && !(expect_attr(v, ATTR_CONTIGUOUS) && expect_attr(v, ATTR_ALIGNED)))
        return false;
    bool is_list = attr_has(op, ATTR_LIST);
    if (is_list && op->operand_count < 2)
        return refuse(v, "a list has a length, and at least one axis for its items");
    if (is_list && result(op, 0)->type.elem == ELEM_E2M1X2)
        return refuse(v, "a list cannot hold e2m1x2");
    return expect_extents(v, op, 0) && expect_range(v, ATTR_CONTIGUOUS, is_list, op->operand_count - 1);
}

bool rule_scratch(Verifier *v, const Op *op)
{
    Type type = result(op, 0)->type;
    bool filled = op->operand_count > type.shape.rank;
    return expect_extents(v, op, filled) &&
           expect_range(v, ATTR_CONTIGUOUS, type.shape.rank - 1, type.shape.rank - 1) &&
           (!attr_has(op, ATTR_ALIGNED) || expect_attr(v, ATTR_CONTIGUOUS)) &&
           (!filled || expect_scalar(v, operand(op, type.shape.rank), type.elem, "the fill"));
}

bool rule_strided(Verifier *v, const Op *op)
{
    Type type = result(op, 0)->type;
    int rank = type.shape.rank;
    if (!expect_extents(v, op, rank + 3) || !expect_i64s(v, rank, rank + 1, "a stride or the offset"))
        return false;
    Strided parts = strided_of(op);
    return expect_scalar(v, parts.condition, ELEM_BOOL, "the condition") &&
           expect_type(v, parts.flat, type_tensor(type.elem, 1), "the last operand") &&
           (defined_by(parts.flat, OP_TENSOR) || refuse(v, "its last operand must be a parameter")) &&
           expect_attr(v, ATTR_NAME) && expect_range(v, ATTR_CONTIGUOUS, 0, rank - 1);
}

bool rule_choice(Verifier *v, const Op *op)
{
    return expect_name(v, op) && expect_i64s(v, 0, 2, "an operand");
}

static bool is_parameter(const Op *op)
{
    return op->kind == OP_SCALAR || op->kind == OP_TENSOR;
}

static bool verify_index(Verifier *v, const Op *op, bool *taken, int parameters)
{
    if (!expect_range(v, ATTR_INDEX, 0, parameters - 1))
        return false;
    int index = (int)attr_int(op, ATTR_INDEX, 0);
    if (taken[index])
        return refuse(v, "another parameter has the index %d", index);
    taken[index] = true;
    return true;
}

static bool verify_bound(Verifier *v, const Op *extent)
{
    FOR_USES (use, result(extent, 0)) {
        if (use->user->kind == OP_TENSOR && (!attr_has(extent, ATTR_LIST) || axis_is_ragged(use->user, use_index(use))))
            return true;
    }
    FOR_OPS (op, v->kernel->body) {
        if (!attr_has(extent, ATTR_LIST) && axis_binding(op, result(extent, 0)) >= 0)
            return true;
    }
    return refuse(v, "`%s` is the extent of no %s axis, so nothing binds it", attr_string(extent, ATTR_NAME),
                  attr_has(extent, ATTR_LIST) ? "item's" : "tensor's");
}

static bool verify_name(Verifier *v, const Op *op, NameTable *names)
{
    if (!expect_name(v, op))
        return false;
    const char *name = attr_string(op, ATTR_NAME);
    const void **earlier = name_entry(v->arena, names, name, strlen(name));
    if (*earlier)
        return refuse(v, "another parameter or extent is named `%s`", name);
    *earlier = op;
    return true;
}

bool verify_interface(Verifier *v)
{
    int parameters = 0;
    FOR_OPS (op, v->kernel->body)
        parameters += is_parameter(op);

    NameTable names = {0};
    bool *taken = NEW_ARRAY(v->arena, bool, parameters);
    FOR_OPS (op, v->kernel->body) {
        v->op = op;
        if (!names_its_result(op))
            continue;
        if (!verify_name(v, op, &names))
            return false;
        if (is_parameter(op) ? !verify_index(v, op, taken, parameters) : !verify_bound(v, op))
            return false;
    }
    return true;
}
