/* Multiplies two f16 matrices from standard input, and writes the product. */
#include "matmul.h"
#include "memory.h"

#include <stdio.h>

enum { M = 70, N = 40, K = 72 };

/* The runtime has functions of these names too, which must stay its own. */
int error_set, driver_open;

static void *on_gpu(const void *data, size_t bytes)
{
    void *address = NULL;
    return cuMemAlloc_v2(&address, bytes) || cuMemcpyHtoD_v2(address, data, bytes) ? NULL : address;
}

int main(void)
{
    static uint16_t a[M * K], b[N * K], c[M * N];
    TilecError error = {"the input is short"};
    TilecModule *module = matmul_module(&error);
    if (module && tilec_module_prepare(module, &error) && fread(a, sizeof a, 1, stdin) &&
        fread(b, sizeof b, 1, stdin)) {
        matmul_arguments arguments = {
            .a = {.data = on_gpu(a, sizeof a), .shape = {M, K}},
            .b = {.data = on_gpu(b, sizeof b), .shape = {N, K}},
            .c = {.data = on_gpu(c, sizeof c), .shape = {M, N}},
        };
        if (matmul_launch(&arguments, NULL, &error))
            return cuMemcpyDtoH_v2(c, arguments.c.data, sizeof c) || !fwrite(c, sizeof c, 1, stdout);
    }
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
