#include "passes/sizes/grid_options.h"

#include "passes/pass.h"

Op *grid_at(Arena *arena, const Kernel *kernel, int position)
{
    return collect_ops(arena, kernel->body, OP_GRID).items[position];
}

Kernel *with_grid_option(Arena *arena, const Kernel *kernel, int position, AttrKey option, int64_t value)
{
    Kernel *copy = kernel_clone(arena, kernel);
    attr_set(copy, grid_at(arena, copy, position), option, value);
    return copy;
}

void inherit_switches(Kernel *kernel, Op *grid, const Op *from)
{
    static const AttrKey kept[] = {ATTR_FAST_MATH, ATTR_TMA, ATTR_WGMMA, ATTR_DEPENDENT_LAUNCH};
    for (int i = 0; i < LENGTH(kept); i++) {
        if (attr_has(from, kept[i]))
            attr_set(kernel, grid, kept[i], attr_int(from, kept[i], 0));
    }
}
