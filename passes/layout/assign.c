/* Gives every tile in registers a layout, and every operation its operands in the layouts that it needs.
 *
 * Layouts are chosen first, for all values at once. Then each operation, in order, asks for its operands. One that is
 * made of positions and scalars, or is just a broadcast, is made again in the layout asked for. Any other goes through
 * shared memory, which always works. */
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/registers.h"
#include "passes/layout/access_layouts.h"
#include "passes/simplify/simplify.h"

typedef struct Assigner {
    Choices choices;
    Kernel *kernel;
    Values *versions; /* by id: what has been made of a value in other layouts */
    int ids;          /* that the choices know of */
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

static Value *in_scope_version(const Assigner *assigner, const Value *value, const Layout *layout, const Op *user)
{
    FOR_EACH (version, &assigner->versions[value->id]) {
        if (layout_equal((*version)->type.layout, layout) && op_ancestor_in(user, (*version)->def->block))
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

static Value *recompute(Assigner *assigner, const Value *value, const Layout *layout, Op *user)
{
    Builder b = builder_before(assigner->kernel, user);
    b.span = value->def->span;
    Op *op = build_op(&b, value->def->kind, NULL, 0);
    attrs_copy(b.kernel, op, value->def);
    for (int i = 0; i < value->def->operand_count; i++)
        op_add_operand(b.kernel, op, operand(value->def, i));
    op_add_result(b.kernel, op, in_layout(value->type, layout));
    settle_operands(assigner, op, layout);
    return result(op, 0);
}

/* Makes an operand have `layout`. */
static void demand(Assigner *assigner, Use *use, const Layout *layout)
{
    Value *value = use->value;
    if (layout_equal(value->type.layout, layout))
        return;
    if (value->id >= assigner->ids) {
        use_set(use, convert(assigner, value, layout, use->user));
        return;
    }
    Value *version = in_scope_version(assigner, value, layout, use->user);
    if (!version) {
        bool cheap = is_symbolic(assigner, value) || defined_by(value, OP_BROADCAST);
        version = cheap ? recompute(assigner, value, layout, use->user) : convert(assigner, value, layout, use->user);
        PUSH(assigner->choices.cx->scratch, &assigner->versions[value->id], version);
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
    if (op->kind == OP_CONVERT && operand(op, 0)->type.layout && !defined_by(operand(op, 0), OP_BROADCAST) &&
        elem_bytes(result(op, 0)->type.elem) < elem_bytes(operand(op, 0)->type.elem))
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
    else if (op->kind == OP_WRITE)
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

/* Only reductions cross between the blocks that share a point. */
static bool stays_in_block(const Op *op)
{
    if (op->kind == OP_RELAYOUT) {
        Type from = operand(op, 0)->type;
        Type to = result(op, 0)->type;
        return is_in_every_block(from.layout) ||
               (shape_equal(from.shape, to.shape) && layout_same_level(from.layout, to.layout, LEVEL_BLOCK));
    }
    if (op->kind == OP_WRITE)
        return is_in_every_block(operand(op, 1)->type.layout);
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

static bool lay_out_launch(PassContext *cx, Op *launch)
{
    Block *body = launch->regions[0];
    Assigner assigner = {choose_layouts(cx, launch), cx->kernel, .ids = cx->kernel->ids};
    assigner.versions = NEW_ARRAY(cx->scratch, Values, assigner.ids);
    FOR_NESTED_OPS (op, body) {
        if (op->id < assigner.ids)
            settle(&assigner, op);
    }
    Ops hints = collect_ops(cx->scratch, body, OP_HINT);
    FOR_EACH (each, &hints)
        op_replace(*each, operand(*each, 0));
    remove_dead_code(cx->scratch, cx->kernel);

    FOR_NESTED_OPS (op, body) {
        if (!check_fit(cx, op))
            return false;
    }
    return true;
}

bool run_layout(PassContext *cx)
{
    return for_each_launch(cx, lay_out_launch);
}
