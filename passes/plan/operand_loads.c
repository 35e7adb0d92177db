/* Changes to the loads of products' operands.
 *
 * A matrix that a product takes from a larger tile, as in `kv[n +: BN, :, :][:, 0, :]`, is loaded by itself. Its rows
 * would alternate with others in one buffer, where Tensor Cores cannot read them.
 *
 * Where nothing runs ahead, for want of shared memory, each operand is loaded just before its product. Two that the
 * source loads together, such as attention's keys and values, can then take turns in the same bytes. */
#include "passes/analysis/memory_order.h"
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

/* Users first, so that a load follows the permutation of its tile. */
static void load_late_in(Kernel *kernel, Block *block)
{
    FOR_OPS_REVERSE (op, block) {
        for (int i = 0; i < op_info[op->kind].regions; i++)
            load_late_in(kernel, op->regions[i]);
        if ((op->kind != OP_LOAD && op->kind != OP_PERMUTE) || !is_operand(result(op, 0)))
            continue;
        Op *user = first_user(result(op, 0), block), *stop = op->next;
        while (stop != user && (op->kind != OP_LOAD || !must_follow_read(stop, op)))
            stop = stop->next;
        Builder b = builder_before(kernel, stop);
        op_move(&b, op);
    }
}

void load_operands_late(PassContext *cx, Op *grid)
{
    load_late_in(cx->kernel, grid->regions[0]);
}
