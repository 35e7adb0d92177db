#include "frontend/tileir/byte_cursor.h"

#include <inttypes.h>

enum { PADDING_BYTE = 0xcb };

static void fail(Cursor *c, const char *prefix, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

static void fail(Cursor *c, const char *prefix, const char *format, va_list arguments)
{
    ByteFile *file = c->file;
    file->failed = true;
    report_error(file->diagnostics, (Span){0}, "cannot read '%s': %s%s", file->path, prefix,
                 arena_vformat(file->arena, format, arguments));
}

void cursor_refuse(Cursor *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!c->file->failed)
        fail(c, "", format, arguments);
    va_end(arguments);
}

void cursor_damaged(Cursor *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!c->file->failed)
        fail(c, arena_format(c->file->arena, "it is damaged near byte %td: ", c->at - c->file->start), format,
             arguments);
    va_end(arguments);
}

Cursor take_bytes(Cursor *c, uint64_t length, const char *what)
{
    if (length > cursor_left(c)) {
        cursor_damaged(c, "%s ends too soon", c->what);
        length = 0;
    }
    c->at += length;
    return (Cursor){c->file, c->at - length, c->at, what};
}

uint64_t take_fixed(Cursor *c, int bytes)
{
    Cursor taken = take_bytes(c, (uint64_t)bytes, c->what);
    uint64_t number = 0;
    while (taken.end > taken.at)
        number = number << 8 | *--taken.end;
    return number;
}

uint64_t take_varint(Cursor *c)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = take_fixed(c, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < (shift == 63 ? 2 : 0x80))
            return c->file->failed ? 0 : number;
    }
    cursor_damaged(c, "a number has more than 64 bits");
    return 0;
}

int take_count(Cursor *c, int limit, const char *things)
{
    uint64_t count = take_varint(c);
    if (count > cursor_left(c))
        cursor_damaged(c, "%s is too short for %" PRIu64 " %s", c->what, count, things);
    else if (count > (uint64_t)limit)
        cursor_refuse(c, "it has %" PRIu64 " %s, and the limit is %d", count, things, limit);
    return c->file->failed ? 0 : (int)count;
}

int take_index(Cursor *c, int count, const char *thing)
{
    uint64_t index = take_varint(c);
    if (index >= (uint64_t)count)
        cursor_damaged(c, "there is no %s %" PRIu64, thing, index);
    return c->file->failed ? 0 : (int)index;
}

Numbers take_numbers(Cursor *c, int bytes)
{
    int count = take_count(c, MAX_LISTED_AXES, "axes in a list");
    int64_t *items = NEW_ARRAY(c->file->arena, int64_t, count);
    for (int i = 0, unused_bits = 64 - 8 * bytes; i < count; i++)
        items[i] = (int64_t)(take_fixed(c, bytes) << unused_bits) >> unused_bits;
    return (Numbers){items, count};
}

void take_padding(Cursor *c, uint64_t alignment)
{
    if (!alignment || alignment & (alignment - 1))
        cursor_damaged(c, "an alignment of %" PRIu64 " is no power of two", alignment);
    while (!c->file->failed && (uint64_t)(c->at - c->file->start) & (alignment - 1)) {
        if (take_fixed(c, 1) != PADDING_BYTE)
            cursor_damaged(c, "padding is missing");
    }
}

void expect_end(Cursor *c)
{
    if (cursor_left(c))
        cursor_damaged(c, "%s goes on past its end", c->what);
}

Table take_table(Cursor *c, int offset_bytes, const char *things)
{
    Table table = {*c, *c, .offset_bytes = offset_bytes};
    table.count = cursor_left(c) ? take_count(c, MAX_TABLE_ENTRIES, things) : 0;
    if (!table.count)
        return table;
    take_padding(c, (uint64_t)offset_bytes);
    table.offsets = take_bytes(c, (uint64_t)table.count * (uint64_t)offset_bytes, c->what);
    table.entries = take_bytes(c, cursor_left(c), c->what);

    Cursor offsets = table.offsets;
    for (uint64_t last = 0; cursor_left(&offsets);) {
        uint64_t offset = take_fixed(&offsets, offset_bytes);
        if (offset < last || offset > cursor_left(&table.entries))
            cursor_damaged(&offsets, "the offsets of its %s are out of order, or past %s", things, c->what);
        last = offset;
    }
    return table;
}

Cursor table_entry(const Table *table, int index)
{
    Cursor offsets = table->offsets, entry = table->entries;
    take_bytes(&offsets, (uint64_t)index * (uint64_t)table->offset_bytes, offsets.what);
    uint64_t start = take_fixed(&offsets, table->offset_bytes);
    uint64_t end = cursor_left(&offsets) ? take_fixed(&offsets, table->offset_bytes) : cursor_left(&entry);
    take_bytes(&entry, start, entry.what);
    return take_bytes(&entry, end - start, entry.what);
}
