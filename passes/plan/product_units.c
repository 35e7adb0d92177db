/* Gives each product a unit and a split of its accumulator over the warps. Tensor Cores pad what is not whole
 * fragments: wgmma in 64 rows, and mma.sync, at half the rate, in 16. FMAs take what neither can. Where a target has
 * tcgen05, that takes wgmma's place in all of planning, since it pads alike. */
#include "ir/core/explicit.h"
#include "ir/core/mma_operands.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/origins.h"
#include "passes/analysis/registers.h"
#include "passes/plan/product_cost.h"
#include "passes/plan/tiling.h"

enum { RESERVED_REGISTERS = 26 /* for addresses, counters and an operand or two */ };

bool suits_tensor_cores(const Op *mma)
{
    Elem elem = operand(mma, 0)->type.elem;
    return elem != ELEM_F32 || attr_has(mma, ATTR_FAST);
}

bool has_wide_operands(const Op *mma)
{
    return !suits_tensor_cores(mma) || operand(mma, 0)->type.elem == ELEM_F64;
}

bool may_use_wgmma(const PassContext *cx, const Op *op)
{
    while (op_parent(op))
        op = op_parent(op);
    return has_async_products(cx->target) && attr_int(op, ATTR_WGMMA, true);
}

/* The family has no integer kind, and its sparse kinds want their positions in tensor memory. */
static bool is_beyond_tcgen05(const PassContext *cx, const Op *mma)
{
    return cx->target->has_tcgen05 && (result(mma, 0)->type.elem == ELEM_I32 || is_sparse(mma));
}

bool suits_wgmma(const PassContext *cx, const Op *mma)
{
    bool allowed = may_use_wgmma(cx, mma) && !has_wide_operands(mma) && !is_beyond_tcgen05(cx, mma);
    return cheapest_assignment(result(mma, 0)->type.shape, WARPGROUP_WARPS, allowed, false).unit == UNIT_WGMMA;
}

/* Why no plan with the family's own instructions worked for the launch around `op`, or null. */
static const char *why_without_family(const PassContext *cx, const Op *op)
{
    int earlier = 0;
    for (op = op_enclosing(op, OP_LAUNCH)->prev; op; op = op->prev)
        earlier += op->kind == OP_LAUNCH;
    return cx->attempts.items[earlier].retreats[RETREAT_NO_FAMILY].why;
}

static const char *why_not_wgmma(const PassContext *cx, const Op *mma, bool too_large)
{
    if (!may_use_wgmma(cx, mma))
        return why_without_family(cx, mma) ? why_without_family(cx, mma) : "--no-wgmma forbids it";
    if (is_beyond_tcgen05(cx, mma))
        return "it is used only for dense products of floats";
    if (result(mma, 0)->type.shape.rank != 2)
        return "it takes no batches; make the batch an axis of the grid";
    if (!suits_wgmma(cx, mma))
        return "it takes rows in 64s; give the left operand a multiple of 64, if the problem has that many";
    if (too_large)
        return "there is no room to pad it to 64 rows, 8 columns and 32 summed bytes; use multiples of those";
    return "the warps do not divide it into warpgroups of 4 with 64 rows each; change `warps` or `split`";
}

static void remark_on_unit(PassContext *cx, Op *mma, bool too_large)
{
    if (!suits_tensor_cores(mma))
        remark(cx, mma, "Tensor Cores",
               "f32 operands keep their full precision; use 16-bit ones, or allow tf32 by `with tf32 = true`");
    else if (has_async_products(cx->target) && !has_wide_operands(mma))
        remark(cx, mma, cx->target->has_tcgen05 ? "tcgen05" : "wgmma", why_not_wgmma(cx, mma, too_large));
}

/* The `split` that the author gave the product or its accumulator, or an empty list. */
static IntList requested_split(const Op *mma)
{
    FOR_USES (use, result(mma, 0)) {
        if (use->user->kind == OP_HINT && attr_has(use->user, ATTR_SPLIT))
            return attr_list(use->user, ATTR_SPLIT);
    }
    for (const Value *c = operand(mma, 2);;) {
        const Op *loop = c->block ? c->block->owner : NULL;
        if (loop && op_is(loop, LOOP))
            c = loop_carried(loop, c->index - (c->block->arguments.count - loop->results.count)).initial->value;
        else if (c->def && op_is(c->def, MULTIPLIES))
            c = operand(c->def, 2);
        else if (defined_by(c, OP_READY) || defined_by(c, OP_WAIT))
            c = operand(c->def, c->index);
        else if (c->def && op_is(c->def, ELEMENTWISE) && shape_equal(operand(c->def, 0)->type.shape, c->type.shape))
            c = operand(c->def, 0);
        else
            return defined_by(c, OP_HINT) ? attr_list(c->def, ATTR_SPLIT) : (IntList){0};
    }
}

static bool take_requested_split(const Op *mma, int warps, int *split)
{
    IntList requested = requested_split(mma);
    int64_t product = 1;
    for (int i = 0; i < requested.count && product <= warps; i++) {
        split[i] = requested.items[i];
        product *= split[i];
    }
    return requested.count == result(mma, 0)->type.shape.rank && product == warps;
}

/* Where ptxas 13.0 makes mma.sync on 8-bit floats out of conversions, it garbles a fragment that is constant: one of
 * padding, or perhaps one that is computed. */
static bool may_have_constant_fragments(const Op *mma)
{
    Shape a = operand(mma, 0)->type.shape;
    return a.dim[a.rank - 2] % FRAGMENT_M || a.dim[a.rank - 1] % FRAGMENT_K_BYTES || !is_merely_loaded(operand(mma, 0));
}

/* In place of 8-bit float instructions: f16 holds the same values exactly. */
static void widen_operands(PassContext *cx, Op *mma)
{
    Builder b = builder_before(cx->kernel, mma);
    for (int i = 0; i < 2; i++)
        use_set(&mma->operands[i], build_convert(&b, operand(mma, i), ELEM_F16));
}

static int sum_registers(const Op *mma, IntList split)
{
    Type type = result(mma, 0)->type;
    int threads = WARP_LANES;
    for (int axis = 0; axis < type.shape.rank; axis++)
        threads *= split.items[axis];
    return shape_elements(padded_accumulator(type.shape, split)) / threads * elem_bytes(type.elem) / 4;
}

static int available_registers(const PassContext *cx, const Op *mma)
{
    const Op *launch = op_enclosing(mma, OP_LAUNCH);
    if (attr_has(launch, ATTR_AUTHORED))
        return thread_registers(mma);
    return attr_int(launch, ATTR_SPECIALIZE, false)
               ? consumer_registers(cx->target, launch, one_thread_registers(cx->target))
               : register_budget(launch, team_of(mma).warps);
}

static bool check_registers(PassContext *cx, const Op *mma)
{
    Type type = result(mma, 0)->type;
    int warps = team_of(mma).warps;
    int needed = sum_registers(mma, attr_list(mma, ATTR_SPLIT));
    int budget = available_registers(cx, mma);
    if (needed + RESERVED_REGISTERS <= budget)
        return true;
    report_error(cx->diagnostics, mma->span,
                 "this product's %s%s accumulator takes %d registers a thread, but with %d warps a thread has %d, of "
                 "which %d are needed for other things",
                 elem_info[type.elem].name, shape_string(cx->scratch, type.shape), needed, warps, budget,
                 RESERVED_REGISTERS);
    report_note(cx->diagnostics, (Span){0}, "an SM has %d registers in all; use smaller tiles%s", SM_REGISTERS,
                budget == THREAD_REGISTERS && needed * warps * WARP_LANES < SM_REGISTERS * 3 / 4 ? " or more warps"
                                                                                                 : "");
    return false;
}

/* Where there is tcgen05, only its instructions of 128 rows take scales. */
static bool check_scaled_unit(PassContext *cx, const Op *mma)
{
    Shape sum = result(mma, 0)->type.shape;
    IntList split = attr_list(mma, ATTR_SPLIT);
    if (!is_block_scaled(mma) || !cx->target->has_tcgen05 ||
        (instruction_rows(unit_of(mma), sum, split) == TCGEN05_M && padded_accumulator(sum, split).dim[1] <= TCGEN05_N))
        return true;
    report_error(cx->diagnostics, mma->span,
                 "the warps do not divide the scaled product into warpgroups with 128 rows and up to 256 columns");
    return false;
}

/* Padding takes registers, and shared memory, of which a grid's last plan has none to spare. */
static bool has_room_to_pad(const PassContext *cx, const Op *mma, const Assignment *assignment)
{
    Shape sum = result(mma, 0)->type.shape;
    IntList split = {assignment->split, sum.rank};
    if (shape_equal(padded_accumulator(sum, split), sum) && summed_bytes(mma) % FRAGMENT_K_BYTES == 0)
        return true;
    return sum_registers(mma, split) + RESERVED_REGISTERS <= available_registers(cx, mma) &&
           attr_int(op_enclosing(mma, OP_LAUNCH), ATTR_STAGES, 0) != 1;
}

static void assign_product(PassContext *cx, Op *mma, bool whole_rows)
{
    Shape sum = result(mma, 0)->type.shape;
    int warps = team_of(mma).warps;
    bool wgmma = suits_wgmma(cx, mma);
    Assignment assignment = {.unit = UNIT_MMA_SYNC};
    bool requested = take_requested_split(mma, warps, assignment.split);
    if (!requested)
        assignment = cheapest_assignment(sum, warps, wgmma, whole_rows);
    else if (wgmma && assignment.split[0] % WARPGROUP_WARPS == 0)
        assignment.unit = UNIT_WGMMA;
    bool too_large = assignment.unit == UNIT_WGMMA && !has_room_to_pad(cx, mma, &assignment);
    if (too_large && !requested)
        assignment = mma_sync_assignment(sum, warps, whole_rows);

    wgmma = assignment.unit == UNIT_WGMMA && !too_large;
    if (elem_is(operand(mma, 0)->type.elem, CLASS_FLOAT8) && !wgmma && !is_block_scaled(mma) &&
        (!cx->target->has_fp8 || is_sparse(mma) || may_have_constant_fragments(mma) ||
         sum.dim[sum.rank - 1] < FRAGMENT_N))
        widen_operands(cx, mma);
    Unit asynchronous = cx->target->has_tcgen05 ? UNIT_TCGEN05 : UNIT_WGMMA;
    attr_set(cx->kernel, mma, ATTR_UNIT, wgmma ? asynchronous : suits_tensor_cores(mma) ? UNIT_MMA_SYNC : UNIT_FMA);
    attr_set_list(cx->kernel, mma, ATTR_SPLIT, assignment.split, sum.rank);
    if (!wgmma)
        remark_on_unit(cx, mma, too_large);
}

static bool assign_in_actor(PassContext *cx, const Op *actor)
{
    Block *body = actor->regions[0];
    Ops products = {0};
    FOR_NESTED_OPS (op, body) {
        if (op_is(op, MULTIPLIES))
            PUSH(cx->scratch, &products, op);
    }
    bool whole_rows = products.count > 1 || collect_ops(cx->scratch, body, OP_REDUCE).count;
    FOR_EACH (each, &products) {
        assign_product(cx, *each, whole_rows);
        if (!check_scaled_unit(cx, *each) || !check_registers(cx, *each))
            return false;
    }
    return true;
}

bool assign_products(PassContext *cx, Op *launch)
{
    const Op *role = first_role(launch);
    if (!role)
        return assign_in_actor(cx, launch);
    while (role->kind == OP_ROLE && assign_in_actor(cx, role))
        role = role->next;
    return role->kind != OP_ROLE;
}
