/* Computes a @ b as (bᵀ @ aᵀ)ᵀ where that is cheaper.
 *
 * Tensor Cores treat their operands unequally. Only the first can come from registers, so a second one that is decoded
 * or computed takes a trip through shared memory. And wgmma pads rows to 64, but columns only to 8.
 *
 * Products whose results meet are transposed as a group, so that their accumulators still lie alike. Where one group
 * feeds another, each one's best choice depends on the other's, so all combinations are scored. */
#include "ir/core/mma_operands.h"
#include "passes/analysis/origins.h"
#include "passes/estimate/estimate.h"
#include "passes/plan/product_cost.h"
#include "passes/plan/tiling.h"

#include <math.h>

enum {
    USUAL_ITERATIONS = 64,
    MOST_CHOICES = 6,
    MOST_HELD_BYTES = 160 * 1024 /* in registers, of an operand and its sums */
};

/* The estimate is rough, so one way round is taken to cost this much more. What the author wrote wins ties, unless the
 * other suits the unit better. */
static const double handicap = 1.1;

/* Of an operand for which registers are short: it then makes that much of a trip anyway. */
static const double spilled_share = 0.6;

static const int swapped[] = {1, 0};

static double repeats(const Op *op)
{
    double count = 1;
    for (; op; op = op_parent(op))
        count *= op_is(op, LOOP) ? USUAL_ITERATIONS : 1;
    return count;
}

/* A product, and what its cost depends on. */
typedef struct Product {
    Op *mma;
    unsigned choice;   /* the bit that transposes its group; 0 if it must stay as it is */
    Origin origins[2]; /* of its operands */
    bool across[2];
    double users[2]; /* what the users of its result cost more, as it is and transposed */
} Product;

typedef struct Transposer {
    const PassContext *cx;
    int warps;
    Product *by_id;
    int *operands; /* by the id of a load: how many are decoded from it, and can share one trip */
} Transposer;

static bool is_transposed(const Transposer *t, const Op *mma, unsigned choices)
{
    return (t->by_id[mma->id].choice & choices) != 0;
}

static double trip_cycles(Type tile)
{
    return 2 * shared_cycles(tile) + BARRIER_CYCLES;
}

/* Whether an operand that is not in place can be taken from the registers in which it arises, if it comes first. */
static bool stays_in_registers(const Transposer *t, const Product *product, int which, unsigned choices)
{
    Origin origin = product->origins[which];
    if (origin.kind == ORIGIN_PRODUCT)
        return origin.transposed == (is_transposed(t, origin.op, choices) != is_transposed(t, product->mma, choices));
    return !product->across[which] || elem_bytes(operand(product->mma, which)->type.elem) > 1;
}

static bool is_favoured(const Transposer *t, const Op *mma)
{
    return is_quicker_transposed(t->cx->target, mma) && (runs_on_fmas(mma) || may_use_wgmma(t->cx, mma));
}

/* Loads run beside the product, and trips before it. */
static double cost_of(const Transposer *t, const Op *mma, unsigned choices)
{
    const Product *product = &t->by_id[mma->id];
    bool transposed = is_transposed(t, mma, choices);
    Shape sum = result(mma, 0)->type.shape;
    sum = (Shape){2, {sum.dim[transposed], sum.dim[!transposed]}};
    Assignment assignment = cheapest_assignment(sum, t->warps, may_use_wgmma(t->cx, mma), true);

    double loads = 0;
    double trips = product->users[transposed];
    bool a_in_registers = false;
    for (int which = 0; which < 2; which++) {
        const Value *value = operand(mma, which);
        Origin origin = product->origins[which];
        double made = repeats(value_block(value)->owner);
        if (origin.op && origin.op->kind == OP_LOAD)
            loads += repeats(origin.op) * load_cycles(origin.op);
        if (origin.kind == ORIGIN_LOADED && !product->across[which])
            continue;
        bool first = which == transposed && assignment.split[1] == 1 && made == repeats(mma);
        bool crowded = shape_elements(value->type.shape) * elem_bytes(value->type.elem) + 4 * shape_elements(sum) >
                       MOST_HELD_BYTES;
        bool held = first && stays_in_registers(t, product, which, choices);
        a_in_registers |= held;
        if (held)
            trips += crowded * made * trip_cycles(value->type) * spilled_share;
        else
            trips += made * trip_cycles(value->type) / (origin.kind == ORIGIN_DECODED ? t->operands[origin.op->id] : 1);
    }
    double own = repeats(mma) * product_cycles(sum, summed_bytes(mma), assignment, a_in_registers);
    return (trips + fmax(loads, own)) * (transposed != is_favoured(t, mma) ? handicap : 1);
}

static bool may_transpose(const Transposer *t, Ops group)
{
    FOR_EACH (each, &group) {
        if ((*each)->kind != OP_MMA || result(*each, 0)->type.shape.rank != 2 ||
            (has_wide_operands(*each) && !is_favoured(t, *each)) || is_sparse(*each) || is_block_scaled(*each) ||
            op_enclosing(*each, OP_ROLE))
            return false;
    }
    return true;
}

/* An accumulator has pairs along its rows. Narrow elements need those to fill a store, or else take a trip too. */
static void note_store(const Transposer *t, const Op *store)
{
    const Value *stored = access_of(store).value;
    Origin origin = origin_of(stored);
    if (origin.kind == ORIGIN_PRODUCT && elem_bytes(stored->type.elem) < 4)
        t->by_id[origin.op->id].users[!origin.transposed] += repeats(store) * trip_cycles(stored->type);
}

/* A row lies within four lanes. A column spans eight, and the warps, and each thread has many to trade. */
static void note_reduction(const Transposer *t, const Op *reduce)
{
    Type type = operand(reduce, 0)->type;
    Origin origin = origin_of(operand(reduce, 0));
    bool along_rows = (attr_int(reduce, ATTR_AXIS, 0) == 1) != origin.transposed;
    if (origin.kind == ORIGIN_PRODUCT && type.shape.rank == 2)
        t->by_id[origin.op->id].users[along_rows] += repeats(reduce) * trip_cycles(type) / 2;
}

/* The groups take the choices' bits in turn, so that the copies of an unrolled chain tend to share theirs. */
static int note_groups(const Transposer *t, ProductGroups groups)
{
    int count = 0;
    FOR_EACH (group, &groups) {
        unsigned choice = may_transpose(t, *group) ? 1U << count++ % MOST_CHOICES : 0;
        FOR_EACH (each, group) {
            Product *product = &t->by_id[(*each)->id];
            *product = (Product){*each, .choice = choice};
            for (int which = 0; which < 2; which++) {
                product->origins[which] = origin_of(operand(*each, which));
                product->across[which] = lies_across(*each, which);
                if (product->origins[which].kind == ORIGIN_DECODED)
                    t->operands[product->origins[which].op->id]++;
            }
        }
    }
    return least(count, MOST_CHOICES);
}

static unsigned cheapest_choices(const Transposer *t, ProductGroups groups, int count)
{
    unsigned best = 0;
    double least_cost = INFINITY;
    for (unsigned choices = 0; choices < 1U << count; choices++) {
        double cost = 0;
        FOR_EACH (group, &groups) {
            FOR_EACH (each, group)
                cost += t->by_id[(*each)->id].choice ? cost_of(t, *each, choices) : 0;
        }
        best = cost < least_cost ? choices : best;
        least_cost = fmin(cost, least_cost);
    }
    return best;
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
    bool multiplies = false;
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (attr_has(op, ATTR_SPLIT))
            return;
        multiplies |= op->kind == OP_MMA;
    }
    if (!multiplies)
        return;
    Transposer t = {cx, (int)attr_int(grid, ATTR_WARPS, WARPGROUP_WARPS),
                    NEW_ARRAY(cx->scratch, Product, cx->kernel->ids), NEW_ARRAY(cx->scratch, int, cx->kernel->ids)};
    ProductGroups groups = group_products(cx, grid->regions[0]);
    int count = note_groups(&t, groups);
    FOR_NESTED_OPS (op, grid->regions[0]) {
        if (op->kind == OP_STORE)
            note_store(&t, op);
        else if (op->kind == OP_REDUCE)
            note_reduction(&t, op);
    }
    unsigned choices = cheapest_choices(&t, groups, count);
    FOR_EACH (group, &groups) {
        FOR_EACH (mma, group) {
            if (is_transposed(&t, *mma, choices))
                transpose(cx->kernel, *mma);
        }
    }
}
