/* Where a knob's value comes from: -D, then the arguments' shapes and types, then its default. The driver
 * picks among the values of one whose default is `auto`.
 *
 * A default that names extents is computed twice. With the extents' known values it gives the knob; with their run-time
 * values it gives the `wanted` operand of a choice, by which the launcher tells whether this kernel serves a call. */
#include "frontend/check/checker.h"

#include <string.h>

typedef VEC(Binding *) Bindings;

static const KnownTensor *known_tensor(const Checker *cx, const Parameter *parameter)
{
    for (int i = 0; i < cx->options->tensor_count; i++) {
        if (strcmp(cx->options->tensors[i].name, parameter->name.text) == 0)
            return &cx->options->tensors[i];
    }
    return NULL;
}

/* The value of a name that is this parameter's element type, or a whole entry of its shape, from the argument. */
static Term inferred_from(const Checker *cx, const Parameter *parameter, const char *name)
{
    const KnownTensor *tensor = known_tensor(cx, parameter);
    if (!tensor || tensor->is_list != parameter->is_list)
        return NOTHING_TERM;
    bool has_no_items = tensor->is_list && tensor->shape[0] == 0;
    if (tensor->rank != parameter->shape.count && !has_no_items)
        return NOTHING_TERM;
    if (tensor->typed && expr_is_name(parameter->elem, name))
        return term_type(tensor->elem);
    for (int axis = 0; axis < parameter->shape.count && axis < MAX_RANK; axis++) {
        Item entry = parameter->shape.items[axis];
        if (expr_is_name(entry.expr, name) && (axis < tensor->rank || entry.each))
            return term_integer(entry.each ? tensor->total[axis] : tensor->shape[axis]);
    }
    return NOTHING_TERM;
}

/* Inputs take precedence over outputs. Nothing, if no argument decides the name. */
static Term inferred_from_arguments(const Checker *cx, const KernelSyntax *kernel, const char *name)
{
    for (int outputs = 0; outputs < 2; outputs++) {
        FOR_EACH (parameter, &kernel->parameters) {
            Term inferred =
                (parameter->access == ACCESS_OUT) == outputs ? inferred_from(cx, parameter, name) : NOTHING_TERM;
            if (inferred.kind != TERM_NOTHING)
                return inferred;
        }
    }
    return NOTHING_TERM;
}

static Term known_extent(const Checker *cx, const KernelSyntax *kernel, const char *name)
{
    Term inferred = inferred_from_arguments(cx, kernel, name);
    for (int i = 0; inferred.kind != TERM_INTEGER && i < cx->options->extent_count; i++) {
        if (strcmp(cx->options->extents[i].name, name) == 0)
            inferred = term_integer(cx->options->extents[i].value);
    }
    return inferred;
}

/* At this point the only local names with run-time values are extents. */
static void find_extents(Checker *cx, const Expr *expr, Bindings *found)
{
    Binding *binding = expr->kind == EXPR_NAME ? find_local(cx, expr->text) : NULL;
    if (!count_work(cx, 1 + found->count / 8))
        return;
    if (binding && binding->value.kind == TERM_VALUE) {
        FOR_EACH (earlier, found) {
            if (*earlier == binding)
                return;
        }
        PUSH(cx->arena, found, binding);
    }
    if (expr->base)
        find_extents(cx, expr->base, found);
    FOR_EACH (item, &expr->items)
        find_extents(cx, item->expr, found);
}

static bool is_choosable(Term term)
{
    return is_tile(term) && shape_of(term).rank == 0 && elem_is(term.elem, CLASS_BITS);
}

static void emit_choice(Checker *cx, const char *name, Term wanted, Term compiled)
{
    Value *operands[2];
    operands[0] = materialize(cx, convert(cx, wanted, ELEM_I64));
    operands[1] = materialize(cx, convert(cx, compiled, ELEM_I64));
    attr_set_string(cx->b.kernel, build_op(&cx->b, OP_CHOICE, operands, 2), ATTR_NAME, name);
}

/* The default as the launcher would compute it; if it cannot, nothing, and no IR is left. Floats are f64 at compile
 * time and f32 at run time, so with `exact` a default that uses them does not count. */
static Term default_at_launch(Checker *cx, const Expr *expr, bool exact)
{
    const Op *last = cx->b.block->last;
    int errors = cx->errors;
    bool quiet = cx->quiet;
    cx->quiet = true;
    Term wanted = check_expr(cx, expr);
    cx->quiet = quiet;

    bool computable = cx->errors == errors && is_choosable(wanted);
    for (const Op *op = last->next; op && computable; op = op->next)
        computable = op_is(op, HOST) && type_is_scalar(result(op, 0)->type) &&
                     (!exact || elem_is(result(op, 0)->type.elem, CLASS_BITS));
    if (computable || cx->halted)
        return wanted;
    cx->errors = errors;
    while (cx->b.block->last != last)
        op_erase(cx->b.block->last);
    return NOTHING_TERM;
}

/* Where the launcher cannot compute the default, the kernel serves just the extents that it was compiled for. */
static Term follow_extents(Checker *cx, const KernelSyntax *kernel, const Knob *knob, const Expr *expr,
                           Bindings extents)
{
    const Binding *newest = cx->newest;
    FOR_EACH (extent, &extents)
        bind_name(cx, BINDING_LET, (*extent)->name, known_extent(cx, kernel, (*extent)->name.text));
    Term value = check_expr(cx, expr);
    unbind_to(cx, newest);

    Term wanted = is_choosable(value) && is_known(value) ? default_at_launch(cx, expr, true) : NOTHING_TERM;
    if (wanted.kind != TERM_NOTHING) {
        emit_choice(cx, knob->name.text, wanted, value);
        return value;
    }
    FOR_EACH (extent, &extents)
        emit_choice(cx, (*extent)->name.text, (*extent)->value, known_extent(cx, kernel, (*extent)->name.text));
    return value;
}

static Term pick_choice(Checker *cx, const Knob *knob, const Expr *expr, Term list, Choices *choices)
{
    const char *name = knob->name.text;
    Term wanted = default_at_launch(cx, expr, false);
    if (wanted.kind == TERM_NOTHING) {
        if (is_error(check_expr(cx, expr)))
            return ERROR_TERM;
        return fail(cx,
                    "the launcher picks among the choices of '%s' by computing its default, which must be an "
                    "integer or a bool made by plain arithmetic, without loops; or give -D %s=...",
                    name, name);
    }
    choices->available[choices->count] = list.group->count;
    Term value = list.group->items[choices->picked[choices->count++]];
    if (!is_choosable(value) || (value.elem == ELEM_BOOL) != (wanted.elem == ELEM_BOOL))
        return fail(cx, "the default of '%s' is %s, but one of its choices is %s", name, describe(cx, wanted),
                    describe(cx, value));
    emit_choice(cx, name, wanted, value);
    return value;
}

/* The first suits nearly any use. With three `auto` knobs or more, the rest would make too many combinations. */
static Term usual_tile_sizes(Checker *cx, const KernelSyntax *kernel)
{
    static const int sizes[] = {64, 128, 256, 32, 16, 512, 1024, 2048, 4096};
    enum { SMALL_SIZES = 5 };
    int autos = 0;
    FOR_EACH (knob, &kernel->knobs)
        autos += knob->is_auto;
    int count = autos < 3 ? LENGTH(sizes) : SMALL_SIZES;
    Term *items = NEW_ARRAY(cx->arena, Term, count);
    for (int i = 0; i < count; i++)
        items[i] = term_integer(sizes[i]);
    return term_group(cx, TERM_LIST, items, count, NULL);
}

Term knob_choices(Checker *cx, const KernelSyntax *kernel, const Knob *knob)
{
    if (!knob->choices)
        return knob->is_auto ? usual_tile_sizes(cx, kernel) : NOTHING_TERM;
    Term list = check_expr(cx, knob->choices);
    if (!is_error(list) && (!is_known(list) || list.group->count == 0))
        return fail(cx, "the choices of '%s' must be one or more values that are known at compile time",
                    knob->name.text);
    return list;
}

static bool mentions(const Expr *expr, const char *name)
{
    if (!expr)
        return false;
    bool found = expr_is_name(expr, name) || mentions(expr->base, name);
    FOR_EACH (item, &expr->items)
        found = found || mentions(item->expr, name);
    return found;
}

bool shapes_parameters(Arena *arena, const KernelSyntax *kernel, const Knob *knob)
{
    VEC(const char *) names = {0};
    PUSH(arena, &names, knob->name.text);
    for (const Knob *later = knob + 1; later < kernel->knobs.items + kernel->knobs.count; later++) {
        bool follows = false;
        FOR_EACH (name, &names)
            follows |= mentions(later->value, *name);
        if (follows)
            PUSH(arena, &names, later->name.text);
    }
    bool shapes = false;
    FOR_EACH (name, &names) {
        FOR_EACH (parameter, &kernel->parameters) {
            shapes |= mentions(parameter->elem, *name);
            FOR_EACH (extent, &parameter->shape)
                shapes |= mentions(extent->expr, *name);
        }
    }
    return shapes;
}

static Term picked_value(Checker *cx, const KernelSyntax *kernel, const Knob *knob, Term list)
{
    if (is_error(list))
        return list;
    if (shapes_parameters(cx->arena, kernel, knob))
        return fail(cx, "'%s' cannot be 'auto', since a parameter's type or shape depends on it", knob->name.text);
    int position = 0;
    for (int i = 0; i < cx->options->pick_count; i++) {
        AutoPick pick = cx->options->picks[i];
        if (strcmp(pick.kernel, kernel->name.text) == 0 && strcmp(pick.knob, knob->name.text) == 0)
            position = pick.position;
    }
    return list.group->items[position % list.group->count];
}

static Term knob_value(Checker *cx, const KernelSyntax *kernel, const Knob *knob, Choices *choices)
{
    const char *name = knob->name.text;
    Term list = knob_choices(cx, kernel, knob);
    const Expr *expr = definition_of(cx, name);
    if (knob->is_auto && !expr)
        return picked_value(cx, kernel, knob, list);
    Term inferred = expr ? NOTHING_TERM : inferred_from_arguments(cx, kernel, name);
    if (inferred.kind != TERM_NOTHING)
        return inferred;

    expr = expr ? expr : knob->value;
    set_span(cx, expr->span);
    Bindings extents = {0};
    find_extents(cx, expr, &extents);
    if (!extents.count)
        return check_expr(cx, expr);
    FOR_EACH (extent, &extents) {
        if (known_extent(cx, kernel, (*extent)->name.text).kind == TERM_INTEGER)
            continue;
        if (list.kind != TERM_NOTHING)
            return is_error(list) ? list : pick_choice(cx, knob, expr, list, choices);
        return fail(cx,
                    "the knob '%s' follows the extent '%s', which is not known yet; give -D %s=..., or list its "
                    "choices, as in '%s = %s in [64, 128]'",
                    name, (*extent)->name.text, name, name, span_excerpt(cx->arena, expr->span));
    }
    return follow_extents(cx, kernel, knob, expr, extents);
}

void declare_knobs(Checker *cx, const KernelSyntax *kernel, Choices *choices)
{
    choices->count = 0;
    FOR_EACH (knob, &kernel->knobs) {
        set_span(cx, knob->name.span);
        Term value = knob_value(cx, kernel, knob, choices);
        if (!is_known(value) || value.kind == TERM_NOTHING)
            value = fail(cx, "the knob '%s' must be known at compile time, but it is %s", knob->name.text,
                         describe(cx, value));
        bind_name(cx, BINDING_LET, knob->name, value);
    }
}

bool program_has_auto_knob(const Program *program, const char *kernel)
{
    FOR_EACH (each, &program->files.items[0]->syntax.kernels) {
        FOR_EACH (knob, &each->knobs) {
            if (knob->is_auto && strcmp(each->name.text, kernel) == 0)
                return true;
        }
    }
    return false;
}
