/* Parses the text form, with a function for each rule of the grammar in docs/internals/ir.md. Like the printer it works
 * from ops.def and attrs.def alone. It builds whatever is well formed, and leaves types to the verifier. */
#include "ir/read/read.h"

#include "ir/core/access.h"
#include "ir/support/name_table.h"
#include "ir/support/scanner.h"
#include "ir/target/target.h"
#include "ir/text/print.h"
#include "ir/text/spelling.h"
#include "ir/verify/verify.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

typedef struct Reader {
    Scanner *s;
    Kernel *kernel;
    NameTable values, layouts;
    VEC(const void **) scope; /* the entries of `values` that are set, from the outermost */
    int depth;
} Reader;

/* `%name: type` */
typedef struct Definition {
    const char *name;
    Span span;
    Type type;
} Definition;

typedef VEC(Definition) Definitions;

static int read_int(Reader *r, const char *what)
{
    return (int)scan_integer(r->s, INT_MIN, INT_MAX, what);
}

/* The index of the next word among `words`, which a null may end early; or -1, with nothing read. */
static int accept_one_of(Reader *r, const char *const *words, int count)
{
    for (int i = 0; i < count && words[i]; i++) {
        if (scan_accept(r->s, words[i]))
            return i;
    }
    return -1;
}

static int read_one_of(Reader *r, const char *const *words, int count)
{
    int index = accept_one_of(r, words, count);
    if (index >= 0)
        return index;
    Text wanted = {.arena = r->s->arena};
    for (int i = 0; i < count && words[i]; i++)
        text_format(&wanted, "%s`%s`", i == 0 ? "" : i + 1 < count && words[i + 1] ? ", " : " or ", words[i]);
    scan_expected(r->s, text_string(&wanted));
    return 0;
}

static const void **entry_of(Reader *r, NameTable *table, const char *name)
{
    return name_entry(r->s->arena, table, name, strlen(name));
}

/* digit = RADIX ["x" STEP "@" AXIS] */
static Digit read_digit(Reader *r, Level level)
{
    Digit digit = {.level = level, .radix = read_int(r, "a radix"), .axis = NO_AXIS};
    if (*r->s->at == 'x') {
        r->s->at++;
        digit.step = read_int(r, "a step");
        scan_expect(r->s, "@");
        digit.axis = read_int(r, "an axis");
    }
    return digit;
}

/* layout = "<" LEVEL digit {digit} {"," LEVEL digit {digit}} ">" */
static const Layout *read_layout(Reader *r)
{
    Layout *layout = NEW(r->kernel->arena, Layout);
    scan_expect(r->s, "<");
    do {
        Level level = (Level)read_one_of(r, level_words, LEVEL_COUNT);
        do {
            if (layout->count == MAX_DIGITS)
                scan_fail(r->s, scan_here(r->s), "a layout has at most %d digits", MAX_DIGITS);
            else
                layout->digit[layout->count++] = read_digit(r, level);
        } while (scan_at_number(r->s));
    } while (scan_accept(r->s, ","));
    scan_expect(r->s, ">");
    return layout;
}

/* `%name` or `#name`, without its mark. */
static const char *read_name(Reader *r, const char *mark, Span *span)
{
    *span = scan_here(r->s);
    scan_expect(r->s, mark);
    const char *name = scan_word(r->s, "", "a name");
    *span = scan_since(r->s, *span);
    return name;
}

/* "#" NAME "=" layout */
static void read_layout_definition(Reader *r)
{
    Span span;
    const char *name = read_name(r, "#", &span);
    const void **entry = entry_of(r, &r->layouts, name);
    if (*entry)
        scan_fail(r->s, span, "`#%s` is already defined", name);
    scan_expect(r->s, "=");
    *entry = read_layout(r);
    scan_line_end(r->s);
}

static const Layout *read_layout_name(Reader *r)
{
    Span span;
    const char *name = read_name(r, "#", &span);
    const Layout *layout = *entry_of(r, &r->layouts, name);
    if (!layout)
        scan_fail(r->s, span, "`#%s` is not defined", name);
    return layout;
}

/* "<" "inner" AXIS ["," "swizzle" BYTES ["," "rows" COUNT]] ">" */
static SharedLayout read_shared_layout(Reader *r)
{
    scan_expect(r->s, "<");
    scan_expect(r->s, "inner");
    SharedLayout layout = {.inner = read_int(r, "an axis")};
    if (scan_accept(r->s, ",")) {
        scan_expect(r->s, "swizzle");
        layout.swizzle = read_int(r, "a width");
    }
    if (layout.swizzle && scan_accept(r->s, ",")) {
        scan_expect(r->s, "rows");
        layout.rows = read_int(r, "a count");
    }
    scan_expect(r->s, ">");
    return layout;
}

/* What follows "[": extents, or a "?" for each axis of a tensor. */
static void read_shape(Reader *r, Type *type)
{
    if (type->kind == TYPE_TILE && (*r->s->at == '?' || *r->s->at == ']'))
        type->kind = TYPE_TENSOR;
    if (scan_accept(r->s, "]"))
        return;
    do {
        if (type->shape.rank == MAX_RANK) {
            scan_fail(r->s, scan_here(r->s), "a type has at most %d axes", MAX_RANK);
            return;
        }
        if (type->kind == TYPE_TENSOR)
            scan_expect(r->s, "?");
        else
            type->shape.dim[type->shape.rank] = (int)scan_integer(r->s, 1, MAX_TILE_ELEMENTS, "an extent");
        type->shape.rank++;
    } while (scan_accept(r->s, ","));
    scan_expect(r->s, "]");
}

static Elem read_elem(Reader *r)
{
    for (int elem = 0; elem < ELEM_COUNT; elem++) {
        if (scan_accept(r->s, elem_info[elem].name))
            return (Elem)elem;
    }
    scan_expected(r->s, "a type");
    return ELEM_BOOL;
}

static Type read_type(Reader *r)
{
    int kind = accept_one_of(r, type_kind_words, type_kind_count);
    Type type = {.kind = kind < 0 ? TYPE_TILE : (TypeKind)kind};
    if (!type_has_elements(type))
        return type;
    type.elem = read_elem(r);
    if (scan_accept(r->s, "["))
        read_shape(r, &type);
    if (type.kind == TYPE_SHARED && *r->s->at == '<')
        type.shared = read_shared_layout(r);
    else if (*r->s->at == '<')
        type.layout = read_layout(r);
    else if (*r->s->at == '#')
        type.layout = read_layout_name(r);
    return type;
}

/* definitions = "%" NAME ":" type {"," "%" NAME ":" type} */
static Definitions read_definitions(Reader *r)
{
    Definitions definitions = {0};
    do {
        Definition definition;
        definition.name = read_name(r, "%", &definition.span);
        scan_expect(r->s, ":");
        definition.type = read_type(r);
        PUSH(r->s->arena, &definitions, definition);
    } while (scan_accept(r->s, ","));
    return definitions;
}

static void bring_into_scope(Reader *r, const Definition *definition, const Value *value)
{
    const void **entry = entry_of(r, &r->values, definition->name);
    if (*entry)
        scan_fail(r->s, definition->span, "`%%%s` is already defined", definition->name);
    *entry = value;
    PUSH(r->s->arena, &r->scope, entry);
}

static void read_operands(Reader *r, Op *op)
{
    do {
        Span span;
        const char *name = read_name(r, "%", &span);
        Value *value = (Value *)*entry_of(r, &r->values, name);
        if (value)
            op_add_operand(r->kernel, op, value);
        else
            scan_fail(r->s, span, "`%%%s` is not defined here", name);
    } while (scan_accept(r->s, ","));
}

static void read_literal(Reader *r, Op *op)
{
    Span start = scan_here(r->s);
    const char *word = scan_word(r->s, "+-.()", "a number");
    Elem elem = result(op, 0)->type.elem;
    uint64_t bits = 0;
    if (!scalar_parse(elem, word, &bits))
        scan_fail(r->s, scan_since(r->s, start), "this is no value of type %s", elem_info[elem].name);
    attr_set(r->kernel, op, ATTR_BITS, (int64_t)bits);
}

static int read_list_entry(Reader *r, AttrKey key)
{
    for (int entry = BOX_GATHER; key == ATTR_BOX && box_word(entry); entry++) {
        if (scan_accept(r->s, box_word(entry)))
            return entry;
    }
    return read_int(r, "a number");
}

static void read_list(Reader *r, Op *op, AttrKey key)
{
    VEC(int) list = {0};
    scan_expect(r->s, "[");
    if (*r->s->at != ']') {
        do {
            int entry = read_list_entry(r, key);
            PUSH(r->s->arena, &list, entry);
        } while (scan_accept(r->s, ","));
    }
    scan_expect(r->s, "]");
    attr_set_list(r->kernel, op, key, list.items, list.count);
}

/* attribute = NAME ["=" (INTEGER | NAME | list | STRING)] */
static void read_attribute(Reader *r, Op *op)
{
    Span start = scan_here(r->s);
    int index = 0;
    while (index < attr_key_count && !scan_accept(r->s, attr_info[index].name))
        index++;
    if (index == attr_key_count) {
        scan_expected(r->s, "an attribute");
        return;
    }
    AttrKey key = (AttrKey)index;
    const AttrInfo *info = &attr_info[key];
    if (attr_has(op, key))
        scan_fail(r->s, scan_since(r->s, start), "`%s` is given twice", info->name);
    if (info->kind != ATTR_IS_FLAG)
        scan_expect(r->s, "=");
    switch (info->kind) {
    case ATTR_IS_FLAG: attr_set(r->kernel, op, key, 1); break;
    case ATTR_IS_INT: attr_set(r->kernel, op, key, scan_integer(r->s, INT64_MIN, INT64_MAX, "a number")); break;
    case ATTR_IS_WORD: attr_set(r->kernel, op, key, read_one_of(r, info->words, LENGTH(info->words))); break;
    case ATTR_IS_LIST: read_list(r, op, key); break;
    case ATTR_IS_STRING: attr_set_string(r->kernel, op, key, scan_string(r->s)); break;
    }
}

/* A brace at the end of a line opens a region, and any other opens attributes. */
static void read_attributes(Reader *r, Op *op)
{
    Scanner ahead = *r->s;
    if (!scan_accept(&ahead, "{") || scan_at_line_end(&ahead))
        return;
    *r->s = ahead;
    do
        read_attribute(r, op);
    while (scan_accept(r->s, ","));
    scan_expect(r->s, "}");
}

static void read_op(Reader *r, Block *block);

/* block = "{" END {"#" NAME "=" layout END | operation END} "}" */
static void read_block(Reader *r, Block *block)
{
    Span opening = scan_here(r->s);
    scan_expect(r->s, "{");
    scan_line_end(r->s);
    while (!scan_at_end(r->s) && *r->s->at != '}') {
        if (*r->s->at == '#')
            read_layout_definition(r);
        else
            read_op(r, block);
    }
    if (!scan_accept(r->s, "}"))
        scan_fail(r->s, opening, "the file ends before this `{` is closed");
}

/* region = ["(" definitions ")"] block */
static void read_region(Reader *r, Block *region)
{
    int outer_scope = r->scope.count;
    if (++r->depth > MAX_STAGED_REGION_DEPTH)
        scan_fail(r->s, region->owner->span, "regions nest more than %d deep", MAX_STAGED_REGION_DEPTH);
    if (scan_accept(r->s, "(")) {
        Definitions arguments = read_definitions(r);
        FOR_EACH (each, &arguments)
            bring_into_scope(r, each, block_add_argument(r->kernel, region, each->type));
        scan_expect(r->s, ")");
    }
    read_block(r, region);
    r->depth--;
    while (r->scope.count > outer_scope)
        *r->scope.items[--r->scope.count] = NULL;
}

/* region ["else" region] */
static void read_regions(Reader *r, Op *op)
{
    for (int i = 0; i < op_info[op->kind].regions; i++) {
        Block *region = op->regions[i];
        if (i == 0 || scan_accept(r->s, "else"))
            read_region(r, region);
        if (!region->last || !op_is(region->last, TERMINATOR)) {
            Builder b = builder_at_end(r->kernel, region);
            build_op(&b, OP_YIELD, NULL, 0);
        }
    }
}

static OpKind read_kind(Reader *r)
{
    for (int kind = 0; kind < op_kind_count; kind++) {
        if (*r->s->at == *op_info[kind].name && scan_accept(r->s, op_info[kind].name))
            return (OpKind)kind;
    }
    scan_expected(r->s, "an operation");
    return OP_YIELD;
}

/* operation = [definitions "="] NAME [literal | operands] ["{" attribute {"," attribute} "}"] [regions] */
static void read_op(Reader *r, Block *block)
{
    Span start = scan_here(r->s);
    Definitions results = {0};
    if (*r->s->at == '%') {
        results = read_definitions(r);
        scan_expect(r->s, "=");
    }
    Builder b = builder_at_end(r->kernel, block);
    Op *op = build_op(&b, read_kind(r), NULL, 0);
    FOR_EACH (each, &results)
        op_add_result(r->kernel, op, each->type);

    if (op->kind == OP_CONST && results.count == 1 && *r->s->at != '{')
        read_literal(r, op);
    else if (*r->s->at == '%')
        read_operands(r, op);
    read_attributes(r, op);
    if (results.count && names_its_result(op) && !attr_has(op, ATTR_NAME))
        attr_set_string(r->kernel, op, ATTR_NAME, results.items[0].name);
    op->span = scan_since(r->s, start);

    read_regions(r, op);
    for (int i = 0; i < results.count; i++)
        bring_into_scope(r, &results.items[i], result(op, i));
    scan_line_end(r->s);
}

/* kernel = "kernel" NAME block END */
static Kernel *read_kernel(Arena *arena, Scanner *s)
{
    scan_expect(s, "kernel");
    Span start = scan_here(s);
    const char *name = scan_word(s, "", "the kernel's name");
    Reader r = {.s = s, .kernel = kernel_create(arena, arena_string(arena, name, strlen(name)), scan_since(s, start))};
    read_block(&r, r.kernel->body);
    scan_line_end(s);
    return r.kernel;
}

static const char *read_last_word(Arena *arena, Scanner *s, const char *what)
{
    const char *word = scan_word(s, "-", what);
    scan_line_end(s);
    return arena_string(arena, word, strlen(word));
}

/* heading = "tile-ir" VERSION END ["stage" NAME END ["target" NAME END]] */
static void read_heading(Arena *arena, Scanner *s, Module *module)
{
    Span start = scan_here(s);
    if (!scan_accept(s, TIR_MAGIC))
        scan_fail(s, start, "this is not tile IR, which begins with `" TIR_MAGIC "` and a version");
    int64_t version = scan_integer(s, 1, INT64_MAX, "the version");
    if (version > TIR_VERSION)
        scan_fail(s, scan_since(s, start),
                  "this is version %" PRId64 " of tile IR, but this tilec reads up to version %d: use a newer tilec",
                  version, TIR_VERSION);
    scan_line_end(s);
    if (!scan_accept(s, "stage"))
        return;
    module->stage = read_last_word(arena, s, "the name of a pass");
    module->target = scan_accept(s, "target") ? read_last_word(arena, s, "the name of a target") : DEFAULT_TARGET;
}

/* file = heading kernel {kernel} */
Module *read_module(Arena *arena, Diagnostics *diagnostics, const Source *source)
{
    Scanner s = scanner_start(arena_create(), diagnostics, source);
    Module *module = NEW(arena, Module);
    read_heading(arena, &s, module);
    do {
        Kernel *kernel = read_kernel(arena, &s);
        PUSH(arena, &module->kernels, kernel);
    } while (!scan_at_end(&s));
    arena_destroy(s.arena);
    return !s.failed && verify_module(diagnostics, SEVERITY_ERROR, module) ? module : NULL;
}
