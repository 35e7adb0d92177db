/* Decides which tiles live in shared memory, how they lie there and how they get there, from their consumers backwards.
 */
#include "passes/place/place.h"

#include "passes/simplify/simplify.h"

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

/* Moves a `stage` option to the operation that it is about: for work ahead, that is a load. */
static void apply_stage_hint(PassContext *cx, Op *hint)
{
    int64_t stage = attr_int(hint, ATTR_STAGE, 0);
    Value *value = operand(hint, 0);
    while (value->def && (op_is(value->def, REARRANGES) || (stage < 0 && value->def->kind == OP_CONVERT)))
        value = operand(value->def, 0);
    if (!value->def || value->def->block->owner != source_loop(hint))
        report_warning(cx->diagnostics, hint->span, "'stage' is not honoured: no loop computes this in each iteration");
    else if (stage < 0 && value->def->kind != OP_LOAD)
        report_warning(cx->diagnostics, hint->span, "'stage' is not honoured: only a load can go ahead");
    else
        attr_set(cx->kernel, value->def, ATTR_STAGE, stage);
    attr_remove(hint, ATTR_STAGE);
    if (!hint->attrs && !is_lent(operand(hint, 0)))
        op_replace(hint, operand(hint, 0));
}

void keep_in_shared(Placer *placer, Op *op)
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
        if (attr_has(*each, ATTR_STAGE))
            apply_stage_hint(cx, *each);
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
    if (!attr_has(launch, ATTR_NO_STAGING))
        keep_bins_across_loops(&placer);
    fetch_loads(&placer);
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
