/* Register pressure, from each value's life as an interval over the operations in order.
 *
 * Counting every tile would be far too much: in `exp2(s * c - top)`, ptxas takes one element through the whole
 * expression, and its steps never exist as tiles. So a value that flows straight into its one user holds no registers,
 * and keeps its operands alive instead. A renaming does the same, and a result may take the place of a dying
 * operand. */
#include "passes/estimate/estimate.h"

#include "ir/core/layout.h"
#include "ir/core/mma_operands.h"
#include "ir/support/integers.h"
#include "ir/target/tensor_memory.h"
#include "passes/pass.h"

typedef struct Interval {
    int start, end;
} Interval;

typedef struct Lives {
    IdRange ids;
    Interval *of; /* by id: a value's life; an operation's own place, and that of the last one inside it */
    int *run;     /* by an operation's id: ptxas interleaves freely those that have the same number */
    Ops order;
    int runs;
} Lives;

static void widen(IdRange *range, int id)
{
    int end = most(range->count ? range->first + range->count : 0, id + 1);
    range->first = range->count ? least(range->first, id) : id;
    range->count = end - range->first;
}

IdRange id_range(const Block *block)
{
    IdRange range = {0};
    FOR_EACH (each, &block->arguments)
        widen(&range, (*each)->id);
    FOR_NESTED_OPS (op, block) {
        widen(&range, op->id);
        FOR_EACH (each, &op->results)
            widen(&range, (*each)->id);
        for (int i = 0; op->regions[0] && i < op->regions[0]->arguments.count; i++)
            widen(&range, argument(op->regions[0], i)->id);
    }
    return range;
}

static Interval *interval(const Lives *lives, int id)
{
    return &lives->of[id - lives->ids.first];
}

static bool stores(const Op *op)
{
    return op_is(op, WRITES) || op->kind == OP_WRITE;
}

static void number(Arena *arena, Lives *lives, const Block *block)
{
    FOR_EACH (each, &block->arguments)
        interval(lives, (*each)->id)->start = lives->order.count;
    FOR_OPS (op, block) {
        PUSH(arena, &lives->order, op);
        int start = lives->order.count;
        lives->runs += !op_is(op, PURE | READS) && op->kind != OP_READ && op->kind != OP_BUFFER;
        lives->run[op->id - lives->ids.first] = lives->runs - stores(op);
        /* An arm that only yields goes first, or what it yields would seem to live through the other. */
        int first = op->kind == OP_IF && op->regions[1]->first == op->regions[1]->last;
        for (int i = 0; op_is(op, CONTROL) && i < op_info[op->kind].regions; i++)
            number(arena, lives, op->regions[i ^ first]);
        *interval(lives, op->id) = (Interval){start, lives->order.count};
        FOR_EACH (each, &op->results)
            interval(lives, (*each)->id)->start = lives->order.count;
    }
}

static bool holds_nothing(const Lives *lives, const Op *op)
{
    if (is_renaming(op) || is_made_of_positions(result(op, 0)))
        return true;
    if (moves_tmem(op) || (!op_is(op, ELEMENTWISE) && op->kind != OP_READ) || !has_one_use(result(op, 0)))
        return false;
    const Op *user = result(op, 0)->uses->user;
    while (op_is(user, REARRANGES) && has_one_use(result(user, 0)))
        user = result(user, 0)->uses->user;
    return user->block == op->block && (op_is(user, ELEMENTWISE) || stores(user) || user->kind == OP_REDUCE) &&
           lives->run[user->id - lives->ids.first] == lives->run[op->id - lives->ids.first];
}

/* Where a use stops needing its value. A loop needs what comes from outside until it ends, and an asynchronous product
 * needs its first operand and its positions until it retires. */
static int end_of_use(const Lives *lives, const Use *use)
{
    const Op *user = use->user;
    int end = interval(lives, user->id)->start;
    if (user->results.count == 1 && holds_nothing(lives, user))
        end = most(end, interval(lives, result(user, 0)->id)->end);
    if (user->kind == OP_MMA_ASYNC && unit_of(user) == UNIT_WGMMA &&
        (use_index(use) == 0 || use_index(use) == POSITIONS_OPERAND) && future_wait(result(user, 0)))
        end = interval(lives, future_wait(result(user, 0))->id)->start;
    for (const Op *op = user; op->block != value_block(use->value); op = op_parent(op)) {
        if (op_is(op_parent(op), LOOP))
            end = most(end, interval(lives, op_parent(op)->id)->end);
    }
    return end;
}

int register_words(Type type)
{
    if ((type.kind != TYPE_TILE && type.kind != TYPE_FUTURE) || type.elem == ELEM_BOOL || !type.layout)
        return 0; /* predicates and scalars have registers of their own */
    return divide_up(layout_size(type.layout, LEVEL_REGISTER) * elem_bytes(type.elem), 4);
}

/* Adds the value to `change`, which says by how much the pressure grows at each place. */
static void add_life(const Lives *lives, const Value *value, int *change)
{
    Interval *life = interval(lives, value->id);
    life->end = life->start;
    FOR_USES (use, value)
        life->end = most(life->end, end_of_use(lives, use));
    if (value->def && value->def->results.count == 1 &&
        (holds_nothing(lives, value->def) || (value->type.kind == TYPE_FUTURE && unit_of(value->def) == UNIT_TCGEN05)))
        return;
    change[life->start] += register_words(value->type);
    change[life->end] -= register_words(value->type);
}

Pressure register_pressure(Arena *arena, const Block *block)
{
    Lives lives = {.ids = id_range(block)};
    lives.of = NEW_ARRAY(arena, Interval, lives.ids.count);
    lives.run = NEW_ARRAY(arena, int, lives.ids.count);
    number(arena, &lives, block);

    int *change = NEW_ARRAY(arena, int, lives.order.count + 1);
    for (int i = lives.order.count - 1; i >= 0; i--) {
        const Op *op = lives.order.items[i];
        FOR_EACH (each, &op->results)
            add_life(&lives, *each, change);
        for (int k = 0; op_is(op, LOOP) && k < op->regions[0]->arguments.count; k++)
            add_life(&lives, argument(op->regions[0], k), change);
    }

    Pressure pressure = {0, lives.ids, NEW_ARRAY(arena, int, lives.ids.count)};
    for (int i = 0, live = 0; i < lives.order.count; i++) {
        const Op *op = lives.order.items[i];
        live += change[i + 1];
        pressure.peak = most(pressure.peak, live);
        int *around = &pressure.around[op->id - lives.ids.first];
        *around = live;
        for (int k = 0; op_is(op, LOOP) && k < op->regions[0]->arguments.count; k++)
            *around -= argument(op->regions[0], k)->uses ? register_words(argument(op->regions[0], k)->type) : 0;
    }
    return pressure;
}

int registers_around(const Pressure *pressure, const Op *loop)
{
    int index = loop->id - pressure->ids.first;
    return index < pressure->ids.count ? pressure->around[index] : 0;
}
