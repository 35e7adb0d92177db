/* Rewrites a block to follow its schedule, and tells each wait how many products may still run after it.
 *
 * With work a stage behind, the loop is rotated. The first iteration's stage 0 goes ahead of it, the last one's stage 1
 * follows it, and what passes from stage to stage is carried:
 *
 *     if any iteration runs {  stage 0 (first);  for the others { stage 0 (i), stage 1 (i - 1) };  stage 1 (last)  }
 *
 * Where only waits and releases are behind, nothing is repeated. The loop carries the sums as futures, and a flag keeps
 * the first iteration from releasing. */
#include "passes/schedule/schedule.h"

#include "passes/roles/pipeline.h"

/* Stages, as bits of a set. */
enum { CURRENT = 1 << STAGE_CURRENT, BEHIND = 1 << STAGE_BEHIND };

enum { LONGEST_EXCHANGE = 4 };

/* Without its waits, a chain of products would hold all their first operands at once. */
static bool frees_large_operand(const Node *wait)
{
    enum { LARGE_OPERAND_WORDS = 32 };
    Type a = operand(wait->partner->op, 0)->type;
    return a.kind == TYPE_TILE && register_words(a) >= LARGE_OPERAND_WORDS;
}

/* A wait with no result is kept only if it frees a large operand, or if a release depends on it. */
static bool is_needed(const Node *node)
{
    bool needed = !ends_product(node) || node->op->results.count || frees_large_operand(node);
    FOR_EACH (edge, &node->out)
        needed |= edge->to->op->kind == OP_RELEASE;
    return needed;
}

/* Sets the count of each wait, for a stretch of code that has the nodes of these stages. */
static void count_pending(Kernel *kernel, const Graph *graph, Nodes order, int stages)
{
    int *number = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    int total = 0;
    FOR_EACH (each, &order) {
        total += (*each)->op->kind == OP_MMA_ASYNC && (stages & 1 << (*each)->stage);
        number[*each - graph->nodes.items] = total;
    }
    FOR_EACH (each, &order) {
        const Node *wait = *each;
        if (!ends_product(wait))
            continue;
        int since = number[wait - graph->nodes.items] - number[wait->partner - graph->nodes.items];
        attr_set(kernel, wait->op, ATTR_PENDING, since + (wait->stage - wait->partner->stage) * total);
    }
}

static void bring_operands(const Graph *graph, Builder *to, const Op *op, bool *moved)
{
    FOR_OP_AND_NESTED (inner, op) {
        for (int i = 0; i < inner->operand_count; i++) {
            const Node *source = node_of(graph, operand(inner, i));
            if (!source || !source->floating || moved[source - graph->nodes.items])
                continue;
            moved[source - graph->nodes.items] = true;
            bring_operands(graph, to, source->op, moved);
            op_move(to, source->op);
        }
    }
}

static void reorder(Kernel *kernel, const Graph *graph, Nodes order)
{
    count_pending(kernel, graph, order, CURRENT | BEHIND);
    bool *moved = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    Builder end = builder_before(kernel, graph->block->last);
    FOR_EACH (each, &order) {
        bring_operands(graph, &end, (*each)->op, moved);
        op_move(&end, (*each)->op);
        if (!is_needed(*each))
            op_erase((*each)->op);
    }
    bring_operands(graph, &end, graph->block->last, moved);
}

/* Carries the future itself in place of the tile that `wait` gave, and has `last` wait for it after the loop. */
static void carry_future(Kernel *kernel, Op *loop, Op *wait, Op *last)
{
    Carried carried = loop_carried(loop, forwarding_of(result(wait, 0)->uses).index);
    Builder b = builder_before(kernel, loop);
    carried.inside->type.kind = TYPE_FUTURE;
    use_set(carried.initial, build_value(&b, OP_READY, carried.inside->type, OPERANDS(carried.initial->value)));
    use_set(carried.next, operand(wait, 0));
    op_remove_result(wait, 0);
    op_remove_operand(wait, 0);

    replace_uses(carried.result, op_add_result(kernel, last, carried.result->type));
    carried.result->type.kind = TYPE_FUTURE;
    op_add_operand(kernel, last, carried.result);
}

/* Moves `op` under the condition: into the branch just ahead of `at`, if that is for the same one. */
static void put_under(Builder at, Value *condition, Op *op)
{
    Op *branch = at.before->prev;
    if (!branch || branch->kind != OP_IF || operand(branch, 0) != condition) {
        branch = build_op(&at, OP_IF, OPERANDS(condition));
        close_regions(at.kernel, branch);
    }
    Builder inside = builder_before(at.kernel, branch->regions[0]->last);
    op_move(&inside, op);
}

static void keep_in_flight(Kernel *kernel, const Graph *graph, Nodes order)
{
    Op *loop = graph->loop;
    Builder before = builder_before(kernel, loop);
    Builder after = builder_after(kernel, loop);
    Op *last = build_wait(&after, 0);
    op_add_operand(kernel, loop, build_bool(&before, false));
    op_add_operand(kernel, graph->block->last, build_bool(&before, true));
    Value *started = block_add_argument(kernel, graph->block, type_scalar(ELEM_BOOL));
    Value *ran = op_add_result(kernel, loop, started->type);

    FOR_EACH (each, &order) {
        Op *op = (*each)->op;
        if ((*each)->stage == STAGE_BEHIND && op->kind == OP_WAIT) {
            carry_future(kernel, loop, op, last);
        } else if ((*each)->stage == STAGE_BEHIND) {
            put_under(after, ran, op_clone(&before, op, &(ValueMap){.arena = graph->arena}));
            put_under(builder_before(kernel, op), started, op);
        }
        if ((*each)->stage == STAGE_BEHIND)
            attr_set(kernel, op, ATTR_STAGE, STAGE_BEHIND);
    }
}

typedef enum { PROLOGUE, BODY, EPILOGUE } Part;

typedef struct Rotation {
    const Graph *graph;
    Nodes order;
    Op *loop;            /* the new one */
    Builder at[3];       /* by part */
    ValueMap made[3][2]; /* by part and stage: what stands there for each value of the old body */
    ValueMap carried;    /* the argument that holds a value of stage 0 from the iteration before */
    Values passing;      /* those values, in the arguments' order */
} Rotation;

static Value *version(Rotation *r, Part part, int stage, Value *value);

/* The value as stage 0 had it in the iteration before the body's, or in the last. */
static Value *previous(Rotation *r, Part part, Value *value)
{
    Kernel *kernel = r->at[BODY].kernel;
    Value *inside = value_map_find(&r->carried, value);
    if (!inside) {
        inside = block_add_argument(kernel, r->loop->regions[0], value->type);
        value_map_set(&r->carried, value, inside);
        PUSH(r->graph->arena, &r->passing, value);
        op_add_operand(kernel, r->loop, version(r, PROLOGUE, STAGE_CURRENT, value));
        op_add_result(kernel, r->loop, value->type);
    }
    return part == BODY ? inside : result(r->loop, inside->index - (r->loop->kind == OP_FOR));
}

static Op *copy_op(Rotation *r, Part part, int stage, const Op *op)
{
    ValueMap *made = &r->made[part][stage];
    FOR_OP_AND_NESTED (inner, op) {
        for (int i = 0; i < inner->operand_count; i++) {
            if (value_block(operand(inner, i)) == r->graph->block)
                value_map_set(made, operand(inner, i), version(r, part, stage, operand(inner, i)));
        }
    }
    return op_clone(&r->at[part], op, made);
}

static Value *version(Rotation *r, Part part, int stage, Value *value)
{
    Value *made = value_block(value) == r->graph->block ? value_map_find(&r->made[part][stage], value) : value;
    if (made)
        return made;
    const Node *node = node_of(r->graph, value);
    if (node && node->floating)
        return result(copy_op(r, part, stage, node->op), value->index);
    if (stage == STAGE_BEHIND)
        return previous(r, part, value);
    Carried carried = carried_in(r->graph, value);
    return part == PROLOGUE ? carried.initial->value : version(r, part, STAGE_BEHIND, carried.next->value);
}

static void copy_stages(Rotation *r, Part part, int stages)
{
    Kernel *kernel = r->at[part].kernel;
    count_pending(kernel, r->graph, r->order, stages);
    FOR_EACH (each, &r->order) {
        const Node *node = *each;
        if (!(stages & 1 << node->stage) || !is_needed(node))
            continue;
        Op *copy = copy_op(r, part, node->stage, node->op);
        if (part == BODY && node->stage == STAGE_BEHIND)
            attr_set(kernel, copy, ATTR_STAGE, STAGE_BEHIND);
    }
}

/* Puts a branch around the old loop's place, which gives its results, and says whether any iteration runs. */
static Op *guard_loop(Kernel *kernel, Op *loop, bool upward)
{
    Builder b = builder_before(kernel, loop);
    Value *runs = loop->kind == OP_WHILE
                      ? operand(loop, 0)
                      : build_binary(&b, OP_LT, operand(loop, upward ? 0 : 1), operand(loop, upward ? 1 : 0));
    Op *branch = build_op(&b, OP_IF, OPERANDS(runs));
    close_regions(kernel, branch);
    FOR_EACH (each, &loop->results) {
        replace_uses(*each, op_add_result(kernel, branch, (*each)->type));
        op_add_operand(kernel, branch->regions[1]->last, loop_carried(loop, (*each)->index).initial->value);
    }
    return branch;
}

static void open_loop(Rotation *r)
{
    Op *old = r->graph->loop;
    Builder *b = &r->at[PROLOGUE];
    if (old->kind == OP_WHILE) {
        r->loop = build_op(b, OP_WHILE, OPERANDS(version(r, PROLOGUE, 0, operand(r->graph->block->last, 0))));
    } else {
        Value *second = build_binary(b, OP_ADD, operand(old, 0), operand(old, 2));
        r->loop = build_op(b, OP_FOR, OPERANDS(second, operand(old, 1), operand(old, 2)));
        value_map_set(&r->made[BODY][STAGE_CURRENT], argument(r->graph->block, 0),
                      block_add_argument(b->kernel, r->loop->regions[0], second->type));
    }
    attrs_copy(b->kernel, r->loop, old);
    r->loop->remarks = old->remarks;
    r->at[EPILOGUE] = *b;
    r->at[BODY] = builder_at_end(b->kernel, r->loop->regions[0]);
    b->before = r->loop;
}

static Op *rotate(Kernel *kernel, const Graph *graph, Nodes order)
{
    Op *old = graph->loop;
    Op *branch = guard_loop(kernel, old, graph->direction > 0);
    Rotation r = {graph, order, .carried = {.arena = graph->arena}};
    for (int i = 0; i < 3 * 2; i++)
        r.made[i / 2][i % 2].arena = graph->arena;
    r.at[PROLOGUE] = builder_before(kernel, branch->regions[0]->last);
    r.at[PROLOGUE].span = old->span;
    if (old->kind == OP_FOR)
        value_map_set(&r.made[PROLOGUE][STAGE_CURRENT], argument(graph->block, 0), operand(old, 0));

    copy_stages(&r, PROLOGUE, CURRENT);
    open_loop(&r);
    copy_stages(&r, BODY, CURRENT | BEHIND);
    copy_stages(&r, EPILOGUE, BEHIND);
    for (int i = 0; i < old->results.count; i++)
        op_add_operand(kernel, branch->regions[0]->last,
                       version(&r, EPILOGUE, STAGE_BEHIND, loop_carried(old, i).next->value));

    Values yielded = {0};
    if (old->kind == OP_WHILE)
        PUSH(graph->arena, &yielded, version(&r, BODY, STAGE_CURRENT, operand(graph->block->last, 0)));
    for (int i = 0; i < r.passing.count; i++) {
        Value *next = version(&r, BODY, STAGE_CURRENT, r.passing.items[i]);
        PUSH(graph->arena, &yielded, next);
    }
    build_op(&r.at[BODY], OP_YIELD, yielded.items, yielded.count);
    op_erase(old);
    return r.loop;
}

bool has_prologue(const Graph *graph)
{
    FOR_EACH (node, &graph->nodes) {
        if (node->stage == STAGE_BEHIND && node->op->kind != OP_WAIT && node->op->kind != OP_RELEASE)
            return true;
    }
    return false;
}

/* ptxas 13.0 may forget across iterations that a sum has retired, and then stops every product where that sum is next
 * read. A wait at the top, where nothing runs, reminds it. */
static Op *recall_retired_sums(Kernel *kernel, Op *loop)
{
    bool is_read = false;
    for (int i = 0; loop && i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        const Value *next = carried.next->value;
        while (next->def && is_renaming(next->def) && next->def->operand_count)
            next = operand(next->def, 0);
        FOR_USES (use, carried.inside)
            is_read |= defined_by(next, OP_WAIT) && use->user->kind != OP_MMA_ASYNC;
    }
    if (is_read) {
        Builder b = builder_at_start(kernel, loop->regions[0]);
        build_wait(&b, 0);
    }
    return loop;
}

/* The carried value in whose registers this one's next value lies, through any products that add to it; or -1. */
static int passed_from(const Op *loop, int index)
{
    const Value *value = loop_carried(loop, index).next->value;
    while (defined_by(value, OP_WAIT) || defined_by(value, OP_MMA_ASYNC))
        value = operand(value->def, value->def->kind == OP_WAIT ? value->index : 2);
    return value->block == loop->regions[0] && register_words(value->type) ? value->index - 1 : -1;
}

/* Sums that change places in each iteration would be copied, for which ptxas runs every wgmma by itself. After so many
 * iterations they are back where they were. */
static void unroll_exchanges(Kernel *kernel, Op *loop)
{
    for (int i = 0; loop && loop->kind == OP_FOR && !attr_has(loop, ATTR_UNROLL) && i < loop->results.count; i++) {
        int period = 1;
        int from = passed_from(loop, i);
        for (; from >= 0 && from != i && period < LONGEST_EXCHANGE; period++)
            from = passed_from(loop, from);
        if (from == i && period > 1 && defined_by(loop_carried(loop, i).next->value, OP_WAIT))
            attr_set(kernel, loop, ATTR_UNROLL, period);
    }
}

Op *expand(Kernel *kernel, const Graph *graph, Nodes order)
{
    if (has_prologue(graph))
        return recall_retired_sums(kernel, rotate(kernel, graph, order));
    bool carries = false;
    FOR_EACH (node, &graph->nodes)
        carries |= node->stage == STAGE_BEHIND;
    reorder(kernel, graph, order);
    if (carries)
        keep_in_flight(kernel, graph, order);
    unroll_exchanges(kernel, graph->loop);
    return recall_retired_sums(kernel, graph->loop);
}
