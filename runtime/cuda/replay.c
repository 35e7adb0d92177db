/* The default stream cannot be captured, so a graph is recorded on another before it runs there. */
#include "runtime/cuda/replay.h"

#include "runtime/error.h"

#include <stdlib.h>

static bool launch_calls(const Replay *replay, CuStream stream, TilecError *error)
{
    for (int i = 0; i < replay->calls; i++) {
        const TilecArgument *set = replay->sets + (size_t)(i % replay->set_count) * (size_t)replay->count;
        if (!tilec_launch(replay->kernel, set, replay->count, stream, error))
            return false;
    }
    return true;
}

bool replay_capture(const Device *device, Replay *replay, TilecError *error)
{
    const Driver *driver = &device->driver;
    if (!driver->graph_launch)
        return true;
    CuStream stream = NULL;
    CuGraph graph = NULL;
    CuResult result = driver->stream_create(&stream, STREAM_NON_BLOCKING);
    if (!result)
        result = driver->capture_begin(stream, STREAM_CAPTURE_MODE_THREAD_LOCAL);
    bool launched = result || launch_calls(replay, stream, error);
    if (!result)
        result = driver->capture_end(stream, &graph);
    if (!result && launched)
        result = driver->graph_instantiate(&replay->graph, graph, 0);
    if (!result && launched) /* the first launch uploads it */
        result = driver->graph_launch(replay->graph, NULL);
    if (graph)
        driver->graph_destroy(graph);
    if (stream)
        driver->stream_destroy(stream);
    return launched && (!result || driver_fail(driver, result, error, "cannot capture the kernel in a graph"));
}

void replay_free(const Device *device, Replay *replay)
{
    if (replay->graph)
        device->driver.graph_exec_destroy(replay->graph);
    *replay = (Replay){0};
}

static CuResult record(const Driver *driver, CuEvent *event)
{
    CuResult result = driver->event_create(event, 0);
    return result ? result : driver->event_record(*event, NULL);
}

bool replays_time(const Device *device, const Replay *const *replays, int count, double *microseconds,
                  TilecError *error)
{
    const Driver *driver = &device->driver;
    CuEvent *events = (CuEvent *)calloc((size_t)count + 1, sizeof *events);
    if (!events)
        return FAIL(error, "out of memory");
    bool launched = true;
    CuResult result = record(driver, &events[0]);
    for (int i = 0; i < count && launched && !result; i++) {
        if (replays[i]->graph)
            result = driver->graph_launch(replays[i]->graph, NULL);
        else
            launched = launch_calls(replays[i], NULL, error);
        result = result ? result : record(driver, &events[i + 1]);
    }
    if (launched && !result)
        result = driver->event_wait(events[count]);
    for (int i = 0; i < count && launched && !result; i++) {
        float milliseconds = 0;
        result = driver->event_elapsed(&milliseconds, events[i], events[i + 1]);
        microseconds[i] = 1000.0 * milliseconds / replays[i]->calls;
    }
    for (int i = 0; i <= count && events[i]; i++)
        driver->event_destroy(events[i]);
    free((void *)events);
    return launched && (!result || driver_fail(driver, result, error, "cannot time the kernel"));
}

size_t replay_cache_bytes(const Device *device)
{
    int bytes = 0;
    if (device->driver.graph_launch)
        device->driver.device_attribute(&bytes, DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device->handle);
    return (size_t)bytes;
}
