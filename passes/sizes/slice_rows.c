/* Works back from each store. An operation that keeps rows apart is repeated on slices, right where it stands. Any
 * other value is computed whole by every slice, so it must depend neither on the loop nor on memory that a slice
 * writes. */
#include "passes/sizes/slice_rows.h"

#include "passes/analysis/aliasing.h"
#include "passes/analysis/dependence.h"
#include "passes/pass.h"

enum { MOST_DEPTH = 200 };

typedef struct Slicer {
    Kernel *kernel;
    Slicing *slicing;
    Op *grid;
    Op *start;           /* values from outside the grid are sliced ahead of this */
    Dependents changing; /* what cannot be had whole */
    int depth;
    bool failed;
} Slicer;

static Value *slice_of(Slicer *s, Value *tile);

/* Scalars, and the single row of a broadcast, stay as they are. */
static Value *slice_operand(Slicer *s, Value *value)
{
    if (value->type.shape.rank && value->type.shape.dim[0] == s->slicing->height)
        return slice_of(s, value);
    s->failed |= s->changing.marked[value->id];
    return value;
}

static Access slice_access(Slicer *s, Builder *b, const Op *op)
{
    Access access = access_of(op);
    for (int axis = 0; axis < access.rank; axis++) {
        if (access.box[axis] == BOX_GATHER && access.gather_axis == 0) {
            access.index[axis] = slice_operand(s, access.index[axis]);
            continue;
        }
        s->failed |= s->changing.marked[access.index[axis]->id];
        if (access.tile_axis[axis] == 0) {
            Value *skipped = build_binary(b, OP_MUL, s->slicing->first, build_i64(b, most(access.step[axis], 1)));
            access.index[axis] = build_binary(b, OP_ADD, access.index[axis], skipped);
            access.box[axis] = s->slicing->rows;
        }
    }
    s->failed |= s->changing.marked[access.source->id];
    access.mask = slice_operand(s, access.mask);
    access.value = slice_operand(s, access.value);
    return access;
}

static bool keeps_rows_apart(const Op *op, int height)
{
    if (op->kind == OP_RESHAPE || op->kind == OP_REPACK)
        return operand(op, 0)->type.shape.rank && operand(op, 0)->type.shape.dim[0] == height;
    if (op->kind == OP_REDUCE || op->kind == OP_SCAN || op->kind == OP_CONCAT)
        return attr_int(op, ATTR_AXIS, 0) != 0;
    return op_is(op, ELEMENTWISE) || op->kind == OP_BROADCAST;
}

static void repeat_on_slices(Slicer *s, Builder *b, const Op *op)
{
    ValueMap map = {.arena = s->slicing->slices.arena};
    for (int i = 0; i < op->operand_count; i++)
        value_map_set(&map, operand(op, i), slice_operand(s, operand(op, i)));
    Op *copy = op_clone(b, op, &map);
    for (int i = 0; i < op->results.count; i++) {
        result(copy, i)->type.shape.dim[0] = s->slicing->rows;
        value_map_set(&s->slicing->slices, result(op, i), result(copy, i));
    }
}

static Value *extract_rows(Slicer *s, Builder *b, Value *tile)
{
    s->failed |= s->changing.marked[tile->id];
    Access access = {tile, tile->type.shape.rank, .mask = build_bool(b, true),
                     .value = build_const(b, tile->type.elem, 0)};
    for (int axis = 0; axis < access.rank; axis++) {
        access.index[axis] = axis ? build_i64(b, 0) : s->slicing->first;
        access.box[axis] = axis ? tile->type.shape.dim[axis] : s->slicing->rows;
    }
    return result(build_access(b, OP_EXTRACT, access), 0);
}

static Value *make_slice(Slicer *s, Value *tile)
{
    Op *op = tile->def;
    Builder b = defined_inside(tile, s->grid) ? builder_after(s->kernel, op) : builder_before(s->kernel, s->start);
    if (op->kind == OP_HINT)
        return slice_of(s, operand(op, 0));
    if (op->kind == OP_LOAD)
        return result(rebuild_access(&b, op, slice_access(s, &b, op)), 0);
    if (op->kind == OP_IOTA)
        return build_binary(&b, OP_ADD, build_positions(&b, (Shape){1, {s->slicing->rows}}, 0),
                            build_convert(&b, s->slicing->first, ELEM_I32));
    if (!keeps_rows_apart(op, s->slicing->height))
        return extract_rows(s, &b, tile);
    repeat_on_slices(s, &b, op);
    return value_map_find(&s->slicing->slices, tile);
}

static Value *slice_of(Slicer *s, Value *tile)
{
    Value *slice = value_map_find(&s->slicing->slices, tile);
    if (slice || (s->failed |= s->depth == MOST_DEPTH))
        return slice ? slice : tile;
    s->depth++;
    slice = make_slice(s, tile);
    s->depth--;
    value_map_set(&s->slicing->slices, tile, slice);
    return slice;
}

/* Each slice must have its rows of the stored tensor to itself. */
static void check_store(Slicer *s, const Op *store, const Op *loop)
{
    Shape shape = access_of(store).shape;
    s->failed |= op_parent(store) != s->grid || !shape.rank || shape.dim[0] != s->slicing->height;
    FOR_NESTED_OPS (op, s->grid->regions[0]) {
        if (op == store || !accesses_same_tensor(op, store) || op_ancestor_in(op, loop->block) == loop)
            continue;
        s->failed |= !is_same_box(op, store);
        if (op->results.count)
            dependents_add(&s->changing, result(op, 0));
    }
}

bool slice_epilogue(Kernel *kernel, Op *loop, Slicing *slicing)
{
    Arena *arena = slicing->slices.arena;
    Slicer s = {kernel, slicing, op_parent(loop), slicing->first->def->next,
                .changing = dependents_create(arena, kernel)};
    FOR_EACH (sum, &loop->results)
        dependents_add(&s.changing, *sum);
    FOR_NESTED_OPS (op, loop->block)
        s.failed |= op_is(op, WRITES | VISIBLE) && op->kind != OP_STORE;
    Ops stores = collect_ops(arena, loop->block, OP_STORE);
    for (int i = 0; i < stores.count && !s.failed; i++)
        check_store(&s, stores.items[i], loop);

    Access *sliced = NEW_ARRAY(arena, Access, stores.count);
    for (int i = 0; i < stores.count && !s.failed; i++) {
        Builder b = builder_before(kernel, stores.items[i]);
        sliced[i] = slice_access(&s, &b, stores.items[i]);
    }
    for (int i = 0; i < stores.count && !s.failed; i++) {
        Builder b = builder_before(kernel, stores.items[i]);
        rebuild_access(&b, stores.items[i], sliced[i]);
        op_erase(stores.items[i]);
    }
    return !s.failed;
}
