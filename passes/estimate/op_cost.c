/* The cycles that each operation takes. */
#include "passes/estimate/estimate.h"

#include "ir/core/mma_operands.h"
#include "ir/support/integers.h"
#include "ir/target/banks.h"
#include "ir/target/collection_space.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/tensor_memory.h"
#include "ir/target/transfer.h"
#include "passes/estimate/rates.h"

#include <math.h>

enum { FEW_ELEMENTS = 8 /* in a thread, which then waits for each instruction before the next */ };

bool is_renaming(const Op *op)
{
    return op_is(op, REARRANGES) || op->kind == OP_SLOT || op->kind == OP_READY || op->kind == OP_BOUND ||
           op->kind == OP_BITCAST || op->kind == OP_REPACK || op->kind == OP_CONST;
}

static int thread_elements(Type type)
{
    return layout_size(type.layout, LEVEL_REGISTER);
}

static double thread_bytes(Type type)
{
    return (double)thread_elements(type) * elem_bytes(type.elem);
}

ElementWork element_work(const Op *op)
{
    Elem elem = operand(op, op->operand_count - 1)->type.elem;
    switch (op->kind) {
    case OP_CONVERT: return (ElementWork){elem_bytes(elem) == 1 ? 3 : 1, 0};
    case OP_POPCOUNT:
    case OP_CLZ:
    case OP_EXP2:
    case OP_RSQRT: return (ElementWork){1, 1};
    case OP_EXP: return (ElementWork){2, 1};
    case OP_SQRT: return (ElementWork){attr_has(op, ATTR_FAST) ? 1 : 6, 1};
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return elem_is(elem, CLASS_FLOAT) ? (ElementWork){4, 0.5} : (ElementWork){10, 0};
    case OP_SINH:
    case OP_COSH:
    case OP_TANH: return attr_has(op, ATTR_FAST) ? (ElementWork){1, 1} : (ElementWork){10, 2};
    case OP_ERF:
    case OP_LOG:
    case OP_LOG2:
    case OP_EXPM1:
    case OP_LOG1P: return (ElementWork){16, 1};
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
    case OP_ERFC:
    case OP_ATAN2:
    case OP_POW: return (ElementWork){30, 1};
    default:
        return (ElementWork){elem_is(elem, CLASS_FLOAT) && elem_bytes(elem) == 2 ? 0.5
                             : elem_bytes(elem) > 4                              ? 2
                                                                                 : 1,
                             0};
    }
}

static Cost elementwise_cost(const Op *op)
{
    ElementWork work = element_work(op);
    int elements = thread_elements(result(op, 0)->type);
    bool is_chain = result(op, 0)->type.layout && elements < FEW_ELEMENTS;
    Cost cost = {.stall = is_chain * (work.instructions * ALU_LATENCY + work.special * SPECIAL_LATENCY)};
    cost.busy[RESOURCE_ISSUE] = elements * work.instructions;
    cost.busy[RESOURCE_SPECIAL] = elements * work.special * SPECIAL_CYCLES;
    return cost;
}

/* Moves `bytes` for each thread to or from shared memory. */
static Cost shared_cost(double bytes, double stall)
{
    Cost cost = {.stall = stall};
    cost.busy[RESOURCE_ISSUE] = bytes / 8;
    cost.busy[RESOURCE_SHARED] = bytes * WARP_LANES * WARP_SCHEDULERS / SHARED_RATE;
    return cost;
}

/* Some share of a tile's registers, with the bank conflicts that they meet. */
static Cost traffic_cost(Type tile, Type shared, double share, double stall)
{
    SharedTraffic traffic = shared_traffic(tile, shared);
    Cost cost = {.stall = stall};
    cost.busy[RESOURCE_ISSUE] = share * traffic.instructions;
    cost.busy[RESOURCE_SHARED] = share * traffic.wavefronts * WARP_SCHEDULERS;
    return cost;
}

Cost movement_cost(Movement movement)
{
    Route route = movement_route(movement);
    double moved = shape_elements(movement_overlap(movement).shape);
    double of_result = moved / shape_elements(movement.to.shape);
    if (route != ROUTE_SHARED) {
        double runs = of_result * thread_elements(movement.to) / movement_run(movement);
        int fan_in = movement_fan_in(movement);
        Cost cost = route == ROUTE_SHUFFLES ? shared_cost(4 * runs * fan_in, SHUFFLE_LATENCY) : (Cost){0};
        cost.busy[RESOURCE_ISSUE] += runs * (fan_in - 1);
        return cost;
    }
    Passage passage = movement_passage(movement);
    Shape shape = movement.to.shape;
    Type read = movement.reshapes ? shared_type(movement.to.elem, shape, shape.rank - 1, 1) : passage.space;
    Cost cost = traffic_cost(movement.to, read, of_result,
                             (BARRIER_LATENCY + 2 * SHARED_LATENCY) * moved / shape_elements(passage.piece));
    Cost written = traffic_cost(movement.from, passage.space, moved / shape_elements(movement.from.shape), 0);
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        cost.busy[resource] += written.busy[resource];
    return cost;
}

static Cost fold_cost(const Op *fold)
{
    Type type = operand(fold, 0)->type;
    int axis = (int)attr_int(fold, ATTR_AXIS, 0);
    int along[LEVEL_COUNT] = {1, 1, 1, 1};
    FOR_DIGITS (digit, type.layout)
        along[digit->level] *= digit->axis == axis && digit->level <= fold_top_level(fold) ? digit->radix : 1;
    int shuffles = 0;
    while (1 << shuffles < along[LEVEL_LANE])
        shuffles++;

    /* In order, only the registers below the first thread digit combine before threads trade. */
    bool any_order = fold->kind == OP_REDUCE && attr_has(fold, ATTR_COMMUTATIVE);
    int partial = fold->operand_count * thread_elements(type) /
                  (any_order ? along[LEVEL_REGISTER] : layout_run(type.layout, axis, LEVEL_REGISTER));
    int warps = along[LEVEL_WARP] * along[LEVEL_BLOCK];
    int words = warps > 1 ? 1 + divide_up(warps, along[LEVEL_LANE]) : 0;
    Cost cost = shared_cost(4.0 * partial * (shuffles + words),
                            shuffles * SHUFFLE_LATENCY + (warps > 1) * (BARRIER_LATENCY + 2 * SHARED_LATENCY));
    cost.busy[RESOURCE_ISSUE] += fold->operand_count * thread_elements(type) + partial * (shuffles + along[LEVEL_WARP]);
    return cost;
}

/* Each element goes to shared memory by itself. A sort then reads and writes them all for every few of its stages. */
static Cost collection_cost(const Op *op)
{
    double levels = op->kind == OP_SORT ? log2(collection_of(op).pitch) : 0;
    double rounds = 1 + levels * levels / 5;
    double words = rounds * op->results.count * thread_elements(operand(op, 0)->type);
    Cost cost = shared_cost(8 * words, (rounds + 1) * (BARRIER_LATENCY + SHARED_LATENCY));
    cost.busy[RESOURCE_ISSUE] += 4 * words;
    return cost;
}

/* A thread loads its own factors, four to an instruction at best. Conflicts between register banks cost the FMAs about
 * one cycle in five. */
static Cost fma_cost(double cycles, double factors)
{
    Cost cost = {.stall = 2 * SHARED_LATENCY};
    cost.busy[RESOURCE_ISSUE] = 1.2 * cycles + factors / 4;
    cost.busy[RESOURCE_SHARED] = factors / 2 * WARP_SCHEDULERS;
    return cost;
}

static Cost tcgen05_cost(const Target *target, const Op *mma)
{
    IntList split = attr_list(mma, ATTR_SPLIT);
    Type a = operand(mma, 0)->type;
    Shape sum = padded_accumulator(result(mma, 0)->type.shape, split);
    int rows = instruction_rows(UNIT_TCGEN05, sum, split);
    double depth = round_up(a.shape.dim[1] * elem_bytes(a.elem), FRAGMENT_K_BYTES);
    double read = depth * ((a.kind == TYPE_SHARED ? rows : 0) + sum.dim[1]) * sum.dim[0] / rows;

    /* A cost is one warp's share. An instruction of 64 rows takes as long as one of 128. */
    int warps = team_of(mma).warps;
    Cost cost = shared_cost(read / warps / WARP_LANES, 0);
    double math = depth / 2 * sum.dim[1] * sum.dim[0] / rows * TCGEN05_M / warps / target->tensor_rate;
    cost.busy[RESOURCE_TENSOR] = fmax(math, cost.busy[RESOURCE_SHARED]);
    cost.busy[RESOURCE_ISSUE] = depth / 16 + (starts_in_step(mma) ? BARRIER_LATENCY : 0);
    *(mma->kind == OP_MMA_ASYNC ? &cost.latency : &cost.stall) = PRODUCT_LATENCY;
    return cost;
}

static Cost product_cost(const Target *target, const Op *mma)
{
    if (unit_of(mma) == UNIT_TCGEN05)
        return tcgen05_cost(target, mma);
    Type a = operand(mma, 0)->type;
    Type c = result(mma, 0)->type;
    IntList split = attr_list(mma, ATTR_SPLIT);
    double depth = a.shape.dim[a.shape.rank - 1];
    double columns = (double)c.shape.dim[c.shape.rank - 1] / split.items[split.count - 1];
    double sums = thread_elements(c) * (double)attr_int(mma, ATTR_COLUMNS, c.shape.dim[1]) / c.shape.dim[1];
    double rows = sums * WARP_LANES / columns;
    double a_bytes = a.kind == TYPE_SHARED ? rows * depth * elem_bytes(a.elem) : 0;
    double b_bytes = columns * depth * sparsity(mma) * elem_bytes(a.elem);

    /* The four warps of a wgmma read b together, once for each 16 rows of theirs. */
    bool wgmma = unit_of(mma) == UNIT_WGMMA;
    Cost cost = shared_cost((a_bytes + b_bytes * (wgmma ? rows / FRAGMENT_M / WARPGROUP_WARPS : 1)) / WARP_LANES, 0);
    double math = sums * WARP_LANES * depth * elem_bytes(a.elem) / 2 / target->tensor_rate;
    double warp_terms = sums * depth * WARP_LANES * WARP_SCHEDULERS; /* as if each scheduler had such a warp */
    if (unit_of(mma) == UNIT_FMA) {
        cost = fma_cost(warp_terms / target->f32_rate, depth * (rows / 8 + columns / 4));
    } else if (a.elem == ELEM_F64) {
        cost.busy[RESOURCE_TENSOR] = warp_terms / target->f64_rate;
        cost.busy[RESOURCE_SHARED] *= 2; /* the swizzle puts two rows' terms in the same banks */
        cost.stall = 2 * SHARED_LATENCY;
    } else if (wgmma) {
        cost.busy[RESOURCE_TENSOR] = fmax(math, cost.busy[RESOURCE_SHARED]);
        cost.busy[RESOURCE_ISSUE] = depth / 8;
        *(mma->kind == OP_MMA_ASYNC ? &cost.latency : &cost.stall) = PRODUCT_LATENCY;
    } else {
        cost.busy[RESOURCE_TENSOR] = target->has_wgmma ? 1.6 * math : target->has_tcgen05 ? 4 * math : math;
        cost.busy[RESOURCE_ISSUE] += sums / 4 * depth * elem_bytes(a.elem) / FRAGMENT_K_BYTES;
        cost.stall = 2 * SHARED_LATENCY;
    }
    return cost;
}

/* What a product of many rows and many columns takes, other points take too. */
static bool feeds_large_product(const Value *tile)
{
    FOR_USES (use, tile) {
        const Op *user = use->user;
        Shape shape = user->results.count == 1 ? result(user, 0)->type.shape : (Shape){0};
        if (op_is(user, MULTIPLIES)
                ? least(shape.dim[shape.rank - 2], shape.dim[shape.rank - 1]) >= 4 * FRAGMENT_M
                : shape.rank && result(user, 0)->type.kind == TYPE_SHARED && feeds_large_product(result(user, 0)))
            return true;
    }
    return false;
}

static Cost access_cost(const Target *target, const Op *op)
{
    Access access = access_of(op);
    Team team = team_of(op);
    double bytes = (double)shape_elements(access.shape) * elem_bytes(access.source->type.elem) / team.blocks;
    bool cached =
        op->kind == OP_COPY ? feeds_large_product(result(shared_home(access.value), 0)) : op->kind == OP_ATOMIC;
    Cost cost = {.latency = op->kind == OP_STORE ? 0 : access.shape.rank ? MEMORY_LATENCY : CACHED_LATENCY};
    if (is_bulk_store(op))
        cost = shared_cost(2 * bytes / team.warps / WARP_LANES,
                           2 * SHARED_LATENCY * ceil(bytes / team.warps / STORE_PIECE_BYTES));
    cost.busy[RESOURCE_MEMORY] = bytes * WARP_SCHEDULERS / team.warps / target->memory_rate / (cached ? L2_SPEEDUP : 1);
    cost.busy[RESOURCE_ISSUE] +=
        COPY_INSTRUCTIONS * (via_of(op) == VIA_TMA ? 4 : ceil(bytes / team.warps / WARP_LANES / VECTOR_BYTES));
    return cost;
}

Cost op_cost(const Target *target, const Op *op)
{
    if (is_renaming(op))
        return (Cost){0};
    if (op_is(op, MULTIPLIES))
        return product_cost(target, op);
    if (op_is(op, ELEMENTWISE))
        return elementwise_cost(op);
    if (op_is(op, READS | WRITES) || op->kind == OP_COPY)
        return access_cost(target, op);
    if (moves_tmem(op))
        return (Cost){.busy = {4}, .stall = 2 * SHARED_LATENCY};
    switch (op->kind) {
    case OP_REDUCE:
    case OP_SCAN: return fold_cost(op);
    case OP_READ: return traffic_cost(result(op, 0)->type, operand(op, 0)->type, 1, SHARED_LATENCY);
    case OP_WRITE: return traffic_cost(operand(op, 1)->type, operand(op, 0)->type, 1, BARRIER_LATENCY);
    case OP_HISTOGRAM:
    case OP_COMPACT:
    case OP_SORT: return collection_cost(op);
    case OP_COUNT: return shared_cost(2 * thread_bytes(operand(op, 1)->type), 0);
    case OP_EXTRACT:
    case OP_UPDATE:
    case OP_FETCH: return shared_cost(thread_bytes(result(op, 0)->type), SHARED_LATENCY);
    case OP_PUT: return shared_cost(thread_bytes(operand(op, op->operand_count - 1)->type), BARRIER_LATENCY);
    case OP_SLICE:
    case OP_RELAYOUT: return movement_cost(movement_of(op));
    case OP_RECEIVE:
    case OP_ACQUIRE: return (Cost){.busy = {4}, .stall = SHARED_LATENCY};
    default: return (Cost){.busy = {op->results.count == 1 ? thread_elements(result(op, 0)->type) : 1}};
    }
}
