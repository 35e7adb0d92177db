/* A .safetensors file is the header's length in 8 bytes, the header, and the elements, little-endian and row-major.
 * The header is JSON, such as {"x": {"dtype": "F32", "shape": [3, 4], "data_offsets": [0, 48]}, "__metadata__": {}}.
 * Only the wanted tensor's entry must make sense, so a type that tilec lacks elsewhere in the file does no harm. */
#include "src/tensors/safetensors.h"

#include "src/tensors/cursor.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8, MOST_HEADER_BYTES = 100 * 1000 * 1000, MOST_DEPTH = 32, NAMES_LISTED = 8, SHOWN_BYTES = 80 };

static const char *const type_names[ELEM_COUNT] = {
    [ELEM_BOOL] = "BOOL", [ELEM_I8] = "I8",   [ELEM_I16] = "I16", [ELEM_I32] = "I32",      [ELEM_I64] = "I64",
    [ELEM_U8] = "U8",     [ELEM_U16] = "U16", [ELEM_U32] = "U32", [ELEM_U64] = "U64",      [ELEM_F16] = "F16",
    [ELEM_BF16] = "BF16", [ELEM_F32] = "F32", [ELEM_F64] = "F64", [ELEM_E4M3] = "F8_E4M3", [ELEM_E5M2] = "F8_E5M2",
};

static const char damaged_header[] = "its header is damaged";

/* A string as the header spells it, without its quotes. */
typedef struct Quoted {
    const char *at, *end;
} Quoted;

static bool parse_string(Cursor *s, Quoted *string)
{
    if (!cursor_accept(s, "\""))
        return false;
    for (string->at = s->at; s->at < s->end && *s->at != '"'; s->at++)
        s->at += *s->at == '\\' && s->end - s->at > 1;
    string->end = s->at;
    return cursor_accept(s, "\"");
}

/* The number in a \uXXXX, or -1. */
static long take_code_unit(Quoted *string)
{
    char digits[5] = "";
    if (string->end - string->at < 6 || memcmp(string->at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, string->at + 2, 4);
    string->at += 6;
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* Gives the UTF-8 of the next byte or escape, and its length. That is 0 for a bad escape. */
static int take_character(Quoted *string, char bytes[4])
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (*string->at != '\\') {
        bytes[0] = *string->at++;
        return 1;
    }
    const char *letter = string->at[1] ? strchr(letters, string->at[1]) : NULL;
    if (letter) {
        string->at += 2;
        bytes[0] = meanings[letter - letters];
        return 1;
    }
    long point = take_code_unit(string);
    if (point >= 0xd800 && point < 0xdc00) {
        long low = take_code_unit(string);
        point = low >= 0xdc00 && low < 0xe000 ? 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00) : -1;
    }
    if (point < 0)
        return 0;
    int count = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (int i = count - 1; i > 0; i--, point >>= 6)
        bytes[i] = (char)(0x80 | (point & 0x3f));
    bytes[0] = (char)(count == 1 ? point : 0xf00 >> count | point);
    return count;
}

static bool spells(Quoted string, const char *text)
{
    while (string.at < string.end) {
        char bytes[4];
        int count = take_character(&string, bytes);
        if (!count || !bytes[0] || strncmp(text, bytes, (size_t)count) != 0)
            return false;
        text += count;
    }
    return !*text;
}

/* Short, and safe for a terminal. */
static const char *shown(Arena *arena, Quoted string)
{
    size_t length = (size_t)(string.end - string.at);
    char *text = arena_string(arena, string.at, length < SHOWN_BYTES ? length : SHOWN_BYTES);
    for (char *at = text; *at; at++)
        *at = isprint((unsigned char)*at) ? *at : '?';
    return text;
}

static bool skip_value(Cursor *s, int depth)
{
    Quoted string;
    bool is_object = cursor_accept(s, "{");
    if (is_object || cursor_accept(s, "[")) {
        const char *close = is_object ? "}" : "]";
        for (bool more = true; !cursor_accept(s, close); more = cursor_accept(s, ",")) {
            if (!more || depth == MOST_DEPTH || (is_object && !(parse_string(s, &string) && cursor_accept(s, ":"))) ||
                !skip_value(s, depth + 1))
                return false;
        }
        return true;
    }
    const char *start = s->at;
    while (s->at < s->end && (isalnum((unsigned char)*s->at) || (*s->at && strchr("+-.", *s->at))))
        s->at++;
    return s->at > start || parse_string(s, &string);
}

/* Gives their count, of which the first `most` are kept, or -1. */
static int parse_numbers(Cursor *s, int64_t *numbers, int most)
{
    int count = 0;
    if (!cursor_accept(s, "["))
        return -1;
    for (bool more = true; !cursor_accept(s, "]"); more = cursor_accept(s, ",")) {
        if (!more || !cursor_number(s, count < most ? &numbers[count] : &(int64_t){0}))
            return -1;
        count++;
    }
    return count;
}

typedef struct Entry {
    Quoted type;
    int rank, offset_count; /* -1 until they are read */
    int64_t shape[MAX_RANK], offsets[2];
} Entry;

static bool parse_entry(Cursor *s, Entry *entry)
{
    *entry = (Entry){.rank = -1, .offset_count = -1};
    bool good = cursor_accept(s, "{");
    for (bool more = true; good && !cursor_accept(s, "}"); more = cursor_accept(s, ",")) {
        Quoted key;
        if (!more || !parse_string(s, &key) || !cursor_accept(s, ":"))
            return false;
        if (spells(key, "dtype"))
            good = parse_string(s, &entry->type);
        else if (spells(key, "shape"))
            good = (entry->rank = parse_numbers(s, entry->shape, MAX_RANK)) >= 0;
        else if (spells(key, "data_offsets"))
            good = (entry->offset_count = parse_numbers(s, entry->offsets, 2)) >= 0;
        else
            good = skip_value(s, 0);
    }
    return good && entry->type.at && entry->rank >= 0 && entry->offset_count == 2 &&
           entry->offsets[0] <= entry->offsets[1];
}

static const char *take_entry(Cursor *s, uint64_t data_bytes, Lookup *lookup)
{
    Entry entry;
    if (!parse_entry(s, &entry))
        return damaged_header;
    StoredTensor *tensor = &lookup->tensor;
    *tensor = (StoredTensor){.rank = entry.rank};
    while ((int)tensor->elem < ELEM_COUNT &&
           !(type_names[tensor->elem] && spells(entry.type, type_names[tensor->elem])))
        tensor->elem++;
    if ((int)tensor->elem == ELEM_COUNT)
        return arena_format(s->arena, "its element type is '%s', which tilec lacks", shown(s->arena, entry.type));
    if (entry.rank > MAX_RANK)
        return arena_format(s->arena, "it has more than %d axes", MAX_RANK);
    if ((uint64_t)entry.offsets[1] > data_bytes)
        return arena_format(
            s->arena, "it is cut short: the tensor ends %" PRId64 " bytes after the header, and the file %" PRIu64,
            entry.offsets[1], data_bytes);
    memcpy(tensor->shape, entry.shape, sizeof tensor->shape);
    lookup->offset = (uint64_t)entry.offsets[0];
    return stored_count(s->arena, tensor, (uint64_t)(entry.offsets[1] - entry.offsets[0]));
}

const char *safetensors_find(Arena *arena, const char *json, size_t length, uint64_t data_bytes, Lookup *lookup)
{
    Cursor s = {arena, json, json + length}, wanted = {0};
    Text names = {.arena = arena};
    int count = 0, matches = 0;
    if (!cursor_accept(&s, "{"))
        return "it is not a .safetensors file";
    for (bool more = true; !cursor_accept(&s, "}"); more = cursor_accept(&s, ",")) {
        Quoted key;
        if (!more || !parse_string(&s, &key) || !cursor_accept(&s, ":"))
            return damaged_header;
        if (!spells(key, "__metadata__")) {
            matches += spells(key, lookup->name);
            wanted = !count || spells(key, lookup->name) ? s : wanted;
            if (count++ < NAMES_LISTED)
                text_format(&names, "%s'%s'", count > 1 ? ", " : "", shown(arena, key));
        }
        if (!skip_value(&s, 0))
            return damaged_header;
    }
    if (!cursor_at_end(&s))
        return damaged_header;
    if (matches > 1)
        return arena_format(arena, "it has %d tensors named '%s'", matches, lookup->name);
    if (matches || (count == 1 && lookup->or_only))
        return take_entry(&wanted, data_bytes, lookup);
    if (count > NAMES_LISTED)
        text_format(&names, " and %d more", count - NAMES_LISTED);
    return count ? arena_format(arena, "it has no tensor '%s', only %s; FILE:NAME picks one", lookup->name,
                                text_string(&names))
                 : "it holds no tensor";
}

static const char *read_at(int file, uint64_t offset, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got ? strerror(errno) : "it is cut short";
        done += got < 0 ? 0 : (size_t)got;
    }
    return NULL;
}

static const char *read_open(Arena *arena, int file, size_t limit, Lookup *lookup)
{
    struct stat status;
    unsigned char prefix[LENGTH_BYTES];
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return "it is no regular file";
    const char *fault = read_at(file, 0, prefix, sizeof prefix);
    if (fault)
        return fault;
    uint64_t length = read_unsigned(prefix, LENGTH_BYTES, false), start = LENGTH_BYTES + length;
    if (length > MOST_HEADER_BYTES)
        return "it is not a .safetensors file";
    if (start > (uint64_t)status.st_size)
        return "it is cut short within its header";
    char *json = arena_alloc(arena, length + 1);
    fault = read_at(file, LENGTH_BYTES, json, length);
    fault = fault ? fault : safetensors_find(arena, json, length, (uint64_t)status.st_size - start, lookup);
    if (fault)
        return fault;

    size_t bytes = (size_t)lookup->tensor.count * (size_t)elem_bytes(lookup->tensor.elem);
    unsigned char *data = bytes <= limit ? malloc(bytes ? bytes : 1) : NULL;
    lookup->tensor.data = data;
    return data ? read_at(file, start + lookup->offset, data, bytes) : "there is not enough memory for the tensor";
}

const char *safetensors_read(Arena *arena, const char *path, size_t limit, Lookup *lookup)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return strerror(errno);
    const char *fault = read_open(arena, file, limit, lookup);
    close(file);
    return fault;
}
