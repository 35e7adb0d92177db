/* Prints IR from ops.def and attrs.def alone, so a new operation or attribute needs nothing here.
 *
 * The text depends only on what the IR means: values and layouts are numbered as they appear. What the reader can
 * supply is left out: an empty yield, an empty second region, and a name that the value already shows. */
#include "ir/text/print.h"

#include "ir/core/scalar.h"
#include "ir/support/name_table.h"
#include "ir/target/target.h"
#include "ir/text/spelling.h"

#include <inttypes.h>
#include <string.h>

typedef struct Start {
    const Op *op;
    size_t offset; /* in the body */
} Start;

typedef struct Printer {
    Arena *arena;
    const Kernel *kernel;
    Text body;
    Text layouts;       /* their definitions, which go ahead of the body */
    const char **names; /* by value id */
    VEC(Start) starts;
    NameTable taken, layout_names;
    int value_count, layout_count, depth;
} Printer;

const char *layout_string(Arena *arena, const Layout *layout)
{
    Text text = {.arena = arena};
    text_put(&text, "<");
    for (int i = 0; i < layout->count; i++) {
        Digit digit = layout->digit[i];
        if (i == 0 || digit.level != layout->digit[i - 1].level)
            text_format(&text, "%s%s", i ? ", " : "", level_words[digit.level]);
        text_format(&text, " %d", digit.radix);
        if (digit.axis != NO_AXIS || digit.step != 0)
            text_format(&text, "x%d@%d", digit.step, digit.axis);
    }
    text_put(&text, ">");
    return text_string(&text);
}

static void put_type_without_layout(Text *out, Type type)
{
    if (!type_has_elements(type)) {
        text_put(out, type_kind_words[type.kind]);
        return;
    }
    if (type.kind != TYPE_TILE && type.kind != TYPE_TENSOR)
        text_format(out, "%s ", type_kind_words[type.kind]);
    text_put(out, elem_info[type.elem].name);

    bool has_brackets = type.shape.rank > 0 || type.kind == TYPE_TENSOR;
    text_put(out, has_brackets ? "[" : "");
    for (int axis = 0; axis < type.shape.rank && axis < MAX_RANK; axis++) {
        text_put(out, axis ? ", " : "");
        if (type.kind == TYPE_TENSOR)
            text_put(out, "?");
        else
            text_format(out, "%d", type.shape.dim[axis]);
    }
    text_put(out, has_brackets ? "]" : "");

    if (type.kind == TYPE_SHARED && type.shared.rows)
        text_format(out, " <inner %d, swizzle %d, rows %d>", type.shared.inner, type.shared.swizzle, type.shared.rows);
    else if (type.kind == TYPE_SHARED && type.shared.swizzle)
        text_format(out, " <inner %d, swizzle %d>", type.shared.inner, type.shared.swizzle);
    else if (type.kind == TYPE_SHARED)
        text_format(out, " <inner %d>", type.shared.inner);
}

const char *type_string(Arena *arena, Type type)
{
    Text text = {.arena = arena};
    put_type_without_layout(&text, type);
    if (type.layout)
        text_format(&text, " %s", layout_string(arena, type.layout));
    return text_string(&text);
}

static void indent(Text *out, int depth)
{
    text_format(out, "%*s", 4 * depth, "");
}

static const char *layout_name(Printer *p, const Layout *layout)
{
    const char *digits = layout_string(p->arena, layout);
    const void **name = name_entry(p->arena, &p->layout_names, digits, strlen(digits));
    if (!*name) {
        *name = arena_format(p->arena, "#%d", p->layout_count++);
        indent(&p->layouts, 1);
        text_format(&p->layouts, "%s = %s\n", (const char *)*name, digits);
    }
    return *name;
}

static const char *new_value_name(Printer *p, const Value *value)
{
    const char *name = value->def && names_its_result(value->def) ? attr_string(value->def, ATTR_NAME) : NULL;
    if (is_identifier(name)) {
        const void **owner = name_entry(p->arena, &p->taken, name, strlen(name));
        if (!*owner) {
            *owner = value;
            return name;
        }
    }
    return arena_format(p->arena, "%d", p->value_count++);
}

static const char *value_name(Printer *p, const Value *value)
{
    if (!value || value->id >= p->kernel->ids)
        return "?";
    if (!p->names[value->id])
        p->names[value->id] = new_value_name(p, value);
    return p->names[value->id];
}

static void put_definitions(Printer *p, const Values *values)
{
    FOR_EACH (each, values) {
        Type type = (*each)->type;
        text_format(&p->body, "%s%%%s: ", each == values->items ? "" : ", ", value_name(p, *each));
        put_type_without_layout(&p->body, type);
        if (type.layout)
            text_format(&p->body, " %s", layout_name(p, type.layout));
    }
}

static void put_list(Text *out, const Attr *attr)
{
    text_put(out, "[");
    for (int i = 0; i < attr->list.count; i++) {
        int entry = attr->list.items[i];
        text_put(out, i ? ", " : "");
        if (attr->key == ATTR_BOX && box_word(entry))
            text_put(out, box_word(entry));
        else
            text_format(out, "%d", entry);
    }
    text_put(out, "]");
}

static void put_attribute(Text *out, const Attr *attr)
{
    const AttrInfo *info = &attr_info[attr->key];
    bool has_word = attr->number >= 0 && attr->number < LENGTH(info->words) && info->words[attr->number];
    text_format(out, "%s%s", info->name, info->kind == ATTR_IS_FLAG ? "" : " = ");
    switch (info->kind) {
    case ATTR_IS_FLAG: break;
    case ATTR_IS_INT: text_format(out, "%" PRId64, attr->number); break;
    case ATTR_IS_WORD: text_put(out, has_word ? info->words[attr->number] : "?"); break;
    case ATTR_IS_LIST: put_list(out, attr); break;
    case ATTR_IS_STRING: text_quote(out, attr->string ? attr->string : ""); break;
    }
}

/* Whether `op` is a constant whose bits can be shown as a number. */
static bool has_literal(const Op *op)
{
    uint64_t bits = (uint64_t)attr_int(op, ATTR_BITS, 0);
    return op->kind == OP_CONST && op->results.count == 1 && attr_has(op, ATTR_BITS) &&
           scalar_wrap(result(op, 0)->type.elem, bits) == bits;
}

static bool is_shown_already(Printer *p, const Op *op, const Attr *attr)
{
    if (attr->key == ATTR_NAME)
        return names_its_result(op) && value_name(p, result(op, 0)) == attr->string;
    return attr->key == ATTR_BITS && has_literal(op);
}

static void put_attributes(Printer *p, const Op *op)
{
    int shown = 0;
    for (const Attr *attr = op->attrs; attr; attr = attr->next) {
        if (is_shown_already(p, op, attr))
            continue;
        text_put(&p->body, shown++ ? ", " : " {");
        put_attribute(&p->body, attr);
    }
    text_put(&p->body, shown ? "}" : "");
}

static bool is_implied(const Op *op)
{
    return op->kind == OP_YIELD && !op->operand_count && !op->attrs && !op->next && op_parent(op);
}

static void put_block(Printer *p, const Block *block);

static void put_regions(Printer *p, const Op *op)
{
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        const Block *region = op->regions[i];
        if (i > 0 && !region->arguments.count && region->first && is_implied(region->first))
            return;
        text_put(&p->body, i ? " else " : " ");
        if (region->arguments.count) {
            text_put(&p->body, "(");
            put_definitions(p, &region->arguments);
            text_put(&p->body, ") ");
        }
        text_put(&p->body, "{\n");
        put_block(p, region);
        indent(&p->body, p->depth);
        text_put(&p->body, "}");
    }
}

static void put_op(Printer *p, const Op *op)
{
    Text *out = &p->body;
    PUSH(p->arena, &p->starts, (Start){op, out->length});
    indent(out, p->depth);
    put_definitions(p, &op->results);
    text_format(out, "%s%s", op->results.count ? " = " : "", op_info[op->kind].name);
    if (has_literal(op))
        text_format(out, " %s",
                    scalar_string(p->arena, result(op, 0)->type.elem, (uint64_t)attr_int(op, ATTR_BITS, 0)));
    for (int i = 0; i < op->operand_count; i++)
        text_format(out, "%s %%%s", i ? "," : "", value_name(p, operand(op, i)));
    put_attributes(p, op);
    put_regions(p, op);
    text_put(out, "\n");
}

static void put_block(Printer *p, const Block *block)
{
    p->depth++;
    FOR_OPS (op, block) {
        if (!is_implied(op))
            put_op(p, op);
    }
    p->depth--;
}

static Printer print_body(Arena *arena, const Kernel *kernel)
{
    Printer p = {.arena = arena, .kernel = kernel, .body = {.arena = arena}, .layouts = {.arena = arena}};
    p.names = NEW_ARRAY(arena, const char *, kernel->ids);
    put_block(&p, kernel->body);
    return p;
}

static void split_lines(Arena *arena, const Text *text, const Start *starts, int count, PrintedLines *lines)
{
    for (size_t at = 0, length = 0, next = 0; at < text->length; at += length + 1) {
        length = strcspn(text->data + at, "\n");
        const Op *op = next < (size_t)count && starts[next].offset == at ? starts[next++].op : NULL;
        PUSH(arena, lines, (PrintedLine){arena_string(arena, text->data + at, length), op});
    }
}

PrintedLines print_lines(Arena *arena, const Kernel *kernel)
{
    Printer p = print_body(arena, kernel);
    PrintedLines lines = {0};
    split_lines(arena, &p.layouts, NULL, 0, &lines);
    split_lines(arena, &p.body, p.starts.items, p.starts.count, &lines);
    return lines;
}

static void put_kernel(Text *out, const Kernel *kernel)
{
    Arena *arena = arena_create();
    Printer p = print_body(arena, kernel);
    text_format(out, "\nkernel %s {\n%s%s", kernel->name, text_string(&p.layouts), p.layout_count ? "\n" : "");
    text_append(out, p.body.data, p.body.length);
    text_put(out, "}\n");
    arena_destroy(arena);
}

static void put_heading(Text *out, const char *stage, const char *target)
{
    text_format(out, TIR_MAGIC " %d\n", TIR_VERSION);
    if (stage)
        text_format(out, "stage %s\n", stage);
    if (stage && target && strcmp(target, DEFAULT_TARGET) != 0)
        text_format(out, "target %s\n", target);
}

void print_module(Text *out, const Module *module)
{
    put_heading(out, module->stage, module->target);
    FOR_EACH (each, &module->kernels)
        put_kernel(out, *each);
}

void print_kernel(Text *out, const Kernel *kernel, const char *stage, const char *target)
{
    put_heading(out, stage, target);
    put_kernel(out, kernel);
}
