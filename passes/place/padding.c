/* Lets a load with any mask and any pad be a copy, which has neither: it fills with zeros what is out of range.
 *
 * A mask that holds for whole rows moves into the subscripts, and sends the rows that it refuses out of range. Any
 * other mask, and any other pad, is put in by a select once the tile is back in registers. */
#include "ir/target/transfer.h"
#include "passes/place/place.h"

/* Some successive axes of a tile. */
typedef struct AxisRange {
    int first, last;
} AxisRange;

static bool axis_is_in(AxisRange range, int axis)
{
    return axis >= range.first && axis <= range.last;
}

/* The axes along which a mask that is a tile varies, those of the gathers, and any between them. */
static AxisRange masked_axes(const Access *access)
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

bool subscripts_can_mask(const Facts *facts, const Access *access)
{
    if (type_is_scalar(access->mask->type))
        return true;
    Contiguity contiguity = access_contiguity(facts, access);
    AxisRange range = masked_axes(access);
    if (contiguity.source_axis < 0 || range.last < 0)
        return false;
    return access->box[contiguity.source_axis] == BOX_GATHER ? mask_holds_for_vectors(facts, access, contiguity)
                                                             : !axis_is_in(range, contiguity.axis);
}

/* The position that each element takes on an axis that is no point, as a tile of the axes in `range`. */
static Value *build_subscript(Builder *b, const Access *access, int axis, AxisRange range)
{
    Shape shape = {.rank = range.last + 1 - range.first}, own = shape;
    for (int i = 0; i < shape.rank; i++) {
        int among = range.first + i - access->tile_axis[axis];
        shape.dim[i] = access->shape.dim[range.first + i];
        own.dim[i] = among >= 0 && among < most(1, access->index[axis]->type.shape.rank) ? shape.dim[i] : 1;
    }
    if (access->box[axis] == BOX_GATHER)
        return build_broadcast(b, build_reshape(b, access->index[axis], own), shape);
    Value *offsets = build_convert(b, build_positions(b, own, access->tile_axis[axis] - range.first), ELEM_I64);
    if (access->step[axis] > 1)
        offsets = build_binary(b, OP_MUL, offsets, build_i64(b, access->step[axis]));
    return build_broadcast(b, build_binary(b, OP_ADD, offsets, access->index[axis]), shape);
}

void move_mask_to_subscripts(Builder *b, Access *access)
{
    if (is_constant(access->mask, true))
        return;
    Value *mask = access->mask;
    int carrier = 0;
    if (!type_is_scalar(mask->type)) {
        Access old = *access;
        AxisRange range = masked_axes(&old);
        for (int axis = 0; axis < old.rank; axis++) {
            if (old.box[axis] == BOX_POINT || !axis_is_in(range, old.tile_axis[axis]))
                continue;
            access->index[carrier = axis] = build_subscript(b, &old, axis, range);
            access->box[axis] = BOX_GATHER;
            access->step[axis] = 1;
        }
        mask = unbroadcast(mask);
        Shape rows = access->index[carrier]->type.shape, small = rows;
        for (int i = 0; i < rows.rank; i++)
            small.dim[i] = mask->type.shape.dim[range.first + i];
        mask = build_broadcast(b, build_reshape(b, mask, small), rows);
    }
    int nowhere = -round_up(most(1, access->box[carrier]) * access->step[carrier], VECTOR_BYTES);
    access->index[carrier] = build_select(b, mask, access->index[carrier], build_i64(b, nowhere));
    access->mask = build_bool(b, true);
    access_derive(access);
}

static Value *build_both(Builder *b, Value *x, Value *y)
{
    return is_constant(x, true) ? y : build_binary(b, OP_AND, x, y);
}

static Value *build_in_range(Builder *b, Value *at, Value *extent)
{
    return build_binary(b, OP_AND, build_binary(b, OP_LE, build_i64(b, 0), at), build_binary(b, OP_LT, at, extent));
}

/* Which elements are in range and not masked off. */
static Value *build_loaded(Builder *b, const Access *access)
{
    Value *loaded = access->mask;
    for (int axis = 0; axis < access->rank; axis++) {
        Value *at = access->index[axis];
        if (access->box[axis] != BOX_POINT) {
            at = unbroadcast(build_subscript(b, access, axis, (AxisRange){0, access->shape.rank - 1}));
        }
        Value *inside = build_in_range(b, at, tensor_extent(access->source, axis));
        loaded = build_both(b, loaded, build_broadcast(b, inside, access->shape));
    }
    return loaded;
}

/* A scalar that holds if all of them are; null for a gather or a mask of a tile, of which that is not known. */
static Value *build_all_loaded(Builder *b, const Access *access)
{
    if (access->gather_axis >= 0 || !type_is_scalar(access->mask->type))
        return NULL;
    Value *all = access->mask;
    for (int axis = 0; axis < access->rank; axis++) {
        Value *reach = build_i64(b, (int64_t)most(0, access->box[axis] - 1) * access->step[axis]);
        Value *room = build_binary(b, OP_SUB, tensor_extent(access->source, axis), reach);
        all = build_both(b, all, build_in_range(b, access->index[axis], room));
    }
    return all;
}

static Value *build_padded(Builder *b, const Access *access, Value *tile)
{
    if (is_constant(access->value, 0))
        return build_select(b, access->mask, tile, access->value);
    Value *all = build_all_loaded(b, access);
    if (!all)
        return build_select(b, build_loaded(b, access), tile, access->value);

    Op *branch = build_op(b, OP_IF, OPERANDS(all));
    Builder arm = builder_at_end(b->kernel, branch->regions[0]);
    build_op(&arm, OP_YIELD, OPERANDS(tile));
    arm = builder_at_end(b->kernel, branch->regions[1]);
    build_op(&arm, OP_YIELD, OPERANDS(build_select(&arm, build_loaded(&arm, access), tile, access->value)));
    return op_add_result(b->kernel, branch, tile->type);
}

Op *separate_padding(Placer *placer, Op *load)
{
    if (plain_load(placer, result(load, 0)))
        return load;
    Builder b = builder_before(placer->cx->kernel, load);
    Access access = access_of(load), plain = access;
    plain.value = build_const(&b, access.source->type.elem, 0);
    if (!subscripts_can_mask(placer->facts, &access))
        plain.mask = build_bool(&b, true);
    Op *copied = rebuild_access(&b, load, plain);

    Op *user = first_user(result(load, 0), load->block);
    b.before = user ? user : load;
    op_replace(load, build_padded(&b, &access, result(copied, 0)));
    return copied;
}
