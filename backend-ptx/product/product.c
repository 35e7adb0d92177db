/* Products on mma.sync, and the fragments that it shares with wgmma. */
#include "backend-ptx/product/product.h"

#include "backend-ptx/arithmetic/arithmetic.h"

#include <string.h>

static const char *operand_type(Elem elem)
{
    return elem == ELEM_F32 ? "tf32" : elem == ELEM_I8 ? "s8" : elem == ELEM_E2M1X2 ? "e2m1" : elem_info[elem].name;
}

const char *operand_types(Emitter *e, const Op *mma)
{
    return arena_format(e->arena, ".%s.%s", operand_type(operand(mma, 0)->type.elem),
                        operand_type(operand(mma, 1)->type.elem));
}

/* Where a lane's registers have the word that an instruction wants from `term` on. Four lanes take turns at words. */
static int term_in_lane(Type type, int k_axis, int term)
{
    int run = lane_terms(type.elem, type.shape.dim[k_axis]), within = term % (4 * run);
    return term - within + within / 4;
}

void fragment_words(Emitter *e, Type type, const Reg *regs, int which, Position position, int k, Reg *words)
{
    int run = word_terms(type.elem);
    int k_axis = type.shape.rank - 1 - which;
    for (int word = 0; word < (which ? 2 : 4); word++) {
        Position at = position;
        Reg elements[4];
        if (which == 0)
            at.at[type.shape.rank - 2] += word % 2 * FRAGMENT_M / 2;
        for (int i = 0; i < run; i++) {
            at.at[k_axis] = term_in_lane(type, k_axis, k + (which ? word : word / 2) * 4 * run) + i;
            bool beyond = at.at[k_axis] >= type.shape.dim[k_axis];
            elements[i] = beyond ? elem_constant(e, type.elem, 0) : regs[layout_register(type.layout, at)];
        }
        if (type.elem == ELEM_F32)
            elements[0] = round_to_tf32(e, elements[0]);
        words[word] = pack(e, type.elem, elements, run);
    }
}

int fragment_register(Type accumulator, Position position, int i)
{
    position.at[accumulator.shape.rank - 2] += i / 2 % 2 * FRAGMENT_M / 2;
    position.at[accumulator.shape.rank - 1] += i / 4 * FRAGMENT_N + i % 2;
    return layout_register(accumulator.layout, position);
}

Reg *operand_registers(Emitter *e, const Value *value, int which)
{
    Type summed = value->type;
    int k_axis = summed.shape.rank - 1 - which;
    summed.shape = layout_shape(summed.layout, summed.shape.rank);
    summed.shape.dim[k_axis] = value->type.shape.dim[k_axis];
    Coordinates thread = thread_coordinates(e, summed, LEVEL_LANE, LEVEL_WARP);
    Reg *regs = new_regs(e, register_count(summed));
    for (int reg = 0; reg < register_count(summed); reg++) {
        Reg real = is_not_padding(e, summed, thread, layout_position(summed.layout, reg));
        regs[reg] = pick(e, real, reg_of(e, value, reg), elem_constant(e, summed.elem, 0));
    }
    return regs;
}

typedef struct Fragments {
    Type type;
    Reg *regs;
} Fragments;

/* An operand in shared memory is read later, a step at a time. */
static Fragments start_operand(Emitter *e, const Op *mma, int which)
{
    const Value *value = operand(mma, which);
    Fragments fragments = {type_tile(value->type.elem, value->type.shape), NULL};
    fragments.type.layout = operand_layout(e->arena, result(mma, 0)->type.layout, which, value->type);
    fragments.regs = value->type.kind == TYPE_TILE ? operand_registers(e, value, which)
                                                   : new_regs(e, register_count(fragments.type));
    return fragments;
}

static void read_step(Emitter *e, const Op *mma, int which, Fragments fragments, int k)
{
    Window step = {.size = layout_shape(fragments.type.layout, fragments.type.shape.rank)};
    int scale = which ? sparsity(mma) : 1;
    int terms = most(k_step(mma), 4 * lane_terms(fragments.type.elem, term_count(mma)));
    step.start.at[step.size.rank - 1 - which] = scale * k;
    step.size.dim[step.size.rank - 1 - which] = scale * terms;
    if (operand(mma, which)->type.kind == TYPE_SHARED && k % terms == 0)
        read_shared(e, shared_tile(e, operand(mma, which)), fragments.type, fragments.regs, step);
}

static const char *sum_type(const Op *mma)
{
    Elem elem = result(mma, 0)->type.elem;
    return elem == ELEM_I32 ? "s32" : elem_info[elem].name;
}

/* `inputs` has the words of a, twice as many of b as a dense product takes, the four sums, and the metadata. */
static void multiply_sparse_fragment(Emitter *e, const Op *mma, int k, Reg inputs[13], Reg sums[4])
{
    const char *text =
        arena_format(e->arena,
                     "mma.sp::ordered_metadata.sync.aligned.m16n8k%d.row.col.%s%s.%s {$0, $1, $2, $3}, "
                     "{$4, $5, $6, $7}, {$8, $9, $10, $11}, {$12, $13, $14, $15}, $16, %d;",
                     2 * k_step(mma), sum_type(mma), operand_types(e, mma), sum_type(mma), sparsity_selector(mma, k));
    emit_ptx(e, (Ptx){text, NULL, sums, 4, elem_type(e, result(mma, 0)->type.elem), inputs, 13, .pure = false});
}

/* `inputs` has the words of a, those of b, and the four sums, with room for the scales. Each word of those starts with
 * the ones for this step, and the first lanes of each four supply it. */
static void multiply_scaled_fragment(Emitter *e, const Op *mma, Position position, int k, Reg inputs[12], Reg sums[4])
{
    int count = scales_per_step(mma);
    for (int which = 0; which < 2; which++)
        inputs[10 + which] = scales_word(e, scales_of(mma, which), which, position.at[which], k / k_step(mma) * count);
    const char *text =
        arena_format(e->arena,
                     "mma.sync.aligned.m16n8k%d.row.col.kind::%s.block_scale.scale_vec::%dX.f32%s.f32.u%s "
                     "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13}, $14, {0, 0}, $15, {0, 0};",
                     count == 1 ? 32 : 64, scaled_kind(mma), count, operand_types(e, mma),
                     elem_info[scales_of(mma, 0)->type.elem].name);
    emit_ptx(e, (Ptx){text, NULL, sums, 4, e->f32, inputs, 12, .pure = false});
}

/* `inputs` has the words of a, those of b, and the four sums. Before sm_90, f64 takes one word of each at a time. */
static void multiply_fragment(Emitter *e, const Op *mma, Reg inputs[10], Reg sums[4])
{
    Elem elem = result(mma, 0)->type.elem;
    if (elem == ELEM_F64 && !e->target->has_tma) {
        memcpy((void *)sums, (void *)(inputs + 6), 4 * sizeof *sums);
        for (int word = 0; word < 4; word++) {
            Reg *row = sums + word % 2 * 2;
            emit_ptx(e, (Ptx){"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$2}, {$3}, {$4, $5};", NULL,
                              row, 2, e->f64, REGS(inputs[word], inputs[4 + word / 2], row[0], row[1]), .pure = false});
        }
        return;
    }
    const char *text = arena_format(e->arena,
                                    "mma.sync.aligned.m16n8k%d.row.col.%s%s.%s "
                                    "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
                                    k_step(mma), sum_type(mma), operand_types(e, mma), sum_type(mma));
    emit_ptx(e, (Ptx){text, NULL, sums, 4, elem_type(e, elem), inputs, 10, .pure = false});
}

static void accumulate_by_mma_sync(Emitter *e, const Op *mma, Reg *sums)
{
    Type type = result(mma, 0)->type;
    Fragments a = start_operand(e, mma, 0);
    Fragments b = start_operand(e, mma, 1);
    for (int k = 0; k < term_count(mma); k += k_step(mma)) {
        read_step(e, mma, 0, a, k);
        read_step(e, mma, 1, b, k);
        for (int reg = 0; reg < register_count(type); reg++) {
            Position position = layout_position(type.layout, reg);
            if (position.at[type.shape.rank - 2] % FRAGMENT_M || position.at[type.shape.rank - 1] % FRAGMENT_N)
                continue;
            Reg inputs[13];
            Reg outputs[4];
            fragment_words(e, a.type, a.regs, 0, position, k, inputs);
            Reg *next = inputs + 4;
            for (int i = 0; i < sparsity(mma); i++, next += 2)
                fragment_words(e, b.type, b.regs, 1, position, sparsity(mma) * k + i * k_step(mma), next);
            for (int i = 0; i < 4; i++)
                *next++ = sums[fragment_register(type, position, i)];
            if (is_sparse(mma)) {
                *next = metadata_word(e, mma, position, k);
                multiply_sparse_fragment(e, mma, k, inputs, outputs);
            } else if (is_block_scaled(mma)) {
                multiply_scaled_fragment(e, mma, position, k, inputs, outputs);
            } else {
                multiply_fragment(e, mma, inputs, outputs);
            }
            for (int i = 0; i < 4; i++)
                sums[fragment_register(type, position, i)] = outputs[i];
        }
    }
}

void lower_mma(Emitter *e, const Op *op)
{
    if (has_async_unit(op)) {
        (unit_of(op) == UNIT_WGMMA ? lower_wgmma : lower_tcgen05)(e, op);
        return;
    }
    size_t bytes = (size_t)register_count(result(op, 0)->type) * sizeof(Reg);
    Reg *sums = e->values[result(op, 0)->id] = arena_copy(e->arena, (void *)regs_of(e, operand(op, 2)), bytes);
    (unit_of(op) == UNIT_FMA ? accumulate_by_fma : accumulate_by_mma_sync)(e, op, sums);
}
