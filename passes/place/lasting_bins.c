/* A loop that only adds histograms to a sum keeps their bins in shared memory. They are cleared before it and read
 * after it, so that an iteration has no barrier, and a copy of the bins for each lane pays however few keys it counts.
 */
#include "ir/target/collection_space.h"
#include "ir/target/hardware_layouts.h"
#include "passes/place/place.h"

/* Adds the histograms that alone give `term`, on whichever side of a branch, and says whether that is all it is. */
static bool find_histograms(Arena *arena, const Value *term, Ops *found)
{
    Op *op = term->def;
    if (!op || !has_one_use(term) || op->block != term->uses->user->block)
        return false;
    if (op->kind == OP_IF)
        return find_histograms(arena, operand(op->regions[0]->last, term->index), found) &&
               find_histograms(arena, operand(op->regions[1]->last, term->index), found);
    if (op->kind == OP_CONVERT && elem_is(term->type.elem, CLASS_INTEGER) && elem_bytes(term->type.elem) == 4)
        return find_histograms(arena, operand(op, 0), found);
    PUSH(arena, found, op);
    return op->kind == OP_HISTOGRAM && !attr_has(op, ATTR_AXIS);
}

/* Takes the histograms out of the chain of additions from a carried value to its next, and gives them. */
static Ops take_terms(Arena *arena, Carried carried)
{
    Ops additions = {0};
    for (Value *sum = carried.inside; sum != carried.next->value; sum = result(sum->uses->user, 0)) {
        if (!has_one_use(sum) || sum->uses->user->kind != OP_ADD || sum->uses->user->block != carried.inside->block)
            return (Ops){0};
        PUSH(arena, &additions, sum->uses->user);
    }
    Ops histograms = {0};
    Value *sum = carried.inside;
    for (int i = 0; i < additions.count && has_one_use(carried.next->value); i++) {
        Op *add = additions.items[i];
        Ops more = histograms;
        if (find_histograms(arena, operand(add, operand(add, 0) == sum), &more)) {
            histograms = more;
            op_replace(add, sum);
        } else {
            sum = result(add, 0);
        }
    }
    return histograms;
}

/* `sum` and every column of the bins. Neighbouring bins start at different columns, and so in different banks. */
static Value *add_columns(Builder *b, Value *sum, Value *bins)
{
    Shape shape = sum->type.shape;
    Value *copies = build_i64(b, bins->type.shape.dim[1]);
    Op *loop = build_op(b, OP_FOR, OPERANDS(build_i64(b, 0), copies, build_i64(b, 1), sum));
    Builder body = builder_at_end(b->kernel, loop->regions[0]);
    Value *turn = block_add_argument(b->kernel, body.block, copies->type);
    Value *so_far = block_add_argument(b->kernel, body.block, sum->type);
    Value *rows = build_convert(&body, build_positions(&body, shape, 0), ELEM_I64);
    Value *last = build_i64(&body, bins->type.shape.dim[1] - 1);
    Access access = {bins,
                     2,
                     {rows, build_binary(&body, OP_AND, build_binary(&body, OP_ADD, rows, turn), last)},
                     {BOX_GATHER, BOX_GATHER},
                     .mask = build_bool(&body, true),
                     .value = build_const(&body, ELEM_I32, 0)};
    Value *column = build_convert(&body, result(build_access(&body, OP_EXTRACT, access), 0), sum->type.elem);
    build_op(&body, OP_YIELD, OPERANDS(build_binary(&body, OP_ADD, so_far, column)));
    return op_add_result(b->kernel, loop, sum->type);
}

static void keep_bins(Placer *placer, Op *loop, Carried carried)
{
    Kernel *kernel = placer->cx->kernel;
    Ops histograms = take_terms(placer->cx->scratch, carried);
    if (!histograms.count)
        return;
    int count = carried.result->type.shape.dim[0];
    Builder b = builder_before(kernel, loop);
    b.span = histograms.items[0]->span;
    Type type = {TYPE_SHARED, ELEM_I32, {2, {count + 1, bin_copies(count)}}, .shared = {.inner = 1}};
    Value *bins = build_value(&b, OP_BUFFER, type, NULL, 0);
    type.shape.dim[0] = 1;
    build_op(&b, OP_WRITE, OPERANDS(bins, build_broadcast(&b, build_const(&b, ELEM_I32, 0), type.shape)));
    build_op(&b, OP_BARRIER, NULL, 0); /* left to `sync`, each of these two would stand inside the loop that follows */
    FOR_EACH (each, &histograms) {
        b = builder_before(kernel, *each);
        build_op(&b, OP_COUNT, OPERANDS(bins, operand(*each, 0)));
    }
    b = builder_after(kernel, loop);
    b.span = bins->def->span;
    build_op(&b, OP_BARRIER, NULL, 0);
    Value *total = add_columns(&b, carried.result, bins);
    replace_uses(carried.result, total);
    use_set(loop_carried(total->def, 0).initial, carried.result);
}

void keep_bins_across_loops(Placer *placer)
{
    Ops loops = {0};
    FOR_NESTED_OPS (op, placer->launch->regions[0]) {
        if (op_is(op, LOOP) && op_contains(op, COLLECTS) && team_of(op).blocks == 1)
            PUSH(placer->cx->scratch, &loops, op);
    }
    FOR_EACH (loop, &loops) {
        for (int i = 0; i < (*loop)->results.count; i++)
            keep_bins(placer, *loop, loop_carried(*loop, i));
    }
}
