/* The operations by which threads trade elements through shared memory. */
#include "backend-ptx/address.h"
#include "backend-ptx/lower.h"
#include "backend-ptx/shared.h"

#include "ir/shared.h"

void lower_write(Emitter *e, const Op *op)
{
    write_shared(e, shared_tile(e, operand(op, 0)), operand(op, 1)->type, regs_of(e, operand(op, 1)), (Window){0});
}

void lower_read(Emitter *e, const Op *op)
{
    read_shared(e, shared_tile(e, operand(op, 0)), result(op, 0)->type, define_regs(e, result(op, 0)), (Window){0});
}

void lower_relayout(Emitter *e, const Op *op)
{
    Type from = operand(op, 0)->type;
    Type to = result(op, 0)->type;
    SharedTile written = {relayout_staging(op).piece, space_address(e, op)};
    SharedTile read = written;
    Window window = {.size = written.type.shape, .is_piece = true};
    if (!shape_equal(from.shape, to.shape)) {
        read.type = shared_type(to.elem, to.shape, to.shape.rank - 1, 1);
        window = (Window){0};
    }

    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(to); reg++)
        regs[reg] = elem_constant(e, to.elem, 0);
    for (bool more = true; more;) {
        write_shared(e, written, from, regs_of(e, operand(op, 0)), window);
        role_barrier(e);
        read_shared(e, read, to, regs, window);
        more = window_advance(&window, to.shape);
        if (more)
            role_barrier(e);
    }
}

void share_out(Emitter *e, const Op *op)
{
    Type type = result(op, 0)->type;
    Reg *regs = regs_of(e, result(op, 0));
    if (!type.layout) {
        type.shape = (Shape){1, {1}};
        type.layout = replicated_layout(e->arena, team_of(op));
    }
    SharedTile space = {shared_type(type.elem, type.shape, type.shape.rank - 1, 1), space_address(e, op)};
    write_shared(e, space, type, regs, (Window){0});
    role_barrier(e);
    read_shared(e, space, type, regs, (Window){0});
}

void lower_extract(Emitter *e, const Op *op)
{
    Access access = access_of(op);
    Type type = result(op, 0)->type;
    if (access.rank == 0) {
        *define_regs(e, result(op, 0)) =
            pick(e, scalar_of(e, access.mask), scalar_of(e, access.source), scalar_of(e, access.value));
        return;
    }
    SharedTile source = shared_tile(e, access.source);
    Coordinates thread = thread_coordinates(e, type, LEVEL_LANE, LEVEL_BLOCK);
    Reg *regs = define_regs(e, result(op, 0));
    for (int reg = 0; reg < register_count(type); reg++) {
        Position position = layout_position(type.layout, reg);
        Reg guard = reg_of(e, access.mask, reg);
        Coordinates at = {0};
        for (int axis = 0; axis < access.rank; axis++) {
            int extent = source.type.shape.dim[axis];
            Reg index = access_index(e, &access, axis, position);
            at.at[axis] = resize(e, clamp(e, index, -2 * MAX_TILE_ELEMENTS, extent), e->i32);
            if (access.box[axis] > 0)
                at.at[axis] = add(e, at.at[axis],
                                  plus(e, thread.at[access.tile_axis[axis]], position.at[access.tile_axis[axis]]));
            guard = both(e, guard, compare(e, LLVMIntULT, at.at[axis], int32(e, extent)));
        }
        regs[reg] = reg_of(e, access.value, reg);
        load_vector(e, (Transfer){"ld.shared", guard, shared_address(e, source, at, (Position){{0}}), NULL, type.elem,
                                  &regs[reg], 1});
    }
}
