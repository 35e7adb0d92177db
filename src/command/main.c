/* The tilec command: parses its words, does what they ask, and turns the outcome into an exit status. */
#include "src/command/output.h"
#include "src/command/run.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char bug_note[] = "note: this is a bug in tilec; please report it with the command and its input files\n";

static void say(const char *text)
{
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
}

static void on_crash(int number)
{
    say(number == SIGABRT ? "internal error: tilec aborted\n" : "internal error: tilec crashed\n");
    say(bug_note);
    _exit(TILEC_BUG);
}

static void catch_crashes(void)
{
    /* A write past the limit on file sizes then fails like any other. */
    signal(SIGXFSZ, SIG_IGN);
#ifndef __SANITIZE_ADDRESS__    /* which says more about a crash than this can */
    static char stack[1 << 16]; /* the usual one may be what overflowed */
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    for (int i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, NULL);
#endif
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_crash}, NULL);
}

static bool compile_file(Command *command)
{
    const Options *options = &command->options;
    if (options->operands.count > 1)
        return command_fail(command, TILEC_BAD_USAGE, "tilec compiles one file at a time, but '%s' follows '%s'",
                            options->operands.items[1], command->path);
    Output output = {.path = options->output ? options->output : "-"};
    if (!load_program(command) || !outputs_prepare(command, &output, 1))
        return false;

    bool implies_ir = options->passes.only && !options->emit_llvm && !options->stats;
    const char *const *flags = library_flags(command, (const char *[]){implies_ir ? "--emit-ir" : NULL, NULL});
    command->instance = tilec_instantiate(command->report, command->program, flags, NULL, 0);
    const char *text = command->instance ? tilec_compile(command->report, command->instance, flags, NULL, 0) : NULL;
    if (!relay_messages(command) || !text)
        return false;

    output.body = (Bytes){text, strlen(text)};
    if ((options->output || !options->stats) && !outputs_write(command, &output, 1))
        return false;
    if (options->stats)
        fputs(tilec_report_stats(command->report), stdout);
    return true;
}

static bool dispatch(Command *command, const char *const *words)
{
    Options *options = &command->options;
    bool runs = *words && strcmp(*words, "run") == 0;
    const char *fault = options_parse(command->arena, runs ? MODE_RUN : MODE_COMPILE, words + runs, options);
    if (fault)
        return command_fail(command, TILEC_BAD_USAGE, "%s", fault);
    if (options->help || options->help_hidden) {
        Text help = {.arena = command->arena};
        options_help(&help, options->help_hidden);
        fputs(text_string(&help), stdout);
        return true;
    }
    if (options->version) {
        printf("tilec %s\n", tilec_version(command->report));
        return true;
    }
    if (!options->operands.count)
        return command_fail(command, TILEC_BAD_USAGE, "no file is named");
    command->path = options->operands.items[0];
    return runs ? run_kernel(command) : compile_file(command);
}

int main(int argc, char **argv)
{
    catch_crashes();
    Command command = {.arena = arena_create(), .report = tilec_report_create()};
    if (dispatch(&command, (const char *const *)argv + (argc > 0)) && (fflush(stdout) != 0 || ferror(stdout)))
        command_fail(&command, TILEC_BAD_INPUT, "cannot write to standard output: %s", strerror(errno));
    if (command.status == TILEC_BAD_USAGE)
        fputs("note: 'tilec --help' shows how to use it\n", stderr);
    if (command.status == TILEC_BUG)
        fputs(bug_note, stderr);

    tilec_instance_free(command.instance);
    tilec_program_free(command.program);
    tilec_report_free(command.report);
    arena_destroy(command.arena);
    return (int)command.status;
}
