/* The help and the man page, which have the same parts. */
#include "src/command/help.h"

#include <string.h>

enum { HELP_COLUMN = 26 };

static const char *const usages[] = {
    "FILE [OPTION]...",
    "run FILE [OPTION]... [TENSOR=in.npy | SCALAR=VALUE | EXTENT=VALUE]...",
    "tune FILE [OPTION]... [TENSOR=in.npy | SCALAR=VALUE | EXTENT=VALUE,...]...",
    "baseline BASELINE.json FILE... [OPTION]...",
    "selftest [KERNEL]... [OPTION]...",
};

static const char summary[] =
    "Compiles the kernels of a .tile, .tir or .tilebc file to PTX, runs one from those or a .ptx or .cubin file, or "
    "finds\n"
    "its fastest knobs and options for given shapes. A tensor may also come from FILE.safetensors[:NAME].\n"
    "Inputs that are not given are filled with seeded random values.\n"
    "baseline fails if the kernels need more registers, memory or instructions than a recorded baseline.\n"
    "selftest checks built-in kernels on the GPU against the interpreter, times them, and prints a report.\n";

static const char statuses[] = "0 for success, 1 for a fault in the input, 2 for wrong usage, 70 for a bug in tilec.";

static const char *heading(const Flag *flag)
{
    if (flag->modes & FLAG_HIDDEN)
        return "Scheduling and inspection";
    if ((flag->modes & MODE_COMMAND) == MODE_COMMAND)
        return "Options";
    if (flag->modes & MODE_BASELINE)
        return "Baselines";
    if (flag->modes & MODE_SELFTEST)
        return "The self-test";
    return flag->modes & MODE_RUN ? "Running" : flag->modes & MODE_TUNE ? "Tuning" : "Compiling";
}

static bool starts_section(const Flag *flag)
{
    return flag == flag_table || strcmp(heading(flag), heading(flag - 1)) != 0;
}

static const char *synopsis(Arena *arena, const Flag *flag)
{
    if (!flag->value)
        return flag->name;
    if (flag->kind == FLAG_OPTIONAL)
        return arena_format(arena, "%s[=%s]", flag->name, flag->value);
    bool apart = flag_is_short(flag) || strchr(flag->value, '=');
    return arena_format(arena, "%s%c%s", flag->name, apart ? ' ' : '=', flag->value);
}

void write_help(Text *out, bool hidden)
{
    for (int i = 0; i < LENGTH(usages); i++)
        text_format(out, "%6s tilec %s\n", i ? "" : "Usage:", usages[i]);
    text_format(out, "\n%s", summary);
    for (const Flag *flag = flag_table; flag->name; flag++) {
        if (flag->modes & FLAG_HIDDEN && !hidden)
            continue;
        if (starts_section(flag))
            text_format(out, "\n%s:\n", heading(flag));
        const char *words = synopsis(out->arena, flag);
        bool fits = strlen(words) < HELP_COLUMN - 2;
        text_format(out, "  %s%s%*s%s\n", words, fits ? "" : "\n",
                    fits ? HELP_COLUMN - 2 - (int)strlen(words) : HELP_COLUMN, "", flag->help);
    }
    text_format(out, "\nTARGET is %s.\nExit status: %s\n", target_names(out->arena), statuses);
}

/* A plain hyphen may be set as one that no shell takes. */
static void put_roff(Text *out, const char *request, const char *text)
{
    text_put(out, request);
    for (; *text; text++)
        text_put(out, *text == '-' ? "\\-" : (char[]){*text, '\0'});
    text_put(out, text[-1] == '\n' ? "" : "\n");
}

void write_man_page(Text *out, const char *version)
{
    text_format(out, ".TH TILEC 1 \"\" \"tilec %.*s\"\n.nh\n.ad l\n", (int)strcspn(version, " "), version);
    put_roff(out, ".SH NAME\n", "tilec - compile, run and tune GPU kernels written in the tile language");
    text_put(out, ".SH SYNOPSIS\n");
    for (int i = 0; i < LENGTH(usages); i++)
        put_roff(out, i ? ".br\n.B tilec\n" : ".B tilec\n", usages[i]);
    put_roff(out, ".SH DESCRIPTION\n", summary);
    text_put(out, ".SH OPTIONS\n");
    for (const Flag *flag = flag_table; flag->name; flag++) {
        if (flag != flag_table && starts_section(flag))
            put_roff(out, ".SS ", heading(flag));
        put_roff(out, ".TP\n.B ", synopsis(out->arena, flag));
        put_roff(out, "", flag->help);
    }
    put_roff(out, ".PP\nTARGET is ", arena_format(out->arena, "%s.", target_names(out->arena)));
    put_roff(out, ".SH EXIT STATUS\n", statuses);
    put_roff(out, ".SH ENVIRONMENT\n.TP\n.B TILEC_CUDA_DRIVER\n", "the library to open in place of libcuda.so.1");
    put_roff(out, ".TP\n.B TILEC_PTXAS\n", "the assembler to run in place of ptxas, or none when empty");
    put_roff(out, ".SH EXAMPLES\n.EX\n",
             "tilec matmul.tile -o matmul.ptx\n"
             "tilec run matmul.tile M=512 N=512 K=512 --check --time\n"
             "tilec tune matmul.tile M=16,512,4096 N=4096 K=4096\n"
             "tilec matmul.tile --tuning=matmul.tuning -o matmul.h\n"
             "tilec selftest > report.txt\n");
    put_roff(out, ".EE\n.SH SEE ALSO\n", "The manual, in share/doc/tilec.");
}
