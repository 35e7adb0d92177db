/* Roles. `role i in 0..n` makes n replicas, each checked with `i` as a constant. The IR needs all roles at the end of
 * their grid's body, so they move there once it is complete, and take along any run-time branch that they stood in:
 *
 *     if c { lets; role a { x } }        becomes        role a { if c { lets; x } }
 *
 * That keeps the meaning, because what stands outside the roles may have no effects. */
#include "frontend/check/checker.h"

#include "ir/core/explicit.h"
#include "ir/target/target.h"
#include "ir/verify/verify.h"

bool in_run_time_loop(const Checker *cx)
{
    const Region *region = cx->region;
    while (region && region->kind != REGION_LOOP && region->kind != REGION_GRID)
        region = region->parent;
    return region && region->kind == REGION_LOOP;
}

static void check_replica(Checker *cx, const Stmt *stmt, const char *name)
{
    Op *role = build_op(&cx->b, OP_ROLE, NULL, 0);
    attr_set_string(cx->b.kernel, role, ATTR_NAME, name);
    attr_set(cx->b.kernel, role, ATTR_WARPS, WARPGROUP_WARPS);
    apply_options(cx, stmt->options, OP_ROLE, role);
    if (++cx->grid.roles == BLOCK_WARPS + 1)
        fail(cx, "a block has at most %d warps, so it cannot have more roles than that", BLOCK_WARPS);

    Region region;
    region_open(cx, &region, REGION_ROLE, role->regions[0]);
    cx->in_role = true;
    check_body(cx, stmt->body);
    build_op(&cx->b, OP_YIELD, NULL, 0);
    cx->in_role = false;
    cx->flow = FALL_THROUGH;
    region_close(cx, &region);
}

static void check_replicas(Checker *cx, const Stmt *stmt)
{
    enum { LIMIT = 1 << 20 };
    const LoopRange *range = stmt->ranges.items;
    int errors = cx->errors;
    int low = 0;
    int high = 0;
    int step = 1;
    if (!require_int_in(cx, check_expr(cx, range->low), "the first replica", -LIMIT, LIMIT, &low) ||
        !require_int_in(cx, check_expr(cx, range->high), "the end of the replicas", -LIMIT, LIMIT, &high) ||
        (range->step && !require_int_in(cx, check_expr(cx, range->step), "the replicas' step", 1, LIMIT, &step)))
        return;
    for (int i = low; i < high && cx->errors == errors; i += step) {
        const Binding *newest = cx->newest;
        bind_name(cx, BINDING_LET, range->variable, term_integer(i));
        check_replica(cx, stmt, arena_format(cx->arena, "%s = %d", range->variable.text, i));
        unbind_to(cx, newest);
        if (cx->errors > errors)
            note(cx, range->variable.span, "that was with %s = %d", range->variable.text, i);
    }
}

void check_role(Checker *cx, const Stmt *stmt)
{
    if (!cx->in_grid || cx->in_fold)
        fail(cx, "a role must stand in a grid");
    else if (cx->in_role)
        fail(cx, "a role cannot stand in another role");
    else if (in_run_time_loop(cx))
        fail(cx, "a role cannot stand in a loop; put the loop in the role");
    else if (stmt->ranges.count)
        check_replicas(cx, stmt);
    else
        check_replica(cx, stmt, stmt->target->text);
}

/* Makes, at the builder, a role that does what `role` does if its side of the branch around it is taken. */
static void lift_role(Checker *cx, Builder *to, Op *role)
{
    const Op *branch = op_parent(role);
    int side = role->block == branch->regions[1];
    Op *lifted = build_op(to, OP_ROLE, NULL, 0);
    lifted->span = role->span;
    attrs_copy(to->kernel, lifted, role);
    Builder b = builder_at_end(to->kernel, lifted->regions[0]);
    Op *guard = build_op(&b, OP_IF, OPERANDS(operand(branch, 0)));

    ValueMap map = {.arena = cx->arena};
    b = builder_at_end(to->kernel, guard->regions[side]);
    for (const Op *op = role->block->first; op != role; op = op->next)
        op_clone(&b, op, &map);
    for (const Op *op = role->regions[0]->first; op->next; op = op->next)
        op_clone(&b, op, &map);
    close_regions(to->kernel, guard);
    close_regions(to->kernel, lifted);
    op_erase(role);
}

/* Moves every role in `block`, at any depth, to its end, in order. */
static void gather_roles(Checker *cx, Block *block)
{
    Ops holders = {0};
    FOR_OPS (op, block) {
        if (op->kind == OP_ROLE || op->kind == OP_IF)
            PUSH(cx->arena, &holders, op);
    }
    Builder end = builder_before(cx->b.kernel, block->last);
    FOR_EACH (holder, &holders) {
        if ((*holder)->kind == OP_ROLE) {
            op_move(&end, *holder);
            continue;
        }
        for (int side = 0; side < 2; side++) {
            gather_roles(cx, (*holder)->regions[side]);
            FOR_OPS (op, (*holder)->regions[side]) {
                if (op->kind == OP_ROLE && count_work(cx, 1))
                    lift_role(cx, &end, op);
            }
        }
    }
}

void finish_grid(Checker *cx)
{
    if (cx->grid.roles && !cx->errors)
        gather_roles(cx, cx->grid.op->regions[0]);
    if (!cx->errors && !verify_cooperation(cx->diagnostics, SEVERITY_ERROR, cx->b.kernel, cx->grid.op))
        cx->errors++;
}
