/* Talks to the worker. When a candidate brings the worker down, a new one is started and brought back to where
 * the old one was: it is given the shape and the reference at once, and each other candidate when that is next needed.
 */
#include "src/tensors/host_tensor.h"
#include "src/tune/tuner.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    UNTUNED_TIMEOUTS = 12, /* times the usual, as nothing says yet how long a call takes */
    SLOWDOWN_ALLOWED = 20, /* times its expected time that a request may take, on top of the timeout */
};

typedef struct Answer {
    Bytes data;
    const char *fault; /* null when all went well */
} Answer;

static void send_request(Tuner *tuner, RequestKind kind, int number, Bytes data)
{
    Request request = {kind, number};
    if (message_send(tuner->worker.socket, (Bytes){&request, sizeof request}))
        message_send(tuner->worker.socket, data);
}

/* Ends the worker if it is of no more use. */
static Answer await_answer(Tuner *tuner, double seconds)
{
    Bytes head, data;
    if (!message_receive(tuner->worker.socket, seconds, tuner->arena, &head) ||
        !message_receive(tuner->worker.socket, INFINITY, tuner->arena, &data)) {
        bool late = errno == ETIMEDOUT;
        process_end(&tuner->worker);
        return (Answer){.fault = late ? arena_format(tuner->arena, "it had not ended after %.3g s (--timeout)", seconds)
                                      : "the process that ran it died"};
    }
    Outcome outcome = *(const Outcome *)head.data;
    if (outcome == OUTCOME_LOST)
        process_end(&tuner->worker);
    return (Answer){data, outcome == OUTCOME_DONE ? NULL : data.data};
}

static Answer call_worker(Tuner *tuner, RequestKind kind, int number, Bytes data, double seconds)
{
    if (!tuner->worker.id)
        return (Answer){.fault = "the process that was to run it died"};
    send_request(tuner, kind, number, data);
    return await_answer(tuner, seconds);
}

static bool succeeded(Tuner *tuner, Answer answer, const char *context)
{
    if (answer.fault)
        show_progress(tuner, true, "%s", "");
    return !answer.fault || command_fail(tuner->command, TILEC_BAD_INPUT, "%s%s", context, answer.fault);
}

bool worker_start(Tuner *tuner)
{
    if (!process_start(&tuner->worker, worker_serve, NULL))
        return command_fail(tuner->command, TILEC_BAD_INPUT, "cannot start a process: %s", strerror(errno));
    tuner->worker_number++;
    send_request(tuner, REQUEST_OPEN, 0, (Bytes){0});
    return true;
}

bool worker_await_start(Tuner *tuner)
{
    Answer answer = await_answer(tuner, INFINITY);
    if (!answer.fault && answer.data.data)
        tuner->gpu = *(const Gpu *)answer.data.data;
    return succeeded(tuner, answer, "");
}

void worker_send_shape(Tuner *tuner)
{
    const Run *run = tuner->run;
    tuner->shape_on = 0;
    tuner->shape_pending = tuner->worker.id != 0;
    if (!tuner->shape_pending)
        return;
    send_request(tuner, REQUEST_SHAPE, 0, (Bytes){tuner->operands, (size_t)run->count * sizeof *tuner->operands});
    for (int i = 0; i < run->count; i++) {
        const TilecTensor *tensor = &run->arguments[i].tensor;
        if (tuner->operands[i].given)
            message_send(tuner->worker.socket, (Bytes){tensor_data(tensor), tensor_bytes(tensor)});
    }
}

static bool load(Tuner *tuner, Candidates candidates)
{
    int count = 0;
    FOR_EACH (each, &candidates) {
        Candidate *candidate = *each;
        if (candidate->dropped || candidate->loaded_on == tuner->worker_number)
            continue;
        Bytes file = tuner->assembles && candidate->cubin.length ? candidate->cubin : candidate->ptx;
        if (!succeeded(tuner, call_worker(tuner, REQUEST_LOAD, candidate->number, file, INFINITY),
                       "cannot load a candidate: "))
            return false;
        candidate->loaded_on = tuner->worker_number;
        count++;
    }
    int threads = count < tuner->jobs ? count : tuner->jobs;
    return !count || succeeded(tuner, call_worker(tuner, REQUEST_PREPARE, threads, (Bytes){0}, INFINITY),
                               "cannot load the candidates: ");
}

static const char *why_wrong(const Tuner *tuner, const Trial *trial)
{
    const char *name = tuner->run->parameters[trial->wrong_tensor].name;
    return arena_format(tuner->arena, "%s%s as in the untuned kernel (see --tolerance and --unchecked)", name,
                        trial->difference);
}

/* Returns null, or why the candidate is no good. */
static const char *run_trial(Tuner *tuner, RequestKind kind, Candidate *candidate)
{
    double seconds = kind == REQUEST_REFERENCE
                         ? UNTUNED_TIMEOUTS * tuner->timeout
                         : tuner->timeout + SLOWDOWN_ALLOWED * untuned_of(tuner)->trial_microseconds * 1e-6;
    Answer answer = call_worker(tuner, kind, candidate->number, (Bytes){0}, seconds);
    const Trial *trial = answer.data.data;
    if (answer.fault || !trial)
        return answer.fault;
    if (kind == REQUEST_REFERENCE && !candidate->tried_on && trial->blank_tensor >= 0)
        show_progress(tuner, false,
                      "warning: '%s' holds only NaN and infinities, so it checks little; give the inputs as files",
                      tuner->run->parameters[trial->blank_tensor].name);
    candidate->tried_on = tuner->worker_number;
    candidate->trial_microseconds = trial->microseconds;
    return trial->wrong_tensor >= 0 ? why_wrong(tuner, trial) : NULL;
}

/* A ptxas from another release than the driver's makes code that it may refuse. */
static bool take_reference(Tuner *tuner)
{
    Candidate *untuned = untuned_of(tuner);
    if (!load(tuner, (Candidates){&untuned, 1, 1}))
        return false;
    const char *fault = run_trial(tuner, REQUEST_REFERENCE, untuned);
    if (fault && tuner->worker.id && tuner->assembles && untuned->tried_on != tuner->worker_number) {
        tuner->assembles = false;
        untuned->loaded_on = 0;
        return take_reference(tuner);
    }
    return succeeded(tuner, (Answer){.fault = fault},
                     "the untuned kernel fails, so there is nothing to compare with: ");
}

static bool make_ready(Tuner *tuner)
{
    if (!tuner->worker.id) {
        if (!worker_start(tuner) || !worker_await_start(tuner))
            return false;
        worker_send_shape(tuner);
    }
    if (tuner->shape_pending && !succeeded(tuner, await_answer(tuner, INFINITY), ""))
        return false;
    tuner->shape_pending = false;
    if (tuner->shape_on != tuner->worker_number && !take_reference(tuner))
        return false;
    tuner->shape_on = tuner->worker_number;
    return true;
}

static void drop(Tuner *tuner, Candidate *candidate, const char *why)
{
    candidate->dropped = true;
    tuner->failed++;
    show_progress(tuner, false, "warning: %s is dropped: %s", candidate_name(tuner, candidate), why);
}

bool worker_try(Tuner *tuner, Candidates candidates)
{
    for (int i = 0; i < candidates.count; i++) {
        Candidate *candidate = candidates.items[i];
        if (!make_ready(tuner) || !load(tuner, (Candidates){candidates.items + i, .count = candidates.count - i}))
            return false;
        if (candidate->dropped || candidate->tried_on == tuner->worker_number)
            continue;
        show_progress(tuner, true, "checking %d of %d", i + 1, candidates.count);
        tuner->timed += !candidate->tried_on;
        const char *fault = run_trial(tuner, REQUEST_TRIAL, candidate);
        if (fault)
            drop(tuner, candidate, fault);
    }
    /* A new worker has not met those that came before the fault. */
    FOR_EACH (each, &candidates) {
        if (!(*each)->dropped && (!tuner->worker.id || (*each)->tried_on != tuner->worker_number))
            return worker_try(tuner, candidates);
    }
    return true;
}

static Answer request_benchmark(Tuner *tuner, Candidates order)
{
    enum { CALLS = 256 /* in a replay, at most */ };
    int *numbers = NEW_ARRAY(tuner->arena, int, order.count);
    double seconds = tuner->timeout;
    for (int i = 0; i < order.count; i++) {
        double each = order.items[i]->trial_microseconds * 1e-6;
        numbers[i] = order.items[i]->number;
        seconds += fmin(CALLS * each, SLOWDOWN_ALLOWED * (each + 1e-3));
    }
    return call_worker(tuner, REQUEST_BENCHMARK, 0, (Bytes){numbers, (size_t)order.count * sizeof *numbers}, seconds);
}

/* Runs each alone. If all of them pass, the fault comes and goes, and none of them can be trusted. */
static bool isolate_failure(Tuner *tuner, Candidates order, const char *fault)
{
    Candidates cleared = {0};
    FOR_EACH (each, &order) {
        Candidates alone = {each, .count = 1};
        if (is_among(cleared, *each))
            continue;
        if (!worker_try(tuner, alone))
            return false;
        Answer answer = (*each)->dropped ? (Answer){0} : request_benchmark(tuner, alone);
        if (answer.fault && *each == untuned_of(tuner))
            return succeeded(tuner, answer, "the untuned kernel fails when it is called again: ");
        if (answer.fault)
            drop(tuner, *each, answer.fault);
        if ((*each)->dropped)
            return true;
        PUSH(tuner->arena, &cleared, *each);
    }
    return succeeded(tuner, (Answer){.fault = fault}, "a benchmark failed, though each candidate passes alone: ");
}

bool worker_benchmark(Tuner *tuner, Candidates order, const double **microseconds)
{
    Answer answer = request_benchmark(tuner, order);
    *microseconds = answer.fault ? NULL : answer.data.data;
    return !answer.fault || isolate_failure(tuner, order, answer.fault);
}
