/* Finds races, missing proxy fences and reads of unwritten shared memory.
 *
 * Each 16-byte chunk has a list of the accesses that a later one could still race with. A new access is compared
 * with those that share a byte with it, and replaces those that happened before it. So a race is found under any
 * schedule, whether or not it changed a result. Global memory has such lists for each block apart.
 *
 * Unordered writes are allowed if they write the same value or belong to one scatter. Both are then kept, and a
 * read need only follow one of them. */
#include "machine.h"

#include <inttypes.h>
#include <stdio.h>

enum { PAGE_CHUNKS = 16 };

typedef struct Access {
    uint32_t time; /* or the Work, if it is asynchronous */
    int32_t pc;
    Lanes lanes;
    uint16_t bytes; /* a bit for each in the chunk */
    uint16_t agent : 10, kind : 6;
} Access;

typedef LIST(Access) Cell;

typedef struct Shadow {
    Cell *shared;
    Table global; /* pages of cells */
    uint64_t last_page_number;
    Cell *last_page;
    Cell visits; /* the last access of each kind by each warp of another block */
} Shadow;

/* One access being checked. */
typedef struct Probe {
    Warp *warp;
    const Clock *clock;
    Access access;
    Location location;
    uint64_t chunk;
    unsigned changed; /* the bytes to which it gives a new value */
} Probe;

Shadow *shadow_create(Pool *pool, uint32_t shared_end)
{
    Shadow *shadow = pool_alloc(pool, sizeof *shadow);
    shadow->shared = pool_alloc(pool, (shared_end / CHUNK + 1) * sizeof(Cell));
    return shadow;
}

static Cell *global_cell(Pool *pool, Shadow *shadow, uint64_t chunk, bool create)
{
    uint64_t number = chunk / PAGE_CHUNKS;
    if (number != shadow->last_page_number || (create && !shadow->last_page)) {
        shadow->last_page_number = number;
        shadow->last_page = table_get(&shadow->global, &number, sizeof number);
        if (create && !shadow->last_page)
            *table_slot(pool, &shadow->global, &number, sizeof number) = shadow->last_page =
                pool_alloc(pool, PAGE_CHUNKS * sizeof(Cell));
    }
    return shadow->last_page ? &shadow->last_page[chunk % PAGE_CHUNKS] : NULL;
}

/* Whether the probing lanes know of what `earlier`'s lanes did at an agent's time. */
static inline bool knows(const Probe *probe, View view, const Access *earlier, int agent, uint32_t time)
{
    Lanes known = lanes_known(probe->clock, view, agent, time), own = probe->access.lanes;
    if (agent == probe->access.agent && view == VIEW_GENERIC) {
        if (earlier->kind & TOUCH_WARP && (!(earlier->kind & TOUCH_WRITE) || probe->access.kind & TOUCH_WARP))
            return true;
        known |= own & (own - 1) ? 0 : own;
    }
    return (earlier->kind & (TOUCH_WARP | TOUCH_WRITE)) == TOUCH_WARP ? known != 0 : !(earlier->lanes & ~known);
}

static inline bool follows(const Probe *probe, View view, const Access *earlier)
{
    if (!(earlier->kind & TOUCH_ASYNC))
        return knows(probe, view, earlier, earlier->agent, earlier->time);
    const Work *work = &probe->warp->block->cluster->work.items[earlier->time];
    for (const Moment *end = work->ends; end < work->ends + COUNT_OF(work->ends); end++)
        if (end->time && !(earlier->lanes & ~end->lanes) && knows(probe, view, earlier, end->agent, end->time))
            return true;
    return false;
}

static const Instr *instr_of(const Warp *warp, const Access *access)
{
    return &warp->launch->kernel->module->code.items[access->pc];
}

static void report_earlier(const Warp *warp, const Access *earlier)
{
    int per_block = warp->launch->warps_per_block;
    const Warp *other = &warp->block->cluster->blocks[earlier->agent / per_block].warps[earlier->agent % per_block];
    report_place(earlier->kind & TOUCH_WRITE ? "the write:" : "the read:", other, earlier->lanes,
                 instr_of(warp, earlier));
}

static const char *advice(const Probe *probe, const Access *earlier)
{
    if (!(earlier->kind & TOUCH_ASYNC))
        return earlier->agent == probe->access.agent ? "by another lane: no bar.warp.sync or barrier lies between them"
                                                     : "by another warp: no barrier lies between them";
    const Work *work = &probe->warp->block->cluster->work.items[earlier->time];
    for (int i = 0; i < COUNT_OF(work->ends); i++)
        if (work->ends[i].time)
            return "that may still be in flight: nothing orders this thread after its end";
    return "that is still in flight: nothing has waited for it";
}

static bool report(const Probe *probe, const Access *earlier, unsigned bytes, const char *problem, const char *detail)
{
    if (probe->warp->launch->device->settings.allowed & ALLOW_RACES)
        return true;
    char where[64];
    uint64_t address = probe->chunk * CHUNK + __builtin_ctz(bytes);
    if (probe->location.space == SPACE_SHARED)
        snprintf(where, sizeof where, "shared address %" PRIu64, address);
    else
        snprintf(where, sizeof where, "global address 0x%" PRIx64, address);
    if (fault(probe->warp, probe->access.lanes, ERROR_LAUNCH_FAILED, "%s: a %s of %s meets %s %s %s", problem,
              probe->access.kind & TOUCH_WRITE ? "write" : "read", where,
              earlier->kind & TOUCH_ASYNC ? "an asynchronous" : "a", earlier->kind & TOUCH_WRITE ? "write" : "read",
              detail))
        report_earlier(probe->warp, earlier);
    return false;
}

static bool report_race(const Probe *probe, const Access *earlier, unsigned bytes)
{
    return report(probe, earlier, bytes, "race", advice(probe, earlier));
}

/* A scatter of a tile is many instructions. Line information tells which; without it, like stores may be one. */
static bool in_one_scatter(const Probe *probe, const Access *earlier)
{
    const Instr *a = instr_of(probe->warp, earlier), *b = probe->warp->in;
    if (earlier->kind & TOUCH_ASYNC)
        return false;
    return a == b || (probe->location.space == SPACE_GLOBAL && a->op == b->op && a->place.file == b->place.file &&
                      a->place.line == b->place.line && a->place.column == b->place.column);
}

static bool check_read(const Probe *probe, Cell *cell)
{
    const Access *read = &probe->access;
    View view = probe->location.space == SPACE_SHARED ? VIEW_ASYNC_SHARED : VIEW_ASYNC_GLOBAL;
    unsigned written = 0, seen = 0, fenced = 0;
    FOR_EACH (earlier, *cell) {
        unsigned common = earlier->bytes & read->bytes;
        if (!common || !(earlier->kind & TOUCH_WRITE))
            continue;
        written |= common;
        if (earlier->kind & read->kind & TOUCH_STRONG || follows(probe, VIEW_GENERIC, earlier)) {
            seen |= common;
            if (!(read->kind & ~earlier->kind & TOUCH_PROXY) || follows(probe, view, earlier))
                fenced |= common;
        } else if (earlier->kind & TOUCH_STRONG) {
            return report_race(probe, earlier, common);
        }
    }
    if (written != fenced) {
        FOR_EACH (earlier, *cell) {
            unsigned bytes = earlier->kind & TOUCH_WRITE ? earlier->bytes & written : 0;
            if (bytes & ~seen)
                return report_race(probe, earlier, bytes & ~seen);
            if (bytes & ~fenced)
                return report(probe, earlier, bytes & ~fenced, "missing proxy fence",
                              "through the generic proxy, and no fence.proxy.async lies on the path between them");
        }
    }
    if (written == read->bytes || probe->location.space != SPACE_SHARED ||
        probe->warp->launch->device->settings.allowed & ALLOW_UNWRITTEN)
        return true;
    fault(probe->warp, read->lanes, ERROR_LAUNCH_FAILED,
          "read of unwritten shared memory at address %" PRIu64 " (or a race with a write that is yet to come)",
          probe->chunk * CHUNK + __builtin_ctz(read->bytes & ~written));
    return false;
}

static bool check_write(const Probe *probe, Cell *cell)
{
    const Access *write = &probe->access;
    unsigned repeated = 0;
    for (int reads = 0; reads < 2; reads++) {
        FOR_EACH (earlier, *cell) {
            unsigned common = earlier->bytes & write->bytes;
            if (!common || (earlier->kind & TOUCH_WRITE) == reads)
                continue;
            bool both_strong = earlier->kind & write->kind & TOUCH_STRONG;
            if (follows(probe, VIEW_GENERIC, earlier)) {
                /* A strong write cannot stand for a weak access: later strong ones would not be compared with it. */
                if (both_strong || !(write->kind & TOUCH_STRONG))
                    earlier->bytes &= ~common;
            } else if (both_strong) {
                continue;
            } else if (reads) {
                if (common & ~repeated)
                    return report_race(probe, earlier, common & ~repeated);
            } else if (!(common & probe->changed)) {
                repeated |= common;
            } else if (!in_one_scatter(probe, earlier)) {
                return report_race(probe, earlier, common & probe->changed);
            }
        }
    }
    return true;
}

/* Adds an access to its cell, in an entry that it can share if there is one, and drops the entries that are spent. */
static void record(const Probe *probe, Cell *cell)
{
    const Access *access = &probe->access;
    bool merged = false;
    int kept = 0;
    FOR_EACH (entry, *cell) {
        if (entry->kind == access->kind && entry->bytes) {
            bool same_time =
                entry->time == access->time && (entry->agent == access->agent || entry->kind & TOUCH_ASYNC);
            bool same_place = entry->pc == access->pc;
            if (!merged && same_time && entry->bytes == access->bytes && same_place) {
                entry->lanes |= access->lanes;
                merged = true;
            } else if (!merged && same_time && entry->lanes == access->lanes && same_place) {
                entry->bytes |= access->bytes;
                merged = true;
            } else if (!(entry->kind & TOUCH_WRITE) && entry->bytes & access->bytes &&
                       ((!(entry->kind & TOUCH_ASYNC) && entry->agent == access->agent &&
                         !(entry->lanes & ~access->lanes)) ||
                        follows(probe, VIEW_GENERIC, entry))) {
                entry->bytes &= ~access->bytes;
            }
        }
        if (entry->bytes)
            cell->items[kept++] = *entry;
    }
    cell->count = kept;
    if (!merged)
        PUSH(pool_of(probe->warp), *cell, *access);
}

static void note_visit(const Probe *probe)
{
    Cell *visits = &probe->location.block->shadow->visits;
    FOR_EACH (visit, *visits) {
        if (visit->agent == probe->access.agent && visit->pc == probe->access.pc) {
            *visit = probe->access;
            return;
        }
    }
    PUSH(pool_of(probe->warp), *visits, probe->access);
}

/* A dependent launch may start before the one before it has ended. */
static bool check_grid_order(Warp *warp, Touch how, Location location)
{
    Launch *launch = warp->launch;
    uint64_t number = launch->device->launches;
    Allocation *allocation = launch->last_allocation;
    if (!allocation_holds(allocation, location.offset, 1))
        allocation = device_allocation_before(launch->device, location.offset);
    if (how.kind & TOUCH_WRITE)
        allocation->written_by[number % 2] = number;
    if (warp->block->follows_earlier_grid || number == 1 || allocation->written_by[(number - 1) % 2] != number - 1)
        return true;
    fault(warp, how.lanes, ERROR_LAUNCH_FAILED,
          "race: a dependent launch touches an allocation that the launch before it wrote, before griddepcontrol.wait");
    return false;
}

static unsigned changed_bytes(const uint8_t *old, const uint8_t *new, unsigned count)
{
    unsigned changed = 0;
    for (unsigned i = 0; i < count; i++)
        changed |= (unsigned)(old[i] != new[i]) << i;
    return changed;
}

bool touch(Warp *warp, Touch how, Location location, uint64_t size, const void *data)
{
    bool shared = location.space == SPACE_SHARED, tracked = !(how.kind & TOUCH_UNTRACKED);
    if (!location.bytes || (!shared && location.space != SPACE_GLOBAL))
        return location.bytes;
    if (!shared && !check_grid_order(warp, how, location))
        return false;
    Probe probe = {.warp = warp, .clock = clock_of(&warp->observer, how.lanes), .location = location};
    probe.access = (Access){.time = how.kind & TOUCH_ASYNC ? (uint32_t)how.work : warp->observer.time,
                            .pc = pc_of(warp, warp->in),
                            .lanes = how.lanes,
                            .agent = warp->observer.agent,
                            .kind = how.kind};
    if (shared && location.block != warp->block)
        note_visit(&probe);
    for (uint64_t done = 0; done < size;) {
        unsigned first = (location.offset + done) % CHUNK, count = (unsigned)MIN(CHUNK - first, size - done);
        probe.chunk = (location.offset + done) / CHUNK;
        probe.access.bytes = ((1U << count) - 1) << first;
        probe.changed = data ? changed_bytes(location.bytes + done, (const uint8_t *)data + done, count) << first : ~0U;
        done += count;
        Cell *cell = shared ? &location.block->shadow->shared[probe.chunk]
                            : global_cell(pool_of(warp), warp->block->shadow, probe.chunk, tracked);
        if (cell && !(how.kind & TOUCH_WRITE ? check_write(&probe, cell) : check_read(&probe, cell)))
            return false;
        if (cell && tracked)
            record(&probe, cell);
    }
    return true;
}

/* Whether some thread of a block that has exited knew of an access. */
static bool block_followed(Block *block, const Access *access)
{
    for (int i = 0; i < block->warps->launch->warps_per_block; i++) {
        Warp *warp = &block->warps[i];
        const Observer *observer = &warp->observer;
        Probe probe = {.warp = warp, .clock = observer->further_lanes ? &observer->further : &observer->common};
        probe.access = (Access){.lanes = 1U << first_lane(access->lanes), .agent = observer->agent};
        if (follows(&probe, VIEW_GENERIC, access))
            return true;
    }
    return false;
}

static void check_finished(Warp *last, const Access *access, const char *what)
{
    if (!block_followed(last->block, access) &&
        fault(last, ALL_LANES, ERROR_LAUNCH_FAILED, "a block exits while %s may still be using its shared memory",
              what))
        report_earlier(last, access);
}

void check_block_exit(Warp *last)
{
    const Launch *launch = last->launch;
    const Shadow *shadow = last->block->shadow;
    if (launch->device->settings.allowed & ALLOW_RACES)
        return;
    FOR_EACH (visit, shadow->visits)
        check_finished(last, visit, "another block of its cluster");
    for (uint32_t chunk = 0; last->block->cluster->work.count && chunk < launch->shared_end / CHUNK; chunk++)
        FOR_EACH (access, shadow->shared[chunk])
            if (access->kind & TOUCH_PROXY && access->bytes && !launch->result)
                check_finished(last, access, "an asynchronous operation that nothing waited for");
}
