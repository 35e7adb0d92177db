/* The simplifier's walk. It visits operations from first to last, so each one's operands are already simple, and tries
 * every rule on it. A rule builds ahead of the operation; the walk then steps back over what was built, so no rule
 * needs to simplify its own output. What a rule leaves unused is removed as dead code.
 *
 * Loops and hoisting can open chances behind the walk, so it repeats, but only a few times: the time stays linear. */
#include "passes/simplify/simplify.h"

#include "passes/analysis/memory_order.h"
#include "passes/simplify/simplifier.h"

enum { MAX_ROUNDS = 8 };

typedef struct Walk {
    Simplifier simplifier;
    Available *available;
    bool changed;
} Walk;

/* Gives `op` a constant for each scalar operand that can have only one value. The interface keeps its operands, since
 * the launcher's checks of them are where facts come from. */
static bool pin_constants(Simplifier *s, Op *op)
{
    bool pinned = false;
    for (int i = 0; i < op->operand_count && !op_is(op, INTERFACE); i++) {
        Value *value = operand(op, i);
        IntFacts facts = facts_of(s->facts, value);
        if (facts.min == facts.max && type_is_scalar(value->type) && !defined_by(value, OP_CONST)) {
            use_set(&op->operands[i], build_const(&s->at, value->type.elem, (uint64_t)facts.min));
            pinned = true;
        }
    }
    return pinned;
}

static Value *simpler_value(Simplifier *s, Op *op)
{
    if (op->kind == OP_CONCAT)
        return simpler_interleaving(s, op);
    if (op_is(op, REARRANGES))
        return simpler_rearrangement(s, op);
    Value *value = simpler_before_broadcast(s, op);
    value = value ? value : simpler_by_algebra(s, op);
    value = value ? value : simpler_without_clamp(s, op);
    value = value ? value : simpler_by_facts(s, op);
    value = value ? value : simpler_as_masked_load(s, op);
    return value ? value : simpler_as_product(s, op);
}

static bool replace_value(Simplifier *s, Op *op)
{
    Type type = result(op, 0)->type;
    int first_new = s->at.kernel->ids;
    Value *value = simpler_value(s, op);
    if (!value)
        return false;
    if (!s->laid_out)
        value = build_broadcast(&s->at, value, type.shape);
    else if (!type_equal(value->type, type) || (value->id >= first_new && !type_is_scalar(type)))
        return false;
    op_replace(op, value);
    return true;
}

/* Masks come first, while the subscripts that they bound are still spelled as they are. */
static bool simplify_form(Simplifier *s, Op *op)
{
    return !s->laid_out && (simplify_mask(s, op) || simplify_subscripts(s, op) || deinterleave_load(s, op));
}

static bool apply_rules(Simplifier *s, Op *op)
{
    if (pin_constants(s, op))
        return true;
    if (!op_info[op->kind].portable || op_is(op, EXPLICIT))
        return false;
    if (op_is(op, ACCESS))
        return take_scalar_operands(s, op) || simplify_access(s, op) || simplify_form(s, op);
    if (op->kind == OP_MMA)
        return drop_operand_rounding(s, op);
    if (op->kind == OP_CONCAT)
        return replace_value(s, op);
    if (op_is(op, ELEMENTWISE | REARRANGES))
        return all_types(op, type_is_tile) && (take_scalar_operands(s, op) || replace_value(s, op));
    return simplify_control(s, op) || rewrite_inductions(s, op);
}

static void visit_block(Walk *walk, Block *block);

/* Whether `op` was changed or erased. */
static bool visit(Walk *walk, Op *op)
{
    Simplifier *s = &walk->simplifier;
    s->at = builder_before(s->at.kernel, op);
    facts_update(s->facts, op);
    if (apply_rules(s, op))
        return true;
    for (int i = 0; i < op_info[op->kind].regions; i++)
        visit_block(walk, op->regions[i]);
    if (op->kind != OP_IF)
        return share_operation(walk->available, op);
    s->at = builder_before(s->at.kernel, op);
    facts_update(s->facts, op);
    if (arms_are_alike(walk->available, op)) {
        use_set(&op->operands[0], build_bool(&s->at, true));
        return true;
    }
    return branch_to_select(s, op);
}

static void visit_block(Walk *walk, Block *block)
{
    available_enter(walk->available, block);
    for (Op *op = block->first; op;) {
        Op *done = op->prev;
        if (visit(walk, op)) {
            walk->changed = true;
            op = done ? done->next : block->first;
        } else {
            op = op->next;
        }
    }
    available_leave(walk->available);
}

static bool has_layouts(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        FOR_EACH (each, &op->results) {
            if ((*each)->type.layout)
                return true;
        }
    }
    return false;
}

void simplify(Kernel *kernel)
{
    Arena *scratch = arena_create();
    bool laid_out = has_layouts(kernel), changed = true;
    mark_volatile_tensors(kernel);
    remove_dead_code(scratch, kernel);
    bool guarded = guard_borrows(scratch, kernel);
    for (int round = 0; round < MAX_ROUNDS && changed; round++) {
        Walk walk = {
            .simplifier = {.at = {.kernel = kernel}, .facts = facts_compute(scratch, kernel), .laid_out = laid_out},
            .available = available_create(scratch, kernel),
        };
        visit_block(&walk, kernel->body);
        remove_dead_code(scratch, kernel);
        changed = hoist_invariants(scratch, kernel) || walk.changed;
    }
    if (guarded)
        remove_borrow_guards(kernel, kernel->body);
    arena_destroy(scratch);
}
