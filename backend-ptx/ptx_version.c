#include "backend-ptx/ptx_version.h"

#include "ir/support/integers.h"

#include <string.h>

/* An instruction whose opcode starts with `start` and contains `part` needs `version`, on the targets below
 * `below_capability` if that is set. Each row is one of the PTX ISA's notes. */
static const struct {
    const char *start, *part;
    int version, below_capability;
} later_instructions[] = {
    {"cvt.", "e4m3x2", 81, .below_capability = 90},
    {"cvt.", "e5m2x2", 81, .below_capability = 90},
    {"st.async.", "", .version = 81},
    {"mma.", ".e4m3", .version = 84},
    {"mma.", ".e5m2", .version = 84},
    {"mma.sp::", "", .version = 85},
    {"wgmma.", ".sp.", .version = 82},
    {"wgmma.", ".s8.u8", .version = 84},
    {"wgmma.", ".u8.s8", .version = 84},
};

enum { LARGE_PARAMETERS_VERSION = 81, SMALL_PARAMETER_BYTES = 4096 };

static bool has_instruction(const char *code, const char *start, const char *part)
{
    for (const char *at = strstr(code, start); at; at = strstr(at + 1, start)) {
        if (at > code && !strchr(" \t\n{;", at[-1]))
            continue;
        for (const char *in = at; !strchr(" \t\n;", *in); in++) {
            if (strncmp(in, part, strlen(part)) == 0)
                return true;
        }
    }
    return false;
}

static bool has_large_parameters(const Entry *entry)
{
    int bytes = 0;
    FOR_EACH (argument, &entry->arguments)
        bytes = argument->kind == ARGUMENT_MAP ? round_up(bytes, TENSOR_MAP_ALIGNMENT) + TENSOR_MAP_BYTES : bytes + 8;
    return bytes > SMALL_PARAMETER_BYTES;
}

static int needed_version(const char *code, const Target *target, const Variant *variants, int count)
{
    int version = target->ptx_version;
    for (int i = 0; i < LENGTH(later_instructions); i++) {
        int below = later_instructions[i].below_capability;
        if (later_instructions[i].version > version && (!below || target->capability < below) &&
            has_instruction(code, later_instructions[i].start, later_instructions[i].part))
            version = later_instructions[i].version;
    }
    for (int i = 0; i < count; i++) {
        FOR_EACH (entry, &variants[i].entries)
            version = has_large_parameters(entry) ? most(version, LARGE_PARAMETERS_VERSION) : version;
    }
    return version;
}

void put_with_version(Text *out, const char *code, const Target *target, const Variant *variants, int count)
{
    int version = needed_version(code, target, variants, count);
    const char *line = strstr(code, "\n.version ");
    text_append(out, code, (size_t)(line - code));
    text_format(out, "\n.version %d.%d", version / 10, version % 10);
    text_put(out, strchr(line + 1, '\n'));
}
