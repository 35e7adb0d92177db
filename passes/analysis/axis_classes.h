/* Axes of a grid's tiles that run together form a class: the rows of a product's result are those of its left operand,
 * of the loop's sum, and of the box that is stored. They have one length, which can change for all of them at once.
 *
 * An axis is numbered by its place in a tile and the id of that value, or of an access for the tile that it moves. A
 * class has the number of one of its axes. */
#ifndef TILEC_PASSES_ANALYSIS_AXIS_CLASSES_H
#define TILEC_PASSES_ANALYSIS_AXIS_CLASSES_H

#include "ir/core/ir.h"

typedef struct AxisClasses {
    int *parent;   /* a union-find forest, in which a root has 0 */
    int *length;   /* by class, as are the rest */
    bool *reduced; /* a reduction combines the elements along it */
    bool *mixed;   /* something else does, or moves them */
    int count;
} AxisClasses;

/* It first gives each user of a tile of positions its own, since one `iota` may number both rows and columns. */
AxisClasses find_axis_classes(Arena *arena, Kernel *kernel, Op *grid);

int class_of(const AxisClasses *c, int id, int axis);

/* The axis of a tile that is in the class; -1 if none is, and MAX_RANK if several are. */
int axis_in(const AxisClasses *c, int which, int id, Shape shape);
int value_axis_in(const AxisClasses *c, int which, const Value *value);

/* Gives the class another length, in all the tiles and boxes of these operations. */
void resize_class(const AxisClasses *c, int which, Kernel *kernel, Ops ops, int length);

#endif
