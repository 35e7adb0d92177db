#include "src/command/command.h"

#include <stdio.h>
#include <string.h>

void command_release(Command *command)
{
    tilec_instance_free(command->instance);
    tilec_program_free(command->program);
    tilec_report_free(command->report);
    arena_destroy(command->arena);
}

static void raise_status(Command *command, TilecStatus status)
{
    if (status > command->status)
        command->status = status;
}

bool command_fail(Command *command, TilecStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(command->arena, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", status == TILEC_BUG ? "internal error" : "error", message);
    raise_status(command, status);
    return false;
}

bool relay_messages(Command *command)
{
    const char *news = tilec_report_messages(command->report) + command->printed;
    fflush(stdout);
    fputs(news, stderr);
    command->printed += strlen(news);
    raise_status(command, tilec_report_status(command->report));
    return command->status == TILEC_OK;
}

bool relay_diagnostics(Command *command, const Diagnostics *diagnostics)
{
    Text text = {.arena = command->arena};
    diagnostics_render(diagnostics, &text);
    fflush(stdout);
    fputs(text_string(&text), stderr);
    raise_status(command, diagnostics->errors ? TILEC_BAD_INPUT : TILEC_OK);
    return !diagnostics->errors;
}

bool set_default_target(Command *command, const char *name, int capability)
{
    const Target *target = target_for_capability(capability);
    if (!target)
        return command_fail(command, TILEC_BAD_INPUT,
                            "the GPU, %s, has compute capability %d.%d, and tilec needs at least %s", name,
                            capability / 10, capability % 10, targets[0].name);
    Strings flags = {0};
    PUSH(command->arena, &flags, arena_format(command->arena, "--arch=%s", target->name));
    PUSH(command->arena, &flags, arena_format(command->arena, "--runs-on=%s", target->name));
    FOR_EACH (flag, &command->options.library_flags)
        PUSH(command->arena, &flags, *flag);
    command->options.library_flags = flags;
    return true;
}

const char *const *library_flags(const Command *command, const char *const *defaults)
{
    Strings flags = {0};
    for (; defaults && *defaults; defaults++)
        PUSH(command->arena, &flags, *defaults);
    FOR_EACH (flag, &command->options.library_flags)
        PUSH(command->arena, &flags, *flag);
    PUSH(command->arena, &flags, NULL);
    return flags.items;
}

bool load_program(Command *command)
{
    command->program = tilec_program_load(command->report, command->path, NULL, 0);
    for (int i = 0; command->program && tilec_program_file(command->program, i); i++)
        PUSH(command->arena, &command->inputs, tilec_program_file(command->program, i));
    return relay_messages(command);
}
