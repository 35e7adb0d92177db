#include "src/explain/trace.h"

#include <stdlib.h>
#include <string.h>

static const char blanks[] = " \t";

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Lines that are there only for a debugger, or that LLVM puts around inline PTX. */
static bool is_clutter(const char *line)
{
    static const char *const starts[] = {".loc\t", "$L__tmp", "$L__func_", "// begin inline", "// end inline"};
    for (int i = 0; i < LENGTH(starts); i++) {
        if (starts_with(line, starts[i]))
            return true;
    }
    return !*line;
}

void trace_entry(Arena *arena, const char *ptx, const Kernel *kernel, const Entry *entry, PrintedLines *lines)
{
    const Op **by_line = NEW_ARRAY(arena, const Op *, kernel->ids + 1);
    FOR_NESTED_OPS (op, kernel->body)
        by_line[op->id + 1] = op;

    const char *at = strstr(ptx, arena_format(arena, ".visible .entry %s(", entry->symbol));
    const Op *op = entry->launch;
    for (int depth = 0, ended = false; at && *at && !ended;) {
        size_t length = strcspn(at, "\n");
        const char *line = arena_string(arena, at, length), *words = line + strspn(line, blanks);
        at += length + (at[length] == '\n');
        if (starts_with(words, ".loc\t")) {
            unsigned long number = strtoul(strchr(words, ' '), NULL, 10);
            op = number <= (unsigned long)kernel->ids ? by_line[number] : NULL;
        }
        if (!is_clutter(words))
            PUSH(arena, lines, (PrintedLine){line, op});
        for (const char *c = words; *c; c++) {
            depth += (*c == '{') - (*c == '}');
            ended = *c == '}' && depth == 0;
        }
    }
}

const char *line_opcode(Arena *arena, const char *line)
{
    line += strspn(line, " \t{");
    if (*line == '@') {
        line += strcspn(line, blanks);
        line += strspn(line, blanks);
    }
    return arena_string(arena, line, *line >= 'a' && *line <= 'z' ? strcspn(line, " \t;") : 0);
}
