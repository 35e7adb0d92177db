/* How vars become SSA values.
 *
 * A var's binding holds its current value. The first time that it is used inside a branch or loop, each region between
 * its declaration and that use records it as an OuterVar. In a loop its value then becomes a placeholder, since it may
 * turn out to be loop-carried. So a region costs time only for the vars that it uses, and when it closes, its list
 * holds every var that may need a result. */
#include "frontend/check/checker.h"

void region_open(Checker *cx, Region *region, RegionKind kind, Block *block)
{
    *region = (Region){kind, cx->region, block, cx->b.block, .depth = cx->region ? cx->region->depth + 1 : 1};
    if (region->depth > MAX_NESTING)
        halt(cx,
             "run-time control is nested more than %d deep here, which is the limit; each 'else if', and each "
             "early exit, adds a level for what follows it",
             MAX_NESTING);
    cx->region = region;
    cx->b.block = block;
}

void region_close(Checker *cx, Region *region)
{
    FOR_EACH (outer, &region->outer_vars) {
        outer->last = outer->binding->value;
        outer->binding->value = outer->before;
        outer->binding->region = region->parent;
    }
    cx->region = region->parent;
    cx->b.block = region->outside;
}

static Term placeholder(Checker *cx, void *context, Term leaf, Term same)
{
    (void)same;
    Region *loop = context;
    if (leaf.kind != TERM_VALUE)
        return leaf;
    PUSH(cx->arena, &loop->initial, leaf.value);
    return term_value(block_add_argument(cx->b.kernel, &loop->placeholders, leaf.value->type));
}

static void bring_into(Checker *cx, Region *region, Binding *variable)
{
    enum { WORK_TO_SAVE = 4 };
    if (variable->region == region)
        return;
    bring_into(cx, region->parent, variable);
    Term before = variable->value;
    if (region->kind == REGION_LOOP)
        variable->value = term_zip(cx, before, before, placeholder, region, "");
    PUSH(cx->arena, &region->outer_vars, (OuterVar){variable, before, variable->value, ERROR_TERM});
    variable->region = region;
    count_work(cx, WORK_TO_SAVE);
}

Term binding_value(Checker *cx, Binding *binding)
{
    if (binding->kind == BINDING_ABSENT) {
        fail(cx,
             "'%s' belongs to a parameter that is not passed, because its 'if' is false; "
             "use it only under the same condition",
             binding->name.text);
        note(cx, binding->name.span, "it is declared here");
        return ERROR_TERM;
    }
    if (binding->kind == BINDING_VAR)
        bring_into(cx, cx->region, binding);
    return binding->value;
}

/* A whole axis of constant extent stays as it is, so that `:` can still load it. */
static Term view_to_variable(Checker *cx, Term view)
{
    const Group *group = view.group;
    Term *items = arena_copy(cx->arena, group->items, (size_t)group->count * sizeof *items);
    for (int i = 0; i < group->count; i++) {
        int axis = i / VIEW_ITEMS;
        bool fixed = view_is_whole(view, axis) && is_known(group->items[axis * VIEW_ITEMS + VIEW_EXTENT]);
        if (is_tile(items[i]) && (!fixed || i % VIEW_ITEMS == VIEW_INDEX))
            items[i] = term_value(materialize(cx, items[i]));
    }
    return term_group(cx, TERM_TENSOR, items, group->count, group->root);
}

Term to_variable(Checker *cx, Term value)
{
    if (is_error(value) || cx->halted)
        return ERROR_TERM;
    if (is_tile(value))
        return term_value(materialize(cx, value));
    if (value.kind == TERM_TENSOR)
        return view_to_variable(cx, value);
    if (value.kind == TERM_FUTURE)
        return value;
    if (!is_sequence(value))
        return fail(cx, "a var holds tiles, numbers, views and futures, but this is %s; name it with 'let'",
                    describe(cx, value));

    Term *items = NEW_ARRAY(cx->arena, Term, value.group->count);
    for (int i = 0; i < value.group->count; i++)
        items[i] = to_variable(cx, value.group->items[i]);
    return term_group(cx, value.kind, items, value.group->count, NULL);
}

static Term fit_variable(Checker *cx, Term old, Term new, const char *what);

/* A var that holds a future takes a tile as one that is ready. */
static Term fit_future(Checker *cx, Term old, Term new, const char *what)
{
    const Value *held = future_value(old);
    if (held && is_tile(new)) {
        Term tile = fit_variable(cx, old.group->items[0], new, what);
        return is_error(tile) ? tile : ready_future(cx, tile.value);
    }
    if (same_structure(old, new))
        return new;
    return fail(cx, "%s holds %s, and cannot be assigned %s", what, describe(cx, old), describe(cx, new));
}

/* The new value of a var, with the type and shape of the old one. */
static Term fit_variable(Checker *cx, Term old, Term new, const char *what)
{
    if (is_error(old) || is_error(new) || cx->halted)
        return ERROR_TERM;
    if (is_tile(old) && is_tile(new)) {
        Value *value = coerce(cx, new, old.elem, shape_of(old), what);
        return value ? term_value(build_broadcast(&cx->b, value, shape_of(old))) : ERROR_TERM;
    }
    if (old.kind == TERM_FUTURE)
        return fit_future(cx, old, new, what);
    if (is_tile(old) && new.kind == TERM_FUTURE)
        return fail(
            cx, "%s holds %s, and cannot be assigned a future; wait for it, or start the var as one, with async(...)",
            what, describe(cx, old));
    if (old.kind == TERM_TENSOR && new.kind == TERM_TENSOR) {
        if (old.elem == new.elem && view_rank(old) == view_rank(new))
            return view_to_variable(cx, new);
        return fail(cx, "%s is a view of %s with rank %d, and cannot become one of %s with rank %d", what,
                    elem_info[old.elem].name, view_rank(old), elem_info[new.elem].name, view_rank(new));
    }
    if (!is_sequence(old) || new.kind != old.kind || new.group->count != old.group->count)
        return fail(cx, "%s holds %s, and cannot be assigned %s", what, describe(cx, old), describe(cx, new));

    Term *items = NEW_ARRAY(cx->arena, Term, old.group->count);
    for (int i = 0; i < old.group->count; i++)
        items[i] = fit_variable(cx, old.group->items[i], new.group->items[i], what);
    return term_group(cx, old.kind, items, old.group->count, NULL);
}

/* `var total = 0;` is an i64, which surprises someone who then adds floats to it. */
static const char *advice_on_start(const Binding *binding, Term old, Term given)
{
    bool wants_floats = binding->kind == BINDING_VAR && is_tile(old) && is_tile(given) && old.elem == ELEM_I64 &&
                        (given.kind == TERM_FLOAT || elem_is(given.elem, CLASS_FLOAT));
    return wants_floats ? "; to hold floats, it must start as one, such as 0.0" : "";
}

void assign_variable(Checker *cx, Binding *binding, Term value)
{
    Term old = binding_value(cx, binding), given = value;
    int errors = cx->errors;
    const char *name = binding->name.text;
    if (binding->kind == BINDING_LET)
        fail(cx, "'%s' cannot be assigned, because it is not a var", name);
    else if (cx->in_grid && !binding->in_grid)
        fail(cx,
             "'%s' is declared outside the grid, whose points run in parallel, so they cannot assign it; "
             "use a scratch tensor and atomics",
             name);
    else if (cx->in_role && !binding->in_role)
        fail(cx,
             "'%s' is declared outside the role, so the role cannot assign it; roles share only channels, buffers, "
             "barriers and tensors",
             name);
    else
        value = fit_variable(cx, old, value, arena_format(cx->arena, "the var '%s'", name));

    if (cx->errors > errors)
        note(cx, binding->name.span, "'%s' is declared here%s", name, advice_on_start(binding, old, given));
    else if (!is_error(value))
        binding->value = value;
}
