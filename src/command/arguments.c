/* From NAME=VALUE words to a kernel's arguments. Knobs follow the shapes of files, so files are read before the
 * kernel's parameters are known, and converted to their types afterwards. The runtime checks shapes and ranges. */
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

static const char *read_npy(Run *run, Given *given)
{
    Command *command = run->command;
    char *bytes;
    size_t length;
    const char *fault = file_read(command->arena, given->text, machine_memory() / 4, &bytes, &length);
    if (fault)
        return fault;
    PUSH(command->arena, &run->memory, bytes);
    PUSH(command->arena, &command->inputs, given->text);
    return npy_parse(command->arena, bytes, length, &given->file);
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

static const char *read_safetensors(Run *run, Given *given, size_t path_length)
{
    Command *command = run->command;
    const char *path = arena_string(command->arena, given->text, path_length), *colon = given->text + path_length;
    Lookup lookup = {*colon ? colon + 1 : given->name, .or_only = !*colon};
    const char *fault = safetensors_read(command->arena, path, machine_memory() / 4, &lookup);
    PUSH(command->arena, &run->memory, (void *)lookup.tensor.data);
    PUSH(command->arena, &command->inputs, path);
    given->file = lookup.tensor;
    return fault;
}

static bool read_tensor(Run *run, Given *given)
{
    Command *command = run->command;
    size_t path_length = safetensors_path_length(command->arena, given->text);
    const char *fault = path_length ? read_safetensors(run, given, path_length) : read_npy(run, given);
    if (fault && !path_length && !has_suffix(given->text, ".npy") && access(given->text, R_OK) != 0)
        return command_fail(command, TILEC_BAD_INPUT,
                            "%s=%s is not true, false or a decimal number, nor a file to read: %s", given->name,
                            given->text, fault);
    if (fault)
        return command_fail(command, TILEC_BAD_INPUT, "cannot read '%s' for '%s': %s", given->text, given->name, fault);

    TilecTensor tensor = {.type = (TilecType)given->file.elem, .rank = given->file.rank};
    memcpy(tensor.shape, given->file.shape, sizeof tensor.shape);
    tensor_set_strides(&tensor, given->file.fortran_order);
    given->value = (TilecArgument){.kind = TILEC_TENSOR, .tensor = tensor};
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
        if (given->value.kind == TILEC_ABSENT && !read_tensor(run, given))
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
    bool fits = given->value.kind != TILEC_TENSOR && (elem == ELEM_BOOL || !is_truth(given->text));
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
    tensor_set_strides(tensor, given->file.fortran_order);
    return true;
}

static bool bind_one(Run *run, const Given *given)
{
    int index = find_parameter(run, given->name);
    if (index < 0)
        return false;
    const TilecParameter *parameter = &run->parameters[index];
    if (!is_tensor(parameter))
        return bind_number(run, given, parameter, &run->arguments[index]);
    if (given->value.kind != TILEC_TENSOR)
        return command_fail(run->command, TILEC_BAD_INPUT, "'%s' is a tensor, so it takes a file and not '%s'",
                            given->name, given->text);
    run->arguments[index] = given->value;
    run->arguments[index].tensor.type = parameter->type;
    return parameter->type != TILEC_E2M1X2 || count_in_pairs(run, given, &run->arguments[index].tensor);
}

static bool fill_tensor(Run *run, const TilecParameter *parameter, TilecTensor *tensor)
{
    const Given *given = find_given(run, parameter->name);
    Elem elem = (Elem)tensor->type;
    const char *fault = NULL;
    if (given)
        fault = stored_convert(run->command->arena, &given->file, elem, tensor_data(tensor));
    else if (parameter->role == TILEC_OUT)
        tensor_fill_poison(tensor);
    else
        tensor_fill_random(tensor, parameter->name);
    return !fault || command_fail(run->command, TILEC_BAD_INPUT, "cannot read '%s' as %s for '%s': %s", given->text,
                                  elem_info[elem].name, given->name, fault);
}

static bool gets_memory(const Run *run, int index, bool fills)
{
    return is_tensor(&run->parameters[index]) && (fills || find_given(run, run->parameters[index].name));
}

bool bind_given(Run *run, bool fills)
{
    run->arguments = NEW_ARRAY(run->command->arena, TilecArgument, run->count);
    FOR_EACH (given, &run->given) {
        if (!bind_one(run, given))
            return false;
    }
    TilecError error;
    if (!tilec_infer(run->kernel, run->arguments, run->count, run->sm_count, &error))
        return command_fail(run->command, TILEC_BAD_INPUT, "%s", error.message);
    for (int i = 0; i < run->count; i++) {
        if (gets_memory(run, i, fills) && !allocate_tensor(run, run->parameters[i].name, &run->arguments[i].tensor))
            return false;
    }
    for (int i = 0; i < run->count; i++) {
        if (gets_memory(run, i, fills) && !fill_tensor(run, &run->parameters[i], &run->arguments[i].tensor))
            return false;
    }
    return true;
}
