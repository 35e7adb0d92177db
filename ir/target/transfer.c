#include "ir/target/transfer.h"

#include "ir/target/shared_geometry.h"

#include "ir/analysis/consecutive.h"
#include "ir/support/integers.h"

static int common_multiple(const Facts *facts, const Value *value, int limit)
{
    return value ? least((int)facts_of(facts, value).multiple, limit) : limit;
}

/* How many elements make the widest vectors at whose multiples the rows of the source start. */
static int aligned_elements(const Facts *facts, const Value *source, int axis)
{
    int aligned = most(1, (int)attr_int(tensor_root(source), ATTR_ALIGNED, 0) / elem_bytes(source->type.elem));
    return common_multiple(facts, tensor_origin(source, axis), aligned);
}

/* Likewise, at whose multiples they end too. */
static int whole_elements(const Facts *facts, const Value *source, int axis)
{
    int aligned = aligned_elements(facts, source, axis);
    bool whole = attr_has(tensor_root(source), ATTR_WHOLE) && !tensor_origin(source, axis);
    return whole ? aligned : common_multiple(facts, tensor_extent(source, axis), aligned);
}

/* A gather along the contiguous axis may still count up along an axis of the tile. */
static Contiguity gathered_contiguity(const Facts *facts, const Access *access, int axis, Contiguity otherwise)
{
    Frame frame = {facts, access->shape};
    Placement placement = placement_at(&frame, access->gather_axis, access->gather_shape.rank);
    int limit = whole_elements(facts, access->source, axis);
    for (int along = access->shape.rank - 1; along >= 0; along--) {
        int vector = consecutive_run(&frame, access->index[axis], placement, along, limit);
        for (int other = 0; other < access->rank && vector; other++) {
            if (other != axis && !is_constant_in_runs(&frame, access->index[other], placement, along, most(2, vector)))
                vector = 0;
        }
        if (vector)
            return (Contiguity){axis, along, vector, .whole = true};
    }
    return otherwise;
}

Contiguity access_contiguity(const Facts *facts, const Access *access)
{
    int axis = (int)attr_int(tensor_root(access->source), ATTR_CONTIGUOUS, -1);
    Contiguity none = {.source_axis = -1, .axis = access->shape.rank - 1, .vector = 1, .whole = true};
    if (axis < 0 || access->box[axis] == BOX_POINT || access->step[axis] > 1)
        return none;
    if (access->box[axis] == BOX_GATHER)
        return gathered_contiguity(facts, access, axis, none);

    int vector = power_of_two_in(access->box[axis], aligned_elements(facts, access->source, axis));
    vector = common_multiple(facts, access->index[axis], vector);
    return (Contiguity){axis, access->tile_axis[axis], vector,
                        .whole = whole_elements(facts, access->source, axis) >= vector};
}

/* Two loads must beat the three or more that the index allows. What is read beside the box must not be written. */
Contiguity direct_contiguity(const Facts *facts, const Op *op)
{
    Access access = access_of(op);
    Contiguity contiguity = access_contiguity(facts, &access);
    int axis = contiguity.source_axis, bytes = elem_bytes(access.source->type.elem), vector = VECTOR_BYTES / bytes;
    if (op->kind != OP_LOAD || axis < 0 || 2 * contiguity.vector >= vector || access.box[axis] % vector ||
        access.source->type.elem == ELEM_BOOL || !type_is_scalar(access.value->type) ||
        whole_elements(facts, access.source, axis) < vector || tensor_changes(op, access.source))
        return contiguity;
    return (Contiguity){axis, contiguity.axis, vector, .whole = true, .aligned = contiguity.vector};
}

Contiguity contiguity_in(Contiguity contiguity, const Layout *layout)
{
    int held = contiguity.vector > 1 ? layout_run(layout, contiguity.axis, LEVEL_REGISTER) : 1;
    if (contiguity.aligned && held % contiguity.vector) {
        contiguity.vector = contiguity.aligned;
        contiguity.aligned = 0;
    }
    contiguity.vector = power_of_two_in(held, contiguity.vector);
    return contiguity;
}

static bool may_trade(const Facts *facts, const Op *op, const Access *access, int axis)
{
    Contiguity contiguity = access_contiguity(facts, access);
    return (op->kind == OP_STORE || (op->kind == OP_LOAD && type_is_scalar(access->value->type))) &&
           contiguity.vector * elem_bytes(access->source->type.elem) == VECTOR_BYTES && contiguity.whole &&
           contiguity.axis == axis && access->box[contiguity.source_axis] > 0 &&
           mask_holds_for_vectors(facts, access,
                                  (Contiguity){.axis = axis, .vector = power_of_two_above(access->shape.dim[axis])});
}

const Layout *traded_layout(Arena *arena, const Facts *facts, const Op *op, const Layout *held)
{
    Access access = access_of(op);
    if (!held || held->count < 3 || layout_replicates(held) || layout_pads(held, access.shape))
        return NULL;
    Digit turn = held->digit[0], next = held->digit[1];
    int bytes = turn.radix * elem_bytes(access.source->type.elem), lanes = VECTOR_BYTES / bytes;
    if ((bytes != 4 && bytes != 8) || turn.level != LEVEL_REGISTER || turn.step != 1 || next.level != LEVEL_REGISTER ||
        next.axis != turn.axis || next.radix % lanes || next.step / turn.radix * bytes > SECTOR_BYTES ||
        !may_trade(facts, op, &access, turn.axis))
        return NULL;

    Layout traded = {0};
    layout_add(&traded, LEVEL_REGISTER, turn.radix * lanes, turn.axis, 1);
    layout_add(&traded, LEVEL_REGISTER, next.radix / lanes, turn.axis, next.step * lanes);
    for (const Digit *digit = &held->digit[2]; digit; digit = layout_next(held, digit)) {
        bool trades = digit->level == LEVEL_LANE && digit[-1].level == LEVEL_REGISTER;
        if (trades && (digit->axis != turn.axis || digit->step != turn.radix || digit->radix % lanes))
            return NULL;
        if (trades)
            layout_add(&traded, LEVEL_LANE, lanes, turn.axis, next.step);
        int used = trades ? lanes : 1;
        layout_add(&traded, digit->level, digit->radix / used, digit->axis, digit->step * used);
    }
    return layout_keep(arena, &traded);
}

bool mask_holds_for_vectors(const Facts *facts, const Access *access, Contiguity contiguity)
{
    Frame frame = {facts, access->shape};
    return type_is_scalar(access->mask->type) ||
           is_constant_in_runs(&frame, access->mask, placement_at(&frame, 0, frame.shape.rank), contiguity.axis,
                               contiguity.vector);
}

bool access_has_own_edges(const Access *access)
{
    for (int axis = 0; axis < access->rank; axis++) {
        if (tensor_origin(access->source, axis))
            return true;
    }
    return false;
}

const char not_a_bound[] =
    "its mask is not a bound on a subscript; where it can be, write it as one, such as `rows < n`";

bool stages_short_rows(const Op *op)
{
    Shape shape = access_of(op).shape;
    return shape.rank == 2 && shape.dim[0] > 1 && shape.dim[1] > 1;
}

bool copies_by_threads(const Op *copy)
{
    Access access = access_of(copy);
    return via_of(copy) != VIA_TMA || access_has_own_edges(&access) || has_long_rows(access.value->type);
}

bool is_blind_addition(const Op *op)
{
    return op->kind == OP_ATOMIC && attr_int(op, ATTR_UPDATE, UPDATE_ADD) == UPDATE_ADD && !result(op, 0)->uses &&
           attr_int(op, ATTR_SCOPE, SCOPE_GPU) == SCOPE_GPU && elem_is(result(op, 0)->type.elem, CLASS_FLOAT) &&
           result(op, 0)->type.elem != ELEM_F64;
}

bool is_bulk_store(const Op *op)
{
    return op_is(op, WRITES) && via_of(op) == VIA_TMA;
}

bool tma_takes_step(const Access *access, int axis)
{
    int step = access->step[axis];
    return step == 1 || (step <= TMA_MAX_STEP && access->box[axis] * step <= TMA_MAX_BOX);
}

bool access_suits_tma(const Facts *facts, const Access *access)
{
    for (int axis = 0; axis < access->rank; axis++) {
        if (!tma_takes_step(access, axis))
            return false;
    }
    return access->rank <= TMA_MAX_RANK && access->gather_axis < 0 && !tensor_is_list(access->source) &&
           attr_has(tensor_root(access->source), ATTR_BOUNDED) &&
           access_contiguity(facts, access).vector * elem_bytes(access->source->type.elem) == VECTOR_BYTES;
}

const Layout *copy_layout(Arena *arena, const Op *copy)
{
    Type to = access_of(copy).value->type;
    Layout layout = *blocked_layout(arena, (Blocked){.shape = to.shape,
                                                     .team = {team_of(copy).warps, 1},
                                                     .axis = to.shared.inner,
                                                     .vector = (int)attr_int(copy, ATTR_VECTOR, 1)});
    layout_add(&layout, LEVEL_BLOCK, team_of(copy).blocks, NO_AXIS, 0); /* each block has its own buffer to fill */
    return layout_keep(arena, &layout);
}

const Layout *gather_layout(Arena *arena, const Access *access, const Layout *accessed)
{
    int to[MAX_RANK];
    for (int axis = 0; axis < access->shape.rank; axis++) {
        int among = axis - access->gather_axis;
        to[axis] = among >= 0 && among < access->gather_shape.rank ? among : NO_AXIS;
    }
    return layout_rename(arena, accessed, to);
}

static bool is_written_in(const Value *tensor, const Op *launch)
{
    FOR_USES (use, tensor) {
        if (use->user->kind == OP_VIEW ? is_written_in(result(use->user, 0), launch)
                                       : op_is(use->user, WRITES) && op_enclosing(use->user, OP_LAUNCH) == launch)
            return true;
    }
    return false;
}

bool tensor_changes(const Op *op, const Value *tensor)
{
    const Op *root = tensor_root(tensor);
    return attr_has(root, ATTR_VOLATILE) ||
           (!tensor_is_read_only(tensor) && is_written_in(result(root, 0), op_enclosing(op, OP_LAUNCH)));
}
