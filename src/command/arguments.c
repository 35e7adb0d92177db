/* From NAME=VALUE words to a kernel's arguments. Knobs follow the shapes of files, so files are read before the
 * kernel's parameters are known, and converted to their types afterwards. The runtime checks shapes and ranges. */
#include "runtime/launch/lists.h"
#include "src/command/run.h"
#include "src/support/file.h"
#include "src/tensors/host_tensor.h"
#include "src/tensors/safetensors.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t machine_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

bool allocate_tensor(Run *run, const char *name, TilecTensor *tensor)
{
    /* The system would promise more than it has, and kill the process once that is touched. */
    size_t bytes = tensor_bytes(tensor);
    void *data = bytes <= machine_memory() - run->memory_bytes ? malloc(bytes ? bytes : 1) : NULL;
    if (!data)
        return command_fail(run->command, TILEC_BAD_INPUT, "there is not enough memory for '%s', which is %s", name,
                            tensor_string(run->command->arena, tensor));
    PUSH(run->command->arena, &run->memory, data);
    run->memory_bytes += bytes;
    tensor->address = (uintptr_t)data;
    return true;
}

bool unpack_tensor(Run *run, const char *name, TilecTensor *tensor)
{
    TilecTensor pairs = *tensor;
    if (pairs.type != TILEC_E2M1X2)
        return true;
    tensor->type = TILEC_E2M1;
    tensor->shape[tensor->rank - 1] *= 2;
    tensor_set_strides(tensor, false);
    if (!allocate_tensor(run, name, tensor))
        return false;
    tensor_unpack(&pairs, tensor_data(tensor));
    return true;
}

static bool is_truth(const char *text)
{
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0;
}

static const char *without_sign(const char *text)
{
    return text + (*text == '+' || *text == '-');
}

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool is_integer(const char *text)
{
    return is_made_of(without_sign(text), "0123456789");
}

static bool is_non_finite(const char *text)
{
    return strcmp(without_sign(text), "inf") == 0 || strcmp(without_sign(text), "nan") == 0;
}

/* Absent when `text` is no number. An integer too large for 64 bits is a real. */
static TilecArgument parse_number(const char *text)
{
    if (is_truth(text))
        return (TilecArgument){.kind = TILEC_INTEGER, .integer = *text == 't'};
    if (is_integer(text)) {
        errno = 0;
        int64_t integer = strtoll(text, NULL, 10);
        if (!errno)
            return (TilecArgument){.kind = TILEC_INTEGER, .integer = integer};
        errno = 0;
        uint64_t large = strtoull(text, NULL, 10);
        if (!errno && *text != '-')
            return (TilecArgument){.kind = TILEC_UNSIGNED, .unsigned_integer = large};
    }
    char *end;
    double real = strtod(text, &end);
    bool is_real = !*end && (is_made_of(text, "0123456789+-.eE") || is_non_finite(text));
    return is_real ? (TilecArgument){.kind = TILEC_REAL, .real = real} : (TilecArgument){0};
}

static const char *read_npy(Run *run, const char *path, StoredTensor *file)
{
    Command *command = run->command;
    char *bytes;
    size_t length;
    const char *fault = file_read(command->arena, path, machine_memory() / 4, &bytes, &length);
    if (fault)
        return fault;
    PUSH(command->arena, &run->memory, bytes);
    PUSH(command->arena, &command->inputs, path);
    return npy_parse(command->arena, bytes, length, file);
}

/* The length of the path in FILE.safetensors or FILE.safetensors:NAME, or 0. */
static size_t safetensors_path_length(Arena *arena, const char *text)
{
    for (size_t length = strcspn(text, ":");; length += 1 + strcspn(text + length + 1, ":")) {
        if (has_suffix(arena_string(arena, text, length), ".safetensors"))
            return length;
        if (!text[length])
            return 0;
    }
}

static const char *read_safetensors(Run *run, const char *name, const char *text, size_t path_length,
                                    StoredTensor *file)
{
    Command *command = run->command;
    const char *path = arena_string(command->arena, text, path_length), *colon = text + path_length;
    Lookup lookup = {*colon ? colon + 1 : name, .or_only = !*colon};
    const char *fault = safetensors_read(command->arena, path, machine_memory() / 4, &lookup);
    PUSH(command->arena, &run->memory, (void *)lookup.tensor.data);
    PUSH(command->arena, &command->inputs, path);
    *file = lookup.tensor;
    return fault;
}

static bool read_tensor(Run *run, const Given *given, int item, TilecTensor *tensor)
{
    Command *command = run->command;
    const char *text = given->words.items[item];
    StoredTensor *file = &given->files[item];
    size_t path_length = safetensors_path_length(command->arena, text);
    const char *fault =
        path_length ? read_safetensors(run, given->name, text, path_length, file) : read_npy(run, text, file);
    if (fault && !path_length && !has_suffix(text, ".npy") && access(text, R_OK) != 0)
        return command_fail(command, TILEC_BAD_INPUT,
                            "%s=%s is not true, false or a decimal number, nor a file to read: %s", given->name, text,
                            fault);
    if (fault)
        return command_fail(command, TILEC_BAD_INPUT, "cannot read '%s' for '%s': %s", text, given->name, fault);

    *tensor = (TilecTensor){.type = (TilecType)file->elem, .rank = file->rank};
    memcpy(tensor->shape, file->shape, sizeof tensor->shape);
    tensor_set_strides(tensor, file->fortran_order);
    return true;
}

static bool is_in_brackets(const char *text)
{
    return *text == '[' && has_suffix(text, "]");
}

Strings split_brackets(Arena *arena, const char *text)
{
    Strings words = {0};
    if (!is_in_brackets(text)) {
        PUSH(arena, &words, text);
        return words;
    }
    for (const char *at = text + 1, *end = text + strlen(text) - 1; (at += strspn(at, " ")) < end;) {
        const char *comma = strchr(at, ',') ? strchr(at, ',') : end, *last = comma;
        while (last > at && last[-1] == ' ')
            last--;
        PUSH(arena, &words, arena_string(arena, at, (size_t)(last - at)));
        at = comma + 1;
    }
    return words;
}

/* Integers in brackets are the values of an extent, and anything else there is a list of files. */
static bool read_value(Run *run, Given *given)
{
    Arena *arena = run->command->arena;
    given->words = split_brackets(arena, given->text);
    int count = given->words.count;
    given->files = NEW_ARRAY(arena, StoredTensor, count);
    if (!is_in_brackets(given->text)) {
        given->value.kind = TILEC_TENSOR;
        return read_tensor(run, given, 0, &given->value.tensor);
    }
    int64_t *extents = NEW_ARRAY(arena, int64_t, count);
    bool are_extents = count > 0;
    for (int i = 0; i < count && are_extents; i++) {
        TilecArgument number = parse_number(given->words.items[i]);
        are_extents = number.kind == TILEC_INTEGER && !is_truth(given->words.items[i]);
        extents[i] = number.integer;
    }
    if (are_extents) {
        given->value = (TilecArgument){TILEC_EXTENTS, .extents = {extents, count}};
        return true;
    }
    TilecTensor *items = NEW_ARRAY(arena, TilecTensor, count);
    given->value = (TilecArgument){TILEC_LIST, .list = {items, count}};
    for (int i = 0; i < count; i++) {
        if (!read_tensor(run, given, i, &items[i]))
            return false;
    }
    return true;
}

static const Given *find_given(const Run *run, const char *name)
{
    FOR_EACH (given, &run->given) {
        if (strcmp(given->name, name) == 0)
            return given;
    }
    return NULL;
}

bool read_given(Run *run, const char *const *words, int count)
{
    Command *command = run->command;
    for (int i = 0; i < count; i++) {
        const char *word = words[i], *equals = strchr(word, '=');
        if (!equals || equals == word || !equals[1])
            return command_fail(command, TILEC_BAD_USAGE, "'%s' should have the form NAME=VALUE", word);
        const char *name = arena_string(command->arena, word, (size_t)(equals - word));
        if (find_given(run, name))
            return command_fail(command, TILEC_BAD_USAGE, "'%s' is given twice", name);
        PUSH(command->arena, &run->given, (Given){.name = name, .text = equals + 1, .value = parse_number(equals + 1)});
    }
    FOR_EACH (given, &run->given) {
        if (given->value.kind == TILEC_ABSENT && !read_value(run, given))
            return false;
    }
    return true;
}

int find_parameter(Run *run, const char *name)
{
    Text names = {.arena = run->command->arena};
    for (int i = 0; i < run->count; i++) {
        if (strcmp(run->parameters[i].name, name) == 0)
            return i;
        text_format(&names, "%s%s", i ? ", " : "", run->parameters[i].name);
    }
    command_fail(run->command, TILEC_BAD_INPUT,
                 "kernel '%s' has no parameter or extent '%s', only %s; knobs are set with -D",
                 tilec_kernel_name(run->kernel), name, text_string(&names));
    return -1;
}

static bool bind_number(Run *run, const Given *given, const TilecParameter *parameter, TilecArgument *argument)
{
    Elem elem = (Elem)parameter->type;
    bool fits = parse_number(given->text).kind != TILEC_ABSENT && (elem == ELEM_BOOL || !is_truth(given->text));
    *argument = given->value;
    if (fits && elem_is(elem, CLASS_ANY_FLOAT)) {
        *argument = (TilecArgument){.kind = TILEC_REAL, .real = strtod(given->text, NULL)};
        fits = isfinite(argument->real) || is_non_finite(given->text);
    } else if (given->value.kind == TILEC_REAL) {
        fits = false;
    }
    return fits ||
           command_fail(run->command, TILEC_BAD_INPUT, "'%s' is %s of type %s, which cannot be '%s'", given->name,
                        parameter->role == TILEC_EXTENT ? "an extent" : "a scalar", elem_info[elem].name, given->text);
}

/* Files count the elements of e2m1. */
static bool count_in_pairs(Run *run, const Given *given, TilecTensor *tensor)
{
    if (!tensor->rank)
        return true;
    if (tensor->shape[tensor->rank - 1] % 2)
        return command_fail(run->command, TILEC_BAD_INPUT,
                            "'%s' holds two e2m1 in each byte, so the last extent of '%s' must be even", given->name,
                            given->text);
    tensor->shape[tensor->rank - 1] /= 2;
    tensor_set_strides(tensor, given->files->fortran_order);
    return true;
}

static bool bind_one(Run *run, const Given *given)
{
    int index = find_parameter(run, given->name);
    if (index < 0)
        return false;
    const TilecParameter *parameter = &run->parameters[index];
    TilecKind kind = given->value.kind;
    if (!is_tensor(parameter) && !(parameter->is_list && is_in_brackets(given->text)))
        return bind_number(run, given, parameter, &run->arguments[index]);
    if (is_tensor(parameter) && kind != (parameter->is_list ? TILEC_LIST : TILEC_TENSOR))
        return command_fail(run->command, TILEC_BAD_INPUT, "'%s' is %s and not '%s'", given->name,
                            parameter->is_list ? "a list, so it takes [FILE,...]" : "a tensor, so it takes a file",
                            given->text);
    run->arguments[index] = given->value;
    return parameter->type != TILEC_E2M1X2 || count_in_pairs(run, given, &run->arguments[index].tensor);
}

TilecArgument *copy_arguments(const Run *run)
{
    Arena *arena = run->command->arena;
    TilecArgument *copy = arena_copy(arena, run->arguments, (size_t)run->count * sizeof *copy);
    for (int i = 0; i < run->count; i++) {
        TilecList *list = &copy[i].list;
        if (copy[i].kind == TILEC_LIST && list->count)
            list->items = arena_copy(arena, list->items, (size_t)list->count * sizeof *list->items);
    }
    return copy;
}

RunTensors list_tensors(const Run *run, TilecArgument *arguments)
{
    Arena *arena = run->command->arena;
    RunTensors all = {0};
    for (int i = 0; i < run->count; i++) {
        const TilecParameter *parameter = &run->parameters[i];
        TilecList tensors = argument_tensors(&arguments[i]);
        for (int item = 0; item < tensors.count; item++) {
            const char *name =
                parameter->is_list ? arena_format(arena, "%s[%d]", parameter->name, item) : parameter->name;
            PUSH(arena, &all, (RunTensor){name, parameter, item, (TilecTensor *)&tensors.items[item]});
        }
    }
    return all;
}

static bool fill_tensor(Run *run, const RunTensor *each)
{
    const Given *given = find_given(run, each->parameter->name);
    Elem elem = (Elem)each->tensor->type;
    const char *fault = NULL;
    if (given)
        fault = stored_convert(run->command->arena, &given->files[each->item], elem, tensor_data(each->tensor));
    else if (each->parameter->role == TILEC_OUT)
        tensor_fill_poison(each->tensor);
    else
        tensor_fill_random(each->tensor, each->name);
    return !fault || command_fail(run->command, TILEC_BAD_INPUT, "cannot read '%s' as %s for '%s': %s",
                                  given->words.items[each->item], elem_info[elem].name, each->name, fault);
}

static bool infer_arguments(Run *run, TilecError *error)
{
    if (!tilec_infer(run->kernel, run->arguments, run->count, run->sm_count, error))
        return false;
    for (int i = 0; i < run->count; i++) {
        TilecList *list = &run->arguments[i].list;
        if (run->arguments[i].kind != TILEC_LIST || list->items)
            continue;
        TilecTensor *items = NEW_ARRAY(run->command->arena, TilecTensor, list->count);
        if (!tilec_infer_items(run->kernel, run->arguments, run->count, run->sm_count, i, items, error))
            return false;
        list->items = items;
    }
    return true;
}

bool bind_given(Run *run, bool fills)
{
    run->arguments = NEW_ARRAY(run->command->arena, TilecArgument, run->count);
    FOR_EACH (given, &run->given) {
        if (!bind_one(run, given))
            return false;
    }
    run->arguments = copy_arguments(run);
    RunTensors tensors = list_tensors(run, run->arguments);
    FOR_EACH (each, &tensors)
        each->tensor->type = each->parameter->type;
    TilecError error;
    if (!infer_arguments(run, &error))
        return command_fail(run->command, TILEC_BAD_INPUT, "%s", error.message);

    tensors = fills ? list_tensors(run, run->arguments) : tensors;
    FOR_EACH (each, &tensors) {
        if (!allocate_tensor(run, each->name, each->tensor))
            return false;
    }
    FOR_EACH (each, &tensors) {
        if (!fill_tensor(run, each))
            return false;
    }
    return true;
}
