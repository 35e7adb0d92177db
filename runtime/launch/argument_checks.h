/* The steps of preparing a call. Each is false after a refusal. */
#ifndef TILEC_RUNTIME_LAUNCH_ARGUMENT_CHECKS_H
#define TILEC_RUNTIME_LAUNCH_ARGUMENT_CHECKS_H

#include "runtime/error.h"
#include "runtime/launch/lists.h"
#include "runtime/launch/prepare.h"

static inline const TilecParameter *parameter_at(const Call *call, int index)
{
    return &call->kernel->parameters.items[index];
}

/* A list that has only been counted, by tilec_infer, is not. */
static inline bool is_given(const Call *call, int index)
{
    const TilecArgument *argument = index < call->count ? &call->arguments[index] : NULL;
    return argument && argument->kind != TILEC_ABSENT &&
           (argument->kind != TILEC_LIST || argument->list.items || !argument->list.count);
}

static inline bool is_extent(const Call *call, int slot)
{
    return slot < call->kernel->parameters.count && parameter_at(call, slot)->role == TILEC_EXTENT;
}

/* An empty list may as well be one of numbers. */
static inline bool gives_extents(const Call *call, int index)
{
    const TilecArgument *argument = &call->arguments[index];
    return is_given(call, index) &&
           (argument->kind == TILEC_EXTENTS || (argument->kind == TILEC_LIST && !argument->list.count));
}

static inline bool is_ragged(const Call *call, const TensorSpec *spec, int axis)
{
    return parameter_at(call, spec->parameter)->is_list && axis > 0 && is_extent(call, spec->shape[axis]) &&
           parameter_at(call, spec->shape[axis])->is_list;
}

/* What the spec's argument says of one axis, or NO_EXTENT. */
static inline int64_t given_extent(const Call *call, const TensorSpec *spec, int axis)
{
    if (!is_given(call, spec->parameter))
        return NO_EXTENT;
    const TilecArgument *argument = &call->arguments[spec->parameter];
    return argument->kind == TILEC_TENSOR ? argument->tensor.shape[axis]
                                          : argument_extent(argument, axis, is_ragged(call, spec, axis));
}

/* A tensor argument, or an item of a list. */
typedef struct Operand {
    int parameter, item; /* the item of a tensor is 0 */
} Operand;

static inline const TilecTensor *operand_tensor(const Call *call, Operand operand)
{
    const TilecArgument *argument = &call->arguments[operand.parameter];
    return argument->kind == TILEC_LIST ? &argument->list.items[operand.item] : &argument->tensor;
}

/* prepare.c */

/* 'x', or 'x[3]', with the quotes. */
typedef struct OperandName {
    char text[280];
} OperandName;

OperandName operand_name(const Call *call, Operand operand) __attribute__((cold));

/* Starts a message about the call. Always false. */
bool call_refuse(const Call *call, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Ends one with a tensor's shape and strides. Always false. */
bool call_show_tensor(const Call *call, Operand operand);

/* choose_variant.c */

/* Sets the call's variant and values, and checks it. Neither facts nor tuning have a say in what is inferred. */
bool call_choose_variant(Call *call, bool inferring);

/* Computes the variant's formulas from `first` up to `end`. */
void call_evaluate(Call *call, const KernelVariant *variant, int first, int end);

/* shape_checks.c */

bool call_check_variant(Call *call);
bool call_refuse_assertion(const Call *call, const Assertion *assertion);

/* Gives a tensor, whose type and rank are set, the shape in these slots. `name` is null for scratch. */
bool call_lay_out(const Call *call, const char *name, const int *shape, TilecTensor *tensor, size_t *bytes);

/* The same for one that has its shape. */
bool call_set_strides(const Call *call, const char *name, TilecTensor *tensor, size_t *bytes);

/* list_checks.c */

/* The values of a ragged extent: those given for it, or else those of the first list that has it. */
typedef struct ItemExtents {
    const int64_t *first;
    size_t pitch; /* in bytes */
    int count;    /* or -1 if no argument tells */
    int source;   /* the parameter that does */
} ItemExtents;

ItemExtents call_item_extents(const Call *call, const KernelVariant *variant, int extent);

/* The list need not be given. */
bool call_check_list(const Call *call, const TensorSpec *spec);
bool call_lay_out_items(const Call *call, const TensorSpec *spec, TilecTensor *items);

/* steps.c */

/* Goes through the loops with nothing launched, to check their assertions and that they end. */
bool call_rehearse(Call *call);

/* placement_checks.c */

bool call_check_placement(const Call *call);

#endif
