#include "backend-ptx/memory/address.h"

#include "backend-ptx/memory/items.h"
#include "ir/analysis/indices.h"

Reg access_index(Emitter *e, const Access *access, int axis, Position position)
{
    const Value *index = access->index[axis];
    Position among = {0};
    for (int i = 0; i < index->type.shape.rank; i++)
        among.at[i] = position.at[access->gather_axis + i];
    return regs_of(e, index)[layout_register(index->type.layout, among)];
}

static Reg strided_word(Emitter *e, Strided parts, ArgumentKind kind, int axis)
{
    if (kind == ARGUMENT_STRIDE)
        return scalar_of(e, parts.strides[axis]);
    return add(e, entry_argument(e, (EntryArgument){.kind = kind, .value = parts.flat}),
               times(e, scalar_of(e, parts.offset), elem_bytes(parts.flat->type.elem)));
}

/* The address or a stride of the tensor that is accessed, or of the item if that is a list. */
static Reg tensor_word(Emitter *e, const Access *access, ArgumentKind kind, int axis)
{
    const Op *root = tensor_root(access->source);
    if (root->kind == OP_STRIDED)
        return strided_word(e, strided_of(root), kind, axis);
    EntryArgument argument = {kind, result(root, 0), .axis = axis};
    if (!tensor_is_list(access->source))
        return entry_argument(e, argument);
    const Value *origin = tensor_origin(access->source, 0);
    Reg item = scalar_of(e, access->index[0]);
    return load_item_word(e, argument, origin ? add(e, scalar_of(e, origin), item) : item);
}

static Reg stride_bytes(Emitter *e, const Access *access, int axis)
{
    if (axis == 0 && tensor_is_list(access->source))
        return int64(e, 0);
    bool unit = attr_int(tensor_root(access->source), ATTR_CONTIGUOUS, -1) == axis;
    Reg stride = unit ? int64(e, 1) : tensor_word(e, access, ARGUMENT_STRIDE, axis);
    return times(e, stride, elem_bytes(access->source->type.elem));
}

/* Null if the facts say that it is. */
static Reg is_in_range(Emitter *e, const Access *access, int axis, Reg index)
{
    const Value *extent = tensor_extent(access->source, axis);
    IntFacts facts = facts_of(e->facts, access->index[axis]);
    if (facts.min >= 0 && facts.max < facts_of(e->facts, extent).min)
        return NULL;
    bool narrow = facts.min >= INT32_MIN && facts.max <= INT32_MAX && facts_of(e->facts, extent).min >= 0 &&
                  facts_of(e->facts, extent).max <= INT32_MAX;
    LLVMTypeRef type = narrow ? e->i32 : e->i64;
    return compare(e, LLVMIntULT, resize(e, index, type), resize(e, scalar_of(e, extent), type));
}

/* How many of a box's positions lie within this distance of its first. */
static Reg positions_within(Emitter *e, const Access *access, int axis, Reg distance)
{
    int step = access->step[axis];
    return over(e, plus(e, resize(e, clamp(e, distance, 0, access->box[axis] * step), e->i32), step - 1), step);
}

/* A position that is in range of a short axis has 32 bits, and no other is used for an address. */
static Reg position_in_range(Emitter *e, const Access *access, int axis, Reg index)
{
    if (positions_along(e->facts, access->source, axis).max > INT32_MAX)
        return index;
    return LLVMBuildZExt(e->builder, resize(e, index, e->i32), e->i64, "");
}

static void limit_slice(Emitter *e, Locator *locator, int axis, Reg thread, int reach)
{
    const Access *access = locator->access;
    int length = access->box[axis] * access->step[axis];
    const Value *extent = tensor_extent(access->source, axis);
    IntFacts index = facts_of(e->facts, access->index[axis]);
    IntFacts size = facts_of(e->facts, extent);
    bool narrow = index.min > -(1 << 30) && index.max <= INT32_MAX && size.max <= 1 << 30;
    Reg start = resize(e, scalar_of(e, access->index[axis]), narrow ? e->i32 : e->i64);
    if (index.min < 0) {
        start = call_overloaded(e, "llvm.smax", REGS(start, like(start, -length)));
        locator->low[axis] = sub(e, positions_within(e, access, axis, LLVMBuildNeg(e->builder, start, "")), thread);
    }
    if (size.min < length || index.max > size.min - length) {
        Reg left = sub(e, resize(e, scalar_of(e, extent), LLVMTypeOf(start)), start);
        locator->high[axis] = sub(e, positions_within(e, access, axis, left), thread);
    } else if (reach > access->box[axis]) {
        locator->high[axis] = sub(e, int32(e, access->box[axis]), thread);
    }
}

Locator locate(Emitter *e, const Access *access, Coordinates thread, Shape reach)
{
    Locator locator = {access, .base = tensor_word(e, access, ARGUMENT_ADDRESS, 0)};
    Reg of_thread = int64(e, 0);
    for (int axis = 0; axis < access->rank; axis++) {
        Reg stride = locator.stride[axis] = stride_bytes(e, access, axis);
        const Value *origin = tensor_origin(access->source, axis);
        if (origin)
            locator.base = add(e, locator.base, mul(e, scalar_of(e, origin), stride));
        if (access->box[axis] == BOX_GATHER)
            continue;
        Reg index = scalar_of(e, access->index[axis]);
        locator.base = add(e, locator.base, mul(e, index, stride));
        int along = access->tile_axis[axis];
        if (access->box[axis] == BOX_POINT) {
            locator.guard = both(e, locator.guard, is_in_range(e, access, axis, index));
        } else {
            stride = locator.stride[axis] = times(e, stride, access->step[axis]);
            of_thread = add(e, of_thread, mul(e, LLVMBuildZExt(e->builder, thread.at[along], e->i64, ""), stride));
            limit_slice(e, &locator, axis, thread.at[along], reach.dim[along]);
        }
    }
    for (int i = 0; i < access->gather_shape.rank; i++) {
        if (reach.dim[access->gather_axis + i] > access->gather_shape.dim[i])
            locator.gather_high[i] = sub(e, int32(e, access->gather_shape.dim[i]), thread.at[access->gather_axis + i]);
    }
    locator.base = add(e, locator.base, of_thread);
    return locator;
}

int positions_inside(const Emitter *e, const Access *access, int axis)
{
    IntFacts index = facts_of(e->facts, access->index[axis]);
    int64_t extent = facts_of(e->facts, tensor_extent(access->source, axis)).min;
    if (access->box[axis] <= 0 || index.min < 0 || index.max >= extent)
        return 0;
    int64_t positions = (extent - index.max) / access->step[axis];
    return positions < access->box[axis] ? (int)positions : access->box[axis];
}

Locator locate_tile(Emitter *e, const Access *access, const Layout *layout)
{
    Coordinates thread =
        thread_coordinates(e, (Type){.shape = access->shape, .layout = layout}, LEVEL_LANE, LEVEL_BLOCK);
    Locator locator = locate(e, access, thread, layout_shape(layout, access->shape.rank));
    for (int axis = 0; axis < access->rank; axis++) {
        int inside = positions_inside(e, access, axis);
        locator.inside[axis] = inside ? inside - layout_span(layout, access->tile_axis[axis], LEVEL_LANE) : 0;
    }
    return locator;
}

void locator_step(Emitter *e, Locator *locator, Position to)
{
    for (int axis = 0; axis < locator->access->rank; axis++) {
        int along = locator->access->tile_axis[axis];
        if (locator->access->box[axis] <= 0 || LLVMIsAConstantInt(locator->stride[axis]))
            continue;
        Reg step = times(e, locator->stride[axis], to.at[along] - locator->at.at[along]);
        if (!LLVMIsNull(step))
            locator->base = ptx_pure(e, e->i64, "add.s64 $0, $1, $2;", REGS(locator->base, step));
        locator->at.at[along] = to.at[along];
    }
}

static Reg is_short_of(Emitter *e, int offset, Reg high)
{
    return high ? compare(e, LLVMIntSLT, int32(e, offset), high) : NULL;
}

Location locate_element(Emitter *e, const Locator *locator, Position position)
{
    const Access *access = locator->access;
    Location location = {locator->base, locator->guard};
    int64_t constant = 0; /* added last, so that ptxas can put it in the instruction */
    for (int axis = 0; axis < access->rank; axis++) {
        Reg stride = locator->stride[axis];
        if (access->box[axis] == BOX_GATHER) {
            Reg index = access_index(e, access, axis, position);
            location.address = add(e, location.address, mul(e, position_in_range(e, access, axis, index), stride));
            location.guard = both(e, location.guard, is_in_range(e, access, axis, index));
        } else if (access->box[axis] != BOX_POINT) {
            int offset = position.at[access->tile_axis[axis]];
            if (LLVMIsAConstantInt(stride))
                constant += offset * LLVMConstIntGetSExtValue(stride);
            else
                location.address =
                    add(e, location.address, times(e, stride, offset - locator->at.at[access->tile_axis[axis]]));
            if (offset >= locator->inside[axis])
                location.guard = both(e, location.guard, is_short_of(e, offset, locator->high[axis]));
            location.guard =
                both(e, location.guard, locator->low[axis] ? below(e, locator->low[axis], offset + 1) : NULL);
        }
    }
    for (int i = 0; i < access->gather_shape.rank; i++)
        location.guard =
            both(e, location.guard, is_short_of(e, position.at[access->gather_axis + i], locator->gather_high[i]));
    location.address = plus(e, location.address, constant);
    return location;
}
