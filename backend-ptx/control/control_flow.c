/* Loops and branches. Their conditions are the same in every thread, so barriers may stand anywhere in them. */
#include "backend-ptx/control/control.h"

#include "backend-ptx/arithmetic/arithmetic.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

/* The registers of a value that share a phi: `count` of them, so far apart. */
typedef struct Packing {
    int count, apart;
} Packing;

/* Where paths meet: a phi for each register of some values. */
typedef struct Merge {
    LLVMBasicBlockRef block;
    int count;
    Reg **phis;
    const Op *op; /* whose results the values are shaped like */
} Merge;

/* Bytes meet four to a phi, or ptxas would give each a register. It pairs 16-bit floats itself, but as they lie,
 * and only where they come from arithmetic. */
static Packing packing_of(const Op *op, int index)
{
    const Value *value = op_is(op, LOOP) ? loop_carried(op, index).inside : result(op, index);
    Elem elem = value->type.elem;
    if (elem_bytes(elem) == 1 && elem != ELEM_BOOL && register_count(value->type) % 4 == 0)
        return (Packing){4, 1};
    int apart = elem == ELEM_F16 || elem == ELEM_BF16 ? pair_distance(value) : 0;
    bool is_read = op->kind == OP_IF && defined_by(operand(op->regions[0]->last, index), OP_READ);
    return apart > 1 || (apart && is_read) ? (Packing){2, apart} : (Packing){1, 1};
}

static bool leads_phi(Packing packing, int reg)
{
    return reg / packing.apart % packing.count == 0;
}

static Merge merge_create(Emitter *e, const Op *op)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    Merge merge = {new_block(e), op->results.count, NEW_ARRAY(e->arena, Reg *, op->results.count), op};
    enter_block(e, merge.block);
    for (int i = 0; i < merge.count; i++) {
        Type type = result(op, i)->type;
        Packing packing = packing_of(op, i);
        merge.phis[i] = new_regs(e, register_count(type));
        bool words = type.kind == TYPE_SHARED || type.kind == TYPE_TMEM || packing.count > 1;
        for (int reg = 0; reg < register_count(type); reg++) {
            if (leads_phi(packing, reg))
                merge.phis[i][reg] = LLVMBuildPhi(e->builder, words ? e->i32 : elem_type(e, type.elem), "");
        }
    }
    enter_block(e, current);
    return merge;
}

/* Says that the current block is about to branch to the merge, with the last operands of `from`. */
static void merge_from(Emitter *e, const Merge *merge, const Op *from)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    for (int i = 0; i < merge->count; i++) {
        Reg *regs = regs_of(e, operand(from, from->operand_count - merge->count + i));
        Type type = result(merge->op, i)->type;
        Packing packing = packing_of(merge->op, i);
        for (int reg = 0; reg < register_count(type); reg++) {
            if (!leads_phi(packing, reg))
                continue;
            Reg parts[4] = {0};
            for (int part = 0; part < packing.count; part++)
                parts[part] = regs[reg + part * packing.apart];
            Reg incoming = packing.count > 1 ? pack(e, type.elem, parts, packing.count) : parts[0];
            LLVMAddIncoming(merge->phis[i][reg], &incoming, &current, 1);
        }
    }
}

/* Goes on at the merge, where the last of `values` are its phis. */
static void merge_enter(Emitter *e, const Merge *merge, const Values *values)
{
    enter_block(e, merge->block);
    for (int i = 0; i < merge->count; i++) {
        const Value *value = values->items[values->count - merge->count + i];
        Packing packing = packing_of(merge->op, i);
        Reg *regs = e->values[value->id] =
            packing.count > 1 ? new_regs(e, register_count(value->type)) : merge->phis[i];
        for (int reg = 0; packing.count > 1 && reg < register_count(value->type); reg++) {
            if (!leads_phi(packing, reg))
                continue;
            Reg parts[4];
            unpack(e, value->type.elem, merge->phis[i][reg], parts, packing.count);
            for (int part = 0; part < packing.count; part++)
                regs[reg + part * packing.apart] = parts[part];
        }
    }
}

static void branch(Emitter *e, Reg condition, const Merge *taken, const Merge *otherwise, const Op *from)
{
    merge_from(e, taken, from);
    merge_from(e, otherwise, from);
    LLVMBuildCondBr(e->builder, condition, taken->block, otherwise->block);
}

/* Marks the branch that has just closed a loop. ptxas 13.0 miscounts, and never ends, a loop that it unrolls whose
 * test relies on an unsigned wrap; LLVM makes such tests out of innocent ones. */
static void forbid_unrolling(Emitter *e)
{
    static const char kind[] = "llvm.loop";
    static const char option[] = "llvm.loop.unroll.disable";
    LLVMMetadataRef name = LLVMMDStringInContext2(e->context, option, strlen(option));
    LLVMMetadataRef fields[] = {LLVMTemporaryMDNode(e->context, NULL, 0), LLVMMDNodeInContext2(e->context, &name, 1)};
    LLVMMetadataRef loop = LLVMMDNodeInContext2(e->context, fields, LENGTH(fields));
    LLVMMetadataReplaceAllUsesWith(fields[0], loop); /* a loop's node begins with itself */
    LLVMSetMetadata(LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder)),
                    LLVMGetMDKindIDInContext(e->context, kind, strlen(kind)), LLVMMetadataAsValue(e->context, loop));
}

void lower_if(Emitter *e, const Op *op)
{
    LLVMBasicBlockRef sides[] = {new_block(e), new_block(e)};
    LLVMBuildCondBr(e->builder, scalar_of(e, operand(op, 0)), sides[0], sides[1]);
    Merge after = merge_create(e, op);
    for (int i = 0; i < 2; i++) {
        enter_block(e, sides[i]);
        lower_block(e, op->regions[i]);
        merge_from(e, &after, op->regions[i]->last);
        LLVMBuildBr(e->builder, after.block);
    }
    merge_enter(e, &after, &op->results);
}

void lower_while(Emitter *e, const Op *op)
{
    const Block *body = op->regions[0];
    Merge head = merge_create(e, op);
    Merge after = merge_create(e, op);
    branch(e, scalar_of(e, operand(op, 0)), &head, &after, op);
    merge_enter(e, &head, &body->arguments);
    lower_block(e, body);
    branch(e, scalar_of(e, operand(body->last, 0)), &head, &after, body->last);
    forbid_unrolling(e);
    merge_enter(e, &after, &op->results);
}

typedef struct Range {
    Reg low, high, step;
    bool plain; /* its direction is known, and stepping past the end cannot overflow */
    LLVMIntPredicate before;
} Range;

static bool within(IntFacts facts, int64_t limit)
{
    return facts.min >= -limit && facts.max <= limit;
}

static Range loop_range(Emitter *e, const Op *op)
{
    IntFacts low = facts_of(e->facts, operand(op, 0));
    IntFacts high = facts_of(e->facts, operand(op, 1));
    IntFacts step = facts_of(e->facts, operand(op, 2));
    bool plain =
        (step.min > 0 && high.max <= INT64_MAX - step.max) || (step.max < 0 && high.min >= INT64_MIN - step.min);
    bool narrow = plain && within(low, INT32_MAX) && within(step, INT32_MAX) &&
                  within(high, INT32_MAX - (step.min > 0 ? step.max : -step.min));
    LLVMTypeRef type = narrow ? e->i32 : e->i64;
    return (Range){resize(e, scalar_of(e, operand(op, 0)), type), resize(e, scalar_of(e, operand(op, 1)), type),
                   resize(e, scalar_of(e, operand(op, 2)), type), plain,
                   step.max < 0 && plain ? LLVMIntSGT : LLVMIntSLT};
}

static Reg is_nonempty(Emitter *e, Range range)
{
    Reg ahead = compare(e, range.before, range.low, range.high);
    Reg down = both(e, below(e, range.step, 0), compare(e, LLVMIntSGT, range.low, range.high));
    return range.plain ? ahead : pick(e, below(e, range.step, 1), down ? down : like(ahead, 1), ahead);
}

/* In general this compares distances, as unsigned numbers, because the next value itself may overflow. */
static Reg has_next(Emitter *e, Range range, Reg current)
{
    if (range.plain)
        return compare(e, range.before, add(e, current, range.step), range.high);
    Reg down = below(e, range.step, 0);
    Reg left = pick(e, down, sub(e, current, range.high), sub(e, range.high, current));
    return compare(e, LLVMIntUGT, left, pick(e, down, LLVMBuildNeg(e->builder, range.step, ""), range.step));
}

/* Whether the loop has wgmma and constant bounds. Unrolled, it would share a basic block with what reads its first
 * accumulators: see backend-ptx/product/accumulators.h. */
static bool repeats_wgmma(const Op *loop)
{
    if (!defined_by(operand(loop, 0), OP_CONST) || !defined_by(operand(loop, 1), OP_CONST))
        return false;
    FOR_NESTED_OPS (op, loop->regions[0]) {
        if (op_is(op, MULTIPLIES) && unit_of(op) == UNIT_WGMMA)
            return true;
    }
    return false;
}

void lower_for(Emitter *e, const Op *op)
{
    const Block *body = op->regions[0];
    Range range = loop_range(e, op);
    Reg counter = variable(e, LLVMTypeOf(range.low));
    variable_set(e, counter, range.low);
    Merge head = merge_create(e, op);
    Merge after = merge_create(e, op);
    if (range.plain && range.before == LLVMIntSLT && facts_prove_less(e->facts, operand(op, 0), operand(op, 1))) {
        merge_from(e, &head, op);
        LLVMBuildBr(e->builder, head.block);
    } else {
        branch(e, is_nonempty(e, range), &head, &after, op);
    }

    Merge next = head;
    for (int copies = (int)attr_int(op, ATTR_UNROLL, 1); copies > 0; copies--) {
        merge_enter(e, &next, &body->arguments);
        Reg current = variable_get(e, counter);
        *define_regs(e, argument(body, 0)) = resize(e, current, e->i64);
        lower_block(e, body);
        variable_set(e, counter, add(e, current, range.step));
        next = copies > 1 ? merge_create(e, op) : head;
        branch(e, has_next(e, range, current), &next, &after, body->last);
    }
    if (!range.plain || repeats_wgmma(op))
        forbid_unrolling(e);
    merge_enter(e, &after, &op->results);
}
