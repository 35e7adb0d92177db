/* A harness gives any bytes to one reader, and aborts if the reader breaks a promise. */
#ifndef TILEC_TESTS_FUZZ_HARNESS_H
#define TILEC_TESTS_FUZZ_HARNESS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *promise, const char *evidence)
{
    if (holds)
        return;
    fprintf(stderr, "broken promise: %s\n%s\n", promise, evidence);
    abort();
}

#endif
