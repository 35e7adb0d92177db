/* The checker's messages, and the limits on its work. */
#include "frontend/check/checker.h"

#include <string.h>

enum {
    WORK_PER_ID = 4, /* most operations take two ids: their own and their result's */
    MAX_CALL_NOTES = 8,
};

static bool in_library(const Checker *cx, const Frame *frame)
{
    return frame->file == &cx->program->library;
}

static void note_calls(Checker *cx, const Frame *frame)
{
    for (int notes = 0; frame->function && notes < MAX_CALL_NOTES; frame = frame->caller, notes++)
        report_note(cx->diagnostics, frame->call, "in '%s', called here", frame->function->name.text);
}

/* Users do not see library.tile, so a fault in it is reported at their call, and only once. */
static void report(Checker *cx, Severity severity, const char *format, va_list arguments)
{
    Frame *frame = cx->frame;
    Frame *library_call = NULL;
    for (; in_library(cx, frame); frame = frame->caller)
        library_call = frame;
    cx->errors += severity == SEVERITY_ERROR;
    if (cx->halted || cx->quiet || (library_call && library_call->failed))
        return;

    const char *message = arena_vformat(cx->arena, format, arguments);
    if (library_call) {
        library_call->failed = severity == SEVERITY_ERROR;
        message = arena_format(cx->arena, "in %s: %s", library_call->function->name.text, message);
    }
    diagnose(cx->diagnostics, severity, cx->b.span, "%s", message);
    note_calls(cx, frame);
    cx->work += (int64_t)strlen(message);
    cx->halted = cx->errors >= MAX_ERRORS;
}

Term fail(Checker *cx, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(cx, SEVERITY_ERROR, format, arguments);
    va_end(arguments);
    return ERROR_TERM;
}

void warning(Checker *cx, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(cx, SEVERITY_WARNING, format, arguments);
    va_end(arguments);
}

void note(Checker *cx, Span span, const char *format, ...)
{
    if (cx->halted || cx->quiet || in_library(cx, cx->frame))
        return;
    va_list arguments;
    va_start(arguments, format);
    report_note(cx->diagnostics, span, "%s", arena_vformat(cx->arena, format, arguments));
    va_end(arguments);
}

void halt(Checker *cx, const char *format, ...)
{
    if (cx->halted)
        return;
    va_list arguments;
    va_start(arguments, format);
    report_error(cx->diagnostics, cx->b.span, "%s", arena_vformat(cx->arena, format, arguments));
    va_end(arguments);
    cx->errors++;
    cx->halted = true;
}

Span set_span(Checker *cx, Span span)
{
    Span before = cx->b.span;
    if (span.source != cx->program->library.source)
        cx->b.span = span;
    return before;
}

bool count_work(Checker *cx, int work)
{
    cx->work += work;
    if (cx->work + (int64_t)WORK_PER_ID * cx->b.kernel->ids > MAX_WORK)
        halt(cx,
             "inlining and unrolling have made this program too large: the limit is %d steps, or about %d "
             "operations; use 'for' in place of 'static for', or make fewer calls",
             MAX_WORK, MAX_WORK / (2 * WORK_PER_ID));
    return !cx->halted;
}

bool descend(Checker *cx)
{
    if (cx->depth == MAX_CHECK_DEPTH)
        halt(cx, "with its calls inlined, this is nested more than %d levels deep, which is the limit",
             MAX_CHECK_DEPTH);
    if (!count_work(cx, 1))
        return false;
    cx->depth++;
    return true;
}

void begin_kernel(Checker *cx, Arena *arena, Name name)
{
    if (cx->b.kernel)
        cx->work += (int64_t)WORK_PER_ID * cx->b.kernel->ids;
    Kernel *kernel = kernel_create(arena, arena_string(arena, name.text, strlen(name.text)), name.span);
    cx->b = builder_at_end(kernel, kernel->body);
    cx->flow = FALL_THROUGH;
}
