/* The first half of the layout pass: the layout in which each value would best be made. */
#ifndef TILEC_PASSES_LAYOUT_CHOOSE_H
#define TILEC_PASSES_LAYOUT_CHOOSE_H

#include "ir/analysis/facts.h"
#include "passes/layout/relations.h"
#include "passes/pass.h"

typedef struct Choices {
    PassContext *cx;
    const Facts *facts;
    const Layout **layout; /* by the id of a value, or of a store */

    /* By id: in how many steps it comes from positions and scalars alone, or 0. Its users recompute it. */
    int *symbolic;
} Choices;

/* A layout that a tile gets ahead of all but the products', and that spreads from there. */
typedef struct Preference {
    Value *value;
    const Layout *layout;
} Preference;

typedef VEC(Preference) Preferences;

/* Gives a layout to every store of a tile, and to every tile in registers that is not symbolic. */
Choices choose_layouts(PassContext *cx, Op *launch, Preferences preferences);

/* For a tile about which nothing else decides. */
const Layout *default_layout(Arena *arena, Type type, Team team);

#endif
