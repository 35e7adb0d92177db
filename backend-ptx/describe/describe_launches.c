/* Describes what the launcher does for a variant: its checks, its launches with their arguments, and its loops. */
#include "backend-ptx/describe/description_writer.h"

#include "ir/core/repetition.h"

void write_assert(Writer *w, const Op *op)
{
    Span span = op->span;
    const char *text = attr_string(op, ATTR_TEXT);
    Text line = {.arena = w->arena};
    text_format(&line, "assert %s ", value_name(w, operand(op, 0), op, "this condition"));
    text_quote(&line,
               span.source ? arena_format(w->arena, "%s:%u:%d", span.source->path, span.line, span_column(span)) : "");
    text_put(&line, " ");
    text_quote(&line, text ? text : "");
    add_line(w, &line);
}

static void put_list(Text *line, const char *word, const int *items, int count)
{
    text_format(line, " %s [", word);
    for (int i = 0; i < count; i++)
        text_format(line, "%s%d", i ? ", " : "", items[i]);
    text_put(line, "]");
}

static void put_mapped_tensor(Writer *w, Text *lines, const Op *root)
{
    if (root->kind != OP_STRIDED) {
        text_put(lines, w->names[result(root, 0)->id]);
        return;
    }
    Strided parts = strided_of(root);
    text_format(lines, "%s from %s shape", w->names[parts.flat->id], value_name(w, parts.offset, root, "this offset"));
    put_shape(w, lines, root);
    text_put(lines, " strides [");
    for (int axis = 0; axis < tensor_rank(root); axis++)
        text_format(lines, "%s%s", axis ? ", " : "", value_name(w, parts.strides[axis], root, "this stride"));
    text_put(lines, "]");
}

static void put_map(Writer *w, Text *lines, const Op *root, const TensorMap *map)
{
    text_put(lines, "map ");
    put_mapped_tensor(w, lines, root);
    put_list(lines, "axes", map->axis, map->rank);
    put_list(lines, "box", map->box, map->rank);
    text_format(lines, " swizzle %d", map->swizzle);
    if (map->rounding != MAP_EXACT)
        text_put(lines, map->rounding == MAP_ROUNDS_TO_TF32 ? " tf32" : " ftz");
    bool has_steps = false;
    for (int i = 0; i < map->rank; i++)
        has_steps |= map->step[i] > 1;
    if (has_steps)
        put_list(lines, "steps", map->step, map->rank);
    if (map->remainder)
        text_format(lines, " remainder %d", map->axis[map->remainder]);
    w->version = has_steps || map->remainder || map->rounding != MAP_EXACT ? 2 : w->version;
}

static void put_argument(Writer *w, Text *lines, const Op *launch, const EntryArgument *argument)
{
    const char *tensor = w->names[argument->value->id];
    text_put(lines, "\n//       ");
    switch (argument->kind) {
    case ARGUMENT_VALUE:
        text_format(lines, "value %s", value_name(w, argument->value, launch, "a value passed to this grid"));
        break;
    case ARGUMENT_ADDRESS: text_format(lines, "address %s", tensor); break;
    case ARGUMENT_STRIDE: text_format(lines, "stride %s %d", tensor, argument->axis); break;
    case ARGUMENT_STARTS: text_format(lines, "starts %s %d", tensor, argument->axis); break;
    case ARGUMENT_MAP: put_map(w, lines, argument->value->def, &argument->map); break;
    }
}

static void write_launch(Writer *w, const Entry *entry)
{
    static const AttrKey options[] = {ATTR_WARPS, ATTR_CLUSTER_SIZE, ATTR_SHARED_BYTES, ATTR_RESIDENT, ATTR_DEPENDENT};
    const Op *op = entry->launch;
    Text lines = {.arena = w->arena};
    text_put(&lines, "launch ");
    text_quote(&lines, entry->symbol);
    text_format(&lines, " blocks %s", value_name(w, operand(op, 0), op, "the size of this grid"));
    put_attributes(&lines, op, options, LENGTH(options));
    int maps = 0;
    FOR_EACH (argument, &entry->arguments) {
        put_argument(w, &lines, op, argument);
        maps += argument->kind == ARGUMENT_MAP;
    }
    add_line(w, &lines);
    check_limit(w, entry->arguments.count, DESCRIBE_ARGUMENTS, "arguments for one grid");
    check_limit(w, maps, DESCRIBE_MAPS, "tensor maps for one grid");
}

static void write_repeat(Writer *w, const Op *op)
{
    for (int i = 0; i < op->results.count; i++)
        w->names[result(op, i)->id] = write_copy(w, operand(op, i ? REPEAT_BOUNDS + i - 1 : 0), op);
    const char *high = value_name(w, operand(op, 1), op, "this range");
    const char *step = value_name(w, operand(op, 2), op, "this range");
    text_format(w->out, "//     repeat %s until %s by %s\n", w->names[result(op, 0)->id], high, step);
    w->version = 2;
}

/* The launcher assigns one value after another, so those that it assigns are read from copies. */
static void write_again(Writer *w, const Op *op)
{
    const Op *repeat = enclosing_repeat(op);
    Text line = {.arena = w->arena};
    text_format(&line, "again %s", value_name(w, operand(op, 0), op, "this condition"));
    FOR_EACH (each, &op->results) {
        const Value *next = operand(op, 1 + (*each)->index);
        const char *source = next->def == repeat ? write_copy(w, next, op) : value_name(w, next, op, "this value");
        w->names[(*each)->id] = w->names[result(repeat, 1 + (*each)->index)->id];
        text_format(&line, ", %s = %s", w->names[(*each)->id], source);
    }
    add_line(w, &line);
}

void write_steps(Writer *w, const Variant *variant, const Op *first_repeat)
{
    const Entry *entry = variant->entries.items;
    bool in_order = false;
    FOR_OPS (op, w->kernel->body) {
        in_order |= op == first_repeat;
        if (op->kind == OP_LAUNCH)
            write_launch(w, entry++);
        else if (op_steers_launcher(op))
            (op->kind == OP_REPEAT ? write_repeat : write_again)(w, op);
        else if (in_order && op->kind == OP_ASSERT && host_computes(w->host, operand(op, 0)))
            write_assert(w, op);
    }
}
