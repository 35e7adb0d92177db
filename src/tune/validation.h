/* Holds a candidate's outputs to the untuned kernel's, by the rule of `--check`. The GPU screens them with the least
 * scale that any element has, and the CPU judges the few chunks that fail there. */
#ifndef TILEC_SRC_TUNE_VALIDATION_H
#define TILEC_SRC_TUNE_VALIDATION_H

#include "src/tensors/comparison.h"
#include "src/tune/tensor_kernels.h"

typedef struct ExpectedOutput {
    Arena *arena; /* which lasts as long */
    TilecTensor on_gpu;
    double tolerance;
    Reference *reference; /* of a copy on the CPU, which is made when a chunk first fails */
} ExpectedOutput;

typedef struct Verdict {
    const char *difference; /* of the first wrong element, or null */
    bool has_numbers;       /* not all that is expected is NaN or infinite */
} Verdict;

bool validate_output(Arena *scratch, TensorKernels *kernels, ExpectedOutput *expected, const TilecTensor *got,
                     Verdict *verdict, TilecError *error);

#endif
