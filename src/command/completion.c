/* Completion scripts. Each offers the flags that the form of the command takes, a flag's words where it has a list of
 * them, and otherwise files. */
#include "src/command/help.h"

#include <string.h>

/* Those of the forms among `modes` that have a word, each after a space. */
static const char *form_words(Arena *arena, int modes)
{
    Text words = {.arena = arena};
    for (const Form *form = command_forms; form->word; form++) {
        if (modes & (int)form->mode)
            text_format(&words, " %s", form->word);
    }
    return text_string(&words);
}

/* With spaces between; empty when the flag takes anything. */
static const char *words_of(Arena *arena, const Flag *flag)
{
    Text words = {.arena = arena};
    for (int i = 0; flag->value && strcmp(flag->value, "TARGET") == 0 && i < target_count; i++)
        text_format(&words, "%s%s", i ? " " : "", targets[i].name);
    if (flag->value && strchr(flag->value, '|') && flag->kind != FLAG_STRING) {
        for (const char *at = flag->value; *at; at++)
            text_append(&words, *at == '|' ? " " : at, 1);
    }
    return strcmp(flag->name, "--order") == 0 ? "rows columns" : text_string(&words);
}

/* Bash splits words at `=`, so a value's flag stands one or two words back. */
static void write_bash(Text *out)
{
    text_put(out, "_tilec() {\n"
                  "    local word=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} words=\n"
                  "    [[ $word == = ]] && word=\n"
                  "    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
                  "    case $flag in\n");
    for (const Flag *flag = flag_table; flag->name; flag++) {
        if (*words_of(out->arena, flag))
            text_format(out, "    %s) words='%s' ;;\n", flag->name, words_of(out->arena, flag));
    }
    text_put(out, "    esac\n    [[ $word == -* ]] && case ${COMP_WORDS[1]} in\n");
    for (const Form *form = command_forms; form < command_forms + FORM_COUNT; form++) {
        text_format(out, "    %s) words='", form->word ? form->word : "*");
        for (const Flag *flag = flag_table; flag->name; flag++) {
            if (flag->modes & (int)form->mode)
                text_format(out, "%s ", flag->name);
        }
        text_put(out, "' ;;\n");
    }
    text_format(out,
                "    esac\n"
                "    mapfile -t COMPREPLY < <(\n"
                "        compgen -W \"$words\" -- \"$word\"\n"
                "        [[ -z $words ]] && compgen -f -- \"$word\"\n"
                "        [[ -z $words && $COMP_CWORD == 1 ]] && compgen -W '%s' -- \"$word\"\n"
                "    )\n"
                "}\n"
                "complete -o filenames -F _tilec tilec\n",
                form_words(out->arena, ~0));
}

/* Within single quotes, with a backslash before each of `special`. */
static void put_quoted(Text *out, const char *text, const char *special)
{
    for (; *text; text++)
        text_format(out, *text == '\'' ? "'\\%c'" : strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void write_zsh_flag(Text *out, const Flag *flag)
{
    const char *joint = !flag->value ? "" : flag->kind == FLAG_OPTIONAL ? "=-" : flag_is_short(flag) ? "+" : "=";
    text_format(out, " \\\n        '*%s%s[", flag->name, joint);
    put_quoted(out, flag->help, "[]");
    text_put(out, "]");
    const char *words = words_of(out->arena, flag);
    if (flag->value) {
        text_put(out, flag_needs_value(flag) ? ":" : "::");
        put_quoted(out, flag->value, ":");
        text_format(out, *words ? ":(%s)" : strstr(flag->value, "FILE") ? ":_files" : ": ", words);
    }
    text_put(out, "'");
}

static void write_zsh(Text *out)
{
    text_format(out, "#compdef tilec\n\n(( CURRENT == 2 )) && compadd%s\ncase $words[2] in\n",
                form_words(out->arena, ~0));
    for (const Form *form = command_forms; form < command_forms + FORM_COUNT; form++) {
        text_format(out, "%s)\n    _arguments '*:file:_files'", form->word ? form->word : "*");
        for (const Flag *flag = flag_table; flag->name; flag++) {
            if (flag->modes & (int)form->mode)
                write_zsh_flag(out, flag);
        }
        text_put(out, " ;;\n");
    }
    text_put(out, "esac\n");
}

static void write_fish(Text *out)
{
    text_format(out, "complete -c tilec -n __fish_use_subcommand -a '%s'\n", form_words(out->arena, ~0));
    for (const Flag *flag = flag_table; flag->name; flag++) {
        bool compiles = flag->modes & MODE_COMPILE;
        const char *forms = form_words(out->arena, compiles ? ~flag->modes : flag->modes);
        text_put(out, "complete -c tilec");
        if (*forms)
            text_format(out, " -n '%s__fish_seen_subcommand_from%s'", compiles ? "not " : "", forms);
        const char *name = flag->name + strspn(flag->name, "-"), *words = words_of(out->arena, flag);
        text_format(out, " -%c %s", !flag_is_short(flag) ? 'l' : name[1] ? 'o' : 's', name);
        if (*words)
            text_format(out, " -x -a '%s'", words);
        else if (flag_needs_value(flag))
            text_put(out, " -r");
        text_put(out, " -d '");
        put_quoted(out, flag->help, "");
        text_put(out, "'\n");
    }
}

void write_completion(Text *out, ShellChoice shell)
{
    if (shell == SHELL_BASH)
        write_bash(out);
    else if (shell == SHELL_ZSH)
        write_zsh(out);
    else
        write_fish(out);
}
