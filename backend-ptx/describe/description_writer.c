/* Writes the parts of a description's lines: the names of values, with the formulas behind them, shapes and
 * attributes. */
#include "backend-ptx/describe/description_writer.h"

#include <inttypes.h>

void check_limit(Writer *w, int count, int limit, const char *what)
{
    if (count > limit)
        REFUSE(w, w->kernel->span, "kernel '%s' needs %d %s, but the limit is %d", w->kernel->name, count, what, limit);
}

const char *elem_name(Writer *w, const Value *value)
{
    if (elem_is(value->type.elem, CLASS_MICROSCALING | CLASS_PACKED))
        w->version = 2;
    return elem_info[value->type.elem].name;
}

static bool is_literal(const Value *value)
{
    return defined_by(value, OP_CONST) && value->type.elem == ELEM_I64;
}

static bool has_name(const Writer *w, const Value *value)
{
    return is_literal(value) || w->names[value->id];
}

static const char *use_name(Writer *w, const Value *value)
{
    if (!is_literal(value))
        return w->names[value->id];
    w->slots++;
    return arena_format(w->arena, "%" PRId64, attr_int(value->def, ATTR_BITS, 0));
}

static void write_formula(Writer *w, const Value *value)
{
    const Op *op = value->def;
    w->names[value->id] = arena_format(w->arena, "%%%d", w->formulas++);
    w->slots++;
    text_format(w->out, "//     let %s = %s %s", w->names[value->id], op_info[op->kind].name, elem_name(w, value));
    if (op->kind == OP_CONST)
        text_format(w->out, " 0x%" PRIx64, (uint64_t)attr_int(op, ATTR_BITS, 0));
    for (int i = 0; i < op->operand_count; i++)
        text_format(w->out, "%s %s", i ? "," : "", use_name(w, operand(op, i)));
    text_put(w->out, "\n");
}

/* Depth first, with a stack of its own because a formula may be as deep as the kernel is long. */
static void write_formulas(Writer *w, const Value *root)
{
    VEC(const Value *) stack = {0};
    PUSH(w->arena, &stack, root);
    while (stack.count) {
        const Value *value = stack.items[stack.count - 1];
        int depth = stack.count;
        for (int i = value->def->operand_count - 1; i >= 0; i--)
            if (!has_name(w, operand(value->def, i)))
                PUSH(w->arena, &stack, operand(value->def, i));
        if (stack.count > depth)
            continue;
        stack.count--;
        if (!has_name(w, value))
            write_formula(w, value);
    }
}

const char *value_name(Writer *w, const Value *value, const Op *user, const char *what)
{
    if (host_computes(w->host, value)) {
        write_formulas(w, value);
        return use_name(w, value);
    }
    REFUSE(w, user->span,
           "%s must be computed at launch, with plain arithmetic on knobs, extents and scalar parameters", what);
    const Op *cause = host_obstacle(w->host, value);
    if (cause)
        report_note(w->diagnostics, cause->span, "the launcher cannot compute this '%s'", op_info[cause->kind].name);
    return "0";
}

const char *write_copy(Writer *w, const Value *value, const Op *user)
{
    const char *source = value_name(w, value, user, "a value of a loop around grids");
    const char *name = arena_format(w->arena, "%%%d", w->formulas++);
    w->slots++;
    text_format(w->out, "//     let %s = convert %s %s\n", name, elem_name(w, value), source);
    return name;
}

void put_shape(Writer *w, Text *line, const Op *op)
{
    text_put(line, " [");
    for (int axis = 0; axis < tensor_rank(op); axis++)
        text_format(line, "%s%s", axis ? ", " : "", value_name(w, operand(op, axis), op, "this shape"));
    text_put(line, "]");
}

void put_attributes(Text *line, const Op *op, const AttrKey *keys, int count)
{
    for (const AttrKey *key = keys; key < keys + count; key++) {
        if (!attr_has(op, *key))
            continue;
        text_format(line, " %s", attr_info[*key].name);
        if (attr_info[*key].kind == ATTR_IS_INT)
            text_format(line, " %" PRId64, attr_int(op, *key, 0));
    }
}

void add_line(Writer *w, const Text *line)
{
    text_format(w->out, "//     %s\n", text_string(line));
}
