/* Gives each product a unit and a split of its accumulator over the warps. Units go wgmma, mma.sync, FMA: each takes
 * what the one before cannot, and FMA takes anything. */
#include "ir/core/explicit.h"
#include "ir/target/hardware_layouts.h"
#include "passes/analysis/registers.h"
#include "passes/plan/tiling.h"

enum { RESERVED_REGISTERS = 24 /* for addresses, counters and an operand or two */ };

bool suits_tensor_cores(const Op *mma)
{
    Elem elem = operand(mma, 0)->type.elem;
    return elem_bytes(elem) <= 2 || (elem == ELEM_F32 && attr_has(mma, ATTR_FAST));
}

static const char *why_shape_misses_wgmma(const Op *mma)
{
    Type a = operand(mma, 0)->type;
    Shape c = result(mma, 0)->type.shape;
    if (c.rank != 2)
        return "it takes no batches; make the batch an axis of the grid";
    if (c.dim[0] % (WARPGROUP_WARPS * FRAGMENT_M))
        return "it takes rows in 64s; give the left operand a multiple of 64, if the problem has that many";
    if (c.dim[1] % FRAGMENT_N)
        return "it takes columns in 8s; round the right operand's up";
    if (a.shape.dim[1] * elem_bytes(a.elem) % FRAGMENT_K_BYTES)
        return "it takes the summed axis 32 bytes at a time; round that axis up";
    return NULL;
}

bool may_use_wgmma(const PassContext *cx, const Op *op)
{
    while (op_parent(op))
        op = op_parent(op);
    return cx->target->has_wgmma && attr_int(op, ATTR_WGMMA, true);
}

bool suits_wgmma(const PassContext *cx, const Op *mma)
{
    return may_use_wgmma(cx, mma) && suits_tensor_cores(mma) && !why_shape_misses_wgmma(mma);
}

static void remark_on_unit(PassContext *cx, Op *mma)
{
    if (!suits_tensor_cores(mma))
        remark(
            cx, mma, "Tensor Cores",
            operand(mma, 0)->type.elem == ELEM_F32
                ? "f32 operands keep their full precision; use 16-bit ones, or `mma(a, b, acc, fast = true)` for tf32"
                : "they are not used for f64");
    else if (suits_wgmma(cx, mma))
        remark(cx, mma, "wgmma",
               "the warps do not divide it into warpgroups of 4 with 64 rows each; change `warps` or `split`");
    else if (cx->target->has_wgmma)
        remark(cx, mma, "wgmma", may_use_wgmma(cx, mma) ? why_shape_misses_wgmma(mma) : "--no-wgmma forbids it");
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

static bool split_suits_wgmma(Shape c, const int *split)
{
    return split[0] % WARPGROUP_WARPS == 0 && c.dim[0] % (split[0] * FRAGMENT_M) == 0 &&
           c.dim[1] % (split[1] * FRAGMENT_N) == 0;
}

/* As many warps along M as fit: each then reads all of B once, with the widest instruction. */
static bool find_wgmma_split(Shape c, int warps, int *split)
{
    for (split[0] = warps; split[0] > 0; split[0]--) {
        split[1] = warps / split[0];
        if (warps % split[0] == 0 && split_suits_wgmma(c, split))
            return true;
    }
    return false;
}

/* The split with the least padding, and then the fewest operand bytes a warp. When results go on to other products or
 * to reductions, whole rows matter more, since those then stay within a warp. */
static void find_warp_split(Shape c, int warps, bool whole_rows, int *split)
{
    int m = c.rank - 2;
    int64_t best = INT64_MAX;
    for (int on_batch = 1; on_batch <= (m ? warps : 1); on_batch++) {
        for (int on_rows = 1; on_rows * on_batch <= warps; on_rows++) {
            if (warps % (on_batch * on_rows))
                continue;
            int on_columns = warps / on_batch / on_rows;
            int64_t batches = m ? divide_up(c.dim[0], on_batch) : 1;
            int64_t rows = round_up(divide_up(c.dim[m], on_rows), FRAGMENT_M);
            int64_t columns = round_up(divide_up(c.dim[m + 1], on_columns), FRAGMENT_N);
            int64_t cost = (batches * rows * columns << 24) + (whole_rows ? rows : batches * (rows + columns));
            if (cost < best) {
                best = cost;
                split[0] = on_batch;
                split[m] = on_rows;
                split[m + 1] = on_columns;
            }
        }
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

/* Folds `c + (a @ b) * scales` into the product, which can then scale its sums piece by piece as it promotes them, and
 * needs no second accumulator. */
static void fuse_scaling(Kernel *kernel, Op *mma)
{
    Use *scaled = has_one_use(result(mma, 0)) ? result(mma, 0)->uses : NULL;
    Op *sum = scaled ? scaled->user : NULL;
    if (!sum || sum->kind != OP_FMA || attr_has(sum, ATTR_GUARDED) || use_index(scaled) == 2 || promotes_sums(mma) ||
        !is_constant(operand(mma, 2), 0) || sum->block != mma->block || type_is_scalar(operand(sum, 2)->type))
        return;
    for (const Op *op = mma; op != sum; op = op_next_nested(op, mma->block)) {
        if (op_coordinates(op))
            return;
    }
    Builder b = builder_before(kernel, sum);
    op_move(&b, mma);
    mma->kind = OP_MMA_SCALED;
    use_set(&mma->operands[2], operand(sum, 2));
    op_add_operand(kernel, mma, operand(sum, !use_index(scaled)));
    op_replace(sum, result(mma, 0));
}

static bool check_registers(PassContext *cx, const Op *launch, const Op *mma, int warps)
{
    Type type = result(mma, 0)->type;
    const Layout *layout = accumulator_layout(cx->scratch, type.shape, attr_list(mma, ATTR_SPLIT));
    int needed = layout_size(layout, LEVEL_REGISTER) * elem_bytes(type.elem) / 4;
    int budget = register_budget(launch, warps);
    if (attr_has(launch, ATTR_AUTHORED))
        budget = thread_registers(mma);
    else if (attr_int(launch, ATTR_SPECIALIZE, false))
        budget = consumer_registers(cx->target, launch, ONE_THREAD_REGISTERS);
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

static bool assign_in_actor(PassContext *cx, const Op *launch, const Op *actor)
{
    Block *body = actor->regions[0];
    int warps = (int)attr_int(actor, ATTR_WARPS, 1);
    Ops products = {0};
    FOR_NESTED_OPS (op, body) {
        if (op_is(op, MULTIPLIES))
            PUSH(cx->scratch, &products, op);
    }
    bool whole_rows = products.count > 1 || collect_ops(cx->scratch, body, OP_REDUCE).count;
    FOR_EACH (each, &products) {
        Op *mma = *each;
        Shape shape = result(mma, 0)->type.shape;
        int split[MAX_RANK] = {0};
        bool wgmma = suits_wgmma(cx, mma);
        if (take_requested_split(mma, warps, split))
            wgmma = wgmma && split_suits_wgmma(shape, split);
        else if (!(wgmma = wgmma && find_wgmma_split(shape, warps, split)))
            find_warp_split(shape, warps, whole_rows, split);

        if (elem_is(operand(mma, 0)->type.elem, CLASS_FLOAT8) && !wgmma &&
            (!cx->target->has_fp8 || may_have_constant_fragments(mma)))
            widen_operands(cx, mma);
        attr_set(cx->kernel, mma, ATTR_UNIT, wgmma ? UNIT_WGMMA : suits_tensor_cores(mma) ? UNIT_MMA_SYNC : UNIT_FMA);
        attr_set_list(cx->kernel, mma, ATTR_SPLIT, split, shape.rank);
        if (!wgmma)
            remark_on_unit(cx, mma);
        if (wgmma && mma->kind == OP_MMA && elem_is(operand(mma, 0)->type.elem, CLASS_FLOAT8))
            fuse_scaling(cx->kernel, mma);
        if (!check_registers(cx, launch, mma, warps))
            return false;
    }
    return true;
}

bool assign_products(PassContext *cx, Op *launch)
{
    const Op *role = first_role(launch);
    if (!role)
        return assign_in_actor(cx, launch, launch);
    while (role->kind == OP_ROLE && assign_in_actor(cx, launch, role))
        role = role->next;
    return role->kind != OP_ROLE;
}
