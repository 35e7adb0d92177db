/* What a tuner must know of a kernel's knobs. */
#ifndef TILEC_FRONTEND_CHECK_KNOB_INFO_H
#define TILEC_FRONTEND_CHECK_KNOB_INFO_H

#include "frontend/frontend.h"

typedef enum {
    KNOB_FIXED,    /* says which kernel this is, as an element type or a switch does */
    KNOB_TUNABLE,  /* is `auto` or has an `in` list, and neither follows the arguments nor decides their types or shapes
                    */
    KNOB_COMPUTED, /* from extents or other knobs */
} KnobKind;

/* Values are spelled as expressions, the same way each time. */
typedef struct KnobInfo {
    const char *name;
    KnobKind kind;
    const char *value;
    bool defined; /* by -D */
    bool is_auto;
    VEC(const char *) choices;
} KnobInfo;

typedef VEC(KnobInfo) KnobInfos;

/* The knobs of `options->kernel`, which frontend_lower must have accepted with these options. */
KnobInfos frontend_describe_knobs(Arena *arena, const Program *program, const LowerOptions *options);

#endif
