/* One reading of every operation with the ACCESS trait.
 *
 * Its operands are a source, an index for each axis of the source, a mask, and then its values. The attribute `box`
 * has an entry for each axis:
 *
 *     x[i, j +: 64, rows]        box = [BOX_POINT, 64, BOX_GATHER]
 *
 * Indices are i64: scalars, except at BOX_GATHER, where they are tiles of one shape and only BOX_POINT may lie
 * between them. The accessed tile has an axis for each length in the box, and that shape's axes where the gathers
 * stand. The mask and each value are scalars or have the accessed tile's shape.
 *
 * From `simplify` on, a box in a tensor may take every second position, or every n-th: see the attribute `steps`.
 *
 * A list of tensors is a `tensor` with the attribute `list`, whose axis 0 picks an item and takes only a point. Another
 * axis is ragged if its extent has that attribute too. That extent is the sum of the items' own, so an access must go
 * through a view that ends within the item's `item_extent`. Facts hold for each item. */
#ifndef TILEC_IR_CORE_ACCESS_H
#define TILEC_IR_CORE_ACCESS_H

#include "ir/core/build.h"

enum { BOX_GATHER = -1, BOX_POINT = 0, MAX_BOX_STEP = 64 };

typedef struct Access {
    Value *source;
    int rank; /* of the source */
    Value *index[MAX_RANK];
    int box[MAX_RANK];
    int step[MAX_RANK]; /* 0 is taken for 1 */
    Value *mask;
    Value *value;    /* what is stored, or the pad */
    Value *expected; /* of a compare-and-swap, or null */

    /* These follow from the rest. */
    Shape shape;             /* of the accessed tile */
    int tile_axis[MAX_RANK]; /* where each source axis begins in it; -1 for a point */
    int gather_axis;         /* where the gathers' axes begin in it; -1 without gathers */
    Shape gather_shape;
} Access;

Access access_of(const Op *op);

/* Fills in the fields that follow from the rest. The shape's rank may exceed MAX_RANK; its axes are then cut short. */
void access_derive(Access *access);

/* Makes the operation, with a result unless it is a store. */
Op *build_access(Builder *b, OpKind kind, Access access);

/* Likewise, with the kind, the place in the source and the other attributes of `like`. */
Op *rebuild_access(Builder *b, const Op *like, Access access);

/* A simplified tile varies only along the axes that this has, since broadcasts have moved down to their users. */
static inline Value *unbroadcast(const Value *tile)
{
    return defined_by(tile, OP_BROADCAST) ? operand(tile->def, 0) : (Value *)tile;
}

bool atomic_works_on(Update update, Elem elem);
bool atomic_takes_ordering(Update update, Ordering ordering);

/* The `tensor`, `scratch` or `strided` operation behind a tensor value. */
Op *tensor_root(const Value *tensor);
int tensor_rank(const Op *root);
bool tensor_is_read_only(const Value *tensor);
Value *tensor_extent(const Value *tensor, int axis);

/* Whether different positions of it may be one element; and whether two may have an element in common. */
bool tensor_is_aliased(const Value *tensor);
bool tensors_may_overlap(const Value *a, const Value *b);

/* How many of the author's elements lie at each position of an axis: 2 on the last one of an e2m1x2 tensor. */
int axis_packing(const Op *root, int axis);

/* The `extent` that an axis of a parameter binds, or null. Its value is the axis's length times its packing. */
Value *extent_bound_by(const Op *tensor, int axis);

/* The first axis that binds `extent`, if `op` is a tensor parameter that has one; otherwise -1. */
int axis_binding(const Op *op, const Value *extent);

/* Whether the tensor, or the one that it views, is a list. */
bool tensor_is_list(const Value *tensor);
bool axis_is_ragged(const Op *root, int axis);

/* `kind` is OP_ITEM_EXTENT or OP_ITEM_START. */
Value *build_item_op(Builder *b, OpKind kind, Value *list, Value *item, int axis);

/* The operands of a `strided`, after its extents. */
typedef struct Strided {
    Value *strides[MAX_RANK];
    Value *offset, *condition, *flat;
} Strided;

Strided strided_of(const Op *strided);

/* Where an axis of a view begins in its root; null when the axis is the root's whole axis. */
Value *tensor_origin(const Value *tensor, int axis);

#endif
