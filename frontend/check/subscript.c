/* Subscripts of tiles, tensors and buffers, and the accesses that they become. `none` is no part of an access: it is a
 * reshape of what is read, or of what is to be written. */
#include "frontend/check/checker.h"

#include "frontend/tile/suggestions.h"

/* The state while a selection's subscripts are checked. */
typedef struct Selector {
    Term extent[MAX_RANK]; /* of each axis of the source */
    Term index[MAX_RANK];  /* nothing, until a subscript or a view gives one */
    int box[MAX_RANK];
    int rank;
    Shape gathered; /* the shape that the gathers broadcast to */
} Selector;

bool require_subscripts(Checker *cx, const Expr *subscript, int rank)
{
    int count = 0;
    const char *advice = "; every axis takes one, and ':' is the whole axis";
    FOR_EACH (sub, &subscript->items) {
        count += sub->expr->kind != EXPR_NEW_AXIS;
        if (expr_is_name(sub->expr, "None"))
            advice = advice_on_name(sub->expr->text);
    }
    if (count != rank)
        fail(cx, "'%s' has %d %s, but %d %s given%s", span_excerpt(cx->arena, subscript->base->span), rank,
             rank == 1 ? "axis" : "axes", count, count == 1 ? "subscript is" : "subscripts are", advice);
    return count == rank;
}

static Selector selector_for(Term source)
{
    bool fixed = source.kind != TERM_TENSOR;
    Selector s = {.rank = fixed ? fixed_shape(source).rank : source.group->count / VIEW_ITEMS};
    for (int axis = 0; axis < s.rank; axis++) {
        s.extent[axis] =
            fixed ? term_integer(fixed_shape(source).dim[axis]) : source.group->items[axis * VIEW_ITEMS + VIEW_EXTENT];
        s.index[axis] = fixed ? NOTHING_TERM : source.group->items[axis * VIEW_ITEMS + VIEW_INDEX];
    }
    return s;
}

/* Gives the index that one subscript stands for, and its entry in the box. */
static Term check_sub(Checker *cx, const Expr *sub, Term extent, int *box)
{
    if (sub->kind == EXPR_RANGE)
        return fail(cx, "a range belongs in a view, as in &x[lo..hi]; a tile has a fixed length, as in x[lo +: 64]");
    if (sub->kind == EXPR_WHOLE && !is_known(extent))
        return fail(cx, "':' needs an extent that is known at compile time, and this axis's is not; "
                        "write 'start +: length', or make the extent a knob");
    if (sub->kind == EXPR_WHOLE)
        return require_int_in(cx, extent, "the extent under ':'", 1, MAX_TILE_ELEMENTS, box) ? term_integer(0)
                                                                                             : ERROR_TERM;
    if (sub->kind == EXPR_WINDOW) {
        Term start = to_index(cx, check_expr(cx, sub->base), "the start before '+:'");
        Term length = check_expr(cx, sub->items.items[0].expr);
        return require_int_in(cx, length, "the length after '+:'", 1, MAX_TILE_ELEMENTS, box) ? start : ERROR_TERM;
    }

    Term index = check_expr(cx, sub);
    if (sub->kind == EXPR_UNARY && sub->op == TOKEN_MINUS && sub->base->kind == EXPR_INTEGER && sub->base->integer)
        warning(cx, "a negative subscript is out of range, where reads give 0; to count from the end, add the extent");
    if (shape_of(index).rank == 0)
        return to_index(cx, index, "a subscript");
    if (!elem_is(index.elem, CLASS_INTEGER))
        return fail(cx, "a tile of positions must hold integers, but this is %s%s", describe(cx, index),
                    index.elem == ELEM_BOOL ? "; pass a mask to load or store instead" : "");
    *box = BOX_GATHER;
    return convert(cx, index, ELEM_I64);
}

static void add_axis(Shape *shape, int extent)
{
    if (shape->rank < MAX_RANK)
        shape->dim[shape->rank] = extent;
    shape->rank++;
}

/* `axes` has the source axis of each subscript that adds to the result, or -1 for `none`. */
static bool result_shape(Checker *cx, Selector *s, const int *axes, int count, Shape *shape)
{
    if (!common_shape(cx, s->index, s->rank, &s->gathered))
        return false;
    *shape = (Shape){0};
    for (int i = 0, last_gather = -1; i < count; i++) {
        int box = axes[i] < 0 ? 1 : s->box[axes[i]];
        if (box != BOX_GATHER) {
            add_axis(shape, box);
            continue;
        }
        if (last_gather >= 0 && last_gather != i - 1) {
            fail(cx, "tiles of positions must be adjacent subscripts, with at most scalars between them");
            return false;
        }
        for (int axis = 0; last_gather < 0 && axis < s->gathered.rank; axis++)
            add_axis(shape, s->gathered.dim[axis]);
        last_gather = i;
    }
    return require_tile_limits(cx, *shape);
}

static bool check_subs(Checker *cx, Selector *s, Items subs, Shape *shape)
{
    int *axes = NEW_ARRAY(cx->arena, int, subs.count);
    int count = 0;
    int axis = 0;
    bool ok = count_work(cx, subs.count);
    FOR_EACH (sub, &subs) {
        if (sub->expr->kind == EXPR_NEW_AXIS) {
            axes[count++] = -1;
            continue;
        }
        while (s->index[axis].kind != TERM_NOTHING)
            axis++;
        Span before = set_span(cx, sub->expr->span);
        s->index[axis] = check_sub(cx, sub->expr, s->extent[axis], &s->box[axis]);
        cx->b.span = before;
        ok &= !is_error(s->index[axis]);
        if (s->box[axis] != BOX_POINT)
            axes[count++] = axis;
    }
    return ok && result_shape(cx, s, axes, count, shape);
}

/* Whether the subscripts take all of a tile, so that at most its shape changes. */
static bool takes_all(const Selector *s)
{
    for (int axis = 0; axis < s->rank; axis++) {
        if (!is_known(s->index[axis]) || s->index[axis].integer != 0 ||
            (s->box[axis] ? s->box[axis] : 1) != s->extent[axis].integer)
            return false;
    }
    return true;
}

static bool require_source(Checker *cx, Term source)
{
    if (source.kind == TERM_TENSOR && !cx->in_grid)
        fail(cx, "a tensor can be read and written only inside a grid; outside, there are just knobs, extents, "
                 "scalar parameters and sm_count");
    else if (source.kind == TERM_TENSOR || is_tile(source) || is_object(source, OP_ARRAY))
        return true;
    else if (!is_error(source))
        fail(cx, "this needs a tensor or a tile before its subscripts, but got %s%s", describe(cx, source),
             how_to_get_a_tile(source));
    return false;
}

static bool select_elements(Checker *cx, Term source, const Expr *subscript, Selection *selection)
{
    if (!require_source(cx, source) ||
        !require_subscripts(cx, subscript, source.kind == TERM_TENSOR ? view_rank(source) : fixed_shape(source).rank))
        return false;
    Selector s = selector_for(source);
    *selection = (Selection){.source = source, .access.rank = s.rank, .span = cx->b.span};
    if (!check_subs(cx, &s, subscript->items, &selection->shape))
        return false;

    selection->all = is_tile(source) && takes_all(&s);
    Access *access = &selection->access;
    access->source = is_tile(source)              ? materialize(cx, source)
                     : source.kind == TERM_OBJECT ? object_source(cx, source)
                                                  : view_source(cx, source);
    for (int axis = 0; axis < s.rank; axis++) {
        Value *index = materialize(cx, s.index[axis]);
        access->index[axis] = s.box[axis] == BOX_GATHER ? build_broadcast(&cx->b, index, s.gathered) : index;
        access->box[axis] = s.box[axis];
    }
    access_derive(access);
    return true;
}

bool select_place(Checker *cx, const Expr *place, Selection *selection)
{
    Span before = set_span(cx, place->span);
    bool selected = place->kind == EXPR_SUBSCRIPT && select_elements(cx, check_expr(cx, place->base), place, selection);
    if (place->kind != EXPR_SUBSCRIPT)
        fail(cx, "this must be a subscripted tensor, as in x[i +: 64]");
    cx->b.span = before;
    return selected;
}

/* One of the operands that follow an access's indices, which is `otherwise` when it is not given. */
static Value *access_operand(Checker *cx, const Selection *selection, Term given, Term otherwise, const char *what)
{
    Value *value = coerce(cx, given.kind == TERM_NOTHING ? otherwise : given, otherwise.elem, selection->shape, what);
    return value && value->type.shape.rank ? build_reshape(&cx->b, value, selection->access.shape) : value;
}

static Value *mask_operand(Checker *cx, const Selection *selection, Term mask)
{
    if (mask.kind != TERM_NOTHING && !require_class(cx, mask, CLASS_BOOLEAN, "a mask"))
        return NULL;
    return access_operand(cx, selection, mask, term_bool(true), "the mask's access");
}

Term read_selection(Checker *cx, Selection selection, Term pad, Term mask)
{
    Access *access = &selection.access;
    if (selection.all && pad.kind == TERM_NOTHING && mask.kind == TERM_NOTHING)
        return term_value(build_reshape(&cx->b, access->source, selection.shape));
    access->mask = mask_operand(cx, &selection, mask);
    access->value = access_operand(cx, &selection, pad, term_constant(selection.source.elem, 0), "the pad");
    if (!access->mask || !access->value)
        return ERROR_TERM;

    Span before = set_span(cx, selection.span);
    OpKind kind = is_tile(selection.source) ? OP_EXTRACT : selection.source.kind == TERM_OBJECT ? OP_FETCH : OP_LOAD;
    Op *op = build_access(&cx->b, kind, *access);
    cx->b.span = before;
    return term_value(build_reshape(&cx->b, result(op, 0), selection.shape));
}

Op *write_selection(Checker *cx, OpKind kind, Selection selection, Term value, Term expected, Term mask)
{
    Access *access = &selection.access;
    if (is_tile(selection.source)) {
        fail(cx, "a tile cannot be changed in place; make a new one, with where(...) for example");
        return NULL;
    }
    const char *what = describe(cx, selection.source);
    bool shared = selection.source.kind == TERM_OBJECT;
    if (!shared && tensor_is_read_only(access->source)) {
        fail(cx, "%s is read-only; declare it 'out' or 'inout' to write to it", what);
        return NULL;
    }
    if (!require_tile(cx, value, "a store"))
        return NULL;

    what = arena_format(cx->arena, "'%s'", span_excerpt(cx->arena, selection.span));
    Term zero = term_constant(selection.source.elem, 0);
    bool compares = expected.kind != TERM_NOTHING;
    access->mask = mask_operand(cx, &selection, mask);
    access->value = access_operand(cx, &selection, value, zero, what);
    access->expected = compares ? access_operand(cx, &selection, expected, zero, what) : NULL;
    if (!access->mask || !access->value || (compares && !access->expected))
        return NULL;
    return build_access(&cx->b, !shared ? kind : kind == OP_ATOMIC ? OP_UPDATE : OP_PUT, *access);
}

static Term sequence_item(Checker *cx, Term sequence, Items subs)
{
    int count = sequence.group->count;
    int index;
    if (subs.count != 1 || count == 0)
        return fail(cx, "%s takes %s subscript", describe(cx, sequence), count ? "one" : "no");
    const char *what = arena_format(cx->arena, "the subscript of %s", describe(cx, sequence));
    if (!require_int_in(cx, check_expr(cx, subs.items[0].expr), what, -count, count - 1, &index))
        return ERROR_TERM;
    return sequence.group->items[index < 0 ? index + count : index];
}

Term check_subscript(Checker *cx, const Expr *subscript)
{
    Term source = check_expr(cx, subscript->base);
    if (is_sequence(source))
        return sequence_item(cx, source, subscript->items);
    if (source.kind == TERM_TENSOR_LIST || is_ragged_extent(source))
        return check_item(cx, source, subscript);
    Selection selection;
    if (!select_elements(cx, source, subscript, &selection))
        return ERROR_TERM;
    return read_selection(cx, selection, NOTHING_TERM, NOTHING_TERM);
}
