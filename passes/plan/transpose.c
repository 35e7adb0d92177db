/* Computes a @ b as (bᵀ @ aᵀ)ᵀ where that is cheaper.
 *
 * Tensor Cores treat their operands unequally. Only the first can come from registers, so a second one that is decoded
 * or computed takes a trip through shared memory. And wgmma pads rows to 64, but columns only to 8. Products whose
 * results meet or feed each other are transposed together, so that their accumulators still lie alike. */
#include "passes/analysis/origins.h"
#include "passes/plan/product_cost.h"
#include "passes/plan/tiling.h"

#include <math.h>

enum { USUAL_ITERATIONS = 64 };

/* The estimate is rough, so what the author wrote wins unless this share of its cost is enough. */
static const double WORTHWHILE_SHARE = 0.9;

static const int swapped[] = {1, 0};

static double repeats(const Op *op)
{
    double count = 1;
    for (; op; op = op_parent(op))
        count *= op_is(op, LOOP) ? USUAL_ITERATIONS : 1;
    return count;
}

/* Whether the operand needs a trip from registers to shared memory. A group is transposed as a whole, so an
 * accumulator suits the next product's first operand in one case as in the other. */
static bool takes_trip(const Op *mma, int which, bool in_registers)
{
    Origin origin = origin_of(operand(mma, which));
    if (origin.kind == ORIGIN_LOADED && !lies_across(mma, which))
        return false;
    return !in_registers || (origin.kind == ORIGIN_PRODUCT && origin.transposed) ||
           (lies_across(mma, which) && elem_bytes(operand(mma, which)->type.elem) == 1);
}

static double trip_cycles(Type tile)
{
    return 2 * shared_cycles(tile) + BARRIER_CYCLES;
}

/* Loads run beside the product, and trips before it. */
static double cost_of(const PassContext *cx, const Op *grid, const Op *mma, bool transposed)
{
    Shape sum = result(mma, 0)->type.shape;
    sum = (Shape){2, {sum.dim[transposed], sum.dim[!transposed]}};
    int warps = (int)attr_int(grid, ATTR_WARPS, WARPGROUP_WARPS);
    Assignment assignment = cheapest_assignment(sum, warps, may_use_wgmma(cx, mma), true);

    double loads = 0;
    double trips = 0;
    bool a_in_registers = false;
    for (int which = 0; which < 2; which++) {
        const Value *value = operand(mma, which);
        Origin origin = origin_of(value);
        double made = repeats(value_block(value)->owner);
        bool in_registers = which == transposed && assignment.split[1] == 1 && made == repeats(mma);
        if (takes_trip(mma, which, in_registers))
            trips += made * trip_cycles(value->type);
        else if (origin.kind != ORIGIN_LOADED)
            a_in_registers = true;
        if (origin.op && origin.op->kind == OP_LOAD)
            loads += repeats(origin.op) * load_cycles(origin.op);
    }
    return trips + fmax(loads, repeats(mma) * product_cycles(sum, summed_bytes(mma), assignment, a_in_registers));
}

/* An accumulator has pairs along its rows, so storing it the other way round takes a trip too. */
static void add_stores(Ops stores, const Op *mma, double *costs)
{
    FOR_EACH (store, &stores) {
        const Value *stored = access_of(*store).value;
        Origin origin = origin_of(stored);
        if (origin.op == mma)
            costs[!origin.transposed] += repeats(*store) * trip_cycles(stored->type);
    }
}

static bool gains(const PassContext *cx, const Op *grid, Ops group, Ops stores)
{
    double costs[2] = {0};
    FOR_EACH (each, &group) {
        const Op *mma = *each;
        if (mma->kind != OP_MMA || result(mma, 0)->type.shape.rank != 2 || !suits_tensor_cores(mma) ||
            op_enclosing(mma, OP_ROLE))
            return false;
        for (int transposed = 0; transposed < 2; transposed++)
            costs[transposed] += cost_of(cx, grid, mma, transposed);
        add_stores(stores, mma, costs);
    }
    return costs[1] < WORTHWHILE_SHARE * costs[0];
}

/* Makes `value` the transpose of what it was, and gives its users what they had. */
static void turn_back(Builder b, Value *value)
{
    Shape shape = value->type.shape;
    Value *back = build_value(&b, OP_PERMUTE, value->type, OPERANDS(value));
    attr_set_list(b.kernel, back->def, ATTR_AXES, swapped, 2);
    replace_uses(value, back);
    use_set(&back->def->operands[0], value);
    value->type.shape = (Shape){2, {shape.dim[1], shape.dim[0]}};
}

static void turn(Kernel *kernel, Use *use)
{
    Builder b = builder_before(kernel, use->user);
    use_set(use, build_permute(&b, use->value, swapped));
}

/* Has loops and branches pass on the transposed tile itself, so that the transpositions on either side cancel. */
static void pass_on_transposed(Kernel *kernel, const Value *tile)
{
    FOR_USES (use, tile) {
        Forwarding forwarding = forwarding_of(use);
        Op *owner = forwarding.op;
        if (use->user->kind != OP_YIELD || use->value != tile)
            continue;
        if (op_is(owner, LOOP)) {
            Carried carried = loop_carried(owner, forwarding.index);
            turn_back(builder_at_start(kernel, owner->regions[0]), carried.inside);
            turn(kernel, carried.initial);
            turn(kernel, carried.next);
        } else {
            turn(kernel, &owner->regions[0]->last->operands[forwarding.index]);
            turn(kernel, &owner->regions[1]->last->operands[forwarding.index]);
        }
        turn_back(builder_after(kernel, owner), result(owner, forwarding.index));
        pass_on_transposed(kernel, result(owner->next, 0));
        return;
    }
}

static void transpose(Kernel *kernel, Op *mma)
{
    Value *a = operand(mma, 0);
    use_set(&mma->operands[0], operand(mma, 1));
    use_set(&mma->operands[1], a);
    for (int i = 0; i < 3; i++)
        turn(kernel, &mma->operands[i]);
    turn_back(builder_after(kernel, mma), result(mma, 0));
    pass_on_transposed(kernel, result(mma->next, 0));
}

/* None is transposed against the author's split. */
void transpose_products(PassContext *cx, Op *grid)
{
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (attr_has(op, ATTR_SPLIT))
            return;
    }
    ProductGroups groups = group_products(cx, grid->regions[0], true);
    Ops stores = collect_ops(cx->scratch, grid->regions[0], OP_STORE);
    FOR_EACH (group, &groups) {
        if (!gains(cx, grid, *group, stores))
            continue;
        FOR_EACH (mma, group)
            transpose(cx->kernel, *mma);
    }
}
