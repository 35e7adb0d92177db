/* The explanation as one web page: page.html, with its style, its script and the explanation as JSON.
 *
 * The user's text reaches the page only within JSON strings, in which nothing can end the element around them, and the
 * script sets it only as text. */
#include "ir/core/layout.h"
#include "ir/text/spelling.h"
#include "src/explain/explanation.h"

#include <string.h>

#define EMBED(symbol, suffix)                                                                                          \
    __asm__(".pushsection .rodata." #symbol ", \"a\"\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol               \
            ":\n.incbin \"" PAGE_PATH suffix "\"\n.byte 0\n.popsection\n");                                            \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_html, ".html");
EMBED(page_css, ".css");
EMBED(page_js, ".js");

typedef struct Page {
    Arena *scratch;
    Text *out;
    VEC(const Source *) files; /* those named so far */
} Page;

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text)
{
    int length = *text < 0x80 ? 1 : *text < 0xc2 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf5 ? 4 : 0;
    int low = *text == 0xe0 ? 0xa0 : *text == 0xf0 ? 0x90 : 0x80;
    int high = *text == 0xed ? 0x9f : *text == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (text[i] < low || text[i] > high)
            return 0;
    }
    return length;
}

static void put_string(Page *page, const char *text)
{
    text_put(page->out, "\"");
    while (*text) {
        int length = character_length((const unsigned char *)text);
        if (length > 1 || (*text >= ' ' && *text <= '~' && !strchr("\"\\<", *text)))
            text_append(page->out, text, (size_t)length);
        else
            text_format(page->out, "\\u%04x", length ? *text : 0xfffd);
        text += length ? length : 1;
    }
    text_put(page->out, "\"");
}

/* Starts a member of an object, or with null an item of a list. */
static void put_key(Page *page, const char *key)
{
    bool first = strchr("[{", page->out->data[page->out->length - 1]);
    text_format(page->out, key ? "%s\"%s\":" : "%s%s", first ? "" : ",", key ? key : "");
}

static void add_raw(Page *page, const char *key, const char *json)
{
    put_key(page, key);
    text_put(page->out, json);
}

static void add_string(Page *page, const char *key, const char *text)
{
    put_key(page, key);
    put_string(page, text);
}

static void add_number(Page *page, const char *key, int number)
{
    put_key(page, key);
    text_format(page->out, "%d", number);
}

static void add_strings(Page *page, const char *key, Strings strings)
{
    add_raw(page, key, "[");
    FOR_EACH (each, &strings)
        add_string(page, NULL, *each);
    text_put(page->out, "]");
}

/* A place is "FILE:LINE", with files counted from 0, or "". */
static void add_place(Page *page, const char *key, Span span)
{
    int file = 0;
    while (file < page->files.count && page->files.items[file] != span.source)
        file++;
    if (span.source && file == page->files.count)
        PUSH(page->scratch, &page->files, span.source);
    put_key(page, key);
    text_format(page->out, span.source ? "\"%d:%u\"" : "\"\"", file, span.line);
}

static void add_finding(Page *page, const Finding *finding)
{
    add_raw(page, NULL, "{");
    add_place(page, "place", finding->span);
    add_string(page, "topic", finding->topic);
    add_string(page, "text", finding->text);
    add_number(page, "count", finding->count);
    add_strings(page, "details", finding->details);
    add_raw(page, "remarks", "[");
    FOR_EACH (remark, &finding->remarks)
        add_string(page, NULL, arena_format(page->scratch, "not %s: %s", remark->missed, remark->why));
    text_put(page->out, "]}");
}

static void add_region(Page *page, const Region *region)
{
    add_raw(page, NULL, "{");
    add_place(page, "place", region->span);
    add_string(page, "use", region->use);
    add_number(page, "offset", region->offset);
    add_number(page, "bytes", region->bytes);
    add_number(page, "parts", region->parts);
    text_put(page->out, "}");
}

static void add_tile(Page *page, const Value *tile)
{
    add_raw(page, NULL, "{");
    add_place(page, "place", tile->def->span);
    add_string(page, "layout", layout_string(page->scratch, tile->type.layout));
    add_raw(page, "shape", shape_string(page->scratch, tile->type.shape));
    add_raw(page, "digits", "[");
    FOR_DIGITS (digit, tile->type.layout) {
        add_raw(page, NULL, "{");
        add_string(page, "level", level_words[digit->level]);
        text_format(page->out, ",\"radix\":%d,\"axis\":%d,\"step\":%d}", digit->radix, digit->axis, digit->step);
    }
    text_put(page->out, "]}");
}

/* One tile for each layout that each line gives to some shape. */
static void add_tiles(Page *page, const Op *launch)
{
    Values listed = {0};
    add_raw(page, "tiles", "[");
    FOR_NESTED_OPS (op, launch->regions[0]) {
        Value *tile = op->results.count ? result(op, 0) : NULL;
        bool fresh = tile && tile->type.layout;
        FOR_EACH (each, &listed) {
            Span span = (*each)->def->span;
            fresh = fresh && !(span.source == op->span.source && span.line == op->span.line &&
                               shape_equal((*each)->type.shape, tile->type.shape) &&
                               layout_equal((*each)->type.layout, tile->type.layout));
        }
        if (fresh) {
            PUSH(page->scratch, &listed, tile);
            add_tile(page, tile);
        }
    }
    text_put(page->out, "]");
}

static void add_grid(Page *page, const GridAccount *grid)
{
    add_raw(page, NULL, "{");
    add_place(page, "place", grid->launch->span);
    add_number(page, "sharedBytes", (int)attr_int(grid->launch, ATTR_SHARED_BYTES, 0));
    add_tiles(page, grid->launch);
    add_raw(page, "findings", "[");
    FOR_EACH (finding, &grid->findings)
        add_finding(page, finding);
    text_put(page->out, "]");
    add_raw(page, "regions", "[");
    FOR_EACH (region, &grid->regions)
        add_region(page, region);
    text_put(page->out, "]}");
}

/* Each line is its text and its place. */
static void add_listing(Page *page, const char *name, PrintedLines lines)
{
    add_raw(page, NULL, "{");
    add_string(page, "name", name);
    add_raw(page, "lines", "[");
    FOR_EACH (line, &lines) {
        add_raw(page, NULL, "[");
        add_string(page, NULL, line->text);
        add_place(page, NULL, line->op ? line->op->span : (Span){0});
        text_put(page->out, "]");
    }
    text_put(page->out, "]}");
}

static void add_variant(Page *page, const VariantAccount *variant)
{
    add_raw(page, NULL, "{");
    add_string(page, "title", variant->title);
    add_place(page, "place", variant->kernel->span);
    add_strings(page, "assumptions", variant->assumptions);
    add_raw(page, "grids", "[");
    FOR_EACH (grid, &variant->grids)
        add_grid(page, grid);
    text_put(page->out, "]");
    add_raw(page, "listings", "[");
    FOR_EACH (each, &variant->stages)
        add_listing(page, each->stage ? each->stage : "tile IR", print_lines(page->scratch, each->kernel));
    add_listing(page, "PTX", variant->ptx);
    text_put(page->out, "]}");
}

static void put_data(Page *page, const Explanation *explanation)
{
    text_put(page->out, "{");
    add_string(page, "target", explanation->target->name);
    add_number(page, "sharedBytes", explanation->target->shared_bytes);
    add_raw(page, "variants", "[");
    FOR_EACH (variant, &explanation->variants)
        add_variant(page, variant);
    text_put(page->out, "]");
    add_raw(page, "files", "[");
    FOR_EACH (file, &page->files) {
        add_raw(page, NULL, "{");
        add_string(page, "path", (*file)->path);
        add_string(page, "text", (*file)->text);
        text_put(page->out, "}");
    }
    text_put(page->out, "]}");
}

/* Appends the template up to `mark`, and gives what follows that. */
static const char *put_until(Text *out, const char *template, const char *mark)
{
    const char *at = strstr(template, mark);
    text_append(out, template, (size_t)(at - template));
    return at + strlen(mark);
}

void explanation_page(Arena *scratch, const Explanation *explanation, Text *out)
{
    const char *rest = put_until(out, page_html, "/* page.css */");
    text_put(out, page_css);
    rest = put_until(out, rest, "/* data */");
    put_data(&(Page){scratch, .out = out}, explanation);
    rest = put_until(out, rest, "/* page.js */");
    text_put(out, page_js);
    text_put(out, rest);
}
