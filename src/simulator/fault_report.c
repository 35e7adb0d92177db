/* Prints faults: what happened, then each place as a source line, a PTX line and a thread. */
#include "machine.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Prints an instruction on one line, without the middle of a long one. */
static void print_instruction(const Instr *in)
{
    enum { HEAD = 80, TAIL = 40 };
    size_t length = strcspn(in->text, ";");
    for (size_t i = 0; i < length; i++) {
        if (i == HEAD && length > HEAD + 2 * TAIL) {
            fputs(" ... ", stderr);
            i = length - TAIL;
        }
        if (!isspace((unsigned char)in->text[i]))
            fputc(in->text[i], stderr);
        else if (!isspace((unsigned char)in->text[i + 1]))
            fputc(' ', stderr);
    }
}

static void print_place(const char *prefix, const Warp *warp, Lanes lanes, const Instr *in)
{
    const Place *place = &in->place;
    const char *file = table_get(&warp->launch->kernel->module->files, &place->file, sizeof place->file);
    fprintf(stderr, "  %s ", prefix);
    if (file && place->line)
        fprintf(stderr, "%s:%d:%d, ", file, place->line, place->column);
    fprintf(stderr, "PTX line %d, ", place->ptx_line);
    const unsigned *id = warp->block->id;
    if (id[1] || id[2])
        fprintf(stderr, "block (%u, %u, %u), ", id[0], id[1], id[2]);
    else
        fprintf(stderr, "block %u, ", id[0]);
    if (lanes == ALL_LANES)
        fprintf(stderr, "warp %d", warp->index);
    else if (lanes & (lanes - 1))
        fprintf(stderr, "warp %d, lanes 0x%08x", warp->index, lanes);
    else
        fprintf(stderr, "thread %d (warp %d, lane %d)", warp->index * WARP_SIZE + first_lane(lanes), warp->index,
                first_lane(lanes));
    fputs("\n      ", stderr);
    print_instruction(in);
}

void report_step(const Warp *warp, const Instr *in, unsigned lane)
{
    fprintf(stderr, "%6d  ", in->place.ptx_line);
    print_instruction(in);
    for (int i = 0; in->operand_count && in->operands[0].written && i < MIN(in->operands[0].count, 8); i++) {
        Type type = in->op->types[0];
        bool narrow = in->op->type_count && type_bytes(type) < 8 && !strstr(in->op->text, ".wide");
        fprintf(stderr, "%s0x%" PRIx64, i ? ", " : "  -> ",
                zero_extend(element(warp, in, 0, i)[lane], narrow ? 32 : 64));
    }
    fputc('\n', stderr);
}

void report_place(const char *prefix, const Warp *warp, Lanes lanes, const Instr *in)
{
    print_place(prefix, warp, lanes, in);
    fputc('\n', stderr);
}

bool fault(Warp *warp, Lanes lanes, Result result, const char *format, ...)
{
    Launch *launch = warp->launch;
    if (launch->result)
        return false;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fflush(stdout);
    launch->result = refuse(result, "in %s: %s", launch->kernel->name, message);
    report_place("at", warp, lanes, warp->in);
    return true;
}

static void report_warp(const Warp *warp)
{
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        const Instr *in = &warp->launch->kernel->module->code.items[path->pc];
        print_place("at", warp, path->lanes, in);
        barrier_describe(warp, in, path->lanes);
        mbarrier_describe(warp, in, path->lanes);
        setmaxnreg_describe(warp, in);
        tmem_describe(warp, in);
        if (warp->at_wgmma)
            fputs("\n      waits for the other warps of its warpgroup to reach this instruction", stderr);
        fputc('\n', stderr);
    }
}

void report_warps(const Launch *launch)
{
    for (const Cluster *cluster = launch->resident; cluster < launch->resident + launch->resident_count; cluster++)
        for (int rank = 0; cluster->live_warps && rank < launch->blocks_per_cluster; rank++)
            for (int i = 0; i < launch->warps_per_block; i++)
                report_warp(&cluster->blocks[rank].warps[i]);
}
