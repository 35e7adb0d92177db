/* Reports, and the beginning and end that all calls into the library share. */
#include "backend-ptx/backend.h"
#include "passes/estimate/rates.h"
#include "src/driver/driver.h"
#include "src/driver/stages.h"

#include <string.h>

TilecReport *tilec_report_create(void)
{
    Arena *arena = arena_create();
    TilecReport *report = NEW(arena, TilecReport);
    *report = (TilecReport){.arena = arena, .messages = {.arena = arena}};
    return report;
}

void tilec_report_free(TilecReport *report)
{
    if (report)
        arena_destroy(report->arena);
}

TilecStatus tilec_report_status(const TilecReport *report)
{
    return report->status;
}

const char *tilec_report_messages(const TilecReport *report)
{
    return text_string(&report->messages);
}

const char *tilec_report_stats(const TilecReport *report)
{
    return report->stats;
}

const char *tilec_version(TilecReport *report)
{
    return arena_format(report->arena, "%s (LLVM %s)", TILEC_VERSION, backend_llvm_version());
}

static const char *check_pass_names(Arena *arena, const Options *options)
{
    const char *fault = NULL, *print_after = options->passes.print_after;
    if (options->emit_ir && *options->emit_ir)
        fault = stage_check(arena, "--emit-ir", options->emit_ir);
    if (!fault && print_after && strcmp(print_after, "all") != 0)
        fault = stage_check(arena, "--print-after", print_after);
    Strings names = stage_list(arena, options->passes.only);
    FOR_EACH (name, &names)
        fault = fault ? fault : stage_check(arena, "--passes", *name);
    return fault;
}

bool call_begin(Call *call, TilecReport *report, const char *const *flags)
{
    Arena *arena = arena_create();
    *call = (Call){.report = report, .arena = arena, .diagnostics = {.arena = arena}};
    const char *fault = options_parse(arena, MODE_LIBRARY, flags, &call->options);
    fault = fault ? fault : check_pass_names(arena, &call->options);
    if (fault)
        report_error(&call->diagnostics, NOWHERE, "%s", fault);
    call->misused = fault != NULL;

    call->options.passes.log = &report->messages;
    if (!call->options.passes.target)
        call->options.passes.target = target_named(DEFAULT_TARGET);
    if (!call->options.sm_count)
        call->options.sm_count = USUAL_SM_COUNT;
    return !fault;
}

const Target *card_of_call(const Call *call)
{
    Target *card = arena_copy(call->arena, call->options.passes.target, sizeof *card);
    double bytes_a_microsecond = 1e6 * usable_bandwidth * call->options.bandwidth;
    if (bytes_a_microsecond > 0)
        card->memory_rate = bytes_a_microsecond / card->megahertz / call->options.sm_count;
    return card;
}

bool call_end(Call *call)
{
    TilecStatus status = call->diagnostics.bugs     ? TILEC_BUG
                         : call->misused            ? TILEC_BAD_USAGE
                         : call->diagnostics.errors ? TILEC_BAD_INPUT
                                                    : TILEC_OK;
    if (status > call->report->status)
        call->report->status = status;
    diagnostics_render(&call->diagnostics, &call->report->messages);
    arena_destroy(call->arena);
    return status == TILEC_OK;
}

const char *first_error(const Diagnostics *diagnostics)
{
    FOR_EACH (each, &diagnostics->list) {
        if (each->severity >= SEVERITY_ERROR)
            return each->message;
    }
    return "";
}
