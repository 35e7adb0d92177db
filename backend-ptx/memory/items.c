#include "backend-ptx/memory/items.h"

#include "backend-ptx/emit/ptx.h"
#include "ir/core/access.h"

/* A column is complete before the call's first launch begins, and any item is safe to ask for. So the load is a pure
 * function, which LLVM may share and move. */
Reg load_item_word(Emitter *e, EntryArgument column, Reg item)
{
    Reg row = call_overloaded(e, "llvm.umin", REGS(item, scalar_of(e, tensor_extent(column.value, 0))));
    Reg address = add(e, entry_argument(e, column), times(e, row, sizeof(uint64_t)));
    return ptx_pure(e, e->i64, "ld.global.u64 $0, [$1];", REGS(address));
}

/* The last word of a column of starts is the total. */
void lower_item(Emitter *e, const Op *op)
{
    EntryArgument starts = {ARGUMENT_STARTS, operand(op, 0), .axis = (int)attr_int(op, ATTR_AXIS, 0)};
    Reg item = scalar_of(e, operand(op, 1));
    Reg start = load_item_word(e, starts, item);
    Reg value = op->kind == OP_ITEM_START ? start : sub(e, load_item_word(e, starts, plus(e, item, 1)), start);
    define_regs(e, result(op, 0))[0] = pick(e, compare(e, LLVMIntSLT, item, int64(e, 0)), int64(e, 0), value);
}
