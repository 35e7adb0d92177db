/* Reads and writes tuning files. A merge edits the text, so that a file under version control changes no more than it
 * must. */
#include "src/driver/tuning_file.h"

#include "ir/support/scanner.h"
#include "src/support/file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 16, MAX_NAMES = 512 /* in one list */ };

static const char *knob_value_of(KnobValues knobs, const char *name)
{
    FOR_EACH (knob, &knobs) {
        if (strcmp(knob->name, name) == 0)
            return knob->value;
    }
    return NULL;
}

const int64_t *extent_value_of(ExtentValues shape, const char *name)
{
    FOR_EACH (extent, &shape) {
        if (strcmp(extent->name, name) == 0)
            return &extent->value;
    }
    return NULL;
}

/* value = "[" [value {"," value}] "]" | WORD ["(" value ")"] */
static void read_value_into(Scanner *s, int depth, Text *out)
{
    if (depth == MAX_DEPTH) {
        scan_fail(s, scan_here(s), "a value may be nested %d deep at most", MAX_DEPTH);
    } else if (scan_accept(s, "[")) {
        text_put(out, "[");
        for (int count = 0; !s->failed && !scan_accept(s, "]"); count++) {
            if (count)
                scan_expect(s, ",");
            text_put(out, count ? ", " : "");
            read_value_into(s, depth + 1, out);
        }
        text_put(out, "]");
    } else {
        text_put(out, scan_word(s, "+-.", "a value"));
        if (!scan_accept(s, "("))
            return;
        text_put(out, "(");
        read_value_into(s, depth + 1, out);
        scan_expect(s, ")");
        text_put(out, ")");
    }
}

static const char *read_value(Scanner *s)
{
    Text value = {.arena = s->arena};
    scan_expect(s, "=");
    read_value_into(s, 0, &value);
    return text_string(&value);
}

static void check_name(Scanner *s, Span start, bool repeated, int count)
{
    if (repeated)
        scan_fail(s, scan_since(s, start), "this name is given twice");
    if (count == MAX_NAMES)
        scan_fail(s, start, "a list may have %d names at most", MAX_NAMES);
}

/* knobs = NAME "=" value {"," NAME "=" value} */
static void read_knobs(Scanner *s, KnobValues *knobs)
{
    do {
        Span start = scan_here(s);
        const char *name = scan_word(s, "", "a knob");
        check_name(s, start, knob_value_of(*knobs, name), knobs->count);
        PUSH(s->arena, knobs, (KnobValue){name, read_value(s)});
    } while (scan_accept(s, ","));
}

/* shape = NAME "=" NUMBER {"," NAME "=" NUMBER} */
static void read_shape(Scanner *s, ExtentValues *shape)
{
    do {
        Span start = scan_here(s);
        const char *name = scan_word(s, "", "an extent");
        check_name(s, start, extent_value_of(*shape, name), shape->count);
        scan_expect(s, "=");
        PUSH(s->arena, shape, (ExtentValue){name, scan_integer(s, 0, INT64_MAX, "an extent's value")});
    } while (scan_accept(s, ","));
}

/* ("grid" NUMBER | "grids") "with" NAME "=" value {"," NAME "=" value} */
static void read_grid(Scanner *s, int grid, Schedule *schedule)
{
    scan_expect(s, "with");
    do {
        Span start = scan_here(s);
        const char *name = scan_word(s, "", "an option");
        const char *fault = schedule_add(s->arena, schedule, grid, name, read_value(s));
        if (fault)
            scan_fail(s, scan_since(s, start), "%s", fault);
    } while (scan_accept(s, ","));
}

static bool read_detail(Scanner *s, TuningEntry *entry)
{
    if (scan_accept(s, "knobs"))
        read_knobs(s, &entry->knobs);
    else if (scan_accept(s, "grid"))
        read_grid(s, (int)scan_integer(s, 1, INT_MAX, "a grid's number"), &entry->schedule);
    else if (scan_accept(s, "grids"))
        read_grid(s, ALL_GRIDS, &entry->schedule);
    else if (scan_accept(s, "measured"))
        entry->measured = scan_string(s);
    else
        return false;
    return true;
}

/* entry = "kernel" NAME ["<" knobs ">"] "on" TARGET ["for" shape] {detail}, a line each */
static TuningEntry read_entry(Scanner *s)
{
    TuningEntry entry = {.span = scan_here(s)};
    if (!scan_accept(s, "kernel"))
        scan_expected(s, "`kernel`, `knobs`, `grid` or `measured`");
    entry.kernel = scan_word(s, "", "a kernel's name");
    if (scan_accept(s, "<")) {
        read_knobs(s, &entry.fixed);
        scan_expect(s, ">");
    }
    scan_expect(s, "on");
    entry.target = scan_word(s, "", "a target");
    if (scan_accept(s, "for"))
        read_shape(s, &entry.shape);
    do {
        entry.span = scan_since(s, entry.span);
        scan_line_end(s);
    } while (read_detail(s, &entry));
    return entry;
}

static bool read_entries(Arena *arena, Diagnostics *diagnostics, const Source *source, TuningFile *file)
{
    *file = (TuningFile){.source = source};
    Scanner s = scanner_start(arena, diagnostics, source);
    if (!scan_accept(&s, "tilec") || !scan_accept(&s, "tuning"))
        scan_fail(&s, scan_here(&s), "this is no tuning file: one starts with `tilec tuning %d`", TUNING_VERSION);
    Span at = scan_here(&s);
    int64_t version = scan_integer(&s, 1, INT_MAX, "a version");
    if (version > TUNING_VERSION)
        scan_fail(&s, at, "the file has version %" PRId64 ", but this tilec reads up to version %d: use a newer one",
                  version, TUNING_VERSION);
    scan_line_end(&s);
    while (!scan_at_end(&s))
        PUSH(arena, &file->entries, read_entry(&s));
    return !s.failed;
}

bool tuning_read(Arena *arena, Diagnostics *diagnostics, const char *path, TuningFile *file)
{
    char *bytes;
    size_t length;
    const char *fault = file_read(arena, path, MAX_TUNING_BYTES, &bytes, &length);
    if (fault) {
        report_error(diagnostics, (Span){0}, "cannot read '%s': %s", path, fault);
        return false;
    }
    const Source *source = file_source(arena, path, bytes, length);
    free(bytes);
    return read_entries(arena, diagnostics, source, file);
}

static void write_knobs(Text *out, const char *before, KnobValues knobs, const char *after)
{
    FOR_EACH (knob, &knobs)
        text_format(out, "%s%s = %s", knob == knobs.items ? before : ", ", knob->name, knob->value);
    text_put(out, knobs.count ? after : "");
}

/* Without its last line end. */
static void write_entry(Text *out, const TuningEntry *entry)
{
    text_format(out, "kernel %s", entry->kernel);
    write_knobs(out, "<", entry->fixed, ">");
    text_format(out, " on %s", entry->target);
    FOR_EACH (extent, &entry->shape)
        text_format(out, "%s%s = %" PRId64, extent == entry->shape.items ? " for " : ", ", extent->name, extent->value);
    write_knobs(out, "\n    knobs ", entry->knobs, "");
    FOR_EACH (option, &entry->schedule) {
        if (option == entry->schedule.items || option->grid != option[-1].grid)
            text_format(out, option->grid == ALL_GRIDS ? "\n    grids with" : "\n    grid %d with", option->grid);
        else
            text_put(out, ",");
        text_format(out, " %s = %s", attr_info[option->key].name, option->value);
    }
    if (entry->measured) {
        text_put(out, "\n    measured ");
        text_quote(out, entry->measured);
    }
}

static bool same_subject(const TuningEntry *a, const TuningEntry *b)
{
    bool same = strcmp(a->kernel, b->kernel) == 0 && strcmp(a->target, b->target) == 0 &&
                a->fixed.count == b->fixed.count && a->shape.count == b->shape.count;
    FOR_EACH (knob, &a->fixed)
        same = same && knob_value_of(b->fixed, knob->name) && !strcmp(knob_value_of(b->fixed, knob->name), knob->value);
    FOR_EACH (extent, &a->shape)
        same = same && extent_value_of(b->shape, extent->name) &&
               *extent_value_of(b->shape, extent->name) == extent->value;
    return same;
}

const char *tuning_merge(Arena *arena, const TuningFile *file, const TuningEntry *entry)
{
    Text out = {.arena = arena};
    const char *old = file->source ? file->source->text : arena_format(arena, "tilec tuning %d\n", TUNING_VERSION);
    FOR_EACH (each, &file->entries) {
        if (!same_subject(each, entry))
            continue;
        text_append(&out, old, each->span.offset);
        write_entry(&out, entry);
        text_put(&out, old + each->span.offset + each->span.length);
        return text_string(&out);
    }
    text_format(&out, "%s%s\n", old, has_suffix(old, "\n") ? "" : "\n");
    write_entry(&out, entry);
    text_put(&out, "\n");
    return text_string(&out);
}
