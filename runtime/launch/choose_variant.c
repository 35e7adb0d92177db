/* Picks the variant that serves a call, or says why none does.
 *
 * A shape may depend on a knob that was chosen from a list, so shapes are compared only once a variant has been
 * picked. Until then an extent has the value of the first axis that names it. */
#include "runtime/launch/argument_checks.h"

#include "runtime/launch/distance.h"
#include "runtime/launch/hash.h"
#include "runtime/launch/strided.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

static const uint64_t unbound = UINT64_MAX;

static void bind_slot(Call *call, int slot, int64_t extent)
{
    if (is_extent(call, slot) && call->slots[slot] == unbound && extent != NO_EXTENT)
        call->slots[slot] = (uint64_t)extent;
}

/* Binds the extents that no shape has given. An absent list is as long as its ragged extents have values, and the items
 * of an empty one have extents of 0. */
static void bind_by_lists(Call *call, const KernelVariant *variant)
{
    FOR_EACH (spec, &variant->specs) {
        for (int axis = 1; axis < spec->rank && parameter_at(call, spec->parameter)->is_list; axis++) {
            if (is_ragged(call, spec, axis))
                bind_slot(call, spec->shape[0], call_item_extents(call, variant, spec->shape[axis]).count);
            if (given_extent(call, spec, 0) == 0)
                bind_slot(call, spec->shape[axis], 0);
        }
    }
}

static bool bind_extents(Call *call, const KernelVariant *variant)
{
    int count = call->kernel->parameters.count, first = count;
    while (first > 0 && is_extent(call, first - 1))
        if (!is_given(call, --first))
            call->slots[first] = unbound;
    FOR_EACH (spec, &variant->specs) {
        for (int axis = 0; axis < spec->rank; axis++) {
            int slot = spec->binds[axis];
            int64_t extent =
                slot != NO_SLOT && call->slots[slot] == unbound ? given_extent(call, spec, axis) : NO_EXTENT;
            if (extent != NO_EXTENT)
                call->slots[slot] = (uint64_t)extent << counts_pairs(parameter_at(call, spec->parameter), axis);
        }
    }
    for (int i = first; i < count; i++) {
        if (call->slots[i] == unbound)
            bind_by_lists(call, variant);
        if (call->slots[i] == unbound)
            return call_refuse(call, "the extent '%s' is unbound: give its value%s, or a tensor whose shape names it",
                               parameter_at(call, i)->name, parameter_at(call, i)->is_list ? " for each item" : "");
    }
    return true;
}

void call_evaluate(Call *call, const KernelVariant *variant, int first, int end)
{
    uint64_t *result = &call->slots[call->kernel->parameters.count + first];
    for (int i = first; i < end; i++) {
        const Formula *formula = &variant->formulas.items[i];
        const int *from = formula->operands;
        if (formula->kind == FORMULA_CONST)
            *result++ = formula->bits;
        else if (formula->kind == FORMULA_SM_COUNT)
            *result++ = (uint64_t)call->gpu.sm_count;
        else
            *result++ = number_evaluate(formula->kind, formula->to, formula->from,
                                        (uint64_t[]){call->slots[from[0]], call->slots[from[1]], call->slots[from[2]]});
    }
}

static void evaluate(Call *call, const KernelVariant *variant)
{
    call_evaluate(call, variant, variant->forecast_formulas, variant->formulas.count);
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

/* Whether its choices, and all that it relies on of the values, hold. */
static bool is_suited(const Call *call, const KernelVariant *variant)
{
    FOR_EACH (reliance, &variant->reliances) {
        int64_t value = (int64_t)call->slots[reliance->value];
        if (value < reliance->low || value > reliance->high || value % reliance->multiple)
            return false;
    }
    return choices_met(call, variant) == variant->choices.count;
}

/* Whether the evaluated variant's scratch tensors are bounded where it relies on that. */
static bool scratch_is_bounded(const Call *call, const KernelVariant *variant)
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

static const TensorSpec *unmet_spec(const Call *call, const KernelVariant *variant)
{
    FOR_EACH (spec, &variant->specs) {
        const TilecArgument *argument = &call->arguments[spec->parameter];
        if (!(argument->kind == TILEC_LIST ? list_satisfies(argument->list, spec->facts)
                                           : strided_satisfies(&argument->tensor, spec->facts)))
            return spec;
    }
    return NULL;
}

static bool fits_gpu(const Call *call, const KernelVariant *variant)
{
    return variant->shared_bytes <= call->gpu.shared_bytes;
}

static bool refuse_gpu(const Call *call, const KernelVariant *variant)
{
    return call_refuse(
        call,
        "the code for these arguments needs %d bytes of shared memory, but this sm_%d GPU has %d: it was "
        "compiled for %s, so compile it for this GPU with --arch",
        variant->shared_bytes, call->gpu.capability, call->gpu.shared_bytes, call->kernel->module->target);
}

static bool refuse_facts(const Call *call, const TensorSpec *spec)
{
    TilecFacts facts = spec->facts;
    call_refuse(call, "no variant was compiled for these arguments: the last one needs '%s' with",
                parameter_at(call, spec->parameter)->name);
    if (facts.contiguous >= 0)
        error_append(call->error, " axis %d contiguous%s", facts.contiguous, facts.aligned || facts.bounded ? "," : "");
    if (facts.aligned)
        error_append(call->error, " rows aligned to %d bytes%s%s", facts.aligned, facts.whole ? " at both ends" : "",
                     facts.bounded ? "," : "");
    if (facts.bounded)
        error_append(call->error, " extents in 1..2^30 and strides in 1..2^40 bytes");
    const TilecArgument *argument = &call->arguments[spec->parameter];
    int item = argument->kind == TILEC_LIST ? list_unsatisfying_item(argument->list, facts) : 0;
    return item >= 0 && call_show_tensor(call, (Operand){spec->parameter, item});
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
    call_refuse(call, "these arguments need %s = %" PRId64 ", which is missing: it was compiled for %s in ",
                choice->knob, (int64_t)call->slots[choice->wanted], choice->knob);
    error_append_list(call->error, listed, count);
    return false;
}

/* Blames the last variant with the right choices, or else the first choice that the nearest one misses. */
static bool refuse_variants(Call *call)
{
    const KernelVariant *nearest = call->kernel->variants.items;
    const TensorSpec *unmet = NULL;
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
            unmet = unmet_spec(call, variant);
        if (met > most) {
            nearest = variant;
            most = met;
        }
    }
    if (unmet)
        return refuse_facts(call, unmet);
    if (chosen && call->kernel->variants.items[call->kernel->variants.count - 1].reliances.count)
        return call_refuse(call, "no variant was compiled for these arguments: the last one relies on other pitches, "
                                 "offsets or extents; compile without --no-fallback");
    if (chosen)
        return call_refuse(
            call,
            "no variant was compiled for these arguments: the last one needs scratch tensors with extents in 1..2^30");
    if (most < 0)
        return call_refuse(call, "none of its tuned variants serves these arguments, and it has no other");
    bind_extents(call, nearest);
    evaluate(call, nearest);
    return refuse_choice(call, nearest, most);
}

/* Facts are looked at first, because that is cheaper than evaluating. */
static bool pick_untuned(Call *call, bool inferring)
{
    const KernelVariant *too_large = NULL;
    FOR_EACH (variant, &call->kernel->variants) {
        if (variant->tuned_shapes || (!inferring && unmet_spec(call, variant)))
            continue;
        if (!bind_extents(call, variant))
            return false;
        evaluate(call, variant);
        if (!is_suited(call, variant) || (!inferring && !scratch_is_bounded(call, variant)))
            continue;
        if (fits_gpu(call, variant)) {
            call->variant = variant;
            return true;
        }
        too_large = variant;
    }
    if (too_large)
        refuse_gpu(call, too_large);
    else
        refuse_variants(call);
    return false;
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
    return is_suited(call, variant) && scratch_is_bounded(call, variant) && call_check_variant(call);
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
        if (!variant->tuned_shapes || !fits_gpu(call, variant) || unmet_spec(call, variant) ||
            !bind_extents(call, variant))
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

/* The position of the suited variant with the least forecast, or else the number of variants. */
static int find_quickest(Call *call)
{
    int quickest = call->kernel->variants.count;
    float least = INFINITY;
    FOR_EACH (variant, &call->kernel->variants) {
        if (variant->forecast == NO_SLOT || !fits_gpu(call, variant) || unmet_spec(call, variant))
            continue;
        call_evaluate(call, variant, 0, variant->formulas.count);
        float cycles = 0;
        memcpy(&cycles, &(uint32_t){(uint32_t)call->slots[variant->forecast]}, sizeof cycles);
        if (cycles < least && is_suited(call, variant)) {
            quickest = (int)(variant - call->kernel->variants.items);
            least = cycles;
        }
    }
    return quickest;
}

static bool has_reliances(const TilecKernel *kernel)
{
    FOR_EACH (variant, &kernel->variants)
        if (variant->reliances.count)
            return true;
    return false;
}

/* Forecasts take longer than all the rest of a launch, so the outcome is remembered in one word: a hash of the sizes
 * and facts, with the variant's position in its low bits. Whichever variant that gives is checked like any other.
 * Reliances may be on scalars, which then count too: earlier calls must not decide how this one rounds. */
static int recall_quickest(Call *call)
{
    enum { POSITION_MASK = 0xffff };
    uint64_t hash = (uint64_t)call->gpu.sm_count << 32 | (uint64_t)call->gpu.shared_bytes;
    bool scalars_count = has_reliances(call->kernel);
    for (int i = 0; i < call->kernel->parameters.count; i++)
        if (is_extent(call, i) || (scalars_count && parameter_at(call, i)->role == TILEC_SCALAR))
            hash = hash_add(hash, call->slots[i]);
    FOR_EACH (spec, &call->kernel->variants.items->specs) {
        const TilecArgument *argument = &call->arguments[spec->parameter];
        TilecFacts facts =
            argument->kind == TILEC_LIST ? tilec_list_facts(argument->list) : tilec_tensor_facts(&argument->tensor);
        hash = hash_add(hash, facts_word(facts));
    }
    _Atomic uint64_t *pick = &call->kernel->picks[(hash >> 32) * PICK_COUNT >> 32];
    uint64_t word = atomic_load_explicit(pick, memory_order_relaxed);
    if ((word | POSITION_MASK) != (hash | POSITION_MASK)) {
        word = (hash & ~(uint64_t)POSITION_MASK) | ((uint64_t)find_quickest(call) & POSITION_MASK);
        atomic_store_explicit(pick, word, memory_order_relaxed);
    }
    return (int)(word & POSITION_MASK);
}

/* As with tuned variants, what the quickest has against the call is no fault. */
static bool pick_quickest(Call *call)
{
    if (!call->kernel->picks)
        return false;
    TilecError *error = call->error;
    call->error = NULL;
    const KernelVariant *variants = call->kernel->variants.items;
    int at = bind_extents(call, variants) ? recall_quickest(call) : call->kernel->variants.count;
    bool picked = at < call->kernel->variants.count && fits_gpu(call, &variants[at]) &&
                  !unmet_spec(call, &variants[at]) && try_variant(call, &variants[at]);
    call->error = error;
    return picked;
}

bool call_choose_variant(Call *call, bool inferring)
{
    return (!inferring && (pick_tuned(call) || pick_quickest(call))) ||
           (pick_untuned(call, inferring) && call_check_variant(call));
}
