/* Serves the tuner's requests on the GPU.
 *
 * Inputs that fit in L2 would stay there from one call to the next, and favour candidates that lose in real use. So
 * each tensor has several copies, enough that the inputs overflow the cache, and the timed calls take them in turn. */
#include "src/tune/worker.h"

#include "runtime/cuda/replay.h"
#include "src/tensors/host_tensor.h"
#include "src/tune/probes.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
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
typedef struct Holding {
    Operand operand;
    Bytes data;
    uint64_t copies;      /* the allocation that holds each set's tensor */
    TilecTensor expected; /* of a written one */
    double scale;
} Holding;

typedef struct Runner {
    TilecModule *module;
    bool prepared;
    double microseconds; /* of its trial */
    Replay replay;
} Runner;

typedef struct Track {
    int socket;
    Arena *arena, *of_shape, *of_request;
    Device device;
    Probes probes;
    TilecError error;
    VEC(Runner) runners; /* by the candidates' numbers */
    atomic_int next_to_prepare;

    Holding *holdings;
    TilecArgument *sets;
    int count, set_count;
} Track;

static Bytes answer_with(Track *track, const void *data, size_t bytes)
{
    return (Bytes){arena_copy(track->of_request, data, bytes), bytes};
}

static bool open_gpu(Track *track, Bytes *answer)
{
    Device *device = &track->device;
    if (!device_open(device, 0, &track->error) || !device_select(device, &track->error))
        return false;
    track->probes.device = device;
    Gpu gpu = {.capability = device->capability, .sm_count = device->sm_count};
    memcpy(gpu.name, device->name, sizeof gpu.name);
    *answer = answer_with(track, &gpu, sizeof gpu);
    return true;
}

static size_t bytes_of(const Holding *holding)
{
    return holding->operand.argument.kind == TILEC_TENSOR ? tensor_bytes(&holding->operand.argument.tensor) : 0;
}

static TilecTensor *tensor_in(const Track *track, int set, int index)
{
    return &track->sets[set * track->count + index].tensor;
}

/* Gives a tensor what it holds before a call. */
static bool reset(Track *track, int index, const TilecTensor *tensor)
{
    const Holding *holding = &track->holdings[index];
    size_t bytes = bytes_of(holding);
    if (!bytes)
        return true;
    if (holding->operand.given)
        return device_upload(&track->device, tensor->address, holding->data.data, bytes, &track->error);
    if (holding->operand.role == TILEC_OUT)
        return device_fill(&track->device, tensor->address, poison_byte((Elem)tensor->type), bytes, &track->error);
    return probe_fill(&track->probes, tensor, index, &track->error);
}

static int count_sets(const Track *track)
{
    double read = 1, all = 1;
    for (const Holding *holding = track->holdings; holding < track->holdings + track->count; holding++) {
        all += (double)bytes_of(holding);
        read += holding->operand.role == TILEC_OUT ? 0 : (double)bytes_of(holding);
    }
    double wanted = ceil(CACHE_MULTIPLE * (double)replay_cache_bytes(&track->device) / read);
    return (int)fmax(1, fmin(wanted, fmin(MOST_SETS, 1 + MOST_SPARE_BYTES / all)));
}

static bool make_copies(Track *track, int index)
{
    Holding *holding = &track->holdings[index];
    size_t bytes = bytes_of(holding), pitch = (bytes + SET_ALIGNMENT - 1) / SET_ALIGNMENT * SET_ALIGNMENT;
    if (!device_alloc(&track->device, pitch * (size_t)track->set_count, &holding->copies, &track->error))
        return false;
    for (int set = 0; set < track->set_count; set++) {
        track->sets[set * track->count + index] = holding->operand.argument;
        if (!bytes)
            continue;
        tensor_in(track, set, index)->address = holding->copies + pitch * (size_t)set;
        if (!reset(track, index, tensor_in(track, set, index)))
            return false;
    }
    if (!is_written(holding->operand.role))
        return true;
    holding->expected = holding->operand.argument.tensor;
    return device_alloc(&track->device, bytes, &holding->expected.address, &track->error);
}

static void forget_shape(Track *track)
{
    FOR_EACH (runner, &track->runners)
        replay_free(&track->device, &runner->replay);
    for (int i = 0; i < track->count; i++) {
        device_free(&track->device, track->holdings[i].copies);
        device_free(&track->device, track->holdings[i].expected.address);
    }
    arena_destroy(track->of_shape);
    track->of_shape = arena_create();
}

static bool take_shape(Track *track, Bytes data)
{
    forget_shape(track);
    const Operand *operands = data.data;
    track->count = (int)(data.length / sizeof *operands);
    track->holdings = NEW_ARRAY(track->of_shape, Holding, track->count);
    for (int i = 0; i < track->count; i++) {
        track->holdings[i].operand = operands[i];
        if (operands[i].given && !message_receive(track->socket, INFINITY, track->of_shape, &track->holdings[i].data))
            return false;
    }
    track->set_count = count_sets(track);
    track->sets = NEW_ARRAY(track->of_shape, TilecArgument, track->set_count * track->count);
    for (int i = 0; i < track->count; i++) {
        if (!make_copies(track, i))
            return false;
    }
    return device_wait(&track->device, &track->error);
}

static bool load(Track *track, int number, Bytes file)
{
    while (track->runners.count <= number)
        PUSH(track->arena, &track->runners, (Runner){0});
    Runner *runner = &track->runners.items[number];
    *runner = (Runner){.module = tilec_module_load(file.data, file.length, &track->error)};
    return runner->module != NULL;
}

/* A module that fails here fails again in its trial, which says why. */
static void *prepare_some(void *context)
{
    Track *track = context;
    device_select(&track->device, NULL);
    for (int i; (i = track->next_to_prepare++) < track->runners.count;) {
        Runner *runner = &track->runners.items[i];
        if (runner->module && !runner->prepared)
            tilec_module_prepare(runner->module, NULL);
        runner->prepared = true;
    }
    return NULL;
}

static bool prepare(Track *track, int at_once)
{
    pthread_t *threads = NEW_ARRAY(track->of_request, pthread_t, at_once);
    int started = 0;
    track->next_to_prepare = 0;
    while (started < at_once - 1 && pthread_create(&threads[started], NULL, prepare_some, track) == 0)
        started++;
    prepare_some(track);
    while (started)
        pthread_join(threads[--started], NULL);
    return true;
}

/* Calls the kernel on fresh tensors, and leaves `arguments` with the results. */
static bool call_afresh(Track *track, const Runner *runner, const TilecArgument *arguments)
{
    for (int i = 0; i < track->count; i++) {
        if (is_written(track->holdings[i].operand.role) && !reset(track, i, &arguments[i].tensor))
            return false;
    }
    return tilec_launch(tilec_module_kernel(runner->module, 0), arguments, track->count, NULL, &track->error) &&
           device_wait(&track->device, &track->error);
}

static bool take_reference(Track *track, const Runner *runner)
{
    TilecArgument *arguments = arena_copy(track->of_request, track->sets, (size_t)track->count * sizeof *arguments);
    for (int i = 0; i < track->count; i++) {
        if (is_written(track->holdings[i].operand.role))
            arguments[i].tensor = track->holdings[i].expected;
    }
    if (!call_afresh(track, runner, arguments))
        return false;
    for (Holding *holding = track->holdings; holding < track->holdings + track->count; holding++) {
        Tally tally = {0};
        if (holding->expected.address &&
            !probe_compare(&track->probes, &holding->expected, &holding->expected, 0, 0, &tally, &track->error))
            return false;
        holding->scale = tally.finite > 0 ? sqrt(tally.squares / tally.finite) : 0;
    }
    return true;
}

static bool run_trial(Track *track, Runner *runner, Bytes *answer)
{
    if (!call_afresh(track, runner, track->sets))
        return false;
    Trial trial = {0};
    for (int i = 0; i < track->count && trial.wrong == 0; i++) {
        const Holding *holding = &track->holdings[i];
        Tally tally = {0};
        if (holding->expected.address && holding->operand.tolerance >= 0 &&
            !probe_compare(&track->probes, tensor_in(track, 0, i), &holding->expected, holding->operand.tolerance,
                           holding->scale, &tally, &track->error))
            return false;
        trial = (Trial){.wrong = tally.wrong, .tensor = i};
    }
    replay_free(&track->device, &runner->replay);
    Replay once = {tilec_module_kernel(runner->module, 0), track->sets, track->count, .set_count = 1, .calls = 1};
    double times[2]; /* the host may be slow to queue one */
    if (!replays_time(&track->device, (const Replay *[]){&once, &once}, 2, times, &track->error))
        return false;
    runner->microseconds = trial.microseconds = fmin(times[0], times[1]);
    *answer = answer_with(track, &trial, sizeof trial);
    return true;
}

/* Every replay starts with the first set, so each goes through them all: the next one then finds that set cold. */
static bool capture(Track *track, Runner *runner)
{
    if (runner->replay.kernel)
        return true;
    double calls = fmin(ceil(REPLAY_MICROSECONDS / runner->microseconds), MOST_CALLS);
    runner->replay = (Replay){tilec_module_kernel(runner->module, 0), track->sets, track->count, track->set_count,
                              .calls = (int)ceil(calls / track->set_count) * track->set_count};
    return replay_capture(&track->device, &runner->replay, &track->error);
}

/* Each graph holds its own scratch memory. */
static void drop_other_replays(Track *track, const int *numbers, int count)
{
    bool *racing = NEW_ARRAY(track->of_request, bool, track->runners.count);
    for (int i = 0; i < count; i++)
        racing[numbers[i]] = true;
    for (int i = 0; i < track->runners.count; i++) {
        if (!racing[i])
            replay_free(&track->device, &track->runners.items[i].replay);
    }
}

static bool race(Track *track, Bytes data, Bytes *answer)
{
    const int *numbers = data.data;
    int count = (int)(data.length / sizeof *numbers);
    drop_other_replays(track, numbers, count);
    const Replay **replays = NEW_ARRAY(track->of_request, const Replay *, count);
    for (int i = 0; i < count; i++) {
        replays[i] = &track->runners.items[numbers[i]].replay;
        if (!capture(track, &track->runners.items[numbers[i]]))
            return false;
    }
    for (int i = 0; i < track->count * track->set_count; i++) {
        int index = i % track->count;
        if (track->holdings[index].operand.role == TILEC_INOUT && !reset(track, index, &track->sets[i].tensor))
            return false;
    }
    double *times = NEW_ARRAY(track->of_request, double, count);
    *answer = (Bytes){times, (size_t)count * sizeof *times};
    return replays_time(&track->device, replays, count, times, &track->error);
}

static bool serve(Track *track, Request request, Bytes data, Bytes *answer)
{
    Runner *runner = request.number < track->runners.count ? &track->runners.items[request.number] : NULL;
    switch (request.ask) {
    case ASK_OPEN: return open_gpu(track, answer);
    case ASK_SHAPE: return take_shape(track, data);
    case ASK_LOAD: return load(track, request.number, data);
    case ASK_PREPARE: return prepare(track, request.number);
    case ASK_REFERENCE: return runner && take_reference(track, runner) && run_trial(track, runner, answer);
    case ASK_TRIAL: return runner && run_trial(track, runner, answer);
    case ASK_RACE: return race(track, data, answer);
    }
    return false;
}

void track_serve(int socket, void *unused)
{
    (void)unused;
    Track track = {socket, arena_create(), .of_shape = arena_create()};
    for (bool open = true; open;) {
        track.of_request = arena_create();
        Bytes request, data, answer = {0};
        open = message_receive(socket, INFINITY, track.of_request, &request) &&
               message_receive(socket, INFINITY, track.of_request, &data);
        Outcome outcome = TRACK_DONE;
        if (open && !serve(&track, *(const Request *)request.data, data, &answer)) {
            outcome = track.probes.device && device_wait(&track.device, NULL) ? TRACK_REFUSED : TRACK_LOST;
            answer = (Bytes){track.error.message, strlen(track.error.message)};
        }
        open = open && message_send(socket, (Bytes){&outcome, sizeof outcome}) && message_send(socket, answer);
        arena_destroy(track.of_request);
    }
}
