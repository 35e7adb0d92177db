/* Tensor views, the views that cut them into tiles, and the accesses through those.
 *
 * A tile of a view is a box at its index times the view's step, or in a gather view has one axis of any positions. Its
 * axis i lies along the tensor's `axes[i]`. An axis of length 1 is a point, as it would be in the language. */
#include "frontend/tileir/translator.h"

#include "ir/core/scalar.h"

#include <math.h>

/* Extents or strides: a constant of the type, or the next operand. */
static void take_sizes(Translator *t, Numbers known, int *next, Value **sizes)
{
    DecodedValues operands = t->instruction->operands;
    for (int axis = 0; axis < known.count; axis++) {
        bool is_given = known.items[axis] == DYNAMIC && (*next)++ < operands.count;
        sizes[axis] = is_given ? index_from(t, operands.items[*next - 1]) : build_i64(&t->b, known.items[axis]);
    }
}

/* Null unless the view has its array's axes. The stride of one of length 1 means nothing, and cuTile makes one up. */
static Value *find_source(Translator *t, TensorView *view, int rank)
{
    const Array *array = view->base.array;
    Value *origins[MAX_RANK] = {0};
    bool matches = array && !array->is_flat && !is_whole_list(array) && array->argument->rank == rank;
    for (int axis = 0; matches && axis < rank; axis++)
        matches = is_constant(view->extents[axis], 1) || is_same_size(view->strides[axis], array->strides[axis]);
    return matches && find_origins(t, array, view->base.offset, origins)
               ? build_array_view(t, array, origins, view->extents)
               : NULL;
}

void translate_tensor_view(Translator *t, const Instruction *instruction)
{
    const DecodedType *type = instruction->results.count ? instruction->results.items[0]->type : NULL;
    const DecodedValue *base = instruction->operands.items[0];
    TensorView *view = NEW(t->arena, TensorView);
    view->base = pointer_of(t, base);
    if (!type || type->tag != TAG_TENSOR_VIEW || base->type->shape.count) {
        invalid(t, "does not make a tensor view of one pointer");
        return;
    }
    if (type->shape.count > MAX_RANK) {
        unsupported(t, "arrays of more than %d axes", MAX_RANK);
        return;
    }
    int next = 1;
    take_sizes(t, type->shape, &next, view->extents);
    take_sizes(t, type->strides, &next, view->strides);
    if (expect_counts(t, next, 1))
        view->source = find_source(t, view, type->shape.count);
    t->bindings[instruction->results.items[0]->id].view = view;
}

void translate_tiled_view(Translator *t, const Instruction *instruction)
{
    const DecodedValue *whole = instruction->operands.items[0], *made = instruction->results.items[0];
    const DecodedType *type = made->type;
    if (!is_tiled_view(type) || type->inner != whole->type || !t->bindings[whole->id].view) {
        invalid(t, "does not make a view of its operand");
        return;
    }
    bool is_valid = is_permutation(type->axes);
    for (int axis = 0; axis < type->strides.count; axis++)
        is_valid &= type->strides.items[axis] > 0;
    if (!is_valid)
        invalid(t, "has a step that is not positive, or does not name each axis once");
    t->bindings[made->id] = t->bindings[whole->id];
}

/* Of the first operand. Null after a fault. */
static const TensorView *view_operand(Translator *t, bool is_tiled)
{
    const DecodedValue *operand = t->instruction->operands.items[0];
    const TensorView *view = t->bindings[operand->id].view;
    if (!view || is_tiled_view(operand->type) != is_tiled)
        invalid(t, "has something else in place of a view");
    return t->failed ? NULL : view;
}

void translate_view_shape(Translator *t, const Instruction *instruction)
{
    Builder *b = &t->b;
    bool is_tiled = instruction->code == CODE_GET_INDEX_SPACE_SHAPE;
    const TensorView *view = view_operand(t, is_tiled);
    const DecodedType *type = instruction->operands.items[0]->type;
    for (int axis = 0; expect_counts(t, 1, type->shape.count) && axis < type->shape.count; axis++) {
        const DecodedValue *made = instruction->results.items[axis];
        Value *size = view->extents[is_tiled ? type->axes.items[axis] : axis];
        if (is_tiled)
            size = build_binary(b, OP_CDIV, size, build_i64(b, type->strides.items[axis]));
        bind_tile(t, made, build_convert(b, size, tile_type(t, made->type).elem));
    }
}

static Value *build_padding(Translator *t, const DecodedType *view, Elem elem)
{
    static const double pads[] = {0.0, -0.0, NAN, INFINITY, -INFINITY};
    return build_const(&t->b, elem, scalar_from_double(elem, pads[view->padding]));
}

/* Where the tile starts along one of its axes; along a sparse one, all its positions. */
static Value *build_start(Translator *t, const DecodedType *type, int axis)
{
    const DecodedValue *index = t->instruction->operands.items[1 + axis];
    if (axis == type->sparse_axis) {
        Value *positions = build_convert(&t->b, integer_of(t, index, true), ELEM_I64);
        if (index->type->shape.count != 1 || index->type->shape.items[0] != type->shape.items[axis])
            invalid(t, "needs a position for each of its tile's along the sparse axis");
        return t->failed ? positions : build_broadcast(&t->b, positions, tile_type(t, index->type).shape);
    }
    Value *start = index_from(t, index);
    int64_t step = type->strides.items[axis];
    return step == 1 ? start : build_binary(&t->b, OP_MUL, start, build_i64(&t->b, step));
}

/* The tile's axes that the box has, which are in the order of the tensor's. */
typedef struct Arrangement {
    Shape kept;                               /* the tile without the others */
    int to_box[MAX_RANK], from_box[MAX_RANK]; /* permutations between that and the box */
} Arrangement;

static Arrangement arrange(const DecodedType *type, Shape shape, const Access *access)
{
    Arrangement arrangement = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int in_box = access->tile_axis[type->axes.items[axis]];
        if (in_box < 0)
            continue;
        arrangement.to_box[in_box] = arrangement.kept.rank;
        arrangement.from_box[arrangement.kept.rank] = in_box;
        arrangement.kept.dim[arrangement.kept.rank++] = shape.dim[axis];
    }
    return arrangement;
}

static Value *access_box(Translator *t, const TensorView *view, const DecodedType *type, Access access)
{
    Builder *b = &t->b;
    Shape shape = access.shape;
    access.source = view->source;
    access.rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t along = type->axes.items[axis];
        access.index[along] = build_start(t, type, axis);
        access.box[along] = axis == type->sparse_axis ? BOX_GATHER : shape.dim[axis] > 1 ? shape.dim[axis] : BOX_POINT;
    }
    if (t->failed)
        return NULL;
    access_derive(&access);
    Arrangement arrangement = arrange(type, shape, &access);
    if (arrangement.kept.rank > MAX_TILE_RANK)
        unsupported(t, "an access with more than %d axes that are longer than 1", MAX_TILE_RANK);
    if (!type_is_scalar(access.value->type))
        access.value = build_permute(b, build_reshape(b, access.value, arrangement.kept), arrangement.to_box);
    Value *box = emit_access(t, view->base.array, access);
    return !box || type_is_scalar(box->type)
               ? box
               : build_reshape(b, build_permute(b, box, arrangement.from_box), held_shape(shape));
}

/* In a flat array each element has its own offset, and a mask clips the tile. */
static Value *access_elements(Translator *t, const TensorView *view, const DecodedType *type, Access access)
{
    Builder *b = &t->b;
    Value *offsets = NULL, *zero = build_i64(b, 0);
    if (access.shape.rank > MAX_TILE_RANK)
        unsupported(t, "tiles of more than %d axes in an array that is flat", MAX_TILE_RANK);
    for (int axis = 0; axis < access.shape.rank && !t->failed; axis++) {
        int64_t along = type->axes.items[axis];
        Shape line = access.shape;
        for (int other = 0; other < line.rank; other++)
            line.dim[other] = other == axis ? line.dim[other] : 1;
        Value *at = build_start(t, type, axis);
        at = axis == type->sparse_axis
                 ? build_reshape(b, at, line)
                 : build_binary(b, OP_ADD, at, build_convert(b, build_positions(b, line, axis), ELEM_I64));
        at = build_broadcast(b, at, access.shape);
        access.mask = build_binary(b, OP_AND, access.mask, build_binary(b, OP_LE, zero, at));
        access.mask = build_binary(b, OP_AND, access.mask, build_binary(b, OP_LT, at, view->extents[along]));
        Value *term = build_binary(b, OP_MUL, at, view->strides[along]);
        offsets = offsets ? build_binary(b, OP_ADD, offsets, term) : term;
    }
    return emit_flat_access(t, view->base, type->inner->inner, offsets, access);
}

void translate_view_access(Translator *t, const Instruction *instruction)
{
    bool loads = instruction->info->kind == OP_LOAD;
    const TensorView *view = view_operand(t, true);
    const DecodedType *type = instruction->operands.items[0]->type;
    if (!expect_counts(t, 1 + type->shape.count, loads ? 2 : 1))
        return;
    if (loads && is_whole_list(view->base.array) && type->shape.count == 2 &&
        is_tile_of(instruction->results.items[0]->type, TAG_I64)) {
        Value *index = index_from(t, instruction->operands.items[1]);
        t->bindings[instruction->results.items[0]->id] = load_list_item(t, view->base.array, index);
        return;
    }
    Access access = access_values(t, type->inner->inner, shape_from(t, type->shape));
    if (loads)
        access.value = build_padding(t, type, access.value->type.elem);
    if (t->failed)
        return;
    Value *tile = view->source ? access_box(t, view, type, access) : access_elements(t, view, type, access);
    if (loads && !t->failed)
        bind_result(t, tile);
}
