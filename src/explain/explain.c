/* Compiles an instance once more, keeping every stage and tracing the PTX, and gives an account of each variant. */
#include "backend-ptx/backend.h"
#include "src/driver/assumptions.h"
#include "src/driver/driver.h"
#include "src/driver/variants.h"
#include "src/explain/explainer.h"

#include <string.h>

/* What the accounts are made from. */
typedef struct Compilation {
    Call *call;
    Arguments arguments;
    const Alternative *chosen;
    Snapshots snapshots;
    const char *ptx;
    Assembly assembly;
} Compilation;

static const char *variant_title(const Compilation *c, const Kernel *kernel, bool tuned)
{
    Arena *arena = c->call->arena;
    Text title = {.arena = arena};
    text_put(&title, kernel->name);
    FOR_OPS (op, kernel->body) {
        uint64_t bits;
        if (op->kind == OP_CHOICE && constant_bits(operand(op, 1), &bits))
            text_format(&title, ", %s = %s", attr_string(op, ATTR_NAME), scalar_string(arena, ELEM_I64, bits));
    }
    if (c->chosen && c->chosen->knobs)
        text_put(&title, c->chosen->knobs);
    text_format(&title, ": %s",
                !variant_has_facts(kernel) ? "the general variant"
                : c->arguments.items       ? "the variant for these arguments"
                : tuned                    ? "a tuned variant"
                                           : "the fast variant");
    if (variant_assumes(kernel))
        text_put(&title, ", with the lengths, pitches and offsets below");
    if (c->chosen && c->chosen->change)
        text_format(&title, ", with %s", c->chosen->change);
    return text_string(&title);
}

static const char *facts_string(Arena *arena, const Op *tensor)
{
    if (!attr_has(tensor, ATTR_CONTIGUOUS))
        return "any strides";
    int aligned = (int)attr_int(tensor, ATTR_ALIGNED, 0);
    return arena_format(arena, "axis %d is contiguous, and rows %s", (int)attr_int(tensor, ATTR_CONTIGUOUS, 0),
                        aligned ? arena_format(arena, "start%s at multiples of %d bytes",
                                               attr_has(tensor, ATTR_WHOLE) ? " and end" : "", aligned)
                                : "may start anywhere");
}

/* Null if the variant relies on nothing worth saying of it. */
static const char *reliance_string(Arena *arena, const Op *op)
{
    const char *name = attr_string(op, ATTR_NAME);
    if (op->kind == OP_STRIDED)
        return arena_format(arena, "%s: what is accessed of it is a tensor of %d axes, which lies within it", name,
                            result(op, 0)->type.shape.rank);
    int low = (int)attr_int(op, ATTR_MIN, 0), high = (int)attr_int(op, ATTR_MAX, 0),
        multiple = (int)attr_int(op, ATTR_MULTIPLE, 0);
    const char *range = high == MAX_BOUNDED_EXTENT ? "" : arena_format(arena, " from %d to %d", low, high);
    if (multiple > 1)
        return arena_format(arena, "%s: a multiple of %d%s", name, multiple, range);
    return multiple && *range ? arena_format(arena, "%s:%s", name, low == high ? " 1" : range) : NULL;
}

/* One line for each set of tensors that have the same facts. */
static Strings list_assumptions(Arena *arena, const Kernel *kernel)
{
    Strings facts = {0}, names = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_TENSOR)
            continue;
        const char *own = facts_string(arena, op), *name = attr_string(op, ATTR_NAME);
        int i = 0;
        while (i < facts.count && strcmp(facts.items[i], own) != 0)
            i++;
        if (i < facts.count) {
            names.items[i] = arena_format(arena, "%s, %s", names.items[i], name);
        } else {
            PUSH(arena, &facts, own);
            PUSH(arena, &names, name);
        }
    }
    const char *cost = variant_has_facts(kernel) ? "" : " and alignment, so their elements move one at a time";
    for (int i = 0; i < facts.count; i++)
        facts.items[i] = arena_format(arena, "%s: %s%s", names.items[i], facts.items[i], cost);
    FOR_OPS (op, kernel->body) {
        const char *line = reliance_string(arena, op);
        if (line)
            PUSH(arena, &facts, line);
    }
    return facts;
}

static Strings *opcodes_by_op(Arena *arena, const VariantAccount *account)
{
    Strings *opcodes = NEW_ARRAY(arena, Strings, account->kernel->ids);
    FOR_EACH (line, &account->ptx) {
        if (line->op)
            PUSH(arena, &opcodes[line->op->id], line_opcode(arena, line->text));
    }
    return opcodes;
}

static GridAccount explain_grid(Explainer x, const Op *launch, EntryUsage usage)
{
    GridAccount grid = {.launch = launch};
    x.grid = &grid;
    x.resident_blocks = estimate_launch(x.arena, x.options->target, launch).resident_blocks;
    explain_schedule(&x, launch);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        explain_schedule(&x, op);
        explain_loop(&x, op);
    }
    explain_registers(&x, usage);
    explain_shared_memory(&x);

    /* A line's copies come before their users, though a producer's stand after them. */
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind == OP_COPY)
            explain_access(&x, op);
    }
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind != OP_COPY)
            explain_access(&x, op);
        explain_computation(&x, op);
    }
    settle_findings(&x);
    return grid;
}

/* Ahead of time it is for example sizes. The general variant's time depends on strides that it does not know. */
static const char *explain_time(const Compilation *c, const Kernel *portable)
{
    Call *call = c->call;
    if (!portable || !variant_has_facts(portable))
        return NULL;
    Sizes sizes = c->arguments.items ? sizes_of_call(call->arena, portable, c->arguments, call->options.sm_count)
                                     : (Sizes){example_extents(call->arena, portable), call->options.sm_count};
    return time_string(call->arena, portable, sizes.extents,
                       predict_variant(call->arena, card_of_call(call), portable, sizes));
}

static VariantAccount explain_variant(const Compilation *c, const Variant *variant, bool tuned)
{
    Arena *arena = c->call->arena;
    const Kernel *kernel = variant->kernel;
    VariantAccount account = {kernel, variant_title(c, kernel, tuned), .assumptions = list_assumptions(arena, kernel)};
    FOR_EACH (snapshot, &c->snapshots) {
        if (snapshot->result == kernel)
            PUSH(arena, &account.stages, *snapshot);
    }
    FOR_EACH (entry, &variant->entries)
        trace_entry(arena, c->ptx, kernel, entry, &account.ptx);

    Explainer x = {arena, &c->call->options.passes, facts_compute(arena, kernel), !variant_has_facts(kernel),
                   .opcodes = opcodes_by_op(arena, &account)};
    FOR_EACH (entry, &variant->entries)
        PUSH(arena, &account.grids, explain_grid(x, entry->launch, ptxas_usage(arena, &c->assembly, entry->symbol)));
    return account;
}

static bool explain(Call *call, const TilecInstance *instance, Arguments arguments, Explanation *explanation)
{
    Compilation c = {call, .arguments = arguments};
    Options *options = &call->options;
    options->emit_ir = NULL;
    options->passes.snapshots = &c.snapshots;
    Compiled compiled = {.one_size = true};
    if (!compile_variants(call, instance, arguments, &compiled))
        return false;
    Module module = compiled.module;
    c.chosen = compiled.chosen;

    Variant *variants = NEW_ARRAY(call->arena, Variant, module.kernels.count);
    for (int i = 0; i < module.kernels.count; i++)
        variants[i].kernel = module.kernels.items[i];
    BackendOptions backend = {options->passes.target, .debug = options->passes.debug, .lineinfo = true, .traced = true};
    Text code = {.arena = call->arena};
    if (!backend_emit(call->arena, &call->diagnostics, &backend, variants, module.kernels.count, &code))
        return false;
    c.ptx = text_string(&code);
    if (!ptxas_run(call->arena, &call->diagnostics, backend.target, c.ptx, &c.assembly))
        return false;

    explanation->target = backend.target;
    for (int i = 0; i < module.kernels.count; i++) {
        VariantAccount account = explain_variant(&c, &variants[i], compiled.suits.items[i].tuned.count > 0);
        account.time = explain_time(&c, compiled.portable.items[i]);
        PUSH(call->arena, &explanation->variants, account);
    }
    return true;
}

const char *tilec_explain(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                          const TilecArgument *arguments, int count, TilecFormat format)
{
    Call call;
    Explanation explanation = {0};
    Text out = {.arena = report->arena};
    if (call_begin(&call, report, flags) && explain(&call, instance, (Arguments){arguments, count}, &explanation))
        (format == TILEC_HTML ? explanation_page : explanation_text)(call.arena, &explanation, &out);
    return call_end(&call) ? text_string(&out) : NULL;
}
