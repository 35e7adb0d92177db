/* Every option of the command and the library. One table parses them and prints the help. */
#ifndef TILEC_SRC_OPTIONS_H
#define TILEC_SRC_OPTIONS_H

#include "passes/passes.h"

typedef VEC(const char *) Strings;

/* Who is parsing. Each takes its own share of the flags. */
typedef enum { MODE_COMPILE = 1, MODE_RUN = 2, MODE_LIBRARY = 4 } Mode;

/* A flag's words count from 1, so that 0 means that it was not given. */
typedef enum { VARIANT_BOTH, VARIANT_FAST, VARIANT_GENERAL } VariantChoice;
typedef enum { DEVICE_DEFAULT, DEVICE_CUDA, DEVICE_CPU } DeviceChoice;

typedef struct Options {
    PassOptions passes; /* its target is null unless one was named */
    Strings definitions;
    const char *kernel;
    const char *emit_ir; /* a stage, or "" for the IR as it is */
    bool emit_llvm, lineinfo;
    int stats;
    int variant;

    /* These are the command's alone. */
    bool help, help_hidden, version;
    const char *output;
    int device;
    Strings saves;
    bool check, time, no_guards;
    double tolerance; /* negative unless given */

    Strings operands;      /* the words that are no flags */
    Strings library_flags; /* the flags that the library takes, one word each */
} Options;

/* Parses a list of words that a null ends. Returns null, or what is wrong with them. */
const char *options_parse(Arena *arena, Mode mode, const char *const *words, Options *options);

void options_help(Text *out, bool hidden);

#endif
