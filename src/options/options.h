/* Every option of the command and the library. A flag is one row of the table in flags.c, which says which forms take
 * it and into which field of Options it goes. The parser, the help, the man page and the completions all read that
 * table.
 *
 *   - The library takes the same words as the command, which hands them on as `library_flags`.
 *   - A flag that says how a kernel is scheduled goes into `schedule`, and reaches the passes only as an attribute.
 *   - Parsing reads no file and no environment variable. */
#ifndef TILEC_SRC_OPTIONS_OPTIONS_H
#define TILEC_SRC_OPTIONS_OPTIONS_H

#include "passes/runner.h"
#include "src/options/schedule_options.h"

typedef VEC(const char *) Strings;

#define DEFAULT_TARGET "sm_90a"

enum { USUAL_SM_COUNT = 132 }; /* as an H100 */

/* Who is parsing. Each takes its own share of the flags. */
typedef enum {
    MODE_COMPILE = 1,
    MODE_RUN = 2,
    MODE_TUNE = 4,
    MODE_BASELINE = 8,
    MODE_SELFTEST = 16,
    MODE_LIBRARY = 32
} Mode;

/* A flag's words count from 1, so that 0 means that it was not given. */
typedef enum { VARIANT_BOTH, VARIANT_FAST, VARIANT_GENERAL } VariantChoice;
typedef enum { SHELL_NONE, SHELL_BASH, SHELL_ZSH, SHELL_FISH } ShellChoice;
typedef enum { DEVICE_DEFAULT, DEVICE_CUDA, DEVICE_SIM, DEVICE_CPU } DeviceChoice;

typedef struct Options {
    PassOptions passes; /* its target is null unless one was named */
    Strings definitions;
    Schedule schedule;
    const char *kernel, *tuning, *signature;
    const char *emit_ir; /* a stage, or "" for the IR as it is */
    bool emit_llvm, lineinfo;
    int stats;
    int variant;
    bool no_fallback, no_alternatives;
    int sm_count;
    double bandwidth; /* in TB/s; 0 unless given */

    /* These are the command's alone. */
    bool help, help_hidden, version;
    const char *output, *dependency_file;
    bool emit_header, emit_cubin, dependencies;
    bool explain;
    const char *report;
    int emit_completion;
    bool emit_man;
    int device;
    Strings saves;
    bool check, time, no_guards;
    double tolerance; /* negative unless given */
    Strings shapes, unchecked;
    const char *search;
    int jobs;
    double timeout; /* negative unless given */
    bool verbose;
    Strings targets, compiler_flags;
    const char *compiler;
    double slack; /* negative unless given */
    bool update;

    Strings operands;      /* the words that are no flags */
    Strings library_flags; /* the flags that the library takes, one word each */
} Options;

/* Parses a list of words that a null ends. Returns null, or what is wrong with them. */
const char *options_parse(Arena *arena, Mode mode, const char *const *words, Options *options);

typedef enum {
    FLAG_SWITCH,   /* bool */
    FLAG_COUNT,    /* int, from 1 */
    FLAG_REAL,     /* double, from 0 */
    FLAG_STRING,   /* const char * */
    FLAG_OPTIONAL, /* const char *, which is "" without a value */
    FLAG_LIST,     /* Strings */
    FLAG_WORDS,    /* Strings: the value, split as a shell would */
    FLAG_PAIRS,    /* Strings, each NAME=VALUE */
    FLAG_WORD,     /* int: the place of the value among those that the row lists */
    FLAG_TARGET,   /* const Target * */
    FLAG_OPTION,   /* Schedule: the scheduling option of the flag's name, for every grid */
    FLAG_OFF,      /* Schedule: --no-NAME is NAME = false */
    FLAG_WITH,     /* Schedule: [GRID:]NAME=VALUE */
} FlagKind;

/* MODE_COMMAND is the forms that compile one file themselves. */
enum { MODE_COMMAND = MODE_COMPILE | MODE_RUN | MODE_TUNE, FLAG_HIDDEN = 64 };

typedef struct Flag {
    const char *name, *value;
    FlagKind kind;
    size_t offset; /* in Options */
    int modes;
    const char *help;
} Flag;

/* Ended by a row without a name. */
extern const Flag flag_table[];

static inline bool flag_is_short(const Flag *flag)
{
    return flag->name[1] != '-';
}

static inline bool flag_needs_value(const Flag *flag)
{
    return flag->value && flag->kind != FLAG_OPTIONAL;
}

/* The forms of the command, by the word that follows `tilec`. The last is the plain one, and has none. */
typedef struct Form {
    Mode mode;
    const char *word;
} Form;

enum { FORM_COUNT = 5 };
extern const Form command_forms[FORM_COUNT];

/* "sm_80, ... or sm_120f" */
const char *target_names(Arena *arena);

#endif
