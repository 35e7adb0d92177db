/* Follows the examiner step by step, with a time-out for each, and prints a line for each example as it ends. */
#include "src/selftest/selftest.h"

#include "src/command/run.h"
#include "src/selftest/examiner.h"
#include "src/tune/process.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const double default_timeout = 60;

typedef struct Selftest {
    Examination examination;
    Process examiner;
    double timeout;
    Card card;
    const char *failure; /* of the last step, or null */
    off_t relayed;       /* how much of the examiner's messages */
} Selftest;

/* Those that are named, or all. */
static bool choose_examples(Examination *examination)
{
    Command *command = examination->command;
    Text names = {.arena = command->arena};
    for (const Example *example = selftest_examples; example->name; example++) {
        text_format(&names, "%s%s", names.length ? ", " : "", example->name);
        if (!command->options.operands.count)
            PUSH(command->arena, &examination->examples, example);
    }
    FOR_EACH (name, &command->options.operands) {
        const Example *example = selftest_examples;
        while (example->name && strcmp(example->name, *name) != 0)
            example++;
        if (!example->name)
            return command_fail(command, TILEC_BAD_USAGE, "the self-test has no kernel '%s', only %s", *name,
                                text_string(&names));
        PUSH(command->arena, &examination->examples, example);
    }
    return true;
}

/* Takes the examiner's next message. If none comes, the examiner is ended. */
static bool await(Selftest *test, const char *step, void *message, size_t size)
{
    Arena *arena = test->examination.command->arena;
    Bytes bytes;
    if (message_receive(test->examiner.socket, test->timeout, arena, &bytes)) {
        memcpy(message, bytes.data, size);
        test->failure = NULL;
        return true;
    }
    test->failure = errno == ETIMEDOUT
                        ? arena_format(arena, "%s had not ended after %g s (--timeout)", step, test->timeout)
                        : arena_format(arena, "%s failed", step);
    process_end(&test->examiner);
    return false;
}

/* The file's position is the examiner's too, so it must not move. */
static void relay_examiner(Selftest *test, FILE *out)
{
    char text[4096];
    for (ssize_t got; (got = pread(fileno(test->examination.messages), text, sizeof text, test->relayed)) > 0;) {
        fwrite(text, 1, (size_t)got, out);
        test->relayed += got;
    }
    fflush(out);
}

static bool start_examiner(Selftest *test)
{
    if (process_start(&test->examiner, examine, &test->examination))
        return await(test, "opening the GPU", &test->card, sizeof test->card);
    test->failure = arena_format(test->examination.command->arena, "cannot start a process: %s", strerror(errno));
    return false;
}

static void print_heading(const Selftest *test)
{
    const Card *card = &test->card;
    printf("tilec %s\n", tilec_version(test->examination.command->report));
    if (is_simulator(card->name))
        puts("GPU:    none; the kernels are simulated, so there are no speeds");
    else
        printf("GPU:    %s, compute capability %d.%d, %d SMs\nDriver: for CUDA %d.%d\n", card->name,
               card->capability / 10, card->capability % 10, card->sm_count, card->driver_version / 1000,
               card->driver_version % 1000 / 10);
    printf("Target: %s\n\n", card->target);
}

static bool follow_example(Selftest *test, const Example *example)
{
    Step step;
    bool timed = !is_simulator(test->card.name);
    bool ok = (test->examiner.id || start_examiner(test)) && await(test, "the check", &step, sizeof step) &&
              (!timed || await(test, "it agreed with the interpreter, but the timing", &step, sizeof step));
    printf("%-18s", example->name);
    if (!ok)
        printf("FAILED: %s\n", test->failure);
    else if (!timed)
        puts("ok");
    else
        printf("ok %9.1f us %6.0f %-7s  %s\n", step.microseconds,
               example->operations ? example->operations / step.microseconds * 1e-6
                                   : (double)step.bytes / step.microseconds * 1e-3,
               example->operations ? "TFLOP/s" : "GB/s", example->timed);
    if (!ok)
        relay_examiner(test, stdout);
    fflush(stdout);
    return ok;
}

static bool follow_all(Selftest *test)
{
    Examination *all = &test->examination;
    if (!start_examiner(test)) {
        relay_examiner(test, stderr);
        return command_fail(all->command, TILEC_BAD_INPUT, "nothing was tested: %s", test->failure);
    }
    print_heading(test);
    int passed = 0;
    for (; all->next < all->examples.count; all->next++)
        passed += follow_example(test, all->examples.items[all->next]);
    process_end(&test->examiner);
    relay_examiner(test, stdout);
    printf("\n%d of %d passed%s\n", passed, all->examples.count,
           is_simulator(test->card.name) ? ", on the simulator" : "");
    return passed == all->examples.count || command_fail(all->command, TILEC_BAD_INPUT, "the self-test failed");
}

bool run_selftest(Command *command)
{
    const Options *options = &command->options;
    Selftest test = {.examination.command = command,
                     .timeout = options->timeout > 0 ? options->timeout : default_timeout};
    if (!choose_examples(&test.examination))
        return false;
    test.examination.messages = tmpfile();
    if (!test.examination.messages)
        return command_fail(command, TILEC_BAD_INPUT, "cannot make a temporary file: %s", strerror(errno));
    bool ok = follow_all(&test);
    fclose(test.examination.messages);
    return ok;
}
