/* Instructions that exchange values between a warp's lanes. Of these, only bar.warp.sync orders memory. */
#include "machine.h"

#include <math.h>

static Lanes mask_of(const Warp *warp, const Instr *in, unsigned lane)
{
    return (Lanes)source(warp, in, in->operand_count - 1)[lane];
}

/* The lanes that the running ones name in their masks. */
static Lanes members_of(Warp *warp, const Instr *in, Lanes lanes)
{
    Lanes members = 0;
    FOR_LANES (lane, lanes) {
        members |= mask_of(warp, in, lane);
        if (!(mask_of(warp, in, lane) >> lane & 1))
            fault(warp, 1U << lane, ERROR_ILLEGAL_INSTRUCTION, "the lane is not in its own mask 0x%08x",
                  mask_of(warp, in, lane));
    }
    return members;
}

static bool gather(Warp *warp, const Instr *in, Lanes lanes)
{
    return warp_converge(warp, lanes, members_of(warp, in, lanes)) && !warp->launch->result;
}

static void run_warp_sync(Warp *warp, const Instr *in, Lanes lanes)
{
    Lanes members = members_of(warp, in, lanes);
    if (warp_converge_on_opcode(warp, lanes, members))
        order_sync(warp, members);
}

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };

static void run_shfl(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    Row values, in_range;
    fill_with_poison(values, sizeof values);
    int mode = in->op->form->variant;
    FOR_LANES (lane, lanes) {
        int self = (int)lane, b = (int)(source(warp, in, 2)[lane] & 31);
        int c = (int)(source(warp, in, 3)[lane] & 0x1f1f), segment = c >> 8;
        int limit = (self & segment) | (c & 31 & ~segment);
        int from = mode == SHUFFLE_UP          ? self - b
                   : mode == SHUFFLE_DOWN      ? self + b
                   : mode == SHUFFLE_BUTTERFLY ? self ^ b
                                               : (self & segment) | (b & ~segment);
        in_range[lane] = mode == SHUFFLE_UP ? from >= limit : from <= limit;
        from = in_range[lane] ? from : self;
        if ((lanes & mask_of(warp, in, lane)) >> from & 1)
            values[lane] = source(warp, in, 1)[from];
    }
    put(warp, in, 0, lanes, values);
    if (in->operands[0].count > 1)
        put(warp, in, 1, lanes, in_range);
}

enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT };

static void run_vote(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    Lanes true_lanes = 0;
    FOR_LANES (lane, lanes)
        true_lanes |= (Lanes)truth(warp, in, 1, lane) << lane;
    FOR_LANES (lane, lanes) {
        Lanes voters = lanes & mask_of(warp, in, lane), ballot = true_lanes & voters;
        const uint64_t outcomes[] = {ballot == voters, ballot != 0, ballot == voters || !ballot, ballot};
        target(warp, in, 0)[lane] = outcomes[in->op->form->variant];
    }
}

static void run_redux(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    const Opcode *op = in->op;
    const uint64_t *values = source(warp, in, 1);
    for (Lanes rest = lanes; rest;) {
        Lanes group = rest & mask_of(warp, in, first_lane(rest));
        uint64_t total = values[first_lane(group)];
        FOR_LANES (lane, group & (group - 1))
            total = combine(op->combine, op->types[0], total, values[lane]);
        FOR_LANES (lane, op->flags & FLAG_NAN ? group : 0)
            if (isnan(f32_of(values[lane])))
                total = bits_of_f32(f32_of(values[lane]));
        FOR_LANES (lane, group)
            target(warp, in, 0)[lane] = total;
        rest &= ~group;
    }
}

static void run_match_any(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    const uint64_t *values = source(warp, in, 1);
    Row equals = {0};
    FOR_LANES (lane, lanes)
        FOR_LANES (other, lanes & mask_of(warp, in, lane))
            equals[lane] |= (uint64_t)!zero_extend(values[lane] ^ values[other], type_info[in->op->types[0]].bits)
                            << other;
    put(warp, in, 0, lanes, equals);
}

static void run_elect(Warp *warp, const Instr *in, Lanes lanes)
{
    if (!gather(warp, in, lanes))
        return;
    FOR_LANES (lane, lanes) {
        unsigned leader = first_lane(lanes & mask_of(warp, in, lane));
        target(warp, in, 0)[lane] = leader;
        target(warp, in, in->operands[0].count - 1)[lane] = lane == leader;
    }
}

static void run_activemask(Warp *warp, const Instr *in, Lanes lanes)
{
    FOR_LANES (lane, lanes)
        target(warp, in, 0)[lane] = lanes;
}

const Form collective_forms[] = {
    {"bar", "warp sync", "", "s", .run = run_warp_sync},
    {"shfl", "sync up", "b32", "pssss", .run = run_shfl, .variant = SHUFFLE_UP},
    {"shfl", "sync down", "b32", "pssss", .run = run_shfl, .variant = SHUFFLE_DOWN},
    {"shfl", "sync bfly", "b32", "pssss", .run = run_shfl, .variant = SHUFFLE_BUTTERFLY},
    {"shfl", "sync idx", "b32", "pssss", .run = run_shfl, .variant = SHUFFLE_INDEX},
    {"vote", "sync all", "pred", "dss", .run = run_vote, .variant = VOTE_ALL},
    {"vote", "sync any", "pred", "dss", .run = run_vote, .variant = VOTE_ANY},
    {"vote", "sync uni", "pred", "dss", .run = run_vote, .variant = VOTE_UNIFORM},
    {"vote", "sync ballot", "b32", "dss", .run = run_vote, .variant = VOTE_BALLOT},
    {"redux", "sync add|min|max", "u32|s32", "dss", .run = run_redux},
    {"redux", "sync and|or|xor", "b32", "dss", .run = run_redux},
    {"redux", "sync min|max NaN?", "f32", "dss", .run = run_redux},
    {"match", "any sync", "b32|b64", "dss", .run = run_match_any},
    {"elect", "sync", "", "ps", .run = run_elect},
    {"activemask", "", "b32", "d", .run = run_activemask},
    {0},
};
