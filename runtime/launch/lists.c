#include "runtime/launch/lists.h"

#include "runtime/launch/strided.h"

TilecList argument_tensors(const TilecArgument *argument)
{
    if (argument->kind == TILEC_LIST && argument->list.items)
        return argument->list;
    return (TilecList){&argument->tensor, argument->kind == TILEC_TENSOR};
}

static int64_t add_extent(int64_t total, int64_t extent)
{
    return __builtin_add_overflow(total, extent, &total) ? INT64_MAX : total;
}

int64_t argument_extent(const TilecArgument *argument, int axis, bool ragged)
{
    if (argument->kind == TILEC_TENSOR)
        return axis < argument->tensor.rank ? argument->tensor.shape[axis] : NO_EXTENT;
    if (argument->kind != TILEC_LIST)
        return NO_EXTENT;
    if (axis == 0)
        return argument->list.count;
    TilecList list = argument_tensors(argument);
    if (!ragged)
        return list.count > 0 && axis <= list.items[0].rank ? list.items[0].shape[axis - 1] : NO_EXTENT;
    int64_t total = 0;
    for (int i = 0; i < list.count; i++)
        total = add_extent(total, axis <= list.items[i].rank ? list.items[i].shape[axis - 1] : 0);
    return total;
}

int64_t extents_total(TilecExtents extents)
{
    int64_t total = 0;
    for (int i = 0; i < extents.count; i++)
        total = add_extent(total, extents.items[i]);
    return total;
}

/* Nothing of an empty item is accessed, so only the extents that it does have count. */
static bool item_satisfies(const TilecTensor *item, TilecFacts facts)
{
    enum { ROUND_NUMBER = 16 };
    if (!strided_is_empty(item))
        return strided_satisfies(item, facts);
    TilecTensor like = {.type = item->type, .rank = item->rank};
    for (int axis = 0; axis < item->rank; axis++) {
        like.shape[axis] = item->shape[axis] ? item->shape[axis] : ROUND_NUMBER;
        like.strides[axis] = axis == facts.contiguous ? 1 : ROUND_NUMBER;
    }
    return strided_satisfies(&like, facts);
}

int list_unsatisfying_item(TilecList list, TilecFacts facts)
{
    for (int i = 0; i < list.count; i++)
        if (!item_satisfies(&list.items[i], facts))
            return i;
    return -1;
}

/* `bounded` also says that the length, and each extent that the items share, is positive. */
bool list_satisfies(TilecList list, TilecFacts facts)
{
    bool has_elements = false;
    for (int i = 0; i < list.count && !has_elements; i++)
        has_elements = !strided_is_empty(&list.items[i]);
    return (has_elements || !facts.bounded) && list_unsatisfying_item(list, facts) < 0;
}

/* Null if there is none, or if the items are not alike. */
static const TilecTensor *largest_item(TilecList list)
{
    const TilecTensor *largest = NULL;
    double most = -1;
    for (int i = 0; list.items && i < list.count; i++) {
        const TilecTensor *item = &list.items[i];
        if (item->type != list.items->type || !tilec_type_name(item->type) || item->rank != list.items->rank ||
            item->rank < 0 || item->rank > TILEC_MAX_RANK)
            return NULL;
        double elements = 1;
        for (int axis = 0; axis < item->rank; axis++)
            elements *= (double)item->shape[axis];
        largest = elements > most ? item : largest;
        most = elements > most ? elements : most;
    }
    return largest;
}

/* Takes the facts of the largest item, and keeps as much of each as the rest allow. */
TilecFacts tilec_list_facts(TilecList list)
{
    enum { LEAST_ALIGNMENT = 4 };
    TilecFacts facts = {.contiguous = -1};
    const TilecTensor *largest = largest_item(list);
    if (!largest)
        return facts;
    TilecFacts best = tilec_tensor_facts(largest);
    facts.bounded = list_satisfies(list, (TilecFacts){.contiguous = -1, .bounded = true});
    if (!list_satisfies(list, (TilecFacts){.contiguous = best.contiguous}))
        return facts;
    facts.contiguous = best.contiguous;
    for (int aligned = best.aligned; aligned >= LEAST_ALIGNMENT && !facts.aligned; aligned /= 2)
        facts.aligned = list_satisfies(list, (TilecFacts){facts.contiguous, .aligned = aligned}) ? aligned : 0;
    facts.whole = facts.aligned && list_satisfies(list, (TilecFacts){facts.contiguous, facts.aligned, .whole = true});
    return facts;
}
