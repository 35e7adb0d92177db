/* How warps and blocks trade a fold's partial results.
 *
 * Every warp writes its own to a slot of the scratch space, and then reads those of the warps that differ from it in
 * the folded digits. Within a block, a barrier lies between. Across a cluster, each warp sends its words to every block
 * with st.async, and an mbarrier there counts the bytes. That space has two halves, used by turns: no warp can send
 * round n + 2 until it has had round n + 1 from all, and they send that only after reading round n. The same holds
 * within a block, for a fold that `alternates`. */
#include "backend-ptx/reduce/reduce.h"
#include "backend-ptx/sync/barriers.h"

Reg fold_word(Emitter *e, Elem elem, Reg element)
{
    return LLVMBuildZExt(e->builder, pack(e, elem, &element, 1), fold_word_bytes(elem) == 4 ? e->i32 : e->i64, "");
}

Reg fold_element(Emitter *e, Elem elem, Reg word)
{
    Reg element = NULL;
    unpack(e, elem, word, &element, 1);
    return element;
}

void prepare_fold(Emitter *e, const Op *op)
{
    LLVMBasicBlockRef after = begin_if(e, equals(e, e->threads.thread, 0));
    for (int half = 0; half < 2; half++)
        mbarrier_init(e, plus(e, space_address(e, op), (int64_t)half * MBARRIER_BYTES), 1);
    end_if(e, after);
}

/* Counts this round, and gives the number of those before it. */
static Reg count_round(Emitter *e, const Op *op)
{
    if (!e->values[op->id]) {
        e->values[op->id] = new_regs(e, 1);
        e->values[op->id][0] = variable_at_entry(e, int32(e, 0));
    }
    Reg rounds = variable_get(e, e->values[op->id][0]);
    variable_set(e, e->values[op->id][0], plus(e, rounds, 1));
    return rounds;
}

/* Words are numbered by partial result, then by distinct lane, then by block and warp, so that a lane can read its
 * parts as a vector. Where that would make lanes share banks, they come last. */
typedef struct Slots {
    Reg space;
    Reg barrier, parity; /* across blocks */
    int blocks, warps, lanes;
    Reg lane, warp; /* this thread's; the warp is counted through the cluster */
} Slots;

static Slots open_slots(Emitter *e, const Fold *fold)
{
    const Layout *left = &fold->left;
    Slots slots = {space_address(e, fold->op), .blocks = 1, .warps = e->threads.warps, .lanes = 1, .lane = int32(e, 0),
                   .warp = e->threads.warp};
    FOR_DIGITS (digit, left) {
        if (digit->level == LEVEL_LANE && digit->axis != NO_AXIS) {
            slots.lane = add(e, slots.lane, times(e, digit_value(e, left, digit), slots.lanes));
            slots.lanes *= digit->radix;
        }
    }
    if (fold_crosses_blocks(fold->op)) {
        Reg rounds = count_round(e, fold->op);
        Reg half = modulo(e, rounds, 2);
        slots.parity = modulo(e, over(e, rounds, 2), 2);
        slots.barrier = add(e, slots.space, times(e, half, MBARRIER_BYTES));
        slots.space = add(e, plus(e, slots.space, 2 * (int64_t)MBARRIER_BYTES),
                          times(e, half, op_space(fold->op).bytes / 2 - MBARRIER_BYTES));
        slots.blocks = layout_size(left, LEVEL_BLOCK);
        slots.warp = add(e, slots.warp, times(e, special_register(e, "cluster.ctarank"), slots.warps));
        slots.warps *= slots.blocks;
    } else if (attr_has(fold->op, ATTR_ALTERNATES)) {
        slots.space =
            add(e, slots.space, times(e, modulo(e, count_round(e, fold->op), 2), op_space(fold->op).bytes / 2));
    }
    return slots;
}

static Reg slot_address(Emitter *e, const Fold *fold, const Slots *slots, int value, int partial, Reg warp,
                        int more_warps)
{
    int start = 0;
    for (int i = 0; i < value; i++)
        start += fold_round_words(fold->op) * fold_word_bytes(result(fold->op, i)->type.elem);
    int bytes = fold_word_bytes(result(fold->op, value)->type.elem);
    bool lanes_first = slots->lanes * slots->warps > WARP_LANES;
    int apart = lanes_first ? slots->lanes : 1;
    Reg word = add(e, times(e, slots->lane, lanes_first ? 1 : slots->warps), times(e, warp, apart));
    return plus(e, add(e, slots->space, times(e, word, bytes)),
                start + (partial * slots->lanes * slots->warps + more_warps * apart) * bytes);
}

static void send_word(Emitter *e, const Slots *slots, Reg owner, Reg address, Reg word)
{
    int bits = (int)LLVMGetIntTypeWidth(LLVMTypeOf(word));
    if (!slots->barrier) {
        store_vector(e, (Transfer){"st.shared", owner, address, NULL, bits == 32 ? ELEM_I32 : ELEM_I64, &word, 1});
        return;
    }
    const char *text =
        arena_format(e->arena, "st.async.shared::cluster.mbarrier::complete_tx::bytes.b%d [$0], $1, [$2];", bits);
    /* Where all lanes hold the same word, each serves one block. */
    for (int block = 0; block < (slots->lanes == 1 ? 1 : slots->blocks); block++) {
        Reg rank = slots->lanes == 1 ? modulo(e, e->threads.lane, slots->blocks) : int32(e, block);
        ptx_do(e, slots->lanes == 1 ? below(e, e->threads.lane, slots->blocks) : owner, text,
               REGS(peer_address(e, address, rank), word, peer_address(e, slots->barrier, rank)));
    }
}

static void publish(Emitter *e, Fold *fold, const Slots *slots)
{
    if (slots->barrier) {
        await_peers(e);
        warp_barrier(e);
    } else if (fold->trades++) {
        role_barrier(e);
    }
    Reg owner = is_owner(e, &fold->left, LEVEL_LANE);
    int bytes = 0;
    for (int partial = 0; partial < layout_size(&fold->left, LEVEL_REGISTER); partial++) {
        for (int i = 0; i < fold->width; i++) {
            Elem elem = result(fold->op, i)->type.elem;
            send_word(e, slots, owner, slot_address(e, fold, slots, i, partial, slots->warp, 0),
                      fold_word(e, elem, fold->partials[partial][i]));
            bytes += slots->lanes * slots->warps * fold_word_bytes(elem);
        }
    }
    if (slots->barrier) {
        mbarrier_arrive_expecting(e, equals(e, e->threads.thread, 0), slots->barrier, int32(e, bytes));
        mbarrier_wait(e, fold->op, slots->barrier, slots->parity, true);
    } else {
        role_barrier(e);
    }
}

/* The digits that are being folded, as one mixed-radix number that counts the parts. */
typedef struct Parts {
    int count, digits;
    Digit digit[MAX_DIGITS];
    int weight[MAX_DIGITS]; /* of each in the warp's number */
    Reg first_warp;
    Reg own;
} Parts;

static Parts take_digits(Emitter *e, Fold *fold, const Slots *slots, const Digit *wanted)
{
    Parts parts = {.count = 1, .first_warp = slots->warp};
    int weight = 1;
    for (Digit *digit = fold->left.digit; digit < fold->left.digit + fold->left.count; digit++) {
        if (digit->level < LEVEL_WARP)
            continue;
        if (fold->any_order ? digit->axis == fold->axis : digit == wanted) {
            parts.own = digit_value(e, &fold->left, digit);
            parts.first_warp = sub(e, parts.first_warp, times(e, parts.own, weight));
            parts.digit[parts.digits] = *digit;
            parts.weight[parts.digits++] = weight;
            parts.count *= digit->radix;
            digit->axis = NO_AXIS;
        }
        weight *= digit->radix;
    }
    return parts;
}

/* Has the lanes that hold copies divide the parts among them, by giving each of their bits the low bit of a digit.
 * Shuffles then finish the job, which beats every lane reading every part once there are more than a few. */
static void share_among_lanes(Emitter *e, Fold *fold, Parts *parts)
{
    int next = 0;
    for (Digit *bit = fold->left.digit; bit < fold->left.digit + fold->left.count && parts->count > 4; bit++) {
        while (next < parts->digits && parts->digit[next].radix % 2)
            next++;
        if (bit->level != LEVEL_LANE || bit->axis != NO_AXIS || next == parts->digits)
            continue;
        parts->first_warp = add(e, parts->first_warp, times(e, digit_value(e, &fold->left, bit), parts->weight[next]));
        bit->axis = fold->axis;
        bit->step = parts->digit[next].step;
        parts->digit[next].radix /= 2;
        parts->digit[next].step *= 2;
        parts->weight[next] *= 2;
        parts->count /= 2;
    }
}

Round trade_between_warps(Emitter *e, Fold *fold, Digit *digit)
{
    Slots slots = open_slots(e, fold);
    publish(e, fold, &slots);
    Parts parts = take_digits(e, fold, &slots, digit);
    if (fold->any_order)
        share_among_lanes(e, fold, &parts);

    Round round = round_create(e, fold, parts.count);
    round.own = parts.own;
    for (int part = 0; part < parts.count; part++) {
        int warp = 0;
        for (int i = 0, rest = part; i < parts.digits; rest /= parts.digit[i++].radix) {
            warp += rest % parts.digit[i].radix * parts.weight[i];
            round.offsets[part] += rest % parts.digit[i].radix * parts.digit[i].step;
        }
        for (int partial = 0; partial < layout_size(&fold->left, LEVEL_REGISTER); partial++) {
            Tuple tuple = round.parts[partial][part] = new_regs(e, fold->width);
            for (int i = 0; i < fold->width; i++) {
                Elem elem = result(fold->op, i)->type.elem;
                load_vector(e, (Transfer){"ld.shared", NULL,
                                          slot_address(e, fold, &slots, i, partial, parts.first_warp, warp), NULL,
                                          fold_word_bytes(elem) == 4 ? ELEM_I32 : ELEM_I64, &tuple[i], 1});
                tuple[i] = fold_element(e, elem, tuple[i]);
            }
        }
    }
    return round;
}
