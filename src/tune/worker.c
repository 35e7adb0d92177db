/* Serves the tuner's requests on the GPU.
 *
 * Inputs that fit in L2 would stay there from one call to the next, and favour candidates that lose in real use. So
 * each tensor has several copies, enough that the inputs overflow the cache, and the timed calls take them in turn. */
#include "src/tune/worker.h"

#include "runtime/cuda/replay.h"
#include "src/tune/validation.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    CACHE_MULTIPLE = 3,
    MOST_SETS = 128,
    MOST_SPARE_BYTES = 1 << 30, /* in the copies */
    SET_ALIGNMENT = 256,
    REPLAY_MICROSECONDS = 400, /* long enough that starting a graph is lost in it */
    MOST_CALLS = 256,
};

/* A parameter's argument. */
typedef struct Parameter {
    Operand operand;
    Bytes data;
    uint64_t copies;         /* the allocation that holds each set's tensor */
    ExpectedOutput expected; /* of a written one */
} Parameter;

typedef struct LoadedCandidate {
    TilecModule *module;
    bool prepared;
    double microseconds; /* of its trial */
    Replay replay;
} LoadedCandidate;

typedef struct Worker {
    int socket;
    Arena *arena, *of_shape, *of_request;
    Device device;
    TensorKernels kernels;
    TilecError error;
    VEC(LoadedCandidate) candidates; /* by the candidates' numbers */
    atomic_int next_to_prepare;

    Parameter *parameters;
    TilecArgument *sets;
    int count, set_count;
} Worker;

static Bytes answer_with(Worker *worker, const void *data, size_t bytes)
{
    return (Bytes){arena_copy(worker->of_request, data, bytes), bytes};
}

static bool open_gpu(Worker *worker, Bytes *answer)
{
    Device *device = &worker->device;
    if (!device_open(device, 0, &worker->error) || !device_select(device, &worker->error))
        return false;
    worker->kernels.device = device;
    Gpu gpu = {.capability = device->capability, .sm_count = device->sm_count};
    memcpy(gpu.name, device->name, sizeof gpu.name);
    *answer = answer_with(worker, &gpu, sizeof gpu);
    return true;
}

static size_t bytes_of(const Parameter *parameter)
{
    return parameter->operand.argument.kind == TILEC_TENSOR ? tensor_bytes(&parameter->operand.argument.tensor) : 0;
}

static TilecTensor *tensor_in(const Worker *worker, int set, int index)
{
    return &worker->sets[set * worker->count + index].tensor;
}

/* Gives a tensor what it holds before a call. */
static bool reset(Worker *worker, int index, const TilecTensor *tensor)
{
    const Parameter *parameter = &worker->parameters[index];
    size_t bytes = bytes_of(parameter);
    if (!bytes)
        return true;
    if (parameter->operand.given)
        return device_upload(&worker->device, tensor->address, parameter->data.data, bytes, &worker->error);
    if (parameter->operand.role == TILEC_OUT)
        return device_fill(&worker->device, tensor->address, poison_byte((Elem)tensor->type), bytes, &worker->error);
    return gpu_fill_random(&worker->kernels, tensor, index, &worker->error);
}

static int count_sets(const Worker *worker)
{
    double read = 1, all = 1;
    for (const Parameter *parameter = worker->parameters; parameter < worker->parameters + worker->count; parameter++) {
        all += (double)bytes_of(parameter);
        read += parameter->operand.role == TILEC_OUT ? 0 : (double)bytes_of(parameter);
    }
    double wanted = ceil(CACHE_MULTIPLE * (double)replay_cache_bytes(&worker->device) / read);
    return (int)fmax(1, fmin(wanted, fmin(MOST_SETS, 1 + MOST_SPARE_BYTES / all)));
}

static bool make_copies(Worker *worker, int index)
{
    Parameter *parameter = &worker->parameters[index];
    size_t bytes = bytes_of(parameter), pitch = (bytes + SET_ALIGNMENT - 1) / SET_ALIGNMENT * SET_ALIGNMENT;
    if (!device_alloc(&worker->device, pitch * (size_t)worker->set_count, &parameter->copies, &worker->error))
        return false;
    for (int set = 0; set < worker->set_count; set++) {
        worker->sets[set * worker->count + index] = parameter->operand.argument;
        if (!bytes)
            continue;
        tensor_in(worker, set, index)->address = parameter->copies + pitch * (size_t)set;
        if (!reset(worker, index, tensor_in(worker, set, index)))
            return false;
    }
    if (!is_written(parameter->operand.role))
        return true;
    parameter->expected = (ExpectedOutput){worker->of_shape, parameter->operand.argument.tensor,
                                           .tolerance = parameter->operand.tolerance};
    return device_alloc(&worker->device, bytes, &parameter->expected.on_gpu.address, &worker->error);
}

static void forget_shape(Worker *worker)
{
    FOR_EACH (candidate, &worker->candidates)
        replay_free(&worker->device, &candidate->replay);
    for (int i = 0; i < worker->count; i++) {
        device_free(&worker->device, worker->parameters[i].copies);
        device_free(&worker->device, worker->parameters[i].expected.on_gpu.address);
    }
    arena_destroy(worker->of_shape);
    worker->of_shape = arena_create();
}

static bool take_shape(Worker *worker, Bytes data)
{
    forget_shape(worker);
    const Operand *operands = data.data;
    worker->count = (int)(data.length / sizeof *operands);
    worker->parameters = NEW_ARRAY(worker->of_shape, Parameter, worker->count);
    for (int i = 0; i < worker->count; i++) {
        worker->parameters[i].operand = operands[i];
        if (operands[i].given &&
            !message_receive(worker->socket, INFINITY, worker->of_shape, &worker->parameters[i].data))
            return false;
    }
    worker->set_count = count_sets(worker);
    worker->sets = NEW_ARRAY(worker->of_shape, TilecArgument, worker->set_count * worker->count);
    for (int i = 0; i < worker->count; i++) {
        if (!make_copies(worker, i))
            return false;
    }
    return device_wait(&worker->device, &worker->error);
}

static bool load(Worker *worker, int number, Bytes file)
{
    while (worker->candidates.count <= number)
        PUSH(worker->arena, &worker->candidates, (LoadedCandidate){0});
    LoadedCandidate *candidate = &worker->candidates.items[number];
    *candidate = (LoadedCandidate){.module = tilec_module_load(file.data, file.length, &worker->error)};
    return candidate->module != NULL;
}

/* A module that fails here fails again in its trial, which says why. */
static void *prepare_some(void *context)
{
    Worker *worker = context;
    device_select(&worker->device, NULL);
    for (int i; (i = worker->next_to_prepare++) < worker->candidates.count;) {
        LoadedCandidate *candidate = &worker->candidates.items[i];
        if (candidate->module && !candidate->prepared)
            tilec_module_prepare(candidate->module, NULL);
        candidate->prepared = true;
    }
    return NULL;
}

static bool prepare(Worker *worker, int at_once)
{
    pthread_t *threads = NEW_ARRAY(worker->of_request, pthread_t, at_once);
    int started = 0;
    worker->next_to_prepare = 0;
    while (started < at_once - 1 && pthread_create(&threads[started], NULL, prepare_some, worker) == 0)
        started++;
    prepare_some(worker);
    while (started)
        pthread_join(threads[--started], NULL);
    return true;
}

/* Calls the kernel on fresh tensors, and leaves `arguments` with the results. */
static bool call_on_fresh_tensors(Worker *worker, const LoadedCandidate *candidate, const TilecArgument *arguments)
{
    for (int i = 0; i < worker->count; i++) {
        if (is_written(worker->parameters[i].operand.role) && !reset(worker, i, &arguments[i].tensor))
            return false;
    }
    return tilec_launch(tilec_module_kernel(candidate->module, 0), arguments, worker->count, NULL, &worker->error) &&
           device_wait(&worker->device, &worker->error);
}

static bool take_reference(Worker *worker, const LoadedCandidate *candidate)
{
    TilecArgument *arguments = arena_copy(worker->of_request, worker->sets, (size_t)worker->count * sizeof *arguments);
    for (int i = 0; i < worker->count; i++) {
        if (is_written(worker->parameters[i].operand.role))
            arguments[i].tensor = worker->parameters[i].expected.on_gpu;
    }
    return call_on_fresh_tensors(worker, candidate, arguments);
}

static bool validate_outputs(Worker *worker, Trial *trial)
{
    *trial = (Trial){.wrong_tensor = -1, .blank_tensor = -1};
    for (int i = 0; i < worker->count && trial->wrong_tensor < 0; i++) {
        Parameter *parameter = &worker->parameters[i];
        Verdict verdict;
        if (parameter->operand.tolerance < 0)
            continue;
        if (!validate_output(worker->of_request, &worker->kernels, &parameter->expected, tensor_in(worker, 0, i),
                             &verdict, &worker->error))
            return false;
        trial->blank_tensor = verdict.has_numbers ? trial->blank_tensor : i;
        if (verdict.difference) {
            trial->wrong_tensor = i;
            snprintf(trial->difference, sizeof trial->difference, "%s", verdict.difference);
        }
    }
    return true;
}

static bool run_trial(Worker *worker, LoadedCandidate *candidate, Bytes *answer)
{
    Trial trial;
    if (!call_on_fresh_tensors(worker, candidate, worker->sets) || !validate_outputs(worker, &trial))
        return false;
    replay_free(&worker->device, &candidate->replay);
    Replay once = {tilec_module_kernel(candidate->module, 0), worker->sets, worker->count, .set_count = 1, .calls = 1};
    double times[2]; /* the host may be slow to queue one */
    if (!replays_time(&worker->device, (const Replay *[]){&once, &once}, 2, times, &worker->error))
        return false;
    candidate->microseconds = trial.microseconds = fmin(times[0], times[1]);
    *answer = answer_with(worker, &trial, sizeof trial);
    return true;
}

/* Every replay starts with the first set, so each goes through them all: the next one then finds that set cold. */
static bool capture(Worker *worker, LoadedCandidate *candidate)
{
    if (candidate->replay.kernel)
        return true;
    double calls = fmin(ceil(REPLAY_MICROSECONDS / candidate->microseconds), MOST_CALLS);
    candidate->replay = (Replay){tilec_module_kernel(candidate->module, 0), worker->sets, worker->count,
                                 worker->set_count, .calls = (int)ceil(calls / worker->set_count) * worker->set_count};
    return replay_capture(&worker->device, &candidate->replay, &worker->error);
}

/* Each graph holds its own scratch memory. */
static void drop_other_replays(Worker *worker, const int *numbers, int count)
{
    bool *in_use = NEW_ARRAY(worker->of_request, bool, worker->candidates.count);
    for (int i = 0; i < count; i++)
        in_use[numbers[i]] = true;
    for (int i = 0; i < worker->candidates.count; i++) {
        if (!in_use[i])
            replay_free(&worker->device, &worker->candidates.items[i].replay);
    }
}

static bool benchmark(Worker *worker, Bytes data, Bytes *answer)
{
    const int *numbers = data.data;
    int count = (int)(data.length / sizeof *numbers);
    drop_other_replays(worker, numbers, count);
    const Replay **replays = NEW_ARRAY(worker->of_request, const Replay *, count);
    for (int i = 0; i < count; i++) {
        replays[i] = &worker->candidates.items[numbers[i]].replay;
        if (!capture(worker, &worker->candidates.items[numbers[i]]))
            return false;
    }
    for (int i = 0; i < worker->count * worker->set_count; i++) {
        int index = i % worker->count;
        if (worker->parameters[index].operand.role == TILEC_INOUT && !reset(worker, index, &worker->sets[i].tensor))
            return false;
    }
    double *times = NEW_ARRAY(worker->of_request, double, count);
    *answer = (Bytes){times, (size_t)count * sizeof *times};
    return replays_time(&worker->device, replays, count, times, &worker->error);
}

static bool serve(Worker *worker, Request request, Bytes data, Bytes *answer)
{
    LoadedCandidate *candidate =
        request.number < worker->candidates.count ? &worker->candidates.items[request.number] : NULL;
    switch (request.kind) {
    case REQUEST_OPEN: return open_gpu(worker, answer);
    case REQUEST_SHAPE: return take_shape(worker, data);
    case REQUEST_LOAD: return load(worker, request.number, data);
    case REQUEST_PREPARE: return prepare(worker, request.number);
    case REQUEST_REFERENCE:
        return candidate && take_reference(worker, candidate) && run_trial(worker, candidate, answer);
    case REQUEST_TRIAL: return candidate && run_trial(worker, candidate, answer);
    case REQUEST_BENCHMARK: return benchmark(worker, data, answer);
    }
    return false;
}

void worker_serve(int socket, void *unused)
{
    (void)unused;
    Worker worker = {socket, arena_create(), .of_shape = arena_create()};
    for (bool open = true; open;) {
        worker.of_request = arena_create();
        Bytes request, data, answer = {0};
        open = message_receive(socket, INFINITY, worker.of_request, &request) &&
               message_receive(socket, INFINITY, worker.of_request, &data);
        Outcome outcome = OUTCOME_DONE;
        if (open && !serve(&worker, *(const Request *)request.data, data, &answer)) {
            outcome = worker.kernels.device && device_wait(&worker.device, NULL) ? OUTCOME_REFUSED : OUTCOME_LOST;
            answer = (Bytes){worker.error.message, strlen(worker.error.message)};
        }
        open = open && message_send(socket, (Bytes){&outcome, sizeof outcome}) && message_send(socket, answer);
        arena_destroy(worker.of_request);
    }
}
