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

typedef LIST(Access) Accesses;

typedef struct Cell {
    Accesses writes, reads;
} Cell;

typedef struct Shadow {
    Cell *shared;
    Table global; /* pages of cells */
    uint64_t last_page_number;
    Cell *last_page;
    Accesses remote_accesses; /* the last by each instruction in each warp of another block */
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
static inline bool knows_epoch(const Probe *probe, View view, const Access *earlier, int agent, uint32_t time)
{
    Lanes known = lanes_known(probe->clock, view, agent, time), own = probe->access.lanes;
    if (agent == probe->access.agent && view == VIEW_GENERIC) {
        if (earlier->kind & TOUCH_WARP && (!(earlier->kind & TOUCH_WRITE) || probe->access.kind & TOUCH_WARP))
            return true;
        known |= own & (own - 1) ? 0 : own;
    }
    return (earlier->kind & (TOUCH_WARP | TOUCH_WRITE)) == TOUCH_WARP ? known != 0 : !(earlier->lanes & ~known);
}

static inline bool happens_after(const Probe *probe, View view, const Access *earlier)
{
    if (!(earlier->kind & TOUCH_ASYNC))
        return knows_epoch(probe, view, earlier, earlier->agent, earlier->time);
    const Work *work = &probe->warp->block->cluster->work.items[earlier->time];
    for (const Epoch *end = work->ends; end < work->ends + COUNT_OF(work->ends); end++)
        if (end->time && !(earlier->lanes & ~end->lanes) && knows_epoch(probe, view, earlier, end->agent, end->time))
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

/* Lanes that share the entry of a plain write each wrote all of its bytes, so one of them is enough. */
static bool write_is_visible(const Probe *probe, View view, const Access *write)
{
    if (write->kind != TOUCH_WRITE)
        return happens_after(probe, view, write);
    return lanes_known(probe->clock, view, write->agent, write->time) & write->lanes ||
           (view == VIEW_GENERIC && write->agent == probe->access.agent && !(probe->access.lanes & ~write->lanes));
}

static bool report_unwritten(const Probe *probe, unsigned bytes)
{
    const Launch *launch = probe->warp->launch;
    uint64_t offset = probe->chunk * CHUNK - launch->dynamic_shared_start;
    FOR_EACH (range, launch->kernel->may_stay_unwritten) {
        if (offset >= range->first && offset < range->end)
            return true;
    }
    if (launch->device->settings.allowed & ALLOW_UNWRITTEN)
        return true;
    fault(probe->warp, probe->access.lanes, ERROR_LAUNCH_FAILED,
          "read of unwritten shared memory at address %" PRIu64 " (or a race with a write that is yet to come)",
          probe->chunk * CHUNK + __builtin_ctz(bytes));
    return false;
}

static bool check_read(const Probe *probe, const Cell *cell)
{
    const Access *read = &probe->access;
    bool shared = probe->location.space == SPACE_SHARED;
    unsigned written = 0, seen = 0, fenced = 0;
    FOR_EACH (write, cell->writes) {
        unsigned common = write->bytes & read->bytes;
        if (!common)
            continue;
        written |= common;
        if (write->kind & read->kind & TOUCH_STRONG || write_is_visible(probe, VIEW_GENERIC, write)) {
            seen |= common;
            bool crosses_proxies = read->kind & ~write->kind & TOUCH_PROXY;
            if (!crosses_proxies || write_is_visible(probe, shared ? VIEW_ASYNC_SHARED : VIEW_ASYNC_GLOBAL, write))
                fenced |= common;
        } else if (write->kind & TOUCH_STRONG) {
            return report_race(probe, write, common);
        }
    }
    if (written != fenced) {
        FOR_EACH (write, cell->writes) {
            unsigned bytes = write->bytes & written;
            if (bytes & ~seen)
                return report_race(probe, write, bytes & ~seen);
            if (bytes & ~fenced)
                return report(probe, write, bytes & ~fenced, "missing proxy fence",
                              "through the generic proxy, and no fence.proxy.async lies on the path between them");
        }
    }
    return written == read->bytes || !shared || report_unwritten(probe, read->bytes & ~written);
}

/* The bytes on which a write is unordered with an earlier access. If it is ordered, it takes that one's place. */
static unsigned overwrite(const Probe *probe, Access *earlier)
{
    const Access *write = &probe->access;
    unsigned common = earlier->bytes & write->bytes;
    bool both_strong = earlier->kind & write->kind & TOUCH_STRONG;
    if (!common || !happens_after(probe, VIEW_GENERIC, earlier))
        return both_strong ? 0 : common;
    /* A strong write cannot stand for a weak access, as later strong ones are not compared with it. */
    if (both_strong || !(write->kind & TOUCH_STRONG))
        earlier->bytes &= ~common;
    return 0;
}

static void drop_superseded(Accesses *accesses)
{
    int kept = 0;
    FOR_EACH (access, *accesses)
        if (access->bytes)
            accesses->items[kept++] = *access;
    accesses->count = kept;
}

/* A barrier alone does not keep TMA behind an ordinary load: on an H100, it overwrites what ldmatrix has yet to read.
 */
static bool overtakes(const Probe *probe, const Access *read)
{
    return probe->location.space == SPACE_SHARED && probe->access.kind & ~read->kind & TOUCH_PROXY &&
           !(read->kind & TOUCH_STRONG) && read->bytes & probe->access.bytes &&
           happens_after(probe, VIEW_GENERIC, read) && !happens_after(probe, VIEW_ASYNC_SHARED, read);
}

static bool check_write(const Probe *probe, Cell *cell)
{
    unsigned repeated = 0;
    FOR_EACH (write, cell->writes) {
        unsigned unordered = overwrite(probe, write);
        if (!(unordered & probe->changed))
            repeated |= unordered;
        else if (!in_one_scatter(probe, write))
            return report_race(probe, write, unordered & probe->changed);
    }
    FOR_EACH (read, cell->reads) {
        if (overtakes(probe, read))
            return report(probe, read, read->bytes & probe->access.bytes, "missing proxy fence",
                          "through the generic proxy, and no fence.proxy.async keeps this write behind it");
        unsigned unordered = overwrite(probe, read) & ~repeated;
        if (unordered)
            return report_race(probe, read, unordered);
    }
    drop_superseded(&cell->writes);
    drop_superseded(&cell->reads);
    return true;
}

/* Widens an entry to stand for an access too, if the two differ in their lanes alone or in their bytes alone. */
static bool coalesce(Access *entry, const Access *access)
{
    if (entry->time != access->time || entry->pc != access->pc ||
        (entry->bytes != access->bytes && entry->lanes != access->lanes))
        return false;
    entry->lanes |= access->lanes;
    entry->bytes |= access->bytes;
    return true;
}

/* Adds an access to its list. A read replaces earlier ones of its warp and kind that it follows. */
static void record(const Probe *probe, Accesses *list)
{
    const Access *access = &probe->access;
    for (int i = list->count - 1; i >= 0; i--) {
        Access *entry = &list->items[i];
        if (entry->agent != access->agent || entry->kind != access->kind)
            continue;
        if (coalesce(entry, access))
            return;
        if (access->kind & TOUCH_WRITE || !(entry->bytes & access->bytes))
            continue;
        bool same_lanes = !(entry->kind & TOUCH_ASYNC) && !(entry->lanes & ~access->lanes);
        if ((same_lanes || happens_after(probe, VIEW_GENERIC, entry)) && !(entry->bytes &= ~access->bytes))
            *entry = list->items[--list->count];
    }
    PUSH(pool_of(probe->warp), *list, *access);
}

static void record_remote_access(const Probe *probe)
{
    Accesses *remote_accesses = &probe->location.block->shadow->remote_accesses;
    FOR_EACH (remote, *remote_accesses) {
        if (remote->agent == probe->access.agent && remote->pc == probe->access.pc) {
            *remote = probe->access;
            return;
        }
    }
    PUSH(pool_of(probe->warp), *remote_accesses, probe->access);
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
    Probe probe = {.warp = warp, .clock = clock_of(&warp->clocks, how.lanes), .location = location};
    probe.access = (Access){.time = how.kind & TOUCH_ASYNC ? (uint32_t)how.work : warp->clocks.time,
                            .pc = pc_of(warp, warp->in),
                            .lanes = how.lanes,
                            .agent = warp->clocks.agent,
                            .kind = how.kind};
    if (shared && location.block != warp->block)
        record_remote_access(&probe);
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
            record(&probe, how.kind & TOUCH_WRITE ? &cell->writes : &cell->reads);
    }
    return true;
}

/* Whether some thread of a block that has exited knew of an access. */
static bool exit_happens_after(Block *block, const Access *access)
{
    for (int i = 0; i < block->warps->launch->warps_per_block; i++) {
        Warp *warp = &block->warps[i];
        const WarpClocks *clocks = &warp->clocks;
        Probe probe = {.warp = warp, .clock = clocks->subset_lanes ? &clocks->subset : &clocks->common};
        probe.access = (Access){.lanes = 1U << first_lane(access->lanes), .agent = clocks->agent};
        if (happens_after(&probe, VIEW_GENERIC, access))
            return true;
    }
    return false;
}

/* Checks the accesses that have all the bits of `kind`. */
static void check_finished(Warp *last, const Accesses *accesses, unsigned kind, const char *who)
{
    FOR_EACH (access, *accesses)
        if ((access->kind & kind) == kind && !exit_happens_after(last->block, access) &&
            fault(last, ALL_LANES, ERROR_LAUNCH_FAILED, "a block exits while %s may still be using its shared memory",
                  who))
            report_earlier(last, access);
}

void check_block_exit(Warp *last)
{
    const Launch *launch = last->launch;
    const Shadow *shadow = last->block->shadow;
    if (launch->device->settings.allowed & ALLOW_RACES)
        return;
    check_finished(last, &shadow->remote_accesses, 0, "another block of its cluster");
    const char *unawaited = "an asynchronous operation that nothing waited for";
    for (uint32_t chunk = 0; last->block->cluster->work.count && chunk < launch->shared_end / CHUNK; chunk++) {
        check_finished(last, &shadow->shared[chunk].writes, TOUCH_PROXY, unawaited);
        check_finished(last, &shadow->shared[chunk].reads, TOUCH_PROXY, unawaited);
    }
}
