/* A run on the GPU. Each tensor lies between two guard bands, which read as NaN and must come back unchanged. The
 * simulator needs none: it reports any access outside an allocation, and where it was made. */
#include "src/command/run.h"
#include "src/tensors/host_tensor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 4096, TIMED_BATCHES = 5, MAX_REPEATS = 1000 };
static const double batch_seconds = 0.02;

typedef struct Launch {
    Run *run;
    TilecArgument *arguments; /* with tensors in the GPU's memory */
    RunTensors hosts, copies; /* the run's tensors, and those */
    uint64_t *allocations;
    size_t guard_bytes;
    TilecError error;
} Launch;

bool is_simulator(const char *name)
{
    return strcmp(name, "tilec simulator") == 0;
}

bool gpu_open(Run *run)
{
    if (run->command->options.device == DEVICE_SIM)
        setenv("TILEC_CUDA_DRIVER", tilec_simulator_path(run->command->report), true);
    Device *device = NEW(run->command->arena, Device);
    TilecError error;
    if (!device_open(device, 0, &error)) {
        command_fail(run->command, TILEC_BAD_INPUT, "%s", error.message);
        if (run->command->options.device != DEVICE_SIM)
            fprintf(stderr, "note: without a GPU, --device=sim runs the kernel on the simulator%s\n",
                    run->module ? "" : ", and --device=cpu on the interpreter");
        return false;
    }
    run->device = device;
    run->sm_count = device->sm_count;
    if (!device_select(device, &error))
        return command_fail(run->command, TILEC_BAD_INPUT, "%s", error.message);
    return run->module || set_default_target(run->command, device->name, device->capability);
}

static bool checked(Launch *launch, bool ok)
{
    return ok || command_fail(launch->run->command, TILEC_BAD_INPUT, "%s", launch->error.message);
}

/* Tensors' bands differ, so that a copy from one into another shows. */
static unsigned char guard_byte(int tensor, size_t offset)
{
    return offset % 2 ? 0xff : (unsigned char)(0xf1 + tensor % 14);
}

static bool upload(Launch *launch, int index)
{
    const Device *device = launch->run->device;
    const TilecTensor *host = launch->hosts.items[index].tensor;
    size_t bytes = tensor_bytes(host), guard_bytes = launch->guard_bytes;
    if (!checked(launch, device_alloc(device, bytes + 2 * guard_bytes, &launch->allocations[index], &launch->error)))
        return false;
    uint64_t address = launch->copies.items[index].tensor->address = launch->allocations[index] + guard_bytes;

    unsigned char band[GUARD_BYTES];
    for (size_t i = 0; i < sizeof band; i++)
        band[i] = guard_byte(index, i);
    return checked(launch, device_upload(device, address - guard_bytes, band, guard_bytes, &launch->error) &&
                               device_upload(device, address, tensor_data(host), bytes, &launch->error) &&
                               device_upload(device, address + bytes, band, guard_bytes, &launch->error));
}

/* `start` counts bytes from the tensor's address. */
static bool check_guard(Launch *launch, int index, int64_t start)
{
    Run *run = launch->run;
    const TilecTensor *tensor = launch->copies.items[index].tensor;
    unsigned char band[GUARD_BYTES];
    if (!checked(launch, device_download(run->device, band, tensor->address + (uint64_t)start, launch->guard_bytes,
                                         &launch->error)))
        return false;
    for (size_t i = 0; i < launch->guard_bytes; i++) {
        if (band[i] != guard_byte(index, i))
            return command_fail(run->command, TILEC_BUG, "the kernel wrote outside '%s', at byte %lld of its %zu",
                                launch->copies.items[index].name, (long long)start + (long long)i,
                                tensor_bytes(tensor));
    }
    return true;
}

static bool download(Launch *launch, int index)
{
    Run *run = launch->run;
    const RunTensor *host = &launch->hosts.items[index];
    const TilecTensor *tensor = launch->copies.items[index].tensor;
    size_t bytes = tensor_bytes(tensor);
    if (!check_guard(launch, index, -(int64_t)launch->guard_bytes) || !check_guard(launch, index, (int64_t)bytes))
        return false;
    return host->parameter->role == TILEC_IN ||
           checked(launch,
                   device_download(run->device, tensor_data(host->tensor), tensor->address, bytes, &launch->error));
}

static bool each_tensor(Launch *launch, bool (*visit)(Launch *, int))
{
    for (int i = 0; i < launch->copies.count; i++) {
        if (!visit(launch, i))
            return false;
    }
    return true;
}

bool compile_for_gpu(Run *run, const char *const *flags, const TilecArgument *arguments)
{
    Command *command = run->command;
    const char *ptx = tilec_compile(command->report, command->instance, library_flags(command, flags), arguments,
                                    arguments ? run->count : 0);
    if (!relay_messages(command))
        return false;
    TilecError error;
    run->module = tilec_module_load(ptx, strlen(ptx), &error);
    run->kernel = run->module ? tilec_module_find(run->module, NULL, &error) : NULL;
    return run->kernel ||
           command_fail(command, TILEC_BUG, "the runtime refuses the compiled kernel: %s", error.message);
}

/* Compiles for the GPU at hand and for the facts of the tensors where they now lie. */
static bool compile(Launch *launch)
{
    Run *run = launch->run;
    const char *flags[] = {"--lineinfo", "--no-fallback",
                           arena_format(run->command->arena, "--sm-count=%d", run->sm_count), NULL};
    return compile_for_gpu(run, flags, launch->arguments);
}

static bool time_batch(Launch *launch, int repeats, double *microseconds)
{
    Run *run = launch->run;
    return checked(launch, device_time(run->device, run->kernel, launch->arguments, run->count, repeats, microseconds,
                                       &launch->error));
}

/* The median of a few batches. The wall clock sizes them, so that a slow kernel or a simulator is not run for long. */
static bool print_time(Launch *launch)
{
    double means[TIMED_BATCHES], start = wall_clock();
    if (!time_batch(launch, 1, means))
        return false;
    int repeats = (int)fmin(ceil(batch_seconds / (wall_clock() - start)), MAX_REPEATS);
    for (int i = 0; i < TIMED_BATCHES; i++) {
        if (!time_batch(launch, repeats, &means[i]))
            return false;
    }
    launch->run->microseconds = sort_for_median(means, TIMED_BATCHES);
    printf("time: %.2f us on %s\n", launch->run->microseconds, launch->run->device->name);
    return true;
}

static bool launch_once(Launch *launch)
{
    Run *run = launch->run;
    return checked(launch, tilec_launch(run->kernel, launch->arguments, run->count, NULL, &launch->error) &&
                               device_wait(run->device, &launch->error));
}

bool gpu_run(Run *run)
{
    Command *command = run->command;
    Launch launch = {
        .run = run,
        .arguments = copy_arguments(run),
        .hosts = list_tensors(run, run->arguments),
        .guard_bytes = command->options.no_guards || command->options.device == DEVICE_SIM ? 0 : GUARD_BYTES,
    };
    launch.copies = list_tensors(run, launch.arguments);
    launch.allocations = NEW_ARRAY(command->arena, uint64_t, launch.copies.count);
    bool ok = each_tensor(&launch, upload) && (run->module || compile(&launch)) && launch_once(&launch) &&
              each_tensor(&launch, download) && (!command->options.time || print_time(&launch));
    for (int i = 0; i < launch.copies.count; i++) {
        if (launch.allocations[i])
            device_free(run->device, launch.allocations[i]);
    }
    return ok;
}
