/* Products on plain FMAs: a rolled loop of outer products, over the rows and columns of a thread's sums.
 *
 * A scheduler issues one instruction a cycle, so each load costs an FMA. Operands therefore come in the widest vectors
 * that their storage gives: four terms where the summed axis is contiguous, and otherwise neighbouring columns. The
 * lanes of a warp share 8 rows and 4 pairs of columns, and the swizzle puts those in different banks.
 *
 * Four terms of both operands would not fit beside 128 sums. So a thread keeps those of its shorter side, and streams
 * the other side's lines past them. Where b comes a term at a time, so do the FMAs. */
#include "backend-ptx/product/product.h"

#include "backend-ptx/arithmetic/arithmetic.h"
#include "ir/target/transfer.h"

/* In one trip of the loop: enough to hide its branch and its first loads, and few enough for the instruction cache. */
enum { TRIP_FMAS = 1024, TRIP_TERMS = 16 };

/* The part of an operand that one trip takes. Each vector is loaded when it is first wanted. */
typedef struct Strip {
    SharedTile from;
    Type type;
    int k_axis;
    int vector;
    Coordinates thread;
    Reg *regs;
} Strip;

static Strip start_strip(Emitter *e, const Op *mma, int which, Reg k, int terms)
{
    SharedTile from = shared_tile(e, operand(mma, which));
    Strip strip = {from, type_tile(from.type.elem, from.type.shape), .k_axis = from.type.shape.rank - 1 - which};
    Layout layout = *layout_without(e->arena, result(mma, 0)->type.layout, strip.k_axis);
    layout_add(&layout, LEVEL_REGISTER, terms, strip.k_axis, 1);
    strip.type.layout = layout_keep(e->arena, &layout);

    int inner = from.type.shared.inner;
    strip.vector =
        power_of_two_in(layout_run(strip.type.layout, inner, LEVEL_REGISTER),
                        power_of_two_in(from.type.shape.dim[inner], VECTOR_BYTES / elem_bytes(from.type.elem)));
    strip.thread = thread_coordinates(e, strip.type, LEVEL_LANE, LEVEL_WARP);
    strip.thread.at[strip.k_axis] = k;
    strip.regs = new_regs(e, register_count(strip.type));
    return strip;
}

static void load_strip_vector(Emitter *e, const Strip *strip, Position position)
{
    int inner = strip->from.type.shared.inner;
    position.at[inner] -= position.at[inner] % strip->vector;
    Reg elements[VECTOR_BYTES];
    for (int i = 0; i < strip->vector; i++)
        elements[i] = elem_constant(e, strip->type.elem, 0);
    load_vector(e, (Transfer){"ld.shared", is_not_padding(e, strip->type, strip->thread, position),
                              shared_address(e, strip->from, strip->thread, position), NULL, strip->type.elem, elements,
                              strip->vector});
    for (int i = 0; i < strip->vector; i++, position.at[inner]++)
        strip->regs[layout_register(strip->type.layout, position)] = elements[i];
}

/* The operand's factor in a term of the sum at `position`. */
static Reg factor(Emitter *e, const Strip *strip, Position position, int term)
{
    position.at[strip->k_axis] = term;
    Reg *reg = &strip->regs[layout_register(strip->type.layout, position)];
    if (!*reg)
        load_strip_vector(e, strip, position);
    return *reg;
}

/* Adds `terms` terms, from `k` on, to each sum. A thread's registers go along its rows. */
static void add_terms(Emitter *e, const Op *mma, Reg *sums, Reg k, int terms)
{
    Type type = result(mma, 0)->type;
    Strip a = start_strip(e, mma, 0, k, terms);
    Strip b = start_strip(e, mma, 1, k, terms);
    int rows = register_count(a.type) / terms;
    int columns = register_count(type) / rows;
    int step = b.from.type.shared.inner == b.k_axis ? b.vector : 1;
    bool by_columns = step > 1 && columns >= rows;
    int kept = by_columns ? rows : columns;

    for (int first = 0; first < terms; first += step) {
        for (int line = 0; line < rows * columns / kept; line++) {
            for (int i = 0; i < step * kept; i++) {
                int term = first + i / kept;
                int reg = by_columns ? i % kept * columns + line : line * columns + i % kept;
                Position position = layout_position(type.layout, reg);
                Reg x[3] = {[2] = sums[reg]};
                x[0] = factor(e, &a, position, term);
                x[1] = factor(e, &b, position, term);
                sums[reg] = float_operation(e, OP_FMA, type.elem, x);
            }
        }
    }
}

void accumulate_by_fma(Emitter *e, const Op *mma, Reg *sums)
{
    int count = register_count(result(mma, 0)->type);
    int terms = power_of_two_in(term_count(mma), least(TRIP_TERMS, power_of_two_above(divide_up(TRIP_FMAS, count))));
    if (terms == term_count(mma)) {
        add_terms(e, mma, sums, int32(e, 0), terms);
        return;
    }
    Reg *variables = new_regs(e, count);
    for (int reg = 0; reg < count; reg++)
        variable_set(e, variables[reg] = variable(e, LLVMTypeOf(sums[reg])), sums[reg]);
    Reg counter = variable(e, e->i32);
    variable_set(e, counter, int32(e, 0));

    LLVMBasicBlockRef head = begin_repeat(e);
    Reg trip = variable_get(e, counter);
    for (int reg = 0; reg < count; reg++)
        sums[reg] = variable_get(e, variables[reg]);
    add_terms(e, mma, sums, times(e, trip, terms), terms);
    for (int reg = 0; reg < count; reg++)
        variable_set(e, variables[reg], sums[reg]);
    variable_set(e, counter, plus(e, trip, 1));
    end_repeat(e, head, below(e, trip, term_count(mma) / terms - 1));
}
