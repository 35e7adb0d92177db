/* A function's instructions. None carries its length, so each is read field by field as its row of instructions.def
 * says, and an unknown one ends the reading.
 *
 * Values are numbered as they are defined. A region goes on counting, and gives its numbers back when it ends; the
 * results of its owner are numbered after that. So the values in scope are a stack. */
#include "frontend/tileir/decoder.h"

#include <inttypes.h>
#include <string.h>

enum { FIELD_BITS = 8, CONDITION_BITS = 4, MAX_ATTRIBUTE_DEPTH = 8 };

#define IF(bit, field) ((field) | ((bit) + 1) << FIELD_BITS)
#define SINCE(minor_version, field) ((field) | (minor_version) << (FIELD_BITS + CONDITION_BITS))

static const InstructionInfo instruction_info[] = {
#define INSTRUCTION(opcode, id, name, since, translation, kind, ...)                                                   \
    [opcode] = {#name, since, OP_##kind, {__VA_ARGS__}},
#include "frontend/tileir/instructions.def"
};

/* The greatest value of each field that is one byte. */
static const uint8_t last_word[OPERAND] = {
    [ROUNDING] = TIES_AWAY,
    [OVERFLOW] = 3,
    [SIGNEDNESS] = SIGNED_WORD,
    [SECOND_SIGNEDNESS] = SIGNED_WORD,
    [PREDICATE] = IS_AT_LEAST,
    [ORDEREDNESS] = ORDERED_WORD,
    [REVERSE] = true,
    [MEMORY_ORDER] = MEMORY_ACQ_REL,
    [MEMORY_SCOPE] = AMONG_SYSTEM,
    [ATOMIC_MODE] = MODE_XCHG,
};

typedef enum {
    ATTRIBUTE_INTEGER = 1,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_BOOL,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_STRING,
    ATTRIBUTE_ARRAY,
    ATTRIBUTE_DIV_BY = 8,
    ATTRIBUTE_SAME_ELEMENTS,
    ATTRIBUTE_DICTIONARY,
    ATTRIBUTE_HINTS,
    ATTRIBUTE_BOUNDED,
} AttributeTag;

typedef struct BodyDecoder {
    Decoder *d;
    Cursor *c, *places;
    Function *function;
    DecodedValues in_scope;
    int depth;
} BodyDecoder;

typedef VEC(const DecodedType *) DecodedTypes;

static void skip_contents(Decoder *d, Cursor *c, uint64_t tag, int depth);

static void skip_items(Decoder *d, Cursor *c, bool are_named, int depth)
{
    if (depth == MAX_ATTRIBUTE_DEPTH)
        cursor_damaged(c, "attributes nest too deep");
    for (int count = take_count(c, MAX_LIST_LENGTH, "attributes in a list"); count > 0; count--) {
        if (are_named)
            take_string(d, c);
        skip_contents(d, c, take_varint(c), depth + 1);
    }
}

/* A byte whose two bits say which of two numbers follow. Returns whether either does. */
static bool skip_optional_pair(Cursor *c)
{
    uint64_t present = take_fixed(c, 1);
    for (int count = __builtin_popcountll(present & 3); count > 0; count--)
        take_varint(c);
    return present != 0;
}

static void skip_contents(Decoder *d, Cursor *c, uint64_t tag, int depth)
{
    const NumberFormat *format = tag == ATTRIBUTE_INTEGER || tag == ATTRIBUTE_FLOAT ? take_type(d, c)->format : NULL;
    switch (tag) {
    case ATTRIBUTE_INTEGER: take_varint(c); break;
    case ATTRIBUTE_FLOAT: format && format->bits <= 8 ? take_fixed(c, 1) : take_varint(c); break;
    case ATTRIBUTE_BOOL: take_fixed(c, 1); break;
    case ATTRIBUTE_TYPE: take_type(d, c); break;
    case ATTRIBUTE_STRING: take_string(d, c); break;
    case ATTRIBUTE_ARRAY: skip_items(d, c, false, depth); break;
    case ATTRIBUTE_DICTIONARY:
    case ATTRIBUTE_HINTS: skip_items(d, c, true, depth); break;
    case ATTRIBUTE_SAME_ELEMENTS: take_numbers(c, 8); break;
    case ATTRIBUTE_DIV_BY: take_varint(c); /* fallthrough */
    case ATTRIBUTE_BOUNDED: skip_optional_pair(c); break;
    default: cursor_damaged(c, "there is no kind of attribute %" PRIu64, tag);
    }
}

void skip_attribute(Decoder *d, Cursor *c)
{
    skip_contents(d, c, take_varint(c), 0);
}

/* A divisor with `every` or `along` holds of only some elements. */
static void decode_assumption(BodyDecoder *b, Instruction *instruction)
{
    uint64_t tag = take_varint(b->c);
    instruction->bounds = tag == ATTRIBUTE_BOUNDED;
    if (tag != ATTRIBUTE_DIV_BY) {
        skip_contents(b->d, b->c, tag, 0);
        return;
    }
    uint64_t divisor = take_varint(b->c);
    instruction->number = skip_optional_pair(b->c) ? 0 : divisor;
}

/* A byte can name a long string or add an operand, and these take memory as values do. */
static void count_values(BodyDecoder *b, size_t count)
{
    b->d->values += count;
    if (b->d->values > MAX_DECODED_VALUES)
        cursor_refuse(b->c, "it has more than the limit of %d values, operands and words of text", MAX_DECODED_VALUES);
}

static void define_value(BodyDecoder *b, DecodedValues *list, const DecodedType *type, const Instruction *def)
{
    Decoder *d = b->d;
    count_values(b, 1);
    DecodedValue *value = NEW(d->arena, DecodedValue);
    *value = (DecodedValue){type, def, b->function->ids++};
    PUSH(d->arena, list, value);
    PUSH(d->arena, &b->in_scope, value);
}

static const DecodedValue *take_value(BodyDecoder *b)
{
    int index = take_index(b->c, b->in_scope.count, "value");
    return b->d->file.failed ? NULL : b->in_scope.items[index];
}

static void take_operands(BodyDecoder *b, Instruction *instruction, int count)
{
    count_values(b, (size_t)count);
    for (; count > 0; count--)
        PUSH(b->d->arena, &instruction->operands, take_value(b));
}

static void take_types(BodyDecoder *b, DecodedTypes *types, int count)
{
    for (; count > 0; count--)
        PUSH(b->d->arena, types, take_type(b->d, b->c));
}

static bool is_terminator(const Instruction *instruction)
{
    return instruction->info->kind == OP_YIELD;
}

/* Notes the ways out of a sequence that has one more instruction. Nothing follows an `if` whose arms both jump. */
static void follow_paths(Sequence *sequence, const Instruction *next, bool *reached)
{
    if (!*reached)
        return;
    if (next->code == CODE_IF) {
        const Sequence *yes = next->regions[0], *no = next->regions[1];
        sequence->jumps |= yes->jumps || no->jumps;
        sequence->continues |= yes->continues || no->continues;
        *reached = yes->yields || no->yields;
    }
    sequence->yields = next->code == CODE_YIELD;
    sequence->jumps |= is_terminator(next) && next->code != CODE_YIELD;
    sequence->continues |= next->code == CODE_CONTINUE;
}

static const Instruction *decode_instruction(BodyDecoder *b);

/* A function's sequence has no count, and ends with its bytes. */
static void decode_sequence(BodyDecoder *b, Sequence *sequence, int count)
{
    bool reached = true, ended = false;
    while (!ended && count-- > 0 && cursor_left(b->c)) {
        const Instruction *instruction = decode_instruction(b);
        if (b->d->file.failed)
            return;
        PUSH(b->d->arena, &sequence->instructions, instruction);
        follow_paths(sequence, instruction, &reached);
        ended = is_terminator(instruction);
    }
    if (!ended || (b->depth ? count > 0 : cursor_left(b->c) > 0))
        cursor_damaged(b->c, "a region does not end with its terminator");
}

/* One without a block, which is an `else` that was left out, only yields. */
static Sequence *decode_region(BodyDecoder *b)
{
    Sequence *sequence = NEW(b->d->arena, Sequence);
    uint64_t blocks = take_varint(b->c);
    if (blocks > 1)
        cursor_damaged(b->c, "a region has several blocks");
    if (!blocks) {
        sequence->yields = true;
        return sequence;
    }
    if (++b->depth > MAX_CONTROL_DEPTH)
        cursor_refuse(b->c, "its regions nest deeper than the limit of %d", MAX_CONTROL_DEPTH);
    int outside = b->in_scope.count;
    for (int count = take_count(b->c, MAX_LIST_LENGTH, "arguments of a region"); count > 0; count--)
        define_value(b, &sequence->arguments, take_type(b->d, b->c), NULL);
    decode_sequence(b, sequence, take_count(b->c, MAX_INSTRUCTIONS, "operations"));
    b->in_scope.count = outside;
    b->depth--;
    return sequence;
}

static void decode_regions(BodyDecoder *b, Instruction *instruction, int count)
{
    if (take_varint(b->c) != (uint64_t)count)
        cursor_damaged(b->c, "'%s' has the wrong number of regions", instruction->info->name);
    for (int i = 0; i < count; i++)
        instruction->regions[i] = decode_region(b);
}

static void decode_field(BodyDecoder *b, Instruction *instruction, Field field, DecodedTypes *results)
{
    Decoder *d = b->d;
    Cursor *c = b->c;
    switch (field) {
    case OPERAND: take_operands(b, instruction, 1); break;
    case LIST: take_operands(b, instruction, take_count(c, MAX_LIST_LENGTH, "operands in a list")); break;
    case MASK: instruction->mask = take_value(b); break;
    case PAD: instruction->pad = take_value(b); break;
    case STORED: instruction->stored = take_value(b); break;
    case EXPECTED: instruction->expected = take_value(b); break;
    case TOKEN: take_value(b); break;
    case RESULT: take_types(b, results, 1); break;
    case RESULTS: take_types(b, results, take_count(c, MAX_LIST_LENGTH, "results in a list")); break;
    case FLAGS: instruction->flags = take_varint(c); break;
    case NUMBER: instruction->number = take_varint(c); break;
    case TEXT:
        instruction->text = take_string(d, c);
        count_values(b, strlen(instruction->text) / sizeof(uint64_t));
        break;
    case CONSTANT: instruction->constant = take_constant(d, c); break;
    case PERMUTATION: instruction->permutation = take_numbers(c, 4); break;
    case ASSUMPTION: decode_assumption(b, instruction); break;
    case REGION: decode_regions(b, instruction, 1); break;
    case TWO_REGIONS: decode_regions(b, instruction, 2); break;
    case HINTS: skip_items(d, c, true, 0); break;
    case IDENTITIES: skip_items(d, c, false, 0); break;
    case IN_BOUNDS: take_bytes(c, take_varint(c), c->what); break;
    default: instruction->words[field] = (uint8_t)take_index(c, last_word[field] + 1, "enumerator");
    }
}

static const Instruction *decode_instruction(BodyDecoder *b)
{
    Decoder *d = b->d;
    uint64_t opcode = take_varint(b->c);
    const InstructionInfo *info = opcode < LENGTH(instruction_info) ? &instruction_info[opcode] : NULL;
    if (!info || !info->name || info->since > d->minor_version)
        cursor_damaged(b->c, "Tile IR %d.%d has no operation %" PRIu64, MAJOR_VERSION, d->minor_version, opcode);
    if (++d->instructions > MAX_INSTRUCTIONS)
        cursor_refuse(b->c, "it has more than the limit of %d operations", MAX_INSTRUCTIONS);
    if (!info || d->file.failed)
        return NULL;

    Instruction *instruction = NEW(d->arena, Instruction);
    *instruction = (Instruction){(Opcode)opcode, info, take_place(d, b->places, b->function->span),
                                 .words = {[SIGNEDNESS] = SIGNED_WORD}};
    PUSH(d->arena, &b->function->in_order, instruction);
    DecodedTypes results = {0};
    for (int i = 0; i < MAX_FIELDS && info->fields[i]; i++) {
        int field = info->fields[i], condition = field >> FIELD_BITS & ((1 << CONDITION_BITS) - 1);
        if (d->minor_version >= field >> (FIELD_BITS + CONDITION_BITS) &&
            (!condition || instruction->flags >> (condition - 1) & 1))
            decode_field(b, instruction, (Field)(field & ((1 << FIELD_BITS) - 1)), &results);
    }
    FOR_EACH (type, &results)
        define_value(b, &instruction->results, *type, instruction);
    return instruction;
}

void decode_body(Decoder *d, Cursor *c, Cursor *places, const DecodedType *type, Function *function)
{
    BodyDecoder b = {d, c, places, .function = function};
    FOR_EACH (parameter, &type->parameters)
        define_value(&b, &function->body.arguments, *parameter, NULL);
    decode_sequence(&b, &function->body, MAX_INSTRUCTIONS + 1);
}
