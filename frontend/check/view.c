/* Tensors and their views. A view of a view is folded into one window on each axis of the root, so the IR never nests
 * them. A scalar subscript stays relative to its axis's window and is checked at each access: that is how a view with
 * one out of range keeps its shape but holds nothing. */
#include "frontend/check/checker.h"

static const Term *axis_items(Term tensor, int root_axis)
{
    return tensor.group->items + (ptrdiff_t)root_axis * VIEW_ITEMS;
}

static int root_rank(Term tensor)
{
    return tensor.group->count / VIEW_ITEMS;
}

bool check_extents(Checker *cx, Term shape, Term *extents, Value **values)
{
    if (shape.kind != TERM_LIST || shape.group->count < 1 || shape.group->count > MAX_RANK) {
        if (!is_error(shape))
            fail(cx, "a tensor's shape must be a list of 1 to %d extents, but it is %s", MAX_RANK, describe(cx, shape));
        return false;
    }
    for (int axis = 0; axis < shape.group->count; axis++) {
        Term extent = to_index(cx, shape.group->items[axis], "a tensor's extent");
        if (extent.kind == TERM_INTEGER && extent.integer < 0)
            extent = fail(cx, "a tensor's extent cannot be negative, but it is %s", integer_string(cx, extent.integer));
        if (is_error(extent))
            return false;
        extents[axis] = extent;
        values[axis] = materialize(cx, extent);
    }
    return true;
}

Term tensor_term(Checker *cx, Value *root, const Term *extents)
{
    int count = root->type.shape.rank * VIEW_ITEMS;
    Term *items = NEW_ARRAY(cx->arena, Term, count);
    for (int i = 0; i < count; i += VIEW_ITEMS) {
        items[i + VIEW_ORIGIN] = term_integer(0);
        items[i + VIEW_EXTENT] = extents[i / VIEW_ITEMS];
        items[i + VIEW_INDEX] = NOTHING_TERM;
    }
    return term_group(cx, TERM_TENSOR, items, count, root);
}

int view_rank(Term tensor)
{
    int rank = 0;
    for (int axis = 0; axis < root_rank(tensor); axis++)
        rank += axis_items(tensor, axis)[VIEW_INDEX].kind == TERM_NOTHING;
    return rank;
}

Term tensor_shape(Checker *cx, Term tensor)
{
    Term *extents = NEW_ARRAY(cx->arena, Term, root_rank(tensor));
    int rank = 0;
    for (int axis = 0; axis < root_rank(tensor); axis++) {
        if (axis_items(tensor, axis)[VIEW_INDEX].kind == TERM_NOTHING)
            extents[rank++] = axis_items(tensor, axis)[VIEW_EXTENT];
    }
    return term_group(cx, TERM_LIST, extents, rank, NULL);
}

static bool is_zero(Term index)
{
    return index.kind == TERM_INTEGER ? index.integer == 0 : index.kind == TERM_VALUE && is_constant(index.value, 0);
}

bool view_is_whole(Term tensor, int root_axis)
{
    const Term *items = axis_items(tensor, root_axis);
    const Value *whole = operand(tensor.group->root->def, root_axis);
    Term extent = items[VIEW_EXTENT];
    return is_zero(items[VIEW_ORIGIN]) &&
           (is_known(extent) ? is_constant(whole, (uint64_t)extent.integer) : extent.value == whole);
}

Value *view_source(Checker *cx, Term tensor)
{
    Value *root = tensor.group->root;
    bool whole = true;
    for (int axis = 0; axis < root_rank(tensor); axis++)
        whole &= view_is_whole(tensor, axis);
    if (whole)
        return root;

    Value *operands[1 + 2 * MAX_RANK] = {root};
    for (int axis = 0; axis < root_rank(tensor); axis++) {
        const Term *items = axis_items(tensor, axis);
        operands[1 + 2 * axis] = materialize(cx, items[VIEW_ORIGIN]);
        operands[2 + 2 * axis] =
            view_is_whole(tensor, axis) ? operand(root->def, axis) : materialize(cx, items[VIEW_EXTENT]);
    }
    return build_value(&cx->b, OP_VIEW, root->type, operands, 1 + 2 * root_rank(tensor));
}

/* Narrows an axis's window to `lo..hi`. */
static void narrow(Checker *cx, const Expr *range, Term *items)
{
    Term low = to_index(cx, check_expr(cx, range->base), "a range's start");
    Term high = to_index(cx, check_expr(cx, range->items.items[0].expr), "a range's end");
    if (!is_zero(low))
        low = apply_binary(cx, OP_MIN, apply_binary(cx, OP_MAX, low, term_integer(0)), items[VIEW_EXTENT]);
    high = apply_binary(cx, OP_MIN, apply_binary(cx, OP_MAX, high, low), items[VIEW_EXTENT]);
    items[VIEW_ORIGIN] = is_zero(items[VIEW_ORIGIN]) ? low : apply_binary(cx, OP_ADD, items[VIEW_ORIGIN], low);
    items[VIEW_EXTENT] = is_zero(low) ? high : apply_binary(cx, OP_SUB, high, low);
}

static void view_axis(Checker *cx, const Expr *sub, Term *items)
{
    Span before = set_span(cx, sub->span);
    if (sub->kind == EXPR_RANGE)
        narrow(cx, sub, items);
    else if (sub->kind == EXPR_WINDOW)
        items[VIEW_INDEX] = fail(cx, "a view takes scalars, ':' and ranges; write 'i..i + n' for 'i +: n'");
    else if (sub->kind != EXPR_WHOLE)
        items[VIEW_INDEX] = to_index(cx, check_expr(cx, sub), "a view's subscript");
    cx->b.span = before;
}

Term check_view(Checker *cx, const Expr *subscript)
{
    if (subscript->kind != EXPR_SUBSCRIPT)
        return fail(cx, "'&' makes a view, and needs a subscripted tensor, as in &x[lo..hi, :]");
    Term tensor = check_expr(cx, subscript->base);
    if (tensor.kind != TERM_TENSOR)
        return is_error(tensor) ? tensor : fail(cx, "only a tensor has views, but this is %s", describe(cx, tensor));
    FOR_EACH (sub, &subscript->items) {
        if (sub->expr->kind == EXPR_NEW_AXIS)
            return fail(cx, "a view takes scalars, ':' and ranges; add the axis with 'none' when loading from it");
    }
    if (!require_subscripts(cx, subscript, view_rank(tensor)))
        return ERROR_TERM;

    const Group *group = tensor.group;
    Term *items = arena_copy(cx->arena, group->items, (size_t)group->count * sizeof *items);
    const Item *sub = subscript->items.items;
    for (int i = 0; i < group->count; i += VIEW_ITEMS) {
        if (items[i + VIEW_INDEX].kind == TERM_NOTHING)
            view_axis(cx, sub++->expr, items + i);
    }
    return term_group(cx, TERM_TENSOR, items, group->count, group->root);
}
