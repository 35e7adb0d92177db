/* Any .ptx description is refused with a message, or else is safe to check calls against. No driver is opened. */
#include "tests/fuzz/harness.h"
#include "tilec/runtime.h"

static void check_calls(const TilecKernel *kernel, int64_t number)
{
    int count = 0;
    const TilecParameter *parameters = tilec_kernel_parameters(kernel, &count);
    TilecArgument *arguments = calloc((size_t)count + 1, sizeof *arguments);
    require(arguments, "there is memory for the arguments", "");
    for (int i = 0; i < count; i++) {
        if (parameters[i].role == TILEC_SCALAR || parameters[i].role == TILEC_EXTENT)
            arguments[i] = (TilecArgument){TILEC_INTEGER, .integer = parameters[i].role == TILEC_SCALAR ? 1 : number};
    }

    TilecError error = {{0}};
    bool accepted = tilec_infer(kernel, arguments, count, 2, &error);
    for (int i = 0; accepted && i < count; i++) {
        if (arguments[i].kind == TILEC_TENSOR)
            arguments[i].tensor.address = (uint64_t)(i + 1) << 32;
    }
    accepted = accepted && tilec_check(kernel, arguments, count, 2, &error);
    require(accepted || *error.message, "a refused call has a message", tilec_kernel_name(kernel));
    free(arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    TilecError error = {{0}};
    TilecModule *module = tilec_module_load((const char *)data, size, &error);
    require(module || *error.message, "a refused file has a message", "");
    for (int i = 0; module && tilec_module_kernel(module, i); i++) {
        check_calls(tilec_module_kernel(module, i), 0);
        check_calls(tilec_module_kernel(module, i), 16);
        check_calls(tilec_module_kernel(module, i), INT64_MAX);
    }
    tilec_module_free(module);
    return 0;
}
