/* A .npy file is a magic string, a version, the header's length, the header, and the elements. The header is a Python
 * dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
#include "src/command/npy.h"

#include "ir/print.h"
#include "ir/scalar.h"

#include <inttypes.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, DATA_ALIGNMENT = 64 };

static const char *const type_codes[ELEM_COUNT] = {
    [ELEM_BOOL] = "b1", [ELEM_I8] = "i1",  [ELEM_I16] = "i2", [ELEM_I32] = "i4", [ELEM_I64] = "i8", [ELEM_U8] = "u1",
    [ELEM_U16] = "u2",  [ELEM_U32] = "u4", [ELEM_U64] = "u8", [ELEM_F16] = "f2", [ELEM_F32] = "f4", [ELEM_F64] = "f8",
};

static const char damaged_header[] = "its header is damaged";

typedef struct Header {
    Arena *arena;
    const char *at, *end;
} Header;

static void skip_space(Header *h)
{
    while (h->at < h->end && *h->at && strchr(" \t\r\n", *h->at))
        h->at++;
}

static bool accept(Header *h, const char *token)
{
    skip_space(h);
    size_t length = strlen(token);
    if ((size_t)(h->end - h->at) < length || memcmp(h->at, token, length) != 0)
        return false;
    h->at += length;
    return true;
}

/* A quoted string of printable ASCII, or null. */
static const char *parse_string(Header *h)
{
    if (!accept(h, "'") && !accept(h, "\""))
        return NULL;
    for (const char *start = h->at; h->at < h->end && *h->at >= ' ' && *h->at <= '~';) {
        if (*h->at++ == start[-1])
            return arena_string(h->arena, start, (size_t)(h->at - 1 - start));
    }
    return NULL;
}

static bool parse_extent(Header *h, int64_t *extent)
{
    skip_space(h);
    const char *start = h->at;
    for (*extent = 0; h->at < h->end && *h->at >= '0' && *h->at <= '9'; h->at++) {
        if (__builtin_mul_overflow(*extent, 10, extent) || __builtin_add_overflow(*extent, *h->at - '0', extent))
            return false;
    }
    if (h->at == start)
        return false;
    accept(h, "L"); /* as Python 2 wrote it */
    return true;
}

static const char *parse_descr(Header *h, Npy *npy)
{
    if (accept(h, "["))
        return "it holds records, but a tensor's elements are numbers or booleans";
    const char *descr = parse_string(h);
    if (!descr)
        return damaged_header;
    npy->big_endian = *descr == '>';
    const char *code = *descr && strchr("<>|=", *descr) ? descr + 1 : descr;
    for (npy->elem = 0; (int)npy->elem < ELEM_COUNT; npy->elem++) {
        if (type_codes[npy->elem] && strcmp(type_codes[npy->elem], code) == 0)
            return NULL;
    }
    return arena_format(h->arena, "its element type is '%.20s', not a boolean, integer or float of up to 64 bits",
                        descr);
}

static const char *parse_order(Header *h, Npy *npy)
{
    npy->fortran_order = accept(h, "True");
    return npy->fortran_order || accept(h, "False") ? NULL : damaged_header;
}

static const char *parse_shape(Header *h, Npy *npy)
{
    if (!accept(h, "("))
        return damaged_header;
    for (bool more = true; !accept(h, ")"); more = accept(h, ",")) {
        int64_t extent;
        if (!more || !parse_extent(h, &extent))
            return damaged_header;
        if (npy->rank == MAX_RANK)
            return arena_format(h->arena, "it has more than %d axes", MAX_RANK);
        npy->shape[npy->rank++] = extent;
    }
    return NULL;
}

static const char *parse_header(Header *h, Npy *npy)
{
    static const struct {
        const char *key;
        const char *(*parse)(Header *, Npy *);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

    if (!accept(h, "{"))
        return damaged_header;
    unsigned unseen = (1U << LENGTH(fields)) - 1;
    for (bool more = true; !accept(h, "}"); more = accept(h, ",")) {
        const char *key = more ? parse_string(h) : NULL;
        if (!key || !accept(h, ":"))
            return damaged_header;
        int field = 0;
        while (field < LENGTH(fields) && strcmp(fields[field].key, key) != 0)
            field++;
        const char *fault = unseen >> field & 1 ? fields[field].parse(h, npy) : damaged_header;
        if (fault)
            return fault;
        unseen ^= 1U << field;
    }
    skip_space(h);
    return unseen || h->at != h->end ? damaged_header : NULL;
}

static uint64_t read_unsigned(const unsigned char *bytes, int count, bool big_endian)
{
    uint64_t number = 0;
    for (int i = 0; i < count; i++)
        number = number << 8 | bytes[big_endian ? i : count - 1 - i];
    return number;
}

static const char *count_elements(Arena *arena, Npy *npy, size_t data_bytes)
{
    int64_t bytes = elem_bytes(npy->elem);
    bool empty = false;
    for (int axis = 0; axis < npy->rank; axis++) {
        empty |= npy->shape[axis] == 0;
        if (npy->shape[axis] && __builtin_mul_overflow(bytes, npy->shape[axis], &bytes))
            return "its shape is impossibly large";
    }
    bytes = empty ? 0 : bytes;
    npy->count = bytes / elem_bytes(npy->elem);
    if ((uint64_t)bytes == data_bytes)
        return NULL;
    return arena_format(arena, "it is %s: its shape needs %" PRId64 " bytes of elements, but it has %zu",
                        (uint64_t)bytes > data_bytes ? "cut short" : "too long", bytes, data_bytes);
}

const char *npy_parse(Arena *arena, const void *bytes, size_t length, Npy *npy)
{
    static const char cut_short[] = "it is cut short within its header";
    const unsigned char *file = bytes;
    *npy = (Npy){0};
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
    const char *fault = parse_header(&(Header){arena, (const char *)file + start, (const char *)npy->data}, npy);
    return fault ? fault : count_elements(arena, npy, length - end);
}

/* A long double holds every i64, u64 and f64. */
static long double exact_value(Elem elem, uint64_t bits)
{
    if (elem_is(elem, CLASS_FLOAT | CLASS_FLOAT8))
        return scalar_to_double(elem, bits);
    return elem_is(elem, CLASS_SIGNED) ? (long double)(int64_t)bits : (long double)bits;
}

const char *npy_convert(Arena *arena, const Npy *npy, Elem elem, void *to)
{
    Elem from = npy->elem;
    int from_bytes = elem_bytes(from), to_bytes = elem_bytes(elem);
    bool rounds = elem_is(from, CLASS_FLOAT) && elem_is(elem, CLASS_FLOAT | CLASS_FLOAT8);
    for (int64_t i = 0; i < npy->count; i++) {
        uint64_t raw = read_unsigned(npy->data + i * from_bytes, from_bytes, npy->big_endian);
        uint64_t old = from == ELEM_BOOL ? raw != 0 : scalar_wrap(from, raw);
        uint64_t new = from == elem ? old : scalar_evaluate(OP_CONVERT, elem, from, &old);
        if (from != elem && !rounds && exact_value(from, old) != exact_value(elem, new))
            return arena_format(arena, "it holds %s, and element %" PRId64 " is %s, which %s cannot hold",
                                elem_info[from].name, i, scalar_string(arena, from, old), elem_info[elem].name);
        memcpy((char *)to + i * to_bytes, &new, (size_t)to_bytes);
    }
    return NULL;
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
