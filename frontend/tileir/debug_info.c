/* The debug section, which ties each instruction to a file, line and column.
 *
 * A span needs its file's text. The file is read if it is still there, and blank lines stand in for what is missing, so
 * a message always has the right name and line. A relative name starts from the bytecode's folder. */
#include "frontend/tileir/decoder.h"

#include <string.h>

enum { DEBUG_LOCATION = 4, DEBUG_CALL_SITE = 6 };
enum { PLACE_BYTES = 8, START_BYTES = 4 };

/* A place past these counts as none. */
enum { MAX_SOURCE_FILES = 64, MAX_LINE = 1 << 17, MAX_CALL_DEPTH = 64, MAX_SPAN_BYTES = 200 };

typedef struct SourceFile {
    const char *name;
    uint32_t last_line; /* that any place names */
    const Source *source;
    VEC(uint32_t) line_starts;
} SourceFile;

/* A line and column in a file; or a call that was inlined; or, when all zero, anything else. */
typedef struct Location {
    SourceFile *file;
    uint32_t line;
    uint64_t column; /* in bytes, from 0 */
    int callee, caller;
} Location;

struct DebugInfo {
    Cursor starts, places; /* where each function's places begin, and those of all functions */
    Location *locations;   /* by id, from 1 */
    int location_count;
    SourceFile files[MAX_SOURCE_FILES];
    int file_count;
};

static SourceFile *file_named(DebugInfo *debug, const char *name)
{
    for (int i = 0; i < debug->file_count; i++) {
        if (debug->files[i].name == name)
            return &debug->files[i];
    }
    if (debug->file_count == MAX_SOURCE_FILES)
        return NULL;
    debug->files[debug->file_count].name = name;
    return &debug->files[debug->file_count++];
}

static Location decode_location(Decoder *d, Cursor c)
{
    uint64_t tag = take_varint(&c);
    if (tag == DEBUG_CALL_SITE) {
        int callee = take_index(&c, d->debug->location_count, "place");
        return (Location){.callee = callee, .caller = take_index(&c, d->debug->location_count, "place")};
    }
    if (tag != DEBUG_LOCATION)
        return (Location){0};
    take_varint(&c); /* its scope */
    SourceFile *file = file_named(d->debug, take_string(d, &c));
    uint64_t line = take_varint(&c), column = take_varint(&c);
    if (!file || line < 1 || line > MAX_LINE)
        return (Location){0};
    file->last_line = line > file->last_line ? (uint32_t)line : file->last_line;
    return (Location){file, (uint32_t)line, .column = column};
}

static Cursor take_array(Cursor *c, uint64_t item_bytes, const char *things)
{
    uint64_t count = (uint64_t)take_count(c, MAX_TABLE_ENTRIES, things);
    take_padding(c, item_bytes);
    return take_bytes(c, count * item_bytes, c->what);
}

void decode_debug_info(Decoder *d, Cursor section)
{
    DebugInfo *debug = d->debug = NEW(d->arena, DebugInfo);
    debug->starts = debug->places = section;
    if (!cursor_left(&section))
        return;
    debug->starts = take_array(&section, START_BYTES, "functions");
    debug->places = take_array(&section, PLACE_BYTES, "places");
    Table table = take_table(&section, 4, "places");
    debug->location_count = table.count + 1;
    debug->locations = NEW_ARRAY(d->arena, Location, debug->location_count);
    for (int i = 0; i < table.count; i++)
        debug->locations[i + 1] = decode_location(d, table_entry(&table, i));
}

Cursor function_places(Decoder *d, Cursor *c)
{
    Cursor starts = d->debug->starts, places = d->debug->places;
    uint64_t number = take_varint(c);
    if (number < 1 || number > cursor_left(&starts) / START_BYTES)
        return take_bytes(&places, 0, places.what);
    take_bytes(&starts, (number - 1) * START_BYTES, starts.what);
    take_bytes(&places, take_fixed(&starts, START_BYTES) * PLACE_BYTES, places.what);
    return places;
}

/* The name goes into messages, so it holds no control character. */
static const char *source_path(Decoder *d, const char *name)
{
    enum { MAX_PATH_BYTES = 4096 };
    const char *own = d->bytecode->path, *slash = strrchr(own, '/');
    int folder = slash && *name != '/' && *name != '<' ? (int)(slash + 1 - own) : 0;
    char *path = arena_format(d->arena, "%.*s%.*s", folder, own, MAX_PATH_BYTES, name);
    for (char *at = path + folder; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    return path;
}

static void load_source(Decoder *d, SourceFile *file)
{
    const char *path = source_path(d, file->name), *bytes = "";
    size_t length = 0;
    Text text = {.arena = d->arena};
    if (d->input->read && !d->input->read(d->input->context, d->arena, path, &bytes, &length)) {
        text_append(&text, bytes, length);
        PUSH(d->arena, &d->bytecode->source_paths, path);
    }
    PUSH(d->arena, &file->line_starts, 0);
    for (uint32_t at = 0; (uint32_t)file->line_starts.count < file->last_line; at++) {
        if (at == text.length)
            text_put(&text, "\n");
        if (text.data[at] == '\n' || (text.data[at] == '\r' && text_string(&text)[at + 1] != '\n'))
            PUSH(d->arena, &file->line_starts, at + 1);
    }
    Source *source = NEW(d->arena, Source);
    *source = (Source){path, text_string(&text), text.length};
    file->source = source;
}

/* The bytecode gives only where an expression starts. Outside its own brackets, a line's end, a comment, a comma or a
 * closing bracket is taken to end it. */
static uint32_t expression_length(const char *start)
{
    uint32_t length = 0;
    for (int depth = 0; length < MAX_SPAN_BYTES && !strchr(depth ? "" : "\r\n,)]#", start[length]); length++)
        depth += (strchr("([", start[length]) != NULL) - (strchr(")]", start[length]) != NULL);
    return length;
}

static Span span_of(Decoder *d, const Location *location)
{
    enum { MAX_COLUMN = 1024 };
    SourceFile *file = location->file;
    if (!file->source)
        load_source(d, file);
    const char *text = file->source->text;
    Span span = {file->source, file->line_starts.items[location->line - 1], .line = location->line};
    for (uint64_t column = 0; column < location->column && column < MAX_COLUMN; column++)
        span.offset += !strchr("\r\n", text[span.offset]);
    span.length = expression_length(text + span.offset);
    return span;
}

Span take_place(Decoder *d, Cursor *places, Span home)
{
    const DebugInfo *debug = d->debug;
    uint64_t id = cursor_left(places) ? take_fixed(places, PLACE_BYTES) : 0;
    if (id && id >= (uint64_t)debug->location_count)
        cursor_damaged(places, "a place is not in its table");
    const Location *chosen = NULL;
    for (int depth = 0; id && !d->file.failed && depth < MAX_CALL_DEPTH; depth++) {
        const Location *site = &debug->locations[id], *inner = site->callee ? &debug->locations[site->callee] : site;
        chosen = inner->file ? inner : chosen;
        id = inner->file && inner->file->source == home.source ? 0 : (uint64_t)site->caller;
    }
    return chosen ? span_of(d, chosen) : home;
}
