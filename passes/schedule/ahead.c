/* Makes a loop's accesses for a later iteration, with all that their addresses need. A load for an iteration that does
 * not exist is masked off, and one a stage ahead hands its tile to the next iteration in registers. */
#include "passes/schedule/schedule.h"

#include "ir/target/shared_geometry.h"
#include "passes/analysis/dependence.h"
#include "passes/analysis/memory_order.h"

enum {
    LONGEST_CHAIN = 2, /* of loads, each at an address that the one before gives */
    MOST_LOADS = 16,
};

/* The operations of the body that the accesses' operands come from, and themselves, in order. Null if one of them is
 * carried from the iteration before. */
static Ops address_slice(Arena *arena, Ops accesses)
{
    const Block *body = accesses.items[0]->block;
    IdRange ids = id_range(body);
    bool *needed = NEW_ARRAY(arena, bool, ids.count);
    FOR_EACH (access, &accesses)
        needed[(*access)->id - ids.first] = true;
    FOR_OPS_REVERSE (op, body) {
        if (!needed[op->id - ids.first])
            continue;
        FOR_OP_AND_NESTED (inner, op) {
            for (int i = 0; i < inner->operand_count - (inner->kind == OP_COPY); i++) {
                const Value *value = operand(inner, i);
                if (value->block == body && value->index > 0)
                    return (Ops){0};
                if (value->def && value->def->block == body)
                    needed[value->def->id - ids.first] = true;
            }
        }
    }
    Ops slice = {0};
    FOR_OPS (op, body) {
        if (needed[op->id - ids.first])
            PUSH(arena, &slice, op);
    }
    return slice;
}

const char *why_not_ahead(Arena *arena, Op *access, const Op *loop)
{
    Ops slice = address_slice(arena, (Ops){&access, 1, 1});
    bool known = slice.count > 0;
    FOR_EACH (each, &slice) {
        FOR_OP_AND_NESTED (inner, *each)
            known &= inner == access || inner->kind == OP_YIELD || (inner->results.count && can_compute_early(inner));
    }
    if (!known)
        return "its address depends on the loop's own results; derive it from the loop's variable";
    if (!may_read_early(access, loop))
        return "an earlier iteration may write what it reads, or acquire it; write to another tensor";
    return NULL;
}

Iteration iteration_after(Builder *b, const Op *loop, bool upward, Value *from, Value *count)
{
    Value *high = operand(loop, 1);
    Value *distance = build_binary(b, OP_MUL, count, operand(loop, 2));
    Value *left = build_binary(b, OP_SUB, high, from);
    Value *started = build_binary(b, OP_LT, upward ? from : high, upward ? high : from);
    Value *reached = build_binary(b, OP_LT, upward ? distance : left, upward ? left : distance);
    return (Iteration){build_binary(b, OP_ADD, from, distance), build_binary(b, OP_AND, started, reached)};
}

Ops repeat_accesses(Arena *arena, Builder *b, Ops accesses, Value *variable)
{
    ValueMap map = {.arena = arena};
    value_map_set(&map, argument(accesses.items[0]->block, 0), variable);
    Ops slice = address_slice(arena, accesses);
    Ops repeated = {0};
    FOR_EACH (each, &slice) {
        Op *clone = op_clone(b, *each, &map);
        if (*each == accesses.items[repeated.count])
            PUSH(arena, &repeated, clone);
    }
    return repeated;
}

void mask_access(Kernel *kernel, Op *access, Value *condition)
{
    Use *mask = &access->operands[1 + access_of(access).rank];
    Builder b = builder_before(kernel, access);
    use_set(mask, is_constant(mask->value, true)
                      ? condition
                      : build_value(&b, OP_AND, mask->value->type, OPERANDS(mask->value, condition)));
}

/* Whether the address of a copy that these warps make, or of a load that is to go ahead, comes from this one. */
static bool feeds_address(Arena *arena, const Op *load, Ops loads)
{
    FOR_OPS (op, load->block) {
        if (op->kind == OP_COPY && defined_by(access_of(op).value, OP_BUFFER))
            PUSH(arena, &loads, op);
    }
    FOR_EACH (other, &loads) {
        Ops slice = *other != load && comes_before(load, *other) ? address_slice(arena, (Ops){other, 1, 1}) : (Ops){0};
        FOR_EACH (each, &slice) {
            if (*each == load)
                return true;
        }
    }
    return false;
}

static bool is_carried_on(const Op *load)
{
    FOR_USES (use, result(load, 0)) {
        if (use->user == load->block->last)
            return true;
    }
    return false;
}

static bool may_go_ahead(Arena *arena, Op *op, int registers)
{
    if (op->kind != OP_LOAD || !result(op, 0)->uses || is_carried_on(op) || op_space(op).bytes ||
        attr_int(op, ATTR_STAGE, STAGE_AHEAD) != STAGE_AHEAD)
        return false;
    return (attr_has(op, ATTR_STAGE) || register_words(result(op, 0)->type) <= registers) &&
           !why_not_ahead(arena, op, op_parent(op));
}

static Ops find_loads(Arena *arena, const Op *loop, int registers)
{
    Ops all = {0};
    FOR_OPS (op, loop->regions[0]) {
        if (all.count < MOST_LOADS && may_go_ahead(arena, op, registers))
            PUSH(arena, &all, op);
    }
    all.capacity = all.count;
    Ops last = {0};
    FOR_EACH (load, &all) {
        if (!feeds_address(arena, *load, all))
            PUSH(arena, &last, *load);
    }
    return last;
}

static Ops repeat_loads(PassContext *cx, Builder b, Ops loads, bool upward, Value *from, int count)
{
    Iteration iteration = iteration_after(&b, op_parent(loads.items[0]), upward, from, build_i64(&b, count));
    Ops repeated = repeat_accesses(cx->scratch, &b, loads, iteration.variable);
    FOR_EACH (each, &repeated) {
        mask_access(cx->kernel, *each, iteration.exists);
        attr_set(cx->kernel, *each, ATTR_STAGE, STAGE_AHEAD);
    }
    return repeated;
}

/* Each round takes the loads on which no other depends, so that a load of indices ends up two stages ahead. */
int load_ahead(PassContext *cx, const Facts *facts, Op *loop, int registers)
{
    Block *body = loop->regions[0];
    int direction = loop_direction(facts, loop);
    int moved = 0;
    for (int round = 0; direction && round < LONGEST_CHAIN; round++) {
        Ops loads = find_loads(cx->scratch, loop, registers);
        if (!loads.count)
            break;
        Ops first = repeat_loads(cx, builder_before(cx->kernel, loop), loads, direction > 0, operand(loop, 0), 0);
        Ops next = repeat_loads(cx, builder_at_start(cx->kernel, body), loads, direction > 0, argument(body, 0), 1);
        for (int i = 0; i < loads.count; i++) {
            Type type = result(loads.items[i], 0)->type;
            op_add_operand(cx->kernel, loop, result(first.items[i], 0));
            op_add_operand(cx->kernel, body->last, result(next.items[i], 0));
            op_add_result(cx->kernel, loop, type);
            op_replace(loads.items[i], block_add_argument(cx->kernel, body, type));
        }
        moved += loads.count;
        FOR_OPS_REVERSE (op, body) {
            if (op->results.count == 1 && !result(op, 0)->uses && (op_is(op, PURE) || op->kind == OP_LOAD))
                op_erase(op);
        }
    }
    return moved;
}
