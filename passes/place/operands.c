/* Gives products their operands: the first in registers where that is cheaper, and all others in shared memory.
 *
 * Operands of 8 or 32 bits bring two troubles. Tensor Cores cannot read them transposed, so one that is stored across
 * the summed axis is copied as it lies, read, and written again the right way round. And a thread's elements of an
 * accumulator are not the ones that it needs of an operand. But a sum may take its terms in any order, so if the second
 * operand passes through registers anyway, both are reordered to suit. So are those of a first operand that is decoded.
 */
#include "ir/core/mma_operands.h"
#include "ir/target/shared_geometry.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/words.h"
#include "passes/place/place.h"

/* Whether the warps that hold each row of `source`'s accumulator are those that need the row for `mma`. */
static bool holds_rows_for(const Op *source, const Op *mma)
{
    int rank = result(mma, 0)->type.shape.rank;
    IntList from = attr_list(source, ATTR_SPLIT);
    bool holds = result(source, 0)->type.shape.rank == rank && from.items[rank - 1] == 1;
    for (int axis = 0; holds && axis < rank - 1; axis++)
        holds = from.items[axis] == attr_list(mma, ATTR_SPLIT).items[axis];
    return holds;
}

/* Tensor Cores take operand a from registers, which is where a computed one already is; unless several warps need each
 * of its rows, and would all have to compute them. */
static bool better_in_registers(const Op *mma, const Value *a)
{
    if (unit_of(mma) == UNIT_TCGEN05 && (attr_list(mma, ATTR_SPLIT).items[1] > 1 || is_block_scaled(mma)))
        return false;
    while (defined_by(a, OP_HINT)) {
        if (attr_has(a->def, ATTR_PLACE))
            return attr_int(a->def, ATTR_PLACE, 0) == PLACE_REGISTERS;
        a = operand(a->def, 0);
    }
    if (op_parent(mma) != value_block(a)->owner || is_lent(a))
        return false;
    Origin origin = origin_of(a);
    if (origin.kind == ORIGIN_PRODUCT)
        return !origin.transposed && holds_rows_for(origin.op, mma);
    return attr_list(mma, ATTR_SPLIT).items[a->type.shape.rank - 1] == 1 &&
           (origin.kind != ORIGIN_LOADED || (lies_across(mma, 0) && elem_bytes(a->type.elem) == 4));
}

static bool goes_to_shared(const Op *mma, int which)
{
    const Value *value = operand(mma, which);
    return value->type.kind != TYPE_SHARED && (which || unit_of(mma) == UNIT_FMA || !better_in_registers(mma, value));
}

static Need operand_need(const Op *mma, int which)
{
    Type type = operand(mma, which)->type;
    int k = type.shape.rank - 1 - which;
    Need need = PLAIN_NEED;
    if (has_async_unit(mma) ? elem_bytes(type.elem) != 2 : elem_bytes(type.elem) == 1)
        need.inner = k;
    if (!has_async_unit(mma))
        return need;

    IntList split = attr_list(mma, ATTR_SPLIT);
    need.reach[k] = round_up(type.shape.dim[k], (which ? sparsity(mma) : 1) * FRAGMENT_K_BYTES / elem_bytes(type.elem));
    need.zeros[k] = need.reach[k] > type.shape.dim[k];
    need.reach[which] = padded_accumulator(result(mma, 0)->type.shape, split).dim[which];
    int instruction = which ? wgmma_columns(need.reach[1] / split.items[1], type.elem) : WGMMA_M;
    need.run[which] = instruction < need.reach[which] ? instruction : 0;
    return need;
}

/* Whether the operand is a load that has to be transposed on its path. */
static bool must_turn(const Placer *placer, const Op *mma, int which)
{
    const Value *value = operand(mma, which);
    return value->type.shape.rank == 2 && lies_across(mma, which) && is_merely_loaded(value) &&
           operand_need(mma, which).inner != EITHER_AXIS && plain_load(placer, result(origin_of(value).op, 0));
}

static Value *read_as_stored(Placer *placer, Value *value)
{
    Value *tile = to_shared(placer, value, (Need){.inner = stored_axis(value)});
    Op *last = tile->def;
    FOR_USES (use, tile)
        last = is_fill(use->user) ? use->user : last;
    Builder b = builder_after(placer->cx->kernel, last);
    b.span = value->def->span;
    return build_value(&b, OP_READ, value->type, OPERANDS(tile));
}

static bool takes_accumulator_terms(const Placer *placer, const Op *mma)
{
    const Value *a = operand(mma, 0);
    const Value *b = operand(mma, 1);
    Origin origin = origin_of(a);
    if (elem_bytes(a->type.elem) == 2 || is_sparse(mma) || is_block_scaled(mma) || origin.kind != ORIGIN_PRODUCT ||
        a->type.shape.rank != 2 || !a->def || !b->def || goes_to_shared(mma, 0) ||
        (origin_of(b).kind == ORIGIN_LOADED && !must_turn(placer, mma, 1)))
        return false;
    Shape sum = result(origin.op, 0)->type.shape;
    return shape_equal(padded_accumulator(sum, attr_list(origin.op, ATTR_SPLIT)), sum) &&
           a->type.shape.dim[1] % 16 == 0 && b->type.shape.dim[1] % 16 == 0;
}

/* Its first radix is 0 if the terms stay in order. */
static DigitOrder order_of_terms(const Placer *placer, const Op *mma)
{
    if (takes_accumulator_terms(placer, mma))
        return accumulator_terms(operand(mma, 0)->type.elem);
    WordReading reading = word_reading(mma);
    bool pays = reading == WORDS_FREE || (reading == WORDS_BY_DECODER && attr_has(placer->launch, ATTR_DECODER));
    const Value *b = operand(mma, 1);
    return pays && !goes_to_shared(mma, 0) && b->def && !is_lent(b) ? word_terms_order(mma) : (DigitOrder){0};
}

/* Gives an operand its own copy of the cheap steps that decode it. Other users may want another layout, and it costs
 * less to read the tile again than to move it between threads. */
static void decode_anew(Kernel *kernel, Arena *arena, Use *use)
{
    Value *value = use->value;
    Origin origin = origin_of(value);
    Op *step = value->def;
    if (!origin.op || origin.kind == ORIGIN_PRODUCT || !decodes(step) || op_is(step, COSTLY))
        return;
    if (!has_one_use(value)) {
        Builder b = builder_after(kernel, step);
        step = op_clone(&b, step, &(ValueMap){.arena = arena});
        use_set(use, result(step, 0));
    }
    for (int i = 0; i < step->operand_count; i++) {
        if (origin_of(operand(step, i)).op == origin.op) {
            decode_anew(kernel, arena, &step->operands[i]);
            return;
        }
    }
}

/* A sparse wgmma reads 64 bytes of each column of b. It can step to the next panel only if there is no swizzle. */
static Value *in_wide_panels(Placer *placer, Op *mma, Value *tile)
{
    if (!has_async_unit(mma) || tile->type.shared.inner != 0 || tile->type.shared.swizzle != FRAGMENT_K_BYTES)
        return tile;
    Builder b = builder_before(placer->cx->kernel, mma);
    Need need = operand_need(mma, 1);
    Value *wide = build_value(
        &b, OP_BUFFER, shared_type(tile->type.elem, (Shape){2, {need.reach[0], need.reach[1]}}, 0, need.reach[0]), NULL,
        0);
    build_op(&b, OP_WRITE,
             OPERANDS(wide, build_value(&b, OP_READ, type_tile(tile->type.elem, tile->type.shape), OPERANDS(tile))));
    return build_window(&b, wide, (int[2]){0}, tile->type.shape);
}

typedef struct OperandPath {
    Use *use;
    bool turns; /* it is read as stored, to be transposed */
    DigitOrder terms;
    bool to_shared;
} OperandPath;

static void route_operand(Placer *placer, const OperandPath *path, ValueMap *reads)
{
    if (!path->to_shared && !path->turns && has_one_use(path->use->value))
        decode_anew(placer->cx->kernel, placer->cx->scratch, path->use);
    Value *value = path->use->value;
    int which = use_index(path->use);
    if (path->turns && !value_map_find(reads, value))
        value_map_set(reads, value, read_as_stored(placer, value));
    value = path->turns ? value_map_find(reads, value) : value;
    if (path->turns && path->to_shared)
        remark(placer->cx, path->use->user, "operands in place",
               arena_format(placer->cx->kernel->arena,
                            "Tensor Cores take those of 8 or 32 bits only along the summed axis, so the %s is "
                            "transposed through registers; store its tensor with that axis contiguous",
                            which ? "second" : "first"));
    Need need = operand_need(path->use->user, which);
    if (path->terms.radix[0]) {
        need.inner = need.inner == EITHER_AXIS ? most(stored_axis(value), 0) : need.inner;
        Builder b = builder_after(placer->cx->kernel, value->def);
        value = build_reordered(&b, value, 1 - which, path->terms);
    }
    use_set(path->use, path->to_shared ? to_shared(placer, value, need) : value);
    if (which && is_sparse(path->use->user))
        use_set(path->use, in_wide_panels(placer, path->use->user, path->use->value));
}

void place_operands(Placer *placer)
{
    Arena *scratch = placer->cx->scratch;
    placer->ids = placer->cx->kernel->ids;
    placer->needs = NEW_ARRAY(scratch, Need *, placer->ids);
    VEC(OperandPath) paths = {0};
    FOR_NESTED_OPS (op, placer->launch->regions[0]) {
        for (int which = 0; which < 2 && op_is(op, MULTIPLIES); which++) {
            OperandPath path = {&op->operands[which], must_turn(placer, op, which), order_of_terms(placer, op),
                                goes_to_shared(op, which)};
            if (path.turns)
                announce_need(placer, operand(op, which), (Need){.inner = stored_axis(operand(op, which))});
            else if (path.to_shared && !path.terms.radix[0])
                announce_need(placer, operand(op, which), operand_need(op, which));
            PUSH(scratch, &paths, path);
        }
    }
    ValueMap reads = {.arena = scratch};
    FOR_EACH (path, &paths)
        route_operand(placer, path, &reads);
    FOR_EACH (path, &paths) {
        if (!use_index(path->use) && path->use->value->type.kind == TYPE_TILE)
            pair_rows(placer->cx->kernel, path->use->user);
    }
}
