/* The library gives text. Cubins, headers and dependency files are made from that here. */
#include "src/command/compile_command.h"

#include "src/command/run.h"
#include "src/support/file.h"
#include "src/support/ptxas.h"

#include <stdio.h>
#include <string.h>

/* How much of the path comes before its last suffix. */
static int stem_length(const char *path)
{
    const char *dot = strrchr(base_name(path), '.');
    return (int)(dot && dot > base_name(path) ? (size_t)(dot - path) : strlen(path));
}

static bool wants_form(const Options *options, bool asked, const char *suffix)
{
    bool asks_other = options->emit_ir || options->emit_llvm || options->passes.only;
    return asked || (!asks_other && options->output && has_suffix(options->output, suffix));
}

static bool implies_ir(const Options *options)
{
    bool asks_other = options->emit_llvm || options->stats || options->emit_header || options->emit_cubin;
    return !asks_other && (options->passes.only || (options->output && has_suffix(options->output, ".tir")));
}

/* Turns PTX into the form that the flags or the output's name ask for. */
static bool package(Command *command, Bytes *code)
{
    const Options *options = &command->options;
    if (wants_form(options, options->emit_cubin, ".cubin")) {
        Diagnostics diagnostics = {.arena = command->arena};
        Text cubin = {.arena = command->arena};
        ptxas_cubin(&diagnostics, code->data, &cubin);
        if (!relay_diagnostics(command, &diagnostics))
            return false;
        *code = (Bytes){cubin.data, cubin.length};
    }
    if (!wants_form(options, options->emit_header, ".h"))
        return true;
    TilecError error;
    TilecModule *module = tilec_module_load(code->data, code->length, &error);
    if (!module)
        return command_fail(command, TILEC_BUG, "the runtime refuses the compiled kernels: %s", error.message);
    if (tilec_module_find(module, "tilec", NULL)) {
        tilec_module_free(module);
        return command_fail(command, TILEC_BAD_INPUT,
                            "%s: a header cannot have a kernel named 'tilec', as tilec_launch is the runtime's own",
                            command->path);
    }
    const char *name =
        base_name(options->output && strcmp(options->output, "-") != 0 ? options->output : command->path);
    Text header = {.arena = command->arena};
    write_header(&header, module, *code, arena_string(command->arena, name, (size_t)stem_length(name)));
    tilec_module_free(module);
    *code = (Bytes){header.data, header.length};
    return true;
}

static bool put_make_path(Command *command, Text *rule, const char *path)
{
    if (strpbrk(path, "\r\n"))
        return command_fail(command, TILEC_BAD_INPUT, "a Make rule cannot name '%s', which holds a line end", path);
    for (; *path; path++)
        text_format(rule, "%s%c", *path == '$' ? "$" : strchr(" \t#:", *path) ? "\\" : "", *path);
    return true;
}

/* Each import also gets an empty rule, so that Make goes on when one is deleted. */
static bool write_rule(Command *command, Output *output)
{
    Text rule = {.arena = command->arena};
    bool ok = put_make_path(command, &rule, command->options.output);
    text_put(&rule, ":");
    FOR_EACH (input, &command->inputs) {
        text_put(&rule, " ");
        ok = ok && put_make_path(command, &rule, *input);
    }
    for (int i = 1; i < command->inputs.count; i++) {
        text_put(&rule, "\n");
        ok = ok && put_make_path(command, &rule, command->inputs.items[i]);
        text_put(&rule, ":");
    }
    text_put(&rule, "\n");
    output->body = (Bytes){rule.data, rule.length};
    return ok;
}

/* The compilation has given the warnings already, so only a failure is relayed. */
static bool explain(const Run *run, TilecFormat format, Output *output)
{
    Command *command = run->command;
    TilecReport *report = tilec_report_create();
    const char *text =
        tilec_explain(report, command->instance, library_flags(command, NULL), run->arguments, run->count, format);
    if (text) {
        output->body = (Bytes){arena_string(command->arena, text, strlen(text)), strlen(text)};
    } else {
        fputs(tilec_report_messages(report), stderr);
        command->status = tilec_report_status(report);
    }
    tilec_report_free(report);
    return text != NULL;
}

/* All are written, or none. One that is not wanted is null. */
typedef struct Results {
    Output all[4];
    int count;
    Output *code, *rule, *page, *explanation;
} Results;

static Output *add_result(Results *results, const char *path)
{
    if (!path)
        return NULL;
    results->all[results->count].path = path;
    return &results->all[results->count++];
}

static void list_results(const Command *command, Results *results)
{
    const Options *options = &command->options;
    const char *path = options->output, *rule = options->dependency_file;
    if (options->dependencies && !rule)
        rule = arena_format(command->arena, "%.*s.d", stem_length(path), path);
    results->code = add_result(results, path || options->stats || options->explain || options->report ? path : "-");
    results->rule = add_result(results, rule);
    results->page = add_result(results, options->report);
    results->explanation = add_result(results, options->explain ? "-" : NULL);
}

static bool write_results(const Run *run, Results *results)
{
    return (!results->page || explain(run, TILEC_HTML, results->page)) &&
           (!results->explanation || explain(run, TILEC_TEXT, results->explanation)) &&
           outputs_write(run->command, results->all, results->count);
}

/* For the call that `tilec run` would make with the same words. */
static bool explain_call(Command *command, Results *results)
{
    Strings words = command->options.operands;
    Run run = {.command = command, .sm_count = USUAL_SM_COUNT};
    bool explained = read_given(&run, words.items + 1, words.count - 1) && instantiate_for_given(&run) &&
                     bind_given(&run, false) && outputs_prepare(command, results->all, results->count) &&
                     write_results(&run, results);
    run_release(&run);
    return explained;
}

bool compile_file(Command *command)
{
    const Options *options = &command->options;
    Results results = {0};
    list_results(command, &results);
    bool has_arguments = options->operands.count > 1;
    if (has_arguments && !strchr(options->operands.items[1], '='))
        return command_fail(command, TILEC_BAD_USAGE, "tilec compiles one file at a time, but '%s' follows '%s'",
                            options->operands.items[1], command->path);
    if (has_arguments && (results.code || results.rule || options->stats))
        return command_fail(
            command, TILEC_BAD_USAGE,
            "compiled code serves any arguments, so '%s' goes only with --explain or --report; knobs are set with -D",
            options->operands.items[1]);
    if (!load_program(command))
        return false;
    if (options->tuning)
        PUSH(command->arena, &command->inputs, options->tuning);
    if (has_arguments)
        return explain_call(command, &results);
    if (!outputs_prepare(command, results.all, results.count) || (results.rule && !write_rule(command, results.rule)))
        return false;

    const char *const *flags = library_flags(command, (const char *[]){implies_ir(options) ? "--emit-ir" : NULL, NULL});
    command->instance = tilec_instantiate(command->report, command->program, flags, NULL, 0);
    const char *text = command->instance ? tilec_compile(command->report, command->instance, flags, NULL, 0) : NULL;
    if (!relay_messages(command) || !text)
        return false;

    if (results.code)
        results.code->body = (Bytes){text, strlen(text)};
    if ((results.code && !package(command, &results.code->body)) ||
        !write_results(&(Run){.command = command}, &results))
        return false;
    if (options->stats)
        fputs(tilec_report_stats(command->report), stdout);
    return true;
}
