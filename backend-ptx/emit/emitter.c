#include "backend-ptx/emit/emitter.h"

#include <string.h>

Reg *new_regs(Emitter *e, int count)
{
    return NEW_ARRAY(e->arena, Reg, count);
}

Reg *define_regs(Emitter *e, const Value *value)
{
    return e->values[value->id] = new_regs(e, register_count(value->type));
}

LLVMTypeRef elem_type(const Emitter *e, Elem elem)
{
    if (elem == ELEM_BOOL)
        return e->i1;
    if (!elem_is(elem, CLASS_FLOAT))
        return LLVMIntTypeInContext(e->context, 8 * (unsigned)elem_bytes(elem));
    return elem == ELEM_BF16  ? LLVMBFloatTypeInContext(e->context)
           : elem == ELEM_F16 ? e->f16
           : elem == ELEM_F32 ? e->f32
                              : e->f64;
}

/* Reads a scalar that is encoded as in ir/core/scalar.h. */
static Reg decode_scalar(Emitter *e, Elem elem, Reg bits)
{
    LLVMTypeRef narrow = elem == ELEM_BOOL ? e->i1 : LLVMIntTypeInContext(e->context, 8 * (unsigned)elem_bytes(elem));
    return reinterpret(e, resize(e, bits, narrow), elem_type(e, elem));
}

Reg elem_constant(Emitter *e, Elem elem, uint64_t bits)
{
    return decode_scalar(e, elem, int64(e, (int64_t)bits));
}

Reg *regs_of(Emitter *e, const Value *value)
{
    bool is_constant = defined_by(value, OP_CONST);
    if (!is_constant && value_block(value)->owner)
        return e->values[value->id];
    Reg *scalar = new_regs(e, 1);
    *scalar = decode_scalar(e, value->type.elem,
                            is_constant ? int64(e, attr_int(value->def, ATTR_BITS, 0))
                                        : entry_argument(e, (EntryArgument){.kind = ARGUMENT_VALUE, .value = value}));
    return scalar;
}

/* Moves the builder to the start of the function, and returns the block in which it was. */
static LLVMBasicBlockRef visit_entry(Emitter *e)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(e->function);
    LLVMMetadataRef line = LLVMGetCurrentDebugLocation2(e->builder);
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMSetCurrentDebugLocation2(e->builder, line); /* it has just taken that instruction's */
    return current;
}

Reg entry_argument(Emitter *e, EntryArgument argument)
{
    FOR_EACH (known, &e->entry->arguments) {
        if (known->kind == argument.kind && known->value == argument.value && known->axis == argument.axis &&
            memcmp(&known->map, &argument.map, sizeof argument.map) == 0)
            return e->arguments.items[known - e->entry->arguments.items];
    }
    LLVMBasicBlockRef current = visit_entry(e);
    LLVMTypeRef type = argument.kind == ARGUMENT_MAP ? LLVMPointerTypeInContext(e->context, 0) : e->i64;
    Reg stand_in = LLVMBuildFreeze(e->builder, LLVMGetUndef(type), "");
    enter_block(e, current);
    PUSH(e->arena, &e->entry->arguments, argument);
    PUSH(e->arena, &e->arguments, stand_in);
    return stand_in;
}

Reg int32(const Emitter *e, int64_t number)
{
    return LLVMConstInt(e->i32, (uint32_t)number, false);
}

Reg int64(const Emitter *e, int64_t number)
{
    return LLVMConstInt(e->i64, (uint64_t)number, false);
}

Reg like(Reg a, int64_t number)
{
    unsigned width = LLVMGetIntTypeWidth(LLVMTypeOf(a));
    return LLVMConstInt(LLVMTypeOf(a), (uint64_t)number & (UINT64_MAX >> (64 - width)), false);
}

Reg add(Emitter *e, Reg a, Reg b)
{
    return LLVMIsNull(a) ? b : LLVMIsNull(b) ? a : LLVMBuildAdd(e->builder, a, b, "");
}

Reg sub(Emitter *e, Reg a, Reg b)
{
    return LLVMIsNull(b) ? a : LLVMBuildSub(e->builder, a, b, "");
}

Reg mul(Emitter *e, Reg a, Reg b)
{
    return LLVMIsNull(a) || b == like(b, 1) ? a : LLVMIsNull(b) ? b : LLVMBuildMul(e->builder, a, b, "");
}

Reg plus(Emitter *e, Reg a, int64_t number)
{
    return add(e, a, like(a, number));
}

Reg times(Emitter *e, Reg a, int64_t number)
{
    return mul(e, a, like(a, number));
}

Reg over(Emitter *e, Reg a, int64_t number)
{
    return number == 1 ? a : LLVMBuildUDiv(e->builder, a, like(a, number), "");
}

Reg modulo(Emitter *e, Reg a, int64_t number)
{
    return LLVMBuildURem(e->builder, a, like(a, number), "");
}

Reg bits_and(Emitter *e, Reg a, int64_t mask)
{
    return LLVMBuildAnd(e->builder, a, like(a, mask), "");
}

Reg clamp(Emitter *e, Reg a, int64_t low, int64_t high)
{
    a = pick(e, below(e, a, low), like(a, low), a);
    return pick(e, below(e, a, high), a, like(a, high));
}

Reg resize(Emitter *e, Reg a, LLVMTypeRef type)
{
    return LLVMBuildIntCast2(e->builder, a, type, true, "");
}

Reg compare(Emitter *e, LLVMIntPredicate predicate, Reg a, Reg b)
{
    return LLVMBuildICmp(e->builder, predicate, a, b, "");
}

Reg equals(Emitter *e, Reg a, int64_t number)
{
    return compare(e, LLVMIntEQ, a, like(a, number));
}

Reg below(Emitter *e, Reg a, int64_t number)
{
    return compare(e, LLVMIntSLT, a, like(a, number));
}

static bool is_true(Reg condition)
{
    return !condition || condition == like(condition, 1);
}

Reg both(Emitter *e, Reg a, Reg b)
{
    return is_true(a) ? (is_true(b) ? NULL : b) : is_true(b) ? a : LLVMBuildAnd(e->builder, a, b, "");
}

Reg pick(Emitter *e, Reg condition, Reg a, Reg b)
{
    return is_true(condition) || a == b ? a : LLVMBuildSelect(e->builder, condition, a, b, "");
}

Reg reinterpret(Emitter *e, Reg a, LLVMTypeRef type)
{
    return LLVMBuildBitCast(e->builder, a, type, "");
}

Reg call(Emitter *e, const char *name, LLVMTypeRef type, Reg *arguments, int count)
{
    LLVMTypeRef *parameters = NEW_ARRAY(e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef signature = LLVMFunctionType(type, parameters, (unsigned)count, false);
    Reg function = LLVMGetNamedFunction(e->module, name);
    if (!function)
        function = LLVMAddFunction(e->module, name, signature);
    return LLVMBuildCall2(e->builder, signature, function, arguments, (unsigned)count, "");
}

Reg call_overloaded(Emitter *e, const char *name, Reg *arguments, int count)
{
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    Reg function = LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, (unsigned)count, "");
}

Reg variable(Emitter *e, LLVMTypeRef type)
{
    LLVMBasicBlockRef current = visit_entry(e);
    Reg slot = LLVMBuildAlloca(e->builder, type, "");
    enter_block(e, current);
    return slot;
}

Reg variable_at_entry(Emitter *e, Reg initial)
{
    LLVMBasicBlockRef current = visit_entry(e);
    Reg slot = LLVMBuildAlloca(e->builder, LLVMTypeOf(initial), "");
    variable_set(e, slot, initial);
    enter_block(e, current);
    return slot;
}

Reg variable_get(Emitter *e, Reg variable)
{
    return LLVMBuildLoad2(e->builder, LLVMGetAllocatedType(variable), variable, "");
}

void variable_set(Emitter *e, Reg variable, Reg value)
{
    LLVMBuildStore(e->builder, value, variable);
}

LLVMBasicBlockRef new_block(Emitter *e)
{
    return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

void enter_block(Emitter *e, LLVMBasicBlockRef block)
{
    LLVMPositionBuilderAtEnd(e->builder, block);
}

LLVMBasicBlockRef begin_if(Emitter *e, Reg condition)
{
    LLVMBasicBlockRef taken = new_block(e);
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildCondBr(e->builder, condition ? condition : LLVMConstInt(e->i1, 1, false), taken, after);
    enter_block(e, taken);
    return after;
}

LLVMBasicBlockRef begin_else(Emitter *e, LLVMBasicBlockRef otherwise)
{
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildBr(e->builder, after);
    enter_block(e, otherwise);
    return after;
}

void end_if(Emitter *e, LLVMBasicBlockRef after)
{
    LLVMBuildBr(e->builder, after);
    enter_block(e, after);
}

LLVMBasicBlockRef begin_repeat(Emitter *e)
{
    LLVMBasicBlockRef head = new_block(e);
    end_if(e, head);
    return head;
}

void end_repeat(Emitter *e, LLVMBasicBlockRef head, Reg again)
{
    LLVMBasicBlockRef after = new_block(e);
    LLVMBuildCondBr(e->builder, again, head, after);
    enter_block(e, after);
}

Reg special_register(Emitter *e, const char *name)
{
    return call(e, arena_format(e->arena, "llvm.nvvm.read.ptx.sreg.%s", name), e->i32, NULL, 0);
}

Reg digit_value(Emitter *e, const Layout *layout, const Digit *digit)
{
    Reg number = digit->level == LEVEL_LANE   ? e->threads.lane
                 : digit->level == LEVEL_WARP ? e->threads.warp
                                              : special_register(e, "cluster.ctarank");
    return modulo(e, over(e, number, layout_weight(layout, digit)), digit->radix);
}

Reg thread_coordinate(Emitter *e, const Layout *layout, int axis, Level low, Level high)
{
    Reg coordinate = int32(e, 0);
    FOR_DIGITS (digit, layout) {
        if (digit->axis == axis && digit->level >= low && digit->level <= high)
            coordinate = add(e, coordinate, times(e, digit_value(e, layout, digit), digit->step));
    }
    return coordinate;
}

Reg is_owner(Emitter *e, const Layout *layout, Level high)
{
    Reg owns = NULL;
    if (!layout) {
        bool spans_blocks = high == LEVEL_BLOCK && attr_has(e->entry->launch, ATTR_BLOCKS);
        owns = spans_blocks ? equals(e, special_register(e, "cluster.ctarank"), 0) : NULL;
        return e->threads.one_thread ? owns : both(e, owns, equals(e, e->threads.thread, 0));
    }
    FOR_DIGITS (digit, layout) {
        if (digit->axis == NO_AXIS && digit->level <= high)
            owns = both(e, owns, equals(e, digit_value(e, layout, digit), 0));
    }
    return owns;
}

Reg space_address(Emitter *e, const Op *op)
{
    return plus(e, e->shared, attr_int(op, ATTR_OFFSET, 0));
}
