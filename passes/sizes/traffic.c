#include "passes/sizes/traffic.h"

#include "ir/target/hardware_layouts.h"
#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/overhang.h"
#include "passes/estimate/estimate.h"
#include "passes/estimate/rates.h"
#include "passes/pass.h"

double access_bytes(const Op *op)
{
    Access access = access_of(op);
    return (double)shape_elements(access.shape) * elem_bytes(access.source->type.elem);
}

bool is_shared_along(Arena *arena, const Kernel *kernel, const Op *load, int axis)
{
    const Op *grid = op_enclosing(load, OP_GRID);
    Dependents moved = dependents_create(arena, kernel);
    dependents_add(&moved, argument(grid->regions[0], axis));
    return !address_depends(&moved, load) && !control_depends(&moved, load, grid);
}

int sharing_points(const Op *grid, int axis)
{
    IntList cluster = attr_list(grid, ATTR_CLUSTER);
    return axis < cluster.count ? cluster.items[axis] : attr_int(grid, ATTR_MULTICAST, -1) == axis ? 2 : 1;
}

static int count_sharers(const Forecaster *f, const Op *load)
{
    int sharers = 1;
    for (int axis = 0; f->target->has_fast_multicast && axis < grid_rank(f->grid); axis++) {
        if (sharing_points(f->grid, axis) > 1 && is_shared_along(f->typical.arena, f->kernel, load, axis))
            sharers = sharing_points(f->grid, axis);
    }
    return sharers;
}

/* Of the boxes that cover the axis, on average. */
static Value *share_inside(Forecaster *f, const Op *tensor, int axis, int box)
{
    Builder *b = &f->b;
    Value *boxes = real_scaled(b, real_extent(f, tensor, axis), 1.0 / box);
    return build_binary(b, OP_DIV, boxes, real_max(b, build_unary(b, OP_CEIL, boxes), build_real(b, 1)));
}

/* 1 if a box's rows begin within sectors, 0 if they begin at cache lines, and otherwise between. Scratch has padded
 * rows. */
static Value *has_odd_pitch(Forecaster *f, const Access *access, int inner)
{
    Builder *b = &f->b;
    const Op *tensor = tensor_root(access->source);
    Value *extent = value_map_find(&f->typical, operand(tensor, inner));
    int bytes = elem_bytes(access->source->type.elem);
    if (access->shape.rank < 2 || access->box[inner] <= 0 || tensor->kind != OP_TENSOR || !extent ||
        defined_by(operand(tensor, inner), OP_CONST))
        return NULL;
    if (access->box[inner] * bytes < LINE_BYTES)
        return build_real(b, 1);
    Value *within[2];
    for (int i = 0; i < 2; i++) {
        Value *offset = build_binary(b, OP_MOD, extent, build_i64(b, (i ? LINE_BYTES : SECTOR_BYTES) / bytes));
        within[i] = build_binary(b, OP_MIN, build_convert(b, offset, ELEM_F32), build_real(b, i ? half_odd_pitch : 1));
    }
    return real_max(b, within[0], within[1]);
}

/* `x`, or `factor` times that where `where` is 1. */
static Value *scaled_where(Builder *b, Value *x, double factor, Value *where)
{
    return real_sum(b, x, real_product(b, x, real_scaled(b, where, factor - 1)));
}

/* 0 if the tensor is aligned. */
static double unaligned_rate(const Forecaster *f, const Op *op)
{
    const Op *tensor = tensor_root(operand(op, 0));
    int64_t aligned = attr_int(tensor, ATTR_ALIGNED, 0);
    if (tensor->kind != OP_TENSOR || !attr_has(tensor, ATTR_BOUNDED) || aligned == VECTOR_BYTES)
        return 0;
    bool copies = op->kind == OP_LOAD && op_contains(f->grid, MULTIPLIES);
    return copies ? aligned ? narrow_copy_rate : element_copy_rate : aligned ? 0 : element_load_rate;
}

/* What TMA takes for whole rows that start within sectors, as a head's of 72 elements do; or null. */
static Value *short_rows_cycles(Forecaster *f, const Access *access, int inner, Value *bytes)
{
    uint64_t length = 0;
    if (!f->target->has_tma || !op_contains(f->grid, MULTIPLIES) || access->shape.rank < 2 || access->box[inner] <= 0 ||
        !constant_bits(tensor_extent(access->source, inner), &length) || length > (uint64_t)access->box[inner])
        return NULL;
    int row = (int)length * elem_bytes(access->source->type.elem);
    return row % SECTOR_BYTES ? real_scaled(&f->b, bytes, short_row_cycles * divide_up(row, LINE_BYTES) / row) : NULL;
}

static Traffic load_traffic(Forecaster *f, const Op *load, Value *bytes, Value *padding, int inner)
{
    Builder *b = &f->b;
    Access access = access_of(load);
    Value *odd = has_odd_pitch(f, &access, inner);
    double rate = unaligned_rate(f, load), share = rate ? 1 : 1.0 / count_sharers(f, load);
    Traffic traffic = {real_scaled(b, bytes, share), .is_direct = rate == element_copy_rate};
    traffic.has_short_runs = access.shape.rank > 1 &&
                             access.box[inner] * elem_bytes(access.source->type.elem) <= LINE_BYTES &&
                             !defined_by(tensor_extent(access.source, inner), OP_CONST);
    traffic.in_l2 = scaled_where(b, real_scaled(b, bytes, share / crowded_l2_rate), odd_pitch_l2, odd);
    traffic.in_sm = rate ? real_scaled(b, bytes, 1 / rate)
                         : real_sum(b, scaled_where(b, real_scaled(b, bytes, share / fetch_rate), odd_pitch_fetch, odd),
                                    real_scaled(b, padding, share / padding_rate));
    traffic.in_sm = real_max(b, traffic.in_sm, short_rows_cycles(f, &access, inner, traffic.bytes));
    return traffic;
}

static Traffic store_traffic(Forecaster *f, const Op *store, Value *bytes, int inner)
{
    Builder *b = &f->b;
    Access access = access_of(store);
    double rate = unaligned_rate(f, store) ? store_rate / 4 : store_rate, l2_rate = crowded_l2_rate;
    Origin origin = op_is(store, WRITES) ? origin_of(access.value) : (Origin){0};
    if (origin.kind == ORIGIN_PRODUCT && runs_on_wgmma(f->target, origin.op)) {
        bool transposed = is_quicker_transposed(f->target, origin.op);
        rate /= result(origin.op, 0)->type.shape.dim[transposed] <= WGMMA_M ? lone_store : 1;
        l2_rate /= transposed != origin.transposed && elem_bytes(access.source->type.elem) < 4 ? transposed_store : 1;
    }
    Value *odd = access.rank ? has_odd_pitch(f, &access, inner) : NULL;
    return (Traffic){bytes, real_scaled(b, bytes, 1 / rate),
                     .in_l2 = scaled_where(b, real_scaled(b, bytes, 1 / l2_rate), odd_pitch_store, odd)};
}

Traffic access_traffic(Forecaster *f, const Op *op)
{
    Builder *b = &f->b;
    Access access = access_of(op);
    const Op *tensor = tensor_root(access.source);
    int inner = (int)attr_int(tensor, ATTR_CONTIGUOUS, access.rank - 1);
    Value *bytes = build_real(b, access_bytes(op)), *padding = NULL;
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] <= 1 || !value_map_find(&f->typical, operand(tensor, axis)))
            continue;
        Value *inside = real_product(b, bytes, share_inside(f, tensor, axis, access.box[axis]));
        if (op->kind == OP_LOAD && axis != inner && f->target->has_tma && op_contains(f->grid, MULTIPLIES) &&
            !idle_overhang(f->typical.arena, op, result(op, 0), access.tile_axis[axis]).index)
            padding = real_sum(b, padding, build_binary(b, OP_SUB, bytes, inside));
        bytes = inside;
    }
    if (op->kind == OP_LOAD && access.rank)
        return load_traffic(f, op, bytes, padding, inner);
    return store_traffic(f, op, bytes, inner);
}
