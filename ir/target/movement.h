/* How a `relayout` or a `slice` takes elements to the threads that want them. The two layouts decide it.
 *
 * Each register of the result has a position, and the operand's digits say who holds that. Where every lane and warp
 * digit of the operand is one of the result's too, that is the thread itself. Where only the warp digits are, it is a
 * lane of the same warp. Anything else goes through shared memory. */
#ifndef TILEC_IR_TARGET_MOVEMENT_H
#define TILEC_IR_TARGET_MOVEMENT_H

#include "ir/core/ir.h"
#include "ir/core/layout.h"

typedef struct Movement {
    Type from, to;
    Position start; /* of the result in the operand */
    bool reshapes;  /* positions correspond in row-major order, and not axis by axis */
} Movement;

static inline bool op_moves(const Op *op)
{
    return op->kind == OP_RELAYOUT || op->kind == OP_SLICE;
}

Movement movement_of(const Op *op);

/* From the cheapest. */
typedef enum { ROUTE_REGISTERS, ROUTE_SHUFFLES, ROUTE_SHARED } Route;

Route movement_route(Movement movement);

/* Whether each element is wanted in the same lane, warp or block as has it. */
bool movement_keeps(Movement movement, Level level);

/* About how many of the operand's registers one of the result's may come from, as that differs between threads. */
int movement_fan_in(Movement movement);

/* How many neighbours lie in successive registers on both sides and travel together, in at most a word. */
int movement_run(Movement movement);

/* The elements that move: a box of this shape, which begins at `from` in the operand and at `to` in the result. */
typedef struct Overlap {
    Shape shape;
    Position from, to;
} Overlap;

Overlap movement_overlap(Movement movement);

#endif
