/* Scheduling options that come from outside the source: from flags, a tuning file or the tuner's search. They become
 * attributes of the portable IR, just as `with` options do. */
#ifndef TILEC_SRC_OPTIONS_SCHEDULE_OPTIONS_H
#define TILEC_SRC_OPTIONS_SCHEDULE_OPTIONS_H

#include "ir/core/ir.h"

enum { ALL_GRIDS = 0 };

typedef struct GridOption {
    int grid; /* counted from 1 */
    AttrKey key;
    const char *value; /* as after `with` */
} GridOption;

/* A later option overrides an earlier one. */
typedef VEC(GridOption) Schedule;

/* Checks an option's name, in which `-` may stand for `_`, and its value. Returns null, or what is wrong. */
const char *schedule_add(Arena *arena, Schedule *schedule, int grid, const char *name, const char *value);

/* Sets the options on a kernel's grids. One that is part of a grid's meaning keeps the source's value, with a warning.
 * False after an error, such as an option that the grid's roles cannot work with. */
bool schedule_apply(Diagnostics *diagnostics, Kernel *kernel, Schedule schedule);

/* Every option worth trying on each grid, apart from those that the kernel sets itself. */
Schedule schedule_choices(Arena *arena, const Kernel *kernel);

#endif
