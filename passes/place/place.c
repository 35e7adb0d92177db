/* Decides which tiles live in shared memory, how they lie there and how they get there, from their consumers backwards.
 */
#include "passes/place/place.h"

#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"
#include "passes/analysis/dependence.h"
#include "passes/simplify/simplify.h"

enum { AFFORDABLE_BYTES = 16 * 1024 };

/* Sends the remaining users of `value` to shared memory, each just when it needs the tile. */
static void read_at_users(Placer *placer, Value *value, Value *shared)
{
    FOR_USES (use, value) {
        if (use->user->kind == OP_WRITE)
            continue;
        Builder b = builder_before(placer->cx->kernel, use->user);
        b.span = shared->def->span;
        use_set(use, build_value(&b, OP_READ, value->type, OPERANDS(shared)));
    }
}

/* Whether a producer could know the load's address, and would not need its result. */
static bool is_foreseeable(const Placer *placer, Op *load)
{
    Dependents sources = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add_unrepeatable(&sources, op_parent(load)->regions[0]);
    Dependents users = dependents_create(placer->cx->scratch, placer->cx->kernel);
    dependents_add(&users, result(load, 0));
    FOR_NESTED_OPS (op, op_parent(load)->regions[0]) {
        if (op->kind == OP_COPY && address_depends(&users, op))
            return false;
    }
    return !address_depends(&sources, load);
}

/* Whether all that becomes of the tile is a product's operand. */
static bool is_decoded_for_product(const Value *tile)
{
    if (!has_one_use(tile))
        return false;
    const Op *user = tile->uses->user;
    if (op_is(user, MULTIPLIES))
        return use_index(tile->uses) < 2;
    return decodes(user) && is_decoded_for_product(result(user, 0));
}

/* Whether a load whose users want it in registers had better go through a ring: because the author has asked for
 * stages, or because the loop's products would stand still while it waits. */
static bool runs_ahead(const Placer *placer, Op *load)
{
    const Op *loop = op_parent(load);
    if (loop != source_loop(load) || !tile_load(result(load, 0)))
        return false;
    Access access = access_of(load);
    bool small = shape_elements(access.shape) * elem_bytes(access.source->type.elem) <= AFFORDABLE_BYTES;
    bool affordable = (small || is_decoded_for_product(result(load, 0))) &&
                      !attr_has(placer->launch, ATTR_NO_STAGING) && op_contains(loop, MULTIPLIES);
    Type to = type_for_need(placer, result(load, 0), PLAIN_NEED);
    return attr_int(loop, ATTR_STAGES, affordable ? 2 : 1) > 1 && async_vector(placer, &access, to) &&
           !tensor_changes(load, access.source) && team_of(load).blocks == 1 && is_foreseeable(placer, load);
}

/* Moves a `cache` option to the load that it is about. */
static void apply_cache_hint(PassContext *cx, Op *hint)
{
    Value *value = operand(hint, 0);
    while (value->def && value->def->operand_count == 1 && op_is(value->def, PURE))
        value = operand(value->def, 0);
    if (defined_by(value, OP_LOAD))
        attr_set(cx->kernel, value->def, ATTR_CACHE, attr_int(hint, ATTR_CACHE, 0));
    else
        report_warning(cx->diagnostics, hint->span, "'cache' is not honoured: this value is not a load");
}

static void keep_in_shared(Placer *placer, Op *op)
{
    Value *value = result(op, 0);
    if (value->uses && op_is(value->uses->user, LOOP)) {
        report_warning(placer->cx->diagnostics, op->span,
                       "'place' is not honoured: a value that a loop changes stays in registers");
    } else if (value->uses && value->type.shape.rank > 0) {
        Value *placed = value_map_find(&placer->placed, op->kind == OP_HINT ? operand(op, 0) : value);
        read_at_users(placer, value, placed ? placed : to_shared(placer, value, PLAIN_NEED));
    }
}

static bool place_launch(PassContext *cx, Op *launch)
{
    Placer placer = {cx, launch, .placed = {.arena = cx->scratch}};
    Block *body = launch->regions[0];
    Ops hints = collect_ops(cx->scratch, body, OP_HINT);
    FOR_EACH (each, &hints) {
        if (attr_has(*each, ATTR_CACHE))
            apply_cache_hint(cx, *each);
    }

    lower_takes(&placer);
    placer.facts = facts_compute(cx->scratch, cx->kernel);
    place_operands(&placer);
    remove_dead_code(cx->scratch, cx->kernel);
    FOR_NESTED_OPS (op, body) {
        if (op->kind == OP_PRINT)
            place_read_operands(&placer, op, op->operand_count);
    }
    lower_tile_subscripts(&placer);
    placer.facts = facts_compute(cx->scratch, cx->kernel);
    lower_sends(&placer);
    remove_dead_code(cx->scratch, cx->kernel);

    FOR_NESTED_OPS (op, body) {
        if (op->kind == OP_HINT && attr_int(op, ATTR_PLACE, PLACE_REGISTERS) == PLACE_SHARED)
            keep_in_shared(&placer, op);
    }
    /* From the last, so that a load of addresses does not stand in the way of the tiles that lie at them. */
    Ops loads = collect_ops(cx->scratch, body, OP_LOAD);
    for (int i = loads.count - 1; i >= 0; i--) {
        remark_on_padding(&placer, loads.items[i]);
        if (runs_ahead(&placer, loads.items[i]))
            keep_in_shared(&placer, separate_padding(&placer, loads.items[i]));
    }
    remove_dead_code(cx->scratch, cx->kernel);
    round_tf32_operands(&placer);
    promote_sums(cx, launch);
    remove_dead_code(cx->scratch, cx->kernel);
    return true;
}

bool run_place(PassContext *cx)
{
    return for_each_launch(cx, place_launch);
}
