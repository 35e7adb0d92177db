/* What a launch takes of an SM's registers and shared memory. */
#include "ir/support/integers.h"
#include "ir/target/shared_geometry.h"
#include "passes/analysis/registers.h"
#include "src/explain/explainer.h"

#include <stdlib.h>
#include <string.h>

/* A finding about the launch, without the remarks that its first one has made. */
static Finding *add_budget(Explainer *x, const char *topic, const char *text)
{
    Finding *finding = add_finding(x, x->grid->launch, topic, "%s", text);
    finding->remarks.count = 0;
    return finding;
}

static int tile_registers(const Value *tile)
{
    return divide_up(layout_size(tile->type.layout, LEVEL_REGISTER) * elem_bytes(tile->type.elem), 4);
}

static const Value *largest_tile(const Op *launch)
{
    const Value *largest = NULL;
    FOR_NESTED_OPS (op, launch->regions[0]) {
        FOR_EACH (each, &op->results) {
            if ((*each)->type.layout && !op_is(op, REARRANGES) &&
                (!largest || tile_registers(*each) > tile_registers(largest)))
                largest = *each;
        }
    }
    return largest;
}

void explain_registers(Explainer *x, EntryUsage usage)
{
    const Op *launch = x->grid->launch;
    int budget = register_budget(launch, (int)attr_int(launch, ATTR_WARPS, 1));
    bool traded = false;
    FOR_OPS (op, launch->regions[0])
        traded |= attr_has(op, ATTR_REGISTERS);

    Text text = {.arena = x->arena};
    if (traded)
        text_format(&text, "%d a thread, until the roles trade them", budget);
    else if (usage.registers >= 0)
        text_format(&text, "%ld a thread, of %d", usage.registers, budget);
    else
        text_format(&text, "up to %d a thread", budget);
    if (usage.spill_bytes > 0)
        text_format(&text, "; ptxas spills %ld bytes", usage.spill_bytes);
    else
        text_put(&text, usage.spill_bytes ? "; without ptxas, spills are unknown" : "; no spills");

    Finding *finding = add_budget(x, "registers", text_string(&text));
    const Value *largest = largest_tile(launch);
    if (usage.spill_bytes > 0 && largest)
        add_remark(x, finding, "all in registers",
                   arena_format(x->arena, "the largest tile, %s on line %u, takes %d a thread; use smaller tiles",
                                tile_string(x->arena, largest->type), largest->def->span.line,
                                tile_registers(largest)));
}

static const char *use_string(Arena *arena, const Op *op, int parts)
{
    const char *what = subject_string(arena, op);
    if (op->kind == OP_RING && attr_has(operand(op, 0)->def, ATTR_NAME))
        what = arena_format(arena, "%s in '%s'", tile_string(arena, result(op, 0)->type),
                            attr_string(operand(op, 0)->def, ATTR_NAME));
    if (op->kind == OP_RING)
        return arena_format(arena, "%s of %s", count_string(arena, parts, "stage"), what);
    if (op->kind == OP_CHANNEL || op->kind == OP_SIGNAL)
        return arena_format(arena, "the mbarriers of line %u", op->span.line);
    if (op->results.count && result(op, 0)->type.kind == TYPE_SHARED)
        return what;
    return arena_format(arena, "%s for %s", op_is(op, READS | WRITES) ? "staging" : "exchanges", what);
}

static int compare_regions(const void *left, const void *right)
{
    const Region *a = left, *b = right;
    return a->offset != b->offset ? a->offset - b->offset
           : a->bytes != b->bytes ? b->bytes - a->bytes
                                  : strcmp(a->use, b->use);
}

static void find_regions(Explainer *x)
{
    GridAccount *grid = x->grid;
    FOR_NESTED_OPS (op, grid->launch->regions[0]) {
        int parts = op->kind == OP_RING ? (int)attr_int(operand(op, 0)->def, ATTR_STAGES, 1) : 1;
        if (!op_space(op).bytes)
            continue;
        Region region = {op->span, use_string(x->arena, op, parts), (int)attr_int(op, ATTR_OFFSET, 0),
                         op_space(op).bytes, parts};
        bool listed = false;
        FOR_EACH (earlier, &grid->regions)
            listed |= compare_regions(earlier, &region) == 0;
        if (!listed)
            PUSH(x->arena, &grid->regions, region);
    }
    if (grid->regions.count)
        qsort(grid->regions.items, (size_t)grid->regions.count, sizeof(Region), compare_regions);
}

void explain_shared_memory(Explainer *x)
{
    const Target *target = x->options->runs_on ? x->options->runs_on : x->options->target;
    int bytes = (int)attr_int(x->grid->launch, ATTR_SHARED_BYTES, 0);
    find_regions(x);
    Finding *finding = add_budget(x, "shared",
                                  bytes ? arena_format(x->arena, "%s a block, of %s", bytes_string(x->arena, bytes),
                                                       bytes_string(x->arena, target->shared_bytes))
                                        : "none");
    FOR_EACH (region, &x->grid->regions)
        PUSH(x->arena, &finding->details,
             arena_format(x->arena, "%9s at %-6d  %s", bytes_string(x->arena, region->bytes), region->offset,
                          region->use));
}
