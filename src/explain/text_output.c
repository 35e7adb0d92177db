/* The explanation as plain text: each source line, as editors know to find it, and under it what became of it. */
#include "src/explain/explanation.h"

#include <string.h>

enum { WIDTH = 120, TOPIC_INDENT = 2, TEXT_INDENT = 13 };

/* A control character in the user's text would act on the terminal. */
static void put_plain(Text *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        text_append(out, text[i] == '\t' ? " " : (unsigned char)text[i] < ' ' || text[i] == 0x7f ? "?" : &text[i], 1);
}

static void put_paragraph(Text *out, const char *topic, const char *text, int hanging)
{
    text_format(out, "%*s%-*s", TOPIC_INDENT, "", TEXT_INDENT - TOPIC_INDENT, topic);
    for (size_t room = WIDTH - TEXT_INDENT; strlen(text) > room; room = (size_t)(WIDTH - TEXT_INDENT - hanging)) {
        size_t length = room;
        while (length > 0 && text[length] != ' ')
            length--;
        if (!length)
            break;
        put_plain(out, text, length);
        text_format(out, "\n%*s", TEXT_INDENT + hanging, "");
        text += length + 1;
    }
    put_plain(out, text, strlen(text));
    text_put(out, "\n");
}

static void put_source_line(Arena *scratch, Text *out, Span span)
{
    const char *text = span.source->text, *start = text + span.offset;
    while (start > text && start[-1] != '\n' && start[-1] != '\r')
        start--;
    start += strspn(start, " \t");
    size_t length = strcspn(start, "\r\n"), shown = length < WIDTH ? length : WIDTH;
    while ((start[shown] & 0xc0) == 0x80)
        shown--;
    const char *line = arena_format(scratch, "%s:%u: %.*s%s", span.source->path, span.line, (int)shown, start,
                                    shown < length ? "..." : "");
    put_plain(out, line, strlen(line));
    text_put(out, "\n");
}

static void put_finding(Arena *scratch, Text *out, const Finding *finding)
{
    const char *times = finding->count > 1 ? arena_format(scratch, " (in %d places)", finding->count) : "";
    put_paragraph(out, finding->topic, arena_format(scratch, "%s%s", finding->text, times), 0);
    FOR_EACH (detail, &finding->details)
        put_paragraph(out, "", arena_format(scratch, "  %s", *detail), 4);
    FOR_EACH (remark, &finding->remarks)
        put_paragraph(out, "", arena_format(scratch, "! not %s: %s", remark->missed, remark->why), 2);
}

static void put_grid(Arena *scratch, Text *out, const GridAccount *grid)
{
    Span last = {0};
    text_put(out, "\n");
    FOR_EACH (finding, &grid->findings) {
        if (finding->span.source != last.source || finding->span.line != last.line)
            put_source_line(scratch, out, finding->span);
        last = finding->span;
        put_finding(scratch, out, finding);
    }
}

void explanation_text(Arena *scratch, const Explanation *explanation, Text *out)
{
    FOR_EACH (variant, &explanation->variants) {
        text_format(out, "%s== %s, on %s\n", out->length ? "\n" : "", variant->title, explanation->target->name);
        FOR_EACH (assumption, &variant->assumptions)
            put_paragraph(out, "assumes", *assumption, 0);
        if (variant->time)
            put_paragraph(out, "time", variant->time, 0);
        FOR_EACH (grid, &variant->grids)
            put_grid(scratch, out, grid);
    }
}
