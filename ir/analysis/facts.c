/* Finds the facts of every value by sweeping the kernel from first to last.
 *
 * A carried value is first taken to stay what it starts as. Where the loop's body proves that wrong, the bound that
 * moved jumps to the end of its type, and the whole kernel is swept again; solving each loop alone would take time
 * exponential in their nesting. A last sweep wins back what the jumps gave away, as for `slot = (slot + 1) % 4`.
 *
 * No fact depends on a branch having been taken, so a pure operation keeps its facts when it is moved out of one. */
#include "ir/analysis/facts.h"

#include "ir/analysis/interval.h"
#include "ir/core/access.h"
#include "ir/core/explicit.h"

#include <string.h>

enum { MAX_SM_COUNT = 4096, MAX_SWEEPS = 8, MAX_PROOF_DEPTH = 3 };

struct Facts {
    Arena *arena;
    IntFacts *by_id; /* a multiple of 0 marks a value not met yet */
    int capacity;
};

static bool is_known(const Facts *facts, const Value *value)
{
    return value->id < facts->capacity && facts->by_id[value->id].multiple != 0;
}

static IntFacts narrow(Interval x)
{
    if (x.max > INT64_MAX)
        return (IntFacts){INT64_MIN, INT64_MAX, x.multiple};
    return (IntFacts){(int64_t)x.min, (int64_t)x.max, x.multiple};
}

IntFacts facts_of(const Facts *facts, const Value *value)
{
    return is_known(facts, value) ? facts->by_id[value->id] : narrow(interval_of_type(value->type.elem));
}

static Interval get(const Facts *facts, const Value *value)
{
    IntFacts known = facts_of(facts, value);
    if (value->type.elem == ELEM_U64 && known.min < 0)
        return interval_wrap(ELEM_U64, (Interval){0, UINT64_MAX, known.multiple});
    return (Interval){known.min, known.max, known.multiple};
}

static bool has_facts(const Value *value)
{
    return value->type.kind == TYPE_TILE && elem_is(value->type.elem, CLASS_BITS);
}

static void set(Facts *facts, const Value *value, Interval x)
{
    if (!has_facts(value))
        return;
    if (value->id >= facts->capacity) {
        int capacity = 2 * value->id;
        IntFacts *larger = NEW_ARRAY(facts->arena, IntFacts, capacity);
        memcpy(larger, facts->by_id, (size_t)facts->capacity * sizeof *larger);
        facts->by_id = larger;
        facts->capacity = capacity;
    }
    facts->by_id[value->id] = narrow(interval_wrap(value->type.elem, x));
}

/* What the launcher has checked about one extent of a tensor. */
static Interval checked_extent(const Op *tensor, int axis)
{
    Interval extent =
        attr_has(tensor, ATTR_BOUNDED) ? (Interval){1, MAX_BOUNDED_EXTENT, 1} : (Interval){0, INT64_MAX, 1};
    int64_t per_piece = attr_int(tensor, ATTR_ALIGNED, 0) / elem_bytes(result(tensor, 0)->type.elem);
    if (attr_has(tensor, ATTR_WHOLE) && attr_int(tensor, ATTR_CONTIGUOUS, -1) == axis && per_piece > 1)
        extent.multiple = per_piece;
    return extent;
}

static Interval with_checked_extents(const Value *value, Interval x)
{
    FOR_USES (use, value) {
        bool of_scratch = use->user->kind == OP_SCRATCH && attr_has(use->user, ATTR_BOUNDED) &&
                          use_index(use) < result(use->user, 0)->type.shape.rank;
        if ((use->user->kind == OP_TENSOR && !axis_is_ragged(use->user, use_index(use))) || of_scratch)
            x = interval_meet(x, checked_extent(use->user, use_index(use)));
    }
    return x;
}

/* Lists that share a ragged extent agree item by item, so the facts of each hold. Any item may be empty. */
static Interval item_facts(const Op *op)
{
    Interval x = {0, INT64_MAX, 1};
    FOR_USES (use, tensor_extent(operand(op, 0), (int)attr_int(op, ATTR_AXIS, 0))) {
        if (use->user->kind != OP_TENSOR || !axis_is_ragged(use->user, use_index(use)))
            continue;
        Interval checked = checked_extent(use->user, use_index(use));
        x = interval_meet(x, (Interval){0, op->kind == OP_ITEM_EXTENT ? checked.max : INT64_MAX, checked.multiple});
    }
    return x;
}

static Interval elementwise_facts(const Facts *facts, const Op *op)
{
    Interval operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = get(facts, operand(op, i));
    Elem from = operand(op, op->operand_count - 1)->type.elem;
    return interval_evaluate(op->kind, result(op, 0)->type.elem, from, operands);
}

static Interval either(const Facts *facts, const Value *a, const Value *b)
{
    return interval_join(get(facts, a), get(facts, b));
}

static Interval result_facts(const Facts *facts, const Op *op, int index)
{
    Type type = result(op, index)->type;
    if (attr_has(op, ATTR_MULTIPLE))
        return interval_meet(
            interval_of_type(type.elem),
            (Interval){attr_int(op, ATTR_MIN, 0), attr_int(op, ATTR_MAX, 0), attr_int(op, ATTR_MULTIPLE, 1)});
    switch (op->kind) {
    case OP_CONST: return interval_of_bits(type.elem, (uint64_t)attr_int(op, ATTR_BITS, 0));
    case OP_IOTA: return (Interval){0, type.shape.dim[0] - 1, 1};
    case OP_EXTENT: return (Interval){0, INT64_MAX, 1};
    case OP_ITEM_EXTENT:
    case OP_ITEM_START: return item_facts(op);
    case OP_SM_COUNT: return (Interval){1, MAX_SM_COUNT, 1};
    case OP_UNPACK4: return type.elem == ELEM_I8 ? (Interval){-8, 7, 1} : (Interval){0, 15, 1};
    case OP_SLICE:
    case OP_CONCAT: return either(facts, operand(op, 0), operand(op, 1));
    case OP_EXTRACT: return either(facts, operand(op, 0), operand(op, op->operand_count - 1));
    case OP_IF: return either(facts, operand(op->regions[0]->last, index), operand(op->regions[1]->last, index));
    default: break;
    }
    if (attr_has(op, ATTR_MAX)) {
        Interval promised = {0, attr_int(op, ATTR_MAX, 0), 1};
        return op->kind == OP_BOUND ? interval_meet(promised, get(facts, operand(op, 0))) : promised;
    }
    if (op_is(op, REARRANGES))
        return get(facts, operand(op, 0));
    if (op_is(op, ELEMENTWISE) && op->kind != OP_INLINE)
        return elementwise_facts(facts, op);
    return interval_of_type(type.elem);
}

/* The variable of a `for`, a `repeat` or one axis of a grid is followed by its operands low, high and step. */
static const Use *range_of_variable(const Value *value)
{
    if (defined_by(value, OP_REPEAT) && value->index == 0)
        return value->def->operands;
    const Op *owner = value->block ? value->block->owner : NULL;
    if (owner && (owner->kind == OP_GRID || (owner->kind == OP_FOR && value->index == 0)))
        return &owner->operands[(ptrdiff_t)3 * value->index];
    return NULL;
}

static bool counts_up(const Facts *facts, const Use *range)
{
    return range->user->kind == OP_GRID || facts_of(facts, range[2].value).min >= 0;
}

/* The points that pad a grid to whole clusters go on past its bounds. */
static bool overruns(const Use *range)
{
    return cluster_points(range->user) > 1 && cluster_observer(range->user);
}

static Interval variable_facts(const Facts *facts, const Use *range)
{
    Interval low = get(facts, range[0].value), high = get(facts, range[1].value), step = get(facts, range[2].value);
    if (overruns(range))
        high.max = INT64_MAX;
    Interval variable = interval_join(low, high);
    variable.multiple = interval_join(low, step).multiple;
    if (counts_up(facts, range))
        variable = (Interval){low.min, high.max > low.min ? high.max - 1 : low.min, variable.multiple};
    else if (step.max <= 0)
        variable = (Interval){high.min < low.max ? high.min + 1 : low.max, low.max, variable.multiple};
    return interval_meet(interval_of_type(ELEM_I64), variable);
}

static bool carries(const Op *op)
{
    return op->kind == OP_FOR || op->kind == OP_WHILE;
}

static void update_variables(Facts *facts, const Op *op)
{
    if (op->kind != OP_FOR && op->kind != OP_GRID)
        return;
    FOR_EACH (each, &op->regions[0]->arguments) {
        const Use *range = range_of_variable(*each);
        if (range)
            set(facts, *each, variable_facts(facts, range));
    }
}

static void update_results(Facts *facts, const Op *op)
{
    for (int i = 0; i < op->results.count && !carries(op); i++) {
        if (!has_facts(result(op, i)))
            continue;
        const Use *range = range_of_variable(result(op, i));
        Interval x = range ? variable_facts(facts, range) : result_facts(facts, op, i);
        set(facts, result(op, i), op_parent(op) ? x : with_checked_extents(result(op, i), x));
    }
}

void facts_update(Facts *facts, const Op *op)
{
    update_variables(facts, op);
    update_results(facts, op);
}

/* How a sweep treats carried values. */
typedef enum { SWEEP_WIDEN, SWEEP_GIVE_UP, SWEEP_NARROW } SweepKind;

typedef struct Sweep {
    Facts *facts;
    SweepKind kind;
    bool stale; /* some body ran on facts that turned out too tight */
} Sweep;

/* Makes the facts of `value` take in those of `more`. False when they did already. */
static bool widen(Facts *facts, const Value *value, const Value *more)
{
    Interval old = get(facts, value), both = either(facts, value, more), all = interval_of_type(value->type.elem);
    if (both.min == old.min && both.max == old.max && both.multiple == old.multiple)
        return false;
    set(facts, value,
        (Interval){both.min < old.min ? all.min : old.min, both.max > old.max ? all.max : old.max, both.multiple});
    return true;
}

static void enter_loop(Sweep *sweep, Carried carried)
{
    Facts *facts = sweep->facts;
    if (sweep->kind == SWEEP_GIVE_UP)
        set(facts, carried.inside, interval_of_type(carried.inside->type.elem));
    else if (sweep->kind == SWEEP_NARROW)
        set(facts, carried.inside, either(facts, carried.initial->value, carried.next->value));
    else if (is_known(facts, carried.inside))
        widen(facts, carried.inside, carried.initial->value);
    else
        set(facts, carried.inside, get(facts, carried.initial->value));
}

static void leave_loop(Sweep *sweep, Carried carried)
{
    if (sweep->kind == SWEEP_WIDEN && has_facts(carried.inside))
        sweep->stale |= widen(sweep->facts, carried.inside, carried.next->value);
    set(sweep->facts, carried.result, either(sweep->facts, carried.initial->value, carried.next->value));
}

static void sweep_block(Sweep *sweep, const Block *block)
{
    FOR_OPS (op, block) {
        int carried = carries(op) ? op->results.count : 0;
        update_variables(sweep->facts, op);
        for (int i = 0; i < carried; i++)
            enter_loop(sweep, loop_carried(op, i));
        for (int i = 0; i < op_info[op->kind].regions; i++)
            sweep_block(sweep, op->regions[i]);
        for (int i = 0; i < carried; i++)
            leave_loop(sweep, loop_carried(op, i));
        update_results(sweep->facts, op);
    }
}

/* Whether the facts hold afterwards. */
static bool sweep_kernel(Facts *facts, const Kernel *kernel, SweepKind kind)
{
    Sweep sweep = {.facts = facts, .kind = kind};
    sweep_block(&sweep, kernel->body);
    return !sweep.stale;
}

Facts *facts_compute(Arena *arena, const Kernel *kernel)
{
    Facts *facts = NEW(arena, Facts);
    *facts = (Facts){arena, NEW_ARRAY(arena, IntFacts, kernel->ids + 1), kernel->ids + 1};
    int sweeps = 1;
    while (!sweep_kernel(facts, kernel, sweeps < MAX_SWEEPS ? SWEEP_WIDEN : SWEEP_GIVE_UP))
        sweeps++;
    if (sweeps > 1)
        sweep_kernel(facts, kernel, SWEEP_NARROW);
    return facts;
}

/* The x of `x + number`, or null. */
static const Value *offset_from(const Value *value, int number)
{
    const Op *add = defined_by(value, OP_ADD);
    return add && is_constant(operand(add, 1), (uint64_t)number) ? operand(add, 0) : NULL;
}

/* Whether x + gap <= y, for a gap of 0 or 1. */
static bool precedes(const Facts *facts, const Value *x, const Value *y, int gap, int depth)
{
    if (x == y)
        return gap == 0;
    if (get(facts, x).max + gap <= get(facts, y).min)
        return true;
    if (depth-- == 0)
        return false;

    const Use *range = range_of_variable(x);
    if (range && counts_up(facts, range) && !overruns(range) && precedes(facts, range[1].value, y, 0, depth))
        return true;
    for (int i = 0; i < 2; i++) {
        if (defined_by(x, OP_MIN) && precedes(facts, operand(x->def, i), y, gap, depth))
            return true;
        if (defined_by(y, OP_MAX) && precedes(facts, x, operand(y->def, i), gap, depth))
            return true;
    }
    /* With a < b, neither a + 1 nor b - 1 can wrap. */
    const Value *below = offset_from(x, 1), *above = offset_from(y, -1);
    return gap == 0 &&
           ((below && precedes(facts, below, y, 1, depth)) || (above && precedes(facts, x, above, 1, depth)));
}

bool facts_prove_less(const Facts *facts, const Value *x, const Value *y)
{
    return precedes(facts, x, y, 1, MAX_PROOF_DEPTH);
}

bool facts_prove_at_most(const Facts *facts, const Value *x, const Value *y)
{
    return precedes(facts, x, y, 0, MAX_PROOF_DEPTH);
}
