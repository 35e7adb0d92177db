/* From a file to a program, and what can be asked of one before its knobs are fixed. Tile source and bytecode go
 * through their front ends, and IR through its reader. */
#include "ir/read/read.h"
#include "passes/verify_stage.h"
#include "runtime/launch/lists.h"
#include "src/driver/driver.h"
#include "src/driver/stages.h"
#include "src/support/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool has_kernel(const TilecProgram *program, const char *name)
{
    FOR_EACH (each, &program->kernels) {
        if (strcmp(*each, name) == 0)
            return true;
    }
    return false;
}

static void load_source(Call *call, TilecProgram *program, const char *text, size_t length)
{
    SourceInput input = {.path = program->path, .bytes = text, .length = length};
    program->parsed = frontend_parse(program->arena, &call->diagnostics, &input);
    for (int i = 0; program->parsed && program_kernel(program->parsed, i); i++)
        PUSH(program->arena, &program->kernels, program_kernel(program->parsed, i));
}

static void load_ir(Call *call, TilecProgram *program, const char *text, size_t length)
{
    const Source *source = file_source(program->arena, program->path, text, length);
    program->module = read_module(program->arena, &call->diagnostics, source);
    if (!program->module)
        return;
    const char *stage = program->module->stage;
    const char *fault = stage ? stage_check(call->arena, "its stage", stage) : NULL;
    if (fault)
        report_error(&call->diagnostics, NOWHERE, "cannot use '%s': %s", program->path, fault);
    FOR_EACH (kernel, &program->module->kernels) {
        if (stage && !call->diagnostics.errors)
            verify_stage(&call->diagnostics, SEVERITY_ERROR, *kernel, stage);
        if (!has_kernel(program, (*kernel)->name))
            PUSH(program->arena, &program->kernels, (*kernel)->name);
    }
}

/* Bytecode may name any file as its source, and a message may quote it. So only Python is read, and no pipe. */
static const char *read_python(void *context, Arena *arena, const char *path, const char **bytes, size_t *length)
{
    enum { MAX_PYTHON_BYTES = 4 << 20 };
    (void)context;
    struct stat status;
    if (!has_suffix(path, ".py") || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return "it is no Python file";
    char *text;
    const char *fault = file_read(arena, path, MAX_PYTHON_BYTES, &text, length);
    if (!fault) {
        const Source *source = file_source(arena, path, text, *length);
        *bytes = source->text;
        *length = source->length;
    }
    free(text);
    return fault;
}

static void load_bytecode(Call *call, TilecProgram *program, const char *bytes, size_t length)
{
    SourceInput input = {program->path, bytes, length, .read = read_python};
    program->bytecode = bytecode_decode(program->arena, &call->diagnostics, &input);
    for (int i = 0; program->bytecode && bytecode_kernel(program->bytecode, i); i++)
        PUSH(program->arena, &program->kernels, bytecode_kernel(program->bytecode, i));
}

typedef void Load(Call *call, TilecProgram *program, const char *bytes, size_t length);

static void load_file(Call *call, TilecProgram *program, Load *load, size_t limit)
{
    char *text;
    size_t length;
    const char *fault = file_read(call->arena, program->path, limit, &text, &length);
    if (fault)
        report_error(&call->diagnostics, NOWHERE, "cannot read '%s': %s", program->path, fault);
    else
        load(call, program, text, length);
    free(text);
}

TilecProgram *tilec_program_load(TilecReport *report, const char *path, const char *text, size_t length)
{
    Arena *arena = arena_create();
    TilecProgram *program = NEW(arena, TilecProgram);
    *program = (TilecProgram){.arena = arena, .path = arena_string(arena, path, strlen(path))};

    Call call;
    call_begin(&call, report, NULL);
    Load *load = is_bytecode(path) ? load_bytecode : has_suffix(path, ".tir") ? load_ir : load_source;
    if (is_compiled(path))
        report_error(&call.diagnostics, NOWHERE, "'%s' is compiled already; it can only be run", path);
    else if (text || load == load_source)
        load(&call, program, text, length);
    else
        load_file(&call, program, load, is_bytecode(path) ? MAX_BYTECODE_BYTES : MAX_TEXT_FILE_BYTES);
    if (call_end(&call))
        return program;
    tilec_program_free(program);
    return NULL;
}

void tilec_program_free(TilecProgram *program)
{
    if (program)
        arena_destroy(program->arena);
}

const char *tilec_program_file(const TilecProgram *program, int index)
{
    if (program->bytecode && index > 0)
        return bytecode_source_path(program->bytecode, index - 1);
    if (!program->parsed || index < 0)
        return index == 0 ? program->path : NULL;
    const Source *source = program_source(program->parsed, index);
    return source ? source->path : NULL;
}

const char *tilec_program_kernel(const TilecProgram *program, int index)
{
    return index >= 0 && index < program->kernels.count ? program->kernels.items[index] : NULL;
}

bool check_selection(Call *call, const TilecProgram *program, bool needs_one)
{
    Text names = {.arena = call->arena};
    FOR_EACH (name, &program->kernels)
        text_format(&names, "%s%s", names.length ? ", " : "", *name);

    const char *wanted = call->options.kernel;
    Diagnostics *diagnostics = &call->diagnostics;
    if (!program->kernels.count && (wanted || needs_one || !program->parsed))
        report_error(diagnostics, NOWHERE, "'%s' has no kernel", program->path);
    else if (wanted && !has_kernel(program, wanted))
        report_error(diagnostics, NOWHERE, "'%s' has no kernel '%s', only %s", program->path, wanted, names.data);
    else if (!wanted && needs_one && program->kernels.count > 1)
        report_error(diagnostics, NOWHERE, "'%s' has several kernels (%s); choose one with --kernel", program->path,
                     names.data);
    else if (!program->parsed && call->options.definitions.count)
        report_error(diagnostics, NOWHERE, "-D %s names no knob: those of '%s' were fixed when it was written",
                     call->options.definitions.items[0], program->path);
    else if (!program->parsed && call->options.tuning)
        report_error(diagnostics, NOWHERE,
                     "--tuning needs tile source: the knobs of '%s' were fixed when it was written", program->path);
    else if (!program->bytecode && call->options.signature)
        report_error(diagnostics, NOWHERE, "--signature is for a .tilebc file: '%s' has its own", program->path);
    return !diagnostics->errors;
}

const Module *program_ir(Arena *arena, Call *call, const TilecProgram *program)
{
    const Options *options = &call->options;
    return program->bytecode
               ? bytecode_translate(arena, &call->diagnostics, program->bytecode, options->kernel, options->signature)
               : program->module;
}

/* The first pass only tidies. The others rely on the target's instructions and limits. */
bool check_target(Call *call, const Module *module)
{
    const char *wanted = call->options.passes.target->name;
    if (stage_index(module->stage) < 1 || strcmp(module->target, wanted) == 0)
        return true;
    report_error(&call->diagnostics, NOWHERE, "the IR at the stage '%s' was made for %s, not %s", module->stage,
                 module->target, wanted);
    report_note(&call->diagnostics, NOWHERE, "give --arch=%s, or start from the source or its portable IR",
                module->target);
    return false;
}

static KnownTensor known_tensor(const TilecKnown *known)
{
    const TilecArgument *given = &known->argument;
    TilecList tensors = argument_tensors(given);
    bool is_list = given->kind == TILEC_LIST;
    KnownTensor tensor = {.name = known->name, .rank = is_list, .is_list = is_list};
    if (tensors.count > 0) {
        tensor.rank += tensors.items->rank;
        tensor.typed = !known->untyped && tilec_type_name(tensors.items->type);
        tensor.elem = (Elem)tensors.items->type;
    }
    for (int axis = 0; axis < tensor.rank && axis < MAX_RANK; axis++) {
        tensor.shape[axis] = argument_extent(given, axis, false);
        tensor.total[axis] = argument_extent(given, axis, true);
    }
    if (tensor.elem == ELEM_E2M1X2 && tensor.rank > 0 && tensor.rank <= MAX_RANK) {
        tensor.elem = ELEM_E2M1;
        tensor.shape[tensor.rank - 1] = (int64_t)(2 * (uint64_t)tensor.shape[tensor.rank - 1]);
    }
    return tensor;
}

LowerOptions lower_options(Arena *arena, const Options *options, const TilecKnown *known, int count)
{
    Definition *definitions = NEW_ARRAY(arena, Definition, options->definitions.count);
    KnownTensor *tensors = NEW_ARRAY(arena, KnownTensor, count);
    KnownExtent *extents = NEW_ARRAY(arena, KnownExtent, count);
    LowerOptions lower = {
        .kernel = options->kernel, .definitions = definitions, .tensors = tensors, .extents = extents};

    FOR_EACH (pair, &options->definitions) {
        char *name = arena_string(arena, *pair, strlen(*pair)), *equals = strchr(name, '=');
        *equals = '\0';
        definitions[lower.definition_count++] = (Definition){name, equals + 1};
    }
    for (int i = 0; i < count; i++) {
        const TilecArgument *given = &known[i].argument;
        if (given->kind == TILEC_INTEGER)
            extents[lower.extent_count++] = (KnownExtent){known[i].name, given->integer};
        if (given->kind == TILEC_EXTENTS)
            extents[lower.extent_count++] = (KnownExtent){known[i].name, extents_total(given->extents)};
        if (given->kind == TILEC_TENSOR || given->kind == TILEC_LIST)
            tensors[lower.tensor_count++] = known_tensor(&known[i]);
    }
    return lower;
}

static ParameterRoles ir_parameters(Arena *arena, const Module *module, const char *name)
{
    Kernel *const *kernel = module->kernels.items;
    while (strcmp((*kernel)->name, name) != 0)
        kernel++;
    ParameterRoles roles = {0};
    FOR_OPS (op, (*kernel)->body) {
        if (op->kind == OP_TENSOR || op->kind == OP_SCALAR)
            PUSH(arena, &roles, (ParameterRole){0});
    }
    FOR_OPS (op, (*kernel)->body) {
        if (op->kind == OP_TENSOR || op->kind == OP_SCALAR)
            roles.items[attr_int(op, ATTR_INDEX, 0)] =
                (ParameterRole){attr_string(op, ATTR_NAME), op->kind == OP_TENSOR,
                                (TensorAccess)attr_int(op, ATTR_ACCESS, ACCESS_IN), attr_has(op, ATTR_LIST)};
    }
    return roles;
}

TilecRole tensor_role(TensorAccess access)
{
    static const TilecRole roles[] = {[ACCESS_IN] = TILEC_IN, [ACCESS_OUT] = TILEC_OUT, [ACCESS_INOUT] = TILEC_INOUT};
    return roles[access];
}

const TilecParameter *tilec_program_parameters(TilecReport *report, const TilecProgram *program,
                                               const char *const *flags, const TilecKnown *known, int count)
{
    Call call;
    ParameterRoles roles = {0};
    if (call_begin(&call, report, flags) && check_selection(&call, program, true)) {
        LowerOptions lower = lower_options(call.arena, &call.options, known, count);
        lower.kernel = lower.kernel ? lower.kernel : program->kernels.items[0];
        const Module *module = program->parsed ? NULL : program_ir(call.arena, &call, program);
        if (program->parsed)
            frontend_parameters(call.arena, &call.diagnostics, program->parsed, &lower, &roles);
        else if (module)
            roles = ir_parameters(call.arena, module, lower.kernel);
    }
    TilecParameter *parameters = NEW_ARRAY(report->arena, TilecParameter, roles.count + 1);
    for (int i = 0; i < roles.count; i++) {
        ParameterRole role = roles.items[i];
        parameters[i].name = arena_string(report->arena, role.name, strlen(role.name));
        parameters[i].role = role.is_tensor ? tensor_role(role.access) : TILEC_SCALAR;
        parameters[i].is_list = role.is_list;
    }
    return call_end(&call) ? parameters : NULL;
}
