/* How an operation ties the layouts of its operands to that of its result. */
#ifndef TILEC_PASSES_LAYOUT_RELATIONS_H
#define TILEC_PASSES_LAYOUT_RELATIONS_H

#include "ir/target/hardware_layouts.h"

/* Whether the value is held in registers and has axes. */
static inline bool takes_layout(const Value *value)
{
    return (value->type.kind == TYPE_TILE || value->type.kind == TYPE_FUTURE) && value->type.shape.rank > 0;
}

/* The layout that an operand needs for the operation to give `layout`: to its result, or to the tile that it stores.
 * Null if any will do, or none. */
const Layout *layout_backward(Arena *arena, const Op *op, int operand_index, const Layout *layout);

/* The layout that the operation naturally gives when that operand has `layout`, or null. */
const Layout *layout_forward(Arena *arena, const Op *op, int operand_index, const Layout *layout);

#endif
