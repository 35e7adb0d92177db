/* Writes a module's description.
 *
 * A kernel's parameters are written once, and each variant then stands alone. Its formulas are the host values that
 * something in it needs: each is written when it is first named, so a line is put together apart from the output and
 * added after the formulas that it uses. */
#include "backend-ptx/describe/describe.h"

#include "ir/analysis/host_values.h"
#include "ir/core/access.h"
#include "ir/core/repetition.h"

#include <inttypes.h>
#include <string.h>

typedef struct Writer {
    Arena *arena;
    Diagnostics *diagnostics;
    Text *out;
    bool failed;
    int version; /* the oldest that can say all that has been written */

    /* Of the variant being written. */
    const Kernel *kernel;
    HostValues host;
    const char **names; /* by id, for values that have been written */
    int formulas, scratch, slots;
} Writer;

#define REFUSE(w, ...) ((w)->failed = true, report_error((w)->diagnostics, __VA_ARGS__))

static void check_limit(Writer *w, int count, int limit, const char *what)
{
    if (count > limit)
        REFUSE(w, w->kernel->span, "kernel '%s' needs %d %s, but the limit is %d", w->kernel->name, count, what, limit);
}

/* IR that was read from text may have any string for a name, and only a word keeps the description's lines apart. */
static const char *checked_name(Writer *w, const char *name, Span span)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    if (name && *name && !name[strspn(name, letters)] && !(*name >= '0' && *name <= '9'))
        return name;
    Text quoted = {.arena = w->arena};
    text_quote(&quoted, name ? name : "");
    REFUSE(w, span, "%s cannot be a name", text_string(&quoted));
    return "_";
}

static const char *name_of(Writer *w, const Op *op)
{
    return checked_name(w, attr_string(op, ATTR_NAME), op->span);
}

static const char *elem_name(const Value *value)
{
    return elem_info[value->type.elem].name;
}

/* The tensors and scalars by index, and then the extents. */
static Ops parameters_of(Arena *arena, const Kernel *kernel)
{
    Ops ops = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_TENSOR && op->kind != OP_SCALAR)
            continue;
        PUSH(arena, &ops, op);
        for (int i = ops.count - 1; i > 0 && attr_int(ops.items[i - 1], ATTR_INDEX, 0) > attr_int(op, ATTR_INDEX, 0);
             i--) {
            ops.items[i] = ops.items[i - 1];
            ops.items[i - 1] = op;
        }
    }
    FOR_OPS (op, kernel->body)
        if (op->kind == OP_EXTENT)
            PUSH(arena, &ops, op);
    return ops;
}

static const char *signature(Writer *w, Ops parameters)
{
    Text text = {.arena = w->arena};
    FOR_EACH (at, &parameters) {
        const Op *op = *at;
        text_format(&text, "//   %s %s", op_info[op->kind].name, name_of(w, op));
        if (op->kind == OP_TENSOR)
            text_format(&text, " %s %s rank %d", attr_info[ATTR_ACCESS].words[attr_int(op, ATTR_ACCESS, ACCESS_IN)],
                        elem_name(result(op, 0)), tensor_rank(op) - attr_has(op, ATTR_LIST));
        else if (op->kind == OP_SCALAR)
            text_format(&text, " %s", elem_name(result(op, 0)));
        text_format(&text, "%s%s\n", attr_has(op, ATTR_LIST) ? " list" : "",
                    attr_has(op, ATTR_ALIASED) ? " aliased" : "");
        w->version = attr_has(op, ATTR_LIST) || attr_has(op, ATTR_ALIASED) ? 2 : w->version;
    }
    return text_string(&text);
}

static void check_parameters(Writer *w, Ops parameters)
{
    check_limit(w, parameters.count, DESCRIBE_PARAMETERS, "parameters and extents");
    for (int i = 0; i < parameters.count && !w->failed; i++)
        for (int j = 0; j < i; j++)
            if (strcmp(name_of(w, parameters.items[i]), name_of(w, parameters.items[j])) == 0)
                REFUSE(w, parameters.items[i]->span, "two parameters are named '%s'", name_of(w, parameters.items[i]));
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
    text_format(w->out, "//     let %s = %s %s", w->names[value->id], op_info[op->kind].name, elem_name(value));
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

/* The first operation behind `value` that the launcher cannot do, though it has the operands. */
static const Op *obstacle(const Writer *w, const Value *value)
{
    const Op *op = value->def;
    for (int i = 0; op && op_is(op, HOST) && i < op->operand_count; i++) {
        if (operand(op, i)->def && !host_computes(w->host, operand(op, i))) {
            op = operand(op, i)->def;
            i = -1;
        }
    }
    return op;
}

/* How a line spells `value`, which `user` needs as `what`. */
static const char *value_name(Writer *w, const Value *value, const Op *user, const char *what)
{
    if (host_computes(w->host, value)) {
        write_formulas(w, value);
        return use_name(w, value);
    }
    REFUSE(w, user->span,
           "%s must be computed at launch, with plain arithmetic on knobs, extents and scalar parameters", what);
    const Op *cause = obstacle(w, value);
    if (cause)
        report_note(w->diagnostics, cause->span, "the launcher cannot compute this '%s'", op_info[cause->kind].name);
    return "0";
}

static void put_shape(Writer *w, Text *line, const Op *op)
{
    text_put(line, " [");
    for (int axis = 0; axis < tensor_rank(op); axis++)
        text_format(line, "%s%s", axis ? ", " : "", value_name(w, operand(op, axis), op, "this shape"));
    text_put(line, "]");
}

/* Adds those of the attributes that the operation has. The format spells them as the IR does. */
static void put_attributes(Text *line, const Op *op, const AttrKey *keys, int count)
{
    for (const AttrKey *key = keys; key < keys + count; key++) {
        if (!attr_has(op, *key))
            continue;
        text_format(line, " %s", attr_info[*key].name);
        if (attr_info[*key].kind == ATTR_IS_INT)
            text_format(line, " %" PRId64, attr_int(op, *key, 0));
    }
}

static void put_list(Text *line, const char *word, const int *items, int count)
{
    text_format(line, " %s [", word);
    for (int i = 0; i < count; i++)
        text_format(line, "%s%d", i ? ", " : "", items[i]);
    text_put(line, "]");
}

static void add_line(Writer *w, const Text *line)
{
    text_format(w->out, "//     %s\n", text_string(line));
}

static void write_choice(Writer *w, const Op *op)
{
    uint64_t compiled = 0;
    if (!constant_bits(operand(op, 1), &compiled))
        REFUSE(w, op->span, "the value that '%s' was compiled for must be a constant", name_of(w, op));
    const char *wanted = value_name(w, operand(op, 0), op, "the default of a knob with choices");
    text_format(w->out, "//     choice %s %s %" PRId64 "\n", name_of(w, op), wanted, (int64_t)compiled);
}

static void write_shape(Writer *w, const Op *op)
{
    static const AttrKey facts[] = {ATTR_CONTIGUOUS, ATTR_ALIGNED, ATTR_WHOLE, ATTR_BOUNDED};
    Text line = {.arena = w->arena};
    text_format(&line, "shape %s", name_of(w, op));
    put_shape(w, &line, op);
    put_attributes(&line, op, facts, LENGTH(facts));
    add_line(w, &line);
}

static void write_assert(Writer *w, const Op *op)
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

static void write_scratch(Writer *w, const Op *op)
{
    const Value *tensor = result(op, 0);
    w->names[tensor->id] = arena_format(w->arena, "$%d", w->scratch++);
    Text line = {.arena = w->arena};
    text_format(&line, "scratch %s %s", w->names[tensor->id], elem_name(tensor));
    put_shape(w, &line, op);
    if (op->operand_count > tensor_rank(op))
        text_format(&line, " fill %s", value_name(w, operand(op, tensor_rank(op)), op, "this fill value"));
    put_attributes(&line, op, (const AttrKey[]){ATTR_BOUNDED}, 1);
    add_line(w, &line);
}

/* Of an extent, a scalar or a `strided`. */
static void write_reliance(Writer *w, const Op *op)
{
    if (op->kind == OP_STRIDED) {
        const char *condition = value_name(w, strided_of(op).condition, op, "this condition");
        text_format(w->out, "//     relies %s from 1 to 1 by 1\n", condition);
    } else {
        text_format(w->out, "//     relies %s from %" PRId64 " to %" PRId64 " by %" PRId64 "\n", name_of(w, op),
                    attr_int(op, ATTR_MIN, 0), attr_int(op, ATTR_MAX, 0), attr_int(op, ATTR_MULTIPLE, 1));
    }
    w->version = 2;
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

/* A value of its own, which a loop may then assign. */
static const char *write_copy(Writer *w, const Value *value, const Op *user)
{
    const char *source = value_name(w, value, user, "a value of a loop around grids");
    const char *name = arena_format(w->arena, "%%%d", w->formulas++);
    w->slots++;
    text_format(w->out, "//     let %s = convert %s %s\n", name, elem_name(value), source);
    return name;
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

/* The launches, in order with the loops around them and with the assertions that come after a loop has begun. */
static void write_steps(Writer *w, const Variant *variant, const Op *first_repeat)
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

static void write_tuned(Writer *w, TunedShapes shapes)
{
    FOR_EACH (shape, &shapes) {
        text_put(w->out, "//     tuned [");
        FOR_EACH (extent, shape)
            text_format(w->out, "%s%" PRId64, extent == shape->items ? "" : ", ", *extent);
        text_put(w->out, "]\n");
    }
}

/* Values of this kernel can be named from now on. */
static void enter_kernel(Writer *w, const Kernel *kernel)
{
    w->host = host_values(w->arena, kernel);
    w->names = NEW_ARRAY(w->arena, const char *, kernel->ids);
    Ops parameters = parameters_of(w->arena, kernel);
    FOR_EACH (op, &parameters)
        w->names[result(*op, 0)->id] = name_of(w, *op);
}

static void write_variant(Writer *w, const Variant *variant, Suitability suits, Ops parameters)
{
    w->formulas = w->scratch = 0;
    w->slots = parameters.count;
    text_put(w->out, "//   variant\n");
    write_tuned(w, suits.tuned);
    if (suits.forecast) {
        enter_kernel(w, suits.forecast);
        const char *cycles = value_name(w, suits.cycles, suits.cycles->def, "the time of a call");
        text_format(w->out, "//     forecast %s\n", cycles);
        w->formulas = 0;
    }
    enter_kernel(w, w->kernel);
    FOR_OPS (op, w->kernel->body)
        if (op->kind == OP_CHOICE)
            write_choice(w, op);
    FOR_EACH (op, &parameters)
        if ((*op)->kind == OP_TENSOR)
            write_shape(w, *op);
    const Op *first_repeat = NULL;
    FOR_OPS (op, w->kernel->body) {
        first_repeat = !first_repeat && op->kind == OP_REPEAT ? op : first_repeat;
        if (op->kind == OP_SCRATCH)
            write_scratch(w, op);
        else if (!first_repeat && op->kind == OP_ASSERT && host_computes(w->host, operand(op, 0)))
            write_assert(w, op);
        else if (op->kind == OP_STRIDED || attr_has(op, ATTR_MULTIPLE))
            write_reliance(w, op);
    }
    write_steps(w, variant, first_repeat);
    check_limit(w, w->scratch, DESCRIBE_SCRATCH, "scratch tensors");
    check_limit(w, w->slots, DESCRIBE_SLOTS, "values computed at launch");
}

/* Writes the first variant's kernel, with all of its variants, and marks those as written. */
static void write_kernel(Writer *w, const Variant *variants, const Suitability *suits, int count, bool *written)
{
    const Kernel *first = w->kernel = variants[0].kernel;
    Ops parameters = parameters_of(w->arena, first);
    check_parameters(w, parameters);
    const char *declared = signature(w, parameters);
    text_format(w->out, "//\n// kernel %s\n%s", checked_name(w, first->name, first->span), declared);

    for (int i = 0; i < count && !w->failed; i++) {
        w->kernel = variants[i].kernel;
        if (strcmp(w->kernel->name, first->name) != 0)
            continue;
        written[i] = true;
        parameters = parameters_of(w->arena, w->kernel);
        if (strcmp(signature(w, parameters), declared) == 0)
            write_variant(w, &variants[i], suits[i], parameters);
        else
            REFUSE(w, w->kernel->span,
                   "the parameters of kernel '%s' differ between its knobs' choices; pick one with -D", first->name);
    }
}

bool describe_variants(Arena *arena, Diagnostics *diagnostics, const char *target, const Variant *variants,
                       const Suitability *suits, int count, Text *out)
{
    Text kernels = {.arena = arena};
    Writer w = {.arena = arena, .diagnostics = diagnostics, .out = &kernels, .version = 1};
    bool *written = NEW_ARRAY(arena, bool, count);
    suits = suits ? suits : NEW_ARRAY(arena, Suitability, count);
    for (int i = 0; i < count && !w.failed; i++) {
        w.version = suits[i].forecast ? 2 : w.version;
        if (!written[i])
            write_kernel(&w, variants + i, suits + i, count - i, written + i);
    }
    text_format(out, "// tilec description %d\n// target %s\n%s// end\n", w.version, target, text_string(&kernels));
    return !w.failed;
}

bool describe_portable(Arena *arena, Diagnostics *diagnostics, Kernel *const *kernels, int count, Text *out)
{
    Variant *variants = NEW_ARRAY(arena, Variant, count);
    for (int i = 0; i < count; i++)
        variants[i].kernel = kernels[i];
    return describe_variants(arena, diagnostics, "portable", variants, NULL, count, out);
}
