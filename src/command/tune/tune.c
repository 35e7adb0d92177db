/* The course of `tilec tune`. The file is replaced whole after each shape, so an interrupt loses only the one in hand.
 */
#include "src/command/tensor.h"
#include "src/command/tune/tuner.h"
#include "src/file.h"
#include "src/tuning_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SHAPES = 4096 };

static const double default_timeout = 5;

typedef VEC(Strings) Shapes;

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

/* Adds a shape for each combination of the numbers in words such as M=1,16,128. */
static void expand(Arena *arena, Strings words, int from, Shapes *shapes)
{
    for (int i = from; i < words.count; i++) {
        const char *word = words.items[i], *list = strchr(word, '=');
        if (!list || !strchr(list, ',') || list[1 + strspn(list + 1, "0123456789,")])
            continue;
        for (const char *at = list; *at && shapes->count <= MOST_SHAPES; at += 1 + strcspn(at + 1, ",")) {
            Strings one = {arena_copy(arena, (const void *)words.items, (size_t)words.count * sizeof word), words.count,
                           words.count};
            one.items[i] =
                arena_format(arena, "%.*s=%.*s", (int)(list - word), word, (int)strcspn(at + 1, ","), at + 1);
            expand(arena, one, i + 1, shapes);
        }
        return;
    }
    PUSH(arena, shapes, words);
}

/* Commas and spaces part the words of a --shape, but a number after a comma belongs to the word before. */
static void split_shape(Arena *arena, const char *text, Strings *words)
{
    while (*(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ", ");
        while (text[length] == ',' && text[length + 1] >= '0' && text[length + 1] <= '9')
            length += 1 + strcspn(text + length + 1, ", ");
        PUSH(arena, words, arena_string(arena, text, length));
        text += length;
    }
}

static Shapes list_shapes(const Command *command)
{
    const Options *options = &command->options;
    Shapes shapes = {0};
    for (int shape = 0; shape == 0 || shape < options->shapes.count; shape++) {
        Strings words = {0};
        for (int i = 1; i < options->operands.count; i++)
            PUSH(command->arena, &words, options->operands.items[i]);
        if (options->shapes.count)
            split_shape(command->arena, options->shapes.items[shape], &words);
        expand(command->arena, words, 0, &shapes);
    }
    return shapes;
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
        tuner->operands[i] = (Operand){run->arguments[i], parameter->role,
                                       .given = is_tensor(parameter) && run->arguments[i].tensor.address,
                                       .tolerance = tolerance_for(run, (Elem)parameter->type)};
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

static const char *family_key(const Tuner *tuner, const TilecSetting *settings)
{
    Command *command = tuner->command;
    Text key = {.arena = tuner->arena};
    text_put(&key, tilec_compile(command->report, command->instance, (const char *[]){"--emit-ir", NULL}, NULL, 0));
    for (const TilecSetting *setting = settings; setting->name; setting++) {
        text_format(&key, "%s %s", setting->name, setting->value ? setting->value : "");
        for (int i = 0; i < setting->other_count; i++)
            text_format(&key, " %s", setting->others[i]);
    }
    for (int i = 0; i < tuner->run->count; i++) {
        const TilecArgument *argument = &tuner->run->arguments[i];
        TilecFacts facts = argument->kind == TILEC_TENSOR ? tilec_tensor_facts(&argument->tensor) : (TilecFacts){0};
        text_format(&key, " %d %d %d %d %d", facts.contiguous, facts.aligned, facts.whole, facts.bounded, facts.askew);
    }
    return text_string(&key);
}

/* Whether a word of --search, such as "stages" or "2:stages", names the option. */
static bool names_option(Arena *arena, const char *word, const TilecSetting *option)
{
    return option->grid && (strcmp(word, option->name) == 0 ||
                            strcmp(word, arena_format(arena, "%d:%s", option->grid, option->name)) == 0);
}

static Strings search_words(const Tuner *tuner)
{
    Strings words = {0};
    const char *list = tuner->command->options.search;
    for (const char *at = list && strcmp(list, "none") != 0 ? list : ""; *(at += strspn(at, ", "));
         at += strcspn(at, ", "))
        PUSH(tuner->arena, &words, arena_string(tuner->arena, at, strcspn(at, ", ")));
    return words;
}

static bool is_searched(const Tuner *tuner, const TilecSetting *setting)
{
    Strings words = search_words(tuner);
    FOR_EACH (word, &words) {
        if (names_option(tuner->arena, *word, setting))
            return true;
    }
    return !setting->grid || !tuner->command->options.search;
}

static bool check_search(const Tuner *tuner, const TilecSetting *settings)
{
    Strings words = search_words(tuner);
    FOR_EACH (word, &words) {
        Text open = {.arena = tuner->arena};
        const TilecSetting *setting = settings;
        for (; setting->name && !names_option(tuner->arena, *word, setting); setting++) {
            if (setting->grid)
                text_format(&open, "%d:%s, ", setting->grid, setting->name);
        }
        if (!setting->name)
            return command_fail(tuner->command, TILEC_BAD_INPUT,
                                "--search cannot take '%s'; the choices are %sand none", *word, text_string(&open));
    }
    return true;
}

static bool join_family(Tuner *tuner)
{
    Command *command = tuner->command;
    TilecReport *report = tilec_report_create(); /* so that warnings are not repeated */
    PUSH(tuner->arena, &tuner->reports, report);
    const TilecSetting *settings = tilec_settings(report, command->program, library_flags(command, NULL),
                                                  tuner->run->known, tuner->run->given.count);
    if (!settings)
        return command_fail(command, TILEC_BUG, "%s", tilec_report_messages(report));
    if (!check_search(tuner, settings))
        return false;
    const char *key = family_key(tuner, settings);
    FOR_EACH (family, &tuner->families) {
        tuner->family = *family;
        if (strcmp((*family)->key, key) == 0)
            return true;
    }
    Family *family = tuner->family = NEW(tuner->arena, Family);
    family->key = key;
    for (const TilecSetting *setting = settings; setting->name; setting++) {
        if (is_searched(tuner, setting))
            PUSH(tuner->arena, setting->fixed ? &family->fixed : &family->settings, *setting);
    }
    PUSH(tuner->arena, &tuner->families, family);
    candidate_with(tuner, NEW_ARRAY(tuner->arena, int, family->settings.count));
    return true;
}

static TuningEntry entry_for(const Tuner *tuner, const Candidate *winner)
{
    Arena *arena = tuner->arena;
    const Run *run = tuner->run;
    const Family *family = tuner->family;
    TuningEntry entry = {tilec_kernel_name(run->kernel), .target = tuner->target};
    FOR_EACH (knob, &family->fixed)
        PUSH(arena, &entry.fixed, (KnobValue){knob->name, knob->value});
    for (int i = 0; i < run->count; i++) {
        if (run->parameters[i].role == TILEC_EXTENT)
            PUSH(arena, &entry.shape, (ExtentValue){run->parameters[i].name, run->arguments[i].integer});
    }
    for (int i = 0; i < family->settings.count; i++) {
        const TilecSetting *setting = &family->settings.items[i];
        const char *value = candidate_value(family, winner, i);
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
static bool record(Tuner *tuner, Output *output, const Candidate *winner, double seconds)
{
    Command *command = tuner->command;
    TuningEntry entry = entry_for(tuner, winner);
    TuningFile file;
    if (!read_old_file(command, output, &file))
        return false;
    const char *text = tuning_merge(tuner->arena, &file, &entry);
    output->body = (Bytes){text, strlen(text)};
    if (!outputs_write(command, output, 1))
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

static bool meet_gpu(Tuner *tuner)
{
    Command *command = tuner->command;
    if (!referee_meet_gpu(tuner) || !aim_at_gpu(command, tuner->gpu.name, tuner->gpu.capability))
        return false;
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
                 instantiate_for_given(&run) && (tuner->target || meet_gpu(tuner));
    run.sm_count = tuner->gpu.sm_count;
    const Candidate *winner = NULL;
    if (ready && bind_given(&run, false) && describe_operands(tuner) && join_family(tuner)) {
        referee_send_shape(tuner);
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
    if (has_suffix(path, ".tir") || is_compiled(path))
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

/* The search starts from the source, whatever the file says. The flags that only override passes become options too. */
static void adapt_flags(Command *command)
{
    Options *options = &command->options;
    Strings flags = {0};
    FOR_EACH (flag, &options->library_flags) {
        const char *name = arena_string(command->arena, *flag, strcspn(*flag, "="));
        bool overrides = !strcmp(name, "--stages") || !strcmp(name, "--warps") || !strcmp(name, "--order");
        const char *word = overrides ? arena_format(command->arena, "--with=%s", *flag + strlen("--")) : *flag;
        if (overrides)
            schedule_add(command->arena, &options->schedule, ALL_GRIDS, name + strlen("--"), *flag + strlen(name) + 1);
        if (strcmp(name, "--tuning") != 0)
            PUSH(command->arena, &flags, word);
    }
    options->library_flags = flags;
}

bool tune_kernel(Command *command)
{
    const Options *options = &command->options;
    Tuner tuner = {command,
                   command->arena,
                   .jobs = options->jobs ? options->jobs : usable_cores(),
                   .timeout = options->timeout > 0 ? options->timeout : default_timeout,
                   .assembles = true,
                   .label = ""};
    Shapes shapes = list_shapes(command);
    if (shapes.count > MOST_SHAPES)
        return command_fail(command, TILEC_BAD_USAGE, "that is more than %d shapes", MOST_SHAPES);
    adapt_flags(command);
    Output output = {0};
    bool ok = open_output(command, &output) && referee_start(&tuner);
    for (int i = 0; ok && i < shapes.count; i++) {
        tuner.label = arena_format(tuner.arena, "[%d/%d] ", i + 1, shapes.count);
        ok = tune_shape(&tuner, shapes.items[i], &output);
    }
    process_end(&tuner.track);
    FOR_EACH (report, &tuner.reports)
        tilec_report_free(*report);
    return ok;
}
