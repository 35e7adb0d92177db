/* A received tile is on borrow from its slot. This finds the uses that come after the slot's release on every path.
 *
 * Slots are released oldest first. So if at most h are held when one is taken, it is gone h + 1 releases later. The
 * walk keeps an upper bound on the slots held, and a lower bound on the releases so far. What these cannot decide, such
 * as a release under a run-time condition, is left to the interpreter. */
#include "ir/core/explicit.h"

#include "ir/support/integers.h"

enum { UNBOUNDED = 1 << 28 };

typedef struct Holding {
    int held, released;
    const Op *last_release;
} Holding;

typedef struct Search {
    const Op *channel;
    int *due; /* by value: the count of releases that ends its borrow, or 0 */
    BorrowFault fault;
} Search;

Op *borrowed_from(const Value *value)
{
    while (value->def && op_is(value->def, REARRANGES) && value->type.shape.rank)
        value = operand(value->def, 0);
    return value->type.shape.rank ? defined_by(value, OP_TAKE) : NULL;
}

static bool acts_on(const Search *s, const Op *op, OpKind kind)
{
    return op->kind == kind && operand(op, 0)->def == s->channel;
}

/* The most by which running the block can raise the number of slots held. */
static int growth(const Search *s, const Block *block)
{
    int sum = 0;
    FOR_OPS (op, block) {
        if (op->kind == OP_IF)
            sum += most(growth(s, op->regions[0]), growth(s, op->regions[1]));
        else if (op_is(op, LOOP) && growth(s, op->regions[0]) > 0)
            return UNBOUNDED;
        sum = least(UNBOUNDED, sum + acts_on(s, op, OP_TAKE) - acts_on(s, op, OP_RELEASE));
    }
    return sum;
}

static void track(Search *s, const Op *op, Holding *now)
{
    for (int i = 0; i < op->operand_count && !s->fault.op; i++) {
        int due = s->due[operand(op, i)->id];
        if (due && now->released >= due)
            s->fault = (BorrowFault){op, now->last_release};
    }
    if (op_is(op, REARRANGES) && borrowed_from(result(op, 0)))
        s->due[result(op, 0)->id] = s->due[operand(op, 0)->id];
    if (acts_on(s, op, OP_TAKE)) {
        now->held++;
        FOR_EACH (each, &op->results)
            s->due[(*each)->id] = borrowed_from(*each) ? now->released + now->held : 0;
    }
    if (acts_on(s, op, OP_RELEASE) && !s->fault.op) {
        s->fault.op = now->held ? NULL : op;
        *now = (Holding){now->held - 1, now->released + 1, op};
    }
}

static Holding walk(Search *s, const Block *block, Holding now)
{
    for (const Op *op = block->first; op && !s->fault.op; op = op->next) {
        track(s, op, &now);
        if (op->kind == OP_IF) {
            Holding yes = walk(s, op->regions[0], now);
            Holding no = walk(s, op->regions[1], now);
            now = yes.released < no.released ? yes : no;
            now.held = most(yes.held, no.held);
        } else if (op_is(op, CONTROL)) {
            if (op_is(op, LOOP) && growth(s, op->regions[0]) > 0)
                now.held = UNBOUNDED;
            walk(s, op->regions[0], now);
        }
    }
    return now;
}

BorrowFault find_borrow_fault(const Kernel *kernel, const Op *channel)
{
    Arena *arena = arena_create();
    Search s = {.channel = channel, .due = NEW_ARRAY(arena, int, kernel->ids)};
    walk(&s, channel->block, (Holding){0});
    arena_destroy(arena);
    return s.fault;
}

void report_use_after_release(Diagnostics *diagnostics, Severity severity, const Op *use, const Op *release)
{
    diagnose(diagnostics, severity, use->span,
             "this uses a tile of %s after the release of its slot; release it later, or keep a copy with "
             "'let copy = tile with place = registers'",
             object_string(diagnostics->arena, operand(release, 0)->def));
    report_note(diagnostics, release->span, "the slot is free after this release");
}
