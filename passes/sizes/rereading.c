#include "passes/sizes/rereading.h"

#include "passes/estimate/rates.h"
#include "passes/pass.h"

static Ops second_readings(Arena *arena, const Target *target, const Op *grid)
{
    Ops loads = {0};
    if (!target->has_wgmma || op_contains(grid, MULTIPLIES | EXPLICIT))
        return loads;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (is_streamed_again(op))
            PUSH(arena, &loads, op);
    }
    return loads;
}

Kernel *leave_blocks_alone(Arena *arena, const Target *target, const Kernel *kernel, int position)
{
    const Op *grid = collect_ops(arena, kernel->body, OP_GRID).items[position];
    if (attr_has(grid, ATTR_BLOCKS_PER_SM) || !attr_int(grid, ATTR_SPECIALIZE, true) ||
        !second_readings(arena, target, grid).count)
        return NULL;
    Kernel *alone = kernel_clone(arena, kernel);
    attr_set(alone, collect_ops(arena, alone->body, OP_GRID).items[position], ATTR_BLOCKS_PER_SM, 1);
    return alone;
}

Value *bytes_missed_again(Forecaster *f)
{
    Builder *b = &f->b;
    Ops loads = second_readings(f->typical.arena, f->target, f->grid);
    Value *row = NULL;
    FOR_EACH (each, &loads)
        row = real_sum(b, row, real_scaled(b, real_count(f, source_loop(*each)), loaded_bytes(*each)));
    if (!row)
        return NULL;
    double blocks = (double)attr_int(f->grid, ATTR_BLOCKS_PER_SM, 2);
    Value *overflow = real_sum(b, real_scaled(b, row, blocks / kept_row_bytes), build_real(b, -1));
    return real_product(b, row, build_binary(b, OP_MIN, real_max(b, overflow, build_real(b, 0)), build_real(b, 1)));
}

double lone_block_slowness(const Forecaster *f)
{
    bool is_alone = attr_int(f->grid, ATTR_BLOCKS_PER_SM, 0) == 1;
    return is_alone && second_readings(f->typical.arena, f->target, f->grid).count ? lone_streaming_block : 1;
}
