/* The course of `tilec tune`. The file is replaced after each shape, so an interrupt loses only the one in hand. */
#include "src/driver/tuning_file.h"
#include "src/support/cores.h"
#include "src/support/file.h"
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const double default_timeout = 5;

void show_progress(const Tuner *tuner, bool passing, const char *format, ...)
{
    bool terminal = isatty(STDERR_FILENO);
    if (passing && !terminal)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(tuner->arena, format, arguments);
    va_end(arguments);
    bool labelled = *text && strstr(text, "warning: ") != text;
    fprintf(stderr, "%s%s%s%s", terminal ? "\r\033[K" : "", labelled ? tuner->label : "", text, passing ? "" : "\n");
}

/* A file that is absent or empty is a new one. Anything else must be a tuning file, or merging would destroy it. */
static bool read_old_file(Command *command, const Output *output, TuningFile *file)
{
    *file = (TuningFile){0};
    struct stat status;
    if (!output->file || stat(output->file, &status) != 0 || status.st_size == 0)
        return true;
    Diagnostics diagnostics = {.arena = command->arena};
    tuning_read(command->arena, &diagnostics, output->path, file);
    return relay_diagnostics(command, &diagnostics);
}

static bool describe_operands(Tuner *tuner)
{
    Run *run = tuner->run;
    tuner->operands = NEW_ARRAY(tuner->arena, Operand, run->count);
    for (int i = 0; i < run->count; i++) {
        const TilecParameter *parameter = &run->parameters[i];
        if (parameter->is_list)
            return command_fail(tuner->command, TILEC_BAD_INPUT,
                                "'%s' is a list, which the tuner cannot pass; compare knobs with `tilec run --time`",
                                parameter->name);
        tuner->operands[i] = (Operand){run->arguments[i], parameter->role,
                                       .given = is_tensor(parameter) && run->arguments[i].tensor.address,
                                       .tolerance = is_written(parameter->role) ? tolerance_for(run, parameter) : -1};
        if (is_tensor(parameter) && tensor_bytes(&run->arguments[i].tensor) == 0)
            return command_fail(tuner->command, TILEC_BAD_INPUT, "'%s' is empty, so there is nothing to tune",
                                parameter->name);
    }
    FOR_EACH (name, &tuner->command->options.unchecked) {
        int index = find_parameter(run, *name);
        if (index < 0)
            return false;
        tuner->operands[index].tolerance = -1;
    }
    return true;
}

static TuningEntry entry_for(const Tuner *tuner, const Candidate *winner)
{
    Arena *arena = tuner->arena;
    const Run *run = tuner->run;
    const SearchSpace *space = tuner->space;
    TuningEntry entry = {tilec_kernel_name(run->kernel), .target = tuner->target};
    FOR_EACH (knob, &space->fixed)
        PUSH(arena, &entry.fixed, (KnobValue){knob->name, knob->value});
    for (int i = 0; i < run->count; i++) {
        if (run->parameters[i].role == TILEC_EXTENT)
            PUSH(arena, &entry.shape, (ExtentValue){run->parameters[i].name, run->arguments[i].integer});
    }
    for (int i = 0; i < space->settings.count; i++) {
        const TilecSetting *setting = &space->settings.items[i];
        const char *value = candidate_value(space, winner, i);
        if (!setting->grid)
            PUSH(arena, &entry.knobs, (KnobValue){setting->name, value});
        else if (value)
            schedule_add(arena, &entry.schedule, setting->grid, setting->name, value);
    }
    FOR_EACH (option, &tuner->command->options.schedule)
        PUSH(arena, &entry.schedule, *option);
    entry.measured = arena_format(arena, "%.2f us on %s; untuned %.2f us", winner->microseconds, tuner->gpu.name,
                                  untuned_of(tuner)->microseconds);
    return entry;
}

/* The file is read again, since another run may have merged into it meanwhile. */
static bool merge_entry(Command *command, Output *output, const TuningEntry *entry)
{
    if (!output_lock(command, output))
        return false;
    TuningFile file;
    bool merged = read_old_file(command, output, &file);
    if (merged) {
        const char *text = tuning_merge(command->arena, &file, entry);
        output->body = (Bytes){text, strlen(text)};
        merged = outputs_write(command, output, 1);
    }
    output_unlock(output);
    return merged;
}

static bool record(Tuner *tuner, Output *output, const Candidate *winner, double seconds)
{
    TuningEntry entry = entry_for(tuner, winner);
    if (!merge_entry(tuner->command, output, &entry))
        return false;

    printf("%s", entry.kernel);
    FOR_EACH (extent, &entry.shape)
        printf(" %s=%" PRId64, extent->name, extent->value);
    printf(": %.2f us, %.2fx the untuned speed, with %s (%d tried, %d failed, %.1f s)\n", winner->microseconds,
           untuned_of(tuner)->microseconds / winner->microseconds, candidate_name(tuner, winner), tuner->timed + 1,
           tuner->failed, seconds);
    fflush(stdout);
    return true;
}

static bool identify_gpu(Tuner *tuner)
{
    Command *command = tuner->command;
    if (!worker_await_start(tuner) || !set_default_target(command, tuner->gpu.name, tuner->gpu.capability))
        return false;
    tuner->assembles = !is_simulator(tuner->gpu.name); /* which runs only PTX */
    const Target *named = command->options.passes.target;
    tuner->target = (named ? named : target_for_capability(tuner->gpu.capability))->name;
    return true;
}

static bool tune_shape(Tuner *tuner, Strings words, Output *output)
{
    Command *command = tuner->command;
    double start = wall_clock();
    Run run = {.command = command};
    tuner->run = &run;
    tuner->timed = tuner->failed = 0;
    bool ready = read_given(&run, words.items, words.count) && outputs_prepare(command, output, 1) &&
                 instantiate_for_given(&run) && (tuner->target || identify_gpu(tuner));
    run.sm_count = tuner->gpu.sm_count;
    const Candidate *winner = NULL;
    if (ready && bind_given(&run, false) && describe_operands(tuner) && find_search_space(tuner)) {
        worker_send_shape(tuner);
        winner = search(tuner);
    }
    bool recorded = winner && record(tuner, output, winner, wall_clock() - start);
    run_release(&run);
    tuner->run = NULL;
    return recorded;
}

static bool open_output(Command *command, Output *output)
{
    const char *path = command->path;
    if (has_suffix(path, ".tir") || is_bytecode(path) || is_compiled(path))
        return command_fail(command, TILEC_BAD_INPUT, "tuning needs tile source: the knobs of '%s' are fixed", path);
    int stem = (int)(strlen(path) - (has_suffix(path, ".tile") ? strlen(".tile") : 0));
    const Options *options = &command->options;
    output->path = options->tuning ? options->tuning : arena_format(command->arena, "%.*s.tuning", stem, path);
    TuningFile file;
    if (!load_program(command) || !outputs_prepare(command, output, 1))
        return false;
    if (!output->file)
        return command_fail(command, TILEC_BAD_INPUT, "cannot merge into '%s': it is no regular file", output->path);
    return read_old_file(command, output, &file);
}

/* The search starts from the source, whatever the file says. */
static void drop_tuning_flag(Command *command)
{
    Options *options = &command->options;
    Strings flags = {0};
    FOR_EACH (flag, &options->library_flags) {
        if (strstr(*flag, "--tuning=") != *flag)
            PUSH(command->arena, &flags, *flag);
    }
    options->library_flags = flags;
}

bool tune_kernel(Command *command)
{
    const Options *options = &command->options;
    Tuner tuner = {command, command->arena, .jobs = options->jobs ? options->jobs : usable_cores(),
                   .timeout = options->timeout > 0 ? options->timeout : default_timeout, .label = ""};
    Shapes shapes = list_shapes(command);
    if (shapes.count > MOST_SHAPES)
        return command_fail(command, TILEC_BAD_USAGE, "that is more than %d shapes", MOST_SHAPES);
    drop_tuning_flag(command);
    Output output = {0};
    bool ok = open_output(command, &output) && worker_start(&tuner);
    for (int i = 0; ok && i < shapes.count; i++) {
        tuner.label = arena_format(tuner.arena, "[%d/%d] ", i + 1, shapes.count);
        ok = tune_shape(&tuner, shapes.items[i], &output);
    }
    process_end(&tuner.worker);
    FOR_EACH (report, &tuner.reports)
        tilec_report_free(*report);
    return ok;
}
