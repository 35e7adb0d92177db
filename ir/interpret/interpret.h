/* Runs verified portable IR on the CPU. What it does is the meaning of the language. */
#ifndef TILEC_IR_INTERPRET_INTERPRET_H
#define TILEC_IR_INTERPRET_INTERPRET_H

#include "ir/core/ir.h"

/* The argument for a `scalar` or a `tensor` operation. */
typedef struct HostArgument {
    uint64_t bits; /* of a scalar, encoded as in ir/core/scalar.h */

    void *data; /* of a tensor: its element [0, 0, ...] */
    int64_t shape[MAX_RANK];
    int64_t stride[MAX_RANK]; /* in elements, of any sign */

    const struct HostArgument *items; /* of a list, whose other fields are not read */
    int item_count;
} HostArgument;

typedef struct Invocation {
    const int64_t *extents;  /* one for each `extent` operation, in the order of the kernel's body */
    HostArgument *arguments; /* by the parameters' `index` */
    int sm_count;
    int64_t work_limit; /* unless 0, the run fails once it has computed about this many elements */

    /* Receives each line of `print`, without a line end. It may be null. */
    void (*print)(void *context, const char *line);
    void *context;

    /* Is asked every so often whether the run must stop, which is then an error. It may be null. */
    bool (*interrupted)(void *context);
    void *interrupt_context;
} Invocation;

/* Computes the body's scalars alone, and writes the shape that the kernel wants of each tensor into its argument.
 * Needs only the extents and the scalars. Returns the first `choice` whose two values differ, or null when this kernel
 * serves the call; `wanted` may be null, and otherwise receives that choice's first value. */
const Op *interpret_signature(const Kernel *kernel, const Invocation *call, int64_t *wanted);

/* Runs the kernel: its grids in order, and each grid's points in row-major order. False after an error, which is a
 * failed assertion, an argument of the wrong shape, a grid step that is not positive, a misuse of the explicit level,
 * an interrupt, or a want of memory. */
bool interpret(Diagnostics *diagnostics, const Kernel *kernel, const Invocation *call);

#endif
