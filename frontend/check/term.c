/* Groups of terms, and terms in messages. */
#include "frontend/check/builtin.h"

#include "ir/core/explicit.h"
#include "ir/text/print.h"

#include <inttypes.h>
#include <string.h>

bool known_integer(Term term, Integer *integer)
{
    if (term.kind == TERM_INTEGER)
        *integer = term.integer;
    else if (term.kind == TERM_CONSTANT && elem_is(term.elem, CLASS_INTEGER))
        *integer = elem_is(term.elem, CLASS_SIGNED) ? (Integer)(int64_t)term.bits : (Integer)term.bits;
    else
        return false;
    return true;
}

Term term_group(Checker *cx, TermKind kind, const Term *items, int count, Value *root)
{
    Group group = {items, count, root, .height = 1, .known = !root};
    for (int i = 0; i < count && group.total <= MAX_LIST_ITEMS; i++) {
        if (is_error(items[i]))
            return ERROR_TERM;
        const Group *inner = is_group(items[i]) ? items[i].group : &(Group){0};
        group.total += 1 + inner->total;
        group.height = inner->height < group.height ? group.height : inner->height + 1;
        group.known &= is_known(items[i]);
    }
    if (group.total > MAX_LIST_ITEMS || group.height > MAX_NESTING)
        return fail(cx, "a list or tuple is limited to %d items in all, nested at most %d deep", MAX_LIST_ITEMS,
                    MAX_NESTING);
    if (!count_work(cx, count))
        return ERROR_TERM;
    return (Term){kind, root ? root->type.elem : ELEM_BOOL, .group = arena_copy(cx->arena, &group, sizeof group)};
}

static bool same_items(Checker *cx, const Group *a, const Group *b)
{
    bool same = a->count == b->count && a->root == b->root && count_work(cx, a->count);
    for (int i = 0; same && i < a->count; i++)
        same = term_same(cx, a->items[i], b->items[i]);
    return same;
}

bool term_same(Checker *cx, Term a, Term b)
{
    if (a.kind != b.kind || a.elem != b.elem)
        return false;
    switch (a.kind) {
    case TERM_ERROR:
    case TERM_NOTHING:
    case TERM_TYPE: return true;
    case TERM_INTEGER: return a.integer == b.integer;
    case TERM_FLOAT:
    case TERM_CONSTANT: return a.bits == b.bits;
    case TERM_VALUE: return a.value == b.value;
    case TERM_STRING: return count_work(cx, (int)strlen(a.string) / 64) && strcmp(a.string, b.string) == 0;
    case TERM_FUNCTION: return a.function == b.function;
    case TERM_BUILTIN: return a.builtin == b.builtin;
    case TERM_LIST:
    case TERM_TUPLE:
    case TERM_TENSOR:
    case TERM_TENSOR_LIST:
    case TERM_OBJECT:
    case TERM_FUTURE: return a.group == b.group || same_items(cx, a.group, b.group);
    }
    return false;
}

static bool same_axes(const Group *a, const Group *b)
{
    for (int i = VIEW_INDEX; i < a->count; i += VIEW_ITEMS) {
        if ((a->items[i].kind == TERM_NOTHING) != (b->items[i].kind == TERM_NOTHING))
            return false;
    }
    return true;
}

bool same_structure(Term a, Term b)
{
    if (!is_group(a) || a.kind != b.kind || a.group->count != b.group->count)
        return false;
    if (a.kind == TERM_TENSOR_LIST)
        return a.group->root == b.group->root;
    if (a.kind == TERM_OBJECT)
        return a.group->root == b.group->root && is_peer(a) == is_peer(b);
    if (a.kind != TERM_FUTURE)
        return true;
    const Value *x = future_value(a);
    const Value *y = future_value(b);
    return x && y ? type_equal(x->type, y->type) : x == y;
}

Term term_zip(Checker *cx, Term a, Term b, Combine *combine, void *context, const char *what)
{
    if (is_error(a) || is_error(b) || cx->halted)
        return ERROR_TERM;
    if (is_tile(a) && is_tile(b))
        return combine(cx, context, a, b);
    if (!is_group(a) && term_same(cx, a, b))
        return a;
    if (a.kind == TERM_TENSOR && b.kind == TERM_TENSOR &&
        (a.group->root != b.group->root || !same_axes(a.group, b.group)))
        return fail(cx,
                    "%s is chosen at run time, so it must always view the same axes of one tensor; "
                    "choose between the loaded tiles instead",
                    what);
    if (!same_structure(a, b))
        return fail(cx, "%s is %s on one path and %s on another, and the path is known only at run time", what,
                    describe(cx, a), describe(cx, b));

    Term *items = NEW_ARRAY(cx->arena, Term, a.group->count);
    for (int i = 0; i < a.group->count; i++)
        items[i] = term_zip(cx, a.group->items[i], b.group->items[i], combine, context, what);
    return term_group(cx, a.kind, items, a.group->count, a.group->root);
}

const char *integer_string(Checker *cx, Integer integer)
{
    return arena_format(cx->arena, "%s%" PRIu64, integer < 0 ? "-" : "", (uint64_t)(integer < 0 ? -integer : integer));
}

static const char *describe_tensor(Checker *cx, Term tensor)
{
    const char *name = attr_string(tensor.group->root->def, ATTR_NAME);
    const char *what = tensor.kind == TERM_TENSOR_LIST      ? "the list"
                       : tensor_is_list(tensor.group->root) ? "an item of"
                                                            : "the tensor";
    return name ? arena_format(cx->arena, "%s '%s'", what, name) : "a scratch tensor";
}

static const char *describe_future(Checker *cx, const Value *future)
{
    if (!future)
        return "the future of a store";
    return arena_format(cx->arena, "a future %s",
                        type_string(cx->arena, type_tile(future->type.elem, future->type.shape)));
}

const char *describe(Checker *cx, Term term)
{
    Arena *arena = cx->arena;
    const char *elem = elem_info[term.elem].name;
    switch (term.kind) {
    case TERM_ERROR:
    case TERM_NOTHING: return "nothing";
    case TERM_INTEGER: return arena_format(arena, "the integer %s", integer_string(cx, term.integer));
    case TERM_FLOAT: return arena_format(arena, "the float %s", scalar_string(arena, ELEM_F64, term.bits));
    case TERM_CONSTANT: return arena_format(arena, "the %s %s", elem, scalar_string(arena, term.elem, term.bits));
    case TERM_VALUE:
        return shape_of(term).rank ? arena_format(arena, "a tile %s%s", elem, shape_string(arena, shape_of(term)))
                                   : arena_format(arena, "a run-time %s", elem);
    case TERM_TYPE: return arena_format(arena, "the type %s", elem);
    case TERM_STRING: return "a string";
    case TERM_FUNCTION: return arena_format(arena, "the function '%s'", term.function->name.text);
    case TERM_BUILTIN: return arena_format(arena, "the function '%s'", term.builtin->name);
    case TERM_LIST: return arena_format(arena, "a list of %d", term.group->count);
    case TERM_TUPLE: return arena_format(arena, "a tuple of %d", term.group->count);
    case TERM_TENSOR:
    case TERM_TENSOR_LIST: return describe_tensor(cx, term);
    case TERM_OBJECT:
        return arena_format(arena, "%s%s", object_string(arena, term.group->root->def),
                            is_peer(term) ? " of a peer" : "");
    case TERM_FUTURE: return describe_future(cx, future_value(term));
    }
    return NULL;
}
