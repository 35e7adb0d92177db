/* Registers go to and from shared memory by ldmatrix and stmatrix where the layout is made of their 8 x 8 matrices,
 * and otherwise in the widest vectors that both sides keep together. */
#include "backend-ptx/memory/shared.h"

#include "backend-ptx/arithmetic/arithmetic.h"
#include "ir/target/shared_geometry.h"
#include "ir/target/transfer.h"

enum { LANE_BITS = 5, MATRIX_ROWS = 8, MOST_MATRICES = 4 };

Coordinates thread_coordinates(Emitter *e, Type type, Level low, Level high)
{
    Coordinates coordinates = {0};
    for (int axis = 0; axis < type.shape.rank; axis++)
        coordinates.at[axis] = thread_coordinate(e, type.layout, axis, low, high);
    return coordinates;
}

Coordinates element_coordinates(Emitter *e, Shape shape, int fastest, Reg number)
{
    Coordinates at = {0};
    at.at[fastest] = modulo(e, number, shape.dim[fastest]);
    number = over(e, number, shape.dim[fastest]);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (axis != fastest) {
            at.at[axis] = modulo(e, number, shape.dim[axis]);
            number = over(e, number, shape.dim[axis]);
        }
    }
    return at;
}

Reg is_not_padding(Emitter *e, Type type, Coordinates thread, Position position)
{
    Reg guard = NULL;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        int room = type.shape.dim[axis] - position.at[axis];
        if (layout_span(type.layout, axis, LEVEL_LANE) >= room)
            guard = both(e, guard, below(e, thread.at[axis], room));
    }
    return guard;
}

Reg lies_within(Emitter *e, Coordinates thread, Position offset, Shape shape)
{
    Reg inside = NULL;
    for (int axis = 0; axis < shape.rank; axis++)
        inside = both(e, inside,
                      compare(e, LLVMIntULT, plus(e, thread.at[axis], offset.at[axis]), int32(e, shape.dim[axis])));
    return inside;
}

Reg shared_address(Emitter *e, SharedTile tile, Coordinates coordinates, Position offset)
{
    Type type = tile.type;
    Panels panels = shared_panels(type);
    Reg row = int32(e, 0);
    for (int axis = 0; axis < type.shape.rank; axis++)
        row = axis == type.shared.inner ? row : add(e, times(e, row, type.shape.dim[axis]), coordinates.at[axis]);
    Reg byte = times(e, coordinates.at[type.shared.inner], elem_bytes(type.elem));
    int fixed_row = shared_row(type, offset);
    int fixed_byte = offset.at[type.shared.inner] * elem_bytes(type.elem);
    if (!type.shared.swizzle)
        return plus(e, add(e, tile.address, add(e, times(e, row, panels.width), byte)),
                    fixed_row * panels.width + fixed_byte);

    /* The swizzle repeats with every panel and every 8 rows. */
    row = plus(e, row, fixed_row % SWIZZLE_ROWS);
    byte = plus(e, byte, fixed_byte % panels.width);
    int fixed = (fixed_byte / panels.width * panels.rows + fixed_row - fixed_row % SWIZZLE_ROWS) * panels.width;
    Reg in_panel = times(e, row, panels.width);
    Reg twist = bits_and(e, over(e, in_panel, WIDEST_SWIZZLE / VECTOR_BYTES), panels.width - VECTOR_BYTES);
    in_panel = add(e, in_panel, LLVMBuildXor(e->builder, modulo(e, byte, panels.width), twist, ""));
    Reg panel = times(e, over(e, byte, panels.width), (int64_t)panels.rows * panels.width);
    return plus(e, add(e, tile.address, add(e, panel, in_panel)), fixed);
}

bool window_advance(Window *window, Shape tile)
{
    for (int axis = window->size.rank - 1; axis >= 0; axis--) {
        window->start.at[axis] += window->size.dim[axis];
        if (window->start.at[axis] < tile.dim[axis])
            return true;
        window->start.at[axis] = 0;
    }
    return false;
}

/* Whether the register at `position` may lie in the window. */
static bool window_holds(const Window *window, const Layout *layout, Position position)
{
    for (int axis = 0; axis < window->size.rank; axis++) {
        int from_start = position.at[axis] - window->start.at[axis];
        int threads = window->is_ragged ? layout_span(layout, axis, LEVEL_LANE) : 0;
        if (from_start + threads < 0 || from_start >= window->size.dim[axis])
            return false;
    }
    return true;
}

/* One move of a window, in either direction. */
typedef struct Move {
    SharedTile shared;
    Type tile;
    Reg *regs;
    Window window;
    bool writes;
    int axis, run; /* each access takes `run` registers along `axis` */
    bool square;   /* or else bytes, 2 along `axis` by 2 along the inner axis */
} Move;

static Position in_shared_tile(const Move *move, Position position)
{
    for (int axis = 0; axis < move->tile.shape.rank && move->window.is_piece; axis++)
        position.at[axis] -= move->window.start.at[axis];
    return position;
}

static Reg move_address(Emitter *e, const Move *move, Coordinates coordinates, Position position)
{
    position = in_shared_tile(move, position);
    for (int axis = 0; axis < move->tile.shape.rank && move->window.is_ragged; axis++) {
        coordinates.at[axis] = plus(e, coordinates.at[axis], position.at[axis]);
        position.at[axis] = 0;
    }
    return shared_address(e, move->shared, coordinates, position);
}

static Reg *run_register(const Move *move, Position first, int i)
{
    first.at[move->axis] += move->square ? i / 2 : i;
    first.at[move->shared.type.shared.inner] += move->square ? i % 2 : 0;
    return &move->regs[layout_register(move->tile.layout, first)];
}

static Positions run_starts(Emitter *e, const Move *move)
{
    Positions starts = {0};
    for (int reg = 0; reg < register_count(move->tile); reg++) {
        Position position = layout_position(move->tile.layout, reg);
        int within = move->square ? (position.at[move->axis] | position.at[move->shared.type.shared.inner]) % 2
                                  : position.at[move->axis] % move->run;
        if (within == 0 && window_holds(&move->window, move->tile.layout, position))
            PUSH(e->arena, &starts, position);
    }
    return starts;
}

/* The largest power of two up to `limit` in which runs along the inner axis stay aligned and within the window. */
static int aligned_run(const Move *move, int limit)
{
    int inner = move->shared.type.shared.inner;
    limit = power_of_two_in(move->shared.type.shape.dim[inner], power_of_two_in(move->tile.shape.dim[inner], limit));
    return power_of_two_in(move->window.start.at[inner], power_of_two_in(move->window.size.dim[inner], limit));
}

/* Whether what a register adds within 16 bytes never carries out of them, so that it can bypass the swizzle. */
static bool stays_in_vector(const Move *move)
{
    FOR_DIGITS (digit, move->tile.layout) {
        if (digit->axis == move->axis && digit->step * elem_bytes(move->tile.elem) < VECTOR_BYTES &&
            !is_power_of_two(digit->radix))
            return false;
    }
    return !move->window.is_piece;
}

static Reg vector_address(Emitter *e, const Move *move, Coordinates coordinates, Position position)
{
    int bytes = elem_bytes(move->tile.elem);
    int within = stays_in_vector(move) ? position.at[move->axis] % (VECTOR_BYTES / bytes) : 0;
    position.at[move->axis] -= within;
    return plus(e, move_address(e, move, coordinates, position), (int64_t)within * bytes);
}

static void move_vectors(Emitter *e, Move *move)
{
    Type tile = move->tile;
    move->axis = move->shared.type.shared.inner;
    move->square = false;
    move->run = power_of_two_in(layout_run(tile.layout, move->axis, LEVEL_REGISTER),
                                aligned_run(move, VECTOR_BYTES / elem_bytes(tile.elem)));
    Coordinates coordinates = thread_coordinates(e, tile, LEVEL_LANE, move->window.is_warps ? LEVEL_LANE : LEVEL_BLOCK);
    Reg owner = move->writes ? is_owner(e, tile.layout, LEVEL_WARP) : NULL;

    Positions starts = run_starts(e, move);
    FOR_EACH (start, &starts) {
        bool ragged = move->window.is_ragged;
        Reg guard = both(e, owner,
                         ragged ? lies_within(e, coordinates, in_shared_tile(move, *start), move->window.size)
                                : is_not_padding(e, tile, coordinates, *start));
        Reg elements[VECTOR_BYTES];
        for (int i = 0; i < move->run; i++)
            elements[i] = move->writes || ragged ? *run_register(move, *start, i) : elem_constant(e, tile.elem, 0);
        Transfer transfer = {move->writes ? "st.shared" : "ld.shared",
                             guard,
                             vector_address(e, move, coordinates, *start),
                             NULL,
                             tile.elem,
                             elements,
                             move->run};
        (move->writes ? store_vector : load_vector)(e, transfer);
        for (int i = 0; i < move->run && !move->writes; i++)
            *run_register(move, *start, i) = elements[i];
    }
}

/* What each bit of the lane number contributes. */
static void lane_bits(const Layout *layout, Digit *bits)
{
    FOR_DIGITS (digit, layout) {
        for (int weight = 1; digit->level == LEVEL_LANE && weight < digit->radix; weight *= 2)
            *bits++ = (Digit){LEVEL_LANE, 2, digit->axis, digit->step * weight};
    }
}

static bool bits_count_along(const Digit *bits, int count, int axis, int step)
{
    for (int i = 0; i < count; i++) {
        if (bits[i].axis != axis || bits[i].step != step << i)
            return false;
    }
    return true;
}

/* In a matrix, four lanes hold a row of 16 bytes, a word each. If the rows lie across shared memory's, the instruction
 * transposes, which it can for 16-bit elements, or for pairs of bytes. */
static bool suits_matrices(const Emitter *e, Move *move, const Digit *bits)
{
    Type tile = move->tile;
    int inner = move->shared.type.shared.inner;
    int row = VECTOR_BYTES / elem_bytes(tile.elem);
    move->axis = bits[0].axis;
    move->run = 4 / elem_bytes(tile.elem);
    if (!move->run || move->axis == NO_AXIS || layout_pads(tile.layout, tile.shape) || aligned_run(move, row) != row ||
        (move->writes && (!e->target->has_tma || layout_replicates(tile.layout))))
        return false;
    move->square = move->run == 4 && move->axis != inner;
    if (move->square)
        return bits[1].axis == move->axis && layout_run(tile.layout, move->axis, LEVEL_REGISTER) % 2 == 0 &&
               layout_run(tile.layout, inner, LEVEL_REGISTER) == 2 && bits_count_along(bits + 2, 3, inner, 2);
    return bits_count_along(bits, 2, move->axis, move->run) &&
           layout_run(tile.layout, move->axis, LEVEL_REGISTER) == move->run &&
           (move->axis == inner || (move->run == 2 && bits_count_along(bits + 2, 3, inner, 1)));
}

/* Lane l gives the address of row l % 8 of matrix l / 8. */
static Reg matrix_address(Emitter *e, const Move *move, const Digit *bits, const Position *words, int count)
{
    Coordinates at = thread_coordinates(e, move->tile, LEVEL_WARP, move->window.is_warps ? LEVEL_LANE : LEVEL_BLOCK);
    bool transposes = move->axis != move->shared.type.shared.inner;
    for (int i = 0; i < 3; i++) {
        Digit bit = !transposes ? bits[2 + i] : i ? bits[i - 1] : (Digit){.axis = move->axis, .step = 1};
        if (bit.axis != NO_AXIS)
            at.at[bit.axis] =
                add(e, at.at[bit.axis], times(e, modulo(e, over(e, e->threads.lane, 1 << i), 2), bit.step));
    }

    Reg matrix = modulo(e, over(e, e->threads.lane, MATRIX_ROWS), count);
    Position corner = words[0];
    for (int axis = 0; axis < move->tile.shape.rank; axis++) {
        for (int i = 1; i < count; i++)
            corner.at[axis] = least(corner.at[axis], words[i].at[axis]);
        Reg offset = int32(e, words[0].at[axis] - corner.at[axis]);
        for (int i = 1; i < count; i++)
            offset = pick(e, equals(e, matrix, i), int32(e, words[i].at[axis] - corner.at[axis]), offset);
        at.at[axis] = add(e, at.at[axis], offset);
    }
    return move_address(e, move, at, corner);
}

static void move_matrices(Emitter *e, const Move *move, const Digit *bits, const Position *words, int count)
{
    Elem elem = move->tile.elem;
    Reg operands[1 + MOST_MATRICES] = {matrix_address(e, move, bits, words, count)};
    Reg elements[4];
    const char *form = arena_format(e->arena, "matrix.sync.aligned.m8n8.x%d%s.shared.b16", count,
                                    move->axis == move->shared.type.shared.inner ? "" : ".trans");
    if (move->writes) {
        for (int word = 0; word < count; word++) {
            for (int i = 0; i < move->run; i++)
                elements[i] = *run_register(move, words[word], i);
            operands[1 + word] = pack(e, elem, elements, move->run);
        }
        ptx_do(e, NULL, arena_format(e->arena, "st%s [$0], %s;", form, ptx_list(e, 1, count)), operands, 1 + count);
        return;
    }
    const char *text = arena_format(e->arena, "ld%s %s, [$%d];", form, ptx_list(e, 0, count), count);
    emit_ptx(e, (Ptx){text, NULL, &operands[1], count, e->i32, operands, 1, .pure = false});
    for (int word = 0; word < count; word++) {
        unpack(e, elem, operands[1 + word], elements, move->run);
        for (int i = 0; i < move->run; i++)
            *run_register(move, words[word], i) = elements[i];
    }
}

/* A Tensor Core fragment is consecutive registers, whose first two are neighbours along the last axis but one. Matrices
 * in any other order would cost a move for each. */
static void order_as_fragments(Positions words, int axis)
{
    for (int i = 0; i + 1 < words.count; i += 2) {
        int partner = i + 1;
        while (partner < words.count && words.items[partner].at[axis + 1] != words.items[i].at[axis + 1])
            partner++;
        for (; partner < words.count && partner > i + 1; partner--) {
            Position moved = words.items[partner];
            words.items[partner] = words.items[partner - 1];
            words.items[partner - 1] = moved;
        }
    }
}

static void move_window(Emitter *e, Move move)
{
    Digit bits[LANE_BITS] = {0};
    lane_bits(move.tile.layout, bits);
    if (move.window.is_ragged || !suits_matrices(e, &move, bits)) {
        move_vectors(e, &move);
        return;
    }
    Positions words = run_starts(e, &move);
    order_as_fragments(words, most(0, move.tile.shape.rank - 2));
    for (int done = 0, count = MOST_MATRICES; done < words.count; done += count) {
        while (done + count > words.count)
            count /= 2;
        move_matrices(e, &move, bits, &words.items[done], count);
    }
}

void write_shared(Emitter *e, SharedTile to, Type from, const Reg *regs, Window window)
{
    move_window(e, (Move){to, from, (Reg *)regs, window, .writes = true});
}

void read_shared(Emitter *e, SharedTile from, Type to, Reg *regs, Window window)
{
    move_window(e, (Move){from, to, regs, window, .writes = false});
}

bool read_doubled_bytes(Emitter *e, SharedTile from, Type to, Reg *regs)
{
    enum { WORDS = VECTOR_BYTES / 4 };
    int inner = from.type.shared.inner;
    Digit bits[LANE_BITS] = {0}, first = to.layout->digit[0];
    lane_bits(to.layout, bits);
    if (first.level != LEVEL_REGISTER || first.axis != inner || first.step != 4 || first.radix % WORDS ||
        !bits_count_along(bits, 2, inner, 1) || layout_pads(to.layout, to.shape))
        return false;

    Coordinates at = thread_coordinates(e, to, LEVEL_LANE, LEVEL_BLOCK);
    at.at[inner] = bits_and(e, at.at[inner], -4);
    for (int reg = 0; reg < register_count(to); reg += WORDS) {
        Reg words[WORDS] = {0};
        Reg address = shared_address(e, from, at, layout_position(to.layout, reg));
        load_vector(e, (Transfer){"ld.shared", NULL, address, NULL, ELEM_I32, words, WORDS});
        for (int i = 0; i < WORDS; i++)
            regs[reg + i] = doubled_byte(e, words[i], modulo(e, e->threads.lane, 4));
    }
    return true;
}
