/* What a body tells of its signature.
 *
 * A pointer parameter starts an array, and the integers after it are its extents and strides, and then scalars. The
 * rank is that of a tensor view of the pointer. An array that is only gathered from has none. But cuTile assumes bounds
 * on each extent and stride that it uses, and on no scalar, which mostly leaves one rank that fits. */
#include "frontend/tileir/entry_signature.h"

typedef struct Evidence {
    bool is_used, is_bounded;
    const DecodedType *view; /* the first tensor view that starts at this pointer */
} Evidence;

/* By parameter. */
static Evidence *gather_evidence(Arena *arena, const Function *function)
{
    int count = function->body.arguments.count;
    Evidence *all = NEW_ARRAY(arena, Evidence, count);
    Evidence **about = NEW_ARRAY(arena, Evidence *, function->ids); /* of a parameter, and what `assume` makes of it */
    for (int i = 0; i < count; i++)
        about[i] = &all[i];
    FOR_EACH (each, &function->in_order) {
        const Instruction *instruction = *each;
        FOR_EACH (operand, &instruction->operands) {
            if (about[(*operand)->id])
                about[(*operand)->id]->is_used = true;
        }
        Evidence *first = instruction->operands.count ? about[instruction->operands.items[0]->id] : NULL;
        const DecodedValue *made = first && instruction->results.count ? instruction->results.items[0] : NULL;
        if (made && instruction->code == CODE_ASSUME) {
            about[made->id] = first;
            first->is_bounded |= instruction->bounds;
        }
        if (made && instruction->code == CODE_MAKE_TENSOR_VIEW && made->type->tag == TAG_TENSOR_VIEW && !first->view)
            first->view = made->type;
    }
    return all;
}

/* The ranks that the array at this pointer may have. */
static void bound_rank(DecodedValues parameters, const Evidence *evidence, int pointer, int *low, int *high)
{
    int fewest = 0, most = 0;
    for (int i = pointer + 1; i < parameters.count; i++, most++) {
        const DecodedType *type = parameters.items[i]->type;
        if ((!is_tile_of(type, TAG_I32) && !is_tile_of(type, TAG_I64)) ||
            type->inner->tag != parameters.items[pointer + 1]->type->inner->tag ||
            (evidence[i].is_used && !evidence[i].is_bounded))
            break;
        fewest = evidence[i].is_bounded ? i - pointer : fewest;
    }
    *low = (fewest + 1) / 2;
    *high = most / 2;
    const DecodedType *view = evidence[pointer].view;
    if (view && view->shape.count >= *low && view->shape.count <= *high)
        *low = *high = view->shape.count;
}

static void refuse_to_guess(Diagnostics *diagnostics, const Function *function, int pointer)
{
    report_error(diagnostics, function->span,
                 "cannot tell the arrays of '%s' from its body, which leaves open the rank of the one at parameter %d",
                 function->name, pointer + 1);
    report_note(diagnostics, (Span){0}, "list its arrays and scalars, as in --signature='x: f32[?, ?], n: i32'");
}

bool infer_arguments(Arena *arena, Diagnostics *diagnostics, const Function *function, Arguments *arguments)
{
    DecodedValues parameters = function->body.arguments;
    const Evidence *evidence = gather_evidence(arena, function);
    for (int next = 0; next < parameters.count;) {
        const DecodedType *element = parameters.items[next]->type->inner;
        Argument argument = {.elem = (Elem)(element->format ? element : element->inner)->format->elem};
        if (element->tag == TAG_POINTER) {
            int highest = 0;
            bound_rank(parameters, evidence, next, &argument.rank, &highest);
            if (argument.rank != highest || highest > MAX_RANK) {
                refuse_to_guess(diagnostics, function, next);
                return false;
            }
            argument.kind = ARGUMENT_ARRAY;
        }
        const DecodedType *view = evidence[next].view;
        for (int axis = 0; axis < argument.rank; axis++) {
            bool is_constant = view && view->shape.count == argument.rank && !evidence[next + 1 + axis].is_used;
            argument.shape[axis] = is_constant && view->shape.items[axis] >= 0 ? view->shape.items[axis] : DYNAMIC;
        }
        PUSH(arena, arguments, argument);
        next += parameter_count(&argument);
    }
    return true;
}

/* A stride whose parameter is unused is a constant: that of the array's view, or else 1 if it is the last. */
void infer_strides(Arena *arena, const Function *function, Arguments arguments)
{
    const Evidence *evidence = gather_evidence(arena, function);
    FOR_EACH (array, &arguments) {
        const DecodedType *view = evidence[array->first].view;
        for (int axis = 0; axis < array->rank && !array->has_strides; axis++) {
            int64_t *stride = &array->strides[axis];
            if (array->kind == ARGUMENT_LIST || evidence[array->first + 1 + array->rank + axis].is_used)
                *stride = DYNAMIC;
            else if (view && view->shape.count == array->rank)
                *stride = view->strides.items[axis];
            else
                *stride = axis == array->rank - 1 ? 1 : DYNAMIC;
        }
    }
}
