/* Lists of tensors. An item is a view of its list, so it goes wherever a view does.
 *
 * `grid t in 0..L, i in 0..N[t] by B` becomes one axis of points for all the items. Item t has those from
 *
 *     item_start(N, t) / B + t
 *
 * on, which leaves it at least cdiv(N[t], B) of them and at most one to spare. So the launcher need not know B, and a
 * point finds its item by bisection. */
#include "frontend/check/builtin.h"

/* The axis of the first list that has this ragged extent, or null. Always using that one makes equal extents one
 * value. */
static const Use *ragged_axis(Term term)
{
    const Op *extent = term.kind == TERM_VALUE ? defined_by(term.value, OP_EXTENT) : NULL;
    const Use *first = NULL;
    if (!extent || !attr_has(extent, ATTR_LIST))
        return NULL;
    FOR_USES (use, term.value) {
        if (use->user->kind == OP_TENSOR && axis_is_ragged(use->user, use_index(use)) &&
            (!first || use->user->id < first->user->id))
            first = use;
    }
    return first;
}

bool is_ragged_extent(Term term)
{
    return ragged_axis(term) != NULL;
}

static Term ask_about_item(Checker *cx, OpKind kind, Term extent, Term item)
{
    const Use *axis = ragged_axis(extent);
    if (cx->in_fold)
        return fail(cx, "a list's items and their extents are not known in the function of a reduce or scan");
    if (!cx->in_grid)
        return fail(cx, "a list's items and their extents are known only inside a grid; a grid's range can end at "
                        "N[t], if an earlier one is 't in 0..L'");
    if (is_error(item))
        return item;
    return term_value(build_item_op(&cx->b, kind, result(axis->user, 0), materialize(cx, item), use_index(axis)));
}

static Term extent_term(Value *extent)
{
    uint64_t bits = 0;
    return constant_bits(extent, &bits) ? term_integer((int64_t)bits) : term_value(extent);
}

static Term item_view(Checker *cx, Value *list, Term item)
{
    Term extents[MAX_RANK];
    for (int axis = 0; axis < list->type.shape.rank; axis++) {
        extents[axis] = extent_term(tensor_extent(list, axis));
        if (axis_is_ragged(list->def, axis))
            extents[axis] = ask_about_item(cx, OP_ITEM_EXTENT, extents[axis], item);
        if (is_error(extents[axis]))
            return ERROR_TERM;
    }
    Term whole = tensor_term(cx, list, extents);
    if (is_error(whole))
        return whole;
    Term *items = arena_copy(cx->arena, whole.group->items, (size_t)whole.group->count * sizeof *items);
    items[VIEW_INDEX] = item;
    return term_group(cx, TERM_TENSOR, items, whole.group->count, list);
}

Term check_item(Checker *cx, Term source, const Expr *subscript)
{
    if (subscript->items.count != 1) {
        const char *name = span_excerpt(cx->arena, subscript->base->span);
        return fail(cx, "'%s' takes one subscript, which picks an item, as in %s[t]%s", name, name,
                    source.kind == TERM_TENSOR_LIST ? "[i +: 64]" : "");
    }
    Term item = to_index(cx, check_expr(cx, subscript->items.items[0].expr), "the subscript that picks an item");
    if (is_error(item))
        return item;
    return source.kind == TERM_TENSOR_LIST ? item_view(cx, source.group->root, item)
                                           : ask_about_item(cx, OP_ITEM_EXTENT, source, item);
}

Term builtin_item_start(Checker *cx, const Call *call)
{
    if (!is_ragged_extent(call->arguments[0]))
        return fail(cx, "item_start needs an extent that a list declares with 'each', but got %s",
                    describe(cx, call->arguments[0]));
    return ask_about_item(cx, OP_ITEM_START, call->arguments[0], to_index(cx, call->arguments[1], "the item"));
}

Term find_ragged_end(Checker *cx, const Stmt *grid, int axis, RaggedGrid *ragged)
{
    const Expr *end = grid->ranges.items[axis].high;
    bool is_subscript = end->kind == EXPR_SUBSCRIPT && end->base->kind == EXPR_NAME && end->items.count == 1;
    const Binding *extent = is_subscript ? find_local(cx, end->base->text) : NULL;
    for (int items = axis - 1; items >= 0 && extent && is_ragged_extent(extent->value); items--) {
        if (!expr_is_name(end->items.items[0].expr, grid->ranges.items[items].variable.text))
            continue;
        if (ragged->items < 0) {
            *ragged = (RaggedGrid){items, axis, .extent = extent->value};
            return ragged->extent;
        }
        Span before = set_span(cx, end->span);
        fail(cx, "only one range of a grid can end at an item's extent; make this one a loop");
        cx->b.span = before;
        return ERROR_TERM;
    }
    return NOTHING_TERM;
}

static Term list_length(Term extent)
{
    return extent_term(operand(ragged_axis(extent)->user, 0));
}

bool flatten_ragged_grid(Checker *cx, const Stmt *grid, RaggedGrid *ragged, Value **operands)
{
    Value **items = operands + (ptrdiff_t)3 * ragged->items, **positions = operands + (ptrdiff_t)3 * ragged->positions;
    Term length = list_length(ragged->extent);
    if (!is_constant(items[0], 0) || !term_same(cx, extent_term(items[1]), length) || !is_constant(items[2], 1) ||
        !is_constant(positions[0], 0)) {
        Span before = set_span(cx, grid->ranges.items[ragged->positions].high->span);
        fail(cx, "a range that ends at an item's extent must start at 0, and '%s' must run over the whole list",
             grid->ranges.items[ragged->items].variable.text);
        cx->b.span = before;
        return false;
    }
    ragged->step = extent_term(positions[2]);
    Term points = apply_binary(cx, OP_ADD, apply_binary(cx, OP_DIV, ragged->extent, ragged->step), length);
    if (is_error(points))
        return false;
    positions[1] = materialize(cx, points);
    items[1] = positions[2] = items[2];
    return true;
}

void enter_ragged_grid(Checker *cx, const Stmt *grid, RaggedGrid ragged)
{
    if (attr_has(cx->grid.op, ATTR_CLUSTER))
        fail(cx, "a grid over the extents of a list's items cannot have a 'cluster', since its rows differ in length");
    Term function = {TERM_FUNCTION, .function = program_find(cx->program, &cx->program->library, "_place_in_list")};
    Term point = term_value(argument(cx->grid.op->regions[0], ragged.positions));
    Term place = call_with(cx, function, (Term[]){ragged.extent, list_length(ragged.extent), ragged.step, point}, 4);
    if (is_error(place))
        return;
    bind_name(cx, BINDING_LET, grid->ranges.items[ragged.items].variable, place.group->items[0]);
    bind_name(cx, BINDING_LET, grid->ranges.items[ragged.positions].variable, place.group->items[1]);
    cx->flow = (Flow){JUMP_BIT(JUMP_NONE) | JUMP_BIT(JUMP_RETURN), .taken[JUMP_RETURN] = place.group->items[2].value,
                      .result = NOTHING_TERM};
}
