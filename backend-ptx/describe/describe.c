/* Writes a module's description. A kernel's parameters are written once, and each variant then stands alone: the calls
 * that it serves, its scratch tensors, and its steps. */
#include "backend-ptx/describe/description_writer.h"

#include <inttypes.h>
#include <string.h>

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
                        elem_name(w, result(op, 0)), tensor_rank(op) - attr_has(op, ATTR_LIST));
        else if (op->kind == OP_SCALAR)
            text_format(&text, " %s", elem_name(w, result(op, 0)));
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

static void write_scratch(Writer *w, const Op *op)
{
    const Value *tensor = result(op, 0);
    w->names[tensor->id] = arena_format(w->arena, "$%d", w->scratch++);
    Text line = {.arena = w->arena};
    text_format(&line, "scratch %s %s", w->names[tensor->id], elem_name(w, tensor));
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
