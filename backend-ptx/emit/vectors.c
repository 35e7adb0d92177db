#include "backend-ptx/emit/vectors.h"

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

/* The word of four bytes that this one was unpacked from, or null. */
static Reg word_of_byte(Reg byte)
{
    Reg vector = LLVMIsAExtractElementInst(byte) ? LLVMGetOperand(byte, 0) : NULL;
    return vector && LLVMIsABitCastInst(vector) && LLVMGetVectorSize(LLVMTypeOf(vector)) == 4
               ? LLVMGetOperand(vector, 0)
               : NULL;
}

static int byte_number(Reg byte)
{
    return (int)LLVMConstIntGetSExtValue(LLVMGetOperand(byte, 1));
}

/* One `prmt` that picks four bytes out of the words that they were unpacked from; null if those are more than two. */
static Reg permuted_bytes(Emitter *e, const Reg *bytes)
{
    Reg words[2] = {0};
    int selector = 0;
    for (int i = 0; i < 4; i++) {
        Reg word = word_of_byte(bytes[i]);
        if (!word)
            return NULL;
        int which = words[0] && words[0] != word;
        if (words[which] && words[which] != word)
            return NULL;
        words[which] = word;
        selector |= (4 * which + byte_number(bytes[i])) << 4 * i;
    }
    return ptx_pure(e, e->i32, arena_format(e->arena, "prmt.b32 $0, $1, $2, 0x%04x;", selector),
                    REGS(words[0], words[words[1] != NULL]));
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
    if (!whole && count == 4 && elem_bytes(elem) == 1)
        whole = permuted_bytes(e, elements);
    if (whole)
        return reinterpret(e, whole, word);
    Reg vector = LLVMGetPoison(LLVMVectorType(type, (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(e->builder, vector, LLVMBuildZExtOrBitCast(e->builder, elements[i], type, ""),
                                        int32(e, i), "");
    return reinterpret(e, vector, word);
}

Reg pack_byte_pair(Emitter *e, Reg low, Reg high)
{
    Reg word = word_of_byte(low);
    if (!word || word != word_of_byte(high))
        return pack(e, ELEM_U8, REGS(low, high));
    int first = byte_number(low);
    int apart = byte_number(high) - first;
    if (apart == 2)
        word = ptx_pure(e, e->i32, "prmt.b32 $0, $1, $1, 0x3120;", REGS(word));
    else if (apart != 1 || first % 2)
        return pack(e, ELEM_U8, REGS(low, high));
    Reg halves[2];
    emit_ptx(e, (Ptx){"mov.b32 {$0, $1}, $2;", NULL, halves, 2, e->i16, &word, 1, .pure = true});
    return halves[first > 0];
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

static const char *policy_operand(Emitter *e, const Transfer *transfer, Words words)
{
    return transfer->policy ? arena_format(e->arena, ", $%d", words.count + 1) : "";
}

void load_vector(Emitter *e, Transfer transfer)
{
    Words words = transfer_words(e, &transfer);
    Reg outputs[4];
    for (int i = 0; i < words.count && transfer.guard; i++)
        outputs[i] = pack(e, transfer.elem, transfer.elements + i * words.elements, words.elements);
    unsigned bits = (unsigned)most(16, 8 * words.elements * elem_bytes(transfer.elem));
    const char *text = arena_format(e->arena, "%s%s %s, [$%d]%s;", transfer.instruction, words.suffix,
                                    words.count > 1 ? ptx_list(e, 0, words.count) : "$0", words.count,
                                    policy_operand(e, &transfer, words));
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
    Reg inputs[6] = {transfer.address};
    inputs[1 + words.count] = transfer.policy;
    for (int i = 0; i < words.count; i++)
        inputs[1 + i] = pack(e, transfer.elem, transfer.elements + i * words.elements, words.elements);
    const char *text =
        arena_format(e->arena, "%s%s [$0], %s%s;", transfer.instruction, words.suffix,
                     words.count > 1 ? ptx_list(e, 1, words.count) : "$1", policy_operand(e, &transfer, words));
    ptx_do(e, transfer.guard, text, inputs, 1 + words.count + (transfer.policy != NULL));
}

Reg cache_policy(Emitter *e, const Op *op)
{
    if (!attr_has(op, ATTR_CACHE))
        return NULL;
    const char *evict = attr_int(op, ATTR_CACHE, 0) == CACHE_KEEP ? "last" : "first";
    return ptx_pure(e, e->i64, arena_format(e->arena, "createpolicy.fractional.L2::evict_%s.b64 $0, 1.0;", evict), NULL,
                    0);
}
