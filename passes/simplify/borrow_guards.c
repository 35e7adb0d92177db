/* Keeps the rules from using a received tile after its slot's release. Any rule that looks through an operation may
 * reach one: `p = x @ y; release; acc + p` would become a product after the release, and `y = x * 1` would become x.
 *
 * So whatever stems from a received tile passes through a bare hint, which no rule looks through, on its way to a use
 * beyond a release. Afterwards each hint goes, unless it has come to hold a received tile itself; then it is a copy. */
#include "passes/simplify/simplifier.h"

#include "ir/core/explicit.h"

typedef struct BorrowGuards {
    Arena *scratch;
    Kernel *kernel;
    int *before, *through; /* by operation: the releases ahead of its start, and of its end */
    bool *derived;         /* by value */
    Values candidates;
    int releases;
    VEC(Use *) borrowed; /* received tiles that start a loop with a release in it */
} BorrowGuards;

static void derive(BorrowGuards *s, Value *value)
{
    s->derived[value->id] = true;
    if (value->type.kind == TYPE_TILE && !borrowed_from(value))
        PUSH(s->scratch, &s->candidates, value);
}

static bool stems_from_slot(const BorrowGuards *s, const Op *op, const Value *value)
{
    if (op->kind == OP_TAKE || op->kind == OP_HINT)
        return borrowed_from(value) != NULL;
    if (op_is(op, LOOP)) {
        Carried carried = loop_carried(op, value->index);
        return s->derived[carried.initial->value->id] || s->derived[carried.next->value->id];
    }
    bool derived = false;
    for (int side = 0; op->kind == OP_IF && side < 2; side++)
        derived |= s->derived[operand(op->regions[side]->last, value->index)->id];
    for (int i = 0; i < op->operand_count; i++)
        derived |= s->derived[operand(op, i)->id];
    return derived;
}

static void summary(BorrowGuards *s, const Block *block)
{
    FOR_OPS (op, block) {
        s->before[op->id] = s->releases;
        s->releases += op->kind == OP_RELEASE;
        int carried = op_is(op, LOOP) ? op->results.count : 0;
        for (int i = 0; i < carried; i++) {
            if (s->derived[loop_carried(op, i).initial->value->id])
                derive(s, loop_carried(op, i).inside);
        }
        for (int i = 0; i < op_info[op->kind].regions; i++)
            summary(s, op->regions[i]);
        s->through[op->id] = s->releases;

        for (int i = 0; i < carried && s->releases > s->before[op->id]; i++) {
            if (borrowed_from(loop_carried(op, i).initial->value))
                PUSH(s->scratch, &s->borrowed, loop_carried(op, i).initial);
        }
        FOR_EACH (each, &op->results) {
            if (stems_from_slot(s, op, *each))
                derive(s, *each);
        }
    }
}

static void guard_late_uses(BorrowGuards *s, Value *value)
{
    Block *block = value_block(value);
    int start = value->def ? s->through[value->def->id] : s->before[block->owner->id];
    Value *shield = NULL;
    FOR_USES (use, value) {
        if (s->through[op_ancestor_in(use->user, block)->id] == start)
            continue;
        if (!shield) {
            Builder b = value->def ? builder_after(s->kernel, value->def) : builder_at_start(s->kernel, block);
            shield = build_value(&b, OP_HINT, value->type, NULL, 0);
        }
        use_set(use, shield);
    }
    if (shield)
        op_add_operand(s->kernel, shield->def, value);
}

static bool takes_tiles(const Kernel *kernel)
{
    FOR_NESTED_OPS (op, kernel->body) {
        if (op->kind == OP_TAKE)
            return true;
    }
    return false;
}

bool guard_borrows(Arena *scratch, Kernel *kernel)
{
    if (!takes_tiles(kernel))
        return false;
    BorrowGuards s = {.scratch = scratch, .kernel = kernel, .derived = NEW_ARRAY(scratch, bool, kernel->ids)};
    s.before = NEW_ARRAY(scratch, int, kernel->ids);
    s.through = NEW_ARRAY(scratch, int, kernel->ids);
    summary(&s, kernel->body);
    FOR_EACH (each, &s.candidates)
        guard_late_uses(&s, *each);
    FOR_EACH (each, &s.borrowed) {
        Builder b = builder_before(kernel, (*each)->user);
        use_set(*each, build_value(&b, OP_HINT, (*each)->value->type, OPERANDS((*each)->value)));
    }
    return true;
}

void remove_borrow_guards(Kernel *kernel, const Block *block)
{
    FOR_OPS (op, block) {
        for (int i = 0; i < op_info[op->kind].regions; i++)
            remove_borrow_guards(kernel, op->regions[i]);
        if (op->kind != OP_HINT || op->attrs)
            continue;
        if (borrowed_from(operand(op, 0)))
            attr_set(kernel, op, ATTR_PLACE, PLACE_REGISTERS);
        else
            op_replace(op, operand(op, 0));
    }
}
