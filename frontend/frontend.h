/* The front end turns tile source into portable IR, in two steps:
 *
 *     bytes ─ frontend_parse (tile/) ─> Program ─ frontend_lower (check/) ─> Module
 *
 * Parsing needs only the files. Checking needs the knobs' values, since they decide types, shapes and which branches
 * exist. So a program is parsed once, and lowered again for each set of -D definitions and arguments.
 *
 * Invariants:
 * - A module passes the verifier, and holds no calls, knobs or jumps. Nothing in it depends on the target.
 * - Each function returns null, or false, only after reporting at least one error.
 * - Time, memory and stack are bounded on any input, by the limits in tile/limits.h. */
#ifndef TILEC_FRONTEND_FRONTEND_H
#define TILEC_FRONTEND_FRONTEND_H

#include "ir/core/ir.h"

/* A parsed file with all that it imports. Lowering never changes it, so threads may share one. */
typedef struct Program Program;

/* Gives a file's bytes, which must last as long as `arena`; or returns the reason why not ("no such file"). */
typedef const char *ReadFile(void *context, Arena *arena, const char *path, const char **bytes, size_t *length);

typedef struct SourceInput {
    const char *path;  /* names the source in messages, and its folder is where imports are looked for */
    const char *bytes; /* the source as it was saved, which is copied; when null, `path` is read */
    size_t length;
    ReadFile *read; /* null for the file system */
    void *context;
} SourceInput;

const Program *frontend_parse(Arena *arena, Diagnostics *diagnostics, const SourceInput *input);

/* The program's files: the main one, then each import in the order read. Null past the last. */
const Source *program_source(const Program *program, int index);

/* The names of the main file's kernels, in order. Null past the last. */
const char *program_kernel(const Program *program, int index);

/* Whether the main file's kernel of this name leaves some knob to the compiler. */
bool program_has_auto_knob(const Program *program, const char *kernel);

/* `-D name=expression`, for a knob or a const. */
typedef struct Definition {
    const char *name, *expression;
} Definition;

/* What is known of a tensor argument. One whose rank or name fits no parameter is left for the launcher to refuse. */
typedef struct KnownTensor {
    const char *name;
    int rank;
    int64_t shape[MAX_RANK]; /* of a list: its length, and the first item's shape if there is one */
    int64_t total[MAX_RANK]; /* of a list: the sums of its items' extents, in the same places */
    bool is_list;
    bool typed; /* whether `elem` may decide a knob; false for a .npy file */
    Elem elem;
} KnownTensor;

/* `EXTENT=VALUE` */
typedef struct KnownExtent {
    const char *name;
    int64_t value;
} KnownExtent;

/* Which of its values an `auto` knob takes, unless -D defines it. Without a pick it takes the first. */
typedef struct AutoPick {
    const char *kernel, *knob;
    int position;
} AutoPick;

typedef struct LowerOptions {
    const char *kernel; /* null for all */
    const Definition *definitions;
    int definition_count;
    const AutoPick *picks;
    int pick_count;

    /* Knobs follow these. Without them, compilation is ahead of time. */
    const KnownTensor *tensors;
    int tensor_count;
    const KnownExtent *extents;
    int extent_count;
} LowerOptions;

/* Checks the program and emits its kernels. The module's spans point into the program, which must outlive them. */
Module *frontend_lower(Arena *arena, Diagnostics *diagnostics, const Program *program, const LowerOptions *options);

typedef struct ParameterRole {
    const char *name;
    bool is_tensor;
    TensorAccess access;
    bool is_list;
} ParameterRole;

typedef VEC(ParameterRole) ParameterRoles;

/* Lists the parameters of `options->kernel`, which must be named, without checking its body. Those whose `if` is false
 * under the options are left out. */
bool frontend_parameters(Arena *arena, Diagnostics *diagnostics, const Program *program, const LowerOptions *options,
                         ParameterRoles *roles);

#endif
