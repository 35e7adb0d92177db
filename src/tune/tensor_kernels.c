/* The kernels are in the tile language, and are compiled on first use. */
#include "src/tune/tensor_kernels.h"

#include "ir/target/target.h"
#include "src/tensors/host_tensor.h"
#include "tilec/tilec.h"

#include <stdio.h>
#include <string.h>

static const char source[] =
    "const T = f32;\n"
    "const FLOAT = true;\n"
    "kernel fill(out x: T[N], seed: u64) {\n"
    "    grid i in 0..N by 256 with warps = 8 {\n"
    "        let u = uniform(seed, i + arange(256));\n"
    "        if FLOAT { x[i +: 256] = T(2 * u - 1); }\n"
    "        else { x[i +: 256] = T(floor(u * where(T == bool, 2, 100))); }\n"
    "    }\n"
    "}\n"
    "kernel screen(got: T[N], expected: T[N], out flags: u8[cdiv(N, 2048)], tolerance: f64, scale: f64) {\n"
    "    grid i in 0..N by 2048 with warps = 16 {\n"
    "        let (x, y) = (got[i +: 2048], expected[i +: 2048]);\n"
    "        if FLOAT {\n"
    "            let (a, b) = (f64(x), f64(y));\n"
    "            let finite = abs(b) < inf && i + arange(2048) < N;\n"
    "            let near = abs(a) < inf && finite && abs(a - b) <= tolerance * abs(b) + tolerance * scale;\n"
    "            let right = a == b || isnan(a) && isnan(b) || near;\n"
    "            flags[i / 2048] = u8(!all(right)) + 2 * u8(any(finite));\n"
    "        } else {\n"
    "            flags[i / 2048] = u8(any(x != y)) + 2;\n"
    "        }\n"
    "    }\n"
    "}\n";

static TilecModule *compile_kernels(const Device *device, Elem elem, TilecError *error)
{
    char arch[32], type[32];
    snprintf(arch, sizeof arch, "--arch=%s", target_for_capability(device->capability)->name);
    snprintf(type, sizeof type, "-DT=%s", elem_info[elem].name);
    const char *flags[] = {arch, type, elem_is(elem, CLASS_ANY_FLOAT) ? "-DFLOAT=true" : "-DFLOAT=false",
                           "--variant=general", NULL};
    TilecReport *report = tilec_report_create();
    TilecProgram *program = tilec_program_load(report, "tuner.tile", source, strlen(source));
    TilecInstance *instance = program ? tilec_instantiate(report, program, flags, NULL, 0) : NULL;
    const char *ptx = instance ? tilec_compile(report, instance, flags, NULL, 0) : NULL;
    TilecModule *module = ptx ? tilec_module_load(ptx, strlen(ptx), error) : NULL;
    if (!ptx)
        snprintf(error->message, sizeof error->message, "%s", tilec_report_messages(report));
    tilec_instance_free(instance);
    tilec_program_free(program);
    tilec_report_free(report);
    return module;
}

static bool launch(TensorKernels *kernels, const char *name, const TilecArgument *arguments, int count,
                   TilecError *error)
{
    TilecType type = arguments[0].tensor.type;
    if (!kernels->modules[type])
        kernels->modules[type] = compile_kernels(kernels->device, (Elem)type, error);
    const TilecKernel *kernel = kernels->modules[type] ? tilec_module_find(kernels->modules[type], name, error) : NULL;
    return kernel && tilec_launch(kernel, arguments, count, NULL, error);
}

static TilecArgument vector(uint64_t address, TilecType type, size_t bytes)
{
    return (TilecArgument){TILEC_TENSOR, .tensor = {address, type, 1, {(int64_t)bytes / tilec_type_bytes(type)}, {1}}};
}

static TilecArgument flattened(const TilecTensor *tensor)
{
    return vector(tensor->address, tensor->type == TILEC_E2M1X2 ? TILEC_U8 : tensor->type, tensor_bytes(tensor));
}

bool gpu_fill_random(TensorKernels *kernels, const TilecTensor *tensor, int seed, TilecError *error)
{
    TilecArgument arguments[] = {flattened(tensor), {TILEC_INTEGER, .integer = seed}};
    return launch(kernels, "fill", arguments, LENGTH(arguments), error);
}

bool gpu_screen(TensorKernels *kernels, const TilecTensor *got, const TilecTensor *expected, double tolerance,
                double scale, uint8_t *flags, TilecError *error)
{
    size_t chunks = chunk_count(tensor_elements(got));
    uint64_t address;
    if (!device_alloc(kernels->device, chunks, &address, error))
        return false;
    TilecArgument arguments[] = {flattened(got),
                                 flattened(expected),
                                 vector(address, TILEC_U8, chunks),
                                 {TILEC_REAL, .real = tolerance},
                                 {TILEC_REAL, .real = scale}};
    bool done = launch(kernels, "screen", arguments, LENGTH(arguments), error) &&
                device_download(kernels->device, flags, address, chunks, error);
    device_free(kernels->device, address);
    return done;
}
