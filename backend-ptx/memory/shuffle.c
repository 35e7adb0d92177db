/* Relayouts and slices whose elements stay within their warps.
 *
 * For a register of the result, each thread works out the lane and the register that hold its element. A shuffle can
 * name a lane at run time, but nothing can name a register so. The thread therefore fetches each register that any
 * thread wants at that point, and selects. Mostly that is one; and if no lane differs either, no instruction is left.
 */
#include "backend-ptx/memory/memory_ops.h"
#include "backend-ptx/memory/shared.h"

/* One word of the operand, from the lanes that hold the positions `offset` past each thread's own. */
typedef struct Fetched {
    int word;
    Position offset;
    Reg runs[4];
} Fetched;

typedef struct Mover {
    Movement movement;
    const Reg *source;
    bool shuffles;
    int run;            /* elements that travel as one */
    Coordinates thread; /* in the result */
    Positions threads;  /* the same for every thread, without repeats */
    VEC(Fetched) fetched;
} Mover;

static Positions thread_positions(Emitter *e, const Layout *layout)
{
    Positions positions = {0};
    PUSH(e->arena, &positions, (Position){{0}});
    FOR_DIGITS (digit, layout) {
        int added = digit->level == LEVEL_REGISTER || digit->axis == NO_AXIS ? 0 : positions.count * (digit->radix - 1);
        for (int i = 0; i < added; i++) {
            Position next = positions.items[i];
            next.at[digit->axis] += digit->step;
            PUSH(e->arena, &positions, next);
        }
    }
    return positions;
}

/* The lane or register that holds the operand's position `offset` past this thread's own in the result. */
static Reg holder(Emitter *e, const Mover *mover, Position offset, Level level)
{
    const Layout *layout = mover->movement.from.layout;
    Reg number = int32(e, 0);
    FOR_DIGITS (digit, layout) {
        if (digit->level != level || digit->axis == NO_AXIS)
            continue;
        Reg at = plus(e, mover->thread.at[digit->axis], wrap(offset.at[digit->axis], digit->step * digit->radix));
        number =
            add(e, number, times(e, modulo(e, over(e, at, digit->step), digit->radix), layout_weight(layout, digit)));
    }
    return number;
}

Reg shuffle_word(Emitter *e, const char *mode, Reg word, Reg lane)
{
    const char *text = arena_format(e->arena, "shfl.sync.%s.b32 $0, $1, $2, 31, -1;", mode);
    Reg halves[2];
    int count = LLVMTypeOf(word) == e->i64 ? 2 : 1;
    unpack(e, ELEM_I32, word, halves, count);
    for (int i = 0; i < count; i++)
        halves[i] = ptx_get(e, e->i32, text, REGS(halves[i], lane));
    return pack(e, ELEM_I32, halves, count);
}

/* Offsets that differ only above the lane digits name the same lanes. */
static Position lanes_offset(Type tile, Position offset)
{
    Position reduced = {{0}};
    FOR_DIGITS (digit, tile.layout) {
        if (digit->level == LEVEL_LANE && digit->axis != NO_AXIS)
            reduced.at[digit->axis] =
                most(reduced.at[digit->axis], wrap(offset.at[digit->axis], digit->step * digit->radix));
    }
    return reduced;
}

/* The run that begins at register `reg` of the lane that holds `offset`. Its word's other runs come along. */
static Reg fetch_run(Emitter *e, Mover *mover, int reg, Position offset)
{
    static const Elem integers[] = {[1] = ELEM_U8, [2] = ELEM_U16, [4] = ELEM_U32, [8] = ELEM_U64};
    Type from = mover->movement.from;
    if (!mover->shuffles)
        return pack(e, from.elem, &mover->source[reg], mover->run);

    int in_word = most(1, 4 / elem_bytes(from.elem));
    Fetched wanted = {reg / in_word, .offset = lanes_offset(from, offset)};
    FOR_EACH (each, &mover->fetched) {
        if (each->word == wanted.word && position_equal(each->offset, wanted.offset))
            return each->runs[reg % in_word / mover->run];
    }
    Reg elements[4];
    for (int i = 0; i < in_word; i++)
        elements[i] = mover->source[least(wanted.word * in_word + i, register_count(from) - 1)];
    Reg word = shuffle_word(e, "idx", pack(e, from.elem, elements, in_word), holder(e, mover, offset, LEVEL_LANE));
    unpack(e, integers[mover->run * elem_bytes(from.elem)], word, wanted.runs, in_word / mover->run);
    PUSH(e->arena, &mover->fetched, wanted);
    return wanted.runs[reg % in_word / mover->run];
}

/* What the threads want for one register of the result. */
typedef struct Wanted {
    VEC(int) registers; /* of the operand */
    bool pad;           /* some position lies outside it */
} Wanted;

static Wanted find_wanted(Emitter *e, const Mover *mover, Position position)
{
    const Movement *movement = &mover->movement;
    Wanted wanted = {0};
    FOR_EACH (thread, &mover->threads) {
        Position at = {{0}};
        bool is_element = true;
        bool inside = true;
        for (int axis = 0; axis < movement->to.shape.rank; axis++) {
            is_element &= thread->at[axis] + position.at[axis] < movement->to.shape.dim[axis];
            at.at[axis] = thread->at[axis] + position.at[axis] + movement->start.at[axis];
            inside &= at.at[axis] >= 0 && at.at[axis] < movement->from.shape.dim[axis];
        }
        wanted.pad |= is_element && !inside;
        if (!is_element || !inside)
            continue;
        int reg = layout_register(movement->from.layout, at);
        bool known = false;
        FOR_EACH (each, &wanted.registers)
            known |= *each == reg;
        if (!known)
            PUSH(e->arena, &wanted.registers, reg);
    }
    return wanted;
}

static void move_run(Emitter *e, Mover *mover, Position position, Reg *regs)
{
    Type from = mover->movement.from;
    Wanted wanted = find_wanted(e, mover, position);
    if (!wanted.registers.count)
        return;
    Position offset = position;
    for (int axis = 0; axis < from.shape.rank; axis++)
        offset.at[axis] += mover->movement.start.at[axis];

    Reg gathered[4];
    const Reg *elements = &mover->source[wanted.registers.items[0]];
    if (mover->shuffles || wanted.registers.count > 1) {
        Reg own = holder(e, mover, offset, LEVEL_REGISTER);
        Reg run = NULL;
        FOR_EACH (reg, &wanted.registers) {
            Reg fetched = fetch_run(e, mover, *reg, offset);
            run = run ? pick(e, equals(e, own, *reg), fetched, run) : fetched;
        }
        unpack(e, from.elem, run, gathered, mover->run);
        elements = gathered;
    }
    Reg inside = wanted.pad ? lies_within(e, mover->thread, offset, from.shape) : NULL;
    for (int i = 0; i < mover->run; i++)
        regs[i] = pick(e, inside, elements[i], regs[i]);
}

void move_within_warp(Emitter *e, Movement movement, const Reg *source, Reg *regs)
{
    Mover mover = {movement,
                   source,
                   movement_route(movement) == ROUTE_SHUFFLES,
                   movement_run(movement),
                   thread_coordinates(e, movement.to, LEVEL_LANE, LEVEL_BLOCK),
                   .threads = thread_positions(e, movement.to.layout)};
    for (int reg = 0; reg < register_count(movement.to); reg += mover.run)
        move_run(e, &mover, layout_position(movement.to.layout, reg), &regs[reg]);
}
