/* The built-in functions that touch memory, or help with debugging. */
#include "frontend/check/builtin.h"

#include <string.h>

Term builtin_scratch(Checker *cx, const Call *call)
{
    if (cx->region)
        return fail(cx, "a scratch tensor lasts for the whole call, so it is made outside any grid, loop or run-time "
                        "branch");
    Term shape = call->arguments[0];
    Term type = call->arguments[1];
    Term fill = call->arguments[2];
    Term extents[MAX_RANK];
    Value *operands[MAX_RANK + 1];
    if (!check_extents(cx, shape, extents, operands) || !require_type(cx, type, "the second argument"))
        return ERROR_TERM;

    int rank = shape.group->count;
    bool filled = fill.kind != TERM_NOTHING;
    operands[rank] = filled ? coerce(cx, fill, type.elem, (Shape){0}, "the fill") : NULL;
    if (filled && !operands[rank])
        return ERROR_TERM;
    return tensor_term(cx, build_value(&cx->b, OP_SCRATCH, type_tensor(type.elem, rank), operands, rank + filled),
                       extents);
}

Term builtin_load(Checker *cx, const Call *call)
{
    return read_selection(cx, call->place, call->arguments[1], call->arguments[2]);
}

Term builtin_store(Checker *cx, const Call *call)
{
    Op *store = write_selection(cx, OP_STORE, call->place, call->arguments[1], NOTHING_TERM, call->arguments[2]);
    return store ? NOTHING_TERM : ERROR_TERM;
}

static bool require_atomic_elem(Checker *cx, const Call *call, Elem elem)
{
    Update update = (Update)call->builtin->variant;
    if (atomic_works_on(update, elem))
        return true;
    const char *types = atomic_works_on(update, ELEM_U8)    ? "types of 8 bits or more"
                        : atomic_works_on(update, ELEM_F16) ? "32- and 64-bit integers, f16, bf16, f32 and f64"
                        : atomic_works_on(update, ELEM_F64) ? "32- and 64-bit integers, f32 and f64"
                        : atomic_works_on(update, ELEM_F32) ? "32- and 64-bit integers and f32"
                                                            : "32- and 64-bit integers";
    fail(cx, "%s works on %s, but not on %s", call->builtin->name, types, elem_info[elem].name);
    return false;
}

Term builtin_atomic(Checker *cx, const Call *call)
{
    enum { VALUE, MASK, ORDER, SCOPE };
    Update update = (Update)call->builtin->variant;
    bool compares = update == UPDATE_CAS;
    const Term *arguments = call->arguments + 1 + compares;
    if (!require_atomic_elem(cx, call, call->place.source.elem))
        return ERROR_TERM;
    if (arguments[ORDER].kind != TERM_NOTHING && !atomic_takes_ordering(update, (Ordering)arguments[ORDER].integer))
        return fail(cx, "the order of %s is relaxed or %s", call->builtin->name,
                    update == UPDATE_LOAD ? "acquire" : "release");
    bool orders = arguments[ORDER].kind != TERM_NOTHING && arguments[ORDER].integer != ORDERING_RELAXED;
    if (call->place.source.kind == TERM_OBJECT && (orders || arguments[SCOPE].kind != TERM_NOTHING))
        return fail(cx,
                    "an atomic on a buffer is relaxed, and takes no scope; order roles with a barrier or a channel");
    Term value = arguments[VALUE].kind == TERM_NOTHING && update == UPDATE_LOAD
                     ? term_constant(call->place.source.elem, 0)
                     : arguments[VALUE];
    Op *op = write_selection(cx, OP_ATOMIC, call->place, value, compares ? call->arguments[1] : NOTHING_TERM,
                             arguments[MASK]);
    if (!op)
        return ERROR_TERM;

    attr_set(cx->b.kernel, op, ATTR_UPDATE, update);
    if (arguments[ORDER].kind != TERM_NOTHING && op->kind == OP_ATOMIC)
        attr_set(cx->b.kernel, op, ATTR_ORDERING, (int64_t)arguments[ORDER].integer);
    if (arguments[SCOPE].kind != TERM_NOTHING)
        attr_set(cx->b.kernel, op, ATTR_SCOPE, (int64_t)arguments[SCOPE].integer);
    return update == UPDATE_STORE ? NOTHING_TERM : term_value(build_reshape(&cx->b, result(op, 0), call->place.shape));
}

typedef struct Line {
    Text text;
    Values values;
} Line;

static void print_term(Checker *cx, Line *line, Term term);

static void print_sequence(Checker *cx, Line *line, Term sequence)
{
    text_put(&line->text, sequence.kind == TERM_LIST ? "[" : "(");
    for (int i = 0; i < sequence.group->count && count_work(cx, 1); i++) {
        text_put(&line->text, i ? ", " : "");
        print_term(cx, line, sequence.group->items[i]);
    }
    text_put(&line->text, sequence.kind == TERM_LIST ? "]" : ")");
}

static void print_term(Checker *cx, Line *line, Term term)
{
    if (term.kind == TERM_STRING) {
        for (const char *c = term.string; *c && count_work(cx, 1); c++)
            text_append(&line->text, *c == '%' ? "%%" : c, *c == '%' ? 2 : 1);
    } else if (term.kind == TERM_INTEGER) {
        text_put(&line->text, integer_string(cx, term.integer));
    } else if (is_tile(term)) {
        text_put(&line->text, "%v");
        PUSH(cx->arena, &line->values, materialize(cx, term));
    } else if (term.kind == TERM_TYPE) {
        text_put(&line->text, elem_info[term.elem].name);
    } else if (is_sequence(term)) {
        print_sequence(cx, line, term);
    } else {
        require_tile(cx, term, "print");
    }
}

Term builtin_print(Checker *cx, const Call *call)
{
    Line line = {.text.arena = cx->arena};
    for (int i = 0; i < call->count; i++) {
        text_put(&line.text, i ? " " : "");
        print_term(cx, &line, call->arguments[i]);
    }
    Op *op = build_op(&cx->b, OP_PRINT, line.values.items, line.values.count);
    attr_set_string(cx->b.kernel, op, ATTR_TEXT, text_string(&line.text));
    return NOTHING_TERM;
}

void emit_assert(Checker *cx, Term condition, const char *why)
{
    if (is_const_bool(condition, false))
        fail(cx, "assertion failed: %s", why);
    else if (condition.kind == TERM_VALUE && count_work(cx, (int)strlen(why) / 16))
        attr_set_string(cx->b.kernel, build_op(&cx->b, OP_ASSERT, OPERANDS(condition.value)), ATTR_TEXT, why);
}

Term builtin_assert(Checker *cx, const Call *call)
{
    Term why = call->arguments[1];
    if (!require_class(cx, call->arguments[0], CLASS_BOOLEAN, "assert"))
        return ERROR_TERM;
    if (why.kind != TERM_STRING && why.kind != TERM_NOTHING)
        return fail(cx, "an assert's reason must be a string, but it is %s", describe(cx, why));
    emit_assert(cx, all_of(cx, call->arguments[0]),
                why.kind == TERM_STRING ? why.string : span_excerpt(cx->arena, cx->b.span));
    return NOTHING_TERM;
}
