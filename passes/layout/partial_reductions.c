/* A reduction that may take its elements in any order can stop short, at what each thread or each warp holds, and be
 * finished by another. That allows two savings:
 *
 * - If a loop only accumulates it, the loop carries each thread's own part, and threads trade once, afterwards. A sum
 *   that starts at 0 may be rescaled on the way, as an online softmax's is.
 * - Reductions that do not depend on each other are finished together, behind one barrier.
 *
 * What still crosses warps in a loop uses two spaces by turns, and so needs no second barrier before it writes again.
 */
#include "passes/layout/partial_reductions.h"

#include "ir/core/scalar.h"
#include "ir/target/shared_geometry.h"

#include <math.h>

enum {
    MOST_MERGED = 8,
    FARTHEST = 128 /* operations between two of them */,
    ALTERNATING_BYTES = 2048 /* in a launch */
};

/* A part that is all padding would have no value. */
static bool can_stop_short(const Op *op)
{
    if (op->kind != OP_REDUCE || !attr_has(op, ATTR_COMMUTATIVE) || attr_has(op, ATTR_WITHIN) || op_contains(op, LOOP))
        return false;
    Type tile = operand(op, 0)->type;
    int axis = (int)attr_int(op, ATTR_AXIS, 0);
    return layout_reach(tile.layout, axis) == tile.shape.dim[axis];
}

static Type partial_type(Arena *arena, const Op *reduce, int index, Within within)
{
    Type type = operand(reduce, index)->type;
    int axis = (int)attr_int(reduce, ATTR_AXIS, 0);
    type.layout = layout_fold(arena, type.layout, axis, (Level)within);
    type.shape.dim[axis] = layout_reach(type.layout, axis);
    return type;
}

/* Builds the first part of a reduction, which is left to finish that. */
static Op *stop_short(PassContext *cx, Op *reduce, Within within)
{
    Builder b = builder_before(cx->kernel, reduce);
    Op *partial = op_clone(&b, reduce, &(ValueMap){.arena = cx->scratch});
    attr_set(cx->kernel, partial, ATTR_WITHIN, within);
    attr_remove(reduce, ATTR_FUSED);
    FOR_EACH (each, &partial->results) {
        (*each)->type = partial_type(cx->kernel->arena, reduce, (*each)->index, within);
        use_set(&reduce->operands[(*each)->index], *each);
    }
    return partial;
}

/* What leaves any element as it is. */
static bool find_identity(OpKind kind, Elem elem, uint64_t *bits)
{
    bool is_float = elem_is(elem, CLASS_FLOAT);
    switch (kind) {
    case OP_ADD: *bits = is_float ? scalar_from_double(elem, -0.0) : 0; return true;
    case OP_MAX: *bits = is_float ? scalar_from_double(elem, -INFINITY) : scalar_min(elem); return true;
    case OP_MIN: *bits = is_float ? scalar_from_double(elem, INFINITY) : scalar_max(elem); return true;
    case OP_MINNUM:
    case OP_MAXNUM: *bits = scalar_from_double(elem, NAN); return true;
    case OP_OR:
    case OP_XOR: *bits = 0; return true;
    case OP_AND: *bits = scalar_wrap(elem, elem == ELEM_BOOL ? 1 : UINT64_MAX); return true;
    default: return false;
    }
}

/* `carried = carried + reshape(reduce(x))`, or the like, with no other use of any of them. */
typedef struct Accumulation {
    Op *update;
    Op *scaling; /* the `mul` or `fma` by which a sum is rescaled first, or null */
    OpKind kind; /* of the update; `add` for an `fma` */
    Ops steps;   /* from the reduction's result to the update's operand, last first */
    Op *reduce;
    uint64_t identity;
} Accumulation;

/* In 16 bits, the parts would gather more error than their sum. */
static bool rescales(const Use *use, Carried carried)
{
    const Op *op = use->user;
    return (op->kind == OP_MUL || (op->kind == OP_FMA && use_index(use) < 2)) && has_one_use(result(op, 0)) &&
           op->block == carried.inside->block && is_constant(carried.initial->value, 0) &&
           elem_is(carried.inside->type.elem, CLASS_FLOAT) && elem_bytes(carried.inside->type.elem) >= 4;
}

static bool find_accumulation(Arena *arena, Op *loop, Carried carried, Accumulation *found)
{
    Op *update = found->update = carried.next->value->def;
    if (!update || !has_one_use(carried.inside) || !has_one_use(carried.next->value) ||
        update->block != loop->regions[0])
        return false;
    const Use *use = carried.inside->uses;
    if (rescales(use, carried)) {
        found->scaling = use->user;
        use = use->user == update ? use : result(use->user, 0)->uses;
    }
    found->kind = found->scaling && found->scaling == update && update->kind == OP_FMA ? OP_ADD : update->kind;
    if (use->user != update || (found->scaling && found->kind != OP_ADD) ||
        !find_identity(found->kind, carried.inside->type.elem, &found->identity))
        return false;
    Value *term = operand(update, update->kind == OP_FMA ? 2 : 1 - use_index(use));
    for (; has_one_use(term) && term->def && term->def->block == update->block; term = operand(term->def, 0)) {
        Op *op = found->reduce = term->def;
        if (op->kind != OP_RESHAPE && (found->scaling || (op->kind != OP_RELAYOUT && op->kind != OP_PERMUTE)))
            return can_stop_short(op) && combines_by(op, found->kind) &&
                   layout_span(operand(op, 0)->type.layout, (int)attr_int(op, ATTR_AXIS, 0), LEVEL_LANE) > 0;
        PUSH(arena, &found->steps, op);
    }
    return false;
}

/* Gives the loop's value for the next iteration, which is a tile of `parts`. */
static Value *rescale_parts(Builder *b, Carried carried, const Accumulation *accumulation, Value *parts)
{
    Value *factor = operand(accumulation->scaling, 1 - use_index(carried.inside->uses));
    if (!type_is_scalar(factor->type)) {
        factor = build_value(b, OP_RESHAPE, result(accumulation->reduce, 0)->type, OPERANDS(factor));
        factor = build_value(b, OP_BROADCAST, parts->type, OPERANDS(factor));
    }
    return build_value(b, OP_FMA, parts->type, OPERANDS(carried.inside, factor, parts));
}

static void finish_after_loop(PassContext *cx, Op *loop, Carried carried, const Accumulation *accumulation)
{
    Op *update = accumulation->update;
    Op *partial = stop_short(cx, accumulation->reduce, WITHIN_THREAD);
    Type parts = result(partial, 0)->type;
    Value *initial = carried.initial->value;
    Builder b = builder_before(cx->kernel, loop);
    use_set(carried.initial,
            build_value(&b, OP_BROADCAST, parts, OPERANDS(build_const(&b, parts.elem, accumulation->identity))));

    b = builder_after(cx->kernel, loop);
    replace_uses(carried.result, result(update, 0));
    use_set(&accumulation->reduce->operands[0], carried.result);
    op_move(&b, accumulation->reduce);
    for (int i = accumulation->steps.count - 1; i >= 0; i--)
        op_move(&b, accumulation->steps.items[i]);
    carried.inside->type = carried.result->type = parts;
    Builder inside = builder_before(cx->kernel, loop->regions[0]->last);
    inside.span = update->span;
    if (accumulation->scaling) {
        use_set(carried.next, rescale_parts(&inside, carried, accumulation, result(partial, 0)));
        op_replace(update, result(accumulation->steps.count ? accumulation->steps.items[0] : accumulation->reduce, 0));
        if (accumulation->scaling != update)
            op_erase(accumulation->scaling);
        return;
    }
    op_move(&b, update);
    replace_uses(carried.inside, initial);
    inside = builder_after(cx->kernel, partial);
    use_set(carried.next, build_value(&inside, update->kind, parts, OPERANDS(carried.inside, result(partial, 0))));
}

/* Inner loops come first, so that a sum can leave several. */
static void defer_accumulations(PassContext *cx, Block *block)
{
    FOR_OPS (op, block) {
        for (int i = 0; i < op_info[op->kind].regions && op_is(op, CONTROL); i++)
            defer_accumulations(cx, op->regions[i]);
        for (int i = 0; op_is(op, LOOP) && i < op->results.count; i++) {
            Accumulation accumulation = {0};
            if (find_accumulation(cx->scratch, op, loop_carried(op, i), &accumulation))
                finish_after_loop(cx, op, loop_carried(op, i), &accumulation);
        }
    }
}

static bool crosses_warps(const Op *op)
{
    return can_stop_short(op) && fold_round_words(op) > 0;
}

static bool trade_alike(Arena *arena, const Op *a, const Op *b)
{
    Type first = partial_type(arena, a, 0, WITHIN_WARP);
    Type second = partial_type(arena, b, 0, WITHIN_WARP);
    return attr_int(a, ATTR_AXIS, 0) == attr_int(b, ATTR_AXIS, 0) && shape_equal(first.shape, second.shape) &&
           layout_equal(first.layout, second.layout) && a->operand_count + b->operand_count <= MOST_MERGED;
}

static bool uses_any(const Op *op, Ops defs)
{
    for (int i = 0; i < op->operand_count; i++) {
        FOR_EACH (def, &defs) {
            if (operand(op, i)->def == *def)
                return true;
        }
    }
    return false;
}

/* The next reduction that `waiting`'s first could wait for. What would have to wait with it is added there. */
static Op *find_partner(Arena *arena, Ops *waiting)
{
    Op *reduce = waiting->items[0];
    Op *op = reduce->next;
    for (int distance = 0; op && !op_is(op, CONTROL | EXPLICIT) && distance < FARTHEST; op = op->next, distance++) {
        if (!uses_any(op, *waiting)) {
            if (crosses_warps(op) && trade_alike(arena, reduce, op))
                return op;
        } else if (op_is(op, ELEMENTWISE | REARRANGES) || op_moves(op)) {
            PUSH(arena, waiting, op);
        } else {
            return NULL;
        }
    }
    return NULL;
}

/* One reduction of the operands of both, each by its own function. */
static Op *build_joint(Builder *b, Arena *scratch, Op *const *pair)
{
    Op *joint = build_op(b, OP_REDUCE, NULL, 0);
    attrs_copy(b->kernel, joint, pair[0]);
    ValueMap map = {.arena = scratch};
    for (int side = 0; side < 2; side++) {
        for (int n = 0; n < 2; n++) {
            for (int i = 0; i < pair[n]->operand_count; i++) {
                Value *own = argument(pair[n]->regions[0], side * pair[n]->operand_count + i);
                value_map_set(&map, own, block_add_argument(b->kernel, joint->regions[0], own->type));
            }
        }
    }
    Builder inside = builder_at_end(b->kernel, joint->regions[0]);
    Values yielded = {0};
    for (int n = 0; n < 2; n++) {
        Block *region = pair[n]->regions[0];
        for (Op *op = region->first; op != region->last; op = op->next)
            op_clone(&inside, op, &map);
        for (int i = 0; i < pair[n]->operand_count; i++) {
            PUSH(scratch, &yielded, value_map_apply(&map, operand(region->last, i)));
            op_add_operand(b->kernel, joint, operand(pair[n], i));
            replace_uses(result(pair[n], i), op_add_result(b->kernel, joint, result(pair[n], i)->type));
        }
    }
    build_op(&inside, OP_YIELD, yielded.items, yielded.count);
    return joint;
}

/* Returns the joint reduction, or null. */
static Op *merge_with_next(PassContext *cx, Op *reduce)
{
    Ops waiting = {0};
    PUSH(cx->scratch, &waiting, reduce);
    Op *pair[2] = {reduce, find_partner(cx->scratch, &waiting)};
    if (!pair[1])
        return NULL;
    for (int n = 0; n < 2; n++) {
        if (!layout_equal(operand(pair[n], 0)->type.layout, partial_type(cx->scratch, pair[n], 0, WITHIN_WARP).layout))
            stop_short(cx, pair[n], WITHIN_WARP);
    }
    Builder b = builder_before(cx->kernel, pair[1]);
    Op *joint = build_joint(&b, cx->scratch, pair);
    for (int i = 1; i < waiting.count; i++)
        op_move(&b, waiting.items[i]);
    op_erase(pair[0]);
    op_erase(pair[1]);
    return joint;
}

static bool is_in_loop(const Op *op)
{
    return op_enclosing(op, OP_FOR) || op_enclosing(op, OP_WHILE);
}

void economize_reductions(PassContext *cx, Op *launch)
{
    defer_accumulations(cx, launch->regions[0]);
    FOR_NESTED_OPS (op, launch->regions[0]) {
        for (Op *joint = op; joint && crosses_warps(joint); joint = merge_with_next(cx, joint))
            op = joint;
    }
    int bytes = 0;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op->kind != OP_REDUCE || !attr_has(op, ATTR_COMMUTATIVE) || !fold_round_words(op) ||
            fold_crosses_blocks(op) || !is_in_loop(op) || bytes + 2 * op_space(op).bytes > ALTERNATING_BYTES)
            continue;
        attr_set(cx->kernel, op, ATTR_ALTERNATES, true);
        bytes += op_space(op).bytes;
    }
}
