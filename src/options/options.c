/* Reads words into Options, by the table in flags.c. */
#include "src/options/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COUNT = 1024 };

/* What stands between a flag and its value within one word. */
static const char *joint(const Flag *flag)
{
    return flag_is_short(flag) ? "" : "=";
}

/* Finds the flag that `word` starts with, and the value joined to it, if there is one. Of two rows with one name, it
 * takes the one for this mode. */
static const Flag *find_flag(Mode mode, const char *word, const char **value)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    const Flag *found = NULL;
    for (const Flag *flag = flag_table; flag->name && !(found && found->modes & mode); flag++) {
        if (strncmp(word, flag->name, strlen(flag->name)) != 0)
            continue;
        const char *rest = word + strlen(flag->name);
        if (!*rest || *rest == '=' || flag_is_short(flag)) {
            *value = *rest ? rest + strlen(joint(flag)) : NULL;
            found = flag;
        }
    }
    return found;
}

/* The number from 1 to MAX_COUNT that `text` spells before `suffix`, or 0. */
static int parse_count(const char *text, const char *suffix)
{
    char *end;
    long count = strtol(text, &end, 10);
    return count >= 1 && count <= MAX_COUNT && strcmp(end, suffix) == 0 ? (int)count : 0;
}

/* The place of `word` in "a|b|c", from 1, or 0. */
static int parse_word(const char *word, const char *choices)
{
    for (int place = 1; *choices; place++) {
        size_t length = strcspn(choices, "|");
        if (strlen(word) == length && strncmp(word, choices, length) == 0)
            return place;
        choices += length + (choices[length] == '|');
    }
    return 0;
}

/* Quotes and backslashes work as in a shell, and nothing is expanded. False if a quote is left open. */
static bool split_words(Arena *arena, const char *text, Strings *words)
{
    static const char spaces[] = " \t\r\n";
    char quote = 0;
    while (*(text += strspn(text, spaces))) {
        Text word = {.arena = arena};
        for (; *text && (quote || !strchr(spaces, *text)); text++) {
            if (quote ? *text == quote : *text == '"' || *text == '\'') {
                quote = quote ? '\0' : *text;
                continue;
            }
            text += *text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\", text[1])));
            text_append(&word, text, 1);
        }
        PUSH(arena, words, text_string(&word));
    }
    return !quote;
}

const char *target_names(Arena *arena)
{
    Text names = {.arena = arena};
    for (int i = 0; i < target_count; i++)
        text_format(&names, "%s%s", i == 0 ? "" : i == target_count - 1 ? " or " : ", ", targets[i].name);
    return text_string(&names);
}

/* Returns null, or what the value should have been. */
static const char *store_value(Arena *arena, const Flag *flag, const char *value, void *field)
{
    char *end;
    switch (flag->kind) {
    case FLAG_SWITCH: *(bool *)field = true; return value ? "no value" : NULL;
    case FLAG_COUNT:
        *(int *)field = parse_count(value, "");
        return *(int *)field ? NULL : arena_format(arena, "a number from 1 to %d", MAX_COUNT);
    case FLAG_REAL:
        *(double *)field = strtod(value, &end);
        return !*end && isfinite(*(double *)field) && *(double *)field >= 0 ? NULL : "a number from 0 up";
    case FLAG_STRING:
    case FLAG_OPTIONAL: *(const char **)field = value ? value : ""; return NULL;
    case FLAG_LIST: PUSH(arena, (Strings *)field, value); return NULL;
    case FLAG_WORDS: return split_words(arena, value, field) ? NULL : "words whose quotes are closed";
    case FLAG_PAIRS:
        PUSH(arena, (Strings *)field, value);
        end = strchr(value, '=');
        return end && end > value && end[1] ? NULL : flag->value;
    case FLAG_WORD: *(int *)field = parse_word(value, flag->value); return *(int *)field ? NULL : flag->value;
    case FLAG_TARGET:
        *(const Target **)field = target_named(value);
        return *(const Target **)field ? NULL : target_names(arena);
    case FLAG_OFF: return value ? "no value" : NULL;
    case FLAG_OPTION:
    case FLAG_WITH: break;
    }
    return NULL;
}

/* Returns null, or what is wrong. */
static const char *store_option(Arena *arena, const Flag *flag, const char *value, Schedule *schedule)
{
    if (flag->kind == FLAG_OPTION)
        return schedule_add(arena, schedule, ALL_GRIDS, flag->name + strlen("--"), value);
    if (flag->kind == FLAG_OFF)
        return schedule_add(arena, schedule, ALL_GRIDS, flag->name + strlen("--no-"), "false");
    const char *colon = strchr(value, ':'), *name = colon ? colon + 1 : value, *equals = strchr(name, '=');
    int grid = colon ? parse_count(value, colon) : ALL_GRIDS;
    if (!equals || (colon && !grid))
        return arena_format(arena, "%s takes %s, not '%s'", flag->name, flag->value, value);
    return schedule_add(arena, schedule, grid, arena_string(arena, name, (size_t)(equals - name)), equals + 1);
}

static const char *why_not_taken(Arena *arena, const Flag *flag, Mode mode)
{
    for (const Form *form = command_forms; form->word; form++) {
        if (form->mode == mode)
            return arena_format(arena, "does not go with 'tilec %s'", form->word);
        if (mode == MODE_COMPILE && flag->modes & form->mode)
            return arena_format(arena, "needs 'tilec %s'", form->word);
    }
    return "is for the command alone";
}

/* Takes the flag at `*word`, and moves on to its value if that is a word of its own. */
static const char *parse_flag(Arena *arena, Mode mode, const char *const **word, Options *options)
{
    const char *value;
    const Flag *flag = find_flag(mode, **word, &value);
    if (!flag)
        return arena_format(arena, "unknown flag '%s'", **word);
    if (!(flag->modes & mode))
        return arena_format(arena, "%s %s", flag->name, why_not_taken(arena, flag, mode));

    bool needs_value = flag_needs_value(flag);
    if (needs_value && !value && (*word)[1] && strncmp((*word)[1], "--", 2) != 0)
        value = *++*word;
    if (flag->value && (value ? !*value && flag->kind != FLAG_WORDS : needs_value))
        return arena_format(arena, "%s needs a value: %s", flag->name, flag->value);
    const char *wanted = store_value(arena, flag, value, (char *)options + flag->offset);
    if (wanted)
        return arena_format(arena, "%s takes %s, not '%s'", flag->name, wanted, value);
    bool schedules = flag->offset == offsetof(Options, schedule);
    const char *fault = schedules ? store_option(arena, flag, value, &options->schedule) : NULL;
    if (fault)
        return fault;

    if (flag->modes & MODE_LIBRARY)
        PUSH(arena, &options->library_flags,
             value ? arena_format(arena, "%s%s%s", flag->name, joint(flag), value) : flag->name);
    return NULL;
}

static const char *find_conflict(Mode mode, const Options *options)
{
    if (options->check && options->device == DEVICE_CPU)
        return "--check compares the GPU with the interpreter, so it does not go with --device=cpu";
    if (mode == MODE_RUN && options->tolerance >= 0 && !options->check)
        return "--tolerance needs --check";
    if ((options->emit_ir != NULL) + options->emit_llvm + (options->stats != 0) > 1)
        return "--emit-ir, --emit-llvm and --stats exclude each other";
    if ((options->emit_header || options->emit_cubin) &&
        (options->emit_ir || options->emit_llvm || options->passes.only))
        return "--emit-header and --emit-cubin need PTX, so they do not go with --emit-ir, --emit-llvm or --passes";
    if (options->explain && options->stats)
        return "--explain and --stats exclude each other";
    if ((options->explain || options->report || options->stats) && !options->output &&
        (options->emit_ir || options->emit_llvm || options->emit_header || options->emit_cubin))
        return "beside --explain, --report or --stats, code is written only with -o FILE";
    if (options->tuning && options->passes.only)
        return "--tuning does not go with --passes";
    if ((options->dependencies || options->dependency_file) && (!options->output || strcmp(options->output, "-") == 0))
        return "-MD and -MF need -o FILE, which is the rule's target";
    return NULL;
}

const char *options_parse(Arena *arena, Mode mode, const char *const *words, Options *options)
{
    *options = (Options){.tolerance = -1, .timeout = -1, .slack = -1};
    bool flags_ended = false;
    for (const char *const *word = words; word && *word; word++) {
        const char *fault = NULL;
        if (mode != MODE_LIBRARY && (flags_ended || **word != '-'))
            PUSH(arena, &options->operands, *word);
        else if (mode != MODE_LIBRARY && strcmp(*word, "--") == 0)
            flags_ended = true;
        else
            fault = parse_flag(arena, mode, &word, options);
        if (fault)
            return fault;
    }
    return find_conflict(mode, options);
}
