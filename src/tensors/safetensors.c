/* A .safetensors file is the header's length in 8 bytes, the header, and the elements, little-endian and row-major.
 * The header is JSON, such as {"x": {"dtype": "F32", "shape": [3, 4], "data_offsets": [0, 48]}, "__metadata__": {}}.
 * Only the wanted tensor's entry must make sense, so a type that tilec lacks elsewhere in the file does no harm. */
#include "src/tensors/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LENGTH_BYTES = 8, MOST_HEADER_BYTES = 100 * 1000 * 1000, NAMES_LISTED = 8, SHOWN_BYTES = 80 };

static const char *const type_names[ELEM_COUNT] = {
    [ELEM_BOOL] = "BOOL",    [ELEM_I8] = "I8",   [ELEM_I16] = "I16", [ELEM_I32] = "I32",      [ELEM_I64] = "I64",
    [ELEM_U8] = "U8",        [ELEM_U16] = "U16", [ELEM_U32] = "U32", [ELEM_U64] = "U64",      [ELEM_F16] = "F16",
    [ELEM_BF16] = "BF16",    [ELEM_F32] = "F32", [ELEM_F64] = "F64", [ELEM_E4M3] = "F8_E4M3", [ELEM_E5M2] = "F8_E5M2",
    [ELEM_E8M0] = "F8_E8M0", [ELEM_E2M1] = "F4",
};

static const char damaged_header[] = "its header is damaged";

/* Short, and safe for a terminal. */
static const char *shown(Arena *arena, const char *string)
{
    char *text = arena_string(arena, string, strnlen(string, SHOWN_BYTES));
    for (char *at = text; *at; at++)
        *at = *at >= ' ' && *at <= '~' ? *at : '?';
    return text;
}

static const char *take_shape(Arena *arena, const json_t *shape, StoredTensor *tensor)
{
    if (json_array_size(shape) > MAX_RANK)
        return arena_format(arena, "it has more than %d axes", MAX_RANK);
    tensor->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < tensor->rank; axis++) {
        const json_t *extent = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_integer_value(extent);
        if (!json_is_integer(extent) || tensor->shape[axis] < 0)
            return damaged_header;
    }
    return json_is_array(shape) ? NULL : damaged_header;
}

static const char *take_entry(Arena *arena, json_t *entry, uint64_t data_bytes, Lookup *lookup)
{
    const char *type;
    json_t *shape;
    json_int_t start, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &start, &end) != 0 ||
        start < 0 || start > end)
        return damaged_header;
    StoredTensor *tensor = &lookup->tensor;
    *tensor = (StoredTensor){0};
    while ((int)tensor->elem < ELEM_COUNT && !(type_names[tensor->elem] && strcmp(type, type_names[tensor->elem]) == 0))
        tensor->elem++;
    if ((int)tensor->elem == ELEM_COUNT)
        return arena_format(arena, "its element type is '%s', which tilec lacks", shown(arena, type));
    if ((uint64_t)end > data_bytes)
        return arena_format(
            arena, "it is cut short: the tensor ends %" PRIu64 " bytes after the header, and the file %" PRIu64,
            (uint64_t)end, data_bytes);
    lookup->offset = (uint64_t)start;
    const char *fault = take_shape(arena, shape, tensor);
    return fault ? fault : stored_count(arena, tensor, (uint64_t)(end - start));
}

static const char *why_absent(Arena *arena, json_t *entries, const char *name)
{
    size_t count = json_object_size(entries);
    Text names = {.arena = arena};
    void *at = json_object_iter(entries);
    for (int i = 0; at && i < NAMES_LISTED; i++, at = json_object_iter_next(entries, at))
        text_format(&names, "%s'%s'", i ? ", " : "", shown(arena, json_object_iter_key(at)));
    if (count > NAMES_LISTED)
        text_format(&names, " and %zu more", count - NAMES_LISTED);
    return count ? arena_format(arena, "it has no tensor '%s', only %s; FILE:NAME picks one", name, text_string(&names))
                 : "it holds no tensor";
}

const char *safetensors_find(Arena *arena, const char *json, size_t length, uint64_t data_bytes, Lookup *lookup)
{
    json_error_t error;
    json_t *entries = json_loadb(json, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!entries)
        return arena_format(arena, "%s: %s", damaged_header, shown(arena, error.text));
    const char *fault = "it is not a .safetensors file";
    if (json_is_object(entries)) {
        json_object_del(entries, "__metadata__");
        json_t *entry = lookup->or_only && json_object_size(entries) == 1
                            ? json_object_iter_value(json_object_iter(entries))
                            : json_object_get(entries, lookup->name);
        fault = entry ? take_entry(arena, entry, data_bytes, lookup) : why_absent(arena, entries, lookup->name);
    }
    json_decref(entries);
    return fault;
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

    size_t bytes = (size_t)lookup->tensor.count * (size_t)elem_bits(lookup->tensor.elem) / 8;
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
