/* Reads a function's statements into instructions. A register gets its slot when it is first used, and a literal
 * becomes a constant row, so that every operand is read in the same way. */
#include "ptx_parser.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_VECTOR = 256 };

static Slot constant(Parser *p, uint64_t value)
{
    Module *module = p->module;
    void **known = table_slot(&p->scratch, &p->constants, &value, sizeof value);
    if (!*known) {
        Slot *slot = *known = pool_alloc(&p->scratch, sizeof(Slot));
        *slot = ~(module->constants.count / WARP_SIZE);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            PUSH(&module->pool, module->constants, value);
    }
    return *(Slot *)*known;
}

/* Finds `%r7` under its own name, or in `%r<8>`. */
static Symbol *find_register(const Parser *p, Token name, long *index)
{
    Symbol *symbol = lookup(p, name);
    *index = 0;
    if (symbol && symbol->kind != SYMBOL_REGISTERS)
        return symbol->kind == SYMBOL_REGISTER ? symbol : NULL;
    while (name.length > 1 && isdigit((unsigned char)name.text[name.length - 1])) {
        name.length--;
        symbol = lookup(p, name);
        *index = strtol(name.text + name.length, NULL, 10);
        if (symbol && symbol->kind == SYMBOL_REGISTERS && *index < symbol->count)
            return symbol;
    }
    return NULL;
}

/* value = literal | REGISTER | VARIABLE ["+" NUMBER] */
static Slot parse_value(Parser *p, Type type)
{
    if (p->token.kind != TOKEN_WORD)
        return constant(p, literal_as(parse_literal(p), type));
    if (accept(p, "WARP_SZ"))
        return constant(p, WARP_SIZE);
    long index;
    const Symbol *symbol = find_register(p, p->token, &index);
    if (symbol) {
        Slot *slot = &symbol->slots[index];
        advance(p);
        return *slot < 0 ? *slot = p->slot_count++ : *slot;
    }
    symbol = lookup(p, p->token);
    if (!symbol || symbol->kind != SYMBOL_VARIABLE) {
        fail(p, "'%.*s' is not a register or a variable", p->token.length, p->token.text);
        return SLOT_SINK;
    }
    advance(p);
    return constant(p, symbol->variable.address + (accept(p, "+") ? parse_literal(p).bits : 0));
}

/* Reads the rest of a vector into slots[count...], and returns the new count. */
static int parse_vector(Parser *p, Type type, Slot *slots, int count)
{
    do
        slots[count++] = parse_value(p, type);
    while (count < MAX_VECTOR && accept(p, ","));
    expect(p, "}");
    return count;
}

/* operand = ["!"] value ["|" value] | vector | "[" value ["+" NUMBER] ["," vector] "]" */
static Operand parse_operand(Parser *p, Type type)
{
    Slot slots[MAX_VECTOR];
    Operand operand = {.negated = accept(p, "!")};
    if (accept(p, "{")) {
        operand.shape = SHAPE_VECTOR;
        operand.count = parse_vector(p, type, slots, 0);
    } else if (accept(p, "[")) {
        operand.shape = SHAPE_ADDRESS;
        slots[operand.count++] = parse_value(p, U64);
        if (accept(p, "+") || token_is(p->token, "-"))
            operand.offset = (int64_t)parse_literal(p).bits;
        if (accept(p, ",")) {
            expect(p, "{");
            operand.count = parse_vector(p, S32, slots, 1);
        }
        expect(p, "]");
    } else {
        const Symbol *symbol = find_register(p, p->token, &(long){0});
        operand.is_predicate = symbol && symbol->type == PRED;
        slots[operand.count++] = parse_value(p, type);
        if (slots[0] == SLOT_DYNAMIC_SHARED && accept(p, "+"))
            operand.offset = (int64_t)parse_literal(p).bits;
        if (accept(p, "|")) {
            operand.shape = SHAPE_PAIR;
            slots[operand.count++] = parse_value(p, PRED);
        }
    }
    size_t bytes = operand.count * sizeof(Slot);
    operand.slots = memcpy(pool_raw(&p->module->pool, bytes), slots, bytes);
    return operand;
}

static bool fits(Operand *operand, char letter)
{
    operand->written = strchr("dpD", letter);
    for (int i = 0; operand->written && i < operand->count; i++)
        if (operand->slots[i] != SLOT_SINK && operand->slots[i] < FIXED_SLOTS)
            return false;
    switch (operand->shape) {
    case SHAPE_SCALAR: return letter != 'a';
    case SHAPE_PAIR: return letter == 'p';
    case SHAPE_VECTOR: return letter == 'D' || letter == 'S';
    case SHAPE_ADDRESS: return letter == 'a' || letter == 'A';
    case SHAPE_LABEL: break;
    }
    return false;
}

static void use_label(Parser *p, Operand *operand, int index)
{
    PUSH(&p->scratch, p->label_uses, (LabelUse){expect_kind(p, TOKEN_WORD, "a label"), operand, index});
}

static void parse_operands(Parser *p, Instr *in)
{
    const Opcode *op = in->op;
    const char *letters = op->form->operands;
    in->operands = pool_alloc(&p->module->pool, strlen(letters) * sizeof(Operand));
    Type literal_type = op->type_count ? op->types[op->type_count - 1] : B64;
    bool optional = false;
    for (; *letters && !p->failed; letters++) {
        optional |= *letters == '?';
        if (*letters == '?')
            continue;
        if (token_is(p->token, ";") && !optional)
            fail(p, "'%s' needs more than %d operands", op->text, in->operand_count);
        if (token_is(p->token, ";"))
            break;
        if (in->operand_count)
            expect(p, ",");
        Operand *operand = &in->operands[in->operand_count++];
        if (*letters == 'l') {
            use_label(p, operand, -1);
            continue;
        }
        *operand = parse_operand(p, literal_type);
        bool stray_offset = operand->shape == SHAPE_SCALAR && operand->offset && strcmp(op->form->name, "mov") != 0 &&
                            strcmp(op->form->name, "cvta") != 0;
        if (!fits(operand, *letters) || stray_offset)
            fail(p, "operand %d of '%s' has the wrong form", in->operand_count, op->text);
    }
}

static Variables parse_call_list(Parser *p)
{
    Variables variables = {0};
    while (before(p, ")")) {
        if (variables.count)
            expect(p, ",");
        const Symbol *symbol = lookup(p, p->token);
        if (symbol && symbol->kind == SYMBOL_VARIABLE && symbol->variable.address >> WINDOW_SHIFT == SPACE_LOCAL)
            PUSH(&p->module->pool, variables, symbol->variable);
        else
            unexpected(p, "a .param variable");
        advance(p);
    }
    return variables;
}

/* call = ["(" NAME ")" ","] NAME ["," "(" NAME {"," NAME} ")"] */
static const Call *parse_call(Parser *p)
{
    Call *call = pool_alloc(&p->module->pool, sizeof *call);
    if (accept(p, "(")) {
        call->results = parse_call_list(p);
        expect(p, ",");
    }
    const Symbol *symbol = lookup(p, p->token);
    if (!symbol || symbol->kind != SYMBOL_FUNCTION || symbol->function->is_kernel) {
        unexpected(p, "a device function");
        return call;
    }
    const Function *callee = call->callee = symbol->function;
    advance(p);
    if (accept(p, ",")) {
        expect(p, "(");
        call->arguments = parse_call_list(p);
    }
    bool built_in = (strcmp(callee->name, "vprintf") == 0 && call->arguments.count == 2) ||
                    (strcmp(callee->name, "__assertfail") == 0 && call->arguments.count == 5);
    if (!callee->defined && !built_in)
        fail(p, "'%s' is called, but not defined", callee->name);
    return call;
}

static const Opcode *find_opcode(Parser *p, Token name)
{
    void **known = table_slot(&p->scratch, &p->opcodes, name.text, name.length);
    if (*known)
        return *known;
    Opcode *opcode = pool_alloc(&p->module->pool, sizeof *opcode);
    if (opcode_decode(pool_string(&p->module->pool, name.text, name.length), opcode))
        return *known = opcode;
    p->token.line = name.line;
    fail(p, "unknown instruction, modifier or type in '%s'", opcode->text);
    return NULL;
}

static void emit(Parser *p, Instr in, int line)
{
    const Form *form = in.op->form;
    in.place = p->place;
    in.place.ptx_line = line;
    in.run = form->run;
    PUSH(&p->module->pool, p->module->code, in);
    in.run = form->then;
    if (form->then)
        PUSH(&p->module->pool, p->module->code, in);
}

static void parse_instruction(Parser *p, Instr in, Token name)
{
    in.op = p->failed ? NULL : find_opcode(p, name);
    if (!in.op)
        return;
    const char *kind = in.op->form->name;
    p->function->uses_wgmma |= strcmp(kind, "wgmma") == 0;
    p->function->uses_pairs |= (in.op->flags & FLAG_PAIR) != 0;
    if (strcmp(kind, "call") == 0) {
        in.call = parse_call(p);
    } else if (strcmp(kind, "ret") == 0) {
        Call *call = pool_alloc(&p->module->pool, sizeof *call);
        call->callee = p->function;
        in.call = call;
    } else {
        parse_operands(p, &in);
    }
    emit(p, in, name.line);
}

static void parse_label(Parser *p, Token name)
{
    Operand *label = declare(p, name, SYMBOL_LABEL)->label = pool_alloc(&p->module->pool, sizeof(Operand));
    label->shape = SHAPE_LABEL;
    bool list = accept(p, ".branchtargets");
    if (list) {
        do
            use_label(p, label, label->count++);
        while (accept(p, ","));
        expect(p, ";");
    }
    label->count = MAX(label->count, 1);
    label->slots = pool_alloc(&p->module->pool, label->count * sizeof(Slot));
    label->slots[0] = p->module->code.count;
}

/* Binds the uses from `first` on to the labels of the scope that is ending, and leaves the rest to outer scopes. */
static void resolve_labels(Parser *p, int first)
{
    int kept = first;
    for (int i = first; i < p->label_uses.count; i++) {
        LabelUse use = p->label_uses.items[i];
        const Symbol *symbol = lookup(p, use.name);
        if (!symbol || symbol->kind != SYMBOL_LABEL || symbol->depth != p->depth)
            p->label_uses.items[kept++] = use;
        else if (use.index < 0)
            *use.operand = *symbol->label;
        else
            use.operand->slots[use.index] = symbol->label->slots[0];
    }
    p->label_uses.count = kept;
}

static void parse_block(Parser *p);

static void parse_statement(Parser *p)
{
    int line = p->token.line;
    if (token_is(p->token, "{")) {
        parse_block(p);
    } else if (accept(p, ".loc")) {
        p->place.file = parse_count(p);
        p->place.line = parse_count(p);
        p->place.column = parse_count(p);
        skip_line(p, line);
    } else if (accept(p, ".pragma")) {
        while (before(p, ";"))
            advance(p);
    } else if (!accept(p, ";") && !parse_declaration(p)) {
        Instr in = {.text = p->token.text};
        if (accept(p, "@")) {
            in.guard_negated = accept(p, "!");
            in.guard = parse_value(p, PRED);
        }
        Token name = expect_kind(p, TOKEN_WORD, "an instruction");
        if (accept(p, ":")) {
            parse_label(p, name);
        } else {
            parse_instruction(p, in, name);
            expect(p, ";");
        }
    }
}

static void parse_block(Parser *p)
{
    int first_use = p->label_uses.count;
    expect(p, "{");
    open_scope(p);
    while (before(p, "}"))
        parse_statement(p);
    resolve_labels(p, first_use);
    close_scope(p);
}

/* Comments in the body may name bytes whose contents do not matter. */
static void read_unwritten_ranges(Parser *p, const char *start, const char *end)
{
    static const char words[] = "// may stay unwritten: ";
    for (const char *at = start; (at = memchr(at, '/', (size_t)(end - at))); at++) {
        if (strncmp(at, words, strlen(words)) != 0)
            continue;
        char *rest = NULL;
        uint64_t first = strtoull(at + strlen(words), &rest, 10);
        if (strncmp(rest, "..", 2) == 0)
            PUSH(&p->module->pool, p->function->may_stay_unwritten, (ByteRange){first, strtoull(rest + 2, NULL, 10)});
    }
}

void parse_body(Parser *p)
{
    const char *start = p->token.text;
    parse_block(p);
    if (!p->failed)
        read_unwritten_ranges(p, start, p->token.text);
    parse_instruction(p, (Instr){.text = "ret"}, (Token){.text = "ret", .length = 3, .line = p->token.line});
    if (p->label_uses.count) {
        Token name = p->label_uses.items[0].name;
        p->token.line = name.line;
        fail(p, "there is no label '%.*s'", name.length, name.text);
    }
}
