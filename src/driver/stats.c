/* The launch gives warps and shared memory, the text of the PTX its instructions, and ptxas the rest. */
#include "src/driver/stats.h"

#include "src/driver/variants.h"
#include "src/support/json.h"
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

static Opcodes sorted_opcodes(Arena *arena, const char *ptx, const char *symbol)
{
    const char *entry = strstr(ptx, arena_format(arena, ".entry %s(", symbol));
    const char *body = entry ? strchr(entry, '{') : NULL;
    Opcodes opcodes = body ? scan_opcodes(arena, body) : (Opcodes){0};
    if (opcodes.count)
        qsort(opcodes.items, (size_t)opcodes.count, sizeof *opcodes.items, compare_strings);
    return opcodes;
}

/* A negative number is one that is not known. */
static void set_number(json_t *object, const char *key, long number)
{
    json_object_set_new(object, key, number < 0 ? json_null() : json_integer(number));
}

static json_t *entry_stats(Arena *arena, const Entry *entry, const char *ptx, const Assembly *assembly)
{
    EntryUsage usage = ptxas_usage(arena, assembly, entry->symbol);
    Opcodes opcodes = sorted_opcodes(arena, ptx, entry->symbol);
    json_t *stats = json_pack("{s:s}", "symbol", entry->symbol), *counts = json_object();
    set_number(stats, "warps", attr_int(entry->launch, ATTR_WARPS, -1));
    set_number(stats, "shared_bytes", attr_int(entry->launch, ATTR_SHARED_BYTES, 0));
    set_number(stats, "registers", usage.registers);
    set_number(stats, "spill_bytes", usage.spill_bytes);
    set_number(stats, "stack_bytes", usage.stack_bytes);
    set_number(stats, "machine_instructions", usage.instructions);
    set_number(stats, "ptx_instructions", opcodes.count);
    FOR_EACH (opcode, &opcodes)
        set_number(counts, *opcode, (long)json_integer_value(json_object_get(counts, *opcode)) + 1);
    json_object_set_new(stats, "ptx_opcodes", counts);
    return stats;
}

static json_t *variant_stats(Arena *arena, const Variant *variant, Suitability suits, const char *ptx,
                             const Assembly *assembly)
{
    json_t *entries = json_array();
    FOR_EACH (entry, &variant->entries)
        json_array_append_new(entries, entry_stats(arena, entry, ptx, assembly));
    return json_pack("{s:s, s:s, s:o}", "kernel", variant->kernel->name, "variant",
                     suits.is_alternative                 ? "alternative"
                     : variant_has_facts(variant->kernel) ? "fast"
                                                          : "general",
                     "entries", entries);
}

bool stats_write(Arena *arena, Diagnostics *diagnostics, const Target *target, const Variant *variants,
                 const Suitability *suits, int count, const char *ptx, Text *out)
{
    Assembly assembly;
    if (!ptxas_run(arena, diagnostics, target, ptx, &assembly))
        return false;
    json_t *stats = json_pack("{s:i, s:s}", "version", STATS_VERSION, "target", target->name), *list = json_array();
    set_number(stats, "ptxas_remarks", assembly.log ? ptxas_remarks(&assembly) : -1);
    for (int i = 0; i < count; i++)
        json_array_append_new(list, variant_stats(arena, &variants[i], suits[i], ptx, &assembly));
    json_object_set_new(stats, "variants", list);
    json_put(out, stats, JSON_INDENT(2));
    text_put(out, "\n");
    json_decref(stats);
    return true;
}
