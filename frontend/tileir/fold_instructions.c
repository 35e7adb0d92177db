/* Reductions and scans. Their identities are not needed, since tilec's folds never start from one. */
#include "frontend/tileir/translator.h"

enum { MAX_CAPTURES = 16 };

/* Whether it is one instruction that commutes, on its two arguments. */
static bool plainly_commutes(const Sequence *region)
{
    if (region->arguments.count != 2 || region->instructions.count != 2)
        return false;
    const Instruction *only = region->instructions.items[0];
    return op_info[only->info->kind].traits & COMMUTES && !kind_compares(only->info->kind) &&
           only->operands.count == 2 && only->operands.items[0] != only->operands.items[1] &&
           region->instructions.items[1]->operands.items[0]->def == only;
}

/* Tile IR's arguments come in pairs, one for each tile. tilec's are all the left ones, and then all the right. */
static void fill_fold(Translator *t, const Instruction *instruction, Op *fold)
{
    const Sequence *region = instruction->regions[0];
    DecodedValues left = {0};
    if (t->in_fold)
        invalid(t, "stands in the function of a reduction or scan");
    t->in_fold = true;
    t->b.block = fold->regions[0];
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < fold->operand_count; i++) {
            const DecodedValue *decoded = region->arguments.items[2 * i + side];
            Type type = type_scalar(operand(fold, i)->type.elem);
            bind_tile(t, decoded, block_add_argument(t->b.kernel, t->b.block, type));
            if (side == 0)
                PUSH(t->arena, &left, decoded);
        }
    }
    const Binding *combined = translate_region(t, region, left);
    Values yields = {0};
    for (int i = 0; combined && i < left.count; i++)
        PUSH(t->arena, &yields, pack_binding(t, left.items[i]->type, combined[i]));
    build_op(&t->b, OP_YIELD, yields.items, yields.count);
    t->in_fold = false;
    t->instruction = instruction;
    t->b = builder_after(t->b.kernel, fold);
}

/* Adds a tile that holds `scalar` everywhere, and that the region passes on from its left. Gives that argument. */
static Value *capture(Translator *t, Op *fold, Value *scalar)
{
    Kernel *kernel = t->b.kernel;
    Block *region = fold->regions[0];
    Builder ahead = builder_before(kernel, fold);
    Value *left = block_add_argument(kernel, region, scalar->type);
    for (Value **at = &region->arguments.items[left->index]; left->index > fold->operand_count; at--) {
        at[0] = at[-1];
        at[0]->index++;
        at[-1] = left;
        left->index--;
    }
    block_add_argument(kernel, region, scalar->type);
    op_add_operand(kernel, fold, build_broadcast(&ahead, scalar, operand(fold, 0)->type.shape));
    op_add_operand(kernel, region->last, left);
    return left;
}

/* tilec's region sees nothing outside itself. It gets constants of its own, and other scalars as more tiles. */
static void isolate(Translator *t, Op *fold)
{
    Builder start = builder_at_start(t->b.kernel, fold->regions[0]);
    Values outer = {0}, inner = {0};
    FOR_NESTED_OPS (op, fold->regions[0]) {
        for (int i = 0; i < op->operand_count && !t->failed; i++) {
            Value *value = operand(op, i);
            uint64_t bits = 0;
            int known = 0;
            while (known < outer.count && outer.items[known] != value)
                known++;
            if (defined_inside(value, fold))
                continue;
            if (!type_is_scalar(value->type) || known == MAX_CAPTURES) {
                unsupported(t, "a reduction or scan that uses a tile, or more than %d scalars, from outside",
                            MAX_CAPTURES);
            } else if (constant_bits(value, &bits)) {
                use_set(&op->operands[i], build_const(&start, value->type.elem, bits));
            } else {
                if (known == outer.count) {
                    PUSH(t->arena, &outer, value);
                    PUSH(t->arena, &inner, capture(t, fold, value));
                }
                use_set(&op->operands[i], inner.items[known]);
            }
        }
    }
}

void translate_fold(Translator *t, const Instruction *instruction)
{
    Kernel *kernel = t->b.kernel;
    int count = instruction->results.count;
    if (!count || instruction->regions[0]->arguments.count != 2 * count)
        invalid(t, "needs two arguments for each result");
    if (!expect_counts(t, count, count))
        return;
    Values tiles = {0};
    int axis = 0;
    FOR_EACH (tile, &instruction->operands)
        PUSH(t->arena, &tiles, tile_along_axis(t, *tile, &axis));
    Op *fold = build_op(&t->b, instruction->info->kind, tiles.items, count);
    attr_set(kernel, fold, ATTR_AXIS, axis);
    fill_fold(t, instruction, fold);
    isolate(t, fold);
    if (t->failed)
        return;
    if (instruction->words[REVERSE])
        attr_set(kernel, fold, ATTR_REVERSE, true);
    if (fold->kind == OP_REDUCE && plainly_commutes(instruction->regions[0]))
        attr_set(kernel, fold, ATTR_COMMUTATIVE, true);
    for (int i = 0; i < fold->operand_count; i++) {
        Type type = operand(fold, i)->type;
        if (fold->kind == OP_REDUCE)
            type.shape.dim[axis] = 1;
        op_add_result(kernel, fold, type);
    }
    for (int i = 0; i < count; i++) {
        const DecodedValue *made = instruction->results.items[i];
        bind_tile(t, made, build_reshape(&t->b, result(fold, i), tile_type(t, made->type).shape));
    }
}
