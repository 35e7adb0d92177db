/* Runs `tilec FILE --stats=json` for each source and target, one for each core at a time. They are processes of their
 * own, because `--tilec` may name another release. */
#include "src/command/baseline.h"
#include "src/command/output.h"
#include "src/support/cores.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

const Figure baseline_figures[] = {
    {"spill_bytes", false},
    {"stack_bytes", false},
    {"shared_bytes", false},
    {"registers", true},
    {"ptx_instructions", true},
    {"machine_instructions", true},
    {0},
};

typedef struct Compilation {
    const char *path, *target;
    pid_t process; /* 0 unless it is running */
    FILE *stats;   /* a temporary file */
} Compilation;

/* Its file's name, or where sources share that, its path without any `./` or doubled slash. */
static const char *source_label(const Command *command, const char *path)
{
    const Strings *operands = &command->options.operands;
    int namesakes = 0;
    for (int i = 1; i < operands->count; i++)
        namesakes += strcmp(base_name(operands->items[i]), base_name(path)) == 0;
    if (namesakes == 1)
        return base_name(path);
    Text label = {.arena = command->arena};
    for (size_t length; *path; path += length) {
        length = strcspn(path, "/") + (strchr(path, '/') != NULL);
        if (strncmp(path, "./", length) != 0 && (*path != '/' || !label.length))
            text_append(&label, path, length);
    }
    return text_string(&label);
}

static bool start(Command *command, Compilation *compilation)
{
    const Options *options = &command->options;
    const char *program = options->compiler ? options->compiler : "/proc/self/exe";
    Strings words = {0};
    PUSH(command->arena, &words, program);
    PUSH(command->arena, &words, "--stats=json");
    PUSH(command->arena, &words, arena_format(command->arena, "--arch=%s", compilation->target));
    if (!options->compiler) /* another release may not know it */
        PUSH(command->arena, &words, "--no-alternatives");
    FOR_EACH (flag, &options->compiler_flags)
        PUSH(command->arena, &words, *flag);
    PUSH(command->arena, &words, "--");
    PUSH(command->arena, &words, compilation->path);
    PUSH(command->arena, &words, NULL);

    compilation->stats = tmpfile();
    if (!compilation->stats)
        return command_fail(command, TILEC_BAD_INPUT, "cannot make a temporary file: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(compilation->stats), STDOUT_FILENO);
    pid_t process;
    int fault = posix_spawnp(&process, program, &actions, NULL, (char *const *)words.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (fault) {
        fclose(compilation->stats);
        return command_fail(command, TILEC_BAD_INPUT, "cannot run '%s': %s", program, strerror(fault));
    }
    compilation->process = process;
    return true;
}

static json_t *row_of(const json_t *entry)
{
    json_t *row = json_object();
    for (const Figure *figure = baseline_figures; figure->key; figure++) {
        if (json_is_integer(json_object_get(entry, figure->key)))
            json_object_set(row, figure->key, json_object_get(entry, figure->key));
    }
    return row;
}

/* False if `stats` is not what `--stats=json` prints. Alternatives come and go with the forecast, so they get no rows.
 */
static bool add_rows(Arena *arena, const char *source, json_t *stats, json_t *rows)
{
    const char *target, *kernel, *kind;
    json_t *variants, *entries;
    if (json_unpack(stats, "{s:s, s:o}", "target", &target, "variants", &variants) != 0)
        return false;
    for (size_t i = 0, number = 0; i < json_array_size(variants); i++) {
        if (json_unpack(json_array_get(variants, i), "{s:s, s:s, s:o}", "kernel", &kernel, "variant", &kind, "entries",
                        &entries) != 0)
            return false;
        if (strcmp(kind, "alternative") == 0)
            continue;
        for (size_t grid = 0; grid < json_array_size(entries); grid++) {
            json_t *label = json_of_bytes(
                arena, arena_format(arena, "%s %s %s %s#%zu grid %zu", source, target, kernel, kind, number, grid));
            json_object_set_new(rows, json_string_value(label), row_of(json_array_get(entries, grid)));
            json_decref(label);
        }
        number++;
    }
    return true;
}

static void finish(Command *command, const Compilation *compilation, json_t *rows)
{
    int status = -1;
    while (waitpid(compilation->process, &status, 0) < 0 && errno == EINTR)
        continue;
    json_t *stats =
        status || fseek(compilation->stats, 0, SEEK_SET) != 0 ? NULL : json_loadf(compilation->stats, 0, NULL);
    fclose(compilation->stats);
    if (status)
        command_fail(command, TILEC_BAD_INPUT, "'%s' does not compile for %s", compilation->path, compilation->target);
    else if (!add_rows(command->arena, source_label(command, compilation->path), stats, rows))
        command_fail(command, TILEC_BAD_INPUT, "compiling '%s' printed no statistics; see --tilec and --flags",
                     compilation->path);
    json_decref(stats);
}

bool measure_sources(Command *command, json_t *rows)
{
    const Options *options = &command->options;
    VEC(Compilation) all = {0};
    for (int i = 1; i < options->operands.count; i++) {
        FOR_EACH (target, &options->targets)
            PUSH(command->arena, &all, (Compilation){options->operands.items[i], .target = *target});
        if (!options->targets.count)
            PUSH(command->arena, &all, (Compilation){options->operands.items[i], .target = DEFAULT_TARGET});
    }
    int cores = usable_cores();
    for (int i = 0; i < all.count + cores; i++) {
        if (i >= cores && all.items[i - cores].process)
            finish(command, &all.items[i - cores], rows);
        if (i < all.count && command->status == TILEC_OK)
            start(command, &all.items[i]);
    }
    return command->status == TILEC_OK;
}
