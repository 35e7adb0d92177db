/* The text of a `print`. `%%` stands for `%`, and any other conversion for the next operand: `%v` in the type's usual
 * form, or one of C's, such as `%5d`, `%x` or `%.3f`, without a length. Each element of a tile goes through it.
 * `%v` lists them all in one pair of brackets, and the others have a pair for each axis. */
#ifndef TILEC_IR_CORE_PRINT_FORMAT_H
#define TILEC_IR_CORE_PRINT_FORMAT_H

#include "ir/core/type.h"
#include "ir/support/arena.h"

/* How many characters the conversion at this `%` has; 0 if it is none. */
int conversion_length(const char *at);

typedef struct Conversion {
    const char *format; /* for C's printf; null for a bool that is spelled as a word */
    Elem middle, wide;  /* an element is converted to the first, and passed as the second: an i64, a u64 or an f64 */
} Conversion;

Conversion conversion_for(Arena *arena, const char *at, Elem elem);

/* The shape in which the conversion shows a tile. */
Shape printed_shape(const char *at, Shape shape);

/* What stands ahead of element `number` of such a tile; after the last, for the number of its elements. */
const char *ahead_of_element(Arena *arena, Shape shape, int number);

#endif
