/* `tilec run --check`: the GPU against the interpreter. */
#include "src/command/run.h"
#include "src/tensors/comparison.h"

#include <stdio.h>
#include <string.h>

static void check_tensor(Run *run, const TilecParameter *output, const TilecTensor *got, const TilecTensor *expected)
{
    Command *command = run->command;
    const char *name = output->name, *margin = "";
    double tolerance = tolerance_for(run, output);
    size_t elements = tensor_elements(expected);
    Reference *reference = reference_create(command->arena, expected);
    Comparison comparison = {0};
    reference_compare(reference, tensor_data(got), 0, elements, tolerance, &comparison);
    if (comparison.worst > 0)
        margin = arena_format(command->arena, " (largest relative difference %.2g, --tolerance=%.2g)", comparison.worst,
                              tolerance);
    if (comparison.wrong)
        command_fail(command, TILEC_BAD_INPUT,
                     "the GPU and the interpreter disagree on %zu of %zu elements of '%s'%s: %s%s", comparison.wrong,
                     elements, name, margin, name, comparison.first);
    else if (elements && !reference_has_numbers(reference))
        fprintf(stderr, "warning: '%s' holds only NaN and infinities on both sides, so it checks little\n", name);
    else
        printf("check: '%s' agrees with the interpreter%s\n", name, margin);
}

bool checked_run(Run *run)
{
    TilecArgument *expected = arena_copy(run->command->arena, run->arguments, (size_t)run->count * sizeof *expected);
    for (int i = 0; i < run->count; i++) {
        if (!is_written(run->parameters[i].role))
            continue;
        TilecTensor *copy = &expected[i].tensor;
        if (!allocate_tensor(run, run->parameters[i].name, copy))
            return false;
        memcpy(tensor_data(copy), tensor_data(&run->arguments[i].tensor), tensor_bytes(copy));
    }
    if (!gpu_run(run) || !interpret_arguments(run, expected, NULL))
        return false;
    for (int i = 0; i < run->count; i++) {
        const TilecParameter *output = &run->parameters[i];
        TilecTensor got = run->arguments[i].tensor;
        if (is_written(output->role) && unpack_tensor(run, output->name, &got) &&
            unpack_tensor(run, output->name, &expected[i].tensor))
            check_tensor(run, output, &got, &expected[i].tensor);
    }
    return run->command->status == TILEC_OK;
}
