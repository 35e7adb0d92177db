/* Gives products their operands: the first in registers where that is cheaper, and all others in shared memory. */
#include "ir/target/shared_geometry.h"
#include "passes/analysis/origins.h"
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
    return attr_list(mma, ATTR_SPLIT).items[a->type.shape.rank - 1] == 1 && origin.kind != ORIGIN_LOADED;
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
    if (unit_of(mma) != UNIT_FMA && elem_bytes(type.elem) != 2)
        need.inner = k; /* only 16-bit fragments can be read transposed */
    if (unit_of(mma) != UNIT_WGMMA)
        return need;

    IntList split = attr_list(mma, ATTR_SPLIT);
    need.reach[k] = round_up(type.shape.dim[k], FRAGMENT_K_BYTES / elem_bytes(type.elem));
    need.zeros[k] = need.reach[k] > type.shape.dim[k];
    need.reach[which] = padded_accumulator(result(mma, 0)->type.shape, split).dim[which];
    int instruction = which ? wgmma_columns(need.reach[1] / split.items[1], type.elem) : WGMMA_M;
    need.run[which] = instruction < need.reach[which] ? instruction : 0;
    return need;
}

void place_operands(Placer *placer)
{
    Arena *scratch = placer->cx->scratch;
    placer->ids = placer->cx->kernel->ids;
    placer->needs = NEW_ARRAY(scratch, Need *, placer->ids);
    VEC(Use *) uses = {0};
    FOR_NESTED_OPS (op, placer->launch->regions[0]) {
        for (int which = 0; which < 2 && op_is(op, MULTIPLIES); which++) {
            if (!goes_to_shared(op, which))
                continue;
            announce_need(placer, operand(op, which), operand_need(op, which));
            PUSH(scratch, &uses, &op->operands[which]);
        }
    }
    FOR_EACH (use, &uses)
        use_set(*use, to_shared(placer, (*use)->value, operand_need((*use)->user, use_index(*use))));
}
