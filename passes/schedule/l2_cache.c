/* What a launch tells L2. None of it changes anything that a load can see.
 *
 * - A point's last loads come when its products are done, and every SM makes them at about the same moment. Those that
 *   shared memory had no room for are prefetched ahead of the products.
 * - The blocks of a cluster that share a point load, wait for each other and store in step, and so leave memory idle
 *   for much of the time. They prefetch the tiles of a point that is about to start.
 * - Where a loop reads a tensor again, the rows of all resident blocks must stay in L2 until it does. So the
 *   first reading marks them as the last to go, and the second, like all that loops store, as the first. */
#include "passes/schedule/schedule.h"

#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"

enum {
    WORTHWHILE_BYTES = 4096,
    AHEAD_BYTES = 50 << 10, /* for each SM: what it moves in the time that memory takes to answer under load */
};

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

static bool is_worth_prefetching(const Facts *facts, const Op *load)
{
    Access access = access_of(load);
    return !source_loop(load) && access.gather_axis < 0 && type_is_scalar(access.mask->type) &&
           type_is_scalar(access.value->type) && access_contiguity(facts, &access).source_axis >= 0 &&
           loaded_bytes(load) >= WORTHWHILE_BYTES;
}

/* Computes addresses a second time, at `b`. */
typedef struct Repeater {
    Builder b;
    ValueMap map;
    const bool *differs; /* by id, what is to have another value there; or null */
    int budget;
} Repeater;

/* Copies the scalars and views that `value` needs and that are not to be had there. Null if it needs anything else. */
static Value *repeat(Repeater *r, Value *value)
{
    const Op *op = value->def;
    bool is_there = !op || op->block != r->b.block || comes_before(op, r->b.before);
    if ((is_there && !(r->differs && r->differs[value->id])) || value_map_find(&r->map, value))
        return value_map_apply(&r->map, value);
    if (!op || !op_is(op, PURE) || op_is(op, COSTLY) || value->type.layout || --r->budget < 0)
        return NULL;
    for (int i = 0; i < op->operand_count; i++) {
        if (!repeat(r, operand(op, i)))
            return NULL;
    }
    return result(op_clone(&r->b, op, &r->map), value->index);
}

static void build_prefetch(Repeater *r, const Op *load)
{
    Values operands = {0};
    r->b.span = load->span;
    r->budget = MOST_ADDRESS_OPERATIONS;
    for (int i = 0; i < load->operand_count; i++) {
        PUSH(r->map.arena, &operands, repeat(r, operand(load, i)));
        if (!operands.items[i])
            return;
    }
    attrs_copy(r->b.kernel, build_op(&r->b, OP_PREFETCH, operands.items, operands.count), load);
}

static void prefetch_last_loads(PassContext *cx, const Facts *facts, Ops loads)
{
    FOR_EACH (each, &loads) {
        Op *products = is_worth_prefetching(facts, *each) ? earlier_products(*each) : NULL;
        if (products)
            build_prefetch(&(Repeater){builder_before(cx->kernel, products), {.arena = cx->scratch}, NULL, 0}, *each);
    }
}

/* The cluster that is so many bytes' worth of points after `own`, or the last. */
static Value *later_cluster(Builder *b, Op *launch, Value *own, int64_t point_bytes)
{
    Builder host = builder_before(b->kernel, launch);
    Value *sms = build_value(&host, OP_SM_COUNT, own->type, NULL, 0);
    Value *bytes = build_binary(&host, OP_MUL, sms, build_i64(&host, AHEAD_BYTES));
    Value *distance = build_binary(&host, OP_CDIV, bytes, build_i64(&host, point_bytes));
    Value *count = build_binary(&host, OP_DIV, operand(launch, 0), build_i64(&host, attr_int(launch, ATTR_BLOCKS, 1)));
    return build_binary(b, OP_MIN, build_binary(b, OP_ADD, own, distance),
                        build_binary(&host, OP_SUB, count, build_i64(&host, 1)));
}

static void prefetch_later_point(PassContext *cx, const Facts *facts, Op *launch, Ops loads)
{
    Ops clusters = collect_ops(cx->scratch, launch->regions[0], OP_CLUSTER_INDEX);
    if (!attr_has(launch, ATTR_BLOCKS) || attr_has(launch, ATTR_RESIDENT) || clusters.count != 1)
        return;
    Value *own = result(clusters.items[0], 0);
    Dependents dependents = dependents_create(cx->scratch, cx->kernel);
    dependents_add(&dependents, own);
    Ops moving = {0};
    int64_t bytes = 0;
    FOR_EACH (each, &loads) {
        if (is_worth_prefetching(facts, *each) && address_depends(&dependents, *each)) {
            PUSH(cx->scratch, &moving, *each);
            bytes += loaded_bytes(*each);
        }
    }
    FOR_EACH (each, &moving) {
        Repeater r = {builder_after(cx->kernel, *each), {.arena = cx->scratch}, dependents.marked, 0};
        value_map_set(&r.map, own, later_cluster(&r.b, launch, own, bytes));
        build_prefetch(&r, *each);
    }
}

static void keep_rows_for_next_loop(PassContext *cx, Op *launch)
{
    Ops copies = {0}, stores = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op_is(op, MULTIPLIES) || attr_has(op, ATTR_CACHE))
            return;
        if (op->kind == OP_COPY && via_of(op) == VIA_TMA)
            PUSH(cx->scratch, &copies, op);
        if (op->kind == OP_STORE && via_of(op) == VIA_THREADS && source_loop(op))
            PUSH(cx->scratch, &stores, op);
    }
    FOR_EACH (copy, &copies) {
        Op *first = earlier_reading(*copy);
        if (!first)
            continue;
        attr_set(cx->kernel, first, ATTR_CACHE, CACHE_KEEP);
        attr_set(cx->kernel, *copy, ATTR_CACHE, CACHE_STREAM);
        while (stores.count)
            attr_set(cx->kernel, stores.items[--stores.count], ATTR_CACHE, CACHE_STREAM);
    }
}

void advise_l2(PassContext *cx, const Facts *facts, Op *launch)
{
    Ops loads = collect_ops(cx->scratch, launch->regions[0], OP_LOAD);
    prefetch_last_loads(cx, facts, loads);
    prefetch_later_point(cx, facts, launch, loads);
    keep_rows_for_next_loop(cx, launch);
}
