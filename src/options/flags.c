/* A flag's row says how its value is read, where it is kept, who takes it, and what the help says. */
#include "src/options/options.h"

enum {
    ANY_FORM = MODE_COMMAND | MODE_BASELINE | MODE_SELFTEST,
    EMITS = MODE_COMPILE | MODE_LIBRARY,
    ALL = MODE_COMMAND | MODE_LIBRARY,
    UNTUNED = ALL & ~MODE_TUNE, /* what a tuning file cannot record */
    CALLS = MODE_RUN | MODE_TUNE,
    HIDDEN = FLAG_HIDDEN,
};

const Form command_forms[] = {{MODE_RUN, "run"},
                              {MODE_TUNE, "tune"},
                              {MODE_BASELINE, "baseline"},
                              {MODE_SELFTEST, "selftest"},
                              {MODE_COMPILE, NULL}};

#define AT(field) offsetof(Options, field)

/* clang-format off */
const Flag flag_table[] = {
    {"--arch",                "TARGET",             FLAG_TARGET,   AT(passes.target),              ALL,                   "the GPU to compile for: sm_90a by default, and the GPU's own under run and tune"},
    {"-D",                    "NAME=VALUE",         FLAG_PAIRS,    AT(definitions),                ALL,                   "give a knob or a const the value of a constant expression"},
    {"--kernel",              "NAME",               FLAG_STRING,   AT(kernel),                     ALL,                   "take only this kernel of the file"},
    {"--signature",           "ARGUMENTS",          FLAG_STRING,   AT(signature),                  UNTUNED,               "the arrays and scalars of a .tilebc file's kernel, as in 'x: f32[?, ?], n: i32'"},
    {"--tuning",              "FILE",               FLAG_STRING,   AT(tuning),                     ALL,                   "take knobs and options from this tuning file; under tune, merge into it"},
    {"--debug",               NULL,                 FLAG_SWITCH,   AT(passes.debug),               ALL,                   "check assertions on the GPU, and trap on a wait that never ends"},
    {"--lineinfo",            NULL,                 FLAG_SWITCH,   AT(lineinfo),                   ALL,                   "tie the PTX to source lines, for profilers; always on under run"},
    {"--help",                NULL,                 FLAG_SWITCH,   AT(help),                       ANY_FORM,              "print this help"},
    {"--help-hidden",         NULL,                 FLAG_SWITCH,   AT(help_hidden),                ANY_FORM,              "print it with the options for scheduling and inspection"},
    {"--version",             NULL,                 FLAG_SWITCH,   AT(version),                    ANY_FORM,              "print the version"},

    {"-o",                    "FILE",               FLAG_STRING,   AT(output),                     MODE_COMPILE,          "write to this file, not to standard output"},
    {"--emit-cubin",          NULL,                 FLAG_SWITCH,   AT(emit_cubin),                 MODE_COMPILE,          "assemble the PTX with ptxas; the default for -o FILE.cubin"},
    {"--emit-header",         NULL,                 FLAG_SWITCH,   AT(emit_header),                MODE_COMPILE,          "give a C header with the code and typed launchers; the default for -o FILE.h"},
    {"--emit-ir",             "STAGE",              FLAG_OPTIONAL, AT(emit_ir),                    EMITS,                 "give the portable tile IR, as for -o FILE.tir, or the IR after this pass"},
    {"--emit-llvm",           NULL,                 FLAG_SWITCH,   AT(emit_llvm),                  EMITS,                 "give optimised LLVM IR"},
    {"--stats",               "json",               FLAG_WORD,     AT(stats),                      EMITS,                 "print each variant's registers, spills, shared memory and instructions"},
    {"--explain",             NULL,                 FLAG_SWITCH,   AT(explain),                    MODE_COMPILE,          "print what became of each source line, and why nothing faster"},
    {"--report",              "FILE",               FLAG_STRING,   AT(report),                     MODE_COMPILE,          "write a web page with that, the source beside the IR and the PTX, and pictures"},
    {"-MD",                   NULL,                 FLAG_SWITCH,   AT(dependencies),               MODE_COMPILE,          "also write a Make rule that lists the files read, to the output's name with .d"},
    {"-MF",                   "FILE",               FLAG_STRING,   AT(dependency_file),            MODE_COMPILE,          "write that rule to this file"},

    {"--device",              "cuda|sim|cpu",       FLAG_WORD,     AT(device),                     MODE_RUN,              "run on the GPU, which is the default, the simulator or the interpreter"},
    {"--save",                "TENSOR=FILE",        FLAG_PAIRS,    AT(saves),                      MODE_RUN,              "write the tensor to a .npy file afterwards"},
    {"--check",               NULL,                 FLAG_SWITCH,   AT(check),                      MODE_RUN,              "compare the GPU's results with the interpreter's"},
    {"--tolerance",           "X",                  FLAG_REAL,     AT(tolerance),                  CALLS,                 "the relative difference between floats that --check and tune allow"},
    {"--time",                NULL,                 FLAG_SWITCH,   AT(time),                       MODE_RUN,              "print how long one call takes"},

    {"--shape",               "NAME=VALUE,...",     FLAG_LIST,     AT(shapes),                     MODE_TUNE,             "one shape to tune, with the arguments outside any --shape; may be repeated"},
    {"--search",              "[GRID:]NAME,...",    FLAG_STRING,   AT(search),                     MODE_TUNE,             "search only these scheduling options, or none, besides the knobs"},
    {"--unchecked",           "TENSOR",             FLAG_LIST,     AT(unchecked),                  MODE_TUNE,             "do not compare this output, as it depends on the order of atomics"},
    {"--jobs",                "N",                  FLAG_COUNT,    AT(jobs),                       MODE_TUNE,             "compile this many candidates at a time; one for each core by default"},
    {"--timeout",             "SECONDS",            FLAG_REAL,     AT(timeout),                    MODE_TUNE,             "give up on a candidate's call after this long; 5 by default"},
    {"--verbose",             NULL,                 FLAG_SWITCH,   AT(verbose),                    MODE_TUNE,             "print each candidate's time, or why it was dropped"},

    {"--update",              NULL,                 FLAG_SWITCH,   AT(update),                     MODE_BASELINE,         "record the baseline, and compare nothing"},
    {"--arch",                "TARGET",             FLAG_LIST,     AT(targets),                    MODE_BASELINE,         "compile for this GPU, sm_90a by default; may be repeated"},
    {"--flags",               "WORDS",              FLAG_WORDS,    AT(compiler_flags),             MODE_BASELINE,         "more flags for each compilation"},
    {"--slack",               "X",                  FLAG_REAL,     AT(slack),                      MODE_BASELINE,         "the growth allowed in registers and instructions; 0.1 by default"},
    {"--tilec",               "FILE",               FLAG_STRING,   AT(compiler),                   MODE_BASELINE,         "compile with this other tilec"},

    {"--arch",                "TARGET",             FLAG_TARGET,   AT(passes.target),              MODE_SELFTEST,         "test the code for this target, and not for the GPU's own"},
    {"--device",              "cuda|sim",           FLAG_WORD,     AT(device),                     MODE_SELFTEST,         "test on the GPU, which is the default, or on the simulator"},
    {"--timeout",             "SECONDS",            FLAG_REAL,     AT(timeout),                    MODE_SELFTEST,         "give up on a kernel's check or timing after this long; 60 by default"},

    {"--stages",              "N",                  FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the depth of every grid's main loops"},
    {"--warps",               "N",                  FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the warps of every grid"},
    {"--order",               "ORDER",              FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the order of every grid's points: rows, columns or grouped(N)"},
    {"--cluster",             "N,...",              FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the points that share loads, along every grid's last axes"},
    {"--persistent",          "false|true|dynamic", FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "whether every grid's blocks stay resident across points"},
    {"--specialize",          "false|true",         FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "whether every grid has producer and consumer warps"},
    {"--blocks",              "N",                  FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the blocks that share each point of every grid"},
    {"--blocks-per-sm",       "N",                  FLAG_OPTION,   AT(schedule),                   ALL | HIDDEN,          "the blocks of every grid that must fit an SM together"},
    {"--with",                "[GRID:]NAME=VALUE",  FLAG_WITH,     AT(schedule),                   ALL | HIDDEN,          "any of those options, for every grid or for one, counted from 1"},
    {"--sm-count",            "N",                  FLAG_COUNT,    AT(sm_count),                   ALL | HIDDEN,          "choose code for given sizes as for so many multiprocessors; the GPU's own, or 132"},
    {"--bandwidth",           "X",                  FLAG_REAL,     AT(bandwidth),                  ALL | HIDDEN,          "predict times as for a GPU whose memory moves up to X TB/s"},
    {"--no-tma",              NULL,                 FLAG_OFF,      AT(schedule),                   ALL | HIDDEN,          "copy without the Tensor Memory Accelerator"},
    {"--no-wgmma",            NULL,                 FLAG_OFF,      AT(schedule),                   ALL | HIDDEN,          "multiply without wgmma or tcgen05"},
    {"--no-specialize",       NULL,                 FLAG_OFF,      AT(schedule),                   ALL | HIDDEN,          "do not split warps into producers and consumers"},
    {"--no-persistent",       NULL,                 FLAG_OFF,      AT(schedule),                   ALL | HIDDEN,          "do not keep blocks resident across points"},
    {"--no-dependent-launch", NULL,                 FLAG_OFF,      AT(schedule),                   ALL | HIDDEN,          "do not let a kernel start before the stream's previous one has ended"},
    {"--runs-on",             "TARGET",             FLAG_TARGET,   AT(passes.runs_on),             ALL | HIDDEN,          "the GPU whose shared memory is the limit: --arch's, and the GPU's own under run"},
    {"--variant",             "fast|general",       FLAG_WORD,     AT(variant),                    UNTUNED | HIDDEN,      "compile only this of the two ahead-of-time variants"},
    {"--no-alternatives",     NULL,                 FLAG_SWITCH,   AT(no_alternatives),            ALL | HIDDEN,          "leave out the variants that only suit other sizes or odd pitches better"},
    {"--no-fallback",         NULL,                 FLAG_SWITCH,   AT(no_fallback),                ALL | HIDDEN,          "leave out the variant for other pitches and offsets than those assumed"},
    {"--passes",              "PASS,...",           FLAG_STRING,   AT(passes.only),                UNTUNED | HIDDEN,      "run these passes on IR of any stage, and give (or run) the IR that results"},
    {"--print-after",         "PASS|all",           FLAG_STRING,   AT(passes.print_after),         UNTUNED | HIDDEN,      "print the IR after this pass, on standard error"},
    {"--time-passes",         NULL,                 FLAG_SWITCH,   AT(passes.time),                UNTUNED | HIDDEN,      "print how long each pass takes, on standard error"},
    {"--no-guards",           NULL,                 FLAG_SWITCH,   AT(no_guards),                  MODE_RUN | HIDDEN,     "under run, allocate no guard bands, so that a sanitizer sees stray reads"},
    {"--emit-man",            NULL,                 FLAG_SWITCH,   AT(emit_man),                   MODE_COMPILE | HIDDEN, "print the man page"},
    {"--emit-completion",     "bash|zsh|fish",      FLAG_WORD,     AT(emit_completion),            MODE_COMPILE | HIDDEN, "print a script that completes tilec's words in this shell"},
    {0},
};
/* clang-format on */
