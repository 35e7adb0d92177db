/* Divides the statements outside grids between the launcher and the GPU.
 *
 * The launcher takes its loops, the scalars that it can compute, and the assertions about them. Everything else there
 * is a pure function of those, so each grid gets a copy, of which dead code removal keeps what it uses. A `print` must
 * happen once, and so becomes a grid of one point. */
#include "ir/analysis/host_values.h"
#include "ir/core/repetition.h"
#include "passes/plan/tiling.h"

/* Each value that the launcher computes for the GPU is an argument. With more than this, the GPU computes them too. */
enum { MOST_PASSED_VALUES = 128 };

static bool stays_on_host(HostValues host, const Op *op)
{
    if (op->kind == OP_ASSERT)
        return host_computes(host, operand(op, 0));
    return op_is(op, INTERFACE) || op_steers_launcher(op) || (op_is(op, HOST) && host_computes(host, result(op, 0)));
}

static bool is_host_arithmetic(const Op *op)
{
    return op_is(op, HOST) && op_is(op, ELEMENTWISE);
}

static bool is_used_in_grid(const Value *value)
{
    FOR_USES (use, value) {
        if (op_parent(use->user) || !op_is(use->user, HOST))
            return true;
    }
    return false;
}

static void drop_device_assertions(PassContext *cx)
{
    HostValues host = host_values(cx->scratch, cx->kernel);
    Ops assertions = collect_ops(cx->scratch, cx->kernel->body, OP_ASSERT);
    FOR_EACH (each, &assertions) {
        if (!attr_has(*each, ATTR_ALWAYS) && (op_parent(*each) || !stays_on_host(host, *each)))
            op_erase(*each);
    }
}

/* Gives the effects of `op` a grid of their own. The operation stays, without them, for its results. */
static void isolate_effects(PassContext *cx, Op *op)
{
    Builder b = builder_before(cx->kernel, op);
    Value *one = build_i64(&b, 1);
    Op *grid = build_op(&b, OP_GRID, OPERANDS(build_i64(&b, 0), one, one));
    FOR_OPS (other, cx->kernel->body) {
        if (!attr_int(other, ATTR_DEPENDENT_LAUNCH, true))
            attr_set(cx->kernel, grid, ATTR_DEPENDENT_LAUNCH, false);
    }
    block_add_argument(cx->kernel, grid->regions[0], one->type);
    b = builder_at_end(cx->kernel, grid->regions[0]);
    op_clone(&b, op, &(ValueMap){.arena = cx->scratch});
    build_op(&b, OP_YIELD, NULL, 0);

    Ops effects = {0};
    FOR_OP_AND_NESTED (inner, op) {
        if (op_is(inner, VISIBLE))
            PUSH(cx->scratch, &effects, inner);
    }
    FOR_EACH (each, &effects)
        op_erase(*each);
}

/* Copies `prelude` to the start of the grid, and points the grid's body at the copies. */
static void copy_into(PassContext *cx, Op *grid, Ops prelude)
{
    Block *body = grid->regions[0];
    Builder b = builder_at_start(cx->kernel, body);
    ValueMap map = {.arena = cx->scratch};
    FOR_EACH (each, &prelude)
        op_clone(&b, *each, &map);
    FOR_NESTED_OPS (op, body) {
        for (int i = 0; i < op->operand_count; i++)
            use_set(&op->operands[i], value_map_apply(&map, operand(op, i)));
    }
}

void sink_into_grids(PassContext *cx)
{
    if (!cx->options->debug)
        drop_device_assertions(cx);
    HostValues host = host_values(cx->scratch, cx->kernel);
    FOR_OPS (op, cx->kernel->body) {
        if (op->kind != OP_GRID && op->kind != OP_LAUNCH && !stays_on_host(host, op) && op_contains(op, VISIBLE))
            isolate_effects(cx, op);
    }

    host = host_values(cx->scratch, cx->kernel);
    int computed = 0;
    FOR_OPS (op, cx->kernel->body)
        computed += is_host_arithmetic(op) && is_used_in_grid(result(op, 0));
    bool crowded = computed > MOST_PASSED_VALUES;
    Ops prelude = {0};
    FOR_OPS (op, cx->kernel->body) {
        if (op->kind == OP_GRID)
            copy_into(cx, op, prelude);
        else if (op->kind != OP_LAUNCH && (!stays_on_host(host, op) || (crowded && is_host_arithmetic(op))))
            PUSH(cx->scratch, &prelude, op);
    }
}
