/* Each example is compiled once, for any sizes, so the code that is timed is the code that was checked. */
#include "src/selftest/examiner.h"

#include "src/command/run.h"
#include "src/tensors/host_tensor.h"
#include "src/tune/process.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The words of the texts, and a null. */
static Strings split_at_spaces(Arena *arena, const char *first, const char *second)
{
    Strings words = {0};
    char *rest, *text = arena_format(arena, "%s %s", first, second);
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        PUSH(arena, &words, word);
    PUSH(arena, &words, NULL);
    return words;
}

/* Gives the run the options of `tilec run` with the example's words and these extents. */
static bool take_words(Run *run, const Options *common, const Example *example, const char *extents)
{
    Command *command = run->command;
    Options *options = &command->options;
    const char *fault = options_parse(command->arena, MODE_RUN,
                                      split_at_spaces(command->arena, example->words, extents).items, options);
    if (fault)
        return command_fail(command, TILEC_BUG, "%s", fault);
    options->device = common->device;
    FOR_EACH (flag, &common->library_flags)
        PUSH(command->arena, &options->library_flags, *flag);
    run->given.count = 0;
    return read_given(run, options->operands.items, options->operands.count);
}

static const char *checked_extents(const Run *run, const Example *example)
{
    int rows = example->rows_per_sm * run->sm_count;
    return rows ? arena_format(run->command->arena, "M=%d %s", rows, example->checked) : example->checked;
}

static bool check_example(Run *run, const Options *common, const Example *example)
{
    static const char *const one_variant[] = {"--variant=fast", "--no-alternatives", "--lineinfo", NULL};
    Command *command = run->command;
    Text text = example_text(command->arena, example);
    command->program = tilec_program_load(command->report, arena_format(command->arena, "%s.tile", example->name),
                                          text.data, text.length);
    return relay_messages(command) && take_words(run, common, example, checked_extents(run, example)) &&
           instantiate_for_given(run) && bind_given(run, true) && compile_for_gpu(run, one_variant, NULL) &&
           checked_run(run);
}

/* Random values, on which a card's clock depends. They repeat, since drawing them all would take most of the test. */
static bool fill_for_timing(Run *run, const RunTensor *each)
{
    enum { PERIOD = 100003 };
    if (!allocate_tensor(run, each->name, each->tensor))
        return false;
    TilecTensor start = {.address = each->tensor->address, .type = each->tensor->type, .rank = 1, .strides = {1}};
    size_t elements = tensor_elements(each->tensor);
    start.shape[0] = elements < PERIOD ? (int64_t)elements : PERIOD;
    tensor_fill_random(&start, each->name);
    char *data = tensor_data(&start);
    for (size_t period = tensor_bytes(&start), size = tensor_bytes(each->tensor), at = period; at < size; at += period)
        memcpy(data + at, data, period < size - at ? period : size - at);
    return true;
}

static bool time_example(Run *run, const Options *common, const Example *example, Step *step)
{
    if (!take_words(run, common, example, arena_format(run->command->arena, "--time %s", example->timed)) ||
        !bind_given(run, false))
        return false;
    RunTensors tensors = list_tensors(run, run->arguments);
    FOR_EACH (each, &tensors) {
        if (!fill_for_timing(run, each))
            return false;
        step->bytes += tensor_bytes(each->tensor);
    }
    bool ok = gpu_run(run);
    step->microseconds = run->microseconds;
    return ok;
}

static bool examine_example(int socket, const Run *opened, const Example *example)
{
    const Options *common = &opened->command->options;
    Command command = {.arena = arena_create(), .report = tilec_report_create()};
    Run run = {.command = &command, .device = opened->device, .sm_count = opened->sm_count};
    Step step = {0};
    Bytes message = {&step, sizeof step};
    bool ok =
        check_example(&run, common, example) && message_send(socket, message) &&
        (common->device == DEVICE_SIM || (time_example(&run, common, example, &step) && message_send(socket, message)));
    run.device = NULL;
    run_release(&run);
    command_release(&command);
    return ok;
}

void examine(int socket, void *examination)
{
    const Examination *all = examination;
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    dup2(fileno(all->messages), STDERR_FILENO);
    Options *options = &all->command->options;
    Run opened = {.command = all->command};
    if (!gpu_open(&opened))
        return;
    const Device *device = opened.device;
    if (is_simulator(device->name))
        options->device = DEVICE_SIM;
    const Target *target = options->passes.target ? options->passes.target : target_for_capability(device->capability);
    PUSH(all->command->arena, &options->library_flags, arena_format(all->command->arena, "--arch=%s", target->name));
    Card card = {
        .capability = device->capability, .sm_count = device->sm_count, .driver_version = device->driver.version};
    snprintf(card.name, sizeof card.name, "%s", device->name);
    snprintf(card.target, sizeof card.target, "%s", target->name);
    bool ok = message_send(socket, (Bytes){&card, sizeof card});
    for (int i = all->next; ok && i < all->examples.count; i++)
        ok = examine_example(socket, &opened, all->examples.items[i]);
}
