/* What each pass promises to those after it. The passes and the back end take these things for granted, so IR has to
 * show them after each pass, and when it is read. Whether its barriers and offsets are enough is for the simulator to
 * say. */
#include "passes/verify_stage.h"

#include "ir/core/explicit.h"
#include "ir/core/layout.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/target.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "ir/verify/rules.h"
#include "passes/layout/relations.h"
#include "passes/pass.h"

#include <string.h>

enum { MAX_RING_STAGES = 1024 };

static bool has_axes(const Value *value)
{
    return (value->type.kind == TYPE_TILE || value->type.kind == TYPE_FUTURE) && value->type.shape.rank > 0;
}

static bool out_of_place(Verifier *v)
{
    return refuse(v, "the stage `%s` does not have this operation", v->stage);
}

/* An operation of the role that reads this product's sum. An issuer's goes to the first. */
static const Op *first_reader(const Op *product)
{
    return starts_in_step(product) ? product : first_role(op_enclosing(product, OP_LAUNCH))->regions[0]->last;
}

static bool expect_unit(Verifier *v, const Op *op)
{
    Type a = operand(op, 0)->type;
    Shape c = result(op, 0)->type.shape;
    IntList split = attr_list(op, ATTR_SPLIT);
    if (!expect_attr(v, ATTR_UNIT) || !expect_range(v, ATTR_SPLIT, 1, BLOCK_WARPS))
        return false;
    int warps = 1;
    for (int i = 0; i < split.count && i < c.rank; i++)
        warps *= split.items[i];
    int holders = team_of(unit_of(op) == UNIT_TCGEN05 ? first_reader(op) : op).warps;
    if (split.count != c.rank || warps != holders)
        return refuse(v, "its `split` must share %d warps among %d axes", holders, c.rank);

    if ((in_tmem(result(op, 0)) || attr_has(op, ATTR_ACROSS_BLOCKS)) && unit_of(op) != UNIT_TCGEN05)
        return refuse(v, "only tcgen05 works in tensor memory");
    bool suits = unit_of(op) != UNIT_FMA || (a.elem == ELEM_F32 && !attr_has(op, ATTR_FAST));
    if (has_async_unit(op))
        suits = a.elem != ELEM_F64 && c.rank == 2 && split.items[0] % WARPGROUP_WARPS == 0;
    return suits || refuse(v, "its `unit` does not suit these operands");
}

static bool before_tiling(Verifier *v, const Op *op)
{
    return op_info[op->kind].portable || op->kind == OP_STRIDED || out_of_place(v);
}

static bool after_tiling(Verifier *v, const Op *op)
{
    if (op->kind == OP_GRID)
        return refuse(v, "at the stage `%s`, each grid has become a launch", v->stage);
    if (op->kind == OP_MMA_SCALED)
        return out_of_place(v);
    if (op->kind == OP_LAUNCH)
        return expect_attr(v, ATTR_WARPS) && expect_range(v, ATTR_BLOCKS, 1, MAX_CLUSTER_BLOCKS) &&
               expect_range(v, ATTR_CLUSTER, 1, MAX_CLUSTER_BLOCKS) &&
               expect_range(v, ATTR_BLOCKS_PER_SM, 1, BLOCK_WARPS);
    return !op_is(op, MULTIPLIES) || expect_unit(v, op);
}

static bool before_place(Verifier *v, const Op *op)
{
    return op->kind != OP_BUFFER || out_of_place(v);
}

static bool expect_shared(Verifier *v, const Op *op, int index)
{
    return !has_axes(operand(op, index)) || refuse(v, "operand %d must lie in shared memory", index + 1);
}

/* One thread trims the rows of a TMA copy, and then commits its slot. */
static bool may_be_trimmed(const Op *op)
{
    const Op *role = op_enclosing(op, OP_ROLE);
    if (op->kind != OP_COPY || copies_by_threads(op) || !role || !attr_has(role, ATTR_ONE_THREAD))
        return false;
    Access access = access_of(op);
    FOR_USES (use, defined_by(access.value, OP_SLOT) ? operand(access.value->def, 1) : access.value) {
        if (use->user->kind == OP_COMMIT && !(use->user->block == op->block && comes_before(op, use->user)))
            return false;
    }
    int64_t axis = attr_int(op, ATTR_TRIMMED, 0);
    return axis >= 0 && axis < access.rank && access.shape.rank == 2 && access.step[axis] == 1 &&
           access.tile_axis[axis] == tma_cut_axis(access.value->type);
}

static bool after_place(Verifier *v, const Op *op)
{
    if (op->kind == OP_CONCAT || op->kind == OP_SEND || op->kind == OP_TAKE || op->kind == OP_CLUSTER_SYNC)
        return out_of_place(v);
    if (attr_has(op, ATTR_TRIMMED) && !may_be_trimmed(op))
        return refuse(v, "`trimmed` is for the rows of a TMA copy that one thread makes, and then commits");
    if (op_is(op, MULTIPLIES))
        return (unit_of(op) != UNIT_FMA || expect_shared(v, op, 0)) && expect_shared(v, op, 1);
    if (op->kind == OP_COPY && defined_by(access_of(op).value, OP_RING))
        return refuse(v, "it must fill a buffer or a slot");
    if (op->kind == OP_COPY && via_of(op) != VIA_THREADS) {
        int64_t vector = attr_int(op, ATTR_VECTOR, 0);
        int64_t bytes = vector > 0 && vector <= VECTOR_BYTES ? vector * elem_bytes(operand(op, 0)->type.elem) : 0;
        return bytes == 4 || bytes == 8 || bytes == 16 || refuse(v, "its `vector` must make 4, 8 or 16 bytes");
    }
    return op->kind != OP_EXTRACT || expect_shared(v, op, 0);
}

static bool has_user_in_role(const Value *value, OpKind kind)
{
    FOR_USES (use, value) {
        if (use->user->kind == kind && op_enclosing(use->user, OP_ROLE))
            return true;
    }
    return false;
}

static bool passes_turn(const Op *take)
{
    const Op *op = take;
    while (op && op->kind != OP_PASS_TURN)
        op = op->next;
    return op != NULL;
}

static bool after_pipeline(Verifier *v, const Op *op)
{
    if ((op->kind == OP_BUFFER || op->kind == OP_RING) && in_tmem(result(op, 0)))
        return result(op, 0)->type.shape.rank == 2 && attr_list(op, ATTR_SPLIT).count == 2
                   ? expect_range(v, ATTR_SPLIT, 1, BLOCK_WARPS) && expect_range(v, ATTR_AXIS, 0, 1)
                   : refuse(v, "a tile in tensor memory has two axes, and a `split` of them");
    if (op->kind == OP_CHANNEL && channel_joins_roles(op))
        return has_user_in_role(result(op, 0), OP_RECEIVE) || refuse(v, "some role must receive its slots");
    if (op->kind == OP_COPY && via_of(op) == VIA_TMA)
        return (defined_by(access_of(op).value, OP_SLOT) && channel_joins_roles(shared_channel(access_of(op).value))) ||
               refuse(v, "TMA only fills the slots of a channel between roles");
    if (op->kind == OP_SLOT && defined_by(operand(op, 1), OP_ACQUIRE))
        return result(op, 0)->uses || refuse(v, "nothing fills it");
    return op->kind != OP_TAKE_TURN || passes_turn(op) || refuse(v, "no `pass_turn` follows it");
}

static bool before_layout(Verifier *v, const Op *op)
{
    FOR_EACH (each, &op->results) {
        if ((*each)->type.layout)
            return refuse(v, "the stage `%s` does not have layouts", v->stage);
    }
    return true;
}

/* Unless an operation moves elements between threads, its result's layout decides its operands'. */
static bool expect_related_layouts(Verifier *v, const Op *op)
{
    const Layout *own = op->kind == OP_STORE || op->kind == OP_PUT ? access_of(op).value->type.layout
                        : op->results.count                        ? result(op, 0)->type.layout
                                                                   : NULL;
    if (!own || op->kind == OP_RELAYOUT || op_is(op, CONTROL) || op->kind == OP_WAIT)
        return true;
    for (int i = 0; i < op->operand_count; i++) {
        const Layout *layout = operand(op, i)->type.layout;
        if (op->kind == OP_SLICE && i == 0)
            continue;
        if (layout && !(op_is(op, COLLECTS)     ? layout_equal(layout, operand(op, 0)->type.layout)
                        : op->kind == OP_REDUCE ? layout_equal(layout_forward(v->arena, op, i, layout), own)
                                                : layout_equal(layout_backward(v->arena, op, i, own), layout)))
            return refuse(v, "the layout of operand %d does not go with its own", i + 1);
    }
    return true;
}

static bool after_layout(Verifier *v, const Op *op)
{
    if (op->kind == OP_HINT)
        return out_of_place(v);
    FOR_EACH (each, &op->results) {
        const Layout *layout = (*each)->type.layout;
        if (has_axes(*each) && !op_enclosing(op, OP_LAUNCH))
            return refuse(v, "a tile must be made inside a launch");
        if (has_axes(*each) && !layout)
            return refuse(v, "at the stage `%s`, each tile has a layout", v->stage);
        if (layout && (layout_size(layout, LEVEL_WARP) != team_of(op).warps ||
                       layout_size(layout, LEVEL_BLOCK) != team_of(op).blocks))
            return refuse(v, "its layout must span %d warps in %d blocks", team_of(op).warps, team_of(op).blocks);
    }
    return expect_related_layouts(v, op);
}

static bool anything(Verifier *v, const Op *op)
{
    (void)v;
    (void)op;
    return true;
}

static bool after_schedule(Verifier *v, const Op *op)
{
    for (int i = 0; op_is(op, MULTIPLIES) && unit_of(op) == UNIT_TCGEN05 && i < op->operand_count; i++) {
        if (has_axes(operand(op, i)))
            return refuse(v, "tcgen05 takes no operand from registers");
    }
    return true;
}

static bool after_shared_alloc(Verifier *v, const Op *op)
{
    return expect_range(v, ATTR_OFFSET, 0, MAX_SPACE_BYTES) &&
           (op->kind != OP_CHANNEL ||
            (expect_attr(v, ATTR_STAGES) && expect_range(v, ATTR_STAGES, 1, MAX_RING_STAGES)));
}

typedef bool Promise(Verifier *v, const Op *op);

/* In the order of the passes. */
static const struct {
    const char *pass;
    Promise *before, *after;
} promises[] = {
    {"simplify", anything, anything},
    {"tiling", before_tiling, after_tiling},
    {"place", before_place, after_place},
    {"pipeline", anything, after_pipeline},
    {"layout", before_layout, after_layout},
    {"schedule", anything, after_schedule},
    {"shared-alloc", anything, after_shared_alloc},
    {"sync", anything, anything},
};

static bool keeps_promises(Verifier *v)
{
    bool has_run = true;
    for (int i = 0; i < LENGTH(promises); i++) {
        FOR_NESTED_OPS (op, v->kernel->body) {
            v->op = op;
            if (!(has_run ? promises[i].after : promises[i].before)(v, op))
                return false;
        }
        has_run = has_run && strcmp(promises[i].pass, v->stage) != 0;
    }
    return true;
}

bool verify_stage(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const char *stage)
{
    Verifier v = {
        .arena = arena_create(), .diagnostics = diagnostics, .severity = severity, .kernel = kernel, .stage = stage};
    bool valid = keeps_promises(&v);
    arena_destroy(v.arena);
    return valid;
}
