#include "src/explain/explainer.h"

#include <string.h>

/* The instructions that move data between threads or memories, and the products. */
static bool is_notable(const Op *op, const char *opcode)
{
    static const char *const starts[] = {
        "ld.global",  "ld.shared",   "ldmatrix",
        "st.global",  "st.shared",   "st.async",
        "stmatrix",   "cp.async.c",  "cp.async.bulk.tensor",
        "cp.reduce",  "atom.",       "red.",
        "redux.",     "shfl.",       "mma.",
        "wgmma.mma",  "tcgen05.mma", "tcgen05.ld",
        "tcgen05.st",
    };
    for (int i = 0; i < LENGTH(starts); i++) {
        if (strncmp(opcode, starts[i], strlen(starts[i])) == 0)
            return !op_is(op, CONTROL);
    }
    return attr_int(op, ATTR_UNIT, UNIT_WGMMA) == UNIT_FMA && strncmp(opcode, "fma.", strlen("fma.")) == 0;
}

typedef struct Tally {
    const char *opcode;
    int count;
} Tally;

typedef VEC(Tally) Tallies;

static void tally_opcodes(const Explainer *x, const Op *op, Tallies *tallies)
{
    FOR_EACH (opcode, &x->opcodes[op->id]) {
        if (!is_notable(op, *opcode))
            continue;
        int i = 0;
        while (i < tallies->count && strcmp(tallies->items[i].opcode, *opcode) != 0)
            i++;
        if (i == tallies->count)
            PUSH(x->arena, tallies, (Tally){*opcode, 0});
        tallies->items[i].count++;
    }
}

Finding *add_finding(Explainer *x, const Op *op, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Span span = op->span.source ? op->span : x->grid->launch->span;
    Finding finding = {span, topic, arena_vformat(x->arena, format, arguments), .count = 1};
    va_end(arguments);

    /* A fold's shuffles follow its function's code, and are marked as that. */
    Tallies tallies = {0};
    tally_opcodes(x, op, &tallies);
    if (op_is(op, ISOLATED)) {
        FOR_NESTED_OPS (inner, op->regions[0])
            tally_opcodes(x, inner, &tallies);
    }
    FOR_EACH (each, &tallies)
        PUSH(x->arena, &finding.details, arena_format(x->arena, "%d x %s", each->count, each->opcode));
    for (const Remark *remark = op->remarks; remark; remark = remark->next)
        add_remark(x, &finding, remark->missed, remark->why);
    PUSH(x->arena, &x->grid->findings, finding);
    return &x->grid->findings.items[x->grid->findings.count - 1];
}

bool has_remark(const Finding *finding, const char *missed)
{
    FOR_EACH (each, &finding->remarks) {
        if (strcmp(each->missed, missed) == 0)
            return true;
    }
    return false;
}

void add_remark(Explainer *x, Finding *finding, const char *missed, const char *why)
{
    if (why && !has_remark(finding, missed))
        PUSH(x->arena, &finding->remarks, (Remark){.missed = missed, .why = why});
}

static bool says_the_same(const Finding *a, const Finding *b)
{
    bool same =
        strcmp(a->text, b->text) == 0 && a->details.count == b->details.count && a->remarks.count == b->remarks.count;
    for (int i = 0; same && i < a->details.count; i++)
        same = strcmp(a->details.items[i], b->details.items[i]) == 0;
    for (int i = 0; same && i < a->remarks.count; i++)
        same = strcmp(a->remarks.items[i].why, b->remarks.items[i].why) == 0;
    return same;
}

/* The grid's own file comes first, and then its imports. */
static int compare_lines(const Explainer *x, Span a, Span b)
{
    const Source *own = x->grid->launch->span.source;
    if (a.source == b.source)
        return (a.line > b.line) - (a.line < b.line);
    return a.source == own ? -1 : b.source == own ? 1 : strcmp(a.source->path, b.source->path);
}

/* An insertion sort, which leaves a line's findings in the order in which they came. */
void settle_findings(Explainer *x)
{
    Finding *sorted = x->grid->findings.items;
    int count = 0;
    FOR_EACH (each, &x->grid->findings) {
        Finding finding = *each;
        int at = count;
        while (at > 0 && compare_lines(x, sorted[at - 1].span, finding.span) > 0)
            at--;
        int twin = at - 1;
        while (twin >= 0 && !compare_lines(x, sorted[twin].span, finding.span) &&
               !says_the_same(&sorted[twin], &finding))
            twin--;
        if (twin >= 0 && !compare_lines(x, sorted[twin].span, finding.span)) {
            sorted[twin].count++;
            continue;
        }
        memmove(&sorted[at + 1], &sorted[at], (size_t)(count++ - at) * sizeof *sorted);
        sorted[at] = finding;
    }
    x->grid->findings.count = count;
}

const char *subject_string(Arena *arena, const Op *op)
{
    const char *words = span_excerpt(arena, op->span);
    if (op_is(op, ACCESS) && strcmp(words, "for") == 0)
        return "the loop's partial sums";
    size_t end = strcspn(words, "[(");
    if (!op_is(op, ACCESS) || op->results.count || words[end] != '[')
        return words;
    for (int depth = 1; depth > 0 && words[++end];)
        depth += (words[end] == '[') - (words[end] == ']');
    return words[end] ? arena_string(arena, words, end + 1) : words;
}

const char *bytes_string(Arena *arena, int bytes)
{
    int tenths = (int)(((int64_t)bytes * 10 + 512) / 1024);
    if (bytes < 1024)
        return count_string(arena, bytes, "byte");
    return bytes % 1024 ? arena_format(arena, "%d.%d KiB", tenths / 10, tenths % 10)
                        : arena_format(arena, "%d KiB", bytes / 1024);
}

const char *count_string(Arena *arena, int count, const char *noun)
{
    return arena_format(arena, "%d %s%s", count, noun, count == 1 ? "" : "s");
}

const char *memory_string(const Value *tile)
{
    return tile->type.kind == TYPE_SHARED ? "shared memory"
           : tile->type.kind == TYPE_TMEM ? "tensor memory"
                                          : "registers";
}

const char *tile_string(Arena *arena, Type type)
{
    return type_string(arena, type_tile(type.elem, type.shape));
}
