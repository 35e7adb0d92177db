/* Loads many columns at once where a loop would take one or a few in each iteration, as with the scales of quantised
 * weights.
 *
 * TMA cannot copy so few narrow elements of a row, and they use little of each sector that they fetch. So the loop
 * is strip-mined: an outer loop loads whole sectors, and the inner one subscripts that tile. */
#include "passes/plan/tiling.h"

#include "ir/target/transfer.h"

enum {
    COLUMNS = 16 /* of a strip, or twice as many where each iteration takes several */,
    MOST_ROWS = 512,
    MOST_PERIOD = 1 << 16
};

static bool small_constant(const Value *value, int64_t *number)
{
    uint64_t bits = 0;
    bool small = constant_bits(value, &bits) && bits > 0 && bits <= MOST_PERIOD;
    *number = (int64_t)bits;
    return small;
}

/* The d for which `index` is the loop's variable over d, or 0. */
static int64_t period_of(const Value *index, const Op *loop)
{
    const Value *variable = argument(loop->regions[0], 0);
    const Op *op = index->def;
    int64_t number = 0;
    if (index == variable)
        return 1;
    if (!op || op->operand_count != 2 || operand(op, 0) != variable || !small_constant(operand(op, 1), &number))
        return 0;
    return op->kind == OP_DIV ? number : op->kind == OP_SHR && number <= __builtin_ctz(MOST_PERIOD) ? 1LL << number : 0;
}

/* Along its tensor's contiguous axis. */
static int columns_taken(const Op *load)
{
    int axis = (int)attr_int(tensor_root(operand(load, 0)), ATTR_CONTIGUOUS, -1);
    return axis < 0 ? 1 : most(1, attr_list(load, ATTR_BOX).items[axis]);
}

/* One column, or a few that make less than a vector and divide a strip. */
static bool is_narrow(const Access *access, int axis)
{
    int box = access->box[axis];
    return box == BOX_POINT ? access->shape.rank < MAX_TILE_RANK
                            : box > 0 && access->step[axis] == 1 &&
                                  box * elem_bytes(access->source->type.elem) < VECTOR_BYTES && COLUMNS % box == 0;
}

/* For how much of the loop's range `op` loads the same column, if it loads one after the other; otherwise 0. */
static int64_t column_period(const Op *op, const Op *loop)
{
    if (op->kind != OP_LOAD || tensor_changes(op, operand(op, 0)))
        return 0;
    Access access = access_of(op);
    const Op *root = tensor_root(access.source);
    int axis = (int)attr_int(root, ATTR_CONTIGUOUS, -1);
    int columns = columns_taken(op), rows = shape_elements(access.shape) / columns;
    if (axis < 0 || !attr_has(root, ATTR_ALIGNED) || elem_bytes(access.source->type.elem) >= 4 ||
        access.source->type.elem == ELEM_BOOL || !is_narrow(&access, axis) || access.gather_axis >= 0 ||
        rows < WARP_LANES || rows > MOST_ROWS || !type_is_scalar(access.mask->type) ||
        !type_is_scalar(access.value->type))
        return 0;
    for (int i = 0; i < op->operand_count; i++) {
        if (i != 1 + axis && defined_inside(operand(op, i), loop))
            return 0;
    }
    int64_t period = period_of(access.index[axis], loop);
    return access.box[axis] == BOX_POINT || is_constant(operand(loop, 2), (uint64_t)(period * columns)) ? period : 0;
}

/* Puts the loop inside another, over the strips of this length that its range meets. Returns the outer one. */
static Op *strip_mine(Kernel *kernel, Op *loop, int64_t length)
{
    Builder b = builder_before(kernel, loop);
    Value *strip = build_i64(&b, length);
    Value *low = operand(loop, 0);
    Value *high = operand(loop, 1);
    Value *bounds[] = {build_binary(&b, OP_DIV, low, strip), build_binary(&b, OP_CDIV, high, strip), build_i64(&b, 1)};
    Op *outer = build_op(&b, OP_FOR, bounds, LENGTH(bounds));
    Value *number = block_add_argument(kernel, outer->regions[0], type_scalar(ELEM_I64));
    FOR_EACH (each, &loop->results) {
        Use *initial = loop_carried(loop, (*each)->index).initial;
        op_add_operand(kernel, outer, initial->value);
        use_set(initial, block_add_argument(kernel, outer->regions[0], (*each)->type));
        replace_uses(*each, op_add_result(kernel, outer, (*each)->type));
    }

    b = builder_at_end(kernel, outer->regions[0]);
    Value *start = build_binary(&b, OP_MUL, number, strip);
    use_set(&loop->operands[0], build_binary(&b, OP_MAX, low, start));
    use_set(&loop->operands[1], build_binary(&b, OP_MIN, high, build_binary(&b, OP_ADD, start, strip)));
    op_move(&b, loop);
    build_op(&b, OP_YIELD, loop->results.items, loop->results.count);
    return outer;
}

static void load_strip(Kernel *kernel, Op *load, Op *loop, const Op *outer, int columns)
{
    Access access = access_of(load);
    int axis = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, -1);
    Value *column = access.index[axis];
    int taken = access.box[axis];
    Builder b = builder_before(kernel, loop);
    b.span = load->span;
    access.index[axis] = build_binary(&b, OP_MUL, argument(outer->regions[0], 0), build_i64(&b, columns));
    access.box[axis] = columns;
    Op *strip = rebuild_access(&b, load, access);
    Shape shape = result(strip, 0)->type.shape;
    int along = access_of(strip).tile_axis[axis];

    b = builder_before(kernel, load);
    Access subscript = {result(strip, 0), shape.rank, .mask = build_bool(&b, true), .value = access.value};
    for (int i = 0; i < shape.rank; i++) {
        subscript.index[i] =
            i == along ? build_binary(&b, OP_AND, column, build_i64(&b, columns - 1)) : build_i64(&b, 0);
        subscript.box[i] = i == along ? taken : shape.dim[i];
    }
    op_replace(load, result(build_access(&b, OP_EXTRACT, subscript), 0));
}

/* Whether strips of this length hold whole iterations, and the loop may be long enough to gain. */
static bool divides_into_strips(const Facts *facts, const Op *loop, int64_t length, int64_t most_step)
{
    int64_t step = 0;
    IntFacts low = facts_of(facts, operand(loop, 0));
    IntFacts high = facts_of(facts, operand(loop, 1));
    return small_constant(operand(loop, 2), &step) && length % step == 0 && step <= most_step && low.min >= 0 &&
           (low.max == 0 || low.multiple % step == 0) && high.max >= length / 2 && high.max <= INT64_MAX / 2;
}

void load_columns_together(PassContext *cx)
{
    Ops loops = collect_ops(cx->scratch, cx->kernel->body, OP_FOR);
    const Facts *facts = NULL;
    FOR_EACH (each, &loops) {
        Op *outer = NULL;
        int64_t chosen = 0;
        int columns = 0;
        FOR_OPS (op, (*each)->regions[0]) {
            int64_t period = column_period(op, *each);
            if (!period || (outer && period != chosen) || op_contains(op_enclosing(op, OP_GRID), EXPLICIT))
                continue;
            facts = facts ? facts : facts_compute(cx->scratch, cx->kernel);
            columns = outer ? columns : columns_taken(op) > 1 ? 2 * COLUMNS : COLUMNS;
            if (!outer && divides_into_strips(facts, *each, period * columns, period * columns_taken(op)))
                outer = strip_mine(cx->kernel, *each, (chosen = period) * columns);
            if (outer)
                load_strip(cx->kernel, op, *each, outer, columns);
        }
    }
}
