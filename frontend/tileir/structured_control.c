/* Loops and branches. In Tile IR an arm of an `if` may end in `break`, `continue` or `return`; tilec's IR has no jumps.
 *
 * Where only one arm goes on, what follows the `if` moves into that arm. Otherwise the `if` also gives whether it
 * jumped, and a second one guards what follows. Either way each instruction is translated once:
 *
 *     if c { a; break }  rest                 becomes      if c { a } else { rest }
 *     if c { if d { break } }  rest           becomes      if !(c && d) { rest } */
#include "frontend/tileir/translator.h"

#include <string.h>

/* How a sequence ends. */
typedef struct Outcome {
    const Binding *yielded; /* for the results of its `if`; null if it always jumps */
    const Binding *passed;  /* for the results of the loop; null if it never jumps */
    Value *jumped;          /* if it may do either */
    Value *again;           /* if it jumps: whether by `continue` */
} Outcome;

/* The instructions of a sequence from one on, and the results for which it yields. */
typedef struct Rest {
    const Sequence *sequence;
    int next;
    DecodedValues results;
} Rest;

/* An `if` whose arms have been filled, and yield nothing yet. */
typedef struct Join {
    Op *branch;
    Values yields[2];
} Join;

static bool is_same_type(const DecodedType *a, const DecodedType *b)
{
    bool same = a->tag == b->tag && a->shape.count == b->shape.count;
    for (int axis = 0; same && a != b && axis < a->shape.count; axis++)
        same = a->shape.items[axis] == b->shape.items[axis];
    return same && (!a->inner || is_same_type(a->inner, b->inner));
}

/* Whether the values from `first` on have the types of the results. */
static bool expect_types(Translator *t, DecodedValues values, int first, DecodedValues results)
{
    bool same = values.count == first + results.count;
    for (int i = 0; same && i < results.count; i++)
        same = is_same_type(values.items[first + i]->type, results.items[i]->type);
    if (!same)
        invalid(t, "passes on values of the wrong number or types");
    return !t->failed;
}

static const Binding *operands_for(Translator *t, int first, DecodedValues results)
{
    Binding *bindings = NEW_ARRAY(t->arena, Binding, results.count + 1);
    DecodedValues operands = t->instruction->operands;
    for (int i = 0, count = expect_types(t, operands, first, results) ? results.count : 0; i < count; i++)
        bindings[i] = t->bindings[operands.items[first + i]->id];
    return bindings;
}

static void bind_all(Translator *t, DecodedValues values, int first, const Binding *bindings)
{
    for (int i = first; i < values.count && !t->failed; i++)
        t->bindings[values.items[i]->id] = bindings[i - first];
}

static DecodedValues loop_results(const Translator *t)
{
    return t->loop ? t->loop->results : (DecodedValues){0};
}

static Value *has_jumped(Translator *t, Outcome outcome)
{
    return outcome.passed && outcome.yielded ? outcome.jumped : build_bool(&t->b, !outcome.yielded);
}

static Value *join_values(Translator *t, Join *join, Value *const *sides)
{
    for (int arm = 0; arm < 2; arm++)
        PUSH(t->arena, &join->yields[arm], sides[arm]);
    return op_add_result(t->b.kernel, join->branch, sides[0]->type);
}

/* A null flag means nothing on its arm. */
static Value *join_flags(Translator *t, Join *join, Value *yes, Value *no)
{
    uint64_t truth[2] = {0};
    bool known = (!yes || constant_bits(yes, &truth[0])) && (!no || constant_bits(no, &truth[1]));
    if (known && (!yes || !no || truth[0] == truth[1]))
        return build_bool(&t->b, truth[0] || truth[1]);
    if (known)
        return truth[0] ? operand(join->branch, 0) : build_unary(&t->b, OP_NOT, operand(join->branch, 0));
    Builder ahead = builder_before(t->b.kernel, join->branch);
    return join_values(t, join,
                       (Value *[]){yes ? yes : build_bool(&ahead, false), no ? no : build_bool(&ahead, false)});
}

/* An arm that has no such values gives zeros. */
static const Binding *join_bindings(Translator *t, Join *join, DecodedValues results, const Binding *yes,
                                    const Binding *no)
{
    if (!yes && !no)
        return NULL;
    count_translated(t, results.count);
    Binding *joined = NEW_ARRAY(t->arena, Binding, results.count + 1);
    for (int i = 0; i < results.count && !t->failed; i++) {
        const DecodedType *type = results.items[i]->type;
        Binding sides[2] = {yes ? yes[i] : (Binding){0}, no ? no[i] : (Binding){0}};
        joined[i] = sides[0];
        if (memcmp(&sides[0], &sides[1], sizeof *sides) == 0)
            continue;
        Value *packed[2];
        for (int arm = 0; arm < 2; arm++) {
            t->b.block = join->branch->regions[arm];
            packed[arm] = pack_binding(t, type, sides[arm]);
        }
        t->b.block = join->branch->block;
        joined[i] = unpack_binding(t, type, join_values(t, join, packed));
    }
    return joined;
}

/* Closes the arms, and leaves the builder after the branch. */
static Outcome join_outcomes(Translator *t, Op *branch, const Outcome *arms, DecodedValues results)
{
    Join join = {.branch = branch};
    t->b.block = branch->block;
    t->b.span = branch->span;
    Outcome joined = {.yielded = join_bindings(t, &join, results, arms[0].yielded, arms[1].yielded)};
    joined.passed = join_bindings(t, &join, loop_results(t), arms[0].passed, arms[1].passed);
    if (joined.passed)
        joined.again = join_flags(t, &join, arms[0].again, arms[1].again);
    if (joined.passed && joined.yielded) {
        t->b.before = branch;
        Value *yes = has_jumped(t, arms[0]), *no = has_jumped(t, arms[1]);
        t->b.before = NULL;
        joined.jumped = join_flags(t, &join, yes, no);
    }
    for (int arm = 0; arm < 2; arm++) {
        Builder end = builder_at_end(t->b.kernel, branch->regions[arm]);
        build_op(&end, OP_YIELD, join.yields[arm].items, join.yields[arm].count);
    }
    return joined;
}

static Outcome translate_sequence(Translator *t, Rest rest);

/* The outcome of what has been translated, followed by the rest. */
static Outcome go_on(Translator *t, const Instruction *branch, Outcome first, Rest rest)
{
    if (!first.yielded)
        return first;
    bind_all(t, branch->results, 0, first.yielded);
    if (!first.passed)
        return translate_sequence(t, rest);
    Op *guard = build_op(&t->b, OP_IF, OPERANDS(build_unary(&t->b, OP_NOT, first.jumped)));
    t->b.block = guard->regions[0];
    Outcome arms[2] = {translate_sequence(t, rest), {.passed = first.passed, .again = first.again}};
    return join_outcomes(t, guard, arms, rest.results);
}

/* With `rest`, that goes into the one arm that yields. */
static Outcome translate_arms(Translator *t, const Instruction *instruction, const Rest *rest)
{
    Value *condition = tile_of(t, instruction->operands.items[0], CLASS_BOOLEAN);
    Op *branch = build_op(&t->b, OP_IF, OPERANDS(condition));
    if (instruction->regions[0]->arguments.count || instruction->regions[1]->arguments.count)
        invalid(t, "has a region with arguments");
    Outcome arms[2];
    for (int arm = 0; arm < 2; arm++) {
        t->b.block = branch->regions[arm];
        arms[arm] = translate_sequence(t, (Rest){instruction->regions[arm], 0, instruction->results});
        if (rest)
            arms[arm] = go_on(t, instruction, arms[arm], *rest);
    }
    return join_outcomes(t, branch, arms, rest ? rest->results : instruction->results);
}

static Outcome translate_jump(Translator *t, const Instruction *jump)
{
    if (jump->code == CODE_RETURN && t->loop)
        unsupported(t, "a 'return' inside a loop");
    if (t->in_fold && !t->loop)
        invalid(t, "leaves the function of a reduction or scan");
    if (jump->code != CODE_RETURN && (!t->loop || (jump->code == CODE_BREAK && t->loop->code == CODE_FOR)))
        invalid(t, "stands outside a loop that it could leave");
    return (Outcome){.passed = operands_for(t, 0, loop_results(t)),
                     .again = build_bool(&t->b, jump->code == CODE_CONTINUE)};
}

static Outcome translate_instructions(Translator *t, Rest rest)
{
    while (rest.next < rest.sequence->instructions.count && !t->failed) {
        const Instruction *next = t->instruction = rest.sequence->instructions.items[rest.next++];
        t->b.span = next->span;
        if (next->code == CODE_YIELD)
            return (Outcome){.yielded = operands_for(t, 0, rest.results)};
        if (next->info->kind == OP_YIELD)
            return translate_jump(t, next);
        if (next->code != CODE_IF)
            translate_instruction(t, next);
        else if (!next->regions[0]->yields || !next->regions[1]->yields)
            return translate_arms(t, next, &rest);
        else if (next->regions[0]->jumps || next->regions[1]->jumps)
            return go_on(t, next, translate_arms(t, next, NULL), rest);
        else
            bind_all(t, next->results, 0, translate_arms(t, next, NULL).yielded);
    }
    if (rest.results.count)
        invalid(t, "has results, but no 'else'");
    return (Outcome){.yielded = NEW_ARRAY(t->arena, Binding, rest.results.count + 1)};
}

/* Each early exit nests what follows it, so this depth is not the bytecode's. */
static Outcome translate_sequence(Translator *t, Rest rest)
{
    if (++t->depth > MAX_CONTROL_DEPTH)
        unsupported(t, "loops, branches and early exits that nest more than %d deep", MAX_CONTROL_DEPTH);
    Outcome outcome = translate_instructions(t, rest);
    t->depth--;
    return outcome;
}

void translate_misplaced(Translator *t, const Instruction *instruction)
{
    (void)instruction;
    invalid(t, "cannot stand here");
}

/* Of a loop or the function, which every path must leave by a jump. Null after a fault. */
static const Binding *translate_jumping(Translator *t, const Instruction *loop, const Sequence *body, Value **again)
{
    const Instruction *outer = t->loop;
    t->loop = loop;
    Outcome outcome = translate_sequence(t, (Rest){.sequence = body});
    t->loop = outer;
    t->instruction = loop;
    t->b.span = loop ? loop->span : t->function->span;
    if (outcome.yielded)
        invalid(t, "ends in a 'yield'");
    *again = outcome.again;
    return t->failed ? NULL : outcome.passed;
}

void translate_body(Translator *t)
{
    translate_jumping(t, NULL, &t->function->body, &(Value *){0});
}

const Binding *translate_region(Translator *t, const Sequence *region, DecodedValues results)
{
    const Instruction *outer = t->loop;
    t->loop = NULL;
    Outcome outcome = translate_sequence(t, (Rest){region, 0, results});
    t->loop = outer;
    return t->failed ? NULL : outcome.yielded;
}

static void pack_all(Translator *t, DecodedValues results, const Binding *bindings, Values *packed)
{
    for (int i = 0; i < results.count && !t->failed; i++) {
        Value *value = pack_binding(t, results.items[i]->type, bindings[i]);
        if (value)
            PUSH(t->arena, packed, value);
    }
}

/* `operands` are those ahead of what the loop carries. */
static void build_loop(Translator *t, const Instruction *instruction, Values operands)
{
    Kernel *kernel = t->b.kernel;
    const Sequence *body = instruction->regions[0];
    DecodedValues results = instruction->results;
    int counts = instruction->code == CODE_FOR, leading = operands.count;
    pack_all(t, results, operands_for(t, counts ? leading : 0, results), &operands);
    if (!expect_types(t, body->arguments, counts, results))
        return;

    Op *loop = build_op(&t->b, instruction->info->kind, operands.items, operands.count);
    t->b.block = loop->regions[0];
    if (counts) {
        Value *variable = block_add_argument(kernel, t->b.block, type_scalar(ELEM_I64));
        const DecodedValue *decoded = body->arguments.items[0];
        bind_tile(t, decoded, build_convert(&t->b, variable, tile_type(t, decoded->type).elem));
    }
    for (int i = 0, slot = leading; i < results.count; i++) {
        const DecodedType *type = results.items[i]->type;
        if (type->tag == TAG_TOKEN)
            continue;
        Type carried = operand(loop, slot++)->type;
        t->bindings[body->arguments.items[counts + i]->id] =
            unpack_binding(t, type, block_add_argument(kernel, t->b.block, carried));
        t->bindings[results.items[i]->id] = unpack_binding(t, type, op_add_result(kernel, loop, carried));
    }

    Value *again = NULL;
    const Binding *passed = translate_jumping(t, instruction, body, &again);
    Values yields = {0};
    if (passed && !counts)
        PUSH(t->arena, &yields, again);
    pack_all(t, results, passed, &yields);
    build_op(&t->b, OP_YIELD, yields.items, yields.count);
    t->b.block = loop->block;
}

void translate_for(Translator *t, const Instruction *instruction)
{
    enum { BOUNDS = 3, UNSIGNED_BOUNDS = 1 };
    if (!expect_counts(t, BOUNDS + instruction->results.count, instruction->results.count))
        return;
    Values bounds = {0};
    for (int i = 0; i < BOUNDS; i++) {
        Value *bound = integer_of(t, instruction->operands.items[i], !(instruction->flags & UNSIGNED_BOUNDS));
        if (bound->type.elem == ELEM_U64)
            unsupported(t, "a 'for' with unsigned bounds of 64 bits");
        PUSH(t->arena, &bounds, build_convert(&t->b, bound, ELEM_I64));
    }
    build_loop(t, instruction, bounds);
}

/* One that never continues is how cuTile inlines a function that returns early, and needs no loop. */
void translate_loop(Translator *t, const Instruction *instruction)
{
    const Sequence *body = instruction->regions[0];
    if (body->continues) {
        Values enter = {0};
        PUSH(t->arena, &enter, build_bool(&t->b, true));
        build_loop(t, instruction, enter);
    } else if (expect_types(t, body->arguments, 0, instruction->results)) {
        bind_all(t, body->arguments, 0, operands_for(t, 0, instruction->results));
        bind_all(t, instruction->results, 0, translate_jumping(t, instruction, body, &(Value *){0}));
    }
}
