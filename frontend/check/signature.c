/* A kernel's extents and parameters. Any bare name in a shape may be an extent, but which parameters are passed depends
 * on knobs, which may depend on extents: so all are made first, and those that no passed tensor binds are withdrawn. */
#include "frontend/check/checker.h"

#include <string.h>

static bool names_knob_or_parameter(const KernelSyntax *kernel, const char *name)
{
    FOR_EACH (knob, &kernel->knobs) {
        if (strcmp(knob->name.text, name) == 0)
            return true;
    }
    FOR_EACH (parameter, &kernel->parameters) {
        if (strcmp(parameter->name.text, name) == 0)
            return true;
    }
    return false;
}

static bool binds_extent(Checker *cx, const KernelSyntax *kernel, const Expr *entry)
{
    if (entry->kind != EXPR_NAME || find_local(cx, entry->text) || !count_work(cx, kernel->parameters.count / 8))
        return false;
    const Global *global = program_find(cx->program, cx->frame->file, entry->text);
    return !(global && global->value) && !names_knob_or_parameter(kernel, entry->text);
}

void declare_extents(Checker *cx, const KernelSyntax *kernel)
{
    FOR_EACH (parameter, &kernel->parameters) {
        FOR_EACH (entry, &parameter->shape) {
            if (!binds_extent(cx, kernel, entry->expr))
                continue;
            set_span(cx, entry->expr->span);
            Value *extent = build_value(&cx->b, OP_EXTENT, type_scalar(ELEM_I64), NULL, 0);
            attr_set_string(cx->b.kernel, extent->def, ATTR_NAME, entry->expr->text);
            bind_name(cx, BINDING_LET, (Name){entry->expr->text, entry->expr->span}, term_value(extent));
        }
    }
}

Term parameter_is_passed(Checker *cx, const Parameter *parameter)
{
    if (!parameter->condition)
        return term_bool(true);
    bool passed;
    set_span(cx, parameter->condition->span);
    return require_flag(cx, check_expr(cx, parameter->condition), "a parameter's condition", &passed)
               ? term_bool(passed)
               : ERROR_TERM;
}

static Term declare_scalar(Checker *cx, const Parameter *parameter, Elem elem)
{
    if (parameter->access != ACCESS_IN)
        return fail(cx, "a scalar parameter cannot be written; make '%s' a tensor of shape [1]", parameter->name.text);
    Builder head = cx->b;
    head.before = cx->b.block->first;
    while (head.before && (head.before->kind == OP_EXTENT || head.before->kind == OP_SCALAR))
        head.before = head.before->next;
    return term_value(build_value(&head, OP_SCALAR, type_scalar(elem), NULL, 0));
}

/* Whether an earlier axis of these items, or of another list's, has the same extent. */
static bool is_item_extent(Value *const *extents, int axis)
{
    for (int earlier = 1; earlier < axis; earlier++) {
        if (extents[earlier] == extents[axis])
            return true;
    }
    FOR_USES (use, extents[axis]) {
        if (use->user->kind == OP_TENSOR && attr_has(use->user, ATTR_LIST) && use_index(use) > 0)
            return true;
    }
    return false;
}

/* Marks the extents that differ from item to item. Lists that share one must all say so. */
static bool mark_ragged_extents(Checker *cx, const Parameter *parameter, Value *const *extents)
{
    for (int axis = 1; axis < parameter->shape.count; axis++) {
        const Item *entry = &parameter->shape.items[axis];
        Op *extent = defined_by(extents[axis], OP_EXTENT);
        Span before = set_span(cx, entry->expr->span);
        if (entry->each && !extent) {
            fail(cx, "'each' needs an extent, but '%s' is a knob, a const or a parameter", entry->expr->text);
            return false;
        }
        if (extent && entry->each != attr_has(extent, ATTR_LIST) && is_item_extent(extents, axis)) {
            fail(cx, "'%s' has 'each' in one item's shape, and lacks it in another", attr_string(extent, ATTR_NAME));
            return false;
        }
        if (entry->each)
            attr_set(cx->b.kernel, extent, ATTR_LIST, true);
        cx->b.span = before;
    }
    return true;
}

static Term declare_tensor(Checker *cx, const Parameter *parameter, Elem elem)
{
    int rank = parameter->shape.count;
    Term extents[MAX_RANK];
    Value *operands[MAX_RANK];
    Expr shape = {EXPR_LIST, .span = parameter->name.span, .items = parameter->shape};
    if (parameter->is_list && elem == ELEM_E2M1)
        return fail(cx, "a list cannot hold e2m1; pass its bytes as u8");
    if (parameter->is_list && rank > MAX_RANK)
        return fail(cx, "a list's items have %d axes, and the limit is %d", rank - 1, MAX_RANK - 1);
    if (!check_extents(cx, check_expr(cx, &shape), extents, operands) ||
        (parameter->is_list && !mark_ragged_extents(cx, parameter, operands)))
        return ERROR_TERM;
    Value *root = build_value(&cx->b, OP_TENSOR, type_tensor(elem, rank), operands, rank);
    attr_set(cx->b.kernel, root->def, ATTR_ACCESS, parameter->access);
    if (!parameter->is_list)
        return tensor_term(cx, root, extents);
    attr_set(cx->b.kernel, root->def, ATTR_LIST, true);
    return term_group(cx, TERM_TENSOR_LIST, NULL, 0, root);
}

static void declare_parameter(Checker *cx, const Parameter *parameter, int index)
{
    Term type = check_expr(cx, parameter->elem);
    set_span(cx, parameter->elem->span);
    Term value = ERROR_TERM;
    if (require_type(cx, type, "a parameter's type")) {
        set_span(cx, parameter->name.span);
        value = (parameter->shape.count ? declare_tensor : declare_scalar)(cx, parameter, type.elem);
    }
    if (!is_error(value)) {
        Op *op = (is_group(value) ? value.group->root : value.value)->def;
        attr_set_string(cx->b.kernel, op, ATTR_NAME, parameter->name.text);
        attr_set(cx->b.kernel, op, ATTR_INDEX, index);
    }
    bind_name(cx, BINDING_LET, parameter->name, value);
}

static void withdraw_if_unbound(Checker *cx, Op *extent)
{
    FOR_USES (use, result(extent, 0)) {
        if (use->user->kind == OP_TENSOR)
            return;
    }
    Binding *binding = find_local(cx, attr_string(extent, ATTR_NAME));
    binding->kind = BINDING_ABSENT;
    if (result(extent, 0)->uses) {
        set_span(cx, result(extent, 0)->uses->user->span);
        binding_value(cx, binding);
    } else {
        op_erase(extent);
    }
}

void declare_parameters(Checker *cx, const KernelSyntax *kernel)
{
    int index[MAX_PARAMETERS];
    for (int i = 0, passed = 0; i < kernel->parameters.count; i++)
        index[i] = is_const_bool(parameter_is_passed(cx, &kernel->parameters.items[i]), false) ? -1 : passed++;

    /* Scalars come first, so that any shape may use them. */
    for (int tensors = 0; tensors < 2; tensors++) {
        for (int i = 0; i < kernel->parameters.count; i++) {
            const Parameter *parameter = &kernel->parameters.items[i];
            if ((parameter->shape.count > 0) != tensors)
                continue;
            if (index[i] < 0)
                bind_name(cx, BINDING_ABSENT, parameter->name, ERROR_TERM);
            else
                declare_parameter(cx, parameter, index[i]);
        }
    }
    FOR_OPS (op, cx->b.block) {
        if (op->kind == OP_EXTENT && !cx->errors)
            withdraw_if_unbound(cx, op);
    }
}
