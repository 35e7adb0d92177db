/* A flag's row says how its value is read, where it is kept, who takes it, and what the help says. */
#include "src/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    COMMAND = MODE_COMMAND,
    EMITS = MODE_COMPILE | MODE_LIBRARY,
    ALL = COMMAND | MODE_LIBRARY,
    UNTUNED = ALL & ~MODE_TUNE, /* what a tuning file cannot record */
    CALLS = MODE_RUN | MODE_TUNE,
    HIDDEN = FLAG_HIDDEN,
    MAX_COUNT = 1024,
};

#define AT(field) offsetof(Options, field)

/* clang-format off */
const Flag flag_table[] = {
    {"--arch",            "TARGET",            FLAG_TARGET,   AT(passes.target),         ALL,               "the GPU to compile for: sm_90a by default, and the GPU's own under run and tune"},
    {"-D",                "NAME=VALUE",        FLAG_PAIRS,    AT(definitions),           ALL,               "give a knob or a const the value of a constant expression"},
    {"--kernel",          "NAME",              FLAG_STRING,   AT(kernel),                ALL,               "take only this kernel of the file"},
    {"--tuning",          "FILE",              FLAG_STRING,   AT(tuning),                ALL,               "take knobs and options from this tuning file; under tune, merge into it"},
    {"--debug",           NULL,                FLAG_SWITCH,   AT(passes.debug),          ALL,               "check assertions on the GPU, and trap on a wait that never ends"},
    {"--lineinfo",        NULL,                FLAG_SWITCH,   AT(lineinfo),              ALL,               "tie the PTX to source lines, for profilers; always on under run"},
    {"--help",            NULL,                FLAG_SWITCH,   AT(help),                  COMMAND,           "print this help"},
    {"--help-hidden",     NULL,                FLAG_SWITCH,   AT(help_hidden),           COMMAND,           "print it with the options for scheduling and inspection"},
    {"--version",         NULL,                FLAG_SWITCH,   AT(version),               COMMAND,           "print the version"},

    {"-o",                "FILE",              FLAG_STRING,   AT(output),                MODE_COMPILE,      "write to this file, not to standard output"},
    {"--emit-cubin",      NULL,                FLAG_SWITCH,   AT(emit_cubin),            MODE_COMPILE,      "assemble the PTX with ptxas; the default for -o FILE.cubin"},
    {"--emit-header",     NULL,                FLAG_SWITCH,   AT(emit_header),           MODE_COMPILE,      "give a C header with the code and typed launchers; the default for -o FILE.h"},
    {"--emit-ir",         "STAGE",             FLAG_OPTIONAL, AT(emit_ir),               EMITS,             "give the portable tile IR, or the IR after the pass of this name"},
    {"--emit-llvm",       NULL,                FLAG_SWITCH,   AT(emit_llvm),             EMITS,             "give optimised LLVM IR"},
    {"--stats",           "json",              FLAG_WORD,     AT(stats),                 EMITS,             "print each variant's registers, spills, shared memory and instructions"},
    {"--explain",         NULL,                FLAG_SWITCH,   AT(explain),               MODE_COMPILE,      "print what became of each source line, and why nothing faster"},
    {"--report",          "FILE",              FLAG_STRING,   AT(report),                MODE_COMPILE,      "write a web page with that, the source beside the IR and the PTX, and pictures"},
    {"-MD",               NULL,                FLAG_SWITCH,   AT(dependencies),          MODE_COMPILE,      "also write a Make rule that lists the files read, to the output's name with .d"},
    {"-MF",               "FILE",              FLAG_STRING,   AT(dependency_file),       MODE_COMPILE,      "write that rule to this file"},

    {"--device",          "cuda|cpu",          FLAG_WORD,     AT(device),                MODE_RUN,          "run on the GPU, the default, or on the interpreter"},
    {"--save",            "TENSOR=FILE",       FLAG_PAIRS,    AT(saves),                 MODE_RUN,          "write the tensor to a .npy file afterwards"},
    {"--check",           NULL,                FLAG_SWITCH,   AT(check),                 MODE_RUN,          "compare the GPU's results with the interpreter's"},
    {"--tolerance",       "X",                 FLAG_REAL,     AT(tolerance),             CALLS,             "the relative difference between floats that --check and tune allow"},
    {"--time",            NULL,                FLAG_SWITCH,   AT(time),                  MODE_RUN,          "print how long one call takes"},

    {"--shape",           "NAME=VALUE,...",    FLAG_LIST,     AT(shapes),                MODE_TUNE,         "one shape to tune, with the arguments outside any --shape; may be repeated"},
    {"--search",          "[GRID:]NAME,...",   FLAG_STRING,   AT(search),                MODE_TUNE,         "search only these scheduling options, or none, besides the knobs"},
    {"--unchecked",       "TENSOR",            FLAG_LIST,     AT(unchecked),             MODE_TUNE,         "do not compare this output, as it depends on the order of atomics"},
    {"--jobs",            "N",                 FLAG_COUNT,    AT(jobs),                  MODE_TUNE,         "compile this many candidates at a time; one for each core by default"},
    {"--timeout",         "SECONDS",           FLAG_REAL,     AT(timeout),               MODE_TUNE,         "give up on a candidate's call after this long; 5 by default"},
    {"--verbose",         NULL,                FLAG_SWITCH,   AT(verbose),               MODE_TUNE,         "print each candidate's time, or why it was dropped"},

    {"--stages",          "N",                 FLAG_COUNT,    AT(passes.stages),         ALL | HIDDEN,      "the depth of every pipelined loop, whatever the source says"},
    {"--warps",           "N",                 FLAG_COUNT,    AT(passes.warps),          ALL | HIDDEN,      "the warps of every grid, whatever the source says"},
    {"--order",           "ORDER",             FLAG_ORDER,    AT(passes),                ALL | HIDDEN,      "the order of every grid's points: rows, columns or grouped(N)"},
    {"--cluster",         "N,...",             FLAG_OPTION,   AT(schedule),              ALL | HIDDEN,      "the points that share loads, along every grid's last axes"},
    {"--persistent",      "false|true|dynamic", FLAG_OPTION,   AT(schedule),              ALL | HIDDEN,      "whether every grid's blocks stay resident across points"},
    {"--specialize",      "false|true",        FLAG_OPTION,   AT(schedule),              ALL | HIDDEN,      "whether every grid has producer and consumer warps"},
    {"--blocks",          "N",                 FLAG_OPTION,   AT(schedule),              ALL | HIDDEN,      "the blocks that share each point of every grid"},
    {"--blocks-per-sm",   "N",                 FLAG_OPTION,   AT(schedule),              ALL | HIDDEN,      "the blocks of every grid that must fit an SM together"},
    {"--with",            "[GRID:]NAME=VALUE", FLAG_WITH,     AT(schedule),              ALL | HIDDEN,      "any of those options, for every grid or for one, counted from 1"},
    {"--no-tma",          NULL,                FLAG_SWITCH,   AT(passes.no_tma),         ALL | HIDDEN,      "copy without the Tensor Memory Accelerator"},
    {"--no-wgmma",        NULL,                FLAG_SWITCH,   AT(passes.no_wgmma),       ALL | HIDDEN,      "multiply without wgmma"},
    {"--no-specialize",   NULL,                FLAG_SWITCH,   AT(passes.no_specialize),  ALL | HIDDEN,      "do not split warps into producers and consumers"},
    {"--no-persistent",   NULL,                FLAG_SWITCH,   AT(passes.no_persistent),  ALL | HIDDEN,      "do not keep blocks resident across points"},
    {"--no-dependent-launch", NULL,                FLAG_SWITCH,   AT(passes.no_dependent_launch), ALL | HIDDEN,      "do not let a kernel start before the stream's previous one has ended"},
    {"--runs-on",         "TARGET",            FLAG_TARGET,   AT(passes.runs_on),        ALL | HIDDEN,      "the GPU whose shared memory is the limit: --arch's, and the GPU's own under run"},
    {"--variant",         "fast|general",      FLAG_WORD,     AT(variant),               UNTUNED | HIDDEN,  "compile only this of the two ahead-of-time variants"},
    {"--passes",          "PASS,...",          FLAG_STRING,   AT(passes.only),           UNTUNED | HIDDEN,  "run these passes on IR of any stage, and give (or run) the IR that results"},
    {"--print-after",     "PASS|all",          FLAG_STRING,   AT(passes.print_after),    UNTUNED | HIDDEN,  "print the IR after this pass, on standard error"},
    {"--time-passes",     NULL,                FLAG_SWITCH,   AT(passes.time),           UNTUNED | HIDDEN,  "print how long each pass takes, on standard error"},
    {"--no-guards",       NULL,                FLAG_SWITCH,   AT(no_guards),             MODE_RUN | HIDDEN, "under run, allocate no guard bands, so that a sanitizer sees stray reads"},
    {"--emit-man",        NULL,                FLAG_SWITCH,   AT(emit_man),              MODE_COMPILE | HIDDEN, "print the man page"},
    {"--emit-completion", "bash|zsh|fish",     FLAG_WORD,     AT(emit_completion),       MODE_COMPILE | HIDDEN, "print a script that completes tilec's words in this shell"},
    {0},
};
/* clang-format on */

/* What stands between a flag and its value within one word. */
static const char *joint(const Flag *flag)
{
    return flag_is_short(flag) ? "" : "=";
}

/* Finds the flag that `word` starts with, and the value joined to it, if there is one. */
static const Flag *find_flag(const char *word, const char **value)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    for (const Flag *flag = flag_table; flag->name; flag++) {
        if (strncmp(word, flag->name, strlen(flag->name)) != 0)
            continue;
        const char *rest = word + strlen(flag->name);
        if (!*rest || *rest == '=' || flag_is_short(flag)) {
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

const char *target_names(Arena *arena)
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
    case FLAG_SWITCH: *(bool *)field = true; return value ? "no value" : NULL;
    case FLAG_COUNT:
        *(int *)field = parse_count(value, "");
        return *(int *)field ? NULL : arena_format(arena, "a number from 1 to %d", MAX_COUNT);
    case FLAG_REAL:
        *(double *)field = strtod(value, &end);
        return !*end && isfinite(*(double *)field) && *(double *)field >= 0 ? NULL : "a number from 0 up";
    case FLAG_STRING:
    case FLAG_OPTIONAL: *(const char **)field = value ? value : ""; return NULL;
    case FLAG_LIST: PUSH(arena, (Strings *)field, value); return NULL;
    case FLAG_PAIRS:
        PUSH(arena, (Strings *)field, value);
        end = strchr(value, '=');
        return end && end > value && end[1] ? NULL : flag->value;
    case FLAG_WORD: *(int *)field = parse_word(value, flag->value); return *(int *)field ? NULL : flag->value;
    case FLAG_TARGET:
        *(const Target **)field = target_named(value);
        return *(const Target **)field ? NULL : target_names(arena);
    case FLAG_ORDER: return parse_order(value, field) ? NULL : "rows, columns or grouped(N)";
    case FLAG_OPTION:
    case FLAG_WITH: break;
    }
    return NULL;
}

/* Returns null, or what is wrong. */
static const char *store_option(Arena *arena, const Flag *flag, const char *value, Schedule *schedule)
{
    if (flag->kind == FLAG_OPTION)
        return schedule_add(arena, schedule, ALL_GRIDS, flag->name + strlen("--"), value);
    const char *colon = strchr(value, ':'), *name = colon ? colon + 1 : value, *equals = strchr(name, '=');
    int grid = colon ? parse_count(value, colon) : ALL_GRIDS;
    if (!equals || (colon && !grid))
        return arena_format(arena, "%s takes %s, not '%s'", flag->name, flag->value, value);
    return schedule_add(arena, schedule, grid, arena_string(arena, name, (size_t)(equals - name)), equals + 1);
}

static const char *why_not_taken(const Flag *flag, Mode mode)
{
    switch (mode) {
    case MODE_COMPILE: return flag->modes & MODE_RUN ? "needs 'tilec run'" : "needs 'tilec tune'";
    case MODE_RUN: return "does not go with 'tilec run'";
    case MODE_TUNE: return "does not go with 'tilec tune'";
    case MODE_LIBRARY: break;
    }
    return "is for the command alone";
}

/* Takes the flag at `*word`, and moves on to its value if that is a word of its own. */
static const char *parse_flag(Arena *arena, Mode mode, const char *const **word, Options *options)
{
    const char *value;
    const Flag *flag = find_flag(**word, &value);
    if (!flag)
        return arena_format(arena, "unknown flag '%s'", **word);
    if (!(flag->modes & mode))
        return arena_format(arena, "%s %s", flag->name, why_not_taken(flag, mode));

    bool needs_value = flag->kind != FLAG_SWITCH && flag->kind != FLAG_OPTIONAL;
    if (needs_value && !value && (*word)[1] && strncmp((*word)[1], "--", 2) != 0)
        value = *++*word;
    if (flag->value && (value ? !*value : needs_value))
        return arena_format(arena, "%s needs a value: %s", flag->name, flag->value);
    const char *wanted = store_value(arena, flag, value, (char *)options + flag->offset);
    if (wanted)
        return arena_format(arena, "%s takes %s, not '%s'", flag->name, wanted, value);
    bool schedules = flag->kind == FLAG_OPTION || flag->kind == FLAG_WITH;
    const char *fault = schedules ? store_option(arena, flag, value, &options->schedule) : NULL;
    if (fault)
        return fault;

    if (flag->modes & MODE_LIBRARY)
        PUSH(arena, &options->library_flags,
             value ? arena_format(arena, "%s%s%s", flag->name, joint(flag), value) : flag->name);
    return NULL;
}

static const char *find_conflict(Mode mode, const Options *options)
{
    if (options->check && options->device == DEVICE_CPU)
        return "--check compares the GPU with the interpreter, so it does not go with --device=cpu";
    if (mode == MODE_RUN && options->tolerance >= 0 && !options->check)
        return "--tolerance needs --check";
    if ((options->emit_ir != NULL) + options->emit_llvm + (options->stats != 0) > 1)
        return "--emit-ir, --emit-llvm and --stats exclude each other";
    if ((options->emit_header || options->emit_cubin) &&
        (options->emit_ir || options->emit_llvm || options->passes.only))
        return "--emit-header and --emit-cubin need PTX, so they do not go with --emit-ir, --emit-llvm or --passes";
    if (options->explain && options->stats)
        return "--explain and --stats exclude each other";
    if ((options->explain || options->report) && !options->output &&
        (options->emit_ir || options->emit_llvm || options->emit_header || options->emit_cubin))
        return "beside --explain or --report, code is written only with -o FILE";
    if (options->tuning && options->passes.only)
        return "--tuning does not go with --passes";
    if ((options->dependencies || options->dependency_file) && (!options->output || strcmp(options->output, "-") == 0))
        return "-MD and -MF need -o FILE, which is the rule's target";
    return NULL;
}

const char *options_parse(Arena *arena, Mode mode, const char *const *words, Options *options)
{
    *options = (Options){.tolerance = -1, .timeout = -1};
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
    return find_conflict(mode, options);
}
