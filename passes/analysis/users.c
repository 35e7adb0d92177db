/* Questions about who uses a value, and when. */
#include "passes/pass.h"

enum { MOST_STEPS = 32 };

Ops collect_ops(Arena *arena, Block *block, OpKind kind)
{
    Ops ops = {0};
    FOR_NESTED_OPS (op, block) {
        if (op->kind == kind)
            PUSH(arena, &ops, op);
    }
    return ops;
}

Op *source_loop(const Op *op)
{
    Op *loop = op_parent(op);
    while (loop && !op_is(loop, LOOP))
        loop = op_parent(loop);
    return loop && !attr_has(loop, ATTR_POINTS) ? loop : NULL;
}

int loaded_bytes(const Op *load)
{
    return shape_elements(result(load, 0)->type.shape) * elem_bytes(result(load, 0)->type.elem);
}

Op *earlier_reading(const Op *read)
{
    const Op *grid = op_enclosing(read, OP_GRID), *loop = source_loop(read);
    const Block *body = (grid ? grid : op_enclosing(read, OP_LAUNCH))->regions[0];
    Op *last = NULL;
    for (Op *op = body->first; loop && op != read; op = op_next_nested(op, body)) {
        if (op->kind == read->kind && via_of(op) == via_of(read) && source_loop(op) && source_loop(op) != loop &&
            tensor_root(operand(op, 0)) == tensor_root(operand(read, 0)))
            last = op;
    }
    return last;
}

bool is_streamed_again(const Op *op)
{
    return op->kind == OP_LOAD && loaded_bytes(op) >= STREAMED_BYTES && earlier_reading(op);
}

/* Walks out from `a` both ways at once, so that the cost is their distance and not the block's length. */
bool comes_before(const Op *a, const Op *b)
{
    const Op *ahead = a;
    const Op *behind = a;
    while (behind != b && ahead != b && ahead && behind) {
        ahead = ahead->next;
        behind = behind->prev;
    }
    return behind != b && (ahead == b || !behind);
}

Forwarding forwarding_of(const Use *use)
{
    if (op_is(use->user, MULTIPLIES))
        return (Forwarding){use->user, use_index(use) == 2 ? 0 : -1};
    Op *op = use->user->kind == OP_YIELD ? op_parent(use->user) : use->user;
    return (Forwarding){op, use_index(use) - (use->user->operand_count - op->results.count)};
}

bool renames_shared(const Op *op)
{
    return op->results.count == 1 && result(op, 0)->type.kind == TYPE_SHARED;
}

bool is_fill(const Op *op)
{
    return op->kind == OP_WRITE || op->kind == OP_COPY;
}

static bool fills(const Use *use)
{
    return use->value->type.kind == TYPE_SHARED && is_fill(use->user);
}

Value *filled_tile(const Op *fill)
{
    return fill->kind == OP_WRITE ? operand(fill, 0) : access_of(fill).value;
}

Op *first_user(const Value *value, const Block *block)
{
    Op *first = NULL;
    FOR_USES (use, value) {
        Op *user =
            renames_shared(use->user) ? first_user(result(use->user, 0), block) : op_ancestor_in(use->user, block);
        if (user && !fills(use) && (!first || comes_before(user, first)))
            first = user;
    }
    return first;
}

Op *future_wait(const Value *future)
{
    while (future->uses && future->uses->user->kind != OP_WAIT) {
        Forwarding forwarding = forwarding_of(future->uses);
        future = result(forwarding.op, forwarding.index);
    }
    return future->uses ? future->uses->user : NULL;
}

Op *last_user(const Value *value, const Block *block)
{
    Op *last = NULL;
    FOR_USES (use, value) {
        Op *user = use->user;
        if (renames_shared(user))
            user = last_user(result(user, 0), block);
        else if (user->kind == OP_MMA_ASYNC)
            user = future_wait(result(user, 0));
        user = op_ancestor_in(user, block);
        if (user && (!last || comes_before(last, user)))
            last = user;
    }
    return last;
}

static bool comes_from_positions(const Value *value, int *steps)
{
    const Op *op = value->def;
    if (type_is_scalar(value->type) || defined_by(value, OP_IOTA))
        return true;
    bool cheap = op && --*steps >= 0 && op_is(op, ELEMENTWISE | REARRANGES) && !op_is(op, COSTLY);
    for (int i = 0; cheap && i < op->operand_count; i++)
        cheap = comes_from_positions(operand(op, i), steps);
    return cheap;
}

bool is_made_of_positions(const Value *tile)
{
    return !type_is_scalar(tile->type) && comes_from_positions(tile, &(int){MOST_STEPS});
}

bool decodes(const Op *op)
{
    return op_is(op, ELEMENTWISE | REARRANGES) || op->kind == OP_UNPACK4 || op->kind == OP_REPACK ||
           op->kind == OP_CONCAT || op->kind == OP_SLICE;
}

bool read_by_wgmma(const Value *tile)
{
    FOR_USES (use, tile) {
        const Op *user = use->user;
        if (renames_shared(user) ? read_by_wgmma(result(user, 0)) : has_async_unit(user))
            return true;
    }
    return false;
}

bool combines_by(const Op *reduce, OpKind kind)
{
    const Block *region = reduce->regions[0];
    const Op *op = region->first;
    return reduce->operand_count == 1 && op->kind == kind && op->next == region->last &&
           operand(region->last, 0) == result(op, 0) && operand(op, 0) != operand(op, 1);
}
