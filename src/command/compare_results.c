/* `tilec run --check`: the GPU against the interpreter. */
#include "src/command/run.h"
#include "src/tensors/host_tensor.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Two units in the last place of the 16-bit floats and one of the 8-bit ones, and room for a long sum in
 * another order in the wide ones. */
static const double tolerances[ELEM_COUNT] = {
    [ELEM_F64] = 1e-9,    [ELEM_F32] = 1e-4,    [ELEM_F16] = 0x1p-9,
    [ELEM_BF16] = 0x1p-6, [ELEM_E4M3] = 0x1p-3, [ELEM_E5M2] = 0x1p-2,
};

/* A kernel with 16-bit tensors is likely to round to that type on the way to a wider result, as attention does with its
 * weights. Sums in another order then round the other way here and there, by a whole unit of the narrow type. */
double tolerance_for(const Run *run, Elem elem)
{
    if (run->command->options.tolerance >= 0)
        return run->command->options.tolerance;
    double tolerance = tolerances[elem];
    for (int i = 0; i < run->count; i++) {
        Elem other = (Elem)run->parameters[i].type;
        if (is_tensor(&run->parameters[i]) && elem_is(other, CLASS_FLOAT))
            tolerance = fmax(tolerance, tolerances[other]);
    }
    return tolerance;
}

static void check_tensor(Run *run, const char *name, const TilecTensor *got, const TilecTensor *expected)
{
    Command *command = run->command;
    double tolerance = tolerance_for(run, (Elem)got->type);
    Comparison comparison = tensor_compare(command->arena, got, expected, tolerance);
    const char *margin = "";
    if (comparison.worst > 0)
        margin = arena_format(command->arena, " (largest relative difference %.2g, --tolerance=%.2g)", comparison.worst,
                              tolerance);
    if (comparison.wrong)
        command_fail(command, TILEC_BAD_INPUT,
                     "the GPU and the interpreter disagree on %zu of %zu elements of '%s'%s: %s%s", comparison.wrong,
                     comparison.elements, name, margin, name, comparison.first);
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
        if (is_written(run->parameters[i].role))
            check_tensor(run, run->parameters[i].name, &run->arguments[i].tensor, &expected[i].tensor);
    }
    return run->command->status == TILEC_OK;
}
