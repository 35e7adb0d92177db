/* What the parts of the simplifier share. */
#ifndef TILEC_PASSES_SIMPLIFY_SIMPLIFIER_H
#define TILEC_PASSES_SIMPLIFY_SIMPLIFIER_H

#include "ir/analysis/indices.h"

typedef struct Simplifier {
    Builder at; /* just ahead of the operation under study */
    Facts *facts;
    bool laid_out; /* tiles have layouts, which a new tile would lack */
} Simplifier;

/* Each of these studies an operation on tiles, and gives a simpler value equal to its result, or null. The first three
 * take elementwise operations, and may give a scalar that stands for every element. */
Value *simpler_by_algebra(Simplifier *s, Op *op);
Value *simpler_by_facts(Simplifier *s, Op *op);
Value *simpler_before_broadcast(Simplifier *s, Op *op);

/* What is done to both halves of an interleaving of 16-bit elements is done after it, where they are a pair. */
Value *simpler_interleaving(Simplifier *s, Op *op);

Value *simpler_rearrangement(Simplifier *s, Op *op);
Value *simpler_as_product(Simplifier *s, Op *op);
bool drop_operand_rounding(Simplifier *s, Op *op); /* to tf32, which a `fast` product does itself */
Value *simpler_without_clamp(Simplifier *s, Op *op);
Value *simpler_as_masked_load(Simplifier *s, Op *op);

/* Each of these changes or erases the operation, and says whether it did. */
bool take_scalar_operands(Simplifier *s, Op *op);
bool simplify_access(Simplifier *s, Op *op);
bool simplify_mask(Simplifier *s, Op *op);
bool simplify_subscripts(Simplifier *s, Op *op);
bool deinterleave_load(Simplifier *s, Op *op);
bool rewrite_inductions(Simplifier *s, Op *loop);
bool simplify_control(Simplifier *s, Op *op); /* before its regions are simplified */
bool canonicalize_loop(Simplifier *s, Op *loop);
bool branch_to_select(Simplifier *s, Op *op); /* after */

/* The operations that a walk from first to last has passed, and whose results it may use again. */
typedef struct Available Available;

Available *available_create(Arena *arena, const Kernel *kernel);
void available_enter(Available *available, const Block *block);
void available_leave(Available *available);

/* Replaces `op` by an equal operation and returns true, or else makes it available. */
bool share_operation(Available *available, Op *op);

/* Whether the two arms of a branch are the same code. */
bool arms_are_alike(Available *available, const Op *branch);

/* Between these, no rule can bring a use of a received tile past its release. The first says whether it was needed. */
bool guard_borrows(Arena *scratch, Kernel *kernel);
void remove_borrow_guards(Kernel *kernel, const Block *block);

/* Whether anything moved. */
bool hoist_invariants(Arena *scratch, Kernel *kernel);

/* Whether the regions of `op` run on the same threads as the code around it, by rules that the simplifier knows. */
static inline bool is_transparent(const Op *op)
{
    return op->kind == OP_FOR || op->kind == OP_WHILE || op->kind == OP_IF || op->kind == OP_GRID;
}

/* A load that is sent is a copy into a slot, and so belongs beside its `send`. */
static inline bool is_sent(const Op *load)
{
    return has_one_use(result(load, 0)) && result(load, 0)->uses->user->kind == OP_SEND;
}

/* Whether `op` gives the same results for the same operands, wherever it runs and however often. */
static inline bool is_repeatable(const Op *op)
{
    if (op->kind == OP_LOAD)
        return tensor_is_read_only(operand(op, 0)) && !attr_has(tensor_root(operand(op, 0)), ATTR_VOLATILE) &&
               !is_sent(op);
    return op_is(op, PURE) && (op_info[op->kind].regions == 0 || op_is(op, ISOLATED));
}

/* Whether `test` holds for the type of every operand and result. */
static inline bool all_types(const Op *op, bool (*test)(Type))
{
    for (int i = 0; i < op->operand_count; i++) {
        if (!test(operand(op, i)->type))
            return false;
    }
    for (int i = 0; i < op->results.count; i++) {
        if (!test(result(op, i)->type))
            return false;
    }
    return true;
}

static inline bool type_is_tile(Type type)
{
    return type.kind == TYPE_TILE;
}

#endif
