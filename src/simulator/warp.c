/* Runs one warp. Lanes that have diverged follow separate paths; the path that is earliest in the code goes first, and
 * paths that reach the same instruction become one. An instruction that needs other lanes stalls until they come. */
#include "machine.h"

/* A diverged warp keeps its turn this much longer, so that its lanes stay about as close as hardware keeps them. */
enum { DIVERGED_STEPS = 1 << 14 };

static void leave_paths(Warp *warp, Lanes lanes)
{
    int kept = 0;
    for (int i = 0; i < warp->path_count; i++)
        if (warp->paths[i].lanes &= ~lanes)
            warp->paths[kept++] = warp->paths[i];
    warp->path_count = kept;
    warp->moved |= lanes;
    warp->waiting &= ~lanes;
}

void warp_jump(Warp *warp, Lanes lanes, int pc)
{
    if (!lanes)
        return;
    leave_paths(warp, lanes);
    Path *path = warp->paths;
    while (path < warp->paths + warp->path_count && path->pc != pc)
        path++;
    if (path == warp->paths + warp->path_count)
        warp->paths[warp->path_count++] = (Path){.pc = pc};
    path->lanes |= lanes;
    warp->stalled &= ~path->lanes;
}

void warp_exit(Warp *warp, Lanes lanes)
{
    leave_paths(warp, lanes);
    warp->live &= ~lanes;
    warp->launch->timeouts = 0;
    if (warp->live)
        return;
    warp->block->live_warps--;
    warp->block->cluster->live_warps--;
    barriers_note_exit(warp);
    if (warp->block->live_warps)
        return;
    check_block_exit(warp);
    tmem_check_exit(warp);
}

void warp_stall(Warp *warp, Lanes lanes)
{
    warp->stalled |= lanes;
    warp->waiting |= lanes;
}

bool warp_converge(Warp *warp, Lanes lanes, Lanes members)
{
    if (!(members & warp->live & ~lanes))
        return true;
    warp_stall(warp, lanes);
    return false;
}

bool warp_converge_on_opcode(Warp *warp, Lanes lanes, Lanes members)
{
    const Instr *code = warp->launch->kernel->module->code.items;
    Path others[WARP_SIZE];
    int count = 0;
    Lanes present = lanes;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        Lanes met = path->lanes & members & warp->waiting & ~lanes;
        if (met && code[path->pc].run == warp->in->run) {
            others[count++] = (Path){path->pc, met};
            present |= met;
        }
    }
    if (!warp_converge(warp, lanes, members & ~present))
        return false;
    for (int i = 0; i < count; i++)
        warp_jump(warp, others[i].lanes, others[i].pc + 1);
    return true;
}

bool warp_converge_all(Warp *warp, Lanes lanes)
{
    if (warp->live == ALL_LANES)
        return warp_converge(warp, lanes, ALL_LANES);
    fault(warp, lanes, ERROR_ILLEGAL_INSTRUCTION, "the instruction needs all 32 lanes, but some are gone");
    return false;
}

static Lanes guarded_lanes(const Warp *warp, const Instr *in, Lanes lanes)
{
    if (in->guard == SLOT_SINK)
        return lanes;
    const uint64_t *guard = row_of(warp, in->guard);
    Lanes set = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        set |= (Lanes)(guard[lane] & 1) << lane;
    return lanes & (in->guard_negated ? ~set : set);
}

/* False if no lane went on. */
static bool step(Warp *warp, const Instr *code, Path path)
{
    const Instr *in = warp->in = &code[path.pc];
    Lanes lanes = guarded_lanes(warp, in, path.lanes);
    warp->moved = 0;
    if (lanes) {
        if (warp->register_uses)
            wgmma_check_registers(warp, in, lanes);
        in->run(warp, in, lanes);
    }
    if (lanes & warp->traced & ~warp->stalled)
        report_step(warp, in, first_lane(warp->traced));
    Lanes advancing = path.lanes & ~warp->moved & ~warp->stalled;
    if (advancing == warp->live && advancing) {
        warp->paths[0].pc++;
        warp->waiting = 0;
    } else {
        warp_jump(warp, advancing, path.pc + 1);
    }
    return advancing | warp->moved;
}

/* The earliest path that is not stalled; but after a long time, each in turn, since one may spin on another. */
static const Path *next_path(const Warp *warp, int extra_steps)
{
    const Path *best = NULL;
    for (int i = 0; i < warp->path_count; i++) {
        const Path *path = &warp->paths[extra_steps > DIVERGED_STEPS ? (i + extra_steps) % warp->path_count : i];
        if (path->lanes & ~warp->stalled && (!best || (extra_steps <= DIVERGED_STEPS && path->pc < best->pc)))
            best = path;
    }
    return best;
}

bool warp_run(Warp *warp, int budget)
{
    Launch *launch = warp->launch;
    const Instr *code = launch->kernel->module->code.items;
    int steps = 0;
    warp->stalled = 0;
    while (!launch->result && steps < budget + (warp->path_count > 1 ? DIVERGED_STEPS + 256 : 0)) {
        const Path *path = next_path(warp, steps - budget);
        if (!path)
            break;
        steps += step(warp, code, (Path){path->pc, path->lanes & ~warp->stalled});
    }
    launch->steps += steps;
    launch->time += steps;
    return steps;
}
