/* Brings an explicit launch into the form that the pipeline pass gives a specialised one: its objects first, and then
 * its roles, each with its own copy of the loop over points and of what the point computes ahead of its roles.
 *
 * Roles then move on to the next point by themselves. Channels are safe with that, since each point leaves them
 * balanced, and so is a barrier at which one role arrives. But a buffer could be overwritten while the point before
 * still reads it, and arrivals for two points could make one phase. Roles that share those meet between points. */
#include "ir/core/explicit.h"
#include "passes/analysis/registers.h"
#include "passes/plan/tiling.h"
#include "passes/simplify/simplify.h"

/* Copies the launch's body into a new role, with `role`'s body in place of the point's roles. Returns the copies. */
static ValueMap surround(PassContext *cx, Builder *b, Ops body, const Op *role, int number)
{
    Op *outer = build_op(b, OP_ROLE, NULL, 0);
    outer->span = role->span;
    attrs_copy(cx->kernel, outer, role);
    Builder inside = builder_at_end(cx->kernel, outer->regions[0]);
    ValueMap map = {.arena = cx->scratch};
    FOR_EACH (each, &body)
        op_clone(&inside, *each, &map);
    close_regions(cx->kernel, outer);

    Ops roles = collect_ops(cx->scratch, outer->regions[0], OP_ROLE);
    inside = builder_before(cx->kernel, roles.items[number]);
    move_body(&inside, roles.items[number]->regions[0]);
    FOR_EACH (each, &roles)
        op_erase(*each);
    return map;
}

/* The results of the sums that stand outside the roles. */
static Values sums_outside_roles(PassContext *cx, const Op *launch)
{
    Values sums = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        for (int i = 0; i < op->results.count && depends_on_order(op) && !op_enclosing(op, OP_ROLE); i++)
            PUSH(cx->scratch, &sums, result(op, i));
    }
    return sums;
}

static void hoist_objects(PassContext *cx, Op *launch)
{
    Ops objects = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (op_declares(op))
            PUSH(cx->scratch, &objects, op);
    }
    for (int i = objects.count - 1; i >= 0; i--) {
        Builder b = builder_at_start(cx->kernel, launch->regions[0]);
        op_move(&b, objects.items[i]);
    }
}

/* Whole warpgroups go first, because wgmma needs them to start at a multiple of four warps. */
static void make_roles_outermost(PassContext *cx, Op *launch)
{
    Ops roles = collect_ops(cx->scratch, launch->regions[0], OP_ROLE);
    if (!roles.count) {
        wrap_in_role(cx->kernel, launch);
        return;
    }
    Ops body = {0};
    FOR_OPS (op, launch->regions[0]) {
        if (!op_declares(op) && op->kind != OP_YIELD)
            PUSH(cx->scratch, &body, op);
    }
    Values sums = sums_outside_roles(cx, launch);
    Values *copies = NEW_ARRAY(cx->scratch, Values, sums.count);
    Builder b = builder_before(cx->kernel, launch->regions[0]->last);
    for (int whole = 1; whole >= 0; whole--) {
        for (int i = 0; i < roles.count; i++) {
            if ((attr_int(roles.items[i], ATTR_WARPS, 1) % WARPGROUP_WARPS == 0) != whole)
                continue;
            ValueMap map = surround(cx, &b, body, roles.items[i], i);
            for (int j = 0; j < sums.count; j++)
                PUSH(cx->scratch, &copies[j], value_map_find(&map, sums.items[j]));
        }
    }
    while (body.count > 0)
        op_erase(body.items[--body.count]);

    /* From the last, since a role that receives a sum no longer needs those that went into it. */
    for (int j = sums.count - 1; j >= 0; j--) {
        remove_dead_code(cx->scratch, cx->kernel);
        compute_once(cx->kernel, launch, copies[j]);
    }
}

/* Some roles, as the bits of their places in the launch, and whether those of the other blocks join them. */
typedef struct Company {
    uint32_t roles;
    bool across_blocks;
} Company;

static uint32_t role_bit(const Op *op)
{
    uint32_t bit = 1;
    for (const Op *role = actor_of(op)->prev; role && role->kind == OP_ROLE; role = role->prev)
        bit <<= 1;
    return bit;
}

/* Has the company meet ahead of each of these operations. */
static void meet_before(PassContext *cx, Op *launch, Company company, Ops places)
{
    int blocks = company.across_blocks ? (int)attr_int(launch, ATTR_CLUSTER_SIZE, 1) : 1;
    int arrivals = blocks * __builtin_popcount(company.roles);
    if (arrivals <= 1)
        return;
    Builder b = builder_at_start(cx->kernel, launch->regions[0]);
    Value *signal = build_value(&b, OP_SIGNAL, (Type){.kind = TYPE_SIGNAL}, NULL, 0);
    attr_set(cx->kernel, signal->def, ATTR_ARRIVALS, arrivals);
    FOR_EACH (each, &places) {
        b = builder_before(cx->kernel, *each);
        Op *arrive = build_op(&b, OP_ARRIVE, OPERANDS(signal));
        if (blocks > 1)
            attr_set(cx->kernel, arrive, ATTR_ACROSS_BLOCKS, true);
        build_op(&b, OP_AWAIT, OPERANDS(signal));
    }
}

static void lower_cluster_syncs(PassContext *cx, Op *launch)
{
    Ops syncs = collect_ops(cx->scratch, launch->regions[0], OP_CLUSTER_SYNC);
    Company company = {.across_blocks = true};
    FOR_EACH (each, &syncs)
        company.roles |= role_bit(*each);
    meet_before(cx, launch, company, syncs);
    FOR_EACH (each, &syncs)
        op_erase(*each);
}

/* Those that arrive at a signal, or that touch the bytes of an array. */
static void gather_users(Company *company, const Value *object)
{
    FOR_USES (use, object) {
        company->across_blocks |= use->user->kind == OP_PEER;
        if (use->user->kind == OP_PEER || use->user->kind == OP_ARRAY)
            gather_users(company, result(use->user, 0));
        else if (use->user->kind != OP_AWAIT)
            company->roles |= role_bit(use->user);
    }
}

static void keep_points_apart(PassContext *cx, Op *launch)
{
    Company all = {0};
    FOR_OPS (op, launch->regions[0]) {
        Company company = {0};
        if (op->kind == OP_SIGNAL || op->kind == OP_ARRAY)
            gather_users(&company, result(op, 0));
        if (company.across_blocks || __builtin_popcount(company.roles) > 1)
            all = (Company){all.roles | company.roles, all.across_blocks || company.across_blocks};
    }
    Ops ends = {0};
    FOR_NESTED_OPS (op, launch->regions[0]) {
        if (!attr_has(op, ATTR_POINTS) || !(all.roles & role_bit(op)))
            continue;
        if (ends.count && op_ancestor_in(op, ends.items[ends.count - 1]->block))
            ends.count--;
        PUSH(cx->scratch, &ends, op->regions[0]->last);
    }
    if (ends.count)
        meet_before(cx, launch, all, ends);
}

/* A slot that no role receives is free at once. */
static void drop_unheard_channels(PassContext *cx, Op *launch)
{
    Ops channels = collect_ops(cx->scratch, launch->regions[0], OP_CHANNEL);
    FOR_EACH (each, &channels) {
        bool heard = false;
        FOR_USES (use, result(*each, 0))
            heard |= use->user->kind == OP_TAKE;
        if (heard)
            continue;
        while (result(*each, 0)->uses)
            op_erase(result(*each, 0)->uses->user);
        op_erase(*each);
    }
}

/* Roles that ask for no registers share what the others leave. */
static void deal_registers(PassContext *cx, Op *launch)
{
    int warps = (int)attr_int(launch, ATTR_WARPS, 1);
    int start = register_budget(launch, warps);
    int left = start * warps;
    int modest_warps = warps;
    for (Op *role = first_role(launch); role->kind == OP_ROLE; role = role->next) {
        if (!attr_has(role, ATTR_REGISTERS))
            continue;
        left -= (int)(attr_int(role, ATTR_REGISTERS, 0) * attr_int(role, ATTR_WARPS, 1));
        modest_warps -= (int)attr_int(role, ATTR_WARPS, 1);
        if (!has_setmaxnreg(cx->target) && attr_int(role, ATTR_REGISTERS, 0) > start + 1)
            report_warning(cx->diagnostics, role->span, "'registers' is not honoured: on %s every thread has %d",
                           cx->target->name, start);
    }
    bool trades = modest_warps < warps && has_setmaxnreg(cx->target) && start < THREAD_REGISTERS;
    int share = least(MAX_ROLE_REGISTERS, left / most(1, modest_warps) / REGISTER_GRAIN * REGISTER_GRAIN);
    for (Op *role = first_role(launch); role->kind == OP_ROLE; role = role->next) {
        if (trades)
            attr_set(cx->kernel, role, ATTR_REGISTERS, attr_int(role, ATTR_REGISTERS, share));
        else
            attr_remove(role, ATTR_REGISTERS);
    }
}

bool separate_roles(PassContext *cx, Op *launch)
{
    if (!attr_has(launch, ATTR_AUTHORED))
        return true;
    Ops peers = collect_ops(cx->scratch, launch->regions[0], OP_PEER);
    for (int i = 0; i < peers.count && !attr_has(launch, ATTR_CLUSTER); i++)
        op_replace(peers.items[i], operand(peers.items[i], 0));
    hoist_objects(cx, launch);
    drop_unheard_channels(cx, launch);
    make_roles_outermost(cx, launch);
    keep_points_apart(cx, launch);
    lower_cluster_syncs(cx, launch);
    deal_registers(cx, launch);
    return true;
}
