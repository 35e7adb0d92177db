/* Which settings are searched at a shape, and which earlier shapes have the same candidates. */
#include "src/tune/tuner.h"

#include <string.h>

static const char *space_key(const Tuner *tuner, const TilecSetting *settings)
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
        text_format(&key, " %d %d %d %d %d", facts.contiguous, facts.aligned, facts.whole, facts.bounded,
                    facts.unaligned_pitch);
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

bool find_search_space(Tuner *tuner)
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
    const char *key = space_key(tuner, settings);
    FOR_EACH (space, &tuner->spaces) {
        tuner->space = *space;
        if (strcmp((*space)->key, key) == 0)
            return true;
    }
    SearchSpace *space = tuner->space = NEW(tuner->arena, SearchSpace);
    space->key = key;
    for (const TilecSetting *setting = settings; setting->name; setting++) {
        if (is_searched(tuner, setting))
            PUSH(tuner->arena, setting->fixed ? &space->fixed : &space->settings, *setting);
    }
    PUSH(tuner->arena, &tuner->spaces, space);
    candidate_with(tuner, NEW_ARRAY(tuner->arena, int, space->settings.count));
    return true;
}
