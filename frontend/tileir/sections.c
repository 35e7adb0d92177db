/* The outside of a bytecode file: its header, its sections and its list of functions. Functions come before the tables
 * that they refer to, so all the sections are found first. */
#include "frontend/tileir/decoder.h"

#include "frontend/tileir/entry_signature.h"
#include "ir/support/name_table.h"

#include <string.h>

enum { END, STRINGS, FUNCTIONS, DEBUG_INFO, CONSTANTS, TYPES, GLOBALS, PRODUCER, SECTION_COUNT };
enum { SECTION_IS_ALIGNED = 0x80 };
enum { FUNCTION_IS_ENTRY = 2, FUNCTION_HAS_HINTS = 4 };
enum { USES_PREVIEW_FEATURES = 1 };

const char *take_string(Decoder *d, Cursor *c)
{
    int index = take_index(c, d->strings.count, "string");
    if (d->file.failed)
        return "";
    if (!d->decoded_strings[index]) {
        Cursor entry = table_entry(&d->strings, index);
        d->decoded_strings[index] = arena_string(d->arena, (const char *)entry.at, cursor_left(&entry));
    }
    return d->decoded_strings[index];
}

ByteRange take_constant(Decoder *d, Cursor *c)
{
    Cursor entry = table_entry(&d->constants, take_index(c, d->constants.count, "constant"));
    Cursor data = take_bytes(&entry, take_varint(&entry), entry.what);
    return (ByteRange){data.at, cursor_left(&data)};
}

static void decode_header(Decoder *d, Cursor *c)
{
    static const char magic[] = "\x7fTileIR";
    if (cursor_left(c) < sizeof magic || memcmp(c->at, magic, sizeof magic) != 0)
        cursor_refuse(c, "it is not Tile IR bytecode");
    take_bytes(c, sizeof magic, c->what);
    int major = (int)take_fixed(c, 1), minor = (int)take_fixed(c, 1);
    uint64_t tag = take_fixed(c, 2);

    bool newer = major > MAJOR_VERSION || (major == MAJOR_VERSION && minor > NEWEST_MINOR_VERSION);
    if (newer || major < MAJOR_VERSION || minor < OLDEST_MINOR_VERSION)
        cursor_refuse(c,
                      "it is Tile IR %d.%d, which is too %s: this tilec reads %d.%d to %d.%d. Export it with "
                      "bytecode_version=\"%d.%d\"",
                      major, minor, newer ? "new" : "old", MAJOR_VERSION, OLDEST_MINOR_VERSION, MAJOR_VERSION,
                      NEWEST_MINOR_VERSION, MAJOR_VERSION, newer ? NEWEST_MINOR_VERSION : OLDEST_MINOR_VERSION);
    if (tag == USES_PREVIEW_FEATURES)
        cursor_refuse(c, "tilec does not support Tile IR's preview features");
    if (tag)
        cursor_refuse(c, "its version, %d.%d.%d, is not a released one", major, minor, (int)tag);
    d->minor_version = minor;
}

/* One that is absent is left empty. */
static void find_sections(Cursor *c, Cursor *sections)
{
    static const char *const names[SECTION_COUNT] = {
        [STRINGS] = "the string section",     [FUNCTIONS] = "the function section", [DEBUG_INFO] = "the debug section",
        [CONSTANTS] = "the constant section", [TYPES] = "the type section",         [GLOBALS] = "the global section",
        [PRODUCER] = "the producer section",
    };
    bool found[SECTION_COUNT] = {0};
    for (int id = 0; id < SECTION_COUNT; id++)
        sections[id] = take_bytes(c, 0, names[id]);
    for (int byte; (byte = (int)take_fixed(c, 1)) != END;) {
        int id = byte & ~SECTION_IS_ALIGNED;
        if (id == END || id >= SECTION_COUNT || found[id]) {
            cursor_damaged(c, "section %d is unknown, or comes twice", id);
            return;
        }
        uint64_t length = take_varint(c);
        if (byte & SECTION_IS_ALIGNED)
            take_padding(c, take_varint(c));
        sections[id] = take_bytes(c, length, names[id]);
        found[id] = true;
    }
    expect_end(c);
}

static void decode_function(Decoder *d, Cursor *c, Span whole_file)
{
    Function function = {.symbol = take_string(d, c)};
    const DecodedType *type = take_type(d, c);
    uint64_t flags = take_fixed(c, 1);
    if (type->tag != TAG_FUNCTION)
        cursor_damaged(c, "a function has the type of something else");
    if (!(flags & FUNCTION_IS_ENTRY))
        cursor_refuse(c, "tilec does not support functions other than entries");

    Cursor places = function_places(d, c);
    function.span = take_place(d, &places, whole_file);
    if (d->minor_version >= 5 || flags & FUNCTION_HAS_HINTS)
        skip_attribute(d, c);
    if (d->minor_version >= 5)
        skip_attribute(d, c); /* the parameters' attributes */
    Cursor body = take_bytes(c, take_varint(c), "a function");
    decode_body(d, &body, &places, type, &function);
    PUSH(d->arena, &d->bytecode->functions, function);
}

static const char *as_identifier(Arena *arena, const char *symbol, size_t length)
{
    enum { MAX_NAME_BYTES = 200 };
    char *name = arena_format(arena, "%s%.*s", length && (*symbol < '0' || *symbol > '9') ? "" : "_",
                              length < MAX_NAME_BYTES ? (int)length : MAX_NAME_BYTES, symbol);
    for (char *at = name; *at; at++) {
        if (!is_name_character(*at))
            *at = '_';
    }
    return name;
}

/* A kernel is named like its Python function. If a file has that for several signatures, the later ones get numbers. */
static void name_functions(Arena *arena, Bytecode *bytecode)
{
    NameTable taken = {0};
    FOR_EACH (function, &bytecode->functions) {
        const char *plain = as_identifier(arena, function->symbol, unmangled_length(arena, function->symbol));
        function->name = plain;
        for (int number = 2; name_find(&taken, function->name); number++)
            function->name = arena_format(arena, "%s_%d", plain, number);
        *name_entry(arena, &taken, function->name, strlen(function->name)) = function;
    }
}

static void decode_sections(Decoder *d, Cursor *sections)
{
    d->strings = take_table(&sections[STRINGS], 4, "strings");
    d->types = take_table(&sections[TYPES], 4, "types");
    d->constants = take_table(&sections[CONSTANTS], 8, "constants");
    d->decoded_strings = NEW_ARRAY(d->arena, const char *, d->strings.count);
    d->decoded_types = NEW_ARRAY(d->arena, const DecodedType *, d->types.count);
    decode_debug_info(d, sections[DEBUG_INFO]);

    Source *file = NEW(d->arena, Source);
    *file = (Source){d->bytecode->path, "", 0};
    Cursor *functions = &sections[FUNCTIONS];
    int count = cursor_left(functions) ? take_count(functions, MAX_FUNCTIONS, "functions") : 0;
    for (int i = 0; i < count && !d->file.failed; i++)
        decode_function(d, functions, (Span){file, .line = 1});
    expect_end(functions);
}

const Bytecode *bytecode_decode(Arena *arena, Diagnostics *diagnostics, const SourceInput *input)
{
    Bytecode *bytecode = NEW(arena, Bytecode);
    bytecode->path = arena_string(arena, input->path, strlen(input->path));
    size_t length = input->length <= MAX_BYTECODE_BYTES ? input->length : 0;
    const uint8_t *bytes = (const uint8_t *)arena_string(arena, input->bytes, length);
    Decoder d = {arena, {arena, diagnostics, bytecode->path, .start = bytes}, input, .bytecode = bytecode};
    Cursor c = {&d.file, bytes, bytes + length, "the file"}, sections[SECTION_COUNT];
    if (length < input->length)
        cursor_refuse(&c, "it is larger than the limit of %d MiB", MAX_BYTECODE_BYTES >> 20);

    decode_header(&d, &c);
    find_sections(&c, sections);
    decode_sections(&d, sections);
    name_functions(arena, bytecode);
    return d.file.failed ? NULL : bytecode;
}

const char *bytecode_kernel(const Bytecode *bytecode, int index)
{
    return index < bytecode->functions.count ? bytecode->functions.items[index].name : NULL;
}

const char *bytecode_source_path(const Bytecode *bytecode, int index)
{
    return index < bytecode->source_paths.count ? bytecode->source_paths.items[index] : NULL;
}
