/* Only what stands in one straight block can overlap, so these take branches and inner loops out of a loop's way. */
#include "passes/schedule/schedule.h"

#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/roles/pipeline.h"

static bool is_scalar_work(const Op *op)
{
    return op->results.count == 1 && type_is_scalar(result(op, 0)->type) && !op_is(op, CONTROL) &&
           can_compute_early(op);
}

/* The one operation that does a loop's work, if the rest is scalars, and it gives all that the loop carries. */
static Op *only_work(const Op *loop)
{
    const Block *body = loop->regions[0];
    Op *work = body->last->prev;
    if (loop->kind != OP_FOR || !work || work->results.count != loop->results.count || !op_contains(work, MULTIPLIES))
        return NULL;
    for (const Op *op = body->first; op != work; op = op->next) {
        if (!is_scalar_work(op))
            return NULL;
    }
    FOR_EACH (each, &work->results) {
        if (!has_one_use(*each) || (*each)->uses->user != body->last)
            return NULL;
        FOR_USES (use, loop_carried(loop, use_index((*each)->uses)).inside) {
            if (op_ancestor_in(use->user, body) != work)
                return NULL;
        }
    }
    return work;
}

static Value *carried_by(const Op *loop, const Value *next)
{
    return loop_carried(loop, use_index(next->uses)).inside;
}

/* The arm that does something, if the other leaves the loop's values as they are; otherwise -1. */
static int busy_arm(const Op *loop, const Op *branch)
{
    for (int idle = 0; idle < 2; idle++) {
        const Block *arm = branch->regions[idle];
        bool rests = arm->first == arm->last;
        FOR_EACH (each, &branch->results)
            rests = rests && operand(arm->last, (*each)->index) == carried_by(loop, *each);
        if (rests)
            return !idle;
    }
    return -1;
}

typedef struct Filter {
    PassContext *cx;
    const Op *loop, *branch;
    int arm;
    bool upward;
} Filter;

static Value *in_range(const Filter *filter, Builder *b, Value *variable)
{
    Value *high = operand(filter->loop, 1);
    return build_binary(b, OP_LT, filter->upward ? variable : high, filter->upward ? high : variable);
}

static Value *is_idle(const Filter *filter, Builder *b, Value *variable)
{
    ValueMap map = {.arena = filter->cx->scratch};
    value_map_set(&map, argument(filter->loop->regions[0], 0), variable);
    for (const Op *op = filter->loop->regions[0]->first; op != filter->branch; op = op->next)
        op_clone(b, op, &map);
    Value *condition = value_map_apply(&map, operand(filter->branch, 0));
    Value *rests = filter->arm ? condition : build_unary(b, OP_NOT, condition);
    return build_binary(b, OP_AND, in_range(filter, b, variable), rests);
}

/* The first iteration from this one on that does something, or else the first past the end. */
static Value *seek(const Filter *filter, Builder *b, Value *from)
{
    Op *search = build_op(b, OP_WHILE, OPERANDS(is_idle(filter, b, from), from));
    Builder inside = builder_at_end(b->kernel, search->regions[0]);
    Value *next = build_binary(&inside, OP_ADD, block_add_argument(b->kernel, inside.block, from->type),
                               operand(filter->loop, 2));
    build_op(&inside, OP_YIELD, OPERANDS(is_idle(filter, &inside, next), next));
    return op_add_result(b->kernel, search, from->type);
}

static bool has_wgmma(const Block *block)
{
    FOR_OPS (op, block) {
        if (op->kind == OP_MMA && may_run_behind(op))
            return true;
    }
    return false;
}

Op *skip_idle_iterations(PassContext *cx, const Facts *facts, Op *loop)
{
    Op *branch = loop_direction(facts, loop) ? only_work(loop) : NULL;
    Filter filter = {cx, loop, branch, branch && branch->kind == OP_IF ? busy_arm(loop, branch) : -1,
                     loop_direction(facts, loop) > 0};
    if (filter.arm < 0 || !has_wgmma(branch->regions[filter.arm]))
        return loop;

    Kernel *kernel = cx->kernel;
    Builder b = builder_before(kernel, loop);
    Value *first = seek(&filter, &b, operand(loop, 0));
    Op *filtered = build_op(&b, OP_WHILE, OPERANDS(in_range(&filter, &b, first), first));
    op_add_result(kernel, filtered, first->type);
    b = builder_at_end(kernel, filtered->regions[0]);
    Value *variable = block_add_argument(kernel, b.block, first->type);
    IntFacts range = facts_of(facts, argument(loop->regions[0], 0));
    if (range.min >= 0) {
        variable = build_value(&b, OP_BOUND, variable->type, OPERANDS(variable));
        attr_set(kernel, variable->def, ATTR_MAX, range.max);
    }
    Value *next = seek(&filter, &b, build_binary(&b, OP_ADD, variable, operand(loop, 2)));
    Op *end = build_op(&b, OP_YIELD, OPERANDS(in_range(&filter, &b, next), next));

    b = builder_before(kernel, end);
    replace_uses(argument(loop->regions[0], 0), variable);
    FOR_EACH (each, &branch->results) {
        Carried carried = loop_carried(loop, use_index((*each)->uses));
        replace_uses(carried.inside, block_add_argument(kernel, b.block, (*each)->type));
        replace_uses(carried.result, op_add_result(kernel, filtered, (*each)->type));
        op_add_operand(kernel, filtered, carried.initial->value);
        op_add_operand(kernel, end, operand(branch->regions[filter.arm]->last, (*each)->index));
    }
    while (loop->regions[0]->first != branch)
        op_move(&b, loop->regions[0]->first);
    move_body(&b, branch->regions[filter.arm]);
    op_erase(loop);
    return filtered;
}

static bool has_small_count(const Facts *facts, const Op *loop)
{
    IntFacts low = facts_of(facts, operand(loop, 0));
    IntFacts high = facts_of(facts, operand(loop, 1));
    return loop_direction(facts, loop) > 0 && !argument(loop->regions[0], 0)->uses && low.min >= -INT32_MAX &&
           low.max <= INT32_MAX && high.min >= -INT32_MAX && high.max <= INT32_MAX - 1 + (low.min >= 0);
}

static Value *trip_count(Builder *b, const Op *loop)
{
    Value *length = build_binary(b, OP_SUB, operand(loop, 1), operand(loop, 0));
    return build_binary(b, OP_CDIV, build_binary(b, OP_MAX, length, build_i64(b, 0)), operand(loop, 2));
}

Op *merge_inner_loop(PassContext *cx, Facts *facts, Op *loop)
{
    Op *inner = only_work(loop);
    if (!inner || inner->kind != OP_FOR || inner != loop->regions[0]->first)
        return loop;
    inner = merge_inner_loop(cx, facts, inner);
    bool merges = has_small_count(facts, loop) && has_small_count(facts, inner) && has_wgmma(inner->regions[0]);
    FOR_EACH (each, &inner->results) {
        Value *outer = carried_by(loop, *each);
        merges &= has_one_use(outer) && loop_carried(inner, (*each)->index).initial->value == outer;
    }
    if (!merges)
        return loop;

    Builder b = builder_before(cx->kernel, loop);
    const Op *before = loop->prev;
    while (loop->regions[0]->first != inner)
        op_move(&b, loop->regions[0]->first); /* the count of a merge further in */
    Value *bounds[] = {build_i64(&b, 0), build_binary(&b, OP_MUL, trip_count(&b, loop), trip_count(&b, inner)),
                       build_i64(&b, 1)};
    for (const Op *op = before ? before->next : b.block->first; op != loop; op = op->next)
        facts_update(facts, op);
    for (int i = 0; i < LENGTH(bounds); i++)
        use_set(&inner->operands[i], bounds[i]);
    FOR_EACH (each, &inner->results) {
        Carried carried = loop_carried(loop, use_index((*each)->uses));
        use_set(loop_carried(inner, (*each)->index).initial, carried.initial->value);
        replace_uses(carried.result, *each);
    }
    op_move(&b, inner);
    op_erase(loop);
    return inner;
}

/* Moves `op` ahead of its branch with all that it needs from there, unless some of that cannot go. */
static bool lift(PassContext *cx, Op *op, const Op *branch, bool moves, int *budget)
{
    for (int i = 0; i < op->operand_count; i++) {
        Op *source = operand(op, i)->def;
        if (!source || source->block != op->block)
            continue;
        if (--*budget < 0 || op_is(source, CONTROL) || !(source->kind == OP_BUFFER || can_compute_early(source)) ||
            !lift(cx, source, branch, moves, budget))
            return false;
    }
    Builder b = builder_before(cx->kernel, (Op *)branch);
    if (moves)
        op_move(&b, op);
    return true;
}

/* Copies from both arms would be live together, and take twice the room. */
static bool has_idle_arm(const Op *branch)
{
    return branch->regions[0]->first == branch->regions[0]->last ||
           branch->regions[1]->first == branch->regions[1]->last;
}

void predicate_copies(PassContext *cx, Op *loop)
{
    FOR_OPS (branch, loop->regions[0]) {
        if (loop->kind != OP_FOR || branch->kind != OP_IF || op_contains(branch, LOOP) || !has_idle_arm(branch))
            continue;
        for (int arm = 0; arm < 2; arm++) {
            FOR_OPS (op, branch->regions[arm]) {
                if (!stays_in_buffer(op) || via_of(op) != VIA_CP_ASYNC || tensor_changes(op, operand(op, 0)) ||
                    !lift(cx, op, branch, false, &(int){MOST_ADDRESS_OPERATIONS}))
                    continue;
                lift(cx, op, branch, true, &(int){MOST_ADDRESS_OPERATIONS});
                Builder b = builder_before(cx->kernel, op);
                mask_access(cx->kernel, op, arm ? build_unary(&b, OP_NOT, operand(branch, 0)) : operand(branch, 0));
            }
        }
    }
}
