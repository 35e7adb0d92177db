/* A stage is named after the last pass that ran. Null is the portable form, before them all. */
#ifndef TILEC_SRC_DRIVER_STAGES_H
#define TILEC_SRC_DRIVER_STAGES_H

#include "src/options/options.h"

/* The pass's place in the order, or -1 for null and for an unknown name. */
int stage_index(const char *stage);

/* Returns null, or a message that lists the names that `user` takes. */
const char *stage_check(Arena *arena, const char *user, const char *name);

/* Splits names that have commas between them. Null gives none. */
Strings stage_list(Arena *arena, const char *names);

/* The passes after the stage `from`, up to `to` or with null to the end, with commas between them. */
const char *stages_between(Arena *arena, const char *from, const char *to);

#endif
