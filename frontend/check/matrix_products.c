/* Matrix products: plain, block-scaled and sparse. */
#include "frontend/check/builtin.h"

#include "ir/core/mma_operands.h"
#include "ir/core/scalar.h"

static bool product_elem(Checker *cx, Elem a, Elem b, Elem *result)
{
    *result = sum_elem(a);
    if (can_multiply(a, b))
        return true;
    if (a == ELEM_E8M0 || b == ELEM_E8M0)
        fail(cx, "e8m0 is a type for scales, and not for a product's operands; see mma_scaled");
    else if (a == b)
        fail(cx, "a product takes floats or 8-bit integers, but got %s; convert the operands", elem_info[a].name);
    else
        fail(cx, "a product's operands must have one element type, but they are %s and %s; convert one",
             elem_info[a].name, elem_info[b].name);
    return false;
}

static bool product_shape(Checker *cx, Shape a, Shape b, Shape *result)
{
    const char *fault = NULL;
    int last = a.rank - 1;
    if (a.rank != b.rank || a.rank < 2 || a.rank > 3)
        fault = "both need two axes, or both three for a batch";
    else if (a.rank == 3 && a.dim[0] != b.dim[0])
        fault = "their batches differ";
    else if (a.dim[last] != b.dim[last - 1])
        fault = arena_format(cx->arena, "the first has %d columns, but the second has %d rows%s", a.dim[last],
                             b.dim[last - 1], a.dim[last] == b.dim[last] ? "; is a .T missing?" : "");
    if (fault) {
        fail(cx, "cannot multiply %s by %s: %s", shape_string(cx->arena, a), shape_string(cx->arena, b), fault);
        return false;
    }
    *result = a;
    result->dim[last] = b.dim[last];
    return require_tile_limits(cx, *result);
}

bool allows_tf32(const Checker *cx, Term operand)
{
    return is_tile(operand) && operand.elem == ELEM_F32 &&
           (cx->in_grid ? cx->grid.tf32 : attr_has(&cx->kernel_options, ATTR_TF32));
}

/* `operands` has room for the accumulator in its third place. */
static Term accumulate(Checker *cx, OpKind kind, Type type, Term acc, bool fast, Value **operands, int count)
{
    bool accumulates = acc.kind == TERM_VALUE && acc.elem == type.elem && broadcasts_to(shape_of(acc), type.shape);
    operands[2] = accumulates ? build_broadcast(&cx->b, acc.value, type.shape) : build_zeros(&cx->b, type);
    Value *sum = build_value(&cx->b, kind, type, operands, count);
    if (fast)
        attr_set(cx->b.kernel, sum->def, ATTR_FAST, 1);
    if (accumulates || acc.kind == TERM_NOTHING)
        return term_value(sum);
    if (acc.kind == TERM_FUTURE && kind == OP_MMA)
        return add_to_future(cx, acc, term_value(sum));
    return apply(cx, OP_ADD, "mma", (Term[]){acc, term_value(sum)}, 2);
}

/* The scales of operand 0 or 1, or null after an error. */
static Value *check_scales(Checker *cx, Term scaled, Term scales, int which)
{
    const char *name = which ? "b_scale" : "a_scale";
    if (scales.kind == TERM_NOTHING)
        return build_const(&cx->b, ELEM_E4M3, scalar_from_double(ELEM_E4M3, 1));
    if (!require_tile(cx, scales, name))
        return NULL;
    Shape shape = shape_of(scaled), given = shape_of(scales);
    int k = shape.rank - 1 - which, terms = shape.dim[k];
    shape.dim[k] = given.dim[k];
    if (!can_have_scales(scaled.elem))
        fail(cx, "only an operand of e2m1, e4m3 or e5m2 has scales, but '%c' is %s; leave out '%s'", *name,
             describe(cx, scaled), name);
    else if (is_untyped(scales) || !can_be_scale(scales.elem))
        fail(cx, "'%s' must hold e8m0 or e4m3, but it is %s%s", name, describe(cx, scales),
             scales.elem == ELEM_U8 ? "; bitcast(x, e8m0) reads bytes as scales" : "");
    else if (given.rank && (!shape_equal(given, shape) || terms % given.dim[k]))
        fail(cx, "'%s' must have the shape of '%c', %s, but with a divisor of %d for its %s; it is %s%s", name, *name,
             shape_string(cx->arena, shape_of(scaled)), terms, which ? "rows" : "columns", describe(cx, scales),
             given.rank == shape.rank && given.dim[k] == shape.dim[2 * shape.rank - 3 - k] ? "; is a .T missing?" : "");
    else
        return materialize(cx, scales);
    return NULL;
}

static Term scaled_product(Checker *cx, Term a, Term b, Term acc, Term a_scale, Term b_scale)
{
    Shape shape;
    if (!require_tile(cx, a, "a product") || !require_tile(cx, b, "a product") ||
        !product_shape(cx, shape_of(a), shape_of(b), &shape))
        return ERROR_TERM;
    if (!multiplies_scaled(a.elem, b.elem))
        return fail(cx,
                    "this product takes one operand of e2m1, e4m3 or e5m2, and another of those or of f16 or bf16, but "
                    "they are %s and %s",
                    elem_info[a.elem].name, elem_info[b.elem].name);
    Value *left = check_scales(cx, a, a_scale, 0);
    Value *right = check_scales(cx, b, b_scale, 1);
    if (!left || !right)
        return ERROR_TERM;
    return accumulate(cx, OP_MMA_SCALED, type_tile(ELEM_F32, shape), acc, false,
                      OPERANDS(a.value, b.value, NULL, left, right));
}

Term builtin_mma_scaled(Checker *cx, const Call *call)
{
    const Term *x = call->arguments;
    return scaled_product(cx, x[0], x[1], x[2], x[3], x[4]);
}

/* `a` is known to have a last axis. */
static bool require_positions(Checker *cx, Term a, Term positions)
{
    Shape shape = shape_of(a);
    int kept = shape.dim[shape.rank - 1];
    shape.dim[shape.rank - 1] /= KEPT_PER_POSITIONS;
    if (kept % KEPT_PER_POSITIONS)
        fail(cx, "a sparse operand keeps a multiple of %d terms in each row, but it is %s", KEPT_PER_POSITIONS,
             describe(cx, a));
    else if (positions.elem != ELEM_U16 || !shape_equal(shape_of(positions), shape))
        fail(cx, "'positions' must be a tile u16%s, with one for each %d columns of 'a', but it is %s",
             shape_string(cx->arena, shape), KEPT_PER_POSITIONS, describe(cx, positions));
    else
        return true;
    return false;
}

Term builtin_mma_sparse(Checker *cx, const Call *call)
{
    Term a = call->arguments[0], positions = call->arguments[1], b = call->arguments[2];
    bool fast;
    if (!require_tile(cx, a, "a product") || !require_tile(cx, positions, "'positions'") ||
        !require_tile(cx, b, "a product") || !require_optional_flag(cx, call, 4, &fast))
        return ERROR_TERM;
    Elem elem;
    Shape dense = shape_of(a), shape;
    if (dense.rank >= 2 && dense.rank == shape_of(b).rank &&
        2 * dense.dim[dense.rank - 1] != shape_of(b).dim[dense.rank - 2])
        return fail(cx, "a sparse operand keeps half of its terms, so %s needs a second operand of %d rows, but got %s",
                    describe(cx, a), 2 * dense.dim[dense.rank - 1], describe(cx, b));
    dense.dim[dense.rank ? dense.rank - 1 : 0] *= 2;
    if (!product_shape(cx, dense, shape_of(b), &shape) || !require_positions(cx, a, positions))
        return ERROR_TERM;
    if (!can_be_sparse(a.elem))
        return fail(cx, "a sparse product takes operands of 8 or 16 bits, but got %s", elem_info[a.elem].name);
    if (!product_elem(cx, a.elem, b.elem, &elem))
        return ERROR_TERM;
    return accumulate(cx, OP_MMA, type_tile(elem, shape), call->arguments[3], fast,
                      OPERANDS(a.value, b.value, NULL, positions.value));
}

Term product(Checker *cx, Term a, Term b, Term acc, bool fast)
{
    Elem elem;
    Shape shape;
    if (!require_tile(cx, a, "a product") || !require_tile(cx, b, "a product"))
        return ERROR_TERM;
    if (a.elem == ELEM_E2M1 || b.elem == ELEM_E2M1)
        return scaled_product(cx, a, b, acc, NOTHING_TERM, NOTHING_TERM);
    if (!product_shape(cx, shape_of(a), shape_of(b), &shape) || !product_elem(cx, a.elem, b.elem, &elem))
        return ERROR_TERM;
    return accumulate(cx, OP_MMA, type_tile(elem, shape), acc, fast, OPERANDS(a.value, b.value, NULL));
}
