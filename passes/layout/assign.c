/* Gives every tile in registers a layout, and every operation its operands in the layouts that it needs.
 *
 * Layouts are chosen first, for all values at once. Then each operation, in order, asks for its operands. One that is
 * made of positions and scalars, or is just a broadcast, is made again in the layout asked for. So is one that costs
 * less to load again than to move. Any other gets a `relayout`, which always works. */
#include "passes/layout/assign.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/analysis/registers.h"
#include "passes/layout/access_layouts.h"
#include "passes/layout/cost.h"
#include "passes/layout/partial_reductions.h"
#include "passes/simplify/simplify.h"

#include <math.h>

enum { MAX_RELOAD_DEPTH = 4, NEARBY = 8 /* operations */ };

typedef struct Assigner {
    Choices choices;
    Kernel *kernel;
    Values *versions;   /* by id: what has been made of a value in other layouts */
    ValueMap originals; /* of those versions */
    int ids;            /* that the choices know of */
    bool went_back;     /* to make a value again beside its original, where later versions do not exist yet */
} Assigner;

static bool is_symbolic(const Assigner *assigner, const Value *value)
{
    return value->id < assigner->ids && assigner->choices.symbolic[value->id] > 0;
}

static Type in_layout(Type type, const Layout *layout)
{
    type.layout = layout;
    return type;
}

/* The layout that `value` has, or might as well be made in. */
static const Layout *natural_layout(const Assigner *assigner, const Value *value, const Op *user)
{
    return value->type.layout ? value->type.layout
                              : default_layout(assigner->kernel->arena, value->type, team_of(user));
}

static bool is_visible(const Assigner *assigner, const Value *version, const Op *user)
{
    const Op *around = op_ancestor_in(user, version->def->block);
    return around && (!assigner->went_back || comes_before(version->def, around));
}

static Value *in_scope_version(const Assigner *assigner, const Value *value, const Layout *layout, const Op *user)
{
    FOR_EACH (version, &assigner->versions[value->id]) {
        if (layout_equal((*version)->type.layout, layout) && is_visible(assigner, *version, user))
            return *version;
    }
    return NULL;
}

static Value *convert(Assigner *assigner, Value *value, const Layout *layout, Op *user)
{
    Builder b =
        value->def ? builder_after(assigner->kernel, value->def) : builder_at_start(assigner->kernel, value->block);
    b.span = user->span;
    return build_value(&b, OP_RELAYOUT, in_layout(value->type, layout), OPERANDS(value));
}

static void settle_operands(Assigner *assigner, Op *op, const Layout *layout);

/* Of making it from memory in this layout, by a few cheap steps; infinite if it cannot be. */
static double reload_cost(const Assigner *assigner, Value *version, const Layout *layout, int depth)
{
    const Value *value = value_map_apply(&assigner->originals, version);
    const Op *op = value->def;
    if (is_symbolic(assigner, value))
        return 0;
    if (!op || !layout || moves_tmem(op) || depth > MAX_RELOAD_DEPTH)
        return INFINITY;
    double cost = op_is(op, ELEMENTWISE) ? layout_size(layout, LEVEL_REGISTER) : 0;
    if (op->kind == OP_LOAD && via_of(op) == VIA_THREADS && !tensor_changes(op, operand(op, 0)))
        cost = cache_line_cost(assigner->choices.facts, op, in_layout(value->type, layout));
    else if (op->kind != OP_READ && (!op_is(op, ELEMENTWISE | REARRANGES) || op_is(op, COSTLY)))
        return INFINITY;
    for (int i = 0; i < op->operand_count; i++) {
        if (takes_layout(operand(op, i)))
            cost += reload_cost(assigner, operand(op, i), layout_backward(assigner->kernel->arena, op, i, layout),
                                depth + 1);
    }
    return cost;
}

/* A widening is repeated so that its narrow operand is what moves. */
static bool better_recomputed(const Assigner *assigner, Value *value, const Layout *layout)
{
    if (is_symbolic(assigner, value) || defined_by(value, OP_BROADCAST))
        return true;
    Movement movement = {value->type, .to = in_layout(value->type, layout)};
    return movement_route(movement) != ROUTE_REGISTERS &&
           (op_widens(value->def) || reload_cost(assigner, value, layout, 0) < total_cycles(movement_cost(movement)));
}

/* What is symbolic is made where it is used, and anything else beside its original, where memory holds the same. */
static Value *recompute(Assigner *assigner, const Value *value, const Layout *layout, Op *user)
{
    bool went_back = assigner->went_back;
    bool at_user = is_symbolic(assigner, value) || defined_by(value, OP_BROADCAST);
    Builder b = at_user ? builder_before(assigner->kernel, user) : builder_after(assigner->kernel, value->def);
    b.span = value->def->span;
    Op *op = build_op(&b, value->def->kind, NULL, 0);
    attrs_copy(b.kernel, op, value->def);
    for (int i = 0; i < value->def->operand_count; i++)
        op_add_operand(b.kernel, op, operand(value->def, i));
    op_add_result(b.kernel, op, in_layout(value->type, layout));
    assigner->went_back |= !at_user;
    settle_operands(assigner, op, layout);
    assigner->went_back = went_back;
    return result(op, 0);
}

/* Makes an operand have `layout`. */
static void demand(Assigner *assigner, Use *use, const Layout *layout)
{
    if (layout_equal(use->value->type.layout, layout))
        return;
    Value *value = value_map_apply(&assigner->originals, use->value);
    Value *version =
        layout_equal(value->type.layout, layout) ? value : in_scope_version(assigner, value, layout, use->user);
    if (!version) {
        version = better_recomputed(assigner, value, layout) ? recompute(assigner, value, layout, use->user)
                                                             : convert(assigner, value, layout, use->user);
        PUSH(assigner->choices.cx->scratch, &assigner->versions[value->id], version);
        value_map_set(&assigner->originals, version, value);
    }
    use_set(use, version);
}

/* For an operation that cannot give `layout` from any operand: it gives what comes naturally, and a conversion does
 * the rest. A reshape that must move elements is that conversion. */
static void settle_forward(Assigner *assigner, Op *op)
{
    Arena *arena = assigner->kernel->arena;
    const Layout *from = natural_layout(assigner, operand(op, 0), op);
    const Layout *to = layout_forward(arena, op, 0, from);
    for (int i = 0; i < op->operand_count; i++)
        demand(assigner, &op->operands[i], from);
    if (op->kind == OP_RESHAPE) {
        op->kind = OP_RELAYOUT;
        return;
    }
    FOR_EACH (each, &op->results)
        (*each)->type.layout = to;
}

static void settle_operands(Assigner *assigner, Op *op, const Layout *layout)
{
    for (int i = 0; i < op->operand_count; i++) {
        if (!takes_layout(operand(op, i)))
            continue;
        const Layout *needed = layout_backward(assigner->kernel->arena, op, i, layout);
        if (!needed) {
            settle_forward(assigner, op);
            return;
        }
        demand(assigner, &op->operands[i], needed);
    }
}

static void settle_via(Assigner *assigner, Op *access, const Layout *layout)
{
    Via via = choose_via(&assigner->choices, access, layout);
    if (via != VIA_THREADS)
        attr_set(assigner->kernel, access, ATTR_VIA, via);
}

/* A slice takes its tile in any layout, so only one that costs nothing to make again is asked for another. */
static void settle_slice(Assigner *assigner, Op *slice)
{
    const Layout *layout = result(slice, 0)->type.layout;
    Value *tile = operand(slice, 0);
    if (is_symbolic(assigner, tile) || defined_by(tile, OP_BROADCAST)) {
        const Layout *free = layout_backward(assigner->kernel->arena, slice, 0, layout);
        demand(assigner, &slice->operands[0], free ? free : natural_layout(assigner, tile, slice));
    }
    if (takes_layout(operand(slice, 1)))
        demand(assigner, &slice->operands[1], layout);
}

static void settle_store(Assigner *assigner, Op *store)
{
    const Layout *layout = assigner->choices.layout[store->id];
    if (!layout)
        return;
    if (store->kind == OP_STORE)
        settle_via(assigner, store, layout);

    /* The stored tile records the store's layout, so even a scalar becomes one. */
    Use *stored = &store->operands[store->operand_count - 1];
    Type type = in_layout(type_tile(stored->value->type.elem, access_of(store).shape), layout);
    Builder b = builder_before(assigner->kernel, store);
    if (type_is_scalar(stored->value->type))
        use_set(stored, build_value(&b, OP_BROADCAST, type, OPERANDS(stored->value)));
    settle_operands(assigner, store, layout);
}

/* Any layout will do, so all take that of the first which has one. */
static void settle_alike(Assigner *assigner, Op *op)
{
    int leader = 0;
    while (leader < op->operand_count - 1 && !operand(op, leader)->type.layout)
        leader++;
    const Layout *layout = natural_layout(assigner, operand(op, leader), op);
    for (int i = 0; i < op->operand_count; i++)
        demand(assigner, &op->operands[i], layout);
}

/* The last operands of `op` become the results of `owner`, and take their layouts. */
static void settle_passed(Assigner *assigner, Op *op, const Op *owner)
{
    FOR_EACH (each, &owner->results) {
        if (takes_layout(*each))
            demand(assigner, &op->operands[op->operand_count - owner->results.count + (*each)->index],
                   (*each)->type.layout);
    }
}

static void settle(Assigner *assigner, Op *op)
{
    Arena *arena = assigner->kernel->arena;
    FOR_EACH (each, &op->results) {
        if (is_symbolic(assigner, *each))
            return;
        (*each)->type.layout = assigner->choices.layout[(*each)->id];
        if (op_is(op, LOOP))
            loop_carried(op, (*each)->index).inside->type.layout = (*each)->type.layout;
        if (op->kind == OP_SCAN)
            (*each)->type.layout = result(op, 0)->type.layout;
    }

    /* A tile that must change layout does so in its narrower type. */
    if (op_narrows(op) && operand(op, 0)->type.layout && !defined_by(operand(op, 0), OP_BROADCAST))
        result(op, 0)->type.layout = operand(op, 0)->type.layout;
    if (op_is(op, READS) && takes_layout(result(op, 0)))
        settle_via(assigner, op, result(op, 0)->type.layout);
    if (op->kind == OP_YIELD && op_is(op_parent(op), ISOLATED))
        return;
    if (op->kind == OP_YIELD || op_is(op, LOOP) || op->kind == OP_WAIT)
        settle_passed(assigner, op, op->kind == OP_YIELD ? op_parent(op) : op);
    else if (op->kind == OP_STORE || op->kind == OP_PUT)
        settle_store(assigner, op);
    else if (op->kind == OP_COPY && access_of(op).gather_axis >= 0)
        settle_operands(assigner, op, copy_layout(arena, op));
    else if (op_is(op, COLLECTS))
        settle_alike(assigner, op);
    else if (op->kind == OP_SLICE)
        settle_slice(assigner, op);
    else if (op->kind == OP_WRITE || op->kind == OP_COUNT)
        demand(assigner, &op->operands[1], natural_layout(assigner, operand(op, 1), op));
    else if (op->kind == OP_RESHAPE && type_is_scalar(result(op, 0)->type))
        demand(assigner, &op->operands[0], replicated_layout(arena, team_of(op)));
    else if (op->results.count && takes_layout(result(op, 0)))
        settle_operands(assigner, op, result(op, 0)->type.layout);
}

static bool is_in_every_block(const Layout *layout)
{
    return layout_distinct(layout, LEVEL_BLOCK) == 1;
}

/* Only reductions, histograms and compactions cross between the blocks that share a point. */
static bool stays_in_block(const Op *op)
{
    if (op_moves(op))
        return movement_keeps(movement_of(op), LEVEL_BLOCK);
    if (op->kind == OP_WRITE || op->kind == OP_SORT)
        return is_in_every_block(operand(op, op->operand_count - 1)->type.layout);
    if (op->kind == OP_REDUCE || op->kind == OP_SCAN)
        return !fold_crosses_blocks(op) || (op->kind == OP_REDUCE && attr_has(op, ATTR_COMMUTATIVE));
    return !result_is_shared_out(op);
}

static bool check_fit(PassContext *cx, const Op *op)
{
    if (team_of(op).blocks > 1 && !stays_in_block(op)) {
        report_error(cx->diagnostics, op->span, "the elements of %s would have to cross between blocks",
                     span_excerpt(cx->scratch, op->span));
        return false;
    }
    FOR_EACH (each, &op->results) {
        Type type = (*each)->type;
        int elements = layout_size(type.layout, LEVEL_REGISTER);
        int threads = team_of(op).warps * WARP_LANES;
        if (elements > MAX_THREAD_ELEMENTS || elements * threads > MAX_BLOCK_ELEMENTS) {
            report_error(
                cx->diagnostics, op->span,
                "this %s%s tile takes %d registers in each of %d threads, which have %d each; loop over smaller tiles",
                elem_info[type.elem].name, shape_string(cx->scratch, type.shape), elements, threads,
                register_budget(op_enclosing(op, OP_LAUNCH), team_of(op).warps));
            return false;
        }
    }
    return true;
}

/* Each user of a shared tile reads it for itself. Those that stand together, in one layout, need it only once. */
static void merge_reads(Op *read)
{
    Op *earlier = read->prev;
    for (int distance = 0; earlier && !op_is(earlier, COSTLY | CONTROL | MULTIPLIES) && distance < NEARBY; distance++) {
        if (earlier->kind == OP_READ && operand(earlier, 0) == operand(read, 0) &&
            type_equal(result(earlier, 0)->type, result(read, 0)->type)) {
            op_replace(read, result(earlier, 0));
            return;
        }
        earlier = earlier->prev;
    }
}

bool assign_layouts(PassContext *cx, Op *launch, Preferences preferences)
{
    Block *body = launch->regions[0];
    Assigner assigner = {choose_layouts(cx, launch, preferences), cx->kernel, .originals = {.arena = cx->scratch},
                         .ids = cx->kernel->ids};
    assigner.versions = NEW_ARRAY(cx->scratch, Values, assigner.ids);
    FOR_NESTED_OPS (op, body) {
        if (op->id < assigner.ids)
            settle(&assigner, op);
    }
    Ops hints = collect_ops(cx->scratch, body, OP_HINT);
    FOR_EACH (each, &hints)
        op_replace(*each, operand(*each, 0));
    remove_dead_code(cx->scratch, cx->kernel);
    Ops reads = collect_ops(cx->scratch, body, OP_READ);
    FOR_EACH (each, &reads)
        merge_reads(*each);
    economize_reductions(cx, launch);

    FOR_NESTED_OPS (op, body) {
        if (!check_fit(cx, op))
            return false;
    }
    return true;
}
