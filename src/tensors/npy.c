/* A .npy file is a magic string, a version, the header's length, the header, and the elements. The header is a Python
 * dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
#include "src/tensors/npy.h"

#include <inttypes.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };

static const char *const type_codes[ELEM_COUNT] = {
    [ELEM_BOOL] = "b1", [ELEM_I8] = "i1",  [ELEM_I16] = "i2", [ELEM_I32] = "i4", [ELEM_I64] = "i8", [ELEM_U8] = "u1",
    [ELEM_U16] = "u2",  [ELEM_U32] = "u4", [ELEM_U64] = "u8", [ELEM_F16] = "f2", [ELEM_F32] = "f4", [ELEM_F64] = "f8",
};

static const char damaged_header[] = "its header is damaged";

/* Steps through the header, which may hold anything. Each step skips the space before its token. */
typedef struct Cursor {
    Arena *arena;
    const char *at, *end;
} Cursor;

static bool cursor_at_end(Cursor *s)
{
    while (s->at < s->end && *s->at && strchr(" \t\r\n", *s->at))
        s->at++;
    return s->at == s->end;
}

static bool cursor_accept(Cursor *s, const char *token)
{
    size_t length = strlen(token);
    if (cursor_at_end(s) || (size_t)(s->end - s->at) < length || memcmp(s->at, token, length) != 0)
        return false;
    s->at += length;
    return true;
}

/* A decimal without a sign. */
static bool cursor_number(Cursor *s, int64_t *number)
{
    if (cursor_at_end(s))
        return false;
    const char *start = s->at;
    for (*number = 0; s->at < s->end && *s->at >= '0' && *s->at <= '9'; s->at++) {
        if (__builtin_mul_overflow(*number, 10, number) || __builtin_add_overflow(*number, *s->at - '0', number))
            return false;
    }
    return s->at > start;
}

/* A quoted string of printable ASCII, or null. */
static const char *parse_string(Cursor *s)
{
    if (!cursor_accept(s, "'") && !cursor_accept(s, "\""))
        return NULL;
    for (const char *start = s->at; s->at < s->end && *s->at >= ' ' && *s->at <= '~';) {
        if (*s->at++ == start[-1])
            return arena_string(s->arena, start, (size_t)(s->at - 1 - start));
    }
    return NULL;
}

static const char *parse_descr(Cursor *s, StoredTensor *npy)
{
    if (cursor_accept(s, "["))
        return "it holds records, but a tensor's elements are numbers or booleans";
    const char *descr = parse_string(s);
    if (!descr)
        return damaged_header;
    npy->big_endian = *descr == '>';
    const char *code = *descr && strchr("<>|=", *descr) ? descr + 1 : descr;
    for (npy->elem = 0; (int)npy->elem < ELEM_COUNT; npy->elem++) {
        if (type_codes[npy->elem] && strcmp(type_codes[npy->elem], code) == 0)
            return NULL;
    }
    return arena_format(s->arena, "its element type is '%.20s', not a boolean, integer or float of up to 64 bits",
                        descr);
}

static const char *parse_order(Cursor *s, StoredTensor *npy)
{
    npy->fortran_order = cursor_accept(s, "True");
    return npy->fortran_order || cursor_accept(s, "False") ? NULL : damaged_header;
}

static const char *parse_shape(Cursor *s, StoredTensor *npy)
{
    if (!cursor_accept(s, "("))
        return damaged_header;
    for (bool more = true; !cursor_accept(s, ")"); more = cursor_accept(s, ",")) {
        int64_t extent;
        if (!more || !cursor_number(s, &extent))
            return damaged_header;
        cursor_accept(s, "L"); /* as Python 2 wrote it */
        if (npy->rank == MAX_RANK)
            return arena_format(s->arena, "it has more than %d axes", MAX_RANK);
        npy->shape[npy->rank++] = extent;
    }
    return NULL;
}

static const char *parse_header(Cursor *s, StoredTensor *npy)
{
    static const struct {
        const char *key;
        const char *(*parse)(Cursor *, StoredTensor *);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

    if (!cursor_accept(s, "{"))
        return damaged_header;
    unsigned unseen = (1U << LENGTH(fields)) - 1;
    for (bool more = true; !cursor_accept(s, "}"); more = cursor_accept(s, ",")) {
        const char *key = more ? parse_string(s) : NULL;
        if (!key || !cursor_accept(s, ":"))
            return damaged_header;
        int field = 0;
        while (field < LENGTH(fields) && strcmp(fields[field].key, key) != 0)
            field++;
        const char *fault = unseen >> field & 1 ? fields[field].parse(s, npy) : damaged_header;
        if (fault)
            return fault;
        unseen ^= 1U << field;
    }
    return unseen || !cursor_at_end(s) ? damaged_header : NULL;
}

const char *npy_parse(Arena *arena, const void *bytes, size_t length, StoredTensor *npy)
{
    static const char cut_short[] = "it is cut short within its header";
    const unsigned char *file = bytes;
    *npy = (StoredTensor){0};
    if (length == 0)
        return "it is empty";
    if (length >= 2 && memcmp(file, "PK", 2) == 0)
        return "it is a zip archive, such as .npz, and not a .npy file";
    if (length < MAGIC_BYTES || memcmp(file, magic, MAGIC_BYTES) != 0)
        return "it is not a .npy file";
    if (length < LENGTH_OFFSET)
        return cut_short;

    int major = file[MAGIC_BYTES], minor = file[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return arena_format(arena, "it has version %d.%d of the .npy format, and only 1.0 to 3.0 are known", major,
                            minor);
    int length_bytes = major == 1 ? 2 : 4;
    size_t start = LENGTH_OFFSET + (size_t)length_bytes;
    if (length < start)
        return cut_short;
    uint64_t end = start + read_unsigned(file + LENGTH_OFFSET, length_bytes, false);
    if (length < end)
        return cut_short;

    npy->data = file + end;
    const char *fault = parse_header(&(Cursor){arena, (const char *)file + start, (const char *)npy->data}, npy);
    return fault ? fault : stored_count(arena, npy, length - end);
}

Elem npy_saved_elem(Elem elem)
{
    return type_codes[elem] ? elem : ELEM_F32;
}

void npy_write_header(Text *out, Elem elem, int rank, const int64_t *shape)
{
    Text header = {.arena = out->arena};
    text_format(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", elem_bytes(elem) == 1 ? '|' : '<',
                type_codes[elem]);
    for (int axis = 0; axis < rank; axis++)
        text_format(&header, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    text_put(&header, rank == 1 ? ",), }" : "), }");

    enum { PREFIX_BYTES = LENGTH_OFFSET + 2 };
    while ((PREFIX_BYTES + header.length + 1) % DATA_ALIGNMENT)
        text_put(&header, " ");
    text_put(&header, "\n");
    text_put(out, magic);
    text_append(out, (char[]){1, 0, (char)header.length, (char)(header.length >> 8)}, 4);
    text_append(out, header.data, header.length);
}
