#include "passes/sizes/rereading.h"

#include "passes/estimate/estimate.h"
#include "passes/estimate/rates.h"
#include "passes/pass.h"
#include "passes/sizes/grid_options.h"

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
    const Op *grid = grid_at(arena, kernel, position);
    if (attr_has(grid, ATTR_BLOCKS_PER_SM) || !attr_int(grid, ATTR_SPECIALIZE, true) ||
        !second_readings(arena, target, grid).count)
        return NULL;
    return with_grid_option(arena, kernel, position, ATTR_BLOCKS_PER_SM, 1);
}

Rereading forecast_rereading(Forecaster *f)
{
    Builder *b = &f->b;
    Ops loads = second_readings(f->typical.arena, f->target, f->grid);
    Value *row = NULL;
    FOR_EACH (each, &loads)
        row = real_sum(b, row, real_scaled(b, real_count(f, source_loop(*each)), loaded_bytes(*each)));
    if (!row)
        return (Rereading){.slowness = 1};
    int warps = (int)attr_int(f->grid, ATTR_WARPS, USUAL_WARPS);
    int blocks = (int)attr_int(f->grid, ATTR_BLOCKS_PER_SM, streaming_blocks(warps));
    Value *overflow = real_sum(b, real_scaled(b, row, blocks / kept_row_bytes), build_real(b, -1));
    Value *missed = build_binary(b, OP_MIN, real_max(b, overflow, build_real(b, 0)), build_real(b, 1));
    return (Rereading){real_product(b, row, missed), blocks == 1 ? lone_streaming_block : 1};
}
