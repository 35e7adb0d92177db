#include "backend-ptx/ptx.h"

#include "backend-ptx/lower.h"

#include <string.h>

static const int64_t patience_nanoseconds = 10000000000;

static char constraint(const Emitter *e, LLVMTypeRef type)
{
    if (type == e->f32 || type == e->f64)
        return type == e->f32 ? 'f' : 'd';
    if (type == e->i1 || type == e->i32)
        return type == e->i1 ? 'b' : 'r';
    return type == e->i64 || LLVMGetTypeKind(type) == LLVMPointerTypeKind ? 'l' : 'h';
}

static void add_call_attribute(Emitter *e, Reg call, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(e->context, kind, 0));
}

/* Moves a constant that was added to an address into the text, as `[$1+64]`. LLVM might turn the addition into an `or`,
 * which ptxas cannot fold, so that each address would take an instruction and a register. */
static void fold_offset(Emitter *e, const char **text, int number, Reg *address)
{
    int64_t offset = 0;
    Reg base = *address;
    while (LLVMIsAInstruction(base) && LLVMGetInstructionOpcode(base) == LLVMAdd &&
           LLVMIsAConstantInt(LLVMGetOperand(base, 1))) {
        offset = (int64_t)((uint64_t)offset + LLVMConstIntGetSExtValue(LLVMGetOperand(base, 1)));
        base = LLVMGetOperand(base, 0);
    }
    const char *place =
        offset > 0 && offset <= INT32_MAX ? strstr(*text, arena_format(e->arena, "[$%d]", number)) : NULL;
    if (place) {
        const char *end = strchr(place, ']');
        *text = arena_format(e->arena, "%.*s+%d%s", (int)(end - *text), *text, (int)offset, end);
        *address = base;
    }
}

void emit_ptx(Emitter *e, Ptx ptx)
{
    Text constraints = {.arena = e->arena};
    Regs arguments = {0};
    LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, 2 * ptx.output_count + ptx.input_count + 1);
    for (int i = 0; i < ptx.output_count; i++) {
        types[i] = ptx.output_type ? ptx.output_type : LLVMTypeOf(ptx.outputs[i]);
        text_format(&constraints, "=%c,", constraint(e, types[i]));
    }
    LLVMTypeRef returned = ptx.output_count > 1
                               ? LLVMStructTypeInContext(e->context, types, (unsigned)ptx.output_count, false)
                           : ptx.output_count ? types[0]
                                              : LLVMVoidTypeInContext(e->context);

    for (int i = 0; i < ptx.input_count + (ptx.guard != NULL); i++) {
        PUSH(e->arena, &arguments, i < ptx.input_count ? ptx.inputs[i] : ptx.guard);
        fold_offset(e, &ptx.text, ptx.output_count + i, &arguments.items[i]);
        text_format(&constraints, "%c,", constraint(e, LLVMTypeOf(arguments.items[i])));
    }
    for (int i = 0; i < ptx.output_count && !ptx.output_type; i++) {
        PUSH(e->arena, &arguments, ptx.outputs[i]);
        text_format(&constraints, "%d,", i);
    }
    for (int i = 0; i < arguments.count; i++)
        types[i] = LLVMTypeOf(arguments.items[i]);

    const char *text =
        ptx.guard ? arena_format(e->arena, "@$%d %s", ptx.output_count + ptx.input_count, ptx.text) : ptx.text;
    LLVMTypeRef signature = LLVMFunctionType(returned, types, (unsigned)arguments.count, false);
    Reg code = LLVMGetInlineAsm(signature, text, strlen(text), text_string(&constraints),
                                constraints.length ? constraints.length - 1 : 0, !ptx.pure, false,
                                LLVMInlineAsmDialectATT, false);
    Reg made = LLVMBuildCall2(e->builder, signature, code, arguments.items, (unsigned)arguments.count, "");
    add_call_attribute(e, made, "nounwind");
    add_call_attribute(e, made, ptx.pure ? "willreturn" : "convergent");
    if (ptx.pure)
        add_call_attribute(e, made, "memory"); /* with the value 0: none */
    for (int i = 0; i < ptx.output_count; i++)
        ptx.outputs[i] = ptx.output_count > 1 ? LLVMBuildExtractValue(e->builder, made, (unsigned)i, "") : made;
}

void ptx_do(Emitter *e, Reg guard, const char *text, Reg *inputs, int count)
{
    emit_ptx(e, (Ptx){.text = text, .guard = guard, .inputs = inputs, .input_count = count});
}

Reg ptx_get(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count)
{
    Reg output = NULL;
    emit_ptx(e, (Ptx){text, NULL, &output, 1, type, inputs, count, .pure = false});
    return output;
}

Reg ptx_pure(Emitter *e, LLVMTypeRef type, const char *text, Reg *inputs, int count)
{
    Reg output = NULL;
    emit_ptx(e, (Ptx){text, NULL, &output, 1, type, inputs, count, .pure = true});
    return output;
}

const char *ptx_list(Emitter *e, int first, int count)
{
    Text text = {.arena = e->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s$%d", i ? ", " : "{", first + i);
    text_put(&text, "}");
    return text_string(&text);
}

static LLVMTypeRef stored_type(const Emitter *e, Elem elem)
{
    return elem == ELEM_BOOL ? e->i8 : elem_type(e, elem);
}

Reg unpacked_from(const Reg *elements, int count)
{
    Reg vector = LLVMIsAExtractElementInst(elements[0]) ? LLVMGetOperand(elements[0], 0) : NULL;
    if (!vector || !LLVMIsABitCastInst(vector) || LLVMGetVectorSize(LLVMTypeOf(vector)) != (unsigned)count)
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!LLVMIsAExtractElementInst(elements[i]) || LLVMGetOperand(elements[i], 0) != vector ||
            LLVMConstIntGetSExtValue(LLVMGetOperand(elements[i], 1)) != i)
            return NULL;
    }
    return LLVMGetOperand(vector, 0);
}

Reg pack(Emitter *e, Elem elem, const Reg *elements, int count)
{
    LLVMTypeRef type = stored_type(e, elem);
    LLVMTypeRef word = LLVMIntTypeInContext(e->context, (unsigned)most(16, 8 * count * elem_bytes(elem)));
    if (count == 1)
        return elem_bytes(elem) == 1 ? LLVMBuildZExt(e->builder, elements[0], word, "")
                                     : reinterpret(e, elements[0], word);
    if (elem_bytes(elem) == 4) /* as a vector, LLVM 22 may make operations of it that it cannot select for sm_100 */
        return ptx_pure(e, word, "mov.b64 $0, {$1, $2};", REGS(elements[0], elements[1]));
    Reg whole = unpacked_from(elements, count);
    if (whole)
        return reinterpret(e, whole, word);
    Reg vector = LLVMGetPoison(LLVMVectorType(type, (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(e->builder, vector, LLVMBuildZExtOrBitCast(e->builder, elements[i], type, ""),
                                        int32(e, i), "");
    return reinterpret(e, vector, word);
}

void unpack(Emitter *e, Elem elem, Reg word, Reg *elements, int count)
{
    LLVMTypeRef type = stored_type(e, elem);
    word = resize(e, word, LLVMIntTypeInContext(e->context, 8U * (unsigned)(count * elem_bytes(elem))));
    if (count == 2 && elem_bytes(elem) == 4) {
        emit_ptx(e, (Ptx){"mov.b64 {$0, $1}, $2;", NULL, elements, 2, type, &word, 1, .pure = true});
        return;
    }
    Reg whole = reinterpret(e, word, count > 1 ? LLVMVectorType(type, (unsigned)count) : type);
    for (int i = 0; i < count; i++) {
        Reg element = count > 1 ? LLVMBuildExtractElement(e->builder, whole, int32(e, i), "") : whole;
        elements[i] = elem == ELEM_BOOL ? compare(e, LLVMIntNE, element, like(element, 0)) : element;
    }
}

/* How a transfer's elements go into registers. */
typedef struct Words {
    int count, elements; /* in each */
    const char *suffix;
} Words;

static Words transfer_words(Emitter *e, const Transfer *transfer)
{
    int bytes = elem_bytes(transfer->elem);
    int elements = least(transfer->count, most(1, 4 / bytes));
    int count = transfer->count / elements;
    const char *vector = count > 1 ? arena_format(e->arena, ".v%d", count) : "";
    return (Words){count, elements,
                   arena_format(e->arena, "%s%s.%c%d", transfer->policy ? ".L2::cache_hint" : "", vector,
                                elements * bytes == 1 ? 'u' : 'b', 8 * elements * bytes)};
}

void load_vector(Emitter *e, Transfer transfer)
{
    Words words = transfer_words(e, &transfer);
    Reg outputs[4];
    for (int i = 0; i < words.count && transfer.guard; i++)
        outputs[i] = pack(e, transfer.elem, transfer.elements + i * words.elements, words.elements);
    unsigned bits = (unsigned)most(16, 8 * words.elements * elem_bytes(transfer.elem));
    const char *policy = transfer.policy ? arena_format(e->arena, ", $%d", words.count + 1) : "";
    const char *text = arena_format(e->arena, "%s%s %s, [$%d]%s;", transfer.instruction, words.suffix,
                                    words.count > 1 ? ptx_list(e, 0, words.count) : "$0", words.count, policy);
    emit_ptx(e, (Ptx){text, transfer.guard, outputs, words.count,
                      transfer.guard ? NULL : LLVMIntTypeInContext(e->context, bits),
                      (Reg[]){transfer.address, transfer.policy}, transfer.policy ? 2 : 1, .pure = false});
    for (int i = 0; i < words.count; i++)
        unpack(e, transfer.elem, outputs[i], transfer.elements + i * words.elements, words.elements);
    if (transfer.count == 1 && LLVMIsATruncInst(transfer.elements[0]))
        LLVMSetNUW(transfer.elements[0], true); /* a byte comes zero-extended */
}

void store_vector(Emitter *e, Transfer transfer)
{
    Words words = transfer_words(e, &transfer);
    Reg inputs[5] = {transfer.address};
    for (int i = 0; i < words.count; i++)
        inputs[1 + i] = pack(e, transfer.elem, transfer.elements + i * words.elements, words.elements);
    const char *text = arena_format(e->arena, "%s%s [$0], %s;", transfer.instruction, words.suffix,
                                    words.count > 1 ? ptx_list(e, 1, words.count) : "$1");
    ptx_do(e, transfer.guard, text, inputs, 1 + words.count);
}

Reg cache_policy(Emitter *e, const Op *op)
{
    if (!attr_has(op, ATTR_CACHE))
        return NULL;
    const char *evict = attr_int(op, ATTR_CACHE, 0) == CACHE_KEEP ? "last" : "first";
    return ptx_pure(e, e->i64, arena_format(e->arena, "createpolicy.fractional.L2::evict_%s.b64 $0, 1.0;", evict), NULL,
                    0);
}

Alone begin_alone(Emitter *e)
{
    if (e->threads.solo)
        return (Alone){NULL, NULL};
    LLVMBasicBlockRef after_warp = begin_if(e, equals(e, e->threads.warp, 0));
    return (Alone){after_warp, begin_if(e, ptx_get(e, e->i1, "elect.sync _|$0, -1;", NULL, 0))};
}

void end_alone(Emitter *e, Alone alone)
{
    if (alone.after_warp) {
        end_if(e, alone.after_thread);
        end_if(e, alone.after_warp);
    }
}

void role_barrier(Emitter *e)
{
    if (e->threads.barrier == NO_BARRIER && !e->threads.solo)
        warp_barrier(e);
    else if (!e->threads.solo)
        ptx_do(e, NULL, arena_format(e->arena, "bar.sync %d, %d;", e->threads.barrier, e->threads.warps * WARP_LANES),
               NULL, 0);
}

/* Each warpgroup waits on a named barrier of its own, from the last one down, on which its predecessor arrives. */
static void meet_at_turn(Emitter *e, const char *instruction, int ahead)
{
    Reg group =
        modulo(e, plus(e, over(e, e->threads.warp, WARPGROUP_WARPS), ahead), e->threads.warps / WARPGROUP_WARPS);
    ptx_do(e, NULL, arena_format(e->arena, "%s $0, %d;", instruction, 2 * WARPGROUP_WARPS * WARP_LANES),
           REGS(sub(e, int32(e, NAMED_BARRIERS - 1), group)));
}

void take_turn(Emitter *e)
{
    meet_at_turn(e, "bar.sync", 0);
}

void pass_turn(Emitter *e)
{
    meet_at_turn(e, "bar.arrive", 1);
}

void warp_barrier(Emitter *e)
{
    ptx_do(e, NULL, "bar.warp.sync -1;", NULL, 0);
}

void cluster_barrier(Emitter *e)
{
    ptx_do(e, NULL, "barrier.cluster.arrive;", NULL, 0);
    ptx_do(e, NULL, "barrier.cluster.wait;", NULL, 0);
}

void proxy_fence(Emitter *e)
{
    ptx_do(e, NULL, "fence.proxy.async.shared::cta;", NULL, 0);
}

/* An event for the profiler that names no counter. */
void schedule_fence(Emitter *e, Reg *regs, int count)
{
    emit_ptx(e, (Ptx){.text = "pmevent.mask 0;", .outputs = regs, .output_count = count});
}

void await_peers(Emitter *e)
{
    LLVMBasicBlockRef after = begin_if(e, equals(e, variable_get(e, e->peers_awaited), 0));
    ptx_do(e, NULL, "barrier.cluster.wait;", NULL, 0);
    end_if(e, after);
    variable_set(e, e->peers_awaited, int32(e, 1));
}

Reg peer_address(Emitter *e, Reg address, Reg rank)
{
    return ptx_pure(e, e->i32, "mapa.shared::cluster.u32 $0, $1, $2;", REGS(address, rank));
}

void mbarrier_init(Emitter *e, Reg address, int arrivals)
{
    ptx_do(e, NULL, arena_format(e->arena, "mbarrier.init.shared.b64 [$0], %d;", arrivals), REGS(address));
}

void mbarrier_arrive_expecting(Emitter *e, Reg guard, Reg address, int bytes)
{
    ptx_do(e, guard, arena_format(e->arena, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], %d;", bytes), REGS(address));
}

static Reg nanoseconds(Emitter *e)
{
    return ptx_get(e, e->i64, "mov.u64 $0, %globaltimer;", NULL, 0);
}

Waiting begin_waiting(Emitter *e)
{
    Reg start = e->options->debug ? nanoseconds(e) : NULL;
    return (Waiting){begin_repeat(e), start};
}

void end_waiting(Emitter *e, Waiting loop, const Op *op, Reg waiting)
{
    if (loop.start) {
        Reg late = compare(e, LLVMIntSGT, sub(e, nanoseconds(e), loop.start), int64(e, patience_nanoseconds));
        fail_if(e, both(e, waiting, late), op->span, "a barrier did not complete in 10 seconds");
    }
    end_repeat(e, loop.head, waiting);
}

Reg mbarrier_test(Emitter *e, Reg address, Reg parity, bool from_peers)
{
    const char *text = arena_format(e->arena, "mbarrier.%s_wait.parity%s.shared.b64 $0, [$1], $2;",
                                    e->target->has_tma ? "try" : "test", from_peers ? ".acquire.cluster" : "");
    return ptx_get(e, e->i1, text, REGS(address, parity));
}

void mbarrier_wait(Emitter *e, const Op *op, Reg address, Reg parity, bool from_peers)
{
    Waiting loop = begin_waiting(e);
    end_waiting(e, loop, op, equals(e, mbarrier_test(e, address, parity, from_peers), 0));
}
