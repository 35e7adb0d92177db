/* The launch gives warps and shared memory, the text of the PTX its instructions, and ptxas the rest. */
#include "src/driver/stats.h"

#include "src/driver/variants.h"
#include "src/support/ptxas.h"

#include <stdlib.h>
#include <string.h>

enum { STATS_VERSION = 1 };

typedef VEC(const char *) Opcodes;

static const char *after_any(const char *at, const char *stops)
{
    at += strcspn(at, stops);
    return *at ? at + 1 : at;
}

/* The opcode of each instruction in the block that opens at `at`, without its modifiers. */
static Opcodes scan_opcodes(Arena *arena, const char *at)
{
    Opcodes opcodes = {0};
    int depth = 0;
    do {
        at += strspn(at, " \t\n");
        size_t word = strcspn(at, " \t\n.:;");
        if (*at == '{' || *at == '}') {
            depth += *at++ == '{' ? 1 : -1;
        } else if (*at == '/') {
            at = after_any(at, "\n");
        } else if (*at == '.') {
            at = after_any(at, ";\n");
        } else if (*at == '@' || at[word] == ':') { /* a predicate or a label */
            at = after_any(at, " \t\n:");
        } else {
            if (word)
                PUSH(arena, &opcodes, arena_string(arena, at, word));
            at = after_any(at, ";");
        }
    } while (*at && depth > 0);
    return opcodes;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void write_opcodes(Arena *arena, const char *ptx, const char *symbol, Text *out)
{
    const char *entry = strstr(ptx, arena_format(arena, ".entry %s(", symbol));
    const char *body = entry ? strchr(entry, '{') : NULL;
    Opcodes opcodes = body ? scan_opcodes(arena, body) : (Opcodes){0};
    if (opcodes.count)
        qsort(opcodes.items, (size_t)opcodes.count, sizeof *opcodes.items, compare_strings);

    text_format(out, ", \"ptx_instructions\": %d,\n       \"ptx_opcodes\": {", opcodes.count);
    for (int first = 0, end = 0; first < opcodes.count; first = end) {
        while (end < opcodes.count && strcmp(opcodes.items[first], opcodes.items[end]) == 0)
            end++;
        text_put(out, first ? ", " : "");
        text_quote(out, opcodes.items[first]);
        text_format(out, ": %d", end - first);
    }
    text_put(out, "}");
}

/* A negative number is one that is not known. */
static void write_number(Text *out, const char *key, long number)
{
    if (number < 0)
        text_format(out, ", \"%s\": null", key);
    else
        text_format(out, ", \"%s\": %ld", key, number);
}

static void write_entry(Arena *arena, const Entry *entry, const char *ptx, const Assembly *assembly, Text *out)
{
    EntryUsage usage = ptxas_usage(arena, assembly, entry->symbol);
    text_put(out, "      {\"symbol\": ");
    text_quote(out, entry->symbol);
    write_number(out, "warps", attr_int(entry->launch, ATTR_WARPS, -1));
    write_number(out, "shared_bytes", attr_int(entry->launch, ATTR_SHARED_BYTES, 0));
    write_number(out, "registers", usage.registers);
    write_number(out, "spill_bytes", usage.spill_bytes);
    write_number(out, "stack_bytes", usage.stack_bytes);
    write_number(out, "machine_instructions", usage.instructions);
    write_opcodes(arena, ptx, entry->symbol, out);
    text_put(out, "}");
}

bool stats_write(Arena *arena, Diagnostics *diagnostics, const Target *target, const Variant *variants, int count,
                 const char *ptx, Text *out)
{
    Assembly assembly;
    if (!ptxas_run(arena, diagnostics, target, ptx, &assembly))
        return false;
    text_format(out, "{\n  \"version\": %d, \"target\": \"%s\"", STATS_VERSION, target->name);
    write_number(out, "ptxas_remarks", assembly.log ? ptxas_remarks(&assembly) : -1);
    text_put(out, ",\n  \"variants\": [");
    for (const Variant *variant = variants; variant < variants + count; variant++) {
        text_format(out, "%s\n    {\"kernel\": ", variant == variants ? "" : ",");
        text_quote(out, variant->kernel->name);
        text_format(out, ", \"variant\": \"%s\", \"entries\": [",
                    variant_has_facts(variant->kernel) ? "fast" : "general");
        FOR_EACH (entry, &variant->entries) {
            text_put(out, entry == variant->entries.items ? "\n" : ",\n");
            write_entry(arena, entry, ptx, &assembly, out);
        }
        text_put(out, "]}");
    }
    text_put(out, "\n  ]\n}\n");
    return true;
}
