/* `tilec run`, again and again in one process. Making a CUDA context takes far longer than a small kernel does.
 *
 * Each line of the input is a folder to run in and the words after `run`, with tabs between them. The messages go to
 * the file `messages` there, and the answer is a line with the exit status. */
#include "src/command/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_WORDS = 4096 };

static TilecStatus run_words(const char *const *words)
{
    Command command = {.arena = arena_create(), .report = tilec_report_create()};
    const char *fault = options_parse(command.arena, MODE_RUN, words, &command.options);
    if (fault || !command.options.operands.count) {
        command_fail(&command, TILEC_BAD_USAGE, "%s", fault ? fault : "no file is named");
    } else {
        command.path = command.options.operands.items[0];
        run_kernel(&command);
    }
    tilec_instance_free(command.instance);
    tilec_program_free(command.program);
    tilec_report_free(command.report);
    arena_destroy(command.arena);
    return command.status;
}

int main(void)
{
    /* Holding the context keeps it alive between runs. If there is none, a run that needs one says why. */
    Device device;
    TilecError error;
    device_open(&device, 0, &error);

    FILE *answers = fdopen(dup(STDOUT_FILENO), "w");
    char *line = NULL;
    for (size_t size = 0; answers && getline(&line, &size, stdin) > 0;) {
        const char *folder = strtok(line, "\t\n"), *words[MAX_WORDS + 1] = {0};
        for (int i = 0; i < MAX_WORDS && (words[i] = strtok(NULL, "\t\n"));)
            i++;
        if (!folder || chdir(folder) || !freopen("messages", "w", stderr) || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
            break;
        setvbuf(stderr, NULL, _IONBF, 0);
        TilecStatus status = run_words(words);
        fflush(stdout);
        fprintf(answers, "%d\n", status);
        fflush(answers);
    }
    free(line);
    device_close(&device);
    return 0;
}
