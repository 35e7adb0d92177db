#include "passes/sizes/forecaster.h"

#include "ir/core/access.h"
#include "ir/core/scalar.h"
#include "passes/estimate/rates.h"

enum { UNKNOWN_POINTS = 1024 };

Value *build_real(Builder *b, double number)
{
    return build_const(b, ELEM_F32, scalar_from_double(ELEM_F32, number));
}

ValueMap call_sizes(Arena *arena, const Kernel *kernel)
{
    ValueMap sizes = {.arena = arena};
    FOR_OPS (op, kernel->body) {
        bool is_input = op->kind == OP_TENSOR && attr_int(op, ATTR_ACCESS, ACCESS_IN) != ACCESS_OUT;
        for (int i = 0; is_input && i < op->operand_count; i++) {
            Value *extent = extent_bound_by(op, i);
            if (extent)
                value_map_set(&sizes, extent, extent);
        }
    }
    return sizes;
}

bool operands_are_typical(const Forecaster *f, const Op *op, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        if (!value_map_find(&f->typical, operand(op, i)))
            return false;
    }
    return true;
}

static void copy_scalars(Forecaster *f, const Op *op)
{
    if (op_is(op, HOST) && !op_is(op, INTERFACE) && type_is_scalar(result(op, 0)->type) &&
        operands_are_typical(f, op, 0, op->operand_count))
        op_clone(&f->b, op, &f->typical);
    int axes = op->kind == OP_GRID ? grid_rank(op) : op->kind == OP_FOR || op->kind == OP_REPEAT;
    for (int axis = 0; axis < axes; axis++) {
        if (!operands_are_typical(f, op, 3 * axis, 3))
            continue;
        Value *low = value_map_find(&f->typical, operand(op, 3 * axis));
        Value *steps = build_binary(&f->b, OP_SUB, forecast_steps(f, op, axis), build_i64(&f->b, 1));
        Value *to_last = build_binary(&f->b, OP_MUL, steps, value_map_find(&f->typical, operand(op, 3 * axis + 2)));
        int halves = op == f->grid ? (int)f->place : AT_MIDDLE;
        Value *offset = build_binary(&f->b, OP_MUL, to_last, build_i64(&f->b, halves));
        offset = build_binary(&f->b, OP_SHR, offset, build_i64(&f->b, 1));
        const Value *variable = op->kind == OP_REPEAT ? result(op, 0) : argument(op->regions[0], axis);
        value_map_set(&f->typical, variable, build_binary(&f->b, OP_ADD, low, offset));
    }
}

static void copy_grid_scalars(Forecaster *f)
{
    copy_scalars(f, f->grid);
    FOR_NESTED_OPS (op, f->grid->regions[0])
        copy_scalars(f, op);
}

Forecaster forecaster_create(Builder b, const Target *target, const Kernel *kernel, const Op *grid, ValueMap sizes)
{
    Forecaster f = {b, target, kernel, grid, sizes, .place = AT_MIDDLE};
    Ops before = {0}; /* the copies may go among them */
    for (Op *op = grid->block->first; op != grid; op = op->next) {
        if (op->kind != OP_GRID)
            PUSH(sizes.arena, &before, op);
    }
    FOR_EACH (op, &before)
        copy_scalars(&f, *op);
    copy_grid_scalars(&f);
    return f;
}

void move_to_point(Forecaster *f, GridPlace place)
{
    f->place = place;
    copy_grid_scalars(f);
}

Value *forecast_steps(Forecaster *f, const Op *op, int axis)
{
    Builder *b = &f->b;
    Value *span = build_binary(b, OP_SUB, value_map_find(&f->typical, operand(op, 3 * axis + 1)),
                               value_map_find(&f->typical, operand(op, 3 * axis)));
    Value *steps = build_binary(b, OP_CDIV, span, value_map_find(&f->typical, operand(op, 3 * axis + 2)));
    return build_binary(b, OP_MAX, steps, build_i64(b, 0));
}

Value *forecast_count(Forecaster *f, const Op *op)
{
    int axes = op->kind == OP_GRID ? grid_rank(op) : 1;
    if (op->kind == OP_WHILE || !operands_are_typical(f, op, 0, 3 * axes))
        return NULL;
    Value *count = build_i64(&f->b, 1);
    for (int axis = 0; axis < axes; axis++)
        count = build_binary(&f->b, OP_MUL, count, forecast_steps(f, op, axis));
    return count;
}

/* A loop over scalars alone is a search, and takes next to no time. */
static bool has_tiles(const Op *op)
{
    FOR_NESTED_OPS (inner, op->regions[0]) {
        if (inner->results.count && result(inner, 0)->type.shape.rank)
            return true;
    }
    return false;
}

Value *real_count(Forecaster *f, const Op *op)
{
    Value *count = forecast_count(f, op);
    f->has_guessed |= !count && has_tiles(op);
    return count ? build_convert(&f->b, count, ELEM_F32)
                 : build_real(&f->b, op->kind == OP_GRID ? UNKNOWN_POINTS
                                     : has_tiles(op)     ? USUAL_TRIPS
                                                         : 1);
}

Value *build_sm_count(Builder *b)
{
    return build_value(b, OP_SM_COUNT, type_scalar(ELEM_I64), NULL, 0);
}

Value *real_extent(Forecaster *f, const Op *tensor, int axis)
{
    Value *extent = value_map_find(&f->typical, operand(tensor, axis));
    return extent ? build_convert(&f->b, extent, ELEM_F32) : build_real(&f->b, 1 << 30);
}

Value *real_sum(Builder *b, Value *x, Value *y)
{
    return x && y ? build_binary(b, OP_ADD, x, y) : x ? x : y;
}

Value *real_product(Builder *b, Value *x, Value *y)
{
    return x && y ? build_binary(b, OP_MUL, x, y) : NULL;
}

Value *real_scaled(Builder *b, Value *x, double factor)
{
    return factor == 1 || !x ? x : factor == 0 ? NULL : real_product(b, x, build_real(b, factor));
}

Value *real_max(Builder *b, Value *x, Value *y)
{
    return x && y ? build_binary(b, OP_MAX, x, y) : x ? x : y;
}
