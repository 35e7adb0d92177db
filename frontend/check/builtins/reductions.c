/* Reductions and scans. Each becomes a fold whose region is the combining function, inlined on scalars. */
#include "frontend/check/builtin.h"

typedef struct Fold {
    OpKind kind;   /* reduce or scan */
    Term function; /* what combines; when it is nothing, `operation` does */
    OpKind operation;
    bool tuples; /* the function takes and gives them */
    bool commutative, reverse;
    Term *tiles; /* of one shape, and replaced by the results */
    int count;
} Fold;

static Term region_operand(Checker *cx, const Fold *fold, Block *region)
{
    Term *items = NEW_ARRAY(cx->arena, Term, fold->count);
    for (int i = 0; i < fold->count; i++)
        items[i] = term_value(block_add_argument(cx->b.kernel, region, type_scalar(fold->tiles[i].elem)));
    return fold->tuples ? term_group(cx, TERM_TUPLE, items, fold->count, NULL) : items[0];
}

static bool yield_combined(Checker *cx, const Fold *fold, Term combined)
{
    if (fold->tuples && (combined.kind != TERM_TUPLE || combined.group->count != fold->count)) {
        if (!is_error(combined))
            fail(cx, "the function must give a tuple of %d, but it gives %s", fold->count, describe(cx, combined));
        return false;
    }
    Value **values = NEW_ARRAY(cx->arena, Value *, fold->count);
    for (int i = 0; i < fold->count; i++) {
        Term item = fold->tuples ? combined.group->items[i] : combined;
        values[i] = coerce(cx, item, fold->tiles[i].elem, (Shape){0}, "the function's result");
        if (!values[i])
            return false;
    }
    build_op(&cx->b, OP_YIELD, values, fold->count);
    return true;
}

bool require_scalar_code(Checker *cx, const Block *region, const char *what)
{
    FOR_NESTED_OPS (op, region) {
        bool scalar = op_is(op, PURE | CONTROL | TERMINATOR);
        FOR_EACH (each, &op->results)
            scalar &= type_is_scalar((*each)->type);
        if (!scalar) {
            fail(cx, "%s single elements, so it cannot make tiles, print or assert", what);
            note(cx, op->span, "it does so here");
            return false;
        }
    }
    return true;
}

/* Whether the region is one operation that commutes, on its two arguments. */
static bool plainly_commutes(const Block *region)
{
    const Op *op = region->first;
    return region->arguments.count == 2 && op_is(op, COMMUTES) && op->next == region->last &&
           operand(op, 0) != operand(op, 1) && operand(region->last, 0) == result(op, 0);
}

static bool fill_region(Checker *cx, const Fold *fold, Block *block)
{
    Region region;
    bool in_fold = cx->in_fold;
    cx->in_fold = true;
    region_open(cx, &region, REGION_FOLD, block);
    Term sides[2];
    sides[0] = region_operand(cx, fold, block);
    sides[1] = region_operand(cx, fold, block);
    Term combined = fold->function.kind == TERM_NOTHING ? apply_binary(cx, fold->operation, sides[0], sides[1])
                                                        : call_with(cx, fold->function, sides, 2);
    bool ok = yield_combined(cx, fold, combined) &&
              require_scalar_code(cx, block, "the function of a reduce or scan combines");
    region_close(cx, &region);
    cx->in_fold = in_fold;
    return ok;
}

static bool fold_axis(Checker *cx, const Fold *fold, int axis)
{
    Kernel *kernel = cx->b.kernel;
    Op *op = build_op(&cx->b, fold->kind, NULL, 0);
    if (!fill_region(cx, fold, op->regions[0]))
        return false;
    attr_set(kernel, op, ATTR_AXIS, axis);
    if (fold->reverse)
        attr_set(kernel, op, ATTR_REVERSE, 1);
    if (fold->kind == OP_REDUCE && (fold->commutative || plainly_commutes(op->regions[0])))
        attr_set(kernel, op, ATTR_COMMUTATIVE, 1);

    for (Term *tile = fold->tiles; tile < fold->tiles + fold->count; tile++) {
        Type type = tile->value->type;
        type.shape.dim[axis] = fold->kind == OP_REDUCE ? 1 : type.shape.dim[axis];
        op_add_operand(kernel, op, tile->value);
        *tile = term_value(op_add_result(kernel, op, type));
    }
    return true;
}

/* With nothing for the axis, it reduces the last axis first, which keeps the elements in row-major order. */
static bool reduce_tiles(Checker *cx, const Fold *fold, Term along, bool keep)
{
    Shape shape = shape_of(fold->tiles[0]);
    int only = -1;
    if (along.kind != TERM_NOTHING && !require_axis(cx, along, shape, &only))
        return false;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if ((only < 0 || axis == only) && !fold_axis(cx, fold, axis))
            return false;
    }

    Shape left = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (only >= 0 && axis != only)
            left.dim[left.rank++] = shape.dim[axis];
    }
    for (int i = 0; i < fold->count && !keep && shape.rank; i++)
        fold->tiles[i] = term_value(build_reshape(&cx->b, fold->tiles[i].value, left));
    return true;
}

static Fold operation_fold(OpKind kind, OpKind operation, Term *tile)
{
    return (Fold){.kind = kind, .function = NOTHING_TERM, .operation = operation, .tiles = tile, .count = 1};
}

/* What sum, prod and cumsum work in. */
static Term accumulator(Checker *cx, Term x, const char *what)
{
    if (!require_class(cx, x, CLASS_EQUATABLE, what))
        return ERROR_TERM;
    return elem_bytes(x.elem) < 4 ? convert(cx, x, elem_is(x.elem, CLASS_FLOAT) ? ELEM_F32 : ELEM_I32) : x;
}

/* max(x, y) is how other languages spell maximum(x, y). */
static bool check_meant_as_reduction(Checker *cx, const Call *call)
{
    const char *name = call->builtin->name;
    Term second = call->arguments[1];
    Integer axis;
    if (call->positional < 2)
        return true;
    if (!known_integer(second, &axis) || shape_of(call->arguments[0]).rank == 0) {
        fail(cx, "%s(x, axis) reduces a tile along an axis; to compare two values, write %simum(a, b)", name, name);
        return false;
    }
    if (axis == 0 && call->arguments[2].kind == TERM_NOTHING)
        warning(cx,
                "%s(x, 0) reduces along axis 0; write %s(x, axis = 0) if that is meant, or %simum(x, 0) to compare "
                "each element with 0",
                name, name, name);
    return true;
}

Term builtin_reduction(Checker *cx, const Call *call)
{
    OpKind operation = (OpKind)call->builtin->variant;
    const char *name = call->builtin->name;
    bool compares = operation == OP_MAX || operation == OP_MIN;
    Term x = call->arguments[0];
    if (operation == OP_ADD || operation == OP_MUL)
        x = accumulator(cx, x, name);
    else if (!require_class(cx, x, compares ? CLASS_NUMBER : CLASS_BOOLEAN, name))
        return ERROR_TERM;

    bool keep;
    if (is_error(x) || (compares && !check_meant_as_reduction(cx, call)) || !require_optional_flag(cx, call, 2, &keep))
        return ERROR_TERM;
    Fold fold = operation_fold(OP_REDUCE, operation, &x);
    return reduce_tiles(cx, &fold, call->arguments[1], keep) ? x : ERROR_TERM;
}

Term all_of(Checker *cx, Term tile)
{
    Fold fold = operation_fold(OP_REDUCE, OP_AND, &tile);
    return reduce_tiles(cx, &fold, NOTHING_TERM, false) ? tile : ERROR_TERM;
}

Term builtin_search(Checker *cx, const Call *call)
{
    Term x = call->arguments[0];
    Term along = call->arguments[1];
    Shape shape = shape_of(x);
    int axis = -1;
    bool keep;
    if (!require_class(cx, x, CLASS_NUMBER, call->builtin->name) || !require_optional_flag(cx, call, 2, &keep) ||
        (along.kind != TERM_NOTHING && !require_axis(cx, along, shape, &axis)))
        return ERROR_TERM;
    if (shape.rank == 0)
        return term_constant(ELEM_I32, 0);

    Value *positions =
        axis >= 0 ? build_positions(&cx->b, shape, axis)
                  : build_reshape(&cx->b, build_positions(&cx->b, (Shape){1, {shape_elements(shape)}}, 0), shape);
    const Global *pick =
        program_find(cx->program, &cx->program->library, call->builtin->variant == OP_MAX ? "_argmax" : "_argmin");
    Term tiles[] = {x, term_value(positions)};
    Fold fold = {OP_REDUCE, {TERM_FUNCTION, .function = pick}, .tuples = true, .commutative = true, .tiles = tiles,
                 .count = 2};
    return reduce_tiles(cx, &fold, along, keep) ? tiles[1] : ERROR_TERM;
}

/* The fold of `f` over a tile or a tuple of them. */
static bool general_fold(Checker *cx, const Call *call, OpKind kind, Fold *fold)
{
    Term x = call->arguments[1];
    bool tuples = x.kind == TERM_TUPLE;
    int count = tuples ? x.group->count : 1;
    Term *tiles = arena_copy(cx->arena, tuples ? x.group->items : &x, (size_t)count * sizeof x);
    *fold = (Fold){kind, call->arguments[0], .tuples = tuples, .tiles = tiles, .count = count};

    Shape shape;
    if (!common_shape(cx, tiles, count, &shape))
        return false;
    for (int i = 0; i < count; i++) {
        if (!require_tile(cx, tiles[i], call->builtin->name))
            return false;
        tiles[i] = term_value(build_broadcast(&cx->b, materialize(cx, tiles[i]), shape));
    }
    return true;
}

static Term fold_results(Checker *cx, const Fold *fold)
{
    return fold->tuples ? term_group(cx, TERM_TUPLE, fold->tiles, fold->count, NULL) : fold->tiles[0];
}

Term builtin_reduce(Checker *cx, const Call *call)
{
    Fold fold;
    bool keep;
    if (!general_fold(cx, call, OP_REDUCE, &fold) || !require_optional_flag(cx, call, 3, &keep) ||
        !reduce_tiles(cx, &fold, call->arguments[2], keep))
        return ERROR_TERM;
    return fold_results(cx, &fold);
}

static Term scan_tiles(Checker *cx, const Fold *fold, Term along)
{
    int axis;
    if (!require_axis(cx, along, shape_of(fold->tiles[0]), &axis) || !fold_axis(cx, fold, axis))
        return ERROR_TERM;
    return fold_results(cx, fold);
}

Term builtin_scan(Checker *cx, const Call *call)
{
    Fold fold;
    if (!general_fold(cx, call, OP_SCAN, &fold) || !require_optional_flag(cx, call, 3, &fold.reverse))
        return ERROR_TERM;
    return scan_tiles(cx, &fold, call->arguments[2]);
}

Term builtin_cumsum(Checker *cx, const Call *call)
{
    Term x = accumulator(cx, call->arguments[0], "cumsum");
    Fold fold = operation_fold(OP_SCAN, OP_ADD, &x);
    return is_error(x) ? x : scan_tiles(cx, &fold, call->arguments[1]);
}
