/* What a name means: a local, a const or a fn of the program, or something built in. */
#include "frontend/check/builtin.h"

#include "frontend/tile/suggestions.h"

#include <string.h>

static const void **entry_of(Checker *cx, NameTable *table, const char *name)
{
    size_t length = strlen(name);
    cx->work += (int64_t)length / 32;
    return name_entry(cx->arena, table, name, length);
}

Binding *bind_name(Checker *cx, BindingKind kind, Name name, Term value)
{
    Binding *binding = cx->free_list ? cx->free_list : NEW(cx->arena, Binding);
    cx->free_list = binding->older;
    const void **entry = entry_of(cx, &cx->locals, name.text);
    *binding = (Binding){kind, cx->in_grid, cx->in_role,       name,      value, cx->frame, cx->region,
                         NULL, entry,       (Binding *)*entry, cx->newest};
    *entry = cx->newest = binding;
    cx->work++;
    return binding;
}

void unbind_to(Checker *cx, const Binding *newest)
{
    while (cx->newest != newest) {
        Binding *binding = cx->newest;
        *binding->entry = binding->shadowed;
        cx->newest = binding->older;
        binding->older = cx->free_list;
        cx->free_list = binding;
    }
}

Binding *find_local(Checker *cx, const char *name)
{
    Binding *binding = (Binding *)*entry_of(cx, &cx->locals, name);
    return binding && binding->frame == cx->frame ? binding : NULL;
}

const Expr *definition_of(Checker *cx, const char *name)
{
    return *entry_of(cx, &cx->definitions, name);
}

static Term evaluate_const(Checker *cx, const Global *global)
{
    const Expr *defined = definition_of(cx, global->name.text);
    const Expr *expr = defined ? defined : global->value;
    Frame frame = {cx->frame, defined ? cx->program->files.items[0] : global->file, .function = NULL};
    cx->frame = &frame;
    Span before = set_span(cx, expr->span);
    Term value = check_expr(cx, expr);
    if (!is_known(value) || value.kind == TERM_NOTHING)
        value = fail(cx, "the const '%s' must be known at compile time, but it is %s", global->name.text,
                     describe(cx, value));
    cx->b.span = before;
    cx->frame = frame.caller;
    return value;
}

Term const_value(Checker *cx, const Global *global)
{
    ConstState *state = &cx->consts[global->index];
    if (state->progress == CONST_BUSY)
        return fail(cx, "the const '%s' depends on itself", global->name.text);
    if (state->progress == CONST_UNSEEN) {
        state->progress = CONST_BUSY;
        *state = (ConstState){CONST_DONE, evaluate_const(cx, global)};
    }
    return state->value;
}

static Term unknown_name(Checker *cx, const char *name)
{
    if (*entry_of(cx, &cx->locals, name) && cx->frame->function)
        return fail(cx, "'%s' is not known here: a fn sees only its parameters and file-level names, so pass it in",
                    name);
    for (int i = 0; cx->ranged_grid && i < cx->ranged_grid->ranges.count; i++) {
        if (strcmp(cx->ranged_grid->ranges.items[i].variable.text, name) == 0)
            return fail(cx,
                        "a grid's ranges cannot use its variable '%s', except to end at a list's extent, as 0..N[%s] "
                        "does; cover the whole range and 'return' from the spare points, or use a 'for' inside",
                        name, name);
    }
    const Global *elsewhere = program_find(cx->program, cx->program->files.items[0], name);
    if (elsewhere)
        return fail(cx, "'%s' is defined in '%s', which this file does not import", name,
                    elsewhere->file->source->path);
    return fail(cx, "unknown name '%s'%s", name, advice_on_name(name));
}

Term look_up(Checker *cx, const char *name)
{
    Binding *local = find_local(cx, name);
    if (local)
        return binding_value(cx, local);
    const Global *global = program_find(cx->program, cx->frame->file, name);
    if (global)
        return global->value ? const_value(cx, global) : (Term){TERM_FUNCTION, .function = global};
    const Term *builtin = *entry_of(cx, &cx->builtins, name);
    if (!builtin || (*name == '_' && cx->frame->file != &cx->program->library))
        return unknown_name(cx, name);
    if (builtin->kind == TERM_NOTHING)
        return term_value(build_value(&cx->b, OP_SM_COUNT, type_scalar(ELEM_I64), NULL, 0));
    return *builtin;
}
