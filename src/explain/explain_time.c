/* The predicted time of a whole call, and what bounds it. */
#include "src/explain/explainer.h"

#include <inttypes.h>

const char *const resource_names[RESOURCE_COUNT] = {
    [RESOURCE_ISSUE] = "ordinary instructions", [RESOURCE_TENSOR] = "the Tensor Cores",
    [RESOURCE_SPECIAL] = "special functions",   [RESOURCE_SHARED] = "shared memory",
    [RESOURCE_MEMORY] = "global memory",
};

static const char *const part_names[TIME_PARTS] = {
    [TIME_WORK] = "the busiest SM's work", [TIME_WAITS] = "one block's waits", [TIME_L2] = "L2", [TIME_DRAM] = "DRAM",
    [TIME_LAUNCH] = "launching",
};

static void put_time(Text *text, double microseconds)
{
    text_format(text, "%.*f us", microseconds < 100, microseconds);
}

static void put_sizes(Text *text, const Kernel *kernel, const int64_t *extents)
{
    const char *before = " at ";
    FOR_OPS (op, kernel->body) {
        if (op->kind != OP_EXTENT)
            continue;
        text_format(text, "%s%s = %" PRId64, before, attr_string(op, ATTR_NAME), *extents++);
        before = ", ";
    }
}

const char *time_string(Arena *arena, const Kernel *kernel, const int64_t *extents, Prediction prediction)
{
    Text text = {.arena = arena};
    text_put(&text, "about ");
    put_time(&text, prediction.microseconds);
    put_sizes(&text, kernel, extents);
    int longest = 0;
    for (int part = 0; part < TIME_PARTS; part++)
        longest = prediction.parts[part] > prediction.parts[longest] ? part : longest;
    text_format(&text, ", limited by %s",
                longest == TIME_WORK ? resource_names[prediction.busiest] : part_names[longest]);
    for (int part = 0; part < TIME_PARTS; part++) {
        text_format(&text, "%s%s ", part ? ", " : ". Alone, ", part_names[part]);
        text_put(&text, part ? "" : "would take ");
        put_time(&text, prediction.parts[part]);
    }
    if (prediction.is_guess)
        text_put(&text, ". The shapes do not tell the length of every loop, so this is a guess");
    return text_string(&text);
}
