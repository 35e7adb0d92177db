/* Orders, verifies, times and dumps the passes, and starts over with each plan that is to be tried. */
#include "ir/text/print.h"
#include "ir/verify/verify.h"
#include "passes/pass.h"
#include "passes/simplify/scaled_products.h"
#include "passes/simplify/simplify.h"
#include "passes/verify_stage.h"

#include <string.h>
#include <time.h>

static bool run_simplify(PassContext *cx)
{
    expand_unsuited_products(cx);
    simplify(cx->kernel);
    return true;
}

static const struct {
    const char *name;
    Pass *run;
} passes[] = {
    {"simplify", run_simplify},         {"tiling", run_tiling}, {"place", run_place},
    {"pipeline", run_pipeline},         {"layout", run_layout}, {"schedule", run_schedule},
    {"shared-alloc", run_shared_alloc}, {"sync", run_sync},
};

const char *pass_name(int index)
{
    return index < LENGTH(passes) ? passes[index].name : NULL;
}

bool for_each_launch(PassContext *cx, bool pass(PassContext *cx, Op *launch))
{
    Diagnostics *all = cx->diagnostics;
    Ops launches = collect_ops(cx->scratch, cx->kernel->body, OP_LAUNCH);
    bool refused = false;
    for (int i = 0; i < launches.count && !refused; i++) {
        Diagnostics of_launch = {.arena = all->arena};
        cx->diagnostics = &of_launch;
        bool done = pass(cx, launches.items[i]);
        refused = !done && !(i < cx->attempts.count && decline_plan(&cx->attempts.items[i], &of_launch));
        cx->retry = !refused && (cx->retry || !done);
        if (done || refused)
            diagnostics_merge(all, &of_launch);
    }
    cx->diagnostics = all;
    return !refused && !cx->retry;
}

bool remark(PassContext *cx, Op *op, const char *missed, const char *why)
{
    if (why)
        op->remarks = arena_copy(cx->kernel->arena, &(Remark){op->remarks, missed, why}, sizeof(Remark));
    return why != NULL;
}

static void take_snapshot(const PassContext *cx, const char *stage)
{
    Arena *arena = cx->kernel->arena;
    if (cx->options->snapshots)
        PUSH(arena, cx->options->snapshots, (Snapshot){stage, kernel_clone(arena, cx->kernel), cx->kernel});
}

static bool is_listed(const char *list, const char *name)
{
    for (size_t length = 0; list && *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
    }
    return false;
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool run_one(PassContext *cx, int index, const char *stage, bool logs)
{
    const PassOptions *options = cx->options;
    const char *name = passes[index].name;
    double start = milliseconds();
    cx->scratch = arena_create();
    bool done = passes[index].run(cx);
    arena_destroy(cx->scratch);

    if (logs && options->time)
        text_format(options->log, "%9.3f ms  %s of %s\n", milliseconds() - start, name, cx->kernel->name);
    if (logs && done && (is_listed(options->print_after, name) || is_listed(options->print_after, "all")))
        print_kernel(options->log, cx->kernel, name, cx->target->name);
    if (done && !(verify_kernel(cx->diagnostics, SEVERITY_BUG, cx->kernel, name) &&
                  verify_stage(cx->diagnostics, SEVERITY_BUG, cx->kernel, stage))) {
        report_note(cx->diagnostics, (Span){0}, "after the pass '%s'", name);
        return false;
    }
    return done;
}

/* A pass that is run again, on IR of a later stage, leaves it at that stage. Those after `stop_after` run too, since
 * they may yet decline the plan; `stopped` is the kernel as it was there, with the messages so far. */
static bool run_all(PassContext *cx, const char *stage, Kernel **stopped, Diagnostics *until_stop)
{
    bool repeats = stage != NULL;
    take_snapshot(cx, NULL);
    for (int i = 0; i < LENGTH(passes) && !(*stopped && !cx->attempts.count); i++) {
        stage = repeats ? stage : passes[i].name;
        repeats = strcmp(stage, passes[i].name) != 0;
        if (cx->options->only && !is_listed(cx->options->only, passes[i].name))
            continue;
        if (!run_one(cx, i, stage, *stopped == NULL))
            return false;
        take_snapshot(cx, passes[i].name);
        if (is_listed(cx->options->stop_after, passes[i].name)) {
            *stopped = kernel_clone(cx->kernel->arena, cx->kernel);
            diagnostics_merge(until_stop, cx->diagnostics);
        }
    }
    return true;
}

static void rank_plans(PassContext *cx)
{
    cx->scratch = arena_create();
    Ops launches = collect_ops(cx->scratch, cx->kernel->body, OP_LAUNCH);
    for (int i = 0; i < least(launches.count, cx->attempts.count); i++)
        cx->retry |= rank_plan(cx, &cx->attempts.items[i], launches.items[i]);
    arena_destroy(cx->scratch);
}

Kernel *passes_run(Arena *arena, Diagnostics *diagnostics, const PassOptions *options, const Kernel *kernel,
                   const char *stage)
{
    PassContext cx = {.options = options, .target = options->target};
    for (;;) {
        Diagnostics of_attempt = {.arena = arena};
        Diagnostics until_stop = {.arena = arena};
        Kernel *stopped = NULL;
        cx.diagnostics = &of_attempt;
        cx.kernel = kernel_clone(arena, kernel);
        cx.retry = false;
        bool done = run_all(&cx, stage, &stopped, &until_stop);
        if (done && (!options->only || is_listed(options->only, "shared-alloc")))
            rank_plans(&cx);
        if (!cx.retry) {
            diagnostics_merge(diagnostics, stopped ? &until_stop : &of_attempt);
            return stopped ? stopped : done ? cx.kernel : NULL;
        }
    }
}
