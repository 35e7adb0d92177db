#include "kernels.h"
#include "memory.h"

#include <stdexcept>

float scaled(float value, int by)
{
    TilecError error;
    void *x = nullptr;
    if (!tilec_module_prepare(kernels_module(&error), &error) || cuMemAlloc_v2(&x, sizeof value))
        throw std::runtime_error("there is no GPU");
    cuMemcpyHtoD_v2(x, &value, sizeof value);
    scale_arguments arguments{};
    arguments.x = {static_cast<float *>(x), {1}, nullptr};
    arguments.class_ = by;
    if (!scale_launch(&arguments, nullptr, &error))
        throw std::runtime_error(error.message);
    cuMemcpyDtoH_v2(&value, x, sizeof value);
    return value;
}
