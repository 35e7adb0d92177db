/* Delays a loop's last product by one iteration, so that it runs under the work that follows the first.
 *
 *     before:  s = first(j);  wait s;  p = work(s);  sum = last(p, j);  wait sum
 *     after:   s = first(j);  sum = last(p, j - 1);  wait s;  p = work(s);  wait sum
 *
 * The first iteration goes ahead of the loop without its last product, and one more of those follows the loop. With
 * several warpgroups, they also take turns to start their products: one's then run under another's work. */
#include "ir/analysis/facts.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/registers.h"
#include "passes/schedule/pipeline.h"

enum { SPARE_REGISTERS = 32 /* beside the tiles in flight */ };

typedef struct Delay {
    PassContext *cx;
    Op *loop;
    Op *first_wait, *last_wait;
    Ops tail;      /* the last products, with the receives before them and the wait and releases after */
    Values inputs; /* the tiles that the tail takes from the rest of the body */
    int products;  /* in the tail */
} Delay;

static bool is_listed(Ops ops, const Op *op)
{
    FOR_EACH (each, &ops) {
        if (*each == op)
            return true;
    }
    return false;
}

/* Whether `op` only gets a product its operands from a channel. */
static bool receives(const Op *op)
{
    return op->kind == OP_RECEIVE || op->kind == OP_SLOT ||
           (op_is(op, REARRANGES) && result(op, 0)->type.kind == TYPE_SHARED);
}

static bool find_tail(Delay *delay)
{
    Block *body = delay->loop->regions[0];
    Op *op = body->last->prev;
    while (op && op->kind == OP_RELEASE)
        op = op->prev;
    if (!op || op->kind != OP_WAIT || op->results.count != 1 || !has_one_use(result(op, 0)) ||
        result(op, 0)->uses->user != body->last)
        return false;
    delay->last_wait = op;
    Op *start = op;
    while (start->prev && (start->prev->kind == OP_MMA_ASYNC || receives(start->prev)))
        start = start->prev;
    for (op = start; op != body->last; op = op->next) {
        PUSH(delay->cx->scratch, &delay->tail, op);
        delay->products += op->kind == OP_MMA_ASYNC;
    }
    for (op = body->first; op != start && op->kind != OP_WAIT;)
        op = op->next;
    delay->first_wait = op;
    return op != start && delay->products > 0;
}

static bool receives_from(Ops tail, const Value *channel)
{
    FOR_EACH (each, &tail) {
        if ((*each)->kind == OP_RECEIVE && operand(*each, 0) == channel)
            return true;
    }
    return false;
}

/* Only tiles in registers can be carried to the next iteration; a slot would have to be held. And the tail's own
 * channels need a spare slot, since the producer may fill theirs for an iteration before those of its first product. */
static bool find_inputs(Delay *delay)
{
    FOR_EACH (each, &delay->tail) {
        if ((*each)->kind == OP_RELEASE &&
            !(receives_from(delay->tail, operand(*each, 0)) && has_spare_slot(operand(*each, 0)->def)))
            return false;
        for (int i = 0; i < (*each)->operand_count; i++) {
            Value *value = operand(*each, i);
            if (!defined_inside(value, delay->loop) || is_listed(delay->tail, value->def))
                continue;
            if (value->type.kind != TYPE_TILE || type_is_scalar(value->type))
                return false;
            PUSH(delay->cx->scratch, &delay->inputs, value);
        }
    }
    return true;
}

static Carried carried_sum(const Delay *delay)
{
    return loop_carried(delay->loop, use_index(result(delay->last_wait, 0)->uses));
}

/* A tile in shared memory may have been released by then. */
static bool may_move_down(const Op *op)
{
    bool reads_shared = false;
    for (int i = 0; i < op->operand_count; i++)
        reads_shared |= operand(op, i)->type.kind == TYPE_SHARED;
    return op_is(op, PURE) && !reads_shared;
}

/* The operations that must now follow the last wait: those that use the sum, and those that fill the registers which
 * the product in flight still reads. False if one of them cannot move there. */
static bool find_late(const Delay *delay, Ops *late)
{
    Dependents dependents = dependents_create(delay->cx->scratch, delay->cx->kernel);
    const Value *sum = carried_sum(delay).inside;
    for (Op *op = delay->loop->regions[0]->first; op != delay->tail.items[0]; op = op->next) {
        bool uses_sum = false;
        FOR_OP_AND_NESTED (inner, op) {
            for (int i = 0; i < inner->operand_count; i++)
                uses_sum |= operand(inner, i) == sum || dependents.marked[operand(inner, i)->id];
        }
        if (op_contains(op, WRITES) || op->kind == OP_PRINT || (uses_sum && !may_move_down(op)))
            return false;
        bool fills =
            op->kind == OP_CONVERT && has_one_use(result(op, 0)) && is_listed(delay->tail, result(op, 0)->uses->user);
        if (uses_sum || fills)
            PUSH(delay->cx->scratch, late, op);
        for (int i = 0; uses_sum && i < op->results.count; i++)
            dependents.marked[result(op, i)->id] = true;
    }
    return true;
}

static bool fits_registers(const Delay *delay)
{
    int bytes = 0;
    FOR_EACH (input, &delay->inputs)
        bytes += shape_elements((*input)->type.shape) * elem_bytes((*input)->type.elem);
    for (const Op *op = delay->first_wait; op; op = op->prev) {
        if (op->kind == OP_MMA_ASYNC && operand(op, 2)->type.kind == TYPE_TILE)
            bytes += shape_elements(result(op, 0)->type.shape) * 4;
    }
    return bytes / 4 / (team_of(delay->loop).warps * WARP_LANES) + SPARE_REGISTERS <= thread_registers(delay->loop);
}

/* Copies the body without its tail to `b`, as the first iteration, and starts the loop from what that gives. */
static void peel(const Delay *delay, Builder *b)
{
    Op *loop = delay->loop;
    Block *body = loop->regions[0];
    ValueMap map = {.arena = delay->cx->scratch};
    value_map_set(&map, argument(body, 0), operand(loop, 0));
    for (int i = 0; i < loop->results.count; i++)
        value_map_set(&map, loop_carried(loop, i).inside, loop_carried(loop, i).initial->value);
    for (const Op *op = body->first; op != delay->tail.items[0]; op = op->next)
        op_clone(b, op, &map);

    use_set(&loop->operands[0], build_binary(b, OP_ADD, operand(loop, 0), operand(loop, 2)));
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        if (carried.next->value->def != delay->last_wait)
            use_set(carried.initial, value_map_apply(&map, carried.next->value));
    }
    FOR_EACH (input, &delay->inputs)
        op_add_operand(b->kernel, loop, value_map_apply(&map, *input));
}

/* Carries the tail's inputs, and copies the tail to `b`, after the loop. Gives the final sum. */
static Value *carry_inputs(const Delay *delay, Builder *b)
{
    Block *body = delay->loop->regions[0];
    ValueMap inside = {.arena = delay->cx->scratch};
    ValueMap after = {.arena = delay->cx->scratch};
    FOR_EACH (input, &delay->inputs) {
        op_add_operand(b->kernel, body->last, *input);
        value_map_set(&inside, *input, block_add_argument(b->kernel, body, (*input)->type));
        value_map_set(&after, *input, op_add_result(b->kernel, delay->loop, (*input)->type));
    }
    FOR_EACH (each, &delay->tail) {
        op_clone(b, *each, &after);
        for (int i = 0; i < (*each)->operand_count; i++)
            use_set(&(*each)->operands[i], value_map_apply(&inside, operand(*each, i)));
    }
    return value_map_find(&after, result(delay->last_wait, 0));
}

static bool retires_one_before(const Op *wait, const Op *point)
{
    for (const Op *op = point; op; op = op->prev) {
        if (op == operand(wait, 0)->def)
            return true;
    }
    return false;
}

static void reorder(const Delay *delay, Ops late)
{
    Kernel *kernel = delay->cx->kernel;
    for (Op *op = delay->first_wait; op != delay->last_wait; op = op->next) {
        if (op->kind == OP_WAIT && retires_one_before(op, delay->first_wait))
            attr_set(kernel, op, ATTR_PENDING, attr_int(op, ATTR_PENDING, 0) + delay->products);
    }
    Builder b = builder_before(kernel, delay->first_wait);
    for (Op **each = delay->tail.items; *each != delay->last_wait; each++)
        op_move(&b, *each);
    b = builder_before(kernel, delay->loop->regions[0]->last);
    FOR_EACH (each, &late)
        op_move(&b, *each);
}

static void take_turns(Kernel *kernel, Op *first_wait)
{
    Op *start = first_wait;
    for (Op *op = first_wait; op; op = op->prev)
        start = op->kind == OP_MMA_ASYNC ? op : start;
    Builder b = builder_before(kernel, start);
    build_op(&b, OP_TAKE_TURN, NULL, 0);
    b = builder_before(kernel, first_wait);
    build_op(&b, OP_PASS_TURN, NULL, 0);
}

static void delay_tail(const Delay *delay, Ops late)
{
    Kernel *kernel = delay->cx->kernel;
    Op *loop = delay->loop;
    Carried sum = carried_sum(delay);
    Builder b = builder_before(kernel, loop);
    Op *branch = build_op(&b, OP_IF, OPERANDS(build_binary(&b, OP_LT, operand(loop, 0), operand(loop, 1))));
    close_regions(kernel, branch);
    FOR_EACH (each, &loop->results) {
        replace_uses(*each, op_add_result(kernel, branch, (*each)->type));
        op_add_operand(kernel, branch->regions[0]->last, *each);
        op_add_operand(kernel, branch->regions[1]->last, loop_carried(loop, (*each)->index).initial->value);
    }

    b = builder_before(kernel, branch->regions[0]->last);
    peel(delay, &b);
    op_move(&b, loop);
    replace_uses(sum.result, carry_inputs(delay, &b));
    replace_uses(sum.inside, result(delay->last_wait, 0));
    reorder(delay, late);
}

void delay_last_product(PassContext *cx, Op *loop)
{
    Delay delay = {.cx = cx, .loop = loop};
    Ops late = {0};
    if (attr_has(loop, ATTR_POINTS) || !find_tail(&delay) || !find_inputs(&delay) || !find_late(&delay, &late) ||
        !fits_registers(&delay))
        return;
    const Facts *facts = facts_compute(cx->scratch, cx->kernel);
    IntFacts step = facts_of(facts, operand(loop, 2));
    if (step.min <= 0 || facts_of(facts, operand(loop, 1)).max > INT64_MAX - step.max)
        return;
    delay_tail(&delay, late);
    if (team_of(loop).warps > WARPGROUP_WARPS)
        take_turns(cx->kernel, delay.first_wait);
}
