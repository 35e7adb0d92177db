/* A point's last loads come when its products are done, and every SM makes them at about the same moment. Those that
 * shared memory had no room for are prefetched to L2 ahead of the products. That changes nothing that a load can see.
 */
#include "passes/schedule/schedule.h"

#include "ir/target/transfer.h"

enum { WORTHWHILE_BYTES = 4096 };

/* The first operation of the load's block that loops over products, if that comes before it. */
static Op *earlier_products(const Op *load)
{
    FOR_OPS (op, load->block) {
        if (op == load)
            break;
        if (op_contains(op, LOOP) && op_contains(op, MULTIPLIES))
            return op;
    }
    return NULL;
}

static bool is_large_box(const Facts *facts, const Access *access)
{
    return access->gather_axis < 0 && type_is_scalar(access->mask->type) && type_is_scalar(access->value->type) &&
           access_contiguity(facts, access).source_axis >= 0 &&
           shape_elements(access->shape) * elem_bytes(access->source->type.elem) >= WORTHWHILE_BYTES;
}

/* Copies to `b` the scalars and views that `value` needs from there on. Null if it needs anything else. */
static Value *known_before(Builder *b, Value *value, ValueMap *map, int *budget)
{
    const Op *op = value->def;
    if (!op || op->block != b->block || comes_before(op, b->before) || value_map_find(map, value))
        return value_map_apply(map, value);
    if (!op_is(op, PURE) || op_is(op, COSTLY) || value->type.layout || --*budget < 0)
        return NULL;
    for (int i = 0; i < op->operand_count; i++) {
        if (!known_before(b, operand(op, i), map, budget))
            return NULL;
    }
    return result(op_clone(b, op, map), value->index);
}

void prefetch_last_loads(PassContext *cx, const Facts *facts, Op *launch)
{
    Ops loads = collect_ops(cx->scratch, launch->regions[0], OP_LOAD);
    FOR_EACH (each, &loads) {
        Access access = access_of(*each);
        Op *products = !source_loop(*each) && is_large_box(facts, &access) ? earlier_products(*each) : NULL;
        if (!products)
            continue;
        Builder b = builder_before(cx->kernel, products);
        b.span = (*each)->span;
        ValueMap map = {.arena = cx->scratch};
        Values operands = {0};
        for (int i = 0, budget = MOST_ADDRESS_OPERATIONS; i == operands.count && i < (*each)->operand_count; i++) {
            Value *known = known_before(&b, operand(*each, i), &map, &budget);
            if (known)
                PUSH(cx->scratch, &operands, known);
        }
        if (operands.count == (*each)->operand_count)
            attrs_copy(cx->kernel, build_op(&b, OP_PREFETCH, operands.items, operands.count), *each);
    }
}
