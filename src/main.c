/* The tilec command: parses its words, does what they ask, and turns the outcome into an exit status. */
#include "src/command/baseline.h"
#include "src/command/compile_command.h"
#include "src/command/help.h"
#include "src/selftest/selftest.h"
#include "src/tune/tuner.h"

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

/* Returns whether the options asked for nothing but words about the command. */
static bool describe_self(Command *command)
{
    const Options *options = &command->options;
    Text text = {.arena = command->arena};
    if (options->help || options->help_hidden)
        write_help(&text, options->help_hidden);
    else if (options->version)
        text_format(&text, "tilec %s\n", tilec_version(command->report));
    else if (options->emit_man)
        write_man_page(&text, tilec_version(command->report));
    else if (options->emit_completion)
        write_completion(&text, (ShellChoice)options->emit_completion);
    if (!text.length)
        return false;
    Output output = {.path = options->output && (options->emit_man || options->emit_completion) ? options->output : "-",
                     .body = {text.data, text.length}};
    if (outputs_prepare(command, &output, 1))
        outputs_write(command, &output, 1);
    return true;
}

static bool dispatch(Command *command, const char *const *words)
{
    Options *options = &command->options;
    const Form *form = command_forms;
    while (form->word && !(*words && strcmp(*words, form->word) == 0))
        form++;
    Mode mode = form->mode;
    const char *fault = options_parse(command->arena, mode, words + (mode != MODE_COMPILE), options);
    if (fault)
        return command_fail(command, TILEC_BAD_USAGE, "%s", fault);
    if (describe_self(command))
        return command->status == TILEC_OK;
    if (mode == MODE_SELFTEST)
        return run_selftest(command);
    if (!options->operands.count)
        return command_fail(command, TILEC_BAD_USAGE, "no file is named");
    command->path = options->operands.items[0];
    if (mode == MODE_BASELINE)
        return check_baseline(command);
    return mode == MODE_RUN ? run_kernel(command) : mode == MODE_TUNE ? tune_kernel(command) : compile_file(command);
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

    command_release(&command);
    return (int)command.status;
}
