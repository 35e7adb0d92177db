/* Writes the comment block from which the runtime learns how to check and launch kernels. docs/reference/runtime.md has
 * the format. */
#ifndef TILEC_BACKEND_PTX_DESCRIBE_DESCRIBE_H
#define TILEC_BACKEND_PTX_DESCRIBE_DESCRIBE_H

#include "backend-ptx/entry.h"

/* The most that the format allows. */
enum {
    DESCRIBE_PARAMETERS = 512,
    DESCRIBE_SLOTS = 4096,
    DESCRIBE_SCRATCH = 64,
    DESCRIBE_ARGUMENTS = 512,
    DESCRIBE_MAPS = 32,
};

/* The extents of each call that a variant was tuned for, in the kernel's order. */
typedef VEC(int64_t) TunedShape;
typedef VEC(TunedShape) TunedShapes;

/* What the launcher chooses a variant by, if not by its place in the list. */
typedef struct Suitability {
    TunedShapes tuned;
    const Kernel *forecast; /* a kernel with the same extents, or null, */
    const Value *cycles;    /* and its host value for the time that the variant takes */
    bool is_alternative;    /* it is there only for the sizes at which it is quicker */
} Suitability;

/* Appends the description of the variants to `out`; the module's code follows it. Variants of one kernel name are
 * tried in the order given. `target` is a target's name. `suits` is null, or has an item for each variant. False after
 * an error. */
bool describe_variants(Arena *arena, Diagnostics *diagnostics, const char *target, const Variant *variants,
                       const Suitability *suits, int count, Text *out);

/* The same for portable kernels, which have no code: the runtime can infer and check their arguments, but not
 * launch. */
bool describe_portable(Arena *arena, Diagnostics *diagnostics, Kernel *const *kernels, int count, Text *out);

#endif
