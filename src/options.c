/* A flag's row says how its value is read, where it is kept, who takes it, and what the help says. */
#include "src/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    SWITCH,   /* bool */
    COUNT,    /* int, from 1 */
    REAL,     /* double, from 0 */
    STRING,   /* const char * */
    OPTIONAL, /* const char *, which is "" without a value */
    PAIRS,    /* Strings, each NAME=VALUE */
    WORD,     /* int: the place of the value among those that the row lists */
    TARGET,   /* const Target * */
    ORDER,    /* PassOptions */
} ValueKind;

enum {
    COMMAND = MODE_COMPILE | MODE_RUN,
    EMITS = MODE_COMPILE | MODE_LIBRARY,
    ALL = COMMAND | MODE_LIBRARY,
    HIDDEN = 8,
    MAX_COUNT = 1024,
    HELP_COLUMN = 26,
};

typedef struct Flag {
    const char *name, *value;
    ValueKind kind;
    size_t offset;
    int modes;
    const char *help;
} Flag;

#define AT(field) offsetof(Options, field)

/* clang-format off */
static const Flag flags[] = {
    {"--arch",          "TARGET",          TARGET,   AT(passes.target),        ALL,               "the GPU to compile for: sm_90a by default, and the GPU's own under run"},
    {"-D",              "NAME=VALUE",      PAIRS,    AT(definitions),          ALL,               "give a knob or a const the value of a constant expression"},
    {"--kernel",        "NAME",            STRING,   AT(kernel),               ALL,               "take only this kernel of the file"},
    {"--debug",         NULL,              SWITCH,   AT(passes.debug),         ALL,               "check assertions on the GPU, and trap on a wait that never ends"},
    {"--lineinfo",      NULL,              SWITCH,   AT(lineinfo),             ALL,               "tie the PTX to source lines, for profilers; always on under run"},
    {"--help",          NULL,              SWITCH,   AT(help),                 COMMAND,           "print this help"},
    {"--help-hidden",   NULL,              SWITCH,   AT(help_hidden),          COMMAND,           "print it with the options for tuning and inspection"},
    {"--version",       NULL,              SWITCH,   AT(version),              COMMAND,           "print the version"},

    {"-o",              "FILE",            STRING,   AT(output),               MODE_COMPILE,      "write to this file, not to standard output"},
    {"--emit-ir",       "STAGE",           OPTIONAL, AT(emit_ir),              EMITS,             "give the portable tile IR, or the IR after the pass of this name"},
    {"--emit-llvm",     NULL,              SWITCH,   AT(emit_llvm),            EMITS,             "give optimised LLVM IR"},
    {"--stats",         "json",            WORD,     AT(stats),                EMITS,             "print each variant's registers, spills, shared memory and instructions"},

    {"--device",        "cuda|cpu",        WORD,     AT(device),               MODE_RUN,          "run on the GPU, the default, or on the interpreter"},
    {"--save",          "TENSOR=FILE",     PAIRS,    AT(saves),                MODE_RUN,          "write the tensor to a .npy file afterwards"},
    {"--check",         NULL,              SWITCH,   AT(check),                MODE_RUN,          "compare the GPU's results with the interpreter's"},
    {"--tolerance",     "X",               REAL,     AT(tolerance),            MODE_RUN,          "the relative difference that --check allows between floats"},
    {"--time",          NULL,              SWITCH,   AT(time),                 MODE_RUN,          "print how long one call takes"},

    {"--stages",        "N",               COUNT,    AT(passes.stages),        ALL | HIDDEN,      "the depth of every pipelined loop, whatever the source says"},
    {"--warps",         "N",               COUNT,    AT(passes.warps),         ALL | HIDDEN,      "the warps of every grid, whatever the source says"},
    {"--order",         "ORDER",           ORDER,    AT(passes),               ALL | HIDDEN,      "the order of every grid's points: rows, columns or grouped(N)"},
    {"--no-tma",        NULL,              SWITCH,   AT(passes.no_tma),        ALL | HIDDEN,      "copy without the Tensor Memory Accelerator"},
    {"--no-wgmma",      NULL,              SWITCH,   AT(passes.no_wgmma),      ALL | HIDDEN,      "multiply without wgmma"},
    {"--no-specialize", NULL,              SWITCH,   AT(passes.no_specialize), ALL | HIDDEN,      "do not split warps into producers and consumers"},
    {"--no-persistent", NULL,              SWITCH,   AT(passes.no_persistent), ALL | HIDDEN,      "do not keep blocks resident across points"},
    {"--no-dependent-launch", NULL,        SWITCH,   AT(passes.no_dependent_launch), ALL | HIDDEN, "do not let a kernel start before the stream's previous one has ended"},
    {"--runs-on",       "TARGET",          TARGET,   AT(passes.runs_on),       ALL | HIDDEN,      "the GPU whose shared memory is the limit: --arch's, and the GPU's own under run"},
    {"--variant",       "fast|general",    WORD,     AT(variant),              ALL | HIDDEN,      "compile only this of the two ahead-of-time variants"},
    {"--passes",        "PASS,...",        STRING,   AT(passes.only),          ALL | HIDDEN,      "run these passes on IR of any stage, and give (or run) the IR that results"},
    {"--print-after",   "PASS|all",        STRING,   AT(passes.print_after),   ALL | HIDDEN,      "print the IR after this pass, on standard error"},
    {"--time-passes",   NULL,              SWITCH,   AT(passes.time),          ALL | HIDDEN,      "print how long each pass takes, on standard error"},
    {"--no-guards",     NULL,              SWITCH,   AT(no_guards),            MODE_RUN | HIDDEN, "under run, allocate no guard bands, so that a sanitizer sees stray reads"},
};
/* clang-format on */

static bool is_short(const Flag *flag)
{
    return flag->name[1] != '-';
}

/* What stands between a flag and its value within one word. */
static const char *joint(const Flag *flag)
{
    return is_short(flag) ? "" : "=";
}

/* Finds the flag that `word` starts with, and the value joined to it, if there is one. */
static const Flag *find_flag(const char *word, const char **value)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    for (const Flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        if (strncmp(word, flag->name, strlen(flag->name)) != 0)
            continue;
        const char *rest = word + strlen(flag->name);
        if (!*rest || *rest == '=' || is_short(flag)) {
            *value = *rest ? rest + strlen(joint(flag)) : NULL;
            return flag;
        }
    }
    return NULL;
}

/* The number from 1 to MAX_COUNT that `text` spells before `suffix`, or 0. */
static int parse_count(const char *text, const char *suffix)
{
    char *end;
    long count = strtol(text, &end, 10);
    return count >= 1 && count <= MAX_COUNT && strcmp(end, suffix) == 0 ? (int)count : 0;
}

/* The place of `word` in "a|b|c", from 1, or 0. */
static int parse_word(const char *word, const char *choices)
{
    for (int place = 1; *choices; place++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(word, choices, length) == 0)
            return place;
        choices += length + (choices[length] == '|');
    }
    return 0;
}

static bool parse_order(const char *text, PassOptions *passes)
{
    static const char grouped[] = "grouped(";
    passes->has_order = true;
    if (strncmp(text, grouped, strlen(grouped)) == 0) {
        passes->order = ORDER_GROUPED;
        passes->group = parse_count(text + strlen(grouped), ")");
        return passes->group != 0;
    }
    passes->order = strcmp(text, "rows") == 0 ? ORDER_ROWS : ORDER_COLUMNS;
    return parse_word(text, "rows|columns") != 0;
}

static const char *target_names(Arena *arena)
{
    Text names = {.arena = arena};
    for (int i = 0; i < target_count; i++)
        text_format(&names, "%s%s", i == 0 ? "" : i == target_count - 1 ? " or " : ", ", targets[i].name);
    return text_string(&names);
}

/* Returns null, or what the value should have been. */
static const char *store_value(Arena *arena, const Flag *flag, const char *value, void *field)
{
    char *end;
    switch (flag->kind) {
    case SWITCH: *(bool *)field = true; return value ? "no value" : NULL;
    case COUNT:
        *(int *)field = parse_count(value, "");
        return *(int *)field ? NULL : arena_format(arena, "a number from 1 to %d", MAX_COUNT);
    case REAL:
        *(double *)field = strtod(value, &end);
        return !*end && isfinite(*(double *)field) && *(double *)field >= 0 ? NULL : "a number from 0 up";
    case STRING:
    case OPTIONAL: *(const char **)field = value ? value : ""; return NULL;
    case PAIRS:
        PUSH(arena, (Strings *)field, value);
        end = strchr(value, '=');
        return end && end > value && end[1] ? NULL : flag->value;
    case WORD: *(int *)field = parse_word(value, flag->value); return *(int *)field ? NULL : flag->value;
    case TARGET:
        *(const Target **)field = target_named(value);
        return *(const Target **)field ? NULL : target_names(arena);
    case ORDER: return parse_order(value, field) ? NULL : "rows, columns or grouped(N)";
    }
    return NULL;
}

/* Takes the flag at `*word`, and moves on to its value if that is a word of its own. */
static const char *parse_flag(Arena *arena, Mode mode, const char *const **word, Options *options)
{
    const char *value;
    const Flag *flag = find_flag(**word, &value);
    if (!flag)
        return arena_format(arena, "unknown flag '%s'", **word);
    if (!(flag->modes & mode)) {
        const char *rule = mode == MODE_COMPILE ? "needs 'tilec run'"
                           : mode == MODE_RUN   ? "does not go with 'tilec run'"
                                                : "is for the command alone";
        return arena_format(arena, "%s %s", flag->name, rule);
    }

    bool needs_value = flag->kind != SWITCH && flag->kind != OPTIONAL;
    if (needs_value && !value && (*word)[1] && strncmp((*word)[1], "--", 2) != 0)
        value = *++*word;
    if (flag->value && (value ? !*value : needs_value))
        return arena_format(arena, "%s needs a value: %s", flag->name, flag->value);
    const char *wanted = store_value(arena, flag, value, (char *)options + flag->offset);
    if (wanted)
        return arena_format(arena, "%s takes %s, not '%s'", flag->name, wanted, value);

    if (flag->modes & MODE_LIBRARY)
        PUSH(arena, &options->library_flags,
             value ? arena_format(arena, "%s%s%s", flag->name, joint(flag), value) : flag->name);
    return NULL;
}

static const char *find_conflict(const Options *options)
{
    if (options->check && options->device == DEVICE_CPU)
        return "--check compares the GPU with the interpreter, so it does not go with --device=cpu";
    if (options->tolerance >= 0 && !options->check)
        return "--tolerance needs --check";
    if ((options->emit_ir != NULL) + options->emit_llvm + (options->stats != 0) > 1)
        return "--emit-ir, --emit-llvm and --stats exclude each other";
    return NULL;
}

const char *options_parse(Arena *arena, Mode mode, const char *const *words, Options *options)
{
    *options = (Options){.tolerance = -1};
    bool flags_ended = false;
    for (const char *const *word = words; word && *word; word++) {
        const char *fault = NULL;
        if (mode != MODE_LIBRARY && (flags_ended || **word != '-'))
            PUSH(arena, &options->operands, *word);
        else if (mode != MODE_LIBRARY && strcmp(*word, "--") == 0)
            flags_ended = true;
        else
            fault = parse_flag(arena, mode, &word, options);
        if (fault)
            return fault;
    }
    return find_conflict(options);
}

static const char *heading(const Flag *flag)
{
    if (flag->modes & HIDDEN)
        return "Tuning and inspection";
    return (flag->modes & COMMAND) == COMMAND ? "Options" : flag->modes & MODE_RUN ? "Running" : "Compiling";
}

static const char *synopsis(Arena *arena, const Flag *flag)
{
    if (!flag->value)
        return flag->name;
    if (flag->kind == OPTIONAL)
        return arena_format(arena, "%s[=%s]", flag->name, flag->value);
    return arena_format(arena, "%s%c%s", flag->name, is_short(flag) || flag->kind == PAIRS ? ' ' : '=', flag->value);
}

void options_help(Text *out, bool hidden)
{
    text_put(out, "Usage: tilec FILE [OPTION]...\n"
                  "       tilec run FILE [OPTION]... [TENSOR=in.npy | SCALAR=VALUE | EXTENT=VALUE]...\n"
                  "\n"
                  "Compiles the kernels of a .tile or .tir file to PTX, or runs one from a .tile, .tir or .ptx file.\n"
                  "Inputs that are not given are filled with seeded random values.\n");
    for (const Flag *flag = flags; flag < flags + LENGTH(flags); flag++) {
        if (flag->modes & HIDDEN && !hidden)
            continue;
        if (flag == flags || strcmp(heading(flag), heading(flag - 1)) != 0)
            text_format(out, "\n%s:\n", heading(flag));
        text_format(out, "  %-*s%s\n", HELP_COLUMN - 2, synopsis(out->arena, flag), flag->help);
    }
    text_format(out, "\nTARGET is %s.\n", target_names(out->arena));
    text_put(out,
             "Exit status: 0 for success, 1 for a fault in the input, 2 for wrong usage, 70 for a bug in tilec.\n");
}
