/* Two boxes are apart if they are on any one axis. That shows in the range of the difference between their starts, in
 * which all that they have in common cancels. Between iterations, only what the loop leaves unchanged is common, and
 * its variable has moved on by at least a step. */
#include "passes/analysis/aliasing.h"

#include "ir/analysis/indices.h"
#include "passes/pass.h"

/* The positions that a box or a point takes on one axis of its root. */
typedef struct Stretch {
    Polynomial start;
    int length;
} Stretch;

static Stretch stretch_of(const Frame *frame, const Access *access, int axis)
{
    if (access->box[axis] == BOX_GATHER)
        return (Stretch){.start = {.too_large = true}};
    Stretch stretch = {.length = most(0, access->box[axis] - 1) * access->step[axis] + 1};
    stretch.start = index_of(frame, access->index[axis], (Placement){0}).polynomial;
    if (tensor_origin(access->source, axis)) {
        Index origin = index_of(frame, tensor_origin(access->source, axis), (Placement){0});
        polynomial_add(&stretch.start, &origin.polynomial, 1);
    }
    return stretch;
}

/* Takes out of `start` the terms that change with the loop, and gives their range, but for the multiple of its
 * variable, which goes to `pace`. */
static Interval take_changing(const Frame *frame, Polynomial *start, const Op *loop, int64_t *pace)
{
    Polynomial fixed = {.too_large = start->too_large}, changing = {0};
    FOR_TERMS (term, start) {
        if (loop->kind == OP_FOR && term->scalars[0] == argument(loop->regions[0], 0) && !term->scalars[1])
            *pace = term->coefficient;
        else
            polynomial_add_term(term_changes_in(term, loop) ? &changing : &fixed, *term);
    }
    *start = fixed;
    return polynomial_range(frame, &changing);
}

/* With `loop`, the second comes in any later iteration of it. */
static bool lie_apart(const Frame *frame, Stretch first, Stretch second, const Op *loop)
{
    Interval moved = {0, 0, 1};
    if (loop) {
        int64_t pace = 0, second_pace = 0;
        Interval a = take_changing(frame, &first.start, loop, &pace);
        Interval b = take_changing(frame, &second.start, loop, &second_pace);
        moved = (Interval){b.min - a.max, b.max - a.min, 1};
        if (pace != second_pace || pace < INT32_MIN || pace > INT32_MAX)
            return false;
        if (pace) {
            Interval step = range_of(frame, operand(loop, 2)),
                     variable = range_of(frame, argument(loop->regions[0], 0));
            Wide whole = variable.max - variable.min;
            Wide low = step.min > 0 ? step.min : -whole, high = step.max < 0 ? step.max : whole;
            moved.min += pace * (pace > 0 ? low : high);
            moved.max += pace * (pace > 0 ? high : low);
        }
    }
    polynomial_add(&second.start, &first.start, -1);
    Interval gap = polynomial_range(frame, &second.start);
    gap = (Interval){gap.min + moved.min, gap.max + moved.max, 1};
    return range_fits(gap, ELEM_I64) && (gap.min >= first.length || gap.max <= -second.length);
}

bool boxes_lie_apart(const Facts *facts, const Op *first, const Op *second, const Op *loop)
{
    Access a = access_of(first), b = access_of(second);
    Frame frame = {.facts = facts};
    for (int axis = 0; axis < a.rank && !tensor_is_aliased(a.source); axis++) {
        if (lie_apart(&frame, stretch_of(&frame, &a, axis), stretch_of(&frame, &b, axis), loop))
            return true;
    }
    return false;
}

bool accesses_same_tensor(const Op *op, const Op *access)
{
    return op_is(op, ACCESS) && operand(op, 0)->type.kind == TYPE_TENSOR &&
           tensors_may_overlap(operand(op, 0), operand(access, 0));
}

Aliasing may_alias_later(const Facts *facts, const Op *first, const Op *then)
{
    const Op *at = first;
    while (!op_ancestor_in(then, at->block))
        at = op_parent(at);
    const Op *other = op_ancestor_in(then, at->block);
    Aliasing aliasing = {other != at && comes_before(at, other) && !boxes_lie_apart(facts, first, then, NULL), NULL};
    for (const Op *around = at; around && !aliasing.loop; around = op_parent(around)) {
        if (op_is(around, LOOP) && !attr_has(around, ATTR_POINTS) && op_ancestor_in(then, around->regions[0]) &&
            !boxes_lie_apart(facts, first, then, around))
            aliasing.loop = around;
    }
    return aliasing;
}

bool is_same_box(const Op *first, const Op *second)
{
    Access a = access_of(first), b = access_of(second);
    bool same = a.source == b.source && !tensor_is_aliased(a.source);
    for (int axis = 0; axis < a.rank && same; axis++)
        same = a.index[axis] == b.index[axis] && a.box[axis] == b.box[axis] && a.step[axis] == b.step[axis] &&
               a.box[axis] != BOX_GATHER;
    return same;
}
