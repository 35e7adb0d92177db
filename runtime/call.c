/* Holds arguments against a kernel's description.
 *
 * A shape may depend on a knob that was chosen from a list, so shapes are compared only once a variant has been
 * picked. Until then an extent has the value of the first axis that names it. */
#include "runtime/call.h"

#include "runtime/distance.h"
#include "runtime/error.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const uint64_t unbound = UINT64_MAX;

static const TilecParameter *parameter_at(const Call *call, int index)
{
    return &call->kernel->parameters.items[index];
}

static bool is_given(const Call *call, int index)
{
    return index < call->count && call->arguments[index].kind != TILEC_ABSENT;
}

static bool is_extent(const Call *call, int slot)
{
    return slot < call->kernel->parameters.count && parameter_at(call, slot)->role == TILEC_EXTENT;
}

/* Starts a message about the call. Always false. */
static __attribute__((format(printf, 2, 3), cold)) bool refuse(const Call *call, const char *format, ...)
{
    error_set(call->error, "%s: ", call->kernel->name);
    va_list arguments;
    va_start(arguments, format);
    error_vappend(call->error, format, arguments);
    va_end(arguments);
    return false;
}

/* Ends one with the tensor's shape and strides. Always false. */
static bool show_tensor(const Call *call, int index)
{
    const TilecTensor *tensor = call_tensor(call, index);
    error_append(call->error, "; '%s' has shape ", parameter_at(call, index)->name);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", strides ");
    error_append_list(call->error, tensor->strides, tensor->rank);
    error_append(call->error, " and address 0x%" PRIx64, tensor->address);
    return false;
}

static bool take_tensor(const Call *call, int index)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecTensor *tensor = call_tensor(call, index);
    if (call->arguments[index].kind != TILEC_TENSOR)
        return refuse(call, "'%s' must be a tensor, not a number", parameter->name);
    if (tensor->type != parameter->type) {
        const char *name = tilec_type_name(tensor->type);
        return refuse(call, "'%s' holds %s, but must hold %s", parameter->name, name ? name : "an unknown type",
                      tilec_type_name(parameter->type));
    }
    if (tensor->rank != parameter->rank)
        return refuse(call, "'%s' has rank %d, but its shape must have rank %d", parameter->name, tensor->rank,
                      parameter->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return refuse(call, "axis %d of '%s' has the negative extent %" PRId64, axis, parameter->name,
                          tensor->shape[axis]);
    return true;
}

static bool take_number(Call *call, int index)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecArgument *argument = &call->arguments[index];
    const NumberType *type = &number_types[parameter->type];
    uint64_t bits = argument->unsigned_integer;
    if (argument->kind == TILEC_REAL) {
        call->slots[index] = number_convert(parameter->type, TILEC_F64, bits);
        return type->digits ||
               refuse(call, "'%s' is %s, so it cannot take the float %g", parameter->name, type->name, argument->real);
    }
    if (argument->kind != TILEC_INTEGER && argument->kind != TILEC_UNSIGNED)
        return refuse(call, "'%s' must be a number, not a tensor", parameter->name);

    bool negative = argument->kind == TILEC_INTEGER && argument->integer < 0;
    uint64_t converted = call->slots[index] = number_convert(parameter->type, negative ? TILEC_I64 : TILEC_U64, bits);
    if (negative && parameter->role == TILEC_EXTENT)
        return refuse(call, "the extent '%s' is %" PRId64 ", but cannot be negative", parameter->name,
                      argument->integer);
    if (type->digits || (converted == bits && negative == (type->is_signed && (int64_t)bits < 0)))
        return true;
    return refuse(call, "'%s' is %s, which cannot hold %s%" PRIu64, parameter->name, type->name, negative ? "-" : "",
                  negative ? -bits : bits);
}

/* When `inferring`, tensors may be absent. */
static bool take_arguments(Call *call, bool inferring)
{
    int count = call->kernel->parameters.count;
    if (call->count > count || (inferring && call->count < count))
        return refuse(call, "there are %d arguments for %d parameters and extents", call->count, count);
    for (int i = 0; i < count; i++) {
        const TilecParameter *parameter = parameter_at(call, i);
        bool is_tensor = parameter_is_tensor(parameter);
        if (is_given(call, i)) {
            if (!(is_tensor ? take_tensor(call, i) : take_number(call, i)))
                return false;
        } else if (parameter->role == TILEC_SCALAR || (is_tensor && !inferring)) {
            return refuse(call, "the %s '%s' was not given", is_tensor ? "tensor" : "scalar", parameter->name);
        }
    }
    return true;
}

static bool bind_extents(Call *call, const KernelVariant *variant)
{
    int count = call->kernel->parameters.count;
    for (int i = count - 1; i >= 0 && is_extent(call, i); i--)
        if (!is_given(call, i))
            call->slots[i] = unbound;
    FOR_EACH (demand, &variant->demands) {
        if (!is_given(call, demand->parameter))
            continue;
        const TilecTensor *tensor = call_tensor(call, demand->parameter);
        for (int axis = 0; axis < tensor->rank; axis++)
            if (is_extent(call, demand->shape[axis]) && call->slots[demand->shape[axis]] == unbound)
                call->slots[demand->shape[axis]] = (uint64_t)tensor->shape[axis];
    }
    for (int i = 0; i < count; i++)
        if (is_extent(call, i) && call->slots[i] == unbound)
            return refuse(call, "the extent '%s' is unbound: give its value, or a tensor whose shape names it",
                          parameter_at(call, i)->name);
    return true;
}

static void evaluate(Call *call, const KernelVariant *variant)
{
    uint64_t *result = &call->slots[call->kernel->parameters.count];
    FOR_EACH (formula, &variant->formulas) {
        const int *from = formula->operands;
        if (formula->kind == FORMULA_CONST)
            *result++ = formula->bits;
        else if (formula->kind == FORMULA_SM_COUNT)
            *result++ = (uint64_t)call->sm_count;
        else
            *result++ = number_evaluate(formula->kind, formula->to, formula->from,
                                        (uint64_t[]){call->slots[from[0]], call->slots[from[1]], call->slots[from[2]]});
    }
}

/* How many of the variant's first choices agree with the values. */
static int choices_met(const Call *call, const KernelVariant *variant)
{
    int met = 0;
    FOR_EACH (choice, &variant->choices) {
        if ((int64_t)call->slots[choice->wanted] != choice->compiled)
            break;
        met++;
    }
    return met;
}

/* Whether the evaluated variant's scratch tensors are bounded where it relies on that. */
static bool scratch_suits(const Call *call, const KernelVariant *variant)
{
    FOR_EACH (scratch, &variant->scratch) {
        if (!scratch->bounded)
            continue;
        TilecTensor tensor = {.type = scratch->type, .rank = scratch->rank};
        size_t bytes = 0;
        for (int axis = 0; axis < tensor.rank; axis++)
            if ((tensor.shape[axis] = (int64_t)call->slots[scratch->shape[axis]]) < 1)
                return false;
        if (!strided_pad(&tensor, &bytes) ||
            !strided_satisfies(&tensor, (TilecFacts){.contiguous = -1, .bounded = true}))
            return false;
    }
    return true;
}

static const Demand *unmet_demand(const Call *call, const KernelVariant *variant)
{
    FOR_EACH (demand, &variant->demands)
        if (!strided_satisfies(call_tensor(call, demand->parameter), demand->facts))
            return demand;
    return NULL;
}

static bool refuse_facts(const Call *call, const Demand *demand)
{
    TilecFacts facts = demand->facts;
    refuse(call, "no variant was compiled for these arguments: the last one needs '%s' with",
           parameter_at(call, demand->parameter)->name);
    if (facts.contiguous >= 0)
        error_append(call->error, " axis %d contiguous%s", facts.contiguous, facts.aligned || facts.bounded ? "," : "");
    if (facts.aligned)
        error_append(call->error, " rows aligned to %d bytes%s%s", facts.aligned, facts.whole ? " at both ends" : "",
                     facts.bounded ? "," : "");
    if (facts.bounded)
        error_append(call->error, " extents in 1..2^30 and strides in 1..2^40 bytes");
    return show_tensor(call, demand->parameter);
}

/* The variant's value for a knob that stands at `position` among its choices, or null. */
static const int64_t *compiled_for(const KernelVariant *variant, int position, const char *knob)
{
    const Choice *choice = position < variant->choices.count ? &variant->choices.items[position] : NULL;
    return choice && strcmp(choice->knob, knob) == 0 ? &choice->compiled : NULL;
}

static bool refuse_choice(const Call *call, const KernelVariant *nearest, int position)
{
    enum { MOST_LISTED = 32 };
    const Choice *choice = &nearest->choices.items[position];
    int64_t listed[MOST_LISTED];
    int count = 0;
    FOR_EACH (variant, &call->kernel->variants) {
        const int64_t *compiled = compiled_for(variant, position, choice->knob);
        bool is_new = compiled && count < MOST_LISTED;
        for (int i = 0; i < count && is_new; i++)
            is_new = listed[i] != *compiled;
        if (is_new)
            listed[count++] = *compiled;
    }
    refuse(call, "these arguments need %s = %" PRId64 ", which is missing: it was compiled for %s in ", choice->knob,
           (int64_t)call->slots[choice->wanted], choice->knob);
    error_append_list(call->error, listed, count);
    return false;
}

/* Blames the last variant with the right choices, or else the first choice that the nearest one misses. */
static bool refuse_variants(Call *call)
{
    const KernelVariant *nearest = call->kernel->variants.items;
    const Demand *unmet = NULL;
    bool chosen = false;
    int most = -1;
    FOR_EACH (variant, &call->kernel->variants) {
        if (variant->tuned_shapes)
            continue;
        if (!bind_extents(call, variant))
            return false;
        evaluate(call, variant);
        int met = choices_met(call, variant);
        chosen = chosen || met == variant->choices.count;
        if (met == variant->choices.count)
            unmet = unmet_demand(call, variant);
        if (met > most) {
            nearest = variant;
            most = met;
        }
    }
    if (unmet)
        return refuse_facts(call, unmet);
    if (chosen)
        return refuse(
            call,
            "no variant was compiled for these arguments: the last one needs scratch tensors with extents in 1..2^30");
    if (most < 0)
        return refuse(call, "none of its tuned variants serves these arguments, and it has no other");
    bind_extents(call, nearest);
    evaluate(call, nearest);
    return refuse_choice(call, nearest, most);
}

/* Among the variants that are not tuned. Facts are looked at first, because that is cheaper than evaluating. */
static bool pick_variant(Call *call, bool inferring)
{
    FOR_EACH (variant, &call->kernel->variants) {
        if (variant->tuned_shapes || (!inferring && unmet_demand(call, variant)))
            continue;
        if (!bind_extents(call, variant))
            return false;
        evaluate(call, variant);
        if (choices_met(call, variant) == variant->choices.count && (inferring || scratch_suits(call, variant))) {
            call->variant = variant;
            return true;
        }
    }
    refuse_variants(call);
    return false;
}

static void show_extent_origin(const Call *call, int extent)
{
    if (is_given(call, extent)) {
        error_append(call->error, ", as given");
        return;
    }
    FOR_EACH (demand, &call->variant->demands) {
        const TilecParameter *parameter = parameter_at(call, demand->parameter);
        for (int axis = 0; axis < parameter->rank && is_given(call, demand->parameter); axis++) {
            if (demand->shape[axis] == extent) {
                error_append(call->error, ", like axis %d of '%s'", axis, parameter->name);
                return;
            }
        }
    }
}

static bool refuse_shape(const Call *call, const Demand *demand, int axis)
{
    const TilecTensor *tensor = call_tensor(call, demand->parameter);
    int slot = demand->shape[axis];
    refuse(call, "'%s' has shape ", parameter_at(call, demand->parameter)->name);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", but axis %d must be ", axis);
    if (is_extent(call, slot))
        error_append(call->error, "%s = ", parameter_at(call, slot)->name);
    error_append(call->error, "%" PRId64, (int64_t)call->slots[slot]);
    if (is_extent(call, slot))
        show_extent_origin(call, slot);
    return false;
}

static bool check_shapes(const Call *call)
{
    FOR_EACH (demand, &call->variant->demands) {
        if (!is_given(call, demand->parameter))
            continue;
        const TilecTensor *tensor = call_tensor(call, demand->parameter);
        for (int axis = 0; axis < tensor->rank; axis++)
            if ((uint64_t)tensor->shape[axis] != call->slots[demand->shape[axis]])
                return refuse_shape(call, demand, axis);
    }
    return true;
}

static bool refuse_assertion(const Call *call, const Assertion *assertion)
{
    refuse(call, "the assertion%s%s failed%s%s", *assertion->place ? " at " : "", assertion->place,
           *assertion->text ? ": " : "", assertion->text);
    int shown = 0;
    for (int i = 0; i < call->kernel->parameters.count; i++)
        if (is_extent(call, i))
            error_append(call->error, "%s%s = %" PRIu64, shown++ ? ", " : " (", parameter_at(call, i)->name,
                         call->slots[i]);
    if (shown)
        error_append(call->error, ")");
    return false;
}

static bool check_assertions(const Call *call)
{
    FOR_EACH (assertion, &call->variant->assertions)
        if (!call->slots[assertion->holds])
            return refuse_assertion(call, assertion);
    return true;
}

/* Gives a tensor, whose type and rank are set, the shape in these slots. `name` is null for scratch. */
static bool lay_out(const Call *call, const char *name, const int *shape, TilecTensor *tensor, size_t *bytes)
{
    bool negative = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = (int64_t)call->slots[shape[axis]];
        negative = negative || tensor->shape[axis] < 0;
    }
    if (!negative && (name ? strided_pack(tensor, bytes) : strided_pad(tensor, bytes)))
        return true;
    if (name)
        refuse(call, "'%s' would have shape ", name);
    else
        refuse(call, "a scratch tensor would have shape ");
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, ", which %s", negative ? "has a negative extent" : "is too large");
    return false;
}

static bool lay_out_scratch(Call *call)
{
    enum { ALIGNMENT = 256 };
    call->block_bytes = 0;
    for (int zeroed = 1; zeroed >= 0; zeroed--) {
        call->zeroed_bytes = call->block_bytes;
        for (int i = 0; i < call->variant->scratch.count; i++) {
            const Scratch *scratch = &call->variant->scratch.items[i];
            if ((scratch->fill != NO_SLOT && call->slots[scratch->fill] == 0) != zeroed)
                continue;
            call->scratch[i] = (TilecTensor){call->block_bytes, scratch->type, .rank = scratch->rank};
            if (!lay_out(call, NULL, scratch->shape, &call->scratch[i], &call->scratch_bytes[i]))
                return false;
            size_t bytes = (call->scratch_bytes[i] + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
            if (__builtin_add_overflow(call->block_bytes, bytes, &call->block_bytes))
                return refuse(call, "the scratch tensors would be too large");
        }
    }
    return true;
}

static bool check_placement(const Call *call, int index, Footprint *footprint)
{
    const TilecParameter *parameter = parameter_at(call, index);
    const TilecTensor *tensor = call_tensor(call, index);
    const NumberType *type = &number_types[tensor->type];
    if (tensor->address == 0)
        refuse(call, "'%s' has a null address", parameter->name);
    else if (tensor->address & (uint64_t)(type->bytes - 1))
        refuse(call, "'%s' is not aligned to the %d bytes of %s", parameter->name, type->bytes, type->name);
    else if (!strided_footprint(tensor, footprint))
        refuse(call, "'%s' reaches outside the address space", parameter->name);
    else if (parameter->role != TILEC_IN && strided_overlaps_itself(tensor))
        refuse(call, "'%s' is written, but its own positions overlap", parameter->name);
    else
        return true;
    return show_tensor(call, index);
}

static bool refuse_overlap(const Call *call, int written, int other)
{
    refuse(call, "'%s' is written, but overlaps '%s' (one inout parameter works in place)",
           parameter_at(call, written)->name, parameter_at(call, other)->name);
    show_tensor(call, written);
    return show_tensor(call, other);
}

static bool check_memory(const Call *call)
{
    struct {
        int index;
        Footprint footprint;
    } seen[LIMIT_PARAMETERS], *next = seen;

    FOR_EACH (demand, &call->variant->demands) {
        int index = next->index = demand->parameter;
        const TilecTensor *tensor = call_tensor(call, index);
        if (strided_is_empty(tensor))
            continue;
        if (!check_placement(call, index, &next->footprint))
            return false;
        bool written = parameter_at(call, index)->role != TILEC_IN;
        for (__typeof__(next) other = seen; other < next; other++)
            if ((written || parameter_at(call, other->index)->role != TILEC_IN) &&
                strided_overlap(tensor, next->footprint, call_tensor(call, other->index), other->footprint))
                return written ? refuse_overlap(call, index, other->index) : refuse_overlap(call, other->index, index);
        next++;
    }
    return true;
}

static void start_call(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count,
                       TilecError *error)
{
    call->kernel = kernel;
    call->arguments = arguments;
    call->count = count;
    call->sm_count = sm_count;
    call->error = error;
}

static bool check_variant(Call *call)
{
    return check_shapes(call) && check_assertions(call) && lay_out_scratch(call);
}

/* From the bound extents to the nearest shape that the variant was tuned for. */
static double tuned_distance(const Call *call, const KernelVariant *variant)
{
    int extents = variant->tuned.count / variant->tuned_shapes;
    const uint64_t *wanted = &call->slots[call->kernel->parameters.count - extents];
    double nearest = INFINITY;
    for (int shape = 0; shape < variant->tuned_shapes; shape++) {
        double distance = 1;
        for (int i = 0; i < extents; i++)
            distance *= extent_distance((int64_t)wanted[i], variant->tuned.items[shape * extents + i]);
        nearest = fmin(nearest, distance);
    }
    return nearest;
}

static bool try_variant(Call *call, const KernelVariant *variant)
{
    call->variant = variant;
    evaluate(call, variant);
    return choices_met(call, variant) == variant->choices.count && scratch_suits(call, variant) && check_variant(call);
}

/* The nearest tuned variant that has nothing against the call. What one has against it is no fault, since the
 * variants that are not tuned come next. */
static bool pick_tuned(Call *call)
{
    TilecError *error = call->error;
    call->error = NULL;
    const KernelVariant *nearest = NULL;
    double least = INFINITY;
    FOR_EACH (variant, &call->kernel->variants) {
        if (!variant->tuned_shapes || unmet_demand(call, variant) || !bind_extents(call, variant))
            continue;
        double distance = tuned_distance(call, variant);
        if (distance < least && try_variant(call, variant)) {
            nearest = variant;
            least = distance;
        }
    }
    call->error = error;
    return nearest && bind_extents(call, nearest) && try_variant(call, nearest);
}

/* Tuning has no say in the shapes that are inferred. */
static bool bind(Call *call, bool inferring)
{
    return take_arguments(call, inferring) &&
           ((!inferring && pick_tuned(call)) || (pick_variant(call, inferring) && check_variant(call)));
}

bool call_prepare(Call *call, const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count,
                  TilecError *error)
{
    start_call(call, kernel, arguments, count, sm_count, error);
    return bind(call, false) && check_memory(call);
}

bool tilec_check(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count, TilecError *error)
{
    Call call;
    return call_prepare(&call, kernel, arguments, count, sm_count, error);
}

bool tilec_infer(const TilecKernel *kernel, TilecArgument *arguments, int count, int sm_count, TilecError *error)
{
    Call call;
    start_call(&call, kernel, arguments, count, sm_count, error);
    if (!bind(&call, true))
        return false;
    FOR_EACH (demand, &call.variant->demands) {
        if (is_given(&call, demand->parameter))
            continue;
        const TilecParameter *parameter = parameter_at(&call, demand->parameter);
        TilecTensor tensor = {.type = parameter->type, .rank = parameter->rank};
        size_t bytes = 0;
        if (!lay_out(&call, parameter->name, demand->shape, &tensor, &bytes))
            return false;
        arguments[demand->parameter] = (TilecArgument){.kind = TILEC_TENSOR, .tensor = tensor};
    }
    for (int i = 0; i < count; i++)
        if (is_extent(&call, i))
            arguments[i] = (TilecArgument){.kind = TILEC_INTEGER, .integer = (int64_t)call.slots[i]};
    return true;
}
