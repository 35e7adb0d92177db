/* The explanation as one web page: page.html, with its style, its script and the explanation as JSON.
 *
 * The user's text reaches the page only within JSON strings, in which nothing can end the element around them, and the
 * script sets it only as text. */
#include "ir/core/layout.h"
#include "ir/text/spelling.h"
#include "src/explain/explanation.h"
#include "src/support/embed.h"
#include "src/support/json.h"

#include <string.h>

EMBED(page_html, PAGE_PATH ".html");
EMBED(page_css, PAGE_PATH ".css");
EMBED(page_js, PAGE_PATH ".js");

typedef struct Page {
    Arena *scratch;
    VEC(const Source *) files; /* those named so far */
} Page;

static json_t *of_text(Page *page, const char *text)
{
    return json_of_bytes(page->scratch, text);
}

static json_t *of_texts(Page *page, Strings texts)
{
    json_t *list = json_array();
    FOR_EACH (text, &texts)
        json_array_append_new(list, of_text(page, *text));
    return list;
}

/* A place is "FILE:LINE", with files counted from 0, or "". */
static json_t *of_place(Page *page, Span span)
{
    int file = 0;
    while (file < page->files.count && page->files.items[file] != span.source)
        file++;
    if (span.source && file == page->files.count)
        PUSH(page->scratch, &page->files, span.source);
    return span.source ? json_sprintf("%d:%u", file, span.line) : json_string("");
}

static json_t *of_finding(Page *page, const Finding *finding)
{
    Strings remarks = {0};
    FOR_EACH (remark, &finding->remarks)
        PUSH(page->scratch, &remarks, arena_format(page->scratch, "not %s: %s", remark->missed, remark->why));
    return json_pack("{s:o, s:o, s:o, s:i, s:o, s:o}", "place", of_place(page, finding->span), "topic",
                     of_text(page, finding->topic), "text", of_text(page, finding->text), "count", finding->count,
                     "details", of_texts(page, finding->details), "remarks", of_texts(page, remarks));
}

static json_t *of_region(Page *page, const Region *region)
{
    return json_pack("{s:o, s:o, s:i, s:i, s:i}", "place", of_place(page, region->span), "use",
                     of_text(page, region->use), "offset", region->offset, "bytes", region->bytes, "parts",
                     region->parts);
}

static json_t *of_tile(Page *page, const Value *tile)
{
    json_t *shape = json_array(), *digits = json_array();
    for (int axis = 0; axis < tile->type.shape.rank; axis++)
        json_array_append_new(shape, json_integer(tile->type.shape.dim[axis]));
    FOR_DIGITS (digit, tile->type.layout) {
        json_array_append_new(digits, json_pack("{s:s, s:i, s:i, s:i}", "level", level_words[digit->level], "radix",
                                                digit->radix, "axis", digit->axis, "step", digit->step));
    }
    return json_pack("{s:o, s:s, s:o, s:o}", "place", of_place(page, tile->def->span), "layout",
                     layout_string(page->scratch, tile->type.layout), "shape", shape, "digits", digits);
}

/* One tile for each layout that each line gives to some shape. */
static json_t *of_tiles(Page *page, const Op *launch)
{
    Values listed = {0};
    json_t *tiles = json_array();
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
            json_array_append_new(tiles, of_tile(page, tile));
        }
    }
    return tiles;
}

static json_t *of_grid(Page *page, const GridAccount *grid)
{
    json_t *place = of_place(page, grid->launch->span), *tiles = of_tiles(page, grid->launch);
    json_t *findings = json_array(), *regions = json_array();
    FOR_EACH (finding, &grid->findings)
        json_array_append_new(findings, of_finding(page, finding));
    FOR_EACH (region, &grid->regions)
        json_array_append_new(regions, of_region(page, region));
    return json_pack("{s:o, s:i, s:o, s:o, s:o}", "place", place, "sharedBytes",
                     (int)attr_int(grid->launch, ATTR_SHARED_BYTES, 0), "tiles", tiles, "findings", findings, "regions",
                     regions);
}

/* Each line is its text and its place. */
static json_t *of_listing(Page *page, const char *name, PrintedLines lines)
{
    json_t *list = json_array();
    FOR_EACH (line, &lines) {
        json_t *place = of_place(page, line->op ? line->op->span : (Span){0});
        json_array_append_new(list, json_pack("[o, o]", of_text(page, line->text), place));
    }
    return json_pack("{s:s, s:o}", "name", name, "lines", list);
}

static json_t *of_variant(Page *page, const VariantAccount *variant)
{
    json_t *place = of_place(page, variant->kernel->span), *grids = json_array(), *listings = json_array();
    FOR_EACH (grid, &variant->grids)
        json_array_append_new(grids, of_grid(page, grid));
    FOR_EACH (each, &variant->stages) {
        PrintedLines lines = print_lines(page->scratch, each->kernel);
        json_array_append_new(listings, of_listing(page, each->stage ? each->stage : "tile IR", lines));
    }
    json_array_append_new(listings, of_listing(page, "PTX", variant->ptx));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "title", of_text(page, variant->title), "place", place, "time",
                     variant->time ? of_text(page, variant->time) : json_null(), "assumptions",
                     of_texts(page, variant->assumptions), "grids", grids, "listings", listings);
}

static json_t *of_explanation(Page *page, const Explanation *explanation)
{
    json_t *variants = json_array(), *files = json_array();
    FOR_EACH (variant, &explanation->variants)
        json_array_append_new(variants, of_variant(page, variant));
    FOR_EACH (file, &page->files) {
        json_array_append_new(
            files, json_pack("{s:o, s:o}", "path", of_text(page, (*file)->path), "text", of_text(page, (*file)->text)));
    }
    return json_pack("{s:s, s:i, s:o, s:o}", "target", explanation->target->name, "sharedBytes",
                     explanation->target->shared_bytes, "variants", variants, "files", files);
}

/* A `<` can stand only within a string, where its escape means the same to JSON and nothing to HTML. */
static void put_data(Arena *scratch, const Explanation *explanation, Text *out)
{
    json_t *data = of_explanation(&(Page){.scratch = scratch}, explanation);
    Text json = {.arena = scratch};
    json_put(&json, data, JSON_COMPACT);
    json_decref(data);
    for (const char *at = text_string(&json); *at; at++) {
        if (*at == '<')
            text_put(out, "\\u003c");
        else
            text_append(out, at, 1);
    }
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
    put_data(scratch, explanation, out);
    rest = put_until(out, rest, "/* page.js */");
    text_put(out, page_js);
    text_put(out, rest);
}
