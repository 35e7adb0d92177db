/* Moves to tensor memory what tcgen05 needs there, for the products that a role starts itself.
 *
 * Until now their sums were tiles and futures, as for wgmma, so that layouts and schedules had nothing new to learn.
 * Each chain of states gets one buffer, which is written before the chain and read after it. */
#include "ir/core/mma_operands.h"
#include "ir/target/tensor_memory.h"
#include "passes/roles/sum_chains.h"
#include "passes/schedule/schedule.h"

/* Gives the buffer that `use` should take in place of its tile. */
static Value *write_to_tmem(Kernel *kernel, const Use *use, const Op *mma, bool is_sum)
{
    Builder b = builder_before(kernel, use->user);
    Value *buffer = build_tmem(&b, NULL, use->value->type, mma);
    if (!is_sum || !is_constant(use->value, 0))
        build_op(&b, OP_WRITE, OPERANDS(buffer, use->value));
    return buffer;
}

static void move_operand(Kernel *kernel, Use *use)
{
    const Op *mma = use->user;
    use_set(use, write_to_tmem(kernel, use, mma, false));
    if (use_index(use) < SCALES_OPERAND)
        return;
    attr_set(kernel, use->value->def, ATTR_AXIS, use_index(use) - SCALES_OPERAND);
    if (mma->kind == OP_MMA_ASYNC && !op_ancestor_in(future_wait(result(mma, 0)), mma->block))
        attr_set(kernel, use->value->def, ATTR_ALTERNATES, true);
}

static void keep_resident(Kernel *kernel, const Chain *chain)
{
    const Op *first = chain->products.items[0];
    Builder b = builder_after(kernel, chain->end->def);
    b.span = first->span;
    Op *read = build_op(&b, OP_READ, NULL, 0);
    replace_uses(chain->end, op_add_result(kernel, read, chain->end->type));
    op_add_operand(kernel, read, chain->end);
    move_chain(chain, write_to_tmem(kernel, chain->start, first, true));

    FOR_EACH (each, &chain->products) {
        for (int i = 0; i < (*each)->operand_count; i++) {
            if (operand(*each, i)->type.kind == TYPE_TILE)
                move_operand(kernel, &(*each)->operands[i]);
        }
    }
}

void keep_sums_in_tmem(PassContext *cx, Op *launch)
{
    Chains chains = find_chains(cx, launch);
    FOR_EACH (chain, &chains)
        keep_resident(cx->kernel, chain);
}
