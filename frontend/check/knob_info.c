/* Evaluates a kernel's knobs and their `in` lists, and spells the values so that -D can give them back. */
#include "frontend/check/knob_info.h"

#include "frontend/check/builtin.h"
#include "ir/text/print.h"

#include <string.h>

/* Null for what no -D could spell. */
static const char *spell(Checker *cx, Arena *arena, Term term)
{
    Text text = {.arena = arena};
    switch (term.kind) {
    case TERM_INTEGER: return arena_format(arena, "%s", integer_string(cx, term.integer));
    case TERM_FLOAT: return scalar_string(arena, ELEM_F64, term.bits);
    case TERM_CONSTANT:
        if (term.elem == ELEM_BOOL)
            return term.bits ? "true" : "false";
        return arena_format(arena, "%s(%s)", elem_info[term.elem].name, scalar_string(arena, term.elem, term.bits));
    case TERM_TYPE: return elem_info[term.elem].name;
    case TERM_FUNCTION: return term.function->name.text;
    case TERM_BUILTIN: return term.builtin->name;
    case TERM_LIST:
        for (int i = 0; i < term.group->count; i++) {
            const char *item = spell(cx, arena, term.group->items[i]);
            if (!item)
                return NULL;
            text_format(&text, "%s%s", i ? ", " : "", item);
        }
        return arena_format(arena, "[%s]", text_string(&text));
    default: return NULL;
    }
}

/* The only local names are extents and knobs. */
static bool names_local(Checker *cx, const Expr *expr, bool extents_only)
{
    const Binding *binding = expr->kind == EXPR_NAME ? find_local(cx, expr->text) : NULL;
    bool found = binding && (!extents_only || binding->value.kind == TERM_VALUE);
    FOR_EACH (item, &expr->items)
        found = found || names_local(cx, item->expr, extents_only);
    return found || (expr->base && names_local(cx, expr->base, extents_only));
}

static bool follows_arguments(const KernelSyntax *kernel, const char *name)
{
    bool follows = false;
    FOR_EACH (parameter, &kernel->parameters) {
        follows |= expr_is_name(parameter->elem, name);
        FOR_EACH (extent, &parameter->shape)
            follows |= expr_is_name(extent->expr, name);
    }
    return follows;
}

static KnobInfo describe_knob(Checker *cx, Arena *arena, const KernelSyntax *kernel, const Knob *knob)
{
    const char *name = knob->name.text;
    KnobInfo info = {name, KNOB_FIXED, spell(cx, arena, find_local(cx, name)->value),
                     .defined = definition_of(cx, name), .is_auto = knob->is_auto};
    if (info.value && follows_arguments(kernel, name))
        return info;
    bool is_free = !names_local(cx, knob->value, true) && !shapes_parameters(cx->arena, kernel, knob);
    Term list = is_free ? knob_choices(cx, kernel, knob) : NOTHING_TERM;
    for (int i = 0; list.kind == TERM_LIST && i < list.group->count; i++) {
        const char *choice = spell(cx, arena, list.group->items[i]);
        if (choice)
            PUSH(arena, &info.choices, choice);
    }
    if (info.value && info.choices.count)
        info.kind = KNOB_TUNABLE;
    else if (!info.value || (!info.defined && names_local(cx, knob->value, false)))
        info.kind = KNOB_COMPUTED;
    return info;
}

KnobInfos frontend_describe_knobs(Arena *arena, const Program *program, const LowerOptions *options)
{
    Diagnostics repeated = {.arena = arena};
    Checker cx = {.diagnostics = &repeated, .program = program, .options = options};
    const KernelSyntax *kernel = begin_lowering(&cx, arena);
    declare_extents(&cx, kernel);
    declare_knobs(&cx, kernel, &(Choices){0});

    KnobInfos infos = {0};
    FOR_EACH (knob, &kernel->knobs)
        PUSH(arena, &infos, describe_knob(&cx, arena, kernel, knob));
    arena_destroy(cx.arena);
    return infos;
}
