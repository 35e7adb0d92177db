/* Reads a module's directives, variables and function headers. Bodies are read afterwards, device functions first:
 * their registers and frames then lie below those of every kernel, and a warp has room for one kernel only. */
#include "ptx_parser.h"

#include <stdlib.h>

typedef struct Definition {
    Function *function;
    Token header; /* the first token after .entry or .func */
} Definition;
typedef LIST(Definition) Definitions;

/* All of a declaration but its space and initial value. */
typedef struct Declarator {
    Type type;
    uint32_t alignment;
    Token name;
    uint64_t size;
} Declarator;

static void declare_fixed(Parser *p, const char *name, Slot slot)
{
    Symbol *symbol = declare(p, (Token){.text = name, .length = (int)strlen(name)}, SYMBOL_REGISTER);
    symbol->slots = pool_alloc(&p->scratch, sizeof(Slot));
    symbol->slots[0] = slot;
    symbol->type = B64;
}

static void declare_special_registers(Parser *p)
{
    static const struct {
        const char *name;
        Slot slot;
    } registers[] = {
        {"_", SLOT_SINK},
        {"%dynamic_smem_size", SLOT_DYNAMIC_SHARED_SIZE},
        {"%globaltimer", SLOT_TIME},
        {"%globaltimer_lo", SLOT_TIME},
        {"%clock", SLOT_TIME},
        {"%clock64", SLOT_TIME},
        {"%laneid", SLOT_LANEID},
        {"%warpid", SLOT_WARPID},
        {"%smid", SLOT_SMID},
        {"%nsmid", SLOT_NSMID},
        {"%lanemask_eq", SLOT_LANEMASK_EQ},
        {"%lanemask_lt", SLOT_LANEMASK_LT},
        {"%lanemask_le", SLOT_LANEMASK_LE},
        {"%lanemask_gt", SLOT_LANEMASK_GT},
        {"%lanemask_ge", SLOT_LANEMASK_GE},
        {"%cluster_ctarank", SLOT_CLUSTER_CTARANK},
        {"%cluster_nctarank", SLOT_CLUSTER_NCTARANK},
#define XYZ(name, slot) {name ".x", slot}, {name ".y", (slot) + 1}, {name ".z", (slot) + 2}
        XYZ("%tid", SLOT_TID),
        XYZ("%ntid", SLOT_NTID),
        XYZ("%ctaid", SLOT_CTAID),
        XYZ("%nctaid", SLOT_NCTAID),
        XYZ("%cluster_ctaid", SLOT_CLUSTER_CTAID),
        XYZ("%cluster_nctaid", SLOT_CLUSTER_NCTAID),
        XYZ("%clusterid", SLOT_CLUSTERID),
        XYZ("%nclusterid", SLOT_NCLUSTERID),
    };
    for (int i = 0; i < COUNT_OF(registers); i++)
        declare_fixed(p, registers[i].name, registers[i].slot);
}

/* attributes = { ".align" NUMBER | TYPE | ".ptr" [SPACE] [".align" NUMBER] } */
static Declarator parse_attributes(Parser *p)
{
    Declarator d = {.type = TYPE_COUNT};
    bool pointer = false;
    while (p->token.kind == TOKEN_DIRECTIVE) {
        if (accept(p, ".align")) {
            uint32_t alignment = parse_count(p);
            d.alignment = pointer ? d.alignment : alignment;
        } else if (accept(p, ".ptr")) {
            pointer = true;
            (void)(accept(p, ".global") || accept(p, ".shared") || accept(p, ".const") || accept(p, ".local"));
        } else if (d.type == TYPE_COUNT && type_named(p->token.text + 1, p->token.length - 1) != TYPE_COUNT) {
            Token name = advance(p);
            d.type = type_named(name.text + 1, name.length - 1);
        } else {
            unexpected(p, "a type that the simulator knows");
        }
    }
    if (d.type == TYPE_COUNT) {
        unexpected(p, "a type");
        d.type = B8;
    }
    if (!d.alignment)
        d.alignment = MAX(type_bytes(d.type), 1);
    return d;
}

/* declarator = NAME { "[" [NUMBER] "]" } */
static Declarator parse_declarator(Parser *p, Declarator d)
{
    d.name = expect_kind(p, TOKEN_WORD, "a name");
    d.size = type_bytes(d.type);
    while (accept(p, "[")) {
        d.size *= token_is(p->token, "]") ? 0 : parse_count(p);
        if (d.size > 1 << 30)
            fail(p, "the array is larger than 1 GiB");
        expect(p, "]");
    }
    return d;
}

static Variable place_variable(Parser *p, Declarator d, uint64_t base, uint32_t *used)
{
    uint64_t address = round_up(base + *used, d.alignment);
    if (address - base + d.size >= 1 << 20)
        fail(p, "'%.*s' does not fit in its state space", d.name.length, d.name.text);
    *used = (uint32_t)(address - base + d.size);
    return declare(p, d.name, SYMBOL_VARIABLE)->variable = (Variable){address, (uint32_t)d.size};
}

/* value = literal | NAME ["+" NUMBER] | "generic" "(" NAME ")" ["+" NUMBER] */
static uint64_t parse_initial_value(Parser *p, Type type)
{
    if (p->token.kind != TOKEN_WORD)
        return literal_as(parse_literal(p), type);
    bool generic = accept(p, "generic") && accept(p, "(");
    const Symbol *symbol = lookup(p, p->token);
    if (!symbol || symbol->kind != SYMBOL_VARIABLE) {
        unexpected(p, "a variable");
        return 0;
    }
    advance(p);
    if (generic)
        expect(p, ")");
    return symbol->variable.address + (accept(p, "+") ? parse_literal(p).bits : 0);
}

static void define_global(Parser *p, Declarator d)
{
    Allocation *allocation = p->failed ? NULL : device_allocate(p->device, d.size);
    if (!allocation) {
        fail(p, "no memory for '%.*s'", d.name.length, d.name.text);
        return;
    }
    PUSH(&p->module->pool, p->module->globals, allocation->address);
    declare(p, d.name, SYMBOL_VARIABLE)->variable = (Variable){allocation->address, (uint32_t)d.size};
    memset(allocation->bytes, 0, d.size);
    if (!accept(p, "="))
        return;
    bool braced = accept(p, "{");
    size_t offset = 0, bytes = type_bytes(d.type);
    do {
        uint64_t value = parse_initial_value(p, d.type);
        if (offset + bytes > d.size)
            fail(p, "too many values for '%.*s'", d.name.length, d.name.text);
        else
            memcpy(allocation->bytes + offset, &value, bytes);
        offset += bytes;
    } while (braced && accept(p, ","));
    if (braced)
        expect(p, "}");
}

static void define_registers(Parser *p, Declarator d)
{
    bool several = accept(p, "<");
    Symbol *symbol = declare(p, d.name, several ? SYMBOL_REGISTERS : SYMBOL_REGISTER);
    symbol->type = d.type;
    symbol->count = several ? parse_count(p) : 1;
    if (several)
        expect(p, ">");
    symbol->slots = memset(pool_raw(&p->scratch, symbol->count * sizeof(Slot)), -1, symbol->count * sizeof(Slot));
}

static void define_local(Parser *p, Declarator d)
{
    place_variable(p, d, WINDOW(SPACE_LOCAL), &p->local_bytes);
}

static void define_shared(Parser *p, Declarator d)
{
    if (d.size) {
        place_variable(p, d, RESERVED_SHARED, &p->shared_bytes);
        return;
    }
    declare_fixed(p, pool_string(&p->scratch, d.name.text, d.name.length), SLOT_DYNAMIC_SHARED);
    p->module->dynamic_shared_alignment = MAX(p->module->dynamic_shared_alignment, d.alignment);
}

bool parse_declaration(Parser *p)
{
    void (*define)(Parser *, Declarator) = accept(p, ".reg")                             ? define_registers
                                           : accept(p, ".local") || accept(p, ".param")  ? define_local
                                           : accept(p, ".global") || accept(p, ".const") ? define_global
                                           : accept(p, ".shared")                        ? define_shared
                                                                                         : NULL;
    if (!define)
        return false;
    Declarator attributes = parse_attributes(p);
    do
        define(p, parse_declarator(p, attributes));
    while (accept(p, ","));
    expect(p, ";");
    return true;
}

static Variables parse_parameters(Parser *p, Function *function)
{
    Variables variables = {0};
    if (!accept(p, "("))
        return variables;
    while (before(p, ")")) {
        if (variables.count)
            expect(p, ",");
        expect(p, ".param");
        Declarator d = parse_declarator(p, parse_attributes(p));
        PUSH(&p->module->pool, variables,
             function->is_kernel ? place_variable(p, d, WINDOW(SPACE_PARAM), &function->parameter_bytes)
                                 : place_variable(p, d, WINDOW(SPACE_LOCAL), &p->local_bytes));
    }
    return variables;
}

static void parse_extents(Parser *p, unsigned extents[3])
{
    for (int i = 0; i < 3; i++)
        extents[i] = i == 0 || accept(p, ",") ? parse_count(p) : 1;
}

static void parse_tuning(Parser *p, Function *function)
{
    while (p->token.kind == TOKEN_DIRECTIVE) {
        if (accept(p, ".maxntid"))
            parse_extents(p, function->max_threads);
        else if (accept(p, ".reqntid"))
            parse_extents(p, function->required_threads);
        else if (accept(p, ".reqnctapercluster"))
            parse_extents(p, function->cluster);
        else if (accept(p, ".minnctapersm"))
            function->min_blocks = parse_count(p);
        else if (accept(p, ".maxnreg"))
            function->max_registers = parse_count(p);
        else if (accept(p, ".maxclusterrank"))
            parse_count(p);
        else if (!accept(p, ".explicitcluster") && !accept(p, ".noreturn"))
            unexpected(p, "a directive that the simulator knows");
    }
}

static void parse_definition(Parser *p, Definition definition)
{
    Function *function = p->function = definition.function;
    int slot_count = p->slot_count;
    uint32_t local_bytes = p->local_bytes, shared_bytes = p->shared_bytes;
    p->token = definition.header;
    p->place = (Place){0};
    open_scope(p);
    function->results = parse_parameters(p, function);
    advance(p);
    function->parameters = parse_parameters(p, function);
    parse_tuning(p, function);
    function->start = p->module->code.count;
    function->return_slot = p->slot_count++;
    parse_body(p);
    close_scope(p);
    function->slot_count = p->slot_count;
    function->local_bytes = p->local_bytes;
    function->shared_bytes = p->shared_bytes;
    if (function->is_kernel) {
        p->slot_count = slot_count;
        p->local_bytes = local_bytes;
        p->shared_bytes = shared_bytes;
    }
}

static void skip_braces(Parser *p)
{
    expect(p, "{");
    for (int depth = 1; depth && !p->failed;) {
        if (before(p, "}"))
            depth += token_is(advance(p), "{");
        else
            depth--;
    }
}

static void note_function(Parser *p, bool is_kernel, Definitions *definitions)
{
    Token header = p->token;
    if (accept(p, "("))
        while (before(p, ")"))
            advance(p);
    Token name = expect_kind(p, TOKEN_WORD, "a name");
    Symbol *symbol = lookup(p, name);
    if (!symbol || symbol->kind != SYMBOL_FUNCTION) {
        Pool *pool = &p->module->pool;
        symbol = declare(p, name, SYMBOL_FUNCTION);
        symbol->function = pool_alloc(pool, sizeof(Function));
        *symbol->function =
            (Function){.name = pool_string(pool, name.text, name.length), .module = p->module, .is_kernel = is_kernel};
        PUSH(pool, p->module->functions, symbol->function);
    }
    while (!token_is(p->token, "{")) {
        if (!before(p, ";"))
            return;
        advance(p);
    }
    if (symbol->function->defined)
        fail(p, "'%s' is defined twice", symbol->function->name);
    symbol->function->defined = true;
    PUSH(&p->scratch, *definitions, (Definition){symbol->function, header});
    skip_braces(p);
}

/* file = NUMBER [STRING] STRING, the first string being a folder */
static void parse_file(Parser *p)
{
    int line = p->token.line, number = parse_count(p);
    Token name = expect_kind(p, TOKEN_STRING, "a file's name");
    if (p->token.kind == TOKEN_STRING)
        name = advance(p);
    if (name.length >= 2)
        *table_slot(&p->module->pool, &p->module->files, &number, sizeof number) =
            pool_string(&p->module->pool, name.text + 1, name.length - 2);
    skip_line(p, line);
}

static void parse_directive(Parser *p, Definitions *definitions)
{
    int line = p->token.line;
    (void)(accept(p, ".visible") || accept(p, ".extern") || accept(p, ".weak") || accept(p, ".common"));
    if (accept(p, ".version") || accept(p, ".target") || accept(p, ".pragma")) {
        skip_line(p, line);
    } else if (accept(p, ".address_size")) {
        expect(p, "64");
    } else if (accept(p, ".file")) {
        parse_file(p);
    } else if (accept(p, ".section")) {
        advance(p);
        skip_braces(p);
    } else if (token_is(p->token, ".entry") || token_is(p->token, ".func")) {
        note_function(p, token_is(advance(p), ".entry"), definitions);
    } else if (!parse_declaration(p)) {
        unexpected(p, "a directive that the simulator knows");
    }
}

Module *module_load(Device *device, const char *ptx)
{
    Pool pool = {0};
    Module *module = pool_alloc(&pool, sizeof *module);
    *module = (Module){.pool = pool, .dynamic_shared_alignment = 16};
    ptx = pool_string(&module->pool, ptx, strlen(ptx));
    Parser p = {.device = device, .module = module, .token = {.text = ptx, .line = 1}, .slot_count = FIXED_SLOTS};
    declare_special_registers(&p);
    advance(&p);
    if (!token_is(p.token, ".version"))
        expect(&p, ".version");
    Definitions definitions = {0};
    while (p.token.kind != TOKEN_END)
        parse_directive(&p, &definitions);
    for (int kernels = 0; kernels < 2; kernels++)
        FOR_EACH (definition, definitions)
            if (!p.failed && definition->function->is_kernel == kernels)
                parse_definition(&p, *definition);
    pool_free(&p.scratch);
    if (!p.failed)
        return module;
    module_unload(device, module);
    return NULL;
}

void module_unload(Device *device, Module *module)
{
    FOR_EACH (address, module->globals)
        device_release(device, *address);
    Pool pool = module->pool;
    pool_free(&pool);
}
