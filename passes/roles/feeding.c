/* Finds the products that a role of their own can run, and puts channels between that role and the rest.
 *
 * Where 64 rows have too many sums for one warpgroup, several divide each product by columns. That suits the wide
 * product, but not a narrow one that feeds it, as attention's scores do: every warpgroup reads the whole first operand,
 * each reduction along the rows takes a barrier, and the Tensor Cores wait meanwhile. A feeder has whole rows, and
 * works on the next iteration while the others multiply.
 *
 * Values that depend on such a product are upstream, and only the feeder computes them. Those that depend on anything
 * else which cannot be had twice are downstream, and stay with the consumer, as all effects do. Each send and its
 * receive stand at one place in the source, so the source's order is one in which neither role waits for ever. */
#include "passes/roles/feeding.h"

#include "ir/target/hardware_layouts.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum {
    MOST_PRODUCTS = 16,
    MOST_COLUMNS = 128, /* of a product whose sums one warpgroup can hold twice over */
    FEEDER_WORKING_REGISTERS = 40,
};

typedef struct Partition {
    PassContext *cx;
    Op *role;
    Ops products; /* the feeder's */
    Dependents upstream, downstream;
    Ops operands;        /* the writes that hand a tile to a later product */
    VEC(Use *) crossing; /* the consumer's other uses of upstream values */
} Partition;

static bool writes_operand_in_loop(const Op *op)
{
    return op->kind == OP_WRITE && source_loop(op) && read_by_wgmma(operand(op, 0));
}

static bool suits_feeder(const Partition *p, const Op *mma)
{
    IntList split = attr_list(mma, ATTR_SPLIT);
    if (unit_of(mma) != UNIT_WGMMA || split.items[0] != WARPGROUP_WARPS || split.items[1] == 1 ||
        result(mma, 0)->type.shape.dim[0] > WGMMA_M || result(mma, 0)->type.shape.dim[1] > MOST_COLUMNS)
        return false;
    Dependents fed = dependents_create(p->cx->scratch, p->cx->kernel);
    dependents_add(&fed, result(mma, 0));
    FOR_NESTED_OPS (op, p->role->regions[0]) {
        if (writes_operand_in_loop(op) && fed.marked[op->id])
            return true;
    }
    return false;
}

/* Whether a second role might get other results from it. A fold's depend on the layout. */
static bool runs_once(const Op *op)
{
    return op_is(op, MULTIPLIES | WRITES) || op->kind == OP_REDUCE || op->kind == OP_SCAN ||
           (op->kind == OP_LOAD && tensor_changes(op, operand(op, 0)));
}

static bool is_upstream(const Partition *p, int id)
{
    return p->upstream.marked[id] && !p->downstream.marked[id];
}

static void mark_streams(Partition *p)
{
    FOR_NESTED_OPS (op, p->role->regions[0]) {
        if (op->kind == OP_MMA && suits_feeder(p, op)) {
            PUSH(p->cx->scratch, &p->products, op);
            p->upstream.marked[op->id] = true;
            dependents_add(&p->upstream, result(op, 0));
        }
    }
    int next = 0;
    FOR_NESTED_OPS (op, p->role->regions[0]) {
        bool feeds = next < p->products.count && op == p->products.items[next];
        bool folds_upstream = op_is(op, ISOLATED) && p->upstream.marked[op->id];
        next += feeds;
        for (int i = 0; runs_once(op) && !feeds && !folds_upstream && i < op->results.count; i++)
            dependents_add(&p->downstream, result(op, i));
    }
}

/* Dependence goes on through a buffer, and whatever reads one that depends on either stream is the consumer's. */
static void follow_buffers(Partition *p)
{
    for (bool grew = true; grew;) {
        grew = false;
        FOR_NESTED_OPS (op, p->role->regions[0]) {
            if (!is_fill(op) || !(p->upstream.marked[op->id] || p->downstream.marked[op->id]))
                continue;
            grew |= !p->downstream.marked[filled_tile(op)->id];
            dependents_add(&p->downstream, filled_tile(op));
        }
    }
}

static bool hands_over(const Partition *p, const Op *op)
{
    return writes_operand_in_loop(op) && is_upstream(p, operand(op, 1)->id);
}

/* Whether the consumer makes this use. A loop or a branch stands in both roles, and its result decides. */
static bool is_consumers(const Partition *p, const Use *use)
{
    Forwarding forwarding = forwarding_of(use);
    if (op_is(forwarding.op, CONTROL))
        return p->downstream.marked[result(forwarding.op, forwarding.index)->id];
    return !hands_over(p, use->user) && (p->downstream.marked[use->user->id] || op_is(use->user, WRITES | VISIBLE));
}

/* False if the feeder could not do its work, or hand some result on. */
static bool find_crossings(Partition *p)
{
    FOR_EACH (each, &p->products) {
        if (!is_upstream(p, (*each)->id))
            return false;
    }
    FOR_NESTED_OPS (op, p->role->regions[0]) {
        if (op->kind == OP_MMA_ASYNC || (op_is(op, CONTROL) && p->upstream.marked[op->id]))
            return false;
        if (hands_over(p, op))
            PUSH(p->cx->scratch, &p->operands, op);
        for (int i = 0; i < op->operand_count; i++) {
            const Value *value = operand(op, i);
            if (!is_upstream(p, value->id))
                continue;
            if (control_depends(&p->downstream, op, p->role))
                return false;
            if (!is_consumers(p, &op->operands[i]))
                continue;
            if (!value->type.shape.rank || value->type.elem == ELEM_BOOL)
                return false;
            PUSH(p->cx->scratch, &p->crossing, &op->operands[i]);
        }
    }
    return p->operands.count > 0;
}

/* The consumer's copy of an upstream tile. A broadcast is made again on that side, so a column crosses as a column. */
static Value *received_copy(Partition *p, ValueMap *copies, Value *value)
{
    Kernel *kernel = p->cx->kernel;
    if (value_map_find(copies, value))
        return value_map_find(copies, value);
    Op *def = value->def;
    if (def && op_is(def, REARRANGES) && operand(def, 0)->type.shape.rank) {
        received_copy(p, copies, operand(def, 0));
        Builder b = builder_after(kernel, def);
        return result(op_clone(&b, def, copies), 0);
    }
    Builder b = def ? builder_after(kernel, def) : builder_at_start(kernel, value->block);
    Shape shape = value->type.shape;
    if (shape.rank == 2 && shape.dim[1] == 1)
        shape = (Shape){1, {shape.dim[0]}};
    Type space = shared_type(value->type.elem, shape, shape.rank - 1, shape.dim[shape.rank - 1]);
    Value *sent = build_reshape(&b, value, shape);
    Value *buffer = build_value(&b, OP_BUFFER, space, NULL, 0);
    PUSH(p->cx->scratch, &p->operands, build_op(&b, OP_WRITE, OPERANDS(buffer, sent)));
    Value *read = build_value(&b, OP_READ, sent->type, OPERANDS(buffer));
    value_map_set(copies, value, build_reshape(&b, read, value->type.shape));
    return value_map_find(copies, value);
}

int route_fed_operands(PassContext *cx, Op *role)
{
    if (orders_copies(role) || collect_ops(cx->scratch, role->regions[0], OP_MMA).count > MOST_PRODUCTS)
        return 0;
    Partition p = {cx, role, .upstream = dependents_create(cx->scratch, cx->kernel),
                   .downstream = dependents_create(cx->scratch, cx->kernel)};
    mark_streams(&p);
    follow_buffers(&p);
    if (!find_crossings(&p))
        return 0;

    ValueMap copies = {.arena = cx->scratch};
    FOR_EACH (use, &p.crossing)
        use_set(*use, received_copy(&p, &copies, (*use)->value));
    FOR_EACH (write, &p.operands)
        send_written_tile(cx, *write, builder_before(cx->kernel, *write));
    int sums = 0;
    FOR_EACH (each, &p.products) {
        attr_set_list(cx->kernel, *each, ATTR_SPLIT, (int[]){WARPGROUP_WARPS, 1}, 2);
        sums = most(sums, result(*each, 0)->type.shape.dim[1] / 2);
    }
    return round_up(2 * sums + FEEDER_WORKING_REGISTERS, REGISTER_GRAIN);
}
