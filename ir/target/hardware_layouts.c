#include "ir/target/hardware_layouts.h"

#include "ir/core/mma_operands.h"
#include "ir/support/integers.h"
#include "ir/target/target.h"

Team team_of(const Op *op)
{
    const Op *launch = op_enclosing(op, OP_LAUNCH);
    const Op *role = op_enclosing(op, OP_ROLE);
    return (Team){(int)attr_int(role ? role : launch, ATTR_WARPS, 1), (int)attr_int(launch, ATTR_BLOCKS, 1)};
}

int cluster_stride(IntList cluster, int axis)
{
    int stride = 1;
    while (++axis < cluster.count)
        stride *= cluster.items[axis];
    return stride;
}

/* A blocked layout on its way: each new digit goes on top of its axis. */
typedef struct Stack {
    Layout layout;
    Shape shape;
    int order[MAX_RANK]; /* the axes, from the contiguous one out */
    unsigned unshared;
} Stack;

static int remaining(const Stack *stack, int axis)
{
    return divide_up(stack->shape.dim[axis], layout_reach(&stack->layout, axis));
}

static void stack_digit(Stack *stack, Level level, int radix, int axis)
{
    layout_add(&stack->layout, level, radix, axis, axis == NO_AXIS ? 0 : layout_reach(&stack->layout, axis));
}

/* Whether sharing `count` things among `threads` idles at most a fifth of them. */
static bool shares_well(int count, int threads)
{
    return 4 * round_up(count, threads) <= 5 * count;
}

static void stack_lanes(Stack *stack, int inner_limit)
{
    int lanes[MAX_RANK];
    int left = WARP_LANES;
    for (int i = 0; i < stack->shape.rank; i++) {
        int count = remaining(stack, stack->order[i]);
        lanes[i] = least(i == 0 ? inner_limit : left, power_of_two_above(count));
        while (lanes[i] > (i == 0 ? 4 : 1) && !shares_well(count, lanes[i]))
            lanes[i] /= 2;
        left /= lanes[i];
    }
    for (int i = 0; i < stack->shape.rank; i++) {
        for (; left > 1 && lanes[i] < remaining(stack, stack->order[i]); left /= 2)
            lanes[i] *= 2;
        stack_digit(stack, LEVEL_LANE, lanes[i], stack->order[i]);
    }
    stack_digit(stack, LEVEL_LANE, left, NO_AXIS);
}

/* The outermost axis that `radix` more threads share well, or else the one with most left to share. */
static int axis_to_share(const Stack *stack, int radix)
{
    int best = NO_AXIS;
    for (int i = stack->shape.rank - 1; i >= 0; i--) {
        int axis = stack->order[i];
        if (stack->unshared >> axis & 1)
            continue;
        if (shares_well(remaining(stack, axis), radix))
            return axis;
        if (remaining(stack, axis) > (best == NO_AXIS ? 1 : remaining(stack, best)))
            best = axis;
    }
    return best;
}

static void stack_level(Stack *stack, Level level, int count)
{
    for (int prime = 2; count > 1; prime++) {
        for (; count % prime == 0; count /= prime)
            stack_digit(stack, level, prime, axis_to_share(stack, prime));
    }
}

const Layout *blocked_layout(Arena *arena, Blocked blocked)
{
    Stack stack = {.shape = blocked.shape, .order = {blocked.axis}, .unshared = blocked.unshared};
    for (int axis = blocked.shape.rank - 1, next = 1; axis >= 0; axis--) {
        if (axis != blocked.axis)
            stack.order[next++] = axis;
    }

    stack_digit(&stack, LEVEL_REGISTER, power_of_two_in(blocked.shape.dim[blocked.axis], blocked.vector), blocked.axis);
    stack_lanes(&stack, blocked.lanes ? blocked.lanes : WARP_LANES);
    for (int axis = 0; axis < blocked.split.count; axis++)
        stack_digit(&stack, LEVEL_WARP, blocked.split.items[axis], axis);
    stack_level(&stack, LEVEL_WARP, blocked.split.count ? 1 : blocked.team.warps);
    stack_level(&stack, LEVEL_BLOCK, blocked.team.blocks);
    for (int axis = 0; axis < blocked.shape.rank; axis++)
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, axis), axis);
    return layout_keep(arena, &stack.layout);
}

const Layout *warp_runs_layout(Arena *arena, Shape shape, Team team, int axis, int vector)
{
    Stack stack = {.shape = shape};
    stack_digit(&stack, LEVEL_REGISTER, vector, axis);
    stack_digit(&stack, LEVEL_LANE, WARP_LANES, axis);
    stack_digit(&stack, LEVEL_REGISTER, divide_up(remaining(&stack, axis), team.warps * team.blocks), axis);
    stack_digit(&stack, LEVEL_WARP, team.warps, axis);
    stack_digit(&stack, LEVEL_BLOCK, team.blocks, axis);
    return layout_keep(arena, &stack.layout);
}

/* At a pitch just over 128 bytes, neighbouring rows would begin in the same bank. So warps take rows in turn, and with
 * four of them a warp's rows begin at least two banks apart. Lanes of 16-bit elements then take those two in pairs, and
 * the pairs spread over all banks. */
const Layout *dense_rows_layout(Arena *arena, Shape shape, Team team, int vector, int element_bytes)
{
    enum { ACROSS_BANKS = 64 };
    int lanes = least(WARP_LANES, power_of_two_above(team.warps * WARP_LANES / shape.dim[0]));
    bool in_pairs =
        vector * element_bytes == 2 && lanes > 2 && lanes < WARP_LANES && shape.dim[1] % (ACROSS_BANKS * vector) == 0;
    Stack stack = {.shape = shape, .order = {1, 0}};
    stack_digit(&stack, LEVEL_REGISTER, vector, 1);
    stack_digit(&stack, LEVEL_LANE, in_pairs ? 2 : lanes, 1);
    if (in_pairs) {
        stack_digit(&stack, LEVEL_REGISTER, ACROSS_BANKS / lanes, 1);
        stack_digit(&stack, LEVEL_LANE, lanes / 2, 1);
    }
    stack_level(&stack, LEVEL_WARP, team.warps);
    stack_digit(&stack, LEVEL_LANE, WARP_LANES / lanes, 0);
    for (int axis = 0; axis < 2; axis++)
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, axis), axis);
    return layout_keep(arena, &stack.layout);
}

const Layout *replicated_layout(Arena *arena, Team team)
{
    return blocked_layout(arena, (Blocked){.shape = {1, {1}}, .team = team, .vector = 1});
}

const Layout *transposing_layout(Arena *arena, Type to, Team team)
{
    int k = to.shared.inner;
    int other = 1 - k;
    bool bytes = elem_bytes(to.elem) == 1;
    Stack stack = {.shape = to.shape, .order = {k, other}};
    stack_digit(&stack, LEVEL_REGISTER, 4, k);
    stack_digit(&stack, LEVEL_REGISTER, bytes ? 2 : 4, other);
    stack_digit(&stack, LEVEL_LANE, 4, k);
    stack_digit(&stack, LEVEL_LANE, 8, other);
    stack_level(&stack, LEVEL_WARP, team.warps);
    for (int axis = 0; axis < 2; axis++)
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, axis), axis);
    return layout_keep(arena, &stack.layout);
}

const Layout *matrices_layout(Arena *arena, Type to, Team team)
{
    int k = to.shared.inner;
    Stack stack = {.shape = to.shape, .order = {k, 1 - k}};
    stack_digit(&stack, LEVEL_REGISTER, 2, k);
    stack_digit(&stack, LEVEL_LANE, 4, k);
    stack_digit(&stack, LEVEL_LANE, 8, 1 - k);
    stack_digit(&stack, LEVEL_REGISTER, least(4, remaining(&stack, k)), k);
    stack_level(&stack, LEVEL_WARP, team.warps);
    for (int axis = 0; axis < 2; axis++)
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, axis), axis);
    return layout_keep(arena, &stack.layout);
}

int instruction_rows(Unit unit, Shape shape, IntList split)
{
    return unit == UNIT_TCGEN05 && padded_accumulator(shape, split).dim[0] % TCGEN05_M == 0 ? TCGEN05_M : WGMMA_M;
}

/* A warpgroup's four warps hold successive rows, in 16s. An instruction of 128 rows gives each warp 32, which it shares
 * with its counterpart in the next warpgroup if they come in pairs. */
static void stack_row_warps(Stack *stack, Unit unit, IntList split)
{
    int m = stack->shape.rank - 2;
    int groups = split.items[m] / WARPGROUP_WARPS;
    if (instruction_rows(unit, stack->shape, split) == WGMMA_M) {
        stack_digit(stack, LEVEL_WARP, split.items[m], m);
        return;
    }
    layout_add(&stack->layout, LEVEL_WARP, WARPGROUP_WARPS, m, 2 * FRAGMENT_M);
    layout_add(&stack->layout, groups % 2 ? LEVEL_REGISTER : LEVEL_WARP, 2, m, FRAGMENT_M);
    layout_add(&stack->layout, LEVEL_WARP, groups % 2 ? groups : groups / 2, m, TCGEN05_M);
}

const Layout *accumulator_layout(Arena *arena, Unit unit, Shape shape, IntList split)
{
    int m = shape.rank - 2;
    int n = shape.rank - 1;
    Stack stack = {.shape = shape};
    stack_digit(&stack, LEVEL_REGISTER, 2, n);
    stack_digit(&stack, LEVEL_LANE, 4, n);
    stack_digit(&stack, LEVEL_LANE, 8, m);
    stack_digit(&stack, LEVEL_REGISTER, 2, m);
    stack_row_warps(&stack, unit, split);
    stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, m), m);
    stack_digit(&stack, LEVEL_REGISTER, divide_up(remaining(&stack, n), split.items[n]), n);
    stack_digit(&stack, LEVEL_WARP, split.items[n], n);
    if (shape.rank == 3) {
        stack_digit(&stack, LEVEL_WARP, split.items[0], 0);
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, 0), 0);
    }
    return layout_keep(arena, &stack.layout);
}

/* From `step` rows or columns up, operand 0 or 1 is spread as the accumulator is. */
static const Layout *spread_like(Arena *arena, Stack *stack, const Layout *accumulator, int which, int step)
{
    int k = stack->shape.rank - 1 - which;
    int kept = stack->shape.rank - 2 + which;
    FOR_DIGITS (digit, accumulator) {
        if (digit->level == LEVEL_WARP || (digit->axis != k && (digit->axis != kept || digit->step >= step)))
            layout_add(&stack->layout, digit->level, digit->radix, digit->axis == k ? NO_AXIS : digit->axis,
                       digit->step);
    }
    return layout_keep(arena, &stack->layout);
}

const Layout *operand_layout(Arena *arena, const Layout *accumulator, int which, Type type)
{
    int k = type.shape.rank - 1 - which;
    int kept = type.shape.rank - 2 + which;
    Stack stack = {.shape = type.shape};
    stack_digit(&stack, LEVEL_REGISTER, lane_terms(type.elem, type.shape.dim[k]), k);
    stack_digit(&stack, LEVEL_LANE, 4, k);
    stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, k), k);
    stack_digit(&stack, LEVEL_LANE, 8, kept);
    return spread_like(arena, &stack, accumulator, which, 8);
}

/* The same for the first operand, where lanes cover all 16 rows of a fragment. */
static const Layout *spread_in_fragments(Arena *arena, Stack *stack, const Layout *accumulator)
{
    int m = stack->shape.rank - 2;

    /* With one warp along the rows, the accumulator's registers count its 8s and its 16s in one digit. */
    Layout above = {0};
    FOR_DIGITS (digit, accumulator) {
        int lower = digit->axis == m && digit->step == 8 ? 2 : 1;
        layout_add(&above, digit->level, digit->radix / lower, digit->axis, digit->step * lower);
    }
    return spread_like(arena, stack, &above, 0, FRAGMENT_M);
}

const Layout *positions_layout(Arena *arena, const Layout *accumulator, Elem kept, Shape shape)
{
    int m = shape.rank - 2;
    int k = shape.rank - 1;
    Stack stack = {.shape = shape};
    if (elem_bytes(kept) == 2) {
        stack_digit(&stack, LEVEL_LANE, 4, k);
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, k), k);
        stack_digit(&stack, LEVEL_LANE, 8, m);
        return spread_like(arena, &stack, accumulator, 0, 8);
    }
    stack_digit(&stack, LEVEL_REGISTER, 2, k);
    layout_add(&stack.layout, LEVEL_LANE, 2, m, 8);
    stack_digit(&stack, LEVEL_LANE, 2, k);
    stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, k), k);
    layout_add(&stack.layout, LEVEL_LANE, 8, m, 1);
    return spread_in_fragments(arena, &stack, accumulator);
}

const Layout *scales_layout(Arena *arena, Unit unit, const Layout *accumulator, int which, Shape shape)
{
    Stack stack = {.shape = shape};
    stack_digit(&stack, LEVEL_REGISTER, shape.dim[1 - which], 1 - which);
    if (unit == UNIT_TCGEN05) {
        stack_digit(&stack, LEVEL_LANE, WARP_LANES, which);
        stack_digit(&stack, LEVEL_REGISTER, remaining(&stack, which), which);
        stack_digit(&stack, LEVEL_WARP, layout_size(accumulator, LEVEL_WARP), NO_AXIS);
        return layout_keep(arena, &stack.layout);
    }
    layout_add(&stack.layout, LEVEL_LANE, 2, which ? NO_AXIS : 0, which ? 0 : 8);
    layout_add(&stack.layout, LEVEL_LANE, 2, NO_AXIS, 0);
    layout_add(&stack.layout, LEVEL_LANE, 8, which, 1);
    return which ? spread_like(arena, &stack, accumulator, 1, FRAGMENT_N)
                 : spread_in_fragments(arena, &stack, accumulator);
}

Shape padded_accumulator(Shape shape, IntList split)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        int fragment = axis == shape.rank - 1 ? FRAGMENT_N : axis == shape.rank - 2 ? FRAGMENT_M : 1;
        shape.dim[axis] = round_up(shape.dim[axis], fragment * split.items[axis]);
    }
    return shape;
}

bool promotes_sums(const Op *mma)
{
    Type a = operand(mma, 0)->type;
    return elem_is(a.elem, CLASS_FLOAT8) && !attr_has(mma, ATTR_FAST) && !is_block_scaled(mma) &&
           (a.shape.dim[a.shape.rank - 1] > PROMOTION_TERMS || !is_constant(operand(mma, 2), 0));
}

int wgmma_columns(int columns, Elem operand)
{
    for (int n = least(columns, 256); n > 0; n--) {
        int multiple = elem_is(operand, CLASS_INTEGER) && n > 32 ? 16 : FRAGMENT_N;
        if (n % multiple == 0 && columns % n == 0)
            return n;
    }
    return 0;
}
