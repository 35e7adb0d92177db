#include "src/tune/validation.h"

static bool fetch_reference(const Device *device, ExpectedOutput *expected, TilecError *error)
{
    TilecTensor copy = expected->on_gpu;
    copy.address = (uintptr_t)arena_alloc(expected->arena, tensor_bytes(&copy));
    if (!device_download(device, tensor_data(&copy), expected->on_gpu.address, tensor_bytes(&copy), error))
        return false;
    expected->reference = reference_create(expected->arena, &copy);
    return true;
}

static bool compare_chunk(const Device *device, const ExpectedOutput *expected, const TilecTensor *got, size_t chunk,
                          Comparison *comparison, TilecError *error)
{
    uint64_t elements[CHUNK_ELEMENTS];
    size_t bytes = (size_t)tilec_type_bytes(got->type), start = chunk * CHUNK_ELEMENTS;
    size_t left = tensor_elements(got) - start, count = left < CHUNK_ELEMENTS ? left : CHUNK_ELEMENTS;
    if (!device_download(device, elements, got->address + start * bytes, count * bytes, error))
        return false;
    reference_compare(expected->reference, elements, start, count, expected->tolerance, comparison);
    return true;
}

bool validate_output(Arena *scratch, TensorKernels *kernels, ExpectedOutput *expected, const TilecTensor *got,
                     Verdict *verdict, TilecError *error)
{
    size_t chunks = chunk_count(tensor_elements(got));
    uint8_t *flags = arena_alloc(scratch, chunks);
    double scale = expected->reference ? reference_least_scale(expected->reference) : 0;
    if (!gpu_screen(kernels, got, &expected->on_gpu, expected->tolerance, scale, flags, error))
        return false;
    *verdict = (Verdict){0};
    Comparison comparison = {0};
    for (size_t i = 0; i < chunks; i++) {
        verdict->has_numbers |= (flags[i] & CHUNK_HAS_NUMBERS) != 0;
        if (!(flags[i] & CHUNK_DIFFERS) || comparison.wrong)
            continue;
        if (!expected->reference)
            return fetch_reference(kernels->device, expected, error) &&
                   validate_output(scratch, kernels, expected, got, verdict, error);
        if (!compare_chunk(kernels->device, expected, got, i, &comparison, error))
            return false;
    }
    verdict->difference = comparison.first;
    return true;
}
