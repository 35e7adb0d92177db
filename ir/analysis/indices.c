/* Reads a value from its definition backwards, carrying its placement in the frame through each rearrangement. */
#include "ir/analysis/indices.h"

#include "ir/support/integers.h"

enum { MAX_STEPS = 96, WIDEST = 64 };

typedef struct Reader {
    const Frame *frame;
    int steps;
} Reader;

Placement placement_at(const Frame *frame, int first, int rank)
{
    Placement placement = {0};
    for (int axis = 0; axis < rank; axis++) {
        placement.steps[first + axis] = frame->shape.dim[first + axis] > 1;
        placement.axis[first + axis] = placement.steps[first + axis] ? axis : 0;
    }
    return placement;
}

/* Each axis of the frame must stay within one axis of `from`, with no carry into the next. */
static bool place_before_reshape(const Frame *frame, Shape from, Shape to, Placement *placement)
{
    int reach[MAX_RANK] = {0};
    for (int i = 0; i < frame->shape.rank; i++) {
        int steps = placement->steps[i], axis = from.rank - 1;
        if (!steps)
            continue;
        for (int later = placement->axis[i] + 1; later < to.rank; later++)
            steps *= to.dim[later];
        while (steps % from.dim[axis] == 0)
            steps /= from.dim[axis--];
        reach[axis] += steps * (frame->shape.dim[i] - 1);
        if (reach[axis] >= from.dim[axis])
            return false;
        placement->axis[i] = axis;
        placement->steps[i] = steps;
    }
    return true;
}

bool place_operand(const Frame *frame, const Op *rearrangement, Placement *placement)
{
    Shape from = operand(rearrangement, 0)->type.shape;
    if (type_is_scalar(result(rearrangement, 0)->type))
        *placement = (Placement){0};
    if (rearrangement->kind == OP_RESHAPE)
        return place_before_reshape(frame, from, result(rearrangement, 0)->type.shape, placement);
    for (int i = 0; i < frame->shape.rank; i++) {
        if (!placement->steps[i])
            continue;
        if (rearrangement->kind == OP_PERMUTE)
            placement->axis[i] = attr_list(rearrangement, ATTR_AXES).items[placement->axis[i]];
        else if (!from.rank || from.dim[placement->axis[i]] == 1)
            placement->axis[i] = placement->steps[i] = 0;
    }
    return true;
}

Interval range_of(const Frame *frame, const Value *value)
{
    IntFacts facts = facts_of(frame->facts, value);
    if (value->type.elem == ELEM_U64 && facts.min < 0)
        return interval_of_type(ELEM_U64);
    return (Interval){facts.min, facts.max, facts.multiple};
}

Interval positions_along(const Facts *facts, const Value *source, int axis)
{
    if (source->type.kind != TYPE_TENSOR)
        return (Interval){0, source->type.shape.dim[axis] - 1, 1};
    int64_t of_view = facts_of(facts, tensor_extent(source, axis)).max;
    int64_t of_root = facts_of(facts, operand(tensor_root(source), axis)).max;
    return (Interval){0, (Wide)(of_view < of_root ? of_view : of_root) - 1, 1};
}

bool congruent_is_equal(Interval a, Interval b, int bits)
{
    return a.max - b.min < (Wide)1 << bits && b.max - a.min < (Wide)1 << bits;
}

bool range_fits(Interval range, Elem elem)
{
    return range.min >= interval_of_type(elem).min && range.max <= interval_of_type(elem).max;
}

bool index_is_exact(const Frame *frame, const Value *value, const Index *index)
{
    return congruent_is_equal(range_of(frame, value), polynomial_range(frame, &index->polynomial), index->bits);
}

static const Index unknown = {.polynomial = {.too_large = true}};

static Index read_index(Reader *reader, Value *value, Placement placement);

/* The quotient is made of the terms whose coefficients `divisor` divides, if the others stay below it. */
static Index read_division(Reader *reader, Value *dividend, Placement placement, int64_t divisor, bool remainder)
{
    Index x = read_index(reader, dividend, placement);
    if (divisor <= 0 || !index_is_exact(reader->frame, dividend, &x))
        return unknown;
    Polynomial quotient = {0}, rest = {0};
    FOR_TERMS (term, &x.polynomial) {
        Term part = *term;
        bool divides = part.coefficient % divisor == 0;
        part.coefficient /= divides ? divisor : 1;
        polynomial_add_term(divides ? &quotient : &rest, part);
    }
    Interval range = polynomial_range(reader->frame, &rest);
    return range.min >= 0 && range.max < divisor ? (Index){remainder ? rest : quotient, WIDEST} : unknown;
}

static Index read_with_constant(Reader *reader, const Op *op, Placement placement)
{
    uint64_t c = 0;
    if (!constant_bits(operand(op, 1), &c))
        return unknown;
    if (op->kind == OP_DIV || op->kind == OP_MOD)
        return read_division(reader, operand(op, 0), placement, (int64_t)c, op->kind == OP_MOD);
    if (op->kind == OP_AND)
        return c & (c + 1) ? unknown : read_division(reader, operand(op, 0), placement, (int64_t)(c + 1), true);
    if (c >= 8 * (uint64_t)elem_bytes(operand(op, 0)->type.elem) - 1)
        return unknown;
    if (op->kind == OP_SHR)
        return read_division(reader, operand(op, 0), placement, INT64_C(1) << c, false);
    Index x = read_index(reader, operand(op, 0), placement), shifted = {.bits = x.bits};
    polynomial_add(&shifted.polynomial, &x.polynomial, INT64_C(1) << c);
    return shifted;
}

static Index read_ring_operation(Reader *reader, const Op *op, Placement placement)
{
    Index x = op->kind == OP_NEG ? (Index){.bits = WIDEST} : read_index(reader, operand(op, 0), placement);
    Index y = read_index(reader, operand(op, op->operand_count - 1), placement);
    if (op->kind == OP_MUL)
        x.polynomial = polynomial_product(&x.polynomial, &y.polynomial);
    else
        polynomial_add(&x.polynomial, &y.polynomial, op->kind == OP_SUB || op->kind == OP_NEG ? -1 : 1);
    x.bits = least(x.bits, y.bits);
    return x;
}

/* Whether an `or` is a sum, as its operands have no bit in common. */
static bool adds_bits(const Frame *frame, const Op *op)
{
    Interval x = range_of(frame, operand(op, 0)), y = range_of(frame, operand(op, 1));
    return (x.min >= 0 && x.max < y.multiple) || (y.min >= 0 && y.max < x.multiple);
}

static Index read_positions(const Frame *frame, Placement placement)
{
    Index positions = {.bits = WIDEST};
    for (int axis = 0; axis < frame->shape.rank; axis++)
        polynomial_add_term(&positions.polynomial, (Term){.coefficient = placement.steps[axis], .position = axis});
    return positions;
}

/* Leaves out the wrapping into the result's type. */
static Index read_operation(Reader *reader, const Op *op, Placement placement)
{
    switch (op->kind) {
    case OP_CONST: return (Index){polynomial_of_number(attr_int(op, ATTR_BITS, 0)), WIDEST};
    case OP_IOTA: return read_positions(reader->frame, placement);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG: return read_ring_operation(reader, op, placement);
    case OP_OR: return adds_bits(reader->frame, op) ? read_ring_operation(reader, op, placement) : unknown;
    case OP_DIV:
    case OP_MOD:
    case OP_AND:
    case OP_SHL:
    case OP_SHR: return read_with_constant(reader, op, placement);
    default: break;
    }
    bool passes_on = op->kind == OP_CONVERT || (op_is(op, REARRANGES) && place_operand(reader->frame, op, &placement));
    if (!passes_on || operand(op, 0)->type.kind != TYPE_TILE || !elem_is(operand(op, 0)->type.elem, CLASS_INTEGER))
        return unknown;
    return read_index(reader, operand(op, 0), placement);
}

/* A narrow scalar that may have wrapped is better taken as it is: as a factor, it keeps its type's range. */
static Index read_index(Reader *reader, Value *value, Placement placement)
{
    Index itself = {polynomial_of_value(value, placement), WIDEST};
    if (!value->def || ++reader->steps > MAX_STEPS)
        return itself;
    Index index = read_operation(reader, value->def, placement);
    index.bits = least(index.bits, 8 * elem_bytes(value->type.elem));
    if (index.bits < WIDEST && index_is_exact(reader->frame, value, &index))
        index.bits = WIDEST;
    if (type_is_scalar(value->type) && (index.bits < WIDEST || !polynomial_is_uniform(&index.polynomial)))
        return itself;
    return index.polynomial.too_large ? itself : index;
}

Index index_of(const Frame *frame, Value *value, Placement placement)
{
    return read_index(&(Reader){frame, 0}, value, placement);
}

Index index_within(const Frame *frame, Value *scalar)
{
    Placement nowhere = {0};
    Index itself = {polynomial_of_value(scalar, nowhere), WIDEST};
    Index index = scalar->def ? read_operation(&(Reader){frame, 0}, scalar->def, nowhere) : unknown;
    index.bits = least(index.bits, 8 * elem_bytes(scalar->type.elem));
    return polynomial_is_uniform(&index.polynomial) ? index : itself;
}

Index subscript_of(const Frame *frame, const Access *access, int axis)
{
    if (access->box[axis] == BOX_GATHER)
        return index_of(frame, access->index[axis],
                        placement_at(frame, access->gather_axis, access->gather_shape.rank));
    Index index = index_of(frame, access->index[axis], (Placement){0});
    if (access->box[axis] > 1)
        polynomial_add_term(&index.polynomial,
                            (Term){.coefficient = access->step[axis], .position = access->tile_axis[axis]});
    return index;
}

Polynomial exactly(const Frame *frame, Value *scalar)
{
    Index index = index_of(frame, scalar, (Placement){0});
    return index_is_exact(frame, scalar, &index) ? index.polynomial : polynomial_of_value(scalar, (Placement){0});
}
