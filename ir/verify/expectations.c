/* The small checks of which rules are made, each with its message. */
#include "ir/verify/rules.h"

#include "ir/text/print.h"
#include "ir/text/spelling.h"

#include <inttypes.h>

bool refuse(Verifier *v, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(v->arena, format, arguments);
    va_end(arguments);
    if (v->op)
        message = arena_format(v->arena, "invalid `%s`: %s", op_info[v->op->kind].name, message);
    if (v->severity == SEVERITY_BUG && v->stage)
        message = arena_format(v->arena, "after %s: %s", v->stage, message);
    diagnose(v->diagnostics, v->severity, v->op ? v->op->span : v->kernel->span, "%s", message);
    return false;
}

bool expect_in_body(Verifier *v)
{
    return !op_parent(v->op) || refuse(v, "it must stand directly in a kernel's body");
}

bool expect_on_device(Verifier *v)
{
    return v->device || refuse(v, "it must stand inside a %s", v->stage ? "grid or a launch" : "grid");
}

bool expect_count(Verifier *v, int count, int wanted, const char *noun)
{
    return count == wanted || refuse(v, "it needs %d %s%s, but has %d", wanted, noun, wanted == 1 ? "" : "s", count);
}

bool expect_operands(Verifier *v, int wanted)
{
    return expect_count(v, v->op->operand_count, wanted, "operand");
}

bool expect_operands_from(Verifier *v, int least)
{
    return v->op->operand_count >= least || expect_operands(v, least);
}

bool expect_results(Verifier *v, int wanted)
{
    return expect_count(v, v->op->results.count, wanted, "result");
}

bool expect_region(Verifier *v, int region, int arguments, int yielded)
{
    const Block *block = v->op->regions[region];
    return expect_count(v, block->arguments.count, arguments, "region argument") &&
           expect_count(v, block->last->operand_count, yielded, "yielded value");
}

bool expect_kind(Verifier *v, const Value *value, int kinds, const char *what)
{
    if (kinds >> value->type.kind & 1)
        return true;
    Text wanted = {.arena = v->arena};
    for (int kind = 0; kind < type_kind_count; kind++) {
        if (kinds >> kind & 1)
            text_format(&wanted, "%s%s", wanted.length ? " or " : "", type_kind_words[kind]);
    }
    return refuse(v, "%s is %s, but must be of a %s type", what, type_string(v->arena, value->type),
                  text_string(&wanted));
}

bool expect_type(Verifier *v, const Value *value, Type type, const char *what)
{
    return type_equal(value->type, type) ||
           refuse(v, "%s is %s, but must be %s", what, type_string(v->arena, value->type), type_string(v->arena, type));
}

bool expect_shaped(Verifier *v, const Value *value, int kinds, Elem elem, Shape shape, const char *what)
{
    if (!expect_kind(v, value, kinds, what))
        return false;
    bool agrees = value->type.elem == elem && shape_equal(value->type.shape, shape);
    return agrees || expect_type(v, value, type_tile(elem, shape), what);
}

bool expect_tile(Verifier *v, const Value *value, Elem elem, Shape shape, const char *what)
{
    return expect_shaped(v, value, KIND(TILE), elem, shape, what);
}

bool expect_like(Verifier *v, const Value *value, int kinds, const Value *like, const char *what)
{
    return expect_shaped(v, value, kinds, like->type.elem, like->type.shape, what);
}

bool expect_made_by(Verifier *v, const Value *value, OpKind kind)
{
    return defined_by(value, kind) || refuse(v, "its first operand must come from a `%s`", op_info[kind].name);
}

bool expect_scalar(Verifier *v, const Value *value, Elem elem, const char *what)
{
    return expect_type(v, value, type_scalar(elem), what);
}

bool expect_i64s(Verifier *v, int first, int end, const char *what)
{
    for (int i = first; i < end; i++) {
        if (!expect_scalar(v, operand(v->op, i), ELEM_I64, what))
            return false;
    }
    return true;
}

bool expect_tile_shape(Verifier *v, Shape shape)
{
    if (shape.rank > MAX_TILE_RANK)
        return refuse(v, "a tile has %d axes, and the limit is %d", shape.rank, MAX_TILE_RANK);
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        elements *= shape.dim[axis];
        if (elements < 1)
            return refuse(v, "the extents of a tile must be positive, not %s", shape_string(v->arena, shape));
        if (elements > MAX_TILE_ELEMENTS)
            return refuse(v, "a tile of shape %s has more than %d elements", shape_string(v->arena, shape),
                          MAX_TILE_ELEMENTS);
    }
    return true;
}

bool expect_attr(Verifier *v, AttrKey key)
{
    return attr_has(v->op, key) || refuse(v, "it needs the attribute `%s`", attr_info[key].name);
}

bool expect_range(Verifier *v, AttrKey key, int64_t min, int64_t max)
{
    const Attr *attr = attr_find(v->op, key);
    bool is_list = attr_info[key].kind == ATTR_IS_LIST;
    for (int i = 0; attr && i < (is_list ? attr->list.count : 1); i++) {
        int64_t number = is_list ? attr->list.items[i] : attr->number;
        if (number < min || number > max)
            return refuse(v, "`%s` must be from %" PRId64 " to %" PRId64 ", not %" PRId64, attr_info[key].name, min,
                          max, number);
    }
    return true;
}
