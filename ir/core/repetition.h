/* The launcher's loops and branches. They are brackets in a kernel's body, and not regions:
 *
 *     %pass, %width = repeat %0, %passes, %1, %1
 *     grid ... { ... }
 *     %twice = add %width, %width
 *     %last = again %true, %twice
 *
 * So every grid stands directly in the body, and to the passes a loop's values are just more scalar arguments. What
 * lies between the brackets runs once for each value of the range, for as long as `again` says so. A branch is a range
 * of one value or none. Even where the range is empty, pure operations give their results, which later ones may use.
 *
 * The launcher computes the operands of both. */
#ifndef TILEC_IR_CORE_REPETITION_H
#define TILEC_IR_CORE_REPETITION_H

#include "ir/core/ir.h"

enum { REPEAT_BOUNDS = 3 };

static inline bool op_steers_launcher(const Op *op)
{
    return op->kind == OP_REPEAT || op->kind == OP_AGAIN;
}

/* The innermost `repeat` that is open at an operation of a kernel's body, or null. For an `again`, that is its own. */
Op *enclosing_repeat(const Op *op);

/* Null if there is none, which the verifier refuses. */
Op *closing_again(const Op *repeat);

#endif
