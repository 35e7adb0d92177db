/* Loads by themselves the matrices that a product takes from a larger tile, as in `kv[n +: BN, :, :][:, 0, :]`.
 * Their rows would alternate in one buffer, where Tensor Cores cannot read them. */
#include "passes/analysis/origins.h"
#include "passes/plan/tiling.h"

static bool is_operand(const Value *tile)
{
    FOR_USES (use, tile) {
        if (op_is(use->user, MULTIPLIES) ? use_index(use) < 2
                                         : use->user->kind == OP_PERMUTE && is_operand(result(use->user, 0)))
            return true;
    }
    return false;
}

static void load_alone(Kernel *kernel, Op *extract, Op *load)
{
    int starts[MAX_RANK];
    Access access = access_of(load);
    if (!is_constant_box(extract, starts) || is_constant_window(extract, starts) || access.gather_axis >= 0 ||
        !type_is_scalar(access.mask->type) || !type_is_scalar(access.value->type))
        return;
    IntList box = attr_list(extract, ATTR_BOX);
    int contiguous = (int)attr_int(tensor_root(access.source), ATTR_CONTIGUOUS, -1);
    if (contiguous >= 0 && access.box[contiguous] > 0 && box.items[access.tile_axis[contiguous]] == BOX_POINT)
        return;

    Builder b = builder_before(kernel, load);
    for (int axis = 0; axis < access.rank; axis++) {
        int along = access.tile_axis[axis];
        if (along < 0)
            continue;
        Value *offset = build_i64(&b, (int64_t)starts[along] * access.step[axis]);
        access.index[axis] = build_binary(&b, OP_ADD, access.index[axis], offset);
        access.box[axis] = box.items[along];
        access.step[axis] = box.items[along] == BOX_POINT ? 1 : access.step[axis];
    }
    op_replace(extract, result(rebuild_access(&b, load, access), 0));
}

void load_operands_alone(PassContext *cx, Op *grid)
{
    Ops extracts = collect_ops(cx->scratch, grid->regions[0], OP_EXTRACT);
    FOR_EACH (each, &extracts) {
        Op *load = defined_by(operand(*each, 0), OP_LOAD);
        if (load && is_operand(result(*each, 0)) && tensor_is_read_only(operand(load, 0)))
            load_alone(cx->kernel, *each, load);
    }
}
