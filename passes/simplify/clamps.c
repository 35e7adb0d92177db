/* Drops the clamps that only keep a load in range: `x[rows % M, ...]`, `minimum(rows, M - 1)` or
 * `where(rows < M, rows, 0)`. They matter where reading past the end is a fault, and here they would make a box a
 * gather.
 *
 * Without one, the rows from M on hold something else. So it goes only if nothing shows them: each must stay a row to
 * itself through all that is computed from it, and end at stores that clip it or masks that refuse it. */
#include "ir/core/mma_operands.h"
#include "passes/pass.h"
#include "passes/simplify/simplifier.h"

enum { MAX_FOLLOWED = 192, MAX_MASK_DEPTH = 6 };

typedef struct TileAxis {
    const Value *tile;
    int axis;
} TileAxis;

typedef struct Tracker {
    Frame frame;
    Polynomial start, end; /* the positions along the tile's axis that stay as they are; `end` is not among them */
    bool has_start;
    TileAxis followed[MAX_FOLLOWED];
    int count;
} Tracker;

static bool follow(Tracker *t, const Value *tile, int axis)
{
    for (int i = 0; i < t->count; i++) {
        if (t->followed[i].tile == tile && t->followed[i].axis == axis)
            return true;
    }
    if (t->count == MAX_FOLLOWED || axis < 0)
        return false;
    t->followed[t->count++] = (TileAxis){tile, axis};
    return true;
}

static bool clips_the_rest(const Tracker *t, const Op *store, int along)
{
    Access access = access_of(store);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] <= 0 || access.tile_axis[axis] != along)
            continue;
        Polynomial before = exactly(&t->frame, access.index[axis]), beyond = before;
        Polynomial extent = exactly(&t->frame, tensor_extent(access.source, axis));
        polynomial_add(&before, &t->start, 1);
        polynomial_add(&beyond, &t->end, 1);
        polynomial_add(&beyond, &extent, -1);
        return access.step[axis] == 1 && polynomial_range(&t->frame, &beyond).min >= 0 &&
               (!t->has_start || polynomial_range(&t->frame, &before).max <= 0);
    }
    return false;
}

/* Whether a mask, in this frame, is false from the end on along one axis. */
static bool refuses_the_rest(const Tracker *t, const Frame *frame, Value *mask, Placement placement, int along,
                             int depth)
{
    const Op *op = mask->def;
    if (!op || t->has_start || depth == MAX_MASK_DEPTH || !all_types(op, type_is_tile))
        return false;
    if (op->kind == OP_AND || (op_is(op, REARRANGES) && place_operand(frame, op, &placement)))
        return refuses_the_rest(t, frame, operand(op, 0), placement, along, depth + 1) ||
               (op->kind == OP_AND && refuses_the_rest(t, frame, operand(op, 1), placement, along, depth + 1));
    if ((op->kind != OP_LT && op->kind != OP_LE) || !elem_is(operand(op, 0)->type.elem, CLASS_SIGNED) ||
        !type_is_scalar(operand(op, 1)->type))
        return false;
    Index moving = index_of(frame, operand(op, 0), placement);
    Polynomial room = moving.polynomial, limit = exactly(frame, operand(op, 1));
    polynomial_add_term(&room, (Term){.coefficient = -1, .position = along});
    polynomial_add(&room, &t->end, 1);
    polynomial_add(&room, &limit, -1);
    return index_is_exact(frame, operand(op, 0), &moving) && polynomial_range(frame, &room).min >= (op->kind == OP_LE);
}

static bool is_masked_beyond(const Tracker *t, Value *mask, int along)
{
    Frame frame = {t->frame.facts, mask->type.shape};
    return frame.shape.rank && refuses_the_rest(t, &frame, mask, placement_at(&frame, 0, frame.shape.rank), along, 0);
}

/* Where an axis is after a reshape or a permutation; -1 if it is split or merged. */
static int axis_after(const Op *op, int axis)
{
    Shape from = operand(op, 0)->type.shape, to = result(op, 0)->type.shape;
    int before = 1;
    for (int i = 0; i < axis; i++)
        before *= from.dim[i];
    for (int i = 0, passed = 1; i < to.rank; passed *= to.dim[i++]) {
        if (op->kind == OP_PERMUTE ? attr_list(op, ATTR_AXES).items[i] == axis
                                   : passed == before && to.dim[i] == from.dim[axis])
            return i;
    }
    return -1;
}

static bool follow_forwarding(Tracker *t, const Use *use, int axis)
{
    Forwarding forwarding = forwarding_of(use);
    const Op *owner = forwarding.op;
    if (forwarding.index < 0 || !is_transparent(owner))
        return false;
    if (polynomial_changes_in(&t->start, owner) || polynomial_changes_in(&t->end, owner))
        return false;
    return follow(t, result(owner, forwarding.index), axis) &&
           (!op_is(owner, LOOP) || follow(t, loop_carried(owner, forwarding.index).inside, axis));
}

static bool follow_use(Tracker *t, const Use *use, int axis)
{
    const Op *user = use->user;
    int rank = use->value->type.shape.rank;
    if (user->kind == OP_YIELD || op_is(user, LOOP))
        return follow_forwarding(t, use, axis);
    if (op_is(user, WRITES))
        return use_index(use) > access_of(user).rank && !(user->results.count && result(user, 0)->uses) &&
               clips_the_rest(t, user, axis);
    if (user->kind == OP_LOAD && is_repeatable(user)) {
        Access access = access_of(user);
        bool subscripts = use_index(use) <= access.rank;
        axis += subscripts ? access.gather_axis : 0;
        return (subscripts && is_masked_beyond(t, access.mask, axis)) || follow(t, result(user, 0), axis);
    }
    if (user->kind == OP_SELECT && use_index(use) == 1 && is_masked_beyond(t, operand(user, 0), axis))
        return true;
    if (user->kind == OP_RESHAPE || user->kind == OP_PERMUTE)
        return follow(t, result(user, 0), axis_after(user, axis));

    bool stays = op_is(user, ELEMENTWISE) || user->kind == OP_BROADCAST || user->kind == OP_HINT ||
                 (user->kind == OP_MMA && !is_block_scaled(user) &&
                  (use_index(use) == 2 || axis != rank - 1 - (use_index(use) == 1))) ||
                 ((user->kind == OP_REDUCE || user->kind == OP_SCAN) && attr_int(user, ATTR_AXIS, 0) != axis) ||
                 ((user->kind == OP_UNPACK4 || user->kind == OP_REPACK) && axis != rank - 1);
    FOR_EACH (each, &user->results)
        stays = stays && follow(t, *each, axis);
    return stays;
}

static bool goes_unseen(Tracker *t, const Value *tile, int axis)
{
    follow(t, tile, axis);
    for (int next = 0; next < t->count; next++) {
        FOR_USES (use, t->followed[next].tile) {
            if (!follow_use(t, use, t->followed[next].axis))
                return false;
        }
    }
    return true;
}

/* The tile that `clamp` passes on unchanged while that is below `limit + slack` (and for `%`, not negative); or
 * null. */
static Value *clamped_tile(const Op *clamp, Value **limit, int *slack)
{
    const Op *test = clamp->kind == OP_SELECT ? operand(clamp, 0)->def : clamp;
    if (clamp->kind == OP_SELECT ? !test || (test->kind != OP_LT && test->kind != OP_LE)
                                 : clamp->kind != OP_MOD && clamp->kind != OP_MIN)
        return NULL;
    int side = clamp->kind == OP_MIN && type_is_scalar(operand(test, 0)->type);
    Value *tile = operand(test, side);
    *limit = operand(test, !side);
    *slack = test->kind == OP_MIN || test->kind == OP_LE;
    return type_is_scalar((*limit)->type) && (test == clamp || operand(clamp, 1) == tile) ? tile : NULL;
}

Value *simpler_without_clamp(Simplifier *s, Op *op)
{
    Value *limit = NULL;
    int slack = 0;
    Type type = result(op, 0)->type;
    Value *tile = !s->laid_out && elem_is(type.elem, CLASS_SIGNED) ? clamped_tile(op, &limit, &slack) : NULL;
    if (!tile || type_is_scalar(tile->type))
        return NULL;
    Frame frame = {s->facts, type.shape};
    Index index = index_of(&frame, tile, placement_at(&frame, 0, type.shape.rank));
    Polynomial moving = polynomial_part(&index.polynomial, true), base = polynomial_part(&index.polynomial, false);
    Term term = moving.terms[0];
    if (moving.count != 1 || term.tile || term.scalars[0] || term.coefficient != 1 ||
        !index_is_exact(&frame, tile, &index))
        return NULL;

    Tracker tracker = {frame, .end = exactly(&frame, limit)};
    tracker.has_start = op->kind == OP_MOD && polynomial_range(&frame, &base).min < 0;
    polynomial_add(&tracker.start, &base, -1);
    polynomial_add_term(&tracker.end, (Term){.coefficient = slack, .position = NO_POSITION});
    polynomial_add(&tracker.end, &base, -1);
    return goes_unseen(&tracker, result(op, 0), term.position) ? tile : NULL;
}
