/* `tilec run --check`: the GPU against the interpreter. */
#include "src/command/run.h"
#include "src/tensors/comparison.h"

#include <stdio.h>
#include <string.h>

static void check_tensor(Run *run, const RunTensor *output, const TilecTensor *expected)
{
    Command *command = run->command;
    const char *name = output->name, *margin = "";
    double tolerance = tolerance_for(run, output->parameter);
    size_t elements = tensor_elements(expected);
    Reference *reference = reference_create(command->arena, expected);
    Comparison comparison = {0};
    reference_compare(reference, tensor_data(output->tensor), 0, elements, tolerance, &comparison);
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
    TilecArgument *expected = copy_arguments(run);
    RunTensors originals = list_tensors(run, run->arguments), copies = list_tensors(run, expected);
    FOR_EACH (copy, &copies) {
        const void *data = tensor_data(copy->tensor);
        if (!is_written(copy->parameter->role))
            continue;
        if (!allocate_tensor(run, copy->name, copy->tensor))
            return false;
        memcpy(tensor_data(copy->tensor), data, tensor_bytes(copy->tensor));
    }
    if (!gpu_run(run) || !interpret_arguments(run, expected, NULL))
        return false;
    for (int i = 0; i < copies.count; i++) {
        RunTensor output = originals.items[i];
        TilecTensor got = *output.tensor;
        output.tensor = &got;
        if (is_written(output.parameter->role) && unpack_tensor(run, output.name, &got) &&
            unpack_tensor(run, output.name, copies.items[i].tensor))
            check_tensor(run, &output, copies.items[i].tensor);
    }
    return run->command->status == TILEC_OK;
}
