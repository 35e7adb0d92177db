/* Writes a header that is both C and C++. Each kernel gets a structure of its arguments, with a field for each, so that
 * the compiler checks their types and ranks, and a function that launches it.
 *
 * A user's name might be a keyword or one of the header's own. The first get an underscore, and the second cannot meet,
 * because users' names are only ever fields, or stand before a suffix. */
#include "src/command/compile_command.h"
#include "src/command/run.h"

#include <ctype.h>
#include <string.h>

enum { LITERAL_COLUMNS = 110 };

/* Of C23 and C++23, and the macros and types of the headers that a user is sure to have. */
static const char reserved[] =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend"
    " goto if inline int linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
    " protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef typeid typename"
    " typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor xor_eq EOF I NULL"
    " int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t ";

/* How a caller holds an element. Floats that C lacks are only pointed to. */
static const char *const c_types[] = {
    [TILEC_BOOL] = "bool",    [TILEC_I8] = "int8_t",  [TILEC_I16] = "int16_t",  [TILEC_I32] = "int32_t",
    [TILEC_I64] = "int64_t",  [TILEC_U8] = "uint8_t", [TILEC_U16] = "uint16_t", [TILEC_U32] = "uint32_t",
    [TILEC_U64] = "uint64_t", [TILEC_F32] = "float",  [TILEC_F64] = "double",   [TILEC_E2M1X2] = NULL,
};

static const char *upper_case(Arena *arena, const char *text)
{
    char *copy = arena_format(arena, "%s", text);
    for (char *at = copy; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return copy;
}

static const char *identifier(Arena *arena, const char *text)
{
    char *name = arena_format(arena, "%s%s", isalpha((unsigned char)*text) ? "" : "kernels_", text);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return name;
}

/* Names that differ only in their last underscores stay apart, since each of them gets one more. */
static const char *field_name(Arena *arena, const char *name)
{
    int length = (int)strlen(name);
    while (length && name[length - 1] == '_')
        length--;
    return strstr(reserved, arena_format(arena, " %.*s ", length, name)) ? arena_format(arena, "%s_", name) : name;
}

/* Three octal digits never run on into the next character, and an escaped `?` starts no trigraph. */
static void put_literal(Text *out, Bytes code)
{
    const unsigned char *bytes = code.data;
    for (size_t i = 0; i < code.length;) {
        text_put(out, "\n        \"");
        for (size_t start = out->length; i < code.length && out->length - start < LITERAL_COLUMNS;) {
            unsigned char byte = bytes[i++];
            if (byte == '\n' || byte == '\t')
                text_put(out, byte == '\n' ? "\\n" : "\\t");
            else
                text_format(out, byte < ' ' || byte > '~' ? "\\%03o" : strchr("\"\\?", byte) ? "\\%c" : "%c", byte);
            if (byte == '\n')
                break;
        }
        text_put(out, "\"");
    }
}

static void write_module(Text *out, Bytes code, const char *stem)
{
    text_format(out,
                "/* Loads the code on first use, for tilec_module_prepare and the other functions of the runtime. */\n"
                "static inline TilecModule *%s_module(TilecError *error)\n{\n"
                "    static TilecModule *module;\n"
                "    __extension__ static const char code[] =",
                stem);
    put_literal(out, code);
    text_put(out, ";\n    return tilec_module_once(&module, code, sizeof code - 1, error);\n}\n");
}

static void write_field(Text *out, const TilecParameter *parameter)
{
    static const char *const roles[] = {[TILEC_IN] = "", [TILEC_OUT] = "out ", [TILEC_INOUT] = "inout "};
    const char *type = c_types[parameter->type], *name = field_name(out->arena, parameter->name);
    if (!is_tensor(parameter))
        text_format(out, "    %s %s; /* %s */\n", type ? type : "float", name, tilec_type_name(parameter->type));
    else if (parameter->is_list)
        text_format(out, "    TilecList %s; /* %s%s, each of rank %d */\n", name, roles[parameter->role],
                    tilec_type_name(parameter->type), parameter->rank);
    else
        text_format(out,
                    "    struct { %s%s *data; int64_t shape[%d]; const int64_t *element_strides; } %s; /* %s%s */\n",
                    parameter->role == TILEC_IN ? "const " : "", type ? type : "void", parameter->rank, name,
                    roles[parameter->role], tilec_type_name(parameter->type));
}

static void write_argument(Text *out, const TilecParameter *parameter, int index)
{
    const char *field = arena_format(out->arena, "given->%s", field_name(out->arena, parameter->name));
    TilecType type = parameter->type;
    if (is_tensor(parameter) && parameter->is_list)
        text_format(out, "    all[%d].kind = TILEC_LIST;\n    all[%d].list = %s;\n", index, index, field);
    else if (is_tensor(parameter))
        text_format(out, "    tilec_set_tensor(&all[%d], %s.data, TILEC_%s, %d, %s.shape, %s.element_strides);\n",
                    index, field, upper_case(out->arena, tilec_type_name(type)), parameter->rank, field, field);
    else if (type >= TILEC_F16)
        text_format(out, "    all[%d].kind = TILEC_REAL;\n    all[%d].real = %s;\n", index, index, field);
    else
        text_format(out, "    all[%d].kind = TILEC_%s;\n    all[%d].%sinteger = %s;\n", index,
                    type == TILEC_U64 ? "UNSIGNED" : "INTEGER", index, type == TILEC_U64 ? "unsigned_" : "", field);
}

/* An extent that a tensor binds needs no field. */
static void write_launcher(Text *out, const TilecKernel *kernel, int index, const char *stem)
{
    const char *name = tilec_kernel_name(kernel);
    int count;
    const TilecParameter *parameters = tilec_kernel_parameters(kernel, &count);
    text_format(
        out,
        "\n/* Tensors are in the GPU's memory. `element_strides` has one for each axis, or is null for row-major. */\n"
        "typedef struct %s_arguments {\n",
        name);
    for (int i = 0; i < count; i++) {
        if (!parameters[i].bound)
            write_field(out, &parameters[i]);
    }
    text_format(out,
                "} %s_arguments;\n\n"
                "/* Checks the arguments and queues the kernel, as tilec_launch does. */\n"
                "static inline bool %s_launch(const %s_arguments *given, void *stream, TilecError *error)\n{\n"
                "    TilecArgument all[%d];\n",
                name, name, name, count);
    for (int i = 0; i < count; i++) {
        if (parameters[i].bound)
            text_format(out, "    all[%d].kind = TILEC_ABSENT;\n", i);
        else
            write_argument(out, &parameters[i], i);
    }
    text_format(out,
                "    TilecModule *module = %s_module(error);\n"
                "    return module && tilec_launch(tilec_module_kernel(module, %d), all, %d, stream, error);\n}\n",
                stem, index, count);
}

void write_header(Text *out, const TilecModule *module, Bytes code, const char *stem)
{
    stem = identifier(out->arena, stem);
    text_format(out,
                "/* Written by tilec for %s. Do not edit. Link with the library tilec-runtime. */\n"
                "#ifndef TILEC_KERNELS_%s_H\n#define TILEC_KERNELS_%s_H\n\n#include <tilec/runtime.h>\n\n"
                "static inline TilecModule *%s_module(TilecError *error);\n",
                tilec_module_target(module), stem, stem, stem);
    for (int i = 0; tilec_module_kernel(module, i); i++)
        write_launcher(out, tilec_module_kernel(module, i), i, stem);
    text_put(out, "\n");
    write_module(out, code, stem);
    text_put(out, "\n#endif\n");
}
