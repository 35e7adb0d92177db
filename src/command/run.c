/* The course of `tilec run`. All that can be refused is refused before the kernel starts, and files are written last.
 */
#include "src/command/run.h"

#include "src/command/output.h"
#include "src/command/tensor.h"
#include "src/file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INTERPRETER_SM_COUNT = 132 }; /* as an H100 */

/* For --check: two units in the last place of the 16-bit floats and one of the 8-bit ones, and room for a long sum in
 * another order in the wide ones. */
static const double tolerances[ELEM_COUNT] = {
    [ELEM_F64] = 1e-9,    [ELEM_F32] = 1e-4,    [ELEM_F16] = 0x1p-9,
    [ELEM_BF16] = 0x1p-6, [ELEM_E4M3] = 0x1p-3, [ELEM_E5M2] = 0x1p-2,
};

static bool choose_kernel(Run *run, const TilecModule *module)
{
    TilecError error;
    const char *name = run->command->options.kernel;
    run->kernel = tilec_module_find(module, name, &error);
    if (!run->kernel)
        return command_fail(run->command, TILEC_BAD_INPUT, "%s%s", error.message, name ? "" : " (use --kernel)");
    run->parameters = tilec_kernel_parameters(run->kernel, &run->count);
    return true;
}

bool instantiate_for_given(Run *run)
{
    Command *command = run->command;
    tilec_instance_free(command->instance);
    TilecKnown *known = run->known = NEW_ARRAY(command->arena, TilecKnown, run->given.count);
    for (int i = 0; i < run->given.count; i++)
        known[i] = (TilecKnown){run->given.items[i].name, run->given.items[i].value, .untyped = true};
    command->instance =
        tilec_instantiate(command->report, command->program, library_flags(command, NULL), known, run->given.count);
    const TilecModule *interface =
        command->instance ? tilec_instance_interface(command->report, command->instance) : NULL;
    return relay_messages(command) && choose_kernel(run, interface);
}

/* A tuning file's entries are for one target, so with such a file the GPU must be known first. */
static bool open_source(Run *run)
{
    const Options *options = &run->command->options;
    if (options->tuning)
        PUSH(run->command->arena, &run->command->inputs, options->tuning);
    return load_program(run->command) && (!options->tuning || options->device == DEVICE_CPU || gpu_open(run)) &&
           instantiate_for_given(run);
}

/* A compiled file is past every choice of the compiler's, so a flag can at most agree with it. */
static bool check_compiled_flags(Run *run)
{
    Command *command = run->command;
    const Options *options = &command->options;
    const char *target = tilec_module_target(run->module);
    if (options->definitions.count)
        return command_fail(command, TILEC_BAD_INPUT,
                            "-D %s names no knob: those of '%s' were fixed when it was compiled",
                            options->definitions.items[0], command->path);
    if (options->passes.target && strcmp(options->passes.target->name, target) != 0)
        return command_fail(command, TILEC_BAD_INPUT, "'%s' was compiled for %s, not %s", command->path, target,
                            options->passes.target->name);
    FOR_EACH (flag, &options->library_flags) {
        if (strstr(*flag, "--arch=") != *flag && strstr(*flag, "--kernel=") != *flag)
            fprintf(stderr, "warning: %s has no effect on a .ptx file\n", *flag);
    }
    return true;
}

static bool open_compiled(Run *run)
{
    Command *command = run->command;
    if (command->options.device == DEVICE_CPU || command->options.check)
        return command_fail(command, TILEC_BAD_USAGE,
                            "%s needs a .tile or .tir file, because the interpreter cannot run PTX",
                            command->options.check ? "--check" : "--device=cpu");
    char *text;
    size_t length;
    const char *fault = file_read(command->arena, command->path, MAX_TEXT_FILE_BYTES, &text, &length);
    if (fault)
        return command_fail(command, TILEC_BAD_INPUT, "cannot read '%s': %s", command->path, fault);
    PUSH(command->arena, &command->inputs, command->path);
    TilecError error;
    run->module = tilec_module_load(text, length, &error);
    free(text);
    if (!run->module)
        return command_fail(command, TILEC_BAD_INPUT, "cannot load '%s': %s", command->path, error.message);
    return check_compiled_flags(run) && choose_kernel(run, run->module);
}

/* Each --save has an output, and the parameter that goes into it. */
typedef struct Saves {
    Output *outputs;
    int *parameters;
    int count;
} Saves;

static bool prepare_saves(Run *run, Saves *saves)
{
    Command *command = run->command;
    int count = command->options.saves.count;
    *saves = (Saves){NEW_ARRAY(command->arena, Output, count), NEW_ARRAY(command->arena, int, count), count};
    for (int i = 0; i < count; i++) {
        const char *pair = command->options.saves.items[i], *equals = strchr(pair, '=');
        int index = find_parameter(run, arena_string(command->arena, pair, (size_t)(equals - pair)));
        if (index < 0)
            return false;
        if (!is_tensor(&run->parameters[index]))
            return command_fail(command, TILEC_BAD_INPUT, "--save needs a tensor, and '%s' is none",
                                run->parameters[index].name);
        saves->parameters[i] = index;
        saves->outputs[i].path = equals + 1;
    }
    return outputs_prepare(command, saves->outputs, count);
}

static bool write_saves(Run *run, const Saves *saves)
{
    for (int i = 0; i < saves->count; i++) {
        const TilecTensor *tensor = &run->arguments[saves->parameters[i]].tensor;
        Elem elem = npy_saved_elem((Elem)tensor->type);
        TilecTensor saved = *tensor;
        saved.type = (TilecType)elem;
        if (!allocate_tensor(run, saves->outputs[i].path, &saved))
            return false;
        tensor_export(tensor, elem, tensor_data(&saved));

        Text header = {.arena = run->command->arena};
        npy_write_header(&header, elem, saved.rank, saved.shape);
        saves->outputs[i].head = (Bytes){header.data, header.length};
        saves->outputs[i].body = (Bytes){tensor_data(&saved), tensor_bytes(&saved)};
    }
    return outputs_write(run->command, saves->outputs, saves->count);
}

static void print_line(void *stream, const char *line)
{
    fprintf(stream, "%s\n", line);
}

static bool interpret_arguments(Run *run, const TilecArgument *arguments, TilecPrint *print)
{
    Command *command = run->command;
    tilec_interpret(command->report, command->instance, arguments, run->count, run->sm_count, print, stdout);
    return relay_messages(command);
}

static bool cpu_run(Run *run)
{
    double start = wall_clock();
    if (!interpret_arguments(run, run->arguments, print_line))
        return false;
    if (run->command->options.time)
        printf("time: %.2f us on the interpreter\n", (wall_clock() - start) * 1e6);
    return true;
}

static bool is_written(const TilecParameter *parameter)
{
    return parameter->role == TILEC_OUT || parameter->role == TILEC_INOUT;
}

/* A kernel with 16-bit tensors is likely to round to that type on the way to a wider result. */
double tolerance_for(const Run *run, Elem elem)
{
    if (run->command->options.tolerance >= 0)
        return run->command->options.tolerance;
    double tolerance = tolerances[elem];
    for (int i = 0; i < run->count; i++) {
        Elem other = (Elem)run->parameters[i].type;
        if (is_tensor(&run->parameters[i]) && elem_is(other, CLASS_FLOAT))
            tolerance = fmax(tolerance, tolerances[other]);
    }
    return tolerance;
}

static void check_tensor(Run *run, const char *name, const TilecTensor *got, const TilecTensor *expected)
{
    Command *command = run->command;
    double tolerance = tolerance_for(run, (Elem)got->type);
    Comparison comparison = tensor_compare(command->arena, got, expected, tolerance);
    const char *margin = "";
    if (comparison.worst > 0)
        margin = arena_format(command->arena, " (largest relative difference %.2g, --tolerance=%.2g)", comparison.worst,
                              tolerance);
    if (comparison.wrong)
        command_fail(command, TILEC_BAD_INPUT,
                     "the GPU and the interpreter disagree on %zu of %zu elements of '%s'%s: %s%s", comparison.wrong,
                     comparison.elements, name, margin, name, comparison.first);
    else
        printf("check: '%s' agrees with the interpreter%s\n", name, margin);
}

/* Runs on the GPU, and on the interpreter with its own copies of the written tensors. */
static bool checked_run(Run *run)
{
    TilecArgument *expected = arena_copy(run->command->arena, run->arguments, (size_t)run->count * sizeof *expected);
    for (int i = 0; i < run->count; i++) {
        if (!is_written(&run->parameters[i]))
            continue;
        TilecTensor *copy = &expected[i].tensor;
        if (!allocate_tensor(run, run->parameters[i].name, copy))
            return false;
        memcpy(tensor_data(copy), tensor_data(&run->arguments[i].tensor), tensor_bytes(copy));
    }
    if (!gpu_run(run) || !interpret_arguments(run, expected, NULL))
        return false;
    for (int i = 0; i < run->count; i++) {
        if (is_written(&run->parameters[i]))
            check_tensor(run, run->parameters[i].name, &run->arguments[i].tensor, &expected[i].tensor);
    }
    return run->command->status == TILEC_OK;
}

static bool perform(Run *run)
{
    const Options *options = &run->command->options;
    bool on_cpu = options->device == DEVICE_CPU;
    Saves saves;
    if (!read_given(run, options->operands.items + 1, options->operands.count - 1) ||
        !(is_compiled(run->command->path) ? open_compiled(run) : open_source(run)))
        return false;
    if (!prepare_saves(run, &saves) || (!on_cpu && !run->device && !gpu_open(run)) || !bind_given(run, true))
        return false;
    return (on_cpu ? cpu_run(run) : options->check ? checked_run(run) : gpu_run(run)) && write_saves(run, &saves);
}

void run_release(Run *run)
{
    tilec_module_free(run->module);
    if (run->device)
        device_close(run->device);
    FOR_EACH (block, &run->memory)
        free(*block);
}

bool run_kernel(Command *command)
{
    Run run = {.command = command, .sm_count = INTERPRETER_SM_COUNT};
    bool ok = perform(&run);
    run_release(&run);
    return ok;
}
