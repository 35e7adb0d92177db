#include "ir/target/movement.h"

#include "ir/support/integers.h"

/* Shared memory takes a write and a read for each word, and two barriers. That is worth about so many of each. */
enum { MOST_FAN_IN = 2, FEW_SHUFFLES = 32, FEW_SELECTS = 128 };

Movement movement_of(const Op *op)
{
    Movement movement = {.from = operand(op, 0)->type, .to = result(op, 0)->type};
    IntList starts = attr_list(op, ATTR_STARTS);
    for (int axis = 0; op->kind == OP_SLICE && axis < starts.count; axis++)
        movement.start.at[axis] = starts.items[axis];
    movement.reshapes = op->kind == OP_RELAYOUT && !shape_equal(movement.from.shape, movement.to.shape);
    return movement;
}

/* Whether `part`, a digit of another layout that has this weight there, counts within one of the layout's own. */
static bool has_digit(const Layout *layout, Digit part, int weight)
{
    FOR_DIGITS (digit, layout) {
        int own = layout_weight(layout, digit);
        if (digit->level == part.level && digit->axis == part.axis && weight % own == 0 &&
            own * digit->radix % (weight * part.radix) == 0 && digit->step * (weight / own) == part.step)
            return true;
    }
    return false;
}

bool movement_keeps(Movement movement, Level level)
{
    const Layout *from = movement.from.layout;
    FOR_DIGITS (digit, from) {
        if (digit->level == level && digit->axis != NO_AXIS &&
            (movement.reshapes || movement.start.at[digit->axis] % (digit->step * digit->radix) ||
             !has_digit(movement.to.layout, *digit, layout_weight(from, digit))))
            return false;
    }
    return true;
}

/* How many values a register digit of the operand takes among the threads that want one register of the result. */
static int values_taken(Movement movement, const Digit *held)
{
    int values = 1;
    bool carries = false;
    FOR_DIGITS (digit, movement.to.layout) {
        if (digit->level == LEVEL_REGISTER || digit->axis != held->axis)
            continue;
        int low = most(digit->step, held->step);
        int high = least(digit->step * digit->radix, held->step * held->radix);
        values *= high > low ? divide_up(high, low) : 1;
        carries |= digit->step < held->step && movement.start.at[held->axis] % held->step;
    }
    return least(values + carries, held->radix);
}

int movement_fan_in(Movement movement)
{
    int fan_in = 1;
    FOR_DIGITS (digit, movement.from.layout)
        fan_in *= digit->level == LEVEL_REGISTER ? values_taken(movement, digit) : 1;
    return fan_in;
}

int movement_run(Movement movement)
{
    Digit from = movement.from.layout->digit[0];
    Digit to = movement.to.layout->digit[0];
    if (from.level != LEVEL_REGISTER || to.level != LEVEL_REGISTER || from.axis != to.axis || from.step != 1 ||
        to.step != 1)
        return 1;
    int run = power_of_two_in(from.radix, power_of_two_in(to.radix, most(1, 4 / elem_bytes(movement.to.elem))));
    return power_of_two_in(movement.start.at[to.axis], power_of_two_in(movement.from.shape.dim[to.axis], run));
}

Route movement_route(Movement movement)
{
    if (movement.reshapes || !movement_keeps(movement, LEVEL_WARP) || !movement_keeps(movement, LEVEL_BLOCK))
        return ROUTE_SHARED;
    bool in_thread = movement_keeps(movement, LEVEL_LANE);
    int fan_in = movement_fan_in(movement);
    int64_t steps = (int64_t)fan_in * layout_size(movement.to.layout, LEVEL_REGISTER) / movement_run(movement);
    if (fan_in > MOST_FAN_IN && steps > (in_thread ? FEW_SELECTS : FEW_SHUFFLES))
        return ROUTE_SHARED;
    return in_thread ? ROUTE_REGISTERS : ROUTE_SHUFFLES;
}

Overlap movement_overlap(Movement movement)
{
    Overlap overlap = {.shape = movement.from.shape};
    for (int axis = 0; axis < overlap.shape.rank && !movement.reshapes; axis++) {
        int start = movement.start.at[axis];
        overlap.from.at[axis] = most(0, start);
        overlap.to.at[axis] = most(0, -start);
        overlap.shape.dim[axis] =
            least(movement.from.shape.dim[axis], start + movement.to.shape.dim[axis]) - overlap.from.at[axis];
    }
    return overlap;
}
