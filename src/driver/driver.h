/* The library behind tilec/tilec.h. A program is parsed source, decoded bytecode or IR. An instance is its portable IR,
 * with knobs fixed and scheduling options set as attributes. A variant is one kernel of an instance, or one of its
 * alternatives for other sizes, with facts about its tensors. It is what the passes and the back end take.
 *
 *   - Programs and instances never change once they are made, so threads may share them. Later steps work on copies.
 *   - Each public function is one Call, which parses its flags, owns its scratch arena and collects its diagnostics.
 *     Only text in the report outlives it.
 *   - Nothing here prints, exits or keeps global state. */
#ifndef TILEC_SRC_DRIVER_DRIVER_H
#define TILEC_SRC_DRIVER_DRIVER_H

#include "backend-ptx/describe/describe.h"
#include "frontend/bytecode.h"
#include "frontend/check/knob_info.h"
#include "src/driver/for_call.h"
#include "src/driver/tuning_file.h"
#include "src/options/options.h"
#include "tilec/tilec.h"

_Static_assert((int)TILEC_E2M1X2 == (int)ELEM_E2M1X2 && (int)TILEC_MAX_RANK == (int)MAX_RANK,
               "a TilecType is an Elem, and a TilecTensor has room for any shape");

struct TilecReport {
    Arena *arena;
    TilecStatus status;
    Text messages;
    const char *stats;
    TilecInterrupted *interrupted;
    void *interrupt_context;
};

struct TilecProgram {
    Arena *arena;
    const char *path;
    const Program *parsed;    /* of tile source, */
    const Bytecode *bytecode; /* of Tile IR bytecode, */
    const Module *module;     /* or else of IR */
    Strings kernels;
};

typedef struct TunedKernel {
    Kernel *kernel;
    TunedShapes shapes;
} TunedKernel;

struct TilecInstance {
    Arena *arena;
    Module module;
    const Target *target;       /* that its alternatives were chosen for */
    TilecModule *interface;     /* null once passes have made the kernels unportable */
    Alternatives *alternatives; /* for each of the module's kernels, while those have been through no pass */
    Alternatives *runners_up;   /* for each: other values of its `auto` knobs, in case its own do not fit */
    VEC(AutoPick) picks;        /* the values that `auto` knobs have in the module */

    /* What `--tuning` gave. */
    VEC(TunedKernel) tuned; /* ahead of time: these come before the module's kernels */
    const Kernel *untuned;  /* for known arguments: the kernel that the module's one has replaced */
};

typedef struct Call {
    TilecReport *report;
    Arena *arena; /* ends with the call */
    Diagnostics diagnostics;
    Options options;
    bool misused;
} Call;

#define NOWHERE ((Span){0})

/* Starts a call, and parses its flags. False when they are wrong; the call must be ended either way. */
bool call_begin(Call *call, TilecReport *report, const char *const *flags);

/* Moves the call's messages to the report, as text that outlives the sources. Returns whether there was no error. */
bool call_end(Call *call);

/* The call's target, with the bandwidth that its flags give. Only predictions use it: the launcher knows no more of a
 * GPU than its SMs, and must choose as the compiler does. */
const Target *card_of_call(const Call *call);

/* The message of the first error. */
const char *first_error(const Diagnostics *diagnostics);

/* load_program.c */

TilecRole tensor_role(TensorAccess access);

/* Checks that the program has what `--kernel` and `-D` name, as far as the front end does not. */
bool check_selection(Call *call, const TilecProgram *program, bool needs_one);

/* The IR of a program that is no tile source. That of bytecode is made in `arena`. Null after an error. */
const Module *program_ir(Arena *arena, Call *call, const TilecProgram *program);

/* Refuses IR that passes have fitted to another target than the call's. */
bool check_target(Call *call, const Module *module);

/* The definitions are copied to `arena`, because the IR may point into them. */
LowerOptions lower_options(Arena *arena, const Options *options, const TilecKnown *known, int count);

/* instance.c */

/* Portable kernels as a module without code, for the caller to free. Null after an error. */
TilecModule *interface_of(Arena *arena, Diagnostics *diagnostics, Kernel *const *kernels, int count);

/* auto_knobs.c */

/* Replaces the module's kernels that have `auto` knobs, and lists each one's candidates in `alternatives`. */
void choose_auto_knobs(Call *call, TilecInstance *instance, const Program *program, LowerOptions lower);

/* compile.c */

typedef VEC(Suitability) Suitabilities;
typedef VEC(const Kernel *) Portables;

/* A module's variants, and what the launcher chooses each by. */
typedef struct Compiled {
    Module module;
    Suitabilities suits;
    Portables portable;        /* each variant before the passes; null if it came as IR of a later stage */
    VEC(Kernel *) assuming;    /* for each until the end: null, or the one that assumes more, and will go before it */
    Arguments arguments;       /* of the call that they are for */
    bool one_size;             /* leaves out the alternatives that only the launcher could choose among */
    const Alternative *chosen; /* for the arguments, if there was a choice */
} Compiled;

/* Takes each variant of the instance's kernels to the stage that the options ask for. False after an error. */
bool compile_variants(Call *call, const TilecInstance *instance, Arguments arguments, Compiled *to);

/* apply_tuning.c */

/* Reads the file that `--tuning` names, and applies it to an instance of tile source. False after an error. */
bool tuning_apply(Call *call, TilecInstance *instance, const TilecProgram *program, const TilecKnown *known, int count);

#endif
