/* The shapes of a list's items. On a ragged axis, item i of each list has value i of the extent. On any other, all
 * items have the extent's one value. */
#include "runtime/launch/argument_checks.h"

#include <inttypes.h>

ItemExtents call_item_extents(const Call *call, const KernelVariant *variant, int extent)
{
    if (gives_extents(call, extent)) {
        TilecExtents given = call->arguments[extent].extents;
        return (ItemExtents){given.items, sizeof *given.items, given.count, extent};
    }
    FOR_EACH (spec, &variant->specs) {
        for (int axis = 1; axis < spec->rank && is_given(call, spec->parameter); axis++) {
            if (spec->shape[axis] != extent || !is_ragged(call, spec, axis))
                continue;
            TilecList list = call->arguments[spec->parameter].list;
            return (ItemExtents){list.count ? &list.items->shape[axis - 1] : NULL, sizeof *list.items, list.count,
                                 spec->parameter};
        }
    }
    return (ItemExtents){.count = -1};
}

/* The extents that the items must have on one axis of the list. */
static ItemExtents wanted_extents(const Call *call, const TensorSpec *spec, int axis)
{
    if (is_ragged(call, spec, axis))
        return call_item_extents(call, call->variant, spec->shape[axis]);
    return (ItemExtents){.first = (const int64_t *)&call->slots[spec->shape[axis]]};
}

static int64_t extent_at(ItemExtents extents, int item)
{
    return *(const int64_t *)((const char *)extents.first + (size_t)item * extents.pitch);
}

static bool refuse_item(const Call *call, const TensorSpec *spec, int axis, int item, ItemExtents wanted)
{
    Operand operand = {spec->parameter, item};
    const TilecTensor *tensor = operand_tensor(call, operand);
    int slot = spec->shape[axis];
    call_refuse(call, "%s has shape ", operand_name(call, operand).text);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", but axis %d must be ", axis - 1);
    if (is_ragged(call, spec, axis))
        error_append(call->error, "%s[%d] = %" PRId64 ", as %s%s", parameter_at(call, slot)->name, item,
                     extent_at(wanted, item), wanted.source == slot ? "given" : "in ",
                     wanted.source == slot ? "" : operand_name(call, (Operand){wanted.source, item}).text);
    else if (is_extent(call, slot))
        error_append(call->error, "%s = %" PRId64 " in every item; 'each %s' would let them differ",
                     parameter_at(call, slot)->name, extent_at(wanted, item), parameter_at(call, slot)->name);
    else
        error_append(call->error, "%" PRId64, extent_at(wanted, item));
    return false;
}

static bool check_ragged_extent(const Call *call, const TensorSpec *spec, int slot, ItemExtents wanted)
{
    const char *name = parameter_at(call, slot)->name;
    int64_t length = (int64_t)call->slots[spec->shape[0]];
    if (wanted.count < 0)
        return call_refuse(call, "the extent '%s' needs a value for each item: give those, or a list that has it",
                           name);
    if (wanted.count != length)
        return call_refuse(call, "'%s' has %" PRId64 " items, but '%s' gives %d values of '%s'",
                           parameter_at(call, spec->parameter)->name, length, parameter_at(call, wanted.source)->name,
                           wanted.count, name);
    int64_t total = 0;
    for (int i = 0; i < wanted.count; i++)
        if (__builtin_add_overflow(total, extent_at(wanted, i), &total))
            return call_refuse(call, "the values of '%s' add up to 2^63 or more", name);
    return (uint64_t)total == call->slots[slot] ||
           call_refuse(call, "the values of '%s' add up to %" PRId64 ", but another argument makes it %" PRIu64, name,
                       total, call->slots[slot]);
}

static bool check_length(const Call *call, const TensorSpec *spec)
{
    const char *name = parameter_at(call, spec->parameter)->name;
    int slot = spec->shape[0];
    int64_t length = (int64_t)call->slots[slot], given = given_extent(call, spec, 0);
    if (given != NO_EXTENT && given != length)
        return call_refuse(call, "'%s' has %" PRId64 " items, but must have %s%s%" PRId64, name, given,
                           is_extent(call, slot) ? parameter_at(call, slot)->name : "",
                           is_extent(call, slot) ? " = " : "", length);
    return (length >= 0 && length <= TILEC_MAX_ITEMS) ||
           call_refuse(call, "'%s' would have %" PRId64 " items, and a list has from 0 to %d", name, length,
                       TILEC_MAX_ITEMS);
}

bool call_check_list(const Call *call, const TensorSpec *spec)
{
    if (!check_length(call, spec))
        return false;
    TilecList list = is_given(call, spec->parameter) ? call->arguments[spec->parameter].list : (TilecList){0};
    for (int axis = 1; axis < spec->rank; axis++) {
        ItemExtents wanted = wanted_extents(call, spec, axis);
        if (is_ragged(call, spec, axis) && !check_ragged_extent(call, spec, spec->shape[axis], wanted))
            return false;
        for (int i = 0; i < list.count; i++)
            if (list.items[i].shape[axis - 1] != extent_at(wanted, i))
                return refuse_item(call, spec, axis, i, wanted);
    }
    return true;
}

bool call_lay_out_items(const Call *call, const TensorSpec *spec, TilecTensor *items)
{
    const TilecParameter *parameter = parameter_at(call, spec->parameter);
    ItemExtents wanted[TILEC_MAX_RANK] = {0};
    for (int axis = 1; axis < spec->rank; axis++)
        wanted[axis] = wanted_extents(call, spec, axis);
    for (int i = 0; i < (int)call->slots[spec->shape[0]]; i++) {
        size_t bytes = 0;
        items[i] = (TilecTensor){.type = parameter->type, .rank = parameter->rank};
        for (int axis = 1; axis < spec->rank; axis++)
            items[i].shape[axis - 1] = extent_at(wanted[axis], i);
        if (!call_set_strides(call, parameter->name, &items[i], &bytes))
            return false;
    }
    return true;
}
