/* The course of `tilec run`. Whatever can be refused is refused before the kernel starts, and files come last. */
#include "src/command/run.h"

#include "runtime/launch/lists.h"
#include "src/command/output.h"
#include "src/support/file.h"
#include "src/tensors/host_tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
                            "%s needs a .tile, .tir or .tilebc file, because the interpreter cannot run PTX",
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

/* Each file of each --save has an output, and the tensor that goes into it. */
typedef struct Saves {
    VEC(Output) outputs;
    VEC(const TilecTensor *) tensors;
} Saves;

static bool add_save(Run *run, const char *pair, Saves *saves)
{
    Command *command = run->command;
    const char *equals = strchr(pair, '=');
    int index = find_parameter(run, arena_string(command->arena, pair, (size_t)(equals - pair)));
    if (index < 0)
        return false;
    const char *name = run->parameters[index].name;
    if (!is_tensor(&run->parameters[index]))
        return command_fail(command, TILEC_BAD_INPUT, "--save needs a tensor, and '%s' is none", name);
    Strings paths = split_brackets(command->arena, equals + 1);
    TilecList tensors = argument_tensors(&run->arguments[index]);
    if (paths.count != tensors.count)
        return command_fail(command, TILEC_BAD_INPUT, "--save needs %d file(s) for '%s'%s, but has %d", tensors.count,
                            name, run->parameters[index].is_list ? ", as [FILE,...]" : "", paths.count);
    for (int i = 0; i < paths.count; i++) {
        PUSH(command->arena, &saves->outputs, (Output){.path = paths.items[i]});
        PUSH(command->arena, &saves->tensors, &tensors.items[i]);
    }
    return true;
}

static bool prepare_saves(Run *run, Saves *saves)
{
    FOR_EACH (pair, &run->command->options.saves) {
        if (!add_save(run, *pair, saves))
            return false;
    }
    return outputs_prepare(run->command, saves->outputs.items, saves->outputs.count);
}

static bool write_saves(Run *run, const Saves *saves)
{
    for (int i = 0; i < saves->outputs.count; i++) {
        TilecTensor tensor = *saves->tensors.items[i];
        if (!unpack_tensor(run, saves->outputs.items[i].path, &tensor))
            return false;
        Elem elem = npy_saved_elem((Elem)tensor.type);
        TilecTensor saved = tensor;
        saved.type = (TilecType)elem;
        if (!allocate_tensor(run, saves->outputs.items[i].path, &saved))
            return false;
        tensor_export(&tensor, elem, tensor_data(&saved));

        Text header = {.arena = run->command->arena};
        npy_write_header(&header, elem, saved.rank, saved.shape);
        saves->outputs.items[i].head = (Bytes){header.data, header.length};
        saves->outputs.items[i].body = (Bytes){tensor_data(&saved), tensor_bytes(&saved)};
    }
    return outputs_write(run->command, saves->outputs.items, saves->outputs.count);
}

static void print_line(void *stream, const char *line)
{
    fprintf(stream, "%s\n", line);
}

bool interpret_arguments(Run *run, const TilecArgument *arguments, TilecPrint *print)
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

static bool perform(Run *run)
{
    const Options *options = &run->command->options;
    bool on_cpu = options->device == DEVICE_CPU;
    Saves saves = {0};
    if (!read_given(run, options->operands.items + 1, options->operands.count - 1) ||
        !(is_compiled(run->command->path) ? open_compiled(run) : open_source(run)))
        return false;
    if ((!on_cpu && !run->device && !gpu_open(run)) || !bind_given(run, true) || !prepare_saves(run, &saves))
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
    Run run = {.command = command, .sm_count = USUAL_SM_COUNT};
    bool ok = perform(&run);
    run_release(&run);
    return ok;
}
