/* Sorts by a bitonic network in shared memory.
 *
 * To merge runs of 2^L elements, the network pairs positions that differ in bit L - 1, then in the bit below, and so
 * on. In one round, a thread takes a group of the 8 or 16 elements that differ only in a window of three or four bits,
 * and does all their stages in registers. Where a merge's last window overlaps the one before, the repeated stages move
 * nothing. So every round is the same code, with the window's place as a variable.
 *
 * Every exchange moves the lesser tuple to the lower position: a merge begins by pairing each run with the mirror image
 * of its neighbour. Padding up to a power of two would never move, so it reads as the greatest tuple and has no room.
 */
#include "backend-ptx/reduce/collect.h"

#include "backend-ptx/sync/barriers.h"

enum { NARROW_WINDOW = 3, WIDE_WINDOW = 4, MAX_GROUP = 1 << WIDE_WINDOW };

typedef struct Sorter {
    Emitter *e;
    const Op *op;
    Collection space;
    int group; /* the elements that a thread takes at once */
} Sorter;

/* An element's number, line after line, and where the swizzle puts it. */
typedef struct Cell {
    Reg number, swizzled;
} Cell;

/* Wherever the window lies, this takes the elements of 32 neighbouring groups to 32 banks. It is linear in the bits of
 * the number, so a group's cells follow from the first by exclusive ors. */
static Cell cell_at(const Sorter *s, Reg number)
{
    Reg twist = bits_and(s->e, over(s->e, number, most(s->group, 2)), WARP_LANES - 1);
    return (Cell){number, LLVMBuildXor(s->e->builder, number, twist, "")};
}

static Cell flip(const Sorter *s, Cell cell, Cell bits)
{
    return (Cell){LLVMBuildXor(s->e->builder, cell.number, bits.number, ""),
                  LLVMBuildXor(s->e->builder, cell.swizzled, bits.swizzled, "")};
}

/* Loads or stores one element of a tuple. A load gives the greatest where the guard is false. */
static void move_element(const Sorter *s, bool stores, int index, Cell cell, Reg guard, Reg *element)
{
    Emitter *e = s->e;
    Elem elem = result(s->op, index)->type.elem;
    Reg address = add(e, space_address(e, s->op), times(e, cell.swizzled, elem_bytes(elem)));
    address = plus(e, address, collection_offset(s->op, index));
    *element = stores ? *element : LLVMConstAllOnes(elem_type(e, elem));
    Transfer transfer = {stores ? "st.shared" : "ld.shared", guard, address, NULL, elem, element, 1};
    (stores ? store_vector : load_vector)(e, transfer);
}

static void move_tuple(const Sorter *s, bool stores, Cell cell, Reg guard, Reg *tuple)
{
    for (int i = 0; i < s->op->operand_count; i++)
        move_element(s, stores, i, cell, guard, &tuple[i]);
}

static Reg is_in_line(const Sorter *s, Cell cell)
{
    Collection c = s->space;
    return c.length == c.pitch ? NULL : below(s->e, modulo(s->e, cell.number, c.pitch), c.length);
}

static void exchange(const Sorter *s, Reg *low, Reg *high)
{
    Emitter *e = s->e;
    Reg swaps = NULL;
    for (int i = s->op->operand_count - 1; i >= 0; i--) {
        Reg greater = compare(e, LLVMIntUGT, low[i], high[i]);
        swaps = swaps ? pick(e, compare(e, LLVMIntEQ, low[i], high[i]), swaps, greater) : greater;
    }
    if (LLVMTypeOf(low[0]) == e->i64) /* as a minimum and a maximum, the two would be compared twice */
        swaps = ptx_pure(e, e->i1, "mov.pred $0, $1;", REGS(swaps));
    for (int i = 0; i < s->op->operand_count; i++) {
        Reg lesser = pick(e, swaps, high[i], low[i]);
        high[i] = pick(e, swaps, low[i], high[i]);
        low[i] = lesser;
    }
}

/* Pairs each tuple of a group with the one whose index differs in these bits. */
static void run_stage(const Sorter *s, Reg **tuples, int bits)
{
    for (int i = 0; i < s->group; i++) {
        if (i < (i ^ bits))
            exchange(s, tuples[i], tuples[i ^ bits]);
    }
}

/* The window starts at the bit that is worth `unit`. The group's upper half is read with the bits of `mirror` flipped.
 * Without a mirror, which is for the first round, the group is sorted from scratch. */
static void run_group(const Sorter *s, Reg number, Reg unit, Reg mirror)
{
    Emitter *e = s->e;
    Reg lower_bits = plus(e, unit, -1);
    Reg low = LLVMBuildAnd(e->builder, number, lower_bits, "");
    Cell cells[MAX_GROUP] = {cell_at(s, add(e, times(e, sub(e, number, low), s->group), low))};
    for (int bit = 1; bit < s->group; bit *= 2) {
        for (int i = 0; i < bit; i++)
            cells[bit + i] = flip(s, cells[i], cell_at(s, times(e, unit, bit)));
    }

    Reg *tuples[MAX_GROUP];
    for (int i = 0; i < s->group; i++) {
        Cell from = mirror && i >= s->group / 2 ? flip(s, cells[i], cell_at(s, mirror)) : cells[i];
        move_tuple(s, false, from, is_in_line(s, from), tuples[i] = new_regs(e, s->op->operand_count));
    }
    for (int run = mirror ? s->group : 2; run <= s->group; run *= 2) {
        for (int bit = run / 2; bit; bit /= 2)
            run_stage(s, tuples, !mirror && bit == run / 2 ? run - 1 : bit);
    }
    for (int i = 0; i < s->group; i++) {
        /* The stages have undone the mirror within the window. */
        Cell to = mirror && i >= s->group / 2
                      ? flip(s, cells[i], cell_at(s, LLVMBuildAnd(e->builder, mirror, lower_bits, "")))
                      : cells[i];
        move_tuple(s, true, to, is_in_line(s, to), tuples[i]);
    }
}

static void run_round(const Sorter *s, Reg unit, Reg mirror)
{
    Emitter *e = s->e;
    int groups = s->space.lines * s->space.pitch / s->group;
    int threads = e->threads.warps * WARP_LANES;
    Reg done = variable(e, e->i32);
    variable_set(e, done, int32(e, 0));
    LLVMBasicBlockRef head = begin_repeat(e);
    Reg number = add(e, variable_get(e, done), e->threads.thread);
    LLVMBasicBlockRef after = begin_if(e, groups % threads ? below(e, number, groups) : NULL);
    run_group(s, number, unit, mirror);
    end_if(e, after);
    variable_set(e, done, plus(e, variable_get(e, done), threads));
    end_repeat(e, head, groups > threads ? below(e, variable_get(e, done), groups) : LLVMConstNull(e->i1));
    role_barrier(e);
}

/* The rounds of each merge, with a window that starts at its top and moves down. */
static void merge_runs(const Sorter *s)
{
    Emitter *e = s->e;
    Reg top = variable(e, e->i32);
    Reg unit = variable(e, e->i32);
    variable_set(e, top, int32(e, 2));
    variable_set(e, unit, int32(e, 2));
    LLVMBasicBlockRef head = begin_repeat(e);
    Reg now = variable_get(e, unit);
    Reg begins = compare(e, LLVMIntEQ, now, variable_get(e, top));
    run_round(s, now, pick(e, begins, plus(e, times(e, now, s->group / 2), -1), int32(e, 0)));

    Reg ends = equals(e, now, 1);
    Reg next_top = pick(e, ends, times(e, variable_get(e, top), 2), variable_get(e, top));
    variable_set(e, top, next_top);
    variable_set(e, unit, pick(e, ends, next_top, over(e, plus(e, now, s->group - 1), s->group)));
    end_repeat(e, head, below(e, next_top, s->space.pitch / s->group + 1));
}

/* The cell of this thread's register at `position` in a tile, and whether that is no padding. */
static Cell own_cell(const Sorter *s, Type tile, Position position, Reg *guard)
{
    Emitter *e = s->e;
    int axis = s->space.axis;
    Coordinates thread = thread_coordinates(e, tile, LEVEL_LANE, LEVEL_BLOCK);
    Reg line = times(e, line_number(e, tile, axis, thread, position), s->space.pitch);
    *guard = is_not_padding(e, tile, thread, position);
    return cell_at(s, plus(e, add(e, line, thread.at[axis]), position.at[axis]));
}

void lower_sort(Emitter *e, const Op *op)
{
    Sorter s = {e, op, .space = collection_of(op)};
    bool is_crowded = s.space.lines * s.space.pitch >= MAX_GROUP * e->threads.warps * WARP_LANES;
    s.group = least(s.space.pitch, 1 << (is_crowded ? WIDE_WINDOW : NARROW_WINDOW));

    Type type = operand(op, 0)->type;
    Reg *tuple = new_regs(e, op->operand_count);
    Reg guard = NULL;
    for (int reg = 0; reg < register_count(type); reg++) {
        Cell cell = own_cell(&s, type, layout_position(type.layout, reg), &guard);
        for (int i = 0; i < op->operand_count; i++)
            tuple[i] = reg_of(e, operand(op, i), reg);
        move_tuple(&s, true, cell, both(e, guard, is_owner(e, type.layout, LEVEL_WARP)), tuple);
    }
    role_barrier(e);
    if (s.group > 1)
        run_round(&s, int32(e, 1), NULL);
    if (s.space.pitch > s.group)
        merge_runs(&s);
    FOR_EACH (each, &op->results) {
        Reg *regs = define_regs(e, *each);
        for (int reg = 0; reg < register_count((*each)->type); reg++) {
            Cell cell = own_cell(&s, (*each)->type, layout_position((*each)->type.layout, reg), &guard);
            move_element(&s, false, (*each)->index, cell, guard, &regs[reg]);
        }
    }
}
