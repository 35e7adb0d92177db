/* One grid becomes two:
 *
 *     grid p {                     grid part, p { sums[part, p] = the loop from zero, over that part of its trips }
 *         total = the loop    ->   grid p, slice { total = initial + sums[0, p] + sums[1, p] + ...; the epilogue }
 *         the epilogue
 *     }
 *
 * Both repeat what came before the loop, which has no effects. No block waits for another, and the parts are added in
 * order, so every run gives the same bits. The number of parts is a formula that the launcher evaluates. */
#include "passes/sizes/split_loop.h"

#include "ir/core/repetition.h"
#include "ir/verify/verify.h"
#include "passes/analysis/dependence.h"
#include "passes/estimate/rates.h"
#include "passes/pass.h"
#include "passes/simplify/simplify.h"
#include "passes/sizes/grid_options.h"
#include "passes/sizes/partial_sums.h"
#include "passes/sizes/point_time.h"
#include "passes/sizes/slice_rows.h"

enum {
    MOST_PARTS = 1024,
    ELEMENTS_IN_FLIGHT = 8192, /* of a block that adds up parts: 64 registers in each thread of a warpgroup */
    LARGE_SLICE = 1024,
    SMALL_SLICE = 512,
    SMALL_TILE = 8192,
    MOST_IN_FLIGHT = ELEMENTS_IN_FLIGHT / SMALL_SLICE,
};

typedef struct Splitter {
    Arena *arena;
    Kernel *kernel;
    Op *grid, *loop;
    Value *parts;
    VEC(PartialSums) sums; /* of each carried value */
} Splitter;

/* Which operand the operation only adds to, given which values depend on the running sums; or -1. */
static int summed_operand(const Op *op, const bool *running)
{
    int index = op->kind == OP_MMA || op->kind == OP_FMA    ? 2
                : op->kind == OP_ADD                        ? running[operand(op, 1)->id]
                : op->kind == OP_SUB || op->kind == OP_HINT ? 0
                                                            : -1;
    for (int i = 0; i < op->operand_count; i++) {
        if (i != index && running[operand(op, i)->id])
            return -1;
    }
    return index;
}

/* The argument of `block`, or the value from before it, to which its operations only add to make `value`; or null. */
static Value *sum_origin(Value *value, const Block *block, const bool *running)
{
    while (value && value->def && value->def->block == block) {
        Op *op = value->def;
        if (op->kind == OP_IF && !running[operand(op, 0)->id]) {
            Value *origins[2];
            for (int i = 0; i < 2; i++)
                origins[i] = sum_origin(operand(op->regions[i]->last, value->index), op->regions[i], running);
            value = origins[0] == origins[1] ? origins[0] : NULL;
        } else if (op->kind == OP_FOR && !running[op->id]) {
            Carried carried = loop_carried(op, value->index);
            bool adds = sum_origin(carried.next->value, op->regions[0], running) == carried.inside;
            value = adds ? carried.initial->value : NULL;
        } else {
            int index = summed_operand(op, running);
            value = index < 0 ? NULL : operand(op, index);
        }
    }
    return value;
}

/* Narrow floats would round each part's sum too much. */
static bool only_accumulates(const Splitter *s, const Op *loop)
{
    Dependents running = dependents_create(s->arena, s->kernel);
    for (int i = 0; i < loop->results.count; i++)
        dependents_add(&running, loop_carried(loop, i).inside);
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        Type type = carried.result->type;
        if (elem_bytes(type.elem) < 4 || type.shape.rank + 2 > MAX_RANK ||
            sum_origin(carried.next->value, loop->regions[0], running.marked) != carried.inside)
            return false;
    }
    return loop->results.count > 0;
}

static bool counts_up(const Op *op, int axis)
{
    uint64_t step = 0;
    return constant_bits(operand(op, 3 * axis + 2), &step) && (int64_t)step > 0;
}

/* Scratch has one shape for the whole call, so the launcher's loops must not change the number of points. */
static bool has_fixed_points(const Splitter *s)
{
    Dependents changing = dependents_create(s->arena, s->kernel);
    for (const Op *repeat = enclosing_repeat(s->grid); repeat; repeat = enclosing_repeat(repeat))
        dependents_add(&changing, result(repeat, 0));
    for (int i = 0; i < s->grid->operand_count; i++) {
        if (changing.marked[operand(s->grid, i)->id])
            return false;
    }
    return true;
}

static Op *find_loop(const Splitter *s)
{
    const Op *grid = s->grid;
    bool is_free = grid_rank(grid) < MAX_GRID_RANK && !attr_has(grid, ATTR_INVARIANT) && !op_contains(grid, EXPLICIT) &&
                   has_fixed_points(s);
    for (int axis = 0; axis < grid_rank(grid); axis++)
        is_free = is_free && counts_up(grid, axis);
    for (Op *op = grid->regions[0]->first; is_free && op && !op_contains(op, WRITES | VISIBLE); op = op->next) {
        if (op->kind == OP_FOR && counts_up(op, 0) && only_accumulates(s, op))
            return op;
    }
    return NULL;
}

/* As many as fill the GPU once, short of where one more would cost more in traffic than it saves. */
static Value *count_parts(const Splitter *s, Forecaster *f, Value *points, Value *trips)
{
    Builder *b = &f->b;
    double bytes = 0;
    FOR_EACH (sum, &s->loop->results)
        bytes += (double)shape_elements((*sum)->type.shape) * elem_bytes((*sum)->type.elem);
    Value *filling = build_binary(b, OP_DIV, forecast_slots(f), points);
    Value *per_part = build_binary(b, OP_DIV, build_real(b, bytes / scratch_rate),
                                   build_convert(b, build_binary(b, OP_MAX, filling, build_i64(b, 1)), ELEM_F32));
    per_part = build_binary(b, OP_ADD, per_part, build_real(b, part_cycles));
    Value *paying = build_unary(b, OP_SQRT, build_binary(b, OP_DIV, forecast_loop(f, s->loop), per_part));
    Value *parts = build_binary(b, OP_MIN, filling, build_convert(b, build_unary(b, OP_CEIL, paying), ELEM_I64));
    Value *one = build_i64(b, 1);
    Value *length = build_binary(b, OP_MAX, build_binary(b, OP_CDIV, trips, build_binary(b, OP_MAX, parts, one)), one);
    parts = build_binary(b, OP_MAX, build_binary(b, OP_CDIV, trips, length), one);
    return build_binary(b, OP_MIN, parts, build_i64(b, MOST_PARTS));
}

/* False if the launcher could not tell how to divide the loop. */
static bool declare_sums(Splitter *s, const Target *target)
{
    Forecaster f = forecaster_create(builder_before(s->kernel, s->grid), target, s->kernel, s->grid,
                                     call_sizes(s->arena, s->kernel));
    Value *points = forecast_count(&f, s->grid);
    Value *trips = forecast_count(&f, s->loop);
    if (!points || !trips)
        return false;
    points = build_binary(&f.b, OP_MAX, points, build_i64(&f.b, 1));
    s->parts = count_parts(s, &f, points, trips);
    FOR_EACH (sum, &s->loop->results)
        PUSH(s->arena, &s->sums, declare_partial_sums(&f, s->parts, *sum));
    return true;
}

/* A grid with the same body and no options, and one more axis of 0..count at `position`. */
static Op *widen_grid(const Splitter *s, int position, Value *count, ValueMap *map)
{
    Builder b = builder_before(s->kernel, s->grid);
    Values bounds = {0};
    for (int i = 0; i < s->grid->operand_count + 3; i++) {
        Value *bound = i / 3 != position ? operand(s->grid, i - 3 * (i / 3 > position))
                       : i % 3 == 1      ? count
                                         : build_i64(&b, i % 3 / 2);
        PUSH(s->arena, &bounds, bound);
    }
    Op *grid = build_op(&b, OP_GRID, bounds.items, bounds.count);
    for (int axis = 0; axis < grid_rank(grid); axis++) {
        Value *variable = block_add_argument(s->kernel, grid->regions[0], count->type);
        if (axis != position)
            value_map_set(map, argument(s->grid->regions[0], axis - (axis > position)), variable);
    }
    b = builder_at_end(s->kernel, grid->regions[0]);
    FOR_OPS (op, s->grid->regions[0])
        op_clone(&b, op, map);
    return grid;
}

static bool is_zero(const Value *value)
{
    return is_constant(defined_by(value, OP_HINT) ? operand(value->def, 0) : value, 0);
}

static void restrict_to_part(const Splitter *s, Op *loop, Value *part)
{
    Builder b = builder_before(s->kernel, loop);
    Value *low = operand(loop, 0), *high = operand(loop, 1), *step = operand(loop, 2);
    Value *trips = build_binary(&b, OP_MAX, build_binary(&b, OP_CDIV, build_binary(&b, OP_SUB, high, low), step),
                                build_i64(&b, 0));
    Value *length = build_binary(&b, OP_CDIV, trips, s->parts);
    for (int end = 0; end < 2; end++) {
        Value *before = build_binary(&b, OP_MUL, build_binary(&b, OP_ADD, part, build_i64(&b, end)), length);
        Value *bound = build_binary(&b, OP_MUL, build_binary(&b, OP_MIN, before, trips), step);
        bound = build_binary(&b, OP_ADD, low, bound);
        use_set(&loop->operands[end], end ? build_binary(&b, OP_MIN, bound, high) : bound);
    }
    for (int i = 0; i < loop->results.count; i++) {
        Use *initial = loop_carried(loop, i).initial;
        Type type = initial->value->type;
        if (!is_zero(initial->value))
            use_set(initial, build_broadcast(&b, build_const(&b, type.elem, 0), type.shape));
    }
}

static void build_parts_grid(const Splitter *s)
{
    ValueMap map = {.arena = s->arena};
    Op *grid = widen_grid(s, 0, s->parts, &map);
    attrs_copy(s->kernel, grid, s->grid);
    IntList cluster = attr_list(s->grid, ATTR_CLUSTER);
    int lengths[MAX_GRID_RANK] = {1};
    for (int axis = 0; axis < cluster.count; axis++)
        lengths[1 + axis] = cluster.items[axis];
    if (cluster.count)
        attr_set_list(s->kernel, grid, ATTR_CLUSTER, lengths, 1 + cluster.count);

    Op *loop = value_map_find(&map, result(s->loop, 0))->def;
    Op *end = grid->regions[0]->last;
    while (end->prev != loop)
        op_erase(end->prev);
    Value *part = argument(grid->regions[0], 0);
    restrict_to_part(s, loop, part);
    Builder b = builder_after(s->kernel, loop);
    for (int i = 0; i < loop->results.count; i++) {
        Access access = access_partial_sums(&b, &s->sums.items[i], &map, part);
        access.value = result(loop, i);
        build_access(&b, OP_STORE, access);
    }
}

/* Adds up what `access` takes of each part. A load past the last gives zeros. */
static Value *add_parts(const Splitter *s, Builder *b, Access access)
{
    access_derive(&access);
    int at_once = most(1, least(MOST_IN_FLIGHT, ELEMENTS_IN_FLIGHT / shape_elements(access.shape)));
    Value *zeros = build_broadcast(b, access.value, access.shape);
    Op *loop = build_op(b, OP_FOR, OPERANDS(build_i64(b, 0), s->parts, build_i64(b, at_once), zeros));
    Builder body = builder_at_end(s->kernel, loop->regions[0]);
    Value *first = block_add_argument(s->kernel, body.block, s->parts->type);
    Value *total = block_add_argument(s->kernel, body.block, zeros->type);
    Value *loaded[MOST_IN_FLIGHT];
    for (int i = 0; i < at_once; i++) {
        access.index[0] = build_binary(&body, OP_ADD, first, build_i64(&body, i));
        loaded[i] = result(build_access(&body, OP_LOAD, access), 0);
    }
    for (int i = 0; i < at_once; i++)
        total = build_binary(&body, OP_ADD, total, loaded[i]);
    build_op(&body, OP_YIELD, OPERANDS(total));
    return op_add_result(s->kernel, loop, zeros->type);
}

/* Moves each initial value out of the loop, to be added after it. */
static void add_initial_values(Kernel *kernel, Op *loop)
{
    Builder b = builder_after(kernel, loop);
    for (int i = 0; i < loop->results.count; i++) {
        Value *initial = loop_carried(loop, i).initial->value;
        if (is_zero(initial))
            continue;
        Value *total = build_binary(&b, OP_ADD, initial, initial);
        replace_uses(result(loop, i), total);
        use_set(&total->def->operands[1], result(loop, i));
    }
}

/* The most rows that divide the tile's, and make a slice that is not too large. Small tiles come in more parts, so more
 * of their slices must be in flight. */
static int rows_of_slice(Shape shape)
{
    int elements = shape_elements(shape) <= SMALL_TILE ? SMALL_SLICE : LARGE_SLICE;
    int rows = shape.rank ? most(1, least(shape.dim[0], elements / (shape_elements(shape) / shape.dim[0]))) : 1;
    while (shape.rank && shape.dim[0] % rows)
        rows--;
    return rows;
}

/* Few points have many parts to add, so each is cut into slices of rows where its epilogue allows. */
static void build_epilogue_grid(const Splitter *s)
{
    Builder host = builder_before(s->kernel, s->grid);
    ValueMap map = {.arena = s->arena};
    int axis = grid_rank(s->grid);
    Shape shape = result(s->loop, 0)->type.shape;
    Slicing slicing = {shape.rank ? shape.dim[0] : 1, rows_of_slice(shape), .slices = {.arena = s->arena}};
    Value *slices = build_i64(&host, slicing.height / slicing.rows);
    Op *grid = widen_grid(s, axis, build_i64(&host, 1), &map);
    inherit_switches(s->kernel, grid, s->grid);
    attr_set(s->kernel, grid, ATTR_BLOCKS_PER_SM, 1); /* or ptxas saves registers by running the loads one by one */
    Op *loop = value_map_find(&map, result(s->loop, 0))->def;
    add_initial_values(s->kernel, loop);

    Builder b = builder_at_start(s->kernel, grid->regions[0]);
    slicing.first = build_binary(&b, OP_MUL, argument(grid->regions[0], axis), build_i64(&b, slicing.rows));
    b = builder_before(s->kernel, loop);
    for (int i = 0; i < loop->results.count; i++) {
        Access access = access_partial_sums(&b, &s->sums.items[i], &map, NULL);
        if (access.rank == 2 || access.box[2] != slicing.height)
            continue;
        access.index[2] = build_binary(&b, OP_ADD, access.index[2], slicing.first);
        access.box[2] = slicing.rows;
        value_map_set(&slicing.slices, result(loop, i), add_parts(s, &b, access));
    }
    if (slicing.rows < slicing.height && slice_epilogue(s->kernel, loop, &slicing)) {
        use_set(&grid->operands[3 * axis + 1], slices);
        attr_set(s->kernel, grid, ATTR_WARPS, WARPGROUP_WARPS);
        return;
    }
    for (int i = 0; i < loop->results.count; i++)
        replace_uses(result(loop, i), add_parts(s, &b, access_partial_sums(&b, &s->sums.items[i], &map, NULL)));
}

Kernel *split_loop(Arena *arena, const Target *target, const Kernel *kernel, int position)
{
    Splitter s = {arena, .kernel = kernel_clone(arena, kernel)};
    s.grid = grid_at(arena, s.kernel, position);
    s.loop = find_loop(&s);
    if (!s.loop || !declare_sums(&s, target))
        return NULL;
    build_parts_grid(&s);
    build_epilogue_grid(&s);
    op_erase(s.grid);
    simplify(s.kernel);
    return s.kernel;
}
