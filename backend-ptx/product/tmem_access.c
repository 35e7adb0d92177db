/* Moves tiles between registers and tensor memory, 16 rows of a warp at a time. The shape 16x256b is an accumulator's
 * fragments, and 16x128b a first operand's. */
#include "backend-ptx/product/product.h"
#include "backend-ptx/sync/tcgen05_sync.h"

#include "ir/target/tensor_memory.h"

enum { FRAGMENT_WORDS = 4, MOST_FRAGMENTS = 8 /* in one instruction */ };

void lower_tmem_tile(Emitter *e, const Op *op)
{
    *define_regs(e, result(op, 0)) = int32(e, op->kind == OP_SLOT && defined_by(operand(op, 1), OP_RECEIVE));
    if (!e->values[op->id]) /* the copies of an unrolled loop share these */
        e->values[op->id] = new_regs(e, 2);
    Reg *place = &e->values[op->id][0];
    Reg *next = &e->values[op->id][1];
    *place = op->kind == OP_SLOT ? scalar_of(e, operand(op, 1)) : int32(e, 0);
    if (attr_has(op, ATTR_ALTERNATES)) {
        *next = *next ? *next : variable_at_entry(e, int32(e, 0));
        *place = variable_get(e, *next);
        variable_set(e, *next, sub(e, int32(e, 1), *place));
    }
}

Reg tmem_start(Emitter *e, const Value *tile)
{
    const Op *home = tmem_home(tile);
    Reg column = times(e, *e->values[tmem_origin(tile)->id], tmem_slot_columns(home));
    return plus(e, add(e, e->tmem, column), attr_int(home, ATTR_OFFSET, 0));
}

/* Instructions of 64 rows use 16 lanes of each warp's 32, so two of them share their columns. */
Reg tmem_address(Emitter *e, const Value *tile, Reg row)
{
    IntList split = attr_list(tmem_home(tile), ATTR_SPLIT);
    Reg lane = modulo(e, row, TCGEN05_M);
    if (instruction_rows(UNIT_TCGEN05, tile->type.shape, split) == WGMMA_M)
        lane = add(e, times(e, modulo(e, row, WGMMA_M), 2), times(e, over(e, lane, WGMMA_M), FRAGMENT_M));
    Reg column = times(e, over(e, row, TCGEN05_M), tmem_width(tile->type, split));
    return add(e, tmem_start(e, tile), add(e, times(e, lane, TMEM_LANE_STEP), column));
}

/* A warp's fragments of 16 rows, side by side. Each takes 8 columns of cells. */
typedef struct Strip {
    Position position; /* what the first one's registers contribute */
    Reg address;
    int fragments;
} Strip;

typedef VEC(Strip) Strips;

static Strips find_strips(Emitter *e, const Value *tile, const Layout *layout)
{
    IntList split = attr_list(tmem_home(tile), ATTR_SPLIT);
    int fragments = tmem_width(tile->type, split) / split.items[1] / FRAGMENT_N;
    Reg row = thread_coordinate(e, layout, 0, LEVEL_WARP, LEVEL_WARP);
    Reg column = thread_coordinate(e, layout, 1, LEVEL_WARP, LEVEL_WARP);
    Strips strips = {0};
    for (int reg = 0; reg < layout_size(layout, LEVEL_REGISTER); reg++) {
        Position position = layout_position(layout, reg);
        if (position.at[0] % FRAGMENT_M == 0 && position.at[1] == 0)
            PUSH(e->arena, &strips,
                 (Strip){position, add(e, tmem_address(e, tile, plus(e, row, position.at[0])), column), fragments});
    }
    return strips;
}

static int fragments_at_once(int left)
{
    return least(MOST_FRAGMENTS, power_of_two_above(left + 1) / 2);
}

static void load_strip(Emitter *e, Type type, const Strip *strip, Reg *regs)
{
    for (int done = 0, count = 0; done < strip->fragments; done += count) {
        count = fragments_at_once(strip->fragments - done);
        int size = FRAGMENT_WORDS * count;
        Reg *words = new_regs(e, size);
        const char *text = arena_format(e->arena, "tcgen05.ld.sync.aligned.16x256b.x%d.b32 %s, [$%d];", count,
                                        ptx_list(e, 0, size), size);
        emit_ptx(e, (Ptx){text, NULL, words, size, e->f32, REGS(plus(e, strip->address, (int64_t)FRAGMENT_N * done)),
                          .pure = false});
        for (int i = 0; i < size; i++)
            regs[fragment_register(type, strip->position, FRAGMENT_WORDS * done + i)] = words[i];
    }
}

static void load_sum(Emitter *e, const Op *read, Reg *regs)
{
    Type type = result(read, 0)->type;
    Strips strips = find_strips(e, operand(read, 0), type.layout);
    fence_after_sync(e);
    FOR_EACH (strip, &strips)
        load_strip(e, type, strip, regs);
    tie_through(e, "tcgen05.wait::ld.sync.aligned;", regs, register_count(type));
    fence_before_sync(e);
}

void lower_tmem_read(Emitter *e, const Op *op)
{
    Reg *regs = define_regs(e, result(op, 0));
    Reg holds = scalar_of(e, operand(op, 0));
    if (holds == int32(e, 1)) {
        load_sum(e, op, regs);
        return;
    }
    LLVMBasicBlockRef from[2] = {LLVMGetInsertBlock(e->builder)};
    LLVMBasicBlockRef after = begin_if(e, equals(e, holds, 1));
    load_sum(e, op, regs);
    from[1] = LLVMGetInsertBlock(e->builder);
    end_if(e, after);
    for (int reg = 0; reg < register_count(result(op, 0)->type); reg++) {
        Reg incoming[] = {elem_constant(e, ELEM_F32, 0), regs[reg]};
        regs[reg] = LLVMBuildPhi(e->builder, e->f32, "");
        LLVMAddIncoming(regs[reg], incoming, from, 2);
    }
}

static void store_strip(Emitter *e, Type type, const Reg *regs, const Strip *strip, bool is_operand)
{
    for (int done = 0, count = 0; done < strip->fragments; done += count) {
        count = fragments_at_once(strip->fragments - done);
        int size = FRAGMENT_WORDS * count;
        Reg *inputs = new_regs(e, 1 + size);
        inputs[0] = plus(e, strip->address, (int64_t)FRAGMENT_N * done);
        for (int i = 0; is_operand && i < count; i++)
            fragment_words(e, type, regs, 0, strip->position, (done + i) * FRAGMENT_N * word_terms(type.elem),
                           &inputs[1 + FRAGMENT_WORDS * i]);
        for (int i = 0; !is_operand && i < size; i++)
            inputs[1 + i] = regs[fragment_register(type, strip->position, FRAGMENT_WORDS * done + i)];
        ptx_do(e, NULL,
               arena_format(e->arena, "tcgen05.st.sync.aligned.%s.x%d.b32 [$0], %s;",
                            is_operand ? "16x128b" : "16x256b", is_operand ? 2 * count : count, ptx_list(e, 1, size)),
               inputs, 1 + size);
    }
}

static void store_fragments(Emitter *e, const Value *buffer, const Value *tile)
{
    bool is_operand = false;
    FOR_USES (use, buffer)
        is_operand |= op_is(use->user, MULTIPLIES) && use_index(use) == 0;
    const Reg *regs = is_operand ? operand_registers(e, tile, 0) : regs_of(e, tile);
    Strips strips = find_strips(e, buffer, tile->type.layout);
    FOR_EACH (strip, &strips)
        store_strip(e, tile->type, regs, strip, is_operand);
}

/* Each of the first four warps gives its own lanes a copy. */
static void store_scales(Emitter *e, const Value *buffer, const Value *scales)
{
    enum { AT_ONCE = TCGEN05_M / WARP_LANES };
    int which = (int)attr_int(buffer->def, ATTR_AXIS, 0);
    int width = tmem_scales_width(buffer->def);
    LLVMBasicBlockRef after = begin_if(e, below(e, e->threads.warp, WARPGROUP_WARPS));
    Reg start = add(e, tmem_start(e, buffer), times(e, e->threads.warp, (int64_t)WARP_LANES * TMEM_LANE_STEP));
    for (int column = 0; column < tmem_slot_columns(buffer->def); column += AT_ONCE) {
        Reg inputs[1 + AT_ONCE] = {plus(e, start, column)};
        for (int i = 0; i < AT_ONCE; i++)
            inputs[1 + i] =
                scales_word(e, scales, which, (column % width + i) * WARP_LANES, column / width * SCALES_PER_CELL);
        ptx_do(e, NULL, "tcgen05.st.sync.aligned.32x32b.x4.b32 [$0], {$1, $2, $3, $4};", inputs, LENGTH(inputs));
    }
    end_if(e, after);
}

void lower_tmem_write(Emitter *e, const Op *op)
{
    const Value *buffer = operand(op, 0);
    fence_after_sync(e);
    (attr_has(tmem_home(buffer), ATTR_AXIS) ? store_scales : store_fragments)(e, buffer, operand(op, 1));
    ptx_do(e, NULL, "tcgen05.wait::st.sync.aligned;", NULL, 0);
    fence_before_sync(e);
    *define_regs(e, buffer) = int32(e, 1);
}
