#include "ir/target/transfer.h"

#include "ir/support/integers.h"

static int common_multiple(const Facts *facts, const Value *value, int limit)
{
    return value ? least((int)facts_of(facts, value).multiple, limit) : limit;
}

Contiguity access_contiguity(const Facts *facts, const Access *access)
{
    const Op *root = tensor_root(access->source);
    int axis = (int)attr_int(root, ATTR_CONTIGUOUS, -1);
    if (axis < 0 || access->box[axis] <= 0 || access->step[axis] > 1)
        return (Contiguity){.source_axis = -1, .axis = access->shape.rank - 1, .vector = 1, .whole = true};

    int aligned = most(1, (int)attr_int(root, ATTR_ALIGNED, 0) / elem_bytes(access->source->type.elem));
    int vector = power_of_two_in(access->box[axis], aligned);
    vector = common_multiple(facts, access->index[axis], vector);
    vector = common_multiple(facts, tensor_origin(access->source, axis), vector);
    bool whole = common_multiple(facts, tensor_extent(access->source, axis), vector) == vector ||
                 (attr_has(root, ATTR_WHOLE) && !tensor_origin(access->source, axis));
    return (Contiguity){axis, access->tile_axis[axis], vector, whole};
}

bool access_has_own_edges(const Access *access)
{
    for (int axis = 0; axis < access->rank; axis++) {
        if (tensor_origin(access->source, axis))
            return true;
    }
    return false;
}

AxisRange masked_axes(const Access *access)
{
    Shape shape = unbroadcast(access->mask)->type.shape;
    AxisRange range = {MAX_RANK, -1};
    for (int axis = 0; axis < shape.rank; axis++) {
        int among = axis - access->gather_axis;
        if (shape.dim[axis] > 1 || (among >= 0 && among < access->gather_shape.rank))
            range = (AxisRange){least(range.first, axis), axis};
    }
    return range;
}

bool masks_whole_rows(const Access *access)
{
    if (type_is_scalar(access->mask->type))
        return true;
    int contiguous = (int)attr_int(tensor_root(access->source), ATTR_CONTIGUOUS, -1);
    AxisRange range = masked_axes(access);
    return contiguous >= 0 && access->box[contiguous] > 0 && range.last >= 0 &&
           !axis_is_in(range, access->tile_axis[contiguous]);
}

const char not_a_bound[] =
    "its mask is not a bound on a subscript; where it can be, write it as one, such as `rows < n`";

bool copies_by_threads(const Op *copy)
{
    Access access = access_of(copy);
    return via_of(copy) != VIA_TMA || access_has_own_edges(&access);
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
    return access->rank <= TMA_MAX_RANK && access->gather_axis < 0 &&
           attr_has(tensor_root(access->source), ATTR_BOUNDED) &&
           access_contiguity(facts, access).vector * elem_bytes(access->source->type.elem) == VECTOR_BYTES;
}

const Layout *copy_layout(Arena *arena, const Op *copy)
{
    Type to = access_of(copy).value->type;
    return blocked_layout(arena, (Blocked){.shape = to.shape,
                                           .team = {team_of(copy).warps, 1},
                                           .axis = to.shared.inner,
                                           .vector = (int)attr_int(copy, ATTR_VECTOR, 1)});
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
